/* A rank that was left behind in a partition would find the ports of the others closed once they
 * have destroyed the communicator, take them for dead, and go on alone. So a successor keeps its
 * forebears' ports open, and never answers there: to such a rank, the others stay silent. */
#ifndef MEMBER_EPITAPH_H
#define MEMBER_EPITAPH_H

#include "base/common.h"

#define EPITAPHS_MAX 32 /* beyond that, the oldest goes */

struct member;

/* Starts as zeroes. */
struct epitaphs {
    int count;
    int sockets[EPITAPHS_MAX]; /* oldest first */
};

/* Gives the child those of its parent, and with `of_parent` the parent's own port as well. */
void epitaphs_inherit(struct member *child, const struct member *parent, bool of_parent);
/* Not in a forked child, which has none of the sockets. */
void epitaphs_close(struct epitaphs *epitaphs);

#endif
