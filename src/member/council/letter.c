#include "member/council/letter.h"

#include <string.h>

/* What follows the heading, in this order. */
enum part { PART_TALLY = 1, PART_PROPOSAL = 2, PART_PROPOSAL_IS_TALLY = 4, PART_EXCLUDED = 8 };

/* Equal votes of ranks in a row, so that a roll without surprises is short at any size. */
struct streak {
    uint64_t value;
    uint8_t stance, motion, marks, tick;
    uint32_t length;
};

enum mark { MARK_AILING = 1, MARK_LAPSED = 2 };

size_t letter_most_bytes(int size)
{
    return sizeof(struct heading) + 1 + 2 * (size_t)size * sizeof(struct streak) +
           rankset_words(size) * sizeof(uint64_t);
}

static bool are_equal(const struct vote *a, const struct vote *b)
{
    return a->value == b->value && a->stance == b->stance && a->motion == b->motion &&
           a->ailing == b->ailing && a->tick == b->tick && a->lapsed == b->lapsed;
}

static bool write_roll(const struct roll *roll, struct buffer *out)
{
    for (const struct vote *vote = roll->votes, *end = vote + roll->count; vote < end;) {
        uint8_t marks = (vote->ailing ? MARK_AILING : 0) | (vote->lapsed ? MARK_LAPSED : 0);
        struct streak streak = {vote->value, vote->stance, vote->motion, marks, vote->tick, 1};
        while (vote + streak.length < end && are_equal(vote, vote + streak.length))
            streak.length++;
        if (!buffer_append(out, &streak, sizeof streak))
            return false;
        vote += streak.length;
    }
    return true;
}

bool letter_write(const struct letter *letter, struct buffer *out)
{
    const struct rankset *excluded = letter->excluded;
    uint8_t parts = (letter->tally ? PART_TALLY : 0) | (excluded ? PART_EXCLUDED : 0);
    if (letter->proposal)
        parts |= letter->proposal == letter->tally ? PART_PROPOSAL_IS_TALLY : PART_PROPOSAL;
    return buffer_append(out, &letter->heading, sizeof letter->heading) &&
           buffer_append(out, &parts, sizeof parts) &&
           (!letter->tally || write_roll(letter->tally, out)) &&
           (!(parts & PART_PROPOSAL) || write_roll(letter->proposal, out)) &&
           (!excluded ||
            buffer_append(out, excluded->words, (size_t)excluded->n_words * sizeof(uint64_t)));
}

/* ---- Reading ---- */

struct reader {
    const char *next;
    size_t left;
};

static bool take(struct reader *reader, void *out, size_t bytes)
{
    if (bytes > reader->left)
        return false;
    memcpy(out, reader->next, bytes);
    reader->next += bytes;
    reader->left -= bytes;
    return true;
}

static covey_status read_roll(struct reader *reader, int first, int count, struct roll **out)
{
    struct roll *roll = *out = roll_new(first, count);
    if (!roll)
        return COVEY_ERR_NO_MEMORY;
    for (int done = 0; done < count;) {
        struct streak streak;
        if (!take(reader, &streak, sizeof streak) || streak.length > (uint32_t)(count - done) ||
            streak.stance == STANCE_UNKNOWN || streak.stance >= STANCE_END ||
            streak.motion >= MOTION_END)
            return COVEY_ERR_ARGUMENT;
        while (streak.length-- > 0)
            roll->votes[done++] = (struct vote){streak.value,  streak.stance,
                                                streak.motion, streak.marks & MARK_AILING,
                                                streak.tick,   streak.marks & MARK_LAPSED};
    }
    roll_sum_up(roll);
    return COVEY_OK;
}

static bool is_sound(const struct heading *heading, unsigned parts, int size)
{
    const int32_t ranks[] = {heading->below, heading->above, heading->missed};
    for (size_t i = 0; i < LENGTH(ranks); i++)
        if (ranks[i] < -1 || ranks[i] >= size)
            return false;
    unsigned rolls = parts & ~(unsigned)PART_EXCLUDED;
    bool second = heading->wave & WAVE_SECOND;
    if (heading->kind == LETTER_REPORT)
        return rolls == PART_TALLY || (!second && rolls == (PART_TALLY | PART_PROPOSAL));
    if (heading->kind == LETTER_REQUEST && second)
        return rolls == (PART_TALLY | PART_PROPOSAL) ||
               rolls == (PART_TALLY | PART_PROPOSAL_IS_TALLY);
    return heading->kind < LETTER_END && rolls == 0;
}

static covey_status read_parts(struct reader *reader, int sender, int size, struct letter *out)
{
    uint8_t parts;
    if (!take(reader, &out->heading, sizeof out->heading) || !take(reader, &parts, sizeof parts) ||
        !is_sound(&out->heading, parts, size))
        return COVEY_ERR_ARGUMENT;
    int top = out->heading.kind == LETTER_REPORT ? sender : 0;
    covey_status status = COVEY_OK;
    if (parts & PART_TALLY)
        status = read_roll(reader, top, tree_span(top, size), &out->tally);
    if (status == COVEY_OK && parts & PART_PROPOSAL)
        status = read_roll(reader, 0, size, &out->proposal);
    if (status != COVEY_OK)
        return status;
    if (parts & PART_PROPOSAL_IS_TALLY)
        out->proposal = roll_hold(out->tally);
    if (parts & PART_EXCLUDED) {
        if (!(out->excluded = rankset_new(size)))
            return COVEY_ERR_NO_MEMORY;
        if (!take(reader, out->excluded->words, rankset_words(size) * sizeof(uint64_t)))
            return COVEY_ERR_ARGUMENT;
    }
    return reader->left ? COVEY_ERR_ARGUMENT : COVEY_OK;
}

covey_status letter_read(const char *bytes, size_t length, int sender, int size, struct letter *out)
{
    *out = (struct letter){0};
    covey_status status = read_parts(&(struct reader){bytes, length}, sender, size, out);
    if (status != COVEY_OK)
        letter_free(out);
    return status;
}

void letter_free(struct letter *letter)
{
    roll_drop(letter->tally);
    roll_drop(letter->proposal);
    rankset_drop(letter->excluded);
    *letter = (struct letter){0};
}
