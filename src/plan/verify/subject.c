#include "plan/verify/subject.h"

enum buffer_trait {
    PER_RANK = 1,  /* has a chunk for each rank, where others have the plan's shares */
    ROOT_ONLY = 2, /* other ranks do not use it */
};

/* The input's traits, then the output's. */
static const uint8_t buffers[CALL_KIND_END][2] = {
    [CALL_REDUCE] = {0, ROOT_ONLY},
    [CALL_BROADCAST] = {ROOT_ONLY, 0},
    [CALL_REDUCE_SCATTER] = {PER_RANK, 0},
    [CALL_REDUCE_SCATTERV] = {PER_RANK, 0},
    [CALL_ALLGATHER] = {0, PER_RANK},
    [CALL_ALLGATHERV] = {0, PER_RANK},
    [CALL_SPLIT] = {0, PER_RANK},
    [CALL_GROW] = {0, PER_RANK},
    [CALL_WINDOW] = {0, PER_RANK},
    [CALL_GATHER] = {0, PER_RANK | ROOT_ONLY},
    [CALL_GATHERV] = {0, PER_RANK | ROOT_ONLY},
    [CALL_SCATTER] = {PER_RANK | ROOT_ONLY, 0},
    [CALL_SCATTERV] = {PER_RANK | ROOT_ONLY, 0},
    [CALL_ALLTOALL] = {PER_RANK, PER_RANK},
    [CALL_ALLTOALLV] = {PER_RANK, PER_RANK},
};

static bool buffer_is(const struct subject *subject, enum region region, enum buffer_trait trait)
{
    return buffers[subject->shape.kind][region] & trait;
}

bool subject_uses(const struct subject *subject, int rank, enum region region)
{
    return rank == subject->shape.root || !buffer_is(subject, region, ROOT_ONLY);
}

uint32_t subject_chunks(const struct subject *subject, enum region region)
{
    if (buffer_is(subject, region, PER_RANK))
        return (uint32_t)subject->shape.topo->ranks;
    return subject->plans[0]->shares;
}

uint32_t subject_block(const struct subject *subject, int rank, struct operand chunk)
{
    bool deals = buffer_is(subject, REGION_INPUT, PER_RANK);
    bool gathers = buffer_is(subject, REGION_OUTPUT, PER_RANK);
    if (!deals && !gathers)
        return chunk.index;
    uint32_t from = chunk.region == REGION_INPUT ? (uint32_t)rank : chunk.index;
    uint32_t to = chunk.region == REGION_INPUT ? chunk.index : (uint32_t)rank;
    if (deals && gathers)
        return from * (uint32_t)subject->shape.topo->ranks + to;
    return deals ? to : from;
}

uint32_t subject_alias(const struct subject *subject, int rank, uint32_t input_chunk)
{
    bool deals = buffer_is(subject, REGION_INPUT, PER_RANK);
    if (!subject_uses(subject, rank, REGION_OUTPUT))
        return CHUNK_NONE;
    if (deals == buffer_is(subject, REGION_OUTPUT, PER_RANK))
        return input_chunk;
    if (deals)
        return input_chunk == (uint32_t)rank ? 0 : CHUNK_NONE;
    return (uint32_t)rank;
}

int subject_origin(const struct subject *subject, uint32_t output_chunk)
{
    return buffer_is(subject, REGION_OUTPUT, PER_RANK) ? (int)output_chunk : subject->shape.root;
}

uint32_t subject_slices(const struct subject *subject, uint32_t block, uint32_t most)
{
    return kind_is(subject->shape.kind, KIND_PAIRWISE) ? most - block % most : most;
}
