#include "base/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

#include "base/error.h"

covey_status thread_start(const char *name, void *(*body)(void *), void *argument, pthread_t *out)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(out, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code) {
        errno = code;
        return error_system("cannot start the thread \"%s\"", name);
    }
    /* The kernel cuts the mask down to the cpuset. Neither call matters if it is refused. */
    cpu_set_t everywhere;
    memset(&everywhere, 0xff, sizeof everywhere);
    pthread_setaffinity_np(*out, sizeof everywhere, &everywhere);
    pthread_setname_np(*out, name);
    return COVEY_OK;
}
