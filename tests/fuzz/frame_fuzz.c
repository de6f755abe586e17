/* A control connection's bytes: cut into frames, checked, and put into words as a rank would. */
#include <stdlib.h>

#include "fuzz.h"
#include "member/frames.h"

#define RANKS 100

static void use(const struct wire_frame *heard)
{
    static const char by_rank[RANKS];
    char words[TRACE_CAUSE_MAX];
    struct text text = TEXT(words);
    union frame frame;
    if (!frame_read(heard, RANKS, &frame))
        return;
    if (heard->type == FRAME_ENROL || heard->type == FRAME_PARENT || heard->type == FRAME_ROSTER) {
        contact_describe(&text, &frame.contact);
        for (size_t i = 0; i < frame.contact.endpoint.count; i++)
            ip_describe(&text, &frame.contact.endpoint.ips[i], frame.contact.endpoint.port);
        assert(!by_rank[frame.contact.rank] && !by_rank[frame.contact.machine]);
    } else if (heard->type == FRAME_FAILURE) {
        assert(strlen(frame.failure.cause) < TRACE_CAUSE_MAX && !by_rank[frame.failure.finder]);
    } else if (heard->type == FRAME_ANSWER || heard->type == FRAME_NOTICE) {
        trace_describe_absence(&text, &frame.report.suspect.last);
        signature_describe(&text, &frame.report.calls[0]);
        assert(!by_rank[frame.report.suspect.rank]);
    } else if (heard->type == FRAME_DEATH) {
        assert(!by_rank[frame.number]);
    }
}

static void try_as_stream(const uint8_t *data, size_t size)
{
    struct buffer in = {0};
    struct wire_frame frame;
    enum wire_cut cut = WIRE_PART;
    for (size_t used = 0, bytes; used < size && cut != WIRE_TOO_LONG; used += bytes) {
        bytes = min_size(data[used] + 1U, size - used);
        if (!buffer_append(&in, data + used, bytes))
            break;
        while ((cut = wire_cut(&in, &frame)) == WIRE_WHOLE)
            use(&frame);
    }
    buffer_free(&in);
}

/* With each type's right length, the input gets further. */
static void try_as_frames(const uint8_t *data, size_t size)
{
    static const uint32_t lengths[FRAME_END] = {
        [FRAME_ENROL] = sizeof(struct contact),   [FRAME_ROSTER] = 2 * sizeof(struct contact),
        [FRAME_FAILURE] = sizeof(struct failure), [FRAME_ANSWER] = sizeof(struct report),
        [FRAME_DEATH] = sizeof(int64_t),          [FRAME_MISSING] = TRACE_CAUSE_MAX};
    for (uint32_t type = 0; type < FRAME_END; type++) {
        char *bytes = lengths[type] ? calloc(1, lengths[type]) : NULL;
        if (!bytes)
            continue;
        memcpy(bytes, data, min_size(size, lengths[type]));
        use(&(struct wire_frame){type, lengths[type], bytes});
        free(bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_as_stream(data, size);
    try_as_frames(data, size);
    return 0;
}
