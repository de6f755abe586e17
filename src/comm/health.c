/* One rank's health, as another can tell it now. */
#include "member/health.h"

#include "comm/check.h"

static bool has_message_for(struct engine *engine, int rank)
{
    pthread_mutex_lock(&engine->mail_lock);
    bool pending = engine->mailbox.peers[rank].requests > 0;
    pthread_mutex_unlock(&engine->mail_lock);
    return pending;
}

covey_status covey_rank_health(covey_comm *comm, int rank, covey_health *out)
{
    if (!comm || engine_status(&comm->engine) == COVEY_ERR_STALE)
        return comm_check(comm, __func__);
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` is NULL", __func__);
    TRY(check_rank("rank", rank, comm->member.trace.size));
    if (rank == comm->member.trace.rank) {
        *out = COVEY_ALIVE;
        return COVEY_OK;
    }
    covey_health health = health_sound(&comm->member, rank);
    if (health == COVEY_ALIVE &&
        health_is_absent(&comm->member, rank, has_message_for(&comm->engine, rank)))
        health = COVEY_ABSENT;
    *out = health;
    return COVEY_OK;
}
