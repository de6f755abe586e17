/* The tables of element types and operators. Plain C, so that kernels can include it too. */
#ifndef BASE_TYPES_H
#define BASE_TYPES_H

#include <stdbool.h>
#include <stddef.h>

#include "covey.h"

/* A function that both the host and the kernels compile. Their build has its own definition. */
#ifndef PORTABLE
#define PORTABLE static inline
#endif

enum type_class { TYPE_SIGNED, TYPE_UNSIGNED, TYPE_FLOAT, TYPE_BOOL };

/* X(enumerator without COVEY_, name, bytes, class) */
#define DTYPES(X)                              \
    X(INT8, int8, 1, TYPE_SIGNED)              \
    X(UINT8, uint8, 1, TYPE_UNSIGNED)          \
    X(INT16, int16, 2, TYPE_SIGNED)            \
    X(UINT16, uint16, 2, TYPE_UNSIGNED)        \
    X(INT32, int32, 4, TYPE_SIGNED)            \
    X(UINT32, uint32, 4, TYPE_UNSIGNED)        \
    X(INT64, int64, 8, TYPE_SIGNED)            \
    X(UINT64, uint64, 8, TYPE_UNSIGNED)        \
    X(FLOAT16, float16, 2, TYPE_FLOAT)         \
    X(BFLOAT16, bfloat16, 2, TYPE_FLOAT)       \
    X(FLOAT32, float32, 4, TYPE_FLOAT)         \
    X(FLOAT64, float64, 8, TYPE_FLOAT)         \
    X(FLOAT8_E4M3, float8_e4m3, 1, TYPE_FLOAT) \
    X(FLOAT8_E5M2, float8_e5m2, 1, TYPE_FLOAT) \
    X(BOOL, bool, 1, TYPE_BOOL)

/* X(enumerator without COVEY_, name, the classes that it applies to) */
#define TYPE_INTEGERS (1 << TYPE_SIGNED | 1 << TYPE_UNSIGNED)
#define TYPE_NUMBERS (TYPE_INTEGERS | 1 << TYPE_FLOAT)
#define OPS(X)                                   \
    X(SUM, sum, TYPE_NUMBERS | 1 << TYPE_BOOL)   \
    X(PROD, prod, TYPE_NUMBERS | 1 << TYPE_BOOL) \
    X(MIN, min, TYPE_NUMBERS | 1 << TYPE_BOOL)   \
    X(MAX, max, TYPE_NUMBERS | 1 << TYPE_BOOL)   \
    X(AVG, avg, TYPE_NUMBERS)                    \
    X(PREMUL_SUM, premul_sum, TYPE_NUMBERS)      \
    X(AND, and, TYPE_INTEGERS | 1 << TYPE_BOOL)  \
    X(OR, or, TYPE_INTEGERS | 1 << TYPE_BOOL)    \
    X(XOR, xor, TYPE_INTEGERS | 1 << TYPE_BOOL)

#define DTYPE_END (COVEY_BOOL + 1)
#define OP_END (COVEY_XOR + 1)

/* COVEY_PREMUL_SUM's factor: an element of the call's wide type. Products wrap, so an integer's
 * sign does not matter. */
union scale {
    uint64_t uint64;
    uint32_t uint32;
    uint16_t uint16;
    uint8_t uint8;
    float float32;
    double float64;
};

#ifndef __cplusplus

extern const struct dtype_facts {
    const char *name;
    unsigned char size, type_class;
} dtype_table[DTYPE_END];

extern const struct op_facts {
    const char *name;
    unsigned classes;
} op_table[OP_END];

static inline bool dtype_valid(covey_dtype dtype)
{
    return (unsigned)dtype - 1 < DTYPE_END - 1;
}

static inline bool op_valid(covey_op op)
{
    return (unsigned)op < OP_END;
}

static inline size_t dtype_size(covey_dtype dtype)
{
    return dtype_table[dtype].size;
}

/* A float that accumulates in float32. */
static inline bool dtype_narrow(covey_dtype dtype)
{
    return dtype_table[dtype].type_class == TYPE_FLOAT && dtype_table[dtype].size < 4;
}

/* The type of partial results. */
static inline covey_dtype dtype_wide(covey_dtype dtype)
{
    return dtype_narrow(dtype) ? COVEY_FLOAT32 : dtype;
}

static inline bool op_applies(covey_op op, covey_dtype dtype)
{
    return op_table[op].classes >> dtype_table[dtype].type_class & 1;
}

#endif

#endif
