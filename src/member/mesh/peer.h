/* The mesh's own state. All of it is under the loop's lock, unless it is atomic or says otherwise.
 */
#ifndef MEMBER_MESH_PEER_H
#define MEMBER_MESH_PEER_H

#include "member/mesh/mesh.h"
#include "net/dial.h"
#include "net/gate.h"

#define LINES PURPOSE_CONTROL
/* As an inquiry's sequence number: one that nobody has finished, and nobody is absent from. */
#define INQUIRY_SET_UP ((uint64_t)INT64_MAX)

struct line {
    _Atomic bool wanted, open;
    _Atomic uint64_t sent, received;
    _Atomic int64_t broken_at; /* when a read or write met its end, or 0 */
    struct peer *peer;
    struct braid *braid; /* set before `open`, if it is one; then it has no use for the rest */

    pthread_mutex_t lock; /* the rest, which the service thread takes over when the peer goes */
    struct source source;
    struct buffer spill; /* what it has read ahead */
};

struct peer {
    struct trace_record record; /* the copy; others read it with no lock */
    struct mesh *mesh;
    int rank;
    struct list listed;
    struct wire *control;
    struct line lines[LINES];
    struct outgoing *calls[LINES + 1]; /* under way, by purpose */
    struct detour *detour;
    struct alarm suspicion; /* that the control connection's interface is cut */
    int64_t spoke_at;       /* when its last frame came */
    bool has_met; /* it has spoken, so it holds the connection and would tell of its leave */
    struct in6_addr ip, origin; /* its addresses that this rank has called, and been called from */
    char *refusal;              /* what was tried, if it was gone at the first call */

    enum fate { FATE_HERE, FATE_VANISHED, FATE_LEFT, FATE_DEAD } fate;
    bool exiting, mourned; /* its process said that it is ending; its death has been passed on */
    struct alarm farewell;
    _Atomic bool dead;

    int64_t asked_at, heard_at; /* the open question's time or 0, and the last answered one's */
    int64_t silent_since;       /* `asked_at` by pulse_now */
    _Atomic uint64_t sent_here, mailed_here;
    uint64_t asked_about;
    struct suspect suspect;
    struct buffer inbox;  /* of allgathers */
    struct buffer outbox; /* the last of those given, which a new connection may have to repeat */
    int64_t bytes_given, bytes_taken, given_before; /* the last: before the latest allgather */

    struct acquaintance acquaintance;
    struct buffer letter; /* the parts that have come */
    bool greeted;         /* on this control connection */
    bool ended_in_order;  /* the last one did, with nothing lost */
    bool lags;            /* it has spoken late, and has not answered promptly since */
};

struct mesh {
    struct abroad abroad;
    struct trace *trace;
    struct roster roster;
    unsigned generation;
    int64_t silence; /* after which a rank is lost */
    struct rails *rails;
    struct rail_card *cards; /* by rank; NULL until the ranks have agreed on them */
    int64_t detour_after;
    struct gate gate;
    mesh_receptionist *receptionist;
    struct source poller;        /* an epoll descriptor for the lines' edges */
    struct peer *_Atomic *peers; /* by rank; NULL until there is something to know */
    struct list known;
    pthread_cond_t changed;
    bool has_spread, leaving, closed;
    bool has_waited_in_vain; /* at exit, which a process with a fabric notes twice */
    bool in_touch; /* another machine has answered promptly since the communicator failed */
    int deaths_told;
    struct inquiry inquiry; /* the latest, for those who ask in turn */
    struct council council;
    struct alarm beat;
    bool beats;
};

static inline struct peer *peer_if_known(const struct mesh *mesh, int rank)
{
    return atomic_load_explicit(&mesh->peers[rank], memory_order_acquire);
}

static inline bool peer_is_near(const struct peer *peer)
{
    const struct contact *contacts = peer->mesh->roster.contacts;
    return contacts[peer->rank].machine == contacts[peer->mesh->trace->rank].machine;
}

/* ---- connect.c ---- */

extern const struct gatekeeper mesh_gatekeeper;

/* NULL, with the communicator failed, if memory is short. */
struct peer *peer_get(struct mesh *mesh, int rank);
/* Starts the calls that are wanted and not under way. */
void peer_connect(struct peer *peer);
/* Fills in the caller's part of a dial to any of its addresses, except `done`. */
covey_status peer_address(const struct peer *peer, enum purpose purpose, struct dial *dial);
/* Takes over a connection, whichever end has called. */
void peer_adopt(struct peer *peer, uint32_t purpose, int socket);
/* Whether a call has got so far that the peer may have taken it. */
bool peer_has_knocked(const struct peer *peer, enum purpose purpose);
/* Closes all its connections, and ends its calls. */
void peer_disconnect(struct peer *peer);
/* The control connection has ended. */
void peer_lose_control(struct peer *peer);
/* "tried ...", if a call to it is under way. */
void peer_describe_calls(struct text *text, const struct peer *peer);

/* Wakes the rank's waiters. */
void mesh_wake(struct mesh *mesh);
/* Fails the communicator with this rank's name and the last error. */
void mesh_fail(struct mesh *mesh, covey_status status);

/* ---- line.c ---- */

void line_init(struct line *line, struct peer *peer);
void line_open(struct line *line, int socket);
void line_close(struct line *line);
/* From now on the service thread reads ahead, so that the peer need not wait for this rank. */
void line_drain(struct line *line);
/* The bytes that have come by it, whether they are used or only read ahead. */
uint64_t line_arrived(struct line *line);
/* Whether this thread may have the lock of some line. */
bool line_is_entered(void);

/* Whether more may come by it, now that the peer is gone. */
bool line_is_awaited(struct line *line);
/* The bytes that the peer has yet to acknowledge. */
size_t line_owed(const struct line *line);

/* ---- braided.c ---- */

covey_status mesh_find_rails(struct mesh *mesh, const struct params *params);
/* Whether several interfaces lead to it, and whether its lines are braids. */
bool peer_has_other_ways(const struct peer *peer);
bool peer_is_braided(const struct peer *peer);
/* Opens it if need be. NULL if the line is to be none, or it is too early or too late. */
struct braid *line_braid(struct line *line);
/* For each frame. */
void peer_note_life(struct peer *peer);

/* ---- detour.c ---- */

/* Comes with each question. */
void peer_expect_answer(struct peer *peer);
void peer_consider_detour(struct alarm *suspicion);
void peer_end_detour(struct peer *peer);
bool peer_detour_has_knocked(const struct peer *peer);
bool peer_welcomes_detour(const struct peer *peer);

/* ---- parting.c ---- */

/* Notes why the peer is gone. Its record shows that once its lines have been read to their ends. */
void peer_part(struct peer *peer, enum fate fate);
void peer_review_parting(struct peer *peer);
void peer_end_parting(struct alarm *farewell);
void peer_hear_of_death(struct peer *peer);
/* For each frame, before it is obeyed. After a cut the oldest frames come first, and a reset may
 * take the rest, so only a prompt answer shows that nothing is missing. */
void peer_note_contact(struct peer *peer, bool is_answer);
/* Whether it may have gone on without this rank, beyond a cut. */
bool peer_is_out_of_reach(const struct peer *peer);

/* ---- news.c ---- */

void peer_hear(struct wire *wire, const struct wire_frame *heard);
/* Sends what has been waiting for the control connection. */
void peer_greet(struct peer *peer);
void peer_ask(struct peer *peer);
void peer_report(struct peer *peer, enum frame_type type, uint64_t asked_about);
void mesh_tell_all(struct mesh *mesh, enum frame_type type, const void *data, size_t bytes);
void mesh_spread(struct abroad *abroad);

/* ---- gather.c ---- */

/* Sends the allgathers' bytes from that one on. False unless it is in the outbox, or the next. */
bool peer_give_from(struct peer *peer, int64_t first);

/* ---- letters.c ---- */

void mesh_init_council(struct mesh *mesh);
/* Comes after whatever may have given the council an outcome. */
void mesh_follow_council(struct mesh *mesh);
/* False if it is no part of a letter. */
bool peer_hear_letter(struct peer *peer, const struct wire_frame *heard);

/* ---- inquiry.c ---- */

/* Whom this rank holds to be in the way of that collective. */
struct suspect mesh_suspect(const struct mesh *mesh, uint64_t sequence);

#endif
