/* A listener on the service thread, which hands over only connections that have proved the key.
 *
 * Strangers cost little and delay nobody: one that says something wrong is dropped at its first
 * byte, and of those that say nothing only the latest few are kept. */
#ifndef NET_GATE_H
#define NET_GATE_H

#include "net/handshake.h"
#include "net/loop.h"

struct gate;

/* None of these may close the gate. */
struct gatekeeper {
    /* Fills in the verdict, which starts as a welcome. */
    void (*judge)(struct gate *gate, const struct hello *hello, struct verdict *verdict);
    /* Takes over a connection that was welcomed. */
    void (*take)(struct gate *gate, const struct hello *hello, int socket);
    /* The gate has long been unable to accept; the last error says why. */
    void (*starve)(struct gate *gate);
};

struct gate {
    struct source source; /* its `fd` is -1 once the gate is closed */
    const struct gatekeeper *keeper;
    unsigned char key[AUTH_BYTES];
    struct visitors {
        struct list list; /* oldest first */
        size_t count;
    } mute, opened; /* before and after a good opening */
    struct alarm rested;
    bool paused, warned;
    int64_t starved_since;
};

/* `listener` stays the caller's. After a failure the gate is closed. */
covey_status gate_open(struct gate *gate, int listener, const unsigned char key[AUTH_BYTES],
                       const struct gatekeeper *keeper);
/* Callers in mid-handshake will call again. A closed gate is accepted. */
void gate_close(struct gate *gate);

/* While it is paused, new callers wait in the kernel's queue. */
void gate_pause(struct gate *gate, bool paused);

#endif
