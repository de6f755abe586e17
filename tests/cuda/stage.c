#include "cuda/stage.h"

#include <pthread.h>
#include <stdlib.h>

__asm__(".pushsection .rodata\n.balign 16\nwindow_kernels: .incbin \"" KERNELS_FATBIN
        "\"\n.popsection");
extern const char window_kernels[] __attribute__((visibility("hidden")));

/* ---- Venues ---- */

static bool is_on_gpu(const struct rank *self, int rank)
{
    return !(((const struct mode *)self->argument)->on_cpu >> rank & 1);
}

static void check_paths(const struct rig *rig)
{
    void *part;
    for (int rank = 0; rig->self && rank < rig->size; rank++) {
        covey_status status = covey_window_pointer(rig->window, rank, &part);
        if (rank != rig->rank && !job_share_memory(rig->rank, rank))
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "only a network reaches");
        else if (is_on_gpu(rig->self, rank) != is_on_gpu(rig->self, rig->rank))
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "and this rank is not");
        else if (rank != rig->rank && getenv("STANDIN_NO_IPC"))
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "cuIpcOpenMemHandle");
        else
            CHECK_OK(status);
    }
}

struct venue venue_of(const struct rank *self, enum backing backing, bool streamed)
{
    CUstream stream = mode_use(self, streamed);
    return (struct venue){gpu_place(is_on_gpu(self, self->rank) ? ON_DEVICE : PAGEABLE, stream),
                          self->config.device, backing, check_paths};
}

/* ---- A rank with a window, a stream and the kernel ---- */

static CUfunction kernel;

static void load_kernel(void)
{
    CUmodule module;
    CU(cuModuleLoadData, &module, window_kernels);
    CU(cuModuleGetFunction, &kernel, module, "play");
}

void stage_open(struct stage *s, struct rank *self, covey_comm *comm, size_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local struct venue venue;
    static _Thread_local struct part part;
    pthread_once(&once, load_kernel);
    if (!part.reviews) {
        venue = venue_of(self, ALLOCATED, true);
        part = (struct part){.timeout_ms = SCALED(15000, 90000),
                             .scratch = gpu_allocate(TRANSFER_BYTES),
                             .reviews = gpu_allocate_pinned(LANES * sizeof(struct review))};
    }
    rig_begin(&s->rig, comm, &venue, bytes);
    s->rig.self = self;
    rig_finish(&s->rig);
    s->stream = venue.place.stream;
    s->part = part;
    CHECK_OK(covey_window_device(s->rig.window, &s->part.window));
    job_meet(self);
}

void stage_launch(struct stage *s, enum role role, uint64_t count, unsigned blocks)
{
    s->part.role = role;
    s->part.count = count;
    CU(cuLaunchKernel, kernel, blocks, 1, 1, PLAY_THREADS, 1, 1, 0, s->stream, (void *[]){&s->part},
       NULL);
}

void stage_check(struct stage *s, unsigned blocks, covey_status status, uint64_t right)
{
    gpu_drain(s->stream);
    for (unsigned i = 0; i < blocks; i++) {
        if (s->part.reviews[i].status != (int)status)
            CHECK_STATUS(covey_comm_status(s->rig.comm), status);
        CHECK_EQUAL(s->part.reviews[i].status, status);
        CHECK_EQUAL(s->part.reviews[i].wrong, 0);
        CHECK_EQUAL(s->part.reviews[i].right, right);
        s->part.reviews[i].status = -1;
    }
}

void stage_close(struct stage *s)
{
    rig_barrier(&s->rig);
    rig_close(&s->rig);
}
