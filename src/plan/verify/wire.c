#include "plan/verify/wire.h"

#include <stdlib.h>

#include "plan/print.h"

/* A slot of a pool, or of a channel between hosts. */
struct message {
    struct value value;
    struct value *parts; /* the pieces after the first */
    uint32_t n_parts;
    struct channel *came_by; /* to the one who holds a loan */
    uint32_t slice;
    int readers; /* who have yet to release it */
    enum form form;
    bool loan, relayed;
};

struct pool {
    struct message *slots;
    size_t size, reserved, reclaimed;
};

/* A fan-out is one of these per reader, all of which its sender's steps work on. */
struct channel {
    struct message *queue[PLAN_LEAST_CREDIT];
    struct message *own; /* between hosts: as many slots as it has credit, once it is used */
    uint32_t credit_used, reserved, sent, taken;
};

static struct channel *channel_of(const struct wire *wire, bool fanout, int sender, int reader)
{
    size_t ranks = (size_t)wire->subject->shape.topo->ranks;
    return &wire->channels[(fanout * ranks + (size_t)sender) * ranks + (size_t)reader];
}

static struct channel *inbound(const struct wire *wire, int rank, const struct step *step)
{
    return channel_of(wire, step->flags & STEP_FANOUT, step->peer, rank);
}

static struct message *message_of(const struct actor *actor, const struct step *step)
{
    return CONTAINER(actor->slots[step->slot.index], struct message, value);
}

static covey_status lack(struct wire *wire, const char *what)
{
    wire->lacking = what;
    return COVEY_PENDING;
}

/* ---- Sending ---- */

/* The channels of a reserve or a signal. */
struct route {
    struct channel *row; /* the sender's, by reader */
    const struct topo *topo;
    int sender, peer; /* ANY_PEER for the others of the sender's host */
    int readers;
};

static struct route route_of(const struct wire *wire, int rank, const struct step *step)
{
    const struct topo *topo = wire->subject->shape.topo;
    bool fanout = step->flags & STEP_FANOUT;
    return (struct route){channel_of(wire, fanout, rank, 0), topo, rank,
                          fanout ? ANY_PEER : step->peer,
                          fanout ? topo_host_size(topo, topo_host(topo, rank)) - 1 : 1};
}

static struct channel *route_channel(const struct route *route, int reader)
{
    if (route->peer != ANY_PEER)
        return &route->row[route->peer];
    int host = topo_host(route->topo, route->sender);
    bool past_sender = topo_resident(route->topo, host, reader) >= route->sender;
    return &route->row[topo_resident(route->topo, host, reader + past_sender)];
}

static bool has_credit(struct route route)
{
    for (int reader = 0; reader < route.readers; reader++)
        if (route_channel(&route, reader)->credit_used == PLAN_LEAST_CREDIT)
            return false;
    return true;
}

static void take_credit(struct route route)
{
    for (int reader = 0; reader < route.readers; reader++)
        route_channel(&route, reader)->credit_used++;
}

static void post(struct route route, struct message *message)
{
    for (int reader = 0; reader < route.readers; reader++) {
        struct channel *channel = route_channel(&route, reader);
        channel->queue[channel->sent++ % PLAN_LEAST_CREDIT] = message;
    }
}

static bool pool_has_room(struct pool *pool)
{
    while (pool->reclaimed < pool->reserved && !pool->slots[pool->reclaimed % pool->size].readers)
        pool->reclaimed++;
    return pool->reserved - pool->reclaimed < pool->size;
}

static covey_status make_parts(const struct wire *wire, const struct actor *actor,
                               const struct step *step, struct message *message)
{
    message->parts = calloc(step->parts, sizeof *message->parts);
    if (!message->parts)
        return error_no_memory();
    for (; message->n_parts < step->parts; message->n_parts++) {
        const struct step *part = step + 1 + message->n_parts;
        struct value *value = &message->parts[message->n_parts];
        value->block = subject_block(wire->subject, actor->rank, part->piece);
        actor->slots[part->slot.index] = value;
    }
    return COVEY_OK;
}

static covey_status reserve(struct wire *wire, const struct actor *actor, const struct step *step)
{
    struct pool *pool = &wire->pools[actor->rank];
    struct route route = route_of(wire, actor->rank, step);
    struct channel *far =
        subject_is_near(wire->subject, actor->rank, step) ? NULL : route_channel(&route, 0);
    if (far && !far->own && !(far->own = calloc(PLAN_LEAST_CREDIT, sizeof *far->own)))
        return error_no_memory();
    if (!has_credit(route))
        return lack(wire, "credit");
    if (!far && !pool_has_room(pool))
        return lack(wire, "room in the pool");
    take_credit(route);
    struct message *message = far ? &far->own[far->reserved++ % PLAN_LEAST_CREDIT]
                                  : &pool->slots[pool->reserved++ % pool->size];
    free(message->parts);
    *message = (struct message){
        .value.block = subject_block(wire->subject, actor->rank, step->piece),
        .slice = actor->slice,
        .readers = route.readers,
        .form = step->slot.form,
        .loan = step->flags & STEP_LOAN,
    };
    actor->slots[step->slot.index] = &message->value;
    return step->parts ? make_parts(wire, actor, step, message) : COVEY_OK;
}

static covey_status dispatch(struct wire *wire, const struct actor *actor, const struct step *step)
{
    struct message *message = message_of(actor, step);
    for (uint32_t i = 0; i < message->n_parts; i++)
        REQUIRE(message->value.symbol && message->parts[i].symbol,
                "it sends a part that was never written");
    post(route_of(wire, actor->rank, step), message);
    return COVEY_OK;
}

static covey_status relay(struct wire *wire, const struct actor *actor, const struct step *step)
{
    struct message *message = message_of(actor, step);
    struct route route = route_of(wire, actor->rank, step);
    REQUIRE(!message->relayed, "a loan is relayed twice");
    if (!has_credit(route))
        return lack(wire, "credit");
    take_credit(route);
    message->came_by->credit_used--;
    message->relayed = true;
    post(route, message);
    return COVEY_OK;
}

/* ---- Receiving ---- */

static covey_status check_piece(const struct wire *wire, const struct actor *actor,
                                const struct step *step, const struct value *value)
{
    uint32_t block = subject_block(wire->subject, actor->rank, step->piece);
    REQUIRE(subject_same_length(wire->subject, value->block, block),
            "rank %d sent another piece than it waits for", step->peer);
    return COVEY_OK;
}

static covey_status check_message(const struct wire *wire, const struct actor *actor,
                                  const struct step *step, const struct message *message)
{
    REQUIRE(message->slice == actor->slice, "in slice %u it gets a message of slice %u",
            actor->slice, message->slice);
    REQUIRE(message->form == step->slot.form, "it waits for the form %s, but rank %d sent %s",
            form_name(step->slot.form), step->peer, form_name(message->form));
    REQUIRE(message->n_parts == step->parts, "it waits for %u pieces, but rank %d sent %u",
            step->parts + 1, step->peer, message->n_parts + 1);
    TRY(check_piece(wire, actor, step, &message->value));
    REQUIRE(message->loan == !!(step->flags & STEP_LOAN),
            "only one end of the message from rank %d takes it for a loan", step->peer);
    return COVEY_OK;
}

static covey_status take(struct wire *wire, const struct actor *actor, const struct step *step)
{
    struct channel *channel = inbound(wire, actor->rank, step);
    if (channel->taken == channel->sent)
        return lack(wire, "a message");
    struct message *message = channel->queue[channel->taken++ % PLAN_LEAST_CREDIT];
    message->came_by = channel;
    actor->slots[step->slot.index] = &message->value;
    TRY(check_message(wire, actor, step, message));
    for (uint32_t i = 0; i < step->parts; i++) {
        actor->slots[step[i + 1].slot.index] = &message->parts[i];
        TRY(check_piece(wire, actor, &step[i + 1], &message->parts[i]));
    }
    return COVEY_OK;
}

covey_status wire_step(struct wire *wire, const struct actor *actor, const struct step *step)
{
    if (step->kind == STEP_RESERVE)
        return reserve(wire, actor, step);
    if (step->kind == STEP_WAIT)
        return take(wire, actor, step);
    if (step->flags & STEP_RELAY)
        return relay(wire, actor, step);
    if (step->kind == STEP_SIGNAL)
        return dispatch(wire, actor, step);
    if (step->kind == STEP_RELEASE) {
        inbound(wire, actor->rank, step)->credit_used--;
        message_of(actor, step)->readers--;
    }
    return COVEY_OK;
}

/* ---- The start and the end of a run ---- */

covey_status wire_init(struct wire *wire, const struct subject *subject, uint32_t window)
{
    size_t ranks = (size_t)subject->shape.topo->ranks;
    *wire = (struct wire){.subject = subject,
                          .pools = calloc(ranks, sizeof *wire->pools),
                          .channels = calloc(2 * ranks * ranks, sizeof *wire->channels)};
    if (!wire->pools || !wire->channels)
        return error_no_memory();
    for (size_t rank = 0; rank < ranks; rank++) {
        size_t slots = plan_pool_need(subject->plans[rank]->pool, window, 0, 1);
        struct pool *pool = &wire->pools[rank];
        pool->size = slots - 1; /* a real pool may lose one at the wrap */
        pool->slots = calloc(slots, sizeof *pool->slots);
        if (!pool->slots)
            return error_no_memory();
    }
    return COVEY_OK;
}

static void free_messages(struct message *messages, size_t count)
{
    for (size_t i = 0; messages && i < count; i++)
        free(messages[i].parts);
    free(messages);
}

void wire_destroy(struct wire *wire)
{
    size_t ranks = wire->subject ? (size_t)wire->subject->shape.topo->ranks : 0;
    for (size_t rank = 0; wire->pools && rank < ranks; rank++)
        free_messages(wire->pools[rank].slots, wire->pools[rank].size);
    for (size_t direct = 0; wire->channels && direct < ranks * ranks; direct++)
        free_messages(wire->channels[direct].own, PLAN_LEAST_CREDIT);
    free(wire->pools);
    free(wire->channels);
}

covey_status wire_check_end(const struct wire *wire)
{
    int ranks = wire->subject->shape.topo->ranks;
    for (int sender = 0; sender < ranks; sender++)
        for (int reader = 0; reader < ranks; reader++)
            REQUIRE(!channel_of(wire, false, sender, reader)->credit_used &&
                        !channel_of(wire, true, sender, reader)->credit_used,
                    "rank %d never takes a message from rank %d", reader, sender);
    return COVEY_OK;
}
