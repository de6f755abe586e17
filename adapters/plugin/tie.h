/* A *tie* joins two stations: a way for the data, and a control connection on which the ends greet
 * each other, ask for signs of life and say goodbye. The service thread makes it and answers for
 * it, whatever NCCL's threads are doing.
 *
 * As between Covey's own ranks, the data takes a braid, or on one TCP interface a plain connection.
 * That goes from the caller to the listener. A guest's tie needs cargo, and always has a braid.
 *
 * One thread at a time uses a tie, and needs no lock unless it says so. */
#ifndef PLUGIN_TIE_H
#define PLUGIN_TIE_H

#include "net/wire.h"
#include "plugin/station.h"

enum { CALL_FOR_EAR = 0x6e63, CALL_FOR_DATA }; /* a hello's purpose */

/* Of what goes over a tie, so that each soon shows that numbers wrap safely. */
#define FIRST_NUMBER (UINT32_MAX - 7)

struct tie {
    struct list node, everywhere;
    struct list waiting; /* until it is taken */
    struct station *station;
    uint64_t number;
    int guest;
    bool leads; /* this end has called */
    char peer[120];
    struct braid *braid; /* or else: */
    bool is_plain;
    int socket;
    bool has_moved;         /* on that, since the last look */
    _Atomic bool has_ended; /* for good; a porter may be the one to notice */

    struct dial dial;
    struct wire *wire;
    bool is_dialing;
    _Atomic bool is_open, is_over, has_parted, is_ended_by_peer, is_unreachable;
    _Atomic uint64_t confirmed; /* of this end's cargo, by the peer's goodbye */
    _Atomic int64_t cut_at;     /* when the control connection broke, or 0 */
    covey_status verdict;
    char why[700];

    int64_t heard_at; /* on the control connection, under the loop's lock */
    int64_t looked_at;
    int misses;
};

extern const struct braid_keeper tie_keeper;

/* Of the listener or the tie that a call is for. */
uint64_t tie_number_in(const struct hello *hello);

covey_status tie_call(struct station *station, const struct handle *handle, int guest,
                      struct tie **out);
/* With the loop's lock. It takes over the socket, and gives NULL if memory is short. */
struct tie *tie_answer(struct station *station, const struct hello *hello, int socket);

/* With the loop's lock: whether a call for its data is welcome, and the call. */
enum verdict_code tie_judge(const struct tie *tie);
void tie_take_call(struct tie *tie, const struct hello *hello, int socket);

/* From then on it has its way for the data, even when it is over. */
static inline bool tie_is_open(const struct tie *tie)
{
    return tie->is_open;
}

static inline bool tie_is_over(const struct tie *tie)
{
    return tie->is_over;
}

/* Nothing more will arrive. What has can still be read, so a reader asks this first. Only on a
 * plain connection can the peer's end overtake its data. */
static inline bool tie_is_drained(const struct tie *tie)
{
    return tie->is_over &&
           (!tie->is_plain || tie->leads || !tie->is_ended_by_peer || tie->has_ended);
}

/* Why it is over, which becomes the last error. */
covey_status tie_verdict(const struct tie *tie);
/* Whether that is no more than the peer's orderly goodbye, or this end's. */
bool tie_has_parted(const struct tie *tie);

/* For those who wait, at every look. It asks a quiet peer for signs of life, and ends the tie at a
 * mishap, or if none has come for COVEY_SILENCE. COVEY_OK unless it is over. */
covey_status tie_check(struct tie *tie);

/* Ends the tie if some cargo will never be where it should. */
void tie_heed_mishap(struct tie *tie);
/* Only sets the last error. */
covey_status tie_report_nonsense(const struct tie *tie);

/* Cargo that the peer is known to have. */
uint64_t tie_delivered(struct tie *tie);

/* Ends it with the last error, and tells the peer. Gives the status. Like the next, it first waits
 * for what was sent to arrive, unless the peer has not answered for a few seconds. */
covey_status tie_fail(struct tie *tie, covey_status status);
/* Says goodbye, and frees it. It keeps the last error. */
void tie_close(struct tie *tie);

/* Has a process that ends say goodbye on its ties, and leave libfabric alone from then on. */
void ties_watch_exit(void);

#endif
