#include "net/memfile.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "net/forks.h"

/* The seals keep any rank from making another's accesses fault. */
covey_status memfile_make(size_t bytes, int *fd)
{
    struct rlimit limit; /* to pass it would raise SIGXFSZ */
    *fd = -1;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return error_set(COVEY_ERR_SYSTEM,
                         "%zu bytes of shared memory are more than this process's limit on the "
                         "size of a file (raise it with `ulimit -f`)",
                         bytes);
    *fd = forks_track(memfd_create("covey", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (*fd < 0 || ftruncate(*fd, (off_t)bytes) != 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return error_system("cannot make %zu bytes of shared memory", bytes);
    return COVEY_OK;
}

covey_status memfile_map(int fd, size_t bytes, void **out)
{
    void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return error_system("cannot map %zu bytes of shared memory", bytes);
    if (madvise(base, bytes, MADV_DONTFORK) != 0) {
        covey_status status = error_system("cannot keep shared memory from forked children");
        munmap(base, bytes);
        return status;
    }
    *out = base;
    return COVEY_OK;
}
