/* Finds whom a stalled collective waits for, with few questions. Each stalled rank asks only its
 * neighbours and the rank that it awaits, and each answer names the answerer's own suspect. So the
 * culprit's name spreads along the waits, and the account that has come the shortest way wins. */
#include "member/mesh/peer.h"

#define SHORTEST_ROUND (10 * MILLISECOND)
#define LONGEST_ROUND SECOND
#define ASK_AGAIN_AFTER (250 * MILLISECOND)
#define LAST_ROUNDS 10    /* before a deadline, in which the account is to be complete */
#define MOST_CANVASSED 64 /* ranks, for each of which it takes a connection */
#define MOST_HOPS 64      /* so that a suspicion which only goes round in a circle dies out */

static void ask(struct mesh *mesh, int rank)
{
    struct peer *peer = peer_get(mesh, rank);
    if (peer)
        peer_ask(peer);
}

static void ask_neighbours(struct mesh *mesh)
{
    int rank = mesh->trace->rank, size = mesh->trace->size;
    for (int distance = 1; distance < size; distance *= 2) {
        ask(mesh, (rank + distance) % size);
        ask(mesh, (rank + size - distance) % size);
    }
}

/* Many ranks on few cores stall for want of time, and questions to all neighbours would take more
 * of it. So those are rare until the deadline is near. */
static bool is_time_for_neighbours(const struct mesh *mesh, struct inquiry *inquiry, int64_t waited)
{
    int64_t first =
        clock_earlier(ASK_AGAIN_AFTER + 10 * MILLISECOND * mesh->trace->size, 5 * SECOND);
    int64_t last = clock_earlier(inquiry->timeout / 8 * 7, LAST_ROUNDS * LONGEST_ROUND);
    if (waited < first + 2 * inquiry->swept && waited < inquiry->timeout - last)
        return false;
    inquiry->swept = waited;
    return true;
}

void mesh_inquire(struct mesh *mesh, struct inquiry *inquiry, int awaited, int64_t now)
{
    if (!inquiry->since)
        inquiry->since = inquiry->asked = now;
    if (now < inquiry->due)
        return;
    int64_t waited = now - inquiry->since;
    int64_t round = clock_earlier(clock_earlier(waited / 4, inquiry->timeout / 16), LONGEST_ROUND);
    inquiry->due = now + SHORTEST_ROUND + round;
    inquiry->asked_before = inquiry->asked;
    inquiry->asked = now;
    loop_enter();
    mesh->inquiry = *inquiry;
    if (awaited >= 0)
        ask(mesh, awaited);
    if (is_time_for_neighbours(mesh, inquiry, waited))
        ask_neighbours(mesh);
    loop_leave();
}

void mesh_ask(struct mesh *mesh, int rank)
{
    loop_enter();
    struct peer *peer = peer_get(mesh, rank);
    if (peer && clock_now() - peer->heard_at >= ASK_AGAIN_AFTER)
        peer_ask(peer);
    loop_leave();
}

static int64_t silence_of(const struct peer *peer)
{
    return peer && peer->fate == FATE_HERE && peer->asked_at ? pulse_now() - peer->silent_since : 0;
}

int64_t mesh_silence(struct mesh *mesh, int rank)
{
    loop_enter();
    int64_t silence = silence_of(peer_if_known(mesh, rank));
    mesh_ask(mesh, rank);
    loop_leave();
    return silence;
}

bool mesh_has_answered(struct mesh *mesh, int rank, int64_t since)
{
    loop_enter();
    struct peer *peer = peer_get(mesh, rank);
    bool answered = peer && peer->heard_at >= since;
    if (peer && !answered)
        peer_ask(peer);
    loop_leave();
    return answered;
}

void mesh_canvass(struct mesh *mesh)
{
    const struct trace *trace = mesh->trace;
    loop_enter();
    ask_neighbours(mesh);
    for (int rank = 0; trace->size <= MOST_CANVASSED && rank < trace->size; rank++)
        if (!trace_is_mate(trace, rank))
            ask(mesh, rank);
    loop_leave();
}

int64_t mesh_longest_silence(struct mesh *mesh, uint64_t sequence, int *rank)
{
    int64_t longest = 0;
    loop_enter();
    list_each (const struct peer, peer, &mesh->known, listed) {
        int64_t silence = silence_of(peer);
        if (silence > longest && peer->record.history.finished < sequence &&
            !trace_is_mate(mesh->trace, peer->rank)) {
            longest = silence;
            *rank = peer->rank;
        }
    }
    loop_leave();
    return longest;
}

/* ---- Judging ---- */

/* An answer stands until the next one comes, however slow that is. */
static bool has_answered(const struct peer *peer, const struct inquiry *inquiry)
{
    return inquiry->since && peer->heard_at >= inquiry->since &&
           (peer->heard_at >= inquiry->asked_before || peer->asked_at);
}

static bool is_silent(const struct peer *peer, int64_t timeout)
{
    return silence_of(peer) > clock_earlier(SILENT_AFTER, timeout / 2);
}

static bool is_absent(const struct peer *peer, const struct inquiry *inquiry)
{
    return inquiry->sequence != INQUIRY_SET_UP && has_answered(peer, inquiry) &&
           !is_silent(peer, inquiry->timeout) && peer->record.history.entered < inquiry->sequence;
}

bool mesh_is_absent(struct mesh *mesh, const struct inquiry *inquiry, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    if (!peer)
        return false;
    loop_enter();
    bool absent = is_absent(peer, inquiry);
    loop_leave();
    return absent;
}

static struct suspect account_of(const struct peer *peer, const struct inquiry *inquiry)
{
    const struct history *history = &peer->record.history;
    struct suspect suspect = {.rank = peer->rank};
    if (is_silent(peer, inquiry->timeout)) {
        suspect.suspicion = SUSPECT_SILENT;
    } else if (is_absent(peer, inquiry)) {
        suspect.suspicion = SUSPECT_ABSENT;
        history_find(history, history->entered, &suspect.last);
        suspect.holdup = trace_holdup(&peer->record, true);
    } else if (has_answered(peer, inquiry) && peer->asked_about == inquiry->sequence &&
               peer->suspect.hops < MOST_HOPS && peer->suspect.rank != peer->mesh->trace->rank) {
        suspect = peer->suspect;
        suspect.hops++;
    }
    return suspect;
}

static struct suspect find_suspect(const struct mesh *mesh, const struct inquiry *inquiry)
{
    struct suspect best = {0};
    list_each (const struct peer, peer, &mesh->known, listed) {
        struct suspect suspect = account_of(peer, inquiry);
        if (suspect.suspicion && (!best.suspicion || suspect.hops < best.hops))
            best = suspect;
    }
    return best;
}

struct suspect mesh_suspect(const struct mesh *mesh, uint64_t sequence)
{
    return mesh->inquiry.sequence == sequence ? find_suspect(mesh, &mesh->inquiry)
                                              : (struct suspect){0};
}

struct suspect mesh_find_suspect(struct mesh *mesh, const struct inquiry *inquiry)
{
    loop_enter();
    struct suspect suspect = find_suspect(mesh, inquiry);
    loop_leave();
    return suspect;
}

/* ---- Telling ---- */

/* Where several ranks were asked and none answers, the fault may well be on this side. */
static bool hears_nobody(const struct mesh *mesh)
{
    int silent = 0;
    list_each (const struct peer, peer, &mesh->known, listed) {
        if (trace_is_mate(mesh->trace, peer->rank) || peer->fate != FATE_HERE)
            continue;
        if (!peer->asked_at && peer->control)
            return false;
        silent += silence_of(peer) >= ASK_AGAIN_AFTER;
    }
    return silent > 1;
}

void mesh_describe_calls(struct text *text, struct mesh *mesh, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    loop_enter();
    if (peer)
        peer_describe_calls(text, peer);
    if (hears_nobody(mesh))
        text_add(text, "; rank %d hears from no other host, so it may be the one that is cut off",
                 mesh->trace->rank);
    loop_leave();
}

bool mesh_describe_suspect(struct text *text, struct mesh *mesh, const struct inquiry *inquiry)
{
    struct suspect suspect = mesh_find_suspect(mesh, inquiry);
    if (suspect.suspicion == SUSPECT_NONE)
        return false;
    trace_describe_rank(text, mesh->trace, suspect.rank);
    text_add(text, " does not answer, so it is stopped or cut off");
    mesh_describe_calls(text, mesh, suspect.rank);
    return true;
}
