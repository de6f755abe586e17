/* The kernel that runs one small round, with the same flags as a script's and far less code. */
#ifndef DEVICE_CUDA_SNIPPET_CUH
#define DEVICE_CUDA_SNIPPET_CUH

#include "device/cuda/beacon.cuh"

/* Unrolled, a loop would have more code to fetch. */
#define EACH_ROLLED(i, first, end, step) \
    _Pragma("unroll 1") for (int i = (first); i < (end); i += (step))

INLINE void copy_words(void *to, const void *from, int words, worker me)
{
    EACH_ROLLED (i, me.index, words, me.total)
        ((uint32_t *)to)[i] = ((const uint32_t *)from)[i];
}

/* Counts through the signatures of all boxes that were waited for. */
INLINE bool word_matches(const snippet &p, int i)
{
    const box *b = p.links[i / SIGNATURE_WORDS].box;
    return peek(&b->signature[i % SIGNATURE_WORDS]) == p.signature[i % SIGNATURE_WORDS];
}

INLINE void snippet_bind(const snippet &p, work &w, char *result)
{
    EACH_IN_BLOCK (i, 0, p.k + 1) {
        w.operands[i] = i < p.k ? p.operands[i] : result;
        w.traits[i] = 0;
    }
    if (threadIdx.x == 0) {
        w.count = p.count;
        w.k = p.k;
        w.m = 1;
        w.op = p.op;
        w.divisor = p.divisor;
    }
    __syncthreads();
}

static __device__ __noinline__ void snippet_give_up(const snippet &p)
{
    for (int i = 0; i < SIGNATURE_WORDS * p.waits; i++) {
        const snippet_link &link = p.links[i / SIGNATURE_WORDS];
        if (!word_matches(p, i) && !acquire(&p.beacon->stopped))
            complain(p, COMPLAINT_MISMATCH, link.peer, p.signature[SIGNATURE_COUNT_WORD],
                     link.box->signature);
    }
    poke(&p.tally->broken, 1U);
    if (p.last)
        finish(p, true);
}

/* What give_back, send, announce and finish do, around one fence. */
INLINE void snippet_close(const snippet &p, uint32_t finished, int64_t began)
{
    EACH_ROLLED (i, 0, p.waits, 1)
        poke(&p.links[i].box->full, 0U);
    EACH_ROLLED (i, p.waits, p.n_links, 1) {
        poke(p.links[i].lent, 1U);
        EACH (word, SIGNATURE_WORDS)
            poke(&p.links[i].box->signature[word], p.signature[word]);
        poke(&p.links[i].box->slot, 0U);
    }
    if (p.announces)
        describe(p);
    if (p.last)
        count_out(p, finished, began, false);
    else
        poke(&p.tally->began, began);
    fence_releases();
    EACH_ROLLED (i, 0, p.waits, 1)
        release_fenced(p.links[i].lent, 0U);
    EACH_ROLLED (i, p.waits, p.n_links, 1)
        release_fenced(&p.links[i].box->full, 1U);
    if (p.announces)
        release_fenced(&p.beacon->phase.part.inside, 1U);
    if (p.last && p.outcome)
        release_fenced(&p.outcome->ended, p.signature[0]);
}

/* A short round takes as long as the trips to memory that follow each other, those for code
 * included. So the first warp reads the boxes and the second `stopped`, while the last ones combine
 * into shared memory. The result leaves it only if all is well. */
extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, SCRIPT_RESIDENT_BLOCKS)
    covey_snippet(const __grid_constant__ snippet p)
{
    __shared__ work w;
    __shared__ pack<char, SNIPPET_BYTES> result;
    worker me = {blockDim.x - 1 - threadIdx.x, blockDim.x};
    bool is_clerk = threadIdx.x == (blockDim.x > 32 ? 32 : 0), good = true;
    uint32_t finished = 0;
    int64_t began = 0;
    if (p.reduces)
        snippet_bind(p, w, result.at);
    if (is_clerk) {
        began = p.first ? nanoseconds() : peek(&p.tally->began);
        finished = peek(&p.tally->finished);
        good = !(peek(&p.beacon->stopped) | peek(&p.tally->broken));
    }
    EACH_ROLLED (i, threadIdx.x, SIGNATURE_WORDS * p.waits, blockDim.x)
        good = good && word_matches(p, i);
    if (good && me.index < p.words)
        p.reduces ? reduce(p.dtype, w, me) : copy_words(result.at, p.operands[0], p.words, me);
    good = __syncthreads_and(good);
    EACH_ROLLED (i, p.k, good ? p.k + p.m : 0, 1)
        copy_words(p.operands[i], result.at, p.words, me);
    __syncthreads();
    if (is_clerk)
        good ? snippet_close(p, finished, began) : snippet_give_up(p);
}

#endif
