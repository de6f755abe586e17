/* Starts a job again and again, kills or freezes one of its ranks, and prints a row on what became
 * of the others. The ranks are programs that call board_play.
 *
 *     harm LABEL kill|stop TRIALS LAUNCHER [ARGUMENT]...
 *
 * Each trial runs in a new folder under the current one, so the command's paths must be absolute.
 * The job's output goes to the file `log` there. */
#include <err.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "board.h"
#include "race.h"

#define TRIALS_MAX 1000
#define START_SECONDS 30
#define WATCH_SECONDS 5
#define POLL_MICROSECONDS 5000

/* Milliseconds from the signal until the event has reached the last survivor. */
enum event { FAILED, RECOVERED, JOB_ENDED, EVENTS };

struct tally {
    double times[EVENTS][TRIALS_MAX];
    int counts[EVENTS];
    int errors, naming, stuck;
    char example[600];
};

struct trial {
    struct board *board;
    pid_t launcher; /* 0 once it has ended */
    double ended_at;
};

static void trial_start(struct trial *trial, char **command)
{
    *trial = (struct trial){.board = board_open(), .launcher = fork()};
    if (trial->launcher < 0)
        err(1, "cannot fork");
    if (trial->launcher > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(open("log", O_WRONLY | O_CREAT, 0600), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    execvp(command[0], command);
    err(127, "%s", command[0]);
}

/* False once the job has ended, or the deadline has passed. */
static bool trial_pause(struct trial *trial, double deadline)
{
    usleep(POLL_MICROSECONDS);
    if (waitpid(trial->launcher, NULL, WNOHANG) > 0) {
        trial->launcher = 0;
        trial->ended_at = board_now();
    }
    return trial->launcher && board_now() < deadline;
}

static bool all_are_looping(const struct board *board)
{
    for (int rank = 0; rank < RANKS; rank++)
        if (!board->ranks[rank].pid || board->ranks[rank].failed_at)
            return false;
    return true;
}

/* 0 unless it has happened to every survivor. */
static double last_time(const struct board *board, enum event event)
{
    double last = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        if (rank == board->victim)
            continue;
        double at =
            event == FAILED ? board->ranks[rank].failed_at : board->ranks[rank].recovered_at;
        if (at == 0)
            return 0;
        last = fmax(last, at);
    }
    return last;
}

/* Whether the sentence has "rank N" for the victim, and not merely as the one who reports. */
static bool names_victim(const char *error, int victim)
{
    const char *rank = strstr(error, "rank ");
    return rank && rank[5] == '0' + victim;
}

static void tally_add(struct tally *tally, const struct trial *trial, double harmed_at)
{
    const struct board *board = trial->board;
    double at[EVENTS] = {last_time(board, FAILED), last_time(board, RECOVERED), trial->ended_at};
    for (enum event event = FAILED; event < EVENTS; event++)
        if (at[event])
            tally->times[event][tally->counts[event]++] = 1e3 * (at[event] - harmed_at);
    tally->stuck += !at[FAILED] && !at[JOB_ENDED];
    for (int rank = 0; rank < RANKS; rank++) {
        if (rank == board->victim || !board->ranks[rank].failed_at)
            continue;
        tally->errors++;
        tally->naming += names_victim(board->ranks[rank].error, board->victim);
        snprintf(tally->example, sizeof tally->example, "rank %d, of rank %d: %s", rank,
                 board->victim, board->ranks[rank].error);
    }
}

/* A launcher may hang over a lost rank. */
static void trial_end(struct trial *trial)
{
    if (trial->launcher) {
        kill(trial->launcher, SIGTERM);
        for (double deadline = board_now() + WATCH_SECONDS; trial_pause(trial, deadline);)
            continue;
    }
    if (trial->launcher) {
        warnx("the launcher did not end on SIGTERM");
        kill(trial->launcher, SIGKILL);
        waitpid(trial->launcher, NULL, 0);
    }
    munmap(trial->board, sizeof *trial->board);
}

static void run_trial(struct tally *tally, int index, int number, char **command)
{
    struct trial trial;
    trial_start(&trial, command);
    for (double deadline = board_now() + START_SECONDS; !all_are_looping(trial.board);)
        if (!trial_pause(&trial, deadline))
            errx(1, "the job did not start; see %s/log", get_current_dir_name());

    trial.board->victim = index * 3 % RANKS;
    pid_t victim = trial.board->ranks[trial.board->victim].pid;
    double harmed_at = board_now();
    if (kill(victim, number) < 0)
        err(1, "cannot signal rank %d", trial.board->victim);
    while (!last_time(trial.board, RECOVERED) && trial_pause(&trial, harmed_at + WATCH_SECONDS))
        continue;
    tally_add(tally, &trial, harmed_at);
    trial_end(&trial);
}

static void print_times(struct tally *tally, enum event event)
{
    static const double shares[] = {0.5, 0.25, 0.75, 1};
    int count = tally->counts[event];
    printf(" | %3d", count);
    for (size_t i = 0; i < sizeof shares / sizeof *shares; i++)
        if (count)
            printf(" %6.1f", quantile(tally->times[event], count, shares[i]));
        else
            printf(" %6s", "-");
}

static void print_row(struct tally *tally, const char *label, int trials)
{
    printf("%-28s %6d", label, trials);
    print_times(tally, FAILED);
    printf(" | %3d of %3d", tally->naming, tally->errors);
    print_times(tally, RECOVERED);
    printf("\n");
    int ended = tally->counts[JOB_ENDED];
    if (ended)
        printf("    the launcher ended the job in %d of %d trials, after %.0f ms\n", ended, trials,
               quantile(tally->times[JOB_ENDED], ended, 0.5));
    if (tally->stuck)
        printf("    in %d of %d trials, a survivor was still in its allreduce after %d s\n",
               tally->stuck, trials, WATCH_SECONDS);
    if (tally->errors)
        printf("    %s\n", tally->example);
}

int main(int argc, char **argv)
{
    static struct tally tally;
    int trials = argc > 4 ? (int)strtol(argv[3], NULL, 10) : 0;
    if (trials < 1 || trials > TRIALS_MAX ||
        (strcmp(argv[2], "kill") != 0 && strcmp(argv[2], "stop") != 0))
        errx(2, "usage: harm LABEL kill|stop TRIALS LAUNCHER..., with 1 to %d trials", TRIALS_MAX);
    for (int index = 0; index < trials; index++) {
        char folder[] = "trial-XXXXXX";
        if (!mkdtemp(folder) || chdir(folder) < 0)
            err(1, "cannot make a folder for a trial");
        run_trial(&tally, index, strcmp(argv[2], "kill") == 0 ? SIGKILL : SIGSTOP, argv + 4);
        if (chdir("..") < 0)
            err(1, "cannot leave %s", folder);
    }
    print_row(&tally, argv[1], trials);
    return 0;
}
