/* What all ways to make a communicator share. */
#ifndef NCCL_CREATE_H
#define NCCL_CREATE_H

#include "nccl/group.h"

/* The first member of an allocation, which is freed with it. */
struct creation {
    struct task task;
    char name[256]; /* empty for the default */
    uint64_t hash;
    ncclUniqueId id;
    int rank, size;
};

/* Reads the config, and makes the task and the new handle. With a `parent`, whose device and manner
 * are the defaults, that is the task's child, and else its communicator. */
ncclResult_t creation_new(size_t bytes, ncclResult_t (*run)(struct task *),
                          const ncclConfig_t *given, struct nccl_comm *parent, int device,
                          struct creation **out);

/* Gives the program its handle, unless `out` is NULL, and runs the task or adds it to the group. */
ncclResult_t creation_start(struct creation *creation, ncclComm_t *out);

/* For the task: how to make the core, and where it goes. */
covey_config creation_config(const struct creation *creation);
void creation_install(struct creation *creation, covey_comm *core);

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);

#endif
