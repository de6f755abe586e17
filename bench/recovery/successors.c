/* Races a shrunk and a grown communicator against new ones of the same processes.
 *
 *     covey run -n 8 -- successors
 *
 * The last rank is dropped, sleeps through the first race, and comes back as the newcomer. */
#include <err.h>
#include <stdio.h>

#include "race.h"

static covey_comm *successor, *fresh;

static void through_successor(const float *input, float *output, size_t count)
{
    must(covey_allreduce(successor, input, output, count, COVEY_FLOAT32, COVEY_SUM, NULL));
}

static void through_fresh(const float *input, float *output, size_t count)
{
    must(covey_allreduce(fresh, input, output, count, COVEY_FLOAT32, COVEY_SUM, NULL));
}

static covey_id share_id(covey_comm *comm)
{
    covey_id id;
    if (covey_rank(comm) == 0)
        must(covey_id_make(&id));
    must(covey_broadcast(comm, &id, &id, sizeof id, COVEY_UINT8, 0, NULL));
    return id;
}

static covey_comm *make_like_successor(void)
{
    covey_comm *comm;
    covey_id id = share_id(successor);
    must(covey_comm_from_id(&id, covey_rank(successor), covey_size(successor), NULL, &comm));
    return comm;
}

static void compare(const char *kind)
{
    static const struct contender contenders[] = {{"new", through_fresh},
                                                  {"successor", through_successor}};
    static const size_t sizes[] = {8, 1 << 20};
    fresh = make_like_successor();
    /* Over TCP, a contender that also kept the ranks in step would gain a few percent. */
    covey_comm *pace = make_like_successor();
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        struct race_result result = race(pace, contenders, sizes[i]);
        if (covey_rank(fresh) == 0)
            printf(
                "%-6s %d ranks, %7zu B: %9.2f us against %9.2f us new; ratio %.2f (%.2f to %.2f)\n",
                kind, covey_size(fresh), sizes[i], result.time[1], result.time[0], result.ratio,
                result.ratio_low, result.ratio_high);
    }
    must(covey_comm_destroy(pace));
    must(covey_comm_destroy(fresh));
}

int main(void)
{
    covey_comm *all, *shrunk = NULL;
    must(covey_comm_from_env(NULL, &all));
    int last = covey_size(all) - 1;
    if (last < 2)
        errx(2, "this takes at least 3 ranks");
    if (covey_rank(all) != last) {
        must(covey_comm_shrink(all, &last, 1, NULL, &shrunk));
        successor = shrunk;
        compare("shrunk");
    }
    covey_id id = share_id(all);
    if (shrunk)
        must(covey_comm_grow(shrunk, &id, 1, NULL, &successor));
    else
        must(covey_comm_from_id(&id, last, last + 1, NULL, &successor));
    must(covey_comm_destroy(shrunk));
    must(covey_comm_destroy(all));
    compare("grown");
    must(covey_comm_destroy(successor));
    return 0;
}
