#include "comm/create.h"

#include <stdlib.h>

#include "base/error.h"
#include "comm/options.h"
#include "start/check_in.h"
#include "start/door.h"
#include "start/start.h"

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

static covey_status check_place(int rank, int size)
{
    if (size < 1 || size > MAX_RANKS)
        return error_set(COVEY_ERR_ARGUMENT, "the size is %d; a communicator has 1 to %d ranks",
                         size, MAX_RANKS);
    if (rank < 0 || rank >= size)
        return error_set(COVEY_ERR_ARGUMENT, "the rank is %d; with a size of %d it must be 0 to %d",
                         rank, size, size - 1);
    return COVEY_OK;
}

static covey_status take_place(struct founding *founding, int rank, int size)
{
    founding->rank = rank;
    founding->size = size;
    return check_place(rank, size);
}

/* ---- Through a launcher or a store ---- */

struct started {
    struct creation creation;
    struct start start;
    struct door door; /* a newcomer has this instead */
};

static covey_status accept_invitation(struct started *started, const struct invitation *invitation)
{
    struct founding *founding = &started->creation.founding;
    founding->lookout = &started->door.lookout;
    TRY(take_place(founding, invitation->rank, invitation->size));
    TRY(venue_from_id(&invitation->id, founding->params.secret, &founding->venue));
    return creation_run(&started->creation.job);
}

/* If a grow fails for another rank's sake, the newcomer waits for the next. */
static covey_status run_newcomer(struct job *job)
{
    struct started *started = CONTAINER(job, struct started, creation.job);
    const struct params *params = &started->creation.founding.params;
    struct patience patience = patience_begin(started->creation.founding.name, JOINING, 1,
                                              params->timeout, params->warn_after);
    covey_status status;
    do {
        struct invitation invitation;
        status = door_knock(&started->door, &patience, &invitation);
        if (status != COVEY_OK)
            return error_set(status, "comm \"%s\": %s", patience.name, covey_last_error());
        status = accept_invitation(started, &invitation);
    } while (status == COVEY_ERR_PEER_LOST || status == COVEY_ERR_TIMEOUT ||
             status == COVEY_ERR_REVOKED);
    TRY(status);
    (*started->creation.out)->is_newcomer = true;
    check_in(params->ticket);
    return COVEY_OK;
}

static covey_status join_started(struct start *start, const struct venue *venue,
                                 struct lookout *lookout)
{
    struct creation *creation = &CONTAINER(start, struct started, start)->creation;
    creation->founding.venue = *venue;
    creation->founding.lookout = lookout;
    TRY(take_place(&creation->founding, start->launcher.rank, start->launcher.size));
    return creation_run(&creation->job);
}

static covey_status run_started(struct job *job)
{
    struct start *start = &CONTAINER(job, struct started, creation.job)->start;
    covey_status status = start_run(start);
    start_end(start); /* at once, for the group's next job at this place */
    if (status == COVEY_OK && !start->store.get)
        check_in(start->params->ticket);
    return status;
}

static void free_started(struct job *job)
{
    struct started *started = CONTAINER(job, struct started, creation.job);
    start_end(&started->start);
    door_close(&started->door);
    free(started);
}

/* With no `store`, the environment gives it all. A rank 0 whose settings are bad still finds the
 * way to the others, to tell them. */
static covey_status create_started(const covey_store *store, const char *prefix, int rank, int size,
                                   const covey_config *config, covey_comm **out)
{
    struct creation *creation = NULL;
    covey_status prepared = creation_new(sizeof(struct started), config, NULL, out, &creation);
    if (!creation)
        return prepared;
    struct started *started = CONTAINER(creation, struct started, creation);
    struct start *start = &started->start;
    creation->job = (struct job){.run = run_started, .free = free_started};
    if (!store && prepared == COVEY_OK && creation->founding.params.newcomer) {
        creation->job.run = run_newcomer;
        return creation_conclude(creation,
                                 door_prepare(&started->door, &creation->founding.params, 1));
    }
    start->name = creation->founding.name;
    start->params = &creation->founding.params;
    start->join = join_started;
    covey_status found =
        store ? start_from_store(start, store, prefix, rank, size) : start_from_env(start);
    if (found == COVEY_OK && prepared != COVEY_OK)
        start_give_up(start, prepared);
    return creation_conclude(creation, found == COVEY_OK ? prepared : found);
}

covey_status covey_comm_from_env(const covey_config *config, covey_comm **out)
{
    return create_started(NULL, NULL, 0, 0, config, out);
}

covey_status covey_comm_from_store(const covey_store *store, const char *prefix, int rank, int size,
                                   const covey_config *config, covey_comm **out)
{
    if (!store)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the store is NULL", __func__);
    covey_store known;
    TRY(options_read_store(store, &known));
    TRY(check_place(rank, size));
    return create_started(&known, prefix, rank, size, config, out);
}

/* ---- At a place that the caller knows ---- */

static covey_status create_placed(int rank, int size, const covey_config *config,
                                  covey_comm **destination, struct creation **out)
{
    TRY(creation_new(sizeof **out, config, NULL, destination, out));
    return take_place(&(*out)->founding, rank, size);
}

covey_status covey_comm_from_address(const char *address, const char *secret, int rank, int size,
                                     const covey_config *config, covey_comm **out)
{
    struct creation *creation = NULL;
    covey_status status = create_placed(rank, size, config, out, &creation);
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
    covey_status status = create_placed(rank, size, config, out, &creation);
    if (status == COVEY_OK)
        status = venue_from_id(id, NULL, &creation->founding.venue);
    return creation_conclude(creation, status);
}
