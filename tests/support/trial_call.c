/* The one place that knows each call's parameters. */
#include <string.h>

#include "support/trial.h"

static covey_status call_even(enum verb verb, const struct arguments *a, const covey_opts *opts)
{
    void *send = a->send.data, *recv = a->recv.data;
    switch (verb) {
    case DO_ALLREDUCE:
        return covey_allreduce(a->comm, send, recv, a->count, a->dtype, a->op, opts);
    case DO_REDUCE:
        return covey_reduce(a->comm, send, recv, a->count, a->dtype, a->op, a->root, opts);
    case DO_BROADCAST:
        return covey_broadcast(a->comm, send, recv, a->count, a->dtype, a->root, opts);
    case DO_REDUCE_SCATTER:
        return covey_reduce_scatter(a->comm, send, recv, a->count, a->dtype, a->op, opts);
    case DO_ALLGATHER:
        return covey_allgather(a->comm, send, recv, a->count, a->dtype, opts);
    case DO_GATHER:
        return covey_gather(a->comm, send, recv, a->count, a->dtype, a->root, opts);
    case DO_SCATTER:
        return covey_scatter(a->comm, send, recv, a->count, a->dtype, a->root, opts);
    case DO_ALLTOALL:
        return covey_alltoall(a->comm, send, recv, a->count, a->dtype, opts);
    default:
        return covey_barrier(a->comm, opts);
    }
}

static covey_status call_uneven(enum verb verb, const struct arguments *a, const covey_opts *opts)
{
    const struct side *s = &a->send, *r = &a->recv;
    switch (verb) {
    case DO_REDUCE_SCATTERV:
        return covey_reduce_scatterv(a->comm, s->data, r->data, s->counts, s->offsets, a->dtype,
                                     a->op, opts);
    case DO_ALLGATHERV:
        return covey_allgatherv(a->comm, s->data, r->data, r->counts, r->offsets, a->dtype, opts);
    case DO_GATHERV:
        return covey_gatherv(a->comm, s->data, a->count, r->data, r->counts, r->offsets, a->dtype,
                             a->root, opts);
    case DO_SCATTERV:
        return covey_scatterv(a->comm, s->data, s->counts, s->offsets, r->data, a->count, a->dtype,
                              a->root, opts);
    default:
        return covey_alltoallv(a->comm, s->data, s->counts, s->offsets, r->data, r->counts,
                               r->offsets, a->dtype, opts);
    }
}

static covey_status call_any(struct trial *trial, const struct arguments *a, const covey_opts *opts)
{
    enum verb verb = trial->recipe.verb;
    switch (verb) {
    case DO_SEND:
        return covey_send(a->comm, a->send.data, a->count, a->dtype, a->peer, a->tag, opts);
    case DO_RECV:
        return covey_recv(a->comm, a->recv.data, a->count, a->dtype, a->peer, a->tag, opts);
    case DO_RECV_ANY:
        return covey_recv_any(a->comm, a->recv.data, a->count, a->dtype, &trial->source, a->tag,
                              opts);
    default:
        return verbs[verb].traits & UNEVEN ? call_uneven(verb, a, opts) : call_even(verb, a, opts);
    }
}

static size_t *lend(size_t *copy, const size_t *array, int length)
{
    return array ? memcpy(copy, array, (size_t)length * sizeof *array) : NULL;
}

/* The call promises to copy its arrays and options, so it gets copies that are wiped afterwards. */
covey_status trial_call(struct trial *trial)
{
    struct arguments a = trial->arguments;
    size_t arrays[4][JOB_MAX_RANKS];
    a.send.counts = lend(arrays[0], a.send.counts, trial->send.blocks);
    a.send.offsets = lend(arrays[1], a.send.offsets, trial->send.blocks);
    a.recv.counts = lend(arrays[2], a.recv.counts, trial->recv.blocks);
    a.recv.offsets = lend(arrays[3], a.recv.offsets, trial->recv.blocks);
    bool plain = memcmp(&a.opts, COVEY_OPTS(.request = NULL), sizeof a.opts) == 0;
    covey_status status = call_any(trial, &a, plain ? NULL : &a.opts);
    explicit_bzero(arrays, sizeof arrays);
    explicit_bzero(&a, sizeof a);
    return status;
}
