#include "net/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "net/greet.h"
#include "net/tcp.h"

#define MOST_MUTE 16
#define MOST_OPENED 64
#define ACCEPTS_PER_TURN 16
#define GRACE (250 * MILLISECOND) /* for a knock, in a full house; a slow rank calls again */
#define REST (2 * MILLISECOND)
#define STARVING SECOND

struct visitor {
    struct source source;
    struct gate *gate;
    struct visitors *among;
    struct list node;
    int64_t since;
    struct handshake handshake;
};

static void enlist(struct visitor *visitor, struct visitors *among)
{
    if (visitor->among)
        visitor->among->count--;
    list_remove(&visitor->node);
    visitor->among = among;
    if (!among)
        return;
    list_append(&among->list, &visitor->node);
    among->count++;
    visitor->since = clock_now();
}

/* Gives its socket. */
static int release(struct visitor *visitor)
{
    int socket = visitor->source.fd;
    loop_forget(&visitor->source);
    enlist(visitor, NULL);
    free(visitor);
    return socket;
}

static void drop(struct visitor *visitor)
{
    socket_close(release(visitor));
}

static struct visitor *oldest(const struct visitors *visitors)
{
    return CONTAINER(visitors->list.next, struct visitor, node);
}

static void drop_oldest(struct visitors *visitors)
{
    drop(CONTAINER(list_pop(&visitors->list), struct visitor, node));
}

static void refuse_key(struct visitor *visitor)
{
    struct greeting refusal = handshake_refusal();
    send(visitor->source.fd, &refusal, sizeof refusal, MSG_NOSIGNAL);
    if (!visitor->gate->warned)
        log_warn("turned away a caller with the wrong secret; the job goes on");
    visitor->gate->warned = true;
    drop(visitor);
}

static void answer(struct visitor *visitor)
{
    struct gate *gate = visitor->gate;
    struct hello hello = visitor->handshake.heard.hello;
    struct verdict verdict = {.version = PROTOCOL_VERSION};
    gate->keeper->judge(gate, &hello, &verdict);
    if (greet_say(visitor->source.fd, &visitor->handshake, AUTH_ANSWER, &verdict) &&
        verdict.code == VERDICT_WELCOME)
        gate->keeper->take(gate, &hello, release(visitor));
    else
        drop(visitor);
}

static void hear(struct source *source)
{
    struct visitor *visitor = CONTAINER(source, struct visitor, source);
    struct gate *gate = visitor->gate;
    bool opening = visitor->among == &gate->mute;
    enum hearing hearing;
    bool there =
        greet_hear(source->fd, &visitor->handshake, opening ? AUTH_OPENING : AUTH_KNOCK, &hearing);
    if (there && hearing == HEARD_PART)
        return;
    if (hearing == HEARD_WRONG_KEY)
        refuse_key(visitor);
    else if (hearing == HEARD_PROOF && !opening)
        answer(visitor);
    else if (hearing == HEARD_PROOF &&
             greet_say(source->fd, &visitor->handshake, AUTH_CHALLENGE, NULL))
        enlist(visitor, &gate->opened);
    else
        drop(visitor);
}

static void receive(struct gate *gate, int socket)
{
    struct visitor *visitor = malloc(sizeof *visitor);
    if (!visitor) {
        socket_close(socket);
        return;
    }
    *visitor = (struct visitor){.source = {socket, hear}, .gate = gate, .handshake.key = gate->key};
    list_init(&visitor->node);
    enlist(visitor, &gate->mute);
    if (loop_watch(&visitor->source, EPOLLIN))
        hear(&visitor->source);
    else
        drop(visitor);
}

static void rest(struct gate *gate)
{
    loop_watch(&gate->source, 0);
    alarm_set(&gate->rested, REST);
}

static bool drop_a_dawdler(struct gate *gate)
{
    if (!gate->opened.count || clock_now() - oldest(&gate->opened)->since < GRACE)
        return false;
    drop_oldest(&gate->opened);
    return true;
}

/* Out of descriptors or memory. Visitors give way first, so that no stranger can starve the gate.
 */
static void go_short(struct gate *gate)
{
    int code = errno;
    if (gate->mute.count) {
        drop_oldest(&gate->mute);
        return;
    }
    if (drop_a_dawdler(gate))
        return;
    rest(gate);
    if (!gate->starved_since)
        gate->starved_since = clock_now();
    if (clock_now() - gate->starved_since < STARVING)
        return;
    errno = code;
    error_system("cannot accept a connection");
    gate->keeper->starve(gate);
}

static void accept_some(struct source *source)
{
    struct gate *gate = CONTAINER(source, struct gate, source);
    for (int i = 0; i < ACCEPTS_PER_TURN && !gate->paused; i++) {
        if (gate->opened.count >= MOST_OPENED && !drop_a_dawdler(gate)) {
            rest(gate);
            return;
        }
        int socket = tcp_accept(source->fd);
        /* The kernel tells of a lack of descriptors even when nobody is calling. */
        if (socket < 0 && i == 0 && errno != EAGAIN && errno != ECONNABORTED)
            go_short(gate);
        if (socket < 0)
            return;
        gate->starved_since = 0;
        receive(gate, socket);
        if (gate->mute.count > MOST_MUTE)
            drop_oldest(&gate->mute);
    }
}

static void resume(struct alarm *alarm)
{
    struct gate *gate = CONTAINER(alarm, struct gate, rested);
    loop_watch(&gate->source, gate->paused ? 0 : EPOLLIN);
}

void gate_pause(struct gate *gate, bool paused)
{
    if (gate->source.fd < 0 || gate->paused == paused)
        return;
    gate->paused = paused;
    resume(&gate->rested);
}

covey_status gate_open(struct gate *gate, int listener, const unsigned char key[AUTH_BYTES],
                       const struct gatekeeper *keeper)
{
    *gate = (struct gate){.source = {listener, accept_some}, .keeper = keeper};
    memcpy(gate->key, key, AUTH_BYTES);
    list_init(&gate->mute.list);
    list_init(&gate->opened.list);
    alarm_init(&gate->rested, resume);
    if (loop_watch(&gate->source, EPOLLIN))
        return COVEY_OK;
    gate->source.fd = -1;
    return error_system("cannot watch a socket");
}

void gate_close(struct gate *gate)
{
    if (gate->source.fd < 0)
        return;
    list_each (struct visitor, visitor, &gate->mute.list, node)
        drop(visitor);
    list_each (struct visitor, visitor, &gate->opened.list, node)
        drop(visitor);
    alarm_clear(&gate->rested);
    loop_forget(&gate->source);
    gate->source.fd = -1;
}
