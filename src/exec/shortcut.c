#include "exec/shortcut.h"

#include <sched.h>

#define TURNS 4 /* that a rank which does not spin gives to others on its core */
#define CROWDED_SPINS                                                           \
    100 /* for a sender who is in the middle of a copy, and so most likely runs \
         */

static bool is_short(const struct engine *engine, const struct call *call)
{
    return signature_bytes(&call->signature) <= LINK_ROOMY_BYTES && call->peer != ANY_PEER &&
           engine_status(engine) == COVEY_OK && trace_is_mate(engine->trace, call->peer);
}

static void record(struct engine *engine, const struct call *call)
{
    size_t bytes = signature_bytes(&call->signature);
    struct hop hop = recorder_hop(&engine->recorder, &call->signature, bytes, call->peer);
    recorder_land(&engine->recorder, hop, bytes, true);
}

bool shortcut_send(struct engine *engine, const struct call *call)
{
    if (!is_short(engine, call))
        return false;
    engine_hold(engine);
    pthread_mutex_lock(&engine->mail_lock);
    bool is_sent = engine_status(engine) == COVEY_OK && mailbox_send_now(&engine->mailbox, call);
    if (is_sent)
        record(engine, call);
    engine_unlock_mail(engine);
    engine_drop(engine);
    return is_sent;
}

static bool try_receive(struct engine *engine, const struct call *call)
{
    if (engine_status(engine) != COVEY_OK ||
        !mailbox_receive_now(&engine->mailbox, call,
                             engine->most_spins ? engine->most_spins : CROWDED_SPINS))
        return false;
    record(engine, call);
    return true;
}

static void await_packet(const struct link_in *channel, unsigned spins)
{
    for (int turn = 0; !link_peek(channel, spins) && !spins && turn < TURNS; turn++)
        sched_yield();
}

/* Other threads may need the lock to send what the peer is waiting for, so it polls without. */
bool shortcut_receive(struct engine *engine, const struct call *call)
{
    if (!is_short(engine, call))
        return false;
    engine_hold(engine);
    pthread_mutex_lock(&engine->mail_lock);
    bool is_received = try_receive(engine, call);
    if (!is_received && engine->spin && mailbox_is_idle(&engine->mailbox)) {
        struct link_in channel = link_peer(&engine->link, call->peer)->message_in;
        engine_unlock_mail(engine);
        await_packet(&channel, engine_spins(engine));
        pthread_mutex_lock(&engine->mail_lock);
        is_received = try_receive(engine, call);
    }
    engine_unlock_mail(engine);
    engine_drop(engine);
    return is_received;
}
