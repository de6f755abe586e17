/* The entries that NCCL's one-sided tables share with those of its network. */
#ifndef PLUGIN_NET_H
#define PLUGIN_NET_H

#include "plugin/abi.h"

ncclResult_t net_devices(int *count);
ncclResult_t net_listen(void *context, int device, void *handle, void **listener);
ncclResult_t net_close_listener(void *listener);
ncclResult_t net_finalize(void *context);

#endif
