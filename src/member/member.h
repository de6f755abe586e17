/* Membership on one machine: ranks meet, prove the job's secret, and come away with one shared,
 * zeroed segment of memory. It is a memfd passed over an abstract Unix socket, so it does not
 * depend on /dev/shm or on PID and IPC namespaces, and nothing outlives a SIGKILL. Once the ranks
 * have met, none is special and no socket stays open. A forked child inherits neither memory nor
 * descriptor. Ranks that are threads of one process see the segment at the same address. */
#ifndef MEMBER_MEMBER_H
#define MEMBER_MEMBER_H

#include "base/params.h"
#include "trace/trace.h"

/* Where ranks meet, and what they must know. Plain bytes, which may be sent to other ranks. */
struct venue {
    char name[64];
    unsigned char key[32];
};

/* `address` is host:port, where the host is this machine. */
covey_status venue_from_address(const char *address, const char *secret, struct venue *out);
/* One that nobody else has or can guess. */
covey_status venue_make(struct venue *out);
/* Makes an id for one communicator, whose ranks meet in this process. `one_machine` says that all
 * of them are known to be on this machine. If `secret` is not blank, the id alone admits nobody. */
covey_status venue_offer(const struct params *params, bool one_machine, const char *secret,
                         covey_id *out);
/* Frees what this process holds for an id that will not be used after all. */
void venue_withdraw(const covey_id *id);
covey_status venue_from_id(const covey_id *id, const char *secret, struct venue *out);

/* Knows by other means of ranks that will never come, as a parent communicator does. */
struct lookout {
    /* Asked now and then until the ranks have their seats. A failure has set the last error. */
    covey_status (*check)(struct lookout *lookout);
};

struct member_spec {
    struct venue venue; /* not used if `size` is 1 */
    int rank, size;
    size_t area_bytes; /* for the layers above, per rank; the same on all ranks */
    const char *name;
    int64_t timeout, warn_after; /* nanoseconds, for the join and for each member_allgather */
    struct lookout *lookout;     /* or NULL */
};

struct segment;

struct member {
    struct trace trace;
    char *areas; /* rank r's starts r * area_bytes in; untouched, and aligned to a page */
    size_t area_bytes;
    int64_t timeout, warn_after;
    struct segment *segment; /* this and what follows are the module's own */
    uint64_t meetings;
};

/* Returns once all ranks have joined. An error names the ranks at fault. `area_bytes` is rounded up
 * to whole pages. After a failure nothing is held, and member_leave does nothing. */
covey_status member_join(struct member *member, const struct member_spec *spec);

/* Tells the others that this rank has left, and waits for nobody. Safe in a forked child, where it
 * only frees the child's copy. */
void member_leave(struct member *member);

/* For set-up: every rank gives `bytes`, and gets all ranks' in rank order. One thread at a time. A
 * rank that has died, left or failed, or a timeout, fails the communicator and is reported. */
covey_status member_allgather(struct member *member, const void *mine, size_t bytes, void *all);

/* The kernel's word that the rank's process is gone, whether or not it has been reaped and whatever
 * its children inherited. False for a rank that left first. One system call at most. Thread-safe.
 */
bool member_is_dead(const struct member *member, int rank);

bool member_shares_process(const struct member *member, int rank);

#endif
