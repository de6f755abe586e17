/* Times the narrow wire's kernel beside cudaMemcpyAsync, on 256 MiB of float32. An all-gather of
 * one rank rounds every element and writes it as a float32, so it moves as many bytes as the copy.
 * A figure is the median over the rounds. */
#include <cmath>

#include "cuda_clock.cuh"

static const size_t COUNT = 64 << 20, BYTES = COUNT * sizeof(float);
static const int CALLS = 20;

static void check_rounded(const std::vector<float> &given, const float *output, double step)
{
    std::vector<float> got(COUNT);
    double drift = 0, squares = 0;
    check(cudaMemcpy(got.data(), output, BYTES, cudaMemcpyDefault));
    for (size_t i = 0; i < COUNT; i++) {
        double error = got[i] - given[i];
        check(std::fabs(error) < step, "an element is off by a step or more");
        drift += error;
        squares += error * error;
    }
    check(std::fabs(drift) < 5 * std::sqrt(squares), "the rounding is biased, or there is none");
}

int main()
{
    static const struct {
        const char *name;
        covey_dtype type;
        double step; /* between 1 and 2 */
    } wires[] = {{"bfloat16", COVEY_BFLOAT16, 0x1p-7},
                 {"float16", COVEY_FLOAT16, 0x1p-10},
                 {"float8_e4m3", COVEY_FLOAT8_E4M3, 0x1p-3}};
    covey_comm *comm;
    covey_config config = COVEY_CONFIG_INIT;
    covey_opts opts = COVEY_OPTS_INIT;
    cudaStream_t stream;
    float *input, *output;
    std::vector<float> given(COUNT);
    for (size_t i = 0; i < COUNT; i++)
        given[i] = 1 + (float)(i % 1009) / 1009;
    check(cudaMalloc(&input, BYTES));
    check(cudaMalloc(&output, BYTES));
    check(cudaMemcpy(input, given.data(), BYTES, cudaMemcpyDefault));
    check(cudaStreamCreate(&stream));
    config.device = COVEY_CUDA(0);
    opts.stream = stream;
    check(covey_comm_from_env(&config, &comm));
    for (const auto &wire : wires) {
        double copy = median_time(comm, stream, CALLS, [&] {
            for (int i = 0; i < CALLS; i++)
                check(cudaMemcpyAsync(output, input, BYTES, cudaMemcpyDefault, stream));
        });
        opts.wire = wire.type;
        double us = median_time(comm, stream, CALLS, [&] {
            for (int i = 0; i < CALLS; i++, opts.seed++)
                check(covey_allgather(comm, input, output, COUNT, COVEY_FLOAT32, &opts));
        });
        check_rounded(given, output, wire.step);
        printf("%-12s %6.0f GB/s of input, a copy %6.0f: %3.0f%%\n", wire.name, BYTES / us / 1e3,
               BYTES / copy / 1e3, 100 * copy / us);
    }
    check(covey_comm_destroy(comm));
}
