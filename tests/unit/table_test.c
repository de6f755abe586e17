/* Runs the table's own code with its ranks in turns. A seed decides before which access to shared
 * memory a rank loses its turn, freezes or dies. Weaker orders of memory are not modelled. */
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "member/agreement.h"
#include "member/segment.h"
#include "member/watch.h"
#include "support/dice.h"

enum { MOST_RANKS = 4, AGREES = 2, ROUNDS = AGREES + 2, SCHEDULES = 1500, MOST_STEPS = 1000000 };

static void step(void);
static enum presence presence_of(int rank);
static int64_t silence_of(int rank);

static bool swap_flag(_Atomic bool *flag, bool value)
{
    return atomic_exchange(flag, value);
}

#undef atomic_load
#undef atomic_store
#undef atomic_store_explicit
#undef atomic_exchange
#undef atomic_fetch_or
#undef atomic_compare_exchange_strong
#undef atomic_compare_exchange_weak
#define atomic_load(at) (step(), *(at))
#define atomic_store(at, value) (step(), *(at) = (value))
#define atomic_store_explicit(at, value, order) atomic_store(at, value)
#define atomic_exchange(at, value) (step(), swap_flag(at, value))
#define atomic_fetch_or(at, bits) (step(), *(at) |= (bits))
#define atomic_compare_exchange_strong(at, seen, value) \
    (step(), *(at) == *(seen) ? (*(at) = (value), 1) : (*(seen) = *(at), 0))
#define atomic_compare_exchange_weak atomic_compare_exchange_strong
#define watch_presence(member, rank) ((void)(member), presence_of(rank))
#define watch_silence(member, rank) ((void)(member), silence_of(rank))
#define agreement_patience_with(trace, rank, patience) (patience)
#pragma GCC diagnostic ignored "-Wunused-value"

#include "member/council/table.c" /* NOLINT(bugprone-suspicious-include) */

struct player {
    struct member member;
    pthread_t thread;
    sem_t turn;
    int64_t wakes_at;
    bool frozen, dead, done;
    unsigned silent_in; /* a bit for each round that was open when it was found silent */
    uint64_t casts;
    uint64_t answered[ROUNDS + 1]; /* by round: the value of its vote that was not taken back */
};

static struct game {
    uint64_t dice;
    int size, spare; /* the rank that is excluded after the agrees, or -1 */
    bool has_faults, over;
    int64_t now;
    struct player players[MOST_RANKS], *current;
    struct trace_record records[MOST_RANKS];
    struct segment segment;
    struct roll *decrees[ROUNDS + 1];
    const char *fault;
} game;

static sem_t game_ended;
static struct {
    int denials, strays, deaths, withdrawals;
} seen;

static bool one_in(int sides)
{
    return dice_roll(&game.dice, sides) == 0;
}

static void require(bool holds, const char *fault)
{
    if (!holds && !game.over && !game.fault)
        game.fault = fault;
}

/* ---- Taking turns ---- */

static enum presence presence_of(int rank)
{
    return game.players[rank].dead ? DEAD : PRESENT;
}

static int64_t silence_of(int rank)
{
    struct player *player = &game.players[rank];
    if (player->frozen)
        player->silent_in |= 1U << (game.current->member.table.decided + 1);
    return player->frozen || player->dead ? 10 * SECOND : 0;
}

static struct player *pick_next(void)
{
    for (; !game.fault; game.now++) {
        int first = dice_roll(&game.dice, game.size), left = 0;
        for (int i = 0; i < game.size; i++) {
            struct player *player = &game.players[(first + i) % game.size];
            if (player->done || player->dead)
                continue;
            if (player->wakes_at <= game.now)
                return player;
            left++;
        }
        if (!left)
            break;
    }
    return NULL;
}

static void pass_turn(void)
{
    struct player *self = game.current;
    bool done = self->done;
    game.current = pick_next();
    sem_post(game.current ? &game.current->turn : &game_ended);
    if (done)
        return;
    sem_wait(&self->turn);
    self->frozen = false;
}

static void step(void)
{
    struct player *self = game.current;
    if (game.over)
        return;
    require(++game.now < MOST_STEPS, "the ranks get nowhere");
    if (!one_in(24))
        return;
    if (one_in(3)) {
        self->wakes_at = game.now + dice_roll(&game.dice, 500);
        self->frozen = game.has_faults && !one_in(4);
        self->dead = game.has_faults && one_in(30);
        seen.deaths += self->dead;
    }
    pass_turn();
}

/* ---- A rank ---- */

/* Calls again after a denial or a timeout, each time with a value that it has not used. */
static enum upshot vote_in(struct player *self, int round)
{
    struct member *member = &self->member;
    enum upshot upshot = UPSHOT_NONE;
    while (upshot != UPSHOT_DECIDED && upshot != UPSHOT_OUT && !game.over) {
        self->answered[round] = ++self->casts;
        table_cast(member, &(struct vote){.motion = round <= AGREES ? MOTION_AGREE : MOTION_SHRINK,
                                          .value = self->casts});
        while (!(upshot = table_take(member, one_in(2) ? SECOND : 0)) && !one_in(8) && !game.over)
            continue;
        if (!upshot) {
            table_withdraw(member);
            upshot = table_take(member, 0);
            seen.withdrawals += !upshot;
        }
        if (upshot == UPSHOT_DENIED) {
            seen.denials++;
            require(game.players[member->table.missed].silent_in >> round & 1,
                    "a denial names a rank that was not silent in its round");
            require(member->table.missed != member->trace.rank,
                    "a rank is denied for its own silence");
        }
    }
    return upshot;
}

static void check_decree(const struct player *self, int round)
{
    struct roll *decree = self->member.table.decree;
    if (!game.decrees[round])
        game.decrees[round] = roll_hold(decree);
    for (int rank = 0; rank < game.size; rank++) {
        const struct vote *vote = &decree->votes[rank], *first = &game.decrees[round]->votes[rank];
        require(vote->stance == first->stance && vote->value == first->value,
                "two ranks took different decrees");
        require(vote->stance != STANCE_UNKNOWN, "a decree has a gap");
        require(vote->stance != STANCE_VOTED || vote->value == game.players[rank].answered[round],
                "a decree has a vote that was taken back");
    }
    require(gist_has_majority(&decree->gist), "a decree has no majority");
}

static void exclude_spare(struct member *member)
{
    struct rankset *spares = rankset_new(game.size);
    rankset_add(spares, game.spare);
    table_exclude(member, spares);
    rankset_drop(spares);
}

static void *play(void *argument)
{
    struct player *self = argument;
    struct member *member = &self->member;
    int rank = member->trace.rank;
    sem_wait(&self->turn);
    for (int round = 1; round <= (rank == game.spare ? AGREES : ROUNDS); round++) {
        if (round == AGREES + 1 && game.spare >= 0)
            exclude_spare(member);
        bool decided = vote_in(self, round) == UPSHOT_DECIDED && !game.over;
        if (decided)
            check_decree(self, round);
        if (decided && member->table.decree->votes[rank].stance == STANCE_VOTED)
            continue;
        /* A fault may cost the spare the copy of its last answer. */
        require(self->silent_in || (rank == game.spare && game.has_faults),
                "a rank that was never silent is out");
        seen.strays += !game.over;
        break;
    }
    self->done = true;
    if (!game.over)
        pass_turn();
    return NULL;
}

/* ---- A schedule ---- */

static void set_table(uint64_t seed, bool has_faults)
{
    game = (struct game){.dice = seed, .has_faults = has_faults};
    game.size = 2 + dice_roll(&game.dice, MOST_RANKS - 1);
    game.spare = one_in(3) ? -1 : dice_roll(&game.dice, game.size);
    game.segment.table = aligned_alloc(CACHE_PAIR, table_bytes(game.size));
    assert_non_null(game.segment.table);
    memset(game.segment.table, 0, table_bytes(game.size));
    for (int rank = 0; rank < game.size; rank++) {
        struct player *player = &game.players[rank];
        player->member.segment = &game.segment;
        trace_init(&player->member.trace, game.records,
                   (struct mates){.seat = rank, .count = game.size}, game.size, "");
        sem_init(&player->turn, 0, 0);
        assert_int_equal(pthread_create(&player->thread, NULL, play, player), 0);
    }
}

/* The dead run to their end unjudged, so that they free what they hold. */
static void clear_table(void)
{
    game.over = true;
    for (int rank = 0; rank < game.size; rank++) {
        struct player *player = game.current = &game.players[rank];
        sem_post(&player->turn);
        pthread_join(player->thread, NULL);
        sem_destroy(&player->turn);
        roll_drop(player->member.table.decree);
    }
    for (int round = 1; round <= ROUNDS; round++)
        roll_drop(game.decrees[round]);
    free(game.segment.table);
}

static void run_schedules(bool has_faults)
{
    for (int seed = 1; seed <= SCHEDULES; seed++) {
        set_table((uint64_t)seed, has_faults);
        game.current = &game.players[0];
        sem_post(&game.current->turn);
        sem_wait(&game_ended);
        clear_table();
        if (game.fault)
            fail_msg("seed %d: %s", seed, game.fault);
    }
}

static void healthy_ranks_all_get_every_answer(void **state)
{
    (void)state;
    run_schedules(false);
    assert_true(seen.withdrawals > 0);
}

static void ranks_may_freeze_or_die_between_any_two_accesses(void **state)
{
    (void)state;
    run_schedules(true);
    assert_true(seen.denials > 0 && seen.strays > 0 && seen.deaths > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_ranks_all_get_every_answer),
        cmocka_unit_test(ranks_may_freeze_or_die_between_any_two_accesses),
    };
    sem_init(&game_ended, 0, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
