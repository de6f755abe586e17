/* Adding to a word of a depot. Not every NIC has atomics, and a call to a GPU's driver may wait for
 * the very kernel that polls the word. So on a GPU a fetcher reads it to the host, and the sum
 * back. */
#include <sched.h>

#include "base/error.h"
#include "rail/braid.h"
#include "rail/pages.h"

#define WORD sizeof(uint64_t)
#define SCRATCH_BYTES (4 * KIB)

/* The same word may be in depots of several rails. It comes before their locks. */
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

struct word {
    struct depot *depot;
    char *at;
};

/* With the rails' lock, of which it lets go meanwhile. After a failure nothing lands late. */
static bool copy_by_nic(struct rails *rails, int place, struct word to, struct word from)
{
    struct fetch fetch = {.to = to.at, .bytes = WORD};
    unsigned renewals = rails->buses[place].renewals;
    int64_t deadline = clock_now() + rails->patience / 2;
    if (!depot_port(to.depot, place, ROLE_FETCHER, &fetch.region))
        return false;
    while (fetch.state <= FETCH_POSTED && rails->buses[place].renewals == renewals) {
        if (clock_now() > deadline)
            rails_renew_fetcher(rails, place);
        else if (fetch.state == FETCH_DUE)
            rails_fetch_own(from.depot, from.at, place, &fetch);
        rails_leave(rails);
        rails_pump(rails);
        rails_enter(rails);
    }
    return fetch.state == FETCH_DONE;
}

/* By the first NIC that can. The next read may go by another, so a write is flushed. */
static bool copy_by_any(struct rails *rails, struct word to, struct word from)
{
    int place = 0;
    rails_enter(rails);
    while (place < rails->survey.ofi.count &&
           !copy_by_nic(rails, (rails->adder + place) % rails->survey.ofi.count, to, from))
        place++;
    bool is_copied = place < rails->survey.ofi.count;
    if (is_copied)
        rails->adder = (rails->adder + place) % rails->survey.ofi.count;
    if (is_copied && to.depot->memory.is_on_gpu)
        rails_note_landing(rails, rails->adder, to.depot, to.at);
    uint64_t landings = rails->landings;
    rails_leave(rails);
    while (is_copied && to.depot->memory.is_on_gpu && !rails_settle(rails, landings))
        sched_yield();
    return is_copied;
}

static covey_status add_on_gpu(struct depot *depot, size_t offset, uint64_t addend)
{
    struct rails *rails = depot->rails;
    struct depot *scratch = &rails->scratch;
    if (!scratch->rails) {
        char *page = pages_take(SCRATCH_BYTES);
        if (!page)
            return error_no_memory();
        rails_enter(rails);
        *scratch =
            (struct depot){.rails = rails, .memory = {page, SCRATCH_BYTES, .is_scratch = true}};
        rails_leave(rails);
    }
    struct word there = {depot, depot->memory.start + offset},
                here = {scratch, scratch->memory.start};
    uint64_t *sum = (void *)here.at;
    bool is_in_reach = !(depot->name & DEPOT_TAKES_NO_LOANS);
    if (!is_in_reach || !copy_by_any(rails, here, there))
        TRY(depot_read(depot, offset, sum, WORD));
    *sum += addend;
    return is_in_reach && copy_by_any(rails, there, here) ? COVEY_OK
                                                          : depot_write(depot, offset, sum, WORD);
}

covey_status depot_add(struct depot *depot, size_t offset, uint64_t addend)
{
    void *word = depot->memory.start + offset;
    if ((uintptr_t)word % WORD)
        return error_set(COVEY_ERR_ARGUMENT, "the address of a signal is no multiple of 8");
    if (!depot->memory.is_on_gpu) {
        __atomic_fetch_add((uint64_t *)word, addend, __ATOMIC_RELEASE);
        return COVEY_OK;
    }
    pthread_mutex_lock(&adding);
    covey_status status = add_on_gpu(depot, offset, addend);
    pthread_mutex_unlock(&adding);
    return status;
}
