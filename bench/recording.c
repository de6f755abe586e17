/* What the flight recorder costs: each call on a communicator that has it, beside the same on one
 * that has COVEY_RECORDS=0. One rank shows the whole cost, which with more falls partly into the
 * time that a cache line takes to cross.
 *
 *     covey run -n 2 --bind -- recording
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "race.h"

static covey_comm *comms[RACE_CONTENDERS];
static covey_window *windows[RACE_CONTENDERS];

static void sum(struct course *course, int contender, long calls)
{
    float data[2] = {0};
    (void)course;
    for (long i = 0; i < calls; i++)
        must(covey_allreduce(comms[contender], data, data, 2, COVEY_FLOAT32, COVEY_SUM, NULL));
}

static void put(struct course *course, int contender, long calls)
{
    (void)course;
    for (long i = 0; i < calls; i++)
        must(covey_put(windows[contender], &i, sizeof i, covey_rank(comms[0]), 0, NULL));
}

static void request(struct course *course, int contender, long calls)
{
    covey_request *pending;
    (void)course;
    for (long i = 0; i < calls; i++) {
        must(covey_barrier(comms[contender], COVEY_OPTS(.request = &pending)));
        must(covey_wait(pending));
    }
}

static void count(void *total, const covey_counter *counter)
{
    *(uint64_t *)total += counter->calls;
}

static void check(struct course *course, int contender)
{
    uint64_t calls = 0;
    (void)course;
    must(covey_comm_counters(comms[contender], count, &calls));
    if ((calls > 0) != (contender == 0))
        errx(EXIT_FAILURE, "COVEY_RECORDS is not to be set for this benchmark");
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(struct course *, int, long);
    } calls[] = {{"allreduce of 8 B", sum}, {"put of 8 B", put}, {"barrier as a request", request}};
    covey_comm *world;
    must(covey_comm_from_env(NULL, &world));
    for (int contender = 0; contender < RACE_CONTENDERS; contender++) {
        must(covey_set_default("COVEY_RECORDS", contender ? "0" : NULL));
        must(covey_comm_split(world, 0, 0, NULL, &comms[contender]));
        must(covey_window_alloc(comms[contender], 64, &windows[contender]));
    }
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        struct race_result result = race_on(world, &(struct course){calls[i].run, check});
        if (covey_rank(world) == 0)
            printf("%-22s %7.1f ns recorded, %7.1f ns not: it costs %5.1f ns\n", calls[i].name,
                   1000 * result.time[0], 1000 * result.time[1], 1000 * result.difference);
    }
    for (int contender = 0; contender < RACE_CONTENDERS; contender++) {
        must(covey_window_free(windows[contender]));
        must(covey_comm_destroy(comms[contender]));
    }
    must(covey_comm_destroy(world));
    return 0;
}
