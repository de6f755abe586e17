/* The ways of making a blocking communicator. */
#include <string.h>

#include "chaos/leftovers.h"
#include "nccl/ranks.h"

static void run_bad_inits(struct rank *self)
{
    ncclUniqueId id = fresh_id(self);
    ncclConfig_t alien = make_config(1);
    ncclComm_t comm = NULL, child = NULL;
    alien.header.magic = NCCL_SIMULATION_MAGIC;
    CHECK_RESULT(ncclGetUniqueId(NULL), ncclInvalidArgument);
    CHECK_RESULT(ncclCommInitRank(NULL, 1, id, 0), ncclInvalidArgument);
    CHECK_RESULT(ncclCommInitRank(&comm, 0, id, 0), ncclInvalidArgument);
    CHECK_RESULT(ncclCommInitRank(&comm, 2, id, 2), ncclInvalidArgument);
    CHECK_RESULT(ncclCommInitRank(&comm, 2, id, -1), ncclInvalidArgument);
    CHECK_REFUSED(ncclCommInitRank(&comm, 2, (ncclUniqueId){0}, 0));
    CHECK_RESULT(ncclCommInitRankConfig(&comm, 1, id, 0, &alien), ncclInvalidArgument);
    CHECK_RESULT(ncclCommInitRankScalable(&comm, 1, 0, 0, &id, NULL), ncclInvalidArgument);
    CHECK_RESULT(ncclCommInitAll(&comm, -1, NULL), ncclInvalidArgument);
    CHECK(!comm);
    CHECK_SUCCESS(ncclCommInitRankConfig(&comm, 1, id, 0, NULL));
    CHECK_RESULT(ncclCommSplit(comm, 0, 0, &child, &alien), ncclInvalidArgument);
    check_members(self, comm, FIRST(1));
    CHECK_SUCCESS(ncclCommDestroy(comm));
}

TEST(bad_arguments_and_a_bad_magic_are_refused_and_spare_the_id)
{
    HOST_JOB(1, run_bad_inits, .bare = true);
}

/* A config of `size` bytes, of which a program of that version sets the first `known`. */
static const struct release {
    unsigned version;
    size_t known, size;
} releases[] = {
    {22605, 48, 48}, {22703, 72, 72},   {22809, 80, 80},   {22902, 88, 88},  {23003, 92, 96},
    {23007, 96, 96}, {23102, 112, 112}, {23203, 116, 120}, {22605, 48, 120}, {23400, 116, 200},
};

/* One thread makes both ranks with no group, which works only if `blocking` was read. */
static void run_releases(struct rank *self)
{
    for (const struct release *at = releases; at < releases + COUNT_OF(releases); at++) {
        ncclConfig_t full = make_config(0);
        ncclUniqueId id = fresh_id(self);
        ncclComm_t comms[2];
        char bytes[200];
        check_note("a config of version %u and %zu bytes", at->version, at->size);
        full.header = (struct nccl_header){at->size, NCCL_MAGIC, at->version};
        full.commName = "named";
        memcpy(memset(bytes, 0xa5, sizeof bytes), &full, at->known);
        const ncclConfig_t *config = against_guard(bytes, at->size);
        for (int i = 0; i < 2; i++)
            CHECK_BEGUN(ncclCommInitRankConfig(&comms[i], 2, id, i, config));
        for (int i = 0; i < 2; i++)
            CHECK_SUCCESS(await_state(comms[i]));
        check_all_work(comms, 2);
        destroy_all(comms, 2);
    }
}

TEST(a_config_of_any_release_is_read_no_further_than_its_size_and_version)
{
    HOST_JOB(1, run_releases, .bare = true);
}

static void run_init_all(UNUSED struct rank *self)
{
    const int *lists[] = {NULL, (const int[]){0, 0, 0}, (const int[]){7, 2, 100}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        ncclComm_t comms[3];
        int device = 0;
        CHECK_SUCCESS(ncclCommInitAll(comms, 3, lists[i]));
        check_all_work(comms, 3);
        CHECK_SUCCESS(ncclCommCuDevice(comms[1], &device));
        CHECK_EQUAL(device, -1);
        destroy_all(comms, 3);
    }
}

TEST(init_all_takes_any_devices_where_there_is_no_gpu)
{
    HOST_JOB(1, run_init_all, .bare = true);
}

/* Ranks 0 and 2 make an id each. What a process keeps for good, `world` has made it take. */
static void run_scalable(struct rank *self)
{
    ncclUniqueId ids[2], own = {0};
    ncclComm_t comm;
    check_members(self, world, FIRST(4));
    CHECK_SUCCESS(ncclCommDestroy(world));
    world = NULL;
    job_meet(self);
    int before = holdings_count().descriptors;
    if (self->rank % 2 == 0)
        CHECK_SUCCESS(ncclGetUniqueId(&own));
    for (int i = 0; i < 2; i++)
        ids[i] = share_id(self, 2 * i, &own);
    CHECK_SUCCESS(ncclCommInitRankScalable(&comm, 4, self->rank, 2, ids, NULL));
    check_members(self, comm, FIRST(4));
    CHECK_SUCCESS(ncclCommDestroy(comm));
    check_note("waiting for the descriptors of its ids to be closed");
    while (holdings_count().descriptors > before)
        sleep_ms(5);
}

TEST(a_scalable_init_leaves_no_listener_behind)
{
    HOST_JOB(4, run_scalable);
}

static void run_split(struct rank *self)
{
    ncclComm_t parity, reversed, few = world;
    CHECK_SUCCESS(ncclCommSplit(world, 1000 * (self->rank % 2), 0, &parity, NULL));
    CHECK_SUCCESS(ncclCommSplit(world, 0, -self->rank, &reversed, NULL));
    CHECK_SUCCESS(ncclCommSplit(world, self->rank == 1 ? NCCL_SPLIT_NOCOLOR : 5, 0, &few, NULL));
    check_members(self, world, FIRST(4));
    CHECK_SUCCESS(ncclCommDestroy(world));
    world = NULL;

    int32_t root = self->rank;
    check_members(self, parity, (BIT(0) | BIT(2)) << self->rank % 2);
    check_place(reversed, 3 - self->rank, 4);
    CHECK_SUCCESS(ncclBcast(&root, 1, ncclInt32, 0, reversed, NULL));
    CHECK_EQUAL(root, 3);
    if (self->rank == 1)
        CHECK(!few);
    else
        check_members(self, few, FIRST(4) & ~BIT(1));
    destroy_all((ncclComm_t[]){parity, reversed, few}, 3);
}

TEST(a_split_orders_by_key_and_outlives_its_parent)
{
    HOST_JOB(4, run_split);
    HOST_JOB(4, run_split, .threads = ALL_THREADS);
}

/* Ranks 0 to 2 are the old ones. The newcomers' numbers are not the order in which they come. */
static void run_grow(struct rank *self)
{
    int holder = *(const int *)self->argument;
    bool old = self->rank < 3;
    ncclComm_t parent, grown = NULL;
    ncclUniqueId id = {0};
    CHECK_SUCCESS(ncclCommSplit(world, old ? 0 : NCCL_SPLIT_NOCOLOR, 0, &parent, NULL));
    if (self->rank == holder)
        CHECK_SUCCESS(ncclCommGetUniqueId(parent, &id));
    id = share_id(self, holder, &id);
    sleep_ms(self->rank == 3 ? 20 : 0);
    CHECK_SUCCESS(ncclCommGrow(parent, 5, !old || self->rank == holder ? &id : NULL,
                               old ? -1 : self->rank, &grown, NULL));
    if (old)
        check_members(self, parent, FIRST(3));
    CHECK_SUCCESS(ncclCommDestroy(parent));
    check_members(self, grown, FIRST(5));
    CHECK_SUCCESS(ncclCommDestroy(grown));
}

TEST(a_grow_keeps_old_numbers_whichever_member_holds_the_id)
{
    for (int holder = 0; holder < 3; holder += 2)
        HOST_JOB(5, run_grow, &holder);
}

static void run_bad_grows(struct rank *self)
{
    ncclComm_t grown = NULL;
    ncclUniqueId id;
    CHECK_SUCCESS(ncclCommGetUniqueId(world, &id));
    CHECK_REFUSED(ncclCommGrow(world, 0, &id, -1, &grown, NULL));
    CHECK_REFUSED(ncclCommGrow(NULL, 2, NULL, 1, &grown, NULL));
    CHECK_REFUSED(ncclCommGrow(NULL, 2, &id, 2, &grown, NULL));
    CHECK(!grown);
    check_members(self, world, FIRST(1));
}

TEST(a_bad_grow_is_refused)
{
    HOST_JOB(1, run_bad_grows);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_arguments_and_a_bad_magic_are_refused_and_spare_the_id),
        cmocka_unit_test(a_config_of_any_release_is_read_no_further_than_its_size_and_version),
        cmocka_unit_test(init_all_takes_any_devices_where_there_is_no_gpu),
        cmocka_unit_test(a_scalable_init_leaves_no_listener_behind),
        cmocka_unit_test(a_split_orders_by_key_and_outlives_its_parent),
        cmocka_unit_test(a_grow_keeps_old_numbers_whichever_member_holds_the_id),
        cmocka_unit_test(a_bad_grow_is_refused),
    };
    return JOB_MAIN(tests, argc, argv);
}
