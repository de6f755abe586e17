/* Elements and operators, with the bits that src/reduce gives on a CPU. */
#ifndef DEVICE_CUDA_ELEMENT_CUH
#define DEVICE_CUDA_ELEMENT_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <string.h>

#include <type_traits>

#include "base/types.h"

#define INLINE static __device__ __forceinline__

template <class To, class From> INLINE To bits_as(From from)
{
    static_assert(sizeof(To) == sizeof(From), "only the type changes");
    To to;
    memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

/* An element is stored as `raw` and computed with as `wide`. */
template <class T> struct plain_element {
    using raw = T;
    using wide = T;
    INLINE T widen(T x)
    {
        return x;
    }
    INLINE T narrow(T x)
    {
        return x;
    }
};

using int8_element = plain_element<int8_t>;
using uint8_element = plain_element<uint8_t>;
using int16_element = plain_element<int16_t>;
using uint16_element = plain_element<uint16_t>;
using int32_element = plain_element<int32_t>;
using uint32_element = plain_element<uint32_t>;
using int64_element = plain_element<int64_t>;
using uint64_element = plain_element<uint64_t>;
using float32_element = plain_element<float>;
using float64_element = plain_element<double>;

/* On 0 and 1, the integers' operators are the logical ones, once a sum is taken as a maximum. */
struct bool_element : plain_element<uint8_t> {
    INLINE uint8_t widen(uint8_t x)
    {
        return x != 0;
    }
};

struct float16_element {
    using raw = uint16_t;
    using wide = float;
    INLINE float widen(raw x)
    {
        return __half2float(bits_as<__half>(x));
    }
    INLINE raw narrow(float x)
    {
        return bits_as<raw>(__float2half_rn(x));
    }
};

struct bfloat16_element {
    using raw = uint16_t;
    using wide = float;
    INLINE float widen(raw x)
    {
        return bits_as<float>(uint32_t{x} << 16);
    }
    INLINE raw narrow(float x)
    {
        return bits_as<raw>(__float2bfloat16_rn(x));
    }
};

template <__nv_fp8_interpretation_t format> struct float8_element {
    using raw = uint8_t;
    using wide = float;
    INLINE float widen(raw x)
    {
        return __half2float(__nv_cvt_fp8_to_halfraw(x, format));
    }
    INLINE raw narrow(float x)
    {
        bool stays_infinite = format == __NV_E5M2 && (bits_as<uint32_t>(x) << 1) == 0xff000000;
        return (raw)(__nv_cvt_float_to_fp8(x, __NV_SATFINITE, format) + stays_infinite);
    }
};

using float8_e4m3_element = float8_element<__NV_E4M3>;
using float8_e5m2_element = float8_element<__NV_E5M2>;

/* Equal floats differ at most in the sign of a zero. */
template <bool least, class T> INLINE T extreme(T a, T b)
{
    if constexpr (std::is_floating_point_v<T>) {
        using word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
        word x = bits_as<word>(a), y = bits_as<word>(b);
        if (a == b)
            return bits_as<T>(least ? x | y : x & y);
        if (a != a)
            return a;
    }
    return (least ? a < b : a > b) ? a : b;
}

template <covey_op op, class T> INLINE T operate(T a, T b)
{
    /* Integers compute without a sign, so that they wrap. */
    using word = std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>;
    using U = std::conditional_t<std::is_integral_v<T>, word, T>;
    if constexpr (op == COVEY_MIN || op == COVEY_MAX)
        return extreme<op == COVEY_MIN>(a, b);
    else if constexpr (op == COVEY_PROD)
        return (T)((U)a * (U)b);
    else if constexpr (op == COVEY_SUM || !std::is_integral_v<T>)
        return (T)((U)a + (U)b);
    else
        return (T)(op == COVEY_AND ? a & b : op == COVEY_OR ? a | b : a ^ b);
}

#endif
