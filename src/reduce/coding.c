#include "reduce/coding.h"

#include "reduce/unit.h"

void coding_encode(const struct reducer *unit, covey_dtype wire, struct codes to, const float *from,
                   size_t count, const struct dice *dice)
{
    static const uint16_t silence[CODING_MOST];
    alignas(CACHE_LINE) uint16_t drawn[CODING_MOST];
    const uint16_t *noise = dice ? drawn : silence;
    size_t whole = count - count % GRID_BLOCK;
    for (size_t at = 0; dice && at < count; at += CACHE_LINE / sizeof *from)
        __builtin_prefetch(from + at); /* they arrive while the noise is drawn */
    if (dice)
        unit->noise(drawn, *dice, count);
    unit->encode[wire](to, from, noise, whole);
    if (whole < count)
        scalar_reducer.encode[wire](codes_after(to, whole), from + whole, noise + whole,
                                    count - whole);
}

void coding_decode(const struct reducer *unit, covey_dtype wire, float *to, struct codes from,
                   size_t count)
{
    size_t whole = count - count % GRID_BLOCK;
    if (!wire_has_blocks(wire)) {
        unit->widen[wire](to, from.codes, count);
        return;
    }
    unit->decode[wire](to, from, whole);
    if (whole < count)
        scalar_reducer.decode[wire](to + whole, codes_after(from, whole), count - whole);
}

void coding_copy(covey_dtype wire, struct codes to, struct codes from, size_t count)
{
    memcpy(to.codes, from.codes, count * dtype_size(wire));
    if (wire_has_blocks(wire))
        memcpy(to.floors, from.floors, divide_up(count, GRID_BLOCK));
}
