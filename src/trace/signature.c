#include "trace/signature.h"

#include <inttypes.h>

#include "base/types.h"

static_assert(sizeof(struct signature) == 24, "signatures are compared as bytes");

const char *kind_name(enum call_kind kind)
{
#define CALL_NAME(id, name, traits) #name,
    static const char *const names[] = {CALL_KINDS(CALL_NAME)};
    return (size_t)kind < LENGTH(names) ? names[kind] : "unknown call";
}

static bool has_room_for_shape(const struct signature *signature)
{
    return !kind_is(signature->kind, KIND_BLOCK_COUNTS | KIND_MESSAGE | KIND_NO_DATA);
}

void signature_add_shape(struct signature *signature, uint64_t shape)
{
    static_assert(MAX_RANKS <= 1 << SIGNATURE_ROOT_BITS, "a root leaves the upper bits free");
    const uint64_t digests = (1u << (32 - SIGNATURE_ROOT_BITS)) - 1;
    if (shape && has_room_for_shape(signature))
        signature->manner |= (1 + shape % digests) << SIGNATURE_ROOT_BITS;
}

static void describe_arguments(struct text *text, const struct signature *signature, bool is_block)
{
    enum call_kind kind = signature->kind;
    if (kind_is(kind, KIND_UNEVEN))
        text_add(text, "counts with digest %08" PRIx32 ", one of them ", (uint32_t)signature->root);
    if (signature->count || is_block || !kind_is(kind, KIND_PAIRWISE))
        text_add(text, "%" PRIu64 " x ", signature->count);
    text_add(text, "%s", dtype_table[dtype_valid(signature->dtype) ? signature->dtype : 0].name);
    if (kind_is(kind, KIND_REDUCES) && op_valid(signature->op))
        text_add(text, ", %s", op_table[signature->op].name);
    if (kind_is(kind, KIND_ROOTED))
        text_add(text, ", root %d", signature_root(signature));
    uint32_t shape = (uint32_t)signature->root >> SIGNATURE_ROOT_BITS;
    if (shape && has_room_for_shape(signature))
        text_add(text, ", a shape with digest %04" PRIx32, shape);
    if (dtype_valid(signature_narrow(signature)))
        text_add(text, ", wire %s", dtype_table[signature_narrow(signature)].name);
    if (signature->wire & WIRE_WINDOW)
        text_add(text, ", on a window");
    if (kind_is(kind, KIND_MESSAGE))
        text_add(text, ", tag %" PRId32, signature->root);
}

static void describe_access(struct text *text, const struct signature *signature)
{
    static const char *const comparisons[] = {"==", "!=", "<", "<=", ">", ">="};
    if (signature->kind == CALL_WAIT_SIGNAL && signature->wire < LENGTH(comparisons)) {
        text_add(text, "signal %" PRId32 " %s %" PRIu64, signature->root,
                 comparisons[signature->wire], signature->count);
        return;
    }
    bool has_range = signature->kind == CALL_PUT || signature->kind == CALL_GET;
    text_add(text, "%" PRIu64 "%s", signature->count, has_range ? " bytes" : "");
    if (signature->root != NO_SIGNAL)
        text_add(text, "%s signal %" PRId32, has_range ? "," : " of", signature->root);
}

static void describe(struct text *text, const struct signature *signature, bool is_block)
{
    text_add(text, "%s", kind_name(signature->kind));
    if (signature->kind >= CALL_KIND_END)
        return;
    if (!kind_is(signature->kind, KIND_MESSAGE) && signature->sequence)
        text_add(text, " #%" PRIu64, signature->sequence);
    if (kind_is(signature->kind, KIND_NO_DATA))
        return;
    text_add(text, " (");
    if (kind_is(signature->kind, KIND_ACCESS))
        describe_access(text, signature);
    else
        describe_arguments(text, signature, is_block);
    text_add(text, ")");
}

void signature_describe(struct text *text, const struct signature *signature)
{
    describe(text, signature, false);
}

void signature_describe_beside(struct text *text, const struct signature *signature,
                               const struct signature *other)
{
    describe(text, signature,
             other && other->sequence == signature->sequence && other->manner == signature->manner);
}
