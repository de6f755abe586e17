#include "chaos/actor.h"

#include <stdlib.h>
#include <unistd.h>

#include "chaos/leftovers.h"
#include "support/dice.h"

#define MOST_EPOCHS 40 /* after which a fault that has found no chance is given up */
#define MOST_TRIES 3
#define FIRST_OWN_FLAG 8 /* each actor clears one bit from here on */

/* ---- Generations ---- */

void actor_release(struct actor *self, covey_comm *comm, bool aborts)
{
    check_note(aborts ? "aborting" : "destroying");
    CHECK_OK(aborts ? WITHIN(self, PHASE_ABORT, covey_comm_abort(comm))
                    : WITHIN(self, PHASE_DESTROY, covey_comm_destroy(comm)));
}

void actor_revoke(struct actor *self)
{
    self->board->revoked |= 1ULL << self->generation % 64;
    check_note("revoking");
    CHECK_OK(WITHIN(self, PHASE_REVOKE, covey_comm_revoke(self->comm)));
}

void actor_move_on(struct actor *self, covey_comm *successor)
{
    covey_comm *old = self->comm;
    self->comm = successor;
    self->generation++;
    self->epoch = self->round = 0;
    journal_add(self, (struct entry){.event = BORN});
    if (old)
        actor_release(self, old, false);
}

/* ---- Agreeing and shrinking ---- */

static void quit(struct actor *self)
{
    self->board->quit |= ONLY(self->number);
    self->post->stage = QUIT;
}

static bool is_playing(const struct actor *self)
{
    return self->post->stage == PLAYING;
}

static uint64_t draw_flags(const struct actor *self, bool well)
{
    bool room = covey_size(self->comm) < MOST_RANKS && self->board->n_actors < MOST_ACTORS - 1;
    uint64_t others = ~(uint64_t)0 << FIRST_OWN_FLAG & ~(1ULL << (FIRST_OWN_FLAG + self->number));
    return others | (well ? FLAG_WELL : 0) | (self->is_finishing ? FLAG_DONE : 0) |
           (room ? FLAG_ROOM : 0);
}

/* Without a majority this is not yet the end: the shrink that follows has the last word. */
bool actor_agree(struct actor *self, bool well)
{
    uint64_t flags = draw_flags(self, well), agreed = 0;
    check_note("agreeing");
    covey_status status = WITHIN(self, PHASE_AGREE, covey_comm_agree(self->comm, flags, &agreed));
    self->agreed = agreed;
    if (!journal_check(self, PHASE_AGREE, status, NULL))
        return false;
    CHECK_EQUAL(agreed & ~flags, 0);
    CHECK(agreed == 0 ||
          agreed >> (FIRST_OWN_FLAG + MOST_ACTORS) == flags >> (FIRST_OWN_FLAG + MOST_ACTORS));
    journal_add(self, (struct entry){.event = AGREED, .round = self->round++, .value = agreed});
    return agreed & FLAG_WELL;
}

bool actor_has_voted(const struct actor *self, int actor)
{
    return !(self->agreed >> (FIRST_OWN_FLAG + actor) & 1);
}

/* Those who are said to be silent must be so, since they are about to lose their say. */
static int list_silent(struct actor *self, int excluded, int out[MOST_RANKS])
{
    int count = 0;
    check_note("asking for the ranks' health");
    for (int rank = 0; rank < covey_size(self->comm); rank++) {
        covey_health health;
        CHECK_OK(covey_rank_health(self->comm, rank, &health));
        if (health == COVEY_SILENT || rank == excluded)
            out[count++] = rank;
    }
    return count;
}

void actor_shrink(struct actor *self, enum phase phase, int excluded)
{
    int list[MOST_RANKS] = {excluded}, count = excluded != NOBODY;
    for (int tries = 1;; tries++) {
        covey_comm *successor = NULL;
        check_note("shrinking");
        covey_status status =
            WITHIN(self, phase, covey_comm_shrink(self->comm, list, count, NULL, &successor));
        if (journal_check(self, phase, status, NULL)) {
            actor_move_on(self, successor);
            return;
        }
        CHECK(!successor);
        if (tries == MOST_TRIES || !self->scenario->fences ||
            self->board->frozen & ONLY(self->number)) {
            quit(self);
            return;
        }
        count = list_silent(self, excluded, list);
    }
}

/* ---- Epochs ---- */

/* The faults' phases come up often, so that each finds its chance soon. */
static enum phase draw_phase(struct actor *self, enum phase first, enum phase end)
{
    const struct scenario *scenario = self->scenario;
    enum phase aim =
        scenario->faults[dice_roll(&self->common, 4) ? 0 : scenario->n_faults - 1].phase;
    enum phase any = (enum phase)(first + dice_roll(&self->common, (int)(end - first)));
    if (aim >= first && aim < end && dice_roll(&self->common, 4))
        return aim;
    return first == OPERATIONS && dice_roll(&self->common, 3) ? PHASE_AGREE : any;
}

/* A failed message may fail nothing else, and the others would wait for this rank. */
static bool check_operation(struct actor *self, enum phase phase, covey_status status)
{
    if (journal_check(self, phase, status, NULL))
        return true;
    if (covey_comm_status(self->comm) == COVEY_OK || dice_roll(&self->own, 8) == 0)
        actor_revoke(self);
    return false;
}

static bool operate(struct actor *self)
{
    if (!check_operation(self, (enum phase)DO_ALLGATHER, calls_take_roll(self)))
        return false;
    self->has_met = true;
    for (int left = 1 + dice_roll(&self->common, 3); left > 0; left--) {
        enum phase phase = draw_phase(self, 0, OPERATIONS);
        if (!check_operation(self, phase, calls_operate(self, self->comm, phase, self->common)))
            return false;
        WITHIN(self, PHASE_BETWEEN, (usleep(20), COVEY_OK));
    }
    return true;
}

/* Some go straight to the shrink, and some agree first. */
static void recover(struct actor *self)
{
    if (self->agreed & FLAG_WELL && dice_roll(&self->own, 3))
        CHECK(!actor_agree(self, false));
    actor_shrink(self, PHASE_SHRINK, NOBODY);
}

static void play_epoch(struct actor *self)
{
    int generation = self->generation;
    self->common = dice_mix(self->scenario->seed, (uint64_t)(generation + 1) << 32 | self->epoch);
    self->board->epochs += covey_rank(self->comm) == 0;
    self->is_finishing = !trap_next_fault(self->board) || self->board->epochs > MOST_EPOCHS;
    self->agreed = FLAG_WELL;
    bool well = operate(self);
    /* An epoch can end the run only if it is known to have gone well on all ranks. */
    if (well && (well = actor_agree(self, true)) && self->agreed & FLAG_DONE) {
        self->post->stage = FINISHED;
        return;
    }
    if (well) {
        enum phase phase = draw_phase(self, OPERATIONS, PHASE_BETWEEN);
        well = phase == PHASE_AGREE || errand_run(self, phase);
    }
    if (!well)
        recover(self);
    self->epoch += generation == self->generation;
}

/* ---- Coming and going ---- */

static void found(struct actor *self)
{
    struct board *board = self->board;
    covey_comm *comm;
    check_note("making the first communicator");
    if (self->scenario->from_env) {
        CHECK_OK(covey_comm_from_env(NULL, &comm));
    } else {
        if (self->number == 0) {
            CHECK_OK(covey_id_make(&board->first_id));
            board->has_first_id = true;
        }
        while (!board->has_first_id)
            sleep_ms(1);
        CHECK_OK(
            covey_comm_from_id(&board->first_id, self->number, self->scenario->size, NULL, &comm));
    }
    self->generation = -1;
    self->post->seniority = self->number;
    self->post->stage = PLAYING;
    actor_move_on(self, comm);
}

/* Whether its grow has failed, so that a shrink has made that generation. */
static bool has_lapsed(const struct board *board, const struct post *invitation)
{
    EACH_ENTRY (board, actor, entry)
        if (entry->event == BORN && entry->generation == invitation->generation)
            return entry->size != invitation->rank + 1;
    return false;
}

/* Newcomers at COVEY_ADDR are alike, so a grow may take one that an earlier grow has called for.
 * One that was frozen as it was taken may wake to find later invitations, which took nobody. */
static int generation_of_latest_invitation(const struct board *board, bool has_joined)
{
    int latest = 0;
    for (int actor = MOST_ACTORS - 1; actor >= 0; actor--) {
        const struct post *post = &board->posts[actor];
        if (post->invited && !(has_joined && has_lapsed(board, post)))
            return post->generation;
        latest = post->invited && !latest ? post->generation : latest;
    }
    return latest;
}

static void join(struct actor *self)
{
    struct post *post = self->post;
    bool from_env = self->scenario->from_env;
    covey_comm *comm;
    check_note("joining");
    covey_status status =
        WITHIN(self, PHASE_JOIN,
               from_env ? covey_comm_from_env(NULL, &comm)
                        : covey_comm_from_id(&post->id, post->rank, post->rank + 1, NULL, &comm));
    self->generation = (from_env ? generation_of_latest_invitation(self->board, status == COVEY_OK)
                                 : post->generation) -
                       1;
    post->seniority = MOST_RANKS + self->generation;
    post->stage = journal_check(self, PHASE_JOIN, status, NULL) ? PLAYING : TURNED_AWAY;
    self->has_met = true;
    if (status == COVEY_OK)
        actor_move_on(self, comm);
}

void actor_main(struct board *board, int number)
{
    struct actor self = {.board = board,
                         .scenario = &board->scenario,
                         .post = &board->posts[number],
                         .number = number,
                         .own = dice_mix(board->scenario.seed, 1000 + (uint64_t)number)};
    check_bind(number, self.post->note);
    struct holdings before = holdings_count();
    (number < board->scenario.size ? found : join)(&self);
    while (is_playing(&self))
        play_epoch(&self);
    covey_comm *last = self.comm;
    bool aborts = self.post->stage == QUIT && dice_roll(&self.own, 2);
    self.comm = NULL;
    if (aborts)
        board->revoked |= 1ULL << self.generation % 64;
    actor_release(&self, last, aborts);
    check_note("looking for leftovers");
    holdings_check(&before);
    check_note("done");
    exit(EXIT_SUCCESS); /* not _exit: sanitizers report from here */
}
