/* What the tests of libnccl.so.2 share: jobs whose ranks meet through NCCL's calls, and checks of
 * NCCL's results. All but the jobs is for code on a rank. A set of ranks is a mask of their numbers
 * in the job. */
#ifndef NCCL_RANKS_H
#define NCCL_RANKS_H

#include "nccl/abi.h"
#include "support/check.h"
#include "support/job.h"
#include "support/threads.h"

#define BIT(rank) ((uint64_t)1 << (rank))
#define FIRST(count) (BIT(count) - 1)

/* After the result come any number of phrases that the last error must contain. */
#define CHECK_RESULT(call, ...) CHECK_RESULT_(#call, call, __VA_ARGS__, NULL)
#define CHECK_RESULT_(text, call, wanted, ...) \
    check_result(__FILE__, __LINE__, text, call, wanted, (const char *const[]){__VA_ARGS__})
#define CHECK_SUCCESS(call) CHECK_RESULT_(#call, call, ncclSuccess, NULL)
/* For a call of a non-blocking communicator, which may also have finished at once. */
#define CHECK_BEGUN(call) CHECK_RESULT_(#call, as_begun(call), ncclSuccess, NULL)
/* Where NCCL does not say which of its two results for a caller's mistake is due. */
#define CHECK_REFUSED(call) CHECK_RESULT_(#call, as_refused(call), ncclInvalidUsage, NULL)

void check_result(const char *file, int line, const char *what, ncclResult_t got,
                  ncclResult_t wanted, const char *const *phrases);
ncclResult_t as_begun(ncclResult_t result);
ncclResult_t as_refused(ncclResult_t result);

/* All ranks of a job that is not bare. It is destroyed after the body; a body that does so itself
 * sets it to NULL. */
extern _Thread_local ncclComm_t world;

/* Gives a job `world` in place of Covey's communicator, and none of the user's NCCL settings. */
struct job nccl_job(struct job job);
/* Runs such a job with every GPU hidden. */
#define HOST_JOB(...) host_job((struct job){__VA_ARGS__})
void host_job(struct job job);

/* As NCCL's initializers make them. */
ncclConfig_t make_config(int blocking);
ncclCollConfig_t make_call_config(void);

/* All ranks of the job call these. `id` matters on `owner` alone. */
ncclUniqueId share_id(struct rank *self, int owner, const ncclUniqueId *id);
ncclUniqueId fresh_id(struct rank *self);
ncclComm_t join(struct rank *self, int blocking);

ncclResult_t state_of(ncclComm_t comm);
/* These poll the state until it is not ncclInProgress, and until it is a failure. */
ncclResult_t await_state(ncclComm_t comm);
ncclResult_t await_failure(ncclComm_t comm);

/* In the job's log. One thread of a process may ask at a time, and so may a test. */
int count_logged(const char *phrase);

/* One of ncclCommMemStats, of `world`. */
uint64_t statistic(int which);

void check_place(ncclComm_t comm, int rank, int size);
/* `comm` has exactly these ranks, in the job's order, and works on host memory. */
void check_members(const struct rank *self, ncclComm_t comm, uint64_t members);
/* An allreduce of one number. */
ncclResult_t try_allreduce(ncclComm_t comm);

/* One thread drives all of `comms` through an allreduce. */
void check_all_work(const ncclComm_t *comms, int size);
void destroy_all(const ncclComm_t *comms, int size);

/* A copy whose next byte cannot be touched. It lasts as long as the process. */
void *against_guard(const void *content, size_t bytes);

#endif
