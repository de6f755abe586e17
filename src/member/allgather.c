/* On one host, each round passes a mailbox's worth from every rank. Two mailboxes in turn need no
 * closing barrier: whoever has seen all ranks arrive at one meeting knows that they have read the
 * last. */
#include <string.h>

#include "base/error.h"
#include "member/meeting.h"
#include "member/mesh/mesh.h"

static covey_status fail_unequal(struct member *member, size_t bytes, int peer, size_t theirs)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "the calls do not match: during set-up rank %d gave %zu bytes, but rank %d %zu",
             member->trace.rank, bytes, peer, theirs);
    return trace_fail(&member->trace, COVEY_ERR_MISMATCH, cause);
}

static covey_status exchange(struct member *member, struct patience *patience, const char *mine,
                             size_t bytes, size_t offset, char *all)
{
    struct seat *seats = member->segment->seats;
    size_t length = min_size(bytes - offset, MAILBOX_BYTES), turn = member->meetings % 2;
    struct mailbox *outbox = &seats[member->trace.rank].mailboxes[turn];
    outbox->total = bytes;
    if (length)
        memcpy(outbox->bytes, mine + offset, length);
    TRY(meeting_attend(member, patience));
    for (int rank = 0; rank < member->trace.size; rank++) {
        const struct mailbox *inbox = &seats[rank].mailboxes[turn];
        if (inbox->total != bytes)
            return fail_unequal(member, bytes, rank, inbox->total);
        if (length)
            memcpy(all + (size_t)rank * bytes + offset, inbox->bytes, length);
    }
    return COVEY_OK;
}

covey_status member_allgather(struct member *member, const void *mine, size_t bytes, void *all)
{
    TRY(trace_report(&member->trace));
    struct patience patience = patience_begin(member->trace.name, "set-up", member->trace.size,
                                              member->timeout, member->warn_after);
    if (member->mesh)
        return mesh_allgather(member->mesh, &patience, mine, bytes, all) == COVEY_OK
                   ? COVEY_OK
                   : trace_report(&member->trace);
    size_t offset = 0;
    do {
        if (exchange(member, &patience, mine, bytes, offset, all) != COVEY_OK)
            return trace_report(&member->trace);
        offset += MAILBOX_BYTES;
    } while (offset < bytes);
    return COVEY_OK;
}
