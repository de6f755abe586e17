#include "support/narrow_model.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/dice.h"

enum { BLOCK = 16, TERM = 0, RESULT = 1 };

size_t narrow_input_count(const struct narrow_call *call, int size)
{
    bool has_blocks = call->verb == NARROW_REDUCE_SCATTER || call->verb == NARROW_ALLTOALL;
    return call->count * (has_blocks ? (size_t)size : 1);
}

size_t narrow_output_count(const struct narrow_call *call, int size)
{
    return call->count * (call->verb >= NARROW_ALLGATHER ? (size_t)size : 1);
}

float narrow_factor(int rank)
{
    return 0.3F * (float)(rank + 1);
}

/* Stretches of ordinary numbers take turns with tiny ones, huge ones and any bits at all. */
static uint32_t input_bits(const struct narrow_call *call, int rank, size_t at)
{
    static const uint32_t extremes[] = {0,          1,          0x7f7fffff, 0x7f800000,
                                        0x7fc00000, 0x477fe001, 0x3f800000};
    uint64_t drawn = dice_mix(call->count + (uint64_t)rank * 1000003, at);
    uint32_t sign = drawn >> 32 & 0x80000000, low = (uint32_t)drawn;
    switch (dice_mix(call->count, at / 24) % 9) {
    case 1:
        return low;
    case 2:
        return sign | low % 0x2000000;
    case 3:
        return sign | (0x30000000 + low % 0xa000000);
    case 4:
        return sign | extremes[low % COUNT_OF(extremes)];
    default:
        return sign | (0x3e000000 + low % 0x2000000);
    }
}

float *narrow_input(const struct narrow_call *call, int rank, int size)
{
    size_t count = narrow_input_count(call, size);
    float *input = check_alloc((count + 1) * sizeof *input);
    for (size_t at = 0; at < count; at++) {
        uint32_t bits =
            input_bits(call, rank, at) & (call->dtype == COVEY_FLOAT32 ? ~0U : 0xffff0000);
        memcpy(&input[at], &bits, sizeof bits);
    }
    return input;
}

/* In (0, 1). */
static double noise(uint64_t seed, uint32_t rank, uint32_t hop, uint64_t index)
{
    uint32_t a = (uint32_t)(index / 8), b = (uint32_t)(index / 8 >> 32), c = rank, d = hop;
    for (uint32_t round = 0; round < 10; round++) {
        uint64_t p = 0xD2511F53ULL * a, q = 0xCD9E8D57ULL * c;
        a = (uint32_t)(q >> 32) ^ b ^ ((uint32_t)seed + round * 0x9E3779B9);
        c = (uint32_t)(p >> 32) ^ d ^ ((uint32_t)(seed >> 32) + round * 0xBB67AE85);
        b = (uint32_t)q;
        d = (uint32_t)p;
    }
    uint32_t word = (const uint32_t[]){a, b, c, d}[index % 8 / 2];
    return ((index % 2 ? word >> 16 : word & 0xffff) + 0.5) / 65536;
}

struct format {
    int fraction_bits, least_exponent;
    double largest;
};

static struct format format_of(covey_dtype wire, const float *block, size_t count)
{
    if (wire == COVEY_BFLOAT16)
        return (struct format){7, -126, 0x1.fep127};
    if (wire == COVEY_FLOAT16)
        return (struct format){10, -14, 65504};
    double peak = FLT_MIN;
    for (size_t i = 0; i < count; i++)
        peak = isfinite(block[i]) ? fmax(peak, fabsf(block[i])) : peak;
    int top = ilogb(nextafter(peak, 0)) + 1; /* 2^top is the least power that is no less */
    bool e4m3 = wire == COVEY_FLOAT8_E4M3;
    return (struct format){e4m3 ? 3 : 2, (int)fmax(top - (e4m3 ? 14 : 29), -126),
                           e4m3 ? 0x1.ep127 : 0x1.cp127};
}

static void round_all(float *x, size_t count, covey_dtype wire, uint64_t seed, int rank, int hop,
                      uint64_t index)
{
    struct format format = {0};
    for (size_t i = 0; i < count; i++) {
        if (i % BLOCK == 0)
            format = format_of(wire, x + i, count - i < BLOCK ? count - i : BLOCK);
        if (!isfinite(x[i]) || x[i] == 0)
            continue;
        double step =
            ldexp(1, (int)fmax(ilogbf(x[i]), format.least_exponent) - format.fraction_bits);
        double steps =
            floor(fabsf(x[i]) / step + noise(seed, (uint32_t)rank, (uint32_t)hop, index + i));
        x[i] = copysignf((float)fmin(steps * step, format.largest), x[i]);
    }
}

static uint64_t index_of(const struct narrow_call *call, int block)
{
    return (uint64_t)block * ((call->count + BLOCK - 1) / BLOCK * BLOCK);
}

static void take_term(const struct narrow_call *call, int rank, int size, int block, float *to)
{
    float *input = narrow_input(call, rank, size);
    memcpy(to, input + (size_t)block * call->count, call->count * sizeof *to);
    free(input);
    for (size_t i = 0; call->op == COVEY_PREMUL_SUM && i < call->count; i++)
        to[i] *= narrow_factor(rank);
    round_all(to, call->count, call->wire, call->seed, rank, TERM, index_of(call, block));
}

float *narrow_expected(const struct narrow_call *call, int rank, int size)
{
    size_t count = call->count;
    int block = narrow_input_count(call, size) > count ? rank : 0;
    float *terms = check_alloc((count * (size_t)size + 1) * sizeof *terms);
    for (int from = 0; from < size; from++)
        take_term(call, from, size, block, terms + (size_t)from * count);
    if (call->verb >= NARROW_ALLGATHER)
        return terms;
    for (size_t span = 1; span < (size_t)size; span *= 2)
        for (size_t left = 0; left + span < (size_t)size; left += 2 * span)
            for (size_t i = 0; i < count; i++)
                terms[left * count + i] += terms[(left + span) * count + i];
    for (size_t i = 0; call->op == COVEY_AVG && i < count; i++)
        terms[i] /= (float)size;
    covey_dtype result = call->verb == NARROW_ALLREDUCE ? call->wire : call->dtype;
    if (result != COVEY_FLOAT32)
        round_all(terms, count, result, call->seed, 0, RESULT, index_of(call, block));
    return terms;
}
