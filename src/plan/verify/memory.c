#include "plan/verify/memory.h"

#include <stdlib.h>

#include "plan/print.h"

/* One slice of an output or scratch chunk. */
struct cell {
    struct value value;
    uint32_t writer;
    uint32_t reads;  /* since the last write */
    uint32_t reader; /* a lane that is or trails all of those readers, or LANE_NONE */
};

static struct cell *cell_at(const struct memory *memory, int rank, uint32_t slice, uint32_t index)
{
    return &memory->cells[((size_t)rank * memory->slices + slice) * memory->width + index];
}

static struct cell *cell_of(const struct memory *memory, const struct actor *actor,
                            struct operand operand)
{
    uint32_t base = operand.region == REGION_SCRATCH ? memory->outputs : 0;
    return cell_at(memory, actor->rank, actor->slice, base + operand.index);
}

/* Whether the actor's lane is `earlier`, or trails it, directly or through others. */
static bool follows(const struct memory *memory, const struct actor *actor, uint32_t earlier)
{
    const struct lane *lanes = memory->subject->plans[actor->rank]->lanes;
    for (uint32_t lane = actor->lane; lane != LANE_NONE; lane = lanes[lane].trails)
        if (lane == earlier)
            return true;
    return false;
}

static covey_status race(struct operand operand)
{
    return fault("%s[%u] races with a lane that this one does not trail%s",
                 region_name(operand.region), operand.index,
                 operand.region == REGION_SCRATCH ? "" : ", at least in place");
}

/* ---- Reading ---- */

static covey_status note_read(const struct memory *memory, const struct actor *actor,
                              struct cell *cell, struct operand operand)
{
    if (cell->value.symbol && !follows(memory, actor, cell->writer))
        return race(operand);
    cell->reader = !cell->reads++ || follows(memory, actor, cell->reader) ? actor->lane : LANE_NONE;
    return COVEY_OK;
}

static covey_status read_input(const struct memory *memory, const struct actor *actor,
                               struct operand from, struct value *out)
{
    *out = (struct value){symbol_of_rank(actor->rank),
                          subject_block(memory->subject, actor->rank, from), FORM_PLAIN};
    uint32_t alias = subject_alias(memory->subject, actor->rank, from.index);
    if (alias == CHUNK_NONE)
        return COVEY_OK;
    struct cell *cell = cell_at(memory, actor->rank, actor->slice, alias);
    REQUIRE(!cell->value.symbol || cell->value.symbol == out->symbol,
            "in place, input[%u] is read after it was overwritten", from.index);
    return note_read(memory, actor, cell, from);
}

static covey_status fetch(const struct memory *memory, const struct actor *actor,
                          struct operand from, struct value *out)
{
    if (from.region == REGION_INPUT)
        return read_input(memory, actor, from, out);
    if (from.region == REGION_SLOT) {
        *out = *actor->slots[from.index];
        return COVEY_OK;
    }
    struct cell *cell = cell_of(memory, actor, from);
    *out = cell->value;
    return note_read(memory, actor, cell, from);
}

static covey_status check_block(struct operand operand, bool right)
{
    REQUIRE(right, "%s[%u] belongs to another piece than the step's", region_name(operand.region),
            operand.index);
    return COVEY_OK;
}

static covey_status read_source(const struct memory *memory, const struct actor *actor,
                                struct operand from, uint32_t block, struct value *out)
{
    struct value value;
    TRY(fetch(memory, actor, from, &value));
    REQUIRE(value.symbol, "%s[%u] is read before it is written", region_name(from.region),
            from.index);
    REQUIRE(value.form == from.form, "%s[%u] is read as %s, but was written as %s",
            region_name(from.region), from.index, form_name(from.form), form_name(value.form));
    *out = value;
    return check_block(from, subject_same_length(memory->subject, value.block, block));
}

/* ---- Writing ---- */

/* Only the finish may round, so all before it is kept at least as wide as it was computed. */
static covey_status check_form(const struct memory *memory, struct value value)
{
    if (!kind_is(memory->subject->shape.kind, KIND_REDUCES))
        return COVEY_OK;
    if (symbol_is_finished(&memory->symbols, value.symbol)) {
        REQUIRE(value.form == FORM_PLAIN, "a finished result is kept as %s", form_name(value.form));
        return COVEY_OK;
    }
    enum form least = symbol_is_input(&memory->symbols, value.symbol) ? FORM_TERM : FORM_PARTIAL;
    REQUIRE(value.form >= least, "an unfinished reduction is rounded to the form %s",
            form_name(value.form));
    return COVEY_OK;
}

static covey_status check_result(struct memory *memory, uint32_t chunk, struct value value)
{
    const struct subject *subject = memory->subject;
    if (!kind_is(subject->shape.kind, KIND_REDUCES)) {
        REQUIRE(value.symbol == symbol_of_rank(subject_origin(subject, chunk)),
                "output[%u] gets the wrong rank's data", chunk);
        return COVEY_OK;
    }
    symbol *agreed = &memory->results[value.block];
    if (*agreed == value.symbol)
        return COVEY_OK;
    TRY(symbols_check_result(&memory->symbols, value.symbol, subject->canonical));
    REQUIRE(!*agreed, "output[%u] is not the same tree on every rank", chunk);
    *agreed = value.symbol;
    return COVEY_OK;
}

/* A result holds this rank's input. If that was read only once, then the result came after that
 * read, even in a lane that does not trail the reader's. */
static bool stems_from_read(const struct memory *memory, const struct cell *cell, struct operand to)
{
    return to.region == REGION_OUTPUT && kind_is(memory->subject->shape.kind, KIND_REDUCES) &&
           !cell->value.symbol && cell->reads == 1;
}

static covey_status write_cell(struct memory *memory, const struct actor *actor, struct operand to,
                               struct value value)
{
    struct cell *cell = cell_of(memory, actor, to);
    if (to.region == REGION_OUTPUT) {
        TRY(check_block(to, subject_block(memory->subject, actor->rank, to) == value.block));
        TRY(check_result(memory, to.index, value));
    }
    if (cell->value.symbol && !follows(memory, actor, cell->writer))
        return race(to);
    if (cell->reads && !follows(memory, actor, cell->reader) && !stems_from_read(memory, cell, to))
        return race(to);
    *cell = (struct cell){.value = value, .writer = actor->lane};
    return COVEY_OK;
}

static covey_status write_destination(struct memory *memory, const struct actor *actor,
                                      struct operand to, struct value value)
{
    bool slot = to.region == REGION_SLOT;
    struct value *old = slot ? actor->slots[to.index] : &cell_of(memory, actor, to)->value;
    TRY(check_form(memory, value));
    /* Kernels can narrow within a buffer, but not widen. */
    REQUIRE(!old->symbol || value.form <= old->form, "%s[%u] is widened in place",
            region_name(to.region), to.index);
    if (!slot)
        return write_cell(memory, actor, to, value);
    TRY(check_block(to, subject_same_length(memory->subject, old->block, value.block)));
    *old = value;
    return COVEY_OK;
}

covey_status memory_combine(struct memory *memory, const struct actor *actor,
                            const struct step *step)
{
    const struct operand *operands = &memory->subject->plans[actor->rank]->operands[step->operands];
    uint32_t block = subject_block(memory->subject, actor->rank, step->piece);
    bool finishes = step->flags & STEP_FINISH;
    symbol terms[HOST_MAX_RANKS];
    struct value source = {0};
    for (int i = 0; i < step->k; i++) {
        TRY(read_source(memory, actor, operands[i], block, &source));
        terms[i] = source.symbol;
        REQUIRE((step->k == 1 && !finishes) || !symbol_is_finished(&memory->symbols, terms[i]),
                "a finished result is reduced or finished again");
    }
    symbol result = symbols_tree(&memory->symbols, terms, step->k);
    if (finishes)
        result = symbols_finish(&memory->symbols, result);
    for (const struct operand *to = operands + step->k; to < operands + step->k + step->m; to++)
        TRY(write_destination(memory, actor, *to, (struct value){result, source.block, to->form}));
    return COVEY_OK;
}

/* ---- The start and the end of a run ---- */

covey_status memory_init(struct memory *memory, const struct subject *subject, uint32_t slices)
{
    size_t ranks = (size_t)subject->shape.topo->ranks, scratch = 0;
    for (size_t rank = 0; rank < ranks; rank++)
        scratch = max_size(scratch, subject->plans[rank]->n_scratch);
    *memory = (struct memory){.subject = subject, .slices = slices};
    memory->outputs = subject_chunks(subject, REGION_OUTPUT);
    memory->width = memory->outputs + (uint32_t)scratch;
    memory->cells = calloc(ranks * slices * memory->width, sizeof *memory->cells);
    memory->results = calloc(subject_chunks(subject, REGION_INPUT), sizeof *memory->results);
    if (!memory->cells || !memory->results)
        return error_no_memory();
    return symbols_init(&memory->symbols, subject);
}

void memory_destroy(struct memory *memory)
{
    symbols_destroy(&memory->symbols);
    free(memory->cells);
    free(memory->results);
}

static covey_status check_outputs(const struct memory *memory, int rank)
{
    const struct subject *subject = memory->subject;
    if (subject->shape.kind == CALL_BARRIER || !subject_uses(subject, rank, REGION_OUTPUT))
        return COVEY_OK;
    for (uint32_t chunk = 0; chunk < memory->outputs; chunk++) {
        uint32_t block =
            subject_block(subject, rank, (struct operand){REGION_OUTPUT, FORM_PLAIN, chunk});
        for (uint32_t slice = subject_slices(subject, block, memory->slices); slice-- > 0;)
            REQUIRE(cell_at(memory, rank, slice, chunk)->value.symbol,
                    "rank %d never writes output[%u]", rank, chunk);
    }
    return COVEY_OK;
}

/* Every lane runs slice 0, so it shows all. */
static covey_status check_scratch(const struct memory *memory, int rank)
{
    for (uint32_t index = memory->outputs; index < memory->width; index++) {
        const struct cell *cell = cell_at(memory, rank, 0, index);
        REQUIRE(!cell->value.symbol || cell->reads, "rank %d writes scratch[%u] but never reads it",
                rank, index - memory->outputs);
    }
    return COVEY_OK;
}

covey_status memory_check_end(const struct memory *memory)
{
    for (int rank = 0; rank < memory->subject->shape.topo->ranks; rank++) {
        TRY(check_outputs(memory, rank));
        TRY(check_scratch(memory, rank));
    }
    return COVEY_OK;
}
