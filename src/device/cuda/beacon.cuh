/* What a kernel tells its host of an operation: that it is in it, gives up, or has ended it. */
#ifndef DEVICE_CUDA_BEACON_CUH
#define DEVICE_CUDA_BEACON_CUH

#include "covey_device.cuh"
#include "device/cuda/combine.cuh"
#include "device/cuda/order.cuh"

using covey_detail::HOSTS_GRACE;

/* `P` is a script or a snippet. */
template <class P> INLINE void describe(const P &p)
{
    EACH (i, SIGNATURE_WORDS)
        poke(&p.beacon->signature[i], p.signature[i]);
    poke(&p.beacon->timeout, p.timeout);
}

INLINE void announce(const script &p)
{
    describe(p);
    release(&p.beacon->phase.part.inside, 1);
}

/* Holds the stream until the host has failed the communicator, so that the status is set before
 * any later work runs. */
template <class P>
static __device__ __noinline__ void complain(const P &p, complaint what, int peer, uint64_t count,
                                             const uint64_t *theirs)
{
    beacon *b = p.beacon;
    if (count_in(&p.tally->complaints) == 0) {
        b->accused = peer;
        EACH (i, SIGNATURE_WORDS) {
            b->mine[i] = i == SIGNATURE_COUNT_WORD ? count : p.signature[i];
            b->theirs[i] = theirs ? peek(&theirs[i]) : 0;
        }
        release(&b->complaint, what);
    }
    for (int64_t start = nanoseconds(); !acquire(&b->stopped);)
        if (nanoseconds() - start > HOSTS_GRACE)
            release(&b->stopped, 1);
}

template <class P> INLINE void note_lap(const P &p, uint32_t turn, int64_t began)
{
    lap *to = &p.beacon->laps[turn % LAPS];
    lap made = {{p.signature[0], p.signature[1], p.signature[2]}, began, nanoseconds(), 0};
    EACH (i, SIGNATURE_WORDS)
        poke(&to->signature[i], made.signature[i]);
    poke(&to->began, made.began);
    poke(&to->ended, made.ended);
    poke(&to->seal, lap_seal(&made, turn, !p.outcome));
}

/* A broken operation does not count as finished, since peers may still need it. */
template <class P> INLINE void count_out(const P &p, uint32_t finished, int64_t began, bool broken)
{
    p.tally->finished = finished += !broken;
    if (!broken)
        note_lap(p, finished, began);
    poke(&p.beacon->phase.whole, (uint64_t)finished << 32);
    if (p.outcome && !broken)
        poke(&p.outcome->succeeded, p.signature[0]);
}

template <class P> INLINE void finish(const P &p, bool broken)
{
    count_out(p, p.tally->finished, peek(&p.tally->began), broken);
    if (p.outcome)
        release(&p.outcome->ended, p.signature[0]);
}

#endif
