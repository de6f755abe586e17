/* Cuts one of two rails at a random moment of an allreduce, again and again. network.sh starts the
 * two ranks. For each cut, rank 0 prints how many milliseconds longer the call took than the median
 * of uncut ones, and after how many more the healed rail carried its share again.
 *
 *     rail_cut RUNS BYTES SWITCH
 *
 * SWITCH is the file of the network namespace whose bridges have the ports A0 and A1.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gauge.h"
#include "race.h"
#include "sums.h"

#define RAILS 2
#define UNCUT_ROUNDS 5
#define PROBE_BYTES (2 << 20)
#define PROBE_PAUSE_US 50000
#define MOST_SECONDS_TO_HEAL 60

struct cut {
    int rail;
    double delay, done; /* after the thread's start, and on the clock */
};

static covey_comm *comm;
static int switch_namespace;

static double now(void)
{
    return seconds_of(CLOCK_MONOTONIC);
}

static double largest(double value)
{
    must(covey_allreduce(comm, &value, &value, 1, COVEY_FLOAT64, COVEY_MAX, NULL));
    return value;
}

/* The calling thread stays on the switch. */
static void run_on_switch(const char *command)
{
    if (setns(switch_namespace, CLONE_NEWNET) != 0 || system(command) != 0)
        errx(1, "on the switch, this failed: %s", command);
}

/* The links stay up, so neither machine is told. */
static void *cut_rail(void *argument)
{
    struct cut *cut = argument;
    char command[256];
    snprintf(command, sizeof command,
             "nft 'table bridge cut { chain across { type filter hook forward priority 0; "
             "iifname A%d drop; oifname A%d drop; }; }'",
             cut->rail, cut->rail);
    usleep((useconds_t)(cut->delay * 1e6));
    run_on_switch(command);
    cut->done = now();
    return NULL;
}

static void *heal_rail(void *argument)
{
    run_on_switch("nft delete table bridge cut");
    return argument;
}

static pthread_t start(void *(*body)(void *), struct cut *cut)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, cut) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

/* The slower rank's seconds. 0 if there is a cut, and it may have come after the call. */
static double time_call(struct sums *sums, struct cut *cut)
{
    bool cuts = cut && covey_rank(comm) == 0;
    sums_rewrite(sums);
    must(covey_barrier(comm, NULL));
    pthread_t cutter = cuts ? start(cut_rail, cut) : pthread_self();
    double begin = now();
    sums_reduce(sums);
    double end = now(), seconds = largest(end - begin);
    if (cuts)
        pthread_join(cutter, NULL);
    sums_check(sums);
    return largest(cuts && cut->done > end) > 0 ? 0 : seconds;
}

static double usual_seconds(struct sums *sums)
{
    double times[UNCUT_ROUNDS];
    for (int round = 0; round <= UNCUT_ROUNDS; round++) /* the last overwrites a warm-up */
        times[round % UNCUT_ROUNDS] = time_call(sums, NULL);
    return quantile(times, UNCUT_ROUNDS, 0.5);
}

static bool carries_its_share(struct sums *probe, int rail)
{
    double before = gauge_rail_bytes(rail);
    time_call(probe, NULL);
    return largest(gauge_rail_bytes(rail) - before < PROBE_BYTES / (2.0 * RAILS)) == 0;
}

/* Gives the seconds until the rail is in use both ways. */
static double heal(struct sums *probe, int rail)
{
    if (covey_rank(comm) == 0)
        pthread_join(start(heal_rail, NULL), NULL);
    double begin = now();
    while (!carries_its_share(probe, rail)) {
        if (now() > begin + MOST_SECONDS_TO_HEAL)
            errx(1, "eth%d is not in use %d s after it healed", rail, MOST_SECONDS_TO_HEAL);
        usleep(PROBE_PAUSE_US);
    }
    return now() - begin;
}

static void run_all(long runs, size_t bytes)
{
    struct sums sums = sums_make(comm, bytes), probe = sums_make(comm, PROBE_BYTES);
    double usual = usual_seconds(&sums);
    for (long run = 0, misses = 0; run < runs;) {
        struct cut cut = {.rail = (int)(run % RAILS), .delay = drand48() * usual};
        double seconds = time_call(&sums, &cut), to_heal = heal(&probe, cut.rail);
        if (seconds == 0 && ++misses > 20 + runs)
            errx(1, "a call of %.1f ms is too short to be cut; give more bytes", usual * 1e3);
        if (seconds > 0 && covey_rank(comm) == 0)
            dprintf(STDOUT_FILENO, "%.0f %.0f\n", (seconds - usual) * 1e3, to_heal * 1e3);
        run += seconds > 0;
    }
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "give the runs, the bytes and the switch's namespace");
    if ((switch_namespace = open(argv[3], O_RDONLY | O_CLOEXEC)) < 0)
        err(2, "%s", argv[3]);
    srand48(getpid());
    must(covey_comm_from_env(NULL, &comm));
    run_all(strtol(argv[1], NULL, 10), bytes_from(argv[2]));
    must(covey_comm_destroy(comm));
    return 0;
}
