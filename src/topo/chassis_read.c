/* Copies what matters from hwloc's tree. This is the only file that knows hwloc. */
#include "base/gpu.h"
#include "topo/chassis.h"

#ifdef HAVE_HWLOC
#include <hwloc.h>
#endif

#if defined(HAVE_HWLOC) && HWLOC_API_VERSION >= 0x20100 && HWLOC_API_VERSION < 0x30000

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define HWLOC_LIBRARY "libhwloc.so.15"

enum { CLASS_NETWORK = 0x02, CLASS_DISPLAY = 0x03, SUBCLASS_INFINIBAND = 0x0c06 };

#define HWLOC_CALLS(X)              \
    X(topology_init)                \
    X(topology_set_flags)           \
    X(topology_set_components)      \
    X(topology_set_io_types_filter) \
    X(topology_set_xml)             \
    X(topology_load)                \
    X(topology_destroy)             \
    X(get_obj_by_depth)             \
    X(bitmap_isset)                 \
    X(bitmap_iszero)

struct hwloc_calls {
#define CALL_FIELD(name) __typeof__(hwloc_##name) *name;
    HWLOC_CALLS(CALL_FIELD)
};

struct reader {
    struct hwloc_calls hwloc;
    struct chassis *chassis; /* without parts while they are only counted */
    struct part scratch;
};

/* The library is never unloaded, since the program or its MPI may be using it too. */
static bool find_calls(struct hwloc_calls *out, struct text *why)
{
#define CALL_ROW(name) {"hwloc_" #name, &out->name},
    const struct {
        const char *symbol;
        void *field;
    } calls[] = {HWLOC_CALLS(CALL_ROW)};
    void *library = dlopen(HWLOC_LIBRARY, RTLD_NOW);
    if (!library) {
        text_add(why, "hwloc cannot be loaded (%s)", dlerror());
        return false;
    }
    for (size_t i = 0; i < LENGTH(calls); i++) {
        void *call = dlsym(library, calls[i].symbol);
        if (!call) {
            text_add(why, "hwloc is older than 2.1 (it lacks %s)", calls[i].symbol);
            return false;
        }
        memcpy(calls[i].field, &call, sizeof call);
    }
    return true;
}

/* The kernel's files tell all that is needed. The other sources start GPU runtimes, connect to
 * displays, move the thread from core to core, or are not thread-safe. */
static bool load(const struct hwloc_calls *hwloc, hwloc_topology_t topology, const char *file)
{
    static const char *const unwanted[] = {"cuda",      "nvml", "opencl", "rsmi",
                                           "levelzero", "gl",   "x86",    "pci"};
    for (size_t i = 0; i < LENGTH(unwanted); i++) /* fails for those that are not installed */
        hwloc->topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                       unwanted[i]);
    return hwloc->topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) == 0 &&
           hwloc->topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) == 0 &&
           (!file || hwloc->topology_set_xml(topology, file) == 0) &&
           hwloc->topology_load(topology) == 0;
}

static struct part *part_at(struct reader *reader, int index)
{
    return reader->chassis->parts ? &reader->chassis->parts[index] : &reader->scratch;
}

static void add_name(struct text *text, enum part_kind kind, hwloc_obj_t object)
{
    const union hwloc_obj_attr_u *facts = object->attr;
    if (kind == PART_PACKAGE || kind == PART_NODE) {
        text_add(text, "%u", kind == PART_NODE ? object->os_index : object->logical_index);
    } else if (kind == PART_ROOT_COMPLEX) {
        text_add(text, "%04x:%02x", facts->bridge.downstream.pci.domain,
                 facts->bridge.downstream.pci.secondary_bus);
    } else if (kind == PART_SWITCH || kind == PART_GPU || kind == PART_NIC) {
        const struct hwloc_pcidev_attr_s *pci =
            kind == PART_SWITCH ? &facts->bridge.upstream.pci : &facts->pcidev;
        text_add(text, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev, pci->func);
    } else if (kind != PART_MACHINE && object->name) {
        text_add(text, "%s", object->name);
    }
}

static int add_part(struct reader *reader, enum part_kind kind, hwloc_obj_t object, int parent)
{
    int index = reader->chassis->count++;
    struct part *part = part_at(reader, index);
    *part = (struct part){.kind = kind, .parent = parent};
    struct text name = TEXT(part->name);
    add_name(&name, kind, object);
    for (unsigned cpu = 0; object->cpuset && cpu < CPU_SETSIZE; cpu++)
        if (reader->hwloc.bitmap_isset(object->cpuset, cpu))
            CPU_SET(cpu, &part->cpus);
    return index;
}

/* On AWS, the last byte of a GUID numbers the NICs of one card. */
static int card_position(hwloc_obj_t port)
{
    const char *guid = hwloc_obj_get_info_by_name(port, "NodeGUID");
    const char *last = guid ? strrchr(guid, ':') : NULL;
    return last ? (int)(strtoul(last + 1, NULL, 16) & 0xff) : 0;
}

static void add_nic(struct reader *reader, hwloc_obj_t device, int parent)
{
    int nic = add_part(reader, PART_NIC, device, parent);
    for (hwloc_obj_t port = device->io_first_child; port; port = port->next_sibling) {
        if (port->type != HWLOC_OBJ_OS_DEVICE)
            continue;
        if (port->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK) {
            add_part(reader, PART_IP_PORT, port, nic);
        } else if (port->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) {
            add_part(reader, PART_RDMA_PORT, port, nic);
            part_at(reader, nic)->card_position = card_position(port);
        }
    }
}

/* The vendor tells a GPU from the display of a server's management chip. */
static void add_device(struct reader *reader, hwloc_obj_t device, int parent)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    if (pci->class_id >> 8 == CLASS_DISPLAY && pci->vendor_id == GPU_PCI_VENDOR)
        add_part(reader, PART_GPU, device, parent);
    else if (pci->class_id >> 8 == CLASS_NETWORK || pci->class_id == SUBCLASS_INFINIBAND)
        add_nic(reader, device, parent);
}

/* Most bridges are only ports, which lead to one bridge or to the functions of one card. */
static bool is_switch(hwloc_obj_t bridge)
{
    hwloc_obj_t first = bridge->io_first_child;
    for (hwloc_obj_t other = first ? first->next_sibling : NULL; other; other = other->next_sibling)
        if (first->type != HWLOC_OBJ_PCI_DEVICE || other->type != HWLOC_OBJ_PCI_DEVICE ||
            other->attr->pcidev.dev != first->attr->pcidev.dev)
            return true;
    return false;
}

/* Further nodes of the same CPUs are other kinds of memory. A cache may stand before the node. */
static hwloc_obj_t first_node(const struct reader *reader, hwloc_obj_t object)
{
    hwloc_obj_t node = object->memory_first_child;
    while (node && node->type != HWLOC_OBJ_NUMANODE)
        node = node->memory_first_child;
    return node && !reader->hwloc.bitmap_iszero(node->cpuset) ? node : NULL;
}

/* Gives the part from which the object's children hang. hwloc has a NUMA node beside what is near
 * it, and here it goes above. */
static int add_object(struct reader *reader, hwloc_obj_t object, int parent)
{
    if (object->type == HWLOC_OBJ_MACHINE)
        parent = add_part(reader, PART_MACHINE, object, parent);
    else if (object->type == HWLOC_OBJ_PACKAGE)
        parent = add_part(reader, PART_PACKAGE, object, parent);
    else if (object->type == HWLOC_OBJ_PCI_DEVICE)
        add_device(reader, object, parent);
    else if (object->type == HWLOC_OBJ_BRIDGE &&
             object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST)
        parent = add_part(reader, PART_ROOT_COMPLEX, object, parent);
    else if (object->type == HWLOC_OBJ_BRIDGE && is_switch(object))
        parent = add_part(reader, PART_SWITCH, object, parent);
    hwloc_obj_t node = first_node(reader, object);
    return node ? add_part(reader, PART_NODE, node, parent) : parent;
}

static void add_tree(struct reader *reader, hwloc_obj_t object, int parent)
{
    parent = add_object(reader, object, parent);
    for (hwloc_obj_t child = object->first_child; child; child = child->next_sibling)
        add_tree(reader, child, parent);
    for (hwloc_obj_t child = object->io_first_child; child; child = child->next_sibling)
        add_tree(reader, child, parent);
}

static void mark_ends(struct chassis *chassis)
{
    for (int index = chassis->count - 1; index >= 0; index--) {
        struct part *part = &chassis->parts[index], *parent = &chassis->parts[part->parent];
        if (!part->end)
            part->end = index + 1;
        if (!parent->end)
            parent->end = part->end;
    }
}

static bool copy(struct reader *reader, hwloc_topology_t topology)
{
    struct chassis *chassis = reader->chassis;
    hwloc_obj_t root = reader->hwloc.get_obj_by_depth(topology, 0, 0);
    add_tree(reader, root, 0);
    chassis->parts = chassis->count ? calloc((size_t)chassis->count, sizeof(struct part)) : NULL;
    chassis->count = 0;
    if (!chassis->parts)
        return false;
    add_tree(reader, root, 0);
    mark_ends(chassis);
    return true;
}

bool chassis_read(const char *file, struct chassis *out, struct text *why)
{
    *out = (struct chassis){0};
    struct reader reader = {.chassis = out};
    if (!find_calls(&reader.hwloc, why))
        return false;
    hwloc_topology_t topology;
    bool done = reader.hwloc.topology_init(&topology) == 0;
    if (done) {
        done = load(&reader.hwloc, topology, file) && copy(&reader, topology);
        reader.hwloc.topology_destroy(topology);
    }
    if (!done && file)
        text_add(why, "hwloc cannot read %s, which HWLOC_XMLFILE names", file);
    else if (!done)
        text_add(why, "hwloc cannot read this machine");
    return done;
}

#else

bool chassis_read(const char *file, struct chassis *out, struct text *why)
{
    (void)file;
    *out = (struct chassis){0};
    text_add(why,
             "hwloc is not in this build of Covey (it needs the headers of 2.1 or a later 2.x)");
    return false;
}

#endif
