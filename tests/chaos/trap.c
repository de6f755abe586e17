/* Lands a fault inside a call. Many calls take microseconds, which no supervisor could hit. So the
 * victim sets a timer as it enters, and the kernel sends it SIGKILL or SIGSTOP. The supervisor does
 * the rest: a cut is made while the victim stands still, and then it goes on. */
#include <math.h>
#include <signal.h>
#include <time.h>

#include "chaos/actor.h"
#include "support/dice.h"

#define MOST_MISSES 4 /* then it strikes at the door */

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int next_turn(const struct board *board)
{
    int turn = 0;
    while (turn < board->scenario.n_faults && board->traps[turn].state == TRAP_SPRUNG)
        turn++;
    return turn;
}

const struct fault *trap_next_fault(const struct board *board)
{
    int turn = next_turn(board);
    return turn < board->scenario.n_faults ? &board->scenario.faults[turn] : NULL;
}

/* The first try is anywhere from a microsecond to a call's longest, on a logarithmic scale. Once it
 * has missed, the length of the call is known. */
static int64_t draw_delay(const struct actor *self, int turn)
{
    const struct trap *trap = &self->board->traps[turn];
    const struct scenario *scenario = self->scenario;
    uint64_t dice = dice_mix(scenario->seed, 100 + 10 * (uint64_t)turn + trap->misses);
    double share = dice_roll(&dice, 1000) / 1000.0;
    if (trap->misses >= MOST_MISSES)
        return 0;
    if (trap->misses)
        return 1 + (int64_t)(share * (double)trap->call_ns);
    bool waits = turn > 0 && scenario->faults[0].blow != BLOW_KILL;
    double shortest = turn > 0 ? 2e4 : 2e3, longest = waits ? 1e6 * scenario->silence_ms : 1e7;
    return (int64_t)(shortest * pow(longest / shortest, share));
}

static void spring_after(struct actor *self, int signal, int64_t delay)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    struct itimerspec when = {.it_value = {delay / 1000000000, delay % 1000000000}};
    CHECK_EQUAL(timer_create(CLOCK_MONOTONIC, &event, &self->timer), 0);
    CHECK_EQUAL(timer_settime(self->timer, 0, &when, NULL), 0);
    if (delay == 0)
        raise(signal);
    self->entered_ns = now_ns();
}

static bool is_aimed_here(const struct actor *self, const struct fault *fault, enum phase phase)
{
    if (fault->phase != phase || phase == PHASE_JOIN)
        return fault->phase == phase;
    return self->has_met && self->comm &&
           fault->seat % covey_size(self->comm) == covey_rank(self->comm);
}

void trap_enter(struct actor *self, enum phase phase)
{
    int turn = next_turn(self->board);
    self->post->phase = phase;
    if (turn == self->scenario->n_faults)
        return;
    const struct fault *fault = &self->scenario->faults[turn];
    struct trap *trap = &self->board->traps[turn];
    enum trap_state idle = TRAP_IDLE;
    if (!is_aimed_here(self, fault, phase) || trap->calls++ < fault->skipped ||
        !atomic_compare_exchange_strong(&trap->state, &idle, TRAP_SET))
        return;
    trap->actor = self->number;
    self->trap = trap;
    spring_after(self, fault->blow == BLOW_KILL ? SIGKILL : SIGSTOP, draw_delay(self, turn));
}

covey_status trap_leave(struct actor *self, covey_status status)
{
    struct trap *trap = self->trap;
    enum trap_state set = TRAP_SET;
    self->post->phase = PHASE_BETWEEN;
    if (!trap)
        return status;
    trap->call_ns = now_ns() - self->entered_ns;
    CHECK_EQUAL(timer_delete(self->timer), 0);
    trap->misses++;
    atomic_compare_exchange_strong(&trap->state, &set, TRAP_IDLE);
    self->trap = NULL;
    return status;
}
