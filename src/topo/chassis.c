#include "topo/chassis.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#define EXCUSE_MAX 256

/* Not the lock of net/forks.h, for which the service thread would have to wait as long. */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void)
{
    pthread_mutex_lock(&reading);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&reading);
}

/* A child inherits neither hwloc's open files nor its locks. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

const char *chassis_file(void)
{
    const char *file = getenv("HWLOC_XMLFILE");
    return file && *file ? file : NULL;
}

const struct chassis *chassis_get(struct text *why)
{
    static struct chassis chassis;
    static char excuse[EXCUSE_MAX];
    take_lock();
    if (!chassis.parts && !excuse[0]) {
        struct text text = TEXT(excuse);
        chassis_read(chassis_file(), &chassis, &text);
    }
    drop_lock();
    text_add(why, "%s", excuse);
    return chassis.parts ? &chassis : NULL;
}

const struct part *chassis_find(const struct chassis *chassis, enum part_kind kind,
                                const char *name)
{
    for (const struct part *part = chassis->parts; part < chassis->parts + chassis->count; part++)
        if (part->kind == kind && strcasecmp(part->name, name) == 0)
            return part;
    return NULL;
}

void part_describe(struct text *text, const struct part *part)
{
    static const char *const kinds[] = {[PART_MACHINE] = "the machine",
                                        [PART_PACKAGE] = "package ",
                                        [PART_NODE] = "NUMA node ",
                                        [PART_ROOT_COMPLEX] = "PCI root ",
                                        [PART_SWITCH] = "PCI switch ",
                                        [PART_GPU] = "GPU ",
                                        [PART_NIC] = "NIC ",
                                        [PART_RDMA_PORT] = "",
                                        [PART_IP_PORT] = ""};
    text_add(text, "%s%s", kinds[part->kind], part->name);
}
