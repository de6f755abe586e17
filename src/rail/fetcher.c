/* A NIC's fetcher as all braids share it: its renewal, and its flushes.
 *
 * A read's completion reaches the host by another way than its data reaches a GPU. But on PCIe a
 * read does not pass earlier writes, so a NIC that has read from the GPU has nothing left under way
 * to it. Each NIC must do so for itself. */
#include "rail/braid.h"

void rails_renew_fetcher(struct rails *rails, int place)
{
    rails_close_port(rails, place, ROLE_FETCHER);
    list_each (struct braid, braid, &rails->braids, listed)
        each_ply (ply, braid) {
            struct splice *s = &ply->now;
            if (!s->strand || ply->place != place)
                continue;
            s->knows_lender = false;
            for (unsigned number = s->first_pull; number != s->end_pull; number++)
                if (pull_at(s, number)->fetch.state == FETCH_POSTED)
                    pull_at(s, number)->fetch.state = FETCH_DUE;
            strand_stir(s->strand);
            braid_attend(braid);
        }
    /* Closing has taken several commands to the NIC, whose answers came behind its writes. */
    struct bus *bus = &rails->buses[place];
    *bus =
        (struct bus){.landed = bus->landed, .settled = bus->landed, .renewals = bus->renewals + 1};
}

void rails_note_landing(struct rails *rails, int place, struct depot *depot, char *at)
{
    struct bus *bus = &rails->buses[place];
    bus->landed = ++rails->landings;
    bus->depot = depot;
    bus->at = at;
}

uint64_t rails_landings(struct rails *rails)
{
    rails_enter(rails);
    uint64_t landings = rails->landings;
    rails_leave(rails);
    return landings;
}

void rails_fetch_own(struct depot *from, const char *at, int place, struct fetch *fetch)
{
    const struct fabric_calls *calls = from->rails->survey.fabric.calls;
    struct registration *region;
    struct port *port = depot_port(from, place, ROLE_FETCHER, &region);
    if (!port || !calls->meet(port, NULL, &fetch->peer)) {
        fetch->state = FETCH_FAILED;
        return;
    }
    fetch->from = calls->lend(port, region, at);
    calls->fetch(port, fetch);
}

static void post_flush(struct bus *bus, int place)
{
    bus->flushing = bus->landed;
    bus->flushed_by = bus->depot;
    bus->flush.bytes = 1;
    rails_fetch_own(bus->depot, bus->at, place, &bus->flush);
}

static bool is_settled(const struct bus *bus, uint64_t landings)
{
    return bus->settled >= min_size(bus->landed, landings);
}

static void flush(struct rails *rails, int place)
{
    struct bus *bus = &rails->buses[place];
    int64_t now = clock_now();
    if (!bus->flushed_at) {
        bus->flushed_at = now;
        bus->flush.state = FETCH_DUE;
    }
    if (bus->flush.state == FETCH_DUE)
        post_flush(bus, place);
    if (bus->flush.state == FETCH_DONE) {
        bus->settled = bus->flushing;
        bus->flushed_at = 0;
    } else if (bus->flush.state == FETCH_FAILED || now - bus->flushed_at > rails->patience / 2) {
        rails_renew_fetcher(rails, place);
    }
}

bool rails_settle(struct rails *rails, uint64_t landings)
{
    bool all_are = true, has_polled = false;
    rails_enter(rails);
    for (int place = 0; place < RAILS_MOST; place++) {
        if (is_settled(&rails->buses[place], landings))
            continue;
        if (!has_polled)
            rails_pump(rails);
        has_polled = true;
        if (!is_settled(&rails->buses[place], landings)) /* pumping may have renewed it */
            flush(rails, place);
        all_are &= is_settled(&rails->buses[place], landings);
    }
    rails_leave(rails);
    return all_are;
}
