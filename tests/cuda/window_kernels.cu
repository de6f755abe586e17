#include "window_kernels.h"

/* The status is the same in all threads of the block. */
#define MUST(call)                      \
    if (covey_status status = (call)) { \
        review.status = status;         \
        return;                         \
    }

static __device__ __noinline__ covey_status barrier(const part &p)
{
    return covey_device_barrier<COVEY_BLOCK>(p.window, p.timeout_ms);
}

static __device__ void tick(review &review, bool holds)
{
    (__syncthreads_and(holds) ? review.right : review.wrong)++;
}

static __device__ uint64_t word_of(int rank, uint64_t round, unsigned i)
{
    return (((round * 64 + blockIdx.x) * 64 + rank) * SLOT_WORDS + i + 1) * 0x9e3779b97f4a7c15;
}

static __device__ size_t slot_of(uint64_t round)
{
    return (size_t)blockIdx.x * LANE_BYTES + round % LANE_SLOTS * SLOT_WORDS * sizeof(uint64_t);
}

/* The reading trails by half a ring, and a credit is for a quarter. */
static __device__ void play_rounds(const part &p, review &review)
{
    const covey_device_window *w = p.window;
    const int arrived = 2 * blockIdx.x, credit = arrived + 1, lag = LANE_SLOTS / 2, batch = lag / 2;
    const int next = (w->rank + 1) % w->ranks, previous = (w->rank + w->ranks - 1) % w->ranks;
    const char *mine = (const char *)covey_device_pointer(w, w->rank);
    __shared__ uint64_t words[SLOT_WORDS];
    for (uint64_t round = 0; round < p.count + lag; round++) {
        if (round < p.count) {
            unsigned n = 1 + round % (SLOT_WORDS - 1);
            if (round >= LANE_SLOTS && round % batch == 0)
                MUST(covey_device_take_signal<COVEY_BLOCK>(w, credit, 1, p.timeout_ms));
            for (unsigned i = threadIdx.x; i < n; i += blockDim.x)
                words[i] = word_of(w->rank, round, i);
            MUST(covey_device_put_signal<COVEY_BLOCK>(w, words, n * sizeof *words, next,
                                                      slot_of(round), arrived));
        }
        if (round < lag)
            continue;
        uint64_t due = round - lag;
        bool is_right = true;
        MUST(covey_device_wait_signal<COVEY_BLOCK>(w, arrived, COVEY_GT, due, p.timeout_ms));
        for (unsigned i = threadIdx.x; i < 1 + due % (SLOT_WORDS - 1); i += blockDim.x)
            is_right &= ((const uint64_t *)(mine + slot_of(due)))[i] == word_of(previous, due, i);
        tick(review, is_right);
        if ((due + 1) % batch == 0)
            MUST(covey_device_signal<COVEY_BLOCK>(w, previous, credit));
    }
}

/* `bytes` of a rank's pattern from `start` on, with 32 guards after them, and some before. */
static __device__ char byte_of(int rank, unsigned i, unsigned start, unsigned bytes)
{
    return i - start < bytes ? (char)((i - start) % 251 + rank) : (char)0xff;
}

static __device__ void draw(char *to, int rank, unsigned start, unsigned bytes, bool is_blank)
{
    for (unsigned i = threadIdx.x; i < start + bytes + 32; i += blockDim.x)
        to[i] = byte_of(rank, i, start, is_blank ? 0 : bytes);
    __syncthreads();
}

static __device__ bool is_drawn(const char *from, int rank, unsigned start, unsigned bytes)
{
    bool is_right = true;
    __syncthreads();
    for (unsigned i = threadIdx.x; i < start + bytes + 32; i += blockDim.x)
        is_right &= from[i] == byte_of(rank, i, start, bytes);
    return is_right;
}

/* The scope is the one that has the block's last thread. */
template <covey_scope S>
static __device__ void transfer(const part &p, review &review, unsigned here, unsigned there,
                                unsigned bytes)
{
    const covey_device_window *w = p.window;
    const int next = (w->rank + 1) % w->ranks, previous = (w->rank + w->ranks - 1) % w->ranks;
    const unsigned span = S == COVEY_THREAD ? 1 : S == COVEY_WARP ? 32 : blockDim.x;
    const bool acts = threadIdx.x / span == (blockDim.x - 1) / span;
    char *mine = (char *)covey_device_pointer(w, w->rank);
    draw(mine, 0, there, bytes, true);
    draw(p.scratch, w->rank, here, bytes, false);
    MUST(barrier(p));
    bool is_right = !acts || !(covey_device_put<S>(w, p.scratch + here, bytes, next, there) ||
                               covey_device_signal<S>(w, next, 0) ||
                               covey_device_take_signal<S>(w, 0, 1, p.timeout_ms));
    is_right &= is_drawn(mine, previous, there, bytes);
    draw(p.scratch, 0, here, bytes, true);
    is_right &= !acts || !covey_device_get<S>(w, p.scratch + here, bytes, next, there);
    tick(review, is_drawn(p.scratch, w->rank, here, bytes) && is_right);
    MUST(barrier(p));
}

static __device__ void play_transfers(const part &p, review &review)
{
    const unsigned sizes[] = {0, 1, 15, 16, 47, 1000, 5003, 70001};
    for (unsigned i = 0; i < p.count && !review.status; i++) {
        unsigned there = i * 7 % 32, here = there + (i / 8 % 3 == 2 ? i % 13 : i / 8 % 3 * 4);
        transfer<COVEY_THREAD>(p, review, here, there, sizes[i % 8]);
        transfer<COVEY_WARP>(p, review, here, there, sizes[i % 8]);
        transfer<COVEY_BLOCK>(p, review, here, there, sizes[i % 8]);
    }
}

static __device__ void play_count(const part &p, review &review)
{
    const covey_device_window *w = p.window;
    int next = (w->rank + 1) % w->ranks;
    uint64_t before = 0, after = 0;
    bool is_right =
        threadIdx.x || !(covey_device_atomic_add(w, p.count, next, 0, &before) ||
                         covey_device_atomic_add(w, 0, next, 0) || covey_device_flush(w, next) ||
                         covey_device_get(w, &after, sizeof after, next, 0));
    tick(review, is_right && (threadIdx.x || after == before + p.count));
    MUST(barrier(p));
}

static __device__ void play_misuse(const part &p, review &review)
{
    const covey_device_window *w = p.window;
    uint64_t word = 1;
    const covey_status statuses[] = {
        covey_device_put(w, &word, 8, 0, w->bytes - 7),
        covey_device_put<COVEY_BLOCK>(w, &word, 8, 0, ~0UL - 3),
        covey_device_put(w, &word, 8, w->ranks, 0),
        covey_device_put_signal<COVEY_WARP>(w, &word, 8, 0, 0, COVEY_SIGNALS),
        covey_device_put_signal(w, &word, ~0UL, 0, 8, 0),
        covey_device_get(w, &word, 8, -1, 0),
        covey_device_signal(w, 0, -1),
        covey_device_atomic_add(w, 1, 0, 4),
        covey_device_read_signal(w, COVEY_SIGNALS, &word),
        covey_device_wait_signal(w, 0, (covey_compare)6, 0),
        covey_device_take_signal(w, -1, 0),
        covey_device_flush(w, w->ranks),
    };
    for (covey_status status : statuses)
        tick(review, status == COVEY_ERR_ARGUMENT && word == 1);
    tick(review, !covey_device_pointer(w, w->ranks) && !covey_device_status(w) &&
                     !covey_device_read_signal(w, 0, &word) && word == 0);
}

extern "C" __global__ void play(const part p)
{
    review review = {};
    if (p.role == ROLE_ROUNDS)
        play_rounds(p, review);
    else if (p.role == ROLE_TRANSFERS)
        play_transfers(p, review);
    else if (p.role == ROLE_COUNT)
        play_count(p, review);
    else if (p.role == ROLE_MISUSE)
        play_misuse(p, review);
    else
        review.status = covey_device_take_signal<COVEY_BLOCK>(p.window, 0, p.count, p.timeout_ms);
    if (threadIdx.x == 0)
        p.reviews[blockIdx.x] = review;
}
