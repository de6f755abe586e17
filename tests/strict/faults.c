#include "strict/faults.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "strict/rule.h"
#include "support/dice.h"

static _Atomic uint64_t endpoints, operations, registrations, pinned;

/* Relaxed, so that ThreadSanitizer does not take a counter for the client's own locking. */
static uint64_t count(_Atomic uint64_t *counter, uint64_t amount)
{
    return atomic_fetch_add_explicit(counter, amount, memory_order_relaxed) + amount;
}

static bool read_number(const char *text, uint64_t *value)
{
    char *end;
    *value = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0';
}

static bool read_flag(const char *word, const char *name, bool *flag)
{
    return strcmp(word, name) == 0 && (*flag = true);
}

static bool read_setting(const char *word, const char *prefix, uint64_t *value)
{
    return strncmp(word, prefix, strlen(prefix)) == 0 && read_number(word + strlen(prefix), value);
}

static bool read_fault(const char *word, struct faults *faults)
{
    return read_flag(word, "reorder", &faults->reorder) ||
           read_flag(word, "delay", &faults->delay) || read_flag(word, "again", &faults->again) ||
           read_flag(word, "none", &faults->none) || read_setting(word, "fail=", &faults->fail) ||
           read_setting(word, "late=", &faults->late) ||
           read_setting(word, "stuck=", &faults->stuck) ||
           read_setting(word, "register=", &faults->registrations) ||
           read_setting(word, "memlock=", &faults->memlock);
}

struct faults faults_read(void)
{
    struct faults faults = {
        .stuck = UINT64_MAX, .registrations = UINT64_MAX, .memlock = UINT64_MAX, .seed = 1};
    const char *seed = getenv("STRICT_SEED"), *list = getenv("STRICT_FAULTS");
    REQUIRE(!seed || read_number(seed, &faults.seed), "STRICT_SEED is '%s', not a number", seed);

    char *words = strdup(list ? list : ""), *rest;
    REQUIRE(words, "out of memory");
    for (char *word = strtok_r(words, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
        REQUIRE(read_fault(word, &faults),
                "STRICT_FAULTS has '%s'; it takes reorder, delay, again, fail=N, late=N, stuck=N, "
                "register=N, memlock=BYTES and none",
                word);
    free(words);
    return faults;
}

uint64_t faults_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * MILLISECOND + (uint64_t)now.tv_nsec;
}

uint64_t faults_dice(const struct faults *faults)
{
    return dice_mix(faults->seed, count(&endpoints, 1));
}

static bool one_in(uint64_t *dice, uint64_t chances)
{
    *dice = dice_mix(*dice, 0);
    return chances && *dice % chances == 0;
}

static uint64_t within(uint64_t *dice, int microseconds)
{
    return faults_now() + (uint64_t)dice_roll(dice, microseconds) * MICROSECOND;
}

/* Reordering holds for the time of a few sends, so that it slows a long test but little. */
uint64_t faults_hold_completion(const struct faults *faults, uint64_t *dice)
{
    if (faults->delay && one_in(dice, 16))
        return within(dice, 2000);
    return faults->reorder && one_in(dice, 3) ? within(dice, 150) : 0;
}

uint64_t faults_hold_operation(const struct faults *faults, uint64_t *dice)
{
    if (one_in(dice, faults->late))
        return 2000 * MILLISECOND + within(dice, 1000000);
    return faults_hold_completion(faults, dice);
}

bool faults_refuse(const struct faults *faults, uint64_t *dice)
{
    return faults->again && one_in(dice, 5);
}

enum fate faults_fate(const struct faults *faults, uint64_t *dice)
{
    if (!one_in(dice, faults->fail))
        return FATE_SOUND;
    return one_in(dice, 2) ? FATE_LOST : FATE_DELIVERED_YET_FAILED;
}

bool faults_stuck(const struct faults *faults)
{
    return faults->stuck != UINT64_MAX && count(&operations, 1) > faults->stuck;
}

static uint64_t whole_pages(const void *buffer, size_t size)
{
    size_t page = (size_t)getpagesize();
    return size ? ((uintptr_t)buffer % page + size + page - 1) / page * page : 0;
}

int faults_pin(const struct faults *faults, const void *buffer, size_t size)
{
    if (count(&registrations, 1) >= faults->registrations)
        return -FI_EFAULT;
    if (count(&pinned, whole_pages(buffer, size)) <= faults->memlock)
        return 0;
    faults_unpin(buffer, size);
    return -FI_ENOMEM;
}

void faults_unpin(const void *buffer, size_t size)
{
    count(&pinned, -whole_pages(buffer, size));
}
