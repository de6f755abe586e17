#include "member/council/table.h"

#include "member/agreement.h"
#include "member/segment.h"
#include "member/watch.h"

/* The word holds the rounds decided, the rank whose decree is the last, and a count that changes
 * whenever a vote is taken back. The denial has that form too: a round, the silent rank for which
 * it had no quorum, and a count. */
#define WORD_RANK_SHIFT 14
#define WORD_ROUND_SHIFT 24
#define WORD_COUNT_MASK ((1U << WORD_RANK_SHIFT) - 1)

static_assert(HOST_MAX_RANKS <= 1 << (WORD_ROUND_SHIFT - WORD_RANK_SHIFT), "a rank fits the word");

/* The tag holds the round, the tick, `ailing`, `lapsed`, the motion and the stance, which is
 * STANCE_UNKNOWN in a vote that was taken back. */
struct slip {
    _Atomic uint64_t tag, value;
};

#define TAG_ROUND_SHIFT 24

/* Each rank's two decrees follow the places. It writes them in turns, so one stays whole until the
 * next round is decided, which cannot be without its reader unless that is left behind. So the
 * first rank to exclude others writes the last decree once more after all those, as a keepsake. */
struct board {
    alignas(CACHE_PAIR) _Atomic uint64_t word;
    _Atomic uint64_t objected, denial;
    _Atomic bool has_keepsake;
    _Atomic uint64_t excluded[HOST_MAX_RANKS / 64];
    struct {
        alignas(CACHE_PAIR) struct slip slip;
    } places[];
};

size_t table_bytes(int size)
{
    size_t ranks = (size_t)size;
    return round_up(sizeof(struct board) +
                        ranks * (CACHE_PAIR + (2 * ranks + 1) * sizeof(struct slip)),
                    CACHE_PAIR);
}

static struct board *board_of(const struct member *member)
{
    return member->segment->table;
}

static uint64_t round_of(const struct member *member)
{
    return member->table.decided + 1;
}

static uint64_t word_make(uint64_t round, int rank, uint64_t count)
{
    return round << WORD_ROUND_SHIFT | (uint64_t)rank << WORD_RANK_SHIFT |
           (count & WORD_COUNT_MASK);
}

static int word_rank(uint64_t word)
{
    return (int)((word & ((1U << WORD_ROUND_SHIFT) - 1)) >> WORD_RANK_SHIFT);
}

static struct slip *decree_by(const struct member *member, int rank)
{
    size_t size = (size_t)member->trace.size;
    struct slip *all = (void *)&board_of(member)->places[size];
    return all + (2 * (size_t)rank + round_of(member) % 2) * size;
}

static struct slip *keepsake(const struct member *member)
{
    size_t size = (size_t)member->trace.size;
    struct slip *all = (void *)&board_of(member)->places[size];
    return all + 2 * size * size;
}

static void slip_write(struct slip *slip, uint64_t round, const struct vote *vote)
{
    atomic_store_explicit(&slip->value, vote->value, memory_order_release);
    atomic_store_explicit(&slip->tag,
                          round << TAG_ROUND_SHIFT | (uint64_t)vote->tick << 16 |
                              (uint64_t)vote->ailing << 15 | (uint64_t)vote->lapsed << 14 |
                              (uint64_t)vote->motion << 8 | vote->stance,
                          memory_order_release);
}

/* False if it is of another round. */
static bool slip_read(const struct slip *slip, uint64_t round, struct vote *out)
{
    uint64_t tag = atomic_load(&slip->tag);
    bool current = tag >> TAG_ROUND_SHIFT == round;
    *out = current ? (struct vote){atomic_load(&slip->value), (uint8_t)tag,
                                   tag >> 8 & 0x3f,           tag >> 15 & 1,
                                   (uint8_t)(tag >> 16),      tag >> 14 & 1}
                   : (struct vote){0};
    return current;
}

static void wake_others(const struct member *member)
{
    atomic_thread_fence(memory_order_seq_cst);
    trace_ring_others(&member->trace);
}

/* ---- The rank's own doing ---- */

static bool is_excluded(const struct member *member, int rank)
{
    return atomic_load(&board_of(member)->excluded[rank / 64]) >> rank % 64 & 1;
}

static bool is_overtaken(const struct member *member)
{
    return atomic_load(&board_of(member)->word) >> WORD_ROUND_SHIFT > member->table.decided;
}

void table_exclude(struct member *member, const struct rankset *ranks)
{
    const struct table *table = &member->table;
    if (table->out || is_overtaken(member) || is_excluded(member, member->trace.rank))
        return;
    if (table->decree && !atomic_exchange(&board_of(member)->has_keepsake, true))
        for (int rank = 0; rank < table->decree->count; rank++)
            slip_write(&keepsake(member)[rank], table->decided, &table->decree->votes[rank]);
    for (int i = 0; i < ranks->n_words; i++)
        atomic_fetch_or(&board_of(member)->excluded[i], ranks->words[i]);
}

void table_cast(struct member *member, const struct vote *vote)
{
    struct board *board = board_of(member);
    struct vote cast = *vote;
    cast.stance = STANCE_VOTED;
    member->table.cast = true;
    member->table.blocker = -1;
    member->table.denial = atomic_load(&board->denial);
    slip_write(&board->places[member->trace.rank].slip, round_of(member), &cast);
    atomic_thread_fence(memory_order_seq_cst); /* of the last two to vote, one sees the other */
}

void table_withdraw(struct member *member)
{
    struct board *board = board_of(member);
    if (!member->table.cast)
        return;
    member->table.cast = false;
    atomic_store(&board->places[member->trace.rank].slip.tag, round_of(member) << TAG_ROUND_SHIFT);
    uint64_t word = atomic_load(&board->word);
    while (!atomic_compare_exchange_weak(
        &board->word, &word, word_make(word >> WORD_ROUND_SHIFT, word_rank(word), word + 1)))
        continue;
}

void table_object(struct member *member)
{
    _Atomic uint64_t *objected = &board_of(member)->objected;
    uint64_t seen = atomic_load(objected);
    while (seen < round_of(member) &&
           !atomic_compare_exchange_weak(objected, &seen, round_of(member)))
        continue;
}

bool table_is_opposed(const struct member *member)
{
    return atomic_load(&board_of(member)->objected) >= round_of(member) || is_overtaken(member);
}

/* ---- Deciding ---- */

/* Of a rank that has not voted. Once `waits` is set the round stays open, so a rank that shows
 * signs of life is not worth a system call. */
static enum stance look_for(struct member *member, int rank, int64_t patience, bool waits)
{
    if (atomic_load(&member->trace.records[rank].left))
        return STANCE_IDLE;
    if (!patience)
        return STANCE_UNKNOWN;
    int64_t silence = watch_silence(member, rank) - PULSE_PERIOD;
    if ((!waits || silence > 0) && watch_presence(member, rank) != PRESENT)
        return STANCE_IDLE;
    return silence >= agreement_patience_with(&member->trace, rank, patience) ? STANCE_SILENT
                                                                              : STANCE_UNKNOWN;
}

/* False while some rank is waited for. One that never came is blamed before one that gave up. */
static bool gather(struct member *member, int64_t patience, struct roll *tally)
{
    struct table *table = &member->table;
    int absent = -1, gave_up = -1;
    bool waits = false, doubts = false;
    for (int rank = 0; rank < tally->count && (patience || !waits); rank++) {
        struct vote *vote = &tally->votes[rank];
        bool came = slip_read(&board_of(member)->places[rank].slip, round_of(member), vote);
        if (table->decree && table->decree->votes[rank].stance != STANCE_VOTED)
            *vote = (struct vote){.stance = STANCE_DROPPED};
        if (vote->stance == STANCE_UNKNOWN)
            *vote = (struct vote){.stance = is_excluded(member, rank)
                                                ? STANCE_EXCLUDED
                                                : (uint8_t)look_for(member, rank, patience, waits)};
        if (vote->stance != STANCE_UNKNOWN)
            continue;
        waits = true;
        if (patience && watch_silence(member, rank) > 2 * PULSE_PERIOD)
            doubts = true;
        else if (came && gave_up < 0)
            gave_up = rank;
        else if (!came && absent < 0)
            absent = rank;
    }
    if (patience)
        table->blocker = absent >= 0 || doubts ? absent : gave_up;
    return !waits;
}

/* Each voter has excluded before it voted. A successor is not built around a rank that is dead. */
static void strike_off(const struct member *member, struct roll *tally)
{
    for (int rank = 0; rank < tally->count; rank++) {
        struct vote *vote = &tally->votes[rank];
        if (vote->stance != STANCE_DROPPED && is_excluded(member, rank))
            *vote = (struct vote){.stance = STANCE_EXCLUDED};
        else if (vote->stance == STANCE_VOTED && vote->motion != MOTION_AGREE &&
                 watch_presence(member, rank) != PRESENT)
            *vote = (struct vote){.stance = STANCE_IDLE};
    }
    roll_sum_up(tally);
}

/* `word` is from before the votes were read. */
static void decide(struct member *member, uint64_t word, struct roll *tally)
{
    struct board *board = board_of(member);
    int rank = member->trace.rank;
    strike_off(member, tally);
    if (atomic_load(&board->word) != word)
        return;
    if (gist_has_majority(&tally->gist)) {
        struct slip *decree = decree_by(member, rank);
        for (int i = 0; i < tally->count; i++)
            slip_write(&decree[i], round_of(member), &tally->votes[i]);
        atomic_compare_exchange_strong(&board->word, &word, word_make(round_of(member), rank, 0));
    } else if (tally->gist.count[STANCE_SILENT]) {
        uint64_t last = member->table.denial;
        uint64_t next = word_make(round_of(member), tally->gist.first[STANCE_SILENT], last + 1);
        atomic_compare_exchange_strong(&board->denial, &last, next);
    }
    wake_others(member);
}

static bool read_slips(const struct member *member, const struct slip *slips, struct roll *decree)
{
    bool whole = true;
    for (int rank = 0; rank < decree->count; rank++)
        whole &= slip_read(&slips[rank], round_of(member), &decree->votes[rank]);
    return whole;
}

static enum upshot read_decree(struct member *member, uint64_t word, struct roll *decree)
{
    struct table *table = &member->table;
    read_slips(member, decree_by(member, word_rank(word)), decree);
    table->cast = false;
    table->out = atomic_load(&board_of(member)->word) >> WORD_ROUND_SHIFT != round_of(member) &&
                 !read_slips(member, keepsake(member), decree);
    if (table->out)
        return UPSHOT_OUT;
    roll_sum_up(decree);
    roll_drop(table->decree);
    table->decree = roll_hold(decree);
    table->decided++;
    return UPSHOT_DECIDED;
}

/* A rank that froze as it denied an earlier round may finish that at any time. A denial that names
 * this rank is from before its vote, which may well make the quorum. */
static bool is_denied(struct member *member)
{
    struct table *table = &member->table;
    uint64_t last = table->denial;
    table->denial = atomic_load(&board_of(member)->denial);
    table->missed = word_rank(table->denial);
    return table->cast && table->denial != last && table->missed != member->trace.rank &&
           table->denial >> WORD_ROUND_SHIFT == round_of(member);
}

static enum upshot take_with(struct member *member, int64_t patience, struct roll *roll)
{
    struct table *table = &member->table;
    struct board *board = board_of(member);
    uint64_t word = atomic_load(&board->word);
    if (word >> WORD_ROUND_SHIFT == table->decided && table->cast && gather(member, patience, roll))
        decide(member, word, roll);
    bool denied = is_denied(member);
    if (denied)
        table_withdraw(member);
    /* Before the word, since the others exclude a rank as soon as its last round is decided. */
    bool excluded = is_excluded(member, member->trace.rank);
    word = atomic_load(&board->word);
    if (word >> WORD_ROUND_SHIFT != table->decided)
        return read_decree(member, word, roll);
    table->out = excluded;
    return table->out ? UPSHOT_OUT : denied ? UPSHOT_DENIED : UPSHOT_NONE;
}

/* If memory is short, another rank may still decide, and this one reads it at a later try. */
enum upshot table_take(struct member *member, int64_t patience)
{
    if (member->table.out)
        return UPSHOT_OUT;
    struct roll *roll = roll_new(0, member->trace.size);
    enum upshot upshot = roll ? take_with(member, patience, roll) : UPSHOT_NONE;
    roll_drop(roll);
    return upshot;
}
