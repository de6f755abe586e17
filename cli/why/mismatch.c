/* Finds the first collective on which the ranks differ. Those who are fewest are at fault. */
#include <stdlib.h>

#include "base/types.h"
#include "why/finding.h"

struct entry {
    const struct view *view;
    const struct dump_call *call;
};

struct entries {
    struct entry *at;
    size_t count;
};

static int by_place(const struct entry *a, const struct entry *b)
{
    return call_has_turn(a->call) != call_has_turn(b->call)
               ? call_has_turn(a->call) - call_has_turn(b->call)
               : COMPARE(a->call->signature.sequence, b->call->signature.sequence);
}

static int by_call(const struct entry *a, const struct entry *b)
{
    const struct signature *x = &a->call->signature, *y = &b->call->signature;
    return by_place(a, b)           ? by_place(a, b)
           : x->manner != y->manner ? COMPARE(x->manner, y->manner)
                                    : COMPARE(x->count, y->count);
}

static int in_order(const void *one, const void *other)
{
    const struct entry *a = one, *b = other;
    return by_call(a, b) ? by_call(a, b) : COMPARE(a->view, b->view);
}

/* A call that came too late was given the number after the last that had started, which a queued
 * one may hold. */
static bool has_own_number(const struct view *view, const struct dump_call *late)
{
    EACH_OF (call, view->seen->calls)
        if (call != late && !call_is_message(call) && !call_has_turn(call) &&
            call->signature.kind != CALL_SHRINK &&
            call->signature.sequence >= late->signature.sequence)
            return false;
    return true;
}

/* A round of votes stands beside the sequence, and an agree has its mark in it. */
static struct entries list_entries(const struct band *band)
{
    struct entries all = {0};
    EACH_OF (view, band->views)
        EACH_OF (call, view->seen->calls)
            if (!call_is_message(call) &&
                strcmp(dump_algorithm_of(view->seen, call), "vote") != 0 &&
                (!(call->flags & CALL_TOO_LATE) || has_own_number(view, call)))
                *APPEND(all) = (struct entry){view, call};
    SORT(all, in_order);
    return all;
}

static const char *difference(const struct signature *a, const struct signature *b)
{
    if (a->kind != b->kind)
        return "operation";
    if (a->dtype != b->dtype)
        return "type";
    if (a->count != b->count || (kind_is(a->kind, KIND_UNEVEN) && a->root != b->root))
        return kind_is(a->kind, KIND_UNEVEN) ? "table of counts" : "count";
    if (a->op != b->op)
        return "operator";
    if (a->wire != b->wire)
        return (a->wire ^ b->wire) & WIRE_WINDOW ? "use of a window" : "wire";
    return signature_root(a) != signature_root(b) ? "root" : "shape";
}

static struct ranks ranks_of(const struct scene *scene, struct entries entries)
{
    struct ranks ranks = {0};
    EACH_OF (entry, entries)
        *APPEND(ranks) = who_of(scene, entry->view).rank;
    return ranks;
}

static void say_entry(struct text *text, const struct scene *scene, const struct entry *entry)
{
    const char *origin = dump_origin_of(entry->view->seen, entry->call);
    text_add(text, " made ");
    say_call(text, scene, entry->view, entry->call);
    if (*origin)
        text_add(text, " at %s", origin);
}

static void describe(const struct scene *scene, struct entries odd, struct entries usual,
                     struct finding *out)
{
    struct ranks few = ranks_of(scene, odd), many = ranks_of(scene, usual);
    struct text *text = finding_begin(out, CAUSE_MISMATCH, odd.at->view->band);
    finding_accuse_all(out, who_of(scene, odd.at->view), few);
    text_add(text, " differs in the %s on comm \"%s\": it",
             difference(&odd.at->call->signature, &usual.at->call->signature), out->band->is->name);
    say_entry(text, scene, odd.at);
    text_add(text, ", but ");
    say_ranks(text, many);
    say_entry(text, scene, usual.at);
    if (odd.count == usual.count) {
        text_add(text, "; either may be the wrong one");
        EACH_OF (rank, many)
            *APPEND(out->ranks) = *rank;
    }
    free(few.at);
    free(many.at);
}

bool find_mismatch(const struct scene *scene, const struct band *band, struct finding *out)
{
    struct entries all = list_entries(band), odd = {0}, usual = {0};
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && !by_call(&all.at[first], &all.at[end]))
            end++;
        struct entries alike = {all.at + first, end - first};
        if (usual.count && by_place(usual.at, alike.at) && odd.count)
            break;
        if (!usual.count || by_place(usual.at, alike.at)) {
            usual = alike;
            continue;
        }
        struct entries fewer = alike.count > usual.count ? usual : alike;
        usual = alike.count > usual.count ? alike : usual;
        odd = !odd.count || fewer.count < odd.count ? fewer : odd;
    }
    if (odd.count)
        describe(scene, odd, usual, out);
    free(all.at);
    return odd.count;
}
