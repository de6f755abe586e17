/* Seeded mixes of the ways to go: destroy, abort, exit, _exit and SIGKILL, on a parent and its
 * child in either order. Going is bounded and needs no call of a peer's. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/dice.h"
#include "support/sweep.h"

/* The bound is below the 10 s for which a rank waits on a live network, and far below the timeout.
 */
enum { MOST_RANKS = 6, GONE_WITHIN_MS = 8000, LONG_COUNT = 1 << 21, NOBODY = -1 };
enum { READY };
enum way { DESTROYS, EXITS, EXITS_AT_ONCE, IS_KILLED, ABORTS, WAYS };
enum { PARENT, CHILD, COMMS };

struct mix {
    uint64_t seed;
    int size, order[MOST_RANKS]; /* the ranks, as they go */
    bool in_turn;                /* or else all at once */
    int frozen;                  /* while the others go; or NOBODY */
    struct part {
        enum way way;
        int first;     /* of the communicators to be released */
        bool halfway;  /* it releases that one even if its way is to end the process */
        bool has_work; /* that can never finish */
    } parts[MOST_RANKS];
};

struct guest {
    struct rank *self;
    const struct mix *mix;
    const struct part *part;
    covey_comm *comms[COMMS];
    int pids[MOST_RANKS];
    covey_request *endless[2 * COMMS], *sends[COMMS];
    char *buffer;
};

/* The child has the same ranks with the same numbers, so that errors of both read alike. */
static struct guest arrive(struct rank *self)
{
    const struct mix *mix = self->argument;
    struct guest guest = {self, mix, &mix->parts[self->rank], {self->comm}};
    int pid = getpid();
    self->comm = NULL;
    CHECK_OK(covey_allgather(guest.comms[PARENT], &pid, guest.pids, 1, COVEY_INT32, NULL));
    CHECK_OK(covey_comm_split(guest.comms[PARENT], 0, 0, NULL, &guest.comms[CHILD]));
    return guest;
}

static bool ends_process(enum way way)
{
    return way != DESTROYS && way != ABORTS;
}

static void release(struct guest *guest, int which)
{
    int64_t start = now_ms();
    check_note("releasing the %s", which == PARENT ? "parent" : "child");
    CHECK_OK(
        (guest->part->way == ABORTS ? covey_comm_abort : covey_comm_destroy)(guest->comms[which]));
    CHECK(now_ms() - start < GONE_WITHIN_MS);
}

static bool is_cut_short(covey_status status)
{
    return status == COVEY_ERR_STALE || status == COVEY_ERR_PEER_LOST ||
           status == COVEY_ERR_REVOKED;
}

static void go(struct guest *guest)
{
    const struct part *part = guest->part;
    if (!ends_process(part->way) || part->halfway)
        release(guest, part->first);
    if (part->way == EXITS)
        exit(EXIT_SUCCESS);
    if (part->way == EXITS_AT_ONCE)
        _exit(EXIT_SUCCESS);
    if (part->way == IS_KILLED)
        raise(SIGKILL);
    release(guest, !part->first);
    for (int i = 0; i < 2 * COMMS; i++)
        CHECK(!guest->endless[i] || is_cut_short(covey_wait(guest->endless[i])));
    for (int i = 0; i < COMMS; i++) {
        covey_status status = guest->sends[i] ? covey_wait(guest->sends[i]) : COVEY_OK;
        CHECK(status == COVEY_OK || is_cut_short(status));
    }
    free(guest->buffer);
}

static struct mix draw_mix(uint64_t seed, int ways)
{
    uint64_t dice = seed;
    struct mix mix = {.seed = seed, .size = 2 + dice_roll(&dice, MOST_RANKS - 1), .frozen = NOBODY};
    dice_shuffle(&dice, mix.order, mix.size);
    mix.in_turn = dice_roll(&dice, 3);
    for (struct part *part = mix.parts; part < mix.parts + mix.size; part++) {
        part->way = (enum way)dice_roll(&dice, ways);
        part->first = dice_roll(&dice, COMMS);
        part->halfway = dice_roll(&dice, 2);
        part->has_work = dice_roll(&dice, 3);
    }
    return mix;
}

static void run_mix(const struct mix *mix, rank_fn *body, const char *env)
{
    uint64_t killed = 0;
    for (int rank = 0; rank < mix->size; rank++)
        killed |= (uint64_t)(mix->parts[rank].way == IS_KILLED) << rank;
    printf("seed %" PRIu64 ": %d ranks\n", mix->seed, mix->size);
    JOB(mix->size, body, mix, .killed = killed, .env = env);
}

/* ---- With work pending, and peers that make no call ---- */

/* On a slow machine, another rank may have given up on the frozen one by now. */
static void check_start(const struct mix *mix, covey_status status)
{
    if (mix->frozen == NOBODY || status != COVEY_ERR_PEER_LOST)
        CHECK_OK(status);
}

/* The last to go stays out of the collective, and nobody matches the messages. */
static void start_endless_work(struct guest *guest)
{
    const struct mix *mix = guest->mix;
    int rank = guest->self->rank, last = mix->order[mix->size - 1];
    int peer = mix->frozen != NOBODY && rank != mix->frozen ? mix->frozen : (rank + 1) % mix->size;
    size_t bytes = (size_t)LONG_COUNT * sizeof(int);
    guest->buffer = check_alloc(COMMS * (bytes + 1));
    for (int which = 0; which < COMMS; which++) {
        covey_comm *comm = guest->comms[which];
        char *buffer = guest->buffer + (size_t)which * bytes;
        char *letter = guest->buffer + COMMS * bytes + which;
        check_start(mix, covey_recv(comm, letter, 1, COVEY_UINT8, peer, 1,
                                    COVEY_OPTS(.request = &guest->endless[which])));
        check_start(mix, covey_send(comm, guest->buffer, 0, COVEY_UINT8, peer, 2,
                                    COVEY_OPTS(.request = &guest->sends[which])));
        if (rank != last)
            check_start(mix,
                        covey_allreduce(comm, buffer, buffer, LONG_COUNT, COVEY_INT32, COVEY_SUM,
                                        COVEY_OPTS(.request = &guest->endless[COMMS + which])));
    }
}

static bool has_gone(const struct guest *guest, int rank)
{
    return kill(guest->pids[rank], 0) != 0 && errno == ESRCH;
}

static void await_gone(const struct guest *guest, int rank)
{
    check_note("waiting for rank %d to go", rank);
    for (int64_t start = now_ms(); !has_gone(guest, rank); sleep_ms(1))
        CHECK(now_ms() - start < COMMS * GONE_WITHIN_MS);
}

static bool is_stopped(int pid)
{
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*s %*s %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

static void go_with_work_pending(struct rank *self)
{
    struct guest guest = arrive(self);
    const struct mix *mix = guest.mix;
    RUN(guest.comms[PARENT], DO_ALLTOALL, .count = 1);
    RUN(guest.comms[CHILD], DO_ALLTOALL, .count = 1);
    job_meet(self);
    if (self->rank == mix->frozen)
        raise(SIGSTOP);
    while (mix->frozen != NOBODY && self->rank != mix->frozen &&
           !is_stopped(guest.pids[mix->frozen]))
        sleep_ms(1);
    if (guest.part->has_work)
        start_endless_work(&guest);
    job_post(self, READY);
    job_await(self, READY, mix->size - (mix->frozen != NOBODY));
    sleep_ms(mix->frozen != NOBODY ? 100 : 0); /* for the work to fill the sockets */

    bool thaws = mix->frozen != NOBODY && self->rank == mix->order[mix->size - 2];
    for (int turn = 0; (mix->in_turn || thaws) && mix->order[turn] != self->rank; turn++)
        await_gone(&guest, mix->order[turn]);
    go(&guest);
    if (thaws)
        CHECK_EQUAL(kill(guest.pids[mix->frozen], SIGCONT), 0);
}

TEST(any_mix_of_ways_to_go_needs_no_call_of_a_peer)
{
    for (uint64_t seed = 1; seed <= SCALED(30, 8); seed++) {
        struct mix mix = draw_mix(seed, WAYS);
        run_mix(&mix, go_with_work_pending, NULL);
    }
}

/* The last to go is frozen. The one before it stays in its process, to thaw it. */
TEST(a_frozen_peer_holds_nobody_up_for_longer_than_the_silence)
{
    for (uint64_t seed = 101; seed <= SCALED(105, 102); seed++) {
        struct mix mix = draw_mix(seed, WAYS);
        mix.frozen = mix.order[mix.size - 1];
        mix.in_turn = false;
        mix.parts[mix.frozen].has_work = false;
        mix.parts[mix.order[mix.size - 2]].way = seed % 2 ? DESTROYS : ABORTS;
        run_mix(&mix, go_with_work_pending, "COVEY_SILENCE=1s");
    }
}

/* ---- After a last call ---- */

/* An abort is meant to fail the others. Over TCP, what a dead rank had sent may die with it. */
static void check_excuse(const struct mix *mix, covey_status status)
{
    const char *named = strstr(covey_last_error(), "rank ");
    for (int rank = 0; rank < mix->size; rank++) {
        enum way way = mix->parts[rank].way;
        if (status == COVEY_ERR_REVOKED && way == ABORTS)
            return;
        if (status == COVEY_ERR_PEER_LOST && job_network_has_tcp() && named &&
            strtol(named + strlen("rank "), NULL, 10) == rank &&
            (way == EXITS_AT_ONCE || way == IS_KILLED))
            return;
    }
    CHECK_OK(status);
}

static void go_after_a_last_call(struct rank *self)
{
    static const size_t counts[] = {1, 300, 20000};
    struct guest guest = arrive(self);
    const struct mix *mix = guest.mix;
    uint64_t dice = dice_mix(mix->seed, 1);
    enum verb verb = (enum verb)(mix->seed % COLLECTIVES);
    size_t count = counts[dice_roll(&dice, COUNT_OF(counts))];
    struct recipe recipe = sweep_draw(&dice, verb, count, mix->size);
    covey_comm *comm = guest.comms[dice_roll(&dice, COMMS)];
    recipe.dtype = COVEY_INT32;
    recipe.op = COVEY_SUM;
    job_meet(self);
    for (int turn = 0; mix->order[turn] != self->rank; turn++)
        sleep_ms(15);
    covey_status status = trial_try(comm, &recipe);
    if (status != COVEY_OK)
        check_excuse(mix, status);
    go(&guest);
}

TEST(a_rank_that_goes_after_its_last_call_fails_no_slower_peer)
{
    static const int ways[] = {EXITS + 1, EXITS + 1, IS_KILLED + 1, WAYS};
    for (uint64_t seed = 201; seed <= 200 + SCALED(3, 1) * COLLECTIVES; seed++) {
        struct mix mix = draw_mix(seed, ways[seed / 2 % COUNT_OF(ways)]);
        run_mix(&mix, go_after_a_last_call, NULL);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_ways_to_go_needs_no_call_of_a_peer),
        cmocka_unit_test(a_frozen_peer_holds_nobody_up_for_longer_than_the_silence),
        cmocka_unit_test(a_rank_that_goes_after_its_last_call_fails_no_slower_peer),
    };
    return JOB_MAIN(tests, argc, argv);
}
