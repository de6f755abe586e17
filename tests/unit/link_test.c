/* The link's contract, with all ranks driven by one thread so that every interleaving is exact.
 * Each test runs twice: with fresh counters, and with counters just below the stamp's wrap. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "link/link.h"
#include "plan/plan.h"

#include <cmocka.h>

#define RANKS 3
#define LARGE (64 * KIB)

static struct trace_record *records;
static struct trace traces[RANKS];
static struct link links[RANKS];
static char *areas;

static void wind_out(struct link_out *out, uint64_t start)
{
    out->reserved = out->released = start;
    out->next = &out->cells[link_position((uint32_t)start, out->capacity)];
    for (uint64_t old = start - out->capacity; start && old < start; old++)
        out->cells[link_position((uint32_t)old, out->capacity)].stamp = (uint32_t)old + 1;
}

static void wind_in(struct link_in *in, uint64_t start)
{
    *in->count = in->taken = in->released = start;
}

static int open_links(void **state)
{
    uint64_t start = *(const uint64_t *)*state;
    size_t area = link_area_bytes(RANKS);
    records =
        memset(aligned_alloc(CACHE_PAIR, RANKS * sizeof *records), 0, RANKS * sizeof *records);
    areas = memset(aligned_alloc(4 * KIB, RANKS * area), 0, RANKS * area);
    for (int rank = 0; rank < RANKS; rank++) {
        trace_init(&traces[rank], records, (struct mates){.seat = rank, .count = RANKS}, RANKS,
                   "test");
        assert_int_equal(link_open(&links[rank], &traces[rank], areas, area), COVEY_OK);
        wind_out(&links[rank].fanout, start);
        for (struct link_peer *peer = links[rank].peers; peer < links[rank].peers + RANKS; peer++) {
            wind_out(&peer->direct_out, start);
            wind_out(&peer->message_out, start);
            wind_in(&peer->direct_in, start);
            wind_in(&peer->fanout_in, start);
            wind_in(&peer->message_in, start);
        }
    }
    return 0;
}

static int close_links(void **state)
{
    (void)state;
    for (int rank = 0; rank < RANKS; rank++)
        link_close(&links[rank]);
    free(areas);
    free(records);
    return 0;
}

static struct link_out *direct(int from, int to)
{
    return &links[from].peers[to].direct_out;
}

/* Message `number` is `bytes` copies of that number. */
static bool send_on(int from, struct link_out *out, size_t bytes, bool loan, unsigned number)
{
    struct link_slot slot;
    if (!link_reserve(&links[from], out, bytes, loan, &slot))
        return false;
    memset(slot.data, (unsigned char)number, bytes);
    link_publish(&links[from], out, &slot, &(struct signature){.sequence = number, .count = bytes});
    return true;
}

static struct link_slot take_from(int rank, struct link_in *in, unsigned number)
{
    const struct link_cell *cell = link_peek(in, 0);
    assert_non_null(cell);
    assert_int_equal(cell->signature.sequence, number);
    struct link_slot slot;
    link_take(&links[rank], in, cell, &slot);
    size_t wrong = 0;
    for (size_t i = 0; i < cell->signature.count; i++)
        wrong += slot.data[i] != (char)number;
    assert_int_equal(wrong, 0);
    return slot;
}

static void receive_from(int rank, struct link_in *in, unsigned number)
{
    take_from(rank, in, number);
    link_release(in);
}

static void messages_of_any_size_keep_their_order(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 32, LINK_INLINE_BYTES, LINK_INLINE_BYTES + 1, 5000, LARGE};
    struct link_in *in = &links[1].peers[0].direct_in;
    link_set_footprint(&links[0], 3 * LARGE);
    unsigned sent = 0;
    for (unsigned received = 0; received < 500; received++) {
        while (sent < 500 && send_on(0, direct(0, 1), sizes[sent % LENGTH(sizes)], false, sent))
            sent++;
        receive_from(1, in, received);
    }
    assert_null(link_peek(in, 3));
    assert_null(link_peek(&links[2].peers[0].direct_in, 0));
}

static void nothing_shows_before_it_is_published(void **state)
{
    (void)state;
    struct link_in *in = &links[1].peers[0].direct_in;
    for (unsigned number = 0; number < 3 * LINK_PAIR_CELLS; number++) {
        struct link_slot slot;
        if (link_reserve(&links[0], direct(0, 1), 0, false, &slot)) {
            assert_null(link_peek(in, 0));
            link_publish(&links[0], direct(0, 1), &slot, &(struct signature){.sequence = number});
        }
        receive_from(1, in, number);
    }
}

static void credit_is_bounded_and_comes_back_with_a_release(void **state)
{
    (void)state;
    unsigned sent = 0;
    while (send_on(0, direct(0, 1), 8, false, sent))
        sent++;
    assert_in_range(sent, PLAN_LEAST_CREDIT, LINK_PAIR_CELLS);
    assert_int_equal(link_awaited(&links[0], direct(0, 1)), 1);
    assert_true(send_on(0, direct(0, 2), 8, false, 0));

    struct link_in *in = &links[1].peers[0].direct_in;
    take_from(1, in, 0);
    assert_false(send_on(0, direct(0, 1), 8, false, sent));
    link_release(in);
    assert_true(send_on(0, direct(0, 1), 8, false, sent));
    assert_false(send_on(0, direct(0, 1), 8, false, sent + 1));
}

/* Both when the cells run out and when the pool does. */
static void a_fanout_waits_for_its_slowest_reader(void **state)
{
    (void)state;
    for (size_t bytes = 8; bytes <= LARGE; bytes *= LARGE / 8) {
        unsigned sent = 0;
        for (; send_on(1, &links[1].fanout, bytes, false, sent); sent++)
            receive_from(0, &links[0].peers[1].fanout_in, sent);
        assert_in_range(sent, PLAN_LEAST_CREDIT, LINK_FANOUT_CELLS);
        assert_int_equal(link_awaited(&links[1], &links[1].fanout), 2);
        for (unsigned number = 0; number < sent; number++)
            receive_from(2, &links[2].peers[1].fanout_in, number);
    }
    assert_true(send_on(1, &links[1].fanout, LARGE, false, 0));
}

static void a_relayed_loan_is_reused_only_after_its_return(void **state)
{
    (void)state;
    link_set_footprint(&links[0], LARGE + LINK_SLOT_OVERHEAD);
    assert_true(send_on(0, direct(0, 1), LARGE, true, 7));
    struct link_slot slot = take_from(1, &links[1].peers[0].direct_in, 7);
    memset(slot.data, 8, LARGE);
    assert_true(link_reserve_relay(&links[1], direct(1, 2), &slot));
    link_publish(&links[1], direct(1, 2), &slot,
                 &(struct signature){.sequence = 8, .count = LARGE});
    link_release(slot.channel);
    assert_false(send_on(0, direct(0, 1), LARGE, false, 9));

    slot = take_from(2, &links[2].peers[1].direct_in, 8);
    link_release(slot.channel);
    assert_false(send_on(0, direct(0, 1), LARGE, false, 9));
    link_return(&links[2], &slot);
    assert_true(send_on(0, direct(0, 1), LARGE, false, 9));
}

static void a_smaller_footprint_overwrites_nothing_unread(void **state)
{
    (void)state;
    struct link_in *in = &links[1].peers[0].direct_in;
    for (unsigned number = 0; number < 4; number++)
        assert_true(send_on(0, direct(0, 1), LARGE, false, number));
    link_set_footprint(&links[0], 2 * LARGE);
    assert_false(send_on(0, direct(0, 2), 1000, false, 0));
    assert_int_equal(link_awaited(&links[0], direct(0, 2)), 1);
    receive_from(1, in, 0);
    assert_true(send_on(0, direct(0, 2), 1000, false, 0));
    assert_false(send_on(0, direct(0, 2), LARGE, false, 1));
    for (unsigned number = 1; number < 4; number++)
        receive_from(1, in, number);
}

static bool pass_parcel(int to, enum parcel_class parcel_class, struct link_slot *out)
{
    struct link_out *channel = &links[0].peers[to].message_out;
    if (!link_reserve_parcel(&links[0], channel, parcel_class, out))
        return false;
    link_publish(&links[0], channel, out, &(struct signature){.sequence = 1});
    *out = take_from(to, &links[to].peers[0].message_in, 1);
    link_release(out->channel);
    return true;
}

static void a_kept_parcel_holds_up_no_other(void **state)
{
    (void)state;
    struct link_slot kept[LINK_EAGER_PARCELS], slot;
    for (size_t i = 0; i < LENGTH(kept); i++)
        assert_true(pass_parcel(1, PARCEL_EAGER, &kept[i]));
    assert_false(pass_parcel(2, PARCEL_EAGER, &slot));
    link_return(&links[1], &kept[40]);
    assert_true(pass_parcel(2, PARCEL_EAGER, &slot));
    assert_ptr_equal(slot.data, kept[40].data);

    while (pass_parcel(1, PARCEL_BULK, &slot))
        assert_true(link_lends_to(&links[0], 1));
    assert_false(link_lends_to(&links[0], 2));
    assert_true(pass_parcel(2, PARCEL_BULK, &slot));
    assert_false(pass_parcel(2, PARCEL_BULK, &slot));
    link_recall_parcels(&links[0], 1);
    assert_true(pass_parcel(2, PARCEL_BULK, &slot));
}

static bool rang(struct armed_bell armed)
{
    return atomic_load(&armed.bell->word) != armed.word;
}

static void every_verb_wakes_whoever_may_be_waiting(void **state)
{
    (void)state;
    struct armed_bell owner = bell_arm(&records[0].bell), reader = bell_arm(&records[1].bell);
    struct armed_bell bystander = bell_arm(&records[2].bell);
    assert_true(send_on(0, direct(0, 1), LARGE, true, 1));
    assert_true(rang(reader) && !rang(owner) && !rang(bystander));
    struct link_slot slot = take_from(1, &links[1].peers[0].direct_in, 1);
    link_release(slot.channel);
    assert_true(rang(owner));
    owner = bell_arm(&records[0].bell);
    link_return(&links[1], &slot);
    assert_true(rang(owner));
    assert_true(send_on(0, &links[0].fanout, 8, false, 2));
    assert_true(rang(bystander));
}

int main(void)
{
    static uint64_t fresh = 0, near_wrap = ((uint64_t)1 << 32) - 5;
#define BOTH(test)                                                                   \
    cmocka_unit_test_prestate_setup_teardown(test, open_links, close_links, &fresh), \
        cmocka_unit_test_prestate_setup_teardown(test, open_links, close_links, &near_wrap)
    const struct CMUnitTest tests[] = {
        BOTH(messages_of_any_size_keep_their_order),
        BOTH(nothing_shows_before_it_is_published),
        BOTH(credit_is_bounded_and_comes_back_with_a_release),
        BOTH(a_fanout_waits_for_its_slowest_reader),
        BOTH(a_relayed_loan_is_reused_only_after_its_return),
        BOTH(a_smaller_footprint_overwrites_nothing_unread),
        BOTH(a_kept_parcel_holds_up_no_other),
        BOTH(every_verb_wakes_whoever_may_be_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
