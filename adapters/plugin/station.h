/* A *station* is the rails of one device for one of NCCL's communicators, with a port at which
 * peers call. So communicators share no endpoint and no lock. It lasts while it has a listener or a
 * tie.
 *
 * Everything is thread-safe, needs no lock, and waits for no peer unless it says so. */
#ifndef PLUGIN_STATION_H
#define PLUGIN_STATION_H

#include "net/gate.h"
#include "net/tcp.h"
#include "plugin/devices.h"
#include "plugin/handle.h"
#include "rail/cargo.h"

#define NO_GUEST (-1)

struct tie;
struct context; /* what NCCL's `init` gets */
struct ear;     /* a listener */

struct station {
    struct list node;
    const struct context *context; /* NULL once that is closed */
    int device, users;
    uint64_t comm_id;
    struct rails *rails;
    struct bell bell;

    /* Under the loop's lock. */
    struct listener listener;
    struct gate gate;
    struct endpoint endpoint;
    unsigned char token[HANDLE_TOKEN_BYTES];
    struct list ears, ties;
    struct list calls; /* ties that `station_connect` has yet to hand over */
    uint64_t numbers;
};

covey_status context_open(uint64_t comm_id, nccl_logger *logger, struct context **out);
/* Ends the calls and listeners that NCCL has left behind. */
void context_close(struct context *context);
bool context_is_idle(const struct context *context);

covey_status station_listen(struct context *context, int device, void *handle, struct ear **out);
/* Callers that were never taken are turned away. */
void ear_close(struct ear *ear);
struct station *ear_station(const struct ear *ear);
/* The oldest open tie from that guest, or NULL. A caller that has failed is an error. */
covey_status ear_take(struct ear *ear, int guest, struct tie **out);

/* Gives NULL until the tie is open. Each call needs the same `handle`, in which it keeps its place.
 */
covey_status station_connect(struct context *context, int device, void *handle, struct tie **out);
/* Starts a call in the name of `guest`. */
covey_status station_call(struct station *station, const void *handle, int guest, struct tie **out);

/* For a tie that one of those three gave. It waits as tie_close does. */
void station_release(struct tie *tie);

/* Registers memory as NCCL describes it. `dmabuf` may be -1. */
covey_status station_register(struct station *station, void *data, size_t bytes, int type,
                              int dmabuf, uint64_t offset, unsigned uses, struct depot **out);

#endif
