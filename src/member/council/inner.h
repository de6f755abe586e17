/* What the parts of a council share. */
#ifndef MEMBER_COUNCIL_INNER_H
#define MEMBER_COUNCIL_INNER_H

#include "member/council/council.h"

/* ---- council.c ---- */

static inline bool council_has_dropped(const struct council *council, int rank)
{
    return council->decree && council->decree->votes[rank].stance != STANCE_VOTED;
}

/* One of that kind with the council's state, and nothing else. */
struct letter council_letter(const struct council *council, enum letter_kind kind);
void council_tell(struct council *council, int rank, enum letter_kind kind);
/* Each makes it known to all. The first takes the accepted proposal as the round's decree. */
void council_decide(struct council *council, struct stamp stamp);
void council_deny(struct council *council, uint64_t wave, int missed);

/* ---- sight.c ---- */

/* How another rank looks from here, at one moment. */
struct sight {
    enum stance stance; /* STANCE_UNKNOWN unless it is lost */
    bool doubtful;      /* it is slow to answer, so those behind it are worth asking already */
    bool current;       /* it has spoken since this vote was cast */
    struct acquaintance *known; /* unless it is lost */
};

void council_note_life(struct council *council, int rank, struct acquaintance *known);

/* Pings the rank if that is due. */
struct sight council_look_at(struct council *council, int rank, int64_t now);

/* Whether all lower ranks are lost. If not, it learns from one of them what holds things up. */
bool council_must_lead(struct council *council, int64_t now);

/* ---- relay.c ---- */

void relay_end(struct relay *relay);
void relay_hear_request(struct council *council, int sender, const struct letter *letter);
void relay_hear_report(struct council *council, const struct letter *letter);

#endif
