/* Addresses, interfaces and ports as they may be typed, and ids as they may be passed on. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "member/venue.h"
#include "net/interfaces.h"
#include "net/tcp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *typed = strndup((const char *)data, size);
    struct address address;
    struct port_range range;
    if (!typed)
        return 0;
    if (address_parse(typed, &address) == COVEY_OK)
        assert(address.port > 0 && address.host[0]);
    if (port_range_parse("COVEY_PORTS", typed, &range) == COVEY_OK)
        assert(range.first <= range.last);
    interfaces_allow(typed, "eth0");
    free(typed);

    covey_id id = {"covey\1"};
    struct venue venue;
    size_t start = strlen((const char *)id.bytes);
    memcpy(id.bytes + start, data, min_size(size, sizeof id - start));
    if (venue_from_id(&id, NULL, &venue) == COVEY_OK)
        assert(venue.endpoint.count <= ENDPOINT_IPS);
    return 0;
}
