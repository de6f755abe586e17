/* Incoming cargo. A stripe counts as a whole or not at all, and one that has counted is skipped.
 *
 * The receiver reads what is lent, where the sender could have written it, because then the one who
 * must be safe from a stalled transfer is also the one who can stop it. */
#include "rail/braid.h"

static bool has_landed(const struct braid *braid, uint64_t position, size_t bytes)
{
    bool has;
    return spans_run(&braid->landings, position, &has) < bytes || has;
}

static void count(struct braid *braid, struct splice *s, uint64_t position, size_t bytes)
{
    if (!has_landed(braid, position, bytes) &&
        !spans_add(&braid->landings, position, position + bytes))
        strand_break(s->strand, "its cargo leaves too many gaps");
    s->must_state = true;
    braid->rails->has_moved = braid->has_heard = true;
}

/* ---- Lent stripes ---- */

void ply_fence(struct braid *braid, struct ply *ply)
{
    struct splice *s = &ply->now;
    for (; s->first_pull != s->end_pull; s->end_pull--)
        if (pull_at(s, s->end_pull - 1)->fetch.state == FETCH_POSTED)
            rails_renew_fetcher(braid->rails, ply->place);
}

static void post(struct braid *braid, struct ply *ply, struct pull *pull)
{
    const struct fabric_calls *calls = braid->rails->survey.fabric.calls;
    struct splice *s = &ply->now;
    struct port *port = depot_port(pull->depot, ply->place, ROLE_FETCHER, &pull->fetch.region);
    if (!port ||
        !(s->knows_lender = s->knows_lender || calls->meet(port, &s->theirs, &s->lender))) {
        strand_break(s->strand, "its NIC cannot read what the other end lends");
        return;
    }
    pull->fetch.peer = s->lender;
    calls->fetch(port, &pull->fetch);
}

void ply_pull(struct braid *braid, struct ply *ply)
{
    struct splice *s = &ply->now;
    for (unsigned number = s->first_pull; number != s->end_pull && !strand_is_broken(s->strand);
         number++) {
        struct pull *pull = pull_at(s, number);
        if (pull->fetch.state == FETCH_DUE)
            post(braid, ply, pull);
        if (pull->fetch.state == FETCH_DUE)
            return;
        if (pull->fetch.state != FETCH_DONE || number != s->first_pull)
            continue;
        if (pull->depot->memory.is_on_gpu)
            rails_note_landing(braid->rails, ply->place, pull->depot, pull->fetch.to);
        count(braid, s, pull->position, pull->fetch.bytes);
        s->first_pull++;
    }
}

static void borrow(struct braid *braid, struct ply *ply, struct depot *depot)
{
    struct splice *s = &ply->now;
    *pull_at(s, s->end_pull++) = (struct pull){{.strand = s->strand,
                                                .from = s->in.cargo.loan,
                                                .to = depot->memory.start + s->in.cargo.offset,
                                                .bytes = s->in.head.bytes},
                                               depot,
                                               s->in.head.position,
                                               s->got};
    ply_pull(braid, ply);
}

/* ---- Any stripe ---- */

/* A depot may be closed between any two pieces. */
static struct depot *destination(struct braid *braid, struct splice *s)
{
    struct depot *depot =
        s->cargo == CARGO_SKIPPED
            ? NULL
            : depot_find(braid->rails, s->in.cargo.depot, s->in.cargo.offset, s->in.head.bytes);
    if (!depot && s->cargo != CARGO_SKIPPED) {
        braid_note_mishap(braid, "data came for memory that is not registered");
        s->cargo = CARGO_SKIPPED;
    }
    return depot;
}

/* The sender may change its memory once this stripe is acknowledged. So if this is a repeat, the
 * read that the dead strand began must not land after it. */
static void fence_the_broken(struct braid *braid)
{
    each_ply (ply, braid)
        if (ply->now.strand && strand_is_broken(ply->now.strand))
            ply_fence(braid, ply);
}

static void finish(struct braid *braid, struct splice *s, bool counts)
{
    s->got += s->in.head.bytes;
    s->cargo = CARGO_NONE;
    if (counts)
        count(braid, s, s->in.head.position, s->in.head.bytes);
}

static bool begin(struct braid *braid, struct ply *ply)
{
    struct splice *s = &ply->now;
    const struct frame_head *head = &s->in.head;
    if (!head->bytes || head->bytes > FETCH_BYTES_MOST ||
        head->position > braid->landings.whole + WINDOW_BYTES) {
        strand_break(s->strand, "cargo came that had no credit");
        return false;
    }
    if (s->end_pull - s->first_pull == PULLS_MOST)
        return false;
    fence_the_broken(braid);
    s->cargo = has_landed(braid, head->position, head->bytes) ? CARGO_SKIPPED : CARGO_COMING;
    if (!(head->flags & FRAME_IS_LENT)) {
        s->data_left = head->bytes;
        return true;
    }
    struct depot *depot = destination(braid, s);
    if (depot)
        borrow(braid, ply, depot);
    finish(braid, s, !depot);
    return true;
}

static bool take_piece(struct braid *braid, struct ply *ply)
{
    struct splice *s = &ply->now;
    struct depot *depot = destination(braid, s);
    bool is_staged = depot && depot->memory.is_on_gpu;
    char *start = is_staged ? ply_stage(ply, true)
                  : depot   ? depot->memory.start + s->in.cargo.offset
                            : NULL;
    size_t got = braid_read_strand(
        braid, s, start ? start + (s->in.head.bytes - s->data_left) : NULL, s->data_left);
    if ((s->data_left -= got) > 0)
        return got > 0;
    if (is_staged && depot_write(depot, s->in.cargo.offset, start, s->in.head.bytes) != COVEY_OK)
        braid_note_mishap(braid, "%s", covey_last_error());
    finish(braid, s, true);
    return true;
}

bool ply_unload(struct braid *braid, struct ply *ply)
{
    if (strand_is_broken(ply->now.strand))
        return false;
    return ply->now.cargo == CARGO_ANNOUNCED ? begin(braid, ply) : take_piece(braid, ply);
}
