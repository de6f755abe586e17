#include "run/cores.h"

#include <stdio.h>
#include <stdlib.h>

/* A core goes by its lowest hardware thread. */
static int core_of(int cpu)
{
    char path[96], siblings[32];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    FILE *file = fopen(path, "re");
    if (!file)
        return cpu;
    int core = fgets(siblings, sizeof siblings, file) ? (int)strtol(siblings, NULL, 10) : cpu;
    fclose(file);
    return core;
}

int cores_find(struct cores *out)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return -1;
    int owners[CPU_SETSIZE];
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        owners[cpu] = CPU_ISSET(cpu, &allowed) ? core_of(cpu) : -1;
    *out = (struct cores){0};
    for (int core = 0; core < CPU_SETSIZE; core++) {
        for (int cpu = core; cpu < CPU_SETSIZE; cpu++)
            if (owners[cpu] == core)
                out->cpus[out->cpu_count++] = cpu;
        if (out->cpu_count > out->first[out->count])
            out->first[++out->count] = out->cpu_count;
    }
    return 0;
}

cpu_set_t cores_share(const struct cores *cores, int rank, int ranks)
{
    int begin = rank * cores->cpu_count / ranks, end = begin + 1;
    if (ranks <= cores->count) {
        begin = cores->first[rank * cores->count / ranks];
        end = cores->first[(rank + 1) * cores->count / ranks];
    }
    cpu_set_t share;
    CPU_ZERO(&share);
    for (int i = begin; i < end; i++)
        CPU_SET(cores->cpus[i], &share);
    return share;
}
