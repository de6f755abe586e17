/* The life of a mesh. */
#include <stdlib.h>

#include "base/error.h"
#include "member/mesh/peer.h"
#include "member/pulse.h"
#include "net/forks.h"

#define FAILED_PATIENCE (100 * MILLISECOND) /* a failed communicator owes nothing but its cause */

static struct mesh *mesh_of(const struct abroad *abroad)
{
    return CONTAINER(abroad, struct mesh, abroad);
}

static const struct trace_record *record_of(const struct abroad *abroad, int rank)
{
    static const struct trace_record blank;
    const struct peer *peer = peer_if_known(mesh_of(abroad), rank);
    return peer ? &peer->record : &blank;
}

static void describe(struct text *text, const struct abroad *abroad, int rank)
{
    contact_describe(text, &mesh_of(abroad)->roster.contacts[rank]);
}

const struct roster *mesh_roster(const struct mesh *mesh)
{
    return &mesh->roster;
}

static void note_edges(struct source *poller)
{
    bell_ring(&CONTAINER(poller, struct mesh, poller)->trace->mine->bell);
}

void mesh_arm(struct mesh *mesh)
{
    enum { AT_ONCE = 64 };
    struct epoll_event seen[AT_ONCE];
    loop_enter();
    if (!mesh->closed) {
        while (epoll_wait(mesh->poller.fd, seen, AT_ONCE, 0) == AT_ONCE)
            continue;
        loop_watch(&mesh->poller, EPOLLIN | EPOLLONESHOT);
        rails_arm(mesh->rails);
    }
    loop_leave();
}

static void close_all(struct mesh *mesh)
{
    mesh->closed = true;
    alarm_clear(&mesh->beat);
    gate_close(&mesh->gate);
    list_each (struct peer, peer, &mesh->known, listed)
        peer_disconnect(peer);
    rails_close(mesh->rails);
    if (mesh->poller.fd >= 0) {
        loop_forget(&mesh->poller);
        socket_close(mesh->poller.fd);
    }
    loop_drop();
}

static void stop_listening(struct mesh *mesh)
{
    gate_close(&mesh->gate);
    if (mesh->roster.listener.socket >= 0)
        socket_close(mesh->roster.listener.socket);
    mesh->roster.listener.socket = -1;
}

static covey_status start(struct mesh *mesh)
{
    const struct trace *trace = mesh->trace;
    unsigned char key[AUTH_BYTES];
    forks_hold();
    mesh->poller.fd = forks_track(epoll_create1(EPOLL_CLOEXEC));
    forks_release();
    if (mesh->poller.fd < 0 || !loop_watch(&mesh->poller, 0))
        return error_system("rank %d cannot watch its connections", trace->rank);
    TRY(roster_gate_key(&mesh->roster, trace->rank, key));
    TRY(gate_open(&mesh->gate, mesh->roster.listener.socket, key, &mesh_gatekeeper));
    mesh->trace->abroad = &mesh->abroad;
    for (int distance = 1; distance < trace->size; distance *= 2) {
        struct peer *peer = peer_get(mesh, (trace->rank + trace->size - distance) % trace->size);
        if (peer)
            peer_connect(peer);
    }
    return COVEY_OK;
}

covey_status mesh_open(struct trace *trace, struct roster *roster, const struct member_spec *spec,
                       struct mesh **out)
{
    struct mesh *mesh = malloc(sizeof *mesh);
    if (!mesh)
        return error_no_memory();
    *mesh = (struct mesh){.abroad = {record_of, describe, mesh_spread},
                          .trace = trace,
                          .roster = *roster,
                          .generation = forks_generation(),
                          .silence = spec->silence,
                          .gate.source.fd = -1,
                          .poller = {-1, note_edges},
                          .peers = calloc((size_t)trace->size, sizeof *mesh->peers),
                          .known = LIST_INIT(mesh->known),
                          .changed = PTHREAD_COND_INITIALIZER};
    *roster = (struct roster)ROSTER_INIT;
    mesh_init_council(mesh);
    covey_status status = mesh->peers ? mesh_find_rails(mesh, spec->params) : error_no_memory();
    loop_enter();
    if (status == COVEY_OK && (status = loop_hold()) == COVEY_OK &&
        (status = start(mesh)) != COVEY_OK)
        close_all(mesh);
    loop_leave();
    if (status == COVEY_OK)
        *out = mesh;
    else
        mesh_free(mesh);
    return status;
}

/* ---- Leaving ---- */

static size_t owed_to(const struct peer *peer, bool lines_too)
{
    if (!peer->control)
        return 0;
    size_t bytes = buffer_length(&peer->control->out) + tcp_undelivered(peer->control->source.fd);
    for (size_t i = 0; lines_too && i < LINES; i++)
        bytes += line_owed(&peer->lines[i]);
    return bytes;
}

/* Peers that take nothing for as long as the silence are lost, and owed nothing more. False if it
 * has given up. */
static bool await_delivery(struct mesh *mesh, int64_t patience)
{
    size_t least = SIZE_MAX;
    int64_t start = clock_now(), moved = 0;
    for (int64_t now = start; !mesh->closed; now = clock_now()) {
        bool owes = !mesh->has_spread;
        size_t owed = 0;
        list_each (const struct peer, peer, &mesh->known, listed)
            owed += owed_to(peer, owes);
        if (owed < least) {
            least = owed;
            moved = pulse_now();
        }
        if (owed == 0 || pulse_now() - moved >= mesh->silence ||
            now - start >= (owes ? patience : FAILED_PATIENCE))
            return owed == 0;
        loop_wait(&mesh->changed, now + MILLISECOND + (now - start) / 8);
    }
    return true;
}

/* A rank that is leaving takes no calls, so this is the last chance to find a way round a dead
 * rail. A question shows whether a control connection is on one. Gives the patience that is left.
 */
static int64_t settle_rails(struct mesh *mesh, int64_t patience)
{
    int64_t start = clock_now();
    bool has_rails = false;
    list_each (struct peer, peer, &mesh->known, listed) {
        has_rails |= peer_is_braided(peer);
        if (peer->control && peer_has_other_ways(peer))
            peer_ask(peer);
    }
    if (!has_rails || mesh->has_spread)
        return patience;
    int64_t left = await_delivery(mesh, patience) ? patience - (clock_now() - start) : 0;
    return left > FAILED_PATIENCE ? left : FAILED_PATIENCE;
}

/* The notice has each peer's service thread take what is still in the sockets. A socket that was
 * closed first would lose that to any reset. False if it has given up. */
static bool give_notice(struct mesh *mesh, int64_t patience)
{
    list_each (struct peer, peer, &mesh->known, listed) {
        peer_report(peer, FRAME_NOTICE, 0);
        for (size_t i = 0; mesh->leaving && i < LINES; i++)
            if (peer->lines[i].source.fd >= 0)
                shutdown(peer->lines[i].source.fd, SHUT_WR);
    }
    return await_delivery(mesh, patience);
}

void mesh_leave(struct mesh *mesh, int64_t patience)
{
    if (mesh->generation != forks_generation())
        return;
    loop_enter();
    if (!mesh->leaving)
        patience = settle_rails(mesh, patience);
    if (!mesh->leaving) {
        mesh->leaving = true;
        stop_listening(mesh);
        give_notice(mesh, patience);
        close_all(mesh);
    }
    loop_leave();
}

bool mesh_is_interrupted(void)
{
    return loop_is_entered() || line_is_entered();
}

void mesh_note_exit(struct mesh *mesh, int64_t patience)
{
    if (mesh_is_interrupted()) /* the peers are to see a death, and not a hang */
        return;
    loop_enter();
    if (mesh->has_waited_in_vain)
        patience = clock_earlier(patience, FAILED_PATIENCE);
    if (!mesh->leaving)
        patience = settle_rails(mesh, patience);
    if (!mesh->leaving)
        mesh->has_waited_in_vain = !give_notice(mesh, patience);
    loop_leave();
}

void mesh_halt_fabrics(void)
{
    ofi_halt();
    if (line_is_entered())
        return;
    loop_enter(); /* waits for any call that the service thread is in */
    loop_leave();
}

void mesh_free(struct mesh *mesh)
{
    if (!mesh || mesh->generation != forks_generation())
        return;
    list_each (struct peer, peer, &mesh->known, listed) {
        for (size_t i = 0; i < LINES; i++)
            buffer_free(&peer->lines[i].spill);
        buffer_free(&peer->inbox);
        buffer_free(&peer->outbox);
        buffer_free(&peer->letter);
        free(peer->refusal);
        free(peer);
    }
    rails_free(mesh->rails);
    free(mesh->cards);
    council_free(&mesh->council);
    roster_free(&mesh->roster);
    free(mesh->peers);
    free(mesh);
}
