/* What a communicator tells and holds, and the end of its handle. */
#include <string.h>

#include "nccl/ranks.h"

static void check_invalid(ncclComm_t comm)
{
    ncclCommProperties_t properties = {NCCL_HEADER(ncclCommProperties_t)};
    ncclResult_t state;
    ncclComm_t child;
    uint64_t bytes;
    void *handle;
    int number;
    CHECK_RESULT(ncclCommCount(comm, &number), ncclInvalidArgument);
    CHECK_RESULT(ncclCommUserRank(comm, &number), ncclInvalidArgument);
    CHECK_RESULT(ncclCommCuDevice(comm, &number), ncclInvalidArgument);
    CHECK_RESULT(ncclCommGetAsyncError(comm, &state), ncclInvalidArgument);
    CHECK_RESULT(ncclCommQueryProperties(comm, &properties), ncclInvalidArgument);
    CHECK_RESULT(ncclCommMemStats(comm, ncclStatGpuMemTotal, &bytes), ncclInvalidArgument);
    CHECK_RESULT(ncclCommRegister(comm, &number, sizeof number, &handle), ncclInvalidArgument);
    CHECK_RESULT(ncclCommSplit(comm, 0, 0, &child, NULL), ncclInvalidArgument);
    CHECK_RESULT(ncclSend(&number, 1, ncclInt32, 0, comm, NULL), ncclInvalidArgument);
    CHECK_RESULT(try_allreduce(comm), ncclInvalidArgument);
}

static void run_handles(struct rank *self)
{
    ncclComm_t ended[] = {join(self, 1), join(self, 1)};
    check_invalid(NULL);
    CHECK_SUCCESS(ncclCommDestroy(NULL));
    CHECK_SUCCESS(ncclCommAbort(NULL));
    CHECK_RESULT(ncclCommCount(ended[0], NULL), ncclInvalidArgument);
    CHECK_RESULT(ncclCommGetAsyncError(ended[0], NULL), ncclInvalidArgument);
    CHECK_SUCCESS(ncclCommDestroy(ended[0]));
    CHECK_SUCCESS(ncclCommAbort(ended[1]));
    for (int i = 0; i < 2; i++) {
        check_invalid(ended[i]);
        CHECK_RESULT(ncclCommFinalize(ended[i]), ncclInvalidArgument);
        CHECK_RESULT(ncclCommDestroy(ended[i]), ncclInvalidArgument);
        CHECK_RESULT(ncclCommAbort(ended[i]), ncclInvalidArgument);
    }
}

TEST(null_and_ended_handles_are_invalid_arguments)
{
    HOST_JOB(1, run_handles, .bare = true);
}

static void run_finalize(struct rank *self)
{
    check_members(self, world, FIRST(2));
    CHECK_SUCCESS(ncclCommFinalize(world));
    CHECK_SUCCESS(state_of(world));
    job_await(self, 0, self->rank);
    CHECK_SUCCESS(ncclCommDestroy(world));
    world = NULL;
    job_post(self, 0);
}

TEST(after_finalize_a_destroy_is_local)
{
    HOST_JOB(2, run_finalize);
}

static void run_suspend(struct rank *self)
{
    uint64_t value;
    int32_t number = 0;
    CHECK_RESULT(ncclCommMemStats(world, ncclStatGpuMemTotal + 1, &value), ncclInvalidArgument);
    for (int round = 0; round < 2; round++) {
        for (int which = 0; which <= ncclStatGpuMemTotal; which++)
            CHECK_EQUAL(statistic(which), 0);
        CHECK_SUCCESS(ncclCommSuspend(world, NCCL_SUSPEND_MEM));
        CHECK_EQUAL(statistic(ncclStatGpuMemSuspended), 1);
        CHECK_RESULT(try_allreduce(world), ncclInvalidUsage);
        CHECK_RESULT(ncclSend(&number, 1, ncclInt32, !self->rank, world, NULL), ncclInvalidUsage);
        CHECK_SUCCESS(state_of(world));
        check_place(world, self->rank, 2);
        CHECK_SUCCESS(ncclCommResume(world));
        check_members(self, world, FIRST(2));
    }
    CHECK_SUCCESS(ncclCommSuspend(world, NCCL_SUSPEND_MEM)); /* and is destroyed so */
}

TEST(a_suspended_communicator_is_unusable_until_it_resumes)
{
    HOST_JOB(2, run_suspend);
}

/* Only rank 0 registers, since that is no collective. */
static void run_memory(struct rank *self)
{
    enum { COUNT = 5000 };
    void *memory = NULL, *handle = NULL;
    CHECK_RESULT(ncclMemAlloc(NULL, 1), ncclInvalidArgument);
    CHECK_SUCCESS(ncclMemAlloc(&memory, COUNT * sizeof(int32_t)));
    int32_t *numbers = memory;
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i + self->rank;
    if (self->rank == 0)
        CHECK_SUCCESS(ncclCommRegister(world, memory, COUNT * sizeof *numbers, &handle));
    CHECK_SUCCESS(ncclAllReduce(memory, memory, COUNT, ncclInt32, ncclSum, world, NULL));
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(numbers[i], 2 * i + 1);
    if (self->rank == 0)
        CHECK_SUCCESS(ncclCommDeregister(world, handle));
    CHECK_SUCCESS(ncclMemFree(memory));
    CHECK_SUCCESS(ncclMemFree(NULL));
}

TEST(memory_is_allocated_and_registered_without_a_gpu)
{
    HOST_JOB(2, run_memory);
}

static const ncclCommProperties_t *query(ncclComm_t comm, size_t size, unsigned version)
{
    ncclCommProperties_t blank;
    memset(&blank, 1, sizeof blank);
    blank.header = (struct nccl_header){size, NCCL_MAGIC, version};
    ncclCommProperties_t *properties = against_guard(&blank, size);
    CHECK_SUCCESS(ncclCommQueryProperties(comm, properties));
    return properties;
}

static void run_property_sizes(struct rank *self)
{
    const struct nccl_header releases[] = {
        {offsetof(ncclCommProperties_t, nLsaTeams), .version = 22902},
        {offsetof(ncclCommProperties_t, commHash), .version = 23007},
        NCCL_HEADER(ncclCommProperties_t)};
    for (size_t i = 0; i < COUNT_OF(releases); i++) {
        const ncclCommProperties_t *got = query(world, releases[i].size, releases[i].version);
        CHECK(got->header.size == releases[i].size && got->header.magic == NCCL_MAGIC);
        CHECK(got->rank == self->rank && got->nRanks == 2 && got->cudaDev == -1);
        CHECK(!got->deviceApiSupport && !got->multimemSupport && !got->ginType);
        CHECK(i < 1 || (got->hostRmaSupport && !got->railedGinType));
        CHECK(i < 2 || (!got->ginSupport[63] && !got->cftSupport && !got->cftCountedSupport));
    }
    ncclCommProperties_t alien = {{sizeof alien, 0, NCCL_VERSION}};
    CHECK_REFUSED(ncclCommQueryProperties(world, &alien));
}

TEST(properties_are_written_no_further_than_their_size)
{
    HOST_JOB(2, run_property_sizes);
}

/* Two halves of one split, a second split like it, and a second init all differ from `world`. */
static void run_hashes(struct rank *self)
{
    ncclComm_t comms[4] = {world, join(self, 1)};
    uint64_t own[4], all[4][4];
    for (int i = 2; i < 4; i++)
        CHECK_SUCCESS(ncclCommSplit(world, self->rank / 2, 0, &comms[i], NULL));
    for (int i = 0; i < 4; i++) {
        own[i] = query(comms[i], sizeof(ncclCommProperties_t), NCCL_VERSION)->commHash;
        for (int earlier = 0; earlier < i; earlier++)
            CHECK(own[earlier] != own[i]);
    }
    CHECK_SUCCESS(ncclAllGather(own, all, 4, ncclUint64, world, NULL));
    for (int rank = 0; rank < 4; rank++)
        for (int i = 0; i < 4; i++)
            CHECK_EQUAL(all[rank][i] == own[i], i < 2 || rank / 2 == self->rank / 2);
    destroy_all(comms + 1, 3);
}

TEST(ranks_share_a_hash_only_within_one_communicator)
{
    HOST_JOB(4, run_hashes);
}

static void run_teams(struct rank *self)
{
    ncclTeam_t team = ncclTeamWorld(world);
    CHECK(team.nRanks == 2 && team.rank == self->rank && team.stride == 1);
    CHECK_EQUAL(ncclTeamRankToWorld(world, team, !self->rank), !self->rank);
    ncclTeam_t lsa = ncclTeamLsa(world), rail = ncclTeamRail(world);
    CHECK_EQUAL(lsa.nRanks * rail.nRanks, 2);
    CHECK_EQUAL(ncclTeamRankToWorld(world, lsa, lsa.rank), self->rank);
    CHECK_EQUAL(ncclTeamRankToWorld(world, rail, rail.rank), self->rank);
    CHECK_EQUAL(ncclTeamRankToLsa(world, team, self->rank), lsa.rank);
}

TEST(teams_agree_with_the_communicator)
{
    HOST_JOB(2, run_teams);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_and_ended_handles_are_invalid_arguments),
        cmocka_unit_test(after_finalize_a_destroy_is_local),
        cmocka_unit_test(a_suspended_communicator_is_unusable_until_it_resumes),
        cmocka_unit_test(memory_is_allocated_and_registered_without_a_gpu),
        cmocka_unit_test(properties_are_written_no_further_than_their_size),
        cmocka_unit_test(ranks_share_a_hash_only_within_one_communicator),
        cmocka_unit_test(teams_agree_with_the_communicator),
    };
    return JOB_MAIN(tests, argc, argv);
}
