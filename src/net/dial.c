#include "net/dial.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "net/greet.h"
#include "net/tcp.h"

#define HEAD_START (50 * MILLISECOND)
#define CONNECTED_HEAD_START SECOND /* a busy listener must not send us to a slower interface */
#define LONGEST_PAUSE (50 * MILLISECOND)
#define MOST_HANG_UPS 32 /* a gate hangs up when it is crowded, or changes hands */

static bool is_under_way(int state)
{
    return state == DIAL_CONNECTING || state == DIAL_OPENED || state == DIAL_KNOCKED;
}

static struct dial_attempt *first_in(struct dial *dial, int state)
{
    for (size_t i = 0; i < dial->endpoint.count; i++)
        if (dial->attempts[i].state == state)
            return &dial->attempts[i];
    return NULL;
}

bool dial_met(const struct dial *dial, int state)
{
    return first_in((struct dial *)dial, state) != NULL;
}

static void hang_up(struct dial_attempt *attempt, int state)
{
    if (attempt->source.fd >= 0) {
        loop_forget(&attempt->source);
        socket_close(attempt->source.fd);
    }
    attempt->source.fd = -1;
    attempt->state = state;
}

void dial_cancel(struct dial *dial)
{
    alarm_clear(&dial->next);
    for (size_t i = 0; i < dial->endpoint.count; i++)
        hang_up(&dial->attempts[i], dial->attempts[i].state);
}

static void give_up(struct dial_attempt *attempt, int state)
{
    hang_up(attempt, state);
    alarm_set(&attempt->dial->next, 0);
}

static void put_off(struct dial_attempt *attempt)
{
    struct dial *dial = attempt->dial;
    hang_up(attempt, DIAL_PUT_OFF);
    alarm_set(&dial->next, clock_earlier(MILLISECOND * ++dial->put_offs, LONGEST_PAUSE));
}

static void note_hang_up(struct dial_attempt *attempt)
{
    if (attempt->dial->hang_ups++ < MOST_HANG_UPS)
        put_off(attempt);
    else
        give_up(attempt, DIAL_HUNG_UP);
}

static void open_up(struct dial_attempt *attempt)
{
    int code = tcp_error(attempt->source.fd);
    if (code && code != ECONNRESET && code != EPIPE) {
        give_up(attempt, code);
    } else if (code || !greet_say(attempt->source.fd, &attempt->handshake, AUTH_OPENING, NULL)) {
        note_hang_up(attempt);
    } else {
        attempt->state = DIAL_OPENED;
        loop_watch(&attempt->source, EPOLLIN);
        alarm_set(&attempt->dial->next, CONNECTED_HEAD_START);
    }
}

/* Only one address may knock, or the listener would welcome this caller twice. */
static void knock(struct dial_attempt *attempt)
{
    struct dial *dial = attempt->dial;
    alarm_clear(&dial->next);
    for (struct dial_attempt *other = dial->attempts; other < dial->attempts + dial->endpoint.count;
         other++)
        if (other != attempt && (is_under_way(other->state) || other->state == DIAL_PUT_OFF))
            hang_up(other, DIAL_UNTRIED);
    attempt->state = DIAL_KNOCKED;
    if (!greet_say(attempt->source.fd, &attempt->handshake, AUTH_KNOCK, &dial->hello))
        note_hang_up(attempt);
}

static void take_answer(struct dial_attempt *attempt)
{
    struct dial *dial = attempt->dial;
    const struct verdict *verdict = &attempt->handshake.heard.verdict;
    if (verdict->version == PROTOCOL_VERSION && verdict->code == VERDICT_LATER) {
        put_off(attempt);
        return;
    }
    dial->answered = true;
    dial->verdict = *verdict;
    dial->ip = dial->endpoint.ips[attempt - dial->attempts];
    int socket = -1;
    if (verdict->version == PROTOCOL_VERSION && verdict->code == VERDICT_WELCOME) {
        loop_forget(&attempt->source);
        socket = attempt->source.fd;
        attempt->source.fd = -1;
    }
    dial_cancel(dial);
    dial->done(dial, socket);
}

/* The listener may have welcomed this caller, so no address may knock again. */
static void miss_answer(struct dial_attempt *attempt)
{
    struct dial *dial = attempt->dial;
    attempt->state = DIAL_UNCHECKED;
    dial_cancel(dial);
    dial->done(dial, -1);
}

static void go_on(struct source *source)
{
    struct dial_attempt *attempt = CONTAINER(source, struct dial_attempt, source);
    bool knocked = attempt->state == DIAL_KNOCKED;
    enum hearing hearing;
    if (attempt->state == DIAL_CONNECTING) {
        if (socket_poll(&(struct pollfd){.fd = source->fd, .events = POLLOUT}, 1, 0))
            open_up(attempt);
    } else if (!greet_hear(source->fd, &attempt->handshake, knocked ? AUTH_ANSWER : AUTH_CHALLENGE,
                           &hearing)) {
        note_hang_up(attempt);
    } else if (hearing == HEARD_PROOF) {
        (knocked ? take_answer : knock)(attempt);
    } else if (hearing == HEARD_UNCHECKED) {
        (knocked ? miss_answer : note_hang_up)(attempt);
    } else if (hearing != HEARD_PART) {
        give_up(attempt, hearing == HEARD_STRANGER ? DIAL_STRANGER : DIAL_WRONG_KEY);
    }
}

static void begin(struct dial_attempt *attempt)
{
    struct dial *dial = attempt->dial;
    attempt->handshake = (struct handshake){.key = dial->key};
    attempt->state = DIAL_CONNECTING;
    attempt->source.fd = tcp_connect_from(
        &dial->from, &dial->endpoint.ips[attempt - dial->attempts], dial->endpoint.port);
    if (attempt->source.fd < 0 || !loop_watch(&attempt->source, EPOLLOUT))
        give_up(attempt, errno);
    else
        alarm_set(&dial->next, HEAD_START);
}

static void try_next(struct alarm *alarm)
{
    struct dial *dial = CONTAINER(alarm, struct dial, next);
    struct dial_attempt *attempt = first_in(dial, DIAL_PUT_OFF);
    if (attempt || (attempt = first_in(dial, DIAL_UNTRIED))) {
        begin(attempt);
        return;
    }
    for (size_t i = 0; i < dial->endpoint.count; i++)
        if (is_under_way(dial->attempts[i].state))
            return;
    dial->done(dial, -1);
}

void dial_start(struct dial *dial, const struct interfaces *own)
{
    dial->hello.version = PROTOCOL_VERSION;
    dial->answered = false;
    dial->put_offs = dial->hang_ups = 0;
    for (size_t i = 0; i < dial->endpoint.count; i++) {
        bool leads_back = own && interfaces_own(own, &dial->endpoint.ips[i]);
        dial->attempts[i] =
            (struct dial_attempt){.source = {-1, go_on},
                                  .dial = dial,
                                  .state = leads_back ? DIAL_OWN_ADDRESS : DIAL_UNTRIED};
    }
    alarm_init(&dial->next, try_next);
    alarm_set(&dial->next, 0);
}

bool dial_went_short(const struct dial *dial)
{
    static const int shortages[] = {EMFILE, ENFILE, ENOMEM, ENOBUFS, ENOSPC};
    if (dial_met(dial, DIAL_UNCHECKED)) {
        error_describe("cannot open a connection: libcrypto cannot check the other side's proof");
        return true;
    }
    for (size_t i = 0; i < LENGTH(shortages); i++)
        if (dial_met(dial, shortages[i])) {
            errno = shortages[i];
            error_system("cannot open a connection");
            return true;
        }
    return false;
}

static const char *describe_state(int state)
{
    static const char *const states[] = {
        [-DIAL_UNTRIED] = "not yet",
        [-DIAL_CONNECTING] = "no answer",
        [-DIAL_OPENED] = "connected, but no answer",
        [-DIAL_KNOCKED] = "connected, but no answer",
        [-DIAL_PUT_OFF] = "not ready",
        [-DIAL_HUNG_UP] = "hangs up",
        [-DIAL_STRANGER] = "something else listens there",
        [-DIAL_WRONG_KEY] = "another secret",
        [-DIAL_OWN_ADDRESS] = "also this machine's address",
        [-DIAL_UNCHECKED] = "libcrypto failed",
    };
    return state > 0 ? strerror(state) : states[-state];
}

void dial_describe(struct text *text, const struct dial *dial)
{
    text_add(text, dial->endpoint.count ? "tried " : "it has no address beyond loopback");
    for (size_t i = 0; i < dial->endpoint.count; i++) {
        text_add(text, "%s", i ? ", " : "");
        ip_describe(text, &dial->endpoint.ips[i], dial->endpoint.port);
        text_add(text, " (%s)", describe_state(dial->attempts[i].state));
    }
}
