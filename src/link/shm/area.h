/* How one rank's part of the shared segment is laid out. All of it starts as zeroes, and the owner
 * is the first to write each page, which puts the page on the owner's NUMA node. */
#ifndef LINK_SHM_AREA_H
#define LINK_SHM_AREA_H

#include "trace/signature.h"

#define LINK_INLINE_BYTES 96
#define LINK_PAIR_CELLS 16
#define LINK_FANOUT_CELLS 128 /* deep, since renewing its credit reads a line of every rank */

#define LINK_POOL_BYTES (2 * MIB)
#define LINK_SLOT_OVERHEAD (2 * (size_t)CACHE_LINE) /* a loan's word, and rounding */

#define LINK_EAGER_PARCELS 64
#define LINK_EAGER_BYTES (8 * KIB)
#define LINK_ROOMY_PARCELS 8
#define LINK_ROOMY_BYTES (256 * KIB)
#define LINK_BULK_PARCELS 16
#define LINK_BULK_BYTES (32 * KIB)
#define LINK_PARCELS_BYTES(kind) (LINK_##kind##_PARCELS * (CACHE_PAIR + LINK_##kind##_BYTES))

/* The notice, the signature and the first 32 bytes of payload share one cache line. */
struct link_cell {
    alignas(CACHE_PAIR) _Atomic uint32_t stamp; /* the low bits of the message's number, from 1 */
    uint32_t place; /* where the data lies, in lines from the first area; 0 if in `payload` */
    struct signature signature;
    char payload[LINK_INLINE_BYTES];
};

enum link_channel { CHANNEL_DIRECT, CHANNEL_FANOUT, CHANNEL_MESSAGE, CHANNEL_KINDS };

/* Offsets within an area. */
struct area_map {
    size_t counts[CHANNEL_KINDS]; /* what the owner has released, by sender */
    size_t cells[CHANNEL_KINDS];  /* what the owner sends: one fan-out ring, else a ring per rank */
    size_t kept, invitations;     /* see link_peer */
    size_t pool, parcels, end;
};

struct area_map area_map(int ranks);

static inline size_t link_area_bytes(int ranks)
{
    return area_map(ranks).end;
}

/* The line in front of a loan's data holds a word that is 1 until the loan is returned. */
static inline _Atomic uint32_t *area_loan_word(char *data)
{
    return (_Atomic uint32_t *)(void *)(data - CACHE_LINE);
}

/* The line before that tells how many bytes of a roomy parcel are there. */
static inline _Atomic uint32_t *area_filled_word(char *data)
{
    return (_Atomic uint32_t *)(void *)(data - CACHE_PAIR);
}

#endif
