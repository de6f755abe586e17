#include "comm/create.h"

#include <limits.h>
#include <stdlib.h>

#include "base/error.h"

covey_status creation_run(struct job *job)
{
    struct creation *creation = CONTAINER(job, struct creation, job);
    return comm_make(&creation->founding, creation->out);
}

static void free_creation(struct job *job)
{
    free(CONTAINER(job, struct creation, job));
}

covey_status creation_new(size_t bytes, const covey_config *config, const covey_comm *parent,
                          covey_comm **destination, struct creation **out)
{
    if (!destination)
        return error_set(COVEY_ERR_ARGUMENT,
                         "`out` is NULL, so the communicator has nowhere to go");
    struct creation *creation = calloc(1, bytes);
    if (!creation)
        return error_no_memory();
    creation->job = (struct job){.run = creation_run, .free = free_creation};
    creation->out = destination;
    *out = creation;
    return founding_prepare(&creation->founding, config, parent);
}

covey_status creation_conclude(struct creation *creation, covey_status status)
{
    if (status == COVEY_OK)
        return group_add_job(&creation->job);
    if (creation)
        creation->job.free(&creation->job);
    return status;
}

static covey_status take_place(struct founding *founding, int rank, int size)
{
    if (size < 1 || size > HOST_MAX_RANKS)
        return error_set(COVEY_ERR_ARGUMENT, "the size is %d; a communicator has 1 to %d ranks",
                         size, HOST_MAX_RANKS);
    if (rank < 0 || rank >= size)
        return error_set(COVEY_ERR_ARGUMENT, "the rank is %d; with a size of %d it must be 0 to %d",
                         rank, size, size - 1);
    founding->rank = rank;
    founding->size = size;
    return COVEY_OK;
}

static covey_status missing(const char *variable, const char *given)
{
    return error_set(COVEY_ERR_ARGUMENT,
                     "%s is set but %s is not; start the program with `covey run`, or set RANK, "
                     "WORLD_SIZE, COVEY_ADDR and COVEY_SECRET",
                     given, variable);
}

static covey_status place_from_env(struct founding *founding)
{
    const struct params *params = &founding->params;
    int rank = -1, size = -1;
    TRY(params_read_integer("WORLD_SIZE", 1, HOST_MAX_RANKS, &size));
    TRY(params_read_integer("RANK", 0, size > 0 ? size - 1 : INT_MAX, &rank));
    if (size < 0 && (rank >= 0 || params->addr[0]))
        return missing("WORLD_SIZE", rank >= 0 ? "RANK" : "COVEY_ADDR");
    if (size <= 1)
        return take_place(founding, 0, 1);
    if (rank < 0 || !params->addr[0] || !params->secret[0])
        return missing(rank < 0           ? "RANK"
                       : !params->addr[0] ? "COVEY_ADDR"
                                          : "COVEY_SECRET",
                       "WORLD_SIZE");
    covey_status status = venue_from_address(params->addr, params->secret, &founding->venue);
    if (status != COVEY_OK)
        return error_set(status, "COVEY_ADDR: %s", covey_last_error());
    return take_place(founding, rank, size);
}

covey_status covey_comm_from_env(const covey_config *config, covey_comm **out)
{
    struct creation *creation = NULL;
    covey_status status = creation_new(sizeof *creation, config, NULL, out, &creation);
    if (status == COVEY_OK)
        status = place_from_env(&creation->founding);
    return creation_conclude(creation, status);
}

covey_status covey_comm_from_address(const char *address, const char *secret, int rank, int size,
                                     const covey_config *config, covey_comm **out)
{
    struct creation *creation = NULL;
    covey_status status = creation_new(sizeof *creation, config, NULL, out, &creation);
    if (status == COVEY_OK)
        status = take_place(&creation->founding, rank, size);
    if (status == COVEY_OK)
        status = venue_from_address(address, secret, &creation->founding.venue);
    return creation_conclude(creation, status);
}

covey_status covey_id_make(covey_id *out)
{
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` is NULL", __func__);
    struct params params;
    TRY(params_read(&params));
    return venue_offer(&params, false, NULL, out);
}

covey_status covey_comm_from_id(const covey_id *id, int rank, int size, const covey_config *config,
                                covey_comm **out)
{
    if (!id)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the id is NULL", __func__);
    struct creation *creation = NULL;
    covey_status status = creation_new(sizeof *creation, config, NULL, out, &creation);
    if (status == COVEY_OK)
        status = take_place(&creation->founding, rank, size);
    if (status == COVEY_OK)
        status = venue_from_id(id, NULL, &creation->founding.venue);
    return creation_conclude(creation, status);
}
