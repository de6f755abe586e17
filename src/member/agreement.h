/* A rank's part in rounds of votes, which work whether or not the communicator has failed. Ranks of
 * one host decide at a table, and all others in a council. One thread at a time. */
#ifndef MEMBER_AGREEMENT_H
#define MEMBER_AGREEMENT_H

#include "member/member.h"

struct division {
    const char *call; /* that its errors name */
    struct vote vote;
    int64_t timeout;
    /* Once a failed communicator's round is opposed, not all will vote, so this rank gives up. */
    bool yields;
};

/* Gives a hold on the decree that has this vote, and in which the other ranks' are as they stand in
 * theirs. After an error, which may be COVEY_ERR_TIMEOUT or COVEY_ERR_NO_QUORUM, the vote has been
 * taken back. It does not fail the communicator, nor name it in the last error. */
covey_status agreement_reach(struct member *member, const struct division *division,
                             struct roll **out);

/* No round waits for these ranks from now on, unless this one has been left behind. */
void agreement_exclude(struct member *member, struct rankset *ranks);

/* Tells all ranks that the open round will not end with a successor, and whether one has said so.
 */
void agreement_object(struct member *member);
bool agreement_is_opposed(const struct member *member);

/* Whether a decree has left behind a rank that may not know it. */
bool agreement_has_strays(const struct member *member);

/* A key that is the same for those who took the last decree, and another for each decree. */
covey_status agreement_key(const struct member *member, unsigned char key[AUTH_BYTES]);

/* For how long a call with that deadline waits for a rank that shows no sign of life; and for how
 * long if the communicator has failed because of that very rank's silence. */
int64_t agreement_patience(const struct member *member, int64_t timeout);
int64_t agreement_patience_with(const struct trace *trace, int rank, int64_t patience);

/* "rank 2 (...) has died", of a rank that has no vote in the decree. */
void agreement_describe_loss(struct text *text, const struct member *member,
                             const struct roll *decree, int rank);

#endif
