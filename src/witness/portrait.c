/* One rank as a dump has it. It takes no lock of the engine's, which a stuck rank might hold. */
#include <stdio.h>
#include <stdlib.h>

#include "witness/inner.h"

#define MOST_PEERS 64
/* Times behind the fastest. Where a core is the limit, rails differ by less. */
#define SLOW_RAIL 4
#define LEAST_SILENCE (3 * PULSE_PERIOD) /* less is only the gap between two signs of life */
#define GPU_CLOCK_SLACK (2 * PULSE_PERIOD)

/* ---- Other ranks ---- */

/* Of other machines' ranks, only of the one that has left a question open the longest. */
struct hush {
    int rank;
    int64_t silence;
};

static struct hush longest_hush(const struct member *member)
{
    struct hush hush = {-1, 0};
    if (member->mesh)
        hush.silence = mesh_longest_silence(member->mesh, UINT64_MAX, &hush.rank);
    return hush;
}

static int64_t silence_of(const struct member *member, int rank, struct hush hush)
{
    const struct failure *failure = trace_failure(&member->trace);
    int64_t silence = trace_is_mate(&member->trace, rank) ? watch_silence(member, rank)
                      : rank == hush.rank                 ? hush.silence
                                                          : 0;
    return failure && failure->silent == 1 + rank ? clock_later(silence, SILENT_AFTER) : silence;
}

static void portray_peer(const struct member *member, int rank, struct hush hush,
                         struct dump_peer *out)
{
    const struct trace_record *record = trace_record_of(&member->trace, rank);
    const struct contact *contact =
        member->mesh ? &mesh_roster(member->mesh)->contacts[rank] : NULL;
    enum presence presence = watch_presence(member, rank);
    *out =
        (struct dump_peer){.rank = rank,
                           .pid = contact ? contact->pid : record->pid,
                           .silent_for = presence == PRESENT ? silence_of(member, rank, hush) : 0};
    out->fate = presence == DEAD                   ? FATE_HAS_DIED
                : presence == LEFT                 ? FATE_HAS_LEFT
                : out->silent_for >= LEAST_SILENCE ? FATE_IS_SILENT
                                                   : FATE_UNKNOWN;
    memcpy(out->host, contact ? contact->host : record->host, sizeof out->host);
}

void portrait_peer(const struct member *member, int rank, struct dump_peer *out)
{
    portray_peer(member, rank, (struct hush){-1, 0}, out);
}

static bool is_listed(const struct dump_member *member, int rank)
{
    EACH_OF (peer, member->peers)
        if (peer->rank == rank)
            return true;
    return false;
}

/* After a failure many follow the first, so those that its cause names get their places first. */
static void list_peers(const struct member *member, struct dump_member *out)
{
    struct hush hush = longest_hush(member);
    size_t *count = &out->peers.count;
    for (int named = out->failure.status != COVEY_OK; named >= 0; named--)
        for (int rank = 0; rank < member->trace.size && *count < MOST_PEERS; rank++) {
            bool is_known = trace_is_mate(&member->trace, rank) ||
                            watch_presence(member, rank) != PRESENT ||
                            rank == out->failure.silent || rank == hush.rank;
            if (rank == member->trace.rank || !is_known || is_listed(out, rank) ||
                dump_failure_names(&out->failure, rank) != named)
                continue;
            portray_peer(member, rank, hush, &out->peers.at[*count]);
            *count += out->peers.at[*count].fate != FATE_UNKNOWN;
        }
}

/* A frozen rank is often killed soon after the failure, and must still be told of as frozen. */
static covey_status add_peers(struct subject *subject, struct dump_member *out)
{
    size_t room = MOST_PEERS * sizeof *out->peers.at;
    if (!(out->peers.at = malloc(room)))
        return error_no_memory();
    EACH_OF (peer, subject->first_peers)
        out->peers.at[out->peers.count++] = *peer;
    list_peers(subject->engine->member, out);
    if (out->failure.status && !subject->first_peers.at && (subject->first_peers.at = malloc(room)))
        EACH_OF (peer, out->peers)
            subject->first_peers.at[subject->first_peers.count++] = *peer;
    return COVEY_OK;
}

/* ---- Rails ---- */

static struct dump_rail *rail_named(struct dump_member *member, const char *name)
{
    EACH_OF (rail, member->rails)
        if (strncmp(rail->name, name, sizeof rail->name - 1) == 0)
            return rail;
    if (member->rails.count == RAILS_MOST)
        return NULL;
    struct dump_rail *rail = &member->rails.at[member->rails.count++];
    *rail = (struct dump_rail){.peer = -1};
    snprintf(rail->name, sizeof rail->name, "%s", name);
    return rail;
}

static void add_braid(void *member, int rank, const struct rail_gauge gauges[RAILS_MOST])
{
    uint64_t best = 0;
    for (size_t i = 0; i < RAILS_MOST; i++)
        best = max_size(best, gauges[i].rate);
    for (const struct rail_gauge *gauge = gauges; gauge < gauges + RAILS_MOST; gauge++) {
        struct dump_rail *rail = gauge->name && (gauge->rate || gauge->is_dropped)
                                     ? rail_named(member, gauge->name)
                                     : NULL;
        if (!rail)
            continue;
        bool is_slow = !gauge->is_dropped && gauge->rate < best / SLOW_RAIL;
        rail->peers++;
        rail->slow += is_slow;
        rail->down += gauge->is_dropped;
        if (rail->peer < 0) {
            rail->peer = is_slow || gauge->is_dropped ? rank : -1;
            rail->rate = gauge->rate;
            rail->best_rate = best;
        }
    }
}

static covey_status add_rails(const struct member *member, struct dump_member *out)
{
    if (!member->mesh)
        return COVEY_OK;
    if (!(out->rails.at = malloc(RAILS_MOST * sizeof *out->rails.at)))
        return error_no_memory();
    mesh_gauge_rails(member->mesh, add_braid, out);
    return COVEY_OK;
}

/* ---- The recorder ---- */

/* It passes over the old calls that `most` leaves no room for, which spares sorting them. */
static void add_ring(const struct recorder *recorder, const struct ring *ring, size_t used,
                     size_t most, const struct sync *sync, struct dump_member *out)
{
    uint64_t newest = ring->next - 1;
    for (size_t i = 0; i < used; i++)
        if (((newest - i) & recorder->mask) < most ||
            flight_state(&ring->flights[i]).stage != STAGE_DONE)
            out->calls.count +=
                flight_read(&ring->flights[i], sync, &out->calls.at[out->calls.count]);
}

static covey_status add_calls(const struct recorder *recorder, const struct sync *sync, size_t most,
                              struct dump_member *out)
{
    size_t used[RINGS], total = 0;
    for (size_t ring = 0; ring < RINGS; ring++)
        total += used[ring] = min_size(recorder->rings[ring].next, recorder->mask + 1);
    if (!total || !most)
        return COVEY_OK;
    if (!(out->calls.at = malloc(total * sizeof *out->calls.at)))
        return error_no_memory();
    for (size_t ring = 0; ring < RINGS; ring++)
        add_ring(recorder, &recorder->rings[ring], used[ring], most, sync, out);
    dump_member_sort(out, most);
    return COVEY_OK;
}

/* After the calls, so that each one's meter is there. */
static covey_status add_meters(const struct recorder *recorder, const struct sync *sync,
                               struct dump_member *out)
{
    uint8_t places[METERS] = {0};
    if (!(out->meters.at = malloc(METERS * sizeof *out->meters.at)))
        return error_no_memory();
    for (size_t i = 0; i < METERS; i++)
        if (recorder_read_meter(recorder, i, sync, &out->meters.at[out->meters.count]))
            places[i] = (uint8_t)++out->meters.count;
    EACH_OF (call, out->calls)
        call->meter = places[call->meter];
    return COVEY_OK;
}

static covey_status add_origins(struct dump_member *out)
{
    uint16_t places[ORIGINS_MOST] = {0};
    size_t count = 0;
    EACH_OF (call, out->calls) {
        if (call->origin != NO_ORIGIN && !places[call->origin])
            places[call->origin] = (uint16_t)++count;
        call->origin = places[call->origin];
    }
    if (count && !(out->origins.at = calloc(count, sizeof *out->origins.at)))
        return error_no_memory();
    out->origins.count = count;
    for (uint16_t number = 0; count && number < ORIGINS_MOST; number++)
        if (places[number])
            snprintf(out->origins.at[places[number] - 1].text, ORIGIN_MAX, "%s",
                     origin_text(number));
    return COVEY_OK;
}

static covey_status add_recorder(const struct recorder *recorder, size_t most_calls,
                                 struct dump_member *out)
{
    struct sync sync = ticks_sync();
    out->is.flags |= recorder->mask ? 0 : MEMBER_UNRECORDED;
    if (!recorder->mask)
        return COVEY_OK;
    out->is.turns = recorder->turns;
    TRY(add_calls(recorder, &sync, most_calls, out));
    TRY(add_meters(recorder, &sync, out));
    return add_origins(out);
}

/* ---- All of it ---- */

/* A GPU's clock is only roughly the host's, but the host has looked a moment later. */
bool portrait_nan(const struct subject *subject, struct dump_nan *out)
{
    const struct blemish *blemish = &subject->engine->trace->mine->blemish;
    if (!__atomic_load_n(&blemish->is_found, __ATOMIC_ACQUIRE))
        return false;
    int64_t seen_at = subject->nan_seen_at ? subject->nan_seen_at : clock_wall();
    *out = (struct dump_nan){.found_at = blemish->found_at, .element = blemish->element};
    if (out->found_at > seen_at || (*subject->seat && out->found_at < seen_at - GPU_CLOCK_SLACK))
        out->found_at = seen_at;
    memcpy(&out->signature, blemish->signature, sizeof out->signature);
    return true;
}

static void add_failure(struct subject *subject, struct dump_member *out)
{
    const struct failure *failure = trace_failure(subject->engine->trace);
    if (!failure)
        return;
    atomic_compare_exchange_strong(&subject->noticed_at, &(int64_t){0}, clock_wall());
    out->failure = (struct dump_failure){subject->noticed_at, failure->status,     failure->finder,
                                         failure->silent - 1, failure->absent - 1, ""};
    memcpy(out->failure.cause, failure->cause, sizeof failure->cause);
}

static covey_status add_all(struct subject *subject, size_t most_calls, struct dump_member *out)
{
    const struct engine *engine = subject->engine;
    struct seat *seat = *subject->seat;
    if (seat)
        stream_update_recorder(seat);
    TRY(add_recorder(&engine->recorder, most_calls, out));
    add_failure(subject, out);
    portrait_nan(subject, &out->nan);
    TRY(add_peers(subject, out));
    return add_rails(engine->member, out);
}

covey_status portrait_take(struct subject *subject, size_t most_calls, struct dump_member *out)
{
    struct dump_member member = {.is = subject->is};
    covey_status status = subject->engine ? add_all(subject, most_calls, &member) : COVEY_OK;
    member.is.seen_at = clock_wall();
    if (status == COVEY_OK)
        *out = member;
    else
        dump_member_free(&member);
    return status;
}
