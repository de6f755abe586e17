#include "support/job.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/dice.h"
#include "support/ledger.h"

#define INFO_LINE "covey info: "

/* What the ranks and the test share. */
struct board {
    pthread_barrier_t meeting;
    _Atomic int events[JOB_EVENTS];
    covey_id id;
    char notes[JOB_MAX_RANKS][NOTE_MAX];
};

struct run {
    const struct job *job;
    struct board *board;
    const char *env, *network_words;
    struct network network;
    int threads, processes;
    int machine_of[JOB_MAX_RANKS]; /* by process */
    pid_t pids[JOB_MAX_RANKS];     /* 0 once reaped */
    pid_t maker;                   /* of the id */
    int maker_line, maker_log;
};

struct seat {
    const struct job *job;
    struct rank rank;
    pthread_t thread;
};

enum verdict { PASSED = EXIT_SUCCESS, FAILED = EXIT_FAILURE, SKIPPED = EXIT_SKIPPED };

static const int fatal_signals[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
static struct sigaction first_handlers[COUNT_OF(fatal_signals)];
static int log_file = -1;
static bool any_skipped;
static bool hide_info; /* the job did not ask for those lines; they are only there to be checked */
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

int job_free_port(void)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof name;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(probe, (struct sockaddr *)&name, length), 0);
    assert_int_equal(getsockname(probe, (struct sockaddr *)&name, &length), 0);
    close(probe);
    return ntohs(name.sin_port);
}

void job_clear_environment(void)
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

static int count_machines(const struct run *run)
{
    uint64_t used = 0;
    for (int process = 0; process < run->processes; process++)
        used |= 1ULL << run->machine_of[process];
    return __builtin_popcountll(used);
}

static bool has_tcp(const struct network *network)
{
    return network->tcp || network->length;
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
    set_environment(run->network.tcp ? "COVEY_LINKS=tcp" : "");
    set_environment(run->network.reproducible ? "COVEY_REPRODUCIBLE=1" : "");
    set_environment(hide_info ? "COVEY_DEBUG=info" : "");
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
        dprintf(log_file, "the id's maker ended with the wait status %#x\n", status);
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

/* It is a process apart because it may enter namespaces, which the test's own must not. */
static _Noreturn void supervisor_main(struct run *run)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    restore_handlers();
    allow_descriptors();
    dup2(log_file, STDERR_FILENO);
    if (run->network.length)
        build_network(run);
    enum verdict verdict = start_maker(run) ? launch(run) : FAILED;
    end_stragglers(run);
    _exit(end_maker(run) ? (int)verdict : FAILED);
}

/* ---- The test's own process ---- */

/* Good until the next call. */
static char *read_file(int file)
{
    static char *text;
    size_t bytes = (size_t)lseek(file, 0, SEEK_END);
    free(text);
    text = check_alloc(bytes + 1);
    CHECK_EQUAL(pread(file, text, bytes, 0), bytes);
    return text;
}

static bool has_line(const char *log, const char *phrase, const char *other)
{
    for (const char *line = log; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        if (memmem(line, length, phrase, strlen(phrase)) &&
            memmem(line, length, other, strlen(other)))
            return true;
        line += length;
    }
    return false;
}

static bool logs_info(const struct run *run)
{
    return hide_info || strstr(run->env, "COVEY_DEBUG=info");
}

static bool took_its_links(const struct run *run)
{
    int size = run->job->size;
    int hosts =
        run->network.tcp || strstr(run->env, "COVEY_LINKS=tcp") ? size : count_machines(run);
    if (run->job->bare || hosts == 1 || !logs_info(run))
        return true;
    const char *links = hosts == size ? "link tcp" : "links shm and tcp";
    char count[32];
    snprintf(count, sizeof count, "%d hosts", hosts);
    if (has_line(read_file(log_file), links, count))
        return true;
    dprintf(log_file, "no rank logged \"%s\" and \"%s\"\n", links, count);
    return false;
}

static enum verdict run_supervisor(struct run *run)
{
    int status;
    fflush(NULL);
    pid_t supervisor = fork();
    if (supervisor == 0)
        supervisor_main(run);
    if (supervisor < 0 || waitpid(supervisor, &status, 0) < 0 || !WIFEXITED(status))
        return FAILED;
    if (WEXITSTATUS(status) == SKIPPED)
        return SKIPPED;
    return WEXITSTATUS(status) == PASSED && took_its_links(run) ? PASSED : FAILED;
}

static void print_tail(const char *log)
{
    enum { TAIL = 8192 };
    size_t length = strlen(log);
    fputs(length > TAIL ? log + length - TAIL : log, stderr);
}

static void report(const struct run *run)
{
    const struct job *job = run->job;
    print_tail(read_file(run->maker_log));
    print_tail(job_log());
    fprintf(stderr, "the job had %d ranks in %d processes; network: %s; settings: %s\n", job->size,
            run->processes, run->network_words, *run->env ? run->env : "none");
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

static int log_make(void)
{
    int file = memfd_create("job log", MFD_CLOEXEC);
    assert_int_equal(fcntl(file, F_SETFL, O_APPEND), 0);
    return file;
}

static void renew_logs(struct run *run)
{
    if (log_file >= 0)
        close(log_file);
    log_file = log_make();
    run->maker_log = log_make();
    hide_info = has_tcp(&run->network) && !run->job->bare && !strstr(run->env, "COVEY_DEBUG=");
}

static const char *default_words(void)
{
    const char *words = getenv("TEST_NETWORK");
    return words && *words ? words : "shm";
}

static struct network network_of(const char *words)
{
    struct network network;
    if (!network_parse(words, &network))
        FAIL("\"%s\" is no network; tests/support/network.h has the words", words);
    return network;
}

bool job_network_has_tcp(void)
{
    struct network network = network_of(default_words());
    return has_tcp(&network);
}

bool job_network_has_machines(void)
{
    return network_of(default_words()).length;
}

static int ranks_per_process(const struct job *job)
{
    if (job->threads > 1 && !RANKS_MAY_MIX)
        return ALL_THREADS;
    return job->threads ? job->threads : 1;
}

static struct run run_of(const struct job *job)
{
    struct run run = {.job = job,
                      .env = job->env ? job->env : "",
                      .network_words = job->network ? job->network : default_words(),
                      .threads = ranks_per_process(job)};
    run.network = network_of(run.network_words);
    run.processes = (job->size + run.threads - 1) / run.threads;
    for (int process = 0; process < run.processes; process++)
        run.machine_of[process] = network_machine_of(&run.network, process, run.processes);
    return run;
}

void job_run(const struct job *job)
{
    assert_in_range(job->size, 1, JOB_MAX_RANKS);
    struct run run = run_of(job);
    assert_true(run.network.length || !job->furnish);
    ledger_open();
    renew_logs(&run);
    run.board = board_make(job->size);
    enum verdict verdict = run_supervisor(&run);
    if (verdict == FAILED)
        report(&run);
    close(run.maker_log);
    munmap(run.board, sizeof *run.board);
    if (verdict == FAILED)
        fail();
    if (verdict == SKIPPED) {
        any_skipped = true;
        print_tail(job_log());
        skip();
    }
}

const char *job_log(void)
{
    char *log = read_file(log_file), *end = log;
    for (const char *line = log, *next; *line; line = next) {
        next = strchrnul(line, '\n');
        next += *next != '\0';
        if (!hide_info || strncmp(line, INFO_LINE, strlen(INFO_LINE)) != 0)
            end = (char *)memmove(end, line, (size_t)(next - line)) + (next - line);
    }
    *end = '\0';
    return log;
}

void job_assert_logged(const char *phrase, const char *other)
{
    if (has_line(job_log(), phrase, other))
        return;
    print_tail(job_log());
    fail_msg("no line of that log has \"%s\" and \"%s\"", phrase, other);
}

/* ---- For ranks ---- */

bool job_is_canonical(void)
{
    return !own_run || count_machines(own_run) == 1 || own_run->network.reproducible ||
           strstr(own_run->env, "COVEY_REPRODUCIBLE=1");
}

uint64_t job_fingerprint(const covey_comm *comm)
{
    if (!own_rank || own_rank->comm != comm || covey_size(comm) != own_rank->size)
        return 0;
    uint64_t print = own_run->network.tcp;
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
