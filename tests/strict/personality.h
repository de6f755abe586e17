/* What each emulated provider offers and demands, as data. */
#ifndef STRICT_PERSONALITY_H
#define STRICT_PERSONALITY_H

#include "base/common.h"

#define MAX_DEPTH 4096

struct personality {
    const char *word; /* in STRICT_FABRIC */
    const char *provider, *fabric;
    uint32_t address_format;
    size_t name_size;
    uint64_t caps, order;
    uint64_t mode, mode_if_offered;
    int mr_mode, mr_mode_if_offered;
    size_t key_size, cq_data_size;
    size_t max_send, max_write; /* the second is that of reads too */
    int tag_bits;
    size_t tx_depth, rx_depth; /* unless the hints ask for more */
    int error;                 /* of an operation that fails */
    bool wait_descriptor;
    bool cancels;
    bool acknowledged;            /* an operation completes only once its target makes progress */
    bool target_knows_initiator;  /* of a read or write, from its address vector */
    const char *writedata_switch; /* a variable without which there is no fi_writedata */
    bool hides_switch;            /* fi_getinfo promises CQ data all the same */
};

/* The one that STRICT_FABRIC names. */
const struct personality *personality_chosen(void);

bool personality_has_writedata(const struct personality *is);

#endif
