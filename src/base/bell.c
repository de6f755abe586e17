#include "base/bell.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define SHORT_SLEEP MILLISECOND

/* futex_waitv, as Linux 5.16 defines it; older headers lack it. */
enum { WAITV_CALL = 449, WAITV_MOST = 128, WAITV_32_BITS = 2 };

struct waitv_entry {
    uint64_t value, address;
    uint32_t flags, reserved;
};

void bell_wake(struct bell *bell, uint32_t word)
{
    if (atomic_compare_exchange_strong(&bell->word, &word, word + 1))
        syscall(SYS_futex, &bell->word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

struct armed_bell bell_arm(struct bell *bell)
{
    uint32_t before = atomic_fetch_or(&bell->word, 1);
    return (struct armed_bell){bell, before | 1, !(before & 1)};
}

/* False where the kernel, or a sandbox, does not offer to wait for several words. */
static bool sleep_on_all(const struct armed_bell *bells, size_t count, int64_t nanoseconds)
{
    static _Atomic bool missing;
    if (count > WAITV_MOST || atomic_load_explicit(&missing, memory_order_relaxed))
        return false;
    struct waitv_entry entries[WAITV_MOST];
    for (size_t i = 0; i < count; i++)
        entries[i] =
            (struct waitv_entry){bells[i].word, (uintptr_t)&bells[i].bell->word, WAITV_32_BITS, 0};
    struct timespec until = clock_timespec(clock_after(clock_now(), nanoseconds));
    if (syscall(WAITV_CALL, entries, count, 0, &until, CLOCK_MONOTONIC) >= 0 ||
        (errno != ENOSYS && errno != EPERM))
        return true;
    atomic_store_explicit(&missing, true, memory_order_relaxed);
    return false;
}

void bell_sleep(const struct armed_bell *bells, size_t count, int64_t nanoseconds)
{
    int64_t brief = clock_earlier(nanoseconds, SHORT_SLEEP);
    for (size_t i = 0; i < count; i++)
        if (bells[i].fresh)
            nanoseconds = brief;
    if (count > 1 && sleep_on_all(bells, count, nanoseconds))
        return;
    /* With more bells than the first, the caller has to poll. */
    struct timespec timeout = clock_timespec(count > 1 ? brief : nanoseconds);
    syscall(SYS_futex, &bells[0].bell->word, FUTEX_WAIT, bells[0].word, &timeout, NULL, 0);
}
