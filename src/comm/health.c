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

static covey_status ask(covey_comm *comm, int rank, covey_health *out)
{
    covey_health health =
        rank == comm->member.trace.rank ? COVEY_ALIVE : health_sound(&comm->member, rank);
    if (engine_status(&comm->engine) == COVEY_ERR_STALE)
        return engine_report(&comm->engine);
    if (health == COVEY_ALIVE && rank != comm->member.trace.rank &&
        health_is_absent(&comm->member, rank, has_message_for(&comm->engine, rank)))
        health = COVEY_ABSENT;
    *out = health;
    return COVEY_OK;
}

covey_status covey_rank_health(covey_comm *comm, int rank, covey_health *out)
{
    TRY(comm_check_handle(comm, __func__));
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` is NULL", __func__);
    if (check_rank("rank", rank, comm->member.trace.size) != COVEY_OK)
        return error_set(COVEY_ERR_ARGUMENT, "%s: %s", __func__, covey_last_error());
    engine_hold(&comm->engine); /* another thread may destroy it during the wait */
    covey_status status = ask(comm, rank, out);
    engine_drop(&comm->engine);
    return status;
}
