/* Makes each allocation and system call of start-up fail once; see trial.h. Jobs in which nothing
 * fails first show which calls there are.
 *
 *   FAULTS_TRIALS  runs only that many, drawn with FAULTS_SEED from the ways of one machine
 *   FAULTS_ONLY    runs only those whose names begin so, as in "tcp 0 malloc"
 *   FAULTS_LIST    1 prints their names, and runs none
 *   FAULTS_JOBS    how many run side by side
 *
 * A failure shows a stack, which `addr2line -fips -e faults` reads. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/calls.h"
#include "faults/trial.h"
#include "support/dice.h"
#include "support/setting.h"

#define MOST_TRIALS 32768
#define MOST_WAYS 32
#define MOST_OCCURRENCES 4 /* of one path; beyond that it is a wait's loop */
#define CENSUSES 2         /* of each victim, since some paths depend on timing */
#define CHASES 10          /* of a trial whose site no other has reached */

static struct trial trials[MOST_TRIALS];
static size_t n_trials;
static bool is_slice;
static struct tally allowed[MOST_WAYS][ATTEMPTS];

/* Shared with the workers. */
static struct board {
    atomic_size_t next;
    enum result results[MOST_TRIALS];
} * board;

/* ---- Planning ---- */

/* Its place in the plan, or else the plan's end. */
static size_t place_of(const struct trial *trial)
{
    const struct trial *other = trials;
    for (; other < trials + n_trials; other++)
        if (other->fault.call.path == trial->fault.call.path &&
            other->fault.occurrence == trial->fault.occurrence &&
            (trial->way->flags & ONLY_NEW ||
             (other->way == trial->way && other->victim == trial->victim)))
            break;
    return (size_t)(other - trials);
}

static void plan_path(struct trial trial, const struct fault *last)
{
    trial.fault.call = last->call;
    while (trial.fault.occurrence < last->occurrence && trial.fault.occurrence < MOST_OCCURRENCES) {
        trial.fault.occurrence++;
        size_t at = place_of(&trial);
        CHECK(at < MOST_TRIALS);
        if (at == n_trials)
            trials[n_trials++] = trial;
        else
            trials[at].is_usual = true;
    }
}

static void take_census(size_t way, int victim, struct stage *stage)
{
    struct trial trial = {&ways[way], victim};
    CHECK_EQUAL(trial_run(&trial, stage), MISSED);
    CHECK(stage->trap.n_paths > 0);
    for (int rank = 0; rank < ways[way].size; rank++)
        for (int turn = 0; turn < ATTEMPTS; turn++)
            tally_raise(&allowed[way][turn], &stage->outcomes[rank].kept[turn]);
    trial.allowed = allowed[way];
    for (size_t i = 0; i < stage->trap.n_paths; i++)
        plan_path(trial, &stage->trap.paths[i]);
}

static bool is_available(const struct way *way)
{
    return !(is_slice && way->network) && stage_prepare_for(way);
}

static void plan(struct stage *stage)
{
    int censuses = is_slice ? 1 : CENSUSES;
    CHECK(n_ways <= MOST_WAYS);
    for (size_t way = 0; way < n_ways; way++)
        for (int i = 0; i < censuses && is_available(&ways[way]); i++) {
            take_census(way, 0, stage);
            if (ways[way].size > 1)
                take_census(way, ways[way].size - 1, stage);
        }
}

static void keep_named(const char *prefix)
{
    size_t kept = 0;
    for (size_t i = 0; i < n_trials; i++) {
        char name[128];
        trial_name(&trials[i], name, sizeof name);
        if (strncmp(name, prefix, strlen(prefix)) == 0)
            trials[kept++] = trials[i];
    }
    n_trials = kept;
}

static void draw(size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count && i < n_trials; i++) {
        struct trial *other = &trials[i + (size_t)dice_roll(&seed, (int)(n_trials - i))];
        struct trial drawn = *other;
        *other = trials[i];
        trials[i] = drawn;
    }
    n_trials = count < n_trials ? count : n_trials;
}

static int list(void)
{
    for (size_t i = 0; i < n_trials; i++) {
        char name[128];
        trial_name(&trials[i], name, sizeof name);
        puts(name);
    }
    return EXIT_SUCCESS;
}

/* ---- Running ---- */

static void work(void)
{
    struct stage *stage = stage_open(!is_slice);
    for (size_t at; (at = board->next++) < n_trials;)
        board->results[at] = trial_run(&trials[at], stage);
}

static void run_side_by_side(uint64_t jobs)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(board != MAP_FAILED);
    for (uint64_t i = 0; i < jobs && i < n_trials; i++) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            work();
            _exit(EXIT_SUCCESS);
        }
    }
    for (int status; wait(&status) > 0;)
        CHECK_EQUAL(status, 0);
}

static bool has_sprung_at(uint64_t site, size_t among)
{
    for (size_t i = 0; i < among; i++)
        if (trials[i].fault.call.site == site && board->results[i] != MISSED)
            return true;
    return false;
}

/* Alone, as in the census. */
static void chase_unreached_sites(struct stage *stage)
{
    for (size_t i = 0; i < n_trials; i++)
        for (int round = 0; round < CHASES && !has_sprung_at(trials[i].fault.call.site, n_trials);
             round++)
            board->results[i] = trial_run(&trials[i], stage);
}

/* ---- Summing up ---- */

static void print_row(const char *name, const struct way *way, size_t counts[RESULTS])
{
    memset(counts, 0, RESULTS * sizeof *counts);
    for (size_t i = 0; i < n_trials; i++)
        counts[board->results[i]] += !way || trials[i].way == way;
    if (counts[MISSED] + counts[SURVIVED] + counts[REPORTED] + counts[FAILED])
        printf("%-10s %9zu %9zu %9zu %9zu\n", name, counts[SURVIVED], counts[REPORTED],
               counts[FAILED], counts[MISSED]);
}

/* A trial is missed if timing kept the victim from its path. The whole campaign must still have
 * reached every usual site, and any part of it most of its paths. */
static bool sum_up(bool is_whole)
{
    size_t counts[RESULTS], sites = 0, unreached = 0;
    printf("%-10s %9s %9s %9s %9s\n", "way", "survived", "reported", "failed", "missed");
    for (size_t way = 0; way < n_ways; way++)
        print_row(ways[way].name, &ways[way], counts);
    print_row("all", NULL, counts);
    for (size_t i = 0; i < n_trials; i++) {
        const struct call *call = &trials[i].fault.call;
        sites += board->results[i] != MISSED && !has_sprung_at(call->site, i);
        if (is_whole && !has_sprung_at(call->site, n_trials) && trials[i].fault.occurrence == 1) {
            printf("never made to fail: %s at %#lx%s\n", call->name, code_offset(call->frames[0]),
                   trials[i].is_usual ? "" : ", which only a race has reached");
            unreached += trials[i].is_usual;
        }
    }
    printf("%zu trials; a call failed in %zu of them, at %zu call sites\n", n_trials,
           n_trials - counts[MISSED], sites);
    return !counts[FAILED] && !unreached && counts[MISSED] * 4 < n_trials;
}

/* No launcher and no setting of the caller's is to reach the ranks. Inherited strings stay. */
static void forget_environment(void)
{
    const char *path = getenv("PATH");
    CHECK(path && clearenv() == 0 && setenv("PATH", path, 1) == 0);
}

int main(void)
{
    const char *only = getenv("FAULTS_ONLY");
    size_t count = setting_number("FAULTS_TRIALS", MOST_TRIALS, 1, MOST_TRIALS);
    uint64_t seed = setting_number("FAULTS_SEED", 1, 0, UINT32_MAX);
    uint64_t jobs = setting_number("FAULTS_JOBS", 32, 1, 256);
    bool lists = setting_number("FAULTS_LIST", 0, 0, 1);
    is_slice = count < MOST_TRIALS;
    forget_environment();
    calls_prepare();
    trap_prepare();
    struct stage *stage = stage_open(!is_slice);
    plan(stage);
    if (only)
        keep_named(only);
    draw(count, seed); /* all of them too, so that those which wait overlap with the rest */
    if (lists)
        return list();
    run_side_by_side(jobs);
    bool is_whole = !only && !is_slice;
    if (is_whole)
        chase_unreached_sites(stage);
    return sum_up(is_whole) ? EXIT_SUCCESS : EXIT_FAILURE;
}
