/* A sign is an abstract Unix socket that tells a number to whoever calls. Only one of a name can be
 * up on a machine, and only that machine's processes can read it. */
#ifndef NET_SIGN_H
#define NET_SIGN_H

#include "net/loop.h"

struct sign {
    struct source source; /* its `fd` is -1 while the sign is down */
    int32_t number;
    struct alarm rested;
};

/* With the loop's lock. False and errno, which is EADDRINUSE if one of that name is up. */
bool sign_put_up(struct sign *sign, const char *name, int32_t number);
/* With the loop's lock. A sign that is down is accepted. */
void sign_take_down(struct sign *sign);

/* Whether anything listens under this name. */
bool sign_is_up(const char *name);

/* Without the loop's lock. False if the sign is down. Its owner may be frozen, so `waits_on` is
 * asked again and again whether to go on. */
bool sign_read(const char *name, bool (*waits_on)(void *), void *argument, int32_t *out);

#endif
