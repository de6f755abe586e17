/* How `covey why` asks a running process. There are three ways in:
 *
 *   - its booth, an abstract socket that answers only the same user;
 *   - a gate at one of COVEY_WHY_PORTS, whose key comes from COVEY_SECRET;
 *   - the gate of any of its ranks' meshes, whose key is in that communicator's directory.
 *
 * The asker sends one question on a wire, and gets the answer in parts and then an end. */
#ifndef WITNESS_QUESTION_H
#define WITNESS_QUESTION_H

#include "base/error.h"
#include "net/auth.h"
#include "net/ip.h"
#include "trace/dump.h"

/* The user, the pid and the process's id follow, with dots between. */
#define BOOTH_NAME "covey.why."
#define BOOTH_PLACE "why" /* for auth_derive_key */

enum booth_frame {
    BOOTH_ASK_DUMP = 1,
    BOOTH_ASK_DIRECTORY, /* a struct directory, and then a struct listing for each rank */
    BOOTH_PART,
    BOOTH_END,
};

struct question {
    uint64_t comm;       /* of a directory */
    uint64_t most_calls; /* of each rank in a dump */
    unsigned char nonce[AUTH_BYTES];
};

struct directory {
    uint32_t size, has_mesh;
    unsigned char sealed_key[AUTH_BYTES]; /* the roster's */
};

struct listing {
    struct dump_peer peer;
    uint32_t is_near; /* on the machine of the process that answers */
    struct endpoint endpoint;
};

/* Seals or unseals it, with a pad that only those know who have the key of the way in. */
static inline covey_status directory_seal(struct directory *directory,
                                          const unsigned char key[AUTH_BYTES],
                                          const struct question *question)
{
    unsigned char pad[AUTH_BYTES];
    TRY(auth_derive_subkey(key, question, sizeof *question, pad));
    for (size_t i = 0; i < AUTH_BYTES; i++)
        directory->sealed_key[i] ^= pad[i];
    return COVEY_OK;
}

#endif
