/* The fast ways of the host executor. Each gives what the slow way would, so these tests look
 * inside to see that it was taken. Both ranks are this thread's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <unistd.h>

#include "comm/comm.h"
#include "exec/shortcut.h"

#define OK(call) assert_int_equal(call, COVEY_OK)
#define LONG (LINK_ROOMY_BYTES + 8 * KIB)

static covey_comm *comms[2];
static char sent[LONG], got[2][2 * LONG];

static int join(void **state)
{
    (void)state;
    covey_id id;
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (char)(i % 251);
    memset(got, 0, sizeof got);
    setenv("COVEY_LINKS", "shm", 1);
    OK(covey_id_make(&id));
    OK(covey_group_begin());
    for (int rank = 0; rank < 2; rank++)
        OK(covey_comm_from_id(&id, rank, 2, NULL, &comms[rank]));
    return covey_group_end();
}

static int leave(void **state)
{
    (void)state;
    return covey_comm_destroy(comms[0]) || covey_comm_destroy(comms[1]);
}

static bool send_now(size_t bytes, int tag)
{
    return shortcut_send(
        &comms[0]->engine,
        &(struct call){
            .signature = {.kind = CALL_SEND, .dtype = COVEY_UINT8, .count = bytes, .root = tag},
            .input = sent + tag,
            .peer = 1});
}

static bool receive_now(size_t bytes, int tag)
{
    return shortcut_receive(
        &comms[1]->engine,
        &(struct call){
            .signature = {.kind = CALL_RECV, .dtype = COVEY_UINT8, .count = bytes, .root = tag},
            .output = got[1],
            .peer = 0});
}

static void short_messages_need_no_request(void **state)
{
    (void)state;
    static const size_t lengths[] = {0,
                                     1,
                                     POST_TINY_BYTES,
                                     POST_TINY_BYTES + 1,
                                     LINK_EAGER_BYTES,
                                     LINK_EAGER_BYTES + 1,
                                     70001,
                                     LINK_ROOMY_BYTES};
    for (int tag = 0; tag < 200; tag++) {
        size_t bytes = lengths[(size_t)tag % LENGTH(lengths)];
        assert_false(receive_now(bytes, tag));
        assert_true(send_now(bytes, tag));
        assert_false(receive_now(bytes, tag + 1) || receive_now(bytes + 1, tag));
        assert_true(receive_now(bytes, tag));
        assert_true(!bytes || memcmp(got[1], sent + tag, bytes) == 0);
    }
    assert_false(send_now(LINK_ROOMY_BYTES + 1, 0));
}

static void an_earlier_receive_or_message_goes_first(void **state)
{
    (void)state;
    covey_request *request;
    OK(covey_recv(comms[1], got[0], 8, COVEY_UINT8, 0, 3, COVEY_OPTS(.request = &request)));
    assert_true(send_now(8, 3));
    assert_false(receive_now(8, 3));
    OK(covey_wait(request));
    assert_memory_equal(got[0], sent + 3, 8);

    assert_true(send_now(8, 1) && send_now(8, 2));
    OK(covey_recv(comms[1], got[0], 8, COVEY_UINT8, 0, 2, NULL));
    assert_true(send_now(8, 1));
    assert_false(receive_now(8, 1));
}

/* They take no parcel, and would otherwise fill the receiver's memory. */
static void tiny_messages_that_nobody_receives_are_bounded(void **state)
{
    (void)state;
    int count = 0;
    for (; send_now(8, 1); count++) {
        assert_true(count <= LINK_EAGER_PARCELS);
        assert_true(send_now(64, 2));
        OK(covey_recv(comms[1], got[0], 64, COVEY_UINT8, 0, 2, NULL));
    }
    assert_int_equal(count, LINK_EAGER_PARCELS);
    OK(covey_recv(comms[1], got[0], 8, COVEY_UINT8, 0, 1, NULL));
    assert_memory_equal(got[0], sent + 1, 8);
    assert_true(send_now(8, 1));
}

static void messages_that_find_no_roomy_parcel_are_offered(void **state)
{
    (void)state;
    enum { BYTES = LINK_EAGER_BYTES + 1 };
    covey_request *request;
    for (int tag = 0; tag < LINK_ROOMY_PARCELS; tag++)
        assert_true(send_now(BYTES, tag));
    assert_false(send_now(BYTES, 0));
    OK(covey_send(comms[0], sent + 99, BYTES, COVEY_UINT8, 1, 99, COVEY_OPTS(.request = &request)));
    OK(covey_recv(comms[1], got[1], BYTES, COVEY_UINT8, 0, 99, NULL));
    OK(covey_wait(request));
    assert_memory_equal(got[1], sent + 99, BYTES);
    for (int tag = LINK_ROOMY_PARCELS - 1; tag >= 0; tag--) {
        OK(covey_recv(comms[1], got[1], BYTES, COVEY_UINT8, 0, tag, NULL));
        assert_memory_equal(got[1], sent + tag, BYTES);
    }
}

/* Turns the parcel back to how a sender leaves it who has lost the core in the middle. */
static void a_receive_waits_for_the_rest_of_a_roomy_parcel(void **state)
{
    (void)state;
    enum { BYTES = 70001, FILLED = 16 * KIB };
    const struct link *link = &comms[1]->engine.link;
    covey_request *request;
    assert_true(send_now(BYTES, 1));
    char *data = link_data_of(link, link_next_cell(&link_peer(link, 0)->message_in));
    *area_filled_word(data) = FILLED;
    memset(data + FILLED, 0, BYTES - FILLED);
    assert_false(receive_now(BYTES, 1));
    OK(covey_recv(comms[1], got[1], BYTES, COVEY_UINT8, 0, 1, COVEY_OPTS(.request = &request)));
    assert_int_equal(covey_test(request), COVEY_PENDING);
    memcpy(data + FILLED, sent + 1 + FILLED, BYTES - FILLED);
    *area_filled_word(data) = BYTES;
    OK(covey_wait(request));
    assert_memory_equal(got[1], sent + 1, BYTES);
}

static uint64_t answers(void)
{
    return link_peer(&comms[1]->engine.link, 0)->message_out.reserved;
}

static void a_posted_receive_spares_the_offer(void **state)
{
    (void)state;
    covey_request *request;
    OK(covey_recv(comms[1], got[1], LONG, COVEY_UINT8, 0, INT32_MAX,
                  COVEY_OPTS(.request = &request)));
    OK(covey_send(comms[0], sent, LONG, COVEY_UINT8, 1, INT32_MAX, NULL));
    OK(covey_wait(request));
    assert_memory_equal(got[1], sent, LONG);
    assert_int_equal(answers(), 0);

    OK(covey_send(comms[0], sent, LONG, COVEY_UINT8, 1, INT32_MAX,
                  COVEY_OPTS(.request = &request)));
    OK(covey_recv(comms[1], got[0], LONG, COVEY_UINT8, 0, INT32_MAX, NULL));
    OK(covey_wait(request));
    assert_memory_equal(got[0], sent, LONG);
    assert_int_equal(answers(), 1);
}

static void an_invitation_ends_with_its_receive(void **state)
{
    (void)state;
    covey_request *request;
    OK(covey_recv(comms[1], got[1], LONG, COVEY_UINT8, 0, 0, COVEY_OPTS(.request = &request)));
    OK(covey_comm_destroy(comms[1]));
    comms[1] = NULL;
    assert_int_equal(covey_wait(request), COVEY_ERR_STALE);
    assert_int_equal(covey_send(comms[0], sent, LONG, COVEY_UINT8, 1, 0, NULL),
                     COVEY_ERR_PEER_LOST);
}

static void *send_behind_the_lock(void *is_sent)
{
    *(bool *)is_sent = send_now(8, 0);
    return NULL;
}

static void *get_from_rank_0(void *window)
{
    return covey_get(window, got[1], 8, 0, 0, COVEY_OPTS(.timeout_ms = 20000)) == COVEY_OK ? window
                                                                                           : NULL;
}

/* The proxy finds the lock taken and falls asleep, as it would behind a send that lost its core. */
static void a_send_wakes_the_proxy(void **state)
{
    (void)state;
    struct engine *engine = &comms[0]->engine;
    static uint64_t parts[2] = {42};
    covey_window *windows[2];
    pthread_t sender, getter;
    bool is_sent = false;
    void *result;
    OK(covey_group_begin());
    for (int rank = 0; rank < 2; rank++)
        OK(covey_window_register(comms[rank], &parts[rank], 8, &windows[rank]));
    OK(covey_group_end());
    pthread_mutex_lock(&engine->mail_lock);
    assert_int_equal(pthread_create(&getter, NULL, get_from_rank_0, windows[1]), 0);
    usleep(100000);
    assert_int_equal(pthread_create(&sender, NULL, send_behind_the_lock, &is_sent), 0);
    pthread_mutex_unlock(&engine->mail_lock);
    pthread_join(sender, NULL);
    pthread_join(getter, &result);
    assert_true(is_sent && result);
    assert_memory_equal(got[1], parts, 8);
    for (int rank = 0; rank < 2; rank++)
        OK(covey_window_free(windows[rank]));
}

static void broadcast_from(int root, size_t bytes)
{
    memset(got, 0, sizeof got);
    OK(covey_broadcast(comms[root], sent, got[root], bytes, COVEY_UINT8, root, NULL));
    OK(covey_broadcast(comms[!root], NULL, got[!root], bytes, COVEY_UINT8, root, NULL));
    assert_memory_equal(got[0], sent, bytes);
    assert_memory_equal(got[1], sent, bytes);
}

/* A program from the shelf still has the ops that it had, wherever they lie. */
static void calls_that_take_turns_are_bound_once(void **state)
{
    (void)state;
    struct program *program = &comms[0]->engine.run.program;
    const struct op *ops[2];
    for (int call = 0; call < 6; call++) {
        broadcast_from(call % 2, 100);
        ops[call % 2] = call < 2 ? program->ops : ops[call % 2];
        assert_ptr_equal(program->ops, ops[call % 2]);
    }
    assert_ptr_not_equal(ops[0], ops[1]);
    for (size_t call = 0; call < 9 * (size_t)SHELF_PLACES; call++)
        broadcast_from((int)(call % 2), 1 + call % (3 * (size_t)SHELF_PLACES) * 7);
}

static void slots_for_a_far_reader_hold_the_same(void **state)
{
    (void)state;
    struct link *link = &comms[0]->engine.link;
    if (!cpu_has_islands()) {
        print_message("skipped: only AMD's processors take that way\n");
        skip();
    }
    link->fanout.farness = link_peer(link, 1)->message_out.farness = UINT8_MAX / 2;
    broadcast_from(0, 2 * LINK_FAR_BYTES);
    assert_true(comms[0]->engine.run.program.slots[0].is_far);
    assert_true(send_now(LINK_FAR_BYTES, 5) && receive_now(LINK_FAR_BYTES, 5));
    assert_memory_equal(got[1], sent + 5, LINK_FAR_BYTES);
}

int main(void)
{
#define ON_TWO_RANKS(test) cmocka_unit_test_setup_teardown(test, join, leave)
    const struct CMUnitTest tests[] = {
        ON_TWO_RANKS(short_messages_need_no_request),
        ON_TWO_RANKS(an_earlier_receive_or_message_goes_first),
        ON_TWO_RANKS(tiny_messages_that_nobody_receives_are_bounded),
        ON_TWO_RANKS(messages_that_find_no_roomy_parcel_are_offered),
        ON_TWO_RANKS(a_receive_waits_for_the_rest_of_a_roomy_parcel),
        ON_TWO_RANKS(a_posted_receive_spares_the_offer),
        ON_TWO_RANKS(an_invitation_ends_with_its_receive),
        ON_TWO_RANKS(a_send_wakes_the_proxy),
        ON_TWO_RANKS(calls_that_take_turns_are_bound_once),
        ON_TWO_RANKS(slots_for_a_far_reader_hold_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
