/* Splitting: the ranks swap ballots over the parent, and those of one colour then meet. */
#include <stdlib.h>

#include "base/error.h"
#include "comm/create.h"
#include "comm/issue.h"
#include "exec/waiter.h"
#include "net/socket.h"

#define PROBES_PER_LOOK 16 /* each costs a system call */
#define ASK_AFTER SECOND
#define PARENT_LEARNS_WITHIN SECOND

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
    int64_t since; /* the heirs are meeting */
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

/* ---- Watching the other heirs, through the parent ---- */

static struct member *parent_of(const struct split *split)
{
    return split->exchange->engine->member;
}

/* A leave fails only this split. A death fails the parent, which tells all ranks. */
static covey_status report_loss(const struct split *split, int rank, enum presence presence)
{
    struct member *parent = parent_of(split);
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    watch_describe_loss(&text, parent, &split->exchange->call.signature, rank, presence);
    if (presence == LEFT)
        return error_set(COVEY_ERR_PEER_LOST, "%s", cause);
    trace_fail(&parent->trace, COVEY_ERR_PEER_LOST, cause);
    return trace_report(&parent->trace);
}

/* Each heir listens for the next one, so that no rank is asked by more than one. */
static void check_next_heir(const struct split *split)
{
    const struct founding *founding = &split->creation.founding;
    struct member *parent = parent_of(split);
    int rank = split->heirs[(founding->rank + 1) % founding->size].rank;
    if (clock_now() - split->since < clock_earlier(ASK_AFTER, parent->silence / 4) ||
        watch_silence(parent, rank) - PULSE_PERIOD < parent->silence)
        return;
    char call[64], who[TRACE_CAUSE_MAX / 2];
    struct text call_text = TEXT(call), who_text = TEXT(who);
    signature_describe(&call_text, &split->exchange->call.signature);
    trace_describe_rank(&who_text, &parent->trace, rank);
    patience_report_silence(call, who, parent->silence);
    trace_fail_for_silence(&parent->trace, rank, covey_last_error());
}

/* A rank may cast its ballot and then never come to the venue, and only the parent can tell.
 * Whoever has left may have done so because of a death, so a death is named first. */
static covey_status check_heirs(struct lookout *lookout)
{
    struct split *split = CONTAINER(lookout, struct split, lookout);
    struct member *parent = parent_of(split);
    int size = split->creation.founding.size, leaver = -1;
    TRY(trace_report(&parent->trace));
    for (int seen = 0, probed = 0; seen < size && probed < PROBES_PER_LOOK; seen++) {
        int rank = split->heirs[split->next_probe++].rank;
        split->next_probe %= size;
        if (rank == parent->trace.rank)
            continue;
        probed++;
        enum presence presence = watch_presence(parent, rank);
        if (presence == DEAD)
            return report_loss(split, rank, DEAD);
        if (presence == LEFT)
            leaver = rank;
        trace_adopt(&parent->trace, rank);
    }
    check_next_heir(split);
    TRY(trace_report(&parent->trace));
    return leaver < 0 ? COVEY_OK : report_loss(split, leaver, LEFT);
}

/* The other heirs would wait for this rank until their deadline. Gives `status`. */
static covey_status tell_heirs(const struct split *split, covey_status status, const char *why)
{
    struct trace *trace = &parent_of(split)->trace;
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    signature_describe(&text, &split->exchange->call.signature);
    text_add(&text, " failed on ");
    trace_describe_rank(&text, trace, trace->rank);
    text_add(&text, ": %s", why);
    trace_fail(trace, status, cause);
    return status;
}

/* The heir that seems lost may only have given up, and the parent is about to learn why. */
static covey_status explain(struct lookout *lookout, const struct failure *own)
{
    struct split *split = CONTAINER(lookout, struct split, lookout);
    const struct trace *parent = &parent_of(split)->trace;
    covey_status status = (covey_status)own->status;
    if (error_is_shortage(status) && own->finder == split->creation.founding.rank)
        tell_heirs(split, status, own->cause);
    int64_t until = clock_now() + PARENT_LEARNS_WITHIN;
    split->since = 0;
    while (status == COVEY_ERR_PEER_LOST && check_heirs(lookout) == COVEY_OK && clock_now() < until)
        socket_poll(NULL, 0, clock_now() + MILLISECOND);
    return trace_report(parent);
}

/* ---- The job ---- */

static covey_status run_split(struct job *job)
{
    struct split *split = CONTAINER(job, struct split, creation.job);
    const struct member *parent = parent_of(split);
    waiter_wait(split->exchange);
    TRY(request_result(split->exchange));
    if (split->mine.color == COVEY_NO_COLOR) {
        *split->creation.out = NULL;
        return COVEY_OK;
    }
    covey_status status = count_ballots(split, parent->trace.size);
    if (status != COVEY_OK)
        return tell_heirs(split, status, covey_last_error());
    struct lineage lineage = {parent, &split->listener, split->heirs};
    split->creation.founding.lineage = parent->mesh ? &lineage : NULL;
    split->lookout = (struct lookout){.check = check_heirs, .explain = explain};
    split->since = clock_now();
    split->creation.founding.lookout = &split->lookout;
    split->creation.founding.all_look_out = true;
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
    return issue_exchange(comm, CALL_SPLIT, &split->mine, sizeof split->mine, split->ballots,
                          &split->exchange);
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
