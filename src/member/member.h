/* Membership: ranks find each other, prove the job's secret, and learn who shares a host with whom.
 *
 * The ranks of a host come away with one shared, zeroed segment of memory. It is a memfd passed
 * over an abstract Unix socket, so it does not depend on /dev/shm or on PID and IPC namespaces, and
 * nothing outlives a SIGKILL. Ranks that are threads of one process see it at the same address. If
 * there are several hosts, each rank also has a mesh; if not, none of its sockets stays open, and
 * the service thread only keeps the heartbeat. Once the ranks have met, none is special. A forked
 * child inherits neither memory nor descriptor. */
#ifndef MEMBER_MEMBER_H
#define MEMBER_MEMBER_H

#include "member/council/table.h"
#include "member/epitaph.h"
#include "member/pulse.h"
#include "member/venue.h"
#include "net/tcp.h"
#include "trace/trace.h"

struct member;

/* Knows by other means of ranks that will never come, as a parent communicator does. */
struct lookout {
    /* Asked now and then during the join. A failure ends that, and has set the last error. */
    covey_status (*check)(struct lookout *lookout);
    /* Optional. Told why the join has failed, before other ranks can see this one go. If it knows
     * the cause behind that, it gives its status and sets the last error. */
    covey_status (*explain)(struct lookout *lookout, const struct failure *own);
    bool until_seated; /* it is asked only while this rank looks for its seat */
};

/* How the ranks of a child find each other, if its parent spans hosts. */
struct lineage {
    const struct member *parent;
    struct listener *listener; /* from member_listen_for_child; the join may take it over */
    const struct heir {
        int32_t rank, port; /* in the parent, and of its listener */
    } * heirs;              /* by rank in the child */
};

struct member_spec {
    struct venue venue; /* not used if `size` is 1 */
    int rank, size;
    const struct params *params; /* not used at a local venue */
    /* For the layers above, per rank: what `area_for` gives for the host's ranks, or if that is
     * NULL, `area_bytes`. It is the same on all ranks of a host. */
    size_t area_bytes, (*area_for)(int mates);
    const char *name;
    int64_t timeout, warn_after;   /* nanoseconds, for the join and for each member_allgather */
    int64_t silence;               /* after which a rank is lost; 0 is never */
    struct lookout *lookout;       /* or NULL */
    const struct lineage *lineage; /* or NULL */
    bool all_look_out;             /* what this rank's lookout finds, each other rank's will too */
    struct mates mates;            /* the module's own */
};

/* Where a rank is among the others. */
struct place {
    struct mates mates;
    int machine;           /* the lowest rank on it */
    uint32_t link_mbit;    /* the nominal speed of its rails together, or 0 */
    uint32_t link_latency; /* nanoseconds, or 0 */
};

struct member {
    struct trace trace;
    struct place place;
    char *areas; /* seat s's starts s * area_bytes in; untouched, and aligned to a page */
    size_t area_bytes;
    int64_t timeout, warn_after, silence;
    struct mesh *mesh;       /* NULL on one host */
    struct segment *segment; /* this and what follows are the module's own */
    uint64_t meetings;
    struct pulse pulse;
    struct table table; /* on one host */
    bool lapsed;        /* for its next vote */
    struct epitaphs epitaphs;
};

/* Returns once all ranks have come. An error names the ranks at fault. `area_bytes` is rounded up
 * to whole pages. After a failure nothing is held, and member_leave does nothing. */
covey_status member_join(struct member *member, const struct member_spec *spec);

/* Opens the listener that this rank needs in a child. There is none if the parent has one host. */
covey_status member_listen_for_child(const struct member *parent, const struct params *params,
                                     struct listener *out);

/* Tells the others that this rank has left, or that its process is ending. Neither needs a call of
 * theirs, but both wait a while for the network to deliver what this rank has sent. */
void member_depart(struct member *member);
void member_note_exit(struct member *member);

/* Departs, if it has not, and frees. Safe in a forked child, where it only frees the child's copy.
 */
void member_leave(struct member *member);

/* For set-up: every rank gives `bytes`, and gets all ranks' in rank order. One thread at a time. A
 * rank that has died, left or failed, or a timeout, fails the communicator and is reported. */
covey_status member_allgather(struct member *member, const void *mine, size_t bytes, void *all);

/* The kernel's word that the rank's process is gone, whether or not it has been reaped and whatever
 * its children inherited. False for a rank that left first, and for one of another host until the
 * mesh has heard of it. One system call at most. Thread-safe. */
bool member_is_dead(const struct member *member, int rank);

/* With COVEY_LINKS=tcp it goes by the pid, which ranks in different PID namespaces may share. */
bool member_shares_process(const struct member *member, int rank);

#endif
