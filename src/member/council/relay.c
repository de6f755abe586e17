/* A rank's part in waves: it passes one down its subtree and reports, or else it leads. */
#include <string.h>

#include "member/council/inner.h"

void relay_end(struct relay *relay)
{
    roll_drop(relay->tally);
    roll_drop(relay->basis);
    roll_drop(relay->prior);
    *relay = (struct relay){0};
}

static void consider_prior(struct relay *relay, struct roll *proposal, struct stamp stamp)
{
    if (!proposal || stamp.wave <= relay->prior_stamp.wave)
        return;
    roll_drop(relay->prior);
    relay->prior = roll_hold(proposal);
    relay->prior_stamp = stamp;
}

/* A second wave has a `basis`, and accepts `proposal` under `id`. The rank is out if this fails. */
static bool begin(struct council *council, uint64_t wave, struct roll *basis, struct roll *proposal,
                  uint64_t id)
{
    int top = wave_leader(wave) == council->rank ? 0 : council->rank;
    struct relay relay = {
        .wave = wave, .tally = roll_new(top, tree_span(top, council->size)), .basis = basis};
    if (!relay.tally) {
        council_resign(council);
        return false;
    }
    if (roll_hold(basis)) {
        roll_hold(proposal);
        roll_drop(council->proposal);
        council->proposal = proposal;
        council->accepted = (struct stamp){id, wave};
    } else {
        consider_prior(&relay, council->proposal, council->accepted);
    }
    relay_end(&council->relay);
    council->relay = relay;
    council->state.promised = wave;
    return true;
}

/* ---- Reports ---- */

static void report(struct council *council, int asker)
{
    const struct relay *relay = &council->relay;
    struct letter letter = council_letter(council, LETTER_REPORT);
    letter.heading.wave = relay->wave;
    letter.heading.proposed = relay->prior_stamp;
    letter.tally = relay->tally;
    letter.proposal = relay->prior;
    council->host->send(council, asker, &letter);
}

void relay_hear_request(struct council *council, int sender, const struct letter *letter)
{
    struct relay *relay = &council->relay;
    const struct heading *heading = &letter->heading;
    /* A vote that was taken back has ended the wave that gathered it, so this one still stands. */
    bool may_join = wave_leader(heading->wave) != council->rank &&
                    (!letter->tally ||
                     (council->cast && letter->tally->votes[council->rank].stance == STANCE_VOTED));
    if (!may_join ||
        (heading->wave != relay->wave &&
         !begin(council, heading->wave, letter->tally, letter->proposal, heading->proposed.id)))
        return;
    int place = 0;
    while (place < relay->n_askers && relay->askers[place] != sender)
        place++;
    if (place == relay->n_askers && place < ASKERS_MAX)
        relay->askers[relay->n_askers++] = sender;
    if (relay->complete)
        report(council, sender);
}

void relay_hear_report(struct council *council, const struct letter *letter)
{
    struct relay *relay = &council->relay;
    const struct roll *part = letter->tally;
    if (!relay->wave || letter->heading.wave != relay->wave || relay->complete ||
        part->first <= council->rank ||
        part->first + part->count > relay->tally->first + relay->tally->count)
        return;
    memcpy(&relay->tally->votes[part->first - relay->tally->first], part->votes,
           (size_t)part->count * sizeof *part->votes);
    consider_prior(relay, letter->proposal, letter->heading.proposed);
}

/* ---- Gathering ---- */

static void request(struct council *council, int rank, struct acquaintance *known)
{
    const struct relay *relay = &council->relay;
    if (known->requested == relay->wave)
        return;
    known->requested = relay->wave;
    struct letter letter = council_letter(council, LETTER_REQUEST);
    letter.heading.wave = relay->wave;
    if (relay->basis) {
        letter.heading.proposed = council->accepted;
        letter.tally = relay->basis;
        letter.proposal = council->proposal;
    }
    council->host->send(council, rank, &letter);
}

/* Enters what is known of a rank, and asks it if that is nothing. Gives whether this rank has to
 * see to its children, and clears `complete` if it has yet to report. */
static bool visit(struct council *council, int rank, int64_t now, bool *complete)
{
    const struct relay *relay = &council->relay;
    struct vote *entry = &relay->tally->votes[rank - relay->tally->first];
    if (rank == council->rank) {
        *entry = council->vote;
        return true;
    }
    if (entry->stance == STANCE_VOTED)
        return false;
    if (relay->basis && relay->basis->votes[rank].stance != STANCE_VOTED) {
        *entry = relay->basis->votes[rank];
        return true;
    }
    struct sight sight = council_look_at(council, rank, now);
    *entry = (struct vote){.stance = (uint8_t)sight.stance};
    if (!sight.known)
        return true;
    *complete = false;
    request(council, rank, sight.known);
    if (sight.current && !sight.doubtful && council->state.below < 0)
        council->state.below = sight.known->below;
    return sight.doubtful;
}

/* In the order of their numbers, a rank's subtree comes right after it. */
static bool gather(struct council *council, int64_t now)
{
    struct relay *relay = &council->relay;
    bool complete = true;
    for (int rank = relay->tally->first, end = rank + relay->tally->count; rank < end;)
        rank += visit(council, rank, now, &complete) ? 1 : tree_span(rank, council->size);
    relay->complete = complete;
    if (complete && !relay->basis)
        council->answered = relay->wave;
    return complete;
}

/* ---- Leading ---- */

/* With nobody silent, those who voted are all who live. Ranks that died unheard may have left a
 * successor behind, in ranks that it took in, but only if they were the more. Others of the dead
 * may have been with them, and been asked too late to be missed. */
static bool has_quorum(const struct gist *gist)
{
    const int32_t *count = gist->count;
    if (count[STANCE_SILENT])
        return gist_has_majority(gist);
    return !count[STANCE_UNHEARD] ||
           count[STANCE_VOTED] >= count[STANCE_UNHEARD] + count[STANCE_DEAD];
}

static void propose(struct council *council)
{
    struct relay *relay = &council->relay;
    struct roll *tally = relay->tally;
    for (int rank = 0; council->excluded && rank < council->size; rank++)
        if (rankset_has(council->excluded, rank) && tally->votes[rank].stance != STANCE_DROPPED)
            tally->votes[rank] = (struct vote){.stance = STANCE_EXCLUDED};
    roll_sum_up(tally);
    const struct gist *gist = &tally->gist;
    if (!has_quorum(gist))
        council_deny(council, relay->wave,
                     gist->first[gist->count[STANCE_SILENT] ? STANCE_SILENT : STANCE_UNHEARD]);
    else
        begin(council, relay->wave | WAVE_SECOND, tally, relay->prior ? relay->prior : tally,
              relay->prior ? relay->prior_stamp.id : relay->wave);
}

static void conclude(struct council *council)
{
    struct relay *relay = &council->relay;
    const struct gist *accepted = &relay->tally->gist, *gathered = &relay->basis->gist;
    roll_sum_up(relay->tally);
    bool by_all = !gathered->count[STANCE_SILENT] &&
                  accepted->count[STANCE_VOTED] == gathered->count[STANCE_VOTED];
    if (!by_all && !gist_has_majority(accepted)) {
        relay_end(relay);
        return;
    }
    council->state.strays |=
        accepted->count[STANCE_SILENT] || council->proposal->gist.count[STANCE_SILENT];
    council_decide(council, council->accepted);
}

void council_think(struct council *council)
{
    struct relay *relay = &council->relay;
    int64_t now = council->cast ? council->host->now(council) : 0;
    while (council->cast) {
        bool must_lead = council_must_lead(council, now);
        bool leads = relay->wave && wave_leader(relay->wave) == council->rank;
        council->state.below = -1;
        if (must_lead && !leads && now >= council->lead_from) {
            begin(council, wave_after(council->state.promised, council->rank), NULL, NULL, 0);
            continue;
        }
        /* A lower rank that is back will take over, but a proposal is seen through. */
        if (!relay->wave || relay->complete || (leads && !must_lead && !relay->basis) ||
            !gather(council, now))
            return;
        if (!leads) {
            for (int i = 0; i < relay->n_askers; i++)
                report(council, relay->askers[i]);
            return;
        }
        if (relay->basis)
            conclude(council);
        else
            propose(council);
    }
}
