/* The contract of link_test.c on the TCP link, over loopback. One thread drives both ranks.
 * If TEST_NETWORK names a fabric, the lines are braids over that. */
#include "cast.h"

#include "link/post.h"
#include "plan/plan.h"
#include "rail/rails.h"
#include "support/fabric.h"
#include "support/job.h"

#define LARGE (300 * KIB)

static struct network network;
static struct member members[2];
static struct link links[2];
static struct remote remotes[2];
static struct post posts[2];
static struct remote_channel *out, *in; /* rank 0's to rank 1, and the way back */
static char sent_bytes[LARGE], got_bytes[LARGE + 1];

static void take_part(struct member_spec spec)
{
    struct member *member = &members[spec.rank];
    join(member, &spec);
    gather_ranks(member);
    REQUIRE(rails_use_fabric(mesh_rails(member->mesh)) == network.ofi);
    REQUIRE(link_open(&links[spec.rank], &member->trace, member->areas, member->area_bytes) ==
            COVEY_OK);
    REQUIRE(remote_open(&remotes[spec.rank], member->mesh, &member->trace, PURPOSE_COLLECTIVES) ==
            COVEY_OK);
    REQUIRE(post_open(&posts[spec.rank], &links[spec.rank], member,
                      reducer_get(VECTOR_AUTO)->copy) == COVEY_OK);
}

static int open_links(void **state)
{
    (void)state;
    static struct params params;
    covey_id id;
    alarm(120);
    REQUIRE(params_read(&params) == COVEY_OK);
    params.links = network.ofi ? LINKS_OFI : LINKS_TCP;
    snprintf(params.ifname, sizeof params.ifname, "lo");
    stage(2);
    play.params = &params;
    play.area_for = link_area_bytes;
    REQUIRE(venue_offer(&params, true, NULL, &id) == COVEY_OK);
    REQUIRE(venue_from_id(&id, NULL, &play.venue) == COVEY_OK);
    run_threads(take_part, 0, 2);
    out = remote_channel(&remotes[0], 1);
    in = remote_channel(&remotes[1], 0);
    while (!remote_has_room(out, 1) || !remote_has_room(in, 1) || !post_has_room(&posts[0], 1) ||
           !post_has_room(&posts[1], 0))
        nap(MILLISECOND);
    return 0;
}

static int close_links(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        post_close(&posts[rank]);
        remote_close(&remotes[rank]);
        link_close(&links[rank]);
        member_leave(&members[rank]);
    }
    return 0;
}

/* Message `number` is `bytes` copies of that number. Every other one goes by a slot. */
static bool send_one(size_t bytes, unsigned number)
{
    struct signature header = {.sequence = number, .count = bytes};
    char *slot = number % 2 ? remote_reserve(out, bytes) : sent_bytes;
    if (!slot)
        return false;
    memset(slot, (unsigned char)number, bytes);
    if (slot == sent_bytes)
        return remote_send(out, &header, slot, bytes);
    remote_publish(out, slot, &header, bytes);
    return true;
}

static void receive_one(size_t bytes, unsigned number)
{
    struct signature header = {.sequence = number, .count = bytes};
    char *data = got_bytes;
    enum arrival arrival;
    while ((arrival = number % 3 ? remote_receive(in, &header, data, bytes)
                                 : remote_wait(in, &header, bytes, &data)) == ARRIVAL_PENDING)
        remote_flush(&remotes[0]);
    assert_int_equal(arrival, ARRIVAL_WHOLE);
    size_t wrong = 0;
    for (size_t i = 0; i < bytes; i++)
        wrong += data[i] != (char)number;
    assert_int_equal(wrong, 0);
    if (data != got_bytes)
        remote_release(&remotes[1], data);
}

static void messages_of_any_size_keep_their_order(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 32, 128, 129, 5000, LARGE};
    for (unsigned sent = 0, received = 0; received < 500; received++) {
        while (sent < 500 && send_one(sizes[sent % LENGTH(sizes)], sent))
            sent++;
        receive_one(sizes[received % LENGTH(sizes)], received);
    }
    assert_false(remote_peek(in, LARGE));
}

static void nothing_shows_before_it_is_published(void **state)
{
    (void)state;
    char *slot = remote_reserve(out, 0);
    nap(10 * MILLISECOND);
    assert_false(remote_peek(in, 0));
    remote_publish(out, slot, &(struct signature){.sequence = 1}, 0);
    receive_one(0, 1);
}

static void credit_is_bounded_and_comes_back_with_a_release(void **state)
{
    (void)state;
    unsigned sent = 0;
    while (send_one(LARGE, sent))
        assert_in_range(++sent, 1, 1000);
    assert_true(sent >= PLAN_LEAST_CREDIT);
    assert_int_equal(remote_first_backlogged(&remotes[0]), 1);
    for (unsigned number = 0; number < sent; number++)
        receive_one(LARGE, number);
    while (network.ofi && remote_flush(&remotes[0]) >= 0) /* until its completions have come */
        nap(MILLISECOND);
    assert_int_equal(remote_flush(&remotes[0]), -1);
    assert_true(send_one(LARGE, sent));
}

static void another_message_is_not_written_past_the_buffer(void **state)
{
    (void)state;
    enum arrival arrival;
    got_bytes[100] = 0;
    assert_true(send_one(5000, 2));
    while ((arrival = remote_receive(in, &(struct signature){.sequence = 2, .count = 5000},
                                     got_bytes, 100)) == ARRIVAL_PENDING)
        remote_flush(&remotes[0]);
    assert_int_equal(arrival, ARRIVAL_OTHER);
    assert_int_equal(got_bytes[100], 0);
}

static struct parcel take_parcel(int rank, enum parcel_class parcel_class)
{
    while (!post_peek(&posts[rank], 1 - rank, true))
        post_flush(&posts[1 - rank], rank);
    return post_take(&posts[rank], 1 - rank, parcel_class);
}

static bool send_parcel(int from, enum parcel_class parcel_class, size_t bytes)
{
    return post_send(&posts[from], 1 - from, &(struct signature){0}, parcel_class, sent_bytes,
                     bytes);
}

static void a_kept_parcel_holds_up_no_other(void **state)
{
    (void)state;
    struct parcel kept[LINK_EAGER_PARCELS];
    for (size_t i = 0; i < LENGTH(kept); i++) {
        assert_true(send_parcel(0, PARCEL_EAGER, 8));
        kept[i] = take_parcel(1, PARCEL_EAGER);
    }
    assert_false(send_parcel(0, PARCEL_EAGER, 8));
    assert_true(send_parcel(0, PARCEL_BULK, 8));
    assert_true(post_unpack(&posts[1], &kept[40], got_bytes, 8));
    assert_true(send_parcel(1, PARCEL_NONE, 0));
    take_parcel(0, PARCEL_NONE);
    assert_true(send_parcel(0, PARCEL_EAGER, 8));
    assert_false(send_parcel(0, PARCEL_EAGER, 8));
}

static void large_eager_parcels_leave_credit_for_small_ones(void **state)
{
    (void)state;
    for (size_t i = 0; i < LINK_EAGER_PARCELS / 2 * LINK_EAGER_BYTES / POST_PARCEL_BYTES; i++) {
        assert_true(send_parcel(0, PARCEL_EAGER, POST_PARCEL_BYTES));
        take_parcel(1, PARCEL_EAGER);
    }
    assert_false(send_parcel(0, PARCEL_EAGER, LINK_EAGER_BYTES + 1));
    for (size_t i = 0; i < LINK_EAGER_PARCELS / 2; i++)
        assert_true(send_parcel(0, PARCEL_EAGER, 8));
    assert_false(send_parcel(0, PARCEL_EAGER, 8));
}

static void send_on(bool *is_sent, size_t bytes)
{
    *is_sent = *is_sent || send_parcel(0, PARCEL_BULK, bytes);
    post_flush(&posts[0], 1);
}

static void a_long_packet_is_read_in_parts_and_is_no_parcel(void **state)
{
    (void)state;
    size_t bytes = POST_PARCEL_BYTES + 1, first = 100;
    for (size_t i = 0; i < bytes; i++)
        sent_bytes[i] = (char)(i % 251);
    bool is_sent = false;
    while (!post_peek(&posts[1], 0, true))
        send_on(&is_sent, bytes);
    for (size_t at = 0, piece = first; at < bytes; at += piece, piece = bytes - first) {
        assert_int_equal(post_long_bytes(&posts[1], 0), bytes - at);
        while (!post_read(&posts[1], 0, got_bytes + at, piece))
            send_on(&is_sent, bytes);
    }
    assert_memory_equal(got_bytes, sent_bytes, bytes);
    assert_true(is_sent);
    for (is_sent = false; !post_peek(&posts[1], 0, true);)
        send_on(&is_sent, bytes);
    take_parcel(1, PARCEL_BULK);
    REQUIRE_ERROR(trace_report(&members[1].trace), COVEY_ERR_SYSTEM, "makes no sense");
}

/* Its reader would look for the word that tells how full it is, which only shared memory has. */
static void a_roomy_parcel_from_another_host_is_refused(void **state)
{
    (void)state;
    assert_true(send_parcel(0, PARCEL_BULK, 8));
    struct parcel parcel = take_parcel(1, PARCEL_ROOMY);
    assert_int_equal(post_filled(&parcel), SIZE_MAX);
    REQUIRE_ERROR(trace_report(&members[1].trace), COVEY_ERR_SYSTEM, "makes no sense");
}

static void a_message_wakes_whoever_is_waiting(void **state)
{
    (void)state;
    for (unsigned number = 0; number < 3; number++) {
        struct armed_bell reader = bell_arm(&members[1].trace.mine->bell);
        mesh_arm(members[1].mesh);
        assert_true(send_one(8, number));
        while (remote_flush(&remotes[0]) >= 0)
            nap(MILLISECOND);
        while (atomic_load(&reader.bell->word) == reader.word)
            bell_sleep(&reader, 1, SECOND);
        receive_one(8, number);
    }
}

int main(void)
{
#define ON_TWO_RANKS(test) cmocka_unit_test_setup_teardown(test, open_links, close_links)
    const struct CMUnitTest tests[] = {
        ON_TWO_RANKS(messages_of_any_size_keep_their_order),
        ON_TWO_RANKS(nothing_shows_before_it_is_published),
        ON_TWO_RANKS(credit_is_bounded_and_comes_back_with_a_release),
        ON_TWO_RANKS(another_message_is_not_written_past_the_buffer),
        ON_TWO_RANKS(a_kept_parcel_holds_up_no_other),
        ON_TWO_RANKS(large_eager_parcels_leave_credit_for_small_ones),
        ON_TWO_RANKS(a_long_packet_is_read_in_parts_and_is_no_parcel),
        ON_TWO_RANKS(a_roomy_parcel_from_another_host_is_refused),
        ON_TWO_RANKS(a_message_wakes_whoever_is_waiting),
    };
    const char *words = getenv("TEST_NETWORK");
    REQUIRE(network_parse(words ? words : "", &network));
    if (!fabric_choose(&network))
        return EXIT_SKIPPED;
    job_clear_environment();
    fabric_enter(&network);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
