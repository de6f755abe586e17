#include "support/run.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/dice.h"
#include "support/fabric.h"

struct seat {
    const struct job *job;
    struct rank rank;
    pthread_t thread;
};

static const int fatal_signals[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
static struct sigaction first_handlers[COUNT_OF(fatal_signals)];
static const struct run *own_run;
static _Thread_local const struct rank *own_rank;

/* cmocka catches these signals, and would carry on with the next test in a rank that crashed. */
__attribute__((constructor)) static void save_handlers(void)
{
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], NULL, &first_handlers[i]);
}

static void restore_handlers(void)
{
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &first_handlers[i], NULL);
}

static void set_environment(const char *words)
{
    char name[128], value[256];
    for (int used; sscanf(words, " %127[^=]=%255s%n", name, value, &used) == 2; words += used)
        setenv(name, value, 1);
}

int run_count_machines(const struct run *run)
{
    uint64_t used = 0;
    for (int process = 0; process < run->processes; process++)
        used |= 1ULL << run->machine_of[process];
    return __builtin_popcountll(used);
}

const char *run_only_link(const struct run *run)
{
    if (strstr(run->env, "COVEY_LINKS=tcp"))
        return "tcp";
    if (strstr(run->env, "COVEY_LINKS=ofi") || (run->network.ofi && !run->network.length))
        return "ofi";
    return run->network.tcp ? "tcp" : NULL;
}

/* Gives a new process the job's settings and a place on its network. */
static void settle(const struct run *run, int machine)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    job_clear_environment();
    if (run->network.length)
        network_enter(machine);
    else
        set_environment("COVEY_IFNAME=lo");
    if (run_only_link(run))
        setenv("COVEY_LINKS", run_only_link(run), 1);
    fabric_enter(&run->network);
    set_environment(run->network.reproducible ? "COVEY_REPRODUCIBLE=1" : "");
    set_environment(run->network.hasty ? "COVEY_RAIL_TIMEOUT=100ms" : "");
    set_environment(run->hide_info ? "COVEY_DEBUG=info" : "");
    set_environment(run->env);
}

/* ---- The ranks ---- */

static void *rank_main(void *argument)
{
    struct seat *seat = argument;
    struct rank *self = &seat->rank;
    own_rank = self;
    check_bind(self->rank, self->board->notes[self->rank]);
    check_note("joining");
    if (seat->job->prepare)
        seat->job->prepare(self);
    job_meet(self); /* a process that is slow to start must not count against a short deadline */
    if (!seat->job->bare)
        CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, &self->config, &self->comm));
    check_note("running");
    seat->job->body(self);
    job_leave(self);
    check_note("done");
    return NULL;
}

static void run_ranks(const struct run *run, int first)
{
    const struct job *job = run->job;
    struct seat seats[JOB_MAX_RANKS];
    int count = job->size - first < run->threads ? job->size - first : run->threads;
    for (int i = count - 1; i >= 0; i--) {
        seats[i].job = job;
        seats[i].rank = (struct rank){.rank = first + i,
                                      .size = job->size,
                                      .machine = run->machine_of[first / run->threads],
                                      .id = run->board->id,
                                      .config = {.struct_size = sizeof(covey_config)},
                                      .argument = job->argument,
                                      .board = run->board};
        if (i > 0)
            CHECK_EQUAL(pthread_create(&seats[i].thread, NULL, rank_main, &seats[i]), 0);
        else
            rank_main(&seats[i]);
    }
    for (int i = 1; i < count; i++)
        pthread_join(seats[i].thread, NULL);
}

static _Noreturn void process_main(const struct run *run, int process)
{
    own_run = run;
    close(run->maker_line);
    close(run->maker_log);
    settle(run, run->machine_of[process]);
    run_ranks(run, process * run->threads);
    exit(EXIT_SUCCESS); /* not _exit: sanitizers report from here */
}

/* ---- The id's maker ---- */

/* Making an id may start a thread, after which ThreadSanitizer would forbid a fork. The maker has a
 * log of its own, so that nothing it prints can pass for a rank's words. */
static _Noreturn void maker_main(const struct run *run, int line)
{
    char byte = 0;
    dup2(run->maker_log, STDERR_FILENO);
    settle(run, run->machine_of[0]);
    covey_status status = covey_id_make(&run->board->id);
    if (!run->job->bare) /* which may have bad settings on purpose */
        CHECK_OK(status);
    CHECK_EQUAL(write(line, &byte, 1), 1);
    CHECK_EQUAL(read(line, &byte, 1), 0);
    exit(EXIT_SUCCESS);
}

static bool start_maker(struct run *run)
{
    int line[2];
    char byte;
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, line), 0);
    run->maker = fork();
    CHECK(run->maker >= 0);
    close(line[run->maker != 0]);
    if (run->maker == 0)
        maker_main(run, line[1]);
    run->maker_line = line[0];
    return read(line[0], &byte, 1) == 1;
}

static bool end_maker(const struct run *run)
{
    int status;
    close(run->maker_line);
    for (int64_t deadline = now_ms() + 30000; waitpid(run->maker, &status, WNOHANG) == 0;
         usleep(500))
        if (now_ms() > deadline)
            kill(run->maker, SIGKILL);
    if (status != 0)
        dprintf(run->log, "the id's maker ended with the wait status %#x\n", status);
    return status == 0;
}

/* ---- The supervisor, whose children are all of those ---- */

static enum verdict judge(const struct run *run, int process, int status)
{
    bool doomed = run->job->killed >> process & 1;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
        return SKIPPED;
    if (doomed ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0)
        return PASSED;
    if (WIFSIGNALED(status))
        dprintf(run->log, "process %d: %s\n", process, strsignal(WTERMSIG(status)));
    else
        dprintf(run->log, "process %d exited with %d\n", process, WEXITSTATUS(status));
    return FAILED;
}

static enum verdict supervise(struct run *run)
{
    int seconds = run->job->hard_timeout_s ? run->job->hard_timeout_s : SCALED(60, 240);
    int64_t deadline = now_ms() + 1000LL * seconds;
    for (int process = 0, running = run->processes, status; running > 0; process++) {
        if (process == run->processes) {
            process = 0;
            usleep(2000);
        }
        if (now_ms() > deadline) {
            dprintf(run->log, "the job still ran after %d s\n", seconds);
            return FAILED;
        }
        if (!run->pids[process] || waitpid(run->pids[process], &status, WNOHANG) <= 0)
            continue;
        run->pids[process] = 0;
        running--;
        enum verdict verdict = judge(run, process, status);
        if (verdict != PASSED)
            return verdict;
    }
    return PASSED;
}

static enum verdict launch(struct run *run)
{
    for (int process = 0; process < run->processes; process++) {
        pid_t pid = fork();
        if (pid == 0)
            process_main(run, process);
        if (pid < 0) {
            dprintf(run->log, "cannot start process %d\n", process);
            return FAILED;
        }
        run->pids[process] = pid;
    }
    return supervise(run);
}

static void end_stragglers(const struct run *run)
{
    for (int process = 0; process < run->processes; process++)
        if (run->pids[process])
            kill(run->pids[process], SIGKILL);
    for (int process = 0; process < run->processes; process++)
        if (run->pids[process])
            waitpid(run->pids[process], NULL, 0);
}

static void build_network(const struct run *run)
{
    int machines = 0;
    for (int process = 0; process < run->processes; process++)
        if (run->machine_of[process] >= machines)
            machines = run->machine_of[process] + 1;
    network_build(&run->network, machines, run->job->furnish);
}

/* Some tests put hundreds of ranks or communicators into one process. */
static void allow_descriptors(void)
{
    struct rlimit files;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

_Noreturn void run_supervise(struct run *run)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    restore_handlers();
    allow_descriptors();
    dup2(run->log, STDERR_FILENO);
    if (run->network.length)
        build_network(run);
    enum verdict verdict = start_maker(run) ? launch(run) : FAILED;
    end_stragglers(run);
    _exit(end_maker(run) ? (int)verdict : FAILED);
}

/* ---- For ranks ---- */

bool job_is_canonical(void)
{
    return !own_run || run_count_machines(own_run) == 1 || own_run->network.reproducible ||
           strstr(own_run->env, "COVEY_REPRODUCIBLE=1");
}

bool job_share_memory(int rank, int other)
{
    const struct run *run = own_run;
    return !run_only_link(run) &&
           run->machine_of[rank / run->threads] == run->machine_of[other / run->threads];
}

uint64_t job_fingerprint(const covey_comm *comm)
{
    if (!own_rank || own_rank->comm != comm || covey_size(comm) != own_rank->size)
        return 0;
    uint64_t print = own_run->network.tcp + 2U * own_run->network.ofi;
    for (const char *letter = own_run->env; *letter; letter++)
        print = dice_mix(print, (uint64_t)*letter);
    for (int rank = 0; rank < own_rank->size; rank++)
        print = dice_mix(print, (uint64_t)own_run->machine_of[rank / own_run->threads]);
    return print;
}

void job_renew_id(struct rank *self)
{
    job_meet(self);
    if (self->rank == 0)
        CHECK_OK(covey_id_make(&self->board->id));
    job_meet(self);
    self->id = self->board->id;
}

void job_meet(struct rank *self)
{
    pthread_barrier_wait(&self->board->meeting);
}

void job_post(struct rank *self, int event)
{
    atomic_fetch_add(&self->board->events[event], 1);
}

int job_posts(struct rank *self, int event)
{
    return atomic_load(&self->board->events[event]);
}

void job_await(struct rank *self, int event, int posts)
{
    for (; job_posts(self, event) < posts; sleep_ms(1))
        if (atomic_load(&self->board->is_over))
            _exit(EXIT_FAILURE); /* a child of a rank, which has outlived the job */
}

void job_leave(struct rank *self)
{
    CHECK_OK(covey_comm_destroy(self->comm));
    self->comm = NULL;
}
