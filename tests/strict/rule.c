#include "strict/rule.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

void violation(const char *format, ...)
{
    char line[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "strict fabric: %s\n", line);
    /* The PSM library, which libfabric may bring, turns the signal into a plain exit. */
    signal(SIGABRT, SIG_DFL);
    abort();
}

void not_emulated(void)
{
    violation("the client made a call that is not emulated; add it to tests/strict");
}

static bool is_mapped(const void *buffer, size_t size)
{
#ifdef __SANITIZE_ADDRESS__
    if (__asan_region_is_poisoned((void *)buffer, size))
        return false;
#endif
    size_t lead = (uintptr_t)buffer % (size_t)getpagesize();
    return msync((char *)buffer - lead, lead + size, MS_ASYNC) == 0 || errno != ENOMEM;
}

void require_mapped(const void *buffer, size_t size, const char *call, const char *when)
{
    REQUIRE(size == 0 || is_mapped(buffer, size),
            "the buffer of %s, %zu bytes at %p, is unmapped or freed %s", call, size, buffer, when);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    REQUIRE(memory, "out of memory");
    return memory;
}
