/* The life-cycle calls, each as a program would use it. An errand that can fail on some ranks alone
 * ends with an agreement. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "chaos/actor.h"
#include "support/dice.h"
#include "support/network.h"

#define FIRST_SIDE_PORT 20000
/* A rank that dies before it has called anyone shows only at the deadline. That must outlast a cut
 * which ends, and TCP's pause after it. */
#define SILENCES_TO_CREATE 7

/* One operation, and then all leave. An abort may end a slower rank's part in it. */
static bool use_child(struct actor *self, covey_comm *child, const int *ranks, uint64_t dice,
                      bool aborts)
{
    enum phase phase = (enum phase)dice_roll(&dice, OPERATIONS);
    covey_status status = calls_operate(self, child, phase, dice);
    bool well =
        (aborts && status == COVEY_ERR_REVOKED) || journal_check(self, phase, status, ranks);
    aborts = aborts && dice_roll(&self->own, 4);
    if (aborts)
        self->board->child_aborted |= 1ULL << self->generation % 64;
    actor_release(self, child, aborts);
    return well;
}

/* ---- Splitting ---- */

static bool split(struct actor *self, bool aborts)
{
    int rank = covey_rank(self->comm), size = covey_size(self->comm), count = 0, place = NOBODY;
    int colors[MOST_RANKS], order[MOST_RANKS], ranks[MOST_RANKS] = {0};
    int kinds = 1 + dice_roll(&self->common, 2), key = 0;
    dice_shuffle(&self->common, order, size);
    for (int i = 0; i < size; i++)
        colors[i] = dice_roll(&self->common, 10) ? dice_roll(&self->common, kinds) : COVEY_NO_COLOR;
    for (int i = 0; i < size; i++) {
        if (order[i] == rank)
            key = i, place = count;
        if (colors[order[i]] == colors[rank])
            ranks[count++] = order[i];
    }
    covey_comm *child = NULL;
    check_note("splitting");
    covey_status status = WITHIN(
        self, PHASE_SPLIT,
        covey_comm_split(self->comm, colors[rank], key, COVEY_CONFIG(.name = "child"), &child));
    bool well = journal_check(self, PHASE_SPLIT, status, ranks);
    CHECK_EQUAL(child != NULL, well && colors[rank] != COVEY_NO_COLOR);
    if (child) {
        CHECK_EQUAL(covey_rank(child), place);
        CHECK_EQUAL(covey_size(child), count);
        well = use_child(self, child, ranks, dice_mix(self->common, 1), aborts);
    }
    return actor_agree(self, well);
}

/* ---- Creating ---- */

/* An id listens until it has been used. */
static void use_up(const covey_id *id)
{
    covey_comm *comm;
    if (covey_comm_from_id(id, 0, 1, NULL, &comm) == COVEY_OK)
        CHECK_OK(covey_comm_destroy(comm));
}

static covey_status meet_again(struct actor *self, const covey_id *id, covey_comm **out)
{
    const struct scenario *scenario = self->scenario;
    const covey_config *config =
        COVEY_CONFIG(.name = "side", .timeout_ms = SILENCES_TO_CREATE * scenario->silence_ms);
    int rank = covey_rank(self->comm), size = covey_size(self->comm);
    if (id)
        return covey_comm_from_id(id, rank, size, config, out);
    char host[32] = "localhost", address[64];
    if (scenario->machines > 1)
        snprintf(host, sizeof host, NETWORK_IPV4 "%d", scenario->machine_of[self->members[0]] + 1);
    snprintf(address, sizeof address, "%s:%d", host,
             FIRST_SIDE_PORT + 100 * self->generation + self->epoch);
    return covey_comm_from_address(address, "chaos", rank, size, config, out);
}

static bool create(struct actor *self)
{
    bool by_id = dice_roll(&self->common, 2) || !self->scenario->isolated;
    bool makes = by_id && covey_rank(self->comm) == 0;
    covey_id *id = &self->board->posts[self->members[0]].id;
    if (makes)
        CHECK_OK(covey_id_make(id));
    if (!actor_agree(self, true) || !actor_has_voted(self, self->members[0])) {
        if (makes)
            use_up(id);
        return false;
    }
    covey_comm *side = NULL;
    check_note("making a communicator %s", by_id ? "from an id" : "at an address");
    covey_status status = WITHIN(self, PHASE_CREATE, meet_again(self, by_id ? id : NULL, &side));
    bool well = journal_check(self, PHASE_CREATE, status, NULL);
    CHECK_EQUAL(side != NULL, well);
    return actor_agree(self, well && use_child(self, side, NULL, dice_mix(self->common, 1), false));
}

/* ---- Revoking ---- */

static void *revoke_soon(void *comm)
{
    usleep(200);
    CHECK_OK(covey_comm_revoke(comm));
    return NULL;
}

/* One rank revokes, on this thread or another, in place of an operation that the rest are in. */
static bool revoke_world(struct actor *self)
{
    const struct fault *fault = trap_next_fault(self->board);
    int rank = covey_rank(self->comm), size = covey_size(self->comm);
    bool revokes = dice_roll(&self->common, size) == rank;
    enum phase phase = (enum phase)dice_roll(&self->common, OPERATIONS);
    bool threaded = revokes && dice_roll(&self->own, 2);
    pthread_t thread;
    self->board->revoked |= 1ULL << self->generation % 64;
    if (threaded)
        CHECK_EQUAL(pthread_create(&thread, NULL, revoke_soon, self->comm), 0);
    else if (revokes || (fault && fault->phase == PHASE_REVOKE && fault->seat % size == rank))
        actor_revoke(self);
    journal_check(self, phase, calls_operate(self, self->comm, phase, self->common), NULL);
    if (threaded)
        pthread_join(thread, NULL);
    return false;
}

/* ---- Shrinking by plan, and growing ---- */

static bool retire_one(struct actor *self)
{
    int size = covey_size(self->comm), leaver = dice_roll(&self->common, size + 1);
    if (size <= 2 || leaver == size)
        leaver = NOBODY;
    if (!actor_agree(self, true))
        return false;
    if (leaver == covey_rank(self->comm))
        self->post->stage = RETIRED;
    else
        actor_shrink(self, PHASE_PLANNED_SHRINK, leaver);
    return true;
}

static const covey_id *invite(struct actor *self)
{
    struct post *post = &self->board->posts[self->board->n_actors++];
    if (!self->scenario->from_env)
        CHECK_OK(covey_id_make(&post->id));
    post->generation = self->generation + 1;
    post->rank = covey_size(self->comm);
    post->inviter = self->number;
    post->invited = true;
    kill(getppid(), SIGUSR1);
    return self->scenario->from_env ? NULL : &post->id;
}

static bool grow(struct actor *self)
{
    if (!actor_agree(self, true))
        return false;
    if (!(self->agreed & FLAG_ROOM))
        return retire_one(self);
    int rank = covey_rank(self->comm), size = covey_size(self->comm);
    const covey_id *id = rank == 0 ? invite(self) : NULL;
    covey_comm *grown = NULL;
    check_note("growing");
    covey_status status =
        WITHIN(self, PHASE_GROW, covey_comm_grow(self->comm, id, 1, NULL, &grown));
    /* If only the newcomer has failed, nothing excuses some ranks' going straight to the shrink. */
    if (!journal_check(self, PHASE_GROW, status, NULL))
        return covey_comm_status(self->comm) == COVEY_OK && actor_agree(self, false);
    CHECK_EQUAL(covey_rank(grown), rank);
    CHECK_EQUAL(covey_size(grown), size + 1);
    actor_move_on(self, grown);
    return true;
}

bool errand_run(struct actor *self, enum phase phase)
{
    switch (phase) {
    case PHASE_CREATE:
        return create(self);
    case PHASE_SPLIT:
    case PHASE_DESTROY:
    case PHASE_ABORT:
        return split(self, phase == PHASE_ABORT);
    case PHASE_PLANNED_SHRINK:
        return retire_one(self);
    case PHASE_REVOKE:
    case PHASE_SHRINK:
        return revoke_world(self);
    case PHASE_GROW:
    case PHASE_JOIN:
        return grow(self);
    default:
        return actor_agree(self, true);
    }
}
