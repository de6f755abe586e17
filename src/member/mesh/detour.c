/* Moves a control connection to another interface, when a question on it has long been open. The
 * peer may as well be frozen, and another of its addresses may lead anywhere, so a detour that
 * fails shows nothing. */
#include <stdlib.h>

#include "member/mesh/peer.h"

#define CALL_AFRESH_AFTER 4 /* times the wait for the first */

struct detour {
    struct dial dial;
    struct peer *peer;
    unsigned age;
};

void peer_end_detour(struct peer *peer)
{
    if (peer->detour)
        dial_cancel(&peer->detour->dial);
    free(peer->detour);
    peer->detour = NULL;
}

static void conclude(struct dial *dial, int socket)
{
    struct peer *peer = CONTAINER(dial, struct detour, dial)->peer;
    if (socket >= 0)
        peer->ip = dial->ip;
    peer_end_detour(peer);
    if (socket >= 0)
        peer_adopt(peer, PURPOSE_DETOUR, socket);
}

static void start(struct peer *peer)
{
    struct detour *detour = calloc(1, sizeof *detour);
    if (!detour || peer_address(peer, PURPOSE_DETOUR, &detour->dial) != COVEY_OK) {
        free(detour);
        return;
    }
    struct endpoint all = detour->dial.endpoint;
    struct in6_addr stuck = peer->control ? tcp_peer_ip(peer->control->source.fd) : in6addr_any;
    detour->dial.endpoint.count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (!IN6_ARE_ADDR_EQUAL(&all.ips[i], &stuck))
            endpoint_add(&detour->dial.endpoint, &all.ips[i]);
    detour->dial.done = conclude;
    detour->peer = peer;
    peer->detour = detour;
    dial_start(&detour->dial, &peer->mesh->roster.interfaces);
}

static bool has_just_spoken(const struct peer *peer)
{
    return peer->control && clock_now() - peer->spoke_at < peer->mesh->detour_after / 4;
}

void peer_consider_detour(struct alarm *suspicion)
{
    struct peer *peer = CONTAINER(suspicion, struct peer, suspicion);
    bool is_open = peer->asked_at || peer->acquaintance.asked_at;
    bool is_stuck = is_open && !has_just_spoken(peer) && peer->fate == FATE_HERE;
    if (peer->detour && (!is_stuck || ++peer->detour->age >= CALL_AFRESH_AFTER))
        peer_end_detour(peer);
    if (is_stuck && !peer->detour && !peer->mesh->leaving)
        start(peer);
    if (is_open)
        peer_expect_answer(peer);
}

void peer_expect_answer(struct peer *peer)
{
    if (list_empty(&peer->suspicion.node) && peer->fate == FATE_HERE && !peer->mesh->leaving &&
        peer_has_other_ways(peer))
        alarm_set(&peer->suspicion, peer->mesh->detour_after / 2);
}

bool peer_detour_has_knocked(const struct peer *peer)
{
    return peer->detour && dial_met(&peer->detour->dial, DIAL_KNOCKED);
}

/* A rank that has just thawed finds both the question and the detour, and answers the first. */
bool peer_welcomes_detour(const struct peer *peer)
{
    return !has_just_spoken(peer) &&
           !(peer_detour_has_knocked(peer) && peer->mesh->trace->rank < peer->rank);
}
