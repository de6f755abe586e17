/* Splitting: the ranks swap ballots over the parent, and those of one colour then meet. */
#include <stdlib.h>

#include "base/error.h"
#include "comm/create.h"
#include "comm/issue.h"
#include "exec/waiter.h"

#define PROBES_PER_LOOK 16 /* each costs a system call */

/* What a rank tells the others in a split. The first rank of each colour supplies the venue. */
struct ballot {
    int32_t color, key;
    struct venue venue;
};

struct split {
    struct creation creation;
    covey_request *exchange; /* of the ballots */
    struct lookout lookout;
    int next_probe;
    struct ballot mine;
    struct ballot ballots[];
};

static void count_ballots(struct split *split, int me, int size)
{
    struct founding *founding = &split->creation.founding;
    const struct ballot *mine = &split->mine;
    for (int rank = 0; rank < size; rank++) {
        const struct ballot *ballot = &split->ballots[rank];
        if (ballot->color != mine->color)
            continue;
        if (founding->size++ == 0)
            founding->venue = ballot->venue;
        founding->rank += ballot->key < mine->key || (ballot->key == mine->key && rank < me);
    }
}

static covey_status report_loss(const covey_request *exchange, int rank, enum presence presence)
{
    const struct member *parent = exchange->engine->member;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, parent, &exchange->call.signature, rank, presence);
    return error_set(COVEY_ERR_PEER_LOST, "%s", cause);
}

/* A rank may cast its ballot and then never come to the venue, and only the parent can tell.
 * Whoever has left may have done so because of a death, so a death is named first. */
static covey_status check_voters(struct lookout *lookout)
{
    struct split *split = CONTAINER(lookout, struct split, lookout);
    const struct member *parent = split->exchange->engine->member;
    int size = parent->trace.size, leaver = -1;
    for (int seen = 0, probed = 0; seen < size && probed < PROBES_PER_LOOK; seen++) {
        int rank = split->next_probe++;
        split->next_probe %= size;
        if (rank == parent->trace.rank || split->ballots[rank].color != split->mine.color)
            continue;
        probed++;
        enum presence presence = watch_presence(parent, rank);
        if (presence == DEAD)
            return report_loss(split->exchange, rank, DEAD);
        if (presence == LEFT)
            leaver = rank;
    }
    return leaver < 0 ? COVEY_OK : report_loss(split->exchange, leaver, LEFT);
}

static covey_status run_split(struct job *job)
{
    struct split *split = CONTAINER(job, struct split, creation.job);
    const struct trace *parent = split->exchange->engine->trace;
    waiter_wait(split->exchange);
    TRY(request_result(split->exchange));
    if (split->mine.color == COVEY_NO_COLOR) {
        *split->creation.out = NULL;
        return COVEY_OK;
    }
    count_ballots(split, parent->rank, parent->size);
    split->lookout.check = check_voters;
    split->creation.founding.lookout = &split->lookout;
    return creation_run(job);
}

static void free_split(struct job *job)
{
    struct split *split = CONTAINER(job, struct split, creation.job);
    if (split->exchange)
        request_delete(split->exchange);
    free(split);
}

static covey_status issue_ballot(covey_comm *comm, struct split *split, int color, int key)
{
    if (color < 0 && color != COVEY_NO_COLOR)
        return error_set(COVEY_ERR_ARGUMENT, "the color is %d; give 0 or more, or COVEY_NO_COLOR",
                         color);
    split->mine = (struct ballot){.color = color, .key = key};
    TRY(venue_make(&split->mine.venue));
    size_t bytes = sizeof(struct ballot);
    struct call call = {
        .signature = {.kind = CALL_SPLIT, .count = bytes, .dtype = COVEY_UINT8},
        .input = &split->mine,
        .output = split->ballots,
        .input_layout = {.total = bytes, .stride = bytes},
        .output_layout = {.total = bytes * (size_t)covey_size(comm), .stride = bytes},
        .timeout = comm->params.timeout, /* missing the child's must not fail the parent */
    };
    split->creation.job = (struct job){.run = run_split, .free = free_split};
    return issue_for_job(comm, &call, &split->exchange);
}

covey_status covey_comm_split(covey_comm *comm, int color, int key, const covey_config *config,
                              covey_comm **out)
{
    TRY(comm_check(comm, __func__));
    struct creation *creation = NULL;
    size_t bytes = sizeof(struct split) + (size_t)covey_size(comm) * sizeof(struct ballot);
    covey_status status = creation_new(bytes, config, comm, out, &creation);
    if (status == COVEY_OK)
        status = issue_ballot(comm, CONTAINER(creation, struct split, creation), color, key);
    if (status != COVEY_OK)
        issue_refuse(comm, CALL_SPLIT, status);
    return creation_conclude(creation, status);
}
