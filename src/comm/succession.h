/* What agree, shrink and grow share: one of them at a time has a communicator's vote, and the last
 * two watch each other through it while they build a new one. */
#ifndef COMM_SUCCESSION_H
#define COMM_SUCCESSION_H

#include "comm/comm.h"
#include "member/agreement.h"

/* Takes the vote, and a hold on the communicator. After a success, succession_end must follow. */
covey_status succession_begin(covey_comm *comm, const char *function);
void succession_end(covey_comm *comm);

/* Puts the communicator's name in front of the last error, and gives `status`. */
covey_status succession_report(const covey_comm *comm, covey_status status);

/* agreement_reach, for a vote that it marks if the communicator has failed. */
covey_status succession_vote(covey_comm *comm, struct division division, struct roll **out);

/* Fails the communicator for an error of succession_vote, which stays the last error. */
covey_status succession_fail(covey_comm *comm, covey_status status);
/* Fails it if the decree has found a rank lost. */
void succession_mourn(covey_comm *comm, const char *call, const struct roll *decree);
/* Fails it, and gives the error, for two ranks whose votes do not go together. */
covey_status succession_mismatch(covey_comm *comm, int rank, const char *deed, int other,
                                 const char *other_deed);
/* Fails it, and gives the error, if some ranks agree where others shrink and nothing is amiss. */
covey_status succession_check_motions(covey_comm *comm, const struct roll *decree);

/* The error that another rank has given for its part of the new communicator. */
covey_status succession_status_of(int64_t theirs);
/* Reports that, and gives `status`. `rank` is -1 for one that has made another call since. */
covey_status succession_blame(const covey_comm *comm, const char *call, int rank,
                              covey_status status);

/* Ends the building of a child when the parent's next rank in it is lost, which fails the parent,
 * or when some rank has objected. As each watches the next, all are watched. */
struct vigil {
    struct lookout lookout;
    struct member *parent;
    const char *call;
    int next; /* in the parent */
    int64_t patience, since;
};

struct vigil vigil_begin(covey_comm *parent, const char *call, int next, int64_t timeout);

#endif
