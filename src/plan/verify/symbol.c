#include "plan/verify/symbol.h"

#include <stdlib.h>

static symbol intern(struct symbols *symbols, symbol left, symbol right)
{
    struct node *nodes = symbols->nodes;
    for (symbol known = nodes[left].parent; known; known = nodes[known].next)
        if (nodes[known].right == right)
            return known;
    assert(symbols->count < symbols->room);
    symbol fresh = symbols->count++;
    nodes[fresh] = (struct node){.left = left, .right = right, .next = nodes[left].parent};
    nodes[left].parent = fresh;
    return fresh;
}

symbol symbols_tree(struct symbols *symbols, symbol *terms, uint32_t count)
{
    for (uint32_t span = 1; span < count; span *= 2)
        for (uint32_t i = 0; i + span < count; i += 2 * span)
            terms[i] = intern(symbols, terms[i], terms[i + span]);
    return terms[0];
}

symbol symbols_finish(struct symbols *symbols, symbol tree)
{
    return intern(symbols, tree, SYMBOL_NONE);
}

/* A combine makes at most one node per source, and the same ones in every slice. */
covey_status symbols_init(struct symbols *symbols, const struct subject *subject)
{
    uint32_t ranks = (uint32_t)subject->shape.topo->ranks;
    *symbols = (struct symbols){.ranks = ranks, .count = ranks + 1, .room = 2 * ranks + 1};
    symbol inputs[HOST_MAX_RANKS] = {0};
    for (int rank = 0; rank < subject->shape.topo->ranks; rank++) {
        const struct plan *plan = subject->plans[rank];
        for (uint32_t i = 0; i < plan->n_steps; i++)
            symbols->room += plan->steps[i].k;
        inputs[rank] = symbol_of_rank(rank);
    }
    symbols->nodes = calloc(symbols->room, sizeof *symbols->nodes);
    if (!symbols->nodes)
        return error_no_memory();
    symbols->canonical = symbols_finish(symbols, symbols_tree(symbols, inputs, ranks));
    return COVEY_OK;
}

void symbols_destroy(struct symbols *symbols)
{
    free(symbols->nodes);
}

static void add_uses(struct node *child, uint8_t uses)
{
    child->uses = (uint8_t)min_size((size_t)child->uses + uses, 2);
}

/* Counts up to two how often each node occurs in `root`. Children are older than their parents. */
static void count_uses(struct symbols *symbols, symbol root)
{
    struct node *nodes = symbols->nodes;
    for (symbol node = 0; node <= root; node++)
        nodes[node].uses = node == root;
    for (symbol node = root; !symbol_is_input(symbols, node); node--) {
        add_uses(&nodes[nodes[node].left], nodes[node].uses);
        add_uses(&nodes[nodes[node].right], nodes[node].uses);
    }
}

covey_status symbols_check_result(struct symbols *symbols, symbol result, bool canonical)
{
    count_uses(symbols, result);
    for (int rank = 0; rank < (int)symbols->ranks; rank++) {
        uint8_t uses = symbols->nodes[symbol_of_rank(rank)].uses;
        REQUIRE(uses == 1, "the result %s rank %d's input", uses ? "repeats" : "lacks", rank);
    }
    REQUIRE(!canonical || result == symbols->canonical, "the result is not in the canonical order");
    return COVEY_OK;
}
