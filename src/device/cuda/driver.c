#include "device/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"

#define DRIVER_LIBRARY "libcuda.so.1"

struct driver driver;

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool ready;

static covey_status find_calls(void *library)
{
#define DRIVER_ROW(name, suffix, parameters) {"cu" #name suffix, &driver.name},
    static const struct {
        const char *symbol;
        void *field;
    } calls[] = {DRIVER_CALLS(DRIVER_ROW)};
    for (size_t i = 0; i < LENGTH(calls); i++) {
        void *call = dlsym(library, calls[i].symbol);
        if (!call)
            return error_set(COVEY_ERR_UNSUPPORTED, "the CUDA driver is too old: it lacks %s",
                             calls[i].symbol);
        memcpy(calls[i].field, &call, sizeof call);
    }
    ready = true;
    return COVEY_OK;
}

/* The library is never unloaded: the driver leaves threads and exit handlers behind. */
static covey_status load_once(void)
{
    if (ready)
        return COVEY_OK;
    void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW);
    if (!library)
        return error_set(COVEY_ERR_UNSUPPORTED, "this machine has no usable CUDA driver: %s",
                         dlerror());
    return find_calls(library);
}

covey_status driver_load(void)
{
    pthread_mutex_lock(&loading);
    covey_status status = load_once();
    pthread_mutex_unlock(&loading);
    return status;
}

bool driver_ready(void)
{
    return ready;
}

bool device_driver_present(void)
{
    return ready || (dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_NOLOAD) && driver_load() == COVEY_OK);
}

covey_status driver_error(const char *call, int result)
{
    const char *meaning = NULL;
    driver.GetErrorString(result, &meaning);
    error_describe("%s failed: %s (CUDA error %d)", call, meaning ? meaning : "unknown", result);
    if (result == CUDA_NO_DEVICE || result == CUDA_NO_BINARY || result == CUDA_NOT_SUPPORTED)
        return COVEY_ERR_UNSUPPORTED;
    return result == CUDA_OUT_OF_MEMORY ? COVEY_ERR_NO_MEMORY : COVEY_ERR_SYSTEM;
}
