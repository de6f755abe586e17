/* Writes hwloc's XML for a machine that is described in one line:
 *
 *     P(...)  a package                 g     a GPU
 *     N(...)  a NUMA node               n     a NIC with an RDMA device and an interface
 *     R(...)  a PCI root complex        0, 1  the same, with that position on its card
 *     S(...)  a PCI switch              e     a NIC with only an interface
 *                                       v, d  a management chip's display, and a disk
 *
 * The 32 CPUs are dealt out to the nodes in turn. NICs are named rdma0 and eth0 onwards, and they
 * and GPUs are listed in the order of the line. Every switch and device sits behind a port. */
#ifndef UNIT_BLUEPRINT_H
#define UNIT_BLUEPRINT_H

#include <stdio.h>
#include <string.h>

#include "topo/nics.h"

#define BLUEPRINT_CPUS 32

struct blueprint {
    /* Like hosts may differ in these: the first bus, and what each root adds to the PCI domain. */
    int bus, domain_step;

    struct nic nics[NICS_MOST]; /* `index` is the place in this list */
    char gpus[16][PCI_TEXT_MAX];
    int nic_count, gpu_count, nodes;

    FILE *file;
    const char *at;
    int domain, next_node, objects;
};

static int blueprint_nodes_in(const char *part)
{
    int nodes = 0, depth = 0;
    for (; *part && (*part != ')' || depth > 1); part++) {
        depth += (*part == '(') - (*part == ')');
        nodes += *part == 'N';
    }
    return nodes;
}

static void blueprint_open(struct blueprint *print, const char *type)
{
    fprintf(print->file, "<object type=\"%s\" gp_index=\"%d\"", type, ++print->objects);
}

static void blueprint_close(struct blueprint *print)
{
    fputs("</object>\n", print->file);
}

static unsigned blueprint_cpus(const struct blueprint *print, unsigned nodes)
{
    assert(print->nodes > 0);
    unsigned cpus = 0;
    for (int cpu = 0; cpu < BLUEPRINT_CPUS; cpu++)
        cpus |= (nodes >> cpu % print->nodes & 1) << cpu;
    return cpus;
}

static void blueprint_open_sets(struct blueprint *print, const char *type, int number,
                                unsigned cpus, unsigned nodes)
{
    blueprint_open(print, type);
    fprintf(print->file,
            " os_index=\"%d\" cpuset=\"0x%08x\" complete_cpuset=\"0x%08x\" nodeset=\"0x%08x\""
            " complete_nodeset=\"0x%08x\">\n",
            number, cpus, cpus, nodes, nodes);
}

static void blueprint_open_package(struct blueprint *print)
{
    unsigned nodes = ((1u << blueprint_nodes_in(print->at - 1)) - 1) << print->next_node;
    blueprint_open_sets(print, "Package", print->next_node, blueprint_cpus(print, nodes), nodes);
}

static void blueprint_open_node(struct blueprint *print)
{
    int node = print->next_node++;
    unsigned cpus = blueprint_cpus(print, 1u << node);
    blueprint_open_sets(print, "Group", node, cpus, 1u << node);
    blueprint_open_sets(print, "NUMANode", node, cpus, 1u << node);
    blueprint_close(print);
    for (int cpu = node; cpu < BLUEPRINT_CPUS; cpu += print->nodes) {
        blueprint_open_sets(print, "PU", cpu, 1u << cpu, 1u << node);
        blueprint_close(print);
    }
}

static void blueprint_address(struct blueprint *print, char out[PCI_TEXT_MAX], const char *type)
{
    struct text text = text_over(out, PCI_TEXT_MAX);
    text_add(&text, "%04x:%02x:00.0", print->domain, print->bus++);
    fprintf(print->file, " pci_busid=\"%s\" pci_type=\"%s [0000:0000] 00\">\n", out, type);
}

static void blueprint_open_bridge(struct blueprint *print, bool root)
{
    char address[PCI_TEXT_MAX];
    print->domain = (print->domain + (root ? print->domain_step : 0)) & 0xffff;
    blueprint_open(print, "Bridge");
    fprintf(print->file, " bridge_type=\"%d-1\" depth=\"%d\" bridge_pci=\"%04x:[%02x-ff]\"", !root,
            !root, print->domain, print->bus + !root);
    if (root)
        fputs(">\n", print->file);
    else
        blueprint_address(print, address, "0604 [1000:c010]");
}

static void blueprint_nic(struct blueprint *print, char letter)
{
    int number = print->nic_count++;
    struct nic *nic = &print->nics[number];
    *nic = (struct nic){.index = number};
    snprintf(nic->name, sizeof nic->name, letter == 'e' ? "eth%d" : "rdma%d", number);
    blueprint_address(print, nic->pci, letter == 'n' ? "0207 [15b3:1021]" : "0200 [1d0f:efa1]");
    blueprint_open(print, "OSDev");
    fprintf(print->file, " name=\"eth%d\" osdev_type=\"2\"/>\n", number);
    if (letter == 'e')
        return;
    blueprint_open(print, "OSDev");
    fprintf(print->file, " name=\"%s\" osdev_type=\"3\">\n", nic->name);
    fprintf(print->file, "<info name=\"NodeGUID\" value=\"0a1b:2c3d:0000:%02x%02x\"/>\n",
            print->bus, letter == '1');
    blueprint_close(print);
}

static void blueprint_device(struct blueprint *print, char letter)
{
    char address[PCI_TEXT_MAX];
    blueprint_open(print, "PCIDev");
    if (letter == 'g')
        blueprint_address(print, print->gpus[print->gpu_count++], "0302 [10de:2330]");
    else if (letter == 'v' || letter == 'd')
        blueprint_address(print, address, letter == 'v' ? "0300 [1a03:2000]" : "0108 [144d:a808]");
    else
        blueprint_nic(print, letter);
}

static void blueprint_parts(struct blueprint *print)
{
    for (char letter; *print->at && (letter = *print->at++) != ')';) {
        if (letter == ' ' || letter == '(')
            continue;
        bool behind_port = !strchr("PNR", letter);
        if (behind_port)
            blueprint_open_bridge(print, false);
        if (letter == 'P')
            blueprint_open_package(print);
        else if (letter == 'N')
            blueprint_open_node(print);
        else if (letter == 'R' || letter == 'S')
            blueprint_open_bridge(print, letter == 'R');
        else
            blueprint_device(print, letter);
        if (strchr("PNRS", letter))
            blueprint_parts(print);
        blueprint_close(print);
        if (behind_port)
            blueprint_close(print);
    }
}

static void blueprint_write(struct blueprint *print, const char *line, FILE *file)
{
    print->file = file;
    print->at = line;
    for (const char *letter = line; *letter; letter++)
        print->nodes += *letter == 'N';
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
          "<topology version=\"2.0\">\n",
          file);
    blueprint_open_sets(print, "Machine", 0, ~0u, (1u << print->nodes) - 1);
    blueprint_parts(print);
    fputs("</object>\n</topology>\n", file);
}

#endif
