/* Calls a gate, on the service thread. It tries the endpoint's addresses in turn, each with a short
 * head start over the next, and keeps the first at which the listener proves the key. So an address
 * that is dead, or that leads to somebody else, does not matter. */
#ifndef NET_DIAL_H
#define NET_DIAL_H

#include "net/handshake.h"
#include "net/interfaces.h"
#include "net/loop.h"

/* What became of an address, if no errno says it. */
enum {
    DIAL_UNTRIED = 0,
    DIAL_CONNECTING = -1,
    DIAL_OPENED = -2,
    DIAL_KNOCKED = -3,
    DIAL_PUT_OFF = -4, /* it will be tried again */
    DIAL_HUNG_UP = -5,
    DIAL_STRANGER = -6,
    DIAL_WRONG_KEY = -7,
    DIAL_OWN_ADDRESS = -8,
    DIAL_UNCHECKED = -9, /* libcrypto failed at the answer */
};

struct dial {
    /* The caller fills in this part. */
    struct endpoint endpoint;
    struct in6_addr from; /* zeroes leave it to the kernel */
    unsigned char key[AUTH_BYTES];
    struct hello hello;
    /* Called once, from the loop, with the connection or with -1. It may free the dial. */
    void (*done)(struct dial *dial, int socket);

    bool answered; /* and then, by this address, with this verdict: */
    struct in6_addr ip;
    struct verdict verdict;

    struct alarm next;
    unsigned put_offs, hang_ups;
    struct dial_attempt {
        struct source source;
        struct dial *dial;
        int state;
        struct handshake handshake;
    } attempts[ENDPOINT_IPS];
};

/* For a listener on another machine, `own` has the addresses not to try. Otherwise it is NULL. */
void dial_start(struct dial *dial, const struct interfaces *own);
/* `done` is not called after this. A dial that is done is accepted. */
void dial_cancel(struct dial *dial);

/* Whether some address ended in this state or errno. */
bool dial_met(const struct dial *dial, int state);
/* Whether this process lacked the means to call. If so, it sets the last error. */
bool dial_went_short(const struct dial *dial);

/* "tried 10.0.0.7:29500 (connection refused), [fd00::7]:29500 (no answer)" */
void dial_describe(struct text *text, const struct dial *dial);

#endif
