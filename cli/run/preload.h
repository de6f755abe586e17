/* Puts Covey's libnccl.so.2 in the place of NVIDIA's. Only LD_PRELOAD wins against the DT_RPATH
 * that the wheels of PyTorch and JAX have. */
#ifndef CLI_RUN_PRELOAD_H
#define CLI_RUN_PRELOAD_H

#include <limits.h>

#include "base/common.h"

/* Finds the library that came with this command, and changes the environment so that programs
 * started from now on load it. This process must outlive them. */
covey_status preload_nccl(char library[PATH_MAX]);

#endif
