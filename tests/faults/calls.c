/* CMakeLists.txt reads the names in this file: the second argument of a macro that starts a line.
 */
#undef _FORTIFY_SOURCE
#include "faults/calls.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/futex.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/digest.h"
#include "faults/tally.h"
#include "faults/trap.h"
#include "net/auth.h"
#include "net/ip.h"
#include "support/check.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses) */
#define CALLER __builtin_return_address(0)
#define FAILS(name, code) trap_springs(#name, code, (uintptr_t)CALLER, 0)

#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

#define FAILING(type, name, failure, code, parameters, arguments)       \
    WRAP(type, name, parameters)                                        \
    {                                                                   \
        return FAILS(name, code) ? (failure) : __real_##name arguments; \
    }

#define TAKING(type, name, code, parameters, arguments)                  \
    WRAP(type, name, parameters)                                         \
    {                                                                    \
        type thing = FAILS(name, code) ? NULL : __real_##name arguments; \
        tally_take((uintptr_t)thing, CALLER);                            \
        return thing;                                                    \
    }

#define FREEING(type, name, parameter)  \
    WRAP(type, name, (parameter it))    \
    {                                   \
        tally_give_back((uintptr_t)it); \
        __real_##name(it);              \
    }

/* The optional argument of a call such as fcntl. It comes in a register, whatever its type is. */
#define READ_OPTIONAL(last, out)   \
    va_list rest;                  \
    va_start(rest, last);          \
    long out = va_arg(rest, long); \
    va_end(rest)

/* clang-format off */

/* ---- Memory ---- */

TAKING(void *, malloc, ENOMEM, (size_t a), (a))
TAKING(void *, calloc, ENOMEM, (size_t a, size_t b), (a, b))
TAKING(void *, aligned_alloc, ENOMEM, (size_t a, size_t b), (a, b))
TAKING(char *, strdup, ENOMEM, (const char *a), (a))
FREEING(void, free, void *)
FAILING(int, madvise, -1, EAGAIN, (void *a, size_t b, int c), (a, b, c))
FAILING(int, memfd_create, -1, EMFILE, (const char *a, unsigned b), (a, b))
FAILING(int, ftruncate, -1, ENOSPC, (int a, off_t b), (a, b))
FAILING(int, fallocate, -1, ENOSPC, (int a, int b, off_t c, off_t d), (a, b, c, d))

/* ---- Files ---- */

TAKING(FILE *, fopen, EMFILE, (const char *a, const char *b), (a, b))
TAKING(FILE *, open_memstream, ENOMEM, (char **a, size_t *b), (a, b))
FAILING(char *, fgets, NULL, EIO, (char *a, int b, FILE *c), (a, b, c))
FAILING(size_t, fread, 0, EIO, (void *a, size_t b, size_t c, FILE *d), (a, b, c, d))
FAILING(ssize_t, read, -1, EIO, (int a, void *b, size_t c), (a, b, c))
FAILING(ssize_t, write, -1, ENOSPC, (int a, const void *b, size_t c), (a, b, c))
FAILING(int, access, -1, ENOMEM, (const char *a, int b), (a, b))
FAILING(int, stat, -1, ENOMEM, (const char *a, void *b), (a, b))
FAILING(int, fstat, -1, ENOMEM, (int a, void *b), (a, b))
FAILING(int, fstatat, -1, ENOMEM, (int a, const char *b, void *c, int d), (a, b, c, d))
FAILING(int, mkdir, -1, ENOSPC, (const char *a, mode_t b), (a, b))
FAILING(int, renameat, -1, ENOSPC, (int a, const char *b, int c, const char *d), (a, b, c, d))
FAILING(int, unlinkat, -1, EIO, (int a, const char *b, int c), (a, b, c))
FAILING(char *, getcwd, NULL, ENOENT, (char *a, size_t b), (a, b))
FAILING(DIR *, opendir, NULL, EMFILE, (const char *a), (a))
FAILING(void *, readdir, NULL, EIO, (DIR *a), (a))

/* ---- Sockets ---- */

FAILING(int, socket, -1, EMFILE, (int a, int b, int c), (a, b, c))
FAILING(int, listen, -1, ENOMEM, (int a, int b), (a, b))
FAILING(int, connect, -1, ENOBUFS, (int a, const void *b, socklen_t c), (a, b, c))
FAILING(int, accept4, -1, EMFILE, (int a, void *b, socklen_t *c, int d), (a, b, c, d))
FAILING(int, getsockname, -1, ENOBUFS, (int a, void *b, socklen_t *c), (a, b, c))
FAILING(int, getpeername, -1, ENOBUFS, (int a, void *b, socklen_t *c), (a, b, c))
FAILING(int, getsockopt, -1, ENOMEM, (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e))
FAILING(int, setsockopt, -1, ENOPROTOOPT, (int a, int b, int c, const void *d, socklen_t e),
        (a, b, c, d, e))
FAILING(ssize_t, send, -1, ENOBUFS, (int a, const void *b, size_t c, int d), (a, b, c, d))
FAILING(ssize_t, sendmsg, -1, ENOBUFS, (int a, const void *b, int c), (a, b, c))
FAILING(ssize_t, sendto, -1, ENOBUFS,
        (int a, const void *b, size_t c, int d, const void *e, socklen_t f), (a, b, c, d, e, f))
FAILING(ssize_t, recv, -1, ENOMEM, (int a, void *b, size_t c, int d), (a, b, c, d))
FAILING(ssize_t, recvmsg, -1, ENOMEM, (int a, void *b, int c), (a, b, c))
FAILING(ssize_t, readv, -1, ENOMEM, (int a, const void *b, int c), (a, b, c))
FAILING(unsigned, if_nametoindex, 0, EMFILE, (const char *a), (a))
FREEING(void, freeifaddrs, struct ifaddrs *)
FREEING(void, freeaddrinfo, struct addrinfo *)

/* ---- Waiting ---- */

FAILING(int, epoll_create1, -1, EMFILE, (int a), (a))
FAILING(int, epoll_wait, -1, EINTR, (int a, void *b, int c, int d), (a, b, c, d))
FAILING(int, eventfd, -1, EMFILE, (unsigned a, int b), (a, b))
FAILING(int, ppoll, -1, EINTR, (void *a, nfds_t b, const void *c, const void *d), (a, b, c, d))
FAILING(int, nanosleep, -1, EINTR, (const void *a, void *b), (a, b))

/* ---- The process and the machine ---- */

FAILING(int, atexit, -1, ENOMEM, (void (*a)(void)), (a))
FAILING(int, pthread_atfork, ENOMEM, ENOMEM, (void (*a)(void), void (*b)(void), void (*c)(void)),
        (a, b, c))
FAILING(int, pthread_setname_np, EMFILE, EMFILE, (pthread_t a, const char *b), (a, b))
FAILING(int, sched_getaffinity, -1, EINVAL, (pid_t a, size_t b, void *c), (a, b, c))
FAILING(int, sched_setaffinity, -1, EPERM, (pid_t a, size_t b, const void *c), (a, b, c))
FAILING(int, gethostname, -1, EPERM, (char *a, size_t b), (a, b))
FAILING(int, getrlimit, -1, EPERM, (int a, void *b), (a, b))
FAILING(int, sysinfo, -1, EPERM, (void *a), (a))
FAILING(ssize_t, getrandom, -1, ENOSYS, (void *a, size_t b, unsigned c), (a, b, c))

/* ---- libcrypto ---- */

FAILING(int, OPENSSL_init_crypto, 0, 0, (uint64_t a, const void *b), (a, b))
FAILING(int, OPENSSL_atexit, 0, 0, (void (*a)(void)), (a))
FAILING(void *, HMAC, NULL, 0,
        (const void *a, const void *b, int c, const void *d, size_t e, void *f, unsigned *g),
        (a, b, c, d, e, f, g))

/* clang-format on */

/* A path in libcrypto is a line of its source, whoever has called. */
static bool crypto_fails(const char *file, int line)
{
    uint64_t place = digest_add(DIGEST_EMPTY + (uint64_t)line, file, strlen(file));
    return trap_springs("CRYPTO_malloc", 0, place, place);
}

void *__real_realloc(void *old, size_t bytes);

static void *crypto_realloc(void *old, size_t bytes, const char *file, int line)
{
    return crypto_fails(file, line) ? NULL : __real_realloc(old, bytes);
}

static void *crypto_malloc(size_t bytes, const char *file, int line)
{
    return crypto_realloc(NULL, bytes, file, line);
}

static void crypto_free(void *block, const char *file UNUSED, int line UNUSED)
{
    __real_free(block);
}

void calls_prepare(void)
{
    unsigned char key[AUTH_BYTES];
    CHECK(CRYPTO_set_mem_functions(crypto_malloc, crypto_realloc, crypto_free));
    CHECK_OK(auth_derive_key("a secret", "a place", key));
}

/* ---- Those that need more than a line ---- */

WRAP(void *, realloc, (void *old, size_t bytes))
{
    uintptr_t before = (uintptr_t)old;
    void *block = FAILS(realloc, ENOMEM) ? NULL : __real_realloc(old, bytes);
    tally_give_back(block ? before : 0);
    tally_take((uintptr_t)block, CALLER);
    return block;
}

WRAP(void *, mmap, (void *at, size_t bytes, int protection, int flags, int fd, off_t offset))
{
    if (FAILS(mmap, ENOMEM))
        return MAP_FAILED;
    void *base = __real_mmap(at, bytes, protection, flags, fd, offset);
    tally_take(base == MAP_FAILED || flags & MAP_FIXED ? 0 : (uintptr_t)base, CALLER);
    return base;
}

WRAP(int, munmap, (void *base, size_t bytes))
{
    tally_give_back((uintptr_t)base);
    return __real_munmap(base, bytes);
}

WRAP(int, fclose, (FILE * file))
{
    tally_give_back((uintptr_t)file);
    return __real_fclose(file);
}

WRAP(int, pthread_create, (pthread_t * out, const void *how, void *(*body)(void *), void *argument))
{
    int code =
        FAILS(pthread_create, EAGAIN) ? EAGAIN : __real_pthread_create(out, how, body, argument);
    tally_take(code ? 0 : *out, CALLER);
    return code;
}

WRAP(int, pthread_join, (pthread_t thread, void **result))
{
    tally_give_back(thread);
    return __real_pthread_join(thread, result);
}

WRAP(int, pthread_detach, (pthread_t thread))
{
    tally_give_back(thread);
    return __real_pthread_detach(thread);
}

WRAP(int, getifaddrs, (struct ifaddrs * *out))
{
    int result = FAILS(getifaddrs, ENOMEM) ? -1 : __real_getifaddrs(out);
    tally_take(result ? 0 : (uintptr_t)*out, CALLER);
    return result;
}

WRAP(int, getaddrinfo, (const char *host, const char *port, const void *hints, void **out))
{
    int code = FAILS(getaddrinfo, ENOMEM) ? EAI_SYSTEM : __real_getaddrinfo(host, port, hints, out);
    tally_take(code ? 0 : (uintptr_t)*out, CALLER);
    return code;
}

/* It fails in earnest, so that dlerror has something to say. */
WRAP(void *, dlopen, (const char *name, int flags))
{
    return __real_dlopen(FAILS(dlopen, ENOENT) ? "/nonexistent/library.so" : name, flags);
}

static bool stays_at_home;

void calls_keep_at_home(void)
{
    stays_at_home = true;
}

WRAP(int, bind, (int socket, const struct sockaddr *address, socklen_t bytes))
{
    struct in6_addr ip;
    CHECK(!stays_at_home || !ip_from_socket_address(address, &ip) || ip_is_loopback(&ip));
    return FAILS(bind, ENOMEM) ? -1 : __real_bind(socket, address, bytes);
}

/* Only a new entry takes memory. */
WRAP(int, epoll_ctl, (int poller, int verb, int fd, void *event))
{
    return verb == EPOLL_CTL_ADD && FAILS(epoll_ctl, ENOSPC)
               ? -1
               : __real_epoll_ctl(poller, verb, fd, event);
}

WRAP(int, open, (const char *path, int flags, ...))
{
    READ_OPTIONAL(flags, mode);
    return FAILS(open, EMFILE) ? -1 : __real_open(path, flags, mode);
}

WRAP(int, openat, (int folder, const char *path, int flags, ...))
{
    READ_OPTIONAL(flags, mode);
    return FAILS(openat, EMFILE) ? -1 : __real_openat(folder, path, flags, mode);
}

WRAP(int, fcntl, (int fd, int verb, ...))
{
    READ_OPTIONAL(verb, argument);
    int code = verb == F_DUPFD_CLOEXEC ? EMFILE : verb == F_ADD_SEALS ? EPERM : ENOLCK;
    return FAILS(fcntl, code) ? -1 : __real_fcntl(fd, verb, argument);
}

WRAP(int, ioctl, (int fd, unsigned long verb, ...))
{
    READ_OPTIONAL(verb, argument);
    return FAILS(ioctl, EOPNOTSUPP) ? -1 : __real_ioctl(fd, verb, argument);
}

/* The library makes only futex calls in this way, and a wake cannot fail. */
WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
    bool wakes = number == SYS_futex && (int)b == FUTEX_WAKE;
    return !wakes && FAILS(syscall, number == SYS_futex ? EINTR : ENOSYS)
               ? -1
               : __real_syscall(number, a, b, c, d, e, f);
}

/* With a folder for dumps, a process keeps a portrait of each rank that is gone, on purpose. How
 * many blocks that takes depends on how far the rank got. */
WRAP(covey_status, dump_member_copy, (const void *member, void *out))
{
    tally_overlook(true);
    covey_status status = __real_dump_member_copy(member, out);
    tally_overlook(false);
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
