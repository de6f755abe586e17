#include "plugin/handle.h"

#include <inttypes.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "net/handshake.h"

#define MAGIC "covy"

static uint64_t digest_of(const struct handle *handle)
{
    return digest_add(DIGEST_EMPTY, handle, offsetof(struct handle, digest));
}

void handle_write(struct handle handle, const struct endpoint *endpoint, void *out)
{
    memcpy(handle.magic, MAGIC, sizeof handle.magic);
    handle.version = PROTOCOL_VERSION;
    handle.port = endpoint->port;
    handle.ip_count = (uint32_t)min_size(endpoint->count, HANDLE_IPS);
    memcpy(handle.ips, endpoint->ips, handle.ip_count * sizeof *handle.ips);
    handle.digest = digest_of(&handle);
    memcpy(out, &handle, sizeof handle);
}

covey_status handle_read(const void *bytes, uint64_t comm_id, struct handle *out)
{
    if (!bytes)
        return error_set(COVEY_ERR_ARGUMENT, "the peer's handle is NULL");
    memcpy(out, bytes, sizeof *out);
    if (memcmp(out->magic, MAGIC, sizeof out->magic) != 0)
        return error_set(
            COVEY_ERR_ARGUMENT,
            "the peer's handle is not one of Covey's; set NCCL_NET=Covey on all ranks");
    if (out->version != PROTOCOL_VERSION)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the peer's plugin speaks version %u, and this one %d; install the same "
                         "on all machines",
                         out->version, PROTOCOL_VERSION);
    if (out->digest != digest_of(out) || out->ip_count > HANDLE_IPS)
        return error_set(COVEY_ERR_ARGUMENT, "the peer's handle is damaged");
    if (out->comm_id != comm_id)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the handle of pid %d is from another job: its communicator is %#" PRIx64
                         ", and this one %#" PRIx64,
                         out->pid, out->comm_id, comm_id);
    return COVEY_OK;
}

void handle_note_call(void *bytes, uint64_t call)
{
    memcpy((char *)bytes + offsetof(struct handle, call), &call, sizeof call);
}

struct endpoint handle_endpoint(const struct handle *handle)
{
    struct endpoint endpoint = {.port = handle->port};
    for (size_t i = 0; i < handle->ip_count; i++)
        endpoint_add(&endpoint, &handle->ips[i]);
    return endpoint;
}

covey_status handle_key(const unsigned char token[HANDLE_TOKEN_BYTES], const char *secret,
                        unsigned char key[AUTH_BYTES])
{
    unsigned char parent[AUTH_BYTES] = {0};
    memcpy(parent, token, HANDLE_TOKEN_BYTES);
    return auth_derive_subkey(parent, secret, strlen(secret), key);
}
