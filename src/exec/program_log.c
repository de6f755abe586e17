/* Tells the log how calls run. */
#include "base/log.h"
#include "exec/program.h"

static enum program_sort sort_of(const struct signature *signature)
{
    if (signature->wire)
        return signature->wire & WIRE_WINDOW ? SORT_WINDOW : SORT_WIRE;
    return dtype_narrow(signature->dtype) ? SORT_NARROW : SORT_WIDE;
}

static bool is_news(struct program *program, const struct signature *signature)
{
    size_t bytes = signature_bytes(signature);
    uint64_t size_class = (uint64_t)1 << (bytes > 1 ? 64 - __builtin_clzll(bytes - 1) : 0);
    uint64_t *logged = &program->logged[signature->kind][sort_of(signature)], before = *logged;
    *logged |= size_class;
    return *logged != before;
}

void program_log(struct program *program, const struct signature *signature)
{
    if (!log_enabled(LOG_INFO) || !is_news(program, signature))
        return;
    char call[160], why[400];
    struct text call_text = TEXT(call), why_text = TEXT(why);
    signature_describe(&call_text, signature);
    const char *name = "windowed";
    if (sort_of(signature) == SORT_WINDOW)
        text_add(&why_text, "every rank has mapped the window, so nothing is staged");
    else
        name = tuner_choose(program->tuner, signature, &why_text).name;
    const struct trace *trace = program->link->trace;
    log_rank(LOG_INFO, trace, "%s runs %s: %s", call, name, why);
}
