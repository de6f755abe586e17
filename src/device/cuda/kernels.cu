/* All kernels, as one module. None traps, and every loop that waits ends when the host stops it, or
 * else a little after the operation's deadline. */
#include "device/cuda/boxes.cuh"
#include "device/cuda/chore.cuh"
#include "device/cuda/errand.cuh"
#include "device/cuda/scan.cuh"
#include "device/cuda/script.cuh"
#include "device/cuda/snippet.cuh"
