#include "faults/tally.h"

#include <pthread.h>

#include "support/check.h"

#define MOST_THINGS 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_begun;
static _Thread_local bool is_overlooking;
static size_t n_things;
static struct {
    uintptr_t thing;
    void *site;
} things[MOST_THINGS];

void tally_begin(void)
{
    has_begun = true;
}

void tally_overlook(bool overlooks)
{
    is_overlooking = overlooks;
}

void tally_take(uintptr_t thing, void *site)
{
    if (!has_begun || is_overlooking || !thing)
        return;
    pthread_mutex_lock(&lock);
    CHECK(n_things < MOST_THINGS);
    things[n_things].thing = thing;
    things[n_things++].site = site;
    pthread_mutex_unlock(&lock);
}

/* Another thread may have got the same address by now, so the oldest entry goes. */
void tally_give_back(uintptr_t thing)
{
    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (at < n_things && things[at].thing != thing)
        at++;
    for (n_things -= at < n_things; at < n_things; at++)
        things[at] = things[at + 1];
    pthread_mutex_unlock(&lock);
}

static size_t place_of(const struct tally *tally, const void *site)
{
    size_t at = 0;
    while (at < tally->count && tally->takers[at].site != site)
        at++;
    return at;
}

static struct taker *taker_at(struct tally *tally, void *site)
{
    size_t at = place_of(tally, site);
    CHECK(at < MOST_TAKERS);
    if (at == tally->count)
        tally->takers[tally->count++] = (struct taker){site, 0};
    return &tally->takers[at];
}

void tally_read(struct tally *out)
{
    out->count = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < n_things; i++)
        taker_at(out, things[i].site)->holds++;
    pthread_mutex_unlock(&lock);
}

void tally_raise(struct tally *most, const struct tally *tally)
{
    for (const struct taker *each = tally->takers; each < tally->takers + tally->count; each++) {
        struct taker *taker = taker_at(most, each->site);
        if (taker->holds < each->holds)
            taker->holds = each->holds;
    }
}

void *tally_excess(const struct tally *tally, const struct tally *allowed)
{
    for (const struct taker *each = tally->takers; each < tally->takers + tally->count; each++) {
        size_t at = place_of(allowed, each->site);
        if (at == allowed->count || allowed->takers[at].holds < each->holds)
            return each->site;
    }
    return NULL;
}
