/* A stand-in for the CUDA driver, so that a machine without a GPU can test all but the GPU. It has
 * two devices. Their memory is shared host memory, their hardware queues are threads, and Covey's
 * kernels run on those, compiled for the host, one block after another and one thread to a block.
 */
#ifndef STANDIN_STANDIN_H
#define STANDIN_STANDIN_H

#include <cuda.h>

#include <functional>

namespace standin
{

/* Copies the kernel's argument, and gives what runs it. */
using kernel = std::function<void()>(unsigned blocks, const void *argument);
kernel *kernel_named(const char *name);

/* Returns once all that has been enqueued in this process has run. */
void drain_all();

/* Lets other threads run while this one polls. */
void relax();

} // namespace standin

#endif
