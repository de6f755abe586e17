#include "algo/level.h"

struct operand level_piece(const struct builder *b, const struct level *l, int part)
{
    return kind_is(b->kind, KIND_REDUCES) ? input(l->chunks[part]) : output(l->chunks[part]);
}

struct operand level_result(const struct builder *b, const struct level *l, int part)
{
    struct operand passing = as_form(scratch(part), FORM_PLAIN);
    if (kind_family(b->kind) == CALL_REDUCE_SCATTER)
        return l->chunks[part] == b->rank ? output(0) : passing;
    return b->kind == CALL_REDUCE && l->team.me != l->team.root ? passing : output(l->chunks[part]);
}

static struct operand open_message(struct builder *b, const struct level *l, int member,
                                   struct owners owners, enum form form,
                                   struct operand (*open)(struct builder *, int, enum form,
                                                          struct operand))
{
    struct operand piece = level_piece(b, l, l->first[owners.first]);
    struct operand message = open(b, team_rank(l->team, member), form, piece);
    EACH_PART (at, l, owners)
        if (at.index > 0)
            plan_part(b, level_piece(b, l, at.part));
    return message;
}

struct operand level_reserve(struct builder *b, const struct level *l, int to, struct owners owners,
                             enum form form)
{
    return open_message(b, l, to, owners, form, plan_reserve);
}

struct operand level_wait(struct builder *b, const struct level *l, int from, struct owners owners,
                          enum form form)
{
    return open_message(b, l, from, owners, form, plan_wait);
}

void level_send(struct builder *b, const struct level *l, int to, struct owners owners)
{
    enum form form = plan_form(b, l->held[l->first[owners.first]]);
    struct operand message = level_reserve(b, l, to, owners, form);
    EACH_PART (at, l, owners)
        plan_copy_piece(b, l->held[at.part], part_of(message, at), level_piece(b, l, at.part));
    plan_signal(b, message);
}

void level_recv(struct builder *b, const struct level *l, int from, struct owners owners)
{
    struct operand message = level_wait(b, l, from, owners, FORM_PLAIN);
    EACH_PART (at, l, owners) {
        l->held[at.part] = level_result(b, l, at.part);
        plan_copy_piece(b, part_of(message, at), l->held[at.part], level_piece(b, l, at.part));
    }
    plan_release(b, message);
}

void level_keep(struct builder *b, const struct level *l, int part, bool finish)
{
    l->held[part] = finish ? level_result(b, l, part) : scratch(part);
    plan_to(b, l->held[part]);
    plan_reduce(b, level_piece(b, l, part));
}

void level_absorb(struct builder *b, const struct level *l, int from, struct owners owners,
                  enum form form, bool finish)
{
    struct operand theirs = level_wait(b, l, from, owners, form);
    EACH_PART (at, l, owners) {
        plan_from(b, from < l->team.me ? part_of(theirs, at) : l->held[at.part]);
        plan_from(b, from < l->team.me ? l->held[at.part] : part_of(theirs, at));
        level_keep(b, l, at.part, finish);
    }
    plan_release(b, theirs);
}

void level_notify(struct builder *b, const struct level *l, int to)
{
    plan_signal(b, plan_reserve(b, team_rank(l->team, to), FORM_PLAIN, input(0)));
}

void level_heed(struct builder *b, const struct level *l, int from)
{
    plan_release(b, plan_wait(b, team_rank(l->team, from), FORM_PLAIN, input(0)));
}
