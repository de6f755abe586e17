#include "exec/bind.h"

#include "base/error.h"
#include "base/log.h"

/* Logs each choice once per kind and power of two in size. */
static void log_choice(struct run *run, const struct signature *signature)
{
    size_t bytes = signature->count * dtype_size(signature->dtype);
    uint64_t size_class = (uint64_t)1 << (bytes > 1 ? 64 - __builtin_clzll(bytes - 1) : 0);
    uint64_t *logged = &run->logged[signature->kind][dtype_narrow(signature->dtype)];
    if (*logged & size_class)
        return;
    *logged |= size_class;

    char call[160], why[400];
    struct text call_text = TEXT(call), why_text = TEXT(why);
    signature_describe(&call_text, signature);
    struct choice choice = tuner_choose(run->tuner, signature, &why_text);
    log_info("comm \"%s\", rank %d: %s runs %s: %s", run->trace->name, run->trace->rank, call,
             choice.name, why);
}

/* An output that cannot stay in cache until the caller reads it is better written around it. */
static unsigned output_hints(const struct run *run, const struct call *call)
{
    const struct topo *topo = &run->tuner->topo;
    size_t bytes = call->output_layout.total * dtype_size(call->signature.dtype);
    return bytes >= topo->shared_cache / 2 / (size_t)topo->ranks && bytes > 2 * topo->core_cache
               ? COMBINE_STREAM_LAST
               : 0;
}

static void bind_types(struct run *run, const struct signature *signature)
{
    struct binding *binding = &run->binding;
    covey_dtype dtype = signature->dtype;
    bool premul = signature->op == COVEY_PREMUL_SUM;
    binding->width[FORM_PLAIN] = dtype_size(dtype);
    binding->width[FORM_PARTIAL] = dtype_size(dtype_wide(dtype));
    binding->width[FORM_TERM] = binding->width[premul ? FORM_PARTIAL : FORM_PLAIN];
    binding->kernel = run->reducer->kernels[dtype][signature->op];
    binding->general = premul || signature->op == COVEY_AVG ||
                       (dtype_narrow(dtype) && binding->plan->has_partials);
}

covey_status bind_call(struct run *run, const struct call *call)
{
    const struct signature *signature = &call->signature;
    struct binding *binding = &run->binding;
    *binding = (struct binding){.shape.kind = CALL_KIND_END};
    struct choice choice = tuner_choose(run->tuner, signature, NULL);
    TRY(tuner_plan(run->tuner, &choice, signature, &binding->plan));
    if (log_enabled(LOG_INFO))
        log_choice(run, signature);

    const struct plan *plan = binding->plan;
    binding->shape = *signature;
    binding->shape.sequence = 0;
    binding->pairwise = kind_is(signature->kind, KIND_PAIRWISE);
    binding->stride = plan->shares > 1 ? plan_layout(plan, call->input_layout).stride : 0;
    size_t longest =
        binding->stride ? min_size(binding->stride, signature->count) : signature->count;
    binding->slice = choice.slice;
    binding->slices = max_size(divide_up(longest, choice.slice), 1);
    binding->window = choice.window;
    binding->hints = binding->pairwise ? 0 : output_hints(run, call);
    bind_types(run, signature);

    size_t elements = binding->pairwise ? choice.slice : min_size(choice.slice, longest);
    size_t width = binding->width[plan->has_partials ? FORM_PARTIAL : FORM_TERM];
    link_set_footprint(run->link, plan_pool_slots(plan->n_reserves, choice.window) *
                                      (elements * width + LINK_SLOT_OVERHEAD));
    return COVEY_OK;
}
