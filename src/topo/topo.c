#include "topo/topo.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define NONE (-1)
#define LEAST_OWN_CORES 4 /* two may be one core's hardware threads */
#define USUAL_MOST_THREADS 8

/* ---- Cores ---- */

/* A matching of ranks to cores that they may run on. */
struct seating {
    int16_t rank_on[CPU_SETSIZE], cpu_of[CPU_SETSIZE];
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
static bool find_seat(struct seating *seating, const struct topo_local *const *locals, int newcomer)
{
    int16_t queue[CPU_SETSIZE] = {(int16_t)newcomer};
    memset(seating->wanted_by, NONE, sizeof seating->wanted_by);
    for (int next = 0, queued = 1; next < queued; next++)
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (seating->wanted_by[cpu] != NONE || !CPU_ISSET(cpu, &locals[queue[next]]->affinity))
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

static bool each_can_have_a_core(const struct topo_local *const *locals, int ranks)
{
    assert(ranks <= CPU_SETSIZE);
    struct seating seating;
    memset(&seating, NONE, sizeof seating);
    for (int rank = 0; rank < ranks; rank++)
        if (!find_seat(&seating, locals, rank))
            return false;
    return true;
}

static cpu_set_t cpus_of(const struct topo_local *const *locals, int ranks)
{
    cpu_set_t cpus = locals[0]->affinity;
    for (int rank = 1; rank < ranks; rank++)
        CPU_OR(&cpus, &cpus, &locals[rank]->affinity);
    return cpus;
}

/* What the ranks under one quota are granted, or those under none. */
static size_t millicores_of(const struct topo_local *const *group, int ranks)
{
    cpu_set_t cpus = cpus_of(group, ranks);
    size_t millicores = 1000 * (size_t)CPU_COUNT(&cpus);
    return group[0]->quota_group ? min_size(millicores, group[0]->quota_millicores) : millicores;
}

int topo_cores_of(const struct topo_local *local)
{
    return (int)max_size(1, millicores_of(&local, 1) / 1000);
}

/* `locals` are one machine's, by quota. */
static void add_machine(struct topo *topo, const struct topo_local *const *locals, int ranks)
{
    size_t millicores = 0;
    for (int first = 0, end = 0; first < ranks; first = end) {
        while (end < ranks && locals[end]->quota_group == locals[first]->quota_group)
            end++;
        size_t granted = millicores_of(locals + first, end - first);
        topo->crowded |= end - first > 1 && granted < 1000 * (size_t)(end - first);
        millicores += granted;
    }
    cpu_set_t cpus = cpus_of(locals, ranks);
    int cores = (int)max_size(1, min_size((size_t)CPU_COUNT(&cpus), millicores / 1000));
    topo->crowded = topo->crowded || cores < ranks || !each_can_have_a_core(locals, ranks);
    if (!topo->machines++ || cores < topo->cores)
        topo->cores = cores;
}

static int by_machine_and_quota(const void *left, const void *right)
{
    const struct topo_local *a = *(const struct topo_local *const *)left;
    const struct topo_local *b = *(const struct topo_local *const *)right;
    if (a->machine != b->machine)
        return a->machine < b->machine ? -1 : 1;
    if (a->quota_group != b->quota_group)
        return a->quota_group < b->quota_group ? -1 : 1;
    return (a > b) - (a < b);
}

static covey_status add_machines(struct topo *topo, const struct topo_local *locals)
{
    size_t ranks = (size_t)topo->ranks;
    const struct topo_local *only, **sorted = ranks > 1 ? malloc(ranks * sizeof(void *)) : &only;
    if (!sorted)
        return error_no_memory();
    for (size_t rank = 0; rank < ranks; rank++)
        sorted[rank] = &locals[rank];
    qsort((void *)sorted, ranks, sizeof(void *), by_machine_and_quota);
    for (size_t first = 0, end = 0; first < ranks; first = end) {
        while (end < ranks && sorted[end]->machine == sorted[first]->machine)
            end++;
        add_machine(topo, sorted + first, (int)(end - first));
    }
    if (sorted != &only)
        free((void *)sorted);
    return COVEY_OK;
}

/* A rank owns the cores that it is bound to, if no other rank may run there. Ranks that are alone
 * on their machines cannot tell, since other ranks of their job are in other communicators. */
static int count_threads(const struct topo *topo, const struct topo_local *locals)
{
    size_t cores = 0, threads = SIZE_MAX;
    for (int rank = 0; rank < topo->ranks; rank++)
        cores += (size_t)CPU_COUNT(&locals[rank].affinity);
    bool all_own = topo->hosts == 1 && topo->ranks > 1 && cores == (size_t)topo->cores;
    for (const struct topo_local *local = locals; local < locals + topo->ranks; local++) {
        size_t own = all_own ? (size_t)topo_cores_of(local) : 1;
        own = own < LEAST_OWN_CORES ? 1 : min_size(own, USUAL_MOST_THREADS);
        own = local->most_threads ? min_size(own, local->most_threads) : own;
        threads = min_size(threads, local->threads ? local->threads : own);
    }
    return (int)threads;
}

/* ---- Hosts ---- */

static bool place_is_sound(const struct topo_local *locals, int rank)
{
    int host = locals[rank].host, machine = locals[rank].machine;
    return 0 <= machine && machine <= host && host <= rank && locals[host].host == host &&
           locals[host].machine == machine && locals[machine].machine == machine;
}

/* A counting sort of the ranks by host. */
static covey_status list_residents(struct topo *topo, const struct topo_local *locals)
{
    size_t ranks = (size_t)topo->ranks;
    topo->host_of = calloc(2 * ranks + (size_t)topo->hosts + 1, sizeof(int));
    if (!topo->host_of)
        return error_no_memory();
    topo->residents = topo->host_of + ranks;
    topo->host_start = topo->residents + ranks;
    for (int rank = 0, hosts = 0; rank < topo->ranks; rank++) {
        int lowest = locals[rank].host;
        topo->host_of[rank] = lowest == rank ? hosts++ : topo->host_of[lowest];
        topo->host_start[topo->host_of[rank]]++;
    }
    for (int host = 0; host < topo->hosts; host++)
        topo->host_start[host + 1] += topo->host_start[host];
    for (int rank = topo->ranks - 1; rank >= 0; rank--)
        topo->residents[--topo->host_start[topo->host_of[rank]]] = rank;
    return COVEY_OK;
}

static covey_status measure_hosts(struct topo *topo)
{
    topo->least_per_host = topo->ranks;
    for (int host = 0; host < topo->hosts; host++) {
        int size = topo_host_size(topo, host);
        if (size > HOST_MAX_RANKS)
            return error_set(COVEY_ERR_UNSUPPORTED,
                             "%d ranks share the host of rank %d, but at most %d can", size,
                             topo_resident(topo, host, 0), HOST_MAX_RANKS);
        topo->least_per_host = size < topo->least_per_host ? size : topo->least_per_host;
        topo->most_per_host = size > topo->most_per_host ? size : topo->most_per_host;
    }
    int borders = 0;
    for (int rank = 1; rank < topo->ranks; rank++)
        borders |= topo_together(topo, rank - 1, rank) ? 0 : rank;
    topo->block = borders ? borders & -borders : 1;
    return COVEY_OK;
}

/* ---- The whole ---- */

covey_status topo_merge(const struct topo_local *locals, int ranks, struct topo *out)
{
    assert(ranks >= 1 && ranks <= MAX_RANKS);
    *out = (struct topo){.ranks = ranks, .core_cache = SIZE_MAX, .shared_cache = SIZE_MAX};
    for (int rank = 0; rank < ranks; rank++) {
        const struct topo_local *local = &locals[rank];
        if (!place_is_sound(locals, rank))
            return error_set(COVEY_ERR_MISMATCH,
                             "rank %d says that it shares memory with rank %d and a machine with "
                             "rank %d, which does not fit what they say",
                             rank, local->host, local->machine);
        out->hosts += local->host == rank;
        out->core_cache = min_size(out->core_cache, local->core_cache);
        out->shared_cache = min_size(out->shared_cache, local->shared_cache);
        if (local->link_mbit && (!out->link_mbit || local->link_mbit < out->link_mbit))
            out->link_mbit = local->link_mbit;
        out->link_latency = (uint32_t)max_size(out->link_latency, local->link_latency);
    }
    if (out->hosts > 1)
        TRY(list_residents(out, locals));
    TRY(measure_hosts(out));
    TRY(add_machines(out, locals));
    out->threads = count_threads(out, locals);
    return COVEY_OK;
}

void topo_destroy(struct topo *topo)
{
    free(topo->host_of);
    topo->host_of = topo->residents = topo->host_start = NULL;
}

void topo_describe(struct text *text, const struct topo *topo)
{
    text_add(text, "%d rank%s on ", topo->ranks, topo->ranks == 1 ? "" : "s");
    if (topo->hosts > 1)
        text_add(text, "%d hosts, ", topo->hosts);
    text_add(text, "%d core%s%s%s, ", topo->cores, topo->cores == 1 ? "" : "s",
             topo->machines > 1 ? " a machine" : "", topo->crowded ? " (crowded)" : "");
    text_add_bytes(text, topo->core_cache);
    text_add(text, " of cache per core, ");
    text_add_bytes(text, topo->shared_cache);
    text_add(text, " shared");
}
