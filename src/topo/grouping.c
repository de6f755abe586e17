#include "topo/grouping.h"

#include <stdlib.h>
#include <string.h>

/* A NIC while it is sorted. */
struct entry {
    struct nic nic;
    int given, place, owner, owner_end;
    int round, card_position; /* 0 unless the platform alternates */
};

static int place_of(const struct chassis *chassis, const struct nic *nic)
{
    if (nic->pci[0]) {
        const struct part *part = chassis_find(chassis, PART_NIC, nic->pci);
        return part ? (int)(part - chassis->parts) : 0;
    }
    const struct part *port = chassis_find(chassis, PART_RDMA_PORT, nic->name);
    if (!port)
        port = chassis_find(chassis, PART_IP_PORT, nic->name);
    return port ? port->parent : 0;
}

/* The rails whose part in `parts` is one of `first` to `end` - 1. */
static struct nic_span span_of(const struct grouping *grouping, const int *parts, int first,
                               int end)
{
    struct nic_span span = {0, 0};
    for (int rail = grouping->count - 1; rail >= 0; rail--)
        if (parts[rail] >= first && parts[rail] < end)
            span = (struct nic_span){rail, span.count + 1};
    return span;
}

static struct nic_span beneath(const struct grouping *grouping, int top)
{
    return span_of(grouping, grouping->places, top, grouping->chassis->parts[top].end);
}

static int home_of(const struct grouping *grouping, int part)
{
    while (part && !beneath(grouping, part).count)
        part = grouping->chassis->parts[part].parent;
    return part;
}

/* Counts the GPUs before the part `end` that have this home. */
static int gpus_of(const struct grouping *grouping, int home, int end)
{
    int gpus = 0;
    for (int part = home; part < end; part++)
        gpus += grouping->chassis->parts[part].kind == PART_GPU && home_of(grouping, part) == home;
    return gpus;
}

static int owner_of(const struct grouping *grouping, int part)
{
    const struct part *parts = grouping->chassis->parts;
    while (!part_has_cpus(&parts[part]) && !gpus_of(grouping, part, parts[part].end))
        part = parts[part].parent;
    return part;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    const int differences[] = {a->owner_end - b->owner_end,
                               b->owner - a->owner,
                               !a->place - !b->place,
                               a->round - b->round,
                               a->card_position - b->card_position,
                               a->place - b->place,
                               a->place ? strverscmp(a->nic.name, b->nic.name) : 0};
    for (size_t i = 0; i < LENGTH(differences); i++)
        if (differences[i])
            return differences[i];
    return a->given - b->given;
}

/* Bus order does not tell the NICs of a card apart in the same way on every host. */
static void alternate(const struct chassis *chassis, struct entry *entries, int count)
{
    for (struct entry *entry = entries; entry < entries + count; entry++) {
        entry->card_position = chassis->parts[entry->place].card_position;
        for (const struct entry *before = entries; before < entry; before++)
            entry->round +=
                before->owner == entry->owner && before->card_position == entry->card_position;
    }
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
}

void grouping_make(struct grouping *out, const struct chassis *chassis,
                   const struct platform *platform, struct nic *nics, int count)
{
    assert(count <= NICS_MOST);
    *out = (struct grouping){.chassis = chassis, .count = count};
    for (int i = 0; i < count; i++)
        out->places[i] = place_of(chassis, &nics[i]);
    struct entry entries[NICS_MOST];
    for (int i = 0; i < count; i++) {
        int owner = owner_of(out, out->places[i]);
        entries[i] = (struct entry){.nic = nics[i],
                                    .given = i,
                                    .place = out->places[i],
                                    .owner = owner,
                                    .owner_end = chassis->parts[owner].end};
    }
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    if (platform->alternates)
        alternate(chassis, entries, count);
    for (int rail = 0; rail < count; rail++) {
        nics[rail] = entries[rail].nic;
        out->places[rail] = entries[rail].place;
        out->owners[rail] = entries[rail].owner;
    }
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

struct nic_span grouping_for_gpu(const struct grouping *grouping, const struct part *gpu,
                                 struct text *why)
{
    const struct part *parts = grouping->chassis->parts;
    int index = (int)(gpu - parts), home = home_of(grouping, index);
    struct nic_span pool = span_of(grouping, grouping->owners, home, home + 1);
    if (!pool.count) /* all are nearer to something else, and must be shared with that */
        pool = beneath(grouping, home);
    int turn = gpus_of(grouping, home, index), gpus = gpus_of(grouping, home, parts[home].end);
    assert(turn < gpus);
    part_describe(why, &parts[home]);
    text_add(why, " has %d NIC%s for %d GPU%s", pool.count, plural(pool.count), gpus, plural(gpus));
    int first = turn * pool.count / gpus, end = (turn + 1) * pool.count / gpus;
    return (struct nic_span){pool.first + first, end > first ? end - first : 1};
}

/* The smallest part that has all of those CPUs which the machine has. Of parts with the same CPUs
 * it is the highest, since what hangs there is just as near. */
static int part_around(const struct chassis *chassis, const cpu_set_t *cpus)
{
    const struct part *parts = chassis->parts;
    cpu_set_t known, common;
    CPU_AND(&known, cpus, &parts[0].cpus);
    int best = 0;
    for (int part = 1; part < chassis->count && CPU_COUNT(&known); part++) {
        CPU_AND(&common, &known, &parts[part].cpus);
        if (CPU_EQUAL(&common, &known) &&
            CPU_COUNT(&parts[part].cpus) < CPU_COUNT(&parts[best].cpus))
            best = part;
    }
    return best;
}

struct nic_span grouping_for_cpus(const struct grouping *grouping, const cpu_set_t *cpus,
                                  struct text *why)
{
    int around = part_around(grouping->chassis, cpus), home = home_of(grouping, around);
    struct nic_span group = beneath(grouping, home);
    text_add(why, around ? "the rank is bound within " : "the rank may run anywhere in ");
    part_describe(why, &grouping->chassis->parts[around]);
    if (home != around) {
        text_add(why, ", which has no NIC, in ");
        part_describe(why, &grouping->chassis->parts[home]);
    }
    text_add(why, ", which has %d NIC%s", group.count, plural(group.count));
    return group;
}
