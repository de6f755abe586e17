/* What the tests of rails and of ofi share: work whose every bit is checked at little cost, and a
 * view of what each rail carries. The link is that of TEST_NETWORK. */
#ifndef API_RAILS_H
#define API_RAILS_H

#include <inttypes.h>

#include "api/recovery.h"
#include "support/dice.h"

#define TWO_RAILS job_network_with("1+1 rails=2")

enum { WORDS = 1 << 18, WORK_BYTES = WORDS * sizeof(uint64_t) };

/* Moves WORK_BYTES from rank 0 to rank 1, and maybe more. Each round has other contents. */
typedef void work_fn(struct rank *self, int round);

static inline uint64_t *make_words(int round, int rank)
{
    uint64_t *words = check_alloc(WORK_BYTES);
    for (size_t i = 0; i < WORDS; i++)
        words[i] = dice_mix((uint64_t)round * JOB_MAX_RANKS + (uint64_t)rank, i);
    return words;
}

/* These words must be the sum of those that the first so many ranks made. */
static inline void check_words(const uint64_t *words, size_t first, size_t end, int round,
                               int ranks)
{
    for (size_t i = first; i < end; i++) {
        uint64_t due = 0;
        for (int rank = 0; rank < ranks; rank++)
            due += dice_mix((uint64_t)round * JOB_MAX_RANKS + (uint64_t)rank, i);
        if (words[i] != due)
            FAIL("word %zu of round %d is %#" PRIx64 ", not %#" PRIx64, i, round, words[i], due);
    }
}

static inline void work_allreduce(struct rank *self, int round)
{
    uint64_t *words = make_words(round, self->rank);
    check_note("allreduce, round %d", round);
    CHECK_OK(covey_allreduce(self->comm, words, words, WORDS, COVEY_UINT64, COVEY_SUM, NULL));
    check_words(words, 0, WORDS, round, self->size);
    free(words);
}

/* The sender spoils its buffer at once, so a stripe that is sent again from there shows. */
static inline void work_message(struct rank *self, int round)
{
    uint64_t *words = make_words(round, self->rank);
    check_note("message, round %d", round);
    if (self->rank == 0) {
        CHECK_OK(covey_send(self->comm, words, WORDS, COVEY_UINT64, 1, round, NULL));
        explicit_bzero(words, WORK_BYTES);
    } else {
        CHECK_OK(covey_recv(self->comm, words, WORDS, COVEY_UINT64, 0, round, NULL));
        check_words(words, 0, WORDS, round, 1);
    }
    CHECK_OK(covey_barrier(self->comm, NULL));
    free(words);
}

/* A short put follows a long one onto its last word, and would pass it on another rail. */
static inline void put_and_amend(covey_window *window, uint64_t *words, size_t first, size_t end)
{
    uint64_t *last = &words[end - 1];
    *last = ~*last;
    CHECK_OK(covey_put(window, words + first, 8 * (end - first), 1, 8 * first, NULL));
    *last = ~*last;
    CHECK_OK(covey_put_signal(window, last, 8, 1, 8 * (end - 1), 0, NULL));
}

/* Pieces of 8 bytes to 1 MiB, each checked as soon as its signal has come. */
static inline void work_puts(struct rank *self, int round)
{
    uint64_t *words = make_words(round, self->rank), dice = (uint64_t)round, piece = 0;
    covey_window *window;
    void *part;
    check_note("puts, round %d", round);
    CHECK_OK(covey_window_alloc(self->comm, WORK_BYTES, &window));
    CHECK_OK(covey_window_pointer(window, self->rank, &part));
    for (size_t first = 0, end; first < WORDS; first = end, piece++) {
        end = first + 1 + (size_t)dice_roll(&dice, 1 << dice_roll(&dice, 18));
        end = end < WORDS ? end : WORDS;
        if (self->rank == 1) {
            CHECK_OK(covey_wait_signal(window, 0, COVEY_GT, piece, NULL));
            check_words(part, first, end, round, 1);
        } else if (piece % 2) {
            put_and_amend(window, words, first, end);
        } else {
            CHECK_OK(
                covey_put_signal(window, words + first, 8 * (end - first), 1, 8 * first, 0, NULL));
        }
    }
    CHECK_OK(covey_window_barrier(window, NULL));
    if (self->rank == 1) { /* nothing has landed late or twice */
        CHECK_OK(covey_wait_signal(window, 0, COVEY_EQ, piece, COVEY_OPTS(.timeout_ms = 5000)));
        check_words(part, 0, WORDS, round, 1);
    }
    CHECK_OK(covey_window_free(window));
    free(words);
}

static inline void work_all(struct rank *self, int round)
{
    work_allreduce(self, round);
    work_message(self, round);
    work_puts(self, round);
}

/* By this machine, so far. */
static inline uint64_t rail_bytes(int rail)
{
    char name[16];
    snprintf(name, sizeof name, "eth%d", rail);
    return network_bytes_sent(name);
}

/* All ranks call it, each on a machine of its own. */
static inline void shape_rails(struct rank *self, int rails, int megabits)
{
    for (int rail = 0; rail < rails; rail++)
        network_shape_rail(rail, megabits);
    job_meet(self);
}

#endif
