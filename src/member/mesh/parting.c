/* What follows when a peer is gone. Its last data may still be on its way, so its record shows the
 * leave or the death only once that has been read. */
#include "base/error.h"
#include "member/mesh/peer.h"
#include "member/pulse.h"

/* For a line to end, after its last byte. The end comes at once unless the network is cut too. */
#define LINE_ENDS_WITHIN (5 * SECOND)
/* A rank that refuses its first call has left, unless its neighbours soon tell of its death. */
#define DEATH_TOLD_WITHIN (200 * MILLISECOND)
/* For a rank that is said to be dead to show that it is not. */
#define DENIED_WITHIN (500 * MILLISECOND)
/* A rank that ends with a question open for this long may have been beyond a cut. */
#define MISSED_AFTER (500 * MILLISECOND)
/* One death explains a job's end. Each that is told costs a frame on every connection. */
#define MOST_DEATHS_TOLD 8

/* The peer may have used a line whose welcome is still on its way here. */
static bool has_open_lines(struct peer *peer)
{
    for (enum purpose purpose = 0; purpose < LINES; purpose++)
        if (line_is_awaited(&peer->lines[purpose]) || peer_has_knocked(peer, purpose))
            return true;
    return false;
}

/* Its record shows those calls finished, so a wait for their data would last until the deadline. */
static void check_delivery(struct peer *peer)
{
    if (line_arrived(&peer->lines[PURPOSE_COLLECTIVES]) < peer->sent_here)
        mesh_fail(peer->mesh, error_set(COVEY_ERR_PEER_LOST,
                                        "its connection to rank %d has been reset or cut, and what "
                                        "that rank sent before it left is lost",
                                        peer->rank));
}

/* Its connections have not ended, so a child of its process holds them, and they will not end. */
static void believe_death(struct peer *peer)
{
    if (!peer->asked_at)
        return;
    peer_part(peer, FATE_DEAD);
    alarm_set(&peer->farewell, DEATH_TOLD_WITHIN);
}

void peer_end_parting(struct alarm *farewell)
{
    struct peer *peer = CONTAINER(farewell, struct peer, farewell);
    if (peer->fate == FATE_HERE) {
        believe_death(peer);
        return;
    }
    peer_disconnect(peer);
    if (peer->fate == FATE_LEFT && !peer->mesh->leaving)
        check_delivery(peer);
    if (peer->fate == FATE_DEAD)
        peer->dead = true;
    else
        peer->record.left = 1;
    mesh_wake(peer->mesh);
}

void peer_review_parting(struct peer *peer)
{
    if (peer->fate == FATE_VANISHED)
        alarm_set(&peer->farewell, DEATH_TOLD_WITHIN);
    else if (peer->fate != FATE_HERE)
        alarm_set(&peer->farewell, has_open_lines(peer) ? LINE_ENDS_WITHIN : 0);
}

static void tell_of_death(struct peer *peer)
{
    struct mesh *mesh = peer->mesh;
    int64_t rank = peer->rank;
    if (!peer->mourned && mesh->deaths_told++ < MOST_DEATHS_TOLD)
        mesh_tell_all(mesh, FRAME_DEATH, &rank, sizeof rank);
    peer->mourned = true;
}

static bool is_missed(const struct peer *peer)
{
    int64_t long_ago = pulse_now() - MISSED_AFTER, pinged = peer->acquaintance.asked_at;
    return (peer->asked_at && peer->silent_since < long_ago) || (pinged && pinged < long_ago);
}

void peer_note_contact(struct peer *peer, bool is_answer)
{
    if (peer_is_near(peer) || (!is_answer && !is_missed(peer)))
        return;
    peer->lags = is_missed(peer);
    peer->mesh->in_touch |= !peer->lags && trace_status(peer->mesh->trace) != COVEY_OK;
}

bool peer_is_out_of_reach(const struct peer *peer)
{
    const struct failure *failure = trace_failure(peer->mesh->trace);
    return !peer_is_near(peer) &&
           (peer->lags || is_missed(peer) || (failure && failure->silent && !peer->mesh->in_touch));
}

void peer_part(struct peer *peer, enum fate fate)
{
    if (peer->fate == FATE_LEFT || peer->fate == FATE_DEAD || peer->record.left)
        return;
    peer->fate = fate == FATE_VANISHED && peer->mourned ? FATE_DEAD : fate;
    if (fate == FATE_DEAD)
        tell_of_death(peer);
    for (size_t i = 0; i < LINES; i++)
        line_drain(&peer->lines[i]);
    peer_review_parting(peer);
    peer->acquaintance.out_of_reach = peer_is_out_of_reach(peer);
    council_part(&peer->mesh->council, peer->rank, peer->ended_in_order);
    mesh_follow_council(peer->mesh);
}

/* Whoever is connected to that rank will see for itself, and may know better. */
void peer_hear_of_death(struct peer *peer)
{
    bool is_news = !peer->mourned;
    tell_of_death(peer);
    if (!peer->has_met) {
        peer_part(peer, FATE_DEAD);
    } else if (is_news && peer->fate == FATE_HERE) {
        peer_ask(peer);
        alarm_set(&peer->farewell, DENIED_WITHIN);
    }
}

void mesh_note_death(struct mesh *mesh, int rank)
{
    loop_enter();
    struct peer *peer = mesh->leaving ? NULL : peer_get(mesh, rank);
    if (peer && !peer->mourned)
        peer_hear_of_death(peer);
    loop_leave();
}

bool mesh_is_dead(const struct mesh *mesh, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    return peer && peer->dead;
}

bool mesh_is_parting(struct mesh *mesh, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    loop_enter();
    bool parting = peer && peer->fate != FATE_HERE;
    loop_leave();
    return parting;
}

bool mesh_has_vanished(const struct mesh *mesh, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    return peer && peer->record.left && peer->fate == FATE_VANISHED;
}

void mesh_describe_refusal(struct text *text, struct mesh *mesh, int rank)
{
    const struct peer *peer = peer_if_known(mesh, rank);
    loop_enter();
    if (peer && peer->refusal && peer->fate == FATE_VANISHED)
        text_add(text, ", or a firewall stands before it (see COVEY_PORTS): %s", peer->refusal);
    loop_leave();
}
