/* How ranks that all share memory reach a decree. Each lays its vote at its place. Whoever sees the
 * last one missing writes a decree, and the first to swap it into one word has decided the round.
 * So a rank may die or freeze between any two instructions, and nobody leads.
 *
 * The calls are those of a council, and mean the same. One thread at a time makes them. */
#ifndef MEMBER_COUNCIL_TABLE_H
#define MEMBER_COUNCIL_TABLE_H

#include "member/council/council.h"

struct member;

/* One rank's own state. It starts as zeroes. */
struct table {
    uint64_t decided;    /* rounds */
    struct roll *decree; /* of the last one */
    bool out;
    bool cast;
    uint64_t denial; /* the last that it has seen */
    int blocker, missed;
};

/* Of shared memory, aligned to CACHE_PAIR. Only what a round needs is ever touched. */
size_t table_bytes(int size);

void table_exclude(struct member *member, const struct rankset *ranks);
void table_cast(struct member *member, const struct vote *vote);
/* Unless the round is decided, the vote is in no decree. The next table_take tells which, if it has
 * the memory. */
void table_withdraw(struct member *member);
void table_object(struct member *member);
bool table_is_opposed(const struct member *member);

/* Decides the round if it can. It finds dead and silent ranks only with a `patience` above 0, which
 * costs system calls. */
enum upshot table_take(struct member *member, int64_t patience);

#endif
