/* What a stranger may send in place of any packet of a handshake, in pieces of any size. */
#include <string.h>

#include "fuzz.h"
#include "net/handshake.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const unsigned char key[AUTH_BYTES] = {1};
    if (size < 2)
        return 0;
    struct handshake handshake = {.key = key};
    enum auth_role role = AUTH_OPENING + data[0] % 4;
    size_t piece = data[1] + 1U;
    enum hearing hearing = HEARD_PART;
    for (size_t used = 2, bytes; hearing == HEARD_PART && used < size; used += bytes) {
        bytes = min_size(min_size(piece, size - used), sizeof handshake.heard - handshake.n_heard);
        assert(bytes > 0);
        memcpy((char *)&handshake.heard + handshake.n_heard, data + used, bytes);
        hearing = handshake_hear(&handshake, role, bytes);
    }
    assert(hearing != HEARD_PROOF);
    return 0;
}
