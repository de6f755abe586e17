/* Machines' clocks differ, but no rank ends an allreduce before every other has begun it. Each such
 * call bounds the difference between two clocks from both sides, and many bound it closely. */
#include <stdlib.h>

#include "why/scene.h"

/* Between bounds that are further apart, a clock that keeps within them is trusted. */
#define CLOSE (200 * MICROSECOND)
#define LARGEST_SHIFT (INT64_C(1) << 60)

struct machine {
    const char *host;
    bool is_aligned, is_bounded;
    int64_t least, most, shift; /* to add to its times */
};

struct machines {
    struct machine *at; /* by name */
    size_t count;
};

static int by_host(const void *a, const void *b)
{
    return strcmp(((const struct machine *)a)->host, ((const struct machine *)b)->host);
}

static struct machines list_machines(const struct scene *scene)
{
    struct machines all = {0};
    size_t kept = 0;
    EACH_OF (view, scene->views)
        APPEND(all)->host = view->dump->process.host;
    SORT(all, by_host);
    EACH_OF (machine, all)
        if (!kept || by_host(machine, &all.at[kept - 1]))
            all.at[kept++] = *machine;
    all.count = kept;
    return all;
}

static struct machine *machine_of(struct machines machines, const struct view *view)
{
    assert(machines.at);
    return bsearch(&(struct machine){.host = view->dump->process.host}, machines.at, machines.count,
                   sizeof(struct machine), by_host);
}

static bool tells_time(const struct dump_call *call)
{
    return call_unites(call) && !(call->flags & (CALL_BRIEF | CALL_IN_TURNS));
}

static int by_sequence(const void *a, const void *b)
{
    return COMPARE(((const struct dump_call *)a)->signature.sequence,
                   ((const struct dump_call *)b)->signature.sequence);
}

static void bound(struct machine *machine, int64_t least, int64_t most)
{
    machine->least = machine->is_bounded ? clock_later(machine->least, least) : least;
    machine->most = machine->is_bounded ? clock_earlier(machine->most, most) : most;
    machine->is_bounded = true;
}

/* Clocks drift, so the bounds may have crossed. */
static void settle(struct machine *machine)
{
    int64_t shift = machine->most - machine->least > CLOSE
                        ? clock_earlier(clock_later(0, machine->least), machine->most)
                        : machine->least / 2 + machine->most / 2;
    machine->shift = clock_earlier(clock_later(shift, -LARGEST_SHIFT), LARGEST_SHIFT);
    machine->is_aligned = true;
}

static void align_with(struct machines machines, const struct view *reference)
{
    DUMP_ARRAY(dump_call) known = {0};
    int64_t shift = machine_of(machines, reference)->shift;
    EACH_OF (call, reference->seen->calls)
        if (tells_time(call))
            *APPEND(known) = *call;
    SORT(known, by_sequence);
    EACH_OF (view, reference->band->views) {
        struct machine *machine = machine_of(machines, view);
        EACH_OF (call, view->seen->calls) {
            const struct dump_call *same =
                known.count && !machine->is_aligned && tells_time(call)
                    ? bsearch(call, known.at, known.count, sizeof *call, by_sequence)
                    : NULL;
            if (same)
                bound(machine, same->started + shift - call->ended,
                      same->ended + shift - call->started);
        }
    }
    EACH_OF (view, reference->band->views) {
        struct machine *machine = machine_of(machines, view);
        if (machine->is_bounded && !machine->is_aligned)
            settle(machine);
    }
    free(known.at);
}

/* The view with the most calls among those of aligned machines, if others are not. */
static const struct view *find_reference(struct machines machines, const struct band *band)
{
    const struct view *best = NULL;
    bool is_needed = false;
    EACH_OF (view, band->views)
        if (!machine_of(machines, view)->is_aligned)
            is_needed = true;
        else if (!best || view->seen->calls.count > best->seen->calls.count)
            best = view;
    return is_needed ? best : NULL;
}

static void shift_member(struct dump_member *member, int64_t shift)
{
    member->is.made_at += shift;
    member->is.seen_at += shift;
    member->failure.noticed_at += shift;
    member->nan.found_at += member->nan.found_at ? shift : 0;
    EACH_OF (call, member->calls) {
        call->issued += shift;
        call->started += shift;
        call->ended += shift;
    }
}

void clocks_align(struct scene *scene)
{
    enum { PASSES = 3 }; /* a grid of communicators takes two */
    struct machines machines = list_machines(scene);
    const struct view *first = scene->views.at;
    EACH_OF (view, scene->views)
        if (view->seen->calls.count > first->seen->calls.count)
            first = view;
    machine_of(machines, first)->is_aligned = true;
    for (int pass = 0; machines.count > 1 && pass < PASSES; pass++)
        EACH_OF (band, scene->bands) {
            const struct view *reference = find_reference(machines, band);
            if (reference)
                align_with(machines, reference);
        }
    EACH_OF (view, scene->views)
        shift_member((struct dump_member *)view->seen, machine_of(machines, view)->shift);
    free(machines.at);
}
