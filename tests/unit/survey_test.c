/* What the tuner chooses on several hosts, judged by the plans themselves. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "exec/engine.h"
#include "plan/narrow.h"
#include "unit/shapes.h"

struct cluster {
    const char *layout, *algo;
    bool reproducible, loopback, has_gpus;
    uint32_t mbit;
    int64_t latency;
    size_t slice;
    struct topo topo;
    struct tuner tuner;
};

static void open_cluster(struct cluster *c)
{
    struct params params;
    params_default(&params);
    snprintf(params.algo, sizeof params.algo, "%s", c->algo ? c->algo : "auto");
    params.reproducible = c->reproducible;
    params.net_latency = c->latency;
    params.slice = c->slice;
    c->topo = sketched(c->layout);
    c->topo.link_mbit = c->mbit;
    c->topo.has_gpus = c->has_gpus;
    c->topo.machines = c->loopback ? 1 : c->topo.machines;
    assert_int_equal(tuner_init(&c->tuner, &c->topo, &params, engine_limits(&c->topo), 0),
                     COVEY_OK);
}

static void close_cluster(struct cluster *c)
{
    tuner_destroy(&c->tuner);
    topo_destroy(&c->topo);
}

static struct signature call(enum call_kind kind, size_t bytes, covey_dtype dtype)
{
    size_t count =
        kind == CALL_BARRIER || kind_is(kind, KIND_PAIRWISE) ? 0 : bytes / dtype_size(dtype);
    return (struct signature){.count = count, .kind = kind, .dtype = dtype};
}

static struct plan *plan_of(struct cluster *c, const struct signature *signature, int rank)
{
    struct choice choice = tuner_choose(&c->tuner, signature, NULL);
    struct plan *plan = NULL;
    assert_int_equal(
        algorithm_plan(choice.algorithm, tuner_shape(&c->tuner, &choice, signature), rank, &plan),
        COVEY_OK);
    return plan;
}

static bool crosses(const struct cluster *c, int rank, const struct step *step)
{
    bool opens = step->kind == STEP_RESERVE || step->kind == STEP_WAIT;
    return opens && !(step->flags & STEP_FANOUT) && !topo_together(&c->topo, rank, step->peer);
}

/* ---- Each byte crosses once ---- */

#define MOST_HOSTS 8

/* In chunks, which are all of one size. */
struct crossings {
    int in[MOST_HOSTS], out[MOST_HOSTS], total, shares;
};

static struct crossings count_crossings(struct cluster *c, const struct signature *signature)
{
    struct crossings counted = {0};
    for (int rank = 0; rank < c->topo.ranks; rank++) {
        struct plan *plan = plan_of(c, signature, rank);
        counted.shares = (int)plan->shares;
        for (const struct step *step = plan->steps; step < plan->steps + plan->n_steps; step++) {
            int chunks = crosses(c, rank, step) ? 1 + (int)step->parts : 0;
            (step->kind == STEP_WAIT ? counted.in : counted.out)[topo_host(&c->topo, rank)] +=
                chunks;
            counted.total += step->kind == STEP_WAIT ? chunks : 0;
        }
        plan_free(plan);
    }
    return counted;
}

/* A chunk must reach all other hosts, or a sum of it leave each of them, or in an allreduce both.
 * A reduce in shares also brings their results to the root. */
static void assert_least_crossings(struct cluster *c, struct signature signature)
{
    struct crossings counted = count_crossings(c, &signature);
    int chunks = kind_has_shares(signature.kind) ? counted.shares : c->topo.ranks;
    int ways = signature.kind == CALL_ALLREDUCE ? 2 : 1;
    int least = ways * chunks * (c->topo.hosts - 1);
    if (counted.total < least ||
        counted.total > least + (signature.kind == CALL_REDUCE ? chunks - 1 : 0))
        fail_msg("%s of %s on %s: %d crossings for %d chunks", kind_name(signature.kind),
                 tuner_choose(&c->tuner, &signature, NULL).name, c->layout, counted.total, chunks);
    for (int host = 0; host < c->topo.hosts; host++) {
        int foreign = c->topo.ranks - topo_host_size(&c->topo, host);
        bool has_root = host == topo_host(&c->topo, signature.root);
        if (kind_family(signature.kind) == CALL_ALLGATHER)
            assert_int_equal(counted.in[host], foreign);
        else if (kind_family(signature.kind) == CALL_REDUCE_SCATTER)
            assert_in_range(counted.out[host], foreign, chunks);
        else if (signature.kind == CALL_BROADCAST)
            assert_int_equal(counted.in[host], has_root ? 0 : chunks);
        else
            assert_true(counted.out[host] <= 2 * chunks &&
                        (signature.kind == CALL_REDUCE || counted.in[host] <= 2 * chunks));
    }
}

static const char *const small_layouts[] = {"1+1",   "2+2", "3+1+2", "0,1,0,1", "0,1,2,0,1,2,2",
                                            "4+4+3", "4x4", "5x3",   "7x2",     "8+4+8+1+2+2"};

static void each_byte_crosses_between_hosts_once(void **state)
{
    (void)state;
    static const enum call_kind kinds[] = {
        CALL_ALLREDUCE,       CALL_REDUCE,    CALL_BROADCAST, CALL_REDUCE_SCATTER,
        CALL_REDUCE_SCATTERV, CALL_ALLGATHER, CALL_ALLGATHERV};
    static const char *const algos[] = {"auto", "ring", "biring", "pairwise"};
    for (size_t i = 0; i < LENGTH(small_layouts) * LENGTH(algos); i++) {
        struct cluster c = {small_layouts[i / LENGTH(algos)], algos[i % LENGTH(algos)],
                            .mbit = 1000};
        open_cluster(&c);
        for (size_t kind = 0; kind < LENGTH(kinds); kind++) {
            struct signature signature = call(kinds[kind], 32 * MIB, COVEY_FLOAT32);
            signature.root = kind_is(signature.kind, KIND_ROOTED) ? c.topo.ranks - 1 : 0;
            assert_least_crossings(&c, signature);
        }
        close_cluster(&c);
    }
}

/* Latency decides there, and may have a host send more than once, but never once for each rank. */
static void a_small_call_crosses_as_it_would_with_one_rank_a_host(void **state)
{
    (void)state;
    static const enum call_kind kinds[] = {CALL_ALLREDUCE, CALL_REDUCE, CALL_BROADCAST,
                                           CALL_BARRIER};
    for (size_t i = 0; i < LENGTH(small_layouts); i++) {
        struct cluster c = {.layout = small_layouts[i]};
        open_cluster(&c);
        for (size_t kind = 0; kind < LENGTH(kinds); kind++) {
            struct signature signature = call(kinds[kind], 8, COVEY_FLOAT32);
            struct crossings counted = count_crossings(&c, &signature);
            for (int host = 0; host < c.topo.hosts; host++)
                assert_true(counted.out[host] <= counted.shares * 2 * team_levels(c.topo.hosts));
        }
        close_cluster(&c);
    }
}

/* ---- Every call has a plan that is right and fits ---- */

static int peers_of(const struct cluster *c, int rank, const struct plan *plan)
{
    bool *seen = calloc((size_t)c->topo.ranks, sizeof *seen);
    int peers = 0;
    for (const struct step *step = plan->steps; seen && step < plan->steps + plan->n_steps; step++)
        if (crosses(c, rank, step)) {
            peers += !seen[step->peer];
            seen[step->peer] = true;
        }
    free(seen);
    return peers;
}

static void assert_fits(struct cluster *c, const struct signature *signature, int rank)
{
    const struct tuner_limits *limits = &c->tuner.limits;
    struct choice choice = tuner_choose(&c->tuner, signature, NULL);
    struct shape shape = tuner_shape(&c->tuner, &choice, signature);
    struct plan *plan = plan_of(c, signature, rank);
    if (algorithm_check_demand(choice.algorithm, shape, rank, plan) != COVEY_OK)
        fail_msg("%s of %s on %s: %s", kind_name(shape.kind), choice.name, c->layout,
                 covey_last_error());
    size_t piece = choice.slice *
                   dtype_size(plan->has_partials ? dtype_wide(signature->dtype) : signature->dtype);
    assert_true(!plan->pool.slots || plan_pool_need(plan->pool, choice.window, piece,
                                                    limits->slot_overhead) <= limits->pool_bytes);
    assert_true(piece * choice.window * plan->n_scratch <= limits->scratch_bytes);
    for (const struct step *step = plan->steps; step < plan->steps + plan->n_steps; step++)
        assert_true(!crosses(c, rank, step) ||
                    (step->parts + 1) * piece * SLICING_CHANNEL_BUFFERS <= limits->network_bytes);
    if (c->tuner.canonical && kind_is(shape.kind, KIND_REDUCES))
        assert_true(algorithm_is_canonical(choice.algorithm, shape));
    int peers = peers_of(c, rank, plan);
    bool few = algorithm_is_level(&algorithm_ring, shape.kind) || shape.kind == CALL_BARRIER;
    if (few && peers > 2 * team_levels(c->topo.ranks) + 2)
        fail_msg("%s of %s on %s has %d peers", kind_name(shape.kind), choice.name, c->layout,
                 peers);
    plan_free(plan);
}

static void every_choice_passes_the_verifier(void **state)
{
    (void)state;
    static const size_t sizes[] = {8, 64 * KIB, 64 * MIB};
    for (size_t i = 0; i < 2 * LENGTH(small_layouts); i++) {
        struct cluster c = {.layout = small_layouts[i / 2], .reproducible = i % 2};
        open_cluster(&c);
        for (size_t n = 0; n < (CALL_SPLIT + 1) * LENGTH(sizes); n++) {
            struct signature signature =
                call(n / LENGTH(sizes), sizes[n % LENGTH(sizes)], COVEY_BFLOAT16);
            struct choice choice = tuner_choose(&c.tuner, &signature, NULL);
            assert_int_equal(
                algorithm_verify(choice.algorithm, tuner_shape(&c.tuner, &choice, &signature)),
                COVEY_OK);
            assert_fits(&c, &signature, 0);
            assert_fits(&c, &signature, c.topo.ranks - 1);
        }
        close_cluster(&c);
    }
}

static void the_largest_jobs_have_a_plan_for_every_call(void **state)
{
    (void)state;
    static const char *const layouts[] = {
        "256x1",    "257x1",      "125x8",           "131072x1",    "12500x8",
        "128x1024", "1+127x1024", "127x1023+1088x1", "128x1023+65", "2x1024"};
    for (size_t i = 0; i < 2 * LENGTH(layouts); i++) {
        struct cluster c = {.layout = layouts[i / 2], .reproducible = i % 2};
        open_cluster(&c);
        for (enum call_kind kind = 0; kind <= CALL_SPLIT; kind++) {
            struct signature small = call(kind, 8, COVEY_FLOAT64),
                             large = call(kind, MIB * MIB, COVEY_FLOAT64);
            assert_non_null(tuner_choose(&c.tuner, &large, NULL).algorithm);
            assert_non_null(tuner_choose(&c.tuner, &small, NULL).algorithm);
            if (kind_family(kind) != kind || (c.reproducible && !kind_is(kind, KIND_REDUCES)))
                continue;
            assert_fits(&c, &small, 0);
            assert_fits(&c, &large, i % 2 ? c.topo.ranks - 1 : 0);
        }
        close_cluster(&c);
    }
}

static void a_narrow_wire_always_has_a_plan_with_whole_blocks(void **state)
{
    (void)state;
    static const char *const layouts[] = {
        "8192x1",   "8191x1", "1024x8",   "8x1024",   "1+7x1024",        "7x1023+1031x1",
        "8x1023+7", "2x1024", "131072x1", "128x1024", "127x1023+1088x1", "128x1023+65"};
    static const enum call_kind kinds[] = {CALL_ALLREDUCE, CALL_REDUCE_SCATTER, CALL_ALLGATHER,
                                           CALL_ALLTOALL};
    for (size_t i = 0; i < 2 * LENGTH(layouts); i++) {
        struct cluster c = {.layout = layouts[i / 2], .reproducible = i % 2};
        open_cluster(&c);
        for (size_t k = 0; k < 2 * LENGTH(kinds); k++) {
            struct signature narrow = call(kinds[k / 2], k % 2 ? 8 : MIB * MIB, COVEY_FLOAT32);
            narrow.wire = COVEY_FLOAT8_E4M3;
            if (narrow.kind == CALL_REDUCE_SCATTER && c.topo.ranks > NARROW_MOST_SCATTERED)
                continue;
            struct choice choice = tuner_choose(&c.tuner, &narrow, NULL);
            assert_true(choice.slice > 0 && choice.slice % PLAN_SHARE_UNIT == 0);
        }
        close_cluster(&c);
    }
}

/* The plan decides which sums are rounded, and so the bits. */
static void slices_and_stages_do_not_change_a_narrow_wires_plan(void **state)
{
    (void)state;
    static const char *const layouts[] = {"2x8", "3+1+2", "8x1", "64x8", "1024x8", "8x1023+7"};
    for (size_t i = 0; i < 3 * LENGTH(layouts); i++) {
        struct cluster usual = {.layout = layouts[i / 3]}, other = usual;
        other.has_gpus = i % 3 == 0;
        other.slice = (size_t[]){0, 1, 8 * MIB}[i % 3];
        open_cluster(&usual);
        open_cluster(&other);
        for (size_t k = 0; k < 16; k++) {
            struct signature narrow = call(k % 2 ? CALL_ALLREDUCE : CALL_REDUCE_SCATTER,
                                           (size_t)64 << k / 2 * 3, COVEY_FLOAT32);
            narrow.wire = COVEY_FLOAT8_E4M3;
            struct choice a = tuner_choose(&usual.tuner, &narrow, NULL);
            struct choice b = tuner_choose(&other.tuner, &narrow, NULL);
            assert_ptr_equal(a.algorithm, b.algorithm);
            assert_memory_equal(&a.grouping, &b.grouping, sizeof a.grouping);
        }
        close_cluster(&usual);
        close_cluster(&other);
    }
}

/* ---- The model ---- */

static char why[512];

static struct choice choose(struct cluster c, enum call_kind kind, size_t bytes, covey_dtype dtype)
{
    struct text text = TEXT(why);
    struct signature signature = call(kind, bytes, dtype);
    open_cluster(&c);
    struct choice choice = tuner_choose(&c.tuner, &signature, &text);
    close_cluster(&c);
    return choice;
}

static const char *for_allreduce(struct cluster c, size_t bytes)
{
    return choose(c, CALL_ALLREDUCE, bytes, COVEY_FLOAT32).name;
}

/* Far from any threshold, so that retuning leaves these alone. */
static void latency_and_bandwidth_decide(void **state)
{
    (void)state;
    assert_string_equal(for_allreduce((struct cluster){.layout = "64x8"}, 8), "doubling");
    assert_non_null(strstr(why, "512 ranks on 64 hosts, at 20 us and 10 Gbit/s, the model gives"));
    assert_string_not_equal(for_allreduce((struct cluster){"64x8", .mbit = 100}, 64 * KIB),
                            "doubling");
    assert_string_equal(for_allreduce((struct cluster){"64x8", .latency = SECOND}, 64 * KIB),
                        "doubling");
    assert_string_equal(for_allreduce((struct cluster){.layout = "12500x8"}, 128 * MIB),
                        "double_tree");
    assert_string_equal(
        choose((struct cluster){.layout = "64x1"}, CALL_ALLTOALL, 8, COVEY_INT8).name, "bruck");
    assert_string_not_equal(
        choose((struct cluster){.layout = "64x1"}, CALL_ALLTOALL, MIB, COVEY_INT8).name, "bruck");
}

static void rounding_is_shared_out_once_it_would_hold_up_the_link(void **state)
{
    (void)state;
    for (uint32_t mbit = 1000; mbit <= 25000; mbit *= 25) {
        struct cluster c = {.layout = "2x8", .mbit = mbit};
        struct signature narrow = call(CALL_ALLREDUCE, 32 * MIB, COVEY_FLOAT32);
        narrow.wire = COVEY_FLOAT8_E4M3;
        open_cluster(&c);
        assert_int_equal(tuner_choose(&c.tuner, &narrow, NULL).grouping.rails > 1, mbit > 1000);
        close_cluster(&c);
    }
}

/* Between two hosts nothing but the link may set the pace, so slices must stream. */
static void two_hosts_stream(void **state)
{
    (void)state;
    static const char *const layouts[] = {"1+1", "2+2", "4+4", "3+1"};
    for (size_t i = 0; i < 2 * LENGTH(layouts); i++) {
        struct choice choice = choose((struct cluster){layouts[i / 2], .mbit = i % 2 ? 1000 : 0},
                                      CALL_ALLREDUCE, 32 * MIB, COVEY_FLOAT32);
        assert_true(choice.algorithm->cost(CALL_ALLREDUCE, 2).streams && choice.window > 2);
    }
}

/* A host's sum of bfloat16 is float32, so doubling sends 4 bytes an element where halving sends 3.
 */
static void wide_sums_count(void **state)
{
    (void)state;
    struct cluster c = {"2+2", .mbit = 1000};
    assert_string_not_equal(choose(c, CALL_ALLREDUCE, 32 * MIB, COVEY_BFLOAT16).name, "doubling");
    assert_string_equal(choose(c, CALL_ALLREDUCE, 32 * MIB, COVEY_INT16).name, "doubling");
}

static void a_fast_link_takes_several_rails(void **state)
{
    (void)state;
    struct cluster c = {"4x8", .mbit = 200000};
    assert_int_equal(choose(c, CALL_ALLREDUCE, 128 * MIB, COVEY_FLOAT32).grouping.rails, 8);
    assert_non_null(strstr(why, "between hosts on 8 rails"));
    assert_int_equal(choose(c, CALL_ALLREDUCE, 8, COVEY_FLOAT32).grouping.rails, 1);
}

static void a_slice_from_a_gpu_fits_its_stage(void **state)
{
    (void)state;
    for (int has_gpus = 0; has_gpus < 2; has_gpus++) {
        struct cluster c = {"8x1", "ring", .has_gpus = has_gpus};
        size_t slice = choose(c, CALL_ALLREDUCE, 128 * MIB, COVEY_FLOAT32).slice;
        assert_int_equal(slice * sizeof(float) * 2 * 8 <= STAGE_USUAL_BYTES, has_gpus);
    }
}

static void the_canonical_order_takes_aligned_blocks(void **state)
{
    (void)state;
    static const struct {
        const char *layout;
        int block;
    } cases[] = {{"3x8", 0}, {"4+4+3", 0}, {"3x12", 4}, {"3+1+2", 1}, {"0,0,1,1,0,0,1,1", 2}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct cluster c = {cases[i].layout, .reproducible = true};
        struct choice choice = choose(c, CALL_ALLREDUCE, 32 * MIB, COVEY_FLOAT32);
        assert_true(choice.algorithm->canonical);
        assert_int_equal(choice.grouping.block, cases[i].block);
    }
}

static void a_forced_algorithm_says_why_it_cannot_run(void **state)
{
    (void)state;
    assert_string_equal(for_allreduce((struct cluster){"3x2", .algo = "ring"}, 8), "ring");
    assert_non_null(strstr(why, "COVEY_ALGO names it"));
    assert_string_not_equal(for_allreduce((struct cluster){"3x2", "ring", .reproducible = true}, 8),
                            "ring");
    assert_non_null(strstr(why, "COVEY_ALGO=ring would not keep the canonical order"));
    assert_string_not_equal(for_allreduce((struct cluster){"6x1", "ring", .loopback = true}, 8),
                            "ring");
    assert_non_null(strstr(why, "COVEY_ALGO=ring would not keep the canonical order"));
    assert_string_not_equal(for_allreduce((struct cluster){"3x2", .algo = "pairs"}, 8), "pairs");
    assert_non_null(strstr(why, "COVEY_ALGO=pairs does not cross hosts"));
    assert_string_not_equal(
        choose((struct cluster){"131072x1", .algo = "bruck"}, CALL_ALLTOALL, 8, COVEY_INT8).name,
        "bruck");
    assert_non_null(strstr(why, "COVEY_ALGO=bruck has no plan that fits"));
}

/* Also whatever calls came before, and in any rounding mode. */
static void a_remembered_choice_is_the_surveys(void **state)
{
    (void)state;
    struct cluster c = {.layout = "5x3"};
    open_cluster(&c);
    for (size_t i = 0; i < 3000; i++) {
        struct signature signature =
            call(i % CALL_SPLIT, (i % 701) * (i % 701) * 8, i % 3 ? COVEY_FLOAT32 : COVEY_FLOAT16);
        struct candidate candidates[SURVEY_MOST];
        tuner_survey(&c.tuner, &signature, candidates);
        fesetround(FE_UPWARD);
        struct choice choice = tuner_choose(&c.tuner, &signature, NULL);
        fesetround(FE_TONEAREST);
        assert_ptr_equal(choice.algorithm, candidates[0].choice.algorithm);
        assert_int_equal(choice.slice, candidates[0].choice.slice);
        assert_int_equal(choice.grouping.rails, candidates[0].choice.grouping.rails);
    }
    close_cluster(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_byte_crosses_between_hosts_once),
        cmocka_unit_test(a_small_call_crosses_as_it_would_with_one_rank_a_host),
        cmocka_unit_test(every_choice_passes_the_verifier),
        cmocka_unit_test(the_largest_jobs_have_a_plan_for_every_call),
        cmocka_unit_test(a_narrow_wire_always_has_a_plan_with_whole_blocks),
        cmocka_unit_test(slices_and_stages_do_not_change_a_narrow_wires_plan),
        cmocka_unit_test(latency_and_bandwidth_decide),
        cmocka_unit_test(rounding_is_shared_out_once_it_would_hold_up_the_link),
        cmocka_unit_test(two_hosts_stream),
        cmocka_unit_test(wide_sums_count),
        cmocka_unit_test(a_fast_link_takes_several_rails),
        cmocka_unit_test(a_slice_from_a_gpu_fits_its_stage),
        cmocka_unit_test(the_canonical_order_takes_aligned_blocks),
        cmocka_unit_test(a_forced_algorithm_says_why_it_cannot_run),
        cmocka_unit_test(a_remembered_choice_is_the_surveys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
