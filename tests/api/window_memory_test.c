/* The pool, the mappings that are kept of peers' memory, and what windows leave behind. */
#include <sys/mman.h>

#include "api/descriptors.h"
#include "api/recovery.h"
#include "chaos/leftovers.h"
#include "support/window_rig.h"

enum { BYTES = 1 << 20 };

static char *borrow(size_t bytes)
{
    void *memory;
    CHECK_OK(covey_mem_alloc(COVEY_HOST, bytes, &memory));
    CHECK_EQUAL((uintptr_t)memory % 256, 0);
    return memory;
}

static void pool(UNUSED struct rank *self)
{
    struct holdings before = holdings_count();
    char *first = memset(borrow(BYTES), 1, BYTES), *second = borrow(BYTES), *empty = borrow(0);
    CHECK(first != second && empty);
    CHECK_OK(covey_mem_free(first));
    CHECK_STATUS(covey_mem_free(first), COVEY_ERR_ARGUMENT, "freed already");
    char *small = borrow(100), *large = borrow(BYTES + 1);
    CHECK(small != first && large != first && borrow(BYTES - 100) == first);
    CHECK_OK(covey_mem_trim());
    CHECK_EQUAL(first[BYTES - 1], 1);
    char *all[] = {first, second, empty, small, large, NULL};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        CHECK_OK(covey_mem_free(all[i]));
    CHECK_EQUAL(holdings_count().memfds, before.memfds + 5);
    CHECK_OK(covey_mem_trim());
    holdings_check(&before);
}

TEST(the_pool_reuses_what_fits_until_it_is_trimmed)
{
    JOB(1, pool, .bare = true);
}

static void bounded(UNUSED struct rank *self)
{
    enum { MANY = 200 };
    char *blocks[MANY];
    struct holdings before = holdings_count();
    for (int i = 0; i < MANY; i++)
        blocks[i] = borrow(8);
    for (int i = 0; i < MANY; i++)
        CHECK_OK(covey_mem_free(blocks[i]));
    CHECK(holdings_count().descriptors < before.descriptors + MANY / 2);
}

TEST(the_pool_is_bounded)
{
    JOB(1, bounded, .bare = true);
}

static void refusals(UNUSED struct rank *self)
{
    void *out = NULL;
    char *memory = borrow(BYTES);
    CHECK_STATUS(covey_mem_alloc(COVEY_HOST, 8, NULL), COVEY_ERR_ARGUMENT, "`out`");
    CHECK_STATUS(covey_mem_alloc(-5, 8, &out), COVEY_ERR_ARGUMENT, "device is -5");
    CHECK_STATUS(covey_mem_alloc(COVEY_HOST, SIZE_MAX, &out), COVEY_ERR_NO_MEMORY, "more memory");
    CHECK_STATUS(covey_mem_free(memory + 8), COVEY_ERR_ARGUMENT, "covey_mem_alloc");
    CHECK_STATUS(covey_mem_free(&out), COVEY_ERR_ARGUMENT, "covey_mem_alloc");
    CHECK(out == NULL);
    CHECK_OK(covey_mem_free(memory));
}

TEST(bad_requests_to_the_pool_are_refused)
{
    JOB(1, refusals, .bare = true);
}

static void past_the_end(struct rank *self)
{
    covey_window *window;
    char *memory = borrow(BYTES);
    CHECK_STATUS(covey_window_register(self->comm, memory + 8 * (size_t)self->rank, BYTES, &window),
                 COVEY_ERR_ARGUMENT, "rank 1", "covey_mem_alloc");
    RUN(self->comm, DO_BARRIER);
    CHECK_OK(covey_mem_free(memory));
}

TEST(a_window_that_runs_past_its_allocation_is_refused)
{
    JOB(2, past_the_end);
}

/* ---- Registration ---- */

/* Makes a window of `memory`, and checks that the peer's put lands there. It gives the address at
 * which this rank saw the peer's part, if any. */
static void *exchange(const struct rank *self, char *memory, uint64_t word)
{
    covey_window *window;
    void *theirs = NULL;
    CHECK_OK(covey_window_register(self->comm, memory, sizeof word, &window));
    covey_window_pointer(window, 1 - self->rank, &theirs);
    CHECK_OK(covey_put(window, &word, sizeof word, 1 - self->rank, 0, NULL));
    CHECK_OK(covey_window_barrier(window, NULL));
    CHECK(memcmp(memory, &word, sizeof word) == 0);
    CHECK_OK(covey_window_free(window));
    return theirs;
}

static void cached(struct rank *self)
{
    char *memory = borrow(BYTES), *theirs = exchange(self, memory, 1);
    int mappings = holdings_count().memfds;
    CHECK(theirs && exchange(self, memory + 4096, 2) == theirs + 4096);
    CHECK_OK(covey_mem_free(memory));
    CHECK(borrow(BYTES) == memory && exchange(self, memory, 3) == theirs);
    CHECK_EQUAL(holdings_count().memfds, mappings);
    CHECK_OK(covey_mem_trim());
    CHECK_EQUAL(holdings_count().memfds, mappings - 1);
    CHECK(exchange(self, memory, 4));
    CHECK_OK(covey_mem_free(memory));
}

TEST(a_peers_memory_is_mapped_once_until_a_trim)
{
    JOB(2, cached);
}

/* If its owner died, a mapping would keep the memory taken. */
static void too_large_to_cache(struct rank *self)
{
    char *memory = borrow(self->rank ? (256 << 20) + 1 : BYTES);
    int mappings = holdings_count().memfds;
    CHECK(exchange(self, memory, 1));
    CHECK_EQUAL(holdings_count().memfds, mappings + self->rank);
    CHECK_OK(covey_mem_free(memory));
}

TEST(the_cache_is_bounded)
{
    JOB(2, too_large_to_cache);
}

/* Ranks 2 and 3 leave with all of the proxy's parcels, while rank 0 makes no call. */
static void readers_leave(struct rank *self)
{
    enum { LEFT, READ };
    covey_window *window;
    covey_request *request;
    char *memory = memset(check_alloc(2 * (size_t)BYTES), 1 + self->rank, 2 * (size_t)BYTES);
    pid_t owner = pid_of(self, 0);
    CHECK_OK(covey_window_register(self->comm, memory, BYTES, &window));
    if (self->rank == 0)
        raise(SIGSTOP);
    if (self->rank >= 2) {
        await_freezing(owner);
        CHECK_OK(covey_get(window, memory + BYTES, BYTES, 0, 0, COVEY_OPTS(.request = &request)));
        job_leave(self);
        CHECK_STATUS(covey_wait(request), COVEY_ERR_STALE);
        job_post(self, LEFT);
    } else if (self->rank == 1) {
        job_await(self, LEFT, 2);
        thaw(owner);
        CHECK_OK(covey_get(window, memory + BYTES, BYTES, 0, 0, COVEY_OPTS(.timeout_ms = 20000)));
        CHECK_EQUAL(memory[2 * BYTES - 1], 1);
        job_post(self, READ);
    }
    job_await(self, READ, 1);
    CHECK_OK(covey_window_free(window));
    free(memory);
}

TEST(a_proxy_takes_back_the_parcels_of_readers_that_have_left)
{
    JOB(4, readers_leave);
}

/* Rank 0 never trims, so it keeps its mappings of all that rank 1 once had at that address. */
static void reused(struct rank *self)
{
    char *memory = borrow(BYTES);
    int reuses = 0;
    for (uint64_t turn = 1; turn <= 20; turn++) {
        char *old = memory;
        CHECK(exchange(self, memory, turn));
        if (self->rank == 0)
            continue;
        CHECK_OK(covey_mem_free(memory));
        CHECK_OK(covey_mem_trim());
        reuses += (memory = borrow(BYTES)) == old;
    }
    CHECK(self->rank == 0 || reuses > 0);
    CHECK_OK(covey_mem_free(memory));
    CHECK_OK(covey_mem_trim());
    CHECK(mmap(memory, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
          memory);
    CHECK(exchange(self, memory, 21) == NULL);
}

TEST(a_freed_and_reused_address_is_never_mistaken)
{
    JOB(2, reused);
}

/* Two communicators have windows on it, and it is freed before either. */
static void held(struct rank *self)
{
    covey_comm *other;
    covey_window *windows[2];
    char *memory = memset(borrow(BYTES), 0, BYTES), word[4];
    int peer = 1 - self->rank;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &other));
    CHECK_OK(covey_window_register(self->comm, memory, BYTES, &windows[0]));
    CHECK_OK(covey_window_register(other, memory + 8, 8, &windows[1]));
    CHECK_OK(covey_mem_free(memory));
    CHECK_OK(covey_put(windows[0], "one", 4, peer, 8, NULL));
    CHECK_OK(covey_window_barrier(windows[0], NULL));
    CHECK_OK(covey_window_free(windows[0]));
    CHECK_OK(covey_mem_trim());
    char *fresh = borrow(BYTES);
    CHECK(fresh != memory);
    CHECK_OK(covey_get(windows[1], word, 4, peer, 0, NULL));
    CHECK(strcmp(word, "one") == 0);
    CHECK_OK(covey_window_barrier(windows[1], NULL));
    CHECK_OK(covey_window_free(windows[1]));
    CHECK_OK(covey_mem_free(fresh));
    CHECK_OK(covey_comm_destroy(other));
}

TEST(memory_stays_out_of_the_pool_while_a_window_holds_it)
{
    JOB(2, held);
    JOB(2, held, .threads = ALL_THREADS);
}

/* ---- Resources ---- */

/* Even turns free their windows first, and odd ones destroy the communicator first. */
static void live_once(struct rank *self, int turn)
{
    struct rig rigs[BACKINGS];
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &self->comm));
    for (enum backing backing = 0; backing < BACKINGS; backing++) {
        struct venue venue = host_venue(backing);
        struct rig *rig = &rigs[backing];
        rig_open(rig, self, &venue, 4096);
        DO(rig, covey_put, "x", 1, rig->next, 0);
        rig_barrier(rig);
    }
    CHECK_STATUS(covey_window_alloc(self->comm, (size_t)self->rank, &(covey_window *){NULL}),
                 COVEY_ERR_ARGUMENT);
    if (turn % 2)
        job_leave(self);
    for (enum backing backing = 0; backing < BACKINGS; backing++)
        rig_close(&rigs[backing]);
    job_leave(self);
    CHECK_OK(covey_mem_trim());
}

static void leftovers(struct rank *self)
{
    struct holdings before = holdings_count();
    for (int turn = 0; turn < 2; turn++) {
        job_renew_id(self);
        live_once(self, turn);
        holdings_check(&before);
    }
}

TEST(no_descriptor_mapping_or_thread_is_left)
{
    JOB(3, leftovers, .bare = true, .network = "shm");
    JOB(3, leftovers, .bare = true, .network = "tcp");
}

static void short_of_descriptors(struct rank *self)
{
    covey_window *window;
    use_up_descriptors(self->rank == 1 ? *(const int *)self->argument : 30);
    covey_status status = covey_window_alloc(self->comm, 8, &window);
    limit_descriptors(200);
    if (status != COVEY_OK) {
        CHECK_STATUS(status, COVEY_ERR_SYSTEM, "rank 1", "ulimit -n");
        RUN(self->comm, DO_ALLREDUCE, .count = SMALL);
        return;
    }
    CHECK_OK(covey_put_signal(window, "here", 5, 1 - self->rank, 0, 0, NULL));
    CHECK_OK(covey_take_signal(window, 0, 1, NULL));
    char *part;
    CHECK_OK(covey_window_pointer(window, self->rank, (void **)&part));
    CHECK(strcmp(part, "here") == 0);
    CHECK_OK(covey_window_free(window));
}

/* With few, the window is refused. With more, a proxy stands in for a mapping. */
TEST(too_few_descriptors_are_survived_wherever_they_run_out)
{
    bool has_used_a_proxy = false;
    int spare = 0;
    do {
        assert_in_range(spare, 0, 10);
        JOB(2, short_of_descriptors, &(int){spare++}, .env = "COVEY_DEBUG=info");
        has_used_a_proxy |= strstr(job_log(), "could not be mapped") != NULL;
    } while (!strstr(job_log(), "rank 1: window 1 has 8 B; 2 of 2 parts are mapped"));
    assert_true(has_used_a_proxy);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pool_reuses_what_fits_until_it_is_trimmed),
        cmocka_unit_test(the_pool_is_bounded),
        cmocka_unit_test(bad_requests_to_the_pool_are_refused),
        cmocka_unit_test(a_window_that_runs_past_its_allocation_is_refused),
        cmocka_unit_test(a_peers_memory_is_mapped_once_until_a_trim),
        cmocka_unit_test(the_cache_is_bounded),
        cmocka_unit_test(a_proxy_takes_back_the_parcels_of_readers_that_have_left),
        cmocka_unit_test(a_freed_and_reused_address_is_never_mistaken),
        cmocka_unit_test(memory_stays_out_of_the_pool_while_a_window_holds_it),
        cmocka_unit_test(no_descriptor_mapping_or_thread_is_left),
        cmocka_unit_test(too_few_descriptors_are_survived_wherever_they_run_out),
    };
    return JOB_MAIN(tests, argc, argv);
}
