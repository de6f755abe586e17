/* `endurance MINUTES` has four processes run the mix of mix.h for that long, over shared memory and
 * TCP by turns, and fails if what any of them holds has grown. SEED=n gives another mix. The pool
 * and the registration cache are trimmed before each sample. There are two checks:
 *
 *   running  After a warm-up, the last third of a rank's samples do not all lie above the first
 *            third. The lasting communicators' caches fill as timing has it, so bytes may rise by
 *            their bounds. They have few blocks, and the count of those shows a small leak.
 *   at rest  With every communicator destroyed, a rank holds what it did after a short rehearsal.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/endurance/mix.h"
#include "api/endurance/vitals.h"
#include "support/setting.h"

enum { SAMPLES = 12, WARM_UP = 3, PERIODS = WARM_UP + SAMPLES - 1, MOST_MINUTES = 7 * 24 * 60 };

static const char *const deed_names[DEEDS] = {"cycles", "collectives", "messages", "windows",
                                              "splits", "shrinks",     "grows",    "kills"};

#define KIB 1024L
#define MIB (1024 * KIB)
/* Spare buffers of TCP; and on each link, plans and programs. */
#define CACHES (16 * MIB + LINKS * (512 * KIB + 512 * KIB))

static const struct column {
    const char *name;
    int64_t unit;
    int64_t running, at_rest; /* by how much it may rise */
} columns[VITALS] = {
    [RESIDENT] = {"resident KiB", KIB, CACHES, MIB},
    [HEAP] = {"heap KiB", KIB, CACHES, 4 * KIB},
    [BLOCKS] = {"blocks", 1, 200, 0},
    [MAPPED] = {"mapped KiB", KIB, 0, 0},
    [MAPPINGS] = {"mappings", 1, 0, 0},
    [DESCRIPTORS] = {"descriptors", 1, 0, 0},
    [THREADS] = {"threads", 1, 0, 0},
};

enum { BEFORE = SAMPLES, AFTER, ROWS };

static struct {
    int64_t start, ms;
    uint64_t seed;
    int invitations[2];
    struct vitals (*rows)[RANKS]; /* which all processes share */
} course;

/* ---- The table ---- */

static int width_of(const char *name)
{
    return strlen(name) < 7 ? 7 : (int)strlen(name);
}

static void print_head(void)
{
    printf("SEED=%" PRIu64 ". What rank 0 has done, and what the %d ranks hold together:\nseconds",
           course.seed, RANKS);
    for (enum deed deed = 0; deed < DEEDS; deed++)
        printf(" %*s", width_of(deed_names[deed]), deed_names[deed]);
    for (enum vital vital = 0; vital < VITALS; vital++)
        printf(" %*s", width_of(columns[vital].name), columns[vital].name);
    printf("\n");
}

static void print_row(const struct mix *mix, int row)
{
    if (row < SAMPLES)
        printf("%7.1f", (double)(now_ms() - course.start) / 1000);
    else
        printf("at rest");
    for (enum deed deed = 0; deed < DEEDS; deed++)
        printf(" %*ld", width_of(deed_names[deed]), mix->done[deed]);
    for (enum vital vital = 0; vital < VITALS; vital++) {
        int64_t sum = 0;
        for (int rank = 0; rank < RANKS; rank++)
            sum += course.rows[row][rank].of[vital];
        printf(" %*" PRId64, width_of(columns[vital].name), sum / columns[vital].unit);
    }
    printf("\n");
}

/* ---- The ranks ---- */

static void cycle_until(struct mix *mix, int64_t end)
{
    for (uint8_t goes_on = true; goes_on;) {
        mix_cycle(mix);
        goes_on = now_ms() < end;
        CHECK_OK(
            covey_broadcast(mix->worlds[SHM].lasting, &goes_on, &goes_on, 1, COVEY_UINT8, 0, NULL));
    }
}

static void sample(const struct rank *self, int row)
{
    CHECK_OK(covey_mem_trim());
    course.rows[row][self->rank] = vitals_take();
}

static void endure(const struct rank *self, struct mix *mix)
{
    mix_warm(mix);
    for (int row = 0; row < SAMPLES; row++) {
        cycle_until(mix, course.start + course.ms * (WARM_UP + row) / PERIODS);
        sample(self, row);
        CHECK_OK(covey_barrier(mix->worlds[SHM].lasting, NULL));
        if (self->rank == 0)
            print_row(mix, row);
    }
}

static void run_until_rest(struct rank *self, int row)
{
    struct mix mix = {0};
    job_renew_id(self);
    if (self->rank == RANKS) {
        mix_supply_guests(course.invitations[0]);
    } else {
        mix_open(&mix, self, course.seed + (row == BEFORE), course.invitations[1]);
        mix_cycle(&mix);
        if (row == AFTER)
            endure(self, &mix);
        mix_close(&mix);
        sample(self, row);
    }
    job_meet(self);
    if (self->rank == 0)
        print_row(&mix, row);
}

static void rehearse_and_endure(struct rank *self)
{
    run_until_rest(self, BEFORE);
    run_until_rest(self, AFTER);
}

/* ---- The verdict ---- */

static int64_t rise_while_running(int rank, enum vital vital)
{
    int64_t early = INT64_MIN, late = INT64_MAX;
    for (int i = 0; i < SAMPLES / 3; i++) {
        int64_t first = course.rows[i][rank].of[vital];
        int64_t last = course.rows[SAMPLES - 1 - i][rank].of[vital];
        early = first > early ? first : early;
        late = last < late ? last : late;
    }
    return late - early;
}

static bool has_grown(int rank, enum vital vital, const char *when, int64_t rise, int64_t most)
{
    const struct column *column = &columns[vital];
    if (rise > most)
        printf("rank %d, %s: %s rose by %" PRId64 ", and may by %" PRId64 "\n", rank, when,
               column->name, rise / column->unit, most / column->unit);
    return rise > most;
}

static int count_growths(int rank)
{
    const struct vitals *before = &course.rows[BEFORE][rank], *after = &course.rows[AFTER][rank];
    int count = 0;
    for (enum vital vital = 0; vital < VITALS; vital++) {
        count += has_grown(rank, vital, "running", rise_while_running(rank, vital),
                           columns[vital].running);
        count += has_grown(rank, vital, "at rest", after->of[vital] - before->of[vital],
                           columns[vital].at_rest);
    }
    return count;
}

TEST(memory_descriptors_and_threads_stay_flat)
{
    int growths = 0;
    course.rows = mmap(NULL, ROWS * sizeof *course.rows, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(course.rows != MAP_FAILED);
    assert_int_equal(pipe(course.invitations), 0);
    print_head();
    course.start = now_ms();
    JOB(RANKS + 1, rehearse_and_endure, .bare = true, .network = "shm",
        .hard_timeout_s = (int)(course.ms / 1000) + 120);
    for (int rank = 0; rank < RANKS; rank++)
        growths += count_growths(rank);
    assert_int_equal(growths, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(memory_descriptors_and_threads_stay_flat)};
    char *end = NULL;
    double minutes = argc == 2 ? strtod(argv[1], &end) : 0;
    if (!(minutes > 0 && minutes <= MOST_MINUTES) || *end) {
        fprintf(stderr, "usage: endurance MINUTES, such as 30 or 0.5, and at most %d\n",
                MOST_MINUTES);
        return EXIT_FAILURE;
    }
    if (SCALED(false, true))
        check_skip("a sanitizer's allocator keeps what is freed");
    vitals_quieten_libc(argv);
    course.ms = (int64_t)(minutes * 60000);
    course.seed = setting_number("SEED", 1, 0, UINT64_MAX);
    return JOB_MAIN(tests, 1, argv);
}
