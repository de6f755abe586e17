/* What plans cost: Covey beside hand-written loops for 2 ranks that do the same moves with no plan,
 * no signature, no check and no deadline.
 *
 *     covey run -n 2 --bind -- versus_hand
 */
#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "race.h"

#define CELLS 4
#define SLOTS 4
#define SLOT_FLOATS 8192

#if defined(__x86_64__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#define PAUSE() __builtin_ia32_pause()
#else
#define VECTORISED
#define PAUSE()
#endif

struct side {
    struct {
        alignas(128) _Atomic uint64_t call;
        float pair[2];
    } cells[CELLS];
    alignas(128) _Atomic uint64_t lent;
    alignas(128) _Atomic uint64_t summed;
    alignas(4096) float slots[SLOTS][SLOT_FLOATS];
};

static covey_comm *comm;
static struct side *mine, *theirs;
static size_t rank;

static void through_covey(const float *input, float *output, size_t count)
{
    must(covey_allreduce(comm, input, output, count, COVEY_FLOAT32, COVEY_SUM, NULL));
}

static void await(const _Atomic uint64_t *counter, uint64_t value)
{
    while (atomic_load_explicit(counter, memory_order_acquire) < value)
        PAUSE();
}

/* Two floats travel in the flag's own cache line. */
static void small_by_hand(const float *input, float *output, size_t count)
{
    static uint64_t call;
    size_t cell = ++call % CELLS;
    (void)count;
    memcpy(mine->cells[cell].pair, input, sizeof mine->cells[cell].pair);
    atomic_store_explicit(&mine->cells[cell].call, call, memory_order_release);
    await(&theirs->cells[cell].call, call);
    output[0] = input[0] + theirs->cells[cell].pair[0];
    output[1] = input[1] + theirs->cells[cell].pair[1];
}

VECTORISED static void add_in_slot(float *restrict slot, const float *restrict input,
                                   float *restrict output)
{
    for (size_t i = 0; i < SLOT_FLOATS; i++)
        output[i] = slot[i] += input[i];
}

/* Not memcpy, which some processors slow down several times at some relative alignments. */
VECTORISED static void copy_slot(float *to, const float *from)
{
    typedef float block __attribute__((vector_size(32), aligned(4), may_alias));
    for (size_t i = 0; i < SLOT_FLOATS; i += 8) {
        *(block *)(to + i) = *(const block *)(from + i);
        __asm__ volatile(""); /* or the compiler makes it a memcpy after all */
    }
}

/* Each rank lends the other's half; the other adds inside the slot and hands it back. */
static void large_by_hand(const float *input, float *output, size_t count)
{
    static uint64_t turn;
    size_t half = count / 2, own = rank * half, other = (1 - rank) * half;
    for (size_t done = 0; done < half; done += SLOT_FLOATS) {
        size_t slot = ++turn % SLOTS;
        copy_slot(mine->slots[slot], input + other + done);
        atomic_store_explicit(&mine->lent, turn, memory_order_release);
        await(&theirs->lent, turn);
        add_in_slot(theirs->slots[slot], input + own + done, output + own + done);
        atomic_store_explicit(&mine->summed, turn, memory_order_release);
        await(&theirs->summed, turn);
        copy_slot(output + other + done, mine->slots[slot]);
    }
}

static void share_memory(void)
{
    char name[64];
    snprintf(name, sizeof name, "/covey-versus-hand-%d", (int)getpid());
    must(covey_broadcast(comm, name, name, sizeof name, COVEY_UINT8, 0, NULL));
    int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    struct side *sides = MAP_FAILED;
    if (file >= 0 && ftruncate(file, 2 * sizeof *sides) == 0)
        sides = mmap(NULL, 2 * sizeof *sides, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (sides == MAP_FAILED) {
        perror(name);
        exit(1);
    }
    must(covey_barrier(comm, NULL));
    shm_unlink(name);
    mine = &sides[rank];
    theirs = &sides[1 - rank];
}

int main(void)
{
    must(covey_comm_from_env(NULL, &comm));
    if (covey_size(comm) != 2) {
        fprintf(stderr, "this needs 2 ranks: covey run -n 2 --bind -- versus_hand\n");
        return 2;
    }
    rank = (size_t)covey_rank(comm);
    share_memory();
    struct race_result small =
        race(comm, (struct contender[]){{"Covey", through_covey}, {"by hand", small_by_hand}}, 8);
    struct race_result large = race(
        comm, (struct contender[]){{"Covey", through_covey}, {"by hand", large_by_hand}}, 1 << 20);
    if (rank == 0) {
        printf("8 B:   Covey %.0f ns, by hand %.0f ns: %+.0f ns\n", small.time[0] * 1e3,
               small.time[1] * 1e3, small.difference * 1e3);
        printf("1 MiB: Covey %.1f us, by hand %.1f us: %+.1f%%\n", large.time[0], large.time[1],
               100 / large.ratio - 100);
    }
    must(covey_comm_destroy(comm));
    return 0;
}
