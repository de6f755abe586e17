/* Mutual challenge and response on a shared key, with no I/O of its own. Each side contributes a
 * fresh nonce, and signs what it says with HMAC-SHA256 over both nonces and its role. So a proof
 * cannot be replayed on another connection, reflected to its sender, or moved to other words. */
#ifndef NET_AUTH_H
#define NET_AUTH_H

#include "base/common.h"

#define AUTH_BYTES 32       /* of a key, a nonce and a proof */
#define AUTH_WORDS_MAX 1024 /* the most bytes that one proof covers */

/* The two sides within a machine, and the four packets of handshake.h. */
enum auth_role {
    AUTH_LISTENER = 1,
    AUTH_CALLER,
    AUTH_OPENING,
    AUTH_CHALLENGE,
    AUTH_KNOCK,
    AUTH_ANSWER
};

struct auth_nonces {
    unsigned char listener[AUTH_BYTES], caller[AUTH_BYTES];
};

/* Bytes that nobody can guess, also in a forked child. */
covey_status auth_random(void *out, size_t bytes);

/* The key is good for one `place`, so a listener elsewhere cannot relay a caller's proof to it. */
covey_status auth_derive_key(const char *secret, const char *place, unsigned char key[AUTH_BYTES]);
/* A key for one `use` of a `parent` key, from which the parent cannot be told. */
covey_status auth_derive_subkey(const unsigned char parent[AUTH_BYTES], const void *use,
                                size_t bytes, unsigned char key[AUTH_BYTES]);

covey_status auth_sign(const unsigned char key[AUTH_BYTES], enum auth_role role,
                       const struct auth_nonces *nonces, const void *words, size_t bytes,
                       unsigned char proof[AUTH_BYTES]);

/* A wrong proof gives COVEY_ERR_MISMATCH and no sentence, in a time that does not depend on where
 * it is wrong. Any other error is this process's own, and says nothing of the proof. */
covey_status auth_check(const unsigned char key[AUTH_BYTES], enum auth_role role,
                        const struct auth_nonces *nonces, const void *words, size_t bytes,
                        const unsigned char proof[AUTH_BYTES]);

#endif
