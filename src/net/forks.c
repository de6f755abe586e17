#include "net/forks.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned generation; /* changes only while the process has one thread */
static bool *tracked;       /* by descriptor */
static size_t capacity;

void forks_hold(void)
{
    int code = errno;
    pthread_mutex_lock(&lock);
    errno = code;
}

void forks_release(void)
{
    int code = errno;
    pthread_mutex_unlock(&lock);
    errno = code;
}

static void enter_child(void)
{
    generation++;
    for (size_t fd = 0; fd < capacity; fd++)
        if (tracked[fd])
            forks_close((int)fd);
    forks_release();
}

/* Registered before any other handler of the library, so that fork() takes this lock last and a
 * layer above may call down with a lock of its own held. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(forks_hold, forks_release, enter_child);
}

unsigned forks_generation(void)
{
    return generation;
}

static bool make_room(size_t fd)
{
    size_t wanted = round_up(fd + 1, KIB);
    bool *larger = realloc(tracked, wanted);
    if (!larger)
        return false;
    memset(larger + capacity, 0, wanted - capacity);
    tracked = larger;
    capacity = wanted;
    return true;
}

/* A program that has closed its standard error still writes to it. */
static int avoid_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), code = errno;
    close(fd);
    errno = code;
    return moved;
}

int forks_track(int fd)
{
    fd = avoid_standard_streams(fd);
    if (fd < 0)
        return -1;
    if ((size_t)fd >= capacity && !make_room((size_t)fd)) {
        close(fd);
        errno = ENOMEM;
        return -1;
    }
    tracked[fd] = true;
    return fd;
}

void forks_close(int fd)
{
    int code = errno;
    tracked[fd] = false;
    close(fd);
    errno = code;
}
