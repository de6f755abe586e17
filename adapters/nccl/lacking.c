/* What needs hardware or private layouts that Covey lacks, with the answers that NCCL gives on a
 * machine without them. There, no rank reaches another by loads and stores. */
#include "nccl/comm.h"

#define REFUSE(name, need)                                                                   \
    ncclResult_t nccl##name(void)                                                            \
    {                                                                                        \
        return FAIL(ncclInvalidUsage, "nccl" #name " needs %s, which Covey's libnccl lacks", \
                    need);                                                                   \
    }

NCCL_REFUSED(REFUSE)

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes, void **out,
                                    int flags)
{
    (void)buffer;
    (void)bytes;
    (void)flags;
    NEED(out);
    TRY(comm_lock(comm, NEED_READY));
    comm_unlock(comm);
    *out = NULL;
    return ncclSuccess;
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, void *window)
{
    NEED(comm);
    return window ? FAIL(ncclInvalidArgument, "the window is none of this library's") : ncclSuccess;
}

ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t *config)
{
    ncclEncryptionConfig_t known = {0};
    NEED(config);
    TRY(read_versioned(config, "ncclEncryptionConfig_t", &known, sizeof known));
    return known.mode ? FAIL(ncclInvalidUsage,
                             "Covey authenticates its connections, but cannot encrypt them")
                      : ncclSuccess;
}

/* ---- Teams ---- */

static const ncclTeam_t alone = {.nRanks = 1, .rank = 0, .stride = 1};

/* Empty for a communicator that is not ready. */
ncclTeam_t ncclTeamWorld(ncclComm_t comm)
{
    ncclTeam_t team = {.stride = 1};
    if (ncclCommCount(comm, &team.nRanks) != ncclSuccess ||
        ncclCommUserRank(comm, &team.rank) != ncclSuccess)
        team.nRanks = 0;
    return team;
}

ncclTeam_t ncclTeamRail(ncclComm_t comm)
{
    return ncclTeamWorld(comm);
}

ncclTeam_t ncclTeamLsa(ncclComm_t comm)
{
    (void)comm;
    return alone;
}

ncclTeam_t ncclTeamCft(ncclComm_t comm, int mode)
{
    (void)mode;
    return ncclTeamLsa(comm);
}

ncclTeam_t ncclTeamCftMultimem(ncclComm_t comm)
{
    return ncclTeamLsa(comm);
}

int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank)
{
    return ncclTeamLsa(comm).rank + (rank - team.rank) * team.stride;
}

int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank)
{
    return ncclTeamWorld(comm).rank + (rank - team.rank) * team.stride;
}

/* A slot carries 8 bytes. */
int ncclLLA2ACalcSlots(int elements, int element_bytes)
{
    return elements * ((element_bytes + 7) / 8);
}
