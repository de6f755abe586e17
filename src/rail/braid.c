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
        ply->generation = ply->buried = FIRST_GENERATION;
    }
    rails_enter(rails);
    list_append(&rails->braids, &braid->listed);
    braid_alert(braid);
    rails_leave(rails);
    return braid;
}

void braid_end(struct braid *braid)
{
    rails_enter(braid->rails);
    if (!braid->ended) {
        rails_poll(braid->rails);
        braid_receive(braid, NULL, true);
        each_ply (ply, braid) {
            if (ply->now.strand)
                ply->now.strand->kind->close(ply->now.strand);
            ply->now = (struct splice){0};
        }
    }
    braid->ended = true;
    list_remove(&braid->stirred);
    list_remove(&braid->tended);
    rails_leave(braid->rails);
}

void braid_free(struct braid *braid)
{
    pages_give(braid->source, 2 * WINDOW_BYTES);
    free(braid);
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
    size_t bytes = braid->ended ? 0 : braid->written - braid->freed;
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
