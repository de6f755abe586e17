#include "support/window_suite.h"

#include <inttypes.h>
#include <stdlib.h>

#include "support/dice.h"

#define EACH_MANNER(rig) for ((rig)->manner = 0; (rig)->manner < RIG_MANNERS; (rig)->manner++)

/* LONG bytes take several slices on any link. */
enum { SLICE = 32 << 10, LONG = 9 * SLICE + 8, EDGE = 256, WORD = sizeof(uint64_t) };
enum { ARRIVED, CREDIT, LAST_SIGNAL = COVEY_SIGNALS - 1 };

static uint64_t seed_of(int rank, uint64_t turn)
{
    return dice_mix((uint64_t)rank, turn);
}

/* Runs `body` on a new window, with a buffer as large. */
static void on_window(struct rank *self, const struct venue *venue, size_t bytes,
                      void (*body)(struct rig *rig, char *buffer))
{
    struct rig rig;
    char *buffer = venue->place.allocate(bytes);
    rig_open(&rig, self, venue, bytes);
    body(&rig, buffer);
    rig.manner = BLOCKING;
    rig_barrier(&rig);
    rig_close(&rig);
    venue->place.release(buffer);
}

#define ON_WINDOW(bytes, body) (check_note(#body), on_window(self, venue, bytes, body))

/* ---- Transfers ---- */

static void check_guarded(const struct rig *rig, const char *start, size_t offset, uint64_t seed,
                          size_t bytes)
{
    rig_check_set(rig, start, GUARD, offset);
    rig_check_drawn(rig, start + offset, seed, bytes);
    rig_check_set(rig, start + offset + bytes, GUARD, EDGE - offset);
}

/* Puts to the next rank, and gets that back. */
static void transfer(struct rig *rig, char *buffer, size_t bytes, uint64_t turn)
{
    uint64_t dice = turn;
    size_t there = (size_t)dice_roll(&dice, 130), here = (size_t)dice_roll(&dice, 130);
    check_note("moving %zu bytes from offset %zu to %zu in manner %d", bytes, here, there,
               rig->manner);
    rig_set(rig, rig->part, GUARD, bytes + EDGE);
    rig_draw(rig, buffer + here, seed_of(rig->rank, turn), bytes);
    job_meet(rig->self);
    if (dice_roll(&dice, 2)) {
        ISSUE(rig, covey_put_signal, buffer + here, bytes, rig->next, there, ARRIVED);
    } else {
        ISSUE(rig, covey_put, buffer + here, bytes, rig->next, there);
        ISSUE(rig, covey_signal, rig->next, ARRIVED);
    }
    rig_settle(rig);
    rig_set(rig, buffer, GUARD, bytes + EDGE);
    DO(rig, covey_take_signal, ARRIVED, 1);
    check_guarded(rig, rig->part, there, seed_of(rig->previous, turn), bytes);
    DO(rig, covey_get, buffer + here, bytes, rig->next, there);
    check_guarded(rig, buffer, here, seed_of(rig->rank, turn), bytes);
    job_meet(rig->self);
}

static void every_size(struct rig *rig, char *buffer)
{
    static const size_t sizes[] = {0,    1,         7,     8,         63,        128,          129,
                                   4097, SLICE - 1, SLICE, SLICE + 1, 2 * SLICE, 2 * SLICE + 1};
    size_t most = rig->bytes - EDGE;
    uint64_t turn = 0;
    EACH_MANNER (rig) {
        for (size_t i = 0; i < COUNT_OF(sizes) && sizes[i] <= most; i++)
            transfer(rig, buffer, sizes[i], turn++);
        if (rig->manner == BLOCKING || rig->manner == NONBLOCKING)
            transfer(rig, buffer, most, turn++);
    }
}

/* From the first byte to the last, and from one part straight into another. */
static void whole_parts(struct rig *rig, char *buffer)
{
    rig_draw(rig, buffer, seed_of(rig->rank, 0), rig->bytes);
    DO(rig, covey_put, buffer, rig->bytes, rig->rank, 0);
    DO(rig, covey_put, rig->part, rig->bytes, rig->rank, 0);
    DO(rig, covey_put, NULL, 0, rig->next, rig->bytes);
    DO(rig, covey_get, NULL, 0, rig->next, rig->bytes);
    rig_barrier(rig);
    if (rig->rank == 0)
        DO(rig, covey_put, rig->part, rig->bytes, rig->next, 0);
    rig_barrier(rig);
    rig_check_drawn(rig, rig->part, seed_of(rig->previous ? rig->rank : 0, 0), rig->bytes);
}

static void pointers(struct rig *rig, char *buffer)
{
    size_t mine = (size_t)rig->rank * EDGE;
    rig_draw(rig, buffer, seed_of(rig->rank, 0), EDGE);
    for (int rank = 0; rank < rig->size; rank++) {
        char *part;
        if (covey_window_pointer(rig->window, rank, (void **)&part) == COVEY_OK)
            rig_draw(rig, part + mine, seed_of(rig->rank, 0), EDGE);
        else
            DO(rig, covey_put, buffer, EDGE, rank, mine);
    }
    rig_barrier(rig);
    for (int rank = 0; rank < rig->size; rank++)
        rig_check_drawn(rig, rig->part + (size_t)rank * EDGE, seed_of(rank, 0), EDGE);
}

/* Each run of a persistent call moves what its buffer holds then. */
static void restarts(struct rig *rig, char *buffer)
{
    enum { PUT, TAKE, BARRIER, CALLS };
    covey_request *calls[CALLS];
    covey_opts opts = *COVEY_OPTS(.stream = rig->venue.place.stream, .persistent = 1);
    opts.request = &calls[PUT];
    CHECK_OK(covey_put_signal(rig->window, buffer, rig->bytes, rig->next, 0, ARRIVED, &opts));
    opts.request = &calls[TAKE];
    CHECK_OK(covey_take_signal(rig->window, ARRIVED, 1, &opts));
    opts.request = &calls[BARRIER];
    CHECK_OK(covey_window_barrier(rig->window, &opts));
    for (uint64_t turn = 0; turn < 4; turn++) {
        rig_draw(rig, buffer, seed_of(rig->rank, turn), rig->bytes);
        for (size_t i = 0; i < CALLS; i++) {
            CHECK_OK(covey_start(calls[i]));
            CHECK_OK(covey_wait(calls[i]));
            if (i == TAKE)
                rig_check_drawn(rig, rig->part, seed_of(rig->previous, turn), rig->bytes);
        }
    }
    for (size_t i = 0; i < CALLS; i++)
        CHECK_OK(covey_request_free(calls[i]));
}

void suite_transfers(struct rank *self, const struct venue *venue, size_t most)
{
    ON_WINDOW(most + EDGE, every_size);
    ON_WINDOW(SLICE + 3, whole_parts);
    ON_WINDOW((size_t)self->size * EDGE, pointers);
    ON_WINDOW(SLICE + 3, restarts);
}

/* ---- Counters ---- */

static void send_signals(struct rig *rig, int signal, int count)
{
    for (int i = 0; i < count; i++)
        ISSUE(rig, covey_signal, rig->next, signal);
    rig_settle(rig);
}

/* Once all ranks have seen that their request is still waiting. */
static void check_pending(struct rig *rig, covey_request *request)
{
    sleep_ms(1);
    CHECK_STATUS(covey_test(request), COVEY_PENDING);
    job_meet(rig->self);
}

/* With the counter at 2. */
static void wait_for_what_holds(struct rig *rig, int signal)
{
    static const uint64_t values[][2] = {
        [COVEY_EQ] = {2, 2},          [COVEY_NE] = {1, 3}, [COVEY_LT] = {3, UINT64_MAX},
        [COVEY_LE] = {2, UINT64_MAX}, [COVEY_GT] = {1, 0}, [COVEY_GE] = {2, 0}};
    for (covey_compare compare = COVEY_EQ; compare <= COVEY_GE; compare++)
        for (int i = 0; i < 2; i++)
            DO(rig, covey_wait_signal, signal, compare, values[compare][i]);
}

/* Each of these waits until the counter has risen from 2 to 3, or fallen to 1. They have no stream,
 * which would hold up the call that ends them. */
static void comparisons(struct rig *rig, UNUSED char *buffer)
{
    static const struct {
        uint64_t value;
        covey_compare compare;
        bool falls;
    } waits[] = {{3, COVEY_EQ}, {1, COVEY_EQ, true}, {2, COVEY_NE},       {2, COVEY_NE, true},
                 {2, COVEY_GT}, {3, COVEY_GE},       {2, COVEY_LT, true}, {1, COVEY_LE, true}};
    for (int i = 0; i < (int)COUNT_OF(waits); i++) {
        covey_request *wait;
        int signal = LAST_SIGNAL - i;
        check_note("comparison %d", i);
        rig->manner = i % RIG_MANNERS;
        send_signals(rig, signal, 2);
        wait_for_what_holds(rig, signal);
        CHECK_OK(covey_wait_signal(rig->window, signal, waits[i].compare, waits[i].value,
                                   COVEY_OPTS(.request = &wait)));
        check_pending(rig, wait);
        if (waits[i].falls)
            DO(rig, covey_take_signal, signal, 1);
        else
            send_signals(rig, signal, 1);
        CHECK_OK(covey_wait(wait));
    }
}

static void takes(struct rig *rig, UNUSED char *buffer)
{
    EACH_MANNER (rig) {
        covey_request *take;
        DO(rig, covey_take_signal, ARRIVED, 0);
        send_signals(rig, ARRIVED, 2);
        DO(rig, covey_wait_signal, ARRIVED, COVEY_EQ, 2);
        CHECK_OK(covey_take_signal(rig->window, ARRIVED, 3, COVEY_OPTS(.request = &take)));
        check_pending(rig, take);
        send_signals(rig, ARRIVED, 3);
        CHECK_OK(covey_wait(take));
        DO(rig, covey_take_signal, ARRIVED, 2);
        DO(rig, covey_wait_signal, ARRIVED, COVEY_EQ, 0);
        job_meet(rig->self);
    }
}

enum { ADDS = 200 };

/* All ranks draw tickets from the last one's first word. If no two are the same, they add up to
 * what its second word must hold. The third goes down, by wrapping. */
static void contended_adds(struct rig *rig, char *buffer)
{
    int owner = rig->size - 1;
    uint64_t *tickets = (uint64_t *)(void *)buffer, total = ADDS * (uint64_t)rig->size;
    for (int i = 0; i < ADDS; i++) {
        rig->manner = i / 5 % RIG_MANNERS;
        ISSUE(rig, covey_atomic_add, 1, owner, 0, &tickets[i]);
        ISSUE(rig, covey_atomic_add, UINT64_MAX, owner, 2 * (size_t)WORD, NULL);
        if (i % 5 == 4)
            rig_settle(rig);
    }
    rig->manner = BLOCKING;
    for (uint64_t i = 0, least = 0; i < ADDS; i++) {
        uint64_t ticket = rig_word(rig, &tickets[i]);
        CHECK(ticket >= least && ticket < total);
        least = ticket + 1;
        ISSUE(rig, covey_atomic_add, ticket, owner, WORD, NULL);
    }
    rig_barrier(rig);
    DO(rig, covey_get, tickets, 4 * (size_t)WORD, owner, 0);
    const uint64_t due[] = {total, total * (total - 1) / 2, -total, 0};
    for (size_t i = 0; i < COUNT_OF(due); i++)
        CHECK_EQUAL(rig_word(rig, &tickets[i]), due[i]);
}

void suite_counters(struct rank *self, const struct venue *venue)
{
    ON_WINDOW(WORD, comparisons);
    ON_WINDOW(WORD, takes);
    ON_WINDOW((size_t)ADDS * WORD, contended_adds);
}

/* ---- Order ---- */

/* All are issued before the first has ended, and the short ones could overtake the long ones. */
static void same_range(struct rig *rig, char *buffer)
{
    char *first = buffer, *second = first + LONG, *early = second + LONG, *late = early + LONG;
    uint64_t *before = (uint64_t *)(void *)(late + LONG);
    size_t tail = LONG - WORD;
    EACH_MANNER (rig) {
        uint64_t seed = seed_of(rig->rank, (uint64_t)rig->manner);
        rig_draw(rig, first, seed, LONG);
        rig_draw(rig, second, ~seed, LONG);
        ISSUE(rig, covey_put, first, LONG, rig->next, 0);
        ISSUE(rig, covey_get, early, LONG, rig->next, 0);
        ISSUE(rig, covey_atomic_add, 5, rig->next, tail, NULL);
        ISSUE(rig, covey_put, second, LONG, rig->next, 0);
        ISSUE(rig, covey_atomic_add, 7, rig->next, tail, before);
        DO(rig, covey_get, late, LONG, rig->next, 0);
        rig_check_drawn(rig, early, seed, LONG);
        rig_check_drawn(rig, late, ~seed, tail);
        CHECK_EQUAL(rig_word(rig, before), rig_word(rig, second + tail));
        CHECK_EQUAL(rig_word(rig, late + tail), rig_word(rig, before) + 7);
    }
}

/* The signal is of another manner than its put, and the target looks at the last word first. */
static void signal_after_data(struct rig *rig, char *buffer)
{
    for (uint64_t turn = 0; turn < 12; turn++) {
        covey_request *put;
        rig_draw(rig, buffer, seed_of(rig->previous, turn), LONG);
        uint64_t last = rig_word(rig, buffer + LONG - WORD);
        rig_draw(rig, buffer, seed_of(rig->rank, turn), LONG);
        job_meet(rig->self);
        CHECK_OK(covey_put(rig->window, buffer, LONG, rig->next, 0,
                           COVEY_OPTS(.request = &put, .stream = rig->venue.place.stream)));
        ISSUE(rig, covey_signal, rig->next, ARRIVED);
        DO(rig, covey_wait_signal, ARRIVED, COVEY_GT, turn);
        CHECK_EQUAL(rig_word(rig, rig->part + LONG - WORD), last);
        rig_check_drawn(rig, rig->part, seed_of(rig->previous, turn), LONG);
        CHECK_OK(covey_wait(put));
    }
}

/* One rank writes to all. They make no call, and learn of its flush outside the library. */
static void flushes(struct rig *rig, char *buffer)
{
    for (int turn = 0; turn < 2 * RIG_MANNERS; turn++) {
        bool writes = rig->rank == turn % rig->size, one_by_one = turn < RIG_MANNERS;
        rig->manner = turn % RIG_MANNERS;
        rig_draw(rig, buffer, (uint64_t)turn, LONG);
        for (int rank = 0; writes && rank < rig->size; rank++) {
            ISSUE(rig, covey_put, buffer, LONG, rank, 0);
            if (one_by_one)
                DO(rig, covey_window_flush, rank);
        }
        if (writes && !one_by_one)
            DO(rig, covey_window_flush, COVEY_ALL_RANKS);
        job_meet(rig->self);
        rig_check_drawn(rig, rig->part, (uint64_t)turn, LONG);
        job_meet(rig->self);
    }
}

static void idle_targets(struct rig *rig, char *buffer)
{
    rig_draw(rig, rig->part + WORD, seed_of(rig->rank, 0), LONG - WORD);
    job_meet(rig->self);
    for (int rank = 0; rig->rank == 0 && rank < rig->size; rank++) {
        ISSUE(rig, covey_atomic_add, 3, rank, 0, NULL);
        ISSUE(rig, covey_atomic_add, 4, rank, 0, (uint64_t *)(void *)buffer);
        DO(rig, covey_get, buffer + WORD, LONG - WORD, rank, WORD);
        CHECK_EQUAL(rig_word(rig, buffer), 3);
        rig_check_drawn(rig, buffer + WORD, seed_of(rank, 0), LONG - WORD);
    }
    job_meet(rig->self);
    CHECK_EQUAL(rig_word(rig, rig->part), 7);
}

/* Each rank in turn is late. Turns alternate between two rows, so that one barrier suffices. */
static void barriers(struct rig *rig, char *buffer)
{
    for (int turn = 0; turn < 20; turn++) {
        size_t row = (size_t)(turn % 2 * rig->size) * EDGE;
        rig->manner = turn % RIG_MANNERS;
        if (turn == rig->rank)
            sleep_ms(3);
        rig_draw(rig, buffer, seed_of(rig->rank, (uint64_t)turn), EDGE);
        for (int rank = 0; rank < rig->size; rank++)
            ISSUE(rig, covey_put, buffer, EDGE, rank, row + (size_t)rig->rank * EDGE);
        rig_barrier(rig);
        for (int rank = 0; rank < rig->size; rank++)
            rig_check_drawn(rig, rig->part + row + (size_t)rank * EDGE,
                            seed_of(rank, (uint64_t)turn), EDGE);
    }
}

void suite_order(struct rank *self, const struct venue *venue)
{
    ON_WINDOW(4 * (size_t)LONG + WORD, same_range);
    ON_WINDOW(LONG, signal_after_data);
    ON_WINDOW(LONG, flushes);
    ON_WINDOW(LONG, idle_targets);
    ON_WINDOW(2 * (size_t)self->size * EDGE, barriers);
}

void suite_all(struct rank *self, const struct venue *venue, size_t most)
{
    suite_transfers(self, venue, most);
    suite_counters(self, venue);
    suite_order(self, venue);
}

/* ---- Rounds ---- */

/* The ring holds two batches, and a credit is for one. */
enum { BATCH = 500, SLOT_WORDS = 24, SLOT = SLOT_WORDS * WORD };

struct batch {
    uint64_t words[BATCH][SLOT_WORDS];
};

static size_t words_in(uint64_t round)
{
    return 1 + round % (SLOT_WORDS - 1);
}

static size_t slot_of(uint64_t round)
{
    return round % (2 * (uint64_t)BATCH) * SLOT;
}

static void send_batch(struct rig *rig, uint64_t first, struct batch *image, struct batch *buffer)
{
    for (uint64_t i = 0; i < BATCH; i++)
        for (size_t word = 0; word < words_in(first + i); word++)
            image->words[i][word] = dice_mix(first + i, word);
    rig->venue.place.copy(buffer, image, sizeof *image);
    ISSUE(rig, covey_wait_signal, CREDIT, COVEY_GE, first ? first / BATCH - 1 : 0);
    for (uint64_t i = 0; i < BATCH; i++)
        ISSUE(rig, covey_put_signal, buffer->words[i], words_in(first + i) * WORD, 1,
              slot_of(first + i), ARRIVED);
    rig_settle(rig);
}

/* Each slot is read as soon as its signal has come, by a get so that a stream can do it too. */
static void receive_batch(struct rig *rig, uint64_t first, struct batch *image,
                          struct batch *buffer)
{
    for (uint64_t i = 0; i < BATCH; i++) {
        ISSUE(rig, covey_wait_signal, ARRIVED, COVEY_GT, first + i);
        ISSUE(rig, covey_get, buffer->words[i], SLOT, 1, slot_of(first + i));
    }
    DO(rig, covey_signal, 0, CREDIT);
    rig->venue.place.copy(image, buffer, sizeof *image);
    for (uint64_t i = 0; i < BATCH; i++)
        for (size_t word = 0; word < words_in(first + i); word++)
            if (image->words[i][word] != dice_mix(first + i, word))
                FAIL("word %zu of round %" PRIu64 " is wrong", word, first + i);
}

void suite_rounds(struct rank *self, const struct venue *venue, uint64_t rounds)
{
    struct rig rig;
    struct batch *image = check_alloc(sizeof *image);
    struct batch *buffer = venue->place.allocate(sizeof *buffer);
    CHECK(self->size >= 2 && rounds % BATCH == 0);
    rig_open(&rig, self, venue, 2 * sizeof(struct batch));
    for (uint64_t first = 0; self->rank < 2 && first < rounds; first += BATCH) {
        check_note("round %" PRIu64, first);
        (self->rank == 0 ? send_batch : receive_batch)(&rig, first, image, buffer);
    }
    rig_barrier(&rig);
    DO(&rig, covey_wait_signal, ARRIVED, COVEY_EQ, self->rank == 1 ? rounds : 0);
    rig_close(&rig);
    venue->place.release(buffer);
    free(image);
}

/* ---- One thread ---- */

enum { WINDOWS = 3 };

/* The waits come first, so the group must have started all before it waits for any. */
static void pass_on_in_a_group(struct rig *rigs, int count)
{
    CHECK_OK(covey_group_begin());
    for (struct rig *rig = rigs; rig < rigs + count; rig++)
        ISSUE(rig, covey_take_signal, ARRIVED, 1);
    for (struct rig *rig = rigs; rig < rigs + count; rig++) {
        ISSUE(rig, covey_put_signal, rig->part, rig->bytes / 2, rig->next, rig->bytes / 2, ARRIVED);
        rig_barrier(rig);
    }
    CHECK_OK(covey_group_end());
}

void suite_one_thread(covey_comm *const *comms, int size, const struct venue *venue)
{
    int count = size * WINDOWS;
    struct rig *rigs = check_alloc((size_t)count * sizeof *rigs);
    struct venue streamless = *venue;
    streamless.place.stream = NULL;
    CHECK_OK(covey_group_begin());
    for (int i = 0; i < count; i++)
        rig_begin(&rigs[i], comms[i / WINDOWS], &streamless, (size_t)LONG << i % WINDOWS);
    CHECK_OK(covey_group_end());
    for (int i = 0; i < count; i++) {
        rig_finish(&rigs[i]);
        rig_draw(&rigs[i], rigs[i].part, (uint64_t)i, rigs[i].bytes / 2);
    }
    pass_on_in_a_group(rigs, count);
    for (int i = 0; i < count; i++) {
        size_t half = rigs[i].bytes / 2;
        rig_check_drawn(&rigs[i], rigs[i].part + half, (uint64_t)((i + count - WINDOWS) % count),
                        half);
        rig_close(&rigs[i]);
    }
    free(rigs);
}
