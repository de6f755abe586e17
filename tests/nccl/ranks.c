#include "nccl/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

_Thread_local ncclComm_t world;

static ncclUniqueId *posted_id; /* shared by all processes */
static rank_fn *joined_body;

/* ---- Results ---- */

static const char *result_name(ncclResult_t result)
{
    static const char *const names[] = {"Success",       "UnhandledCudaError", "SystemError",
                                        "InternalError", "InvalidArgument",    "InvalidUsage",
                                        "RemoteError",   "InProgress",         "Timeout"};
    return (size_t)result < COUNT_OF(names) ? names[result] : "no result of NCCL's";
}

void check_result(const char *file, int line, const char *what, ncclResult_t got,
                  ncclResult_t wanted, const char *const *phrases)
{
    if (got != wanted)
        check_fail(file, line, "%s gave %s, not %s; the last error is: %s", what, result_name(got),
                   result_name(wanted), ncclGetLastError(NULL));
    for (; *phrases; phrases++)
        if (!strstr(ncclGetLastError(NULL), *phrases))
            check_fail(file, line, "the error of %s lacks \"%s\": %s", what, *phrases,
                       ncclGetLastError(NULL));
}

ncclResult_t as_begun(ncclResult_t result)
{
    return result == ncclInProgress ? ncclSuccess : result;
}

ncclResult_t as_refused(ncclResult_t result)
{
    return result == ncclInvalidArgument ? ncclInvalidUsage : result;
}

/* ---- Jobs ---- */

static void forget_settings(void)
{
    for (char **entry = environ; *entry;) {
        char name[128];
        if (strncmp(*entry, "NCCL_", 5) == 0 && sscanf(*entry, "%127[^=]", name) == 1 &&
            getenv(name) && unsetenv(name) == 0)
            entry = environ;
        else
            entry++;
    }
    setenv("HOME", "/nonexistent", 1); /* for its .nccl.conf */
}

static void run_joined(struct rank *self)
{
    CHECK_SUCCESS(ncclCommInitRank(&world, self->size, fresh_id(self), self->rank));
    joined_body(self);
    CHECK_SUCCESS(ncclCommDestroy(world));
}

struct job nccl_job(struct job job)
{
    if (!posted_id)
        posted_id = mmap(NULL, sizeof *posted_id, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(posted_id != MAP_FAILED);
    forget_settings();
    joined_body = job.body;
    job.body = job.bare ? job.body : run_joined;
    job.bare = true;
    return job;
}

void host_job(struct job job)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    job = nccl_job(job);
    job.hard_timeout_s = SCALED(20, 120);
    job_run(&job);
}

/* ---- Making communicators ---- */

ncclConfig_t make_config(int blocking)
{
    ncclConfig_t config = {NCCL_HEADER(ncclConfig_t),
                           blocking,
                           NCCL_UNSET,
                           NCCL_UNSET,
                           NCCL_UNSET,
                           .splitShare = NCCL_UNSET,
                           .trafficClass = NCCL_UNSET};
    for (size_t i = 0; i < COUNT_OF(config.hints); i++)
        config.hints[i] = NCCL_UNSET;
    return config;
}

ncclCollConfig_t make_call_config(void)
{
    return (ncclCollConfig_t){.header = NCCL_HEADER(ncclCollConfig_t),
                              .minCTAs = NCCL_UNSET,
                              .maxCTAs = NCCL_UNSET,
                              .nvlsCTAs = NCCL_UNSET,
                              .cgaClusterSize = NCCL_UNSET,
                              .forceAlgSelection = 1,
                              .CTAPolicy = NCCL_UNSET};
}

ncclUniqueId share_id(struct rank *self, int owner, const ncclUniqueId *id)
{
    if (self->rank == owner)
        *posted_id = *id;
    job_meet(self);
    ncclUniqueId copy = *posted_id;
    job_meet(self);
    return copy;
}

ncclUniqueId fresh_id(struct rank *self)
{
    ncclUniqueId id = {0};
    if (self->rank == 0)
        CHECK_SUCCESS(ncclGetUniqueId(&id));
    return share_id(self, 0, &id);
}

ncclComm_t join(struct rank *self, int blocking)
{
    ncclConfig_t config = make_config(blocking);
    ncclComm_t comm = NULL;
    CHECK_BEGUN(ncclCommInitRankConfig(&comm, self->size, fresh_id(self), self->rank, &config));
    CHECK_SUCCESS(await_state(comm));
    return comm;
}

/* ---- Waiting ---- */

ncclResult_t state_of(ncclComm_t comm)
{
    ncclResult_t state = ncclNumResults;
    CHECK_SUCCESS(ncclCommGetAsyncError(comm, &state));
    return state;
}

ncclResult_t await_state(ncclComm_t comm)
{
    ncclResult_t state;
    while ((state = state_of(comm)) == ncclInProgress)
        sleep_ms(1);
    return state;
}

ncclResult_t await_failure(ncclComm_t comm)
{
    ncclResult_t state;
    while ((state = await_state(comm)) == ncclSuccess)
        sleep_ms(1);
    return state;
}

int count_logged(const char *phrase)
{
    int count = 0;
    for (const char *rest = job_log(); (rest = strstr(rest, phrase)); rest++)
        count++;
    return count;
}

/* ---- Using communicators ---- */

uint64_t statistic(int which)
{
    uint64_t value = UINT64_MAX;
    CHECK_SUCCESS(ncclCommMemStats(world, which, &value));
    return value;
}

void check_place(ncclComm_t comm, int rank, int size)
{
    int got_rank = -1, got_size = -1;
    CHECK_SUCCESS(ncclCommUserRank(comm, &got_rank));
    CHECK_SUCCESS(ncclCommCount(comm, &got_size));
    CHECK_EQUAL(got_rank, rank);
    CHECK_EQUAL(got_size, size);
}

void check_members(const struct rank *self, ncclComm_t comm, uint64_t members)
{
    int32_t all[JOB_MAX_RANKS], mine = self->rank;
    memset(all, 0xff, sizeof all);
    check_place(comm, __builtin_popcountll(members & FIRST(self->rank)),
                __builtin_popcountll(members));
    CHECK_SUCCESS(ncclAllGather(&mine, all, 1, ncclInt32, comm, NULL));
    for (int rank = 0; members; rank++, members &= members - 1)
        CHECK_EQUAL(all[rank], __builtin_ctzll(members));
}

ncclResult_t try_allreduce(ncclComm_t comm)
{
    static _Thread_local int32_t number; /* outlives a group */
    return ncclAllReduce(&number, &number, 1, ncclInt32, ncclSum, comm, NULL);
}

void check_all_work(const ncclComm_t *comms, int size)
{
    int32_t numbers[JOB_MAX_RANKS];
    CHECK_SUCCESS(ncclGroupStart());
    for (int i = 0; i < size; i++) {
        numbers[i] = 1 << i;
        check_place(comms[i], i, size);
        CHECK_SUCCESS(
            ncclAllReduce(&numbers[i], &numbers[i], 1, ncclInt32, ncclSum, comms[i], NULL));
    }
    CHECK_SUCCESS(ncclGroupEnd());
    for (int i = 0; i < size; i++)
        CHECK_EQUAL(numbers[i], FIRST(size));
}

void destroy_all(const ncclComm_t *comms, int size)
{
    for (int i = 0; i < size; i++)
        CHECK_SUCCESS(ncclCommDestroy(comms[i]));
}

/* ---- Others ---- */

void *against_guard(const void *content, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    CHECK_EQUAL(mprotect(pages + page, page, PROT_NONE), 0);
    return memcpy(pages + page - bytes, content, bytes);
}
