/* What the public calls on windows share with each other and with the collectives. */
#ifndef COMM_WINDOWS_H
#define COMM_WINDOWS_H

#include "comm/launch.h"
#include "device/device.h"
#include "window/window.h"

static ALWAYS_INLINE bool window_is_sound(const covey_window *window)
{
    return window && window->tag == WINDOW_TAG && engine_status(window->engine) == COVEY_OK &&
           atomic_load_explicit(&comm_of(window->engine)->vote, memory_order_relaxed) != VOTE_SPENT;
}

/* Says why it is not. */
covey_status window_check(const covey_window *window, const char *function) __attribute__((cold));

static inline bool window_is_host_memory(const void *memory)
{
    return launch_is_direct() || !device_owns(memory);
}

/* This rank's part. */
static inline char *window_base(const covey_window *window)
{
    return exposure_own(&window->exposure)->base;
}

/* Refuses a rank to whose part this one has no pointer, and says why. */
covey_status window_check_mapped(const covey_window *window, int rank);
/* Refuses a buffer that is not where the window is. */
covey_status window_check_beside(const covey_window *window, const char *name, const void *buffer);

/* Checks covey_opts.window for a collective, and has the call work on it if that pays. */
covey_status window_apply(covey_comm *comm, covey_window *window, struct call *call);

#endif
