/* The blocks of a part on a GPU, and how they come into the window's berth. */
#ifndef WINDOW_GPU_H
#define WINDOW_GPU_H

#include "stream/berth.h"
#include "window/opening.h"

covey_status gpu_furnish(covey_window *window, const struct window_spec *spec);
/* Adds what the others need to know of such a part. */
void gpu_sign(const covey_window *window, struct window_card *card);
/* Maps another rank's part, or notes why it cannot. */
void gpu_enter(covey_window *window, int seat, const struct window_card *card);

#endif
