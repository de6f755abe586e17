#include "member/desk/tree.h"

#include <stdio.h>

#include "base/error.h"

#define REACH_WITHIN (30 * SECOND)

bool tree_is_complete(const struct enrolment *e)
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

void tree_tell_above(struct enrolment *e, uint32_t type, const void *data, size_t bytes)
{
    if (e->above || e->desk)
        wire_send(e->above ? e->above : e->desk, type, data, bytes);
}

void tree_fail_by(struct enrolment *e, const struct failure *failure)
{
    if (e->failed || e->dissolved)
        return;
    e->failed = true;
    /* A shortage may have cost this rank a connection, which the other end takes for a death. */
    if (failure->status != COVEY_ERR_PEER_LOST || !error_is_shortage(e->failure.status))
        e->failure = *failure;
    tell_below(e, FRAME_FAILURE, &e->failure, sizeof e->failure);
    pthread_cond_signal(&e->changed);
}

bool tree_await_verdict(struct enrolment *e, covey_status status)
{
    if (e->failure.status != COVEY_OK || e->dissolved)
        return false;
    e->failure = failure_make(status, e->spec->rank, covey_last_error());
    e->verdict_due = clock_now() + VERDICT_WITHIN;
    pthread_cond_signal(&e->changed);
    return true;
}

void tree_complain(struct enrolment *e, covey_status status)
{
    if (status != COVEY_OK && tree_await_verdict(e, status))
        tree_tell_above(e, FRAME_FAILURE, &e->failure, sizeof e->failure);
}

void tree_complain_of_own(struct enrolment *e, covey_status status)
{
    if (status != COVEY_OK)
        tree_complain(e, error_set(status, "rank %d on %s: %s", e->mine.rank, e->mine.host,
                                   covey_last_error()));
}

static void check_starvation(struct enrolment *e, const struct wire *wire)
{
    if (wire->starved)
        tree_complain_of_own(e, error_no_memory());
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
        tree_tell_above(e, FRAME_FAILURE, &failure, sizeof failure);
    tree_fail_by(e, &failure);
}

/* ---- Success ---- */

/* Whoever hears this passes it on, and hangs up on the one who said it. */
void tree_dissolve(struct enrolment *e)
{
    if (!e->dissolved && !e->failed) {
        e->dissolved = true;
        tree_tell_above(e, FRAME_MET, "", 0);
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
        tree_tell_above(e, heard->type, heard->data, heard->bytes);
        return;
    }
    check_starvation(e, wire);
    wire_close(wire);
    child->wire = NULL;
    pthread_cond_signal(&e->changed);
    if (heard && heard->type == FRAME_MET && tree_is_complete(e))
        tree_dissolve(e);
    else
        tree_complain(e, patience_report_loss(child->rank, child->pid));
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
        tree_complain_of_own(e, COVEY_ERR_SYSTEM);
    else if (e->failed)
        wire_send(child->wire, FRAME_FAILURE, &e->failure, sizeof e->failure);
}

static void starve(struct gate *gate)
{
    tree_complain_of_own(CONTAINER(gate, struct enrolment, gate), COVEY_ERR_SYSTEM);
}

const struct gatekeeper tree_gatekeeper = {judge, take, starve};

/* ---- The parent ---- */

static void hear_above(struct wire *wire, const struct wire_frame *heard);

void tree_complain_of_parent(struct enrolment *e)
{
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    roster_describe_unreachable(&text, &e->mine, &e->parent, &e->dial);
    tree_complain(e, error_set(COVEY_ERR_PEER_LOST, "%s", cause));
}

static void give_up_on_parent(struct alarm *alarm)
{
    tree_complain_of_parent(CONTAINER(alarm, struct enrolment, unreached));
}

static void attach(struct dial *dial, int socket)
{
    struct enrolment *e = CONTAINER(dial, struct enrolment, dial);
    e->dialing = false;
    alarm_clear(&e->unreached);
    if (socket < 0 && !dial_went_short(dial))
        tree_complain_of_parent(e);
    else if (socket < 0 || !(e->above = wire_open(socket, hear_above, e)))
        tree_complain_of_own(e, COVEY_ERR_SYSTEM);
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
    tree_complain_of_own(e, roster_gate_key(e->roster, parent->rank, e->dial.key));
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
        tree_fail_by(e, &frame.failure);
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
    if (heard && heard->type == FRAME_MET && tree_is_complete(e))
        tree_dissolve(e);
    else if (!(from_desk && e->above))
        lose_above(e, from_desk, false);
}

/* ---- Silence ---- */

static void complain_of_silence(struct enrolment *e, const struct child *child)
{
    char who[64];
    snprintf(who, sizeof who, "rank %d (pid %d)", child->rank, child->pid);
    tree_complain(e, report_silence(e, who));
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

/* ---- Coming and going ---- */

bool tree_enter(struct enrolment *e, int socket)
{
    e->parent.rank = e->machine_sign.source.fd = e->gate.source.fd = -1;
    e->dial = (struct dial){.hello = seek_hello(e->spec, PURPOSE_TREE), .done = attach};
    alarm_init(&e->unreached, give_up_on_parent);
    alarm_init(&e->tick, tick);
    e->desk = wire_open(socket, hear_above, e);
    if (e->desk)
        alarm_set(&e->tick, echo_period(e->spec->silence));
    return e->desk;
}

bool tree_has_neighbours(const struct enrolment *e)
{
    for (size_t i = 0; i < LENGTH(e->children); i++)
        if (e->children[i].wire)
            return true;
    return e->above;
}

void tree_stop_admitting(struct enrolment *e)
{
    if (e->dialing)
        dial_cancel(&e->dial);
    e->dialing = false;
    alarm_clear(&e->unreached);
    gate_close(&e->gate);
    sign_take_down(&e->machine_sign);
}

void tree_leave(struct enrolment *e)
{
    alarm_clear(&e->tick);
    for (size_t i = 0; i < LENGTH(e->children); i++)
        wire_close(e->children[i].wire);
    wire_close(e->desk);
    wire_close(e->above);
}
