#include "faults/trap.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <string.h>

#include "support/check.h"
#include "support/dice.h"

#define DEEPEST 96

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct trap *laid;
static atomic_bool is_armed;
static atomic_int occurrences;
static _Thread_local int outer_frames;

/* The first backtrace loads a library. */
void trap_prepare(void)
{
    void *frames[DEEPEST];
    CHECK(backtrace(frames, DEEPEST) > 1);
}

void trap_lay(struct trap *trap)
{
    void *frames[DEEPEST];
    outer_frames = backtrace(frames, DEEPEST) - 2;
    laid = trap;
}

void trap_arm(bool armed)
{
    is_armed = armed && laid;
}

static void count(const struct call *call)
{
    pthread_mutex_lock(&lock);
    struct fault *entry = laid->paths, *end = entry + laid->n_paths;
    while (entry < end && entry->call.path != call->path)
        entry++;
    if (entry == end) {
        CHECK(++laid->n_paths <= MOST_PATHS);
        *entry = (struct fault){*call, 0};
    }
    entry->occurrence++;
    pthread_mutex_unlock(&lock);
}

bool trap_springs(const char *name, int code, uint64_t site, uint64_t path)
{
    if (!is_armed || (laid->aim && (laid->aim->call.site != site || laid->sprung)))
        return false;
    struct call call = {name, code, site, path};
    void *frames[DEEPEST];
    int before = errno, depth = backtrace(frames, DEEPEST) - outer_frames;
    errno = before;
    for (int i = 0; !path && i < depth; i++)
        call.path = dice_mix(call.path, (uintptr_t)frames[i]);
    for (int i = 2; i < depth && i - 2 < FRAMES_SHOWN; i++)
        call.frames[i - 2] = frames[i];
    if (!laid->aim)
        count(&call);
    if (!laid->aim || call.path != laid->aim->call.path || ++occurrences != laid->aim->occurrence)
        return false;
    laid->sprung = true;
    errno = code;
    return true;
}
