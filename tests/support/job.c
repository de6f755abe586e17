#include "support/job.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the ranks and the test share. */
struct board {
    pthread_barrier_t meeting;
    _Atomic int events[JOB_EVENTS];
    char notes[JOB_MAX_RANKS][NOTE_MAX];
};

struct run {
    const struct job *job;
    struct board *board;
    covey_id id;
    int threads, processes;
    pid_t pids[JOB_MAX_RANKS]; /* 0 once reaped */
};

struct seat {
    const struct job *job;
    struct rank rank;
    pthread_t thread;
};

enum verdict { PASSED, FAILED, SKIPPED };

static const int fatal_signals[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
static struct sigaction first_handlers[COUNT_OF(fatal_signals)];
static int log_file = -1;
static bool any_skipped;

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

static void clear_environment(void)
{
    unsetenv("RANK");
    unsetenv("WORLD_SIZE");
    for (char **entry = environ; *entry;) {
        char name[128];
        if (strncmp(*entry, "COVEY_", 6) == 0 && sscanf(*entry, "%127[^=]", name) == 1 &&
            getenv(name) && unsetenv(name) == 0)
            entry = environ;
        else
            entry++;
    }
}

static void set_environment(const char *words)
{
    char name[128], value[256];
    for (int used; sscanf(words, " %127[^=]=%255s%n", name, value, &used) == 2; words += used)
        setenv(name, value, 1);
}

static void *rank_main(void *argument)
{
    struct seat *seat = argument;
    struct rank *self = &seat->rank;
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
                                      .id = run->id,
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
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    restore_handlers();
    dup2(log_file, STDERR_FILENO);
    clear_environment();
    set_environment(run->job->env ? run->job->env : "");
    run_ranks(run, process * run->threads);
    exit(EXIT_SUCCESS); /* not _exit: sanitizers report from here */
}

static enum verdict judge(const struct run *run, int process, int status)
{
    bool doomed = run->job->killed >> process & 1;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
        return SKIPPED;
    if (doomed ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0)
        return PASSED;
    if (WIFSIGNALED(status))
        dprintf(log_file, "process %d: %s\n", process, strsignal(WTERMSIG(status)));
    else
        dprintf(log_file, "process %d exited with %d\n", process, WEXITSTATUS(status));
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
            dprintf(log_file, "the job still ran after %d s\n", seconds);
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
    fflush(NULL);
    for (int process = 0; process < run->processes; process++) {
        pid_t pid = fork();
        if (pid == 0)
            process_main(run, process);
        if (pid < 0) {
            dprintf(log_file, "cannot start process %d\n", process);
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

static void print_log(void)
{
    enum { TAIL = 8192 };
    const char *log = job_log();
    size_t length = strlen(log);
    fputs(length > TAIL ? log + length - TAIL : log, stderr);
}

static void report(const struct run *run)
{
    const struct job *job = run->job;
    print_log();
    fprintf(stderr, "the job had %d ranks in %d processes; settings: %s\n", job->size,
            run->processes, job->env ? job->env : "none");
    for (int rank = 0; rank < job->size; rank++)
        if (rank == 0 || strcmp(run->board->notes[rank], run->board->notes[rank - 1]) != 0)
            fprintf(stderr, "  from rank %d: %s\n", rank, run->board->notes[rank]);
}

static struct board *board_make(int size)
{
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(board != MAP_FAILED);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    assert_int_equal(pthread_barrier_init(&board->meeting, &shared, (unsigned)size), 0);
    pthread_barrierattr_destroy(&shared);
    return board;
}

static void renew_log(void)
{
    if (log_file >= 0)
        close(log_file);
    log_file = memfd_create("job log", MFD_CLOEXEC);
    assert_int_equal(fcntl(log_file, F_SETFL, O_APPEND), 0);
}

static int ranks_per_process(const struct job *job)
{
    if (job->threads > 1 && !RANKS_MAY_MIX)
        return ALL_THREADS;
    return job->threads ? job->threads : 1;
}

void job_run(const struct job *job)
{
    assert_in_range(job->size, 1, JOB_MAX_RANKS);
    struct run run = {.job = job, .threads = ranks_per_process(job)};
    run.processes = (job->size + run.threads - 1) / run.threads;
    assert_int_equal(covey_id_make(&run.id), COVEY_OK);
    renew_log();
    run.board = board_make(job->size);
    enum verdict verdict = launch(&run);
    end_stragglers(&run);
    if (verdict == FAILED)
        report(&run);
    munmap(run.board, sizeof *run.board);
    if (verdict == FAILED)
        fail();
    if (verdict == SKIPPED) {
        any_skipped = true;
        print_log();
        skip();
    }
}

const char *job_log(void)
{
    static char *text;
    size_t bytes = (size_t)lseek(log_file, 0, SEEK_END);
    free(text);
    text = check_alloc(bytes + 1);
    CHECK_EQUAL(pread(log_file, text, bytes, 0), bytes);
    return text;
}

void job_assert_logged(const char *phrase, const char *other)
{
    for (const char *line = job_log(); *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        if (memmem(line, length, phrase, strlen(phrase)) &&
            memmem(line, length, other, strlen(other)))
            return;
        line += length;
    }
    print_log();
    fail_msg("no line of that log has \"%s\" and \"%s\"", phrase, other);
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
    while (job_posts(self, event) < posts)
        sleep_ms(1);
}

void job_leave(struct rank *self)
{
    CHECK_OK(covey_comm_destroy(self->comm));
    self->comm = NULL;
}

void job_select(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
}

int job_exit_code(int failures)
{
    if (failures)
        return EXIT_FAILURE;
    return any_skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
}
