#include "exec/shortcut.h"

#include <sched.h>

#define TURNS 4 /* that a rank which does not spin gives to others on its core */
/* A sender who is in the middle of a copy most likely has a core, so even such a rank polls. */
#define CROWDED_SPINS 100

static bool send_now(struct engine *engine, const struct call *call)
{
    return engine_status(engine) == COVEY_OK && mailbox_send_now(&engine->mailbox, call);
}

static bool receive_now(struct engine *engine, const struct call *call)
{
    return engine_status(engine) == COVEY_OK &&
           mailbox_receive_now(&engine->mailbox, call,
                               engine->most_spins ? engine->most_spins : CROWDED_SPINS);
}

static void await_packet(const struct link_in *channel, unsigned spins)
{
    for (int turn = 0; !link_peek(channel, spins) && !spins && turn < TURNS; turn++)
        sched_yield();
}

/* Other threads may need the lock to send what the peer is waiting for, so it polls without. */
static bool receive_soon(struct engine *engine, const struct call *call)
{
    if (receive_now(engine, call))
        return true;
    if (!engine->spin || !mailbox_is_idle(&engine->mailbox))
        return false;
    struct link_in channel = link_peer(&engine->link, call->peer)->message_in;
    engine_unlock_mail(engine);
    await_packet(&channel, engine_spins(engine));
    pthread_mutex_lock(&engine->mail_lock);
    return receive_now(engine, call);
}

static ALWAYS_INLINE struct hop hop_of(struct engine *engine, const struct call *call, size_t bytes)
{
    return recorder_hop(&engine->recorder, &call->signature, bytes, call->peer);
}

/* A roomy message is timed. A shorter one is recorded afterwards, when nobody waits for it. */
static ALWAYS_INLINE bool attempt(struct engine *engine, const struct call *call,
                                  bool (*move)(struct engine *, const struct call *))
{
    size_t bytes = signature_bytes(&call->signature);
    if (bytes > LINK_ROOMY_BYTES || call->peer == ANY_PEER || engine_status(engine) != COVEY_OK ||
        !trace_is_mate(engine->trace, call->peer))
        return false;
    engine_hold(engine);
    pthread_mutex_lock(&engine->mail_lock);
    bool is_brief = bytes <= LINK_EAGER_BYTES;
    struct hop hop = is_brief ? (struct hop){0} : hop_of(engine, call, bytes);
    bool has_moved = move(engine, call);
    if (has_moved)
        recorder_land(&engine->recorder, is_brief ? hop_of(engine, call, bytes) : hop, bytes,
                      is_brief);
    else
        flight_cancel(hop.flight);
    engine_unlock_mail(engine);
    engine_drop(engine);
    return has_moved;
}

bool shortcut_send(struct engine *engine, const struct call *call)
{
    return attempt(engine, call, send_now);
}

bool shortcut_receive(struct engine *engine, const struct call *call)
{
    return attempt(engine, call, receive_soon);
}
