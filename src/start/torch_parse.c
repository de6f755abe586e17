#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "start/torch.h"

#define TLS_REQUIRED UINT32_C(0x7F4C5352) /* in place of a ping's echo */

enum { READY = 0, NOT_READY = 1 }; /* the second also says that a wait was cancelled */

static covey_status nonsense(void)
{
    return error_set(COVEY_ERR_MISMATCH, "its answer is not a TCPStore's");
}

static covey_status parse_echo(const unsigned char *bytes, size_t count, struct torch_reply *out)
{
    uint32_t echo;
    out->length = sizeof echo;
    if (count < sizeof echo)
        return COVEY_PENDING;
    memcpy(&echo, bytes, sizeof echo);
    if (echo == TLS_REQUIRED)
        return error_set(COVEY_ERR_UNSUPPORTED, "it wants TLS, which Covey does not speak");
    return echo == TORCH_NONCE ? COVEY_OK : nonsense();
}

static covey_status parse_value(const unsigned char *bytes, size_t count, struct torch_reply *out)
{
    uint64_t length;
    if (count < sizeof length)
        return COVEY_PENDING;
    memcpy(&length, bytes, sizeof length);
    if (length > TORCH_VALUE_MAX)
        return error_set(COVEY_ERR_MISMATCH,
                         "it announced a value of %" PRIu64 " bytes, and the limit is %zu", length,
                         TORCH_VALUE_MAX);
    out->value = bytes + sizeof length;
    out->value_bytes = length;
    out->length = sizeof length + length;
    return count < out->length ? COVEY_PENDING : COVEY_OK;
}

covey_status torch_parse(enum torch_query query, const unsigned char *bytes, size_t count,
                         struct torch_reply *out)
{
    *out = (struct torch_reply){.length = 1};
    if (query == TORCH_PING)
        return parse_echo(bytes, count, out);
    if (query == TORCH_GET)
        return parse_value(bytes, count, out);
    if (count == 0)
        return COVEY_PENDING;
    out->ready = bytes[0] == READY;
    if (!out->ready)
        return bytes[0] == NOT_READY && query != TORCH_WAIT ? COVEY_OK : nonsense();
    if (query != TORCH_CANCEL_WAIT)
        return COVEY_OK;
    /* The key came just before the cancelling, which is answered all the same. */
    out->length = 2;
    if (count < 2)
        return COVEY_PENDING;
    return bytes[1] == NOT_READY ? COVEY_OK : nonsense();
}
