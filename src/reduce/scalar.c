/* The reference unit: one element at a time, written to be read. */
#include <math.h>
#include <string.h>

#include "reduce/cpu.h"
#include "reduce/unit.h"

/* An element in the type that it accumulates in. Integers are extended to 64 bits. */
typedef union {
    uint64_t u;
    int64_t i;
    float f;
    double d;
} value;

typedef value load_fn(const void *elements, size_t at);
typedef void store_fn(void *elements, size_t at, value v);
typedef value apply_fn(value a, value b);

/* ---- Floats narrower than 32 bits ---- */

/* Codes are given without their sign, which is the bit above `nan`. */
struct format {
    int fraction_bits, bias;
    uint32_t largest;  /* finite code */
    uint32_t overflow; /* what a finite number beyond it becomes */
    uint32_t infinity; /* what an infinity becomes */
    uint32_t nan;
};

static const struct format float16_format = {10, 15, 0x7bff, 0x7c00, 0x7c00, 0x7fff};
static const struct format bfloat16_format = {7, 127, 0x7f7f, 0x7f80, 0x7f80, 0x7fff};
static const struct format e4m3_format = {3, 7, 0x7e, 0x7e, 0x7e, 0x7f};
static const struct format e5m2_format = {2, 15, 0x7b, 0x7b, 0x7c, 0x7f};

static double power_of_two(int exponent)
{
    return (value){.u = (uint64_t)(exponent + 1023) << 52}.d;
}

static float magnitude_decode(const struct format *format, uint32_t code)
{
    if (code > format->largest)
        return code == format->infinity ? INFINITY : NAN;
    /* Subnormals are spaced like the first binade above them. */
    uint32_t binade = code >> format->fraction_bits ? (code >> format->fraction_bits) - 1 : 0;
    uint32_t steps = code - (binade << format->fraction_bits);
    return (float)(steps * power_of_two((int)binade + 1 - format->bias - format->fraction_bits));
}

static uint32_t magnitude_encode(const struct format *format, double magnitude)
{
    if (!isfinite(magnitude))
        return isnan(magnitude) ? format->nan : format->infinity;
    int exponent = (int)((value){.d = magnitude}.u >> 52) - 1023;
    int binade = exponent + format->bias > 1 ? exponent + format->bias - 1 : 0;
    double steps =
        rint(magnitude / power_of_two(binade + 1 - format->bias - format->fraction_bits));
    uint32_t code = ((uint32_t)binade << format->fraction_bits) + (uint32_t)steps;
    return code > format->largest ? format->overflow : code;
}

static __attribute__((noinline)) float decode(const struct format *format, uint32_t code)
{
    float magnitude = magnitude_decode(format, code & format->nan);
    return code > format->nan ? -magnitude : magnitude;
}

static __attribute__((noinline)) uint32_t encode(const struct format *format, float number)
{
    return magnitude_encode(format, fabsf(number)) | (signbit(number) ? format->nan + 1 : 0);
}

/* ---- Types ---- */

/* `loaded` turns the stored `x` into a value's `field`, and `stored` turns the value `v` back. */
#define TYPE(type, element, field, loaded, stored)               \
    static value type##_load(const void *elements, size_t at)    \
    {                                                            \
        element x = ((const element *)elements)[at];             \
        return (value){.field = (loaded)};                       \
    }                                                            \
    static void type##_store(void *elements, size_t at, value v) \
    {                                                            \
        ((element *)elements)[at] = (element)(stored);           \
    }

#define INTEGER_TYPES(bits)                   \
    TYPE(int##bits, int##bits##_t, i, x, v.i) \
    TYPE(uint##bits, uint##bits##_t, u, x, v.u)

#define NARROW_TYPE(type, element)                                                 \
    TYPE(type, element, f, decode(&type##_format, x), encode(&type##_format, v.f)) \
    static void type##_widen(void *to, const void *from, size_t count)             \
    {                                                                              \
        for (size_t at = 0; at < count; at++)                                      \
            float32_store(to, at, type##_load(from, at));                          \
    }                                                                              \
    static void type##_narrow(void *to, const void *from, size_t count)            \
    {                                                                              \
        for (size_t at = 0; at < count; at++)                                      \
            type##_store(to, at, float32_load(from, at));                          \
    }

INTEGER_TYPES(8)
INTEGER_TYPES(16)
INTEGER_TYPES(32)
INTEGER_TYPES(64)
TYPE(truth, uint8_t, u, x != 0, v.u)
TYPE(float32, float, f, x, v.f)
TYPE(float64, double, d, x, v.d)
NARROW_TYPE(float16, uint16_t)
NARROW_TYPE(bfloat16, uint16_t)
NARROW_TYPE(e4m3, uint8_t)
NARROW_TYPE(e5m2, uint8_t)

/* ---- Operators ---- */

static bool precedes(double a, double b)
{
    return a < b || (a == b && signbit(a));
}

#define OPERATOR(name, field, result)      \
    static value name(value a, value b)    \
    {                                      \
        return (value){.field = (result)}; \
    }

#define FLOAT_OPERATORS(kind, x)                                          \
    OPERATOR(kind##_sum, x, a.x + b.x)                                    \
    OPERATOR(kind##_prod, x, (a.x) * (b.x))                               \
    OPERATOR(kind##_min, x, isnan(a.x) || precedes(a.x, b.x) ? a.x : b.x) \
    OPERATOR(kind##_max, x, isnan(a.x) || precedes(b.x, a.x) ? a.x : b.x)

FLOAT_OPERATORS(float, f)
FLOAT_OPERATORS(double, d)
OPERATOR(signed_min, i, a.i < b.i ? a.i : b.i)
OPERATOR(signed_max, i, a.i > b.i ? a.i : b.i)
OPERATOR(unsigned_min, u, a.u < b.u ? a.u : b.u)
OPERATOR(unsigned_max, u, a.u > b.u ? a.u : b.u)
OPERATOR(unsigned_sum, u, a.u + b.u)
OPERATOR(unsigned_prod, u, (a.u) * (b.u))
OPERATOR(unsigned_and, u, (a.u) & (b.u))
OPERATOR(unsigned_or, u, a.u | b.u)
OPERATOR(unsigned_xor, u, a.u ^ b.u)

/* ---- Kernels ---- */

struct rule {
    load_fn *load;
    apply_fn *apply;
    store_fn *store;
};

/* NOLINTNEXTLINE(misc-no-recursion): ten levels at most */
static value tree(const struct rule *rule, const void *const *sources, int k, size_t at)
{
    if (k == 1)
        return rule->load(sources[0], at);
    int left = tree_left(k);
    return rule->apply(tree(rule, sources, left, at), tree(rule, sources + left, k - left, at));
}

static __attribute__((noinline)) void reduce(const struct rule *rule, void *const *destinations,
                                             int m, const void *const *sources, int k, size_t count)
{
    float_mode callers = float_mode_enter();
    for (size_t at = 0; at < count; at++) {
        value result = tree(rule, sources, k, at);
        for (int i = 0; i < m; i++)
            rule->store(destinations[i], at, result);
    }
    float_mode_leave(callers);
}

#define KERNEL(type, kind, op)                                                                   \
    static void type##_##op(void *const *destinations, int m, const void *const *sources, int k, \
                            size_t count, unsigned hints)                                        \
    {                                                                                            \
        static const struct rule rule = {type##_load, kind##_##op, type##_store};                \
        (void)hints;                                                                             \
        reduce(&rule, destinations, m, sources, k, count);                                       \
    }

/* clang-format off */
#define COMPARING(type, kind) KERNEL(type, kind, min) KERNEL(type, kind, max)
#define NUMERIC(type, kind) KERNEL(type, kind, sum) KERNEL(type, kind, prod) COMPARING(type, kind)
#define BITWISE(type) \
    KERNEL(type, unsigned, and) KERNEL(type, unsigned, or) KERNEL(type, unsigned, xor)
#define INTEGER(bits) NUMERIC(uint##bits, unsigned) BITWISE(uint##bits) COMPARING(int##bits, signed)
/* clang-format on */

INTEGER(8)
INTEGER(16)
INTEGER(32)
INTEGER(64)
BITWISE(truth)
NUMERIC(float16, float)
NUMERIC(bfloat16, float)
NUMERIC(e4m3, float)
NUMERIC(e5m2, float)
NUMERIC(float32, float)
NUMERIC(float64, double)

static void copy(void *const *destinations, int m, const void *source, size_t bytes, unsigned hints)
{
    (void)hints;
    for (int i = 0; i < m && bytes; i++)
        memmove(destinations[i], source, bytes);
}

/* ---- Scaling and dividing ---- */

#define ADJUST(name, element, operator)                                                  \
    static void name(void *to, const void *from, size_t count, double operand)           \
    {                                                                                    \
        for (size_t at = 0; at < count; at++)                                            \
            ((element *)to)[at] = ((const element *)from)[at] operator(element) operand; \
    }

ADJUST(float32_multiply, float, *)
ADJUST(float64_multiply, double, *)
ADJUST(float32_divide, float, /)
ADJUST(float64_divide, double, /)

/* 1U keeps the short types from being promoted to int, which may not wrap. */
#define MULTIPLY_CASE(type)                                                                    \
    case sizeof(type##_t):                                                                     \
        for (size_t at = 0; at < count; at++)                                                  \
            ((type##_t *)to)[at] = (type##_t)(1U * ((const type##_t *)from)[at] * scale.type); \
        break;

void scalar_multiply_integers(void *to, const void *from, size_t count, size_t width,
                              union scale scale)
{
    switch (width) {
        MULTIPLY_CASE(uint8)
        MULTIPLY_CASE(uint16)
        MULTIPLY_CASE(uint32)
        MULTIPLY_CASE(uint64)
    default:
        assert(!"an integer's width");
    }
}

#define DIVIDE_CASE(id, element)                                                        \
    case id:                                                                            \
        for (size_t at = 0; at < count; at++)                                           \
            ((element *)elements)[at] = (element)(((element *)elements)[at] / divisor); \
        break;
#define DIVIDE_CASES(bits) \
    DIVIDE_CASE(COVEY_INT##bits, int##bits##_t) DIVIDE_CASE(COVEY_UINT##bits, uint##bits##_t)

void scalar_divide_integers(covey_dtype dtype, void *elements, size_t count, int divisor)
{
    switch (dtype) {
        DIVIDE_CASES(8)
        DIVIDE_CASES(16)
        DIVIDE_CASES(32)
        DIVIDE_CASES(64)
    default:
        assert(!"an integer type");
    }
}

/* ---- The narrow wire ---- */

static void noise(uint16_t *to, struct dice dice, size_t count)
{
    for (size_t at = 0; at < count; at += NOISE_PER_COUNTER)
        memcpy(to + at, dice_throw(dice, at).words, sizeof(struct philox));
}

static void block_encode(covey_dtype wire, struct codes to, const float *from,
                         const uint16_t *noise, size_t first, size_t end)
{
    uint32_t bits[GRID_BLOCK], peak = 0;
    memcpy(bits, from + first, (end - first) * sizeof *from);
    for (size_t at = first; at < end; at++)
        peak = (uint32_t)max_size(peak, finite_magnitude(bits[at - first]));
    struct grid grid = grid_of(wire, grid_floor(wire, peak));
    if (wire_has_blocks(wire))
        to.floors[first / GRID_BLOCK] = (uint8_t)grid.floor;
    for (size_t at = first; at < end; at++) {
        uint32_t code = grid_encode(grid, bits[at - first], noise[at]);
        memcpy(to.codes + at * dtype_size(wire), &code, dtype_size(wire));
    }
}

#define ENCODER(type, wire)                                                                   \
    static void type##_wire_encode(struct codes to, const float *from, const uint16_t *noise, \
                                   size_t count)                                              \
    {                                                                                         \
        for (size_t at = 0; at < count; at += GRID_BLOCK)                                     \
            block_encode(wire, to, from, noise, at, min_size(at + GRID_BLOCK, count));        \
    }
#define DECODER(type, wire)                                                                        \
    static void type##_wire_decode(float *to, struct codes from, size_t count)                     \
    {                                                                                              \
        for (size_t at = 0; at < count; at++)                                                      \
            to[at] =                                                                               \
                grid_decode(grid_of(wire, from.floors[at / GRID_BLOCK]), (uint8_t)from.codes[at]); \
    }

ENCODER(float16, COVEY_FLOAT16)
ENCODER(bfloat16, COVEY_BFLOAT16)
ENCODER(e4m3, COVEY_FLOAT8_E4M3)
ENCODER(e5m2, COVEY_FLOAT8_E5M2)
DECODER(e4m3, COVEY_FLOAT8_E4M3)
DECODER(e5m2, COVEY_FLOAT8_E5M2)

const struct reducer scalar_reducer = {UNIT_TABLE("scalar")};
