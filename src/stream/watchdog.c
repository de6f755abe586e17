#include "stream/watchdog.h"

#include "stream/meeting.h"

static const struct suspense *suspense_of(const struct stall *stall)
{
    return CONTAINER(stall, struct suspense, stall);
}

static void forget(struct suspense *suspense)
{
    if (suspense->stall.shown)
        blame_withdraw(suspense->seat->engine->member, HOLDUP_COLLECTIVES);
    suspense->stall.shown = false;
}

static void look(struct suspense *suspense, const struct suspense *seen, int64_t now)
{
    if (suspense->number != seen->number) {
        forget(suspense);
        *suspense = *seen;
        suspense->stall.signature = &suspense->signature;
        suspense->stall.warn_after = seen->seat->engine->warn_after;
        suspense->stall.peer = -1;
    }
    watch_collective(seen->seat->engine->member, &suspense->stall, now);
}

/* ---- Operations on a stream ---- */

static union phase phase_of(const struct seat *seat, int rank)
{
    return (union phase){.whole = SHARED_LOAD(seat->commons->stations[rank].beacon.phase.whole)};
}

/* A replay bears the sequence number that it was captured with, so the streams' own count tells how
 * far each has come. */
static enum standing stream_standing(const struct stall *stall, int rank)
{
    const struct suspense *suspense = suspense_of(stall);
    union phase theirs = phase_of(suspense->seat, rank), mine = {.whole = suspense->number};
    int32_t lead = (int32_t)(theirs.part.finished - mine.part.finished);
    if (lead == 0)
        return theirs.part.inside ? STANDING_INSIDE : STANDING_BEFORE;
    return lead > 0 ? STANDING_PAST : STANDING_BEFORE;
}

/* False unless the rank's stream is inside one operation throughout. One that drains has stopped
 * counting, so its operations line up with nobody's. */
static bool read_beacon(const struct seat *seat, int rank, struct suspense *out)
{
    const struct beacon *beacon = &seat->commons->stations[rank].beacon;
    union phase phase = phase_of(seat, rank);
    uint64_t words[SIGNATURE_WORDS];
    for (size_t i = 0; i < LENGTH(words); i++)
        words[i] = SHARED_LOAD(beacon->signature[i]);
    *out = (struct suspense){
        .stall = {.timeout = SHARED_LOAD(beacon->timeout), .standing = stream_standing},
        .seat = seat,
        .number = phase.whole};
    memcpy(&out->signature, words, sizeof words);
    return phase.part.inside && phase_of(seat, rank).whole == phase.whole &&
           !SHARED_LOAD(beacon->stopped);
}

/* A call that only sent has ended even if nobody took its data, and the next waits for its slots.
 */
static void compare_last_calls(struct seat *seat)
{
    struct trace *trace = seat->trace;
    uint64_t last = SHARED_LOAD(seat_station(seat)->beacon.outcome.ended);
    struct signature mine, theirs;
    if (!last || !history_find(&trace->mine->history, last, &mine))
        return;
    for (int rank = 0; rank < trace->size; rank++)
        if (history_find(&trace->records[rank].history, last, &theirs) &&
            !signature_equal(&mine, &theirs))
            trace_mismatch(trace, &mine, rank, &theirs);
}

static void watch_stream(struct seat *seat, int64_t now)
{
    struct suspense mine, theirs;
    if (!read_beacon(seat, seat->trace->rank, &mine)) {
        forget(&seat->watchdog.stream);
        return;
    }
    compare_last_calls(seat);
    for (int rank = 0; rank < seat->trace->size; rank++)
        if (read_beacon(seat, rank, &theirs) && theirs.number == mine.number &&
            !signature_equal(&mine.signature, &theirs.signature))
            trace_mismatch(seat->trace, &mine.signature, rank, &theirs.signature);
    look(&seat->watchdog.stream, &mine, now);
}

static void hear_complaint(struct seat *seat)
{
    const struct beacon *beacon = &seat_station(seat)->beacon;
    enum complaint complaint = SHARED_LOAD(beacon->complaint);
    if (complaint == COMPLAINT_NONE)
        return;
    struct signature mine, theirs;
    memcpy(&mine, beacon->mine, sizeof mine);
    memcpy(&theirs, beacon->theirs, sizeof theirs);
    if (complaint == COMPLAINT_MISMATCH) {
        trace_mismatch(seat->trace, &mine, beacon->accused, &theirs);
        return;
    }
    if (complaint == COMPLAINT_OTHER_WINDOW) {
        windowed_fail_other(seat->trace, &mine, beacon->accused);
        return;
    }
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    signature_describe(&text, &mine);
    text_add(&text, " timed out on the GPU while the process of rank %d stood still",
             seat->trace->rank);
    trace_fail(seat->trace, COVEY_ERR_TIMEOUT, cause);
}

/* ---- Meetings ---- */

/* Nobody is past a meeting that has not taken place. */
static enum standing meeting_standing(const struct stall *stall, int rank)
{
    const struct history *history = &suspense_of(stall)->seat->trace->records[rank].history;
    return history->entered >= stall->signature->sequence ? STANDING_INSIDE : STANDING_BEFORE;
}

/* Whoever has the lock may be held up in the driver. */
static void watch_meeting(struct seat *seat, int64_t now)
{
    if (seat->path != PATH_MEET || pthread_mutex_trylock(&seat->crew->lock) != 0)
        return;
    const struct call *call = meeting_next_call(seat->crew, seat->trace->rank);
    if (call)
        look(&seat->watchdog.meeting,
             &(struct suspense){.stall = {.timeout = call->timeout, .standing = meeting_standing},
                                .signature = call->signature,
                                .seat = seat,
                                .number = call->signature.sequence},
             now);
    else
        forget(&seat->watchdog.meeting);
    pthread_mutex_unlock(&seat->crew->lock);
}

/* ---- Draining ---- */

/* A kernel that was under way may undo a flag, so this is done again and again. */
static void release_stream(struct seat *seat)
{
    struct station *station = seat_station(seat);
    SHARED_STORE(station->beacon.stopped, 1);
    for (int box = 0; seat->path == PATH_TURNS && box < 2 * seat->trace->size; box++) {
        SHARED_STORE(station->rack.boxes[box].full, 1);
        SHARED_STORE(station->rack.lent[box], 0);
    }
}

static enum pace keep_watch(struct task *task, int64_t now)
{
    struct seat *seat = CONTAINER(task, struct seat, watchdog.task);
    bool dismissed = seat->watchdog.dismissed;
    if (engine_status(seat->engine) == COVEY_OK) {
        hear_complaint(seat);
        watch_stream(seat, now);
        watch_meeting(seat, now);
    }
    bool is_busy = laps_collect(seat);
    if (engine_status(seat->engine) != COVEY_OK)
        release_stream(seat);
    if (!dismissed)
        return is_busy ? PACE_WAITING : PACE_RESTING;
    seat->watchdog.gone = true;
    return PACE_DONE;
}

void watchdog_stop_if_failed(struct seat *seat)
{
    if (seat->commons && engine_status(seat->engine) != COVEY_OK)
        SHARED_STORE(seat_station(seat)->beacon.stopped, 1);
}

void watchdog_start(struct watchdog *watchdog)
{
    watchdog->task.poll = keep_watch;
    poller_add(WATCHER, &watchdog->task);
}

bool watchdog_dismiss(struct watchdog *watchdog)
{
    watchdog->dismissed = true;
    poller_wake(WATCHER);
    return watchdog->gone;
}
