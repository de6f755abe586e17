/* Teams, and the pointers to their members' memory. The LSA team is that of the ranks which reach
 * each other by loads and stores: all of them if Covey says so, and else each one alone. */
#include "nccl/window.h"

static const ncclTeam_t alone = {.nRanks = 1, .rank = 0, .stride = 1};

/* ---- Teams, which are empty for a communicator that is not made ---- */

static ncclTeam_t find_world(struct nccl_comm *comm, bool *has_pointers)
{
    ncclTeam_t world = {.stride = 1};
    if (comm_lock(comm, NEED_OPEN) != ncclSuccess)
        return world;
    world.nRanks = comm->size;
    world.rank = comm->rank;
    *has_pointers = comm->has_pointers;
    comm_unlock(comm);
    return world;
}

ncclTeam_t ncclTeamWorld(ncclComm_t comm)
{
    return find_world(comm, &(bool){false});
}

ncclTeam_t ncclTeamLsa(ncclComm_t comm)
{
    bool has_pointers = false;
    ncclTeam_t world = find_world(comm, &has_pointers);
    return has_pointers || !world.nRanks ? world : alone;
}

ncclTeam_t ncclTeamRail(ncclComm_t comm)
{
    bool has_pointers = false;
    ncclTeam_t world = find_world(comm, &has_pointers);
    return has_pointers ? (ncclTeam_t){.nRanks = 1, .rank = 0, .stride = world.nRanks} : world;
}

ncclTeam_t ncclTeamCft(ncclComm_t comm, int mode)
{
    (void)mode;
    return ncclTeamCftMultimem(comm);
}

ncclTeam_t ncclTeamCftMultimem(ncclComm_t comm)
{
    (void)comm;
    return alone;
}

int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank)
{
    return ncclTeamLsa(comm).rank + (rank - team.rank) * team.stride;
}

int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank)
{
    return ncclTeamWorld(comm).rank + (rank - team.rank) * team.stride;
}

/* ---- Pointers ---- */

static ncclResult_t point_at_own(const struct window *window, size_t offset, void **out)
{
    if (offset >= window->bytes)
        return FAIL(ncclInvalidArgument, "the offset is %zu, but the window has %zu bytes", offset,
                    window->bytes);
    *out = window->memory + offset;
    return ncclSuccess;
}

/* Programs take a team-mate's pointer on trust, so where there is none they get an error. */
static ncclResult_t point_at(const struct window *window, size_t offset, ncclTeam_t team, int rank,
                             void **out)
{
    void *base = NULL;
    if (rank < 0 || rank >= team.nRanks)
        return FAIL(ncclInvalidArgument, "there is no rank %d in a team of %d", rank, team.nRanks);
    if (rank == team.rank)
        return point_at_own(window, offset, out);
    if (ncclTeamLsa(window->comm).nRanks > 1) {
        TRY(window_check_range(window, offset, 1));
        TRY(error_from(covey_window_pointer(window->core, rank, &base)));
    }
    *out = base ? (char *)base + offset : NULL;
    return ncclSuccess;
}

static ncclResult_t get_pointer(ncclWindow_t handle, size_t offset, ncclTeam_t (*team)(ncclComm_t),
                                int rank, void **out)
{
    struct window *window = NULL;
    TRY(window_hold(handle, NULL, &window));
    ncclResult_t result = point_at(window, offset, team(window->comm), rank, out);
    window_drop(window);
    return result;
}

ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer, void **out)
{
    NEED(out);
    return get_pointer(window, offset, ncclTeamWorld, peer, out);
}

ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t window, size_t offset, int rank, void **out)
{
    NEED(out);
    return get_pointer(window, offset, ncclTeamLsa, rank, out);
}

/* NULL is NCCL's answer where there is no multicast. */
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t window, size_t offset, void **out)
{
    struct window *held = NULL;
    (void)offset;
    NEED(out);
    TRY(window_hold(window, NULL, &held));
    window_drop(held);
    *out = NULL;
    return ncclSuccess;
}
