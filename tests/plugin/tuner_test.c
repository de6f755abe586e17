/* The tuner's tables, with costs such as NCCL passes. */
#include <string.h>

#include "plugin/driver.h"

#define FIGURES "COVEY_NET_LATENCY=20us COVEY_NET_BANDWIDTH=100Gbit"
#define NVLS_TREE 5

struct costs {
    float us[NCCL_ALGORITHMS][NCCL_PROTOCOLS];
};

struct tuner {
    nccl_advise *advise;
    ncclResult_t (*end)(void *context);
    void *context;
};

static struct tuner tuner_start(int version, size_t nodes)
{
    const struct nccl_tuner_v4 *old = plugin_symbol("Tuner", 4);
    const struct nccl_tuner_v5 *newer = plugin_symbol("Tuner", 5);
    struct tuner tuner = version == 4 ? (struct tuner){old->getCollInfo, old->destroy}
                                      : (struct tuner){newer->getCollInfo, newer->finalize};
    NCCL(version == 4
             ? old->init(8 * nodes, nodes, plugin_log, &tuner.context)
             : newer->init(&tuner.context, COMM_ID, 8 * nodes, nodes, plugin_log, NULL, NULL));
    return tuner;
}

/* Only these two are allowed, the first is the cheaper, and each is best with another protocol. */
static struct costs allowing(int first, int second)
{
    struct costs costs;
    for (int i = 0; i < NCCL_ALGORITHMS * NCCL_PROTOCOLS; i++)
        costs.us[i / NCCL_PROTOCOLS][i % NCCL_PROTOCOLS] = -1;
    memcpy(costs.us[second], (float[]){25, -1, 20}, sizeof *costs.us);
    memcpy(costs.us[first], (float[]){10, -1, 15}, sizeof *costs.us);
    return costs;
}

/* The one cost that the tuner has changed, as 10 * algorithm + protocol, or -1. */
static int pick(const struct tuner *tuner, int collective, size_t bytes, struct costs given)
{
    struct costs costs = given;
    int channels = 0, picked = -1;
    NCCL(tuner->advise(tuner->context, collective, bytes, 1, (void *)costs.us, NCCL_ALGORITHMS,
                       NCCL_PROTOCOLS, 0, &channels));
    CHECK_EQUAL(channels, 0);
    for (int row = 0; row < NCCL_ALGORITHMS; row++)
        for (int protocol = 0; protocol < NCCL_PROTOCOLS; protocol++)
            if (costs.us[row][protocol] != given.us[row][protocol]) {
                CHECK(picked < 0 && costs.us[row][protocol] == 0 && given.us[row][protocol] > 0);
                picked = 10 * row + protocol;
            }
    return picked;
}

static void follow_the_model(UNUSED struct rank *self)
{
    for (int version = 4; version <= 5; version++) {
        struct tuner tuner = tuner_start(version, 64);
        CHECK_EQUAL(pick(&tuner, NCCL_ALLREDUCE, 1000, allowing(NCCL_RING, NCCL_TREE)),
                    10 * NCCL_TREE + NCCL_SIMPLE);
        CHECK_EQUAL(pick(&tuner, NCCL_ALLREDUCE, 1001, allowing(NCCL_TREE, NCCL_RING)),
                    10 * NCCL_TREE + NCCL_LL);
        CHECK_EQUAL(pick(&tuner, NCCL_ALLGATHER, 4096, allowing(NCCL_RING, NCCL_PAT)),
                    10 * NCCL_PAT + NCCL_SIMPLE);
        CHECK_EQUAL(pick(&tuner, NCCL_REDUCE_SCATTER, 4096, allowing(NCCL_RING, NCCL_PAT)),
                    10 * NCCL_PAT + NCCL_SIMPLE);
        for (size_t bytes = 0; bytes < SIZE_MAX / 64; bytes = 64 * bytes + 63)
            pick(&tuner, NCCL_ALLREDUCE, bytes, allowing(NCCL_TREE, NCCL_RING));
        NCCL(tuner.end(tuner.context));
        tuner = tuner_start(version, 4);
        CHECK_EQUAL(pick(&tuner, NCCL_ALLREDUCE, 1024 * MIB, allowing(NCCL_TREE, NCCL_RING)),
                    10 * NCCL_RING + NCCL_SIMPLE);
        NCCL(tuner.end(tuner.context));
    }
}

TEST(trees_take_short_calls_and_rings_long_ones)
{
    PLUGIN_JOB(.size = 1, .body = follow_the_model, .env = FIGURES);
    job_assert_logged("TUNER/Covey", "allreduce of up to 1 KiB on 64 machines: tree");
    job_assert_logged("TUNER/Covey", "allreduce of up to 1 GiB on 4 machines: ring");
}

static void know_its_limits(UNUSED struct rank *self)
{
    struct tuner tuner = tuner_start(5, 64);
    struct costs costs = allowing(NCCL_RING, NCCL_TREE);
    CHECK_EQUAL(pick(&tuner, NCCL_BROADCAST, 1000, costs), -1);
    CHECK_EQUAL(pick(&tuner, NCCL_ALLREDUCE, 1000, allowing(NCCL_RING, NCCL_RING)), -1);
    costs.us[NVLS_TREE][NCCL_SIMPLE] = 5;
    CHECK_EQUAL(pick(&tuner, NCCL_ALLREDUCE, 1000, costs), -1);
    NCCL(tuner.end(tuner.context));
    tuner = tuner_start(5, 1);
    CHECK_EQUAL(pick(&tuner, NCCL_ALLREDUCE, 1000, allowing(NCCL_RING, NCCL_TREE)), -1);
    NCCL(tuner.end(tuner.context));
}

TEST(what_the_model_does_not_cover_is_left_to_nccl)
{
    PLUGIN_JOB(.size = 1, .body = know_its_limits, .env = FIGURES);
    job_assert_logged("all is left to NCCL", "one machine");
}

static void lack_figures(UNUSED struct rank *self)
{
    struct tuner tuner = tuner_start(5, 64);
    CHECK_EQUAL(pick(&tuner, NCCL_ALLREDUCE, 1000, allowing(NCCL_RING, NCCL_TREE)), -1);
    NCCL(tuner.end(tuner.context));
}

TEST(without_figures_all_is_left_to_nccl)
{
    PLUGIN_JOB(.size = 1, .body = lack_figures, .env = "COVEY_NET_LATENCY=20us");
    job_assert_logged("all is left to NCCL", "COVEY_NET_BANDWIDTH");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trees_take_short_calls_and_rings_long_ones),
        cmocka_unit_test(what_the_model_does_not_cover_is_left_to_nccl),
        cmocka_unit_test(without_figures_all_is_left_to_nccl),
    };
    return PLUGIN_MAIN(tests, argc, argv);
}
