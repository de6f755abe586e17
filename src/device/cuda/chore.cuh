/* The kernel behind the host's one-sided calls: covey_device.cuh, and what only those calls do. */
#ifndef DEVICE_CUDA_CHORE_CUH
#define DEVICE_CUDA_CHORE_CUH

#include "device/chore.h"
#include "device/script.h"

namespace covey_detail
{

COVEY_DEVICE_FN bureau *bureau_of(window w)
{
    return (bureau *)w->desk;
}

/* Tells the host of a peer, and holds the stream until it has set the status. */
COVEY_DEVICE_FN void accuse(window w, unsigned *complaint, int peer)
{
    fence(); /* the host reads the details once it sees the complaint */
    poke(complaint, 1U + peer);
    for (vigil v = {nanoseconds(), 0, 0, ~0UL}; !is_due(v) || !look_around(w, v, 0);)
        continue;
}

/* A write to a part that has been freed is dropped, and a read fails the communicator. */
COVEY_DEVICE_FN covey_status check_open(window w, int peer, bool reads)
{
    const covey_device_panel *panel = w->parts[peer].panel;
    if (!panel || !peek(&panel->closed))
        return COVEY_OK;
    if (reads)
        accuse(w, &bureau_of(w)->closed_peer, peer);
    return COVEY_ERR_STALE;
}

/* The part of `bytes` that falls to one of `blocks`. */
struct portion {
    covey_u64 first, bytes;
};

COVEY_DEVICE_FN portion portion_of(covey_u64 bytes, unsigned block, unsigned blocks)
{
    covey_u64 share = ((bytes + blocks - 1) / blocks + 511) / 512 * 512;
    covey_u64 first = share * block < bytes ? share * block : bytes;
    return {first, share < bytes - first ? share : bytes - first};
}

/* A rank that has failed may have put garbage, so it sends no signal. */
COVEY_DEVICE_FN void chore_move(const chore &c)
{
    window w = &c.window;
    bool is_open = c.signal >= COVEY_SIGNALS; /* a barrier's round may outlast the peer's */
    if (!is_open && once<COVEY_BLOCK>([&] { return check_open(w, c.peer, c.verb == CHORE_GET); }))
        return;
    int signal = c.signal >= 0 && !once<COVEY_BLOCK>([&] { return status_of(w); }) ? c.signal : -1;
    portion mine = portion_of(c.amount, blockIdx.x, gridDim.x);
    covey_status status =
        move<COVEY_BLOCK>(w, c.verb == CHORE_PUT ? COVEY_LETTER_PUT : COVEY_LETTER_GET,
                          c.buffer + mine.first, mine.bytes, c.peer, c.offset + mine.first, signal);
    if (status == COVEY_OK && threadIdx.x == 0 && !w->parts[c.peer].panel)
        see_off(w);
}

COVEY_DEVICE_FN void chore_add(const chore &c)
{
    if (check_open(&c.window, c.peer, c.buffer != nullptr) == COVEY_OK &&
        atomic_add(&c.window, c.amount, c.peer, c.offset, (covey_u64 *)c.buffer) == COVEY_OK &&
        !c.window.parts[c.peer].panel)
        see_off(&c.window);
}

/* An open gate is always safe, since a wait follows it. So only a sole sleeper closes it, and only
 * if a signal is what it waits for. */
COVEY_DEVICE_FN void chore_sleep(const chore &c, covey_device_counter *counter)
{
    covey_device_notice *notice = &c.window.desk->notices[c.signal];
    covey_u64 threshold = c.amount + (c.how == COVEY_GT);
    if (fetch_add(&counter->sleepers, 1)) {
        poke(&notice->gate, 0U);
        return;
    }
    if ((c.how != COVEY_EQ && c.how < COVEY_GT) || peek(&counter->value) >= threshold ||
        status_of(&c.window))
        return;
    describe(notice, c.how, c.amount, nanoseconds(), c.window.timeout);
    poke(&notice->gate, 1U);
    fence(); /* whoever opens the gate for this threshold does so later */
    poke(&counter->threshold, threshold);
    if (fetch_add(&counter->value, 0) >= threshold || fetch_add(&counter->sleepers, 0) > 1)
        poke(&notice->gate, 0U);
    poke(&c.window.desk->noticed, 1U);
}

/* After a counter has been taken. Only a barrier's round has a seal. */
COVEY_DEVICE_FN covey_status check_seal(const chore &c, int signal)
{
    window w = &c.window;
    covey_u64 *seal = &own_panel(w)->counters[signal].seal;
    if (signal < COVEY_SIGNALS || !c.offset)
        return COVEY_OK;
    if (peek(seal) == c.offset) {
        poke<covey_u64>(seal, 0);
        return COVEY_OK;
    }
    int behind = (w->rank + w->ranks - (1 << (signal - COVEY_SIGNALS))) % w->ranks;
    accuse(w, &bureau_of(w)->odd_peer, behind);
    return COVEY_ERR_MISMATCH;
}

COVEY_DEVICE_FN void chore_count(const chore &c)
{
    covey_device_counter *counter = &own_panel(&c.window)->counters[c.signal];
    if (c.verb == CHORE_WAKE)
        add(&counter->sleepers, ~0UL);
    if (c.verb == CHORE_SLEEP) {
        chore_sleep(c, counter);
        return;
    }
    bool has_come = c.verb == CHORE_TRY
                        ? attempt(&counter->value, c.how, c.amount)
                        : await(&c.window, c.signal, c.how, c.amount, 0) == COVEY_OK;
    if (has_come)
        check_seal(c, c.signal);
    if (c.verb == CHORE_TRY)
        poke<unsigned>(&bureau_of(&c.window)->receipt, has_come ? RECEIPT_DONE : RECEIPT_NOT_YET);
}

/* Gives how many rows come before the peer's in `send`, or fails for a count that is too large. */
COVEY_DEVICE_FN covey_u64 rows_before(const chore &c, int peer)
{
    const dispatch &d = c.dispatch;
    bureau *b = bureau_of(&c.window);
    covey_u64 before = 0;
    for (int rank = 0; rank < c.window.ranks; rank++) {
        covey_u64 rows = d.send_counts[rank];
        if (rows > d.capacity) {
            poke(&b->rows, rows);
            poke(&b->capacity, d.capacity);
            accuse(&c.window, &b->flooded_peer, rank);
            return ~0UL;
        }
        before += rank < peer ? rows : 0;
    }
    return before;
}

/* Each peer has the same number of blocks. If the barrier has failed, it may not be in the call. */
COVEY_DEVICE_FN void chore_deal(const chore &c)
{
    window w = &c.window;
    const dispatch &d = c.dispatch;
    team<COVEY_BLOCK> all;
    int peer = (w->rank + blockIdx.x) % w->ranks;
    bool may_write = all.me == 0 && !status_of(w) && !check_open(w, peer, false);
    covey_u64 before = all.share(may_write ? rows_before(c, peer) : ~0UL);
    if (before == ~0UL)
        return;
    covey_u64 rows = d.send_counts[peer], note = rows | d.seal << NOTE_COUNT_BITS;
    portion mine = portion_of(rows * d.row_bytes, blockIdx.x / w->ranks, gridDim.x / w->ranks);
    move<COVEY_BLOCK>(w, COVEY_LETTER_PUT, (char *)d.send + before * d.row_bytes + mine.first,
                      mine.bytes, peer,
                      d.rows_offset + w->rank * d.capacity * d.row_bytes + mine.first, -1);
    if (all.me == 0 && blockIdx.x < (unsigned)w->ranks)
        move<COVEY_THREAD>(w, COVEY_LETTER_PUT, (char *)&note, sizeof note, peer,
                           d.notes_offset + w->rank * sizeof note, -1);
}

/* After a failure the counts still stay within the capacity. */
COVEY_DEVICE_FN void chore_reckon(const chore &c)
{
    window w = &c.window;
    covey_u64 *notes = (covey_u64 *)(w->parts[w->rank].base + c.dispatch.notes_offset);
    for (int rank = threadIdx.x; rank < w->ranks; rank += blockDim.x) {
        covey_u64 rows = peek(&notes[rank]) ^ (c.dispatch.seal << NOTE_COUNT_BITS);
        notes[rank] = rows <= c.dispatch.capacity ? rows : 0;
        if (rows > c.dispatch.capacity)
            accuse(w, &bureau_of(w)->odd_peer, rank);
    }
}

COVEY_DEVICE_FN void chore_run(const chore &c)
{
    if (c.verb == CHORE_PUT || c.verb == CHORE_GET)
        chore_move(c);
    else if (c.verb == CHORE_SERVE)
        serve<COVEY_BLOCK>(&c.window);
    else if (c.verb == CHORE_DEAL)
        chore_deal(c);
    else if (c.verb == CHORE_RECKON)
        chore_reckon(c);
    else if (threadIdx.x != 0)
        return;
    else if (c.verb == CHORE_ADD)
        chore_add(c);
    else if (c.verb == CHORE_FLUSH)
        flush(&c.window, c.peer);
    else if (c.verb != CHORE_BARRIER)
        chore_count(c);
    else if (status_of(&c.window) == COVEY_OK)
        barrier(&c.window, 0, c.offset, [&](int signal) { return check_seal(c, signal); });
}

} // namespace covey_detail

extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, SCRIPT_RESIDENT_BLOCKS)
    covey_chore(const __grid_constant__ chore c)
{
    covey_detail::chore_run(c);
}

#endif
