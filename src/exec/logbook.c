#include "exec/logbook.h"

enum dump_link logbook_link(const struct member *member, int peer)
{
    const struct trace *trace = &member->trace;
    if (!member->mesh || (peer != ANY_PEER && trace_is_mate(trace, peer)))
        return DUMP_LINK_SHM;
    bool is_mixed = peer == ANY_PEER && trace->mates.count > 1;
    if (rails_use_fabric(mesh_rails(member->mesh)))
        return is_mixed ? DUMP_LINK_SHM_OFI : DUMP_LINK_OFI;
    return is_mixed ? DUMP_LINK_SHM_TCP : DUMP_LINK_TCP;
}

static bool is_message(const struct call *call)
{
    return kind_is(call->signature.kind, KIND_MESSAGE);
}

static struct flight *open_flight(struct engine *engine, const struct call *call,
                                  enum dump_stage stage, unsigned flags, uint8_t meter)
{
    union flight_state state =
        flight_state_of(stage, flags, meter, is_message(call) ? call->peer : -1, call->origin);
    struct takeoff takeoff = {&call->signature, call_bytes(call, engine->trace->size), state};
    if (is_message(call))
        return recorder_open(&engine->recorder, RING_TRANSFERS, AMONG_OTHERS, takeoff);
    if (flags & CALL_ON_STREAM) /* it will be timed in any case */
        FLIGHT_SET(engine->recorder.rings[RING_COLLECTIVES].streak, 0);
    return recorder_open(&engine->recorder, RING_COLLECTIVES, ALONE, takeoff);
}

void logbook_open_on_host(covey_request *request)
{
    struct engine *engine = request->engine;
    const struct call *call = &request->call;
    unsigned flags = (request->stream || call->stage ? CALL_ON_STREAM : 0) |
                     (call->is_replay ? CALL_REPLAYED : 0);
    uint8_t meter = is_message(call)
                        ? recorder_meter(&engine->recorder, call->signature.kind, recorder_mail,
                                         logbook_link(engine->member, call->peer))
                        : NO_METER;
    enum dump_stage stage = is_message(call) ? STAGE_RUNNING : STAGE_QUEUED;
    request->logged = (struct logged){open_flight(engine, call, stage, flags, meter), meter, true};
}

void logbook_open_on_gpu(covey_request *request, const char *algorithm, bool is_captured)
{
    struct engine *engine = request->engine;
    const struct call *call = &request->call;
    uint8_t meter =
        recorder_meter(&engine->recorder, call->signature.kind, algorithm, DUMP_LINK_GPU);
    if (is_captured)
        open_flight(engine, call, STAGE_DONE, CALL_CAPTURED, meter);
    else
        request->logged = (struct logged){
            open_flight(engine, call, STAGE_RUNNING, CALL_ON_STREAM, meter), meter, true};
}

void logbook_close(covey_request *request, covey_status status)
{
    struct engine *engine = request->engine;
    struct logged logged = request->logged;
    if (!logged.is_open)
        return;
    request->logged = (struct logged){0};
    recorder_end(&engine->recorder, logged.flight, logged.meter,
                 call_bytes(&request->call, engine->trace->size), status);
}

/* These two may be beside a blocking collective, which has its ring to itself. */
static struct flight *open_aside(struct engine *engine, const struct signature *signature,
                                 union flight_state state)
{
    return recorder_open(&engine->recorder, RING_TRANSFERS, AMONG_OTHERS,
                         (struct takeoff){signature, 0, state});
}

void logbook_too_late(struct engine *engine, const struct call *call)
{
    union flight_state state =
        flight_state_of(STAGE_FAILED, CALL_TOO_LATE, NO_METER, -1, call->origin);
    state.status = (uint8_t)trace_status(engine->trace);
    open_aside(engine, &call->signature, state);
}

/* An agree has taken its number. A shrink takes none, and stands where the next call would. */
struct logged logbook_open_vote(struct engine *engine, bool is_shrink)
{
    struct signature signature = {.sequence = atomic_load(&engine->trace->mine->history.entered) +
                                              is_shrink,
                                  .kind = is_shrink ? CALL_SHRINK : CALL_AGREE};
    uint8_t meter = recorder_meter(&engine->recorder, signature.kind, "vote", engine->run.link);
    union flight_state state = flight_state_of(STAGE_RUNNING, CALL_BLOCKS, meter, -1, NO_ORIGIN);
    return (struct logged){open_aside(engine, &signature, state), meter, true};
}

void logbook_close_vote(struct engine *engine, struct logged logged, covey_status status)
{
    recorder_end(&engine->recorder, logged.flight, logged.meter, 0, status);
}
