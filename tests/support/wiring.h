/* What network.c and cable.c share. Rail r is the bridge hub<r>, and the far end of machine m's
 * eth<r> is its port<m>_<r>. */
#ifndef SUPPORT_WIRING_H
#define SUPPORT_WIRING_H

#include <stdbool.h>

/* Runs `program -` on this machine, with these lines as its input. */
bool wiring_feed(const char *program, const char *lines);
/* The same beside the bridges. */
bool wiring_feed_hub(const char *program, const char *lines);

#endif
