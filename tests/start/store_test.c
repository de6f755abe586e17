/* covey_comm_from_store, over a store in memory that the test's processes share. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/sweep.h"

enum { ENTRIES = 256, DRIVEN = 3 };

static struct shared {
    pthread_mutex_t lock;
    atomic_int operations;
    int count;
    struct entry {
        char key[600], value[1024];
        size_t bytes;
    } entries[ENTRIES];
} * shared;

static struct entry *find(const char *key)
{
    for (int i = 0; i < shared->count; i++)
        if (strcmp(shared->entries[i].key, key) == 0)
            return &shared->entries[i];
    return NULL;
}

static covey_status set(UNUSED void *context, const char *key, const void *value, size_t bytes)
{
    shared->operations++;
    pthread_mutex_lock(&shared->lock);
    struct entry *entry = find(key);
    if (!entry)
        entry = &shared->entries[shared->count++];
    CHECK(shared->count < ENTRIES && strlen(key) < sizeof entry->key &&
          bytes < sizeof entry->value);
    memcpy(entry->key, key, strlen(key) + 1);
    memcpy(entry->value, value, bytes);
    entry->bytes = bytes;
    pthread_mutex_unlock(&shared->lock);
    return COVEY_OK;
}

static covey_status get_now(UNUSED void *context, const char *key, UNUSED int64_t wait_ms,
                            void *value, size_t *bytes)
{
    pthread_mutex_lock(&shared->lock);
    const struct entry *entry = find(key);
    if (entry) {
        memcpy(value, entry->value, entry->bytes < *bytes ? entry->bytes : *bytes);
        *bytes = entry->bytes;
    }
    pthread_mutex_unlock(&shared->lock);
    return entry ? COVEY_OK : COVEY_PENDING;
}

static covey_status get(void *context, const char *key, int64_t wait_ms, void *value, size_t *bytes)
{
    shared->operations++;
    CHECK(wait_ms >= 0 && wait_ms <= 60000);
    for (int64_t end = now_ms() + wait_ms; get_now(context, key, 0, value, bytes); sleep_ms(1))
        if (now_ms() >= end)
            return COVEY_PENDING;
    return COVEY_OK;
}

static const covey_store store = {.struct_size = sizeof store, .set = set, .get = get};

static int empty_store(UNUSED void **state)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    return shared == MAP_FAILED || pthread_mutex_init(&shared->lock, &kind);
}

static covey_status enter(struct rank *self, const covey_config *config)
{
    return covey_comm_from_store(&store, "job", self->rank, self->size, config, &self->comm);
}

static void join(struct rank *self)
{
    CHECK_OK(enter(self, NULL));
    CHECK_EQUAL(covey_rank(self->comm), self->rank);
    CHECK_EQUAL(covey_size(self->comm), self->size);
    RUN(self->comm, DO_ALLGATHER, .count = 3);
    job_leave(self);
}

static void join_late(struct rank *self)
{
    sleep_ms(self->rank == 0 ? 300 : 0);
    join(self);
}

static void join_often(struct rank *self)
{
    for (int round = 0; round < 5; round++) {
        sleep_ms(round % self->size == self->rank ? 20 : 0);
        join(self);
    }
}

TEST(one_prefix_serves_jobs_of_any_size_in_a_row)
{
    JOB(3, join_often, .bare = true);
    JOB(5, join_late, .bare = true);
    JOB(4, join_often, .bare = true, .threads = ALL_THREADS);
    JOB(1, join, .bare = true);
}

/* A rank that waits for its seat looks at the store again, ever more rarely. */
TEST(each_rank_makes_few_operations)
{
    int64_t start = now_ms();
    JOB(12, join_late, .bare = true);
    assert_in_range(shared->operations, 12, 12 * (12 + (now_ms() - start) / 5000));
}

static void join_polling(struct rank *self)
{
    sleep_ms(self->rank == 0 ? 100 : 0);
    CHECK_OK(covey_comm_from_store(COVEY_STORE(.set = set, .get = get_now), NULL, self->rank,
                                   self->size, NULL, &self->comm));
    RUN(self->comm, DO_ALLREDUCE, .count = 3);
}

TEST(a_store_that_cannot_wait_is_polled)
{
    JOB(3, join_polling, .bare = true);
}

/* Each rank's first call must meet the others' first, so the two differ in size. */
static void drive_all(UNUSED struct rank *self)
{
    covey_comm *large[DRIVEN], *small[DRIVEN] = {NULL};
    CHECK_OK(covey_group_begin());
    for (int rank = DRIVEN - 1; rank >= 0; rank--) {
        CHECK_OK(covey_comm_from_store(&store, "job", rank, DRIVEN, NULL, &large[rank]));
        if (rank < 2)
            CHECK_OK(covey_comm_from_store(&store, "job", rank, 2, NULL, &small[rank]));
    }
    CHECK_EQUAL(shared->operations, 0);
    CHECK_OK(covey_group_end());
    for (int rank = 0; rank < DRIVEN; rank++) {
        CHECK_EQUAL(covey_size(large[rank]), DRIVEN);
        CHECK_EQUAL(covey_size(small[rank]), rank < 2 ? 2 : -1);
        CHECK_OK(covey_comm_destroy(large[rank]));
        CHECK_OK(covey_comm_destroy(small[rank]));
    }
}

TEST(one_thread_drives_all_ranks_in_a_group)
{
    JOB(1, drive_all, .bare = true);
}

static void bad_first_rank(struct rank *self)
{
    if (self->rank == 0)
        CHECK_STATUS(enter(self, COVEY_CONFIG(.device = 7)), COVEY_ERR_ARGUMENT, "device is 7");
    else
        CHECK_STATUS(enter(self, NULL), COVEY_ERR_ARGUMENT, "rank 0 failed", "device is 7");
    job_meet(self);
    join_late(self);
}

TEST(the_others_learn_why_rank_zero_failed)
{
    JOB(3, bad_first_rank, .bare = true);
}

static void wait_in_vain(struct rank *self)
{
    const int *rank = self->argument;
    CHECK_STATUS(covey_comm_from_store(&store, "job", *rank, 3, COVEY_CONFIG(.timeout_ms = 200),
                                       &self->comm),
                 COVEY_ERR_TIMEOUT, "200 ms", *rank ? "rank 0 has not arrived" : "not arrived");
}

TEST(a_timeout_leaves_the_prefix_usable)
{
    JOB(1, wait_in_vain, &(int){1}, .bare = true);
    JOB(1, wait_in_vain, &(int){0}, .bare = true);
    JOB(3, join_late, .bare = true);
}

static covey_status set_and_die(void *context, const char *key, const void *value, size_t bytes)
{
    set(NULL, key, value, bytes);
    if (--*(int *)context == 0)
        raise(SIGKILL);
    return COVEY_OK;
}

static void die_offering(struct rank *self)
{
    int sets = *(const int *)self->argument;
    covey_comm_from_store(COVEY_STORE(.context = &sets, .set = set_and_die, .get = get), "job", 0,
                          3, NULL, &self->comm);
    FAIL("rank 0 has survived");
}

TEST(the_offer_of_a_killed_rank_is_left_behind)
{
    for (int sets = 1; sets <= 2; sets++) {
        JOB(1, die_offering, &sets, .bare = true, .killed = 1, .network = "shm");
        JOB(3, join_late, .bare = true, .network = "shm");
        /* Nobody who was there has counted this restart. */
        JOB(1, die_offering, &sets, .bare = true, .killed = 1, .network = "tcp");
        JOB(3, join_late, .bare = true, .network = "tcp", .env = "TORCHELASTIC_RESTART_COUNT=1");
    }
}

static void guess_first(struct rank *self)
{
    if (self->rank == 1) {
        setenv("COVEY_SECRET", "guess", 1);
        CHECK_STATUS(enter(self, NULL), COVEY_ERR_MISMATCH, "secret");
        unsetenv("COVEY_SECRET");
        CHECK_STATUS(enter(self, NULL), COVEY_ERR_MISMATCH, "secret");
        setenv("COVEY_SECRET", "sesame", 1);
    }
    join(self);
}

TEST(with_a_secret_the_store_alone_admits_nobody)
{
    JOB(3, guess_first, .bare = true, .env = "COVEY_SECRET=sesame", .network = "shm");
    JOB(3, guess_first, .bare = true, .env = "COVEY_SECRET=sesame", .network = "1+1+1");
}

static void bad_ports(struct rank *self)
{
    if (self->rank == 0)
        setenv("COVEY_PORTS", "many", 1);
    CHECK_STATUS(enter(self, NULL), COVEY_ERR_ARGUMENT, "COVEY_PORTS");
}

TEST(ranks_meet_across_machines)
{
    JOB(4, join_often, .bare = true, .network = "2+2", .env = "COVEY_DEBUG=info");
    job_assert_logged("links shm and tcp", "2 hosts");
    JOB(3, bad_ports, .bare = true, .network = "tcp");
}

static void fail_alone(struct rank *self)
{
    CHECK_STATUS(covey_comm_from_store(&store, "job", 0, 3, COVEY_CONFIG(.device = 7), &self->comm),
                 COVEY_ERR_ARGUMENT);
}

TEST(a_failure_from_before_a_restart_is_skipped)
{
    JOB(1, fail_alone, .bare = true, .env = "SLURM_JOB_ID=7");
    JOB(3, join_late, .bare = true, .env = "SLURM_JOB_ID=7 SLURM_RESTART_COUNT=1");
}

static covey_status refuse_set(void *context, UNUSED const char *key, UNUSED const void *value,
                               UNUSED size_t bytes)
{
    return *(covey_status *)context;
}

static covey_status refuse_get(void *context, UNUSED const char *key, UNUSED int64_t wait_ms,
                               UNUSED void *value, UNUSED size_t *bytes)
{
    return *(covey_status *)context;
}

static const char *explain(UNUSED void *context)
{
    return "the disk is full";
}

#define ENTER(given, prefix, rank) covey_comm_from_store(given, prefix, rank, 2, NULL, &self->comm)

static void faulty_stores(struct rank *self)
{
    covey_status code = COVEY_ERR_PEER_LOST;
    CHECK_STATUS(
        ENTER(COVEY_STORE(.context = &code, .set = refuse_set, .get = get, .error = explain), "p",
              0),
        COVEY_ERR_PEER_LOST, "`set`", "p/covey/notice", "the disk is full");
    CHECK_STATUS(ENTER(COVEY_STORE(.context = &code, .set = set, .get = refuse_get), "p", 1),
                 COVEY_ERR_PEER_LOST, "`get`", "COVEY_ERR_PEER_LOST");
    code = (covey_status)-1;
    CHECK_STATUS(ENTER(COVEY_STORE(.context = &code, .set = set, .get = refuse_get), "p", 0),
                 COVEY_ERR_SYSTEM, "returned -1");
    set(NULL, "taken/covey/notice", "junk", 4);
    CHECK_STATUS(ENTER(&store, "taken", 1), COVEY_ERR_MISMATCH, "taken/covey/notice", "4 bytes");

    char prefix[514] = "";
    memset(prefix, 'p', sizeof prefix - 1);
    CHECK_STATUS(ENTER(&store, prefix, 0), COVEY_ERR_ARGUMENT, "prefix", "512");
    CHECK_STATUS(ENTER(NULL, "p", 0), COVEY_ERR_ARGUMENT, "store is NULL");
    CHECK_STATUS(ENTER(COVEY_STORE(.set = set), "p", 0), COVEY_ERR_ARGUMENT, "`get` is NULL");
    CHECK_STATUS(ENTER(&(covey_store){0}, "p", 0), COVEY_ERR_ARGUMENT, "COVEY_STORE");
    CHECK_STATUS(ENTER(&store, "p", 2), COVEY_ERR_ARGUMENT, "rank is 2");
    CHECK(!self->comm);
}

TEST(bad_stores_are_named)
{
    JOB(1, faulty_stores, .bare = true);
}

int main(int argc, char **argv)
{
#define WITH_STORE(test) cmocka_unit_test_setup(test, empty_store)
    const struct CMUnitTest tests[] = {
        WITH_STORE(one_prefix_serves_jobs_of_any_size_in_a_row),
        WITH_STORE(each_rank_makes_few_operations),
        WITH_STORE(a_store_that_cannot_wait_is_polled),
        WITH_STORE(one_thread_drives_all_ranks_in_a_group),
        WITH_STORE(the_others_learn_why_rank_zero_failed),
        WITH_STORE(a_timeout_leaves_the_prefix_usable),
        WITH_STORE(the_offer_of_a_killed_rank_is_left_behind),
        WITH_STORE(a_failure_from_before_a_restart_is_skipped),
        WITH_STORE(with_a_secret_the_store_alone_admits_nobody),
        WITH_STORE(ranks_meet_across_machines),
        WITH_STORE(bad_stores_are_named),
    };
    return JOB_MAIN(tests, argc, argv);
}
