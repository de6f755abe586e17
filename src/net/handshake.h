/* How a TCP connection begins, with no I/O of its own. Four packets of fixed sizes:
 *
 *     caller:   an opening, with its nonce
 *     listener: a challenge, with its own
 *     caller:   a knock, which says who calls and what for
 *     listener: an answer
 *
 * Each carries a proof of the key, and nothing else in it is looked at before that is checked. The
 * last three cover both nonces, so they cannot be replayed. An opening can, but earns only a
 * challenge; its use is that a listener tells ranks from strangers by the first packet. A wrong
 * one gets a challenge of zeroes, which gives away nothing about the key.
 *
 * Every version keeps the packets' sizes, and `version`, `rank` and `size` in their places. */
#ifndef NET_HANDSHAKE_H
#define NET_HANDSHAKE_H

#include <netinet/in.h>

#include "net/auth.h"

/* Covers all that travels over TCP. */
#define PROTOCOL_VERSION 3

struct hello {
    uint32_t version;
    int32_t rank, size;
    uint32_t purpose;
    int32_t pid, thread;
    unsigned char spare[40];
};

enum verdict_code { VERDICT_WELCOME, VERDICT_LATER, VERDICT_REFUSED };

struct verdict {
    uint32_t version, code;
    unsigned char token[AUTH_BYTES]; /* these two mean what the listener's purpose says */
    struct in6_addr ip;
    unsigned char spare[8];
};

/* Each of the four. */
struct greeting {
    char magic[8];
    unsigned char proof[AUTH_BYTES];
    union {
        unsigned char nonce[AUTH_BYTES];
        struct hello hello;
        struct verdict verdict;
        unsigned char bytes[64];
    };
};

/* One side's state. It starts with the key, and zeroes. */
struct handshake {
    const unsigned char *key;
    struct auth_nonces nonces;
    struct greeting heard;
    size_t n_heard; /* bytes of it so far */
};

enum hearing {
    HEARD_PART,
    HEARD_PROOF,
    HEARD_STRANGER,
    HEARD_WRONG_KEY,
    HEARD_UNCHECKED /* libcrypto has failed on this side */
};

/* Makes the packet of that role. `words` is a knock's hello or an answer's verdict. */
covey_status handshake_say(struct handshake *handshake, enum auth_role role, const void *words,
                           struct greeting *out);
/* What a listener says to a wrong opening. */
struct greeting handshake_refusal(void);

/* Judges `heard`, to which `bytes` have been added. After a proof, the next packet may follow. */
enum hearing handshake_hear(struct handshake *handshake, enum auth_role role, size_t bytes);

#endif
