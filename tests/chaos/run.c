#include "chaos/run.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chaos/actor.h"
#include "chaos/judge.h"
#include "chaos/leftovers.h"
#include "support/dice.h"
#include "support/fabric.h"

#define TIMEOUTS_TO_HANG 5
#define ALL_ACTORS (ONLY(MOST_ACTORS) - 1)

struct run {
    struct board *board;
    struct scenario *scenario;
    struct outcome *outcome;
    actor_set running, stopped, dismissed;
    struct respite {
        int64_t at_ms; /* 0 if none is due */
        actor_set thawed;
        int healed; /* a machine, or NOBODY */
    } respites[MOST_FAULTS];
    sigset_t wakers;
    bool failed;
};

void run_isolate(const struct network *network, int machines)
{
    network_unshare(CLONE_NEWNS | CLONE_NEWNET);
    if (mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) != 0)
        check_skip("cannot mount over /dev/shm: %s", strerror(errno));
    if (machines > 1)
        network_build(network, machines, NULL);
    else
        network_ip("link set lo up");
}

static void signal_all(const struct run *run, actor_set actors, int signal)
{
    for (int actor = 0; actor < MOST_ACTORS; actor++)
        if (actors & run->running & ONLY(actor))
            kill(run->board->posts[actor].pid, signal);
}

static actor_set actors_on(const struct run *run, int machine)
{
    actor_set actors = 0;
    for (int actor = 0; actor < MOST_ACTORS; actor++)
        if (run->scenario->machine_of[actor] == machine)
            actors |= ONLY(actor);
    return actors;
}

/* ---- Starting actors ---- */

__attribute__((format(printf, 2, 3))) static void set(const char *name, const char *format, ...)
{
    char value[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    setenv(name, value, 1);
}

static void set_environment(const struct scenario *scenario, int actor)
{
    set("COVEY_SILENCE", "%dms", scenario->silence_ms);
    set("COVEY_TIMEOUT", "%dms", scenario->timeout_ms);
    set("COVEY_LINKS", !scenario->all_tcp ? "auto" : scenario->network->ofi ? "ofi" : "tcp");
    if (scenario->network->hasty)
        set("COVEY_RAIL_TIMEOUT", "100ms");
    fabric_enter(scenario->network);
    set("COVEY_IFNAME", scenario->machines > 1 ? "eth" : "lo");
    set("COVEY_REPRODUCIBLE", "%d", scenario->reproducible);
    set("COVEY_ALGO", "%s", scenario->algorithm);
    set("COVEY_SLICE", "%s", scenario->slice);
    set("COVEY_SPIN", "%s", scenario->spin);
    if (!scenario->from_env)
        return;
    set("COVEY_ADDR", "localhost:19000");
    set("COVEY_SECRET", "chaos");
    set("COVEY_NEWCOMER", "%d", actor >= scenario->size);
    set("RANK", "%d", actor < scenario->size ? actor : 0);
    set("WORLD_SIZE", "%d", scenario->size);
}

static void start_actor(struct run *run, int actor)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid > 0) {
        run->board->posts[actor].pid = pid;
        run->running |= ONLY(actor);
        return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_UNBLOCK, &run->wakers, NULL);
    if (run->scenario->machines > 1)
        network_enter(run->scenario->machine_of[actor]);
    set_environment(run->scenario, actor);
    actor_main(run->board, actor);
}

/* After a cut, a newcomer starts on its inviter's side. */
static void start_newcomers(struct run *run)
{
    struct board *board = run->board;
    for (int actor = run->scenario->size; actor < MOST_ACTORS; actor++) {
        const struct post *post = &board->posts[actor];
        if (!post->invited || post->pid)
            continue;
        if (!(board->cut & ONLY(actor)) != !(board->cut & ONLY(post->inviter))) {
            run->scenario->machine_of[actor] = run->scenario->machine_of[post->inviter];
            board->cut ^= ONLY(actor);
        }
        start_actor(run, actor);
    }
}

/* ---- Faults ---- */

static actor_set choose_victims(const struct run *run, const struct fault *fault, int actor)
{
    actor_set others = run->running & ~run->stopped & ~ONLY(actor);
    uint64_t dice = dice_mix(run->scenario->seed, 2);
    if (fault->company == WITH_MACHINE)
        return ONLY(actor) | (others & actors_on(run, run->scenario->machine_of[actor]));
    if (fault->company == ALONE || !others)
        return ONLY(actor);
    for (int passed = dice_roll(&dice, __builtin_popcount(others)); passed > 0; passed--)
        others &= others - 1;
    return ONLY(actor) | (others & -others);
}

static void count_hit(struct run *run, enum phase phase, enum blow blow)
{
    for (int i = 0; i < SETTINGS; i++)
        if (settings[i].link == run->scenario->link && settings[i].blow == blow)
            run->outcome->hits[phase][i]++;
}

/* The actor has just died or stopped. */
static void complete_fault(struct run *run, int turn, int actor)
{
    struct board *board = run->board;
    const struct fault *fault = &run->scenario->faults[turn];
    struct trap *trap = &board->traps[turn];
    struct respite *respite = &run->respites[turn];
    actor_set victims = choose_victims(run, fault, actor);
    *respite = (struct respite){.healed = NOBODY};
    trap->hit = board->posts[actor].phase;
    trap->at_ms = now_ms();
    count_hit(run, trap->hit, fault->blow);
    if (fault->blow == BLOW_KILL) {
        board->killed |= victims;
        signal_all(run, victims, SIGKILL);
    } else if (fault->blow == BLOW_STOP) {
        board->frozen |= respite->thawed = victims;
        run->stopped |= victims;
        signal_all(run, victims, SIGSTOP);
    } else {
        respite->healed = run->scenario->machine_of[actor];
        board->cut = actors_on(run, respite->healed);
        network_cut(respite->healed);
    }
    trap->state = TRAP_SPRUNG;
    if (fault->blow == BLOW_CUT)
        signal_all(run, ONLY(actor), SIGCONT);
    if (fault->lasts_ms != FOR_GOOD)
        respite->at_ms = now_ms() + fault->lasts_ms;
}

static void thaw(struct run *run, actor_set actors)
{
    run->stopped &= ~actors;
    signal_all(run, actors, SIGCONT);
}

/* TCP doubles its pauses, so a connection may rest for as long again as it was cut. A vote that
 * finds it so takes a silence, and may have had to wait one for another rank. */
static void heal(struct run *run, int turn)
{
    struct board *board = run->board;
    board->mended_ms = INT64_MAX;
    network_heal(run->respites[turn].healed);
    int64_t now = now_ms();
    board->mended_ms = now + (now - board->traps[turn].at_ms) + 2 * run->scenario->silence_ms;
}

static void grant_respites(struct run *run)
{
    for (struct respite *respite = run->respites; respite < run->respites + MOST_FAULTS;
         respite++) {
        if (!respite->at_ms || now_ms() < respite->at_ms)
            continue;
        respite->at_ms = 0;
        thaw(run, respite->thawed);
        if (respite->healed != NOBODY)
            heal(run, (int)(respite - run->respites));
    }
}

/* ---- Watching ---- */

static void note_change(struct run *run, int actor, int status)
{
    struct board *board = run->board;
    const struct fault *fault = trap_next_fault(board);
    int turn = fault ? (int)(fault - run->scenario->faults) : 0;
    bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (!WIFSTOPPED(status))
        run->running &= ~ONLY(actor);
    if (status == 0 || (killed && (board->killed | run->dismissed) & ONLY(actor)) ||
        (WIFSTOPPED(status) && board->frozen & ONLY(actor) &&
         (!fault || board->traps[turn].actor != actor || run->stopped & ONLY(actor))))
        return;
    if (fault && board->traps[turn].actor == actor &&
        (fault->blow == BLOW_KILL ? killed : WIFSTOPPED(status))) {
        complete_fault(run, turn, actor);
        return;
    }
    fprintf(stderr, "actor %d has %s\n", actor,
            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "failed");
    run->failed = true;
}

static void reap(struct run *run)
{
    for (int actor = 0, status; actor < MOST_ACTORS; actor++)
        if (run->running & ONLY(actor) &&
            waitpid(run->board->posts[actor].pid, &status, WNOHANG | WUNTRACED) > 0)
            note_change(run, actor, status);
}

/* When the rest have ended, the frozen wake up. Last, newcomers that nobody will take are sent off.
 */
static void wind_up(struct run *run)
{
    actor_set waiting = 0;
    for (int actor = run->scenario->size; actor < MOST_ACTORS; actor++)
        if (run->board->posts[actor].stage == WAITING)
            waiting |= ONLY(actor);
    if (run->running & ~waiting & ~run->stopped)
        return;
    if (run->running & run->stopped)
        thaw(run, ALL_ACTORS);
    else
        signal_all(run, run->dismissed |= waiting & run->running, SIGKILL);
}

static void supervise(struct run *run)
{
    int64_t deadline = now_ms() + TIMEOUTS_TO_HANG * run->scenario->timeout_ms;
    while (run->running && !run->failed) {
        sigtimedwait(&run->wakers, NULL, &(struct timespec){.tv_nsec = 25000000});
        reap(run);
        start_newcomers(run);
        grant_respites(run);
        wind_up(run);
        if (now_ms() > deadline) {
            fputs("the run hangs\n", stderr);
            run->failed = true;
        }
    }
    signal_all(run, ALL_ACTORS, SIGKILL);
    for (int actor = 0; actor < MOST_ACTORS; actor++)
        if (run->running & ONLY(actor))
            waitpid(run->board->posts[actor].pid, NULL, 0);
}

/* ---- Afterwards ---- */

static bool machine_is_clean(const struct run *run, int machine)
{
    int status;
    pid_t pid = fork();
    if (pid == 0) {
        if (run->scenario->machines > 1)
            network_enter(machine);
        leftovers_check_machine();
        _exit(EXIT_SUCCESS);
    }
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* Any process that an actor had started would be this one's child by now. */
static bool all_is_clean(const struct run *run)
{
    bool clean = waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD;
    if (!clean)
        fputs("a process is left behind\n", stderr);
    for (int machine = 0; run->scenario->isolated && machine < run->scenario->machines; machine++)
        clean &= machine_is_clean(run, machine);
    return clean;
}

static void count_events(const struct board *board, struct outcome *out)
{
    for (const struct post *post = board->posts; post < board->posts + MOST_ACTORS; post++) {
        bool has_lost = false;
        for (const struct entry *entry = post->journal; entry < post->journal + post->n_entries;
             entry++) {
            out->losses += entry->event == FAILED && entry->status == COVEY_ERR_PEER_LOST;
            has_lost |= entry->event == FAILED && entry->status == COVEY_ERR_PEER_LOST;
        }
        out->recovered += has_lost && post->stage == FINISHED;
        out->quit += post->stage == QUIT;
    }
}

void run_main(const struct scenario *scenario, struct outcome *out)
{
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(board != MAP_FAILED);
    struct run run = {.board = board, .scenario = &board->scenario, .outcome = out};
    board->scenario = *scenario;
    board->n_actors = scenario->size;
    for (int turn = 0; turn < MOST_FAULTS; turn++)
        board->traps[turn].actor = MOST_ACTORS;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (scenario->isolated)
        run_isolate(scenario->network, scenario->machines);
    sigemptyset(&run.wakers);
    sigaddset(&run.wakers, SIGCHLD);
    sigaddset(&run.wakers, SIGUSR1);
    sigprocmask(SIG_BLOCK, &run.wakers, NULL);
    board->start_ms = now_ms();
    for (int actor = 0; actor < scenario->size; actor++)
        start_actor(&run, actor);
    supervise(&run);
    count_events(board, out);
    bool passed = judge(board) && !run.failed && all_is_clean(&run);
    if (!passed || getenv("CHAOS_STORY"))
        judge_tell_story(board);
    _exit(passed ? EXIT_SUCCESS : EXIT_FAILURE);
}
