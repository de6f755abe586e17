/* Makes and accepts a rank's connections. Either end may call; when both do at once, the first to
 * knock wins, and if both have knocked, the lower rank. */
#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "member/mesh/peer.h"

/* The peer was listening before this rank knew of it, so waiting longer is of no use. */
#define REACH_WITHIN (30 * SECOND)
#define CALL_AGAIN_AFTER (200 * MILLISECOND)
/* The kernel tries ever more rarely, and would be slow to notice that a cut has healed. */
#define CALL_AFRESH_AFTER (4 * SECOND)

struct outgoing {
    struct dial dial;
    struct peer *peer;
    struct alarm overdue, again;
    bool near;
    int64_t barred_since; /* it has failed ever since, although the peer answers questions; or 0 */
};

void mesh_wake(struct mesh *mesh)
{
    pthread_cond_broadcast(&mesh->changed);
    atomic_thread_fence(memory_order_seq_cst);
    bell_ring(&mesh->trace->mine->bell);
}

void mesh_fail(struct mesh *mesh, covey_status status)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    trace_describe_rank(&text, mesh->trace, mesh->trace->rank);
    text_add(&text, ": %s", covey_last_error());
    trace_fail(mesh->trace, status, cause);
}

struct peer *peer_get(struct mesh *mesh, int rank)
{
    struct peer *peer = peer_if_known(mesh, rank);
    if (peer)
        return peer;
    peer = aligned_alloc(alignof(struct peer), sizeof *peer);
    if (!peer) {
        mesh_fail(mesh, error_no_memory());
        return NULL;
    }
    *peer = (struct peer){.mesh = mesh, .rank = rank};
    for (size_t i = 0; i < LINES; i++)
        line_init(&peer->lines[i], peer);
    alarm_init(&peer->farewell, peer_end_parting);
    alarm_init(&peer->suspicion, peer_consider_detour);
    list_append(&mesh->known, &peer->listed);
    atomic_store_explicit(&mesh->peers[rank], peer, memory_order_release);
    return peer;
}

bool peer_has_knocked(const struct peer *peer, enum purpose purpose)
{
    return peer->calls[purpose] && dial_met(&peer->calls[purpose]->dial, DIAL_KNOCKED);
}

static void end_call(struct peer *peer, uint32_t purpose)
{
    struct outgoing *call = peer->calls[purpose];
    if (!call)
        return;
    dial_cancel(&call->dial);
    alarm_clear(&call->overdue);
    alarm_clear(&call->again);
    free(call);
    peer->calls[purpose] = NULL;
}

void peer_disconnect(struct peer *peer)
{
    for (uint32_t purpose = 0; purpose < LENGTH(peer->calls); purpose++)
        end_call(peer, purpose);
    for (size_t i = 0; i < LINES; i++)
        line_close(&peer->lines[i]);
    wire_close(peer->control);
    peer->control = NULL;
    alarm_clear(&peer->farewell);
    alarm_clear(&peer->suspicion);
    peer_end_detour(peer);
}

void peer_adopt(struct peer *peer, uint32_t purpose, int socket)
{
    if (purpose >= PURPOSE_CONTROL) {
        purpose = PURPOSE_CONTROL;
        if (peer->control) /* a plain close would vouch that nothing came after it */
            tcp_abandon(peer->control->source.fd);
        wire_close(peer->control);
        peer_end_detour(peer);
    }
    end_call(peer, purpose);
    if (purpose < LINES) {
        line_open(&peer->lines[purpose], socket);
        peer_review_parting(peer);
    } else if ((peer->control = wire_open(socket, peer_hear, peer))) {
        peer_greet(peer);
        peer_connect(peer);
    } else {
        mesh_fail(peer->mesh, COVEY_ERR_SYSTEM);
    }
    mesh_wake(peer->mesh);
}

/* ---- Calling ---- */

static void fail_unreachable(struct peer *peer, const struct dial *dial)
{
    struct trace *trace = peer->mesh->trace;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    const struct contact *contacts = peer->mesh->roster.contacts;
    roster_describe_unreachable(&text, &contacts[trace->rank], &contacts[peer->rank], dial);
    trace_fail(trace, COVEY_ERR_PEER_LOST, cause);
}

/* The kernel's word that the rank's port is closed, or is somebody else's by now. */
static bool finds_it_gone(const struct dial *dial)
{
    return dial_met(dial, ECONNREFUSED) || dial_met(dial, DIAL_WRONG_KEY) ||
           dial_met(dial, DIAL_STRANGER);
}

static void note_refusal(struct peer *peer, const struct dial *dial)
{
    char tried[TRACE_CAUSE_MAX / 2];
    struct text text = TEXT(tried);
    dial_describe(&text, dial);
    if (!peer->refusal)
        peer->refusal = strdup(tried);
}

/* Once the ranks have met, a peer that cannot be reached is only silent. */
static bool is_settled(const struct mesh *mesh)
{
    return mesh->trace->exchanges > 0;
}

static void dial_out(struct alarm *again)
{
    struct outgoing *call = CONTAINER(again, struct outgoing, again);
    const struct mesh *mesh = call->peer->mesh;
    alarm_set(&call->overdue, is_settled(mesh) ? CALL_AFRESH_AFTER : REACH_WITHIN);
    dial_start(&call->dial, call->near ? NULL : &mesh->roster.interfaces);
}

/* Whoever waits for the peer judges its silence. But if it answers questions and a line still gets
 * nowhere, something bars the way, and no wait would ever hear of that. */
static bool tries_again(struct outgoing *call)
{
    struct peer *peer = call->peer;
    if (!is_settled(peer->mesh) || call->dial.answered || peer->fate != FATE_HERE ||
        peer->mesh->leaving)
        return false;
    if (!peer->control || peer->asked_at)
        call->barred_since = 0;
    else if (!call->barred_since)
        call->barred_since = clock_now();
    else if (clock_now() - call->barred_since >= clock_earlier(peer->mesh->silence, REACH_WITHIN))
        return false;
    dial_cancel(&call->dial);
    alarm_clear(&call->overdue);
    alarm_set(&call->again, CALL_AGAIN_AFTER);
    peer_ask(peer);
    return true;
}

/* If a line finds the rank gone, the control connection is about to tell why. */
static void give_up(struct outgoing *call)
{
    struct peer *peer = call->peer;
    uint32_t purpose = call->dial.hello.purpose;
    bool gone = false;
    if (dial_went_short(&call->dial))
        mesh_fail(peer->mesh, COVEY_ERR_SYSTEM);
    else if (finds_it_gone(&call->dial))
        gone = purpose == PURPOSE_CONTROL;
    else if (tries_again(call))
        return;
    else
        fail_unreachable(peer, &call->dial);
    if (gone && !peer->has_met)
        note_refusal(peer, &call->dial);
    end_call(peer, purpose);
    if (gone)
        peer_part(peer, peer->has_met ? FATE_DEAD : FATE_VANISHED);
    else
        peer_review_parting(peer);
}

/* A rank that has accepted the connection is there, though it may be stopped or not ready. */
static void check_progress(struct alarm *alarm)
{
    struct outgoing *call = CONTAINER(alarm, struct outgoing, overdue);
    const struct dial *dial = &call->dial;
    if (dial_met(dial, DIAL_OPENED) || dial_met(dial, DIAL_KNOCKED) || dial->put_offs)
        alarm_set(alarm, REACH_WITHIN);
    else
        give_up(call);
}

static void conclude(struct dial *dial, int socket)
{
    struct outgoing *call = CONTAINER(dial, struct outgoing, dial);
    if (socket < 0) {
        give_up(call);
        return;
    }
    call->peer->ip = dial->ip;
    peer_adopt(call->peer, dial->hello.purpose, socket);
}

covey_status peer_address(const struct peer *peer, enum purpose purpose, struct dial *dial)
{
    const struct roster *roster = &peer->mesh->roster;
    const struct trace *trace = peer->mesh->trace;
    const struct endpoint *endpoint = &roster->contacts[peer->rank].endpoint;
    dial->endpoint = peer_is_near(peer) ? endpoint_loopback(endpoint->port) : *endpoint;
    dial->hello = (struct hello){.rank = trace->rank, .size = trace->size, .purpose = purpose};
    return roster_gate_key(roster, peer->rank, dial->key);
}

static covey_status start_call(struct peer *peer, enum purpose purpose)
{
    struct outgoing *call = calloc(1, sizeof *call);
    covey_status status = call ? peer_address(peer, purpose, &call->dial) : error_no_memory();
    if (status != COVEY_OK) {
        free(call);
        return status;
    }
    struct dial *dial = &call->dial;
    /* An address that never answers would hold back the news of a death. */
    struct in6_addr ip =
        ip_is_any(&peer->ip) && purpose == PURPOSE_CONTROL ? peer->origin : peer->ip;
    if (!ip_is_any(&ip))
        dial->endpoint = (struct endpoint){dial->endpoint.port, 1, {ip}};
    dial->done = conclude;
    call->peer = peer;
    alarm_init(&call->overdue, check_progress);
    alarm_init(&call->again, dial_out);
    call->near = peer_is_near(peer);
    peer->calls[purpose] = call;
    dial_out(&call->again);
    return COVEY_OK;
}

static bool lacks(const struct peer *peer, enum purpose purpose)
{
    if (purpose == PURPOSE_CONTROL)
        return !peer->control;
    return peer->control && peer->lines[purpose].wanted && !peer->lines[purpose].open;
}

void peer_connect(struct peer *peer)
{
    if (peer->fate != FATE_HERE || peer->mesh->leaving)
        return;
    for (enum purpose purpose = 0; purpose <= PURPOSE_CONTROL; purpose++) {
        covey_status status = COVEY_OK;
        if (!lacks(peer, purpose) || peer->calls[purpose])
            continue;
        if (purpose < LINES && peer_is_braided(peer))
            line_braid(&peer->lines[purpose]);
        else
            status = start_call(peer, purpose);
        if (status != COVEY_OK)
            mesh_fail(peer->mesh, status);
    }
}

/* A broken connection alone is no death. To be refused the next one is. */
void peer_lose_control(struct peer *peer)
{
    /* Within a machine, a reset overtakes nothing that was sent before it. */
    peer->ended_in_order = peer->greeted && (peer_is_near(peer) || !peer->control->broken);
    wire_close(peer->control);
    peer->control = NULL;
    if (peer->exiting)
        peer_part(peer, FATE_LEFT);
    peer_connect(peer);
    pthread_cond_broadcast(&peer->mesh->changed);
}

void peer_describe_calls(struct text *text, const struct peer *peer)
{
    for (size_t purpose = LENGTH(peer->calls); purpose-- > 0;)
        if (peer->calls[purpose]) {
            text_add(text, "; ");
            dial_describe(text, &peer->calls[purpose]->dial);
            return;
        }
}

/* ---- Being called ---- */

static bool is_strand(uint32_t purpose)
{
    return purpose >= PURPOSE_STRANDS && purpose < PURPOSE_STRANDS + LINES;
}

static bool is_ready_for(struct peer *peer, uint32_t purpose)
{
    if (purpose == PURPOSE_DETOUR)
        return peer_welcomes_detour(peer);
    if (is_strand(purpose))
        return line_braid(&peer->lines[purpose - PURPOSE_STRANDS]) != NULL;
    bool taken = purpose < LINES ? peer->lines[purpose].open : peer->control != NULL;
    /* If only the caller has seen the old connection break, this makes it show here too. */
    if (taken && purpose == PURPOSE_CONTROL)
        peer_report(peer, FRAME_NOTICE, 0);
    return !taken && !(peer_has_knocked(peer, purpose) && peer->mesh->trace->rank < peer->rank);
}

static void judge(struct gate *gate, const struct hello *hello, struct verdict *verdict)
{
    struct mesh *mesh = CONTAINER(gate, struct mesh, gate);
    const struct trace *trace = mesh->trace;
    uint32_t purpose = hello->purpose;
    if (purpose == PURPOSE_WHY) {
        verdict->code = mesh->receptionist ? VERDICT_WELCOME : VERDICT_REFUSED;
        return;
    }
    bool known = hello->version == PROTOCOL_VERSION &&
                 (purpose <= PURPOSE_CONTROL || purpose == PURPOSE_DETOUR || is_strand(purpose)) &&
                 hello->rank >= 0 && hello->rank < trace->size && hello->rank != trace->rank;
    struct peer *peer = known ? peer_get(mesh, hello->rank) : NULL;
    if (!peer || peer->fate != FATE_HERE)
        verdict->code = VERDICT_REFUSED;
    else if (!is_ready_for(peer, purpose))
        verdict->code = VERDICT_LATER;
}

static void take(struct gate *gate, const struct hello *hello, int socket)
{
    struct mesh *mesh = CONTAINER(gate, struct mesh, gate);
    if (hello->purpose == PURPOSE_WHY) {
        mesh->receptionist(socket, gate->key);
        return;
    }
    struct peer *peer = peer_if_known(mesh, hello->rank);
    if (is_strand(hello->purpose)) {
        braid_take_call(peer->lines[hello->purpose - PURPOSE_STRANDS].braid, hello, socket);
        return;
    }
    struct in6_addr origin = tcp_peer_ip(socket);
    if (hello->purpose == PURPOSE_DETOUR)
        peer->ip = in6addr_any; /* that way is cut */
    if (endpoint_has(&mesh->roster.contacts[peer->rank].endpoint, &origin))
        peer->origin = origin;
    peer_adopt(peer, hello->purpose, socket);
}

static void starve(struct gate *gate)
{
    mesh_fail(CONTAINER(gate, struct mesh, gate), COVEY_ERR_SYSTEM);
}

const struct gatekeeper mesh_gatekeeper = {judge, take, starve};

void mesh_set_receptionist(struct mesh *mesh, mesh_receptionist *receptionist)
{
    loop_enter();
    mesh->receptionist = receptionist;
    loop_leave();
}
