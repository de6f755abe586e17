#include "algo/butterfly.h"

struct block butterfly_block(struct team team)
{
    int size = butterfly_width(team.me ^ team.size), start = team.me & -size;
    return (struct block){start, size, team.me - start, start & -start,
                          butterfly_width(team.size - start - size)};
}

/* The tail's sums stay in the one message that brings them. */
struct tail {
    struct level level;
    struct operand message;
    bool has_come;
};

static void await_tail(struct builder *b, struct tail *tail, int from, struct owners owners)
{
    const struct level *l = &tail->level;
    tail->message = level_wait(b, l, from, owners, l->form);
    tail->has_come = true;
    EACH_PART (at, l, owners)
        l->held[at.part] = part_of(tail->message, at);
}

static void exchange(struct builder *b, const struct level *l, butterfly_duty *duty,
                     struct tail *tail, int span)
{
    struct block block = butterfly_block(l->team);
    int partner = l->team.me ^ span;
    struct owners mine = duty(l, block.index, 2 * span),
                  theirs = duty(l, block.index ^ span, 2 * span);
    level_send(b, l, partner, theirs);
    if (tail->has_come)
        level_send(b, &tail->level, partner, theirs);
    level_absorb(b, l, partner, mine, span == 1 ? l->form : FORM_PARTIAL, 2 * span == l->team.size);
    if (block.next && span > block.next && block.index / span == 1)
        await_tail(b, tail, partner, mine);
}

static void add_tail(struct builder *b, const struct level *l, const struct tail *tail,
                     struct owners owners, bool finish)
{
    EACH_PART (at, l, owners) {
        plan_from(b, l->held[at.part]);
        plan_from(b, tail->level.held[at.part]);
        level_keep(b, l, at.part, finish);
    }
    plan_release(b, tail->message);
}

void butterfly_reduce(struct builder *b, const struct level *l, butterfly_duty *duty)
{
    struct block block = butterfly_block(l->team);
    int end = block.start + block.size;
    struct tail tail = {.level = *l};
    tail.level.form = end + 1 == l->team.size ? l->form : FORM_PARTIAL;
    tail.level.held = plan_table(b, (size_t)l->first[l->owners], sizeof(struct operand));
    if (!tail.level.held)
        return;
    for (int span = 1; span < block.size; span *= 2) {
        exchange(b, l, duty, &tail, span);
        if (span == block.next && block.index < 2 * span)
            await_tail(b, &tail, end + block.index % span, duty(l, block.index, 2 * span));
    }
    if (block.next)
        add_tail(b, l, &tail, duty(l, block.index, block.size), !block.previous);
    for (int index = block.index; block.previous && index < 2 * block.size; index += block.size)
        level_send(b, l, block.start - block.previous + index, duty(l, index, 2 * block.size));
}

static int most(int a, int b)
{
    return a > b ? a : b;
}

/* A block's first member is its busiest. */
struct butterfly_load butterfly_load(int members, int owners)
{
    struct butterfly_load load = {0};
    for (int rest = members; rest > 0; rest -= butterfly_width(rest)) {
        int size = butterfly_width(rest), next = butterfly_width(rest - size);
        int messages = rest < members ? 2 : 0, volume = messages * ((owners - 1) / (2 * size) + 1);
        for (int span = 1; span < size; span *= 2) {
            int sums = next && span > next ? 2 : 1;
            messages += sums;
            volume += sums * ((owners - 1) / (2 * span) + 1);
        }
        bool hands_back = rest == members && next;
        load.messages = most(load.messages, messages + hands_back);
        load.volume = most(load.volume, volume + hands_back);
    }
    int levels = team_levels(butterfly_width(members)), uneven = members > 1 << levels;
    load.hops = levels + uneven;
    load.peers = levels + 2 * uneven < members ? levels + 2 * uneven : members - 1;
    return load;
}
