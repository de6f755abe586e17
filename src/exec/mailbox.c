#include "exec/mailbox.h"

#include <stdlib.h>

#include "base/error.h"
#include "exec/access.h"
#include "exec/packet.h"

covey_status mailbox_init(struct mailbox *mailbox, struct member *member, struct link *link,
                          const struct topo *topo, const struct reducer *reducer)
{
    *mailbox = (struct mailbox){.member = member, .topo = topo, .reducer = reducer};
    struct list *own[] = {&mailbox->active,    &mailbox->pending,  &mailbox->posted,
                          &mailbox->unmatched, &mailbox->landing,  &mailbox->ended,
                          &mailbox->waiting,   &mailbox->exposures};
    for (size_t i = 0; i < LENGTH(own); i++)
        list_init(own[i]);
    mailbox->peers = calloc((size_t)member->trace.size, sizeof *mailbox->peers);
    if (!mailbox->peers)
        return error_no_memory();
    for (int rank = 0; rank < member->trace.size; rank++) {
        struct correspondent *peer = &mailbox->peers[rank];
        struct list *lists[] = {
            &peer->active,    &peer->outbox,    &peer->offered,  &peer->sending, &peer->flushing,
            &peer->accepting, &peer->receiving, &peer->accesses, &peer->asking,  &peer->answers};
        for (size_t i = 0; i < LENGTH(lists); i++)
            list_init(lists[i]);
    }
    return post_open(&mailbox->post, link, member, reducer->copy);
}

void mailbox_destroy(struct mailbox *mailbox)
{
    if (!mailbox->peers)
        return;
    inbox_forget(mailbox);
    list_each (struct correspondent, peer, &mailbox->active, active)
        proxy_forget(peer);
    post_close(&mailbox->post);
    free(mailbox->peers);
    mailbox->peers = NULL;
}

/* ---- Bookkeeping ---- */

void mailbox_count_in(struct mailbox *mailbox, int rank)
{
    if (rank == ANY_PEER)
        mailbox->open_receives++;
    else if (mailbox->peers[rank].requests++ == 0)
        list_append(&mailbox->active, &mailbox->peers[rank].active);
}

void mailbox_count_out(struct mailbox *mailbox, int rank)
{
    if (rank == ANY_PEER)
        mailbox->open_receives--;
    else if (--mailbox->peers[rank].requests == 0)
        list_remove(&mailbox->peers[rank].active);
}

void mailbox_end(struct mailbox *mailbox, covey_request *request, covey_status status)
{
    if (status == COVEY_OK && request->call.source)
        *request->call.source = request->transfer.peer;
    if (status != COVEY_OK && request->call.signature.kind == CALL_RECV &&
        is_bulk(mailbox, request))
        post_invite(&mailbox->post, request->transfer.peer, POST_NO_TAG);
    access_forget(request);
    request->status = status;
    mailbox_count_out(mailbox, request->transfer.peer);
    list_remove(&request->transfer.pending);
    request_move(request, &mailbox->ended);
}

void mailbox_end_all(struct mailbox *mailbox, covey_status status)
{
    list_each (covey_request, request, &mailbox->pending, transfer.pending)
        mailbox_end(mailbox, request, status);
}

bool mailbox_advance(struct mailbox *mailbox)
{
    uint64_t moves = mailbox->post.remote.moves;
    bool moved = inbox_read_all(mailbox);
    list_each (struct correspondent, peer, &mailbox->active, active) {
        moved |= inbox_read(mailbox, (int)(peer - mailbox->peers));
        moved |= healthy(mailbox) && outbox_send(mailbox, peer);
    }
    /* An answer's last bytes may wait in a backlog, with no call to see them off. */
    if (mailbox->listens)
        remote_flush(&mailbox->post.remote);
    moved |= healthy(mailbox) && access_poll(mailbox);
    moved |= inbox_land(mailbox) || mailbox->post.remote.moves != moves;
    if (healthy(mailbox) || list_empty(&mailbox->pending))
        return moved;
    mailbox_end_all(mailbox, trace_status(&mailbox->member->trace));
    return true;
}

/* ---- Calls ---- */

void mailbox_submit(struct mailbox *mailbox, covey_request *request)
{
    const struct call *call = &request->call;
    request->transfer = (struct transfer){
        .peer = call->peer,
        .batches = {call->input, call->output, .count = SIZE_MAX, .depth = 1},
        .stall = {.signature = &call->signature, .timeout = call->timeout},
    };
    list_append(&mailbox->pending, &request->transfer.pending);
    mailbox_count_in(mailbox, call->peer);
    if (kind_is(call->signature.kind, KIND_ACCESS)) {
        access_submit(mailbox, request);
        return;
    }
    if (call->signature.kind == CALL_RECV) {
        inbox_post(mailbox, request);
        return;
    }
    request->transfer.id = mailbox->next_id++;
    list_append(&mailbox->peers[call->peer].outbox, &request->node);
    outbox_send(mailbox, &mailbox->peers[call->peer]); /* before anything is read */
}

bool mailbox_is_idle(const struct mailbox *mailbox)
{
    return list_empty(&mailbox->pending) && list_empty(&mailbox->unmatched);
}
