/* Where ranks meet, and what they must know. */
#ifndef MEMBER_VENUE_H
#define MEMBER_VENUE_H

#include "base/params.h"
#include "net/address.h"
#include "net/auth.h"

#define VENUE_NAME_MAX 64

struct venue {
    enum venue_kind {
        VENUE_LOCAL,   /* rank 0 listens under `name`, for this machine alone */
        VENUE_ADDRESS, /* rank 0 does that, or opens a desk at `address` */
        VENUE_DESK,    /* a desk is open at `endpoint` already */
    } kind;
    char name[VENUE_NAME_MAX];
    unsigned char key[AUTH_BYTES];
    struct address address;
    struct endpoint endpoint;
};

/* `address` is host:port. */
covey_status venue_from_address(const char *address, const char *secret, struct venue *out);

/* A local one, for each `use` of a key another. Its name does not give the key away. */
covey_status venue_from_key(const unsigned char key[AUTH_BYTES], int32_t use, struct venue *out);

/* Makes an id for one communicator, whose ranks meet in this process. `one_machine` says that all
 * of them are known to be on this machine. If `secret` is not blank, the id alone admits nobody. */
covey_status venue_offer(const struct params *params, bool one_machine, const char *secret,
                         covey_id *out);
/* Frees what this process holds for an id that will not be used after all. */
void venue_withdraw(const covey_id *id);
/* Likewise, but first it tells the ranks that wait there of the last error. */
void venue_fail(const covey_id *id, covey_status status);
covey_status venue_from_id(const covey_id *id, const char *secret, struct venue *out);

#endif
