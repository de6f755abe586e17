/* For a rank that is to run short of descriptors. */
#ifndef API_DESCRIPTORS_H
#define API_DESCRIPTORS_H

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/check.h"

static inline void limit_descriptors(rlim_t most)
{
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    if (limit.rlim_max < most)
        check_skip("this process may not have %d descriptors", (int)most);
    limit.rlim_cur = most;
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* Leaves room for `spare` more. */
static inline void use_up_descriptors(int spare)
{
    enum { LIMIT = 100 };
    limit_descriptors(LIMIT);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    for (int fd = LIMIT - spare; fd < LIMIT; fd++)
        close(fd);
}

#endif
