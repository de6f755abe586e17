#include "trace/recorder.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/digest.h"
#include "base/error.h"
#include "trace/origins.h"

#define LEAST_LENGTH 16

static_assert(sizeof(struct flight) == CACHE_LINE && sizeof(union flight_state) == 8 &&
                  ORIGINS_MOST <= 1 << 12 && MAX_RANKS <= 1 << 19,
              "a flight is one line");

/* Its pages are touched only as they are used. */
covey_status recorder_init(struct recorder *recorder, int length)
{
    size_t flights = LEAST_LENGTH;
    *recorder = (struct recorder){0};
    if (!length)
        return COVEY_OK;
    while (flights < (size_t)length)
        flights *= 2;
    size_t meter_bytes = METERS * sizeof(struct meter);
    char *memory = calloc(1, meter_bytes + (RINGS * flights + 1) * sizeof(struct flight));
    if (!memory)
        return error_no_memory();
    recorder->meters = (void *)memory;
    memory += meter_bytes + -(uintptr_t)memory % CACHE_LINE;
    for (size_t ring = 0; ring < RINGS; ring++)
        recorder->rings[ring].flights = (struct flight *)(void *)memory + ring * flights;
    recorder->mask = flights - 1;
    return COVEY_OK;
}

void recorder_destroy(struct recorder *recorder)
{
    free(recorder->meters);
    *recorder = (struct recorder){0};
}

/* ---- Meters ---- */

const char recorder_mail[] = "mail";

uint8_t recorder_meter(struct recorder *recorder, enum call_kind kind, const char *algorithm,
                       enum dump_link link)
{
    static_assert(CALL_KIND_END <= 32 && DUMP_LINKS <= 8, "both fit below an address");
    uint64_t key = (uint64_t)(uintptr_t)algorithm << 8 | (uint64_t)link << 5 | kind;
    size_t first = digest_place(key, 8);
    for (size_t i = 0; recorder->mask && i < METERS; i++) {
        size_t index = (first + i) % METERS;
        _Atomic uint64_t *slot = &recorder->meters[index].key;
        uint64_t found = FLIGHT_GET(*slot);
        if (index != NO_METER &&
            (found == key ||
             (!found && (atomic_compare_exchange_strong(slot, &found, key) || found == key))))
            return (uint8_t)index;
    }
    return NO_METER;
}

bool recorder_read_meter(const struct recorder *recorder, size_t index, const struct sync *sync,
                         struct dump_meter *out)
{
    const struct meter *meter = &recorder->meters[index];
    uint64_t key = FLIGHT_GET(meter->key), ticks = 0;
    if (!key)
        return false;
    *out = (struct dump_meter){
        .kind = key % 32, .link = key / 32 % 8, .failures = FLIGHT_GET(meter->failures)};
    snprintf(out->algorithm, sizeof out->algorithm, "%s", (const char *)(uintptr_t)(key >> 8));
    for (size_t i = 0; i < LENGTH(meter->sums); i++) {
        out->calls += FLIGHT_GET(meter->sums[i].calls);
        out->bytes += FLIGHT_GET(meter->sums[i].bytes);
        ticks += FLIGHT_GET(meter->sums[i].ticks);
    }
    out->nanoseconds = (uint64_t)((double)ticks * sync->nanoseconds_per_tick);
    return true;
}

/* ---- Flights ---- */

void flight_start(struct flight *flight, uint8_t meter, bool is_timed)
{
    if (!flight)
        return;
    uint64_t kept =
        FLIGHT_GET(flight->state) & ~(union flight_state){.stage = 0xFF, .meter = 0xFF}.word;
    if (is_timed)
        FLIGHT_SET(flight->started, ticks_now());
    FLIGHT_SET(flight->state, kept | flight_state_of(STAGE_RUNNING, 0, meter, 0, 0).word);
}

void flight_note_wait(struct flight *flight, int peer, bool blocks, bool has_moved)
{
    if (!flight)
        return;
    union flight_state state = flight_state(flight);
    state.peer = peer;
    state.flags = blocks ? state.flags | CALL_BLOCKS : state.flags & ~CALL_BLOCKS;
    if (has_moved)
        FLIGHT_SET(flight->ended, ticks_now());
    FLIGHT_SET(flight->state, state.word);
}

void recorder_fail(struct recorder *recorder, struct flight *flight, uint8_t meter,
                   covey_status status)
{
    if (recorder->mask)
        add_up(&recorder->meters[meter].failures, 1, AMONG_OTHERS);
    if (!flight)
        return;
    union flight_state state = flight_state(flight);
    state.flags |= state.stage == STAGE_QUEUED ? CALL_NEVER_STARTED : 0;
    state.stage = STAGE_FAILED;
    state.status = (uint8_t)status;
    FLIGHT_SET(flight->ended, ticks_now());
    FLIGHT_SET(flight->state, state.word);
}

void recorder_end(struct recorder *recorder, struct flight *flight, uint8_t meter, uint64_t bytes,
                  covey_status status)
{
    if (status == COVEY_OK)
        recorder_close(recorder, flight, AMONG_OTHERS, meter, bytes, flight ? ticks_now() : 0);
    else
        recorder_fail(recorder, flight, meter, status);
}

struct hop recorder_hop_slowly(struct recorder *recorder, const struct signature *signature,
                               uint64_t bytes, int peer)
{
    const char *algorithm = kind_is(signature->kind, KIND_ACCESS) ? "direct" : recorder_mail;
    uint8_t meter = recorder_meter(recorder, signature->kind, algorithm, DUMP_LINK_SHM);
    FLIGHT_SET(recorder->at_once[signature->kind], meter);
    if (!FLIGHT_GET(recorder->owner))
        atomic_compare_exchange_strong(&recorder->owner, &(uintptr_t){0},
                                       (uintptr_t)pthread_self());
    struct takeoff takeoff = hop_takeoff(signature, bytes, meter, peer);
    return (struct hop){recorder_open(recorder, RING_TRANSFERS, AMONG_OTHERS, takeoff), meter,
                        false};
}

/* The state is read before the times, which are written before it. */
bool flight_read(const struct flight *flight, const struct sync *sync, struct dump_call *out)
{
    uint64_t issued = FLIGHT_GET(flight->issued);
    union flight_state state = flight_state(flight);
    uint64_t started = FLIGHT_GET(flight->started), ended = FLIGHT_GET(flight->ended);
    *out = (struct dump_call){
        .signature = {FLIGHT_GET(flight->sequence), FLIGHT_GET(flight->count),
                      .manner = FLIGHT_GET(flight->manner)},
        .bytes = FLIGHT_GET(flight->bytes),
        .peer = state.peer,
        .origin = state.origin,
        .stage = state.stage,
        .flags = state.flags | (state.stage == STAGE_DONE && !ended ? CALL_BRIEF : 0),
        .meter = state.meter,
        .status = state.status,
    };
    if (!issued || FLIGHT_GET(flight->issued) != issued)
        return false;
    started = started > issued ? started : issued;
    out->issued = ticks_to_wall(sync, issued);
    out->started = ticks_to_wall(sync, started);
    out->ended = ticks_to_wall(sync, ended > started ? ended : started);
    return true;
}
