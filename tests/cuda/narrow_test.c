/* The narrow wire on a GPU gives the bits that it does on a CPU, on every path. */
#include "cuda/gpu.h"
#include "support/narrow_suite.h"

static struct place place_of(const struct rank *self)
{
    const struct mode *mode = self->argument;
    return mode->on_cpu >> self->rank & 1 ? host_place : gpu_place(ON_DEVICE, gpu_stream());
}

static void sweep_wires(struct rank *self)
{
    struct place place = place_of(self);
    narrow_sweep(self->comm, &place, 1);
    narrow_sweep(self->comm, &place, 295);
    narrow_sweep(self->comm, &place, gpu_is_standin() ? SCALED(9008, 1040) : 70000);
}

TEST(threads_meet)
{
    MODE_JOB(THREADS(1), .body = sweep_wires);
    MODE_JOB(THREADS(5), .body = sweep_wires);
}

TEST(processes_take_turns)
{
    MODE_JOB(PROCESSES(2), .body = sweep_wires);
    job_assert_logged("wire bfloat16", "runs star");
    MODE_JOB(MODE(3, 1, "turns", "COVEY_ALGO=two_shot COVEY_SLICE=16KiB"), .body = sweep_wires);
    job_assert_logged("wire bfloat16", "runs two_shot");
}

TEST(peers_run_side_by_side)
{
    MODE_JOB(PEER_THREADS(3), .body = sweep_wires);
    job_assert_logged("wire bfloat16", "runs two_shot in one kernel");
}

static void pass_several_batches(struct rank *self)
{
    struct place place = place_of(self);
    sweep_wires(self);
    for (int verb = 0; verb < NARROW_VERBS; verb++)
        narrow_try(self->comm, &place, narrow_case(2 * NARROW_VERBS + verb, 300001));
}

TEST(a_rank_on_a_cpu_joins_in)
{
    MODE_JOB(WITH_A_CPU(2), .body = pass_several_batches);
}

static void disagree(struct rank *self)
{
    struct place place = place_of(self);
    struct narrow_rig rig = narrow_open(self->comm, &place, narrow_case(0, 102));
    rig.opts.stream = NULL;
    rig.opts.wire = self->rank ? rig.opts.wire : 0;
    CHECK_STATUS(narrow_issue(&rig), COVEY_ERR_MISMATCH, "wire bfloat16");
    narrow_close(&rig);
}

TEST(ranks_that_disagree_on_the_wire_get_a_mismatch)
{
    MODE_JOB(THREADS(2), .body = disagree);
    MODE_JOB(PROCESSES(2), .body = disagree);
    MODE_JOB(PEER_THREADS(2), .body = disagree);
}

static void replay_with_new_seeds(struct rank *self)
{
    struct place place = gpu_place(ON_DEVICE, gpu_stream());
    uint64_t *offset = gpu_allocate(sizeof *offset);
    for (int number = 0; number < NARROW_CASES; number += 5) {
        struct narrow_rig rig = narrow_open(self->comm, &place, narrow_case(number, 1001));
        rig.opts.seed_offset = offset;
        gpu_capture(place.stream);
        CHECK_OK(narrow_issue(&rig));
        CUgraphExec graph = gpu_instantiate(place.stream);
        for (uint64_t step = 1; step <= 3; step++) {
            rig.call.seed = rig.opts.seed + (step << 40);
            gpu_copy(offset, &(uint64_t){step << 40}, sizeof *offset);
            narrow_fill(&rig);
            if (step == 2)
                CHECK_OK(narrow_issue(&rig));
            else
                CU(cuGraphLaunch, graph, place.stream);
            narrow_check(&rig);
        }
        job_meet(self);
        CU(cuGraphExecDestroy, graph);
        narrow_close(&rig);
    }
}

TEST(a_replay_draws_its_seed_from_device_memory)
{
    SHM_JOB(THREADS(1), .body = replay_with_new_seeds);
    SHM_JOB(MODE(2, 2, "meet", MANY_QUEUES), .body = replay_with_new_seeds);
    SHM_JOB(MODE(2, 1, "host", "COVEY_GPU_PATH=host"), .body = replay_with_new_seeds);
    MODE_JOB(PROCESSES(2), .body = replay_with_new_seeds);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        shm_test(threads_meet),
        shm_test(processes_take_turns),
        shm_test(peers_run_side_by_side),
        cmocka_unit_test(a_rank_on_a_cpu_joins_in),
        shm_test(ranks_that_disagree_on_the_wire_get_a_mismatch),
        cmocka_unit_test(a_replay_draws_its_seed_from_device_memory),
    };
    return JOB_MAIN(tests, argc, argv);
}
