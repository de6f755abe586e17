#include "trace/history.h"

bool history_find(const struct history *history, uint64_t sequence, struct signature *out)
{
    const struct history_entry *entry = &history->entries[sequence % HISTORY_LENGTH];
    uint64_t words[3];
    for (size_t i = 0; i < LENGTH(words); i++)
        words[i] = atomic_load_explicit(&entry->words[i], memory_order_acquire);
    if (sequence == 0 || words[0] != sequence || atomic_load(&entry->words[0]) != sequence)
        return false;
    memcpy(out, words, sizeof *out);
    return true;
}
