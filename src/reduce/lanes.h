/* What happens in each lane of a vector: the operators, and the conversions of types that do not
 * accumulate as they are stored.
 *
 * A vector of narrow floats unpacks into two or four vectors of float32, its parts. Elements go to
 * whichever part costs no shuffle, since packing puts them back. */
#ifndef REDUCE_LANES_H
#define REDUCE_LANES_H

#include "reduce/grid.h"
#include "reduce/vector.h"

/* ---- Operators ---- */

#define OPERATOR(name, lanes, result)                  \
    VECTOR_LEAF vector name(vector left, vector right) \
    {                                                  \
        lanes a = (lanes)left, b = (lanes)right;       \
        return (vector)(result);                       \
    }

#define ARITHMETIC(lanes) \
    OPERATOR(lanes##_sum, lanes, a + b) OPERATOR(lanes##_prod, lanes, (a) * (b))

#define INTEGER_ORDER(lanes)                                                  \
    OPERATOR(lanes##_min, lanes, vector_select((vector)(a < b), left, right)) \
    OPERATOR(lanes##_max, lanes, vector_select((vector)(a > b), left, right))

/* When neither is less, the minimum has the bits of both: -0 for two zeros, and a NaN for a NaN. */
#define FLOAT_ORDER(lanes)                                                               \
    OPERATOR(lanes##_min, lanes, (left & ~(vector)(b < a)) | (right & ~(vector)(a < b))) \
    OPERATOR(lanes##_max, lanes, -(lanes)lanes##_min((vector)(-a), (vector)(-b)))

#define INTEGER_OPERATORS(bits) ARITHMETIC(vuint##bits) INTEGER_ORDER(vint##bits)
#define FLOAT_OPERATORS(bits) ARITHMETIC(vfloat##bits) FLOAT_ORDER(vfloat##bits)

INTEGER_OPERATORS(8)
INTEGER_OPERATORS(16)
INTEGER_OPERATORS(32)
INTEGER_OPERATORS(64)
INTEGER_ORDER(vuint8)
INTEGER_ORDER(vuint16)
INTEGER_ORDER(vuint64)
FLOAT_OPERATORS(32)
FLOAT_OPERATORS(64)
OPERATOR(vector_and, vector, (a) & (b))
OPERATOR(vector_or, vector, a | b)
OPERATOR(vector_xor, vector, a ^ b)

/* ---- Types that need no more room ---- */

VECTOR_LEAF vector plain_unpack(vector v, int part)
{
    (void)part;
    return v;
}

VECTOR_LEAF vector plain_pack(const vector *parts)
{
    return parts[0];
}

VECTOR_LEAF vector truth_unpack(vector v, int part)
{
    (void)part;
    return (vector)((vuint8)v != 0);
}

VECTOR_LEAF vector truth_pack(const vector *parts)
{
    return (vector)((vuint8)parts[0] & 1);
}

/* ---- Narrow floats. Decode and encode hold one code in the low bits of each lane. ---- */

VECTOR_LEAF vector float16_unpack(vector v, int part)
{
    return float16_widened(part ? vector_high(v) : v);
}

VECTOR_LEAF vector float16_pack(const vector *parts)
{
    return vector_join(float16_narrowed(parts[0]), float16_narrowed(parts[1]));
}

/* Adds what carries into bit `place` if the bits below it round up, to nearest even. */
VECTOR_INLINE vector round_at(vector v, int place)
{
    return v + ((1u << (place - 1)) - 1) + (v >> place & 1);
}

/* For lanes below 2^31. Not every unit can compare unsigned ones. */
VECTOR_INLINE vector above(vector v, uint32_t limit)
{
    return (vector)((vint32)v > (int32_t)limit);
}

VECTOR_INLINE vector bfloat16_decode(vector codes)
{
    return codes << 16;
}

/* The code is in the high bits. A NaN becomes all ones, as rounding could make a number of it. */
VECTOR_INLINE vector bfloat16_round(vector v)
{
    return round_at(v, 16) | above(v & ~FLOAT32_SIGN, FLOAT32_INFINITY);
}

VECTOR_INLINE vector bfloat16_encode(vector v)
{
    return bfloat16_round(v) >> 16;
}

VECTOR_LEAF vector bfloat16_unpack(vector v, int part)
{
    return part ? v & 0xffff0000u : v << 16;
}

VECTOR_LEAF vector bfloat16_pack(const vector *parts)
{
    return bfloat16_encode(parts[0]) | (bfloat16_round(parts[1]) & 0xffff0000u);
}

struct float8 {
    int fraction_bits, bias;
    uint32_t largest;  /* finite code */
    bool has_infinity; /* the next code */
};

#define E4M3 ((struct float8){3, 7, 0x7e, false})
#define E5M2 ((struct float8){2, 15, 0x7b, true})
#define FLOAT8_SIGN 0x80u
#define FLOAT8_NAN 0x7fu

/* The bits of the float32 2^exponent, in every lane. */
VECTOR_INLINE vector power_of_two(int exponent)
{
    return (vector){0} + ((uint32_t)(exponent + FLOAT32_BIAS) << FLOAT32_FRACTION_BITS);
}

/* Subnormal codes go through an integer: a float32 subnormal would cost a microcode assist. */
VECTOR_INLINE vector float8_decode(struct float8 format, vector codes)
{
    vector code = codes & FLOAT8_NAN;
    vector normal =
        (code << (FLOAT32_FRACTION_BITS - format.fraction_bits)) + power_of_two(-format.bias);
    vector subnormal = vfloat32_prod((vector) __builtin_convertvector((vint32)code, vfloat32),
                                     power_of_two(1 - format.bias - format.fraction_bits));
    vector magnitude =
        vector_select(above(code, (1u << format.fraction_bits) - 1), normal, subnormal);
    return magnitude | (above(code, format.largest) & FLOAT32_INFINITY) |
           (codes & FLOAT8_SIGN) << 24;
}

/* Adding `magic`, whose last place is worth one subnormal step, rounds to whole steps. */
VECTOR_INLINE vector float8_encode(struct float8 format, vector v)
{
    int dropped = FLOAT32_FRACTION_BITS - format.fraction_bits;
    vector magnitude = v & ~FLOAT32_SIGN;
    vector magic = power_of_two(dropped + 1 - format.bias);
    vector subnormal = vfloat32_sum(magnitude, magic) - magic;
    vector normal = round_at(magnitude - power_of_two(-format.bias), dropped) >> dropped;
    vector code =
        vector_select(above(magnitude, power_of_two(1 - format.bias)[0]), normal, subnormal);
    code = vint32_min(code, (vector){0} + format.largest);
    if (format.has_infinity)
        code += above(magnitude, FLOAT32_INFINITY - 1) & 1;
    return code | (above(magnitude, FLOAT32_INFINITY) & FLOAT8_NAN) | (v >> 24 & FLOAT8_SIGN);
}

#define FLOAT8(type, format)                                \
    VECTOR_INLINE vector type##_decode(vector codes)        \
    {                                                       \
        return float8_decode(format, codes);                \
    }                                                       \
    VECTOR_INLINE vector type##_encode(vector v)            \
    {                                                       \
        return float8_encode(format, v);                    \
    }                                                       \
    VECTOR_LEAF vector type##_unpack(vector v, int part)    \
    {                                                       \
        return type##_decode(v >> 8 * part);                \
    }                                                       \
    VECTOR_FUNCTION vector type##_pack(const vector *parts) \
    {                                                       \
        vector v = {0};                                     \
        for (int part = 3; part >= 0; part--)               \
            v = v << 8 | type##_encode(parts[part]);        \
        return v;                                           \
    }

FLOAT8(e4m3, E4M3)
FLOAT8(e5m2, E5M2)

/* From the lowest elements to a vector of float32 in the same order, and back. */
#define RESIZING(type, size)                            \
    VECTOR_LEAF vector type##_widened(vector v)         \
    {                                                   \
        return type##_decode(vector_extend(v, size));   \
    }                                                   \
    VECTOR_LEAF vector type##_narrowed(vector v)        \
    {                                                   \
        return vector_truncate(type##_encode(v), size); \
    }

RESIZING(bfloat16, 2)
RESIZING(e4m3, 1)
RESIZING(e5m2, 1)

#endif
