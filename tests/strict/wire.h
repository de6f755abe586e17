/* The real libfabric, and an endpoint of its TCP provider that carries packets. Packets to one peer
 * arrive in order, or their sends fail. Nothing moves between calls.
 */
#ifndef STRICT_WIRE_H
#define STRICT_WIRE_H

#include <netinet/in.h>
#include <rdma/fabric.h>

#include "base/common.h"

#define WIRE_PACKET_SIZE (64 * KIB + 128)

struct library {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_version) *version;
    const char *(*strerror)(int error);
};

const struct library *wire_library(void);

/* True while the real library may be calling its own exports, which can resolve to ours. */
bool wire_is_opening(void);

struct wire;

struct wire_listener {
    void *self;
    void (*arrived)(void *self, const void *packet, size_t size);
    void (*sent)(void *self, void *context, bool failed);
};

/* Gives 0 or a negative error, and the port that it listens on. */
int wire_open(in_addr_t host, struct wire **out, in_port_t *port);
void wire_close(struct wire *wire);
fi_addr_t wire_peer(struct wire *wire, in_addr_t host, in_port_t port);

/* Gives 0, -FI_EAGAIN or another negative error. The context begins with a struct fi_context2. */
ssize_t wire_send(struct wire *wire, fi_addr_t peer, void *packet, size_t size, bool acknowledged,
                  void *context);

/* Says whether it called the listener. */
bool wire_poll(struct wire *wire, struct wire_listener listener);

/* The descriptor signals whatever happens after wire_rearm has returned true. */
int wire_descriptor(const struct wire *wire);
bool wire_rearm(struct wire *wire);

#endif
