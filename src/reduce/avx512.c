/* The AVX-512 unit: F, BW, DQ and VL. */
#include "reduce/unit.h"

#ifdef __x86_64__

#include <immintrin.h>

#define VECTOR_BYTES 64
#define VECTOR_TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
/* A short message gains nothing by waking the upper lanes, and a load cannot be forwarded from a
 * masked store. */
#define SHORT_UNIT avx2_reducer
#define SHORT_BYTES 256
#include "reduce/kernels.h"

VECTOR_INLINE __mmask64 first_bytes(size_t bytes)
{
    return UINT64_MAX >> (VECTOR_BYTES - bytes);
}

VECTOR_INLINE vector vector_load_part(const char *from, size_t bytes)
{
    if (__builtin_constant_p(bytes) && bytes == 16)
        return (vector)_mm512_zextsi128_si512(_mm_loadu_si128((const void *)from));
    if (__builtin_constant_p(bytes) && bytes == 32)
        return (vector)_mm512_zextsi256_si512(_mm256_loadu_si256((const void *)from));
    return (vector)_mm512_maskz_loadu_epi8(first_bytes(bytes), from);
}

VECTOR_INLINE void vector_store_part(char *to, vector v, size_t bytes)
{
    if (__builtin_constant_p(bytes) && bytes == 16)
        _mm_storeu_si128((void *)to, _mm512_castsi512_si128((__m512i)v));
    else if (__builtin_constant_p(bytes) && bytes == 32)
        _mm256_storeu_si256((void *)to, _mm512_castsi512_si256((__m512i)v));
    else
        _mm512_mask_storeu_epi8(to, first_bytes(bytes), (__m512i)v);
}

VECTOR_INLINE void vector_stream(char *to, vector v)
{
    _mm512_stream_si512((void *)to, (__m512i)v);
}

VECTOR_INLINE vector vector_extend(vector v, size_t size)
{
    return (vector)(size == 1 ? _mm512_cvtepu8_epi32(_mm512_castsi512_si128((__m512i)v))
                              : _mm512_cvtepu16_epi32(_mm512_castsi512_si256((__m512i)v)));
}

VECTOR_INLINE vector vector_truncate(vector v, size_t size)
{
    return (vector)(size == 1 ? _mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)v))
                              : _mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)v)));
}

VECTOR_INLINE vector vector_high(vector v)
{
    return (vector)_mm512_castsi256_si512(_mm512_extracti64x4_epi64((__m512i)v, 1));
}

VECTOR_INLINE vector vector_join(vector low, vector high)
{
    return (vector)_mm512_inserti64x4((__m512i)low, _mm512_castsi512_si256((__m512i)high), 1);
}

VECTOR_INLINE vector vector_multiply_high(vector v, uint32_t factor)
{
    __m512i even = _mm512_mul_epu32((__m512i)v, (__m512i)each_lane(factor));
    __m512i odd = _mm512_mul_epu32((__m512i)((vuint64)v >> 32), (__m512i)each_lane(factor));
    return (vector)_mm512_shuffle_ps((__m512)even, (__m512)odd, _MM_SHUFFLE(3, 1, 3, 1));
}

VECTOR_INLINE vector vector_jumble(vector v)
{
    return (vector)_mm512_permute_ps((__m512)v, _MM_SHUFFLE(3, 1, 2, 0));
}

VECTOR_INLINE vector vector_zip(vector a, vector b, size_t size, bool high)
{
    __m512i x = (__m512i)a, y = (__m512i)b;
    if (size == 4)
        return (vector)(high ? _mm512_unpackhi_epi32(x, y) : _mm512_unpacklo_epi32(x, y));
    return (vector)(high ? _mm512_unpackhi_epi64(x, y) : _mm512_unpacklo_epi64(x, y));
}

VECTOR_LEAF vector vuint32_min(vector a, vector b)
{
    return (vector)_mm512_min_epu32((__m512i)a, (__m512i)b);
}

VECTOR_LEAF vector vuint32_max(vector a, vector b)
{
    return (vector)_mm512_max_epu32((__m512i)a, (__m512i)b);
}

VECTOR_INLINE uint32_t vector_peak(vector v)
{
    return _mm512_reduce_max_epu32((__m512i)v);
}

VECTOR_LEAF vector float16_widened(vector v)
{
    return (vector)_mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)v));
}

VECTOR_LEAF vector float16_narrowed(vector v)
{
    return (vector)_mm512_castsi256_si512(_mm512_cvtps_ph((__m512)v, _MM_FROUND_TO_NEAREST_INT));
}

const struct reducer avx512_reducer = {UNIT_TABLE("avx512"), .fused_sum = FUSED_SUMS};

#endif
