#include "api/endurance/mix.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "api/recovery.h"
#include "support/dice.h"
#include "support/sweep.h"

enum {
    MOST_AT_ONCE = 4,
    LONGEST = 1 << 20, /* bytes */
    KEPT_PORTS = 32,   /* of its forebears, by a successor that has left ranks behind */
};

static const char *const link_names[LINKS] = {"shm", "tcp"};

struct invitation {
    covey_id id;
    enum link link; /* LINKS ends the supply */
    int lifetime_us;
};

/* ---- Calls ---- */

static size_t draw_bytes(uint64_t *dice)
{
    static const int most[] = {16, 100, 1000, 1000, 10000, 100000};
    return (size_t)dice_roll(dice,
                             dice_roll(dice, 30) ? most[dice_roll(dice, COUNT_OF(most))] : LONGEST);
}

static struct recipe draw_recipe(uint64_t *dice, enum verb verb, size_t bytes, int ranks)
{
    struct recipe recipe = sweep_draw(dice, verb, 0, ranks);
    bool per_rank = verbs[verb].send == BLOCK_PER_RANK || verbs[verb].recv == BLOCK_PER_RANK;
    if (bytes > 10000) /* the reference takes its time over floats, and over each element */
        recipe.dtype = COVEY_INT64;
    recipe.count = bytes / reference_size(recipe.dtype) / (size_t)(per_rank ? ranks : 1);
    return recipe;
}

static void call_collectives(struct mix *mix, uint64_t *dice, covey_comm *comm)
{
    struct trial trials[MOST_AT_ONCE];
    int count = 1 + dice_roll(dice, MOST_AT_ONCE);
    bool grouped = dice_roll(dice, 2);
    for (int i = 0; i < count; i++) {
        enum verb verb = (enum verb)dice_roll(dice, COLLECTIVES);
        size_t bytes = draw_bytes(dice);
        struct recipe recipe = draw_recipe(dice, verb, bytes, covey_size(comm));
        trial_open(&trials[i], comm, &recipe);
    }
    if (grouped)
        CHECK_OK(covey_group_begin());
    for (int i = 0; i < count; i++)
        CHECK_OK(trial_issue(&trials[i]));
    if (grouped)
        CHECK_OK(covey_group_end());
    for (int i = 0; i < count; i++)
        trial_conclude(&trials[i]);
    mix->done[CALLS] += count;
}

static void pass_message(struct mix *mix, uint64_t *dice, covey_comm *comm, int shift, size_t bytes)
{
    enum verb verb = dice_roll(dice, 2) ? DO_RECV : DO_RECV_ANY;
    struct recipe recipe = draw_recipe(dice, verb, bytes, covey_size(comm));
    recipe.tag = dice_roll(dice, INT32_MAX);
    sweep_shift(comm, recipe, shift);
    mix->done[MESSAGES]++;
}

/* It draws as much from the mix's dice whatever the communicator's size. */
static void make_calls(struct mix *mix, covey_comm *comm, int rounds)
{
    uint64_t dice = (uint64_t)dice_roll(&mix->dice, INT32_MAX);
    for (int i = 0; comm && i < rounds; i++) {
        int shift = dice_roll(&dice, covey_size(comm));
        call_collectives(mix, &dice, comm);
        pass_message(mix, &dice, comm, shift, draw_bytes(&dice));
    }
}

/* ---- Windows ---- */

static void open_window(struct mix *mix, struct rig *rig, covey_comm *comm, enum backing backing,
                        size_t bytes)
{
    rig_begin(rig, comm, &(struct venue){host_place, COVEY_HOST, backing}, bytes);
    rig_finish(rig);
    rig_barrier(rig);
    mix->done[WINDOWS]++;
}

static void open_some_window(struct mix *mix, struct rig *rig, covey_comm *comm)
{
    enum backing backing = (enum backing)dice_roll(&mix->dice, BACKINGS);
    open_window(mix, rig, comm, backing, 8 * (1 + draw_bytes(&mix->dice) / 8));
}

static void put_and_get(struct rig *rig, uint64_t seed, size_t bytes)
{
    void *buffer = check_alloc(bytes);
    rig_draw(rig, buffer, seed + (uint64_t)rig->rank, bytes);
    DO(rig, covey_put_signal, buffer, bytes, rig->next, 0, 0);
    DO(rig, covey_take_signal, 0, 1);
    rig_check_drawn(rig, rig->part, seed + (uint64_t)rig->previous, bytes);
    memset(buffer, 0, bytes);
    DO(rig, covey_get, buffer, bytes, rig->next, 0);
    rig_check_drawn(rig, buffer, seed + (uint64_t)rig->rank, bytes);
    free(buffer);
    rig_barrier(rig);
}

static void reduce_in_window(const struct rig *rig, uint64_t seed, size_t count)
{
    uint64_t *words = (uint64_t *)rig->part, size = (uint64_t)rig->size;
    for (size_t i = 0; i < count; i++)
        words[i] = seed + i + (uint64_t)rig->rank;
    CHECK_OK(covey_allreduce(rig->comm, words, words, count, COVEY_UINT64, COVEY_SUM,
                             COVEY_OPTS(.window = rig->window)));
    for (size_t i = 0; i < count; i++)
        CHECK(words[i] == size * (seed + i) + size * (size - 1) / 2);
}

static void use_window(struct mix *mix, struct rig *rig, size_t bytes)
{
    rig->manner = dice_roll(&mix->dice, RIG_MANNERS);
    put_and_get(rig, mix->dice, bytes);
    reduce_in_window(rig, mix->dice, bytes / 8);
    rig_barrier(rig);
    mix->done[CALLS]++;
}

static void use_new_window(struct mix *mix, covey_comm *comm)
{
    struct rig rig;
    open_some_window(mix, &rig, comm);
    use_window(mix, &rig, rig.bytes);
    rig_close(&rig);
}

/* ---- Communicators ---- */

/* For the ids and the communicators that are made from now on. */
static void choose(enum link link)
{
    CHECK_EQUAL(setenv("COVEY_LINKS", link == TCP ? "tcp" : "auto", 1), 0);
}

static covey_comm *join(const covey_id *id, int rank, int size)
{
    covey_comm *comm;
    CHECK_OK(covey_comm_from_id(id, rank, size, NULL, &comm));
    return comm;
}

static covey_id share_id(covey_comm *comm, int maker)
{
    covey_id id;
    if (covey_rank(comm) == maker)
        CHECK_OK(covey_id_make(&id));
    CHECK_OK(covey_broadcast(comm, &id, &id, sizeof id, COVEY_UINT8, maker, NULL));
    return id;
}

static void note_link(void *link, const covey_counter *counter)
{
    if (strcmp(counter->operation, "allreduce") == 0)
        snprintf(link, NOTE_MAX, "%s", counter->link);
}

static void check_whole(covey_comm *comm, enum link due)
{
    char link[NOTE_MAX] = "";
    CHECK_EQUAL(covey_size(comm), RANKS);
    RUN(comm, DO_ALLREDUCE, .count = SMALL);
    CHECK_OK(covey_comm_counters(comm, note_link, link));
    if (strcmp(link, link_names[due]) != 0)
        FAIL("the link is \"%s\", not %s", link, link_names[due]);
}

static covey_comm *split(struct mix *mix, covey_comm *parent, int colors)
{
    covey_comm *child;
    mix->done[SPLITS]++;
    dice_roll(&mix->dice, 1);
    uint64_t own = dice_mix(mix->dice, (uint64_t)covey_rank(parent));
    int color = colors > 1 && !dice_roll(&own, 8) ? COVEY_NO_COLOR : dice_roll(&own, colors);
    check_note("splitting");
    CHECK_OK(covey_comm_split(parent, color, dice_roll(&own, RANKS), NULL, &child));
    return child;
}

static void replace(covey_comm **comm, covey_comm *successor)
{
    CHECK_OK(covey_comm_destroy(*comm));
    *comm = successor;
}

static void shrink(covey_comm **comm, const int *excluded)
{
    covey_comm *successor;
    check_note("shrinking");
    CHECK_OK(covey_comm_shrink(*comm, excluded, excluded != NULL, NULL, &successor));
    replace(comm, successor);
}

static void grow(covey_comm **comm, const covey_id *id)
{
    covey_comm *successor;
    check_note("growing");
    CHECK_OK(covey_comm_grow(*comm, id, 1, NULL, &successor));
    replace(comm, successor);
}

/* A window and a request are caught by it. */
static void revoke_and_shrink(struct mix *mix, struct world *world)
{
    struct rig rig;
    struct trial unmatched;
    open_some_window(mix, &rig, world->heir);
    BEGIN(&unmatched, world->heir, DO_RECV, NONBLOCKING, .count = SMALL, .peer = rig.next);
    agreed(world->heir, 0);
    if (rig.rank == dice_roll(&mix->dice, RANKS))
        CHECK_OK(covey_comm_revoke(world->heir));
    CHECK_STATUS(trial_finish(&unmatched), COVEY_ERR_REVOKED);
    trial_close(&unmatched);
    CHECK(agreed(world->heir, ~BIT(rig.rank)) == ~FIRST(RANKS));
    shrink(&world->heir, NULL);
    rig_close(&rig);
    check_whole(world->heir, world->link);
    mix->done[SHRINKS]++;
}

/* The outcast comes back as the last rank. */
static void exclude_and_grow(struct mix *mix, covey_comm **comm, enum link link, int outcast,
                             bool revokes)
{
    covey_id id = share_id(*comm, outcast == 0);
    agreed(*comm, 0);
    if (covey_rank(*comm) == outcast) {
        replace(comm, join(&id, RANKS - 1, RANKS));
    } else {
        if (revokes)
            CHECK_OK(covey_comm_revoke(*comm));
        shrink(comm, &outcast);
        grow(comm, &id);
    }
    check_whole(*comm, link);
    mix->done[SHRINKS]++;
    mix->done[GROWS]++;
}

/* ---- Guests ---- */

static covey_status call_until_failure(covey_comm *comm)
{
    covey_status status;
    do
        status = trial_try(comm, RECIPE(DO_ALLREDUCE, .dtype = COVEY_INT64, .count = 1000));
    while (status == COVEY_OK);
    return status;
}

static _Noreturn void visit(const struct invitation *invitation)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    choose(invitation->link);
    covey_comm *comm = join(&invitation->id, RANKS, RANKS + 1);
    CHECK_OK(covey_barrier(comm, NULL));
    die_in(invitation->lifetime_us);
    call_until_failure(comm);
    FAIL("a guest's call failed: %s", covey_last_error());
}

void mix_supply_guests(int invitations)
{
    for (struct invitation invitation;;) {
        int status;
        CHECK_EQUAL(read(invitations, &invitation, sizeof invitation), sizeof invitation);
        if (invitation.link == LINKS)
            return;
        pid_t guest = fork();
        if (guest == 0)
            visit(&invitation);
        CHECK(guest > 0 && waitpid(guest, &status, 0) == guest);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
}

static void invite(const struct mix *mix, const struct invitation *invitation)
{
    CHECK_EQUAL(write(mix->invitations, invitation, sizeof *invitation), sizeof *invitation);
}

static void grow_and_lose(struct mix *mix, struct world *world)
{
    struct invitation invitation = {.id = share_id(world->heir, 0),
                                    .link = world->link,
                                    .lifetime_us = 1 + dice_roll(&mix->dice, 2000)};
    if (covey_rank(world->heir) == 0)
        invite(mix, &invitation);
    grow(&world->heir, &invitation.id);
    covey_status status = covey_barrier(world->heir, NULL);
    CHECK_STATUS(status == COVEY_OK ? call_until_failure(world->heir) : status,
                 COVEY_ERR_PEER_LOST);
    CHECK_EQUAL(agreed(world->heir, 1), 1);
    shrink(&world->heir, NULL);
    check_whole(world->heir, world->link);
    mix->done[GROWS]++;
    mix->done[KILLS]++;
    mix->done[SHRINKS]++;
}

/* ---- The mix ---- */

static void cycle_children(struct mix *mix, const struct world *world)
{
    covey_comm *whole = split(mix, dice_roll(&mix->dice, 2) ? world->lasting : world->heir, 1);
    covey_comm *part = split(mix, whole, 2);
    int outcast = dice_roll(&mix->dice, RANKS);
    use_new_window(mix, whole);
    exclude_and_grow(mix, &whole, world->link, outcast, dice_roll(&mix->dice, 2));
    make_calls(mix, part, 2);
    CHECK_OK(covey_comm_destroy(whole));
    CHECK_OK(covey_comm_destroy(part));
}

/* The line always loses its last rank: one that comes back has none of the forebears' ports. */
static void cycle_heir(struct mix *mix, struct world *world)
{
    make_calls(mix, world->heir, 2);
    revoke_and_shrink(mix, world);
    exclude_and_grow(mix, &world->heir, world->link, RANKS - 1, dice_roll(&mix->dice, 2));
    grow_and_lose(mix, world);
}

void mix_cycle(struct mix *mix)
{
    for (struct world *world = mix->worlds; world < mix->worlds + LINKS; world++) {
        choose(world->link);
        make_calls(mix, world->lasting, 10);
        use_window(mix, &world->rig, draw_bytes(&mix->dice));
        use_new_window(mix, world->lasting);
        cycle_children(mix, world);
        cycle_heir(mix, world);
    }
    mix->done[CYCLES]++;
}

static void warm(struct mix *mix, struct world *world)
{
    choose(world->link);
    for (int shift = 0; shift < RANKS; shift++)
        for (size_t bytes = 16; bytes <= LONGEST; bytes *= 4)
            pass_message(mix, &mix->dice, world->lasting, shift, bytes);
    EACH_COLLECTIVE (verb) {
        struct recipe recipe = draw_recipe(&mix->dice, verb, LONGEST, RANKS);
        trial_run(world->lasting, &recipe);
    }
    use_window(mix, &world->rig, LONGEST);
    for (int i = 0; world->link == TCP && i < KEPT_PORTS; i++)
        exclude_and_grow(mix, &world->heir, TCP, RANKS - 1, true);
}

void mix_warm(struct mix *mix)
{
    for (enum link link = SHM; link < LINKS; link++)
        warm(mix, &mix->worlds[link]);
}

void mix_open(struct mix *mix, const struct rank *self, uint64_t seed, int invitations)
{
    *mix = (struct mix){.dice = seed, .invitations = invitations};
    for (enum link link = SHM; link < LINKS; link++) {
        struct world *world = &mix->worlds[link];
        choose(link);
        covey_id id = link == SHM ? self->id : share_id(mix->worlds[SHM].lasting, 0);
        world->link = link;
        world->lasting = join(&id, self->rank, RANKS);
        check_whole(world->lasting, link);
        world->heir = split(mix, world->lasting, 1);
        open_window(mix, &world->rig, world->lasting, ALLOCATED, LONGEST);
    }
}

void mix_close(struct mix *mix)
{
    if (covey_rank(mix->worlds[SHM].lasting) == 0)
        invite(mix, &(struct invitation){.link = LINKS});
    choose(SHM);
    for (struct world *world = mix->worlds; world < mix->worlds + LINKS; world++) {
        rig_close(&world->rig);
        CHECK_OK(covey_comm_destroy(world->heir));
        CHECK_OK(covey_comm_destroy(world->lasting));
    }
}
