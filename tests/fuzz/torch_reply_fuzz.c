/* Replies of torchrun's store. The first byte picks what was asked. */
#include "fuzz.h"
#include "start/torch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum torch_query queries[] = {TORCH_PING, TORCH_GET, TORCH_CHECK, TORCH_WAIT,
                                               TORCH_CANCEL_WAIT};
    if (size-- == 0)
        return 0;
    enum torch_query query = queries[*data++ % LENGTH(queries)];
    struct torch_reply reply, part;
    covey_status status = torch_parse(query, data, size, &reply);
    /* A client whose buffer is full must not be told to read on. */
    assert(status != COVEY_PENDING || size < sizeof((struct torch *)0)->in);
    if (status != COVEY_OK)
        return 0;
    assert(reply.length <= size && reply.value_bytes <= TORCH_VALUE_MAX);
    assert(!reply.value || reply.value + reply.value_bytes == data + reply.length);
    assert(torch_parse(query, data, reply.length - 1, &part) == COVEY_PENDING);
    return 0;
}
