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

enum { ROOMY = 70001 };

/* Leaves a parcel as a sender would who has lost the core after so many bytes, and gives it. */
static char *send_in_part(uint32_t filled)
{
    const struct link *link = &comms[1]->engine.link;
    assert_true(send_now(ROOMY, 1));
    char *data = link_data_of(link, link_next_cell(&link_peer(link, 0)->message_in));
    *area_filled_word(data) = filled;
    memset(data + filled, 0, ROOMY - filled);
    return data;
}

static void fill_up_to(char *data, uint32_t filled)
{
    uint32_t before = *area_filled_word(data);
    memcpy(data + before, sent + 1 + before, filled - before);
    *area_filled_word(data) = filled;
}

static void a_receive_waits_for_the_rest_of_a_roomy_parcel(void **state)
{
    (void)state;
    covey_request *request;
    char *data = send_in_part(16 * KIB);
    assert_false(receive_now(ROOMY, 1));
    OK(covey_recv(comms[1], got[1], ROOMY, COVEY_UINT8, 0, 1, COVEY_OPTS(.request = &request)));
    assert_int_equal(covey_test(request), COVEY_PENDING);
    fill_up_to(data, ROOMY);
    OK(covey_wait(request));
    assert_memory_equal(got[1], sent + 1, ROOMY);
}

static void a_parcel_that_stays_half_full_fails_its_receive(void **state)
{
    (void)state;
    send_in_part(16 * KIB);
    OK(covey_comm_destroy(comms[0]));
    comms[0] = NULL;
    assert_int_equal(covey_recv(comms[1], got[1], ROOMY, COVEY_UINT8, 0, 1, NULL),
                     COVEY_ERR_PEER_LOST);
}

static struct batches lend_all(struct stage *stage, size_t done)
{
    (void)stage, (void)done;
    return (struct batches){.output = got[1], .count = SIZE_MAX, .depth = 1, .ready = SIZE_MAX};
}

/* Half a slice would shift the later ones across the ends of its batches. */
static void a_stage_takes_whole_slices_of_a_roomy_parcel(void **state)
{
    (void)state;
    struct engine *engine = &comms[1]->engine;
    covey_request *request = request_new(
        engine,
        &(struct call){
            .signature = {.kind = CALL_RECV, .dtype = COVEY_UINT8, .count = ROOMY, .root = 1},
            .output_layout = {.total = ROOMY, .stride = ROOMY},
            .timeout = FOREVER,
            .stage = &(struct stage){lend_all}});
    char *data = send_in_part(MESSAGE_SLICE_BYTES / 2);
    request_begin(request);
    engine_submit(engine, request);
    assert_int_equal(request->transfer.done, 0);
    fill_up_to(data, 3 * MESSAGE_SLICE_BYTES / 2);
    assert_true(engine_advance(engine));
    assert_int_equal(request->transfer.done, MESSAGE_SLICE_BYTES);
    fill_up_to(data, ROOMY);
    assert_true(engine_advance(engine) && !request_running(request));
    assert_memory_equal(got[1], sent + 1, ROOMY);
    request_delete(request);
}

/* There must be just one. */
static struct dump_meter meter_of(int rank, enum call_kind kind)
{
    struct sync sync = ticks_sync();
    struct dump_meter meter, found = {0};
    for (size_t i = 0; i < METERS; i++)
        if (recorder_read_meter(&comms[rank]->engine.recorder, i, &sync, &meter) &&
            meter.kind == kind) {
            assert_string_equal(found.algorithm, "");
            found = meter;
        }
    return found;
}

static void messages_are_metered_alike_on_either_way(void **state)
{
    (void)state;
    assert_false(receive_now(ROOMY, 1));
    assert_true(send_now(ROOMY, 1) && receive_now(ROOMY, 1));
    assert_true(meter_of(0, CALL_SEND).nanoseconds && meter_of(1, CALL_RECV).nanoseconds);
    assert_true(send_now(8, 1) && receive_now(8, 1));
    OK(covey_send(comms[0], sent, 8, COVEY_UINT8, 1, 1, COVEY_OPTS(.timeout_ms = 20000)));
    OK(covey_recv(comms[1], got[1], 8, COVEY_UINT8, 0, 1, COVEY_OPTS(.timeout_ms = 20000)));
    for (int rank = 0; rank < 2; rank++) {
        struct dump_meter meter = meter_of(rank, rank ? CALL_RECV : CALL_SEND);
        assert_string_equal(meter.algorithm, "mail");
        assert_int_equal(meter.calls, 3);
        assert_int_equal(meter.bytes, ROOMY + 16);
    }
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

/* Binds a call, or fetches it, and does not run it. */
static struct program *program_for(enum call_kind kind, size_t bytes, bool in_place)
{
    struct run *run = &comms[0]->engine.run;
    struct call call = {.signature = {.kind = kind, .dtype = COVEY_UINT8, .count = bytes},
                        .input = got[in_place],
                        .output = got[1],
                        .input_layout = {.total = bytes, .stride = bytes},
                        .output_layout = {.total = bytes, .stride = bytes}};
    OK(shelf_fetch(&run->shelf, &run->program, &call));
    return &run->program;
}

static bool streams(const struct program *program)
{
    for (const struct op *op = program->ops; op->code != OP_END_OF_LANE || !op->finish; op++)
        if (op->code >= OP_COPY && op->code <= OP_SHARED && op->hints & COMBINE_STREAM_LAST)
            return true;
    return false;
}

static void a_call_streams_whatever_came_before(void **state)
{
    (void)state;
    struct engine *engine = &comms[0]->engine;
    int streamed = 0;
    for (size_t bytes = 64 * KIB; bytes <= 256 * MIB; bytes += bytes / 4)
        for (int i = 0; i < 4; i++) {
            enum call_kind kind = i / 2 ? CALL_ALLREDUCE : CALL_REDUCE;
            engine_retune(engine, NULL);
            bool in_place = i % 2, alone = streams(program_for(kind, bytes, in_place));
            engine_retune(engine, NULL);
            program_for(kind, bytes, !in_place);
            assert_int_equal(streams(program_for(kind, bytes, in_place)), alone);
            streamed += alone;
        }
    assert_true(streamed > 0);
}

/* Uneven calls are never kept. Among so many ranks the root of a gatherv has a large program, and
 * any other rank a small one. */
static void large_and_small_programs_keep_their_workspaces(void **state)
{
    (void)state;
    enum { RANKS = 64 };
    static struct extent blocks[RANKS];
    static struct link_peer peers[RANKS];
    static struct run run;
    struct link link = {.trace = &(struct trace){.size = RANKS}, .peers = peers};
    struct remote remote = {0};
    struct topo topo = topo_one_host(RANKS);
    struct params params;
    struct tuner tuner;
    params_default(&params);
    OK(tuner_init(&tuner, &topo, &params, engine_limits(&topo), 0));
    OK(program_init(&run.program, &link, &remote, &tuner, reducer_get(VECTOR_AUTO)));
    struct workspace first[2];
    for (int i = 0; i < 6; i++) {
        int root = i % 2;
        struct call call = {.signature = {.kind = CALL_GATHERV, .dtype = COVEY_UINT8, .root = root},
                            .output_layout.table = root ? NULL : blocks};
        OK(shelf_fetch(&run.shelf, &run.program, &call));
        first[root] = i < 2 ? run.program.workspace : first[root];
        assert_ptr_equal(run.program.workspace.start, first[root].start);
        assert_ptr_equal(run.shelf.spares.large.start, first[0].start);
    }
    assert_true(first[0].bytes > WORKSPACE_SMALL && first[1].bytes <= WORKSPACE_SMALL);
    shelf_clear(&run.shelf, &run.program);
    program_destroy(&run.program);
    tuner_destroy(&tuner);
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
        ON_TWO_RANKS(a_parcel_that_stays_half_full_fails_its_receive),
        ON_TWO_RANKS(a_stage_takes_whole_slices_of_a_roomy_parcel),
        ON_TWO_RANKS(messages_are_metered_alike_on_either_way),
        ON_TWO_RANKS(a_posted_receive_spares_the_offer),
        ON_TWO_RANKS(an_invitation_ends_with_its_receive),
        ON_TWO_RANKS(a_send_wakes_the_proxy),
        ON_TWO_RANKS(calls_that_take_turns_are_bound_once),
        ON_TWO_RANKS(a_call_streams_whatever_came_before),
        cmocka_unit_test(large_and_small_programs_keep_their_workspaces),
        ON_TWO_RANKS(slots_for_a_far_reader_hold_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
