#include "rail/ofi/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "base/error.h"

#define SONAME "libfabric.so.1"
#define OLDEST FI_VERSION(1, 11)

struct libfabric libfabric;
static char trouble[400];

/* The libraries of two providers take over these signals as they are loaded, used or not. */
static void *open_keeping_handlers(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    struct sigaction before[LENGTH(signals)];
    for (size_t i = 0; i < LENGTH(signals); i++)
        sigaction(signals[i], NULL, &before[i]);
    void *library = dlopen(SONAME, RTLD_NOW);
    for (size_t i = 0; i < LENGTH(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    return library;
}

static covey_status find_calls(void)
{
    void *library = open_keeping_handlers();
    if (!library)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "libfabric cannot be loaded (%s); install it, or add its folder to "
                         "LD_LIBRARY_PATH",
                         dlerror());
#define LIBFABRIC_FIND(name)                                        \
    if (!(*(void **)&libfabric.name = dlsym(library, "fi_" #name))) \
        return error_set(COVEY_ERR_UNSUPPORTED, SONAME " has no fi_" #name);
    LIBFABRIC_CALLS(LIBFABRIC_FIND)
#undef LIBFABRIC_FIND
    uint32_t version = libfabric.version();
    if (version < OLDEST)
        return error_set(COVEY_ERR_UNSUPPORTED, "libfabric %u.%u is too old; install 1.17 or later",
                         FI_MAJOR(version), FI_MINOR(version));
    libfabric.api = (uint32_t)min_size(version, LIBFABRIC_WITH_DMABUF);
    return COVEY_OK;
}

static void load(void)
{
    if (find_calls() != COVEY_OK)
        snprintf(trouble, sizeof trouble, "%s", covey_last_error());
}

covey_status libfabric_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return trouble[0] ? error_set(COVEY_ERR_UNSUPPORTED, "%s", trouble) : COVEY_OK;
}

covey_status libfabric_check(const char *call, ptrdiff_t result)
{
    if (result >= 0)
        return COVEY_OK;
    return error_set(COVEY_ERR_SYSTEM, "%s failed (%s)", call, libfabric.strerror((int)-result));
}
