/* A strand is one ordered stream of bytes each way, between two ranks and over one rail: a TCP
 * connection, or messages of a libfabric endpoint. It never blocks, and promises nothing once its
 * rail has failed. After it is closed, nothing that was sent on it lands in memory that is in use.
 *
 * A write from the strand's *source* is a multiple of the grain, and stays unchanged there until
 * the other end has read it or has closed its side. Any other is copied at once, and is read in the
 * order of its addresses. */
#ifndef RAIL_STRAND_H
#define RAIL_STRAND_H

#include "base/list.h"

#define STRAND_GRAIN 64
#define STRAND_NAME_MAX 64

struct strand;

struct strand_kind {
    /* Both give the bytes that they moved. To read into NULL is to skip. */
    size_t (*write)(struct strand *strand, const void *data, size_t bytes);
    size_t (*read)(struct strand *strand, void *data, size_t bytes);
    /* Needs the loop's lock. The strand is not to be used again. */
    void (*close)(struct strand *strand);
};

struct strand {
    const struct strand_kind *kind;
    struct list *stirred, *node; /* its owner's: the node joins the list when there is news */
    unsigned unfinished;         /* writes that may still need this process to make progress */
    bool has_more;   /* its owner's: another write follows at once, for which this may wait */
    char fault[160]; /* why it is broken, or "" */
};

/* What one end of a libfabric strand tells the other. */
struct strand_card {
    uint32_t cookie, small_bytes, large_bytes;
    uint16_t id, name_bytes;
    unsigned char name[STRAND_NAME_MAX];
};

static inline void strand_stir(struct strand *strand)
{
    if (strand->node && list_empty(strand->node))
        list_append(strand->stirred, strand->node);
}

/* The first cause is kept. */
void strand_break(struct strand *strand, const char *format, ...) PRINTF(2, 3);

static inline bool strand_is_broken(const struct strand *strand)
{
    return strand->fault[0] != '\0';
}

#endif
