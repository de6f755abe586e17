#include "base/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

struct start {
    const char *name;
    void *(*body)(void *);
    void *argument;
};

/* The thread sets itself up: aimed at one that has ended already, these calls would hit their
 * caller. The kernel cuts the mask down to the cpuset. Neither call matters if it is refused. */
static void *begin(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    cpu_set_t everywhere;
    memset(&everywhere, 0xff, sizeof everywhere);
    sched_setaffinity(0, sizeof everywhere, &everywhere);
    pthread_setname_np(pthread_self(), start.name);
    return start.body(start.argument);
}

covey_status thread_start(const char *name, void *(*body)(void *), void *argument, pthread_t *out)
{
    struct start *start = malloc(sizeof *start);
    if (!start)
        return error_no_memory();
    *start = (struct start){name, body, argument};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(out, NULL, begin, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code == 0)
        return COVEY_OK;
    free(start);
    errno = code;
    return error_system("cannot start the thread \"%s\"", name);
}
