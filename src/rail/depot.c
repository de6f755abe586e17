/* A depot's life, and its registrations with each port. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "device/device.h"
#include "rail/braid.h"
#include "rail/ordered.h"

#define ID_BITS 16

enum reach rails_reach(struct rails *rails)
{
    enum reach reach = rails->survey.fabric.reach;
    rails_enter(rails);
    for (int place = 0; place < rails->survey.ofi.count; place++) {
        const struct port *port = rails->ports[PORT_AT(place, ROLE_TALKER)];
        if (port && rails->survey.fabric.calls->reach(port) < reach)
            reach = rails->survey.fabric.calls->reach(port);
    }
    rails_leave(rails);
    return reach;
}

/* ---- Registrations ---- */

static void warn_of_copies(struct rails *rails, int place)
{
    if (!rails->has_warned_of_copies)
        log_line(LOG_WARN, rails->voice,
                 "%s: on %s, %s; such memory is copied instead, which is slower", rails->who,
                 rails->survey.ofi.all[place].name, covey_last_error());
    rails->has_warned_of_copies = true;
}

struct port *depot_port(struct depot *depot, int place, enum role role,
                        struct registration **region)
{
    struct rails *rails = depot->rails;
    if (place < 0)
        return NULL;
    struct enrolment *enrolment = &depot->enrolments[place][role];
    struct port *port = rails->ports[PORT_AT(place, role)];
    if (enrolment->state == ENROLMENT_UNTRIED) {
        covey_status status = rails_port(rails, place, role, &port);
        if (status != COVEY_OK) /* the NIC is down, and may come back */
            return NULL;
        status = rails->survey.fabric.calls->enrol(port, &depot->memory, &enrolment->region);
        enrolment->state = status == COVEY_OK ? ENROLMENT_READY : ENROLMENT_REFUSED;
        if (status != COVEY_OK && status != COVEY_ERR_UNSUPPORTED)
            warn_of_copies(rails, place);
    }
    *region = enrolment->region;
    return enrolment->state == ENROLMENT_READY ? port : NULL;
}

void depots_forget_port(struct rails *rails, int place, enum role role)
{
    if (rails->scratch.rails)
        rails->scratch.enrolments[place][role] = (struct enrolment){ENROLMENT_UNTRIED, NULL};
    for (size_t id = 0; id < rails->depots.capacity; id++) {
        struct depot *depot = ids_find(&rails->depots, id);
        if (depot)
            depot->enrolments[place][role] = (struct enrolment){ENROLMENT_UNTRIED, NULL};
    }
}

static void enrol_everywhere(struct depot *depot)
{
    struct rails *rails = depot->rails;
    struct registration *region;
    bool is_in_reach = depot->memory.bytes &&
                       rails_reach(rails) >= (depot->memory.is_on_gpu ? REACH_GPU : REACH_HOST);
    bool takes_loans = is_in_reach;
    for (int place = 0; place < rails->survey.ofi.count; place++) {
        if (!is_in_reach) {
            depot->enrolments[place][ROLE_TALKER].state = ENROLMENT_REFUSED;
            continue;
        }
        if (!rails->ports[PORT_AT(place, ROLE_TALKER)])
            continue;
        if (depot->uses & DEPOT_SENDS)
            depot_port(depot, place, ROLE_TALKER, &region);
        if (depot->uses & DEPOT_RECEIVES && !depot_port(depot, place, ROLE_FETCHER, &region)) {
            warn_of_copies(rails, place);
            takes_loans = false;
        }
    }
    depot->name |= takes_loans ? 0 : DEPOT_TAKES_NO_LOANS;
}

/* ---- Life ---- */

static covey_status admit(struct depot *depot)
{
    struct rails *rails = depot->rails;
    uint16_t id;
    if (depot->memory.is_on_gpu && !rails->courier)
        TRY(courier_open(depot->memory.gpu, &rails->courier));
    TRY(ids_take(&rails->depots, depot, "registrations", &id));
    depot->name =
        ++rails->depots_made << ID_BITS | id | (depot->memory.is_on_gpu ? DEPOT_IS_ON_GPU : 0);
    enrol_everywhere(depot);
    return COVEY_OK;
}

static void destroy(struct depot *depot)
{
    if (depot->memory.has_dmabuf)
        close(depot->memory.dmabuf);
    free(depot);
}

/* It keeps a dmabuf, since a port that is renewed registers it again. */
covey_status depot_open(struct rails *rails, const struct stretch *memory, unsigned uses,
                        struct depot **out)
{
    assert(rails->is_chosen);
    struct depot *depot = malloc(sizeof *depot);
    if (!depot)
        return error_no_memory();
    *depot = (struct depot){.rails = rails, .memory = *memory, .uses = uses};
    if (memory->has_dmabuf &&
        (depot->memory.dmabuf = fcntl(memory->dmabuf, F_DUPFD_CLOEXEC, 0)) < 0) {
        free(depot);
        return error_system("cannot keep the dmabuf's descriptor %d", memory->dmabuf);
    }
    rails_enter(rails);
    covey_status status = admit(depot);
    rails_leave(rails);
    if (status == COVEY_OK)
        *out = depot;
    else
        destroy(depot);
    return status;
}

static bool sends_from(struct braid *braid, const struct depot *depot)
{
    for (uint64_t number = braid->oldest; !braid->ended && number < braid->newest; number++)
        if (record_at(braid, number)->cargo.from == depot &&
            !record_at(braid, number)->is_acknowledged)
            return true;
    return false;
}

static bool pulls_into(struct splice *s, const struct depot *depot)
{
    for (unsigned number = s->first_pull; number != s->end_pull; number++)
        if (pull_at(s, number)->depot == depot)
            return true;
    return false;
}

static bool is_busy(struct depot *depot)
{
    bool busy = false;
    rails_enter(depot->rails);
    depot->is_closing = true;
    list_each (struct braid, braid, &depot->rails->braids, listed) {
        busy |= sends_from(braid, depot);
        each_ply (ply, braid)
            busy |= pulls_into(&ply->now, depot);
    }
    rails_leave(depot->rails);
    return busy;
}

static void evict(struct depot *depot)
{
    list_each (struct braid, braid, &depot->rails->braids, listed) {
        if (sends_from(braid, depot)) {
            braid_note_mishap(braid, "memory was deregistered while it was being sent");
            braid_end(braid);
        }
        each_ply (ply, braid)
            if (pulls_into(&ply->now, depot)) {
                strand_break(ply->now.strand,
                             "a read on it stood still while its memory was deregistered");
                ply_fence(braid, ply);
                braid_alert(braid);
            }
    }
}

/* For a flush that is due or under way. */
static bool bus_needs(const struct bus *bus, const struct depot *depot)
{
    return (bus->depot == depot && bus->settled < bus->landed) ||
           (bus->flushed_at && bus->flushed_by == depot);
}

static void withdraw(struct depot *depot)
{
    struct rails *rails = depot->rails;
    for (int place = 0; place < rails->survey.ofi.count; place++) {
        if (bus_needs(&rails->buses[place], depot))
            rails_renew_fetcher(rails, place);
        for (size_t role = 0; role < ROLES; role++)
            rails->survey.fabric.calls->release(depot->enrolments[place][role].region);
    }
    ids_give(&rails->depots, (uint16_t)depot->name);
}

void depot_close(struct depot *depot)
{
    struct rails *rails = depot->rails;
    int64_t deadline = clock_after(clock_now(), clock_earlier(rails->patience, SECOND));
    while (is_busy(depot) && clock_now() < deadline) {
        rails_pump(rails);
        sched_yield();
    }
    for (uint64_t landings = rails_landings(rails);
         depot->memory.is_on_gpu && !rails_settle(rails, landings);)
        sched_yield();
    loop_enter();
    rails_enter(rails);
    evict(depot);
    withdraw(depot);
    rails_leave(rails);
    loop_leave();
    destroy(depot);
}

/* ---- Use ---- */

const struct stretch *depot_memory(const struct depot *depot)
{
    return &depot->memory;
}

uint64_t depot_name(const struct depot *depot)
{
    return depot->name;
}

struct depot *depot_find(struct rails *rails, uint64_t name, uint64_t offset, uint64_t bytes)
{
    struct depot *depot = ids_find(&rails->depots, (uint16_t)name);
    bool fits = depot && depot->name == name && !depot->is_closing &&
                depot->uses & DEPOT_RECEIVES && offset <= depot->memory.bytes &&
                bytes <= depot->memory.bytes - offset;
    return fits ? depot : NULL;
}

static covey_status stage(struct rails *rails, void *to, const void *from, size_t bytes)
{
    if (!atomic_exchange(&rails->has_staged, true))
        log_line(LOG_INFO, rails->voice, "%s has begun to stage a GPU's memory through the host",
                 rails->who);
    return courier_copy(rails->courier, to, from, bytes);
}

covey_status depot_read(struct depot *depot, size_t offset, void *to, size_t bytes)
{
    if (depot->memory.is_on_gpu)
        return stage(depot->rails, to, depot->memory.start + offset, bytes);
    memcpy(to, depot->memory.start + offset, bytes);
    return COVEY_OK;
}

covey_status depot_write(struct depot *depot, size_t offset, const void *from, size_t bytes)
{
    if (depot->memory.is_on_gpu)
        return stage(depot->rails, depot->memory.start + offset, from, bytes);
    copy_in_order(depot->memory.start + offset, from, bytes);
    return COVEY_OK;
}
