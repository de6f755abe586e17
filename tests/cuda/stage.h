/* What the tests of windows on a GPU share: a rank with a window, a stream and a user's kernel. */
#ifndef CUDA_STAGE_H
#define CUDA_STAGE_H

#include "cuda/gpu.h"
#include "cuda/window_kernels.h"
#include "support/window_suite.h"

#define MIB ((size_t)1 << 20)
#define ON_STANDIN(few, many) (gpu_is_standin() ? (few) : (many))
/* Kernels of ranks in one process wait for each other, and for the helper's. */
#define WINDOW_JOB(mode, ...) MODE_JOB(mode, .env = MANY_QUEUES, __VA_ARGS__)

enum { LANES = 8 };

struct stage {
    struct rig rig;
    CUstream stream;
    struct part part;
};

/* For a body of MODE_JOB. Its windows check that each part is mapped where it should be. */
struct venue venue_of(const struct rank *self, enum backing backing, bool streamed);

void stage_open(struct stage *s, struct rank *self, covey_comm *comm, size_t bytes);
void stage_close(struct stage *s);

void stage_launch(struct stage *s, enum role role, uint64_t count, unsigned blocks);
/* Drains the stream, and checks what each block of the kernel has reported. */
void stage_check(struct stage *s, unsigned blocks, covey_status status, uint64_t right);

#endif
