#include "topo/topo.h"

#include <string.h>

#define NONE (-1)

/* A matching of ranks to cores that they may run on. */
struct seating {
    int16_t rank_on[CPU_SETSIZE], cpu_of[HOST_MAX_RANKS];
    int16_t wanted_by[CPU_SETSIZE]; /* the rank through which the search reached the core */
};

/* Gives the free `cpu` to the rank that wants it, that rank's old one to the next, and so on. */
static void shift_seats(struct seating *seating, int cpu)
{
    while (cpu != NONE) {
        int16_t rank = seating->wanted_by[cpu];
        int vacated = seating->cpu_of[rank];
        seating->rank_on[cpu] = rank;
        seating->cpu_of[rank] = (int16_t)cpu;
        cpu = vacated;
    }
}

/* A breadth-first search for an augmenting path. */
static bool find_seat(struct seating *seating, const struct topo_local *locals, int newcomer)
{
    int16_t queue[HOST_MAX_RANKS] = {(int16_t)newcomer};
    memset(seating->wanted_by, NONE, sizeof seating->wanted_by);
    for (int next = 0, queued = 1; next < queued; next++)
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (seating->wanted_by[cpu] != NONE || !CPU_ISSET(cpu, &locals[queue[next]].affinity))
                continue;
            seating->wanted_by[cpu] = queue[next];
            if (seating->rank_on[cpu] == NONE) {
                shift_seats(seating, cpu);
                return true;
            }
            queue[queued++] = seating->rank_on[cpu];
        }
    return false;
}

static bool each_can_have_a_core(const struct topo_local *locals, int ranks)
{
    struct seating seating;
    memset(&seating, NONE, sizeof seating);
    for (int rank = 0; rank < ranks; rank++)
        if (!find_seat(&seating, locals, rank))
            return false;
    return true;
}

/* The ranks under one quota, or all those under none. */
struct group {
    size_t ranks, millicores;
};

/* Empty unless `first` is its group's lowest rank, so that each group counts once. */
static struct group group_led_by(const struct topo_local *locals, int ranks, int first)
{
    struct group group = {0};
    cpu_set_t cpus = locals[first].affinity;
    for (int rank = 0; rank < ranks; rank++) {
        if (locals[rank].quota_group != locals[first].quota_group)
            continue;
        if (rank < first)
            return group;
        CPU_OR(&cpus, &cpus, &locals[rank].affinity);
        group.ranks++;
    }
    group.millicores = 1000 * (size_t)CPU_COUNT(&cpus);
    if (locals[first].quota_group)
        group.millicores = min_size(group.millicores, locals[first].quota_millicores);
    return group;
}

struct topo topo_merge(const struct topo_local *locals, int ranks)
{
    assert(ranks >= 1 && ranks <= HOST_MAX_RANKS);
    struct topo topo = {.ranks = ranks, .core_cache = SIZE_MAX, .shared_cache = SIZE_MAX};
    cpu_set_t cpus = locals[0].affinity;
    size_t millicores = 0;
    for (int rank = 0; rank < ranks; rank++) {
        struct group group = group_led_by(locals, ranks, rank);
        millicores += group.millicores;
        topo.crowded |= group.ranks > 1 && group.millicores < 1000 * group.ranks;
        CPU_OR(&cpus, &cpus, &locals[rank].affinity);
        topo.core_cache = min_size(topo.core_cache, locals[rank].core_cache);
        topo.shared_cache = min_size(topo.shared_cache, locals[rank].shared_cache);
    }
    topo.cores = (int)max_size(1, min_size((size_t)CPU_COUNT(&cpus), millicores / 1000));
    topo.crowded = topo.crowded || topo.cores < ranks || !each_can_have_a_core(locals, ranks);
    return topo;
}

void topo_describe(struct text *text, const struct topo *topo)
{
    text_add(text, "%d rank%s on %d core%s%s, ", topo->ranks, topo->ranks == 1 ? "" : "s",
             topo->cores, topo->cores == 1 ? "" : "s", topo->crowded ? " (crowded)" : "");
    text_add_bytes(text, topo->core_cache);
    text_add(text, " of cache per core, ");
    text_add_bytes(text, topo->shared_cache);
    text_add(text, " shared");
}
