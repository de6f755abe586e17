#include "comm/group.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/thread.h"
#include "comm/launch.h"
#include "exec/waiter.h"
#include "net/forks.h"

struct group {
    unsigned depth;
    unsigned generation; /* of the process that opened it */
    size_t count, capacity;
    covey_request **requests; /* then room for as many awaited ones */
    struct engine **engines;
    struct list jobs;
};

_Atomic int groups_open;
static _Thread_local struct group open_group;

bool group_open_here(void)
{
    return open_group.depth > 0;
}

covey_status group_reserve(void)
{
    struct group *group = &open_group;
    if (!group_is_open() || group->count < group->capacity)
        return COVEY_OK;
    size_t capacity = max_size(2 * group->capacity, 16);
    covey_request **requests = realloc(group->requests, 2 * capacity * sizeof(covey_request *));
    if (requests)
        group->requests = requests;
    struct engine **engines = realloc(group->engines, capacity * sizeof(struct engine *));
    if (engines)
        group->engines = engines;
    if (!requests || !engines)
        return error_no_memory();
    group->capacity = capacity;
    return COVEY_OK;
}

void group_add_request(covey_request *request)
{
    if (group_is_open())
        open_group.requests[open_group.count++] = request;
    else
        launch(&request, 1);
}

bool group_holds(const covey_request *request)
{
    for (size_t i = 0; group_is_open() && i < open_group.count; i++)
        if (open_group.requests[i] == request)
            return true;
    return false;
}

covey_status group_add_job(struct job *job)
{
    if (group_is_open()) {
        list_append(&open_group.jobs, &job->node);
        return COVEY_OK;
    }
    covey_status status = job->run(job);
    job->free(job);
    return status;
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    job->status = job->run(job);
    if (job->status != COVEY_OK)
        snprintf(job->error, sizeof job->error, "%s", covey_last_error());
    return NULL;
}

/* Each job may be waiting for another, so each gets a thread. One that gets none runs last, and at
 * worst meets its deadline. */
static void start_jobs(struct list *jobs)
{
    list_each (struct job, job, jobs, node)
        job->threaded = thread_start("covey-group", run_job, job, &job->thread) == COVEY_OK;
}

static covey_status finish_jobs(struct list *jobs, covey_status first)
{
    list_each (struct job, job, jobs, node) {
        if (job->threaded)
            pthread_join(job->thread, NULL);
        else
            run_job(job);
        if (first == COVEY_OK && job->status != COVEY_OK)
            first = error_set(job->status, "%s", job->error);
        job->free(job);
    }
    return first;
}

static covey_status finish_requests(covey_request **awaited, size_t count, struct engine **engines)
{
    if (count)
        waiter_wait_all(awaited, count, engines);
    covey_status first = COVEY_OK;
    for (size_t i = 0; i < count; i++) {
        if (first == COVEY_OK)
            first = request_result(awaited[i]);
        request_delete(awaited[i]);
    }
    return first;
}

static covey_status run_group(struct group *group)
{
    if (group->generation != forks_generation())
        return error_set(COVEY_ERR_STALE,
                         "the group belongs to the parent process; a forked child opens its own");
    covey_request **awaited = group->count ? group->requests + group->count : NULL;
    size_t n_awaited = 0;
    for (size_t i = 0; i < group->count; i++)
        if (group->requests[i]->awaited)
            awaited[n_awaited++] = group->requests[i];
    launch(group->requests, group->count);
    start_jobs(&group->jobs);
    return finish_jobs(&group->jobs, finish_requests(awaited, n_awaited, group->engines));
}

covey_status covey_group_begin(void)
{
    if (open_group.depth++ == 0) {
        open_group.generation = forks_generation();
        list_init(&open_group.jobs);
        atomic_fetch_add_explicit(&groups_open, 1, memory_order_relaxed);
    }
    return COVEY_OK;
}

covey_status covey_group_end(void)
{
    if (open_group.depth == 0)
        return error_set(COVEY_ERR_ARGUMENT, "%s: this thread has no open group", __func__);
    if (--open_group.depth > 0)
        return COVEY_OK;
    atomic_fetch_sub_explicit(&groups_open, 1, memory_order_relaxed);

    /* A notice that runs on this thread meanwhile may open a group of its own. */
    struct group group = open_group;
    list_init(&group.jobs);
    for (struct list *job; (job = list_pop(&open_group.jobs));)
        list_append(&group.jobs, job);
    open_group = (struct group){.depth = 0};
    covey_status status = run_group(&group);
    free(group.requests);
    free(group.engines);
    return status;
}
