/* Calls that follow each other on the GPU with no pause, where a slot that is reused early or read
 * stale would show. */
#include <stdlib.h>

#include "cuda/gpu.h"
#include "support/dice.h"

/* All kinds and sizes, on two streams, while the ranks drift apart. */
static void burst_mixed(struct rank *self, CUstream streams[2], uint64_t seed)
{
    static const size_t counts[] = {0, 3, 900, 20000, 90000};
    struct trial trials[40];
    uint64_t dice = seed, own = dice_mix(seed, (uint64_t)self->rank);
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        enum verb verb = (enum verb)dice_roll(&dice, COLLECTIVES);
        size_t count = counts[dice_roll(&dice, SCALED(5, 4))];
        struct recipe recipe = sweep_draw(&dice, verb, count, self->size);
        gpu_use(ON_DEVICE, streams[dice_roll(&own, 2)]);
        trial_open(&trials[i], self->comm, &recipe);
    }
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        sleep_ms(dice_roll(&own, 10) == 0);
        CHECK_OK(trial_issue(&trials[i]));
    }
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        trial_conclude(&trials[i]);
}

/* Each sum is the next one's input. With three ranks no error is ever multiplied away. */
static void burst_sums(struct rank *self, CUstream stream, size_t count, int calls)
{
    uint32_t *data = gpu_allocate(count * sizeof *data), factor = 1;
    uint32_t *values = check_alloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint32_t)dice_mix(0, i);
    gpu_copy(data, values, count * sizeof *data);
    for (int call = 0; call < calls; call++, factor *= (uint32_t)self->size)
        CHECK_OK(covey_allreduce(self->comm, data, data, count, COVEY_UINT32, COVEY_SUM,
                                 COVEY_OPTS(.stream = stream)));
    gpu_drain(stream);
    gpu_copy(values, data, count * sizeof *data);
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(values[i], (uint32_t)dice_mix(0, i) * factor);
    free(values);
}

static void run_bursts(struct rank *self)
{
    CUstream streams[] = {gpu_stream(), gpu_stream()};
    int effort = gpu_is_standin() ? 1 : 5;
    for (int seed = 0; seed < effort; seed++)
        burst_mixed(self, streams, (uint64_t)seed);
    burst_sums(self, streams[0], 301, 50 * effort * effort);
    burst_sums(self, streams[0], 3000001 / SCALED(1, 10), 3 * effort * effort);
}

TEST(between_stream_waits)
{
    MODE_JOB(PROCESSES(3), .body = run_bursts);
    job_assert_logged("allreduce", "on alternate sides");
}

TEST(in_meetings)
{
    MODE_JOB(THREADS(3), .body = run_bursts);
}

TEST(in_one_kernel)
{
    MODE_JOB(PEER_THREADS(3), .body = run_bursts);
}

TEST(through_the_host)
{
    MODE_JOB(MODE(3, 1, "host", "COVEY_GPU_PATH=host"), .body = run_bursts);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        shm_test(between_stream_waits),
        cmocka_unit_test(in_meetings),
        shm_test(in_one_kernel),
        cmocka_unit_test(through_the_host),
    };
    return JOB_MAIN(tests, argc, argv);
}
