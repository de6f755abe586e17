/* Floating-point modes that programs put their threads in. */
#ifndef TESTS_REDUCE_MODES_H
#define TESTS_REDUCE_MODES_H

#include "reduce/cpu.h"

static const float_mode caller_modes[] = {
    FLOAT_MODE_STANDARD,
#ifdef __x86_64__
    FLOAT_MODE_STANDARD | 0x8000, /* flush to zero */
    FLOAT_MODE_STANDARD | 0x0040, /* denormals are zero */
    FLOAT_MODE_STANDARD | 0x2000, /* round down */
    FLOAT_MODE_STANDARD | 0x4000, /* round up */
    0,                            /* trap every exception */
#else
    1 << 24, /* flush to zero */
    1 << 22, /* round up */
    1 << 23, /* round down */
    1 << 26, /* float16 without infinities */
#endif
};

/* Returns to the standard mode, and says whether `expected` was still in force. */
static inline bool mode_reset(float_mode expected)
{
    float_mode found = float_mode_get();
    float_mode_set(FLOAT_MODE_STANDARD);
    return (found & FLOAT_MODE_CONTROLS) == expected;
}

#endif
