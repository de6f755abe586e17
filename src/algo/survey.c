#include "algo/survey.h"

#include "plan/narrow.h"

/* Large enough to pay for a system call, yet within a core's cache. */
#define PIECE_BYTES (256 * KIB)
#define LEAST_PIECE_BYTES (16 * KIB)
#define MOST_RAILS 8
#define MOST_STEPS (2 * MIB) /* of one rank's plan */

/* One slice on the way in each stage of a hierarchy; and where slices stream, one more in reserve,
 * so that the link does not idle while a rank is late. */
#define STAGED_WINDOW 3
#define STREAMING_WINDOW 4

struct surveyor {
    const struct terms *terms;
    const struct signature *signature;
    struct candidate *list;
    size_t count;
};

/* ---- One candidate ---- */

/* An algorithm among all ranks is counted like a level whose groups are single ranks. */
static struct workload workload_of(const struct algorithm *algorithm, struct shape shape,
                                   const struct signature *signature, bool canonical)
{
    if (!algorithm_is_level(algorithm, shape.kind))
        shape.grouping = (struct grouping){.block = 1};
    int members = hierarchy_groups(shape);
    struct cost unknown = {.shares = 1, .hops = 1, .messages = 1};
    struct cost cost =
        algorithm->cost ? algorithm->cost(kind_family(shape.kind), members) : unknown;
    struct extents extents = hierarchy_extents(shape, cost);
    size_t longest = signature->count;
    if (kind_has_shares(shape.kind))
        longest = min_size(longest,
                           round_up(divide_up(longest, (size_t)extents.chunks), PLAN_SHARE_UNIT));
    return (struct workload){
        shape.topo,
        cost,
        extents,
        members * extents.rails,
        {[FORM_PLAIN] = slot_weight(signature, FORM_PLAIN, canonical),
         [FORM_TERM] =
             slot_weight(signature, extents.group > 1 ? FORM_PARTIAL : FORM_TERM, canonical),
         [FORM_PARTIAL] = slot_weight(signature, FORM_PARTIAL, canonical)},
        longest,
        signature_narrow(signature)};
}

static size_t steps_of(const struct workload *work, enum call_kind kind)
{
    struct extents x = work->extents;
    size_t volume = extents_parts(x, work->cost.terms + work->cost.sums + work->cost.results);
    size_t collected = kind_is(kind, KIND_REDUCES) ? (size_t)x.group * (size_t)x.parts : 0;
    return 4 * volume + 2 * collected;
}

static uint32_t window_for(const struct workload *work)
{
    if (!work->cost.streams)
        return work->extents.group > 1 ? STAGED_WINDOW : 1;
    return STREAMING_WINDOW + (work->cost.returns ? (uint32_t)work->cost.hops : 0);
}

/* The signature of a pairwise call does not tell its lengths. */
static size_t slice_for(const struct surveyor *s, const struct workload *work, struct demand demand)
{
    size_t forced = min_size(s->terms->message_bytes, s->terms->limits->network_bytes);
    size_t bytes = forced ? forced / ((size_t)demand.most_parts + 1) : PIECE_BYTES;
    size_t width = slicing_width(s->signature, demand), stage = s->terms->limits->stage_bytes;
    if (stage)
        bytes =
            min_size(bytes, max_size(stage / 2 / (size_t)work->extents.chunks, LEAST_PIECE_BYTES));
    size_t slice = slicing_elements(bytes, width);
    return work->longest && work->longest < slice ? round_up(work->longest, PLAN_SHARE_UNIT)
                                                  : slice;
}

/* Shorter slices fill a pipeline sooner, but each has its price. */
static void shorten(const struct surveyor *s, const struct workload *work, size_t width,
                    struct candidate *c)
{
    while (!s->terms->message_bytes && c->choice.slice * width >= 2 * LEAST_PIECE_BYTES) {
        size_t slice = round_up(c->choice.slice / 2, PLAN_SHARE_UNIT);
        struct forecast forecast = model_forecast(s->terms->network, work, slice, c->choice.window);
        if (forecast.nanoseconds >= c->forecast.nanoseconds - c->forecast.nanoseconds / 32)
            return;
        c->choice.slice = slice;
        c->forecast = forecast;
    }
}

int survey_block(const struct terms *terms, enum call_kind kind)
{
    bool aligned = hierarchy_is_aligned((struct shape){.topo = terms->topo});
    return terms->canonical && kind_is(kind, KIND_REDUCES) && !aligned ? terms->topo->block : 0;
}

/* In a gather, a scatter or an alltoall every pair has data of its own, and so may have a link. */
static enum flaw flaw_of(const struct surveyor *s, const struct workload *work)
{
    enum call_kind kind = s->signature->kind, family = kind_family(kind);
    if (!kind_has_shares(kind) && family != CALL_REDUCE_SCATTER && family != CALL_ALLGATHER &&
        kind != CALL_BARRIER)
        return FLAW_NONE;
    if (work->cost.peers > 2 * team_levels(work->topo->ranks) + 2)
        return FLAW_PEERS;
    bool could_group = work->topo->most_per_host > 1 && survey_block(s->terms, kind) != 1;
    return could_group && work->extents.group == 1 ? FLAW_FLAT : FLAW_NONE;
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    return a->flaw != b->flaw ? a->flaw < b->flaw
                              : a->forecast.nanoseconds < b->forecast.nanoseconds;
}

static void consider(struct surveyor *s, const struct algorithm *algorithm,
                     struct grouping grouping)
{
    struct shape shape = shape_of(s->signature, s->terms->topo);
    shape.grouping = grouping;
    if (!algorithm_suits(algorithm, shape) ||
        !algorithm_carries(algorithm, s->signature, shape.topo->ranks) ||
        (s->terms->canonical && kind_is(shape.kind, KIND_REDUCES) &&
         !algorithm_is_canonical(algorithm, shape)))
        return;
    struct workload work = workload_of(algorithm, shape, s->signature, s->terms->canonical);
    if (steps_of(&work, shape.kind) > MOST_STEPS)
        return;
    struct demand demand = algorithm_demand(algorithm, shape);
    size_t width = slicing_width(s->signature, demand);
    struct candidate c = {{algorithm, algorithm->name, grouping, slice_for(s, &work, demand),
                           window_for(&work), STREAMING_AUTO},
                          work.cost,
                          .flaw = flaw_of(s, &work)};
    if (!slicing_fit(s->terms->limits, s->signature, demand, &c.choice))
        return;
    c.forecast = model_forecast(s->terms->network, &work, c.choice.slice, c.choice.window);
    shorten(s, &work, width, &c);
    size_t place = s->count++;
    for (; place > 0 && is_better(&c, &s->list[place - 1]); place--)
        s->list[place] = s->list[place - 1];
    s->list[place] = c;
}

/* ---- All of them ---- */

static void consider_groupings(struct surveyor *s, const struct algorithm *algorithm)
{
    enum call_kind kind = s->signature->kind;
    bool level = algorithm_is_level(algorithm, kind);
    int block = level ? survey_block(s->terms, kind) : 0,
        rails = hierarchy_most_rails(kind, s->terms->topo);
    size_t before = s->count;
    consider(s, algorithm, (struct grouping){block, 1});
    if (level && !block && rails > 1)
        consider(s, algorithm, (struct grouping){0, rails < MOST_RAILS ? rails : MOST_RAILS});
    struct shape shape = {kind, s->terms->topo, .grouping.block = block};
    if (level && s->count == before &&
        algorithm_suits(algorithm, shape)) /* too much for a steward */
        consider(s, algorithm, (struct grouping){1, 1});
}

size_t survey(const struct terms *terms, const struct signature *signature,
              struct candidate out[SURVEY_MOST])
{
    struct surveyor s = {terms, signature, out, 0};
    for (const struct algorithm *const *each = algorithms; *each; each++)
        if (terms->only ? *each == terms->only : (*each)->cost != NULL)
            consider_groupings(&s, *each);
    return s.count;
}

void survey_name(struct text *text, const struct topo *topo, enum call_kind kind,
                 const struct choice *choice)
{
    struct grouping grouping = choice->grouping;
    text_add(text, "%s", choice->name);
    if (!algorithm_is_level(choice->algorithm, kind) || topo->most_per_host == 1 ||
        grouping.block == 1)
        return;
    if (grouping.block)
        text_add(text, " between blocks of %d ranks", grouping.block);
    else
        text_add(text, " between hosts");
    if (grouping.rails > 1)
        text_add(text, " on %d rails", grouping.rails);
}
