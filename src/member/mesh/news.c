/* What travels on control connections: failures, and questions and reports about trace records. */
#include "base/error.h"
#include "member/mesh/peer.h"

#define INBOX_MAX (1024 * MIB) /* two allgathers among the most ranks take less */

void mesh_tell_all(struct mesh *mesh, enum frame_type type, const void *data, size_t bytes)
{
    list_each (struct peer, peer, &mesh->known, listed)
        if (peer->control)
            wire_send(peer->control, type, data, bytes);
}

/* Each rank passes a failure on once, so it reaches all who are still connected at all. */
void mesh_spread(struct abroad *abroad)
{
    struct mesh *mesh = CONTAINER(abroad, struct mesh, abroad);
    loop_enter();
    if (!mesh->has_spread)
        mesh_tell_all(mesh, FRAME_FAILURE, trace_failure(mesh->trace), sizeof(struct failure));
    mesh->has_spread = true;
    pthread_cond_broadcast(&mesh->changed);
    loop_leave();
}

static void send_question(struct peer *peer)
{
    int64_t sequence = (int64_t)peer->mesh->inquiry.sequence;
    wire_send(peer->control, FRAME_QUESTION, &sequence, sizeof sequence);
}

void peer_ask(struct peer *peer)
{
    if (peer->asked_at || peer->fate != FATE_HERE || peer->mesh->leaving)
        return;
    peer->asked_at = clock_now();
    peer->silent_since = pulse_now();
    if (peer->control)
        send_question(peer);
    peer_connect(peer);
    peer_expect_answer(peer);
}

void peer_greet(struct peer *peer)
{
    struct mesh *mesh = peer->mesh;
    peer->greeted = peer->ended_in_order = false;
    buffer_free(&peer->letter);
    council_greet(&mesh->council, peer->rank); /* first, so that the greeting vouches for it */
    mesh_follow_council(mesh);
    if (mesh->has_spread)
        wire_send(peer->control, FRAME_FAILURE, trace_failure(mesh->trace), sizeof(struct failure));
    if (mesh->leaving || mesh->trace->mine->exiting)
        peer_report(peer, FRAME_NOTICE, 0);
    wire_send(peer->control, FRAME_GREETING, &peer->bytes_taken, sizeof peer->bytes_taken);
    if (peer->asked_at)
        send_question(peer);
}

/* ---- Reports ---- */

void peer_report(struct peer *peer, enum frame_type type, uint64_t asked_about)
{
    const struct mesh *mesh = peer->mesh;
    const struct trace_record *mine = mesh->trace->mine;
    const struct failure *failure = trace_failure(mesh->trace);
    if (!peer->control)
        return;
    struct report report = {
        .flags = (mesh->leaving ? REPORT_LEFT : 0) | (mine->exiting ? REPORT_EXITING : 0),
        .finished = mine->history.finished,
        .asked_about = asked_about,
    };
    report.sent = peer->lines[PURPOSE_COLLECTIVES].sent; /* after `finished`, so it covers that */
    report.mailed = peer->lines[PURPOSE_MESSAGES].sent;
    if (asked_about > report.finished)
        report.suspect = mesh_suspect(mesh, asked_about);
    for (size_t i = 0; i < HOLDUPS; i++)
        report.holdups[i] = mine->holdups[i];
    if (failure)
        report.failure = *failure;
    uint64_t entered = mine->history.entered;
    for (uint64_t back = 0; back < min_size(entered, HISTORY_LENGTH); back++)
        history_find(&mine->history, entered - back, &report.calls[HISTORY_LENGTH - 1 - back]);
    wire_send(peer->control, type, &report, sizeof report);
}

static void copy_report(struct peer *peer, const struct report *report)
{
    struct trace_record *record = &peer->record;
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        if (report->calls[i].sequence > record->history.entered)
            history_enter(&record->history, &report->calls[i]);
    for (size_t i = 0; i < HOLDUPS; i++)
        record->holdups[i] = report->holdups[i];
    peer->sent_here = report->sent;
    peer->mailed_here = report->mailed;
    history_finish(&record->history, report->finished);
    if (report->failure.status != COVEY_OK && !record->finder) {
        record->found = report->failure;
        record->finder = 1;
    }
}

/* A rank that goes says so, or falls silent, before its lines end. So a line that had ended when a
 * question was asked, and still gets an answer, was cut on the way, and its bytes are lost. */
static void check_lines(struct peer *peer, int64_t asked_at)
{
    for (size_t i = 0; i < LINES; i++) {
        int64_t broken_at = peer->lines[i].broken_at;
        if (broken_at && broken_at < asked_at)
            mesh_fail(peer->mesh, error_set(COVEY_ERR_PEER_LOST,
                                            "its connection to rank %d has been reset, although "
                                            "that rank lives",
                                            peer->rank));
    }
}

static void take_report(struct peer *peer, enum frame_type type, const struct report *report)
{
    copy_report(peer, report);
    if (type == FRAME_ANSWER) {
        peer->heard_at = peer->asked_at;
        peer->asked_at = 0;
        peer->asked_about = report->asked_about;
        peer->suspect = report->suspect;
    }
    if (report->flags & REPORT_LEFT) {
        peer->ended_in_order = true;
        peer_part(peer, FATE_LEFT);
    } else if (report->flags & REPORT_EXITING) {
        peer->exiting = true;
        tcp_acknowledge(peer->control->source.fd);
        for (size_t i = 0; i < LINES; i++)
            line_drain(&peer->lines[i]);
    } else if (type == FRAME_ANSWER) {
        check_lines(peer, peer->heard_at);
    }
}

/* ---- Hearing ---- */

static void take_bytes(struct peer *peer, const struct wire_frame *heard)
{
    if (buffer_length(&peer->inbox) > INBOX_MAX ||
        !buffer_append(&peer->inbox, heard->data, heard->bytes))
        mesh_fail(peer->mesh, error_no_memory());
    peer->bytes_taken += heard->bytes;
    pthread_cond_broadcast(&peer->mesh->changed);
}

/* It makes up for what an earlier connection has lost. */
static bool take_greeting(struct peer *peer, int64_t bytes_taken)
{
    peer->greeted = true;
    pthread_cond_broadcast(&peer->mesh->changed);
    return peer_give_from(peer, bytes_taken);
}

static void take_death(struct mesh *mesh, int rank)
{
    struct peer *dead = rank == mesh->trace->rank ? NULL : peer_get(mesh, rank);
    if (dead)
        peer_hear_of_death(dead);
}

static void take_note(struct peer *peer, const struct line_note *note)
{
    struct braid *braid = line_braid(&peer->lines[note->line]);
    if (braid)
        braid_hear(braid, &note->note);
}

/* False if the frame has no business here. */
static bool obey(struct peer *peer, const struct wire_frame *heard)
{
    struct mesh *mesh = peer->mesh;
    union frame frame;
    if (!frame_read(heard, mesh->trace->size, &frame))
        return false;
    if (heard->type == FRAME_LETTER || heard->type == FRAME_LETTER_PART)
        return peer_hear_letter(peer, heard);
    if (heard->type == FRAME_BYTES)
        take_bytes(peer, heard);
    else if (heard->type == FRAME_QUESTION)
        peer_report(peer, FRAME_ANSWER, (uint64_t)frame.number);
    else if (heard->type == FRAME_ANSWER || heard->type == FRAME_NOTICE)
        take_report(peer, (enum frame_type)heard->type, &frame.report);
    else if (heard->type == FRAME_FAILURE)
        trace_spread(mesh->trace, &frame.failure);
    else if (heard->type == FRAME_DEATH)
        take_death(mesh, (int)frame.number);
    else if (heard->type == FRAME_GREETING)
        return take_greeting(peer, frame.number);
    else if (heard->type == FRAME_BRAID)
        take_note(peer, &frame.note);
    else
        return false;
    return true;
}

void peer_hear(struct wire *wire, const struct wire_frame *heard)
{
    struct peer *peer = wire->owner;
    if (!heard) {
        peer_lose_control(peer);
        return;
    }
    peer->has_met = true;
    peer_note_life(peer);
    peer_note_contact(peer, heard->type == FRAME_ANSWER);
    if (!obey(peer, heard))
        mesh_fail(peer->mesh, error_set(COVEY_ERR_SYSTEM,
                                        "rank %d sent it a frame that makes no sense (type %u, %u "
                                        "bytes)",
                                        peer->rank, heard->type, heard->bytes));
    else if (peer_is_out_of_reach(peer))
        peer_ask(peer);
}
