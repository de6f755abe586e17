/* Rank 0's side of join.h. */
#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "member/join.h"
#include "member/lobby.h"
#include "net/socket.h"

/* How long rank 0 stays after a failure, to tell it to ranks that are still starting. They would
 * otherwise wait out their deadlines, and blame rank 0. */
#define LINGER SECOND

struct admission {
    struct member *member;
    const struct member_spec *spec;
    struct patience *patience;
    int seated, answered, expected; /* ranks other than 0 */
    bool warned_of_secret;
    struct caller {
        int32_t pid, thread;
    } callers[HOST_MAX_RANKS]; /* by seat: who got an answer; zeroes if nobody did */
    struct lobby lobby;
};

static bool has_failed(const struct admission *admission)
{
    return trace_status(&admission->member->trace) != COVEY_OK;
}

/* Makes this thread's last error the communicator's, unless `status` is COVEY_OK. */
static void fail_with(struct admission *admission, covey_status status)
{
    if (status != COVEY_OK)
        trace_fail(&admission->member->trace, status, covey_last_error());
}

/* Where the rank is noted among the callers, or 0 if it cannot be. */
static int seat_of(const struct admission *admission, int rank)
{
    const struct member_spec *spec = admission->spec;
    int bound = spec->mates.seat_of ? spec->size : HOST_MAX_RANKS;
    int seat = rank > 0 && rank < bound ? mates_seat(&spec->mates, rank) : 0;
    return seat > 0 ? seat : 0;
}

static covey_status check_hello(const struct admission *admission, const struct join_hello *hello)
{
    const struct member_spec *spec = admission->spec;
    if (hello->version != JOIN_VERSION)
        return error_set(COVEY_ERR_MISMATCH,
                         "rank %d speaks protocol version %u, but rank 0 version %d; give all "
                         "ranks the same version of Covey",
                         hello->rank, hello->version, JOIN_VERSION);
    if (hello->size != spec->size || !seat_of(admission, hello->rank) || hello->rank >= spec->size)
        return error_set(COVEY_ERR_MISMATCH,
                         "the world sizes differ: rank %d (pid %d) has size %d, but rank 0 has "
                         "size %d",
                         hello->rank, hello->pid, hello->size, spec->size);
    if (hello->area_bytes != spec->area_bytes)
        return error_set(
            COVEY_ERR_MISMATCH,
            "rank %d wants %zu bytes of shared memory per rank, but rank %d wants %zu; "
            "give all ranks the same settings and version of Covey",
            hello->rank, (size_t)hello->area_bytes, spec->rank, spec->area_bytes);
    const struct caller *earlier = &admission->callers[seat_of(admission, hello->rank)];
    if (earlier->thread)
        return error_set(COVEY_ERR_MISMATCH,
                         "duplicate rank: both pid %d and pid %d claim to be rank %d", earlier->pid,
                         hello->pid, hello->rank);
    return COVEY_OK;
}

/* Gives the segment, or the cause of the communicator's failure. True if the segment was sent. */
static bool answer(struct admission *admission, const struct guest *guest)
{
    const struct trace *trace = &admission->member->trace;
    const struct segment *segment = admission->member->segment;
    struct join_answer packet = {
        .verdict = {.status = trace_status(trace), .segment = segment->id}};
    bool good = packet.verdict.status == COVEY_OK;
    struct text cause = TEXT(packet.verdict.cause);
    if (!good)
        text_add(&cause, "%s", trace_failure(trace)->cause);
    covey_status status = auth_sign(admission->spec->venue.key, AUTH_LISTENER, &guest->nonces,
                                    &packet.verdict, sizeof packet.verdict, packet.proof);
    fail_with(admission, status);
    if (status != COVEY_OK) /* an unsigned answer would pass for one under another secret */
        return false;
    if (socket_send(guest->socket, &packet, sizeof packet, good ? segment->fd : -1))
        return good;
    if (errno != EPIPE && errno != ECONNRESET)
        fail_with(admission,
                  error_system("rank %d cannot hand out the shared memory", trace->rank));
    return false;
}

/* If the rank has given up, the lookout may know why. */
static void fail_by_loss(struct admission *admission, int rank)
{
    fail_with(admission, join_look_out(admission->spec));
    fail_with(admission,
              patience_report_loss(rank, admission->callers[seat_of(admission, rank)].pid));
}

/* Whoever knows of the failure and calls again wants the next communicator at this venue. */
static bool is_back(const struct admission *admission, const struct join_hello *hello)
{
    int seat = seat_of(admission, hello->rank);
    return has_failed(admission) && seat && admission->callers[seat].pid == hello->pid &&
           admission->callers[seat].thread == hello->thread;
}

static void greet(struct admission *admission, struct guest *guest, const struct join_hello *hello)
{
    if (is_back(admission, hello)) {
        guest_put_off(guest);
        return;
    }
    fail_with(admission, check_hello(admission, hello));
    int seat = seat_of(admission, hello->rank);
    if (seat)
        admission->callers[seat] = (struct caller){hello->pid, hello->thread};
    if (hello->version == JOIN_VERSION && !admission->spec->mates.seat_of &&
        hello->size > admission->expected)
        admission->expected = hello->size - 1;
    admission->answered++;
    if (answer(admission, guest)) {
        guest->rank = hello->rank;
        return;
    }
    if (!has_failed(admission))
        fail_by_loss(admission, hello->rank);
    guest_drop(guest);
}

static void refuse_secret(struct admission *admission, struct guest *guest)
{
    socket_send(guest->socket, &(struct join_answer){0}, sizeof(struct join_answer), -1);
    guest_drop(guest);
    if (!admission->warned_of_secret)
        log_warn("comm \"%s\": rank 0 turned away a caller with the wrong secret, and goes on",
                 admission->spec->name);
    admission->warned_of_secret = true;
}

static void hear_knock(struct admission *admission, struct guest *guest)
{
    struct join_knock knock;
    if (socket_receive(guest->socket, &knock, sizeof knock) != sizeof knock) {
        guest_put_off(guest);
        return;
    }
    memcpy(guest->nonces.caller, knock.nonce, AUTH_BYTES);
    covey_status status = auth_check(admission->spec->venue.key, AUTH_CALLER, &guest->nonces,
                                     &knock.hello, sizeof knock.hello, knock.proof);
    if (status == COVEY_OK) {
        greet(admission, guest, &knock.hello);
    } else if (status == COVEY_ERR_MISMATCH) {
        refuse_secret(admission, guest);
    } else {
        fail_with(admission, status);
        guest_put_off(guest); /* to hear of that failure */
    }
}

/* A rank hangs up once it has its seat, and from then on its lock tells whether it lives. */
static void see_off(struct admission *admission, struct guest *guest)
{
    if (atomic_load(&admission->member->segment->seats[seat_of(admission, guest->rank)].taken))
        admission->seated++;
    else
        fail_by_loss(admission, guest->rank);
    guest_drop(guest);
}

static bool serve(struct admission *admission, int64_t deadline)
{
    struct lobby *lobby = &admission->lobby;
    covey_status status = lobby_wait(lobby, deadline);
    fail_with(admission, status);
    for (size_t i = 0; i < lobby->count; i++) {
        struct guest *guest = &lobby->guests[i];
        if (guest->ready && guest->rank)
            see_off(admission, guest);
        else if (guest->ready)
            hear_knock(admission, guest);
    }
    return status == COVEY_OK;
}

static void seat_all(struct admission *admission)
{
    struct member *member = admission->member;
    struct patience *patience = admission->patience;
    while (!has_failed(admission)) {
        serve(admission, patience_next(patience));
        if (admission->seated == member->trace.mates.count - 1)
            return;
        int64_t now = clock_now();
        if (patience_should_probe(patience, now)) {
            for (int seat = 1; seat < member->trace.mates.count; seat++)
                meeting_probe(member, patience, seat);
            fail_with(admission, join_look_out(admission->spec));
            fail_with(admission, interrupt_check(patience->doing));
        }
        meeting_mind_clock(member, patience, now);
    }
}

static bool all_will_learn(const struct member_spec *spec)
{
    return spec->all_look_out && join_look_out(spec) != COVEY_OK;
}

static void linger(struct admission *admission)
{
    int64_t until = clock_now() + LINGER;
    if (until > admission->patience->deadline)
        until = admission->patience->deadline;
    while (admission->answered < admission->expected && !all_will_learn(admission->spec)) {
        int64_t now = clock_now();
        if (now >= until ||
            !serve(admission, clock_earlier(until, now + admission->patience->probe_every)))
            return;
    }
}

covey_status join_admit(struct member *member, const struct member_spec *spec,
                        struct patience *patience)
{
    struct admission admission = {
        .member = member, .spec = spec, .patience = patience, .expected = spec->mates.count - 1};
    covey_status status =
        lobby_open(&admission.lobby, spec->rank, spec->venue.name, patience->deadline);
    fail_with(&admission, status);
    TRY(status);
    seat_all(&admission);
    status = trace_status(&member->trace);
    if (status != COVEY_OK && status != COVEY_ERR_TIMEOUT)
        linger(&admission);
    lobby_close(&admission.lobby);
    return status;
}
