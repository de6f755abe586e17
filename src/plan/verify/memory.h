/* All ranks' buffers and scratch chunks during a run, and what a combine does to them.
 *
 * One run stands for calls in place and not: an output must be written, as if it lay apart, yet
 * reading an input counts as reading the output chunk that may lie on it. It also stands for every
 * interleaving, since two accesses to a chunk, one of them a write, must be ordered by the plan. */
#ifndef PLAN_VERIFY_MEMORY_H
#define PLAN_VERIFY_MEMORY_H

#include "plan/verify/symbol.h"

/* What a slot or a chunk holds. */
struct value {
    symbol symbol;
    uint32_t block; /* a slot has one even while it is empty */
    enum form form;
};

struct memory {
    const struct subject *subject;
    struct symbols symbols;
    uint32_t slices, outputs, width; /* a rank has `width` cells per slice: outputs, then scratch */
    struct cell *cells;
    symbol *results; /* of a reduction, by block: what the first rank to finish got */
};

/* Who combines. */
struct actor {
    int rank;
    uint32_t lane, slice;
    struct value **slots; /* what the plan's slot numbers stand for just now */
};

/* memory_destroy is due even on failure. */
covey_status memory_init(struct memory *memory, const struct subject *subject, uint32_t slices);
void memory_destroy(struct memory *memory);

covey_status memory_combine(struct memory *memory, const struct actor *actor,
                            const struct step *step);

/* At the end of a run: all outputs were written, and no scratch chunk in vain. */
covey_status memory_check_end(const struct memory *memory);

#endif
