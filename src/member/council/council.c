/* A council's state, and how it follows that of the others. */
#include "member/council/inner.h"

void council_init(struct council *council, const struct council_host *host, int rank, int size)
{
    *council = (struct council){
        .host = host,
        .rank = rank,
        .size = size,
        .state = {.round = 1, .below = rank, .above = -1, .missed = -1},
    };
}

void council_free(struct council *council)
{
    relay_end(&council->relay);
    roll_drop(council->decree);
    roll_drop(council->proposal);
    rankset_drop(council->excluded);
}

struct letter council_letter(const struct council *council, enum letter_kind kind)
{
    struct letter letter = {.heading = council->state};
    letter.heading.kind = (uint8_t)kind;
    return letter;
}

void council_tell(struct council *council, int rank, enum letter_kind kind)
{
    struct letter letter = council_letter(council, kind);
    council->host->send(council, rank, &letter);
}

static void tell_all(struct council *council, struct rankset *excluded)
{
    struct letter letter = council_letter(council, LETTER_STATE);
    letter.excluded = excluded;
    council->host->flood(council, &letter);
}

void council_greet(struct council *council, int rank)
{
    struct acquaintance *known = council->host->reach(council, rank);
    const struct heading *state = &council->state;
    if (!known)
        return;
    known->requested = 0;
    struct letter letter = council_letter(council, known->asked_at ? LETTER_PING : LETTER_STATE);
    letter.excluded = council->excluded;
    if (state->took_part || state->objected || state->out || council->excluded)
        council->host->send(council, rank, &letter);
    council_think(council);
}

/* ---- The rank's own vote ---- */

/* Ends all waves below this one. */
static void council_promise(struct council *council, uint64_t wave)
{
    struct relay *relay = &council->relay;
    if (wave <= council->state.promised)
        return;
    council->state.promised = wave;
    if (!relay->wave || wave == (relay->wave | WAVE_SECOND))
        return;
    /* A leader that has lost sight of this one would cut in for ever, so this one gives way. */
    if (wave_leader(relay->wave) == council->rank && wave_leader(wave) > council->rank) {
        council->lead_from =
            council->host->now(council) + council_beat(council) * ((int64_t)1 << council->setbacks);
        council->setbacks += council->setbacks < 6;
    }
    for (int i = 0; i < relay->n_askers; i++)
        council_tell(council, relay->askers[i], LETTER_STATE);
    relay_end(relay);
}

/* To those who wait for it, the rank is absent again, unless it can name who kept it waiting. */
static void step_back(struct council *council, int culprit)
{
    council->cast = false;
    council->answered = 0;
    council->state.below = culprit >= 0 ? culprit : council->rank;
    council->state.above = -1;
}

void council_cast(struct council *council, const struct vote *vote, int64_t patience)
{
    if (council->upshot)
        return;
    council->cast = true;
    council->vote = *vote;
    council->vote.stance = STANCE_VOTED;
    council->patience = patience;
    council->cast_at = council->host->now(council);
    if (council->was_denied) /* or the same answer would come back at once */
        council->hope_from = council->cast_at;
    council->was_denied = false;
    council->lead_from = 0;
    council->setbacks = 0;
    council->state.took_part = council->state.round;
    council->state.below = -1;
    tell_all(council, NULL); /* before any report, or the rank could be taken for idle */
    council_think(council);
}

void council_withdraw(struct council *council)
{
    if (!council->cast)
        return;
    step_back(council, council_blocker(council));
    council_promise(council, wave_after(council->state.promised, -1));
}

enum upshot council_take(struct council *council)
{
    enum upshot upshot = council->upshot;
    council->upshot = council->state.out ? UPSHOT_OUT : UPSHOT_NONE;
    return upshot;
}

void council_resign(struct council *council)
{
    step_back(council, -1);
    relay_end(&council->relay);
    council->state.out = true;
    /* Faster ranks may exclude this one before its caller has taken the last decree. */
    if (council->upshot != UPSHOT_DECIDED)
        council->upshot = UPSHOT_OUT;
    tell_all(council, NULL);
}

/* ---- News, each of which is passed on once ---- */

void council_decide(struct council *council, struct stamp stamp)
{
    step_back(council, -1);
    relay_end(&council->relay);
    roll_drop(council->decree);
    council->decree = council->proposal;
    council->proposal = NULL;
    council->accepted = (struct stamp){0};
    council->decree_round = council->state.round++;
    council->decree_id = stamp.id;
    council->state.decided = stamp;
    council->upshot = UPSHOT_DECIDED;
    tell_all(council, NULL);
}

void council_deny(struct council *council, uint64_t wave, int missed)
{
    if (wave <= council->state.denied)
        return;
    council->state.denied = wave;
    council->state.missed = missed;
    if (council->cast && council->answered == wave) {
        council_withdraw(council);
        council->upshot = UPSHOT_DENIED;
        council->was_denied = true;
    }
    tell_all(council, NULL);
}

static void learn_objection(struct council *council, uint64_t round)
{
    if (round <= council->state.objected)
        return;
    council->state.objected = round;
    tell_all(council, NULL);
}

void council_object(struct council *council)
{
    learn_objection(council, council->state.round);
}

static void learn_exclusion(struct council *council, struct rankset *ranks)
{
    if (rankset_includes(council->excluded, ranks))
        return;
    struct rankset *all = rankset_join(council->excluded, ranks);
    if (all) {
        rankset_drop(council->excluded);
        council->excluded = all;
        tell_all(council, all);
    }
    if (!all || rankset_has(all, council->rank))
        council_resign(council);
}

void council_exclude(struct council *council, struct rankset *ranks)
{
    if (!council->state.out)
        learn_exclusion(council, ranks);
    council_think(council);
}

/* To take a decree that it has not accepted in that wave or a later one would hide the rank from
 * the quorum of a leader that knows nothing of the decision. */
static void learn_decision(struct council *council, const struct heading *theirs)
{
    struct heading *mine = &council->state;
    mine->strays |= theirs->strays;
    if (!mine->out && theirs->round == mine->round + 1 && council->proposal &&
        council->accepted.id == theirs->decided.id &&
        council->accepted.wave >= theirs->decided.wave) {
        council_decide(council, theirs->decided);
        return;
    }
    mine->round = theirs->round;
    mine->decided = theirs->decided;
    council_resign(council);
}

/* ---- Hearing ---- */

static void take_note(struct council *council, int sender, struct acquaintance *known,
                      const struct heading *theirs)
{
    const struct relay *relay = &council->relay;
    council_note_life(council, sender, known);
    known->round = theirs->round;
    known->took_part = theirs->took_part;
    known->below = theirs->below == council->rank ? sender : theirs->below;
    known->above = theirs->above == council->rank ? -1 : theirs->above;
    if (theirs->out)
        known->ending = ENDING_ORDERLY;
    /* It is back in time, if the wave still waits for somebody else. */
    if (relay->complete && !(relay->wave & WAVE_SECOND) && sender >= relay->tally->first &&
        sender < relay->tally->first + relay->tally->count &&
        relay->tally->votes[sender - relay->tally->first].stance == STANCE_SILENT &&
        relay->wave == council->state.promised)
        council_promise(council, wave_after(council->state.promised, -1));
}

void council_hear(struct council *council, int sender, const struct letter *letter)
{
    const struct heading *theirs = &letter->heading, *mine = &council->state;
    struct acquaintance *known = council->host->reach(council, sender);
    if (!known)
        return;
    if (theirs->round > mine->round)
        learn_decision(council, theirs);
    /* A round is decided twice only if all who took the first decree have died. */
    bool abreast = theirs->round == mine->round && theirs->decided.id == mine->decided.id;
    if (abreast) {
        council_deny(council, theirs->denied, theirs->missed);
        council_promise(council, theirs->promised);
        learn_objection(council, theirs->objected);
    }
    if (!council_has_dropped(council, sender))
        learn_exclusion(council, letter->excluded);
    take_note(council, sender, known, theirs);
    if (theirs->kind == LETTER_REQUEST && abreast && !mine->out && theirs->wave == mine->promised)
        relay_hear_request(council, sender, letter);
    else if (theirs->kind == LETTER_REQUEST || theirs->kind == LETTER_PING)
        council_tell(council, sender, LETTER_STATE);
    else if (theirs->kind == LETTER_REPORT && abreast)
        relay_hear_report(council, letter);
    council_think(council);
}
