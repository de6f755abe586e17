/* One-sided calls whose peer has freed its window, left, died, frozen or stayed away. */
#include "api/recovery.h"
#include "support/dice.h"
#include "support/window_rig.h"

enum { BYTES = 100000, DONE = 0 };

static void open_on_host(struct rig *rig, struct rank *self, enum backing backing)
{
    struct venue venue = host_venue(backing);
    rig_open(rig, self, &venue, BYTES);
}

/* ---- Freed windows ---- */

/* Rank 1 frees its window, but keeps the memory and registers it anew. */
static void replace_window(struct rig *rig, covey_window **old)
{
    *old = rig->window;
    if (rig->rank == 1)
        CHECK_OK(covey_window_free(*old));
    CHECK_OK(covey_window_register(rig->comm, rig->part, BYTES, &rig->window));
}

static void late_writes(struct rank *self)
{
    struct rig rig;
    covey_window *old;
    char *buffer = memset(check_alloc(BYTES), 1, BYTES);
    open_on_host(&rig, self, *(const enum backing *)self->argument);
    replace_window(&rig, &old);
    for (int i = 0; self->rank == 0 && i < 50; i++) {
        CHECK_OK(covey_put_signal(old, buffer, BYTES, 1, 0, 0, NULL));
        CHECK_OK(covey_atomic_add(old, 1, 1, 0, NULL, NULL));
        CHECK_OK(covey_window_flush(old, 1, NULL));
    }
    CHECK_OK(covey_window_free(self->rank == 0 ? old : NULL));
    rig_barrier(&rig);
    rig_check_set(&rig, rig.part, 0, BYTES);
    DO(&rig, covey_wait_signal, 0, COVEY_EQ, 0);
    rig_close(&rig);
    free(buffer);
}

TEST(late_writes_to_a_freed_window_are_dropped)
{
    JOB(2, late_writes, &(enum backing){POOLED});
    JOB(2, late_writes, &(enum backing){PLAIN});
}

struct late_read {
    enum backing backing;
    bool adds;
};

static void late_read(struct rank *self)
{
    const struct late_read *read = self->argument;
    struct rig rig;
    covey_window *old;
    uint64_t word = 7;
    open_on_host(&rig, self, read->backing);
    replace_window(&rig, &old);
    if (self->rank == 0) {
        CHECK_STATUS(read->adds ? covey_atomic_add(old, 1, 1, 0, &word, NULL)
                                : covey_get(old, &word, sizeof word, 1, 0, NULL),
                     COVEY_ERR_MISMATCH, "rank 0 reads", NAMED(1), "has freed");
        CHECK_OK(covey_window_free(old));
    }
    job_meet(self);
    CHECK_EQUAL(word, 7);
    rig_check_set(&rig, rig.part, 0, BYTES);
    rig_close(&rig);
}

TEST(a_late_read_of_a_freed_window_is_an_error)
{
    for (int i = 0; i < 4; i++)
        JOB(2, late_read, &(struct late_read){i / 2 ? POOLED : PLAIN, i % 2});
}

/* Rank 0 frees its window and leaves while its put is under way, or barely over. */
static void put_and_go(struct rank *self)
{
    struct rig rig;
    covey_request *put;
    char *buffer = check_alloc(BYTES);
    open_on_host(&rig, self, *(const enum backing *)self->argument);
    rig_draw(&rig, buffer, 1, BYTES);
    if (self->rank == 0) {
        CHECK_OK(covey_put_signal(rig.window, buffer, BYTES, 1, 0, 0, COVEY_OPTS(.request = &put)));
        rig_close(&rig);
        CHECK_OK(covey_wait(put));
        job_leave(self);
    }
    job_meet(self);
    free(buffer);
    if (self->rank == 0)
        return;
    DO(&rig, covey_take_signal, 0, 1);
    rig_check_drawn(&rig, rig.part, 1, BYTES);
    CHECK_STATUS(covey_take_signal(rig.window, 0, 1, NULL), COVEY_ERR_PEER_LOST, "rank 0", "left");
    rig_close(&rig);
}

TEST(a_put_outlives_its_window_and_its_rank)
{
    JOB(2, put_and_go, &(enum backing){ALLOCATED});
    JOB(2, put_and_go, &(enum backing){PLAIN});
}

static int free_meanwhile(void *argument)
{
    struct rig *rig = argument;
    CHECK_OK(covey_window_free(rig->window));
    rig->window = NULL;
    job_post(rig->self, DONE);
    return 0;
}

/* The interrupt's check stands for another thread, and runs only once the call is waiting. */
static void free_under_a_barrier(struct rank *self)
{
    struct rig rig;
    open_on_host(&rig, self, *(const enum backing *)self->argument);
    if (self->rank == 0)
        covey_set_interrupt(free_meanwhile, &rig);
    else
        job_await(self, DONE, 1);
    CHECK_OK(covey_window_barrier(rig.window, NULL));
    covey_set_interrupt(NULL, NULL);
    rig_close(&rig);
}

TEST(a_barrier_outlives_its_window)
{
    JOB(2, free_under_a_barrier, &(enum backing){ALLOCATED});
    JOB(3, free_under_a_barrier, &(enum backing){PLAIN});
}

static void make_and_go(struct rank *self)
{
    covey_window *window;
    CHECK_OK(covey_window_alloc(self->comm, 8, &window));
    if (self->argument)
        CHECK_OK(covey_window_barrier(window, NULL));
    job_leave(self);
    CHECK_OK(covey_window_free(window));
}

TEST(a_rank_may_leave_as_soon_as_its_making_or_its_barrier_has_ended)
{
    JOB(7, make_and_go);
    JOB(7, make_and_go, &(bool){true});
}

/* ---- Calls that wait for rank 1 in vain ---- */

/* The first three can wait for a rank that is alive and well. */
enum call { WAIT, TAKE, BARRIER, GET, FETCH_ADD, FLUSH, FLUSH_ALL, CALLS };
enum fate { DEAD, FROZEN, ABSENT, REVOKING };

struct plight {
    enum fate fate;
    enum backing backing;
    covey_status status;
    const char *phrase;
};

/* A failure ends all calls on its communicator, so each has its own. */
struct attempt {
    struct rig rig;
    covey_request *request;
    uint64_t word;
};

static covey_status start_call(struct attempt *attempt, enum call call, int64_t timeout_ms)
{
    covey_window *window = attempt->rig.window;
    const covey_opts *opts = COVEY_OPTS(.request = &attempt->request, .timeout_ms = timeout_ms);
    switch (call) {
    case WAIT:
        return covey_wait_signal(window, 0, COVEY_NE, 0, opts);
    case TAKE:
        return covey_take_signal(window, 0, 1, opts);
    case BARRIER:
        return covey_window_barrier(window, opts);
    case GET:
        return covey_get(window, &attempt->word, sizeof attempt->word, 1, 0, opts);
    case FETCH_ADD:
        return covey_atomic_add(window, 1, 1, 0, &attempt->word, opts);
    default:
        return covey_window_flush(window, call == FLUSH ? 1 : COVEY_ALL_RANKS, opts);
    }
}

static void open_attempts(struct rank *self, struct attempt *attempts, enum backing backing)
{
    struct venue venue = host_venue(backing);
    for (enum call call = WAIT; call < CALLS; call++) {
        covey_comm *comm;
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
        rig_begin(&attempts[call].rig, comm, &venue, 8);
        rig_finish(&attempts[call].rig);
        job_meet(self);
        if (self->rank == 0)
            DO(&attempts[call].rig, covey_put, "x", 1, 1, 0); /* for a flush to ask about */
    }
}

static void wait_in_vain(struct rank *self, struct attempt *attempts, pid_t victim)
{
    const struct plight *plight = self->argument;
    bool needs_proxy = plight->backing == PLAIN || job_network_has_tcp();
    bool times_out = plight->status == COVEY_ERR_TIMEOUT;
    enum call end = needs_proxy && plight->fate <= FROZEN ? CALLS : GET;
    if (plight->fate <= FROZEN)
        await_freezing(victim);
    for (enum call call = WAIT; call < end; call++)
        CHECK_OK(start_call(&attempts[call], call, times_out ? BRIEF_MS : 0));
    job_post(self, DONE);
    if (plight->fate == DEAD)
        CHECK_EQUAL(kill(victim, SIGKILL), 0);
    for (enum call call = WAIT; call < end; call++) {
        check_note("awaiting call %d", call);
        bool has_name = plight->fate != ABSENT || call == BARRIER;
        CHECK_STATUS(covey_wait(attempts[call].request), plight->status,
                     has_name ? "rank 1" : "no rank has sent such a signal",
                     has_name ? plight->phrase : NULL);
    }
    if (plight->fate == FROZEN)
        thaw(victim);
    job_post(self, DONE);
}

static void in_vain(struct rank *self)
{
    const struct plight *plight = self->argument;
    struct attempt attempts[CALLS];
    pid_t victim = pid_of(self, 1);
    open_attempts(self, attempts, plight->backing);
    job_meet(self);
    if (self->rank == 0)
        wait_in_vain(self, attempts, victim);
    else if (plight->fate <= FROZEN)
        raise(SIGSTOP);
    job_await(self, DONE, 1);
    for (enum call call = WAIT; self->rank == 1 && plight->fate == REVOKING && call < CALLS; call++)
        CHECK_OK(covey_comm_revoke(attempts[call].rig.comm));
    job_await(self, DONE, 2);
    for (enum call call = WAIT; call < CALLS; call++) {
        CHECK_OK(covey_comm_abort(attempts[call].rig.comm));
        rig_close(&attempts[call].rig);
    }
}

#define IN_VAIN(fate, ...) \
    JOB(2, in_vain, &(struct plight){fate, __VA_ARGS__}, .killed = (fate) == DEAD ? BIT(1) : 0)

TEST(a_dead_peer_is_named)
{
    IN_VAIN(DEAD, ALLOCATED, COVEY_ERR_PEER_LOST, "died");
    IN_VAIN(DEAD, PLAIN, COVEY_ERR_PEER_LOST, "died");
}

TEST(a_frozen_peer_is_named)
{
    IN_VAIN(FROZEN, PLAIN, COVEY_ERR_TIMEOUT, "rank 1 (pid");
}

TEST(an_absent_peer_is_named)
{
    IN_VAIN(ABSENT, ALLOCATED, COVEY_ERR_TIMEOUT, "alive");
}

/* Rank 1 signals twice, and a third rank leaves. */
static void signal_too_little(struct rank *self)
{
    struct rig rig;
    open_on_host(&rig, self, ALLOCATED);
    for (int i = 0; self->rank == 1 && i < 2; i++)
        DO(&rig, covey_signal, 0, 5);
    rig_barrier(&rig);
    if (self->rank == 2)
        job_leave(self);
    job_meet(self);
    if (self->rank == 0)
        CHECK_STATUS(
            covey_wait_signal(rig.window, 5, COVEY_GE, 3, COVEY_OPTS(.timeout_ms = BRIEF_MS)),
            COVEY_ERR_TIMEOUT, "signal 5 >= 3", "the counter stands at 2",
            self->size == 2 ? "all ranks are alive" : "has lost rank 2");
    job_meet(self);
    rig_close(&rig);
}

TEST(a_timeout_tells_of_the_counter_and_the_ranks)
{
    JOB(2, signal_too_little);
    JOB(3, signal_too_little);
}

TEST(a_revoke_ends_waits)
{
    IN_VAIN(REVOKING, ALLOCATED, COVEY_ERR_REVOKED, "revoked");
    IN_VAIN(REVOKING, PLAIN, COVEY_ERR_REVOKED, "revoked");
}

/* Rank 0 has far more for frozen rank 1 than any link holds, and owes it a long answer too. */
static void beside_a_frozen_rank(struct rank *self)
{
    enum { LONG = 16 << 20 };
    struct rig rig;
    struct venue venue = host_venue(PLAIN);
    covey_request *stuck = NULL;
    char *buffer = check_alloc(LONG);
    pid_t victim = pid_of(self, 1);
    rig_open(&rig, self, &venue, LONG);
    if (self->rank == 0) { /* a link that is up takes more */
        DO(&rig, covey_put, buffer, LONG / 16, 1, 0);
        DO(&rig, covey_window_flush, 1);
    }
    job_meet(self);
    if (self->rank == 1) {
        CHECK_OK(covey_get(rig.window, buffer, LONG, 0, 0, COVEY_OPTS(.request = &stuck)));
        raise(SIGSTOP);
    } else if (self->rank == 0) {
        await_freezing(victim);
        CHECK_OK(covey_put(rig.window, buffer, LONG, 1, 0, COVEY_OPTS(.request = &stuck)));
        sleep_ms(20);
        DO(&rig, covey_put_signal, buffer, BYTES, 2, 0, 0);
        DO(&rig, covey_take_signal, 0, 1);
        thaw(victim);
    } else {
        DO(&rig, covey_take_signal, 0, 1);
        DO(&rig, covey_get, buffer, BYTES, 0, 0);
        DO(&rig, covey_signal, 0, 0);
    }
    if (stuck)
        CHECK_OK(covey_wait(stuck));
    rig_barrier(&rig);
    rig_close(&rig);
    free(buffer);
}

TEST(a_frozen_peer_holds_up_no_other)
{
    JOB(3, beside_a_frozen_rank);
}

/* ---- A death at any moment ---- */

static covey_status use_once(struct rank *self, char *buffer, uint64_t turn)
{
    covey_window *window;
    covey_status status = turn % 2 ? covey_window_register(self->comm, buffer, BYTES, &window)
                                   : covey_window_alloc(self->comm, BYTES, &window);
    if (status != COVEY_OK)
        return status;
    int next = (self->rank + 1) % self->size;
    status = covey_put_signal(window, buffer + BYTES, BYTES, next, 0, 0, NULL);
    if (status == COVEY_OK)
        status = covey_take_signal(window, 0, 1, NULL);
    if (status == COVEY_OK)
        status = covey_get(window, buffer + BYTES, BYTES, next, 0, NULL);
    if (status == COVEY_OK)
        status = covey_window_barrier(window, NULL);
    CHECK_OK(covey_window_free(window));
    return status;
}

static void die_meanwhile(struct rank *self)
{
    struct rig rig;
    struct venue venue = host_venue(MIXED);
    char *buffer = check_alloc(2 * (size_t)BYTES);
    covey_status status = COVEY_OK;
    job_meet(self);
    if (self->rank == 3)
        die_in(*(const int *)self->argument);
    for (uint64_t turn = 0; status == COVEY_OK; turn++)
        status = use_once(self, buffer, turn);
    CHECK_STATUS(status, COVEY_ERR_PEER_LOST, NAMED(3), "died");
    shrink_to(self, FIRST(3));
    rig_begin(&rig, self->comm, &venue, BYTES);
    rig_finish(&rig);
    rig_barrier(&rig);
    rig_close(&rig);
    free(buffer);
}

TEST(survivors_of_a_death_at_any_moment_name_it_and_make_new_windows)
{
    uint64_t dice = 7;
    for (int i = 0; i < 6; i++)
        JOB(4, die_meanwhile, &(int){1 + dice_roll(&dice, 10000)}, .killed = BIT(3));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_writes_to_a_freed_window_are_dropped),
        cmocka_unit_test(a_late_read_of_a_freed_window_is_an_error),
        cmocka_unit_test(a_put_outlives_its_window_and_its_rank),
        cmocka_unit_test(a_barrier_outlives_its_window),
        cmocka_unit_test(a_rank_may_leave_as_soon_as_its_making_or_its_barrier_has_ended),
        cmocka_unit_test(a_dead_peer_is_named),
        cmocka_unit_test(a_frozen_peer_is_named),
        cmocka_unit_test(an_absent_peer_is_named),
        cmocka_unit_test(a_timeout_tells_of_the_counter_and_the_ranks),
        cmocka_unit_test(a_revoke_ends_waits),
        cmocka_unit_test(a_frozen_peer_holds_up_no_other),
        cmocka_unit_test(survivors_of_a_death_at_any_moment_name_it_and_make_new_windows),
    };
    return JOB_MAIN(tests, argc, argv);
}
