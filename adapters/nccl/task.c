#include "nccl/task.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

ncclResult_t task_new(size_t bytes, ncclResult_t (*run)(struct task *), struct nccl_comm *comm,
                      enum need need, struct task **out)
{
    TRY(comm_hold(comm, need));
    struct task *task = calloc(1, bytes);
    if (!task) {
        comm_drop(comm);
        return error_no_memory();
    }
    task->run = run;
    task->comm = comm;
    *out = task;
    return ncclSuccess;
}

static bool is_polled(const struct task *task)
{
    return !task->comm->blocking && !task->always_blocks;
}

/* A blocking caller is told of a failure, so there it stays only with a handle that was never made.
 */
static void release(struct nccl_comm *comm, ncclResult_t result, bool was_polled)
{
    pthread_mutex_lock(&comm->lock);
    if (was_polled || !comm->core)
        comm_note_failure(comm, result);
    comm->in_progress -= was_polled;
    comm_drop_and_unlock(comm);
}

/* The child first, since programs poll the parent and then use the child. */
static void conclude(struct task *task, ncclResult_t result, bool was_polled)
{
    if (task->child)
        release(task->child, result, false);
    release(task->comm, result, was_polled);
}

void task_cancel(struct task *task, ncclResult_t result)
{
    conclude(task, result, false);
    free(task);
}

/* ---- Running ---- */

static int is_aborted(void *argument)
{
    const struct task *task = argument;
    return task->comm->aborted || (task->child && task->child->aborted);
}

static void perform(struct task *task)
{
    struct nccl_comm *comm = task->comm;
    pthread_mutex_lock(&comm->lock);
    while (comm->tasks_ended != task->turn)
        pthread_cond_wait(&comm->task_ended, &comm->lock);
    comm_unlock(comm);

    covey_set_interrupt(is_aborted, task);
    task->result = task->run(task);
    covey_set_interrupt(NULL, NULL);
    snprintf(task->sentence, sizeof task->sentence, "%s", error_sentence());

    pthread_mutex_lock(&comm->lock);
    comm->tasks_ended++;
    pthread_cond_broadcast(&comm->task_ended);
    comm_unlock(comm);
    conclude(task, task->result, is_polled(task));
}

static void *perform_awaited(void *task)
{
    perform(task);
    return NULL;
}

static void *perform_polled(void *task)
{
    perform(task);
    free(task);
    return NULL;
}

/* The program's signals are for its own threads. */
static bool spawn(void *(*body)(void *), struct task *task, pthread_t *out)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(out, NULL, body, task) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void take_turn(struct task *task)
{
    pthread_mutex_lock(&task->comm->lock);
    task->turn = task->comm->tasks_begun++;
    task->comm->in_progress += is_polled(task);
    if (is_polled(task) && task->comm->core)
        task->comm->failure = ncclSuccess;
    comm_unlock(task->comm);
}

/* A task that gets no thread runs on the caller's, once all others have begun. */
ncclResult_t tasks_run(struct task *first)
{
    ncclResult_t result = ncclSuccess;
    bool alone = first && !first->next;
    struct task *awaited = NULL, **tail = &awaited;
    for (struct task *task = first, *next; task; task = next) {
        pthread_t thread;
        next = task->next;
        task->next = NULL;
        take_turn(task);
        if (is_polled(task) && spawn(perform_polled, task, &thread)) {
            pthread_detach(thread);
            result = ncclInProgress;
            continue;
        }
        *tail = task;
        tail = &task->next;
        task->has_thread = !alone && spawn(perform_awaited, task, &task->thread);
    }
    for (struct task *task = awaited, *next; task; task = next) {
        if (task->has_thread)
            pthread_join(task->thread, NULL);
        else
            perform(task);
        if (task->result != ncclSuccess && (result == ncclSuccess || result == ncclInProgress))
            result = FAIL(task->result, "%s", task->sentence);
        next = task->next;
        free(task);
    }
    return result;
}
