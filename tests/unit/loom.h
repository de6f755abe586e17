/* Braids with no network and no service thread. Their strands act as RDMA at its worst: a write is
 * read from its source only when it is carried, which may be long after its end was closed. */
#ifndef UNIT_LOOM_H
#define UNIT_LOOM_H

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/log.h"
#include "rail/braid.h"

struct yarn {
    struct strand strand;
    struct list listed;
    struct yarn *other;
    struct buffer posted, inbox; /* the first holds postings */
    size_t carried;
    bool closed;
};

struct posting {
    const char *source; /* NULL if it was copied */
    size_t bytes;
    char copy[STRAND_GRAIN];
};

struct loom {
    struct rails rails;
    struct bell bell;
    struct braid *braid;
    struct list yarns;
};

static inline size_t yarn_write(struct strand *strand, const void *data, size_t bytes)
{
    struct posting posting = {bytes > STRAND_GRAIN ? data : NULL, min_size(bytes, 40 * KIB), {0}};
    struct buffer *posted = &CONTAINER(strand, struct yarn, strand)->posted;
    memcpy(posting.copy, data, min_size(bytes, STRAND_GRAIN));
    bool has_room = buffer_length(posted) < 40 * sizeof posting;
    return has_room && buffer_append(posted, &posting, sizeof posting) ? posting.bytes : 0;
}

static inline size_t yarn_read(struct strand *strand, void *data, size_t bytes)
{
    struct buffer *inbox = &CONTAINER(strand, struct yarn, strand)->inbox;
    char bin[KIB];
    return buffer_take(inbox, data ? data : bin, data ? bytes : min_size(bytes, sizeof bin));
}

static inline void yarn_close(struct strand *strand)
{
    CONTAINER(strand, struct yarn, strand)->closed = true;
    strand->node = NULL;
}

static inline void yarn_deliver(struct yarn *yarn, const void *data, size_t bytes)
{
    if (!yarn->closed && bytes && buffer_append(&yarn->inbox, data, bytes))
        strand_stir(&yarn->strand);
}

/* Carries one write to the other end. False if there is none. */
static inline bool yarn_carry(struct yarn *yarn)
{
    struct posting posting;
    if (!buffer_length(&yarn->posted))
        return false;
    buffer_take(&yarn->posted, &posting, sizeof posting);
    yarn_deliver(yarn->other, posting.source ? posting.source : posting.copy, posting.bytes);
    yarn->carried += posting.bytes;
    strand_stir(&yarn->strand);
    return true;
}

static inline void loom_lose_note(void *owner, const struct braid_note *note)
{
    (void)owner, (void)note;
}

static inline void loom_ignore(void *owner)
{
    (void)owner;
}

/* Neither end leads and no time runs out, so only the test makes and breaks strands. */
static inline struct loom *loom_open(void)
{
    static const struct braid_keeper keeper = {loom_lose_note, loom_ignore, loom_ignore, NULL};
    struct loom *loom = calloc(1, sizeof *loom);
    assert(loom);
    struct rails *rails = &loom->rails;
    log_set_level(LOG_OFF);
    rails->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    rails->keeper = &keeper;
    rails->bell = &loom->bell;
    rails->patience = 3600 * SECOND;
    rails->is_alerted = rails->is_chosen = true;
    list_init(&rails->braids);
    list_init(&rails->stirred);
    list_init(&rails->tended);
    list_init(&loom->yarns);
    loom->braid =
        braid_open(rails, &(struct braid_spec){.peer = "", .dial = &(struct dial){.done = NULL}});
    assert(loom->braid);
    return loom;
}

/* Gives the ply a strand of the next generation, in place of any that it has. */
static inline struct yarn *loom_thread(struct loom *loom, int number)
{
    static const struct strand_kind kind = {yarn_write, yarn_read, yarn_close};
    struct ply *ply = &loom->braid->plies[number];
    struct yarn *yarn = calloc(1, sizeof *yarn);
    assert(yarn);
    if (ply->now.strand)
        braid_drop(loom->braid, ply, clock_now());
    yarn->strand =
        (struct strand){&kind, &loom->rails.stirred, &loom->braid->stirred, 0, false, ""};
    list_append(&loom->yarns, &yarn->listed);
    ply->generation++;
    ply->name = "yarn";
    ply->pace = pace_begin(0);
    ply->now = (struct splice){.strand = &yarn->strand, .must_ask = true};
    return yarn;
}

/* What the service thread would do. */
static inline void loom_serve(struct loom *loom)
{
    rails_serve(&loom->rails, true);
    braid_tend(loom->braid, clock_now());
}

static inline void loom_close(struct loom *loom)
{
    braid_end(loom->braid);
    braid_free(loom->braid);
    ids_destroy(&loom->rails.depots);
    list_each (struct yarn, yarn, &loom->yarns, listed) {
        buffer_free(&yarn->posted);
        buffer_free(&yarn->inbox);
        free(yarn);
    }
    free(loom);
}

#endif
