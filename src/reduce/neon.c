/* The NEON unit, which every AArch64 processor has. */
#include "reduce/unit.h"

#ifdef __aarch64__

#include <arm_neon.h>

#define VECTOR_BYTES 16
#define VECTOR_TARGET
#include "reduce/kernels.h"

VECTOR_INLINE vector vector_load_part(const char *from, size_t bytes)
{
    return bytes == VECTOR_BYTES ? vector_load(from) : (vector)ends_load(from, bytes);
}

VECTOR_INLINE void vector_store_part(char *to, vector v, size_t bytes)
{
    if (bytes == VECTOR_BYTES)
        vector_store(to, v);
    else
        ends_store(to, (ends)v, bytes);
}

/* Only pairs have a non-temporal store, and it has no intrinsic. */
VECTOR_INLINE void vector_stream(char *to, vector v)
{
    __asm__("stnp %d1, %d2, %0"
            : "=Q"(*(unaligned_vector *)to)
            : "w"(vget_low_u32((uint32x4_t)v)), "w"(vget_high_u32((uint32x4_t)v)));
}

VECTOR_INLINE vector vector_extend(vector v, size_t size)
{
    uint16x8_t words = size == 1 ? vmovl_u8(vget_low_u8((uint8x16_t)v)) : (uint16x8_t)v;
    return (vector)vmovl_u16(vget_low_u16(words));
}

VECTOR_INLINE vector vector_truncate(vector v, size_t size)
{
    uint16x8_t words = vcombine_u16(vmovn_u32((uint32x4_t)v), vdup_n_u16(0));
    return size == 1 ? (vector)vcombine_u8(vmovn_u16(words), vdup_n_u8(0)) : (vector)words;
}

VECTOR_INLINE vector vector_high(vector v)
{
    return (vector)vdupq_laneq_u64((uint64x2_t)v, 1);
}

VECTOR_INLINE vector vector_join(vector low, vector high)
{
    return (vector)vzip1q_u64((uint64x2_t)low, (uint64x2_t)high);
}

VECTOR_INLINE vector vector_multiply_high(vector v, uint32_t factor)
{
    return (vector)vuzp2q_u32((uint32x4_t)vmull_n_u32(vget_low_u32((uint32x4_t)v), factor),
                              (uint32x4_t)vmull_high_n_u32((uint32x4_t)v, factor));
}

VECTOR_INLINE vector vector_jumble(vector v)
{
    return v;
}

VECTOR_INLINE vector vector_zip(vector a, vector b, size_t size, bool high)
{
    if (size == 4)
        return (vector)(high ? vzip2q_u32((uint32x4_t)a, (uint32x4_t)b)
                             : vzip1q_u32((uint32x4_t)a, (uint32x4_t)b));
    return (vector)(high ? vzip2q_u64((uint64x2_t)a, (uint64x2_t)b)
                         : vzip1q_u64((uint64x2_t)a, (uint64x2_t)b));
}

VECTOR_LEAF vector vuint32_min(vector a, vector b)
{
    return (vector)vminq_u32((uint32x4_t)a, (uint32x4_t)b);
}

VECTOR_LEAF vector vuint32_max(vector a, vector b)
{
    return (vector)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b);
}

VECTOR_INLINE uint32_t vector_peak(vector v)
{
    return vmaxvq_u32((uint32x4_t)v);
}

VECTOR_LEAF vector float16_widened(vector v)
{
    return (vector)vcvt_f32_f16(vget_low_f16((float16x8_t)v));
}

VECTOR_LEAF vector float16_narrowed(vector v)
{
    return (vector)vcombine_f16(vcvt_f16_f32((float32x4_t)v), vcreate_f16(0));
}

const struct reducer neon_reducer = {UNIT_TABLE("neon"), .fused_sum = FUSED_SUMS};

#endif
