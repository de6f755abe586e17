/* Put and signal between two cores, beside a bare cache-line handoff and MPI's one-sided calls.
 *
 *     mpirun -n 2 --mca osc sm put_signal [bytes ...]
 *
 * The ranks take turns. Each stamps the first and last word of its buffer, puts that and signals;
 * the other waits, and reads the stamps where they have landed. A time is that of one way. */
#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "join_mpi.h"

/* A copy's speed depends on where in their pages its buffers start, so all start on one. The flag
 * has the page in front of the data. */
#define FLAG_BYTES 4096

struct rally;

struct player {
    void (*serve)(const struct rally *rally);
    void (*await)(const struct rally *rally);
    char *part; /* NULL if it reads no data */
    uint64_t turn;
};

struct rally {
    struct course course;
    struct player players[RACE_CONTENDERS], *player;
    uint64_t *send;
    size_t words;
};

static covey_comm *comm;
static int rank, peer;
static covey_window *window;
static char *parts[2];
static MPI_Win mpi_window;
static MPI_Aint mpi_start; /* of the first whole page in the peer's part */

static _Atomic uint64_t *flag_in(char *part)
{
    return (_Atomic uint64_t *)(void *)part;
}

/* ---- The players ---- */

static void covey_serve(const struct rally *r)
{
    must(covey_put_signal(window, r->send, r->words * 8, peer, FLAG_BYTES, 0, NULL));
}

static void covey_await(const struct rally *r)
{
    must(covey_wait_signal(window, 0, COVEY_GE, r->player->turn, NULL));
}

static void bare_serve(const struct rally *r)
{
    atomic_store_explicit(flag_in(parts[peer]), r->player->turn, memory_order_release);
}

static void bare_await(const struct rally *r)
{
    while (atomic_load_explicit(flag_in(parts[rank]), memory_order_acquire) != r->player->turn)
        continue;
}

/* A put of the flag is MPI's cheapest signal. */
static void mpi_serve(const struct rally *r)
{
    MPI_Put(r->send, (int)r->words, MPI_UINT64_T, peer, mpi_start + FLAG_BYTES, (int)r->words,
            MPI_UINT64_T, mpi_window);
    MPI_Win_flush(peer, mpi_window);
    MPI_Put(&r->player->turn, 1, MPI_UINT64_T, peer, mpi_start, 1, MPI_UINT64_T, mpi_window);
    MPI_Win_flush(peer, mpi_window);
}

static void mpi_await(const struct rally *r)
{
    while (*flag_in(r->player->part) != r->player->turn)
        MPI_Win_sync(mpi_window);
}

/* ---- The course ---- */

static void take_turn(const struct rally *r)
{
    const struct player *player = r->player;
    player->await(r);
    if (!player->part)
        return;
    const uint64_t *landed = (void *)(player->part + FLAG_BYTES);
    if (landed[0] != player->turn || landed[r->words - 1] != player->turn)
        errx(1, "the signal of turn %llu came before its data", (unsigned long long)player->turn);
}

static void run(struct course *course, int contender, long calls)
{
    struct rally *r = (struct rally *)course;
    r->player = &r->players[contender];
    for (long i = 0; i < calls; i++) {
        r->send[0] = r->send[r->words - 1] = ++r->player->turn;
        if (rank == 1)
            take_turn(r);
        r->player->serve(r);
        if (rank == 0)
            take_turn(r);
    }
}

static void check(struct course *course, int contender)
{
    const struct rally *r = (struct rally *)course;
    const char *part = r->players[contender].part;
    if (part && memcmp(part + FLAG_BYTES, r->send, r->words * 8) != 0)
        errx(1, "the data has not landed whole");
}

static struct player mpi_player(size_t bytes)
{
    struct player player = {mpi_serve, mpi_await};
    MPI_Win_allocate_shared((MPI_Aint)(bytes + 3 * (size_t)FLAG_BYTES), 1, MPI_INFO_NULL,
                            MPI_COMM_WORLD, &player.part, &mpi_window);
    MPI_Aint start = (MPI_Aint)(-(uintptr_t)player.part % FLAG_BYTES);
    MPI_Sendrecv(&start, 1, MPI_AINT, peer, 0, &mpi_start, 1, MPI_AINT, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    player.part += start;
    *flag_in(player.part) = 0;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, mpi_window);
    return player;
}

enum opponent { BARE, BARE_UNREAD, MPI };

static void play(const char *label, size_t bytes, enum opponent opponent)
{
    struct rally r = {{run, check},
                      .send = aligned_alloc(FLAG_BYTES, (bytes / FLAG_BYTES + 1) * FLAG_BYTES),
                      .words = (bytes + 7) / 8};
    if (!r.send)
        errx(1, "no memory for %zu bytes", bytes);
    for (size_t i = 0; i < r.words; i++)
        r.send[i] = i;
    must(covey_window_alloc(comm, FLAG_BYTES + r.words * 8, &window));
    for (int owner = 0; owner < 2; owner++)
        must(covey_window_pointer(window, owner, (void **)&parts[owner]));
    r.players[0] =
        (struct player){covey_serve, covey_await, opponent == BARE_UNREAD ? NULL : parts[rank]};
    r.players[1] = opponent == MPI ? mpi_player(bytes) : (struct player){bare_serve, bare_await};
    struct race_result result = race_on(comm, &r.course);
    result.time[0] /= 2;
    result.time[1] /= 2;
    if (rank == 0)
        race_row(label, result);
    if (opponent == MPI) {
        MPI_Win_unlock_all(mpi_window);
        MPI_Win_free(&mpi_window);
    }
    must(covey_window_free(window));
    free(r.send);
}

int main(int argc, char **argv)
{
    static char *usual[] = {"8",       "64",       "1024",      "8192", "65536",
                            "1048576", "16777216", "134217728", NULL};
    MPI_Init(&argc, &argv);
    comm = join_mpi();
    if (covey_size(comm) != 2)
        errx(2, "this needs 2 ranks: mpirun -n 2 --mca osc sm put_signal");
    rank = covey_rank(comm);
    peer = 1 - rank;
    if (rank == 0)
        race_heading("Covey, us", "one line, us");
    play("8, unread", 8, BARE_UNREAD);
    play("8", 8, BARE);
    if (rank == 0)
        race_heading("Covey, us", "MPI, us");
    for (char **size = argc > 1 ? argv + 1 : usual; *size; size++)
        play(*size, bytes_from(*size), MPI);
    must(covey_comm_destroy(comm));
    MPI_Finalize();
    return 0;
}
