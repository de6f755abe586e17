/* A braid's bytes under seeded orders of delivery and failure, and the parts that it is made of. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "loom.h"
#include "rail/ids.h"
#include "support/dice.h"

#define PLIES 3
#define PERIOD 1000003 /* of the stream's bytes; a prime, so that no lap of a ring repeats them */
#define LONGEST (600 * KIB)

static char pattern[PERIOD + LONGEST];

struct end {
    struct loom *loom;
    uint64_t written, read;
    struct yarn *yarns[PLIES];
};

struct pair {
    struct end ends[2];
    uint64_t dice;
    unsigned late; /* writes that were carried after their end was closed */
};

static void join(struct pair *pair, int ply)
{
    struct yarn *a = pair->ends[0].yarns[ply] = loom_thread(pair->ends[0].loom, ply);
    struct yarn *b = pair->ends[1].yarns[ply] = loom_thread(pair->ends[1].loom, ply);
    a->other = b;
    b->other = a;
}

static struct pair pair_open(uint64_t seed)
{
    struct pair pair = {{{.loom = loom_open()}, {.loom = loom_open()}}, seed, 0};
    for (int ply = 0; ply < PLIES; ply++)
        join(&pair, ply);
    return pair;
}

static void pair_close(struct pair *pair)
{
    loom_close(pair->ends[0].loom);
    loom_close(pair->ends[1].loom);
}

static void write_some(struct end *end, size_t bytes)
{
    char *start = pattern + end->written % PERIOD;
    struct iovec parts[] = {{start, bytes / 3}, {start + bytes / 3, bytes - bytes / 3}};
    end->written += braid_write(end->loom->braid, parts, LENGTH(parts));
}

static void read_some(struct end *end, size_t bytes)
{
    static char got[LONGEST];
    struct iovec parts[] = {{got, bytes / 2}, {got + bytes / 2, bytes - bytes / 2}};
    bytes = braid_read(end->loom->braid, parts, LENGTH(parts));
    assert_int_equal(memcmp(got, pattern + end->read % PERIOD, bytes), 0);
    end->read += bytes;
}

static bool is_settled(struct pair *pair)
{
    return pair->ends[0].read == pair->ends[1].written && !braid_owed(pair->ends[0].loom->braid) &&
           pair->ends[1].read == pair->ends[0].written && !braid_owed(pair->ends[1].loom->braid);
}

static void carry_and_serve(struct pair *pair)
{
    for (struct end *end = pair->ends; end < pair->ends + 2; end++) {
        list_each (struct yarn, yarn, &end->loom->yarns, listed)
            while (yarn_carry(yarn))
                continue;
        read_some(end, LONGEST);
        loom_serve(end->loom);
    }
}

static void settle(struct pair *pair)
{
    int rounds = 0;
    for (; rounds < 4 || !is_settled(pair); rounds++) {
        assert_in_range(rounds, 0, 1000);
        carry_and_serve(pair);
    }
}

static void act(struct pair *pair, int shortness)
{
    struct end *end = &pair->ends[dice_roll(&pair->dice, 2)];
    int deed = dice_roll(&pair->dice, 1000), ply = dice_roll(&pair->dice, PLIES);
    size_t bytes = 1 + (size_t)dice_roll(&pair->dice, LONGEST >> dice_roll(&pair->dice, shortness));
    struct yarn *yarn = end->yarns[ply];
    if (deed < 150) {
        write_some(end, bytes);
    } else if (deed < 300) {
        read_some(end, bytes);
    } else if (deed < 400) {
        loom_serve(end->loom);
    } else if (deed < 403) {
        strand_break(&yarn->strand, "the test says so");
    } else if (deed < 420 && yarn->closed && yarn->other->closed) {
        join(pair, ply);
    } else if (ply > 0 || deed < 500 || yarn->closed) { /* the first ply is slow */
        pair->late += yarn_carry(yarn) && yarn->closed && !yarn->other->closed;
    }
}

static void every_byte_comes_once_and_in_order_whatever_fails(void **state)
{
    (void)state;
    unsigned late = 0;
    uint64_t read = 0;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct pair pair = pair_open(seed);
        for (int step = 0; step < 8000; step++)
            act(&pair, seed % 2 ? 19 : 8);
        for (int ply = 0; ply < PLIES; ply++)
            join(&pair, ply);
        settle(&pair);
        late += pair.late;
        read += pair.ends[0].read;
        pair_close(&pair);
    }
    assert_true(late > 100 && read > 24 * 2 * WINDOW_BYTES);
}

static struct depot *open_depot(struct end *end, char *memory, size_t bytes, unsigned uses)
{
    struct depot *depot;
    assert_int_equal(depot_open(&end->loom->rails,
                                &(struct stretch){.start = memory, .bytes = bytes}, uses, &depot),
                     COVEY_OK);
    return depot;
}

/* Each end spoils its memory as soon as the tally lets it, so a stripe that is sent again after
 * that, or that lands late, shows in the next piece. The stream runs beside it. */
static void cargo_lands_whole_and_never_late_whatever_fails(void **state)
{
    (void)state;
    static char from[LONGEST], to[LONGEST], blank[LONGEST];
    unsigned late = 0;
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct pair pair = pair_open(seed);
        struct braid *sender = pair.ends[0].loom->braid, *receiver = pair.ends[1].loom->braid;
        struct depot *source = open_depot(&pair.ends[0], from, LONGEST, DEPOT_SENDS),
                     *target = open_depot(&pair.ends[1], to, LONGEST, DEPOT_RECEIVES);
        for (uint64_t piece = 0, total = 0; piece < 30; piece++) {
            size_t bytes = 1 + (size_t)dice_roll(&pair.dice, LONGEST >> dice_roll(&pair.dice, 3));
            struct cargo cargo = {source, 0, bytes, depot_name(target), 0};
            memcpy(from, pattern + piece, bytes);
            total += bytes;
            for (bool has_landed = false, is_free = false; !has_landed || !is_free;) {
                braid_load(sender, &cargo);
                act(&pair, 19);
                if (!is_free && (is_free = braid_tally(sender).delivered == total))
                    memset(from, 1, bytes);
                if (has_landed || !(has_landed = braid_tally(receiver).landed == total))
                    continue;
                assert_int_equal(memcmp(to, pattern + piece, bytes), 0);
                memset(to, 0, bytes);
            }
            assert_int_equal(memcmp(to, blank, LONGEST), 0);
        }
        assert_null(braid_tally(receiver).mishap);
        late += pair.late;
        depot_close(source);
        depot_close(target);
        pair_close(&pair);
    }
    assert_true(late > 10);
}

/* The reader is still open to the stalled strand, whose source has long been overwritten. */
static void a_stalled_write_that_lands_late_does_no_harm(void **state)
{
    (void)state;
    struct pair pair = pair_open(0);
    struct end *writer = &pair.ends[0];
    settle(&pair);
    write_some(writer, 3 * STRIPE_BYTES);
    struct yarn *stalled = writer->yarns[1];
    assert_true(buffer_length(&stalled->posted) > 0);
    list_remove(&stalled->listed);
    strand_break(&stalled->strand, "it stands still");
    settle(&pair);
    assert_true(stalled->other->closed);
    write_some(writer, LONGEST);
    list_append(&writer->loom->yarns, &stalled->listed);
    settle(&pair);
    assert_int_equal(pair.ends[1].read, 3 * STRIPE_BYTES + LONGEST);
    pair_close(&pair);
}

static void a_writer_stops_at_the_window_until_the_reader_reads(void **state)
{
    (void)state;
    struct pair pair = pair_open(0);
    struct end *writer = &pair.ends[0];
    settle(&pair);
    for (int round = 0; round < 100; round++) {
        write_some(writer, STRIPE_BYTES);
        for (int i = 0; i < 2 * PLIES; i++)
            while (yarn_carry(pair.ends[i % 2].yarns[i / 2]))
                loom_serve(pair.ends[1 - i % 2].loom);
    }
    assert_int_equal(writer->written, WINDOW_BYTES);
    assert_int_equal(braid_arrived(pair.ends[1].loom->braid), WINDOW_BYTES);
    struct braid *reader = pair.ends[1].loom->braid;
    loom_serve(pair.ends[1].loom);
    list_remove(&reader->tended);
    read_some(&pair.ends[1], LONGEST);
    read_some(&pair.ends[1], LONGEST);
    assert_false(list_empty(&reader->tended)); /* else credit that is lost would go unnoticed */
    settle(&pair);
    write_some(writer, STRIPE_BYTES);
    assert_int_equal(writer->written, WINDOW_BYTES + STRIPE_BYTES);
    pair_close(&pair);
}

static void short_frames_take_the_rails_in_turn_and_long_writes_are_cut(void **state)
{
    (void)state;
    struct pair pair = pair_open(0);
    const struct braid *braid = pair.ends[0].loom->braid;
    settle(&pair);
    for (int i = 0; i < 5 * PLIES; i++)
        write_some(&pair.ends[0], 100);
    for (int ply = 0; ply < PLIES; ply++)
        assert_int_equal(braid->plies[ply].now.dealt, 500);
    write_some(&pair.ends[0], 2 * STRIPE_BYTES - 1);
    assert_int_equal(braid->newest, 5 * PLIES + 1);
    write_some(&pair.ends[0], 3 * STRIPE_BYTES);
    assert_int_equal(braid->newest, 5 * PLIES + 4);
    settle(&pair);
    pair_close(&pair);
}

static void a_rail_that_carries_no_stripe_is_tried_ever_more_rarely(void **state)
{
    (void)state;
    struct pair pair = pair_open(0);
    struct ply *ply = &pair.ends[0].loom->braid->plies[0];
    for (unsigned failures = 0; failures < 4; failures++, join(&pair, 0)) {
        write_some(&pair.ends[0], 100);
        settle(&pair);
        assert_true(ply_works(ply) && ply->failures == failures);
    }
    settle(&pair);
    write_some(&pair.ends[0], LONGEST);
    settle(&pair);
    join(&pair, 0);
    assert_int_equal(ply->failures, 1);
    pair_close(&pair);
}

/* Two rails that acknowledge 1 and 4 units of bytes a tick, and a sender that keeps both busy. */
static void rails_get_shares_in_proportion_to_their_speeds(void **state)
{
    (void)state;
    struct pace paces[] = {pace_begin(10000), pace_begin(10000)};
    size_t backlogs[2] = {0}, shares[2] = {0};
    for (int64_t tick = 1; tick <= 2000; tick++) {
        while (backlogs[0] + backlogs[1] < WINDOW_BYTES) {
            int i = pace_time_for(&paces[1], backlogs[1] + STRIPE_BYTES) <
                    pace_time_for(&paces[0], backlogs[0] + STRIPE_BYTES);
            backlogs[i] += STRIPE_BYTES;
            shares[i] += tick > 200;
        }
        for (int i = 0; i < 2; i++) {
            size_t bytes = min_size(backlogs[i], (i ? 4 : 1) * (32 * KIB));
            pace_note(&paces[i], bytes, backlogs[i], tick * MILLISECOND);
            backlogs[i] -= bytes;
        }
    }
    assert_in_range(100 * shares[1] / shares[0], 390, 410);
    assert_in_range(10 * backlogs[1] / backlogs[0], 33, 50); /* so they would finish together */
}

static void a_rail_that_is_long_passed_over_is_measured_again(void **state)
{
    (void)state;
    struct pace pace = pace_begin(1);
    pace_note_choice(&pace, false, 64 * MIB);
    assert_true(pace_time_for(&pace, STRIPE_BYTES) > SECOND);
    pace_note_choice(&pace, false, 1);
    assert_true(pace_time_for(&pace, STRIPE_BYTES) == 0);
    pace_note_choice(&pace, true, STRIPE_BYTES);
    assert_true(pace_time_for(&pace, STRIPE_BYTES) > 0);
}

static void spans_know_which_bytes_have_come(void **state)
{
    (void)state;
    enum { BYTES = 2 * SPANS_MOST };
    int order[BYTES];
    bool come[BYTES + 1] = {0}, has;
    struct spans spans = {0};
    dice_shuffle(&(uint64_t){1}, order, BYTES);
    for (int i = 0; i < BYTES; i++) {
        assert_true(spans_add(&spans, (uint64_t)order[i], (uint64_t)order[i] + 1));
        come[order[i]] = true;
        for (int from = 0, to; from < BYTES; from = to) {
            for (to = from; to <= BYTES && come[to] == come[from]; to++)
                continue;
            uint64_t run = spans_run(&spans, (uint64_t)from, &has);
            assert_int_equal(has, come[from]);
            assert_int_equal(min_size(run, BYTES + 1 - (size_t)from), to - from);
        }
    }
    assert_true(spans.whole == BYTES && spans.count == 0);
    for (uint64_t i = 0; i <= SPANS_MOST; i++)
        assert_int_equal(spans_add(&spans, BYTES + 1 + 2 * i, BYTES + 2 + 2 * i), i < SPANS_MOST);
}

static void ids_are_used_again_late_and_run_out(void **state)
{
    (void)state;
    struct ids ids = {0};
    uint16_t first, id;
    assert_int_equal(ids_take(&ids, &ids, "things", &first), COVEY_OK);
    ids_give(&ids, first);
    assert_null(ids_find(&ids, first));
    for (size_t i = 0; i < IDS_MOST; i++) {
        assert_int_equal(ids_take(&ids, pattern + i, "things", &id), COVEY_OK);
        assert_true(i > 0 || id != first);
        assert_ptr_equal(ids_find(&ids, id), pattern + i);
    }
    assert_int_equal(ids_take(&ids, &ids, "things", &id), COVEY_ERR_NO_MEMORY);
    assert_string_equal(covey_last_error(), "65536 things are open, which is the limit");
    ids_give(&ids, 77);
    assert_true(ids_take(&ids, &ids, "things", &id) == COVEY_OK && id == 77);
    ids_destroy(&ids);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_comes_once_and_in_order_whatever_fails),
        cmocka_unit_test(cargo_lands_whole_and_never_late_whatever_fails),
        cmocka_unit_test(a_stalled_write_that_lands_late_does_no_harm),
        cmocka_unit_test(a_writer_stops_at_the_window_until_the_reader_reads),
        cmocka_unit_test(short_frames_take_the_rails_in_turn_and_long_writes_are_cut),
        cmocka_unit_test(a_rail_that_carries_no_stripe_is_tried_ever_more_rarely),
        cmocka_unit_test(rails_get_shares_in_proportion_to_their_speeds),
        cmocka_unit_test(a_rail_that_is_long_passed_over_is_measured_again),
        cmocka_unit_test(spans_know_which_bytes_have_come),
        cmocka_unit_test(ids_are_used_again_late_and_run_out),
    };
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)dice_mix(0, i % PERIOD);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
