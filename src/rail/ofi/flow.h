/* A flow cuts its stream into numbered messages, which may arrive in any order. At most SLOTS are
 * unread, and the reader gives credit for more in notes.
 *
 *   small   A note and a copy of the data, sent into one of the port's posted buffers.
 *   large   Straight from the source. With the tagged protocol it too takes a posted buffer. With
 *           the other it is written into its slot of the reader's *landing*, and 32 bits of
 *           completion data tell the flow, the slot and the length.
 *
 * A landing is made when the sender first wishes for one. Until then, and for good if either end
 * cannot register its memory, all messages are small. */
#ifndef RAIL_OFI_FLOW_H
#define RAIL_OFI_FLOW_H

#include "rail/ofi/port.h"

#define SLOT_BITS 5
#define SLOTS (1U << SLOT_BITS)
#define LENGTH_BITS 11 /* of grains, in completion data */
#define LANDING_BYTES (SLOTS * LARGE_BYTES)
#define COPIES_INSTEAD "long messages are copied in small pieces instead, which is slower"

static_assert(LARGE_BYTES / STRAND_GRAIN < 1U << LENGTH_BITS, "completion data holds a length");

struct note {
    uint32_t cookie; /* the reader's, so that no message of an earlier flow passes for this one's */
    uint16_t id;
    uint16_t wishes; /* for a landing */
    uint32_t number; /* of the message, if data follows */
    uint32_t taken;  /* the number of the first message that the note's sender has yet to read */
    uint64_t has_landing, address, key;
};

struct flow {
    struct strand strand;
    struct port *port;
    struct strand_card own, theirs;
    fi_addr_t peer;
    bool may_speak, closed;
    size_t posted; /* operations, which keep it in being */
    struct list owing;

    uint32_t sent, credited;
    char *source;
    size_t source_bytes;
    struct registration *source_region;
    enum { SOURCE_UNTRIED, SOURCE_READY, SOURCE_REFUSED } source_state;
    struct note target; /* tells of the peer's landing */

    uint32_t taken, told;
    size_t offset; /* in the first unread message */
    struct arrival {
        const char *data;
        size_t bytes; /* 0 until it has come */
        struct op *op;
    } slots[SLOTS];
    char *landing;
    struct registration *landing_region;
    bool was_wished, owes_landing;
};

static inline struct flow *flow_of(struct strand *strand)
{
    return CONTAINER(strand, struct flow, strand);
}

static inline uint64_t tag_for(const struct strand_card *reader, uint32_t slot)
{
    return TAG_LARGE | ((uint64_t)(uint16_t)reader->cookie << 16 | reader->id) << SLOT_BITS | slot;
}

/* ---- flow.c ---- */

/* For a closed flow: gives back what no operation needs any more, and in the end the flow. */
void flow_release(struct flow *flow);

/* ---- flow_out.c ---- */

size_t flow_write(struct strand *strand, const void *data, size_t bytes);
/* A note with no data. False if it cannot be posted now. */
bool flow_tell(struct flow *flow);

/* ---- flow_in.c ---- */

size_t flow_read(struct strand *strand, void *data, size_t bytes);

#endif
