/* Checks of windows, and the public calls that free and describe them. */
#include "comm/windows.h"

#include "base/gpu.h"
#include "comm/check.h"
#include "stream/berth.h"
#include "stream/mirror.h"

/* ---- Checks ---- */

static covey_status check_handle(const covey_window *window, const char *function)
{
    if (window && window->tag == WINDOW_TAG)
        return COVEY_OK;
    return error_set(COVEY_ERR_ARGUMENT, "%s: the window is %s", function,
                     window ? "no handle that covey_window_alloc or covey_window_register gave"
                            : "NULL");
}

static covey_status check_fresh(const covey_window *window, const char *function)
{
    TRY(check_handle(window, function));
    bool is_stale = engine_status(window->engine) == COVEY_ERR_STALE ||
                    comm_of(window->engine)->vote == VOTE_SPENT;
    return is_stale ? engine_report_stale(window->engine) : COVEY_OK;
}

covey_status window_check(const covey_window *window, const char *function)
{
    TRY(check_fresh(window, function));
    return engine_report(window->engine);
}

covey_status window_check_beside(const covey_window *window, const char *name, const void *buffer)
{
    const struct berth *berth = window->exposure.berth;
    if (berth && buffer && !mirror_reaches(berth->seat, buffer))
        return error_set(COVEY_ERR_ARGUMENT,
                         "`%s` must be on " GPU_WORD ":%d, as the window is, or in pinned memory",
                         name, berth->seat->device->ordinal);
    return berth || window_is_host_memory(buffer)
               ? COVEY_OK
               : error_set(COVEY_ERR_ARGUMENT, "`%s` is on a GPU, but the window is not", name);
}

covey_status window_check_mapped(const covey_window *window, int rank)
{
    if (exposure_part(&window->exposure, rank))
        return COVEY_OK;
    char why[300];
    struct text text = TEXT(why);
    window_describe_distance(&text, window, rank);
    return error_set(COVEY_ERR_UNSUPPORTED, "%s; use covey_put and covey_get", why);
}

static covey_status check_buffer_place(const covey_window *window, const char *name,
                                       const void *buffer, size_t bytes, bool is_shared)
{
    const struct exposure *exposure = &window->exposure;
    size_t offset = (uintptr_t)buffer - (uintptr_t)window_base(window);
    if (!buffer || !bytes || exposure_has(exposure, offset, bytes))
        return COVEY_OK;
    if (is_shared)
        return error_set(
            COVEY_ERR_ARGUMENT,
            "`%s` (%zu bytes at %p) does not lie within this rank's part of the window "
            "(%zu bytes at %p)",
            name, bytes, buffer, exposure->bytes, (void *)window_base(window));
    return window_check_beside(window, name, buffer);
}

covey_status window_apply(covey_comm *comm, covey_window *window, struct call *call)
{
    struct signature *signature = &call->signature;
    unsigned shared = windowed_buffers(signature->kind);
    size_t width = dtype_size(signature->dtype);
    TRY(check_fresh(window, "covey_opts.window"));
    struct exposure *exposure = &window->exposure;
    if (window->engine != &comm->engine)
        return error_set(COVEY_ERR_ARGUMENT, "the window belongs to another communicator, \"%s\"",
                         window->engine->trace->name);
    if (!shared)
        return COVEY_OK;
    TRY(check_buffer_place(window, "send", call->input, call->input_layout.total * width,
                           shared & WINDOWED_INPUT));
    TRY(check_buffer_place(window, "recv", call->output, call->output_layout.total * width,
                           shared & WINDOWED_OUTPUT));
    if (signature->kind == CALL_ALLTOALL && signature->count && call->input == call->output)
        return error_set(COVEY_ERR_ARGUMENT, "an alltoall on a window cannot be in place");
    bool pays = exposure->berth ? stream_pays_on_window(comm->seat, signature)
                                : windowed_pays(signature, covey_size(comm));
    if (exposure->is_common && pays && !signature_narrow(signature)) {
        call->window = exposure;
        signature->wire = WIRE_WINDOW;
    }
    return COVEY_OK;
}

/* ---- Freeing and describing ---- */

/* A forked child has none of the memory, and threads that are gone may hold the locks. */
covey_status covey_window_free(covey_window *window)
{
    if (!window)
        return COVEY_OK;
    TRY(check_handle(window, __func__));
    if (atomic_load(&window->engine->state) != ENGINE_FORKED)
        window_close(window);
    return COVEY_OK;
}

size_t covey_window_size(const covey_window *window)
{
    return window && window->tag == WINDOW_TAG ? window->exposure.bytes : 0;
}

static covey_status find_pointer(const covey_window *window, int rank, void **out)
{
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "`out` is NULL");
    TRY(check_rank("rank", rank, window->engine->trace->size));
    TRY(window_check_mapped(window, rank));
    *out = exposure_part(&window->exposure, rank)->base;
    return COVEY_OK;
}

covey_status covey_window_pointer(covey_window *window, int rank, void **out)
{
    TRY(check_fresh(window, __func__));
    covey_status status = find_pointer(window, rank, out);
    return status == COVEY_OK
               ? status
               : error_set(status, "comm \"%s\": %s: %s", window->engine->trace->name, __func__,
                           covey_last_error());
}

covey_status covey_window_device(covey_window *window, const covey_device_window **out)
{
    TRY(check_fresh(window, __func__));
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` is NULL", __func__);
    TRY(covey_comm_supports(comm_of(window->engine), COVEY_DEVICE_CALLS));
    *out = berth_handle(window->exposure.berth);
    return COVEY_OK;
}
