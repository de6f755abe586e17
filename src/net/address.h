/* Addresses as people type them: `node7:29500`, ` 127.0.0.1 : 80 `, `[::1]:80`, `tcp://host:80/`.
 */
#ifndef NET_ADDRESS_H
#define NET_ADDRESS_H

#include "base/common.h"

struct address {
    char host[256]; /* without brackets */
    uint16_t port;
};

covey_status address_parse(const char *typed, struct address *out);

/* COVEY_ERR_UNSUPPORTED unless the host is this machine. It may ask the resolver about a name, but
 * sends nothing to the host. */
covey_status address_require_local(const struct address *address);

#endif
