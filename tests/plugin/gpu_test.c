/* GPU memory. No NIC reaches it here, so the strict fabric plays one. It holds back what it puts on
 * a GPU until the same NIC reads from there. */
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda/gpu.h"
#include "plugin/crew.h"

#define BYTES (2 * MIB + 40)

static void fill(void *device, size_t bytes, uint64_t seed)
{
    char *host = check_alloc(bytes);
    pattern_fill(host, bytes, seed);
    gpu_copy(device, host, bytes);
    free(host);
}

static bool holds(const void *device, size_t bytes, uint64_t seed)
{
    char *host = check_alloc(bytes);
    gpu_copy(host, device, bytes);
    bool it_does = pattern_holds(host, bytes, seed);
    free(host);
    return it_does;
}

struct way {
    bool by_dmabuf, is_direct;
};

static void *enrol(const struct connection *connection, void *data, const struct way *way)
{
    const struct nccl_net_calls *calls = &connection->net->calls;
    int dmabuf = memfd_create("dmabuf", MFD_CLOEXEC);
    void *memory;
    NCCL(way->by_dmabuf
             ? calls->regMrDmaBuf(connection->comm, data, BYTES, NCCL_PTR_CUDA, 0, dmabuf, &memory)
             : calls->regMr(connection->comm, data, BYTES, NCCL_PTR_CUDA, &memory));
    close(dmabuf);
    return memory;
}

static void flush(const struct connection *connection, void *data, size_t bytes, void *memory)
{
    void *request;
    NCCL(connection->net->calls.iflush(connection->comm, 1, &data, &(int){(int)bytes}, &memory,
                                       &request));
    if (request)
        NCCL(connection_await(connection, request, NULL));
}

static void move_messages(struct rank *self)
{
    static const size_t sizes[] = {8, 4 * KIB, BYTES, 300 * KIB, BYTES, BYTES, BYTES};
    const struct way *way = self->argument;
    gpu_start(0);
    struct net net = net_start(12);
    struct connection connection = connection_open(self, &net, 0);
    char *data = gpu_allocate(BYTES), on_host[8];
    void *memory = enrol(&connection, data, way), *refused;
    CHECK_EQUAL(net.calls.regMr(connection.comm, on_host, 8, NCCL_PTR_CUDA, &refused),
                ncclInvalidArgument);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_note("message %zu", i);
        fill(data, sizes[i], connection.sends ? i : 99);
        CHECK_EQUAL(connection_move(&connection, data, sizes[i], memory), sizes[i]);
        if (connection.sends)
            continue;
        CHECK_EQUAL(holds(data, sizes[i], i), !way->is_direct);
        flush(&connection, data, sizes[i], memory);
        CHECK(holds(data, sizes[i], i));
    }
    connection_close(&connection);
    net_end(&net);
}

static void move_on_both_rails(struct rank *self)
{
    for (int rail = 0; rail < 2; rail++)
        network_shape_rail(rail, 1000);
    move_messages(self);
    CHECK(self->rank == 1 ||
          (network_bytes_sent("eth0") > MIB && network_bytes_sent("eth1") > MIB));
}

TEST(a_flush_covers_every_rail)
{
    PLUGIN_JOB(.size = 2, .body = move_on_both_rails, .argument = &(struct way){false, true},
               .network = "1+1 rails=2 strict=verbs faults=reorder+again",
               .env = "STRICT_HMEM=peermem");
    job_assert_logged("uses provider verbs", "GPUDirect RDMA");
    job_assert_not_logged("stage");
}

TEST(a_dmabuf_is_registered_as_one)
{
    static const char *const networks[] = {"strict=efa", "strict=cxi"};
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        PLUGIN_JOB(.size = 2, .body = move_messages, .argument = &(struct way){true, true},
                   .network = networks[i], .env = "STRICT_HMEM=dmabuf NCCL_PROTO=^LL128");
        job_assert_not_logged("stage");
    }
}

TEST(memory_that_no_nic_takes_is_staged)
{
    PLUGIN_JOB(.size = 2, .body = move_messages, .argument = &(struct way){false, false},
               .network = "strict=verbs", .env = "STRICT_HMEM=dmabuf");
    job_assert_logged("nvidia-peermem", "such memory is copied instead");
    job_assert_logged("NET/Covey", "stage a GPU's memory");
}

static void check_pointers(struct rank *self)
{
    gpu_start(0);
    struct net net = net_start(12);
    CHECK_EQUAL(net_describe(&net, 0).pointers, *(const int *)self->argument);
    net_end(&net);
}

TEST(gpudirect_is_offered_only_where_it_is_safe)
{
    int all = NCCL_PTR_HOST | NCCL_PTR_CUDA | NCCL_PTR_DMABUF, host = NCCL_PTR_HOST;
    PLUGIN_JOB(.size = 1, .body = check_pointers, .argument = &all, .network = "strict=efa",
               .env = "STRICT_HMEM=dmabuf NCCL_PROTO=simple");
    PLUGIN_JOB(.size = 1, .body = check_pointers, .argument = &host, .network = "strict=efa",
               .env = "NCCL_PROTO=simple");
    PLUGIN_JOB(.size = 1, .body = check_pointers, .argument = &host, .network = "strict=efa",
               .env = "STRICT_HMEM=dmabuf NCCL_PROTO=^LL");
    job_assert_logged("WARN", "set NCCL_PROTO=^LL128");
}

/* The data and the signal are both on the GPU, and the target only looks at its memory. */
static void put_and_get(struct rank *self)
{
    gpu_start(0);
    struct crew crew = crew_start(self, 14, 0);
    char *data = gpu_allocate(2 * BYTES + 8);
    int other = !self->rank;
    uint64_t signal = 0;
    gpu_copy(data + 2 * BYTES, &signal, 8);
    void *window = crew_register(&crew, data, 2 * BYTES + 8, NCCL_PTR_CUDA), *request;
    for (uint64_t round = 1; round <= 4; round++) {
        size_t bytes = round % 2 ? BYTES : 16;
        fill(data, bytes, 2 * round + (uint64_t)self->rank);
        crew_meet(self, &crew);
        if (self->rank == 0) {
            NCCL(crew_signal(&crew, (struct at){window}, (struct at){window, BYTES}, bytes, other,
                             (struct at){window, 2 * BYTES}, 5, &request));
            NCCL(crew_await(&crew, request));
        }
#ifdef TESTS_UNDER_TSAN /* to which a copy that polls is a race */
        NCCL(crew.ending.iflush(crew.queues, 0, window, (uint32_t)other, &request));
        NCCL(crew_await(&crew, request));
        crew_meet(self, &crew);
#endif
        for (; self->rank == 1 && signal < 5 * round; sched_yield())
            gpu_copy(&signal, data + 2 * BYTES, 8);
        CHECK(self->rank == 0 || (signal == 5 * round && holds(data + BYTES, bytes, 2 * round)));
        crew_meet(self, &crew);
        if (self->rank == 0) {
            NCCL(crew_get(&crew, (struct at){window}, (struct at){window, BYTES}, bytes, other,
                          &request));
            NCCL(crew_await(&crew, request));
            CHECK(holds(data + BYTES, bytes, 2 * round + 1));
        }
        crew_meet(self, &crew);
    }
    crew_end(&crew);
}

TEST(a_signal_follows_its_data_onto_the_gpu)
{
    PLUGIN_JOB(.size = 2, .body = put_and_get, .network = "1+1 rails=2 strict=verbs faults=reorder",
               .env = "STRICT_HMEM=peermem");
    job_assert_logged("uses provider verbs", "GPUDirect RDMA");
    job_assert_not_logged("stage");
}

TEST(windows_on_a_gpu_work_over_tcp)
{
    PLUGIN_JOB(.size = 2, .body = put_and_get, .network = "shm", .env = WITH_RMA);
    job_assert_logged("NET/Covey", "stage a GPU's memory");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flush_covers_every_rail),
        cmocka_unit_test(a_dmabuf_is_registered_as_one),
        cmocka_unit_test(memory_that_no_nic_takes_is_staged),
        cmocka_unit_test(gpudirect_is_offered_only_where_it_is_safe),
        cmocka_unit_test(a_signal_follows_its_data_onto_the_gpu),
        cmocka_unit_test(windows_on_a_gpu_work_over_tcp),
    };
    return PLUGIN_MAIN(tests, argc, argv);
}
