#include "why/asking.h"

#include <errno.h>
#include <stdlib.h>

#include "member/frames.h"
#include "net/socket.h"
#include "why/evidence.h"

/* Under the loop's lock. */
struct round {
    pthread_cond_t changed;
    size_t open;
    int64_t moved_at;
    struct interfaces own;
};

struct call {
    struct dial dial;
    struct ask *ask;
};

static void hang_up(struct ask *ask)
{
    if (ask->dial)
        dial_cancel(ask->dial);
    free(ask->dial);
    wire_close(ask->wire);
    ask->dial = NULL;
    ask->wire = NULL;
}

static void conclude(struct ask *ask, enum reply reply)
{
    ask->reply = reply;
    hang_up(ask);
    ask->round->open--;
    pthread_cond_signal(&ask->round->changed);
}

static void hear(struct wire *wire, const struct wire_frame *frame)
{
    struct ask *ask = wire->owner;
    ask->round->moved_at = clock_now();
    if (frame && frame->type == BOOTH_END)
        conclude(ask, REPLY_WHOLE);
    else if (!frame || frame->type != BOOTH_PART || ask->answer.end > DUMP_BYTES_MOST ||
             !buffer_append(&ask->answer, frame->data, frame->bytes))
        conclude(ask, REPLY_HUNG_UP);
}

static void put_question(struct ask *ask, int socket)
{
    if ((ask->wire = wire_open(socket, hear, ask)))
        wire_send(ask->wire, ask->type, &ask->question, sizeof ask->question);
    else
        conclude(ask, REPLY_HUNG_UP);
}

static void end_call(struct dial *dial, int socket)
{
    struct ask *ask = CONTAINER(dial, struct call, dial)->ask;
    if (socket >= 0)
        put_question(ask, socket);
    else if (dial_met(dial, DIAL_WRONG_KEY))
        conclude(ask, REPLY_WRONG_KEY);
    else if (dial_met(dial, ECONNREFUSED) || dial_met(dial, DIAL_STRANGER))
        conclude(ask, REPLY_REFUSED);
    else
        conclude(ask, dial->answered || dial_went_short(dial) ? REPLY_HUNG_UP : REPLY_NONE);
}

static void call_gate(struct ask *ask)
{
    struct call *call = allocate(1, sizeof *call);
    *call = (struct call){
        {.endpoint = ask->way.endpoint, .hello.purpose = PURPOSE_WHY, .done = end_call}, ask};
    memcpy(call->dial.key, ask->way.key, AUTH_BYTES);
    ask->dial = &call->dial;
    dial_start(ask->dial, ask->way.is_far ? &ask->round->own : NULL);
}

/* Anybody can put up a socket of that name. The queue of a stopped process may be full. */
static void call_booth(struct ask *ask)
{
    int socket = socket_connect_stream(ask->way.booth);
    if (socket < 0) {
        conclude(ask, errno == ECONNREFUSED ? REPLY_REFUSED
                      : errno == EAGAIN     ? REPLY_NONE
                                            : REPLY_HUNG_UP);
    } else if (socket_is_own_users(socket)) {
        put_question(ask, socket);
    } else {
        socket_close(socket);
        conclude(ask, REPLY_WRONG_KEY);
    }
}

static void run_round(struct round *round, struct ask *asks, size_t count, int64_t patience)
{
    round->open = count;
    for (struct ask *ask = asks; ask < asks + count; ask++) {
        ask->round = round;
        (ask->way.booth[0] ? call_booth : call_gate)(ask);
    }
    round->moved_at = clock_now();
    while (round->open && clock_now() < clock_after(round->moved_at, patience))
        loop_wait(&round->changed, clock_after(round->moved_at, patience));
    for (struct ask *ask = asks; ask < asks + count; ask++)
        hang_up(ask);
}

covey_status ask_all(struct ask *asks, size_t count, int64_t patience)
{
    struct round round = {.changed = PTHREAD_COND_INITIALIZER};
    interfaces_find("", &round.own);
    loop_enter();
    covey_status status = loop_hold();
    if (status == COVEY_OK) {
        run_round(&round, asks, count, patience);
        loop_drop();
    }
    loop_leave();
    return status;
}
