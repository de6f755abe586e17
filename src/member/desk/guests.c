/* The desk's side of its connections: it enrols the guests, and tells them the result. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "member/desk/echo.h"
#include "member/desk/inner.h"
#include "member/desk/seek.h"

#define MOST_GUESTS 128
/* A guest that hangs up before its first word may have given up for a cause that is about to be
 * told here, and had no way to say so. */
#define EXCUSED_WITHIN (500 * MILLISECOND)

struct guest {
    struct list node;
    struct desk *desk;
    struct wire *wire;
    struct echo echo;
    int rank, pid;
    enum { GUEST_NEW, GUEST_ENROLLED, GUEST_ENROLLED_HERE, GUEST_CHILD } stage;
};

/* ---- Ending ---- */

static void dismiss(struct guest *guest)
{
    struct desk *desk = guest->desk;
    wire_close(guest->wire);
    list_remove(&guest->node);
    free(guest);
    gate_pause(&desk->gate, --desk->n_guests >= MOST_GUESTS);
}

void guests_dismiss_all(struct desk *desk)
{
    list_each (struct guest, guest, &desk->guests, node)
        dismiss(guest);
    alarm_clear(&desk->tick);
    alarm_clear(&desk->excuse);
}

/* The guests hang up once they have heard the result. */
void guests_end_if_all_know(struct desk *desk)
{
    if (desk->concluded && !desk->n_guests && !desk->owes_cause &&
        (desk->callers >= desk->expected || desk->failure.status == COVEY_ERR_TIMEOUT))
        alarm_set(&desk->alarm, 0);
}

static void tell_all(struct desk *desk, enum frame_type type, const void *data, size_t bytes)
{
    list_each (struct guest, guest, &desk->guests, node)
        wire_send(guest->wire, type, data, bytes);
}

static void fail_by(struct desk *desk, const struct failure *failure)
{
    if (desk->concluded)
        return;
    desk->concluded = true;
    desk->failure = *failure;
    tell_all(desk, FRAME_FAILURE, failure, sizeof *failure);
    alarm_set(&desk->alarm, LINGER);
}

void guests_fail(struct desk *desk, covey_status status)
{
    struct failure failure = failure_make(status, 0, covey_last_error());
    if (status != COVEY_OK)
        fail_by(desk, &failure);
}

void guests_fail_of_own(struct desk *desk, covey_status status)
{
    if (status != COVEY_OK)
        guests_fail(desk,
                    error_set(status, "%s: %s", seek_desk_owner(&desk->venue), covey_last_error()));
}

static void cut_off(struct desk *desk, int pid, covey_status shortage)
{
    desk->owes_cause |= pid == getpid();
    guests_fail_of_own(desk, shortage);
}

void guests_end_excuses(struct desk *desk)
{
    if (desk->desertion.status != COVEY_OK)
        fail_by(desk, &desk->desertion);
}

static void ring_excuse(struct alarm *excuse)
{
    guests_end_excuses(CONTAINER(excuse, struct desk, excuse));
}

void guests_check_starvation(struct desk *desk)
{
    list_each (const struct guest, guest, &desk->guests, node)
        if (guest->wire->starved)
            cut_off(desk, guest->pid, error_no_memory());
}

static void send_roster(struct desk *desk)
{
    reception_close(desk);
    alarm_clear(&desk->alarm);
    for (size_t first = 0; first < (size_t)desk->size; first += FRAME_CONTACTS)
        tell_all(desk, FRAME_ROSTER, &desk->contacts[first],
                 min_size(FRAME_CONTACTS, (size_t)desk->size - first) * sizeof(struct contact));
}

static bool has_sent_roster(const struct desk *desk)
{
    return desk->size && desk->attached == desk->size;
}

void guests_dissolve(struct desk *desk)
{
    if (desk->concluded)
        return;
    desk->concluded = true;
    tell_all(desk, FRAME_MET, "", 0);
    alarm_set(&desk->alarm, LINGER);
}

/* ---- Who is missing ---- */

static void describe_unattached(struct text *text, const struct desk *desk)
{
    list_each (const struct guest, guest, &desk->guests, node)
        if (guest->stage != GUEST_CHILD) {
            text_add(text, "rank %d (pid %d) has arrived, but does not go on", guest->rank,
                     guest->pid);
            return;
        }
}

static void describe_missing(struct text *text, const struct desk *desk)
{
    struct rank_list missing = {.text = text};
    for (int rank = 0; rank < desk->size; rank++)
        if (!desk->entries[rank].thread)
            rank_list_add(&missing, rank);
    rank_list_end(&missing, "and");
    if (missing.count)
        text_add(text, " %s not arrived", missing.count == 1 ? "has" : "have");
    else
        describe_unattached(text, desk);
}

static void time_out(struct desk *desk, int64_t timeout)
{
    char whom[TRACE_CAUSE_MAX], cause[TRACE_CAUSE_MAX];
    struct text missing = TEXT(whom), text = TEXT(cause);
    describe_missing(&missing, desk);
    patience_describe_timeout(&text, &(struct patience){.doing = JOINING, .deadline = timeout},
                              whom);
    guests_fail(desk, error_set(COVEY_ERR_TIMEOUT, "%s", cause));
}

void guests_tell_missing(struct desk *desk)
{
    char whom[TRACE_CAUSE_MAX] = "";
    struct text text = TEXT(whom);
    describe_missing(&text, desk);
    tell_all(desk, FRAME_MISSING, whom, sizeof whom);
}

/* ---- Serving ---- */

static covey_status check_links(const struct desk *desk, const struct contact *contact)
{
    const struct contact *first = &desk->contacts[desk->entries[0].arrival];
    if (contact->links == first->links)
        return COVEY_OK;
    return error_set(COVEY_ERR_MISMATCH,
                     "the ranks' settings differ: COVEY_LINKS is %s on rank %d but %s on rank %d",
                     links_name((int)contact->links), contact->rank, links_name((int)first->links),
                     first->rank);
}

static void enrol(struct guest *guest, const struct contact *contact)
{
    struct desk *desk = guest->desk;
    int place = desk->enrolled++;
    desk->contacts[guest->rank] = *contact;
    desk->entries[place].arrival = guest->rank;
    guests_fail(desk, check_links(desk, contact));
    bool here = place < DESK_CHILDREN;
    guest->stage = here ? GUEST_ENROLLED_HERE : GUEST_ENROLLED;
    if (!here)
        contact = &desk->contacts[desk->entries[place / DESK_CHILDREN - 1].arrival];
    wire_send(guest->wire, FRAME_PARENT, contact, sizeof *contact);
}

static void note_attachment(struct guest *guest)
{
    struct desk *desk = guest->desk;
    if (guest->stage == GUEST_ENROLLED_HERE)
        guest->stage = GUEST_CHILD;
    else
        dismiss(guest);
    if (++desk->attached == desk->size)
        send_roster(desk);
}

/* False if the guest has no business saying that. */
static bool serve(struct guest *guest, enum frame_type type, const union frame *frame)
{
    bool enrolled = guest->stage == GUEST_ENROLLED || guest->stage == GUEST_ENROLLED_HERE;
    if (type == FRAME_ENROL && guest->stage == GUEST_NEW && frame->contact.rank == guest->rank)
        enrol(guest, &frame->contact);
    else if (type == FRAME_ATTACHED && enrolled)
        note_attachment(guest);
    else if (type == FRAME_FAILURE)
        fail_by(guest->desk, &frame->failure);
    else if (type == FRAME_MET && has_sent_roster(guest->desk))
        guests_dissolve(guest->desk);
    else if (type == FRAME_OVERDUE && !has_sent_roster(guest->desk))
        time_out(guest->desk, frame->number);
    else
        return type == FRAME_OVERDUE;
    return true;
}

static void hear(struct wire *wire, const struct wire_frame *heard)
{
    struct guest *guest = wire->owner;
    struct desk *desk = guest->desk;
    union frame frame;
    if (echo_hear(&guest->echo, wire, heard))
        return;
    if (heard && (desk->concluded || (frame_read(heard, desk->size, &frame) &&
                                      serve(guest, (enum frame_type)heard->type, &frame))))
        return;
    guests_check_starvation(desk);
    covey_status status = patience_report_loss(guest->rank, guest->pid);
    if (heard || guest->stage != GUEST_NEW) {
        guests_fail(desk, status);
    } else if (desk->desertion.status == COVEY_OK) {
        desk->desertion = failure_make(status, 0, covey_last_error());
        alarm_set(&desk->excuse, EXCUSED_WITHIN);
    }
    dismiss(guest);
    guests_end_if_all_know(desk);
}

static void tick(struct alarm *alarm)
{
    struct desk *desk = CONTAINER(alarm, struct desk, tick);
    list_each (struct guest, guest, &desk->guests, node) {
        if (desk->concluded || echo_tick(&guest->echo, guest->wire, desk->silence))
            continue;
        char who[64];
        snprintf(who, sizeof who, "rank %d (pid %d)", guest->rank, guest->pid);
        covey_status status = patience_report_silence(JOINING, who, desk->silence);
        guests_fail(desk, error_set(status, "%s (reported by %s)", covey_last_error(),
                                    seek_desk_owner(&desk->venue)));
    }
    if (!desk->concluded)
        alarm_set(alarm, echo_period(desk->silence));
}

void guests_init(struct desk *desk)
{
    list_init(&desk->guests);
    alarm_init(&desk->tick, tick);
    alarm_init(&desk->excuse, ring_excuse);
}

void guests_add(struct desk *desk, const struct hello *hello, int socket)
{
    struct guest *guest = malloc(sizeof *guest);
    struct wire *wire = wire_open(socket, hear, guest);
    if (!guest || !wire) {
        cut_off(desk, hello->pid, wire ? error_no_memory() : COVEY_ERR_SYSTEM);
        wire_close(wire);
        free(guest);
        return;
    }
    *guest = (struct guest){.desk = desk, .wire = wire, .rank = hello->rank, .pid = hello->pid};
    list_append(&desk->guests, &guest->node);
    gate_pause(&desk->gate, ++desk->n_guests >= MOST_GUESTS);
    if (desk->concluded)
        wire_send(wire, FRAME_FAILURE, &desk->failure, sizeof desk->failure);
}
