/* Lines that are braids. Their notes travel on the control connection, and their TCP strands come
 * through the gate. */
#include <stdlib.h>

#include "base/error.h"
#include "member/mesh/peer.h"

static enum purpose purpose_of(const struct line *line)
{
    return (enum purpose)(line - line->peer->lines);
}

static void tell(void *owner, const struct braid_note *note)
{
    struct line *line = owner;
    struct line_note told = {purpose_of(line), *note};
    if (line->peer->control)
        wire_send(line->peer->control, FRAME_BRAID, &told, sizeof told);
}

static void ask(void *owner)
{
    peer_ask(((struct line *)owner)->peer);
}

static void complete(void *owner)
{
    peer_review_parting(((struct line *)owner)->peer);
}

static void fail(void *owner, covey_status status)
{
    struct peer *peer = ((struct line *)owner)->peer;
    if (peer->fate == FATE_HERE && !peer->mesh->leaving)
        mesh_fail(peer->mesh, status);
}

covey_status mesh_find_rails(struct mesh *mesh, const struct params *params)
{
    static const struct braid_keeper keeper = {tell, ask, complete, fail};
    const struct trace *trace = mesh->trace;
    const struct contact *contacts = mesh->roster.contacts;
    char who[160];
    struct text text = TEXT(who);
    text_add(&text, "comm \"%s\", rank %d", trace->name, trace->rank);
    struct rails_spec spec = {.who = who,
                              .voice = {trace->name, trace->rank},
                              .params = params,
                              .interfaces = &mesh->roster.interfaces,
                              .listen_ip = mesh->roster.listen_ip,
                              .bell = &trace->mine->bell,
                              .keeper = &keeper};
    for (int rank = 0; rank < trace->rank; rank++)
        spec.seat += contacts[rank].machine == contacts[trace->rank].machine;
    mesh->detour_after = params->rail_timeout;
    return rails_open(&spec, &mesh->rails);
}

/* Each rank finds its own reason. A faster one may know only that this one has no fabric, and its
 * word is not to hide why. */
static covey_status report_disagreement(const struct trace *trace, covey_status status,
                                        const char *reason)
{
    char who[TRACE_CAUSE_MAX / 2];
    struct text text = TEXT(who);
    trace_describe_rank(&text, trace, trace->rank);
    (void)trace_report(trace);
    return error_set(status, "comm \"%s\": %s: %s", trace->name, who, reason);
}

covey_status mesh_agree_on_rails(struct mesh *mesh, struct patience *patience)
{
    const struct trace *trace = mesh->trace;
    struct rail_card mine = rails_card(mesh->rails);
    struct rail_card *cards = malloc((size_t)trace->size * sizeof *cards);
    covey_status status =
        cards ? mesh_allgather(mesh, patience, &mine, sizeof mine, cards) : error_no_memory();
    char reason[TRACE_CAUSE_MAX] = "";
    struct text text = TEXT(reason);
    loop_enter();
    if (status == COVEY_OK &&
        (status = rails_agree(mesh->rails, cards, trace->size, trace->rank)) != COVEY_OK)
        text_add(&text, "%s", covey_last_error());
    if (status == COVEY_OK) {
        mesh->cards = cards;
    } else {
        mesh_fail(mesh, status);
        free(cards);
    }
    loop_leave();
    if (status == COVEY_OK)
        return status;
    return text.length ? report_disagreement(trace, status, reason) : trace_report(trace);
}

const struct rails *mesh_rails(const struct mesh *mesh)
{
    return mesh->rails;
}

bool peer_has_other_ways(const struct peer *peer)
{
    const struct mesh *mesh = peer->mesh;
    return mesh->cards && !peer_is_near(peer) &&
           rails_have_choice(mesh->rails, &mesh->cards[peer->rank]);
}

bool peer_is_braided(const struct peer *peer)
{
    const struct mesh *mesh = peer->mesh;
    return mesh->cards && (rails_use_fabric(mesh->rails) || peer_has_other_ways(peer));
}

static covey_status open_braid(struct line *line)
{
    struct peer *peer = line->peer;
    struct mesh *mesh = peer->mesh;
    struct dial dial = {0};
    char name[TRACE_HOST_MAX + 64];
    struct text text = TEXT(name);
    trace_describe_rank(&text, mesh->trace, peer->rank);
    TRY(peer_address(peer, (enum purpose)(PURPOSE_STRANDS + purpose_of(line)), &dial));
    line->braid = braid_open(
        mesh->rails, &(struct braid_spec){line, name, mesh->trace->rank < peer->rank,
                                          peer_is_near(peer), mesh->cards[peer->rank], &dial});
    line->open = line->braid != NULL;
    mesh_wake(mesh);
    return line->braid ? COVEY_OK : error_no_memory();
}

struct braid *line_braid(struct line *line)
{
    struct peer *peer = line->peer;
    if (line->braid || !peer_is_braided(peer) || peer->fate != FATE_HERE || peer->mesh->leaving)
        return line->braid;
    covey_status status = open_braid(line);
    if (status != COVEY_OK)
        mesh_fail(peer->mesh, status);
    return line->braid;
}

void mesh_gauge_rails(struct mesh *mesh,
                      void (*visit)(void *, int rank, const struct rail_gauge gauges[RAILS_MOST]),
                      void *argument)
{
    loop_enter();
    list_each (struct peer, peer, &mesh->known, listed) {
        struct braid *braid = peer->lines[PURPOSE_COLLECTIVES].braid;
        struct rail_gauge gauges[RAILS_MOST];
        if (mesh->closed || !(braid = braid ? braid : peer->lines[PURPOSE_MESSAGES].braid))
            continue;
        braid_gauge(braid, gauges);
        visit(argument, peer->rank, gauges);
    }
    loop_leave();
}

void peer_note_life(struct peer *peer)
{
    peer->spoke_at = clock_now();
    if (!peer_detour_has_knocked(peer))
        peer_end_detour(peer);
    for (size_t i = 0; i < LINES; i++)
        if (peer->lines[i].braid)
            braid_note_life(peer->lines[i].braid);
}
