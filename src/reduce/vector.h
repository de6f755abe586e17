/* Vectors, and the few things about them that C cannot say. A vector unit defines VECTOR_BYTES and
 * VECTOR_TARGET, includes kernels.h, and then defines the functions that are declared here. */
#ifndef REDUCE_VECTOR_H
#define REDUCE_VECTOR_H

#include "base/common.h"

/* A leaf is passed to the loops by its address. GCC refuses to force such a function inline at -Og,
 * so it is the finished function that asks to be flattened. */
#define VECTOR_LEAF static inline VECTOR_TARGET
#ifndef __SANITIZE_ADDRESS__
#define VECTOR_FUNCTION static __attribute__((noinline, flatten)) VECTOR_TARGET
#define VECTOR_INLINE static ALWAYS_INLINE VECTOR_TARGET
#else
/* Instrumenting a copy of the loops for every kernel would take a minute. */
#define VECTOR_FUNCTION static __attribute__((noinline)) VECTOR_TARGET
#define VECTOR_INLINE VECTOR_LEAF
#endif

#define VECTOR_OF(element) element __attribute__((vector_size(VECTOR_BYTES)))
typedef VECTOR_OF(int8_t) vint8;
typedef VECTOR_OF(int16_t) vint16;
typedef VECTOR_OF(int32_t) vint32;
typedef VECTOR_OF(int64_t) vint64;
typedef VECTOR_OF(uint8_t) vuint8;
typedef VECTOR_OF(uint16_t) vuint16;
typedef VECTOR_OF(uint32_t) vuint32;
typedef VECTOR_OF(uint64_t) vuint64;
typedef VECTOR_OF(float) vfloat32;
typedef VECTOR_OF(double) vfloat64;

/* Bits of any type. A cast to another vector type keeps them. */
typedef vuint32 vector;
typedef vector __attribute__((aligned(1), may_alias)) unaligned_vector;

/* Move 1 to VECTOR_BYTES bytes, and touch no others. A unit may put the elements in any lanes, but
 * equal counts of elements of different sizes lie in the same order, from the lowest lane up. */
VECTOR_INLINE vector vector_load_part(const char *from, size_t bytes);
VECTOR_INLINE void vector_store_part(char *to, vector v, size_t bytes);

/* A non-temporal store, to an aligned address. */
VECTOR_INLINE void vector_stream(char *to, vector v);

/* From the lowest elements of `size` bytes, 1 or 2, to 32-bit lanes; and back, for values that fit.
 */
VECTOR_INLINE vector vector_extend(vector v, size_t size);
VECTOR_INLINE vector vector_truncate(vector v, size_t size);

/* The high half, in the low one; and two low halves, side by side. */
VECTOR_INLINE vector vector_high(vector v);
VECTOR_INLINE vector vector_join(vector low, vector high);

/* From float16 in the low half to float32, and back. */
VECTOR_LEAF vector float16_widened(vector v);
VECTOR_LEAF vector float16_narrowed(vector v);

/* The high halves of 64-bit products, in whatever order of lanes costs the unit least. The second
 * puts lanes into that order, and back. */
VECTOR_INLINE vector vector_multiply_high(vector v, uint32_t factor);
VECTOR_INLINE vector vector_jumble(vector v);

/* Within each 16 bytes: elements of `size` bytes, 4 or 8, from the two's low or high half in turn.
 */
VECTOR_INLINE vector vector_zip(vector a, vector b, size_t size, bool high);

/* Of unsigned 32-bit lanes: lane by lane, and the greatest of all. Rounding leans on these, and
 * compilers do not find the one instruction that each unit has. */
VECTOR_LEAF vector vuint32_min(vector a, vector b);
VECTOR_LEAF vector vuint32_max(vector a, vector b);
VECTOR_INLINE uint32_t vector_peak(vector v);

VECTOR_INLINE vector vector_load(const char *from)
{
    return *(const unaligned_vector *)from;
}

VECTOR_INLINE void vector_store(char *to, vector v)
{
    *(unaligned_vector *)to = v;
}

/* Each lane of `mask` is all ones or all zeros. */
VECTOR_INLINE vector vector_select(vector mask, vector ones, vector zeros)
{
    return (ones & mask) | (zeros & ~mask);
}

/* ---- Parts of a vector, for units without byte masks ----
 *
 * Any run of bytes is covered by its first and its last 2^n, which may overlap. The two lie side by
 * side in the vector, so elements in the overlap are merely computed twice. */

typedef uint64_t ends __attribute__((vector_size(16)));

#define ENDS_LOAD(element)                                                                    \
    if (bytes >= sizeof(element)) {                                                           \
        typedef element __attribute__((aligned(1), may_alias)) end;                           \
        typedef element __attribute__((vector_size(16))) lanes;                               \
        return (ends)(lanes){*(const end *)from, *(const end *)(from + bytes - sizeof(end))}; \
    }

/* 1 to 16 bytes. */
VECTOR_INLINE ends ends_load(const char *from, size_t bytes)
{
    ENDS_LOAD(uint64_t)
    ENDS_LOAD(uint32_t)
    ENDS_LOAD(uint16_t)
    return (ends){*(const uint8_t *)from};
}

/* The first is stored last: where the two coincide, only the first need be valid. */
#define ENDS_STORE(element)                                         \
    if (bytes >= sizeof(element)) {                                 \
        typedef element __attribute__((aligned(1), may_alias)) end; \
        typedef element __attribute__((vector_size(16))) lanes;     \
        *(end *)(to + bytes - sizeof(end)) = ((lanes)v)[1];         \
        *(end *)to = ((lanes)v)[0];                                 \
        return;                                                     \
    }

VECTOR_INLINE void ends_store(char *to, ends v, size_t bytes)
{
    ENDS_STORE(uint64_t)
    ENDS_STORE(uint32_t)
    ENDS_STORE(uint16_t)
    *(uint8_t *)to = (uint8_t)v[0];
}

#endif
