#include "run/supervisor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "run/children.h"
#include "run/crew.h"

/* Tools such as `timeout` signal a process and then its group. That is one request, not two. */
#define ECHO_TIME (250 * MILLISECOND)
/* For what the ranks leave behind, such as a `tee` that is writing their last lines. */
#define LEFTOVER_TIME (200 * MILLISECOND)
/* For the output of a job that was told to stop. Otherwise its reader may take any time. */
#define LAST_OUTPUT_TIME SECOND
#define FAILURES_SHOWN 8

/* A job only moves down this list. */
enum phase {
    RUNNING,
    WAITING,  /* a rank has failed, and the others may still say what they saw */
    STOPPING, /* the ranks have been signalled */
    KILLING,
    FLUSHING, /* only relays are left */
};

struct job {
    const struct launch *launch;
    pid_t front;
    struct crew crew;
    int failures, restarts;
    enum phase phase;
    int64_t deadline;       /* of the phase */
    int64_t interrupted_at; /* when it was first told to stop, or 0 */
    int status;             /* from the first cause */
    int wound;              /* that of the first rank to fail since the job was last whole */
};

static PRINTF(2, 3) void job_say(const struct job *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (job->phase != FLUSHING)
        vdprintf(job->crew.notices, format, arguments);
    va_end(arguments);
}

static void job_fail(struct job *job, int status)
{
    if (job->status == 0)
        job->status = status;
}

static void job_enter(struct job *job, enum phase phase, int64_t duration)
{
    job->phase = phase;
    job->deadline = clock_after(clock_now(), duration);
}

static void job_signal(const struct job *job, int number)
{
    for (int rank = 0; rank < job->crew.rank_count; rank++) {
        pid_t pid = job->crew.ranks[rank];
        if (pid)
            kill(getpgid(pid) == pid ? -pid : pid, number);
    }
}

static void job_stop(struct job *job, int number)
{
    if (job->phase >= STOPPING)
        return;
    job_signal(job, number);
    job_signal(job, SIGCONT); /* a stopped rank would not act on it */
    job_enter(job, STOPPING, job->launch->kill_after);
}

static void job_kill(struct job *job)
{
    if (job->phase >= KILLING)
        return;
    job_signal(job, SIGKILL);
    job_enter(job, KILLING, FOREVER);
}

/* ---- Replacements ---- */

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static int job_members(const struct job *job)
{
    return crew_living_ranks(&job->crew) - roll_waiting(&job->crew.roll);
}

static void job_call_roll(struct job *job)
{
    for (int rank; (rank = roll_next_joined(&job->crew.roll)) >= 0;) {
        job_say(job, "the new rank %d has joined the job\n", rank);
        if (roll_waiting(&job->crew.roll) == 0)
            job->wound = 0;
    }
}

static covey_status check_replaceable(const struct job *job)
{
    if (!job->crew.roll.formed)
        return error_set(COVEY_ERR_ARGUMENT, "no rank has returned from covey_comm_from_env, so "
                                             "there is no communicator to join");
    if (job_members(job) == 0)
        return error_set(COVEY_ERR_ARGUMENT, "no rank is left to take a replacement in");
    if (job->restarts == job->launch->max_restarts)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the job has had its %d restart%s; --max-restarts allows more",
                         job->restarts, plural(job->restarts));
    return COVEY_OK;
}

static bool job_replace(struct job *job, int rank)
{
    if (check_replaceable(job) != COVEY_OK || crew_replace(&job->crew, rank) != COVEY_OK) {
        job_say(job, "rank %d is not replaced: %s\n", rank, covey_last_error());
        return false;
    }
    job_say(job, "started a new rank %d (pid %d), restart %d of at most %d\n", rank,
            job->crew.ranks[rank], ++job->restarts, job->launch->max_restarts);
    return true;
}

/* Only replacements are left, and nobody can take them in. */
static void job_dismiss_waiting(struct job *job)
{
    int count = crew_living_ranks(&job->crew);
    job_say(job, "ending %d replacement%s that the job did not take in\n", count, plural(count));
    job_stop(job, SIGTERM);
}

/* ---- Events ---- */

static void report_failure(struct job *job, int rank, pid_t pid, int status)
{
    if (++job->failures - job->restarts > FAILURES_SHOWN)
        return;
    if (WIFEXITED(status))
        job_say(job, "rank %d (pid %d) exited with status %d\n", rank, pid, WEXITSTATUS(status));
    else
        job_say(job, "rank %d (pid %d) was killed by signal %d (%s)\n", rank, pid, WTERMSIG(status),
                strsignal(WTERMSIG(status)));
}

static void on_rank_failure(struct job *job, int rank, pid_t pid, int status)
{
    if (job->wound == 0)
        job->wound = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    /* A reader such as `head` has had enough; that is no news, and no restart would help. */
    if (!(job->launch->no_prefix && WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE)) {
        report_failure(job, rank, pid, status);
        if (job->launch->restart && job->phase == RUNNING && job_replace(job, rank))
            return;
    }
    job_fail(job, job->wound);
    if (job->phase == RUNNING)
        job_enter(job, WAITING, job->launch->grace);
}

static void on_rank_end(struct job *job, int rank, int status)
{
    pid_t pid = job->crew.ranks[rank];
    job_call_roll(job); /* its ticket may still be in the queue */
    roll_strike(&job->crew.roll, rank);
    job->crew.ranks[rank] = 0;
    if (status && job->phase <= WAITING)
        on_rank_failure(job, rank, pid, status);
    if (job->phase >= STOPPING)
        return;
    if (crew_living_ranks(&job->crew) == 0)
        job_enter(job, STOPPING, LEFTOVER_TIME);
    else if (job_members(job) == 0)
        job_dismiss_waiting(job);
}

static void on_relay_end(struct job *job, int relay, int status)
{
    job->crew.relays[relay] = 0;
    if (status == 0 || job->status)
        return;
    job_fail(job, EXIT_FAILURE);
    job_stop(job, SIGTERM);
    fprintf(stderr, "%s: a process that carried the ranks' output has died, which ends the job\n",
            job->launch->speaker);
}

/* What a failed rank has left in its process group would hold memory or a GPU that its replacement
 * needs. Until the rank is reaped, the group's id cannot pass to a stranger. */
static void job_clear_place(const struct job *job, const siginfo_t *end)
{
    if (!job->launch->restart || job->phase != RUNNING ||
        (end->si_code == CLD_EXITED && end->si_status == 0))
        return;
    for (int rank = 0; rank < job->crew.rank_count; rank++)
        if (job->crew.ranks[rank] == end->si_pid)
            kill(-end->si_pid, SIGKILL);
}

/* Reaps `which`, or any child for -1. False if none had ended. */
static bool job_reap(struct job *job, pid_t which)
{
    siginfo_t end = {0};
    waitid(which < 0 ? P_ALL : P_PID, (id_t)which, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid == 0)
        return false;
    job_clear_place(job, &end);
    int status;
    pid_t pid = waitpid(end.si_pid, &status, 0);
    for (int i = 0; pid > 0 && i < job->crew.rank_count; i++)
        if (job->crew.ranks[i] == pid)
            on_rank_end(job, i, status);
    for (int i = 0; pid > 0 && i < job->crew.relay_count; i++)
        if (job->crew.relays[i] == pid)
            on_relay_end(job, i, status);
    return pid > 0;
}

static void on_interrupt(struct job *job, int number)
{
    job_fail(job, 128 + number);
    if (job->interrupted_at == 0) {
        job->interrupted_at = clock_now();
        job_stop(job, number);
    } else if (number == SIGINT && clock_now() - job->interrupted_at > ECHO_TIME) {
        job_kill(job);
    }
}

static void on_signal(struct job *job, const siginfo_t *signal)
{
    switch (signal->si_signo) {
    case SIGCHLD:
        /* Of several that have ended meanwhile, the signal names the first. */
        if (signal->si_pid > 0)
            job_reap(job, signal->si_pid);
        while (job_reap(job, -1))
            continue;
        break;
    case SIGIO:
        job_call_roll(job);
        break;
    case SIGPIPE:
        job_fail(job, 128 + SIGPIPE);
        job_stop(job, SIGTERM);
        break;
    case SIGTSTP:
        job_signal(job, SIGSTOP);
        break;
    case SIGCONT:
    case SIGUSR1:
    case SIGUSR2:
        job_signal(job, signal->si_signo);
        break;
    default:
        on_interrupt(job, signal->si_signo);
    }
}

static void on_deadline(struct job *job)
{
    int left = crew_living_ranks(&job->crew);
    if (job->phase == WAITING) {
        job_say(job, "ending the %d other rank%s\n", left, plural(left));
        job_stop(job, SIGTERM);
    } else if (job->phase == STOPPING) {
        if (left)
            job_say(job, "killing %d rank%s that did not stop; --kill-after gives more time\n",
                    left, plural(left));
        job_kill(job);
    } else {
        children_signal(SIGKILL, NULL, 0);
        job->deadline = FOREVER;
    }
}

static void on_front_gone(struct job *job)
{
    job_fail(job, 128 + SIGKILL);
    job_kill(job);
    if (job->interrupted_at == 0)
        job->interrupted_at = clock_now();
}

/* ---- The loop ---- */

/* Each process that ends hands its children to this one, so in time all are reached. */
static void job_sweep(struct job *job)
{
    int number = job->phase == KILLING ? SIGKILL : 0;
    if (children_signal(number, job->crew.relays, job->crew.relay_count) > 0 ||
        crew_living_ranks(&job->crew))
        return;
    if (job->status == 0 && job->restarts)
        job_say(job, "the job finished after %d restart%s\n", job->restarts, plural(job->restarts));
    else if (job->failures > FAILURES_SHOWN)
        job_say(job, "%d ranks failed in all\n", job->failures);
    close(job->crew.notices);
    job_enter(job, FLUSHING, FOREVER);
}

/* Does what is due. False once the job is over. */
static bool job_advance(struct job *job)
{
    if (getppid() != job->front)
        on_front_gone(job);
    if (clock_now() >= job->deadline)
        on_deadline(job);
    if (job->phase == KILLING || (job->phase == STOPPING && crew_living_ranks(&job->crew) == 0))
        job_sweep(job);
    if (job->phase == FLUSHING && job->interrupted_at && job->deadline == FOREVER)
        job_enter(job, FLUSHING, LAST_OUTPUT_TIME);
    return job->phase != FLUSHING || crew_living_relays(&job->crew) > 0;
}

static void job_await(struct job *job, const sigset_t *signals)
{
    int64_t left = job->deadline - clock_now();
    struct timespec patience = clock_timespec(left > 0 ? left : 0);
    siginfo_t signal;
    if (sigtimedwait(signals, &signal, job->deadline == FOREVER ? NULL : &patience) > 0)
        on_signal(job, &signal);
}

int supervisor_run(const struct launch *launch, pid_t front, const sigset_t *signals)
{
    setsid();
    prctl(PR_SET_NAME, "rank-supervisor"); /* so that `killall covey` leaves it to clean up */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCHLD); /* only to wake up; job_advance asks who the parent is */

    sigset_t awaited = *signals;
    sigaddset(&awaited, SIGIO);
    sigprocmask(SIG_BLOCK, &awaited, NULL);

    struct job job = {.launch = launch, .front = front, .deadline = FOREVER};
    job.status = crew_start(&job.crew, launch);
    if (job.status) {
        job_kill(&job);
        fprintf(stderr, "%s: %s\n", launch->speaker, covey_last_error());
    }
    while (job_advance(&job))
        job_await(&job, &awaited);
    return job.status;
}
