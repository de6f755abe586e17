#include "support/job.h"

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/fabric.h"
#include "support/ledger.h"
#include "support/run.h"
#include "support/transcript.h"

static bool any_skipped;

int job_free_port(void)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof name;
    static int holder = -1;
    if (holder >= 0)
        close(holder);
    holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(holder, (struct sockaddr *)&name, length), 0);
    assert_int_equal(getsockname(holder, (struct sockaddr *)&name, &length), 0);
    assert_int_equal(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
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

static bool has_tcp(const struct network *network)
{
    return network->tcp || network->ofi || network->length;
}

static bool took_its_paths(const struct run *run)
{
    const char *only = run_only_link(run);
    struct paths paths = paths_of(&run->network, only, run->machine_of[0]);
    paths.hosts = only ? run->job->size : run_count_machines(run);
    paths.shm = paths.hosts < run->job->size;
    if (run->job->furnish || strstr(run->env, "COVEY_RAILS=") || strstr(run->env, "COVEY_IFNAME="))
        paths.rails = 0;
    if (!run->network.fallback && !transcript_lacks_fallback())
        return false;
    return run->job->bare || paths.hosts == 1 ||
           !(run->hide_info || strstr(run->env, "COVEY_DEBUG=info")) || transcript_shows(&paths);
}

static enum verdict run_supervisor(struct run *run)
{
    int status;
    if (!fabric_choose(&run->network))
        return SKIPPED;
    if (job_network_has_ofi())
        fabric_preload(&run->network);
    fflush(NULL);
    pid_t supervisor = fork();
    if (supervisor == 0)
        run_supervise(run);
    if (supervisor < 0 || waitpid(supervisor, &status, 0) < 0 || !WIFEXITED(status))
        return FAILED;
    if (WEXITSTATUS(status) == SKIPPED)
        return SKIPPED;
    return WEXITSTATUS(status) == PASSED && took_its_paths(run) ? PASSED : FAILED;
}

static void report(const struct run *run)
{
    const struct job *job = run->job;
    transcript_print_tail(transcript_read_file(run->maker_log));
    transcript_print_tail(job_log());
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

static void renew_logs(struct run *run)
{
    run->hide_info = has_tcp(&run->network) && !run->job->bare && !strstr(run->env, "COVEY_DEBUG=");
    run->log = transcript_renew(run->hide_info);
    run->maker_log = transcript_make_file();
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

bool job_network_has_ofi(void)
{
    return network_of(default_words()).ofi;
}

const char *job_network_with(const char *words)
{
    static char all[512];
    snprintf(all, sizeof all, "%s %s", default_words(), words);
    return all;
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
    atomic_store(&run.board->is_over, true);
    if (verdict == FAILED)
        report(&run);
    close(run.maker_log);
    munmap(run.board, sizeof *run.board);
    if (verdict == FAILED)
        fail();
    if (verdict == SKIPPED) {
        any_skipped = true;
        transcript_print_tail(job_log());
        skip();
    }
}

const char *job_log(void)
{
    return transcript_text();
}

void job_assert_logged(const char *phrase, const char *other)
{
    if (transcript_has(phrase, other))
        return;
    transcript_print_tail(job_log());
    fail_msg("no line of that log has \"%s\" and \"%s\"", phrase, other);
}

void job_assert_not_logged(const char *phrase)
{
    if (!transcript_has(phrase, ""))
        return;
    transcript_print_tail(job_log());
    fail_msg("that log has \"%s\"", phrase);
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
