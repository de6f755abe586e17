/* One launch of the kernel behind covey_get_boxes. Plain C, for both sides. */
#ifndef DEVICE_BOXES_H
#define DEVICE_BOXES_H

#include "covey_device.cuh"

enum { BOXES_PER_LAUNCH = 40 };

struct boxes {
    struct covey_device_window window;
    int count, dtype, op, width;
    covey_box at[BOXES_PER_LAUNCH]; /* none is empty */
};

#endif
