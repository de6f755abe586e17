/* The narrow wire: the model's bits where the canonical order holds, and elsewhere no bias and the
 * same bits on all ranks. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/narrow_suite.h"

#define INFO "COVEY_DEBUG=info "

static const covey_dtype wires[] = {COVEY_BFLOAT16, COVEY_FLOAT16, COVEY_FLOAT8_E4M3,
                                    COVEY_FLOAT8_E5M2};

/* ---- Where the canonical order holds ---- */

static void short_calls(struct rank *self)
{
    static const size_t counts[] = {0, 1, 18, 295, 1040};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        narrow_sweep(self->comm, &host_place, counts[i]);
}

static void long_calls(struct rank *self)
{
    narrow_sweep(self->comm, &host_place, SCALED(70001, 17001));
}

TEST(any_number_of_ranks_gives_the_models_bits)
{
    for (int size = 1; size <= 5; size++)
        JOB(size, short_calls);
    JOB(SCALED(11, 9), short_calls, .threads = ALL_THREADS);
    JOB(2, long_calls);
}

static void force(const char *algorithm, int size, const char *network, rank_fn *body,
                  const char *more)
{
    char env[160], choice[64];
    snprintf(env, sizeof env, INFO "COVEY_ALGO=%s %s", algorithm, more);
    snprintf(choice, sizeof choice, "runs %s:", algorithm);
    JOB(size, body, .env = env, .network = network);
    job_assert_logged(", wire float8_e4m3)", choice);
}

TEST(so_does_any_algorithm_at_any_slicing)
{
    static const char *const anywhere[] = {"one_shot", "star",     "tree",
                                           "halving",  "pairwise", "bruck"};
    force("exchange", 2, "shm", short_calls, "COVEY_SLICE=128");
    force("two_shot", 3, "shm", short_calls, "COVEY_SLICE=1");
    force("pairs", 5, "shm", short_calls, "COVEY_SLICE=200");
    for (size_t i = 0; i < COUNT_OF(anywhere); i++)
        force(anywhere[i], 3 + (int)i % 2 * 2, i % 3 ? "tcp" : "shm", short_calls,
              "COVEY_SLICE=512");
}

TEST(so_does_each_vector_unit)
{
    JOB(3, short_calls, .env = INFO "COVEY_VECTOR=scalar");
    job_assert_logged("covey info", "scalar");
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        JOB(3, short_calls, .env = INFO "COVEY_VECTOR=avx2");
        job_assert_logged("covey info", "vector unit avx2");
    }
#endif
}

TEST(so_do_several_machines_if_they_are_reproducible)
{
    JOB(5, short_calls, .network = "2+2+1 reproducible");
    JOB(6, short_calls, .network = "3+1+2 reproducible", .env = "COVEY_SLICE=256");
}

TEST(an_algorithm_in_which_all_would_round_the_result_is_passed_over)
{
    JOB(3, short_calls, .env = INFO "COVEY_ALGO=doubling");
    job_assert_logged("COVEY_ALGO=doubling", "does not serve a narrow wire");
}

/* ---- Across machines ---- */

/* An odd seed stands for one that differs between the ranks. */
static void all_end_alike(struct rank *self)
{
    for (int number = 0; number < 2 * NARROW_CASES; number++) {
        struct narrow_call call = narrow_case(number / 2, 1501);
        call.seed = number % 2 ? 2 * (uint64_t)self->rank + 1 : 2;
        uint64_t digest = narrow_digest(self->comm, &host_place, call), first = digest;
        CHECK_OK(covey_broadcast(self->comm, &first, &first, 1, COVEY_UINT64, 0, NULL));
        if (call.verb == NARROW_ALLREDUCE || call.verb == NARROW_ALLGATHER)
            CHECK_EQUAL(digest, first);
        if (call.verb >= NARROW_ALLGATHER && call.seed % 2 == 0)
            narrow_try(self->comm, &host_place, call);
    }
}

/* Every element has the same terms, so the elements are samples of one sum. A rounding that shared
 * its bits with an earlier one on the same way would shift the mean. */
static void check_mean(struct rank *self, covey_dtype wire, bool scatters)
{
    enum { SAMPLES = 1 << 15 };
    size_t count = SAMPLES * (size_t)(scatters ? self->size : 1);
    float *x = check_alloc(count * sizeof *x), *sums = check_alloc(SAMPLES * sizeof *sums);
    double exact = 0, total = 0, squares = 0;
    for (int rank = 0; rank < self->size; rank++)
        exact += 0.7301F + 0.1173F * (float)rank;
    for (size_t i = 0; i < count; i++)
        x[i] = 0.7301F + 0.1173F * (float)self->rank;
    CHECK_OK((scatters ? covey_reduce_scatter
                       : covey_allreduce)(self->comm, x, sums, SAMPLES, COVEY_FLOAT32, COVEY_SUM,
                                          COVEY_OPTS(.wire = wire, .seed = 5)));
    for (size_t i = 0; i < SAMPLES; i++) {
        total += sums[i] - exact;
        squares += (sums[i] - exact) * (sums[i] - exact);
    }
    check_note("wire %d: %g standard errors", wire, total / sqrt(squares));
    CHECK(squares > 0 && fabs(total) < 5 * sqrt(squares));
    free(x);
    free(sums);
}

static void average_near_the_top(struct rank *self)
{
    float x[200];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = 40000;
    CHECK_OK(covey_allreduce(self->comm, x, x, COUNT_OF(x), COVEY_FLOAT32, COVEY_AVG,
                             COVEY_OPTS(.wire = COVEY_FLOAT16)));
    for (size_t i = 0; i < COUNT_OF(x); i++)
        CHECK(fabsf(x[i] - 40000) <= 128);
}

static void alike_and_unbiased(struct rank *self)
{
    all_end_alike(self);
    average_near_the_top(self);
    for (size_t i = 0; i < 2 * COUNT_OF(wires); i++)
        check_mean(self, wires[i / 2], i % 2);
}

TEST(ranks_of_one_machine_end_alike_even_if_their_seeds_differ)
{
    JOB(2, alike_and_unbiased);
    JOB(5, alike_and_unbiased);
}

TEST(across_machines_ranks_end_alike_and_sums_have_no_bias)
{
    static const char *const algorithms[] = {"ring", "biring",      "halving",
                                             "tree", "double_tree", "pairwise"};
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        force(algorithms[i], 6, "3+1+2", alike_and_unbiased, "");
        if (SCALED(true, false))
            force(algorithms[i], 7, "ABCDEFG", alike_and_unbiased, "COVEY_SLICE=8KiB");
    }
    JOB(5, alike_and_unbiased, .network = "ABABA", .env = "COVEY_NET_BANDWIDTH=400Gbit");
}

static void slices_change_nothing(struct rank *self)
{
    covey_comm *sliced;
    job_renew_id(self);
    setenv("COVEY_SLICE", "300", 1);
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &sliced));
    for (int number = 0; number < NARROW_CASES; number++) {
        struct narrow_call call = narrow_case(number, number % 3 ? 777 : 20000);
        CHECK_EQUAL(narrow_digest(sliced, &host_place, call),
                    narrow_digest(self->comm, &host_place, call));
    }
    job_meet(self);
    CHECK_OK(covey_comm_destroy(sliced));
}

TEST(across_machines_slicing_changes_no_bit)
{
    JOB(6, slices_change_nothing, .network = "ABCDEA");
}

static void count_bytes(struct rank *self)
{
    enum { COUNT = 1 << 20 };
    float *x = check_alloc(COUNT * sizeof *x);
    for (size_t i = 0; i < COUNT_OF(wires); i++) {
        job_meet(self);
        uint64_t before = network_bytes_sent("eth0");
        job_meet(self);
        CHECK_OK(covey_allreduce(self->comm, x, x, COUNT, COVEY_FLOAT32, COVEY_SUM,
                                 COVEY_OPTS(.wire = wires[i])));
        job_meet(self);
        double each = (double)(network_bytes_sent("eth0") - before) / COUNT,
               least = i < 2 ? 2 : 17.0 / 16;
        check_note("wire %d: %g bytes for each element", wires[i], each);
        CHECK(each >= least && each < 1.15 * least);
    }
    free(x);
}

TEST(only_the_codes_cross_the_network)
{
    JOB(4, count_bytes, .network = "2+2");
}

/* ---- Options ---- */

static void restart_with_new_seeds(struct rank *self)
{
    covey_request *request;
    uint64_t step = 0;
    struct narrow_rig rig = narrow_open(self->comm, &host_place, narrow_case(0, 100));
    rig.opts.seed_offset = &step;
    rig.opts.persistent = true;
    rig.opts.request = &request;
    CHECK_OK(narrow_issue(&rig));
    for (; step < 3; step++, rig.call.seed++) {
        narrow_fill(&rig);
        CHECK_OK(covey_start(request));
        CHECK_OK(covey_wait(request));
        narrow_check(&rig);
    }
    CHECK_OK(covey_request_free(request));
    rig.opts.persistent = false;
    rig.opts.request = NULL;
    narrow_fill(&rig);
    CHECK_OK(narrow_issue(&rig));
    narrow_check(&rig);
    narrow_close(&rig);
}

TEST(each_start_reads_the_seeds_offset)
{
    JOB(3, restart_with_new_seeds);
}

static void on_a_window(struct rank *self)
{
    covey_window *window;
    struct narrow_rig rig = narrow_open(self->comm, &host_place, narrow_case(0, 300000));
    narrow_close(&rig);
    CHECK_OK(covey_window_alloc(self->comm, rig.bytes, &window));
    CHECK_OK(covey_window_pointer(window, self->rank, (void **)&rig.memory));
    rig.opts.window = window;
    narrow_fill(&rig);
    CHECK_OK(narrow_issue(&rig));
    narrow_check(&rig);
    CHECK_OK(covey_window_free(window));
}

TEST(a_window_changes_no_bit)
{
    JOB(2, on_a_window);
}

static void refusals(struct rank *self)
{
    float x[4] = {0.1F, 0.2F}, y[4];
    covey_comm *comm = self->comm;
#define WIRE(type, ...) COVEY_OPTS(.wire = (type), __VA_ARGS__)
    CHECK_STATUS(covey_allreduce(comm, x, y, 2, COVEY_FLOAT32, COVEY_MAX, WIRE(COVEY_BFLOAT16, )),
                 COVEY_ERR_ARGUMENT, "op max", "narrow wire");
    CHECK_STATUS(covey_allreduce(comm, x, y, 2, COVEY_INT32, COVEY_SUM, WIRE(COVEY_INT8, )),
                 COVEY_ERR_ARGUMENT, "int32 cannot travel", "int8");
    CHECK_STATUS(covey_allgather(comm, x, y, 2, COVEY_BFLOAT16, WIRE(COVEY_FLOAT16, )),
                 COVEY_ERR_ARGUMENT, "bfloat16 cannot travel");
    CHECK_STATUS(covey_alltoall(comm, x, y, 2, COVEY_FLOAT32, WIRE(COVEY_FLOAT64, )),
                 COVEY_ERR_ARGUMENT, "float32 cannot travel");
    CHECK_STATUS(covey_allgather(comm, x, y, 2, COVEY_FLOAT32, WIRE(256 + COVEY_BFLOAT16, )),
                 COVEY_ERR_ARGUMENT, "no covey_dtype");
    CHECK_STATUS(
        covey_allgather(comm, x, y, 2, COVEY_FLOAT32,
                        WIRE(COVEY_BFLOAT16, .seed_offset = (const void *)((char *)x + 1))),
        COVEY_ERR_ARGUMENT, "seed_offset", "aligned");
    CHECK_STATUS(covey_broadcast(comm, x, y, 2, COVEY_FLOAT32, 0, WIRE(COVEY_BFLOAT16, )),
                 COVEY_ERR_UNSUPPORTED, "broadcast", "only allreduce");
    CHECK_STATUS(covey_send(comm, x, 2, COVEY_FLOAT32, !self->rank, 0, WIRE(COVEY_BFLOAT16, )),
                 COVEY_ERR_UNSUPPORTED, "send", "only allreduce");
    CHECK_OK(covey_allreduce(comm, x, y, 2, COVEY_FLOAT32, COVEY_SUM,
                             WIRE(self->rank ? COVEY_FLOAT32 : 0, )));
    CHECK(y[0] == 2 * x[0]);
}

TEST(what_cannot_be_narrowed_is_refused_and_the_own_type_is_no_wire)
{
    JOB(2, refusals);
}

struct quarrel {
    int number; /* of rank 1's case */
    covey_dtype others;
};

static void disagree(struct rank *self)
{
    const struct quarrel *quarrel = self->argument;
    struct narrow_rig rig = narrow_open(self->comm, &host_place, narrow_case(quarrel->number, 102));
    narrow_fill(&rig);
    rig.opts.wire = self->rank == 1 ? rig.opts.wire : (int32_t)quarrel->others;
    CHECK_STATUS(narrow_issue(&rig), COVEY_ERR_MISMATCH, "rank 1", "wire bfloat16");
    narrow_close(&rig);
}

TEST(ranks_that_disagree_on_the_wire_get_a_mismatch)
{
    for (int verb = 0; verb < NARROW_VERBS; verb++) {
        JOB(2, disagree, &(struct quarrel){verb, 0});
        JOB(3, disagree, &(struct quarrel){verb, COVEY_FLOAT16});
        JOB(5, disagree, &(struct quarrel){verb, COVEY_FLOAT8_E4M3}, .network = "2+1+2");
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_ranks_gives_the_models_bits),
        cmocka_unit_test(so_does_any_algorithm_at_any_slicing),
        cmocka_unit_test(so_does_each_vector_unit),
        cmocka_unit_test(so_do_several_machines_if_they_are_reproducible),
        cmocka_unit_test(an_algorithm_in_which_all_would_round_the_result_is_passed_over),
        cmocka_unit_test(ranks_of_one_machine_end_alike_even_if_their_seeds_differ),
        cmocka_unit_test(across_machines_ranks_end_alike_and_sums_have_no_bias),
        cmocka_unit_test(across_machines_slicing_changes_no_bit),
        cmocka_unit_test(only_the_codes_cross_the_network),
        cmocka_unit_test(each_start_reads_the_seeds_offset),
        cmocka_unit_test(a_window_changes_no_bit),
        cmocka_unit_test(what_cannot_be_narrowed_is_refused_and_the_own_type_is_no_wire),
        cmocka_unit_test(ranks_that_disagree_on_the_wire_get_a_mismatch),
    };
    return JOB_MAIN(tests, argc, argv);
}
