#include "run/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "run/children.h"
#include "run/supervisor.h"

struct launch launch_default(const char *speaker)
{
    return (struct launch){.speaker = speaker, .grace = 2 * SECOND, .kill_after = 5 * SECOND};
}

/* Otherwise one of the job's pipes would take the number of a closed stream. */
static void open_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

/* Job control does not reach into the ranks' session, so it would not stop rank 0 from taking what
 * is typed at the shell. */
static void leave_terminal_if_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (foreground <= 0 || foreground == getpgrp())
        return;
    close(STDIN_FILENO);
    open_closed_streams();
}

static sigset_t block_signals(void)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGTSTP, SIGCONT, SIGPIPE, SIGCHLD};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        sigaddset(&signals, numbers[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&signals, SIGHUP); /* under nohup */
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        if (sigismember(&signals, numbers[i]))
            signal(numbers[i], SIG_DFL);
    return signals;
}

/* Gives the supervisor's wait status. */
static int hand_on_signals(pid_t supervisor, const sigset_t *signals)
{
    int status;
    while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
        int number = sigwaitinfo(signals, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(supervisor, number);
        if (number == SIGTSTP)
            raise(SIGSTOP);
    }
    return status;
}

int launch_job(const struct launch *launch)
{
    open_closed_streams();
    leave_terminal_if_in_background();
    sigset_t signals = block_signals();
    /* Children that came with an `exec` are not the job's, but would look like its orphans. */
    bool adopts = !children_exist() && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;

    pid_t front = getpid(), supervisor = fork();
    if (supervisor == 0)
        _exit(supervisor_run(launch, front, &signals));
    if (supervisor < 0) {
        fprintf(stderr, "%s: cannot start the job: %s\n", launch->speaker, strerror(errno));
        return EXIT_FAILURE;
    }

    int status = hand_on_signals(supervisor, &signals);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    while (adopts && children_signal(SIGKILL, NULL, 0) > 0)
        for (wait(NULL); waitpid(-1, NULL, WNOHANG) > 0;)
            continue;
    fprintf(stderr, "%s: the job's supervisor was killed by signal %d (%s), which ended the job\n",
            launch->speaker, WTERMSIG(status), strsignal(WTERMSIG(status)));
    return 128 + WTERMSIG(status);
}

void launch_check_options(const struct launch *launch, const struct usage *usage,
                          const char *advice)
{
    if (launch_is_due(launch) && getenv("RANK") && getenv("COVEY_ADDR"))
        options_refuse(usage, "-n starts ranks, but this already is one; %s", advice);
    if (!launch->ranks && launch->bind)
        options_refuse(usage, "--bind goes with -n; otherwise give it to `covey run`");
}

int launch_self(struct launch launch, int argc, char **argv)
{
    char self[PATH_MAX] = "";
    launch.argv = calloc((size_t)argc + 3, sizeof *launch.argv);
    if (!launch.argv || readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        fprintf(stderr, "%s: cannot find this program to start its ranks: %s\n", launch.speaker,
                strerror(errno));
        free(launch.argv);
        return EXIT_FAILURE;
    }
    launch.argv[0] = self;
    launch.argv[1] = argv[0];
    launch.argv[2] = "--" LAUNCH_AS_RANK;
    for (int i = 1; i < argc; i++)
        launch.argv[i + 2] = argv[i];
    launch.no_prefix = true;
    int status = launch_job(&launch);
    free(launch.argv);
    return status;
}
