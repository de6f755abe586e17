/* A braid's life. */
#include "rail/braid.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rail/pages.h"

#define FIRST_GENERATION (UINT16_MAX - 1) /* so that the first drop shows that they wrap safely */

struct braid *braid_open(struct rails *rails, const struct braid_spec *spec)
{
    struct braid *braid = calloc(1, sizeof *braid);
    if (!braid || !(braid->source = pages_take(2 * WINDOW_BYTES))) {
        free(braid);
        return NULL;
    }
    braid->rails = rails;
    braid->store = braid->source + WINDOW_BYTES;
    braid->owner = spec->owner;
    braid->leads = spec->leads;
    braid->near = spec->near;
    braid->card = spec->card;
    braid->endpoint = spec->dial->endpoint;
    braid->hello = spec->dial->hello;
    memcpy(braid->key, spec->dial->key, sizeof braid->key);
    snprintf(braid->peer, sizeof braid->peer, "%s", spec->peer);
    list_init(&braid->stirred);
    list_init(&braid->tended);
    each_ply (ply, braid) {
        list_init(&ply->queue);
        ply->place = -1;
        ply->generation = ply->buried = FIRST_GENERATION;
    }
    rails_enter(rails);
    list_append(&rails->braids, &braid->listed);
    braid_alert(braid);
    rails_leave(rails);
    return braid;
}

void ply_close(struct braid *braid, struct ply *ply)
{
    struct strand *strand = ply->now.strand;
    if (!strand)
        return;
    ply_fence(braid, ply);
    braid->is_exposed |= strand->unfinished > 0;
    ply->now = (struct splice){0};
    strand->kind->close(strand);
}

void braid_end(struct braid *braid)
{
    rails_enter(braid->rails);
    if (!braid->ended) {
        rails_poll(braid->rails);
        braid_receive(braid, NULL, true);
        each_ply (ply, braid)
            ply_close(braid, ply);
    }
    braid->ended = true;
    list_remove(&braid->stirred);
    list_remove(&braid->tended);
    rails_leave(braid->rails);
}

void braid_free(struct braid *braid)
{
    each_ply (ply, braid)
        free(ply->stages);
    pages_give(braid->source, 2 * WINDOW_BYTES);
    free(braid);
}

void braid_close(struct braid *braid)
{
    struct rails *rails = braid->rails;
    rails_enter(rails);
    braid_end(braid);
    if (!braid->is_exposed) {
        list_remove(&braid->listed);
        braid_free(braid);
    }
    rails_leave(rails);
}

int64_t braid_unanswered_for(struct braid *braid)
{
    rails_enter(braid->rails);
    int64_t now = clock_now(), since = braid->without_any.since ? braid->without_any.since : now;
    each_ply (ply, braid)
        if (ply->now.is_up && ply->now.suspense.since)
            since = clock_earlier(since, ply->now.suspense.since);
    int64_t heard_at = braid_heard_at(braid);
    rails_leave(braid->rails);
    return clock_earlier(now - since, now - heard_at);
}

int64_t braid_heard_at(struct braid *braid)
{
    rails_enter(braid->rails);
    int64_t at = braid->has_heard ? clock_now() : braid->heard_at;
    rails_leave(braid->rails);
    return at;
}

void braid_note_life(struct braid *braid)
{
    rails_enter(braid->rails);
    braid->heard_at = clock_now();
    rails_leave(braid->rails);
}

void braid_expect(struct braid *braid, uint64_t bytes)
{
    rails_enter(braid->rails);
    braid->expected = bytes;
    braid_attend(braid);
    rails_leave(braid->rails);
}

size_t braid_owed(struct braid *braid)
{
    rails_enter(braid->rails);
    size_t bytes =
        braid->ended ? 0 : braid->written - braid->freed + braid->loaded - braid->delivered;
    rails_leave(braid->rails);
    return bytes;
}

uint64_t braid_arrived(struct braid *braid)
{
    rails_enter(braid->rails);
    uint64_t bytes = braid->arrivals.whole;
    rails_leave(braid->rails);
    return bytes;
}

void braid_gauge(struct braid *braid, struct rail_gauge out[RAILS_MOST])
{
    rails_enter(braid->rails);
    for (size_t i = 0; i < RAILS_MOST; i++) {
        const struct ply *ply = &braid->plies[i];
        bool is_measured = ply_works(ply) && ply->now.acknowledged >= 2 * STRIPE_BYTES;
        out[i] = (struct rail_gauge){
            braid->ended ? NULL : ply->name,
            is_measured ? (uint64_t)(ply->pace.bytes * SECOND / ply->pace.nanoseconds) : 0,
            ply->is_missed && !ply_works(ply)};
    }
    rails_leave(braid->rails);
}
