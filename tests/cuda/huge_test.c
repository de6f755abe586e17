/* Counts beyond 2^32. */
#include "cuda/gpu.h"

#define MIB ((size_t)1 << 20)

static size_t free_memory(void)
{
    size_t free, total;
    CU(cuMemGetInfo, &free, &total);
    return free;
}

/* Each GiB has a value of its own, so that an offset that wraps shows. */
static void check_huge(const uint8_t *data, size_t count, int first, int step)
{
    for (size_t at = 0; at < count; at += 1024 * MIB) {
        size_t end = at + 1024 * MIB < count ? at + 1024 * MIB : count;
        CHECK_EQUAL(gpu_byte(data + at), first + step * (int)(at >> 30));
        CHECK_EQUAL(gpu_byte(data + end - 1), first + step * (int)(at >> 30));
    }
    CHECK_EQUAL(gpu_byte(data + count), 0);
}

static void run_huge(struct rank *self)
{
    size_t count = 4096 * MIB + 12345;
    if (free_memory() < 3 * count)
        check_skip("this needs a GPU with 12 GiB free");
    CUstream stream = gpu_stream();
    const covey_opts *opts = COVEY_OPTS(.stream = stream);
    uint8_t *data = gpu_allocate(count + 1);
    for (size_t at = 0; at < count; at += 1024 * MIB)
        gpu_fill(data + at, (int)(at >> 30) + 1 + self->rank, count - at, stream);
    gpu_fill(data + count, 0, 1, stream);
    CHECK_OK(covey_allreduce(self->comm, data, data, count, COVEY_UINT8, COVEY_SUM, opts));
    gpu_drain(stream);
    check_huge(data, count, 3, 2);
    for (int message = 0; message < 2; message++) {
        if (self->rank == 1)
            gpu_fill(data, 0, count, stream);
        CHECK_OK(!message     ? covey_broadcast(self->comm, data, data, count, COVEY_UINT8, 0, opts)
                 : self->rank ? covey_recv(self->comm, data, count, COVEY_UINT8, 0, 0, opts)
                              : covey_send(self->comm, data, count, COVEY_UINT8, 1, 0, opts));
        gpu_drain(stream);
        check_huge(data, count, 3, 2);
    }
    CHECK_OK(covey_comm_status(self->comm));
}

TEST(counts_beyond_32_bits)
{
    MODE_JOB(PROCESSES(2), .body = run_huge);
    SHM_JOB(THREADS(2), .body = run_huge);
    SHM_JOB(PEER_THREADS(2), .body = run_huge);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_beyond_32_bits),
    };
    return JOB_MAIN(tests, argc, argv);
}
