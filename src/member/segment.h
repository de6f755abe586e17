/* A host's memory for a communicator, as one process holds it: one descriptor and one mapping,
 * however many of its threads are ranks. It holds a header, a seat and a trace record per rank,
 * the table if all ranks are here, and then the areas.
 *
 * A rank's process owns a POSIX lock on its seat's byte of the file. No child inherits the lock
 * and the kernel drops it at exit, which is how a death is seen. Closing any descriptor of the file
 * would drop it too, so a process never opens a second one. */
#ifndef MEMBER_SEGMENT_H
#define MEMBER_SEGMENT_H

#include "base/list.h"
#include "member/member.h"

#define MAILBOX_BYTES 1008

struct segment_id {
    unsigned char bytes[16];
};

struct segment_header {
    alignas(CACHE_PAIR) _Atomic uint64_t arrivals; /* at all meetings so far */
};

/* Written by its rank alone. */
struct seat {
    alignas(CACHE_PAIR) _Atomic uint64_t meeting; /* the latest at which the rank has arrived */
    _Atomic uint32_t taken;                       /* it has its lock and has filled in its record */
    _Atomic uint32_t beats;                       /* see pulse.h */
    struct mailbox {
        uint64_t total; /* the bytes of the whole allgather */
        char bytes[MAILBOX_BYTES];
    } mailboxes[2];
};

struct segment {
    struct segment_header *header; /* the start of the mapping */
    struct seat *seats;
    struct trace_record *records;
    void *table;
    char *areas;
    size_t bytes;
    struct segment_id id;
    int fd;
    _Atomic bool local[HOST_MAX_RANKS]; /* by seat: which ranks are in this process */
    int users;
    unsigned generation;
    struct list node;
};

/* Both take the seat of the spec's rank for `member`. */
covey_status segment_create(struct member *member, const struct member_spec *spec);
/* The next packet on `socket` has the descriptor, in case this process still needs it. */
covey_status segment_receive(struct member *member, const struct member_spec *spec,
                             const struct segment_id *id, int socket);

void segment_release(struct segment *segment);

/* In a forked child, where only segment_release may be called. */
bool segment_is_inherited(const struct segment *segment);

/* Whether a rank that took its seat no longer holds it, by death or because it left. */
bool segment_is_vacated(const struct segment *segment, int seat);

#endif
