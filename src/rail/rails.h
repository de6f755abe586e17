/* Rails: several NICs that serve as one, over TCP and libfabric alike.
 *
 * A *braid* is an ordered stream of bytes each way between two ranks. It is cut into frames, which
 * travel on one strand per rail: short ones in turn, and long ones in proportion to the rails'
 * measured speeds. A frame is kept until it is acknowledged. A rail that stands still while the
 * peer is known to live is dropped, and its frames are sent again; no byte is delivered twice or
 * out of order. Dropped rails are tried again and again. While none works, one plain TCP
 * connection by any route stands in.
 *
 * Beside its stream a braid carries *cargo* (cargo.h), from one user's memory into another's.
 *
 * Whoever reads or writes moves the data. When nobody does, the service thread takes over, so a
 * peer is acknowledged whatever this rank's own threads are doing.
 *
 * Everything here is thread-safe and never blocks. What does not say otherwise needs the loop's
 * lock. */
#ifndef RAIL_RAILS_H
#define RAIL_RAILS_H

#include <sys/uio.h>

#include "base/bell.h"
#include "base/log.h"
#include "net/dial.h"
#include "rail/strand.h"
#include "rail/survey.h"

/* One for each rail, and the stand-in. */
#define BRAID_PLIES (RAILS_MOST + 1)

struct rails;
struct braid;

/* What a rank tells all others of its rails. */
struct rail_card {
    uint32_t fabric;             /* its digest, or 0 if the rank has none */
    uint8_t first, count, total; /* its own NICs among its machine's, on that fabric */
    uint8_t adapters;            /* of its machine, for TCP */
};

/* What a braid's two ends tell each other by some other way, on which notes may be lost. */
struct braid_note {
    uint8_t kind, ply, nic;
    uint16_t generation, buried[BRAID_PLIES];
    struct strand_card card;
};

/* The owner of braids. It is called with the loop's lock, and may call back. */
struct braid_keeper {
    void (*tell)(void *owner, const struct braid_note *note);
    /* Asks the peer for a sign of life, which is to end in braid_note_life. */
    void (*ask)(void *owner);
    /* What braid_expect was told of has arrived. */
    void (*complete)(void *owner);
    /* The peer lives, but nothing reaches it. The last error says why. */
    void (*fail)(void *owner, covey_status status);
};

struct rails_spec {
    const char *who;    /* begins warnings; it is copied */
    struct voice voice; /* theirs, or zeroes; likewise */
    const struct params *params;
    const struct interfaces *interfaces; /* it outlives the rails */
    struct in6_addr listen_ip;
    int seat; /* among the ranks of its machine */
    struct bell *bell;
    const struct braid_keeper *keeper;
    /* For those who have chosen their NICs, in place of `listen_ip` and `seat`; else zeroes. They
     * get braids even on one interface. */
    const struct nic *nics;
    int nic_count;
    enum reach reach;
};

/* Finds the rails and opens this rank's NICs. A fabric that cannot be used is no failure yet. Needs
 * no lock, like the next five. */
covey_status rails_open(const struct rails_spec *spec, struct rails **out);
const struct survey *rails_survey(const struct rails *rails);
struct rail_card rails_card(const struct rails *rails);
/* "provider efa, protocol write, 2 rails: efa0, efa1". Nothing for TCP on one interface. */
void rails_describe(struct text *text, const struct rails *rails);
/* The sum of this rank's rails' nominal speeds, or 0. */
uint32_t rails_mbit(const struct rails *rails);
/* The fabric's latency on this platform, or 0. */
int64_t rails_latency(const struct rails *rails);

/* Chooses the link from all ranks' cards, as every rank does. It comes before any braid. */
covey_status rails_agree(struct rails *rails, const struct rail_card *cards, int ranks, int rank);
bool rails_use_fabric(const struct rails *rails);
/* Whether both machines have several interfaces. */
bool rails_have_choice(const struct rails *rails, const struct rail_card *theirs);

/* Has the bell rung once, when some braid may have more to read or room to write. */
void rails_arm(struct rails *rails);

/* Ends all braids, and closes all connections. */
void rails_close(struct rails *rails);
/* Frees the braids too. It needs no lock, and comes after rails_close if they have agreed. NULL is
 * accepted. */
void rails_free(struct rails *rails);

/* ---- Braids ---- */

struct braid_spec {
    void *owner;
    const char *peer; /* "rank 1 (pid 4711 on node7)"; it is copied */
    bool leads;       /* true at one end, which makes the strands */
    bool near;        /* the peer is on this machine */
    struct rail_card card;
    /* For TCP strands. The peer's gate is to hand them to braid_take_call. */
    const struct dial *dial;
};

/* Both ends open it, the second at the first note or call. NULL if memory is short. */
struct braid *braid_open(struct rails *rails, const struct braid_spec *spec);

void braid_hear(struct braid *braid, const struct braid_note *note);
void braid_take_call(struct braid *braid, const struct hello *hello, int socket);
void braid_note_life(struct braid *braid);

/* The peer will send this many bytes in all. */
void braid_expect(struct braid *braid, uint64_t bytes);
/* Closes its strands for good. What has arrived can still be read. */
void braid_end(struct braid *braid);
/* Ends it, and frees it before its rails. */
void braid_close(struct braid *braid);
/* Asks the peer for a sign of life and for its acknowledgements, by every way. */
void braid_ask(struct braid *braid);

/* The rest needs no lock. These two give the bytes that they moved. */
size_t braid_write(struct braid *braid, const struct iovec *parts, size_t count);
size_t braid_read(struct braid *braid, const struct iovec *parts, size_t count);
/* True once the kernel or the NIC has all that was written, or it will never be sent. */
bool braid_flush(struct braid *braid);

/* Moves what can move, for those who have nothing to read. */
void rails_pump(struct rails *rails);

/* How one of a braid's rails does. */
struct rail_gauge {
    const char *name; /* NULL if it is not in use */
    uint64_t rate;    /* bytes a second, or 0 if it has carried too little to tell */
    bool is_dropped;
};

void braid_gauge(struct braid *braid, struct rail_gauge out[RAILS_MOST]);

/* When the peer last gave a sign of life, or 0. */
int64_t braid_heard_at(struct braid *braid);
/* For how long it has awaited something of the peer, and has had no sign of life. */
int64_t braid_unanswered_for(struct braid *braid);
/* Bytes that were written or loaded, and are not yet acknowledged. */
size_t braid_owed(struct braid *braid);
/* Bytes that have been read, or can be. */
uint64_t braid_arrived(struct braid *braid);

#endif
