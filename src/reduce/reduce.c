#include "reduce/unit.h"

const struct reducer *reducer_get(enum vector_unit unit)
{
    return unit == VECTOR_AUTO || unit == VECTOR_SCALAR ? &scalar_reducer : NULL;
}
