/* Windows, their pointers, and one-sided calls, on host memory. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "chaos/leftovers.h"
#include "nccl/ranks.h"

enum { PAGE = 4096, ROUNDS = SCALED(200, 20), DRIVEN = 3 };

struct area {
    uint8_t *memory;
    ncclWindow_t window;
};

static struct area area_make(ncclComm_t comm, size_t bytes)
{
    struct area area;
    CHECK_SUCCESS(ncclMemAlloc((void **)&area.memory, bytes));
    memset(area.memory, 0, bytes);
    CHECK_BEGUN(ncclCommWindowRegister(comm, area.memory, bytes, &area.window, 1));
    CHECK(area.window);
    return area;
}

/* No other process can map it. */
static struct area area_make_private(size_t bytes)
{
    struct area area = {memset(check_alloc(bytes), 0, bytes)};
    CHECK_SUCCESS(ncclCommWindowRegister(world, area.memory, bytes, &area.window, 0));
    return area;
}

static ncclResult_t put(ncclComm_t comm, const void *send, size_t bytes, int peer,
                        ncclWindow_t window, size_t offset)
{
    return ncclPutSignal(send, bytes, ncclUint8, peer, window, offset, 0, 0, 0, comm, NULL);
}

static ncclResult_t wait_for(ncclComm_t comm, int peer, int count)
{
    return ncclWaitSignal(1, &(ncclWaitSignalDesc_t){count, peer}, comm, NULL);
}

static void check_filled(const uint8_t *memory, size_t bytes, int wanted)
{
    CHECK_EQUAL(memory[0], wanted);
    CHECK(memcmp(memory, memory + 1, bytes - 1) == 0);
}

/* Two ranks put a byte at `offset` of each other's part. */
static void swap(struct rank *self, ncclComm_t comm, struct area area, size_t offset)
{
    CHECK_SUCCESS(put(comm, &(uint8_t){7 + self->rank}, 1, !self->rank, area.window, offset));
    CHECK_SUCCESS(wait_for(comm, !self->rank, 1));
    CHECK_EQUAL(area.memory[offset], 8 - self->rank);
}

static ncclComm_t join_with(struct rank *self, int contexts, int indices, int eager)
{
    ncclConfig_t config = make_config(1);
    ncclComm_t comm = NULL;
    config.hints[HINT_NUM_RMA_CTX] = contexts;
    config.hints[HINT_NUM_RMA_SIG] = indices;
    config.hints[HINT_RMA_EAGER_INIT] = eager;
    CHECK_SUCCESS(ncclCommInitRankConfig(&comm, self->size, fresh_id(self), self->rank, &config));
    return comm;
}

/* ---- Puts and signals ---- */

static void run_all_to_all(struct rank *self)
{
    struct area area = area_make(world, PAGE);
    ncclWaitSignalDesc_t waits[3];
    for (int32_t round = 0; round < ROUNDS; round++) {
        int32_t mine[] = {round, self->rank}, (*got)[2] = (void *)area.memory;
        CHECK_SUCCESS(ncclGroupStart());
        for (int peer = 0; peer < 3; peer++) {
            waits[peer] = (ncclWaitSignalDesc_t){1, peer};
            CHECK_SUCCESS(ncclPutSignal(mine, 2, ncclInt32, peer, area.window,
                                        self->rank * sizeof mine, 0, 0, 0, world, NULL));
        }
        CHECK_SUCCESS(ncclWaitSignal(3, waits, world, NULL));
        CHECK_SUCCESS(ncclGroupEnd());
        for (int peer = 0; peer < 3; peer++) {
            CHECK(got[peer][0] == round && got[peer][1] == peer);
            CHECK_SUCCESS(ncclSignal(peer, 0, 0, 0, world, NULL));
        }
        CHECK_SUCCESS(ncclWaitSignal(3, waits, world, NULL));
    }
    CHECK_SUCCESS(ncclCommWindowDeregister(world, area.window));
    CHECK_SUCCESS(ncclMemFree(area.memory));
}

TEST(all_ranks_put_to_all)
{
    HOST_JOB(3, run_all_to_all);
    HOST_JOB(3, run_all_to_all, .threads = ALL_THREADS);
    HOST_JOB(3, run_all_to_all, .network = "tcp");
}

static bool is_frozen(pid_t process)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*s (%*[^)]) %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

/* The data goes through rank 1's proxy, and the signal straight into shared memory. So the put must
 * not get as far as its signal while that rank is frozen. */
static void run_two_routes(struct rank *self)
{
    struct area area = area_make_private(PAGE);
    pid_t target = getpid();
    CHECK_SUCCESS(ncclBcast(&target, 1, ncclInt32, 1, world, NULL));
    job_meet(self);
    if (self->rank == 0) {
        while (!is_frozen(target))
            sleep_ms(1);
        job_post(self, 0);
        CHECK_SUCCESS(put(world, "!", 1, 1, area.window, 0));
        CHECK_EQUAL(job_posts(self, 1), 1);
    } else if (self->rank == 1) {
        raise(SIGSTOP);
        CHECK_SUCCESS(wait_for(world, 0, 1));
        CHECK_EQUAL(area.memory[0], '!');
    } else {
        job_await(self, 0, 1);
        sleep_ms(50);
        job_post(self, 1);
        kill(target, SIGCONT);
    }
    job_meet(self);
    CHECK_SUCCESS(ncclCommWindowDeregister(world, area.window));
    free(area.memory);
}

TEST(a_signal_does_not_overtake_data_on_another_route)
{
    HOST_JOB(3, run_two_routes, .env = "COVEY_DEBUG=info");
    job_assert_logged("window 1 has", "3 of 3 parts are mapped");
    job_assert_logged("window 2 has", "proxies serve the rest");
}

/* Rank 0 waits for `count` signals, of which the last comes late and with a mark. */
static void await_mark(struct rank *self, ncclComm_t comm, struct area area, int count, int index,
                       int context)
{
    job_meet(self);
    if (self->rank == 0) {
        CHECK_SUCCESS(
            ncclWaitSignal(1, &(ncclWaitSignalDesc_t){count, 1, index, context}, comm, NULL));
        CHECK_EQUAL(area.memory[0], '!');
        area.memory[0] = 0;
    } else {
        sleep_ms(20);
        CHECK_SUCCESS(
            ncclPutSignal("!", 1, ncclUint8, 0, area.window, 0, index, context, 0, comm, NULL));
    }
}

/* Every lane has one signal, so a counter that two share would end a wait for two too early. */
static void run_lanes(struct rank *self)
{
    enum { CONTEXTS = 2, INDICES = COVEY_SIGNALS / 3 };
    ncclComm_t parent = join_with(self, CONTEXTS, INDICES, 0), comm = NULL;
    CHECK_SUCCESS(ncclCommSplit(parent, 0, 0, &comm, NULL));
    struct area area = area_make(comm, PAGE);
    for (int lane = 0; lane < CONTEXTS * INDICES; lane++)
        CHECK_SUCCESS(ncclSignal(0, lane % INDICES, lane / INDICES, 0, comm, NULL));
    await_mark(self, comm, area, 2, 0, 0);
    await_mark(self, comm, area, 2, INDICES - 1, CONTEXTS - 1);
    await_mark(self, comm, area, 1, INDICES - 1, CONTEXTS - 1); /* those two are used up */
    CHECK_RESULT(ncclSignal(0, INDICES, 0, 0, comm, NULL), ncclInvalidArgument, "numRmaSig");
    CHECK_RESULT(ncclSignal(0, 0, CONTEXTS, 0, comm, NULL), ncclInvalidArgument, "numRmaCtx");
    destroy_all((ncclComm_t[]){comm, parent}, 2);
}

TEST(each_peer_index_and_context_has_a_counter_of_its_own)
{
    HOST_JOB(2, run_lanes, .bare = true, .env = "COVEY_DEBUG=info");
    job_assert_logged("window 3 has", "parts are mapped"); /* after two of counters */
}

static void run_signal_alone(struct rank *self)
{
    for (int i = 0; i < 3; i++)
        CHECK_SUCCESS(ncclSignal(!self->rank, 0, 0, 0, world, NULL));
    CHECK_SUCCESS(wait_for(world, !self->rank, 2));
    CHECK_SUCCESS(wait_for(world, !self->rank, 1));
    job_meet(self);
}

static void run_too_early(struct rank *self)
{
    CHECK_RESULT(ncclSignal(0, 0, 0, 0, world, NULL), ncclInvalidUsage, "register a window");
    ncclComm_t eager = join_with(self, NCCL_UNSET, NCCL_UNSET, 1);
    CHECK_SUCCESS(ncclSignal(0, 0, 0, 0, eager, NULL));
    CHECK_SUCCESS(wait_for(eager, 0, 1));
    CHECK_SUCCESS(ncclCommDestroy(eager));
}

TEST(signals_need_no_window_if_eager)
{
    HOST_JOB(2, run_signal_alone, .env = "NCCL_RMA_EAGER_INIT=1");
    HOST_JOB(1, run_too_early);
}

/* ---- Groups and non-blocking communicators ---- */

/* Each rank passes on what it gets, and the group names the last of the chain first. */
static void run_chain(UNUSED struct rank *self)
{
    ncclComm_t comms[DRIVEN];
    struct area areas[DRIVEN];
    struct holdings before = holdings_count();
    CHECK_SUCCESS(ncclCommInitAll(comms, DRIVEN, NULL));
    CHECK_SUCCESS(ncclGroupStart());
    for (int i = 0; i < DRIVEN; i++)
        areas[i] = area_make(comms[i], PAGE);
    CHECK_RESULT(ncclWinGetUserPtr(comms[0], areas[0].window, &(void *){NULL}), ncclInvalidArgument,
                 "end the group");
    CHECK_SUCCESS(ncclGroupEnd());

    memset(areas[DRIVEN - 1].memory, 9, PAGE);
    CHECK_SUCCESS(ncclGroupStart());
    for (int i = 0; i < DRIVEN; i++) {
        if (i < DRIVEN - 1)
            CHECK_SUCCESS(wait_for(comms[i], i + 1, 1));
        if (i > 0)
            CHECK_SUCCESS(put(comms[i], areas[i].memory, PAGE, i - 1, areas[i].window, 0));
        CHECK_SUCCESS(ncclAllReduce(areas[i].memory, areas[i].memory, PAGE, ncclUint8, ncclSum,
                                    comms[i], NULL));
    }
    CHECK_SUCCESS(ncclGroupEnd());
    for (int i = 0; i < DRIVEN; i++) {
        check_filled(areas[i].memory, PAGE, 9 * DRIVEN);
        CHECK_SUCCESS(i ? ncclCommDestroy(comms[i]) : ncclCommAbort(comms[i]));
        CHECK_SUCCESS(ncclMemFree(areas[i].memory));
    }
    holdings_check(&before);
}

TEST(one_thread_registers_for_all_ranks_and_keeps_each_ones_order)
{
    HOST_JOB(1, run_chain, .bare = true);
    HOST_JOB(1, run_chain, .bare = true, .network = "tcp");
}

static void run_non_blocking(struct rank *self)
{
    ncclComm_t comm = join(self, 0);
    job_await(self, 0, self->rank);
    struct area area = area_make(comm, PAGE);
    if (self->rank == 0) {
        CHECK_RESULT(state_of(comm), ncclInProgress);
        job_post(self, 0);
    }
    CHECK_SUCCESS(await_state(comm));
    swap(self, comm, area, 0);
    job_meet(self);

    /* Rank 1 never comes. */
    if (self->rank == 0) {
        CHECK_RESULT(ncclCommWindowRegister(comm, area.memory, 8, &area.window, 0), ncclInProgress);
        CHECK_SUCCESS(ncclCommWindowDeregister(comm, area.window));
    }
    job_await(self, 1, self->rank);
    CHECK_SUCCESS(ncclCommAbort(comm));
    job_post(self, 1);
}

TEST(a_non_blocking_registration_is_polled_and_can_be_aborted)
{
    HOST_JOB(2, run_non_blocking, .bare = true);
}

/* ---- Pointers ---- */

static void run_pointers(struct rank *self)
{
    bool is_near = *(const bool *)self->argument;
    ncclCommProperties_t facts = {NCCL_HEADER(ncclCommProperties_t)};
    ncclTeam_t team = ncclTeamWorld(world), lsa = ncclTeamLsa(world), rail = ncclTeamRail(world);
    CHECK_SUCCESS(ncclCommQueryProperties(world, &facts));
    CHECK(facts.hostRmaSupport && !facts.deviceApiSupport && !facts.multimemSupport);
    CHECK(lsa.nRanks == (is_near ? 2 : 1) && facts.nLsaTeams * lsa.nRanks == 2);
    CHECK(rail.nRanks == facts.nLsaTeams && rail.stride == lsa.nRanks);

    struct area area = area_make(world, PAGE);
    void *pointer = NULL, *same = NULL;
    CHECK_SUCCESS(ncclWinGetUserPtr(world, area.window, &pointer));
    CHECK(pointer == area.memory);
    CHECK_SUCCESS(ncclGetLsaMultimemDevicePointer(area.window, 0, &pointer));
    CHECK(!pointer);
    for (int peer = 0; peer < 2; peer++) {
        int mate = ncclTeamRankToLsa(world, team, peer);
        CHECK_SUCCESS(ncclGetPeerDevicePointer(area.window, 5 + self->rank, peer, &pointer));
        CHECK_EQUAL(pointer != NULL, is_near || peer == self->rank);
        CHECK_RESULT(ncclGetLsaDevicePointer(area.window, 5 + self->rank, mate, &same),
                     pointer ? ncclSuccess : ncclInvalidArgument);
        if (pointer) {
            CHECK(pointer == same);
            *(uint8_t *)pointer = 1;
            CHECK_RESULT(ncclGetPeerDevicePointer(area.window, PAGE, peer, &same),
                         ncclInvalidArgument, "4096");
        }
    }
    job_meet(self);
    CHECK(area.memory[5 + self->rank] == 1 && area.memory[6 - self->rank] == is_near);
    CHECK_RESULT(ncclGetPeerDevicePointer(area.window, 0, 2, &same), ncclInvalidArgument, "rank 2");
    CHECK_RESULT(ncclGetPeerDevicePointer(area.window, 0, 0, NULL), ncclInvalidArgument);
}

TEST(pointers_teams_and_properties_agree)
{
    HOST_JOB(2, run_pointers, &(bool){true}, .network = "shm");
    HOST_JOB(2, run_pointers, &(bool){false}, .network = "tcp");
}

/* ---- What Covey's own windows would refuse ---- */

static void run_awkward(struct rank *self)
{
    struct area unequal = area_make(world, PAGE << self->rank), odd = {unequal.memory + self->rank};
    void *pointer = NULL;
    swap(self, world, unequal, PAGE - 1);
    CHECK_RESULT(put(world, "", 1, 1, unequal.window, PAGE), ncclInvalidArgument, "every rank");

    CHECK_SUCCESS(ncclCommWindowRegister(world, odd.memory, 8, &odd.window, 0));
    CHECK_RESULT(put(world, "", 1, 1, odd.window, 0), ncclInvalidUsage, "rank 1", "aligned");
    CHECK_SUCCESS(ncclGetPeerDevicePointer(odd.window, 1, self->rank, &pointer));
    CHECK(pointer == odd.memory + 1);
    CHECK_SUCCESS(ncclCommWindowDeregister(world, odd.window));

    struct area private = area_make_private(PAGE);
    CHECK_RESULT(ncclGetPeerDevicePointer(private.window, 0, !self->rank, &pointer),
                 ncclInvalidUsage, "covey_mem_alloc");
    swap(self, world, private, 0);
    check_members(self, world, FIRST(2));
    CHECK_SUCCESS(ncclCommWindowDeregister(world, private.window));
    free(private.memory);

    ncclComm_t comm = join_with(self, 1, 1 + COVEY_SIGNALS * self->rank, 0);
    CHECK_RESULT(put(comm, "", 1, 0, area_make(comm, 8).window, 0), ncclInvalidUsage, "numRmaSig");
    check_members(self, comm, FIRST(2));
    CHECK_SUCCESS(ncclCommDestroy(comm));
}

TEST(unequal_misaligned_and_private_memory_is_still_registered)
{
    HOST_JOB(2, run_awkward, .network = "shm");
}

static void refuse_puts(struct rank *self, ncclWindow_t window)
{
    static const uint8_t ones[] = {1, 1};
    int peer = !self->rank;
    CHECK_RESULT(put(world, ones, 2, peer, window, PAGE - 1), ncclInvalidArgument, "4095");
    CHECK_RESULT(put(world, ones, 2, peer, window, SIZE_MAX), ncclInvalidArgument, "offset");
    CHECK_RESULT(put(world, ones, 2, 2, window, 0), ncclInvalidArgument, "peer is 2");
    CHECK_RESULT(put(world, NULL, 2, peer, window, 0), ncclInvalidArgument, "NULL");
    CHECK_RESULT(put(world, ones, 2, peer, NULL, 0), ncclInvalidArgument, "window");
    CHECK_RESULT(put(NULL, ones, 2, peer, window, 0), ncclInvalidArgument, "NULL");
    CHECK_RESULT(
        ncclPutSignal(ones, SIZE_MAX / 4 + 2, ncclInt32, peer, window, 0, 0, 0, 0, world, NULL),
        ncclInvalidArgument, "elements");
    CHECK_RESULT(ncclPutSignal(ones, 1, ncclNumTypes, peer, window, 0, 0, 0, 0, world, NULL),
                 ncclInvalidArgument, "type");
    CHECK_RESULT(ncclSignal(peer, 0, 0, 1, world, NULL), ncclInvalidArgument, "flags");
    CHECK_RESULT(ncclSignal(peer, -1, 0, 0, world, NULL), ncclInvalidArgument, "index");
}

/* A wait that ran in spite of its bad second half would never end. */
static void run_bad_arguments(struct rank *self)
{
    ncclComm_t other = join(self, 1);
    struct area area = area_make(world, PAGE), foreign = area_make(other, PAGE);
    ncclWaitSignalDesc_t waits[] = {{1, 0}, {1, -1}};
    ncclWindow_t window = area.window;
    CHECK_RESULT(ncclCommWindowRegister(world, NULL, 8, &window, 0), ncclInvalidArgument);
    CHECK_RESULT(ncclCommWindowRegister(world, waits, 0, &window, 0), ncclInvalidArgument);
    CHECK(!window);
    refuse_puts(self, area.window);
    CHECK_RESULT(put(world, "", 1, 0, foreign.window, 0), ncclInvalidArgument, "window");
    CHECK_RESULT(ncclCommWindowDeregister(world, foreign.window), ncclInvalidArgument);
    CHECK_RESULT(ncclWaitSignal(2, waits, world, NULL), ncclInvalidArgument, "peer is -1");
    CHECK_RESULT(ncclWaitSignal(0, waits, world, NULL), ncclInvalidArgument);
    CHECK_RESULT(ncclWaitSignal(1, NULL, world, NULL), ncclInvalidArgument);
    CHECK_RESULT(wait_for(world, 0, 0), ncclInvalidArgument, "opCnt");
    job_meet(self);
    check_filled(area.memory, PAGE, 0);
    job_meet(self);
    swap(self, world, area, 0);
    CHECK_SUCCESS(ncclCommDestroy(other));
}

TEST(a_bad_argument_changes_nothing)
{
    HOST_JOB(2, run_bad_arguments);
}

/* ---- Endings ---- */

static void run_endings(struct rank *self)
{
    struct area first = area_make(world, PAGE), second = area_make(world, PAGE);
    void *pointer = NULL;
    CHECK_SUCCESS(ncclCommSuspend(world, NCCL_SUSPEND_MEM));
    CHECK_SUCCESS(ncclCommResume(world));
    swap(self, world, first, 0);

    job_await(self, 0, self->rank); /* so rank 0 deregisters alone */
    CHECK_SUCCESS(ncclCommDeregister(world, first.window));
    CHECK_RESULT(ncclCommWindowDeregister(world, first.window), ncclInvalidArgument);
    CHECK_RESULT(put(world, "", 1, 0, first.window, 0), ncclInvalidArgument, "deregistered");
    job_post(self, 0);
    swap(self, world, second, 0);

    job_meet(self);
    CHECK_SUCCESS(ncclCommDestroy(world));
    CHECK_RESULT(ncclGetPeerDevicePointer(second.window, 0, 0, &pointer), ncclInvalidArgument);
    CHECK_SUCCESS(ncclCommWindowDeregister(world, second.window));
    CHECK_EQUAL(second.memory[0], 8 - self->rank);
    world = NULL;
}

TEST(a_window_outlasts_a_suspend_and_ends_with_no_peer)
{
    HOST_JOB(2, run_endings);
}

static void run_death(struct rank *self)
{
    struct area area = area_make(world, PAGE);
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    CHECK_RESULT(wait_for(world, 1, 1), ncclRemoteError, "rank 1");
    CHECK_SUCCESS(ncclCommWindowDeregister(world, area.window));
    CHECK_RESULT(ncclCommWindowRegister(world, area.memory, PAGE, &area.window, 0), ncclRemoteError,
                 "rank 1");
    CHECK(!area.window);
}

TEST(a_wait_on_a_dead_peer_ends_with_its_name)
{
    HOST_JOB(2, run_death, .killed = BIT(1));
}

/* Rank 2 leaves early, and rank 1 right behind its put. */
static void run_leavers(struct rank *self)
{
    struct area area = area_make(world, PAGE);
    job_meet(self);
    if (self->rank == 0) {
        CHECK_SUCCESS(wait_for(world, 1, 1));
        CHECK_EQUAL(area.memory[0], '!');
    } else if (self->rank == 1) {
        job_await(self, 0, 1);
        sleep_ms(50);
        CHECK_SUCCESS(put(world, "!", 1, 0, area.window, 0));
    }
    CHECK_SUCCESS(ncclCommDestroy(world));
    world = NULL;
    job_post(self, 0);
}

TEST(ranks_that_are_done_may_leave_during_a_wait)
{
    HOST_JOB(3, run_leavers);
    HOST_JOB(3, run_leavers, .network = "tcp");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_ranks_put_to_all),
        shm_test(a_signal_does_not_overtake_data_on_another_route),
        cmocka_unit_test(each_peer_index_and_context_has_a_counter_of_its_own),
        cmocka_unit_test(signals_need_no_window_if_eager),
        cmocka_unit_test(one_thread_registers_for_all_ranks_and_keeps_each_ones_order),
        cmocka_unit_test(a_non_blocking_registration_is_polled_and_can_be_aborted),
        cmocka_unit_test(pointers_teams_and_properties_agree),
        cmocka_unit_test(unequal_misaligned_and_private_memory_is_still_registered),
        cmocka_unit_test(a_bad_argument_changes_nothing),
        cmocka_unit_test(a_window_outlasts_a_suspend_and_ends_with_no_peer),
        cmocka_unit_test(a_wait_on_a_dead_peer_ends_with_its_name),
        cmocka_unit_test(ranks_that_are_done_may_leave_during_a_wait),
    };
    return JOB_MAIN(tests, argc, argv);
}
