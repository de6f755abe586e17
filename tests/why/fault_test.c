/* Each fault is planted in a real job, and the first line must name its rank and its cause: when
 * the job is asked, from its dumps once a watchdog has revoked it, and from those of a timeout. */
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/setting.h"
#include "why/asking.h"

enum { SEEN, DONE };
enum { COUNT = 64, STEPS = 12, LATE_MS = SCALED(20, 60) };

struct plot {
    struct rank *self;
    const struct fault *fault;
    bool is_victim;
    int victim, victim_pid;
    covey_comm *pair, *column; /* ranks 2k and 2k + 1; and the even or the odd ones */
    covey_opts opts;
    float data[COUNT + 1];
};

struct fault {
    void (*plant)(struct plot *plot);
    const char *phrase;
    enum { FAILS = 1, HANGS = 2, KILLS = 4, RUNS = 8, NEEDS_GRID = 16 } traits;
    const char *env;
};

struct trial {
    const struct fault *fault;
    bool times_out;
};

static covey_status sum(struct plot *plot, covey_comm *comm)
{
    return covey_allreduce(comm, plot->data, plot->data, COUNT, COVEY_FLOAT32, COVEY_SUM,
                           &plot->opts);
}

static covey_status sum_all(struct plot *plot)
{
    return sum(plot, plot->self->comm);
}

/* ---- The faults ---- */

static void die(struct plot *plot)
{
    if (plot->is_victim)
        raise(SIGKILL);
    sum_all(plot);
}

static void freeze(struct plot *plot)
{
    if (plot->is_victim)
        raise(SIGSTOP);
    sum_all(plot);
}

static void stay_away(struct plot *plot)
{
    if (!plot->is_victim)
        sum_all(plot);
}

static void leave(struct plot *plot)
{
    if (plot->is_victim)
        job_leave(plot->self);
    else
        sum_all(plot);
}

static void change_count(struct plot *plot)
{
    covey_allreduce(plot->self->comm, plot->data, plot->data, COUNT + plot->is_victim,
                    COVEY_FLOAT32, COVEY_SUM, NULL);
}

static void change_type(struct plot *plot)
{
    covey_allreduce(plot->self->comm, plot->data, plot->data, COUNT,
                    plot->is_victim ? COVEY_INT32 : COVEY_FLOAT32, COVEY_SUM, NULL);
}

static void change_op(struct plot *plot)
{
    covey_allreduce(plot->self->comm, plot->data, plot->data, COUNT, COVEY_FLOAT32,
                    plot->is_victim ? COVEY_MAX : COVEY_SUM, NULL);
}

/* A rank that only sends or receives may succeed, and learns of it in the barrier. */
static void change_root(struct plot *plot)
{
    covey_broadcast(plot->self->comm, plot->data, plot->data, COUNT, COVEY_FLOAT32, plot->is_victim,
                    NULL);
    covey_barrier(plot->self->comm, NULL);
}

static void skip_a_call(struct plot *plot)
{
    if (plot->is_victim || sum_all(plot) == COVEY_OK)
        covey_barrier(plot->self->comm, NULL);
}

static void swap_two_calls(struct plot *plot)
{
    if (sum(plot, plot->is_victim ? plot->column : plot->self->comm) == COVEY_OK)
        sum(plot, plot->is_victim ? plot->self->comm : plot->column);
}

/* Most ranks wait for the victim's neighbour, and only that one for the victim. */
static void forget_to_send(struct plot *plot)
{
    if (plot->self->rank == plot->victim + 1)
        covey_recv(plot->self->comm, plot->data, COUNT, COVEY_FLOAT32, plot->victim, 5,
                   &plot->opts);
    else if (plot->self->rank % 2)
        sum(plot, plot->column);
}

static void stay_away_from_a_pair(struct plot *plot)
{
    if (!plot->is_victim && sum(plot, plot->pair) == COVEY_OK && plot->self->rank % 2)
        sum(plot, plot->column);
}

static void wait_for_no_signal(struct plot *plot)
{
    covey_window *window;
    CHECK_OK(covey_window_alloc(plot->self->comm, 8, &window));
    if (!plot->is_victim || covey_wait_signal(window, 3, COVEY_GE, 1, &plot->opts) == COVEY_OK)
        covey_barrier(plot->self->comm, NULL);
    covey_window_free(window);
}

static void freeze_before_sending(struct plot *plot)
{
    if (plot->is_victim)
        raise(SIGSTOP);
    covey_recv_any(plot->self->comm, plot->data, 1, COVEY_FLOAT32, NULL, 0, &plot->opts);
}

static void revoke_it(struct plot *plot)
{
    if (plot->is_victim)
        covey_comm_revoke(plot->self->comm);
    sum_all(plot);
}

static void dawdle(struct plot *plot)
{
    for (int step = 0; step < STEPS; step++) {
        sleep_ms(plot->is_victim ? LATE_MS : 0);
        CHECK_OK(sum_all(plot));
    }
}

/* Its neighbour comes just as late to the column. */
static void dawdle_in_a_grid(struct plot *plot)
{
    for (int step = 0; step < STEPS; step++) {
        sleep_ms(plot->is_victim ? LATE_MS : 0);
        CHECK_OK(sum(plot, plot->pair));
        CHECK_OK(sum(plot, plot->column));
    }
}

/* The recorder holds only a few steps of so many calls. */
static void dawdle_as_root(struct plot *plot)
{
    for (int step = 0; step < 5; step++) {
        sleep_ms(plot->is_victim ? 5 * LATE_MS : 0);
        CHECK_OK(covey_broadcast(plot->self->comm, plot->data, plot->data, 1, COVEY_FLOAT32,
                                 plot->victim, NULL));
        for (int i = 0; i < 14; i++)
            CHECK_OK(sum_all(plot));
    }
}

/* After one step of the two, every rank has it. */
static void overflow(struct plot *plot)
{
    plot->data[7] = plot->is_victim ? NAN : 0;
    for (int step = 0; step < 2; step++) {
        CHECK_OK(sum(plot, plot->pair));
        CHECK_OK(sum(plot, plot->column));
    }
}

/* Each rank is the last in its turn. */
static void behave(struct plot *plot)
{
    for (int step = 0; step < 4 * STEPS; step++) {
        sleep_ms(step % plot->self->size == plot->self->rank ? 3 : 1);
        CHECK_OK(sum_all(plot));
    }
}

static const struct fault faults[] = {
    {die, ") has died", FAILS | KILLS},
    {change_count, "differs in the count on comm \"world\": it made allreduce #2 (65 x", FAILS},
    {change_type, "differs in the type", FAILS},
    {freeze, ") is frozen", HANGS | KILLS},
    {change_op, "differs in the operator", FAILS},
    {change_root, "differs in the root", FAILS},
    {stay_away, "is absent: it is alive but has not made the call", HANGS},
    {swap_two_calls, "is in a cycle of waits", HANGS | NEEDS_GRID},
    {skip_a_call, "differs in the operation on comm \"world\": it made barrier #2", FAILS},
    {leave, "has left early", FAILS},
    {forget_to_send, "is absent: it is alive but has made no such send", HANGS | NEEDS_GRID},
    {stay_away_from_a_pair, "for it in allreduce #1 (64 x float32, sum) on comm \"pair\"",
     HANGS | NEEDS_GRID},
    {overflow, "had the first NaN: it is element 7 of its input to allreduce #1", RUNS | NEEDS_GRID,
     "COVEY_CHECK_NAN=on"},
    {wait_for_no_signal, "wait_signal (signal 3 >= 1) on comm \"world\", which no rank has sent",
     HANGS},
    {dawdle, "is steadily late", RUNS},
    {dawdle_in_a_grid, "is steadily late", RUNS | NEEDS_GRID},
    {dawdle_as_root, "is steadily late", RUNS, "COVEY_RECORDS=64"},
    {revoke_it, "it has revoked it", FAILS},
    {behave, "none of its", RUNS},
};

/* ---- Planting them ---- */

static const char *start_of(const struct fault *fault, int size, char out[32])
{
    snprintf(out, 32, "rank %d (pid ", size - 2);
    return fault->plant == behave ? "the job is healthy" : out;
}

static void *watch(void *argument)
{
    struct plot *plot = argument;
    await_verdict(start_of(plot->fault, plot->self->size, (char[32]){0}), plot->fault->phrase);
    if (plot->fault->traits & HANGS) {
        sleep_ms(150); /* so that the waits are long enough a moment before, too */
        covey_comm_revoke(plot->self->comm);
    }
    job_post(plot->self, SEEN);
    return NULL;
}

static void prepare(struct plot *plot)
{
    struct rank *self = plot->self;
    plot->victim_pid = getpid();
    CHECK_OK(covey_broadcast(self->comm, &plot->victim_pid, &plot->victim_pid, 1, COVEY_INT32,
                             plot->victim, NULL));
    if (plot->fault->traits & NEEDS_GRID) {
        CHECK_OK(covey_comm_split(self->comm, self->rank / 2, 0, COVEY_CONFIG(.name = "pair"),
                                  &plot->pair));
        CHECK_OK(covey_comm_split(self->comm, self->rank % 2, 0, COVEY_CONFIG(.name = "column"),
                                  &plot->column));
    }
    job_meet(self);
}

/* As a program's own watchdog would, once any of its communicators has failed. */
static void *follow_suit(void *argument)
{
    struct plot *plot = argument;
    job_await(plot->self, SEEN, 1);
    if (plot->pair && plot->fault->traits & HANGS) {
        covey_comm_revoke(plot->pair);
        covey_comm_revoke(plot->column);
    }
    return NULL;
}

static void play(struct rank *self)
{
    const struct trial *trial = self->argument;
    const struct fault *fault = trial->fault;
    struct plot plot = {self, fault, self->rank == self->size - 2, self->size - 2,
                        .opts = COVEY_OPTS_INIT};
    int others = self->size - (fault->traits & KILLS ? 1 : 0);
    bool watches = self->rank == 0 && !trial->times_out;
    bool freezes = fault->traits & HANGS && fault->traits & KILLS;
    pthread_t watcher, follower;
    plot.opts.timeout_ms = !trial->times_out ? 0 : freezes ? 1500 : SCALED(500, 1500);
    prepare(&plot);
    CHECK_EQUAL(pthread_create(&follower, NULL, follow_suit, &plot), 0);
    if (fault->traits & RUNS) {
        fault->plant(&plot);
        job_meet(self);
    }
    if (watches)
        CHECK_EQUAL(pthread_create(&watcher, NULL, watch, &plot), 0);
    if (!(fault->traits & RUNS))
        fault->plant(&plot);
    job_post(self, DONE);
    job_await(self, DONE, others);
    if (watches)
        pthread_join(watcher, NULL);
    else if (self->rank == 0)
        job_post(self, SEEN);
    pthread_join(follower, NULL);
    if (self->rank == 0 && freezes)
        kill(plot.victim_pid, SIGKILL);
    if (fault->traits & RUNS)
        CHECK_OK(covey_dump(NULL));
    covey_comm_destroy(plot.pair);
    covey_comm_destroy(plot.column);
}

static void try_fault(const struct fault *fault, bool times_out, int threads)
{
    int size = (int)setting_number("FAULT_RANKS", 4, 4, JOB_MAX_RANKS);
    const char *folder = fresh_folder();
    print_message("%s%s\n", fault->phrase, times_out ? ", by a timeout" : "");
    JOB(size, play, &(struct trial){fault, times_out}, threads,
        dumping_into(folder, fault->env ? fault->env : ""),
        .killed = fault->traits & KILLS ? UINT64_C(1) << (size - 2) : 0);
    assert_verdict(folder, start_of(fault, size, (char[32]){0}), fault->phrase);
}

static const struct fault *next_fault(const struct fault *fault)
{
    size_t index =
        (size_t)(fault - faults) + setting_number("FAULT_STRIDE", 1, 1, COUNT_OF(faults));
    return index < COUNT_OF(faults) ? &faults[index] : NULL;
}

TEST(a_running_job_and_its_dumps_name_the_rank_and_the_cause)
{
    for (const struct fault *fault = faults; fault; fault = next_fault(fault))
        try_fault(fault, false, 1);
}

TEST(the_dumps_of_a_timeout_do_too)
{
    for (const struct fault *fault = faults; fault; fault = next_fault(fault))
        if (fault->traits & HANGS)
            try_fault(fault, true, 1);
}

/* Over TCP a dump may lack the silence of a rank that no call names. */
TEST(a_frozen_rank_is_named_where_the_wait_is_for_anyone)
{
    static const struct fault fault = {freeze_before_sending, ") is frozen", HANGS | KILLS};
    try_fault(&fault, false, 1);
    try_fault(&fault, true, 1);
}

TEST(ranks_that_are_threads_are_told_apart)
{
    for (const struct fault *fault = faults; fault; fault = next_fault(fault))
        if (fault->plant == swap_two_calls || fault->plant == stay_away_from_a_pair)
            try_fault(fault, false, ALL_THREADS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_running_job_and_its_dumps_name_the_rank_and_the_cause),
        cmocka_unit_test(the_dumps_of_a_timeout_do_too),
        shm_test(a_frozen_rank_is_named_where_the_wait_is_for_anyone),
        shm_test(ranks_that_are_threads_are_told_apart),
    };
    return JOB_MAIN(tests, argc, argv);
}
