/* The mesh as the host of a council. */
#include "base/error.h"
#include "member/agreement.h"
#include "member/mesh/peer.h"

static struct mesh *mesh_of(struct council *council)
{
    return CONTAINER(council, struct mesh, council);
}

static int64_t tell_time(struct council *council)
{
    (void)council;
    return pulse_now();
}

static struct acquaintance *reach(struct council *council, int rank)
{
    struct peer *peer = peer_get(mesh_of(council), rank);
    if (peer && !peer->control)
        peer_connect(peer);
    return peer ? &peer->acquaintance : NULL;
}

/* Another machine whose rank has been silent that long is taken to be cut off as a whole. */
static int64_t patience_with(struct council *council, int rank)
{
    const struct mesh *mesh = mesh_of(council);
    const struct contact *contacts = mesh->roster.contacts;
    const struct failure *failure = trace_failure(mesh->trace);
    int machine = contacts[rank].machine;
    if (failure && failure->silent && contacts[failure->silent - 1].machine == machine &&
        contacts[council->rank].machine != machine)
        rank = failure->silent - 1;
    return agreement_patience_with(mesh->trace, rank, council->patience);
}

/* A letter that cannot be written is lost with the connection, which both ends make up for. */
static void post(struct peer *peer, const struct buffer *bytes)
{
    if (!bytes)
        wire_break(peer->control);
    for (size_t done = 0, length = bytes ? buffer_length(bytes) : 0; done < length;) {
        size_t part = min_size(length - done, WIRE_FRAME_MAX);
        wire_send(peer->control, done + part < length ? FRAME_LETTER_PART : FRAME_LETTER,
                  buffer_front(bytes) + done, part);
        done += part;
    }
}

static void send_letter(struct council *council, int rank, const struct letter *letter)
{
    struct peer *peer = peer_if_known(mesh_of(council), rank);
    struct buffer bytes = {0};
    if (peer && peer->control)
        post(peer, letter_write(letter, &bytes) ? &bytes : NULL);
    buffer_free(&bytes);
    if (peer)
        peer_expect_answer(peer);
}

static void flood(struct council *council, const struct letter *letter)
{
    struct buffer bytes = {0};
    bool written = letter_write(letter, &bytes);
    list_each (struct peer, peer, &mesh_of(council)->known, listed)
        if (peer->control)
            post(peer, written ? &bytes : NULL);
    buffer_free(&bytes);
}

void mesh_follow_council(struct mesh *mesh)
{
    if (mesh->council.upshot)
        mesh_wake(mesh);
}

static void beat(struct alarm *alarm)
{
    struct mesh *mesh = CONTAINER(alarm, struct mesh, beat);
    council_think(&mesh->council);
    mesh_follow_council(mesh);
    mesh->beats = mesh->council.cast;
    if (mesh->beats)
        alarm_set(alarm, council_beat(&mesh->council));
}

void mesh_init_council(struct mesh *mesh)
{
    static const struct council_host host = {tell_time, reach, patience_with, send_letter, flood};
    council_init(&mesh->council, &host, mesh->trace->rank, mesh->trace->size);
    alarm_init(&mesh->beat, beat);
}

struct council *mesh_council_enter(struct mesh *mesh)
{
    loop_enter();
    return &mesh->council;
}

void mesh_council_leave(struct mesh *mesh)
{
    if (mesh->council.cast && !mesh->beats && !mesh->closed) {
        mesh->beats = true;
        alarm_set(&mesh->beat, council_beat(&mesh->council));
    }
    loop_leave();
}

bool peer_hear_letter(struct peer *peer, const struct wire_frame *heard)
{
    struct mesh *mesh = peer->mesh;
    struct buffer *bytes = &peer->letter;
    struct letter letter;
    covey_status status = COVEY_ERR_NO_MEMORY;
    if (!heard->bytes || buffer_length(bytes) + heard->bytes > letter_most_bytes(mesh->trace->size))
        return false;
    if (buffer_append(bytes, heard->data, heard->bytes)) {
        if (heard->type == FRAME_LETTER_PART)
            return true;
        status = letter_read(buffer_front(bytes), buffer_length(bytes), peer->rank,
                             mesh->trace->size, &letter);
    }
    buffer_free(bytes);
    if (status == COVEY_OK) {
        council_hear(&mesh->council, peer->rank, &letter);
        letter_free(&letter);
    } else if (status == COVEY_ERR_NO_MEMORY) {
        /* A letter that it has missed could make it take a voter for idle. */
        mesh_fail(mesh, error_no_memory());
        council_resign(&mesh->council);
    }
    mesh_follow_council(mesh);
    return status != COVEY_ERR_ARGUMENT;
}
