#include "plugin/traffic.h"

#include <stdlib.h>
#include <string.h>

#include "support/dice.h"

#define STEPS 8
#define BLANK 0xee

static size_t length_of(int message, size_t longest, uint64_t seed)
{
    uint64_t dice = dice_mix(seed, (uint64_t)message);
    return 1 + (size_t)dice_roll(&dice, (int)(longest >> 4 * dice_roll(&dice, 3)));
}

void traffic_run(const struct connection *connection, int messages, size_t longest, uint64_t seed)
{
    char *ring = check_alloc(STEPS * longest);
    void *memory = connection_register(connection, ring, STEPS * longest), *requests[STEPS] = {0};
    memset(ring, BLANK, STEPS * longest);
    for (int next = 0; next < messages + STEPS; next++) {
        char *buffer = ring + next % STEPS * longest;
        int last = next - STEPS, moved = 0;
        check_note("message %d", last);
        if (last >= 0) {
            NCCL(connection_await(connection, requests[next % STEPS], &moved));
            CHECK_EQUAL(moved, length_of(last, longest, seed));
            CHECK(pattern_holds(buffer, (size_t)moved, seed + (uint64_t)last));
            CHECK(all_bytes_are(buffer + moved, longest - (size_t)moved, BLANK));
            memset(buffer, BLANK, (size_t)moved);
        }
        if (next >= messages)
            continue;
        size_t bytes = connection->sends ? length_of(next, longest, seed) : longest;
        if (connection->sends)
            pattern_fill(buffer, bytes, seed + (uint64_t)next);
        NCCL(connection_post(connection, buffer, bytes, 0, memory, &requests[next % STEPS]));
    }
    NCCL(connection->net->calls.deregMr(connection->comm, memory));
    free(ring);
}
