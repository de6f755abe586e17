/* The part of the PMIx standard's binary interface that Covey uses, which libpmix.so.2 has kept
 * since release 2. A test compares it with the library's own header. */
#ifndef START_PMIX_ABI_H
#define START_PMIX_ABI_H

#include "base/common.h"

#define PX_LIBRARY "libpmix.so.2"

#define PX_SUCCESS 0
#define PX_OPERATION_SUCCEEDED (-157) /* at once, so no callback follows */
#define PX_RANK_WILDCARD (UINT32_MAX - 1)
#define PX_GLOBAL 3

#define PX_BOOL 1
#define PX_UINT32 14
#define PX_BYTE_OBJECT 27

#define PX_JOB_SIZE "pmix.job.size"
#define PX_LOCAL_SIZE "pmix.local.size"
#define PX_COLLECT_DATA "pmix.collect"

struct px_proc {
    char nspace[256];
    uint32_t rank;
};

struct px_value {
    uint16_t type;
    union {
        bool flag;
        uint32_t uint32;
        struct {
            char *bytes;
            size_t size;
        } bo;
        void *widest[3];
    } data;
};

struct px_info {
    char key[512];
    uint32_t flags;
    struct px_value value;
};

typedef void px_done_fn(int status, void *context);
typedef void px_value_fn(int status, struct px_value *value, void *context);

/* X(name after PMIx_, result, parameters) */
#define PX_CALLS(X)                                                                               \
    X(Init, int, (struct px_proc *, struct px_info *, size_t))                                    \
    X(Finalize, int, (const struct px_info *, size_t))                                            \
    X(Put, int, (uint8_t, const char *, struct px_value *))                                       \
    X(Commit, int, (void))                                                                        \
    X(Fence_nb, int,                                                                              \
      (const struct px_proc *, size_t, const struct px_info *, size_t, px_done_fn *, void *))     \
    X(Get, int,                                                                                   \
      (const struct px_proc *, const char *, const struct px_info *, size_t, struct px_value **)) \
    X(Get_nb, int,                                                                                \
      (const struct px_proc *, const char *, const struct px_info *, size_t, px_value_fn *,       \
       void *))                                                                                   \
    X(Get_version, const char *, (void))                                                          \
    X(Error_string, const char *, (int))

#endif
