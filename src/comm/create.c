/* The public ways to make a communicator. Each gathers a `founding` on the caller's thread; the
 * meeting itself is a job, which a group runs side by side with its others. */
#include <limits.h>
#include <stdlib.h>

#include "base/error.h"
#include "comm/group.h"
#include "comm/issue.h"
#include "exec/waiter.h"

#define PROBES_PER_LOOK 16 /* each costs a system call */

/* What a rank tells the others in a split. The first rank of each colour supplies the venue. */
struct ballot {
    int32_t color, key;
    struct venue venue;
};

struct creation {
    struct job job;
    struct founding founding;
    covey_comm **out;

    covey_request *exchange; /* of a split's ballots */
    struct lookout lookout;
    int next_probe;
    struct ballot mine;
    struct ballot ballots[];
};

static void creation_free(struct creation *creation)
{
    if (creation && creation->exchange)
        request_delete(creation->exchange);
    free(creation);
}

static covey_status run_creation(struct job *job)
{
    struct creation *creation = CONTAINER(job, struct creation, job);
    return comm_make(&creation->founding, creation->out);
}

static void free_creation(struct job *job)
{
    creation_free(CONTAINER(job, struct creation, job));
}

static covey_status creation_new(const covey_config *config, const covey_comm *parent,
                                 covey_comm **destination, struct creation **out)
{
    if (!destination)
        return error_set(COVEY_ERR_ARGUMENT,
                         "`out` is NULL, so the communicator has nowhere to go");
    size_t ballots = parent ? (size_t)covey_size(parent) : 0;
    struct creation *creation = calloc(1, sizeof *creation + ballots * sizeof(struct ballot));
    if (!creation)
        return error_no_memory();
    creation->job = (struct job){.run = run_creation, .free = free_creation};
    creation->out = destination;
    *out = creation;
    return founding_prepare(&creation->founding, config, parent);
}

/* Runs or notes a creation whose preparation gave `status`. */
static covey_status conclude(struct creation *creation, covey_status status)
{
    if (status == COVEY_OK)
        return group_add_job(&creation->job);
    creation_free(creation);
    return status;
}

static covey_status take_place(struct founding *founding, int rank, int size)
{
    if (size < 1 || size > HOST_MAX_RANKS)
        return error_set(COVEY_ERR_ARGUMENT, "the size is %d; a communicator has 1 to %d ranks",
                         size, HOST_MAX_RANKS);
    if (rank < 0 || rank >= size)
        return error_set(COVEY_ERR_ARGUMENT, "the rank is %d; with a size of %d it must be 0 to %d",
                         rank, size, size - 1);
    founding->rank = rank;
    founding->size = size;
    return COVEY_OK;
}

static covey_status missing(const char *variable, const char *given)
{
    return error_set(COVEY_ERR_ARGUMENT,
                     "%s is set but %s is not; start the program with `covey run`, or set RANK, "
                     "WORLD_SIZE, COVEY_ADDR and COVEY_SECRET",
                     given, variable);
}

static covey_status place_from_env(struct founding *founding)
{
    const struct params *params = &founding->params;
    int rank = -1, size = -1;
    TRY(params_read_integer("WORLD_SIZE", 1, HOST_MAX_RANKS, &size));
    TRY(params_read_integer("RANK", 0, size > 0 ? size - 1 : INT_MAX, &rank));
    if (size < 0 && (rank >= 0 || params->addr[0]))
        return missing("WORLD_SIZE", rank >= 0 ? "RANK" : "COVEY_ADDR");
    if (size <= 1)
        return take_place(founding, 0, 1);
    if (rank < 0 || !params->addr[0] || !params->secret[0])
        return missing(rank < 0           ? "RANK"
                       : !params->addr[0] ? "COVEY_ADDR"
                                          : "COVEY_SECRET",
                       "WORLD_SIZE");
    covey_status status = venue_from_address(params->addr, params->secret, &founding->venue);
    if (status != COVEY_OK)
        return error_set(status, "COVEY_ADDR: %s", covey_last_error());
    return take_place(founding, rank, size);
}

covey_status covey_comm_from_env(const covey_config *config, covey_comm **out)
{
    struct creation *creation = NULL;
    covey_status status = creation_new(config, NULL, out, &creation);
    if (status == COVEY_OK)
        status = place_from_env(&creation->founding);
    return conclude(creation, status);
}

covey_status covey_comm_from_address(const char *address, const char *secret, int rank, int size,
                                     const covey_config *config, covey_comm **out)
{
    struct creation *creation = NULL;
    covey_status status = creation_new(config, NULL, out, &creation);
    if (status == COVEY_OK)
        status = take_place(&creation->founding, rank, size);
    if (status == COVEY_OK)
        status = venue_from_address(address, secret, &creation->founding.venue);
    return conclude(creation, status);
}

covey_status covey_id_make(covey_id *out)
{
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` is NULL", __func__);
    struct params params;
    TRY(params_read(&params));
    return venue_offer(&params, false, NULL, out);
}

covey_status covey_comm_from_id(const covey_id *id, int rank, int size, const covey_config *config,
                                covey_comm **out)
{
    if (!id)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the id is NULL", __func__);
    struct creation *creation = NULL;
    covey_status status = creation_new(config, NULL, out, &creation);
    if (status == COVEY_OK)
        status = take_place(&creation->founding, rank, size);
    if (status == COVEY_OK)
        status = venue_from_id(id, NULL, &creation->founding.venue);
    return conclude(creation, status);
}

/* ---- Splitting ---- */

static void count_ballots(struct creation *creation, int me, int size)
{
    struct founding *founding = &creation->founding;
    const struct ballot *mine = &creation->mine;
    for (int rank = 0; rank < size; rank++) {
        const struct ballot *ballot = &creation->ballots[rank];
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
    struct creation *creation = CONTAINER(lookout, struct creation, lookout);
    const struct member *parent = creation->exchange->engine->member;
    int size = parent->trace.size, leaver = -1;
    for (int seen = 0, probed = 0; seen < size && probed < PROBES_PER_LOOK; seen++) {
        int rank = creation->next_probe++;
        creation->next_probe %= size;
        if (rank == parent->trace.rank || creation->ballots[rank].color != creation->mine.color)
            continue;
        probed++;
        enum presence presence = watch_presence(parent, rank);
        if (presence == DEAD)
            return report_loss(creation->exchange, rank, DEAD);
        if (presence == LEFT)
            leaver = rank;
    }
    return leaver < 0 ? COVEY_OK : report_loss(creation->exchange, leaver, LEFT);
}

static covey_status run_split(struct job *job)
{
    struct creation *creation = CONTAINER(job, struct creation, job);
    const struct trace *parent = creation->exchange->engine->trace;
    waiter_wait(creation->exchange);
    TRY(request_result(creation->exchange));
    if (creation->mine.color == COVEY_NO_COLOR) {
        *creation->out = NULL;
        return COVEY_OK;
    }
    count_ballots(creation, parent->rank, parent->size);
    creation->lookout.check = check_voters;
    creation->founding.lookout = &creation->lookout;
    return run_creation(job);
}

static covey_status issue_ballot(covey_comm *comm, struct creation *creation, int color, int key)
{
    if (color < 0 && color != COVEY_NO_COLOR)
        return error_set(COVEY_ERR_ARGUMENT, "the color is %d; give 0 or more, or COVEY_NO_COLOR",
                         color);
    creation->mine = (struct ballot){.color = color, .key = key};
    TRY(venue_make(&creation->mine.venue));
    size_t bytes = sizeof(struct ballot);
    struct call call = {
        .signature = {.kind = CALL_SPLIT, .count = bytes, .dtype = COVEY_UINT8},
        .input = &creation->mine,
        .output = creation->ballots,
        .input_layout = {.total = bytes, .stride = bytes},
        .output_layout = {.total = bytes * (size_t)covey_size(comm), .stride = bytes},
        .timeout = comm->params.timeout, /* missing the child's must not fail the parent */
    };
    creation->job.run = run_split;
    return issue_for_job(comm, &call, &creation->exchange);
}

covey_status covey_comm_split(covey_comm *comm, int color, int key, const covey_config *config,
                              covey_comm **out)
{
    TRY(comm_check(comm, __func__));
    struct creation *creation = NULL;
    covey_status status = creation_new(config, comm, out, &creation);
    if (status == COVEY_OK)
        status = issue_ballot(comm, creation, color, key);
    if (status != COVEY_OK)
        issue_refuse(comm, CALL_SPLIT, status);
    return conclude(creation, status);
}
