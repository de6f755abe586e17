/* Devices: each is its primary context, which the CUDA runtime uses too, and the kernels in it. */
#include <pthread.h>

#include "base/error.h"
#include "base/text.h"
#include "device/cuda/driver.h"

#define MOST_DEVICES 64

#ifdef KERNELS_FATBIN
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl cuda_kernels\n"
        ".hidden cuda_kernels\n"
        "cuda_kernels: .incbin \"" KERNELS_FATBIN "\"\n"
        ".popsection");
extern const char cuda_kernels[] __attribute__((visibility("hidden")));
static const char *const kernels = cuda_kernels;
#else
static const char *const kernels = NULL;
#endif

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct cuda_device devices[MOST_DEVICES];

struct device_scope device_enter(const struct device *device)
{
    void *current = NULL, *context = cuda_device(device)->context;
    driver.CtxGetCurrent(&current);
    struct device_scope scope = {CUDA_CAPTURE_RELAXED, current != context};
    if (scope.switched)
        driver.CtxPushCurrent(context);
    driver.ThreadExchangeStreamCaptureMode(&scope.capture_mode);
    return scope;
}

void device_leave(struct device_scope scope)
{
    void *context = NULL;
    driver.ThreadExchangeStreamCaptureMode(&scope.capture_mode);
    if (scope.switched)
        driver.CtxPopCurrent(&context);
}

int device_current(void)
{
    int ordinal = NO_DEVICE;
    return driver_ready() && driver.CtxGetDevice(&ordinal) == 0 ? ordinal : NO_DEVICE;
}

covey_status device_count(int *out)
{
    if (!kernels)
        return error_set(COVEY_ERR_UNSUPPORTED, "this build of Covey has no CUDA kernels: build it "
                                                "again with nvcc on the PATH");
    TRY(driver_load());
    if (DRIVER(Init, 0) != COVEY_OK)
        return error_set(COVEY_ERR_UNSUPPORTED, "no GPU can be used: %s", covey_last_error());
    return DRIVER(DeviceGetCount, out);
}

static covey_status check_ordinal(int ordinal)
{
    int count = 0;
    TRY(device_count(&count));
    if (ordinal < 0 || ordinal >= count || ordinal >= MOST_DEVICES)
        return error_set(COVEY_ERR_ARGUMENT,
                         "there is no device cuda:%d: this process sees %d GPU%s", ordinal, count,
                         count == 1 ? "" : "s");
    return COVEY_OK;
}

covey_status device_add_pci(struct text *text, int ordinal)
{
    int domain = 0, bus = 0, slot = 0;
    TRY(check_ordinal(ordinal));
    TRY(DRIVER(DeviceGetAttribute, &domain, CUDA_PCI_DOMAIN, ordinal));
    TRY(DRIVER(DeviceGetAttribute, &bus, CUDA_PCI_BUS, ordinal));
    TRY(DRIVER(DeviceGetAttribute, &slot, CUDA_PCI_SLOT, ordinal));
    text_add(text, "%04x:%02x:%02x.0", domain, bus, slot);
    return COVEY_OK;
}

static covey_status read_facts(struct device *facts, int ordinal)
{
    int same_pointers = 0;
    facts->ordinal = ordinal;
    TRY(DRIVER(DeviceGetName, facts->name, sizeof facts->name, ordinal));
    TRY(DRIVER(DeviceGetUuid, &facts->id, ordinal));
    TRY(DRIVER(DeviceGetAttribute, &facts->processors, CUDA_PROCESSORS, ordinal));
    TRY(DRIVER(DeviceGetAttribute, &same_pointers, CUDA_HOST_POINTERS_WORK, ordinal));
    if (!same_pointers)
        return error_set(COVEY_ERR_UNSUPPORTED, "cuda:%d (%s) cannot use the host's addresses",
                         ordinal, facts->name);
    return COVEY_OK;
}

/* Asking for a function is what loads it, where loading is lazy. */
static covey_status load_kernels(struct cuda_device *device)
{
    TRY(DRIVER(ModuleLoadData, &device->module, kernels));
    TRY(DRIVER(ModuleGetFunction, &device->run, device->module, "covey_run"));
    TRY(DRIVER(ModuleGetFunction, &device->run_narrow, device->module, "covey_run_narrow"));
    TRY(DRIVER(ModuleGetFunction, &device->snippet, device->module, "covey_snippet"));
    TRY(DRIVER(ModuleGetFunction, &device->chore, device->module, "covey_chore"));
    TRY(DRIVER(ModuleGetFunction, &device->boxes, device->module, "covey_boxes"));
    TRY(DRIVER(ModuleGetFunction, &device->scan, device->module, "covey_scan"));
    return DRIVER(ModuleGetFunction, &device->errand, device->module, "covey_errand");
}

static void shut_down(struct cuda_device *device)
{
    struct device_scope scope = device_enter(&device->facts);
    if (device->module)
        driver.ModuleUnload(device->module);
    device_leave(scope);
    driver.DevicePrimaryCtxRelease(device->facts.ordinal);
    *device = (struct cuda_device){0};
}

static covey_status start_up(struct cuda_device *device, int ordinal)
{
    TRY(read_facts(&device->facts, ordinal));
    TRY(DRIVER(DevicePrimaryCtxRetain, &device->context, ordinal));
    struct device_scope scope = device_enter(&device->facts);
    covey_status status = load_kernels(device);
    device_leave(scope);
    if (status != COVEY_OK)
        shut_down(device);
    return status;
}

covey_status device_open(int ordinal, struct device **out)
{
    TRY(check_ordinal(ordinal));
    struct cuda_device *device = &devices[ordinal];
    pthread_mutex_lock(&opening);
    covey_status status = device->users ? COVEY_OK : start_up(device, ordinal);
    if (status == COVEY_OK) {
        device->users++;
        *out = &device->facts;
    }
    pthread_mutex_unlock(&opening);
    return status;
}

void device_hold(struct device *device)
{
    devices[device->ordinal].users++;
}

void device_close(struct device *device)
{
    pthread_mutex_lock(&opening);
    if (--devices[device->ordinal].users == 0)
        shut_down(&devices[device->ordinal]);
    pthread_mutex_unlock(&opening);
}

covey_status device_befriend(const struct device *other)
{
    int result = driver.CtxEnablePeerAccess(cuda_device(other)->context, 0);
    return driver_check("cuCtxEnablePeerAccess", result == CUDA_PEER_ALREADY_ENABLED ? 0 : result);
}
