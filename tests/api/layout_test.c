/* What is promised of ranks on several machines, however they are spread: the bits, and the bytes
 * that cross. */
#include <unistd.h>

#include "support/dice.h"
#include "support/ledger.h"
#include "support/sweep.h"

static const struct layout {
    const char *words;
    int size;
} layouts[] = {{"1+1", 2},         {"2+2", 4},       {"3+1+2", 6},
               {"interleaved", 7}, {"1+1+1+1+1", 5}, {"3+1+2 ipv6", 6}};

static void reductions(struct rank *self)
{
    const size_t counts[] = {1, 100, 5003, SCALED(300007, 60007) / (size_t)self->size};
    uint64_t dice = 1;
    EACH_COLLECTIVE (verb) {
        if (!(verbs[verb].traits & REDUCES))
            continue;
        if (verb == DO_ALLREDUCE || SCALED(verb == DO_REDUCE_SCATTER, false))
            sweep_types(self->comm, verb, 67);
        for (size_t i = 0; i < SCALED(3, 1) * COUNT_OF(counts); i++) {
            size_t count = counts[i % COUNT_OF(counts)];
            struct recipe recipe = sweep_draw(&dice, verb, count, self->size);
            sleep_ms(dice_mix(dice, (uint64_t)getpid()) % 8 == 0);
            trial_run(self->comm, &recipe);
        }
    }
}

/* The ledger compares: the second job adds no call to it, so each of its results met an old one. */
TEST(every_rank_gets_the_same_bits_run_after_run)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        JOB(layouts[i].size, reductions, .network = layouts[i].words);
        long calls = ledger_calls();
        assert_true(calls > 0);
        JOB(layouts[i].size, reductions, .network = layouts[i].words);
        assert_int_equal(ledger_calls(), calls);
    }
}

static void canonical_reductions(struct rank *self)
{
    CHECK(job_is_canonical());
    reductions(self);
}

TEST(reproducible_gives_the_canonical_bits)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        JOB(layouts[i].size, canonical_reductions, .network = layouts[i].words,
            .env = "COVEY_REPRODUCIBLE=1");
}

/* Packets carry headers, and acknowledgements go back. */
static void check_traffic(struct rank *self, const struct recipe *recipe, size_t due)
{
    job_meet(self);
    uint64_t before = network_bytes_sent("eth0");
    job_meet(self);
    trial_run(self->comm, recipe);
    job_meet(self);
    uint64_t sent = network_bytes_sent("eth0") - before;
    if (sent < due || sent > due + recipe->count * sizeof(float) / 2)
        FAIL("its machine sent %llu bytes where %zu are due", (unsigned long long)sent, due);
}

static void traffic(struct rank *self)
{
    enum { COUNT = 1 << 20, BYTES = COUNT * sizeof(float) };
    int32_t machine = self->machine, machines[JOB_MAX_RANKS];
    size_t here = 0;
    CHECK_OK(covey_allgather(self->comm, &machine, machines, 1, COVEY_INT32, NULL));
    for (int rank = 0; rank < self->size; rank++)
        here += machines[rank] == machine;
    size_t there = (size_t)self->size - here, with_root = machines[1] == machine;
    check_traffic(self, RECIPE(DO_ALLREDUCE, .count = COUNT), BYTES);
    check_traffic(self, RECIPE(DO_BROADCAST, .count = COUNT, .root = 1), with_root * BYTES);
    check_traffic(self, RECIPE(DO_REDUCE, .count = COUNT, .root = 1), !with_root * BYTES);
    check_traffic(self, RECIPE(DO_ALLGATHER, .count = COUNT), here * BYTES);
    check_traffic(self, RECIPE(DO_REDUCE_SCATTER, .count = COUNT), there * BYTES);
}

TEST(each_byte_crosses_between_two_machines_once)
{
    JOB(2, traffic, .network = "1+1");
    JOB(4, traffic, .network = "2+2");
    JOB(4, traffic, .network = "3+1");
    JOB(5, traffic, .network = "ABBAB");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_gets_the_same_bits_run_after_run),
        cmocka_unit_test(reproducible_gives_the_canonical_bits),
        cmocka_unit_test(each_byte_crosses_between_two_machines_once),
    };
    return JOB_MAIN(tests, argc, argv);
}
