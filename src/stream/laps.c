#include <stdlib.h>

#include "stream/enqueue.h"

#define ON_GPU (CALL_ON_STREAM | CALL_IN_TURNS)

static uint8_t meter_of(struct seat *seat, const struct signature *signature)
{
    return recorder_meter(&seat->engine->recorder, signature->kind,
                          enqueue_algorithm(seat, signature), DUMP_LINK_GPU);
}

static struct flight *open_flight(struct seat *seat, const struct signature *signature,
                                  uint64_t bytes, unsigned flags, unsigned origin)
{
    union flight_state state =
        flight_state_of(STAGE_QUEUED, flags, meter_of(seat, signature), -1, origin);
    return recorder_open(&seat->engine->recorder,
                         flags & CALL_REPLAYED ? RING_REPLAYS : RING_COLLECTIVES, AMONG_OTHERS,
                         (struct takeoff){signature, bytes, state});
}

/* No more flights are open than the ring has, so the queue is as long as that. */
void laps_expect(struct seat *seat, const covey_request *request)
{
    const struct call *call = &request->call;
    size_t mask = seat->engine->recorder.mask;
    struct laps *laps = &seat->laps;
    pthread_mutex_lock(&laps->lock);
    if (mask && !laps->expected)
        laps->expected = calloc(mask + 1, sizeof(struct flight *));
    struct flight *flight =
        laps->expected ? open_flight(seat, &call->signature, call_bytes(call, seat->trace->size),
                                     ON_GPU, call->origin)
                       : NULL;
    if (flight)
        laps->expected[laps->end++ & mask] = flight;
    pthread_mutex_unlock(&laps->lock);
}

/* ---- Flights ---- */

/* They run in the order of issue. NULL if none is left. */
static struct flight *oldest_expected(const struct seat *seat)
{
    const struct laps *laps = &seat->laps;
    return laps->first < laps->end ? laps->expected[laps->first & seat->engine->recorder.mask]
                                   : NULL;
}

/* The same, out of the queue, unless it comes after that sequence number. */
static struct flight *take_expected(struct seat *seat, uint64_t sequence)
{
    struct flight *flight = oldest_expected(seat);
    if (!flight || FLIGHT_GET(flight->sequence) > sequence)
        return NULL;
    seat->laps.first++;
    return flight;
}

/* The uneven calls' tables are gone by now, so for those it is a bound, or 0. */
static uint64_t bytes_of(const struct seat *seat, const struct signature *signature)
{
    bool has_one_block = signature->kind == CALL_ALLREDUCE || signature->kind == CALL_REDUCE ||
                         signature->kind == CALL_BROADCAST;
    return signature_bytes(signature) * (uint64_t)(has_one_block ? 1 : seat->trace->size);
}

static struct flight *open_replay(struct seat *seat, struct signature signature, uint64_t turn)
{
    signature.sequence = turn;
    return open_flight(seat, &signature, bytes_of(seat, &signature), ON_GPU | CALL_REPLAYED,
                       NO_ORIGIN);
}

static void land(struct seat *seat, struct flight *flight, uint64_t ended)
{
    recorder_close(&seat->engine->recorder, flight, AMONG_OTHERS, flight_state(flight).meter,
                   FLIGHT_GET(flight->bytes), ended);
}

/* Those whose laps were overwritten before anybody looked. */
static void land_up_to(struct seat *seat, uint64_t sequence)
{
    for (struct flight *flight; (flight = take_expected(seat, sequence));)
        land(seat, flight, 0);
}

/* ---- Laps ---- */

/* The clocks differ by an unknown lead, and drift. A lap has ended by now and began after it was
 * issued, and the lead is kept within those bounds. */
static void learn_lead(struct laps *laps, const struct lap *lap, const struct sync *sync,
                       const struct flight *issued)
{
    int64_t most = sync->wall - lap->ended;
    int64_t least = issued ? ticks_to_wall(sync, FLIGHT_GET(issued->issued)) - lap->began : most;
    if (!laps->knows_lead || (issued && laps->lead < least))
        laps->lead = least;
    laps->lead = clock_earlier(laps->lead, most);
    laps->knows_lead = true;
}

static struct flight *flight_of(struct seat *seat, const struct signature *signature,
                                bool is_replay)
{
    struct laps *laps = &seat->laps;
    if (is_replay) {
        struct flight *seen = laps->replay;
        laps->replay = NULL;
        return seen ? seen : open_replay(seat, *signature, laps->turns + 1);
    }
    land_up_to(seat, signature->sequence - 1);
    return take_expected(seat, signature->sequence);
}

static void take_lap(struct seat *seat, const struct lap *lap, bool is_replay,
                     const struct sync *sync)
{
    struct laps *laps = &seat->laps;
    struct signature signature;
    memcpy(&signature, lap->signature, sizeof signature);
    struct flight *flight = flight_of(seat, &signature, is_replay);
    if (!flight) {
        recorder_close(&seat->engine->recorder, NULL, AMONG_OTHERS, meter_of(seat, &signature),
                       bytes_of(seat, &signature), 0);
        return;
    }
    learn_lead(laps, lap, sync, is_replay ? NULL : flight);
    uint64_t began = ticks_from_wall(sync, lap->began + laps->lead);
    if (is_replay)
        FLIGHT_SET(flight->issued, began);
    FLIGHT_SET(flight->started, began);
    land(seat, flight, ticks_from_wall(sync, lap->ended + laps->lead));
}

static struct lap read_lap(const struct lap *shared)
{
    struct lap lap = {.began = SHARED_LOAD(shared->began),
                      .ended = SHARED_LOAD(shared->ended),
                      .seal = SHARED_LOAD(shared->seal)};
    for (size_t i = 0; i < SIGNATURE_WORDS; i++)
        lap.signature[i] = SHARED_LOAD(shared->signature[i]);
    return lap;
}

/* False if the last laps are still on the bus. */
static bool take_laps(struct seat *seat, uint32_t finished)
{
    struct laps *laps = &seat->laps;
    if (finished == (uint32_t)laps->turns)
        return true;
    struct sync sync = ticks_sync();
    for (uint32_t behind; (behind = finished - (uint32_t)laps->turns); laps->turns++) {
        uint32_t turn = (uint32_t)laps->turns + 1;
        struct lap lap = read_lap(&seat_station(seat)->beacon.laps[turn % LAPS]);
        bool is_replay = lap.seal == lap_seal(&lap, turn, true);
        if (is_replay || lap.seal == lap_seal(&lap, turn, false))
            take_lap(seat, &lap, is_replay, &sync);
        else if (behind < LAPS / 2)
            return false;
        if (laps->replay && laps->replay_turn == laps->turns + 1) {
            land(seat, laps->replay, 0);
            laps->replay = NULL;
        }
    }
    return true;
}

/* ---- What is under way ---- */

static void note_wait(struct seat *seat, union phase phase)
{
    const struct beacon *beacon = &seat_station(seat)->beacon;
    struct laps *laps = &seat->laps;
    struct signature signature = {SHARED_LOAD(beacon->signature[0]),
                                  SHARED_LOAD(beacon->signature[1]),
                                  .manner = SHARED_LOAD(beacon->signature[2])};
    if (laps->replay || SHARED_LOAD(beacon->phase.whole) != phase.whole)
        return;
    struct flight *flight = oldest_expected(seat);
    if (!flight || FLIGHT_GET(flight->sequence) != signature.sequence) {
        if (!seat->has_graphs)
            return;
        laps->replay_turn = laps->turns + 1;
        flight = laps->replay = open_replay(seat, signature, laps->replay_turn);
    }
    if (flight && flight_state(flight).stage == STAGE_QUEUED)
        flight_start(flight, flight_state(flight).meter, true);
}

static void fail_all(struct seat *seat, covey_status status)
{
    struct flight *flight = seat->laps.replay;
    seat->laps.replay = NULL;
    for (; flight || (flight = take_expected(seat, UINT64_MAX)); flight = NULL)
        recorder_fail(&seat->engine->recorder, flight, flight_state(flight).meter, status);
}

bool laps_collect(struct seat *seat)
{
    const struct beacon *beacon = &seat_station(seat)->beacon;
    struct laps *laps = &seat->laps;
    if (!seat->engine->recorder.mask)
        return false;
    pthread_mutex_lock(&laps->lock);
    covey_status status = engine_status(seat->engine);
    uint64_t before = laps->turns, succeeded = SHARED_LOAD(beacon->outcome.succeeded);
    union phase phase = {.whole = SHARED_LOAD(beacon->phase.whole)};
    if (take_laps(seat, phase.part.finished)) {
        if (laps->turns - before >= LAPS / 2)
            land_up_to(seat, succeeded);
        if (phase.part.inside && !SHARED_LOAD(beacon->stopped))
            note_wait(seat, phase);
        if (status != COVEY_OK)
            fail_all(seat, status);
    }
    bool is_busy = laps->turns - before > LAPS / 64;
    FLIGHT_SET(seat->engine->recorder.turns, laps->turns);
    pthread_mutex_unlock(&laps->lock);
    return is_busy;
}

void stream_update_recorder(struct seat *seat)
{
    if (!seat->commons || !seat_try_hold(seat))
        return;
    laps_collect(seat);
    seat_drop(seat);
}
