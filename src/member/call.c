/* The side of join.h that every rank but 0 plays. COVEY_PENDING means "call again". */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "member/join.h"
#include "net/socket.h"

#define NOT_LISTENING "has not arrived: nobody listens"
#define NOT_ANSWERING "does not answer"
struct call {
    const struct member_spec *spec;
    struct patience *patience;
    int socket;
    struct auth_nonces nonces;
};

static int first_rank(const struct member_spec *spec)
{
    return mates_rank(&spec->mates, 0);
}

static covey_status mind_clock(const struct call *call, const char *problem)
{
    char whom[160];
    struct text text = TEXT(whom);
    text_add(&text, "rank %d %s at @%s", first_rank(call->spec), problem, call->spec->venue.name);
    return patience_check(call->patience, whom);
}

static covey_status await_packet(const struct call *call)
{
    while (!socket_wait(call->socket, patience_next(call->patience))) {
        if (patience_should_probe(call->patience, clock_now()))
            TRY(patience_look_out(call->patience));
        TRY(mind_clock(call, NOT_ANSWERING));
    }
    return COVEY_OK;
}

static covey_status refuse_stranger(const struct call *call)
{
    return error_set(COVEY_ERR_SYSTEM,
                     "whatever listens at @%s is not a rank of Covey; choose another port",
                     call->spec->venue.name);
}

/* A listener that closes on its queue has finished the previous communicator at this venue. */
static covey_status hear_challenge(struct call *call)
{
    TRY(await_packet(call));
    ssize_t length = socket_receive(call->socket, call->nonces.listener, AUTH_BYTES);
    if (length <= 0)
        return COVEY_PENDING;
    return length == AUTH_BYTES ? COVEY_OK : refuse_stranger(call);
}

static covey_status knock(struct call *call)
{
    const struct member_spec *spec = call->spec;
    struct join_knock packet = {.hello = {.version = JOIN_VERSION,
                                          .pid = getpid(),
                                          .thread = gettid(),
                                          .rank = spec->rank,
                                          .size = spec->size,
                                          .area_bytes = spec->area_bytes}};
    TRY(auth_random(call->nonces.caller, AUTH_BYTES));
    memcpy(packet.nonce, call->nonces.caller, AUTH_BYTES);
    TRY(auth_sign(spec->venue.key, AUTH_CALLER, &call->nonces, &packet.hello, sizeof packet.hello,
                  packet.proof));
    /* If rank 0 has hung up, what it sent last tells why. */
    if (!socket_send(call->socket, &packet, sizeof packet, -1) && errno != EPIPE &&
        errno != ECONNRESET)
        return error_system("cannot send to rank %d", first_rank(spec));
    return COVEY_OK;
}

static covey_status hear_answer(const struct call *call, struct join_answer *answer)
{
    const struct venue *venue = &call->spec->venue;
    TRY(await_packet(call));
    ssize_t length = socket_peek(call->socket, answer, sizeof *answer);
    if (length < 0)
        return error_system("cannot receive from rank %d", first_rank(call->spec));
    if (length == 0)
        return error_set(COVEY_ERR_PEER_LOST, JOINING " failed: rank %d has died or given up",
                         first_rank(call->spec));
    if (length == 1)
        return COVEY_PENDING;
    if (length != sizeof *answer)
        return refuse_stranger(call);
    covey_status status = auth_check(venue->key, AUTH_LISTENER, &call->nonces, &answer->verdict,
                                     sizeof answer->verdict, answer->proof);
    if (status == COVEY_ERR_MISMATCH)
        return error_set(COVEY_ERR_MISMATCH,
                         "rank %d has another secret than the rank %d that listens at @%s; give "
                         "all ranks the same secret, and each job its own port",
                         call->spec->rank, first_rank(call->spec), venue->name);
    return status;
}

static covey_status converse(struct call *call, struct member *member)
{
    struct join_answer answer;
    const struct join_verdict *verdict = &answer.verdict;
    TRY(hear_challenge(call));
    TRY(knock(call));
    TRY(hear_answer(call, &answer));
    if (verdict->status != COVEY_OK)
        return error_set((covey_status)verdict->status, "%.*s", (int)sizeof verdict->cause,
                         verdict->cause);
    return segment_receive(member, call->spec, &verdict->segment, call->socket);
}

covey_status join_call(struct member *member, const struct member_spec *spec,
                       struct patience *patience)
{
    struct call call = {.spec = spec, .patience = patience};
    for (;; patience_pause(patience)) {
        call.socket = socket_connect(spec->venue.name);
        bool refused = call.socket < 0 && errno == ECONNREFUSED;
        if (call.socket >= 0) {
            covey_status status = converse(&call, member);
            socket_close(call.socket);
            if (status != COVEY_PENDING)
                return status;
        } else if (!refused && errno != EAGAIN && errno != EINTR) {
            return error_system("cannot call rank %d at @%s", first_rank(spec), spec->venue.name);
        }
        if (patience_should_probe(patience, clock_now()))
            TRY(join_look_out(spec));
        TRY(mind_clock(&call, refused ? NOT_LISTENING : NOT_ANSWERING));
    }
}
