/* How a tie ends: by a call, by the peer's goodbye, or with the process. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "net/forks.h"
#include "plugin/control.h"

#define LINGER (3 * SECOND) /* for a peer that does not answer */
#define LONGEST_LINGER (30 * SECOND)
#define ASK_EVERY (10 * MILLISECOND)

void tie_end(struct tie *tie, covey_status status, bool is_parting)
{
    if (tie->is_over)
        return;
    snprintf(tie->why, sizeof tie->why, "%s", covey_last_error());
    tie->verdict = status;
    tie->has_parted = is_parting;
    if (tie->is_dialing)
        dial_cancel(&tie->dial);
    tie->is_dialing = false;
    if (tie->braid)
        braid_end(tie->braid);
    if (tie->socket >= 0 && tie->leads)
        shutdown(tie->socket, SHUT_WR);
    wire_close(tie->wire);
    tie->wire = NULL;
    tie->is_over = true;
    bell_ring(&tie->station->bell);
}

/* The acknowledgement of the last cargo may be lost with the strands, so the goodbye repeats it. */
void tie_part(struct tie *tie, covey_status status)
{
    struct goodbye goodbye = {tie->braid ? braid_tally(tie->braid).landed : 0, ""};
    char error[ERROR_MAX];
    snprintf(error, sizeof error, "%s", covey_last_error());
    if (status != COVEY_OK)
        snprintf(goodbye.why, sizeof goodbye.why, "%.*s", (int)sizeof goodbye.why - 1, error);
    tie_say(tie, FRAME_GOODBYE, &goodbye, sizeof goodbye);
    if (status == COVEY_OK)
        error_describe("the connection to %s is closed", tie->peer);
    tie_end(tie, status == COVEY_OK ? COVEY_ERR_STALE : status, status == COVEY_OK);
    error_describe("%s", error);
}

void tie_hear_goodbye(struct tie *tie, struct goodbye *goodbye)
{
    goodbye->why[sizeof goodbye->why - 1] = '\0';
    tie->confirmed = goodbye->landed;
    tie->is_ended_by_peer = true;
    if (tie->is_plain && tie->leads && !goodbye->why[0])
        tie->is_open = true; /* the listener has taken the call, whose answer is merely behind */
    if (goodbye->why[0])
        error_describe("%s has given up the connection: %s", tie->peer, goodbye->why);
    else
        error_describe("%s has closed the connection", tie->peer);
    tie_end(tie, COVEY_ERR_PEER_LOST, !goodbye->why[0]);
}

/* All ties to a frozen peer have stalled together, so closing them in turn waits only once. */
static bool owes(const struct tie *tie)
{
    return tie->is_open && tie->braid && !tie->is_over && !tie->is_unreachable &&
           braid_owed(tie->braid) > 0 && braid_unanswered_for(tie->braid) < LINGER;
}

static void ask_for_acknowledgement(struct tie *tie)
{
    loop_enter();
    if (owes(tie))
        braid_ask(tie->braid);
    loop_leave();
}

static void linger(struct tie *tie)
{
    char error[ERROR_MAX];
    snprintf(error, sizeof error, "%s", covey_last_error());
    int64_t now = clock_now(), deadline = now + LONGEST_LINGER;
    for (int64_t ask_at = now; owes(tie) && now < deadline; now = clock_now()) {
        if (now >= ask_at) {
            ask_for_acknowledgement(tie);
            ask_at = now + ASK_EVERY;
        }
        rails_pump(tie->station->rails);
        sched_yield();
    }
    error_describe("%s", error);
}

covey_status tie_fail(struct tie *tie, covey_status status)
{
    linger(tie);
    loop_enter();
    tie_part(tie, status);
    loop_leave();
    return status;
}

void tie_close(struct tie *tie)
{
    linger(tie);
    loop_enter();
    tie_part(tie, COVEY_OK);
    list_remove(&tie->node);
    list_remove(&tie->everywhere);
    if (tie->braid)
        braid_close(tie->braid);
    if (tie->socket >= 0)
        socket_close(tie->socket);
    loop_leave();
    free(tie);
}

covey_status tie_verdict(const struct tie *tie)
{
    return error_set(tie->verdict, "%s", tie->why);
}

bool tie_has_parted(const struct tie *tie)
{
    return tie->has_parted;
}

uint64_t tie_delivered(struct tie *tie)
{
    return max_size(braid_tally(tie->braid).delivered, tie->confirmed);
}

/* ---- At exit ---- */

static unsigned generation;

static bool some_owe(void)
{
    bool some = false;
    loop_enter();
    list_each (struct tie, tie, &all_ties, everywhere)
        some |= owes(tie);
    loop_leave();
    return some;
}

/* libfabric's destructor may run before ours would, but this runs before it. */
static void leave(int status, void *unused)
{
    (void)unused;
    if (generation == forks_generation() && !loop_is_entered()) {
        for (int64_t deadline = clock_now() + LONGEST_LINGER; some_owe() && clock_now() < deadline;)
            usleep(1000);
        loop_enter();
        list_each (struct tie, tie, &all_ties, everywhere)
            tie_part(tie, status ? error_set(COVEY_ERR_PEER_LOST,
                                             "its process exits with status %d", status)
                                 : COVEY_OK);
        ofi_halt();
        list_each (struct tie, tie, &all_ties, everywhere)
            rails_pump(tie->station->rails); /* waits for any call that another thread is in */
        loop_leave();
    }
    ofi_halt();
}

static void enlist(void)
{
    generation = forks_generation();
    on_exit(leave, NULL);
}

void ties_watch_exit(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, enlist);
}
