/* All ranks of a job as a team of the plugin for one-sided calls, in either version. */
#ifndef PLUGIN_CREW_H
#define PLUGIN_CREW_H

#include "plugin/driver.h"

struct crew {
    int version;
    struct nccl_rma_setup setup;
    struct nccl_rma_ending ending;
    void *context, *team, *queues;
};

/* A place in a window. */
struct at {
    void *window;
    uint64_t offset;
};

struct crew crew_start(struct rank *self, int version, int device);
void crew_end(const struct crew *crew);
void *crew_register(const struct crew *crew, void *data, size_t bytes, int type);

ncclResult_t crew_put(const struct crew *crew, struct at from, struct at to, size_t bytes, int rank,
                      void **request);
/* An `addend` of 0 stands for an increment. */
ncclResult_t crew_signal(const struct crew *crew, struct at from, struct at to, size_t bytes,
                         int rank, struct at signal, uint64_t addend, void **request);
ncclResult_t crew_get(const struct crew *crew, struct at from, struct at to, size_t bytes, int rank,
                      void **request);
ncclResult_t crew_await(const struct crew *crew, void *request);

/* job_meet, in a way that ThreadSanitizer too sees as ordering the plugin's threads. */
void crew_meet(struct rank *self, const struct crew *crew);

/* Each rank puts pieces of up to `longest` bytes to the next, which checks them at their signal. */
void crew_pass_round(struct rank *self, const struct crew *crew, int rounds, size_t longest);

#endif
