/* libfabric's few functions. All its other calls are inline, and go through an object's table. */
#ifndef RAIL_OFI_LIBRARY_H
#define RAIL_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "base/common.h"

/* The newest interface that is asked for, whatever the headers know. Since the oldest, two of the
 * structs that callers allocate have grown, so those are given room. */
#define LIBFABRIC_WITH_DMABUF FI_VERSION(1, 20)
#define WITH_ROOM(type)               \
    union {                           \
        char room[sizeof(type) + 64]; \
        type it;                      \
    }

#define LIBFABRIC_CALLS(X) X(version) X(getinfo) X(dupinfo) X(freeinfo) X(fabric) X(strerror)

extern struct libfabric {
#define LIBFABRIC_FIELD(name) __typeof__(fi_##name) *name;
    LIBFABRIC_CALLS(LIBFABRIC_FIELD)
#undef LIBFABRIC_FIELD
    uint32_t api; /* the version to ask for */
} libfabric;

/* Once for the process, and for good. Thread-safe. */
covey_status libfabric_load(void);

/* Turns the result of a call into a status. */
covey_status libfabric_check(const char *call, ptrdiff_t result);

#endif
