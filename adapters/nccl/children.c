/* Communicators that are made from another: split, shrink and grow. */
#include <string.h>

#include "nccl/create.h"

/* The same on all ranks that make the same calls. */
static uint64_t next_hash(struct nccl_comm *parent, int color)
{
    pthread_mutex_lock(&parent->lock);
    uint64_t words[] = {parent->children++, (uint64_t)color};
    uint64_t hash = hash_bytes(parent->hash, words, sizeof words);
    comm_unlock(parent);
    return hash;
}

/* ---- Split ---- */

struct split {
    struct creation creation;
    int color, key;
};

/* NCCL splits a revoked communicator, where Covey only shrinks one. */
static ncclResult_t find_healthy(struct nccl_comm *parent, covey_comm **out)
{
    pthread_mutex_lock(&parent->lock);
    *out = parent->revoked ? parent->spare : parent->core;
    comm_unlock(parent);
    if (*out)
        return ncclSuccess;
    TRY(error_from(
        covey_comm_shrink(parent->core, NULL, 0, COVEY_CONFIG(.device = COVEY_HOST), out)));
    pthread_mutex_lock(&parent->lock);
    parent->spare = *out;
    comm_unlock(parent);
    return ncclSuccess;
}

static ncclResult_t run_split(struct task *task)
{
    struct split *split = (struct split *)task;
    covey_config config = creation_config(&split->creation);
    covey_comm *healthy = NULL, *core = NULL;
    TRY(find_healthy(task->comm, &healthy));
    TRY(error_from(covey_comm_split(healthy, split->color, split->key, &config, &core)));
    creation_install(&split->creation, core);
    return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *out,
                           const ncclConfig_t *config)
{
    struct creation *creation = NULL;
    NEED(comm);
    NEED(out);
    TRY(creation_new(sizeof(struct split), run_split, config, comm, 0, &creation));
    struct split *split = (struct split *)creation;
    bool takes_part = color != NCCL_SPLIT_NOCOLOR;
    split->color = takes_part ? color & INT_MAX : COVEY_NO_COLOR;
    split->key = key;
    creation->hash = next_hash(comm, color);
    *out = NULL;
    return creation_start(creation, takes_part ? out : NULL);
}

/* ---- Shrink ---- */

struct shrink {
    struct creation creation;
    int n_excluded, excluded[];
};

static ncclResult_t run_shrink(struct task *task)
{
    struct shrink *shrink = (struct shrink *)task;
    struct nccl_comm *parent = task->comm;
    covey_config config = creation_config(&shrink->creation);
    covey_comm *from = parent->spare ? parent->spare : parent->core, *core = NULL;
    if (covey_size(from) != parent->size)
        return FAIL(ncclInvalidUsage,
                    "the communicator was split after it lost a rank; shrink a child");
    covey_status status =
        covey_comm_shrink(from, shrink->excluded, shrink->n_excluded, &config, &core);
    TRY(error_from(status));
    creation_install(&shrink->creation, core);
    return ncclSuccess;
}

static ncclResult_t check_excluded(ncclComm_t comm, const int *excluded, int n_excluded)
{
    int rank = 0, size = 0;
    TRY(ncclCommUserRank(comm, &rank));
    TRY(ncclCommCount(comm, &size));
    if (n_excluded < 0 || (n_excluded && !excluded))
        return FAIL(ncclInvalidArgument, "there is no list of %d ranks to exclude", n_excluded);
    for (int i = 0; i < n_excluded; i++)
        if (excluded[i] < 0 || excluded[i] >= size || excluded[i] == rank)
            return FAIL(ncclInvalidArgument,
                        "rank %d of %d cannot exclude rank %d; only those who stay shrink", rank,
                        size, excluded[i]);
    return ncclSuccess;
}

ncclResult_t ncclCommShrink(ncclComm_t comm, const int *excluded, int n_excluded, ncclComm_t *out,
                            const ncclConfig_t *config, int flags)
{
    struct creation *creation = NULL;
    NEED(out);
    TRY(check_excluded(comm, excluded, n_excluded));
    if (flags & ~NCCL_SHRINK_ABORT)
        return FAIL(ncclInvalidArgument,
                    "the flags are %d; give NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT", flags);
    size_t bytes = (size_t)n_excluded * sizeof *excluded;
    TRY(creation_new(sizeof(struct shrink) + bytes, run_shrink, config, comm, 0, &creation));
    struct shrink *shrink = (struct shrink *)creation;
    shrink->n_excluded = n_excluded;
    if (bytes)
        memcpy(shrink->excluded, excluded, bytes);
    creation->hash = next_hash(comm, NCCL_SPLIT_NOCOLOR);
    if (flags)
        comm_revoke(comm);
    return creation_start(creation, out);
}

/* ---- Grow ---- */

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *out)
{
    NEED(out);
    TRY(comm_lock(comm, NEED_READY));
    comm_unlock(comm);
    return error_from(covey_id_make((covey_id *)out));
}

/* Any member may hold the id, and the others have zeroes in its place. */
static ncclResult_t run_grow(struct task *task)
{
    static const ncclUniqueId none;
    struct creation *c = (struct creation *)task;
    covey_config config = creation_config(c);
    covey_comm *parent = task->comm->core, *core = NULL;
    TRY(error_from(
        covey_allreduce(parent, &c->id, &c->id, sizeof c->id, COVEY_UINT8, COVEY_OR, NULL)));
    if (memcmp(&c->id, &none, sizeof none) == 0)
        return FAIL(ncclInvalidArgument,
                    "no member passed the id of ncclCommGetUniqueId to the grow");
    TRY(error_from(covey_comm_grow(parent, (const covey_id *)&c->id, c->size - covey_size(parent),
                                   &config, &core)));
    c->hash = hash_bytes(1, &c->id, sizeof c->id);
    creation_install(c, core);
    return ncclSuccess;
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId *id, int rank,
                          ncclComm_t *out, const ncclConfig_t *config)
{
    struct creation *creation = NULL;
    int members = 0;
    NEED(out);
    if (!comm)
        return ncclCommInitRankScalable(out, size, rank, 1, id, config);
    TRY(ncclCommCount(comm, &members));
    if (rank != -1)
        return FAIL(ncclInvalidArgument, "a member keeps its rank in a grow, and passes -1, not %d",
                    rank);
    if (size <= members)
        return FAIL(ncclInvalidArgument, "a communicator of %d ranks cannot grow to %d", members,
                    size);
    TRY(creation_new(sizeof *creation, run_grow, config, comm, 0, &creation));
    creation->size = size;
    if (id)
        creation->id = *id;
    return creation_start(creation, out);
}
