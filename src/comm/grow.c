/* Growing. Rank 0 tells the members an id, they and the newcomers meet there, and a round of votes
 * on the parent makes the child count, for all members or for none. */
#include <stdio.h>
#include <stdlib.h>

#include "comm/create.h"
#include "comm/issue.h"
#include "comm/succession.h"
#include "exec/waiter.h"
#include "net/socket.h"
#include "start/door.h"

#define CALL "grow"
#define CHILD_LEARNS_WITHIN SECOND

/* What each member tells the others. Of all but the count, only rank 0's matters. */
struct offer {
    int32_t newcomers;
    int16_t status;  /* of finding the place to meet */
    int16_t by_door; /* the newcomers have yet to get the id */
    union {
        covey_id id;
        char why[sizeof(covey_id)]; /* after a failure */
    };
};

struct grow {
    struct creation creation;
    covey_comm *parent, *child;
    covey_request *exchange; /* of the offers */
    struct vigil vigil;
    struct lookout lookout;
    struct door door;
    bool has_given_id; /* which a failure spends too */
    struct offer mine;
    struct offer all[];
};

static covey_status check_offers(const struct grow *grow)
{
    struct trace *trace = &grow->parent->member.trace;
    const struct offer *first = &grow->all[0];
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    for (int rank = 1; rank < trace->size; rank++) {
        if (grow->all[rank].newcomers == first->newcomers)
            continue;
        text_add(&text, "the calls do not match: ");
        trace_describe_rank(&text, trace, 0);
        text_add(&text, " made grow (%d newcomers), but ", first->newcomers);
        trace_describe_rank(&text, trace, rank);
        text_add(&text, " made grow (%d newcomers)", grow->all[rank].newcomers);
        trace_fail(trace, COVEY_ERR_MISMATCH, cause);
        return trace_report(trace);
    }
    if (first->status == COVEY_OK)
        return COVEY_OK;
    trace_describe_rank(&text, trace, 0);
    error_describe(CALL " failed on %s: %.*s", cause, (int)sizeof first->why, first->why);
    return succession_report(grow->parent, succession_status_of(first->status));
}

/* ---- Building ---- */

static covey_status look_out(struct lookout *lookout)
{
    struct grow *grow = CONTAINER(lookout, struct grow, lookout);
    const struct trace *trace = &grow->parent->member.trace;
    struct lookout *vigil = &grow->vigil.lookout;
    covey_status status = trace_failure(trace) ? COVEY_OK : vigil->check(vigil);
    TRY(trace_retell(trace));
    TRY(status);
    return grow->door.pairs ? grow->door.lookout.check(&grow->door.lookout) : COVEY_OK;
}

static covey_status admit_newcomers(struct grow *grow)
{
    const struct founding *founding = &grow->creation.founding;
    struct invitation first = {grow->mine.id, covey_size(grow->parent), founding->size};
    struct patience patience = patience_begin(founding->name, CALL, 1, founding->params.timeout,
                                              founding->params.warn_after);
    patience.lookout = &grow->lookout;
    covey_status status = door_admit(&grow->door, &first, &patience);
    return status == COVEY_OK ? status : succession_report(grow->parent, status);
}

static covey_status build(struct grow *grow)
{
    covey_comm *parent = grow->parent;
    struct founding *founding = &grow->creation.founding;
    const struct offer *offer = &grow->all[0];
    founding->rank = covey_rank(parent);
    founding->size = covey_size(parent) + offer->newcomers;
    founding->provisional = true;
    founding->lookout = &grow->lookout;
    grow->lookout.check = look_out;
    grow->vigil = vigil_begin(parent, CALL, (founding->rank + 1) % covey_size(parent),
                              parent->params.timeout);
    TRY(venue_from_id(&offer->id, offer->by_door ? founding->params.secret : NULL,
                      &founding->venue));
    /* Rank 0 comes last, and tells the others if the newcomers are overdue. */
    founding->comes_late = offer->by_door && founding->rank != 0;
    if (grow->door.pairs)
        TRY(admit_newcomers(grow));
    return comm_make(founding, &grow->child);
}

/* ---- Making it count ---- */

/* A loss in the last round of set-up holds up only some members. They have failed the child, so the
 * cause is on its way to those who got through. */
static covey_status await_childs_failure(const covey_comm *child)
{
    const struct trace *trace = &child->member.trace;
    int64_t until = clock_now() + CHILD_LEARNS_WITHIN;
    while (trace_status(trace) == COVEY_OK && clock_now() < until)
        socket_poll(NULL, 0, clock_now() + MILLISECOND);
    return trace_retell(trace);
}

/* A rank that saw the others go has the least to tell. `own` has set the last error. */
static covey_status report_balk(const struct grow *grow, const struct roll *decree,
                                covey_status own)
{
    int teller = -1;
    covey_status status = COVEY_ERR_PEER_LOST;
    for (int rank = decree->count; rank-- > 0;) {
        covey_status theirs = succession_status_of((int64_t)decree->votes[rank].value);
        if (decree->votes[rank].motion != MOTION_DECLINE ||
            (theirs == COVEY_ERR_PEER_LOST && status != COVEY_ERR_PEER_LOST))
            continue;
        teller = rank;
        status = theirs;
    }
    if (own == status)
        return status;
    if (status == COVEY_ERR_PEER_LOST && grow->child && await_childs_failure(grow->child) == status)
        return succession_report(grow->parent, status);
    if (status != COVEY_ERR_TIMEOUT)
        return succession_blame(grow->parent, CALL, teller, status);
    error_describe(CALL " timed out: not all newcomers have come (reported by rank %d)", teller);
    return succession_report(grow->parent, status);
}

/* On a parent that has failed, some members may never vote, so those who know of it object. */
static covey_status ratify(struct grow *grow, covey_status built)
{
    covey_comm *parent = grow->parent;
    if (built != COVEY_OK) {
        agreement_object(&parent->member);
        TRY(engine_report(&parent->engine));
    }
    struct roll *decree;
    struct division division = {
        .call = CALL,
        .vote = {.motion = built == COVEY_OK ? MOTION_READY : MOTION_DECLINE, .value = built},
        .timeout = parent->params.timeout,
        .yields = true};
    covey_status status = succession_vote(parent, division, &decree);
    if (status != COVEY_OK)
        return succession_fail(parent, status);
    succession_mourn(parent, CALL, decree);
    if (decree->gist.ruling != RULING_SUCCESSOR && !(status = engine_report(&parent->engine)))
        status = report_balk(grow, decree, built);
    roll_drop(decree);
    return status;
}

static covey_status meet_and_ratify(struct grow *grow)
{
    waiter_wait(grow->exchange);
    covey_status status = request_result(grow->exchange);
    if (status == COVEY_OK)
        TRY(check_offers(grow));
    TRY(ratify(grow, status == COVEY_OK ? build(grow) : status));
    comm_confirm(grow->child); /* the child counts now, even if a loss has failed it already */
    epitaphs_inherit(&grow->child->member, &grow->parent->member, false);
    *grow->creation.out = grow->child;
    return COVEY_OK;
}

/* Newcomers learn why, whether they wait at the id or in the child. Either may be NULL, and the
 * child is destroyed. It keeps the last error. */
static void turn_away(const covey_comm *parent, const covey_id *id, covey_comm *child,
                      covey_status status)
{
    char own[ERROR_MAX];
    snprintf(own, sizeof own, "%s", covey_last_error());
    covey_status first = trace_retell(&parent->member.trace);
    if (child) /* after a loss, a newcomer at the door waits for the next grow */
        trace_fail(&child->member.trace, first != COVEY_OK ? first : COVEY_ERR_PEER_LOST,
                   covey_last_error());
    if (id)
        venue_fail(id, first != COVEY_OK ? first : status);
    covey_comm_destroy(child);
    error_describe("%s", own);
}

static covey_status run_grow(struct job *job)
{
    struct grow *grow = CONTAINER(job, struct grow, creation.job);
    covey_status status = meet_and_ratify(grow);
    if (status != COVEY_OK)
        turn_away(grow->parent, grow->has_given_id ? &grow->mine.id : NULL, grow->child, status);
    return status;
}

/* ---- The call ---- */

static void free_grow(struct job *job)
{
    struct grow *grow = CONTAINER(job, struct grow, creation.job);
    if (grow->exchange)
        request_delete(grow->exchange);
    if (grow->mine.by_door)
        venue_withdraw(&grow->mine.id);
    door_close(&grow->door);
    succession_end(grow->parent);
    free(grow);
}

static covey_status find_venue(struct grow *grow, const covey_id *id)
{
    const struct params *params = &grow->creation.founding.params;
    if (id) {
        grow->mine.id = *id;
        TRY(venue_from_id(id, NULL, &grow->creation.founding.venue));
        grow->has_given_id = true;
        return COVEY_OK;
    }
    TRY(door_prepare(&grow->door, params, grow->mine.newcomers));
    TRY(venue_offer(params, grow->door.one_machine, params->secret, &grow->mine.id));
    grow->mine.by_door = true;
    return COVEY_OK;
}

static covey_status issue_offer(struct grow *grow, const covey_id *id, int newcomers)
{
    covey_comm *comm = grow->parent;
    struct offer *mine = &grow->mine;
    if (newcomers < 0 || newcomers > MAX_RANKS - covey_size(comm))
        return error_set(COVEY_ERR_ARGUMENT, "`newcomers` is %d, and must be from 0 to %d",
                         newcomers, MAX_RANKS - covey_size(comm));
    mine->newcomers = newcomers;
    if (covey_rank(comm) == 0 && (mine->status = (int16_t)find_venue(grow, id)))
        snprintf(mine->why, sizeof mine->why, "%.*s", (int)sizeof mine->why - 1,
                 covey_last_error());
    return issue_exchange(comm, CALL_GROW, mine, sizeof *mine, grow->all, &grow->exchange);
}

covey_status covey_comm_grow(covey_comm *comm, const covey_id *id, int newcomers,
                             const covey_config *config, covey_comm **out)
{
    TRY(succession_begin(comm, __func__));
    struct creation *creation = NULL;
    size_t bytes = sizeof(struct grow) + (size_t)covey_size(comm) * sizeof(struct offer);
    covey_status status = engine_report(&comm->engine);
    if (status != COVEY_OK) {
        agreement_object(&comm->member);
        if (id && covey_rank(comm) == 0)
            turn_away(comm, id, NULL, status);
        succession_end(comm);
        return status;
    }
    status = creation_new(bytes, config, comm, out, &creation);
    if (creation) {
        struct grow *grow = CONTAINER(creation, struct grow, creation);
        creation->job = (struct job){.run = run_grow, .free = free_grow};
        grow->parent = comm;
        if (status == COVEY_OK)
            status = issue_offer(grow, id, newcomers);
    }
    if (status != COVEY_OK)
        issue_refuse(comm, CALL_GROW, status);
    if (!creation)
        succession_end(comm);
    return creation_conclude(creation, status);
}
