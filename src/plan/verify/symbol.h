/* Expressions over the ranks' inputs. Each distinct tree has one number, so two are the same tree
 * exactly if their symbols are equal. */
#ifndef PLAN_VERIFY_SYMBOL_H
#define PLAN_VERIFY_SYMBOL_H

#include "plan/verify/subject.h"

typedef uint32_t symbol;

#define SYMBOL_NONE 0

struct symbols {
    uint32_t ranks, count, room;
    symbol canonical; /* the finished canonical tree over all ranks */
    struct node {
        symbol left, right; /* a finish has only a left */
        symbol parent;      /* the first of those whose left this is */
        symbol next;        /* another with the same left */
        uint8_t uses;       /* symbols_check_result's */
    } * nodes;
};

/* Makes room for all that the subject's plans can compute. */
covey_status symbols_init(struct symbols *symbols, const struct subject *subject);
void symbols_destroy(struct symbols *symbols);

static inline symbol symbol_of_rank(int rank)
{
    return (symbol)rank + 1;
}

static inline bool symbol_is_input(const struct symbols *symbols, symbol expression)
{
    return expression <= symbols->ranks;
}

static inline bool symbol_is_finished(const struct symbols *symbols, symbol expression)
{
    return !symbol_is_input(symbols, expression) && !symbols->nodes[expression].right;
}

/* The canonical tree over `count` terms, which it overwrites. */
symbol symbols_tree(struct symbols *symbols, symbol *terms, uint32_t count);
symbol symbols_finish(struct symbols *symbols, symbol tree);

/* Checks that a finished tree holds each rank's input once, and is the canonical one if asked. */
covey_status symbols_check_result(struct symbols *symbols, symbol result, bool canonical);

#endif
