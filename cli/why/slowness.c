/* Findings on a job that runs, but not as fast as it could.
 *
 * All ranks end an allreduce at about the same time, so the one that spends the least time in it
 * has come last. That needs no common clock. */
#include <stdlib.h>

#include "why/finding.h"

#define LEAST_LATENESS MILLISECOND
#define LEAST_LATE_CALLS 8
#define LEAST_LONG_CALLS 3 /* suffice, if each is late by LONG_LATENESS */
#define LONG_LATENESS (15 * MILLISECOND)
#define LEAST_SHARE 0.1 /* of the job's time */
#define ABOVE_USUAL 3   /* times as late as the median rank */
#define PARTS 4         /* of the calls; a steady rank is late in all but one */
#define MOST_CALLS 4096

/* The durations of one band's latest calls that all its ranks remember. */
struct table {
    const struct band *band;
    uint64_t first;
    size_t calls;
    int64_t *durations; /* by call and then by view; -1 for none */
    int *roots;         /* by call: 1 + the only rank that can hold it up, or 0 */
    int64_t span;
};

struct lateness {
    const struct view *view;
    int64_t total, parts[PARTS];
    size_t calls;
    double share;
};

/* All wait for the root of these, and it for nobody. */
static bool is_dealt(const struct dump_call *call)
{
    enum call_kind kind = call->signature.kind;
    return call->stage == STAGE_DONE && !(call->flags & CALL_CAPTURED) &&
           (kind == CALL_BROADCAST || kind == CALL_SCATTER || kind == CALL_SCATTERV);
}

static bool counts(const struct dump_call *call, bool by_turns)
{
    return (call_unites(call) || is_dealt(call)) && call_has_turn(call) == by_turns;
}

static void frame_table(struct table *table, bool by_turns)
{
    uint64_t first = 0, last = UINT64_MAX;
    size_t most = MOST_CALLS;
    EACH_OF (view, table->band->views) {
        uint64_t least = UINT64_MAX, greatest = 0;
        EACH_OF (call, view->seen->calls)
            if (counts(call, by_turns)) {
                least = min_size(least, call->signature.sequence);
                greatest = max_size(greatest, call->signature.sequence);
            }
        if (least > greatest) /* its dump is cut short */
            continue;
        first = max_size(first, least);
        last = min_size(last, greatest);
        most = min_size(most, view->seen->calls.count);
    }
    most = min_size(most, EVIDENCE_CALLS / table->band->views.count);
    table->calls = first <= last && last != UINT64_MAX ? min_size(last - first + 1, most) : 0;
    table->first = last - table->calls + 1;
}

static void fill_table(struct table *table, bool by_turns)
{
    size_t views = table->band->views.count;
    table->durations = allocate(table->calls * views, sizeof *table->durations);
    table->roots = allocate(table->calls, sizeof *table->roots);
    memset(table->durations, 0xFF, table->calls * views * sizeof *table->durations);
    for (size_t i = 0; i < views; i++) {
        int64_t first = FOREVER, last = 0;
        EACH_OF (call, table->band->views.at[i].seen->calls) {
            uint64_t row = call->signature.sequence - table->first;
            if (!counts(call, by_turns) || row >= table->calls)
                continue;
            table->durations[row * views + i] = call->ended - call->started;
            table->roots[row] = is_dealt(call) ? 1 + signature_root(&call->signature) : 0;
            first = clock_earlier(first, call->started);
            last = clock_later(last, call->ended);
        }
        table->span = first < last ? clock_later(table->span, last - first) : table->span;
    }
}

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void add_call(const struct table *table, size_t row, int64_t *sorted, struct lateness *all)
{
    size_t views = table->band->views.count, known = 0;
    const int64_t *durations = table->durations + row * views;
    for (size_t i = 0; i < views; i++)
        if (durations[i] >= 0)
            sorted[known++] = durations[i];
    qsort(sorted, known, sizeof *sorted, by_value);
    int64_t usual = known ? sorted[known / 2] : 0;
    for (size_t i = 0; i < views; i++) {
        int64_t late = clock_earlier(usual - durations[i], FOREVER / MOST_CALLS / ABOVE_USUAL);
        bool matters =
            !table->roots[row] || table->roots[row] == 1 + table->band->views.at[i].seen->is.rank;
        if (!matters || durations[i] < 0 || late < LEAST_LATENESS || late < usual / 10)
            continue;
        all[i].total += late;
        all[i].parts[row * PARTS / table->calls] += late;
        all[i].calls++;
    }
}

static bool is_steady(const struct lateness *lateness, int64_t usual)
{
    int parts = 0;
    for (size_t part = 0; part < PARTS; part++)
        parts += lateness->parts[part] > lateness->total / PARTS / 3;
    bool is_long = lateness->total >= (int64_t)lateness->calls * LONG_LATENESS;
    return lateness->calls >= (is_long ? LEAST_LONG_CALLS : LEAST_LATE_CALLS) &&
           parts >= PARTS - 1 && lateness->share >= LEAST_SHARE &&
           lateness->total > ABOVE_USUAL * usual;
}

struct suspects {
    DUMP_ARRAY(lateness) late;
    double *waited; /* by actor: the greatest share that it has lost to a rank that is late */
};

static void weigh(const struct scene *scene, const struct table *table, struct suspects *suspects)
{
    size_t views = table->band->views.count;
    struct lateness *all = allocate(views, sizeof *all);
    int64_t *sorted = allocate(views, sizeof *sorted);
    double worst = 0;
    for (size_t row = 0; row < table->calls; row++)
        add_call(table, row, sorted, all);
    for (size_t i = 0; i < views; i++)
        sorted[i] = all[i].total;
    qsort(sorted, views, sizeof *sorted, by_value);
    for (size_t i = 0; i < views; i++) {
        all[i].view = &table->band->views.at[i];
        all[i].share = (double)all[i].total / (double)clock_later(table->span, 1);
        if (is_steady(&all[i], sorted[(views - 1) / 2]))
            *APPEND(suspects->late) = all[i];
        else
            all[i].share = 0;
        worst = all[i].share > worst ? all[i].share : worst;
    }
    for (size_t i = 0; i < views; i++) {
        double *waited = &suspects->waited[all[i].view->actor - scene->actors.at];
        *waited = all[i].share == 0 && worst > *waited ? worst : *waited;
    }
    free(all);
    free(sorted);
}

/* A rank that is late because it waits for a late one on another communicator is no straggler. */
static double own_share(const struct scene *scene, const struct suspects *suspects,
                        const struct lateness *lateness)
{
    double waited = suspects->waited[lateness->view->actor - scene->actors.at];
    return waited > lateness->share / 2 ? 0 : lateness->share;
}

static bool blame_straggler(const struct scene *scene, const struct suspects *suspects,
                            struct finding *out)
{
    const struct lateness *worst = NULL;
    struct ranks alike = {0};
    EACH_OF (late, suspects->late)
        if (own_share(scene, suspects, late) > (worst ? worst->share : 0))
            worst = late;
    if (!worst)
        return false;
    EACH_OF (late, suspects->late)
        if (late->view->band == worst->view->band &&
            own_share(scene, suspects, late) > worst->share / 2)
            *APPEND(alike) = who_of(scene, late->view).rank;
    struct text *text = finding_begin(out, CAUSE_LATE, worst->view->band);
    finding_accuse_all(out, who_of(scene, worst->view), alike);
    text_add(text, " is steadily late: it came ");
    text_add_duration(text, worst->total / (int64_t)max_size(worst->calls, 1));
    text_add(
        text,
        " after the others to %zu collectives on comm \"%s\", which cost them %d%% of their time",
        worst->calls, worst->view->seen->is.name,
        worst->share < 1 ? (int)(100 * worst->share) : 100);
    free(alike.at);
    return true;
}

bool find_straggler(const struct scene *scene, struct finding *out)
{
    struct suspects suspects = {.waited = allocate(scene->actors.count, sizeof(double))};
    EACH_OF (band, scene->bands)
        for (int by_turns = 0; by_turns < 2 && band->views.count > 1 && !band->is_past;
             by_turns++) {
            struct table table = {.band = band};
            frame_table(&table, by_turns);
            if (table.calls < LEAST_LONG_CALLS)
                continue;
            fill_table(&table, by_turns);
            weigh(scene, &table, &suspects);
            free(table.durations);
            free(table.roots);
        }
    bool is_found = blame_straggler(scene, &suspects, out);
    free(suspects.late.at);
    free(suspects.waited);
    return is_found;
}

/* ---- Rails ---- */

/* A bad NIC is bad towards all its rank's peers, while each of those has others that it reaches. */
static double badness(const struct dump_rail *rail)
{
    double bad = (double)rail->slow + rail->down;
    return rail->peers && rail->peer >= 0 ? bad * bad / rail->peers : 0;
}

static void say_rate(struct text *text, uint64_t bytes_per_second)
{
    text_add_rate(text, (uint32_t)min_size(bytes_per_second / 125000, UINT32_MAX));
}

bool find_bad_rail(const struct scene *scene, struct finding *out)
{
    const struct view *owner = NULL;
    const struct dump_rail *worst = NULL;
    EACH_OF (view, scene->views)
        EACH_OF (rail, view->seen->rails)
            if (!view->band->is_past && !view->seen->failure.status &&
                badness(rail) > (worst ? badness(worst) : 0)) {
                owner = view;
                worst = rail;
            }
    if (!worst)
        return false;
    struct text *text = finding_begin(out, CAUSE_RAIL, owner->band);
    finding_accuse(out, who_of(scene, owner));
    text_add(text, " has a bad rail: %s to ", worst->name);
    say_rank(text, who_is(scene, owner->band, worst->peer));
    if (worst->rate) {
        text_add(text, " is steadily slow, at ");
        say_rate(text, worst->rate);
        text_add(text, " where another carries ");
        say_rate(text, worst->best_rate);
    } else {
        text_add(text, " is down");
    }
    if (worst->peers > 1)
        text_add(text, "; it is bad towards %u of its %u peers", worst->slow + worst->down,
                 worst->peers);
    else
        text_add(text, "; the fault may lie at either end");
    if (worst->peers <= 1)
        *APPEND(out->ranks) = who_is(scene, owner->band, worst->peer).rank;
    return true;
}
