/* Shrinking. One round of votes settles who stays, those ranks build the successor, and a second
 * round makes it count. If a rank is lost in between, they throw it away and begin again. */
#include <stdlib.h>

#include "comm/create.h"
#include "comm/succession.h"
#include "exec/waiter.h"
#include "net/socket.h"

#define CALL "shrink"
/* Builds that may fail in a row although all ranks live, as when two cannot reach each other. */
#define MOST_BUILDS 3

struct shrink {
    struct creation creation;
    covey_comm *parent, *child;
    struct rankset *excluded;
    struct listener listener;
    int64_t deadline; /* for ranks that answer with other calls */
    int builds;
    bool disowns;        /* a rank was excluded that may not have heard of it */
    covey_status mishap; /* that makes this rank balk */
    char why[ERROR_MAX];
};

static void note_mishap(struct shrink *shrink, covey_status status)
{
    struct text text = TEXT(shrink->why);
    text_add(&text, "%s", covey_last_error());
    shrink->mishap = status;
}

/* Any new-born child is revoked, so that leaving it waits for nobody. */
static void discard_child(struct shrink *shrink)
{
    covey_comm_abort(shrink->child);
    shrink->child = NULL;
}

/* This rank's vote for the child may yet be counted, and then the others find themselves in it. It
 * keeps the last error. */
static void desert_child(covey_comm *child, covey_status status)
{
    struct trace *trace = &child->member.trace;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    trace_describe_rank(&text, trace, trace->rank);
    text_add(&text, " has left, since its " CALL " failed with %s", covey_status_name(status));
    trace_fail(trace, COVEY_ERR_PEER_LOST, cause);
}

static struct vote next_vote(struct shrink *shrink)
{
    if (shrink->child)
        return (struct vote){.motion = MOTION_READY};
    if (!shrink->mishap && shrink->listener.socket < 0) {
        covey_status status = member_listen_for_child(
            &shrink->parent->member, &shrink->creation.founding.params, &shrink->listener);
        if (status != COVEY_OK)
            note_mishap(shrink, succession_report(shrink->parent, status));
    }
    return shrink->mishap ? (struct vote){.motion = MOTION_BALK, .value = shrink->mishap}
                          : (struct vote){.motion = MOTION_SHRINK, .value = shrink->listener.port};
}

/* ---- Building ---- */

static covey_status meet_heirs(struct shrink *shrink, const struct roll *decree, struct heir *heirs)
{
    const struct member *parent = &shrink->parent->member;
    struct founding *founding = &shrink->creation.founding;
    unsigned char key[AUTH_BYTES];
    TRY(agreement_key(parent, key));
    TRY(venue_from_key(key, 0, &founding->venue));
    founding->size = 0;
    for (int rank = 0; rank < decree->count; rank++) {
        if (rank == parent->trace.rank)
            founding->rank = founding->size;
        if (decree->votes[rank].stance == STANCE_VOTED)
            heirs[founding->size++] = (struct heir){rank, (int32_t)decree->votes[rank].value};
    }
    assert(founding->size > 0); /* the decree has this rank's vote */
    int next = heirs[(founding->rank + 1) % founding->size].rank;
    struct vigil vigil = vigil_begin(shrink->parent, CALL, next, founding->params.timeout);
    struct lineage lineage = {parent, &shrink->listener, heirs};
    founding->lineage = parent->mesh ? &lineage : NULL;
    founding->lookout = &vigil.lookout;
    founding->all_look_out = true;
    covey_status status = comm_make(founding, &shrink->child);
    founding->lineage = NULL;
    founding->lookout = NULL;
    return status;
}

/* A loss or a timeout is for the next round to clear up, which knows ranks by their old numbers. */
static void build(struct shrink *shrink, const struct roll *decree)
{
    struct heir *heirs = calloc((size_t)decree->count, sizeof *heirs);
    covey_status status = heirs ? meet_heirs(shrink, decree, heirs) : error_no_memory();
    free(heirs);
    if (status == COVEY_OK)
        return;
    bool may_pass =
        status == COVEY_ERR_PEER_LOST || status == COVEY_ERR_TIMEOUT || status == COVEY_ERR_REVOKED;
    if (!may_pass || ++shrink->builds >= MOST_BUILDS)
        note_mishap(shrink, status);
    agreement_object(&shrink->parent->member);
}

/* ---- Following the decrees ---- */

static covey_status report_balk(const struct shrink *shrink, const struct roll *decree)
{
    if (shrink->mishap)
        return error_set(shrink->mishap, "%s", shrink->why);
    int rank = decree->gist.mover[MOTION_BALK];
    return succession_blame(shrink->parent, CALL, rank,
                            succession_status_of((int64_t)decree->votes[rank].value));
}

static covey_status report_dissent(const struct shrink *shrink, int rank)
{
    char who[TRACE_CAUSE_MAX / 2];
    struct text text = TEXT(who);
    trace_describe_rank(&text, &shrink->parent->member.trace, rank);
    error_describe(CALL " timed out: %s is alive, but calls agree again and again", who);
    return succession_report(shrink->parent, COVEY_ERR_TIMEOUT);
}

/* COVEY_PENDING: it takes another round. */
static covey_status follow(struct shrink *shrink, const struct roll *decree)
{
    const struct gist *gist = &decree->gist;
    if (gist->ruling == RULING_SUCCESSOR)
        return COVEY_OK;
    discard_child(shrink);
    shrink->disowns |= gist->count[STANCE_EXCLUDED] && gist->ailing;
    if (gist_first_loss(gist) >= 0)
        shrink->builds = 0;
    TRY(succession_check_motions(shrink->parent, decree));
    if (gist->ruling == RULING_BALKED)
        return report_balk(shrink, decree);
    if (gist->ruling == RULING_BUILD)
        build(shrink, decree);
    else if (gist->mover[MOTION_AGREE] >= 0 && clock_now() >= shrink->deadline)
        return report_dissent(shrink, gist->mover[MOTION_AGREE]);
    return COVEY_PENDING;
}

static covey_status run_shrink(struct job *job)
{
    struct shrink *shrink = CONTAINER(job, struct shrink, creation.job);
    covey_comm *parent = shrink->parent;
    struct division division = {.call = CALL, .timeout = shrink->creation.founding.params.timeout};
    if (parent->seat)
        stream_drain(parent->seat);
    waiter_drain(&parent->engine);
    if (shrink->excluded)
        agreement_exclude(&parent->member, shrink->excluded);
    shrink->deadline = clock_after(clock_now(), division.timeout);
    covey_status status = COVEY_PENDING;
    while (status == COVEY_PENDING) {
        struct roll *decree = NULL;
        division.vote = next_vote(shrink);
        status = succession_vote(parent, division, &decree);
        status = status == COVEY_OK ? follow(shrink, decree) : succession_report(parent, status);
        roll_drop(decree);
    }
    if (status != COVEY_OK) {
        if (shrink->child)
            desert_child(shrink->child, status);
        discard_child(shrink);
        return status;
    }
    atomic_store(&parent->vote, VOTE_SPENT);
    engine_retire_windows(&parent->engine);
    if (parent->seat)
        stream_retire_windows(parent->seat);
    epitaphs_inherit(&shrink->child->member, &parent->member,
                     shrink->disowns || agreement_has_strays(&parent->member));
    *shrink->creation.out = shrink->child;
    return COVEY_OK;
}

/* ---- The call ---- */

static void free_shrink(struct job *job)
{
    struct shrink *shrink = CONTAINER(job, struct shrink, creation.job);
    if (shrink->listener.socket >= 0)
        socket_close(shrink->listener.socket);
    rankset_drop(shrink->excluded);
    succession_end(shrink->parent);
    free(shrink);
}

static covey_status read_excluded(struct shrink *shrink, const int *ranks, int count)
{
    int size = covey_size(shrink->parent);
    if (count < 0)
        return error_set(COVEY_ERR_ARGUMENT, "`n_excluded` is %d; give 0 or more", count);
    if (count == 0)
        return COVEY_OK;
    if (!ranks)
        return error_set(COVEY_ERR_ARGUMENT, "`excluded` is NULL, but `n_excluded` is %d", count);
    if (!(shrink->excluded = rankset_new(size)))
        return error_no_memory();
    for (const int *rank = ranks; rank < ranks + count; rank++) {
        if (*rank < 0 || *rank >= size)
            return error_set(COVEY_ERR_ARGUMENT, "it excludes rank %d, but the ranks are 0 to %d",
                             *rank, size - 1);
        if (*rank == covey_rank(shrink->parent))
            return error_set(COVEY_ERR_ARGUMENT,
                             "rank %d excludes itself; only those who stay make this call", *rank);
        rankset_add(shrink->excluded, *rank);
    }
    return COVEY_OK;
}

covey_status covey_comm_shrink(covey_comm *comm, const int *excluded, int n_excluded,
                               const covey_config *config, covey_comm **out)
{
    TRY(succession_begin(comm, __func__));
    struct creation *creation = NULL;
    covey_status status = creation_new(sizeof(struct shrink), config, comm, out, &creation);
    if (creation) {
        struct shrink *shrink = CONTAINER(creation, struct shrink, creation);
        creation->job = (struct job){.run = run_shrink, .free = free_shrink};
        shrink->parent = comm;
        shrink->listener.socket = -1;
        if (status == COVEY_OK)
            status = read_excluded(shrink, excluded, n_excluded);
    }
    if (status != COVEY_OK)
        succession_report(comm, error_set(status, CALL ": %s", covey_last_error()));
    if (!creation)
        succession_end(comm);
    return creation_conclude(creation, status);
}
