/* A braid's outgoing half: frames are cut, dealt to plies, pushed, and kept until acknowledged. */
#include <string.h>

#include "rail/braid.h"

#define SHORT_BYTES (16 * KIB) /* shorter frames take the rails in turn */

static size_t frame_bytes(size_t data_bytes)
{
    return round_up(sizeof(struct frame_head) + data_bytes, STRAND_GRAIN);
}

/* Cargo takes a grain too, which keeps the records of the ring apart. */
static size_t room_of(const struct record *record)
{
    return record->cargo.from ? STRAND_GRAIN : frame_bytes(record->bytes);
}

static size_t backlog_of(const struct ply *ply)
{
    return ply->now.dealt - ply->now.acknowledged;
}

/* ---- Dealing ---- */

/* NULL if none works. A short frame skips a rail on which it would wait behind a stripe. */
static struct ply *choose(struct braid *braid, size_t bytes)
{
    struct ply *best = NULL;
    double soonest = 0;
    for (unsigned i = 1; i <= RAILS_MOST; i++) {
        struct ply *ply = &braid->plies[(braid->turn + i) % RAILS_MOST];
        if (!ply_works(ply))
            continue;
        if (bytes < SHORT_BYTES && backlog_of(ply) < STRIPE_BYTES / 2)
            return ply;
        double time = pace_time_for(&ply->pace, backlog_of(ply) + bytes);
        if (!best || time < soonest) {
            best = ply;
            soonest = time;
        }
    }
    return best || !ply_works(&braid->plies[STAND_IN]) ? best : &braid->plies[STAND_IN];
}

static void deal(struct braid *braid, struct record *record, struct ply *chosen)
{
    if (record->bytes >= SHORT_BYTES)
        each_ply (ply, braid)
            pace_note_choice(&ply->pace, ply == chosen, record->bytes);
    if (!backlog_of(chosen))
        pace_note(&chosen->pace, 0, 0, clock_now());
    braid->turn = (unsigned)(chosen - braid->plies);
    record->ply = chosen;
    record->mark = chosen->now.dealt += record->bytes;
    if (record->cargo.from)
        chosen->now.cargo_mark = record->mark;
    list_append(&chosen->queue, &record->queued);
}

void braid_recall(struct braid *braid, struct ply *ply)
{
    for (uint64_t number = braid->oldest; number < braid->newest; number++) {
        struct record *record = record_at(braid, number);
        if (record->ply != ply || record->is_acknowledged)
            continue;
        list_remove(&record->queued);
        record->ply = NULL;
        record->is_repeat = true;
    }
    list_init(&ply->queue);
}

void braid_repeat(struct braid *braid)
{
    for (uint64_t number = braid->oldest; number < braid->newest; number++) {
        struct record *record = record_at(braid, number);
        struct ply *ply = record->ply ? NULL : choose(braid, record->bytes);
        if (ply)
            deal(braid, record, ply);
    }
}

/* ---- Pushing ---- */

struct frame_head braid_head(const struct braid *braid, uint64_t position, size_t bytes)
{
    return (struct frame_head){position, braid->arrivals.whole, braid->taken, (uint32_t)bytes, 0};
}

static void make_state(struct braid *braid, struct splice *s)
{
    s->out.head = braid_head(braid, splice_done(s), 0);
    s->out.head.flags =
        FRAME_IS_STATE | (s->must_ask ? FRAME_ASKS : 0) | (s->must_answer ? FRAME_ANSWERS : 0);
    for (size_t i = 0; i < BRAID_PLIES; i++)
        s->out.buried[i] = braid->plies[i].buried;
    s->out_left = sizeof s->out;
    s->has_asked |= s->must_ask;
    s->must_state = s->must_ask = s->must_answer = false;
    s->got_told = s->out.head.position;
    s->frames_untold = 0;
}

/* False once the strand takes no more, or there is no more. */
static bool push_frame(struct braid *braid, struct ply *ply)
{
    struct splice *s = &ply->now;
    struct strand *strand = s->strand;
    if (!s->out_left && !s->written && !s->is_loading &&
        (s->must_state || s->must_ask || s->must_answer))
        make_state(braid, s);
    strand->has_more = s->out_left && s->is_loading;
    if (s->out_left) {
        s->out_left -=
            strand->kind->write(strand, (char *)(&s->out + 1) - s->out_left, s->out_left);
        return !s->out_left;
    }
    if (list_empty(&ply->queue))
        return false;
    struct record *record = CONTAINER(ply->queue.next, struct record, queued);
    if (record->cargo.from)
        return ply_load(braid, ply, record);
    size_t left = frame_bytes(record->bytes) - s->written;
    size_t bytes = strand->kind->write(strand, braid->source + record->offset + s->written, left);
    braid->rails->has_moved |= bytes > 0;
    s->written = bytes < left ? s->written + bytes : 0;
    if (bytes == left)
        list_remove(&record->queued);
    return bytes == left;
}

void braid_push(struct braid *braid)
{
    each_ply (ply, braid) {
        const struct strand *strand = ply->now.strand;
        while (strand && !strand_is_broken(strand) && push_frame(braid, ply))
            continue;
        if (!strand)
            continue;
        if (strand_is_broken(strand))
            braid_alert(braid);
        braid->rails->has_moved |= ply->now.was_unfinished && !strand->unfinished;
        ply->now.was_unfinished = strand->unfinished;
    }
}

/* ---- Acknowledgements ---- */

static void acknowledge(struct ply *ply, uint64_t bytes)
{
    struct splice *s = &ply->now;
    if (bytes <= s->acknowledged)
        return;
    pace_note(&ply->pace, bytes - s->acknowledged, backlog_of(ply), clock_now());
    s->acknowledged = bytes;
    s->suspense = (struct suspense){0};
}

/* That a repeat has arrived does not tell by which way, so its strand may still be reading it. And
 * the stream tells nothing of the cargo before it. */
static void review_records(struct braid *braid)
{
    for (uint64_t number = braid->oldest; number < braid->newest; number++) {
        struct record *record = record_at(braid, number);
        if (!record->is_acknowledged && record->ply && list_empty(&record->queued)) {
            const struct splice *s = &record->ply->now;
            if (!record->is_repeat && s->acknowledged >= s->cargo_mark && !record->cargo.from &&
                record->end <= braid->seen_arrived)
                acknowledge(record->ply, record->mark);
            record->is_acknowledged = s->acknowledged >= record->mark;
        }
        if (record->is_acknowledged && number == braid->oldest) {
            *(record->cargo.from ? &braid->delivered : &braid->freed) = record->end;
            braid->rails->has_moved |= record->cargo.from != NULL;
            braid->oldest++;
        }
    }
}

void braid_heed(struct braid *braid, struct ply *ply, const struct frame_head *head)
{
    bool is_state = head->flags & FRAME_IS_STATE;
    if (head->arrived > braid->written || head->taken > head->arrived ||
        (is_state && head->position > ply->now.dealt)) {
        strand_break(ply->now.strand, "it acknowledges what was never sent");
        return;
    }
    braid->seen_taken = max_size(braid->seen_taken, head->taken);
    if (is_state)
        acknowledge(ply, head->position);
    if (is_state || head->arrived > braid->seen_arrived) {
        braid->seen_arrived = max_size(braid->seen_arrived, head->arrived);
        review_records(braid);
    }
}

/* ---- Writing ---- */

/* Where a frame of that length fits in the source, or SIZE_MAX. Light traffic keeps to its start.
 */
static size_t find_room(struct braid *braid, size_t bytes)
{
    if (braid->oldest == braid->newest)
        return 0;
    const struct record *last = record_at(braid, braid->newest - 1);
    size_t first = record_at(braid, braid->oldest)->offset;
    size_t end = last->offset + room_of(last);
    if (braid->newest - braid->oldest == SPANS_MOST)
        return SIZE_MAX;
    if (end + bytes <= (end > first ? WINDOW_BYTES : first))
        return end;
    return end > first && bytes <= first ? 0 : SIZE_MAX;
}

struct record *braid_add_record(struct braid *braid, size_t bytes, const struct cargo *cargo)
{
    struct record fresh = {.bytes = (uint32_t)bytes, .cargo = cargo ? *cargo : (struct cargo){0}};
    size_t offset = find_room(braid, room_of(&fresh));
    struct ply *ply = offset != SIZE_MAX ? choose(braid, bytes) : NULL;
    if (!ply)
        return NULL;
    fresh.offset = (uint32_t)offset;
    fresh.end = *(cargo ? &braid->loaded : &braid->written) += bytes;
    struct record *record = record_at(braid, braid->newest++);
    *record = fresh;
    deal(braid, record, ply);
    braid_attend(braid);
    return record;
}

static bool write_frame(struct braid *braid, struct iov_cursor *data)
{
    size_t bytes = stripe_bytes(data->left);
    struct frame_head head = braid_head(braid, braid->written, bytes);
    bool has_credit = braid->written + bytes <= braid->seen_taken + WINDOW_BYTES;
    const struct record *record = has_credit ? braid_add_record(braid, bytes, NULL) : NULL;
    if (!record)
        return false;
    char *to = mempcpy(braid->source + record->offset, &head, sizeof head);
    for (size_t left = bytes; left;) {
        struct iovec piece = cursor_peek(data, left);
        to = mempcpy(to, piece.iov_base, piece.iov_len);
        cursor_skip(data, piece.iov_len);
        left -= piece.iov_len;
    }
    braid_push(braid);
    return true;
}

size_t braid_write(struct braid *braid, const struct iovec *parts, size_t count)
{
    struct iov_cursor data = cursor_over(parts, count);
    size_t bytes = data.left;
    rails_enter(braid->rails);
    braid->rails->is_used = true;
    for (bool has_polled = false; data.left && !braid->ended;) {
        if (write_frame(braid, &data))
            continue;
        if (has_polled)
            break;
        rails_poll(braid->rails);
        rails_serve(braid->rails, true);
        has_polled = true;
    }
    rails_leave(braid->rails);
    return bytes - data.left;
}

static bool is_flushed(struct braid *braid)
{
    if (braid->ended || braid->oldest == braid->newest)
        return true;
    each_ply (ply, braid)
        if (!list_empty(&ply->queue) || (ply->now.strand && ply->now.strand->unfinished))
            return false;
    return true;
}

bool braid_flush(struct braid *braid)
{
    rails_enter(braid->rails);
    if (!is_flushed(braid)) {
        braid->rails->is_used = true;
        rails_poll(braid->rails);
        rails_serve(braid->rails, false);
    }
    bool flushed = is_flushed(braid);
    rails_leave(braid->rails);
    return flushed;
}
