/* Notes a run's call in the history, for peers, and in the recorder, for people. A small call is
 * timed only once it has waited. */
#ifndef EXEC_RUN_LOG_H
#define EXEC_RUN_LOG_H

#include "exec/run.h"

static ALWAYS_INLINE void run_enter(struct run *run, uint8_t meter, size_t bytes)
{
    const struct call *call = run->call;
    history_enter(&run->trace->mine->history, &call->signature);
    run->meter = meter;
    run->bytes = bytes;
    run->is_timed = bytes > BRIEF_BYTES;
    if (UNLIKELY(run->was_queued)) {
        run->is_timed |= !ring_is_in_burst(&run->recorder->rings[RING_COLLECTIVES]);
        flight_start(run->flight, meter, run->is_timed);
        return;
    }
    union flight_state state = flight_state_of(STAGE_RUNNING, 0, meter, -1, call->origin);
    run->flight = recorder_open(run->recorder, RING_COLLECTIVES, ALONE,
                                (struct takeoff){&call->signature, bytes, state});
}

static inline void run_enter_as(struct run *run, const char *algorithm)
{
    run_enter(run, recorder_meter(run->recorder, run->call->signature.kind, algorithm, run->link),
              call_bytes(run->call, run->trace->size));
}

static ALWAYS_INLINE void run_begin_timing(struct run *run)
{
    if (!run->is_timed)
        recorder_time_after_all(run->recorder, run->flight);
    run->is_timed = true;
}

/* The call waits, and is being looked at. */
static inline void run_note_wait(struct run *run, int peer, bool blocks, bool has_moved)
{
    run_begin_timing(run);
    flight_note_wait(run->flight, peer, blocks, has_moved);
}

static ALWAYS_INLINE covey_status run_finish(struct run *run)
{
    history_finish(&run->trace->mine->history, run->call->signature.sequence);
    recorder_close(run->recorder, run->flight, ALONE, run->meter, run->bytes,
                   run->is_timed && run->flight ? ticks_now() : 0);
    return COVEY_OK;
}

/* For the caller of run_start or run_advance. */
static inline void run_note_failure(struct run *run, covey_status status)
{
    recorder_fail(run->recorder, run->flight, run->meter, status);
}

#endif
