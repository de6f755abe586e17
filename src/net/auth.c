#include "net/auth.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>
#include <sys/random.h>

#include "base/error.h"
#include "net/forks.h"

covey_status auth_random(void *out, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = getrandom((char *)out + done, bytes - done, 0);
        if (got >= 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return error_system("cannot get random bytes");
    }
    return COVEY_OK;
}

#if OPENSSL_VERSION_NUMBER < 0x40000000L
static void await_hmac(void)
{
    forks_hold();
    forks_release();
}
#endif

/* The service thread still answers calls during exit(), so libcrypto should not clean up then. If
 * the program has set it up first, it will. It then waits for an HMAC that is under way, and this
 * gives false for any later one. */
static bool crypto_is_ready(void)
{
    if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL))
        return false;
#if OPENSSL_VERSION_NUMBER < 0x40000000L
    static bool registered;
    registered = registered || OPENSSL_atexit(await_hmac);
#endif
    return true;
}

static covey_status hmac(const void *key, size_t key_bytes, const void *data, size_t bytes,
                         unsigned char out[AUTH_BYTES])
{
    forks_hold(); /* or a child could inherit one of libcrypto's locks, taken */
    bool done = crypto_is_ready() &&
                HMAC(EVP_sha256(), key, (int)key_bytes, data, bytes, out, NULL) != NULL;
    forks_release();
    if (!done)
        return error_set(COVEY_ERR_SYSTEM,
                         "libcrypto cannot compute HMAC-SHA256; check OpenSSL's configuration");
    return COVEY_OK;
}

covey_status auth_derive_key(const char *secret, const char *place, unsigned char key[AUTH_BYTES])
{
    return hmac(secret, strlen(secret), place, strlen(place), key);
}

/* No transcript starts with a zero, so no proof is ever a key. */
covey_status auth_derive_subkey(const unsigned char parent[AUTH_BYTES], const void *use,
                                size_t bytes, unsigned char key[AUTH_BYTES])
{
    unsigned char root[AUTH_BYTES];
    TRY(hmac(parent, AUTH_BYTES, "", 1, root));
    return hmac(root, AUTH_BYTES, use, bytes, key);
}

covey_status auth_sign(const unsigned char key[AUTH_BYTES], enum auth_role role,
                       const struct auth_nonces *nonces, const void *words, size_t bytes,
                       unsigned char proof[AUTH_BYTES])
{
    struct transcript {
        unsigned char role;
        struct auth_nonces nonces;
        unsigned char words[AUTH_WORDS_MAX];
    } transcript = {.role = (unsigned char)role, .nonces = *nonces};
    assert(bytes <= sizeof transcript.words);
    memcpy(transcript.words, words, bytes);
    return hmac(key, AUTH_BYTES, &transcript, offsetof(struct transcript, words) + bytes, proof);
}

covey_status auth_check(const unsigned char key[AUTH_BYTES], enum auth_role role,
                        const struct auth_nonces *nonces, const void *words, size_t bytes,
                        const unsigned char proof[AUTH_BYTES])
{
    unsigned char expected[AUTH_BYTES];
    TRY(auth_sign(key, role, nonces, words, bytes, expected));
    return CRYPTO_memcmp(expected, proof, AUTH_BYTES) == 0 ? COVEY_OK : COVEY_ERR_MISMATCH;
}
