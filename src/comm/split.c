/* Splitting: the ranks swap ballots over the parent, and those of one colour then meet. */
#include <stdlib.h>

#include "base/error.h"
#include "comm/create.h"
#include "comm/issue.h"
#include "exec/waiter.h"

#define PROBES_PER_LOOK 16 /* each costs a system call */

/* What a rank tells the others in a split. The first rank of each colour supplies the secret. */
struct ballot {
    int32_t color, key;
    int32_t rank, port; /* in the parent; where it will listen, if that spans hosts */
    unsigned char secret[AUTH_BYTES];
};

struct split {
    struct creation creation;
    covey_request *exchange; /* of the ballots */
    struct lookout lookout;
    int next_probe;
    struct listener listener;
    struct heir *heirs;
    struct ballot mine;
    struct ballot ballots[];
};

static int by_key(const void *first, const void *second)
{
    const struct ballot *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

/* Leaves the ballots of this rank's colour at the front, in the child's order. */
static covey_status count_ballots(struct split *split, int voters)
{
    struct founding *founding = &split->creation.founding;
    for (int rank = 0; rank < voters; rank++)
        if (split->ballots[rank].color == split->mine.color)
            split->ballots[founding->size++] = split->ballots[rank];
    qsort(split->ballots, (size_t)founding->size, sizeof *split->ballots, by_key);
    split->heirs = malloc((size_t)voters * sizeof *split->heirs);
    if (!split->heirs)
        return error_no_memory();
    for (int rank = 0; rank < founding->size; rank++) {
        split->heirs[rank] = (struct heir){split->ballots[rank].rank, split->ballots[rank].port};
        if (split->heirs[rank].rank == split->mine.rank)
            founding->rank = rank;
    }
    return venue_from_key(split->ballots[0].secret, 0, &founding->venue);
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
    int size = split->creation.founding.size, leaver = -1;
    for (int seen = 0, probed = 0; seen < size && probed < PROBES_PER_LOOK; seen++) {
        int rank = split->heirs[split->next_probe++].rank;
        split->next_probe %= size;
        if (rank == parent->trace.rank)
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
    const struct member *parent = split->exchange->engine->member;
    waiter_wait(split->exchange);
    TRY(request_result(split->exchange));
    if (split->mine.color == COVEY_NO_COLOR) {
        *split->creation.out = NULL;
        return COVEY_OK;
    }
    TRY(count_ballots(split, parent->trace.size));
    struct lineage lineage = {parent, &split->listener, split->heirs};
    split->creation.founding.lineage = parent->mesh ? &lineage : NULL;
    split->lookout.check = check_voters;
    split->creation.founding.lookout = &split->lookout;
    return creation_run(job);
}

static void free_split(struct job *job)
{
    struct split *split = CONTAINER(job, struct split, creation.job);
    if (split->exchange)
        request_delete(split->exchange);
    if (split->listener.socket >= 0)
        socket_close(split->listener.socket);
    free(split->heirs);
    free(split);
}

static covey_status issue_ballot(covey_comm *comm, struct split *split, int color, int key)
{
    if (color < 0 && color != COVEY_NO_COLOR)
        return error_set(COVEY_ERR_ARGUMENT, "the color is %d; give 0 or more, or COVEY_NO_COLOR",
                         color);
    split->creation.job = (struct job){.run = run_split, .free = free_split};
    split->listener.socket = -1;
    if (color != COVEY_NO_COLOR)
        TRY(member_listen_for_child(&comm->member, &split->creation.founding.params,
                                    &split->listener));
    split->mine = (struct ballot){color, key, covey_rank(comm), split->listener.port, {0}};
    TRY(auth_random(split->mine.secret, sizeof split->mine.secret));
    size_t bytes = sizeof(struct ballot);
    struct call call = {
        .signature = {.kind = CALL_SPLIT, .count = bytes, .dtype = COVEY_UINT8},
        .input = &split->mine,
        .output = split->ballots,
        .input_layout = {.total = bytes, .stride = bytes},
        .output_layout = {.total = bytes * (size_t)covey_size(comm), .stride = bytes},
        .timeout = comm->params.timeout, /* missing the child's must not fail the parent */
    };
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
