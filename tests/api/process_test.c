/* Living in somebody else's process: its signals, its forks and its resources. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/sweep.h"

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;
    CHECK(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Of the lines that have `phrase`: how many there are, and the sum of the numbers after it. */
struct tally {
    long lines, sum;
};

static struct tally tally(const char *path, const char *phrase)
{
    FILE *file = fopen(path, "r");
    struct tally total = {0};
    CHECK(file);
    for (char line[512], *at; fgets(line, sizeof line, file);) {
        if ((at = strstr(line, phrase))) {
            total.lines++;
            total.sum += strtol(at + strlen(phrase), NULL, 10);
        }
    }
    fclose(file);
    return total;
}

/* ---- Signals ---- */

static _Atomic int signals_caught;

static void catch_signal(int signal_number)
{
    (void)signal_number;
    signals_caught++;
}

static void start_storm(struct rank *self)
{
    const struct timeval period = {.tv_usec = SCALED(200, 1000)};
    CHECK_EQUAL(sigaction(SIGALRM, &(struct sigaction){.sa_handler = catch_signal}, NULL), 0);
    CHECK_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
    sleep_ms(self->rank % 2 * 40);
}

static void in_the_storm(struct rank *self)
{
    covey_comm *child;
    sweep_manners(self->comm, 20000);
    sweep_ring(self->comm, 300000);
    sleep_ms(self->rank == 0 ? 40 : 0);
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    job_meet(self);
    int64_t start = now_ms();
    if (self->rank == 0) {
        CHECK_STATUS(TRY(child, DO_BARRIER, .timeout_ms = 200), COVEY_ERR_TIMEOUT);
        CHECK(now_ms() - start >= 199);
    }
    job_meet(self);
    CHECK_OK(covey_comm_destroy(child));
    job_leave(self);
    CHECK(signals_caught > 20);
    CHECK_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);
}

TEST(a_storm_of_signals_neither_fails_nor_prolongs_a_wait)
{
    JOB(4, in_the_storm, .prepare = start_storm, .env = "COVEY_SPIN=0s");
}

/* A signal that the program blocks must stay pending, and not land on a thread of the library. */
static void blocked_signal(struct rank *self)
{
    sigset_t set;
    struct trial trial;
    BEGIN(&trial, self->comm, DO_RECV, NONBLOCKING, .count = 1);
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
    CHECK_EQUAL(kill(getpid(), SIGUSR1), 0);
    sleep_ms(20);
    CHECK_EQUAL(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGUSR1);
    RUN(self->comm, DO_SEND, .count = 1);
    trial_conclude(&trial);
}

TEST(the_librarys_threads_take_no_signals)
{
    JOB(1, blocked_signal);
}

/* ---- Forks ---- */

static void check_child(struct rank *self, struct trial *pending, int descriptors)
{
    covey_comm *own;
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
    CHECK_EQUAL(tally("/proc/self/maps", "memfd:").lines, 0);
    for (enum verb verb = DO_ALLREDUCE; verb < VERBS; verb++)
        for (enum manner manner = BLOCKING; manner < MANNERS; manner++)
            CHECK_STATUS(TRY(self->comm, verb, manner, .count = 1), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_comm_split(self->comm, 0, 0, NULL, &own), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_test(pending->request), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_wait(pending->request), COVEY_ERR_STALE, "fork");
    CHECK_STATUS(covey_start(pending->request), COVEY_ERR_STALE, "fork");
    trial_close(pending);
    job_leave(self);
    CHECK_OK(covey_comm_from_env(NULL, &own));
    RUN(own, DO_ALLREDUCE, .count = 3);
    CHECK_OK(covey_comm_destroy(own));
}

static void forking(struct rank *self)
{
    int descriptors = count_entries("/proc/self/fd"), status;
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &self->comm));
    CHECK(tally("/proc/self/maps", "memfd:").lines > 0);
    for (int round = 0; round < 6; round++) {
        struct trial pending;
        BEGIN(&pending, self->comm, DO_ALLREDUCE, PERSISTENT, .count = round % 2 ? 1000000 : 1);
        pid_t child = fork();
        if (child == 0) {
            alarm(30);
            check_child(self, &pending, descriptors);
            _exit(EXIT_SUCCESS);
        }
        trial_conclude(&pending);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        RUN(self->comm, DO_ALLTOALL, .count = 1000);
    }
}

TEST(a_forked_child_holds_nothing_and_the_parent_goes_on)
{
    JOB(3, forking, .bare = true);
}

static void survived_by_a_child(struct rank *self)
{
    job_meet(self);
    if (self->rank == 0) {
        CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST, "rank 1", "died");
        job_post(self, 0);
    } else if (fork() == 0) {
        alarm(60);
        job_await(self, 0, 1);
        _exit(EXIT_SUCCESS);
    } else {
        raise(SIGKILL);
    }
}

TEST(a_living_child_does_not_hide_its_parents_death)
{
    JOB(2, survived_by_a_child, .killed = 1 << 1);
}

/* ---- Resources ---- */

struct holdings {
    int descriptors, threads;
    long mappings;
    size_t heap;
};

static struct holdings take_stock(void)
{
    sleep_ms(20); /* the kernel lists a thread for a moment after it has been joined */
    return (struct holdings){count_entries("/proc/self/fd"), count_entries("/proc/self/task"),
                             tally("/proc/self/maps", SCALED("-", "memfd:")).lines,
                             mallinfo2().uordblks + mallinfo2().hblkhd};
}

/* Some end with a request pending, some failed, and some with messages that nobody took. */
static void use_briefly(struct rank *self, covey_comm *comm, int round)
{
    struct trial trial;
    RUN(comm, DO_ALLREDUCE, round % 10 ? BLOCKING : NONBLOCKING, .count = 2);
    if (round % 50 == 1)
        RUN(comm, DO_SEND, .count = 1, .peer = (self->rank + 1) % covey_size(comm), .tag = 1);
    if (round % 50 == 2 && covey_size(comm) > 1)
        CHECK_STATUS(TRY(comm, DO_ALLREDUCE, .count = 1 + (size_t)self->rank), COVEY_ERR_MISMATCH);
    if (round % 50 == 1)
        BEGIN(&trial, comm, DO_RECV_ANY, NONBLOCKING, .count = 1, .tag = 2);
    job_meet(self);
    CHECK_OK(covey_comm_destroy(comm));
    if (round % 50 == 1)
        trial_close(&trial);
}

static void churn(struct rank *self, int rounds)
{
    for (int round = 0; round < rounds; round += 2) {
        covey_comm *comm, *child;
        job_renew_id(self);
        CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &comm));
        CHECK_OK(covey_comm_split(comm, round % 4 ? self->rank : 0, 0, NULL, &child));
        use_briefly(self, child, round + 1);
        use_briefly(self, comm, round);
    }
}

/* The smallest block, leaked by one communicator in fifty, would show. */
static void churning(struct rank *self)
{
    enum { SLACK = 1024 };
    mallopt(M_ARENA_MAX, 1); /* or a thread's first allocation, whenever it comes, maps an arena */
    churn(self, 200);
    struct holdings before = take_stock();
    churn(self, SCALED(job_network_has_tcp() ? 2000 : 10000, 600));
    struct holdings after = take_stock();
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.threads, before.threads);
    CHECK_EQUAL(after.mappings, before.mappings);
    if (after.heap > before.heap + SLACK)
        FAIL("the heap grew from %zu to %zu bytes", before.heap, after.heap);
}

TEST(thousands_of_communicators_leak_nothing)
{
    JOB(2, churning, .bare = true, .hard_timeout_s = 240);
}

static void *idle(void *argument)
{
    return argument;
}

static void tidy(struct rank *self)
{
    struct trial trial;
    pthread_t first; /* ThreadSanitizer starts a thread of its own along with a program's first */
    CHECK(pthread_create(&first, NULL, idle, NULL) == 0 && pthread_join(first, NULL) == 0);
    struct holdings before = take_stock();
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &self->comm));
    BEGIN(&trial, self->comm, DO_RECV, NONBLOCKING, .count = 1, .peer = self->rank);
    CHECK(take_stock().threads > before.threads);
    job_leave(self);
    trial_close(&trial);
    struct holdings after = take_stock();
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.threads, before.threads);
    CHECK_EQUAL(tally("/proc/self/maps", "memfd:").lines, 0);
}

TEST(the_last_destroy_leaves_no_thread_or_descriptor)
{
    JOB(2, tidy, .bare = true);
}

static long private_kib(void)
{
    malloc_trim(0);
    return tally("/proc/self/smaps_rollup", "Pss_Anon:").sum;
}

/* The proportional count shares each page among the ranks that have touched it. Over TCP the heap
 * too counts by its pages, since scratch memory for the largest plan is set aside untouched. */
static void frugal(struct rank *self)
{
    size_t heap = take_stock().heap;
    long pages_kib = private_kib();
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &self->comm));
    EACH_COLLECTIVE (verb)
        RUN(self->comm, verb, .count = SCALED(1000000, 100000), .blocks = EQUAL);
    sweep_ring(self->comm, SCALED(4000000, 100000));
    job_meet(self);
    long shared_kib = tally("/proc/self/smaps_rollup", "Pss_Shmem:").sum;
    long heap_kib = ((long)take_stock().heap - (long)heap) / 1024;
    if (SCALED(job_network_has_tcp(), false))
        heap_kib = private_kib() - pages_kib;
    if (shared_kib == 0)
        check_skip("this kernel does not count shared memory by process");
    if (shared_kib + heap_kib > 8192)
        FAIL("it holds %ld KiB of shared memory and %ld KiB of heap", shared_kib, heap_kib);
    job_meet(self);
}

TEST(a_communicator_holds_at_most_8_mib_for_each_rank)
{
    JOB(4, frugal, .bare = true);
}

static void patient(struct rank *self)
{
    enum { WAIT_MS = 2000 };
    struct trial trial;
    job_meet(self);
    sleep_ms(self->rank == 0 ? WAIT_MS : 0);
    clock_t start = clock();
    BEGIN(&trial, self->comm, DO_ALLREDUCE, self->rank == 1 ? BLOCKING : NONBLOCKING, .count = 1);
    sleep_ms(self->rank == 2 ? WAIT_MS : 0);
    trial_conclude(&trial);
    long used_ms = (long)(clock() - start) / (CLOCKS_PER_SEC / 1000);
    if (used_ms >= WAIT_MS / 20)
        FAIL("it used %ld ms of processor time in %d ms", used_ms, WAIT_MS);
}

TEST(a_waiting_rank_sleeps)
{
    JOB(4, patient);
}

static void fork_within_group(struct rank *self)
{
    struct trial trial;
    covey_comm *child = NULL;
    int status;
    CHECK_OK(covey_group_begin());
    BEGIN(&trial, self->comm, DO_ALLREDUCE, .count = 3);
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    pid_t pid = fork();
    if (pid == 0) {
        CHECK_STATUS(covey_group_end(), COVEY_ERR_STALE, "fork");
        CHECK(child == NULL);
        CHECK_OK(covey_group_begin());
        CHECK_OK(covey_group_end());
        _exit(EXIT_SUCCESS);
    }
    CHECK_EQUAL(waitpid(pid, &status, 0), pid);
    CHECK_EQUAL(status, 0);
    CHECK_OK(covey_group_end());
    trial_conclude(&trial);
    CHECK_OK(covey_comm_destroy(child));
}

TEST(a_forked_child_starts_none_of_the_calls_in_its_parents_group)
{
    JOB(2, fork_within_group);
}

/* The group's thread may have ended before the call that started it has returned. */
static void pinned(struct rank *self)
{
    cpu_set_t cores;
    CHECK_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
    if (CPU_COUNT(&cores) < 2)
        check_skip("there is only one core to run on");
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    CHECK_EQUAL(sched_setaffinity(0, sizeof cores, &cores), 0);
    for (int i = 0; i < SCALED(3000, 300); i++) {
        covey_comm *none;
        CHECK_OK(covey_group_begin());
        CHECK_OK(covey_comm_split(self->comm, COVEY_NO_COLOR, 0, NULL, &none));
        CHECK_OK(covey_group_end());
        CHECK_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
        CHECK_EQUAL(CPU_COUNT(&cores), 1);
    }
}

TEST(a_pinned_caller_stays_pinned)
{
    JOB(1, pinned);
}

/* glibc counts the freed blocks in a thread's cache as in use, and reads this setting only once. */
static void restart_without_malloc_cache(char **argv)
{
    static const char *const setting = "glibc.malloc.tcache_count=0";
    const char *tunables = getenv("GLIBC_TUNABLES");
    if ((!tunables || strcmp(tunables, setting) != 0) && setenv("GLIBC_TUNABLES", setting, 1) == 0)
        execv("/proc/self/exe", argv);
}

int main(int argc, char **argv)
{
    restart_without_malloc_cache(argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_storm_of_signals_neither_fails_nor_prolongs_a_wait),
        cmocka_unit_test(the_librarys_threads_take_no_signals),
        cmocka_unit_test(a_forked_child_holds_nothing_and_the_parent_goes_on),
        cmocka_unit_test(a_living_child_does_not_hide_its_parents_death),
        cmocka_unit_test(thousands_of_communicators_leak_nothing),
        cmocka_unit_test(the_last_destroy_leaves_no_thread_or_descriptor),
        cmocka_unit_test(a_communicator_holds_at_most_8_mib_for_each_rank),
        cmocka_unit_test(a_waiting_rank_sleeps),
        cmocka_unit_test(a_forked_child_starts_none_of_the_calls_in_its_parents_group),
        cmocka_unit_test(a_pinned_caller_stays_pinned),
    };
    return JOB_MAIN(tests, argc, argv);
}
