/* The allgather of set-up, over control connections. In round k each rank passes all that it has to
 * the rank 2^k before it, so that it takes log n rounds and no connection but the mesh's own. */
#include <stdlib.h>

#include "base/error.h"
#include "member/mesh/peer.h"

/* Set-up takes many ranks a while, and questions would only add to the work. */
#define INQUIRE_AFTER SECOND
/* During the join, a rank that does not answer may be waiting for its seat. Then the lookout is the
 * one to name the culprit, and gets this much longer for it. */
#define LOOKOUT_NAMES_WITHIN (4 * SECOND)

struct round {
    struct mesh *mesh;
    struct patience *patience;
    struct peer *to, *from;
    char *blocks;
    size_t have, bytes; /* held so far, and to be passed in this round */
    bool sent;
};

/* A failure that was found after this allgather does not end it: its finder got through, so all
 * ranks have made it, and they too are to come away with a communicator. */
static covey_status check_failure(const struct trace *trace)
{
    const struct failure *failure = trace_failure(trace);
    return failure && failure->exchanges <= trace->exchanges ? trace_status(trace) : COVEY_OK;
}

static covey_status check_presence(const struct round *round, const struct peer *peer)
{
    struct trace *trace = round->mesh->trace;
    if (!peer->dead && !peer->record.left)
        return COVEY_OK;
    if (peer->record.finder)
        return trace_spread(trace, &peer->record.found);
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "%s failed: ", round->patience->doing);
    trace_describe_rank(&text, trace, peer->rank);
    text_add(&text, peer->dead ? " has died" : " has died or given up");
    mesh_describe_refusal(&text, round->mesh, peer->rank);
    return trace_fail(trace, COVEY_ERR_PEER_LOST, cause);
}

static covey_status look_out(const struct round *round)
{
    loop_leave();
    covey_status status = patience_look_out(round->patience);
    loop_enter();
    return status == COVEY_OK ? status : trace_fail(round->mesh->trace, status, covey_last_error());
}

static covey_status check_silence(const struct round *round, int awaited)
{
    struct trace *trace = round->mesh->trace;
    int64_t grace = round->patience->lookout ? LOOKOUT_NAMES_WITHIN : 0;
    if (mesh_silence(round->mesh, awaited) - grace < round->mesh->silence)
        return COVEY_OK;
    char who[TRACE_CAUSE_MAX / 2];
    struct text text = TEXT(who);
    trace_describe_rank(&text, trace, awaited);
    patience_report_silence(round->patience->doing, who, round->mesh->silence);
    return trace_fail_for_silence(trace, awaited, covey_last_error());
}

static covey_status probe(const struct round *round, struct inquiry *inquiry, int awaited,
                          int64_t now)
{
    int64_t soon = clock_earlier(inquiry->timeout, round->mesh->silence) / 4;
    if (now - round->patience->start >= clock_earlier(INQUIRE_AFTER, soon)) {
        mesh_inquire(round->mesh, inquiry, awaited, now);
        TRY(check_silence(round, awaited));
    }
    return COVEY_OK;
}

static covey_status mind_clock(const struct round *round, struct inquiry *inquiry, int awaited)
{
    struct mesh *mesh = round->mesh;
    struct patience *patience = round->patience;
    int64_t now = clock_now();
    if (now < patience->deadline && !patience_should_warn(patience, now))
        return COVEY_OK;
    char whom[TRACE_CAUSE_MAX - 100], cause[TRACE_CAUSE_MAX];
    struct text missing = TEXT(whom), text = TEXT(cause);
    if (!mesh_describe_suspect(&missing, mesh, inquiry)) {
        trace_describe_rank(&missing, mesh->trace, awaited);
        text_add(&missing, " has not arrived, or waits for a rank that has not");
    }
    if (now < patience->deadline) {
        patience_warn(patience, whom);
        return COVEY_OK;
    }
    patience_describe_timeout(&text, patience, whom);
    return trace_fail(mesh->trace, COVEY_ERR_TIMEOUT, cause);
}

bool peer_give_from(struct peer *peer, int64_t first)
{
    size_t length = buffer_length(&peer->outbox), left = (size_t)(peer->bytes_given - first);
    if (left > length)
        return false;
    for (size_t done = length - left; done < length; done += WIRE_FRAME_MAX)
        wire_send(peer->control, FRAME_BYTES, buffer_front(&peer->outbox) + done,
                  min_size(length - done, WIRE_FRAME_MAX));
    return true;
}

/* A rank gives a peer one piece in each allgather. It has finished the last, so the peer has begun
 * that, and has all of the one before. */
static void send_blocks(struct round *round)
{
    struct peer *to = round->to;
    size_t kept = (size_t)(to->bytes_given - to->given_before);
    buffer_drop(&to->outbox, buffer_length(&to->outbox) - kept);
    if (!buffer_append(&to->outbox, round->blocks, round->bytes)) {
        mesh_fail(round->mesh, error_no_memory());
        return;
    }
    to->given_before = to->bytes_given;
    to->bytes_given += (int64_t)round->bytes;
    round->sent = peer_give_from(to, to->given_before);
}

/* Gives the rank that the round still needs, or NULL. */
static struct peer *advance(struct round *round)
{
    struct wire *wire = round->to->control;
    if (wire && round->to->greeted && !round->sent)
        send_blocks(round);
    if (!round->sent || (wire && !wire_is_flushed(wire)))
        return round->to;
    if (buffer_length(&round->from->inbox) < round->bytes)
        return round->from;
    buffer_take(&round->from->inbox, round->blocks + round->have, round->bytes);
    if (buffer_length(&round->from->inbox) == 0)
        buffer_free(&round->from->inbox);
    return NULL;
}

static covey_status run_round(struct round *round, struct inquiry *inquiry)
{
    struct mesh *mesh = round->mesh;
    for (const struct peer *awaited; (awaited = advance(round));) {
        TRY(check_failure(mesh->trace));
        TRY(check_presence(round, awaited));
        int64_t now = clock_now();
        bool probes = patience_should_probe(round->patience, now);
        if (probes)
            TRY(probe(round, inquiry, awaited->rank, now));
        TRY(mind_clock(round, inquiry, awaited->rank));
        if (probes)
            TRY(look_out(round)); /* it lets go of the lock, so a signal may have been missed */
        else
            loop_wait(&mesh->changed, patience_next(round->patience));
    }
    return COVEY_OK;
}

/* Block i of `blocks` becomes that of the rank i places after this one. */
static covey_status circulate(struct mesh *mesh, struct patience *patience, char *blocks,
                              size_t bytes)
{
    int rank = mesh->trace->rank, size = mesh->trace->size;
    struct inquiry inquiry = {.sequence = INQUIRY_SET_UP,
                              .timeout = patience->deadline - patience->start};
    for (int distance = 1; distance < size; distance *= 2) {
        struct round round = {
            .mesh = mesh,
            .patience = patience,
            .to = peer_get(mesh, (rank + size - distance) % size),
            .from = peer_get(mesh, (rank + distance) % size),
            .blocks = blocks,
            .have = (size_t)distance * bytes,
            .bytes = min_size((size_t)distance, (size_t)(size - distance)) * bytes,
        };
        TRY(round.to && round.from ? run_round(&round, &inquiry) : trace_status(mesh->trace));
    }
    return COVEY_OK;
}

covey_status mesh_allgather(struct mesh *mesh, struct patience *patience, const void *mine,
                            size_t bytes, void *all)
{
    struct trace *trace = mesh->trace;
    size_t before = (size_t)trace->rank * bytes, total = (size_t)trace->size * bytes;
    assert(bytes > 0);
    char *blocks = malloc(total);
    if (!blocks)
        return trace_fail(trace, COVEY_ERR_NO_MEMORY, "out of memory during set-up");
    memcpy(blocks, mine, bytes);
    loop_enter();
    covey_status status = circulate(mesh, patience, blocks, bytes);
    trace->exchanges += status == COVEY_OK;
    loop_leave();
    if (status == COVEY_OK) {
        memcpy((char *)all + before, blocks, total - before);
        memcpy(all, blocks + total - before, before);
    }
    free(blocks);
    return status;
}
