#include "run/crew.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "run/children.h"

#define SPARE_DESCRIPTORS 32

/* As a shell gives them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct start {
    struct crew *crew;
    bool replacement;
    int exec_errors[2]; /* a pipe that brings the first process's errno, or ends at its exec */
    int failure_status;
};

/* ---- The environment ---- */

static void set_number(const char *variable, int number)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%d", number);
    setenv(variable, digits, 1);
}

/* The socket never listens. It stays open so that the kernel gives the port to no other job. Where
 * there is no loopback interface to ask, `fallback` does: ranks meet on a Unix socket. */
static int reserve_port(int fallback)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (holder < 0 || bind(holder, (struct sockaddr *)&address, length) < 0 ||
        getsockname(holder, (struct sockaddr *)&address, &length) < 0)
        return fallback;
    /* Rank 0 may listen there beside this socket: with COVEY_LINKS=tcp, or for PyTorch's store. */
    setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return ntohs(address.sin_port);
}

/* What torchrun gives its ranks, but for the agent's store: rank 0 opens one at `port`. */
static void set_torchrun_variables(int ranks, int port)
{
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    set_number("MASTER_PORT", port);
    set_number("GROUP_RANK", 0);
    set_number("GROUP_WORLD_SIZE", 1);
    set_number("ROLE_WORLD_SIZE", ranks);
    setenv("ROLE_NAME", "default", 1);
    set_number("TORCHELASTIC_RUN_ID", port);
    set_number("TORCHELASTIC_RESTART_COUNT", 0);
    set_number("TORCHELASTIC_MAX_RESTARTS", 0);
    setenv("TORCHELASTIC_USE_AGENT_STORE", "False", 1);
    setenv("PYTHONUNBUFFERED", "1", 0);
    /* Or every rank would start a thread for each of the machine's cores. */
    if (ranks > 1)
        setenv("OMP_NUM_THREADS", "1", 0);
}

static covey_status set_job_variables(int ranks)
{
    struct {
        unsigned char secret[32];
        uint16_t port, store_port;
    } random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return error_system("cannot make the job's secret");
    char value[2 * sizeof random.secret + 1];
    struct text text = TEXT(value);
    for (size_t i = 0; i < sizeof random.secret; i++)
        text_add(&text, "%02x", random.secret[i]);
    setenv("COVEY_SECRET", value, 1);
    snprintf(value, sizeof value, "127.0.0.1:%d", reserve_port(random.port | 0x8000));
    setenv("COVEY_ADDR", value, 1);
    /* Or an id that a rank makes would be offered to the network. */
    if (parse_is_blank(getenv("COVEY_IFNAME")))
        setenv("COVEY_IFNAME", "lo", 1);
    set_number("WORLD_SIZE", ranks);
    set_number("LOCAL_WORLD_SIZE", ranks);
    set_torchrun_variables(ranks, reserve_port(random.store_port | 0x8000));
    return COVEY_OK;
}

/* The launcher may itself run in a rank of another job, whose values must not pass for this one's.
 */
static void set_rank_variables(const struct start *start, int rank)
{
    set_number("RANK", rank);
    set_number("LOCAL_RANK", rank);
    set_number("ROLE_RANK", rank);
    unsetenv("COVEY_NEWCOMER");
    unsetenv("COVEY_TICKET");
    if (start->replacement)
        setenv("COVEY_NEWCOMER", "1", 1);
    if (start->crew->launch->restart)
        setenv("COVEY_TICKET", start->crew->roll.ranks[rank].ticket, 1);
}

/* ---- Ranks ---- */

static bool is_first(const struct start *start, int rank)
{
    return rank == 0 && !start->replacement;
}

static int exec_status(int code)
{
    return code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static void describe_exec_error(const char *program, int code)
{
    if (code != ENOENT)
        error_describe("cannot run \"%s\": %s", program, strerror(code));
    else if (strchr(program, '/'))
        error_describe("cannot run \"%s\": %s", program,
                       access(program, F_OK) ? "there is no such file"
                                             : "its interpreter is missing");
    else if (access(program, X_OK) == 0)
        error_describe("cannot run \"%s\": it is not on the PATH; write ./%s", program, program);
    else
        error_describe("cannot run \"%s\": there is no such program on the PATH", program);
}

static _Noreturn void become_rank(const struct start *start, int rank, const int outputs[2])
{
    const struct launch *launch = start->crew->launch;
    setpgid(0, 0);
    set_rank_variables(start, rank);
    if (rank > 0)
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(outputs[0], STDOUT_FILENO);
    dup2(outputs[1], STDERR_FILENO);
    if (launch->bind) {
        cpu_set_t share = cores_share(&start->crew->cores, rank, launch->ranks);
        if (sched_setaffinity(0, sizeof share, &share) < 0)
            perror("cannot bind this rank to its cores");
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    execvp(launch->argv[0], launch->argv);
    int code = errno;
    if (!is_first(start, rank) || write(start->exec_errors[1], &code, sizeof code) < 0) {
        describe_exec_error(launch->argv[0], code);
        fprintf(stderr, "%s\n", covey_last_error());
    }
    _exit(exec_status(code));
}

/* The others wait for rank 0's exec, so that a wrong name gives one error and not one per rank. */
static covey_status await_first_exec(struct start *start)
{
    close(start->exec_errors[1]);
    int code;
    ssize_t length = read(start->exec_errors[0], &code, sizeof code);
    close(start->exec_errors[0]);
    if (length != sizeof code)
        return COVEY_OK;
    describe_exec_error(start->crew->launch->argv[0], code);
    start->failure_status = exec_status(code);
    return COVEY_ERR_ARGUMENT;
}

/* Gives the writing ends, and adds the reading ends to the next relay. */
static covey_status open_pipes(struct relay *relay, int outputs[2])
{
    for (int i = 0; i < 2; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_system("cannot make a pipe for rank %d", relay->first_rank + relay->ranks);
        relay->pipes[relay->ranks][i] = ends[0];
        outputs[i] = ends[1];
    }
    relay->ranks++;
    return COVEY_OK;
}

static covey_status start_rank(struct start *start, int rank)
{
    struct crew *crew = start->crew;
    int outputs[2] = {STDOUT_FILENO, STDERR_FILENO};
    if (crew->launch->restart)
        TRY(roll_enter(&crew->roll, rank, start->replacement));
    if (!crew->launch->no_prefix)
        TRY(open_pipes(&crew->relay, outputs));
    pid_t pid = children_fork();
    if (pid == 0)
        become_rank(start, rank, outputs);
    if (pid < 0)
        return error_system("cannot start rank %d", rank);
    setpgid(pid, pid); /* here too, so that the group exists whoever runs first */
    crew->ranks[rank] = pid;
    crew->rank_count += !start->replacement;
    for (int i = 0; i < 2 && !crew->launch->no_prefix; i++)
        close(outputs[i]);
    return is_first(start, rank) ? await_first_exec(start) : COVEY_OK;
}

/* ---- Relays ---- */

static int ranks_per_relay(void)
{
    long fitting = (sysconf(_SC_OPEN_MAX) - SPARE_DESCRIPTORS) / 2;
    return fitting < 1 ? 1 : (int)min_size((size_t)fitting, RELAY_RANKS_MAX);
}

static covey_status start_relay(struct crew *crew)
{
    struct relay *relay = &crew->relay;
    int place = 0;
    while (place < crew->relay_count && crew->relays[place])
        place++;
    if (place == RELAYS_MAX)
        return error_set(COVEY_ERR_SYSTEM, "dead ranks have left too many processes behind");
    pid_t pid = children_fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "rank-relay");
        close(crew->notices);
        relay_run(relay);
        _exit(EXIT_SUCCESS);
    }
    if (pid < 0)
        return error_system("cannot start a process for the ranks' output");
    crew->relays[place] = pid;
    crew->relay_count += place == crew->relay_count;
    for (int i = 0; i < 2 * relay->ranks; i++)
        close(relay->pipes[i / 2][i % 2]);
    relay->first_rank += relay->ranks;
    relay->ranks = 0;
    relay->copies_notices = false;
    return COVEY_OK;
}

static covey_status prepare(struct start *start)
{
    struct crew *crew = start->crew;
    int notices[2];
    crew->relay.speaker = crew->launch->speaker;
    crew->relay.outlet = outlet_make();
    if (!crew->relay.outlet || pipe2(notices, O_CLOEXEC | O_NONBLOCK) < 0 ||
        pipe2(start->exec_errors, O_CLOEXEC) < 0)
        return error_system("cannot prepare the job");
    crew->relay.notices = notices[0];
    crew->relay.copies_notices = true;
    crew->notices = notices[1];
    if (crew->launch->bind && cores_find(&crew->cores) < 0)
        return error_system("cannot find the cores to bind the ranks to");
    if (crew->launch->restart)
        TRY(roll_open(&crew->roll));
    return set_job_variables(crew->launch->ranks);
}

static covey_status start_all(struct start *start)
{
    struct crew *crew = start->crew;
    TRY(prepare(start));
    for (int rank = 0; rank < crew->launch->ranks; rank++) {
        if (crew->relay.ranks == ranks_per_relay())
            TRY(start_relay(crew));
        TRY(start_rank(start, rank));
    }
    return start_relay(crew);
}

int crew_start(struct crew *crew, const struct launch *launch)
{
    *crew = (struct crew){.launch = launch, .notices = -1, .roll.socket = -1};
    struct start start = {.crew = crew, .failure_status = EXIT_FAILURE};
    return start_all(&start) == COVEY_OK ? 0 : start.failure_status;
}

covey_status crew_replace(struct crew *crew, int rank)
{
    crew->relay.first_rank = rank;
    covey_status status = start_rank(&(struct start){.crew = crew, .replacement = true}, rank);
    if (status != COVEY_OK)
        roll_strike(&crew->roll, rank);
    return status != COVEY_OK || crew->launch->no_prefix ? status : start_relay(crew);
}

static int count_living(const pid_t *processes, int places)
{
    int count = 0;
    for (int i = 0; i < places; i++)
        count += processes[i] != 0;
    return count;
}

int crew_living_ranks(const struct crew *crew)
{
    return count_living(crew->ranks, crew->rank_count);
}

int crew_living_relays(const struct crew *crew)
{
    return count_living(crew->relays, crew->relay_count);
}
