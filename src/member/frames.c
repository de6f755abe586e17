#include "member/frames.h"

#include "base/error.h"
#include "base/params.h"
#include "member/blame.h"

static bool is_rank(int64_t rank, int size)
{
    return rank >= 0 && rank < size;
}

#define ENDS(text) (memchr(text, '\0', sizeof(text)) != NULL)

static bool is_contact(const struct contact *contact, int size)
{
    return is_rank(contact->rank, size) && is_rank(contact->machine, size) &&
           contact->links < LINKS_END && contact->endpoint.count <= ENDPOINT_IPS &&
           ENDS(contact->host);
}

static bool is_failure(const struct failure *failure, int size)
{
    return error_is_known(failure->status) && is_rank(failure->finder, size) &&
           is_rank(failure->silent, size + 1) && is_rank(failure->absent, size + 1) &&
           ENDS(failure->cause);
}

static bool is_report(const struct report *report, int size)
{
    return (unsigned)report->suspect.suspicion < SUSPECT_END &&
           is_rank(report->suspect.rank, size) && blame_is_valid(report->suspect.holdup, size) &&
           blame_is_valid(report->holdups[HOLDUP_CALLER], size) &&
           blame_is_valid(report->holdups[HOLDUP_COLLECTIVES], size) &&
           (report->failure.status == COVEY_OK || is_failure(&report->failure, size));
}

static bool read_contacts(const struct wire_frame *frame, int size, struct contact *first)
{
    size_t count = frame->bytes / sizeof *first;
    if (count == 0 || frame->bytes % sizeof *first || (count > 1 && frame->type != FRAME_ROSTER))
        return false;
    while (count-- > 0) {
        memcpy(first, (const char *)frame->data + count * sizeof *first, sizeof *first);
        if (!is_contact(first, size))
            return false;
    }
    return true;
}

static bool read_exactly(const struct wire_frame *frame, void *out, size_t bytes)
{
    if (frame->bytes == bytes)
        memcpy(out, frame->data, bytes);
    return frame->bytes == bytes;
}

#define READ(member) read_exactly(frame, &out->member, sizeof out->member)

bool frame_read(const struct wire_frame *frame, int size, union frame *out)
{
    switch (frame->type) {
    case FRAME_ENROL:
    case FRAME_PARENT:
    case FRAME_ROSTER:
        return read_contacts(frame, size, &out->contact);
    case FRAME_ATTACHED:
    case FRAME_MET:
    case FRAME_PING:
    case FRAME_PONG:
        return frame->bytes == 0;
    case FRAME_OVERDUE:
    case FRAME_QUESTION:
    case FRAME_GREETING:
        return READ(number) && out->number >= 0;
    case FRAME_DEATH:
        return READ(number) && is_rank(out->number, size);
    case FRAME_MISSING:
        return READ(text) && ENDS(out->text);
    case FRAME_BRAID:
        return READ(note) && out->note.line < PURPOSE_CONTROL;
    case FRAME_FAILURE:
        return READ(failure) && is_failure(&out->failure, size);
    case FRAME_ANSWER:
    case FRAME_NOTICE:
        return READ(report) && is_report(&out->report, size);
    default:
        return frame->type == FRAME_BYTES || frame->type == FRAME_LETTER_PART ||
               frame->type == FRAME_LETTER;
    }
}

void contact_describe(struct text *text, const struct contact *contact)
{
    text_add(text, "rank %d (pid %d on %s)", contact->rank, contact->pid, contact->host);
}
