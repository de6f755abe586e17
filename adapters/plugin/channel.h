/* One of NCCL's connections, which carries messages one way over a tie. Messages with the same tag
 * take the buffers with that tag in order, and no tag holds up another.
 *
 * A failure is for good, and shows when a transfer is tested. What had arrived by then is still
 * received. Everything is thread-safe. */
#ifndef PLUGIN_CHANNEL_H
#define PLUGIN_CHANNEL_H

#include "plugin/station.h"

struct channel;
struct transfer; /* NCCL's request */

/* It takes over the tie, also if it fails. */
covey_status channel_open(struct tie *tie, bool sends, struct channel **out);
/* Frees its transfers and depots too. NULL is accepted. */
void channel_close(struct channel *channel);

covey_status channel_register(struct channel *channel, void *data, size_t bytes, int type,
                              int dmabuf, uint64_t offset, void **out);
/* If a transfer still needs the memory, the channel fails. NULL is accepted. */
void channel_deregister(struct channel *channel, void *registration);

/* The third gives NULL if there is nothing to do. */
covey_status channel_send(struct channel *channel, void *data, size_t bytes, int tag,
                          void *registration, struct transfer **out);
covey_status channel_receive(struct channel *channel, int count, void *const *data,
                             const size_t *bytes, const int *tags, void *const *registrations,
                             struct transfer **out);
covey_status channel_flush(struct channel *channel, int count, const int *bytes,
                           void *const *registrations, struct transfer **out);

/* A transfer that is done is gone. `bytes` may be NULL. */
covey_status transfer_test(struct transfer *transfer, int *done, int *bytes);

#endif
