/* Whom a council holds to be lost. A wrong guess of silence costs time or a quorum, never safety.
 */
#include "base/clock.h"
#include "member/council/inner.h"

#define LONGEST_BEAT (250 * MILLISECOND)
#define BEATS_PER_PATIENCE 8
#define BEATS_TO_DOUBT 2

int64_t council_beat(const struct council *council)
{
    return clock_earlier(council->patience / BEATS_PER_PATIENCE, LONGEST_BEAT);
}

static bool is_overdue(struct council *council, int rank, const struct acquaintance *known,
                       int64_t now)
{
    return known->asked_at && now - known->asked_at >= council->host->patience(council, rank);
}

/* When one comes back from silence, a cut may have healed, and the rest may be about to. */
void council_note_life(struct council *council, int rank, struct acquaintance *known)
{
    known->heard_at = council->host->now(council);
    if (is_overdue(council, rank, known, known->heard_at))
        council->hope_from = known->heard_at;
    known->asked_at = 0;
}

void council_part(struct council *council, int rank, bool orderly)
{
    struct acquaintance *known = council->host->reach(council, rank);
    if (!known || known->ending)
        return;
    bool unheard =
        known->out_of_reach || is_overdue(council, rank, known, council->host->now(council));
    known->ending = orderly ? ENDING_ORDERLY : unheard ? ENDING_UNHEARD : ENDING_ABRUPT;
    council_think(council);
}

static enum stance stance_of_ended(const struct council *council, const struct acquaintance *known)
{
    if (known->ending == ENDING_ORDERLY && known->took_part < council->state.round)
        return STANCE_IDLE;
    return known->ending == ENDING_UNHEARD ? STANCE_UNHEARD : STANCE_DEAD;
}

struct sight council_look_at(struct council *council, int rank, int64_t now)
{
    if (council_has_dropped(council, rank))
        return (struct sight){.stance = STANCE_DROPPED};
    if (rankset_has(council->excluded, rank))
        return (struct sight){.stance = STANCE_EXCLUDED};
    struct acquaintance *known = council->host->reach(council, rank);
    if (known && known->ending)
        return (struct sight){.stance = stance_of_ended(council, known)};
    if (!known || (is_overdue(council, rank, known, now) &&
                   now - council->hope_from >= council->host->patience(council, rank)))
        return (struct sight){.stance = STANCE_SILENT};
    /* A round among healthy ranks is over before the first ping. */
    int64_t beat = council_beat(council);
    if (!known->asked_at && now - known->heard_at >= beat && now - council->cast_at >= beat) {
        known->asked_at = now;
        council_tell(council, rank, LETTER_PING);
    }
    return (struct sight){
        .doubtful = known->asked_at && now - known->asked_at >= BEATS_TO_DOUBT * beat,
        .current = known->heard_at >= council->cast_at && known->round == council->state.round,
        .known = known,
    };
}

/* Its ancestors come first, so that no rank is watched by many; then the other lower ranks. */
static int next_superior(int own, int rank, bool *among_ancestors)
{
    *among_ancestors &= rank != 0;
    if (*among_ancestors)
        return rank & (rank - 1);
    return rank + 1 < own ? rank + 1 : -1;
}

/* Each that is lost or in doubt has one more looked at, so a long row of them takes few beats. */
bool council_must_lead(struct council *council, int64_t now)
{
    bool among_ancestors = true, alone = true;
    council->state.above = -1;
    for (int rank = council->rank, credit = 1;
         credit > 0 && (rank = next_superior(council->rank, rank, &among_ancestors)) >= 0;) {
        struct sight sight = council_look_at(council, rank, now);
        alone &= !sight.known;
        if (!sight.known || sight.doubtful) {
            credit++;
        } else if (sight.current) {
            council->state.above =
                sight.known->below >= 0 ? sight.known->below : sight.known->above;
            break;
        } else {
            credit--;
        }
    }
    return alone;
}
