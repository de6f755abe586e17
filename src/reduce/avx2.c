/* The AVX2 unit. It needs F16C too. */
#include "reduce/unit.h"

#ifdef __x86_64__

#include <immintrin.h>

#define VECTOR_BYTES 32
#define VECTOR_TARGET __attribute__((target("avx2,f16c")))
#include "reduce/kernels.h"

/* Not masked moves: they have no byte masks, and some processors store them very slowly. */
VECTOR_INLINE vector vector_load_part(const char *from, size_t bytes)
{
    if (bytes < 16)
        return (vector)_mm256_zextsi128_si256((__m128i)ends_load(from, bytes));
    if (__builtin_constant_p(bytes) && bytes == 16)
        return (vector)_mm256_zextsi128_si256(_mm_loadu_si128((const void *)from));
    if (__builtin_constant_p(bytes) && bytes == VECTOR_BYTES)
        return vector_load(from);
    return (vector)_mm256_loadu2_m128i((const void *)(from + bytes - 16), (const void *)from);
}

VECTOR_INLINE void vector_store_part(char *to, vector v, size_t bytes)
{
    __m128i first = _mm256_castsi256_si128((__m256i)v);
    if (bytes < 16) {
        ends_store(to, (ends)first, bytes);
    } else if (bytes == VECTOR_BYTES) {
        vector_store(to, v);
    } else {
        _mm_storeu_si128((void *)(to + bytes - 16), _mm256_extracti128_si256((__m256i)v, 1));
        _mm_storeu_si128((void *)to, first);
    }
}

VECTOR_INLINE void vector_stream(char *to, vector v)
{
    _mm256_stream_si256((void *)to, (__m256i)v);
}

VECTOR_INLINE vector vector_extend(vector v, size_t size)
{
    __m128i low = _mm256_castsi256_si128((__m256i)v);
    return (vector)(size == 1 ? _mm256_cvtepu8_epi32(low) : _mm256_cvtepu16_epi32(low));
}

VECTOR_INLINE vector vector_truncate(vector v, size_t size)
{
    __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)v),
                                     _mm256_extracti128_si256((__m256i)v, 1));
    return (vector)_mm256_castsi128_si256(size == 1 ? _mm_packus_epi16(words, words) : words);
}

VECTOR_INLINE vector vector_high(vector v)
{
    return (vector)_mm256_castsi128_si256(_mm256_extracti128_si256((__m256i)v, 1));
}

VECTOR_INLINE vector vector_join(vector low, vector high)
{
    return (vector)_mm256_inserti128_si256((__m256i)low, _mm256_castsi256_si128((__m256i)high), 1);
}

VECTOR_INLINE vector vector_multiply_high(vector v, uint32_t factor)
{
    __m256i even = _mm256_mul_epu32((__m256i)v, (__m256i)each_lane(factor));
    __m256i odd = _mm256_mul_epu32((__m256i)((vuint64)v >> 32), (__m256i)each_lane(factor));
    return (vector)_mm256_shuffle_ps((__m256)even, (__m256)odd, _MM_SHUFFLE(3, 1, 3, 1));
}

VECTOR_INLINE vector vector_jumble(vector v)
{
    return (vector)_mm256_permute_ps((__m256)v, _MM_SHUFFLE(3, 1, 2, 0));
}

VECTOR_INLINE vector vector_zip(vector a, vector b, size_t size, bool high)
{
    __m256i x = (__m256i)a, y = (__m256i)b;
    if (size == 4)
        return (vector)(high ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y));
    return (vector)(high ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y));
}

VECTOR_LEAF vector vuint32_min(vector a, vector b)
{
    return (vector)_mm256_min_epu32((__m256i)a, (__m256i)b);
}

VECTOR_LEAF vector vuint32_max(vector a, vector b)
{
    return (vector)_mm256_max_epu32((__m256i)a, (__m256i)b);
}

VECTOR_INLINE uint32_t vector_peak(vector v)
{
    v = vuint32_max(v, vector_high(v));
    v = vuint32_max(v, vector_zip(v, v, 8, true));
    return vuint32_max(v, (vector)((vuint64)v >> 32))[0];
}

VECTOR_LEAF vector float16_widened(vector v)
{
    return (vector)_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)v));
}

VECTOR_LEAF vector float16_narrowed(vector v)
{
    return (vector)_mm256_castsi128_si256(_mm256_cvtps_ph((__m256)v, _MM_FROUND_TO_NEAREST_INT));
}

const struct reducer avx2_reducer = {UNIT_TABLE("avx2"), .fused_sum = FUSED_SUMS};

#endif
