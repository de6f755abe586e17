#include "net/handshake.h"

#include <string.h>

#include "base/error.h"

#define MAGIC \
    "\x89"    \
    "Covey\r\n"

static_assert(sizeof(struct greeting) == 104 && sizeof(struct hello) == 64 &&
                  sizeof(struct verdict) == 64,
              "every version keeps these sizes");

static bool brings_nonce(enum auth_role role)
{
    return role == AUTH_OPENING || role == AUTH_CHALLENGE;
}

static void keep_nonce(struct handshake *handshake, enum auth_role role,
                       const struct greeting *from)
{
    struct auth_nonces *nonces = &handshake->nonces;
    if (brings_nonce(role))
        memcpy(role == AUTH_OPENING ? nonces->caller : nonces->listener, from->nonce, AUTH_BYTES);
}

struct greeting handshake_refusal(void)
{
    struct greeting greeting = {.bytes = {0}};
    memcpy(greeting.magic, MAGIC, sizeof greeting.magic);
    return greeting;
}

covey_status handshake_say(struct handshake *handshake, enum auth_role role, const void *words,
                           struct greeting *out)
{
    *out = handshake_refusal();
    if (brings_nonce(role))
        TRY(auth_random(out->nonce, AUTH_BYTES));
    else
        memcpy(out->bytes, words, sizeof out->bytes);
    keep_nonce(handshake, role, out);
    return auth_sign(handshake->key, role, &handshake->nonces, out->bytes, sizeof out->bytes,
                     out->proof);
}

enum hearing handshake_hear(struct handshake *handshake, enum auth_role role, size_t bytes)
{
    const struct greeting *heard = &handshake->heard;
    handshake->n_heard += bytes;
    if (memcmp(heard->magic, MAGIC, min_size(handshake->n_heard, sizeof heard->magic)) != 0)
        return HEARD_STRANGER;
    if (handshake->n_heard < sizeof *heard)
        return HEARD_PART;
    handshake->n_heard = 0;
    keep_nonce(handshake, role, heard);
    covey_status status = auth_check(handshake->key, role, &handshake->nonces, heard->bytes,
                                     sizeof heard->bytes, heard->proof);
    if (status == COVEY_OK)
        return HEARD_PROOF;
    return status == COVEY_ERR_MISMATCH ? HEARD_WRONG_KEY : HEARD_UNCHECKED;
}
