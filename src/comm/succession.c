#include "comm/succession.h"

#include "base/error.h"
#include "exec/logbook.h"

/* On a network the question takes a connection, which a quick build does without. */
#define ASK_AFTER (20 * MILLISECOND)

covey_status succession_begin(covey_comm *comm, const char *function)
{
    TRY(comm_check_handle(comm, function));
    int state = VOTE_FREE;
    if (!atomic_compare_exchange_strong(&comm->vote, &state, VOTE_TAKEN))
        return error_set(
            COVEY_ERR_ARGUMENT, "comm \"%s\": %s: %s", comm->member.trace.name, function,
            state == VOTE_SPENT ? "it has been shrunk already; go on with its successor"
                                : "this rank is in an agree, a shrink or a grow of it already");
    engine_hold(&comm->engine);
    return COVEY_OK;
}

void succession_end(covey_comm *comm)
{
    atomic_compare_exchange_strong(&comm->vote, &(int){VOTE_TAKEN}, VOTE_FREE);
    engine_drop(&comm->engine);
}

covey_status succession_report(const covey_comm *comm, covey_status status)
{
    return error_set(status, "comm \"%s\": %s", comm->member.trace.name, covey_last_error());
}

covey_status succession_vote(covey_comm *comm, struct division division, struct roll **out)
{
    division.vote.ailing = trace_status(&comm->member.trace) != COVEY_OK;
    struct logged logged = logbook_open_vote(&comm->engine, division.vote.motion == MOTION_SHRINK);
    covey_status status = agreement_reach(&comm->member, &division, out);
    logbook_close_vote(&comm->engine, logged, status);
    return status;
}

/* A rank that was left behind has no say in the others' communicator. Other calls take no vote, so
 * to them the want of a quorum is a loss. */
covey_status succession_fail(covey_comm *comm, covey_status status)
{
    if (status == COVEY_ERR_NO_QUORUM)
        trace_fail_alone(&comm->member.trace, COVEY_ERR_PEER_LOST, covey_last_error());
    else if (status != COVEY_ERR_STALE)
        trace_fail(&comm->member.trace, status, covey_last_error());
    return succession_report(comm, status);
}

void succession_mourn(covey_comm *comm, const char *call, const struct roll *decree)
{
    struct trace *trace = &comm->member.trace;
    int rank = gist_first_loss(&decree->gist);
    if (rank < 0)
        return;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "%s has found that ", call);
    agreement_describe_loss(&text, &comm->member, decree, rank);
    if (decree->votes[rank].stance == STANCE_SILENT)
        trace_fail_for_silence(trace, rank, cause);
    else
        trace_fail(trace, COVEY_ERR_PEER_LOST, cause);
}

covey_status succession_mismatch(covey_comm *comm, int rank, const char *deed, int other,
                                 const char *other_deed)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    text_add(&text, "the calls do not match: ");
    trace_describe_rank(&text, &comm->member.trace, rank);
    text_add(&text, " %s, but ", deed);
    trace_describe_rank(&text, &comm->member.trace, other);
    text_add(&text, " %s", other_deed);
    error_describe("%s", cause);
    return succession_fail(comm, COVEY_ERR_MISMATCH);
}

covey_status succession_check_motions(covey_comm *comm, const struct roll *decree)
{
    const struct gist *gist = &decree->gist;
    if (gist->mover[MOTION_AGREE] < 0 || gist->mover[MOTION_SHRINK] < 0 || gist->ailing ||
        gist_first_loss(gist) >= 0)
        return COVEY_OK;
    return succession_mismatch(comm, gist->mover[MOTION_AGREE], "made agree",
                               gist->mover[MOTION_SHRINK], "made shrink");
}

covey_status succession_status_of(int64_t theirs)
{
    return error_is_known(theirs) ? (covey_status)theirs : COVEY_ERR_SYSTEM;
}

covey_status succession_blame(const covey_comm *comm, const char *call, int rank,
                              covey_status status)
{
    char who[TRACE_CAUSE_MAX / 2] = "a rank that has made another call since,";
    struct text text = {who, sizeof who, 0};
    if (rank >= 0)
        trace_describe_rank(&text, &comm->member.trace, rank);
    error_describe("%s failed on %s with %s; that rank's error tells why", call, who,
                   covey_status_name(status));
    return succession_report(comm, status);
}

/* ---- While a child is built ---- */

static covey_status check_next(const struct vigil *vigil)
{
    struct trace *trace = &vigil->parent->trace;
    enum presence presence = watch_presence(vigil->parent, vigil->next);
    int64_t patience = agreement_patience_with(trace, vigil->next, vigil->patience);
    /* It has just taken part, so an older question is only held up, as after a cut. */
    int64_t waited = clock_now() - vigil->since;
    if (presence == PRESENT &&
        (waited < ASK_AFTER ||
         clock_earlier(watch_silence(vigil->parent, vigil->next) - PULSE_PERIOD, waited) <
             patience))
        return COVEY_OK;
    char who[TRACE_CAUSE_MAX / 2];
    struct text text = TEXT(who);
    trace_describe_rank(&text, trace, vigil->next);
    if (presence == PRESENT) {
        patience_report_silence(vigil->call, who, patience);
        trace_fail_for_silence(trace, vigil->next, covey_last_error());
    } else {
        error_describe("%s cannot finish: %s has %s", vigil->call, who,
                       presence == DEAD ? "died" : "left the communicator");
        trace_fail(trace, COVEY_ERR_PEER_LOST, covey_last_error());
    }
    return COVEY_ERR_PEER_LOST;
}

static covey_status keep_vigil(struct lookout *lookout)
{
    const struct vigil *vigil = CONTAINER(lookout, struct vigil, lookout);
    if (atomic_load(&vigil->parent->trace.mine->left))
        return error_set(COVEY_ERR_PEER_LOST, "rank %d has destroyed the communicator meanwhile",
                         vigil->parent->trace.rank);
    if (agreement_is_opposed(vigil->parent))
        return error_set(COVEY_ERR_PEER_LOST, "%s failed: another rank has given up", vigil->call);
    return vigil->next == vigil->parent->trace.rank ? COVEY_OK : check_next(vigil);
}

struct vigil vigil_begin(covey_comm *parent, const char *call, int next, int64_t timeout)
{
    return (struct vigil){.lookout.check = keep_vigil,
                          .parent = &parent->member,
                          .call = call,
                          .next = next,
                          .patience = agreement_patience(&parent->member, timeout),
                          .since = clock_now()};
}
