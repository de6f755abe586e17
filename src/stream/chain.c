#include "stream/chain.h"

#include "base/error.h"

covey_status chain_init(struct chain *chain)
{
    TRY(device_event_make(&chain->order));
    return device_event_make(&chain->captured);
}

void chain_free(struct chain *chain)
{
    device_event_destroy(chain->order);
    device_event_destroy(chain->captured);
    *chain = (struct chain){0};
}

covey_status chain_follow(const struct chain *chain, void *stream, uint64_t capture)
{
    if (capture && capture == chain->capture)
        return device_await(stream, chain->captured, false);
    return device_await(stream, chain->order, capture);
}

covey_status chain_extend(struct chain *chain, void *stream, uint64_t capture)
{
    TRY(device_record(stream, chain->order, capture));
    if (!capture)
        return COVEY_OK;
    chain->capture = capture;
    return device_record(stream, chain->captured, false);
}

bool chain_is_busy(const struct chain *chain)
{
    return device_event_test(chain->order) == COVEY_PENDING;
}

covey_status chain_streams(void *leader, void *follower)
{
    void *event = NULL;
    if (leader == follower)
        return COVEY_OK;
    TRY(device_event_make(&event));
    covey_status status = device_record(leader, event, false);
    if (status == COVEY_OK)
        status = device_await(follower, event, false);
    device_event_destroy(event);
    return status;
}
