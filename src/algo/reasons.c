#include "algo/reasons.h"

#include "plan/narrow.h"

static void explain_size(struct text *why, const struct signature *signature)
{
    if (kind_is(signature->kind, KIND_NO_DATA | KIND_PAIRWISE))
        return;
    text_add(why, "for ");
    text_add_bytes(why, signature_bytes(signature));
    text_add(why, " ");
}

static void explain_rule(struct text *why, const struct topo *topo,
                         const struct signature *signature, const char *rule)
{
    explain_size(why, signature);
    text_add(why, "with %d rank%s on %d core%s, %s", topo->ranks, topo->ranks == 1 ? "" : "s",
             topo->cores, topo->cores == 1 ? "" : "s",
             topo->ranks == 1 ? "there is nobody to exchange data with" : rule);
}

static void explain_candidate(struct text *why, const struct tuner *tuner, enum call_kind kind,
                              const struct candidate *candidate)
{
    text_add_duration(why, (int64_t)min_size(candidate->forecast.nanoseconds, INT64_MAX));
    text_add(why, " for ");
    survey_name(why, &tuner->topo, kind, &candidate->choice);
}

static void explain_model(struct text *why, const struct tuner *tuner,
                          const struct signature *signature, const struct candidate *candidates,
                          size_t count)
{
    explain_size(why, signature);
    text_add(why, "with %d ranks on %d hosts", tuner->topo.ranks, tuner->topo.hosts);
    if (!candidates[0].choice.algorithm->cost || kind_is(signature->kind, KIND_PAIRWISE)) {
        text_add(why, ", there is no other choice");
        return;
    }
    text_add(why, ", at ");
    text_add_duration(why, (int64_t)tuner->network.latency);
    if (tuner->network.mbit == MODEL_NO_WIRE) {
        text_add(why, " over loopback");
    } else {
        text_add(why, " and ");
        text_add_rate(why, tuner->network.mbit);
    }
    if (tuner->canonical && kind_is(signature->kind, KIND_REDUCES))
        text_add(why, " and in the canonical order");
    text_add(why, ", the model gives ");
    explain_candidate(why, tuner, signature->kind, &candidates[0]);
    if (count > 1 && !candidates[1].flaw) {
        text_add(why, " against ");
        explain_candidate(why, tuner, signature->kind, &candidates[1]);
    }
}

static void explain_cut(struct text *why, const struct tuner *tuner,
                        const struct signature *signature, const struct choice *choice,
                        size_t wanted_bytes)
{
    struct demand demand =
        algorithm_demand(choice->algorithm, tuner_shape(tuner, choice, signature));
    size_t pieces = (size_t)demand.most_parts + 1;
    size_t weight =
        slot_weight(signature, demand.partials ? FORM_PARTIAL : FORM_TERM, tuner->canonical);
    text_add(why, "; messages hold up to ");
    text_add_bytes(why, weighed_bytes(pieces * choice->slice, weight));
    if (pieces * (choice->slice + PLAN_SHARE_UNIT) * slicing_width(signature, demand) <=
        wanted_bytes)
        text_add(why, ", to fit the executor's memory");
    else if (tuner->forced_slice)
        text_add(why, ", after COVEY_SLICE");
}

void reasons_give(struct text *why, const struct tuner *tuner, const struct signature *signature,
                  const struct choice *choice, const struct grounds *grounds)
{
    bool is_forced = tuner->forced && !grounds->objection;
    if (is_forced)
        text_add(why, "COVEY_ALGO names it%s", tuner->topo.hosts > 1 ? "; " : "");
    else if (tuner->forced)
        text_add(why, "COVEY_ALGO=%s %s; ", tuner->forced->name, grounds->objection);
    if (tuner->topo.hosts > 1)
        explain_model(why, tuner, signature, grounds->candidates, grounds->count);
    else if (!is_forced)
        explain_rule(why, &tuner->topo, signature, grounds->rule);
    if (!kind_is(signature->kind, KIND_NO_DATA))
        explain_cut(why, tuner, signature, choice, grounds->wanted_bytes);
}
