#include "support/ledger.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "support/check.h"

#define ENTRIES (1 << 20)

static struct ledger {
    _Atomic long calls;
    struct entry {
        _Atomic uint64_t call, digest; /* 0 until they are known */
    } entries[ENTRIES];
} * ledger;

void ledger_open(void)
{
    if (!ledger)
        ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(ledger != MAP_FAILED);
}

/* Returns what the word held before. */
static uint64_t fill_if_empty(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t before = 0;
    atomic_compare_exchange_strong(word, &before, value);
    return before;
}

static struct entry *entry_of(uint64_t call)
{
    for (uint64_t at = call >> 1;; at++) {
        struct entry *entry = &ledger->entries[at % ENTRIES];
        uint64_t before = fill_if_empty(&entry->call, call);
        if (!before)
            CHECK(++ledger->calls < ENTRIES);
        if (!before || before == call)
            return entry;
    }
}

bool ledger_agrees(uint64_t call, uint64_t digest)
{
    uint64_t first = fill_if_empty(&entry_of(call | 1)->digest, digest | 1);
    return !first || first == (digest | 1);
}

long ledger_calls(void)
{
    return ledger ? ledger->calls : 0;
}
