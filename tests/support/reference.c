#include "support/reference.h"

#include <float.h>
#include <math.h>

#include "support/dice.h"

enum family { SIGNED, UNSIGNED, FLOATING, TRUTH };

static const struct format {
    const char *name;
    enum family family;
    int bits, mantissa;
    uint64_t largest; /* the bits of the largest finite value */
} formats[] = {
    [COVEY_INT8] = {"int8", SIGNED, 8, 0, 0},
    [COVEY_UINT8] = {"uint8", UNSIGNED, 8, 0, 0},
    [COVEY_INT16] = {"int16", SIGNED, 16, 0, 0},
    [COVEY_UINT16] = {"uint16", UNSIGNED, 16, 0, 0},
    [COVEY_INT32] = {"int32", SIGNED, 32, 0, 0},
    [COVEY_UINT32] = {"uint32", UNSIGNED, 32, 0, 0},
    [COVEY_INT64] = {"int64", SIGNED, 64, 0, 0},
    [COVEY_UINT64] = {"uint64", UNSIGNED, 64, 0, 0},
    [COVEY_FLOAT16] = {"float16", FLOATING, 16, 10, 0x7bff},
    [COVEY_BFLOAT16] = {"bfloat16", FLOATING, 16, 7, 0x7f7f},
    [COVEY_FLOAT32] = {"float32", FLOATING, 32, 23, 0x7f7fffff},
    [COVEY_FLOAT64] = {"float64", FLOATING, 64, 52, 0x7fefffffffffffff},
    [COVEY_FLOAT8_E4M3] = {"float8_e4m3", FLOATING, 8, 3, 0x7e},
    [COVEY_FLOAT8_E5M2] = {"float8_e5m2", FLOATING, 8, 2, 0x7b},
    [COVEY_BOOL] = {"bool", TRUTH, 8, 0, 0},
};

size_t reference_size(covey_dtype dtype)
{
    return (size_t)formats[dtype].bits / 8;
}

const char *reference_dtype_name(covey_dtype dtype)
{
    return formats[dtype].name;
}

const char *reference_op_name(covey_op op)
{
    static const char *const names[] = {"sum",        "prod", "min", "max", "avg",
                                        "premul_sum", "and",  "or",  "xor"};
    return names[op];
}

bool reference_applies(covey_op op, covey_dtype dtype)
{
    enum family family = formats[dtype].family;
    if (op == COVEY_AVG || op == COVEY_PREMUL_SUM)
        return family != TRUTH;
    return op <= COVEY_MAX || family != FLOATING;
}

covey_dtype reference_scale_dtype(covey_dtype dtype)
{
    return formats[dtype].family == FLOATING && formats[dtype].bits < 32 ? COVEY_FLOAT32 : dtype;
}

static uint64_t top_bit(covey_dtype dtype)
{
    return 1ULL << (formats[dtype].bits - 1);
}

static uint64_t all_bits(covey_dtype dtype)
{
    return top_bit(dtype) * 2 - 1;
}

static int exponent_bias(const struct format *format)
{
    return (1 << (format->bits - format->mantissa - 2)) - 1;
}

double reference_decode(covey_dtype dtype, uint64_t bits)
{
    const struct format *format = &formats[dtype];
    double sign = bits & top_bit(dtype) ? -1 : 1;
    uint64_t magnitude = bits & (top_bit(dtype) - 1), hidden = 1ULL << format->mantissa;
    if (magnitude == format->largest + 1 && dtype != COVEY_FLOAT8_E4M3)
        return sign * INFINITY;
    if (magnitude > format->largest)
        return NAN;
    int field = (int)(magnitude >> format->mantissa);
    uint64_t digits = magnitude % hidden + (field ? hidden : 0);
    int exponent = (field ? field : 1) - exponent_bias(format) - format->mantissa;
    return sign * ldexp((double)digits, exponent);
}

uint64_t reference_encode(covey_dtype dtype, double value)
{
    const struct format *format = &formats[dtype];
    uint64_t sign = signbit(value) ? top_bit(dtype) : 0;
    if (isnan(value))
        return top_bit(dtype) - 1;
    if (isinf(value))
        return sign | (format->largest + (dtype != COVEY_FLOAT8_E4M3));
    int least = 1 - exponent_bias(format);
    int exponent = value != 0 && ilogb(value) > least ? ilogb(value) : least;
    /* The leading digit, and a carry from rounding, add themselves to the exponent's field. */
    uint64_t digits = (uint64_t)rint(ldexp(fabs(value), format->mantissa - exponent));
    uint64_t magnitude = ((uint64_t)(exponent - least) << format->mantissa) + digits;
    if (magnitude > format->largest)
        magnitude = format->largest + (format->bits > 8);
    return sign | magnitude;
}

bool reference_same(covey_dtype dtype, uint64_t a, uint64_t b)
{
    return a == b || (formats[dtype].family == FLOATING && isnan(reference_decode(dtype, a)) &&
                      isnan(reference_decode(dtype, b)));
}

/* A double has more than twice a float's digits, so rounding its sum, product or quotient of floats
 * gives what float arithmetic would. */
static double accumulator(covey_dtype dtype, double value)
{
    return dtype == COVEY_FLOAT64 ? value : (float)value;
}

static double float_pair(covey_op op, double a, double b)
{
    if (op != COVEY_MIN && op != COVEY_MAX)
        return op == COVEY_PROD ? a * b : a + b;
    if (isnan(a) || isnan(b))
        return NAN;
    bool a_is_less = a < b || (a == b && signbit(a));
    return a_is_less == (op == COVEY_MIN) ? a : b;
}

static double float_term(covey_dtype dtype, covey_op op, const uint64_t *terms,
                         const uint64_t *scales, int rank)
{
    double term = reference_decode(dtype, terms[rank]);
    if (op != COVEY_PREMUL_SUM)
        return term;
    return accumulator(dtype, term * reference_decode(reference_scale_dtype(dtype), scales[rank]));
}

/* Pairing neighbours level by level leaves, at the top, the largest power of two on the left. */
static double float_tree(covey_dtype dtype, covey_op op, const uint64_t *terms,
                         const uint64_t *scales, int first, int count)
{
    if (count == 1)
        return float_term(dtype, op, terms, scales, first);
    int left = 1;
    while (2 * left < count)
        left *= 2;
    double a = float_tree(dtype, op, terms, scales, first, left);
    double b = float_tree(dtype, op, terms, scales, first + left, count - left);
    return accumulator(dtype, float_pair(op, a, b));
}

/* `flip` is the sign bit of a signed type: with it flipped, unsigned order is the type's order. */
static uint64_t integer_pair(covey_op op, uint64_t flip, uint64_t a, uint64_t b)
{
    switch (op) {
    case COVEY_PROD:
        return a * b;
    case COVEY_MIN:
        return (a ^ flip) < (b ^ flip) ? a : b;
    case COVEY_MAX:
        return (a ^ flip) > (b ^ flip) ? a : b;
    case COVEY_AND:
        return a & b;
    case COVEY_OR:
        return a | b;
    case COVEY_XOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static uint64_t integer_reduce(covey_dtype dtype, covey_op op, const uint64_t *terms, int ranks)
{
    uint64_t sign = formats[dtype].family == SIGNED ? top_bit(dtype) : 0;
    uint64_t mask = all_bits(dtype), result = terms[0];
    for (int rank = 1; rank < ranks; rank++)
        result = integer_pair(op, sign, result, terms[rank]) & mask;
    if (op != COVEY_AVG)
        return result;
    return result & sign ? -((-result & mask) / (uint64_t)ranks) & mask : result / (uint64_t)ranks;
}

static uint64_t integer_scaled_sum(covey_dtype dtype, const uint64_t *terms, const uint64_t *scales,
                                   int ranks)
{
    uint64_t sum = 0;
    for (int rank = 0; rank < ranks; rank++)
        sum += terms[rank] * scales[rank];
    return sum & all_bits(dtype);
}

static bool truth_reduce(covey_op op, const uint64_t *terms, int ranks)
{
    int ayes = 0;
    for (int rank = 0; rank < ranks; rank++)
        ayes += terms[rank] != 0;
    if (op == COVEY_XOR)
        return ayes % 2;
    return op == COVEY_PROD || op == COVEY_MIN || op == COVEY_AND ? ayes == ranks : ayes > 0;
}

uint64_t reference_reduce(covey_dtype dtype, covey_op op, const uint64_t *terms,
                          const uint64_t *scales, int ranks)
{
    if (formats[dtype].family == TRUTH)
        return truth_reduce(op, terms, ranks);
    if (formats[dtype].family != FLOATING)
        return op == COVEY_PREMUL_SUM ? integer_scaled_sum(dtype, terms, scales, ranks)
                                      : integer_reduce(dtype, op, terms, ranks);
    double result = float_tree(dtype, op, terms, scales, 0, ranks);
    return reference_encode(dtype, op == COVEY_AVG ? accumulator(dtype, result / ranks) : result);
}

/* ---- Reductions in any order ---- */

struct reduction {
    covey_dtype dtype;
    covey_op op;
    const uint64_t *terms;
    const uint64_t *scales;
    int ranks;
    int digits;                 /* of the accumulator */
    long double least, largest; /* of its normal numbers */
    long double error;          /* the most that all its roundings can add up to, as a share */
};

static double term_of(const struct reduction *r, int rank)
{
    return float_term(r->dtype, r->op, r->terms, r->scales, rank);
}

/* What an accumulated value ends up as. Every step keeps the order of values. */
static double finished(const struct reduction *r, long double value)
{
    double result = accumulator(r->dtype, (double)value);
    if (r->op == COVEY_AVG)
        result = accumulator(r->dtype, result / r->ranks);
    return reference_decode(r->dtype, reference_encode(r->dtype, result));
}

static bool is_near(const struct reduction *r, double got, long double exact, long double slack)
{
    return got >= finished(r, exact - slack) && got <= finished(r, exact + slack);
}

static bool is_alike(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

/* No partial sum rounds if all terms are whole multiples of the last digit of the largest one. */
static bool sum_is_exact(const struct reduction *r, long double magnitude)
{
    long double unit = ldexpl(1, ilogbl(magnitude) + 1 - r->digits);
    for (int rank = 0; rank < r->ranks; rank++)
        if (fmodl(term_of(r, rank), unit) != 0)
            return false;
    return true;
}

static bool sum_admits(const struct reduction *r, double got)
{
    long double up = 0, down = 0;
    for (int rank = 0; rank < r->ranks; rank++)
        *(term_of(r, rank) > 0 ? &up : &down) += fabs(term_of(r, rank));
    bool may_rise = up * (1 + r->error) > r->largest, may_sink = down * (1 + r->error) > r->largest;
    if (isnan(up - down) || (isnan(got) && may_rise && may_sink))
        return isnan(got);
    if ((may_rise && !isinf(down) && is_alike(got, finished(r, INFINITY))) ||
        (may_sink && !isinf(up) && is_alike(got, finished(r, -INFINITY))))
        return true;
    if (isinf(up + down) || up + down == 0)
        return false;
    if (sum_is_exact(r, up + down))
        return got == finished(r, up - down) && (signbit(got) != 0) == (up < down);
    return is_near(r, got, up - down, (up + down) * r->error);
}

/* Where a partial product may leave the normal range, only the sign is certain. */
static bool product_admits(const struct reduction *r, double got)
{
    long double product = 1, most = 1, least = 1;
    bool negative = false;
    for (int rank = 0; rank < r->ranks; rank++) {
        double term = term_of(r, rank);
        if (isnan(term))
            return false;
        product *= term;
        negative ^= signbit(term) != 0;
        *(fabs(term) > 1 ? &most : &least) *= fabs(term);
    }
    bool may_rise = most * (1 + r->error) > r->largest, may_sink = least < 2 * r->least;
    if (isnan(got))
        return may_rise && may_sink;
    if ((signbit(got) != 0) != negative)
        return false;
    return may_rise || may_sink || is_near(r, got, product, fabsl(product) * r->error);
}

bool reference_rounds(covey_dtype dtype, covey_op op)
{
    return formats[dtype].family == FLOATING && op != COVEY_MIN && op != COVEY_MAX;
}

bool reference_admits(covey_dtype dtype, covey_op op, const uint64_t *terms, const uint64_t *scales,
                      int ranks, uint64_t result)
{
    if (reference_same(dtype, result, reference_reduce(dtype, op, terms, scales, ranks)))
        return true;
    if (!reference_rounds(dtype, op) || ranks <= 2)
        return false;
    struct reduction r = {dtype, op, terms, scales, ranks, FLT_MANT_DIG, FLT_MIN, FLT_MAX};
    if (dtype == COVEY_FLOAT64)
        r = (struct reduction){dtype, op, terms, scales, ranks, DBL_MANT_DIG, DBL_MIN, DBL_MAX};
    r.error = ldexpl(ranks, -r.digits);
    double got = reference_decode(dtype, result);
    return op == COVEY_PROD ? product_admits(&r, got) : sum_admits(&r, got);
}

/* ---- Inputs ---- */

static uint64_t float_input(covey_dtype dtype, uint64_t flavour, uint64_t noise, uint64_t pick)
{
    const struct format *format = &formats[dtype];
    uint64_t unit = 1ULL << format->mantissa, one = (uint64_t)exponent_bias(format) * unit;
    uint64_t sign = noise & top_bit(dtype), ordinary = sign | (one - 2 * unit + noise % (4 * unit));
    const uint64_t extremes[] = {1, unit, format->largest, format->largest + 1, top_bit(dtype) - 1};
    switch (flavour % 12) {
    case 0:
        return noise;
    case 1:
        return sign;
    case 2:
        return sign | noise % (2 * unit);
    case 3:
        return pick % 4 ? ordinary : sign | extremes[pick / 4 % 5];
    case 4:
    case 5: /* giants swallow the dwarfs that they meet before they cancel */
        return sign | (pick % 2 ? format->largest - 6 * unit : noise % (3 * unit));
    default:
        return ordinary;
    }
}

static uint64_t integer_input(covey_dtype dtype, uint64_t flavour, uint64_t noise, uint64_t pick)
{
    const uint64_t extremes[] = {0, 1, top_bit(dtype) - 1, top_bit(dtype), all_bits(dtype)};
    switch (flavour % 6) {
    case 0:
        return extremes[pick % 5];
    case 1: /* products of many stay nonzero */
        return noise | 1;
    case 2: /* and so do conjunctions */
        return pick % 16 ? noise | 1ULL << flavour / 6 % 8 : 0;
    case 3:
        return pick % 16 ? 0 : noise;
    default:
        return noise;
    }
}

uint64_t reference_input(covey_dtype dtype, uint64_t seed, int rank)
{
    uint64_t noise = dice_mix(seed, (uint64_t)rank), pick = dice_mix(noise, 0);
    if (formats[dtype].family == FLOATING)
        return float_input(dtype, seed, noise & all_bits(dtype), pick);
    return integer_input(dtype, seed, noise & all_bits(dtype), pick);
}
