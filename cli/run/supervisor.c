#include "run/supervisor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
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
    int living_ranks, living_relays, failures;
    enum phase phase;
    int64_t deadline;       /* of the phase */
    int64_t interrupted_at; /* when it was first told to stop, or 0 */
    int status;             /* from the first cause */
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

/* ---- Events ---- */

static void report_failure(struct job *job, int rank, int status)
{
    pid_t pid = job->crew.ranks[rank];
    if (++job->failures > FAILURES_SHOWN)
        return;
    if (WIFEXITED(status))
        job_say(job, "rank %d (pid %d) exited with status %d\n", rank, pid, WEXITSTATUS(status));
    else
        job_say(job, "rank %d (pid %d) was killed by signal %d (%s)\n", rank, pid, WTERMSIG(status),
                strsignal(WTERMSIG(status)));
}

static void on_rank_end(struct job *job, int rank, int status)
{
    if (status && job->phase <= WAITING) {
        job_fail(job, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        /* A reader such as `head` has had enough; that is no news. */
        if (!(job->launch->no_prefix && WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE))
            report_failure(job, rank, status);
        if (job->phase == RUNNING)
            job_enter(job, WAITING, job->launch->grace);
    }
    job->crew.ranks[rank] = 0;
    if (--job->living_ranks == 0 && job->phase < STOPPING)
        job_enter(job, STOPPING, LEFTOVER_TIME);
}

static void on_relay_end(struct job *job, int relay, int status)
{
    job->crew.relays[relay] = 0;
    job->living_relays--;
    if (status == 0 || job->status)
        return;
    job_fail(job, EXIT_FAILURE);
    job_stop(job, SIGTERM);
    fprintf(stderr, "%s: a process that carried the ranks' output has died, which ends the job\n",
            job->launch->speaker);
}

/* Reaps `which`, or any child for -1. False if none had ended. */
static bool job_reap(struct job *job, pid_t which)
{
    int status;
    pid_t pid = waitpid(which, &status, WNOHANG);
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
    int left = job->living_ranks;
    if (job->phase == WAITING) {
        job_say(job, "ending the %d other rank%s\n", left, left == 1 ? "" : "s");
        job_stop(job, SIGTERM);
    } else if (job->phase == STOPPING) {
        if (left)
            job_say(job, "killing %d rank%s that did not stop; --kill-after gives more time\n",
                    left, left == 1 ? "" : "s");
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
    if (children_signal(number, job->crew.relays, job->crew.relay_count) > 0 || job->living_ranks)
        return;
    if (job->failures > FAILURES_SHOWN)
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
    if (job->phase == KILLING || (job->phase == STOPPING && job->living_ranks == 0))
        job_sweep(job);
    if (job->phase == FLUSHING && job->interrupted_at && job->deadline == FOREVER)
        job_enter(job, FLUSHING, LAST_OUTPUT_TIME);
    return job->phase != FLUSHING || job->living_relays > 0;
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

    struct job job = {.launch = launch, .front = front, .deadline = FOREVER};
    job.status = crew_start(&job.crew, launch);
    job.living_ranks = job.crew.rank_count;
    job.living_relays = job.crew.relay_count;
    if (job.status) {
        job_kill(&job);
        fprintf(stderr, "%s: %s\n", launch->speaker, covey_last_error());
    }
    while (job_advance(&job))
        job_await(&job, signals);
    return job.status;
}
