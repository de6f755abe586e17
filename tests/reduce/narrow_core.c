/* How fast one core narrows float32 into a slot, as a send on a narrow wire does: Philox, rounding
 * and packing. A figure is GB/s of input, and the median of the rounds. */
#include <stdio.h>
#include <stdlib.h>

#include "race.h"
#include "reduce/reduce.h"

#define ROUNDS 15
#define SLICE (64 * KIB) /* elements */
#define LONG (32 * MIB)

static double narrow_rate(const struct reducer *unit, covey_dtype wire, const float *input,
                          size_t count)
{
    static uint16_t slot[SLICE];
    double rates[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds_of(CLOCK_MONOTONIC);
        for (size_t at = 0; at < LONG; at += SLICE)
            reduce_combine(unit, &(struct combine){.dtype = COVEY_FLOAT32,
                                                   .k = 1,
                                                   .m = 1,
                                                   .sources = (const void *[]){input + at % count},
                                                   .destinations = (void *[]){slot},
                                                   .destination_traits = (uint8_t[]){OPERAND_CODED},
                                                   .count = SLICE,
                                                   .narrowing = {wire, wire, {.first = at}}});
        rates[round] = (double)(LONG * sizeof *input) / 1e9 / (seconds_of(CLOCK_MONOTONIC) - start);
    }
    return quantile(rates, ROUNDS, 0.5);
}

int main(void)
{
    float *input = malloc(LONG * sizeof *input);
    if (!input)
        return 1;
    for (size_t i = 0; i < LONG; i++)
        input[i] = (float)(i * 2654435761U % 20001) / 7777 - 1;
    printf("%-8s %-12s %16s %16s\n", "unit", "wire", "GB/s of 256 KiB", "GB/s of 128 MiB");
    for (enum vector_unit which = VECTOR_AVX2; which < VECTOR_END; which++) {
        const struct reducer *unit = reducer_get(which);
        for (covey_dtype wire = COVEY_INT8; unit && wire < DTYPE_END; wire++)
            if (dtype_narrow(wire))
                printf("%-8s %-12s %16.1f %16.1f\n", unit->name, dtype_table[wire].name,
                       narrow_rate(unit, wire, input, SLICE), narrow_rate(unit, wire, input, LONG));
    }
    free(input);
    return 0;
}
