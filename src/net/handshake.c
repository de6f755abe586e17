#include "net/handshake.h"

#include <string.h>

#include "base/error.h"

#define MAGIC \
    "\x89"    \
    "Covey\r\n"

static_assert(sizeof(struct greeting) == 104 && sizeof(struct hello) == 64 &&
                  sizeof(struct verdict) == 64,
              "every version keeps these sizes");

/* The nonce that a packet of this role brings, or NULL. */
static unsigned char *nonce_of(struct handshake *handshake, enum auth_role role)
{
    if (role == AUTH_OPENING)
        return handshake->nonces.caller;
    return role == AUTH_CHALLENGE ? handshake->nonces.listener : NULL;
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
    unsigned char *nonce = nonce_of(handshake, role);
    *out = handshake_refusal();
    if (nonce) {
        TRY(auth_random(nonce, AUTH_BYTES));
        memcpy(out->nonce, nonce, AUTH_BYTES);
    } else {
        memcpy(out->bytes, words, sizeof out->bytes);
    }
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
    unsigned char *nonce = nonce_of(handshake, role);
    if (nonce)
        memcpy(nonce, heard->nonce, AUTH_BYTES);
    return auth_verify(handshake->key, role, &handshake->nonces, heard->bytes, sizeof heard->bytes,
                       heard->proof)
               ? HEARD_PROOF
               : HEARD_WRONG_KEY;
}
