/* What a listener hands to NCCL, which carries it to the caller. */
#ifndef PLUGIN_HANDLE_H
#define PLUGIN_HANDLE_H

#include "net/auth.h"
#include "net/ip.h"
#include "plugin/abi.h"

#define HANDLE_IPS 4
#define HANDLE_TOKEN_BYTES 16

struct handle {
    char magic[4];
    uint16_t version, port;
    uint64_t comm_id;
    uint64_t listener; /* its number at that port */
    int32_t pid;
    uint32_t ip_count;
    unsigned char token[HANDLE_TOKEN_BYTES];
    struct in6_addr ips[HANDLE_IPS];
    uint64_t digest; /* of all above */
    uint64_t call;   /* the caller's own: the number of its try that is under way, or 0 */
};

static_assert(sizeof(struct handle) == NCCL_HANDLE_BYTES, "it fills NCCL's");

/* `handle` has all but the magic, the version, the address and the digest. */
void handle_write(struct handle handle, const struct endpoint *endpoint, void *out);
/* Refuses what is no handle, or that of another communicator. */
covey_status handle_read(const void *bytes, uint64_t comm_id, struct handle *out);
void handle_note_call(void *bytes, uint64_t call);

struct endpoint handle_endpoint(const struct handle *handle);

/* What a caller must prove: that it has the handle, and COVEY_SECRET if that is set. */
covey_status handle_key(const unsigned char token[HANDLE_TOKEN_BYTES], const char *secret,
                        unsigned char key[AUTH_BYTES]);

#endif
