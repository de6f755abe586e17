/* A client for the TCPStore of torchrun's agent, as far as a covey_store needs it. A request is a
 * byte for its kind and then its operands; a string has its length in front, in 64 bits. Numbers
 * are in the machine's own order. Replies have no framing, so each is read by what was asked. */
#ifndef START_TORCH_H
#define START_TORCH_H

#include "member/patience.h"

#define TORCH_VALUE_MAX (4 * KIB)
#define TORCH_MAGIC UINT32_C(0x3C85F7CE) /* what a client says first */
#define TORCH_NONCE UINT32_C(0x00c0be11) /* any number: a ping gets it back */

enum torch_query {
    TORCH_VALIDATE = 0,
    TORCH_SET = 1,
    TORCH_GET = 3,
    TORCH_CHECK = 5,
    TORCH_WAIT = 6,
    TORCH_CANCEL_WAIT = 12,
    TORCH_PING = 13
};

struct torch_reply {
    size_t length; /* of the whole reply */
    bool ready;    /* the key exists: for a check, a wait or its cancelling */
    const unsigned char *value;
    size_t value_bytes;
};

/* Reads the reply to `query` from the start of `bytes`. COVEY_PENDING: it is not all there yet. */
covey_status torch_parse(enum torch_query query, const unsigned char *bytes, size_t count,
                         struct torch_reply *out);

struct torch {
    covey_store store; /* for one thread at a time; no operation outlasts the deadline by much */
    int socket;
    bool broken; /* requests and replies may be out of step */
    int64_t deadline;
    const char *address;
    size_t received;
    unsigned char in[sizeof(uint64_t) + TORCH_VALUE_MAX];
};

/* Keeps trying until the deadline. `address` must outlive the client. */
covey_status torch_open(struct torch *torch, const char *address, struct patience *patience);
void torch_close(struct torch *torch);

#endif
