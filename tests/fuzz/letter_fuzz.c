/* A council's letters: whatever is read as one is written back as the same, and a council that
 * hears it, whatever it says, stays within its memory. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "member/council/council.h"

#define RANKS 7

static struct acquaintance acquaintances[RANKS];
static int64_t ticks;

static int64_t tell_time(struct council *council)
{
    (void)council;
    return ++ticks;
}

static struct acquaintance *reach(struct council *council, int rank)
{
    assert(rank >= 0 && rank < RANKS && rank != council->rank);
    return &acquaintances[rank];
}

static int64_t patience(struct council *council, int rank)
{
    (void)rank;
    return council->patience;
}

static void check_copy(const struct letter *letter, int sender)
{
    struct buffer first = {0}, second = {0};
    struct letter copy;
    bool read =
        letter_write(letter, &first) &&
        letter_read(buffer_front(&first), buffer_length(&first), sender, RANKS, &copy) == COVEY_OK;
    assert(read && buffer_length(&first) <= letter_most_bytes(RANKS));
    bool written = letter_write(&copy, &second);
    assert(written && buffer_length(&first) == buffer_length(&second) &&
           memcmp(buffer_front(&first), buffer_front(&second), buffer_length(&first)) == 0);
    letter_free(&copy);
    buffer_free(&first);
    buffer_free(&second);
}

static void flood(struct council *council, const struct letter *letter)
{
    check_copy(letter, council->rank);
}

static void send_letter(struct council *council, int rank, const struct letter *letter)
{
    assert(rank >= 0 && rank < RANKS);
    flood(council, letter);
}

/* After the hearer's rank, each letter has its sender and its length in front. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct council_host host = {tell_time, reach, patience, send_letter, flood};
    struct council council;
    if (size == 0)
        return 0;
    memset(acquaintances, 0, sizeof acquaintances);
    ticks = 0;
    council_init(&council, &host, data[0] % RANKS, RANKS);
    council_cast(&council, &(struct vote){.motion = MOTION_AGREE}, 64);
    for (size_t used = 1, length; used + 2 <= size; used += 2 + length) {
        int sender = (council.rank + 1 + data[used] % (RANKS - 1)) % RANKS;
        struct letter letter;
        length = min_size(data[used + 1], size - used - 2);
        if (letter_read((const char *)data + used + 2, length, sender, RANKS, &letter) != COVEY_OK)
            continue;
        check_copy(&letter, sender);
        council_hear(&council, sender, &letter);
        letter_free(&letter);
    }
    council_free(&council);
    return 0;
}
