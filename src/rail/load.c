/* Outgoing cargo. How a stripe travels is settled only when its ply gets to it, since one that is
 * sent again may take another kind. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "rail/braid.h"

#define LINE_BYTES 128 /* no stripe ends within one, as a GPU may take a line by its last word */

void braid_note_mishap(struct braid *braid, const char *format, ...)
{
    if (braid->mishap[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(braid->mishap, sizeof braid->mishap, format, arguments);
    va_end(arguments);
    braid->rails->has_moved = true;
}

char *ply_stage(struct ply *ply, bool is_incoming)
{
    if (!ply->stages && !(ply->stages = malloc(2 * FETCH_BYTES_MOST))) {
        strand_break(ply->now.strand, "out of memory");
        return NULL;
    }
    return ply->stages + (is_incoming ? FETCH_BYTES_MOST : 0);
}

/* A read takes a round trip, which is more than a short copy does. */
static bool is_worth_lending(const struct record *record)
{
    const struct cargo *cargo = &record->cargo;
    return !(cargo->to & DEPOT_TAKES_NO_LOANS) &&
           (cargo->to & DEPOT_IS_ON_GPU || cargo->from->memory.is_on_gpu ||
            record->bytes > rails_light_bytes(cargo->from->rails));
}

static bool lend(struct ply *ply, const struct cargo *cargo)
{
    struct registration *region;
    struct port *port = depot_port(cargo->from, ply->place, ROLE_TALKER, &region);
    if (!port)
        return false;
    ply->now.out.head.flags |= FRAME_IS_LENT;
    ply->now.out.cargo.loan = cargo->from->rails->survey.fabric.calls->lend(
        port, region, cargo->from->memory.start + cargo->offset);
    return true;
}

static bool stage(struct braid *braid, struct ply *ply, const struct record *record)
{
    char *copy = ply_stage(ply, false);
    if (!copy ||
        depot_read(record->cargo.from, record->cargo.offset, copy, record->bytes) == COVEY_OK)
        return copy != NULL;
    braid_note_mishap(braid, "%s", covey_last_error());
    return false;
}

static bool announce(struct braid *braid, struct ply *ply, struct record *record)
{
    struct splice *s = &ply->now;
    const struct cargo *cargo = &record->cargo;
    s->out = (struct long_head){braid_head(braid, record->end - record->bytes, record->bytes),
                                .cargo = {.depot = cargo->to, .offset = cargo->to_offset}};
    s->out.head.flags = FRAME_IS_CARGO;
    if (is_worth_lending(record) && lend(ply, cargo))
        list_remove(&record->queued);
    else if (!cargo->from->memory.is_on_gpu || stage(braid, ply, record))
        s->is_loading = true;
    else
        return false;
    s->out_left = sizeof s->out;
    return true;
}

bool ply_load(struct braid *braid, struct ply *ply, struct record *record)
{
    struct splice *s = &ply->now;
    if (!s->is_loading)
        return announce(braid, ply, record);
    const struct stretch *memory = &record->cargo.from->memory;
    const char *data = memory->is_on_gpu ? ply->stages : memory->start + record->cargo.offset;
    size_t bytes = s->strand->kind->write(s->strand, data + s->written, record->bytes - s->written);
    braid->rails->has_moved |= bytes > 0;
    if ((s->written += bytes) < record->bytes)
        return false;
    s->written = 0;
    s->is_loading = false;
    list_remove(&record->queued);
    return true;
}

static bool load_stripe(struct braid *braid, struct cargo *cargo)
{
    size_t bytes = min_size(round_up(stripe_bytes(cargo->bytes), LINE_BYTES), cargo->bytes);
    if (braid->loaded + bytes > braid->delivered + WINDOW_BYTES ||
        !braid_add_record(braid, bytes, cargo))
        return false;
    cargo->offset += bytes;
    cargo->to_offset += bytes;
    cargo->bytes -= bytes;
    return true;
}

bool braid_load(struct braid *braid, struct cargo *cargo)
{
    rails_enter(braid->rails);
    braid->rails->is_used = true;
    while (cargo->bytes && !braid->ended && load_stripe(braid, cargo))
        braid_push(braid);
    rails_leave(braid->rails);
    return !cargo->bytes;
}

struct cargo_tally braid_tally(struct braid *braid)
{
    rails_enter(braid->rails);
    struct cargo_tally tally = {braid->delivered, braid->landings.whole,
                                braid->mishap[0] ? braid->mishap : NULL};
    rails_leave(braid->rails);
    return tally;
}

/* On a fabric it fits one small message. On TCP, its copy costs less than two more system calls. */
size_t rails_light_bytes(const struct rails *rails)
{
    return rails_use_fabric(rails) ? 7 * KIB : LIGHT_BYTES_MOST;
}
