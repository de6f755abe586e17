/* A braid's incoming half. Data that is next in order goes from its strand straight to the reader.
 * Other data is stored, and bytes that have come before are skipped. */
#include <string.h>

#include "rail/braid.h"

/* Less than this is acknowledged by the data that goes back, or else by the service thread. */
#define UNTOLD_BYTES (64 * KIB)
#define UNTOLD_FRAMES (SPANS_MOST / RAILS_MOST)

size_t braid_read_strand(struct braid *braid, struct splice *s, void *data, size_t bytes)
{
    size_t got = strand_is_broken(s->strand) ? 0 : s->strand->kind->read(s->strand, data, bytes);
    braid->has_heard |= got > 0;
    braid->rails->has_moved |= got > 0;
    return got;
}

static void take_state(struct braid *braid, struct splice *s)
{
    s->must_answer |= s->in.head.flags & FRAME_ASKS;
    if (s->in.head.flags & FRAME_ANSWERS) {
        if (!s->is_up)
            braid_alert(braid);
        if (s->dealt == s->acknowledged)
            s->suspense = (struct suspense){0};
        s->is_up = true;
        s->has_asked = false;
    }
    braid_bury(braid, s->in.buried);
}

static void begin_data(struct braid *braid, struct splice *s)
{
    const struct frame_head *head = &s->in.head;
    if (!head->bytes || head->bytes > 2 * STRIPE_BYTES ||
        head->position > braid->taken + WINDOW_BYTES - head->bytes) {
        strand_break(s->strand, "a frame came that had no credit");
        return;
    }
    s->data_left = head->bytes;
    s->padding_left = -(sizeof *head + head->bytes) % STRAND_GRAIN;
    s->frames_untold++;
}

static bool read_head(struct braid *braid, struct ply *ply)
{
    struct splice *s = &ply->now;
    bool is_long = s->in_have >= sizeof s->in.head;
    size_t wanted = is_long ? sizeof s->in : sizeof s->in.head;
    size_t got = braid_read_strand(braid, s, (char *)&s->in + s->in_have, wanted - s->in_have);
    if ((s->in_have += got) < wanted ||
        (!is_long && s->in.head.flags & (FRAME_IS_STATE | FRAME_IS_CARGO)))
        return got > 0;
    s->in_have = 0;
    braid_heed(braid, ply, &s->in.head);
    if (s->in.head.flags & FRAME_IS_STATE)
        take_state(braid, s);
    else if (is_long)
        s->cargo = CARGO_ANNOUNCED;
    else
        begin_data(braid, s);
    return true;
}

static struct iovec place_in_store(const struct braid *braid, uint64_t position, size_t most)
{
    size_t offset = (position - braid->origin) % WINDOW_BYTES;
    return (struct iovec){braid->store + offset, min_size(most, WINDOW_BYTES - offset)};
}

static bool read_data(struct braid *braid, struct splice *s, struct iov_cursor *sink, bool stores)
{
    uint64_t position = s->in.head.position + s->in.head.bytes - s->data_left;
    bool has;
    struct iovec place = {NULL,
                          min_size(spans_run(&braid->arrivals, position, &has), s->data_left)};
    bool is_direct = !has && position == braid->taken && sink && sink->left;
    if (is_direct) {
        place = cursor_peek(sink, place.iov_len);
    } else if (!has && stores) {
        if (braid->taken == braid->arrivals.whole && !braid->arrivals.count)
            braid->origin = braid->taken;
        place = place_in_store(braid, position, place.iov_len);
    } else if (!has) {
        strand_stir(s->strand);
        return false;
    }
    size_t got = braid_read_strand(braid, s, place.iov_base, place.iov_len);
    if (got && !has && !spans_add(&braid->arrivals, position, position + got)) {
        strand_break(s->strand, "its frames leave too many gaps");
        return false;
    }
    if (is_direct) {
        cursor_skip(sink, got);
        braid->taken += got;
    }
    s->data_left -= got;
    s->got += got;
    return got > 0;
}

static bool read_on(struct braid *braid, struct ply *ply, struct iov_cursor *sink, bool stores)
{
    struct splice *s = &ply->now;
    if (s->cargo != CARGO_NONE)
        return ply_unload(braid, ply);
    if (s->data_left)
        return read_data(braid, s, sink, stores);
    if (!s->padding_left)
        return read_head(braid, ply);
    size_t got = braid_read_strand(braid, s, NULL, s->padding_left);
    s->padding_left -= got;
    return got > 0;
}

static void take_stored(struct braid *braid, struct iov_cursor *sink)
{
    while (sink && sink->left && braid->taken < braid->arrivals.whole) {
        struct iovec from =
            place_in_store(braid, braid->taken, braid->arrivals.whole - braid->taken);
        struct iovec to = cursor_peek(sink, from.iov_len);
        memcpy(to.iov_base, from.iov_base, to.iov_len);
        cursor_skip(sink, to.iov_len);
        braid->taken += to.iov_len;
    }
}

/* Credit goes by every rail, and wants an answer: the sender may have nothing under way by which
 * to notice that one is dead. */
static void plan_states(struct braid *braid)
{
    bool gives_credit = braid->taken - braid->taken_told >= WINDOW_BYTES / 4;
    if (gives_credit) {
        braid->taken_told = braid->taken;
        braid_attend(braid);
    }
    each_ply (ply, braid) {
        struct splice *s = &ply->now;
        s->must_ask |= gives_credit;
        s->must_state |=
            splice_done(s) - s->got_told >= UNTOLD_BYTES || s->frames_untold >= UNTOLD_FRAMES;
    }
}

void braid_receive(struct braid *braid, struct iov_cursor *sink, bool stores)
{
    for (bool again = true; again;) {
        take_stored(braid, sink);
        uint64_t before = braid->arrivals.whole;
        each_ply (ply, braid) {
            if (ply->now.first_pull != ply->now.end_pull)
                ply_pull(braid, ply);
            while (ply->now.strand && read_on(braid, ply, sink, stores))
                continue;
        }
        again = sink && sink->left && braid->arrivals.whole != before;
    }
    plan_states(braid);
    if (braid->has_heard)
        braid_attend(braid);
}

size_t braid_read(struct braid *braid, const struct iovec *parts, size_t count)
{
    struct rails *rails = braid->rails;
    struct iov_cursor sink = cursor_over(parts, count);
    size_t bytes = sink.left;
    rails_enter(rails);
    rails->is_used = true;
    braid_receive(braid, &sink, false);
    if (sink.left && !braid->ended) {
        rails_poll(rails);
        braid_receive(braid, &sink, false);
        /* With nothing better to do, it clears the way for whatever is behind early data. */
        rails_serve(rails, sink.left == bytes);
        take_stored(braid, &sink);
        plan_states(braid);
    }
    braid_push(braid);
    rails_leave(rails);
    return bytes - sink.left;
}
