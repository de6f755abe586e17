/* Dead, silent and absent ranks are told apart, and the one at fault is named on every other. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/trial.h"

enum { SMALL = 3, LARGE = 300000, TIMEOUT_MS = SCALED(1200, 4000) };
enum { READY, DONE, THAWED };

#define SHORT_SILENCE SCALED("COVEY_SILENCE=600ms", "COVEY_SILENCE=2s")
#define SILENCE_MS SCALED(600, 2000)

/* Stops this process until `posts` of DONE have come, and for `least_ms` in any case. */
static void freeze(struct rank *self, int posts, int least_ms)
{
    pid_t pid = getpid();
    if (fork() == 0) {
        char path[64], state = 0;
        snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
        for (; state != 'T'; sleep_ms(5)) {
            FILE *file = fopen(path, "r");
            CHECK(file && fscanf(file, "%*s %*s %c", &state) == 1);
            fclose(file);
        }
        job_post(self, READY);
        sleep_ms(least_ms);
        job_await(self, DONE, posts);
        kill(pid, SIGCONT);
        _exit(EXIT_SUCCESS);
    }
    raise(SIGSTOP);
}

/* Nobody leaves before all have their verdict, which a leave could otherwise decide. */
static void finish(struct rank *self, int others)
{
    job_post(self, DONE);
    job_await(self, DONE, others);
}

static covey_health health_of(const struct rank *self, int rank)
{
    covey_health health;
    CHECK_OK(covey_rank_health(self->comm, rank, &health));
    return health;
}

/* The error names that rank with its pid, and no other. */
static void check_culprit(int rank)
{
    char name[32];
    const char *error = covey_last_error(), *first = strstr(error, " (pid");
    snprintf(name, sizeof name, "rank %d (pid", rank);
    if (!strstr(error, name) || strstr(first + 1, " (pid"))
        FAIL("rank %d is not the one culprit of: %s", rank, error);
}

/* ---- Health ---- */

static void one_of_each(struct rank *self)
{
    static const covey_health due[] = {COVEY_ALIVE, COVEY_DEAD, COVEY_SILENT,
                                       COVEY_ALIVE, COVEY_DEAD, COVEY_ALIVE};
    for (int rank = 0; rank < self->size; rank++)
        CHECK_EQUAL(health_of(self, rank), COVEY_ALIVE);
    job_meet(self);
    if (self->rank == 4)
        job_leave(self);
    if (due[self->rank] == COVEY_DEAD)
        job_post(self, READY);
    if (self->rank == 1)
        raise(SIGKILL);
    if (self->rank == 2) {
        freeze(self, 3, 0);
        job_post(self, THAWED);
        job_await(self, DONE, 6);
    }
    if (due[self->rank] != COVEY_ALIVE)
        return;
    job_await(self, READY, 3);
    sleep_ms(300);
    for (int rank = 0; rank < self->size; rank++)
        CHECK_EQUAL(health_of(self, rank), due[rank]);
    CHECK_OK(covey_comm_status(self->comm));
    job_post(self, DONE);
    job_await(self, THAWED, 1);
    while (health_of(self, 2) != COVEY_ALIVE)
        continue;
    finish(self, 6);
}

TEST(health_tells_each_ranks_state_and_fails_nothing)
{
    JOB(6, one_of_each, .killed = 1 << 1);
}

static void absent_for_now(struct rank *self)
{
    struct trial trial;
    for (int round = 0; round < 2; round++) {
        enum verb verb = round ? DO_SEND + self->rank : DO_BARRIER;
        job_await(self, READY, self->rank * (round + 1));
        BEGIN(&trial, self->comm, verb, NONBLOCKING, .count = round ? LARGE : 0,
              .peer = 1 - self->rank);
        while (self->rank == 0 && health_of(self, 1) != COVEY_ABSENT)
            continue;
        if (self->rank == 0)
            job_post(self, READY);
        trial_conclude(&trial);
        CHECK_EQUAL(health_of(self, 1 - self->rank), COVEY_ALIVE);
        job_meet(self);
    }
}

TEST(a_rank_is_absent_only_while_it_is_awaited)
{
    JOB(2, absent_for_now);
}

static void bad_questions(struct rank *self)
{
    covey_health health = COVEY_SILENT;
    CHECK_STATUS(covey_rank_health(NULL, 0, &health), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_rank_health(self->comm, 0, NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_rank_health(self->comm, -1, &health), COVEY_ERR_ARGUMENT,
                 "covey_rank_health", "-1");
    CHECK_STATUS(covey_rank_health(self->comm, 1, &health), COVEY_ERR_ARGUMENT, "rank");
    CHECK_EQUAL(health, COVEY_SILENT);
    CHECK_EQUAL(health_of(self, 0), COVEY_ALIVE);
}

TEST(health_checks_its_arguments)
{
    JOB(1, bad_questions);
}

struct question {
    covey_comm *comm;
    _Atomic pid_t thread;
};

static void *ask_in_vain(void *argument)
{
    struct question *question = argument;
    covey_health health = COVEY_ABSENT;
    question->thread = gettid();
    covey_status status = covey_rank_health(question->comm, 1, &health);
    CHECK(status == COVEY_ERR_STALE ? health == COVEY_ABSENT
                                    : status == COVEY_OK && health == COVEY_SILENT);
    question->thread = -1;
    return NULL;
}

/* A thread that sleeps between two looks is well inside the call. */
static bool is_inside_or_done(const struct question *question)
{
    char text[64];
    pid_t thread = question->thread;
    snprintf(text, sizeof text, "/proc/self/task/%d/syscall", (int)thread);
    FILE *file = fopen(text, "r");
    bool sleeps = file && fgets(text, sizeof text, file) && strtol(text, NULL, 10) == SYS_ppoll;
    if (file)
        fclose(file);
    return sleeps || thread < 0;
}

static void aborted_during_a_question(struct rank *self)
{
    struct question question = {self->comm, 0};
    pthread_t thread;
    job_meet(self);
    if (self->rank == 1) {
        freeze(self, 1, 0);
        return;
    }
    job_await(self, READY, 1);
    sleep_ms(300); /* so that its last sign of life is too old to count */
    CHECK_EQUAL(pthread_create(&thread, NULL, ask_in_vain, &question), 0);
    while (!is_inside_or_done(&question))
        sleep_ms(1);
    CHECK_OK(covey_comm_abort(self->comm));
    self->comm = NULL;
    pthread_join(thread, NULL);
    job_post(self, DONE);
}

TEST(an_abort_from_another_thread_ends_a_question_about_health)
{
    JOB(2, aborted_during_a_question);
}

/* Over TCP, rank 0 has a report of the first call, and none of the later ones. */
static void dies_long_after_a_report(struct rank *self)
{
    RUN(self->comm, DO_ALLREDUCE, .count = SMALL);
    CHECK_EQUAL(health_of(self, 1 - self->rank), COVEY_ALIVE);
    job_meet(self);
    RUN(self->comm, DO_BARRIER);
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST, "has died");
    const char *last = strstr(covey_last_error(), "its last was");
    CHECK(last ? strstr(last, "barrier") != NULL : job_network_has_tcp());
}

TEST(an_old_call_is_not_given_as_a_dead_ranks_last)
{
    JOB(2, dies_long_after_a_report, .killed = 1 << 1);
}

/* ---- Silence ---- */

/* Each of the others waits in a communicator of its own with the frozen rank, in another way. The
 * default deadline is far beyond the job's hard timeout. */
static void frozen_while_awaited(struct rank *self)
{
    static const struct recipe recipes[] = {
        {DO_ALLREDUCE, .count = SMALL},       {DO_ALLTOALLV, NONBLOCKING, .count = LARGE},
        {DO_SEND, .count = LARGE, .peer = 1}, {DO_RECV, PERSISTENT, .count = SMALL, .peer = 1},
        {DO_RECV_ANY, .count = SMALL},
    };
    int last = self->size - 1;
    covey_comm *pairs[COUNT_OF(recipes)];
    for (int rank = 0; rank < last; rank++)
        CHECK_OK(covey_comm_split(self->comm, self->rank == rank || self->rank == last ? 0 : 1, 0,
                                  NULL, &pairs[rank]));
    job_meet(self);
    if (self->rank == last) {
        freeze(self, last, 0);
    } else {
        job_await(self, READY, 1);
        int64_t start = now_ms();
        CHECK_STATUS(trial_try(pairs[self->rank], &recipes[self->rank]), COVEY_ERR_PEER_LOST,
                     "rank 1 (pid", "has been silent");
        CHECK(now_ms() - start >= SILENCE_MS);
        finish(self, last);
    }
    for (int rank = 0; rank < last; rank++)
        CHECK_OK(covey_comm_destroy(pairs[rank]));
}

TEST(silence_ends_every_kind_of_wait)
{
    JOB(6, frozen_while_awaited, .env = SHORT_SILENCE);
}

/* Rank 0 has no connection to rank 3 until it needs one. */
static void frozen_far_away(struct rank *self)
{
    job_meet(self);
    if (self->rank == 3) {
        freeze(self, self->size - 1, 0);
        return;
    }
    if (self->rank == 0 || !self->argument) {
        CHECK_STATUS(TRY(self->comm, self->argument ? DO_RECV_ANY : DO_ALLREDUCE, .count = SMALL),
                     COVEY_ERR_PEER_LOST, "has been silent");
        check_culprit(3);
    }
    finish(self, self->size - 1);
}

TEST(silence_is_named_on_ranks_that_wait_for_another)
{
    JOB(6, frozen_far_away, .env = SHORT_SILENCE);
    JOB(6, frozen_far_away, "from anyone", .env = SHORT_SILENCE);
}

static void *burn(void *until)
{
    while (now_ms() < *(const int64_t *)until)
        continue;
    return NULL;
}

/* Rank 1 has many threads that compute, and is in no call for twice the silence. */
static void busy(struct rank *self)
{
    pthread_t threads[8];
    int64_t until = now_ms() + (int64_t)2 * SILENCE_MS;
    for (size_t i = 0; self->rank == 1 && i < COUNT_OF(threads); i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, burn, &until), 0);
    for (size_t i = 0; self->rank == 1 && i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    while (self->rank == 2 && now_ms() < until)
        CHECK_EQUAL(health_of(self, 1), COVEY_ALIVE);
    RUN(self->comm, DO_ALLREDUCE, .count = SMALL);
}

static void keep_to_one_core(UNUSED struct rank *self)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET((size_t)sched_getcpu(), &cores);
    CHECK_EQUAL(sched_setaffinity(0, sizeof cores, &cores), 0);
}

TEST(a_busy_rank_is_not_silent)
{
    JOB(3, busy, .env = SHORT_SILENCE, .prepare = keep_to_one_core);
}

static void confine_all_threads(int core)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET((size_t)core, &cores);
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks != NULL);
    for (const struct dirent *task; (task = readdir(tasks));)
        if (task->d_name[0] != '.')
            sched_setaffinity((pid_t)strtol(task->d_name, NULL, 10), sizeof cores, &cores);
    closedir(tasks);
}

/* All ranks share one core, with the library's threads. Half compute while the others wait. */
static void crowded(struct rank *self)
{
    int32_t core = sched_getcpu();
    CHECK_OK(covey_broadcast(self->comm, &core, &core, 1, COVEY_INT32, 0, NULL));
    job_meet(self);
    confine_all_threads(core);
    int64_t until = now_ms() + (int64_t)2 * SILENCE_MS;
    if (self->rank % 2)
        burn(&until);
    RUN(self->comm, DO_ALLREDUCE, .count = SMALL);
}

TEST(ranks_that_crowd_one_core_are_not_silent)
{
    JOB(SCALED(16, 8), crowded, .env = SHORT_SILENCE);
}

/* As when a job is suspended from the terminal. Rank 0 stops inside a call whose deadline passes.
 */
static void all_frozen(struct rank *self)
{
    struct trial trial;
    if (self->rank == 0) {
        BEGIN(&trial, self->comm, DO_BARRIER, NONBLOCKING, .timeout_ms = 2 * SILENCE_MS);
        sleep_ms(50);
    }
    job_meet(self);
    freeze(self, 0, 2 * SILENCE_MS);
    if (self->rank > 0)
        BEGIN(&trial, self->comm, DO_BARRIER, NONBLOCKING);
    trial_conclude(&trial);
}

TEST(a_job_that_is_stopped_as_a_whole_accuses_nobody)
{
    JOB(3, all_frozen, .env = SHORT_SILENCE);
}

/* ---- Chains ---- */

enum fate { IS_ABSENT, IS_FROZEN, IS_KILLED };

/* Ranks 0 to 2 are in a barrier, for which rank 3 is late, since it waits for a message of rank 4,
 * as that does for one of rank 5. Only rank 0 has a short deadline. */
static void chain(struct rank *self)
{
    static const char *const phrases[] = {"is alive but has not", "does not answer", "has died"};
    static const covey_health healths[] = {COVEY_ABSENT, COVEY_SILENT, COVEY_DEAD};
    enum fate fate = *(const enum fate *)self->argument;
    int last = self->size - 1;
    job_meet(self);
    if (self->rank == last && fate == IS_KILLED)
        raise(SIGKILL);
    if (self->rank == last && fate == IS_FROZEN)
        freeze(self, last, 0);
    if (self->rank == last) {
        job_await(self, DONE, last);
        return;
    }
    covey_status status =
        self->rank < 3 ? TRY(self->comm, DO_BARRIER, .timeout_ms = self->rank ? 0 : TIMEOUT_MS)
                       : TRY(self->comm, DO_RECV, .count = SMALL, .peer = self->rank + 1);
    CHECK_STATUS(status, fate == IS_KILLED ? COVEY_ERR_PEER_LOST : COVEY_ERR_TIMEOUT,
                 phrases[fate]);
    check_culprit(last);
    CHECK(!strstr(covey_last_error(), "nor has"));
    for (int rank = 0; rank <= last; rank++)
        CHECK_EQUAL(health_of(self, rank), rank == last ? healths[fate] : COVEY_ALIVE);
    finish(self, last);
}

TEST(the_end_of_a_chain_is_named_and_not_its_victims)
{
    for (enum fate fate = IS_ABSENT; fate <= IS_KILLED; fate++)
        JOB(6, chain, &fate, .killed = fate == IS_KILLED ? 1 << 5 : 0);
}

/* Rank 0 has only sent in the gather, and is a call ahead of its root. Rank 2 waits for the root.
 */
static void earlier_call(struct rank *self)
{
    bool by_message = self->argument != NULL;
    job_meet(self);
    if (self->rank < 3) {
        covey_status status = TRY(self->comm, DO_GATHER, .count = SMALL, .root = 1);
        if (status == COVEY_OK)
            status = TRY(self->comm, by_message ? DO_RECV : DO_BARRIER, .peer = 1,
                         .timeout_ms = self->rank ? 0 : TIMEOUT_MS);
        if (status == COVEY_ERR_TIMEOUT)
            check_culprit(3);
        CHECK_STATUS(status, COVEY_ERR_TIMEOUT, "is alive but has not");
    }
    finish(self, self->size);
}

TEST(a_rank_that_waits_in_an_earlier_collective_is_a_victim)
{
    JOB(4, earlier_call);
    JOB(4, earlier_call, "by message");
}

/* Rank 1's receive holds nobody up, since it does not wait for it. */
static void standing_receive(struct rank *self)
{
    covey_request *request = NULL;
    if (self->rank == 1)
        CHECK_OK(
            covey_recv(self->comm, NULL, 0, COVEY_INT8, 2, 0, COVEY_OPTS(.request = &request)));
    if (self->rank == 0) {
        CHECK_STATUS(TRY(self->comm, DO_RECV, .peer = 1, .timeout_ms = TIMEOUT_MS / 2),
                     COVEY_ERR_TIMEOUT);
        check_culprit(1);
    }
    job_meet(self);
    if (request)
        CHECK_STATUS(covey_wait(request), COVEY_ERR_TIMEOUT);
}

TEST(a_pending_request_is_no_excuse)
{
    JOB(3, standing_receive);
}

static void circle(struct rank *self)
{
    job_meet(self);
    CHECK_STATUS(TRY(self->comm, DO_RECV, .peer = (self->rank + 1) % self->size,
                     .timeout_ms = self->rank ? 0 : TIMEOUT_MS),
                 COVEY_ERR_TIMEOUT, "rank 1 (pid", "in a circle");
    job_meet(self);
}

TEST(ranks_that_wait_for_each_other_are_told_so)
{
    JOB(3, circle);
}

/* ---- Deaths ---- */

struct orphan {
    bool is_clone; /* made behind the C library's back, so that it keeps every descriptor */
    const char *verdict;
};

/* Rank 1 is idle. */
static void survived_by_a_child(struct rank *self)
{
    const struct orphan *orphan = self->argument;
    RUN(self->comm, DO_ALLTOALL, .count = SMALL);
    job_meet(self);
    if (self->rank == 0) {
        if ((orphan->is_clone ? syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL) : fork()) != 0)
            raise(SIGKILL);
        job_await(self, DONE, 1);
        syscall(SYS_exit_group, EXIT_SUCCESS);
    }
    if (self->rank == 2) {
        CHECK_STATUS(TRY(self->comm, DO_RECV, .peer = 0), COVEY_ERR_PEER_LOST, "rank 0 (pid",
                     orphan->verdict);
        job_post(self, DONE);
    }
    job_await(self, DONE, 1);
}

TEST(a_child_that_holds_the_descriptors_does_not_hide_a_death)
{
    static const char *const networks[] = {"shm", "AAB", "ABB", "tcp"};
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        bool has_mate = i < 2;
        JOB(3, survived_by_a_child, &(struct orphan){false, "has died"}, .network = networks[i],
            .killed = 1);
        JOB(3, survived_by_a_child,
            &(struct orphan){true, has_mate ? "has died" : "has been silent"},
            .network = networks[i], .killed = 1, .env = has_mate ? NULL : SHORT_SILENCE);
    }
}

/* Rank 0 waits for a message of rank 1, which is in no call. Nobody needs the last rank. */
static void bystander_dies(struct rank *self)
{
    int last = self->size - 1;
    RUN(self->comm, DO_BARRIER);
    job_meet(self);
    if (self->rank == last)
        raise(SIGKILL);
    if (self->rank == 0) {
        CHECK_STATUS(trial_try(self->comm, self->argument), COVEY_ERR_PEER_LOST, "has died");
        check_culprit(last);
        job_post(self, READY);
    }
    job_await(self, READY, 1);
    CHECK_STATUS(TRY(self->comm, DO_RECV, .peer = 0, .tag = 1), COVEY_ERR_PEER_LOST, "has died");
    check_culprit(last);
    finish(self, last);
}

TEST(a_death_is_named_to_a_rank_whose_message_waits_for_another)
{
    JOB(3, bystander_dies, RECIPE(DO_RECV, .count = SMALL, .peer = 1), .killed = 1 << 2);
    JOB(12, bystander_dies, RECIPE(DO_SEND, NONBLOCKING, .count = LARGE, .peer = 1),
        .killed = 1 << 11);
}

/* Rank 0 dies after its broadcast. Rank 2 hears of that while rank 1 has yet to make the call,
 * although both have had a message pending for equally long. */
static void dies_after_its_part(struct rank *self)
{
    struct trial standing;
    bool listens = self->rank == 1 || self->rank == 2;
    job_meet(self);
    if (listens)
        BEGIN(&standing, self->comm, DO_RECV, NONBLOCKING, .peer = 3);
    job_await(self, READY, self->rank == 1);
    sleep_ms(self->rank == 1 ? 300 : 0);
    RUN(self->comm, DO_BROADCAST, .count = SMALL);
    if (self->rank == 0)
        raise(SIGKILL);
    if (listens) {
        CHECK_STATUS(trial_finish(&standing), COVEY_ERR_PEER_LOST, "has died");
        check_culprit(0);
        trial_close(&standing);
        job_post(self, READY);
    }
    finish(self, 3);
}

TEST(a_pending_message_does_not_fail_the_call_that_a_dead_rank_finished)
{
    JOB(4, dies_after_its_part, .network = "shm", .killed = 1);
}

/* ---- Leaves ---- */

/* One rank is late. Of the others, some leave at once, and some first fail in a further call. */
static void leave_or_run_ahead(struct rank *self)
{
    EACH_COLLECTIVE (verb) {
        int late = (int)verb % self->size;
        bool gathers = verbs[verb].traits & ROOT_RECEIVES;
        covey_comm *comm;
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
        job_meet(self);
        sleep_ms(self->rank == late && verbs[verb].traits & ROOTED ? 300 : 0);
        RUN(comm, verb, .count = verb % 2 ? SMALL : 2000,
            .root = gathers ? late : (late + 1) % self->size);
        if (self->rank % 2)
            CHECK_STATUS(TRY(comm, DO_BARRIER), COVEY_ERR_PEER_LOST, "has left");
        CHECK_OK(covey_comm_destroy(comm));
    }
}

TEST(neither_a_leaver_nor_those_who_miss_it_fail_a_slower_rank)
{
    JOB(6, leave_or_run_ahead);
}

/* ---- Networks ---- */

struct cut {
    const char *route;
    bool heals;
};

/* The first machine loses its route to the second, whose answers then go unanswered too. A line for
 * messages has yet to be made. */
static void cut_off(struct rank *self)
{
    const struct cut *cut = self->argument;
    struct trial trial;
    job_meet(self);
    if (self->rank == 0)
        network_ip("route add %s", cut->route);
    job_meet(self);
    BEGIN(&trial, self->comm, DO_SEND + self->rank, NONBLOCKING, .count = LARGE,
          .peer = 1 - self->rank);
    CHECK_EQUAL(health_of(self, 1 - self->rank), COVEY_SILENT);
    job_meet(self);
    if (cut->heals) {
        if (self->rank == 0)
            network_ip("route delete %s", cut->route);
        trial_conclude(&trial);
        RUN(self->comm, DO_BARRIER);
        return;
    }
    CHECK_STATUS(trial_finish(&trial), COVEY_ERR_PEER_LOST, "has been silent");
    check_culprit(1 - self->rank);
    trial_close(&trial);
}

#define NO_ROUTE "unreachable " NETWORK_IPV4 "2"
#define DEAD_END NETWORK_IPV4 "2 via " NETWORK_IPV4 "99"

static void furnish_with_a_dead_end(UNUSED int machine)
{
    network_ip("neighbour add " NETWORK_IPV4 "99 lladdr 02:00:00:00:00:99 dev eth0");
}

TEST(a_rank_that_is_cut_off_is_silent_and_may_come_back)
{
    JOB(2, cut_off, &(struct cut){NO_ROUTE, true}, .network = "1+1");
    JOB(2, cut_off, &(struct cut){NO_ROUTE, false}, .network = "1+1", .env = SHORT_SILENCE);
    JOB(2, cut_off, &(struct cut){DEAD_END, false}, .network = "1+1", .env = SHORT_SILENCE,
        .furnish = furnish_with_a_dead_end);
}

static void call_from_ports(const char *ports)
{
    FILE *range = fopen("/proc/sys/net/ipv4/ip_local_port_range", "w");
    if (!range || fputs(ports, range) < 0 || fclose(range) != 0)
        check_skip("cannot set a namespace's range of ports");
}

/* The control connection works, but no new one can be made either way. */
static void barred(struct rank *self)
{
    job_meet(self);
    network_ip("rule add ipproto 6 dport 5000 sport 40000-50000 prohibit");
    call_from_ports("40000 50000");
    job_meet(self);
    CHECK_STATUS(TRY(self->comm, DO_SEND + self->rank, .count = LARGE, .peer = 1 - self->rank),
                 COVEY_ERR_PEER_LOST, "tried", "5000");
    job_meet(self);
}

static void furnish_with_low_ports(UNUSED int machine)
{
    call_from_ports("20000 30000");
}

static void listen_on_one_port(UNUSED struct rank *self)
{
    setenv("COVEY_PORTS", "5000", 1);
}

TEST(a_line_that_cannot_be_made_to_a_rank_that_answers_is_an_error)
{
    JOB(2, barred, .network = "1+1", .env = SHORT_SILENCE, .furnish = furnish_with_low_ports,
        .prepare = listen_on_one_port);
}

/* For a test that names its own networks, so that it runs once. */
#define own_network_test shm_test

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(health_tells_each_ranks_state_and_fails_nothing),
        cmocka_unit_test(a_rank_is_absent_only_while_it_is_awaited),
        cmocka_unit_test(health_checks_its_arguments),
        cmocka_unit_test(an_abort_from_another_thread_ends_a_question_about_health),
        cmocka_unit_test(an_old_call_is_not_given_as_a_dead_ranks_last),
        cmocka_unit_test(silence_ends_every_kind_of_wait),
        cmocka_unit_test(silence_is_named_on_ranks_that_wait_for_another),
        cmocka_unit_test(a_busy_rank_is_not_silent),
        cmocka_unit_test(ranks_that_crowd_one_core_are_not_silent),
        cmocka_unit_test(a_job_that_is_stopped_as_a_whole_accuses_nobody),
        cmocka_unit_test(the_end_of_a_chain_is_named_and_not_its_victims),
        cmocka_unit_test(a_rank_that_waits_in_an_earlier_collective_is_a_victim),
        cmocka_unit_test(a_pending_request_is_no_excuse),
        cmocka_unit_test(ranks_that_wait_for_each_other_are_told_so),
        cmocka_unit_test(a_death_is_named_to_a_rank_whose_message_waits_for_another),
        own_network_test(a_pending_message_does_not_fail_the_call_that_a_dead_rank_finished),
        cmocka_unit_test(neither_a_leaver_nor_those_who_miss_it_fail_a_slower_rank),
        own_network_test(a_child_that_holds_the_descriptors_does_not_hide_a_death),
        own_network_test(a_rank_that_is_cut_off_is_silent_and_may_come_back),
        own_network_test(a_line_that_cannot_be_made_to_a_rank_that_answers_is_an_error),
    };
    return JOB_MAIN(tests, argc, argv);
}
