#include "member/desk/enrol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "member/desk/desk.h"
#include "member/desk/echo.h"
#include "net/gate.h"
#include "net/sign.h"
#include "net/socket.h"

#define VERDICT_WITHIN (2 * SECOND) /* after a complaint; it has the tree to cross twice */
#define LAST_WORD_WITHIN (100 * MILLISECOND)
#define REACH_WITHIN (30 * SECOND)
#define ELECTION (-1)

struct enrolment {
    struct lookout lookout;
    const struct member_spec *spec;
    const char *desk_owner;
    struct patience *patience;
    struct roster *roster;
    struct contact mine, parent;
    struct sign machine_sign;
    struct gate gate;
    struct dial dial;
    struct alarm unreached, tick;
    bool dialing;

    struct wire *desk, *above; /* the desk's until it hangs up, and the parent's */
    struct echo echo;          /* of the nearer of those */
    struct child {
        struct enrolment *enrolment;
        struct wire *wire;
        int rank, pid;
        struct echo echo;
    } children[DESK_CHILDREN];
    int n_contacts;

    struct failure failure; /* this rank's complaint, until `failed` makes it the outcome */
    bool failed, dissolved;
    int64_t verdict_due;
    pthread_cond_t changed;
};

static bool is_complete(const struct enrolment *e)
{
    return e->n_contacts == e->spec->size;
}

/* ---- Failing ---- */

static void tell_below(struct enrolment *e, uint32_t type, const void *data, size_t bytes)
{
    for (size_t i = 0; i < LENGTH(e->children); i++)
        if (e->children[i].wire)
            wire_send(e->children[i].wire, type, data, bytes);
}

static void tell_above(struct enrolment *e, uint32_t type, const void *data, size_t bytes)
{
    if (e->above || e->desk)
        wire_send(e->above ? e->above : e->desk, type, data, bytes);
}

static void fail_by(struct enrolment *e, const struct failure *failure)
{
    if (e->failed || e->dissolved)
        return;
    e->failed = true;
    e->failure = *failure;
    tell_below(e, FRAME_FAILURE, failure, sizeof *failure);
    pthread_cond_signal(&e->changed);
}

/* The desk may know of an earlier cause, so this one stands only if the desk does not answer. */
static bool await_verdict(struct enrolment *e, covey_status status)
{
    if (e->failure.status != COVEY_OK || e->dissolved)
        return false;
    e->failure = failure_make(status, e->spec->rank, covey_last_error());
    e->verdict_due = clock_now() + VERDICT_WITHIN;
    pthread_cond_signal(&e->changed);
    return true;
}

/* Takes the cause from the last error, unless `status` is COVEY_OK. */
static void complain(struct enrolment *e, covey_status status)
{
    if (status != COVEY_OK && await_verdict(e, status))
        tell_above(e, FRAME_FAILURE, &e->failure, sizeof e->failure);
}

static void complain_of_own(struct enrolment *e, covey_status status)
{
    if (status != COVEY_OK)
        complain(e, error_set(status, "rank %d on %s: %s", e->mine.rank, e->mine.host,
                              covey_last_error()));
}

/* At a wire's end. If that is this rank's own doing, the others can only take it for a death, and
 * their verdict is not to hide the cause. */
static void check_starvation(struct enrolment *e, const struct wire *wire)
{
    if (!wire->starved)
        return;
    complain_of_own(e, error_no_memory());
    fail_by(e, &e->failure);
}

/* The finder is named too, since it may be the one that is cut off. */
static covey_status report_silence(const struct enrolment *e, const char *who)
{
    covey_status status = patience_report_silence(JOINING, who, e->spec->silence);
    return error_set(status, "%s (reported by rank %d)", covey_last_error(), e->mine.rank);
}

static void lose_above(struct enrolment *e, bool desk, bool silent)
{
    char who[TRACE_CAUSE_MAX / 2];
    struct text text = TEXT(who);
    if (desk || e->parent.rank == e->mine.rank)
        text_add(&text, "%s", e->desk_owner);
    else
        contact_describe(&text, &e->parent);
    if (silent)
        report_silence(e, who);
    else
        error_describe(JOINING " failed: %s has died or given up", who);
    struct failure failure = failure_make(COVEY_ERR_PEER_LOST, e->spec->rank, covey_last_error());
    /* If the silent one comes back, it is not to blame this rank for hanging up. */
    if (silent)
        tell_above(e, FRAME_FAILURE, &failure, sizeof failure);
    fail_by(e, &failure);
}

/* ---- Success ---- */

/* Whoever hears this passes it on, and hangs up on the one who said it. */
static void dissolve(struct enrolment *e)
{
    if (!e->dissolved && !e->failed) {
        e->dissolved = true;
        tell_above(e, FRAME_MET, "", 0);
        tell_below(e, FRAME_MET, "", 0);
    }
    pthread_cond_signal(&e->changed);
}

/* ---- Children ---- */

static void hear_child(struct wire *wire, const struct wire_frame *heard)
{
    struct child *child = wire->owner;
    struct enrolment *e = child->enrolment;
    union frame frame;
    if (echo_hear(&child->echo, wire, heard))
        return;
    if (heard && (heard->type == FRAME_FAILURE || heard->type == FRAME_OVERDUE) &&
        frame_read(heard, e->spec->size, &frame)) {
        tell_above(e, heard->type, heard->data, heard->bytes);
        return;
    }
    check_starvation(e, wire);
    wire_close(wire);
    child->wire = NULL;
    pthread_cond_signal(&e->changed);
    if (heard && heard->type == FRAME_MET && is_complete(e))
        dissolve(e);
    else
        complain(e, patience_report_loss(child->rank, child->pid));
}

static struct child *free_place(struct enrolment *e)
{
    for (size_t i = 0; i < LENGTH(e->children); i++)
        if (!e->children[i].wire)
            return &e->children[i];
    return NULL;
}

/* A faster rank may have its roster, and call for the mesh. */
static void judge(struct gate *gate, const struct hello *hello, struct verdict *verdict)
{
    if (hello->purpose != PURPOSE_TREE)
        verdict->code = VERDICT_LATER;
    else if (!free_place(CONTAINER(gate, struct enrolment, gate)))
        verdict->code = VERDICT_REFUSED;
}

static void take(struct gate *gate, const struct hello *hello, int socket)
{
    struct enrolment *e = CONTAINER(gate, struct enrolment, gate);
    struct child *child = free_place(e);
    *child = (struct child){e, wire_open(socket, hear_child, child), hello->rank, hello->pid, {0}};
    if (!child->wire)
        complain_of_own(e, COVEY_ERR_SYSTEM);
    else if (e->failed)
        wire_send(child->wire, FRAME_FAILURE, &e->failure, sizeof e->failure);
}

static void starve(struct gate *gate)
{
    complain_of_own(CONTAINER(gate, struct enrolment, gate), COVEY_ERR_SYSTEM);
}

/* ---- The parent ---- */

static void hear_above(struct wire *wire, const struct wire_frame *heard);

static void complain_of_parent(struct enrolment *e)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    roster_describe_unreachable(&text, &e->mine, &e->parent, &e->dial);
    complain(e, error_set(COVEY_ERR_PEER_LOST, "%s", cause));
}

static void give_up_on_parent(struct alarm *alarm)
{
    complain_of_parent(CONTAINER(alarm, struct enrolment, unreached));
}

static void attach(struct dial *dial, int socket)
{
    struct enrolment *e = CONTAINER(dial, struct enrolment, dial);
    e->dialing = false;
    alarm_clear(&e->unreached);
    if (socket < 0 && !dial_went_short(dial))
        complain_of_parent(e);
    else if (socket < 0 || !(e->above = wire_open(socket, hear_above, e)))
        complain_of_own(e, COVEY_ERR_SYSTEM);
    else if (e->desk)
        wire_send(e->desk, FRAME_ATTACHED, "", 0);
}

static void seek_parent(struct enrolment *e, const struct contact *parent)
{
    e->parent = *parent;
    if (parent->rank == e->mine.rank) {
        e->above = e->desk;
        e->desk = NULL;
        wire_send(e->above, FRAME_ATTACHED, "", 0);
        return;
    }
    bool near = parent->machine == e->mine.machine;
    e->dial.endpoint = near ? endpoint_loopback(parent->endpoint.port) : parent->endpoint;
    complain_of_own(e, roster_gate_key(e->roster, parent->rank, e->dial.key));
    e->dialing = true;
    dial_start(&e->dial, near ? NULL : &e->roster->interfaces);
    alarm_set(&e->unreached, REACH_WITHIN);
}

static bool take_contacts(struct enrolment *e, const struct wire_frame *heard)
{
    size_t count = heard->bytes / sizeof(struct contact);
    if (count > (size_t)(e->spec->size - e->n_contacts))
        return false;
    memcpy(&e->roster->contacts[e->n_contacts], heard->data, heard->bytes);
    e->n_contacts += (int)count;
    tell_below(e, heard->type, heard->data, heard->bytes);
    pthread_cond_signal(&e->changed);
    return true;
}

/* False if the frame has no business coming by this wire. */
static bool obey(struct enrolment *e, const struct wire *wire, const struct wire_frame *heard)
{
    union frame frame;
    /* A failure may be that this rank's size is wrong, so it is not held to that. */
    if (!frame_read(heard, heard->type == FRAME_FAILURE ? MAX_RANKS : e->spec->size, &frame))
        return false;
    if (heard->type == FRAME_FAILURE) {
        fail_by(e, &frame.failure);
    } else if (heard->type == FRAME_MISSING) {
        patience_warn(e->patience, frame.text);
        tell_below(e, heard->type, heard->data, heard->bytes);
    } else if (heard->type == FRAME_PARENT && wire == e->desk && e->parent.rank < 0) {
        seek_parent(e, &frame.contact);
    } else {
        return heard->type == FRAME_ROSTER && wire == e->above && take_contacts(e, heard);
    }
    return true;
}

static void hear_above(struct wire *wire, const struct wire_frame *heard)
{
    struct enrolment *e = wire->owner;
    bool from_desk = wire == e->desk;
    if (echo_hear(&e->echo, wire, heard) || (heard && obey(e, wire, heard)))
        return;
    check_starvation(e, wire);
    wire_close(wire);
    *(from_desk ? &e->desk : &e->above) = NULL;
    pthread_cond_signal(&e->changed);
    if (heard && heard->type == FRAME_MET && is_complete(e))
        dissolve(e);
    else if (!(from_desk && e->above))
        lose_above(e, from_desk, false);
}

/* ---- Silence ---- */

static void complain_of_silence(struct enrolment *e, const struct child *child)
{
    char who[64];
    snprintf(who, sizeof who, "rank %d (pid %d)", child->rank, child->pid);
    complain(e, report_silence(e, who));
}

static void tick(struct alarm *alarm)
{
    struct enrolment *e = CONTAINER(alarm, struct enrolment, tick);
    struct wire *above = e->above ? e->above : e->desk;
    int64_t silence = e->spec->silence;
    if (e->failed || e->dissolved)
        return;
    if (above && !echo_tick(&e->echo, above, silence))
        lose_above(e, !e->above, true);
    for (struct child *child = e->children; child < e->children + DESK_CHILDREN; child++)
        if (child->wire && !echo_tick(&child->echo, child->wire, silence))
            complain_of_silence(e, child);
    alarm_set(alarm, echo_period(silence));
}

/* ---- The caller's thread ---- */

static bool is_hopeful(const struct enrolment *e)
{
    return !e->failed && e->failure.status == COVEY_OK;
}

/* Without the loop's lock, since a check for interrupts may take long, and the loop gives this
 * rank's signs of life. */
static bool look_out(void *enrolment)
{
    struct enrolment *e = enrolment;
    covey_status status = patience_look_out(e->patience);
    loop_enter();
    complain(e, status);
    bool waits_on = is_hopeful(e) && clock_now() < e->patience->deadline;
    loop_leave();
    return waits_on;
}

/* The first rank to put up the sign gives the machine its number. Whoever can read the sign can
 * also be handed shared memory, whatever its hostname is. */
static covey_status find_machine(struct enrolment *e)
{
    struct venue place;
    TRY(venue_from_key(e->roster->key, ELECTION, &place));
    e->mine.machine = e->mine.rank;
    while (is_hopeful(e) && !sign_put_up(&e->machine_sign, place.name, e->mine.rank)) {
        if (errno != EADDRINUSE)
            return error_system("cannot listen at @%s", place.name);
        int32_t number;
        loop_leave();
        bool read = sign_read(place.name, look_out, e, &number);
        if (!read && look_out(e))
            patience_pause(e->patience);
        loop_enter();
        if (read && number >= 0 && number < e->spec->size) {
            e->mine.machine = number;
            break;
        }
        if (clock_now() >= e->patience->deadline)
            return error_set(COVEY_ERR_TIMEOUT, "the first rank of this machine does not answer");
    }
    return COVEY_OK;
}

static covey_status introduce(struct enrolment *e, const struct entrance *entrance)
{
    static const struct gatekeeper keeper = {judge, take, starve};
    const struct member_spec *spec = e->spec;
    struct roster *roster = e->roster;
    unsigned char key[AUTH_BYTES];
    roster->listen_ip = entrance->welcome.ip;
    if (ip_is_any(&roster->listen_ip)) /* afresh, since one may have come up during the search */
        TRY(interfaces_find(spec->params->ifname, &roster->interfaces));
    struct in6_addr working = tcp_own_ip(entrance->socket);
    interfaces_include(&roster->interfaces, &working);
    if (!roster->interfaces.offered.count && ip_is_any(&roster->listen_ip))
        roster->listen_ip = endpoint_loopback(0).ips[0];

    TRY(auth_derive_subkey(spec->venue.key, entrance->welcome.token, AUTH_BYTES, roster->key));
    TRY(roster_gate_key(roster, spec->rank, key));
    TRY(roster_listen(&roster->listen_ip, spec->params->ports, &roster->listener));
    TRY(gate_open(&e->gate, roster->listener.socket, key, &keeper));
    TRY(find_machine(e));
    if (!is_hopeful(e))
        return COVEY_OK;
    e->mine.endpoint = roster->interfaces.offered;
    e->mine.endpoint.port = roster->listener.port;
    tell_above(e, FRAME_ENROL, &e->mine, sizeof e->mine);
    return COVEY_OK;
}

static void time_out(struct enrolment *e)
{
    const struct patience *patience = e->patience;
    int64_t timeout = patience->deadline - patience->start;
    char whom[100], cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    snprintf(whom, sizeof whom, "%s, or a rank that passes on its word, does not answer",
             e->desk_owner);
    patience_describe_timeout(&text, patience, whom);
    if (e->dialing)
        complain_of_parent(e);
    else if (await_verdict(e, error_set(COVEY_ERR_TIMEOUT, "%s", cause)))
        tell_above(e, FRAME_OVERDUE, &timeout, sizeof timeout);
}

static covey_status report(const struct enrolment *e)
{
    return e->failed ? error_set((covey_status)e->failure.status, "%s", e->failure.cause)
                     : COVEY_OK;
}

static void wait_and_look_out(struct enrolment *e)
{
    const struct patience *patience = e->patience;
    int64_t until = clock_earlier(patience->deadline, clock_now() + patience->probe_every);
    if (loop_wait(&e->changed, until))
        return;
    loop_leave();
    look_out(e);
    loop_enter();
}

static covey_status await_roster(struct enrolment *e)
{
    int64_t deadline = e->patience->deadline;
    while (!e->failed && !is_complete(e)) {
        if (e->failure.status == COVEY_OK && clock_now() >= deadline)
            time_out(e);
        else if (e->failure.status == COVEY_OK)
            wait_and_look_out(e);
        else if (clock_now() >= e->verdict_due)
            fail_by(e, &e->failure);
        else
            loop_wait(&e->changed, e->verdict_due);
    }
    return report(e);
}

/* ---- From the roster on ---- */

static covey_status check_tree(struct lookout *lookout)
{
    struct enrolment *e = CONTAINER(lookout, struct enrolment, lookout);
    loop_enter();
    if (e->failure.status != COVEY_OK && clock_now() >= e->verdict_due)
        fail_by(e, &e->failure);
    covey_status status = report(e);
    loop_leave();
    return status;
}

static void await_outcome(struct enrolment *e, int64_t within)
{
    int64_t until = clock_now() + within;
    while (!e->failed && !e->dissolved && loop_wait(&e->changed, until))
        continue;
}

/* A rank that seems lost may only have given up. The tree sees every real loss for itself. */
static covey_status explain(struct lookout *lookout, const struct failure *own)
{
    struct enrolment *e = CONTAINER(lookout, struct enrolment, lookout);
    covey_status status = (covey_status)own->status, better = COVEY_OK;
    bool is_local = status == COVEY_ERR_SYSTEM || status == COVEY_ERR_NO_MEMORY;
    loop_enter();
    if (status == COVEY_ERR_PEER_LOST)
        await_outcome(e, VERDICT_WITHIN);
    if (status == COVEY_ERR_PEER_LOST && e->failed)
        better = error_set((covey_status)e->failure.status, "comm \"%s\": %s", e->spec->name,
                           e->failure.cause);
    else if (is_local && own->finder == e->mine.rank)
        complain_of_own(e, error_set(status, "%s", own->cause));
    else
        complain(e, error_set(status, "%s", own->cause));
    await_outcome(e, is_local ? VERDICT_WITHIN : LAST_WORD_WITHIN);
    fail_by(e, &e->failure);
    loop_leave();
    return better;
}

static bool has_neighbours(const struct enrolment *e)
{
    for (size_t i = 0; i < LENGTH(e->children); i++)
        if (e->children[i].wire)
            return true;
    return e->above;
}

static void stop_admitting(struct enrolment *e)
{
    if (e->dialing)
        dial_cancel(&e->dial);
    e->dialing = false;
    alarm_clear(&e->unreached);
    gate_close(&e->gate);
    sign_take_down(&e->machine_sign);
}

/* To hang up first could lose the last frame, and the neighbour would take that for a death. */
void enrol_end(struct lookout *tree, bool met)
{
    struct enrolment *e = CONTAINER(tree, struct enrolment, lookout);
    int64_t until = clock_now() + clock_earlier(VERDICT_WITHIN, e->spec->silence);
    loop_enter();
    if (met)
        dissolve(e);
    while (e->dissolved && has_neighbours(e) && loop_wait(&e->changed, until))
        continue;
    alarm_clear(&e->tick);
    for (size_t i = 0; i < LENGTH(e->children); i++)
        wire_close(e->children[i].wire);
    wire_close(e->desk);
    wire_close(e->above);
    loop_leave();
    free(e);
}

covey_status enrol(const struct member_spec *spec, struct patience *patience,
                   const struct entrance *entrance, struct roster *roster, struct lookout **out)
{
    struct enrolment *e = malloc(sizeof *e);
    roster->contacts = malloc((size_t)spec->size * sizeof *roster->contacts);
    if (!e || !roster->contacts) {
        free(e);
        socket_close(entrance->socket);
        return error_no_memory();
    }
    *e = (struct enrolment){
        .lookout = {.check = check_tree, .explain = explain},
        .spec = spec,
        .desk_owner = seek_desk_owner(&spec->venue),
        .patience = patience,
        .roster = roster,
        .mine = {.rank = spec->rank, .pid = getpid(), .links = (uint32_t)spec->params->links},
        .parent.rank = -1,
        .machine_sign.source.fd = -1,
        .gate.source.fd = -1,
        .dial = {.hello = seek_hello(spec, PURPOSE_TREE), .done = attach},
        .changed = PTHREAD_COND_INITIALIZER,
    };
    gethostname(e->mine.host, sizeof e->mine.host - 1);
    alarm_init(&e->unreached, give_up_on_parent);
    alarm_init(&e->tick, tick);
    loop_enter();
    e->desk = wire_open(entrance->socket, hear_above, e);
    covey_status status = COVEY_ERR_SYSTEM;
    if (e->desk) {
        alarm_set(&e->tick, echo_period(spec->silence));
        complain_of_own(e, introduce(e, entrance));
        status = await_roster(e);
    }
    stop_admitting(e);
    loop_leave();
    if (status == COVEY_OK)
        *out = &e->lookout;
    else
        enrol_end(&e->lookout, false);
    return status;
}
