/* Keeps a braid's deadlines, on the service thread.
 *
 * No error can be relied on to tell of a dead rail: sends may succeed, fail, or be refused for
 * ever. So a rail is judged by what is acknowledged. And since a rank that is frozen or cut off as
 * a whole is not the rails' business, a wait counts only while the peer answers by another way. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "rail/braid.h"

#define PROBES_PER_PATIENCE 16
#define SOUND_AFTER 10              /* times the patience */
#define LONGEST_PAUSE (30 * SECOND) /* between two tries */
#define UNREACHABLE_AFTER (30 * SECOND)
/* A process that ends breaks its strands a moment before or after its last word. */
#define OUTLIVES_BREAK (200 * MILLISECOND)

struct visit {
    struct braid *braid;
    int64_t now, due;
    bool wants_sign; /* of life */
};

static bool is_stand_in(const struct braid *braid, const struct ply *ply)
{
    return ply == &braid->plies[STAND_IN];
}

static void come_back(struct visit *visit, int64_t at)
{
    visit->due = clock_earlier(visit->due, at);
}

/* The peer must be heard after a quarter of the patience, and again half of it later. */
static bool is_overdue(struct visit *visit, struct suspense *suspense, bool waits, int64_t patience)
{
    int64_t heard_at = visit->braid->heard_at;
    if (!waits) {
        *suspense = (struct suspense){0};
        return false;
    }
    if (!suspense->since)
        suspense->since = visit->now;
    come_back(visit, visit->now + TICK);
    visit->wants_sign |= visit->now >= suspense->since + patience / 4;
    if (!suspense->doubted_at && heard_at >= suspense->since + patience / 4)
        suspense->doubted_at = visit->now;
    return suspense->doubted_at && heard_at >= suspense->doubted_at + patience / 2;
}

static void ask_on(struct ply *ply)
{
    ply->now.must_ask |= ply->now.is_up && !ply->now.has_asked;
}

void braid_ask(struct braid *braid)
{
    rails_enter(braid->rails);
    each_ply (ply, braid)
        ask_on(ply);
    braid->rails->keeper->ask(braid->owner);
    braid_push(braid);
    braid_attend(braid);
    rails_leave(braid->rails);
}

static void probe(struct braid *braid, int64_t now)
{
    if (now - braid->probed_at < braid->rails->patience / PROBES_PER_PATIENCE)
        return;
    braid->probed_at = now;
    braid_ask(braid);
}

/* ---- Dropping ---- */

/* If the fault is at this machine's NIC, the other braids need not each run into it. */
static void announce_drop(struct braid *braid, struct ply *dropped)
{
    dropped->broke_at = 0;
    dropped->is_missed = true;
    log_line(LOG_WARN, braid->rails->voice, "%s: rail %s to %s is dropped: %s", braid->rails->who,
             dropped->name, braid->peer, dropped->cause);
    list_each (struct braid, other, &braid->rails->braids, listed)
        each_ply (ply, other)
            if (ply->name == dropped->name && ply->now.is_up) {
                ask_on(ply);
                braid_attend(other);
            }
}

void braid_note_failure(struct braid *braid, struct ply *ply, const char *fault, int64_t now)
{
    int64_t pause = braid->rails->patience / 16 << min_size(ply->failures++, 12);
    ply->retry_at = now + clock_earlier(pause, LONGEST_PAUSE);
    ply->buried = ply->generation;
    ply->tries += !ply->now.is_up;
    snprintf(ply->fault, sizeof ply->fault, "%s", fault);
    each_ply (other, braid)
        other->now.must_state = true;
    braid_call(braid);
}

/* A rail may pass short frames and no long one, as with a wrong MTU. Were its pauses not to grow,
 * it would hold up the others for good, and keep the stand-in away. */
static bool has_proved_sound(const struct braid *braid, const struct splice *s, int64_t now)
{
    return s->acknowledged + s->got_told >= STRIPE_BYTES ||
           (s->up_at && now - s->up_at >= SOUND_AFTER * braid->rails->patience);
}

void braid_drop(struct braid *braid, struct ply *ply, int64_t now)
{
    bool was_up = ply->now.is_up, is_buried = ply->now.is_buried;
    if (has_proved_sound(braid, &ply->now, now))
        ply->failures = 0;
    braid_recall(braid, ply);
    braid_note_failure(braid, ply, ply->now.strand->fault, now);
    ply_close(braid, ply);
    if (was_up && !is_stand_in(braid, ply)) {
        memcpy(ply->cause, ply->fault, sizeof ply->cause);
        ply->broke_at = now;
        if (is_buried)
            announce_drop(braid, ply);
    } else if (ply->tries == 2 && !ply->is_missed) {
        log_line(LOG_INFO, braid->rails->voice, "%s: rail %s to %s does not come up: %s",
                 braid->rails->who, ply->name, braid->peer, ply->fault);
    }
    braid_repeat(braid);
    braid->rails->has_moved = true;
}

static void greet(struct braid *braid, struct ply *ply, int64_t now)
{
    ply->now.up_at = now;
    ply->tries = 0;
    if (ply->broke_at)
        announce_drop(braid, ply);
    if (ply->is_missed)
        log_line(LOG_WARN, braid->rails->voice, "%s: rail %s to %s is taken back",
                 braid->rails->who, ply->name, braid->peer);
    ply->is_missed = false;
    braid_repeat(braid);
    braid->rails->has_moved = true;
}

/* A provider may take long to connect, above all on a crowded machine. */
static void judge_strand(struct visit *visit, struct ply *ply)
{
    struct splice *s = &ply->now;
    int64_t patience = visit->braid->rails->patience;
    if (!s->is_up)
        patience *= 2 + (int64_t)min_size(ply->tries / 2, 2);
    bool waits = !s->is_up || s->has_asked || s->must_ask || s->dealt != s->acknowledged;
    if (is_overdue(visit, &s->suspense, waits, patience)) {
        s->is_buried = true;
        strand_break(s->strand, s->is_up ? "nothing on it is acknowledged, though that rank "
                                           "answers by other ways"
                                         : "no answer");
    }
    if (strand_is_broken(s->strand))
        braid_drop(visit->braid, ply, visit->now);
    else if (s->is_up && !s->up_at)
        greet(visit->braid, ply, visit->now);
    s->must_state |= splice_done(s) != s->got_told;
}

static void tend_ply(struct visit *visit, struct ply *ply, bool is_wanted)
{
    struct braid *braid = visit->braid;
    if (ply->now.strand)
        judge_strand(visit, ply);
    if (ply->broke_at && braid->heard_at >= ply->broke_at + OUTLIVES_BREAK)
        announce_drop(braid, ply);
    if (ply->broke_at) {
        visit->wants_sign = true;
        come_back(visit, visit->now + TICK);
    }
    if (ply->now.strand || !braid->leads || !is_wanted)
        return;
    if (visit->now >= ply->retry_at)
        braid_attempt(braid, ply);
    come_back(visit, ply->now.strand ? visit->now : ply->retry_at);
}

/* ---- When no rail works ---- */

struct faults {
    char text[ERROR_MAX / 2];
};

static struct faults faults_of(struct braid *braid)
{
    struct faults faults;
    struct text text = TEXT(faults.text);
    const char *lead = " (";
    each_ply (ply, braid)
        if (ply->fault[0] && !ply_works(ply)) {
            text_add(&text, "%s%s: %s", lead, ply->name, ply->fault);
            lead = "; ";
        }
    text_add(&text, lead[0] == ';' ? ")" : "");
    return faults;
}

static void fall_back(struct braid *braid)
{
    log_line(LOG_WARN, braid->rails->voice,
             "%s falls back to TCP by any route: no rail to %s works%s", braid->rails->who,
             braid->peer, faults_of(braid).text);
}

static void give_up(struct braid *braid)
{
    error_describe("%s answers, but no rail and no new connection reaches it%s; see COVEY_IFNAME "
                   "and COVEY_PORTS",
                   braid->peer, faults_of(braid).text);
    braid->rails->keeper->fail(braid->owner, COVEY_ERR_PEER_LOST);
    braid->without_any = (struct suspense){0};
}

static void tend_whole(struct visit *visit, bool has_rail)
{
    struct braid *braid = visit->braid;
    const struct rails *rails = braid->rails;
    struct ply *stand_in = &braid->plies[STAND_IN];
    tend_ply(visit, stand_in,
             is_overdue(visit, &braid->without_rails, !has_rail && !ply_works(stand_in),
                        3 * rails->patience));
    bool falls_back = !has_rail && ply_works(stand_in), has_none = !has_rail && !falls_back;
    if (falls_back && !braid->falls_back)
        fall_back(braid);
    braid->falls_back = falls_back;
    int64_t longest = clock_earlier(rails->silence, UNREACHABLE_AFTER) + 8 * rails->patience;
    if (is_overdue(visit, &braid->without_any, has_none, longest))
        give_up(braid);
    if (has_none && !braid->leads && visit->now - braid->called_at >= rails->patience / 4) {
        braid->called_at = visit->now;
        braid_call(braid);
    }
}

int64_t braid_tend(struct braid *braid, int64_t now)
{
    struct visit visit = {braid, now, FOREVER, false};
    bool has_rail = false;
    if (braid->has_heard)
        braid->heard_at = now;
    braid->has_heard = false;
    for (struct ply *ply = braid->plies; !is_stand_in(braid, ply); ply++) {
        tend_ply(&visit, ply, braid_wants(braid, ply));
        has_rail |= ply_works(ply);
    }
    tend_whole(&visit, has_rail);
    if (visit.wants_sign)
        probe(braid, now);
    braid_push(braid);
    each_ply (ply, braid)
        if (ply->now.strand && strand_is_broken(ply->now.strand))
            come_back(&visit, now);
    if (braid->expected && braid->arrivals.whole >= braid->expected) {
        braid->expected = 0;
        braid->rails->keeper->complete(braid->owner);
    }
    return visit.due;
}
