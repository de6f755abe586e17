/* A *porter* is a thread that writes one channel's long sends into its socket. NCCL has one thread
 * for all of a communicator's traffic, which would otherwise copy in both directions. A process has
 * few porters, as COVEY_THREADS allows, and one that has stood idle makes room for another.
 *
 * All of a porter is under its channel's lock, and it starts as zeroes. */
#ifndef PLUGIN_PORTER_H
#define PLUGIN_PORTER_H

#include <pthread.h>

#include "base/bell.h"

struct channel;

struct porter {
    pthread_t thread;
    struct bell bell;
    struct channel *channel;
    bool (*write)(struct channel *channel);
    bool is_started; /* and not yet joined */
    bool is_hired;
    bool is_busy; /* nobody else writes meanwhile */
    bool must_leave;
};

/* Has it call `write` until the channel's queue is empty. That gives up the lock while it copies,
 * and tells whether the socket took anything. False if no porter is to be had. */
bool porter_call(struct porter *porter, struct channel *channel, bool (*write)(struct channel *));

/* Afterwards it touches no buffer. It may give up the lock meanwhile. */
void porter_dismiss(struct porter *porter);

#endif
