#include "topo/nics.h"

#include <limits.h>
#include <unistd.h>

#include "base/gpu.h"
#include "device/device.h"
#include "topo/grouping.h"

static bool has_hardware(const char *class, const char *name)
{
    char path[PATH_MAX];
    struct text text = TEXT(path);
    text_add(&text, "/sys/class/%s/%s/device", class, name);
    return access(path, F_OK) == 0;
}

static bool some_may_have_a_place(const struct nic *nics, int count)
{
    for (const struct nic *nic = nics; nic < nics + count; nic++)
        if (nic->pci[0] || has_hardware("net", nic->name) || has_hardware("infiniband", nic->name))
            return true;
    return chassis_file() != NULL;
}

/* NULL, with the reason in `why`, if it could not tell the NICs apart. */
static const struct chassis *useful_chassis(const struct nic *nics, int count, struct text *why)
{
    if (count == 1)
        text_add(why, "there is one NIC");
    else if (!some_may_have_a_place(nics, count))
        text_add(why, "no NIC is a PCI device");
    else
        return chassis_get(why);
    return NULL;
}

static const struct part *gpu_of(const struct chassis *chassis, int device)
{
    char pci[PCI_TEXT_MAX];
    struct text text = TEXT(pci);
    if (!device_is_gpu(device) || device_add_pci(&text, gpu_ordinal(device)) != COVEY_OK)
        return NULL;
    return chassis_find(chassis, PART_GPU, pci);
}

/* The sum of the seat's digits in base `shares`. Unlike the last digit alone, it also varies among
 * every second or fourth seat, which is what a NUMA node has when ranks are dealt out in turn. */
static int share_of(int seat, int shares)
{
    int sum = 0;
    for (; seat > 0; seat /= shares)
        sum += seat % shares;
    return sum % shares;
}

/* The last share overlaps the one before it, so that every rank has as many rails. */
static struct nic_span narrow(struct nic_span group, int most, int seat, struct text *why)
{
    if (group.count <= most)
        return group;
    int skipped = most * share_of(seat, (group.count + most - 1) / most);
    if (skipped > group.count - most)
        skipped = group.count - most;
    text_add(why, ", and it takes %d of those %d NICs", most, group.count);
    return (struct nic_span){group.first + skipped, most};
}

struct nic_span nics_arrange(struct nic *nics, int count, const struct nic_user *user, int most,
                             struct text *why)
{
    assert(count >= 1 && count <= NICS_MOST && most >= 1);
    const struct chassis *chassis = useful_chassis(nics, count, why);
    if (!chassis)
        return narrow((struct nic_span){0, count}, most, user->seat, why);

    struct grouping grouping;
    grouping_make(&grouping, chassis, platform_find(), nics, count);
    const struct part *gpu = gpu_of(chassis, user->device);
    if (gpu)
        return narrow(grouping_for_gpu(&grouping, gpu, why), most, 0, why);
    if (device_is_gpu(user->device))
        text_add(why, "the GPU's place is unknown, but ");
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        CPU_ZERO(&cpus);
    return narrow(grouping_for_cpus(&grouping, &cpus, why), most, user->seat, why);
}

/* Marks each rail that begins the NICs of another GPU or owner. */
static void mark_starts(const struct chassis *chassis, struct nic *nics, int count, bool *starts)
{
    char reasons[8];
    struct text unread = TEXT(reasons);
    struct grouping grouping;
    grouping_make(&grouping, chassis, platform_find(), nics, count);
    for (int rail = 1; rail < count; rail++)
        starts[rail] = grouping.owners[rail] != grouping.owners[rail - 1];
    for (const struct part *part = chassis->parts; part < chassis->parts + chassis->count; part++)
        if (part->kind == PART_GPU)
            starts[grouping_for_gpu(&grouping, part, &unread).first] = true;
}

int nics_divide(struct nic *nics, int count, bool have_places, int most,
                struct nic_span groups[NICS_MOST])
{
    char reasons[8];
    struct text unread = TEXT(reasons);
    bool starts[NICS_MOST] = {false};
    int made = 0;
    const struct chassis *chassis = have_places ? useful_chassis(nics, count, &unread) : NULL;
    if (chassis)
        mark_starts(chassis, nics, count, starts);
    for (int rail = 0; rail < count; rail++) {
        if (!made || starts[rail] || groups[made - 1].count == most)
            groups[made++] = (struct nic_span){rail, 0};
        groups[made - 1].count++;
    }
    return made;
}
