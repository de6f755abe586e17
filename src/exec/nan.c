#include "exec/nan.h"

#define BLOCK 256

size_t nan_stretches(const struct engine *engine, const struct call *call)
{
    const struct signature *signature = &call->signature;
    if (kind_is(signature->kind, KIND_MESSAGE | KIND_NO_DATA) || !call_last_input(call) ||
        !blemish_threshold(signature->dtype) ||
        __atomic_load_n(&engine->trace->mine->blemish.is_found, __ATOMIC_ACQUIRE))
        return 0;
    return call->input_layout.table ? (size_t)engine->trace->size : 1;
}

struct extent nan_stretch(const struct call *call, size_t index)
{
    const struct layout *layout = &call->input_layout;
    return layout->table ? layout->table[index] : (struct extent){0, layout->total};
}

/* Whole blocks are tried first, in a loop that the compiler can vectorise. */
#define FIND_NAN(name, type)                                                      \
    static size_t name(const void *start, size_t count, uint64_t threshold)       \
    {                                                                             \
        const type *at = start, magnitude = (type)-1 / 2, most = (type)threshold; \
        size_t i = 0;                                                             \
        for (type found = 0; i + BLOCK <= count; i += BLOCK) {                    \
            for (size_t k = 0; k < BLOCK; k++)                                    \
                found |= (at[i + k] & magnitude) > most;                          \
            if (found)                                                            \
                break;                                                            \
        }                                                                         \
        while (i < count && (at[i] & magnitude) <= most)                          \
            i++;                                                                  \
        return i;                                                                 \
    }

FIND_NAN(find_8, uint8_t)
FIND_NAN(find_16, uint16_t)
FIND_NAN(find_32, uint32_t)
FIND_NAN(find_64, uint64_t)

void nan_look(struct engine *engine, const struct call *call, uint64_t sequence)
{
    static size_t (*const finders[])(const void *, size_t, uint64_t) = {
        [1] = find_8, [2] = find_16, [4] = find_32, [8] = find_64};
    const struct signature *signature = &call->signature;
    struct blemish *blemish = &engine->trace->mine->blemish;
    size_t width = dtype_size(signature->dtype);
    for (size_t i = 0; i < nan_stretches(engine, call); i++) {
        struct extent stretch = nan_stretch(call, i);
        size_t found = finders[width]((const char *)call->input + stretch.offset * width,
                                      stretch.count, blemish_threshold(signature->dtype));
        if (found == stretch.count)
            continue;
        memcpy(blemish->signature, signature, sizeof *signature);
        blemish->signature[0] = sequence;
        blemish->element = stretch.offset + found;
        blemish->found_at = clock_wall();
        __atomic_store_n(&blemish->is_found, 1, __ATOMIC_RELEASE);
    }
}
