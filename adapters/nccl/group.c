#include "nccl/group.h"

#include <stdlib.h>

struct group {
    unsigned depth;
    bool has_blocking, has_non_blocking;
    struct call *calls;
    size_t count, capacity;
    struct task *tasks, *last_task;
};

static _Thread_local struct group open_group;

static bool group_is_open(void)
{
    return open_group.depth > 0;
}

static void note_manner(const struct nccl_comm *comm)
{
    *(comm->blocking ? &open_group.has_blocking : &open_group.has_non_blocking) = true;
}

static ncclResult_t make_room(struct group *group)
{
    if (group->count < group->capacity)
        return ncclSuccess;
    size_t capacity = group->capacity ? 2 * group->capacity : 8;
    struct call *calls = realloc(group->calls, capacity * sizeof *calls);
    if (!calls)
        return error_no_memory();
    group->calls = calls;
    group->capacity = capacity;
    return ncclSuccess;
}

ncclResult_t group_add_call(struct call *call)
{
    ncclResult_t result = group_is_open() ? make_room(&open_group) : calls_run(call, 1);
    if (!group_is_open() || result != ncclSuccess) {
        comm_drop(call->comm);
        return result;
    }
    note_manner(call->comm);
    open_group.calls[open_group.count++] = *call;
    return ncclSuccess;
}

ncclResult_t group_add_task(struct task *task)
{
    if (!group_is_open())
        return tasks_run(task);
    if (!task->is_farewell)
        note_manner(task->comm);
    *(open_group.tasks ? &open_group.last_task->next : &open_group.tasks) = task;
    open_group.last_task = task;
    return ncclSuccess;
}

/* ---- Ending ---- */

static void drop_calls(struct group *group)
{
    for (size_t i = 0; i < group->count; i++)
        comm_drop(group->calls[i].comm);
    free(group->calls);
}

/* A destroy or an abort has been promised, so those still run. */
static ncclResult_t discard(struct group *group, ncclResult_t result)
{
    struct task *farewells = NULL, **tail = &farewells;
    drop_calls(group);
    for (struct task *task = group->tasks, *next; task; task = next) {
        next = task->next;
        if (task->is_farewell) {
            *tail = task;
            tail = &task->next;
        } else {
            task_cancel(task, result);
        }
    }
    *tail = NULL;
    tasks_run(farewells);
    return result;
}

/* Gives the group if this was its outermost end, and else an empty one. */
static ncclResult_t close_group(struct group *out)
{
    *out = (struct group){.depth = 0};
    if (!group_is_open())
        return FAIL(ncclInvalidUsage, "this thread has no open group to end");
    if (--open_group.depth == 0) {
        *out = open_group;
        open_group = (struct group){.depth = 0};
    }
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    open_group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    struct group group;
    TRY(close_group(&group));
    if (group.has_blocking && group.has_non_blocking)
        return discard(&group,
                       FAIL(ncclInvalidUsage,
                            "a group cannot have both blocking and non-blocking communicators"));
    ncclResult_t result = calls_run(group.calls, group.count);
    if (result != ncclSuccess)
        return discard(&group, result);
    drop_calls(&group);
    return tasks_run(group.tasks);
}

ncclResult_t group_discard(ncclResult_t result)
{
    struct group group;
    TRY(close_group(&group));
    return discard(&group, result);
}

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *out)
{
    (void)out;
    return group_discard(
        FAIL(ncclInvalidUsage, "Covey cannot estimate a group's time; none of its calls has run"));
}
