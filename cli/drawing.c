#include "drawing.h"

#include <stdio.h>
#include <string.h>

#include "base/gpu.h"
#include "device/device.h"
#include "topo/grouping.h"

#define LINE_MAX_BYTES 1024

struct drawing {
    const struct part *parts;
    const struct nic *nics;
    struct grouping grouping;
};

static void print_platform(const struct platform *platform)
{
    static const char *const protocols[] = {
        [PLATFORM_ANY_PROTOCOL] = "any", [PLATFORM_TAGGED] = "tagged", [PLATFORM_WRITE] = "write"};
    char line[LINE_MAX_BYTES];
    struct text text = TEXT(line);
    text_add(&text, "%s protocol, rails %s", protocols[platform->protocol],
             platform->rails_cross ? "cross" : "do not cross");
    if (platform->latency) {
        text_add(&text, ", latency ");
        text_add_duration(&text, platform->latency);
    }
    if (platform->alternates)
        text_add(&text, ", the NICs of a card alternate");
    printf("  platform %s: %s\n", platform->name, line);
}

static void add_rail(struct text *text, const struct nic *nics, int rail)
{
    text_add(text, "%s is rail %d", nics[rail].name, rail);
    if (nics[rail].mbit) {
        text_add(text, " at ");
        text_add_rate(text, nics[rail].mbit);
    }
}

static void add_group(struct text *text, struct nic_span group)
{
    if (group.count == 1)
        text_add(text, "rail %d", group.first);
    else
        text_add(text, "rails %d-%d", group.first, group.first + group.count - 1);
}

/* "0-15,32-47" */
static void add_cpu_list(struct text *text, const cpu_set_t *cpus)
{
    const char *before = "";
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        int first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        text_add(text, "%s%d", before, first);
        if (cpu > first)
            text_add(text, "-%d", cpu);
        before = ",";
    }
}

static void add_node(struct text *text, const struct drawing *drawing, const struct part *node)
{
    text_add(text, ", CPU%s ", CPU_COUNT(&node->cpus) == 1 ? "" : "s");
    add_cpu_list(text, &node->cpus);
    if (!drawing->grouping.count)
        return;
    char unshown[1];
    struct text why = TEXT(unshown);
    text_add(text, ": ");
    add_group(text, grouping_for_cpus(&drawing->grouping, &node->cpus, &why));
}

static void add_ordinal(struct text *text, const struct part *gpu)
{
    int count = 0;
    if (device_count(&count) != COVEY_OK)
        return;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char pci[PCI_TEXT_MAX];
        struct text address = TEXT(pci);
        if (device_add_pci(&address, ordinal) == COVEY_OK && strcmp(pci, gpu->name) == 0)
            text_add(text, ", " GPU_WORD ":%d", ordinal);
    }
}

static void add_gpu(struct text *text, const struct drawing *drawing, const struct part *gpu)
{
    add_ordinal(text, gpu);
    if (!drawing->grouping.count)
        return;
    char reason[LINE_MAX_BYTES];
    struct text why = TEXT(reason);
    text_add(text, ": ");
    add_group(text, grouping_for_gpu(&drawing->grouping, gpu, &why));
    text_add(text, " (%s)", reason);
}

static void add_nic(struct text *text, const struct drawing *drawing, int nic)
{
    int rails = 0;
    for (int rail = 0; rail < drawing->grouping.count; rail++)
        if (drawing->grouping.places[rail] == nic) {
            text_add(text, rails++ ? ", " : ": ");
            add_rail(text, drawing->nics, rail);
        }
    if (rails)
        return;
    for (int port = nic + 1; port < drawing->parts[nic].end; port++)
        text_add(text, ", %s", drawing->parts[port].name);
    text_add(text, ": unused");
}

/* Leaves out ports, and bridges to nothing but disks and the like. */
static bool is_drawn(const struct part *parts, int top)
{
    for (int part = top; part < parts[top].end; part++)
        if (part_has_cpus(&parts[part]) || parts[part].kind == PART_GPU ||
            parts[part].kind == PART_NIC)
            return true;
    return false;
}

static bool is_last_drawn(const struct part *parts, int part)
{
    for (int next = parts[part].end; next < parts[parts[part].parent].end; next = parts[next].end)
        if (is_drawn(parts, next))
            return false;
    return true;
}

static void add_branches(struct text *text, const struct part *parts, int part, bool innermost)
{
    if (!part)
        return;
    add_branches(text, parts, parts[part].parent, false);
    if (is_last_drawn(parts, part))
        text_add(text, innermost ? "`- " : "   ");
    else
        text_add(text, innermost ? "|- " : "|  ");
}

static void print_part(const struct drawing *drawing, int index)
{
    const struct part *part = &drawing->parts[index];
    char line[LINE_MAX_BYTES];
    struct text text = TEXT(line);
    add_branches(&text, drawing->parts, index, true);
    part_describe(&text, part);
    if (part->kind == PART_MACHINE && chassis_file())
        text_add(&text, ", as %s describes it", chassis_file());
    else if (part->kind == PART_NODE)
        add_node(&text, drawing, part);
    else if (part->kind == PART_GPU)
        add_gpu(&text, drawing, part);
    else if (part->kind == PART_NIC)
        add_nic(&text, drawing, index);
    printf("  %s\n", line);
}

static void print_placeless(const struct nic *nics, int rail)
{
    char line[LINE_MAX_BYTES];
    struct text text = TEXT(line);
    add_rail(&text, nics, rail);
    printf("  in no known place: %s\n", line);
}

void drawing_print(struct nic *nics, int count)
{
    printf("\nTopology\n");
    print_platform(platform_find());
    char excuse[LINE_MAX_BYTES];
    struct text why = TEXT(excuse);
    const struct chassis *chassis = chassis_get(&why);
    struct drawing drawing = {.nics = nics};
    if (chassis) {
        drawing.parts = chassis->parts;
        grouping_make(&drawing.grouping, chassis, platform_find(), nics, count);
        for (int part = 0; part < chassis->count; part++)
            if (is_drawn(chassis->parts, part))
                print_part(&drawing, part);
    } else {
        printf("  all NICs are one group, since %s\n", excuse);
    }
    for (int rail = 0; rail < count; rail++)
        if (!drawing.grouping.places[rail])
            print_placeless(nics, rail);
}

static int list_ports(const struct chassis *chassis, enum part_kind kind, struct nic *out)
{
    int count = 0;
    for (int part = 0; part < chassis->count && count < NICS_MOST; part++)
        if (chassis->parts[part].kind == kind) {
            out[count] = (struct nic){.index = count};
            memcpy(out[count++].name, chassis->parts[part].name, NIC_NAME_MAX);
        }
    return count;
}

int drawing_find_nics(struct nic out[NICS_MOST])
{
    char unshown[1];
    struct text why = TEXT(unshown);
    const struct chassis *chassis = chassis_get(&why);
    if (!chassis)
        return 0;
    int count = list_ports(chassis, PART_RDMA_PORT, out);
    return count ? count : list_ports(chassis, PART_IP_PORT, out);
}
