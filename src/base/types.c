#include "base/types.h"

#define DTYPE_ROW(id, name, size, type_class) [COVEY_##id] = {#name, size, type_class},
const struct dtype_facts dtype_table[DTYPE_END] = {[0] = {"no type", 1, TYPE_UNSIGNED},
                                                   DTYPES(DTYPE_ROW)};

#define OP_ROW(id, name, classes) [COVEY_##id] = {#name, classes},
const struct op_facts op_table[OP_END] = {OPS(OP_ROW)};
