#include "member/desk/desk.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "member/desk/echo.h"
#include "member/desk/seek.h"
#include "member/patience.h"
#include "net/forks.h"
#include "net/gate.h"
#include "net/sign.h"

#define MOST_GUESTS 128
/* How long the desk stays after a failure, to tell it to ranks that are still starting. They would
 * otherwise wait out their deadlines, and blame rank 0. */
#define LINGER SECOND
/* A guest that hangs up before its first word may have given up for a cause that is about to be
 * told here, and had no way to say so. */
#define EXCUSED_WITHIN (500 * MILLISECOND)
/* A child that is just being forked or spawned holds the previous listener for a moment. */
#define PORT_FREED_WITHIN (500 * MILLISECOND)

struct desk {
    struct list listed;
    unsigned generation;
    struct venue venue;
    struct listener listener;
    struct gate gate;
    struct sign sign;
    struct verdict welcome;
    struct alarm alarm; /* for the warning, and after a result for the end */
    struct alarm tick;
    int64_t warn_after, silence;

    int size, size_giver;
    int enrolled, attached;
    int callers, expected; /* how many have come, and the largest size that any gave */
    struct contact *contacts;
    struct entry {
        int32_t pid, thread; /* of the rank's caller; zeroes until it has come */
        int32_t arrival;     /* not by rank: the rank that enrolled in this place */
    } * entries;
    struct list guests;
    size_t n_guests;
    bool concluded;
    struct failure failure;
    struct alarm excuse;
    struct failure desertion; /* by the first such guest; it stands if no excuse comes */
};

struct guest {
    struct list node;
    struct desk *desk;
    struct wire *wire;
    struct echo echo;
    int rank, pid;
    enum { GUEST_NEW, GUEST_ENROLLED, GUEST_ENROLLED_HERE, GUEST_CHILD } stage;
};

static struct list desks = LIST_INIT(desks);

/* ---- Ending ---- */

static void dismiss(struct guest *guest)
{
    struct desk *desk = guest->desk;
    wire_close(guest->wire);
    list_remove(&guest->node);
    free(guest);
    gate_pause(&desk->gate, --desk->n_guests >= MOST_GUESTS);
}

static void stop_listening(struct desk *desk)
{
    sign_take_down(&desk->sign);
    gate_close(&desk->gate);
    if (desk->listener.socket >= 0)
        socket_close(desk->listener.socket);
    desk->listener.socket = -1;
}

static void destroy(struct desk *desk)
{
    stop_listening(desk);
    list_each (struct guest, guest, &desk->guests, node)
        dismiss(guest);
    alarm_clear(&desk->alarm);
    alarm_clear(&desk->tick);
    alarm_clear(&desk->excuse);
    list_remove(&desk->listed);
    free(desk->contacts);
    free(desk->entries);
    free(desk);
    loop_drop();
}

/* The guests hang up once they have heard the result. */
static void end_if_all_know(struct desk *desk)
{
    if (desk->concluded && !desk->n_guests &&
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

/* Takes the cause from the last error, unless `status` is COVEY_OK. */
static void fail(struct desk *desk, covey_status status)
{
    struct failure failure = failure_make(status, 0, covey_last_error());
    if (status != COVEY_OK)
        fail_by(desk, &failure);
}

/* For a cause in the desk's own process, which the last error has. */
static void fail_of_own(struct desk *desk, covey_status status)
{
    if (status != COVEY_OK)
        fail(desk, error_set(status, "%s: %s", seek_desk_owner(&desk->venue), covey_last_error()));
}

static void end_excuses(struct alarm *excuse)
{
    struct desk *desk = CONTAINER(excuse, struct desk, excuse);
    if (desk->desertion.status != COVEY_OK)
        fail_by(desk, &desk->desertion);
}

static void send_roster(struct desk *desk)
{
    stop_listening(desk);
    alarm_clear(&desk->alarm);
    for (size_t first = 0; first < (size_t)desk->size; first += FRAME_CONTACTS)
        tell_all(desk, FRAME_ROSTER, &desk->contacts[first],
                 min_size(FRAME_CONTACTS, (size_t)desk->size - first) * sizeof(struct contact));
}

static bool has_sent_roster(const struct desk *desk)
{
    return desk->size && desk->attached == desk->size;
}

static void dissolve(struct desk *desk)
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
    fail(desk, error_set(COVEY_ERR_TIMEOUT, "%s", cause));
}

static void ring(struct alarm *alarm)
{
    struct desk *desk = CONTAINER(alarm, struct desk, alarm);
    char whom[TRACE_CAUSE_MAX] = "";
    struct text text = TEXT(whom);
    if (desk->concluded) {
        destroy(desk);
        return;
    }
    describe_missing(&text, desk);
    tell_all(desk, FRAME_MISSING, whom, sizeof whom);
}

/* ---- Guests ---- */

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
    fail(desk, check_links(desk, contact));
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
        dissolve(guest->desk);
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
    if (wire->starved)
        fail_of_own(desk, error_no_memory());
    covey_status status = patience_report_loss(guest->rank, guest->pid);
    if (heard || guest->stage != GUEST_NEW) {
        fail(desk, status);
    } else if (desk->desertion.status == COVEY_OK) {
        desk->desertion = failure_make(status, 0, covey_last_error());
        alarm_set(&desk->excuse, EXCUSED_WITHIN);
    }
    dismiss(guest);
    end_if_all_know(desk);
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
        fail(desk, error_set(status, "%s (reported by %s)", covey_last_error(),
                             seek_desk_owner(&desk->venue)));
    }
    if (!desk->concluded)
        alarm_set(alarm, echo_period(desk->silence));
}

/* ---- The gate ---- */

static covey_status set_size(struct desk *desk, int size, int giver)
{
    desk->contacts = calloc((size_t)size, sizeof *desk->contacts);
    desk->entries = calloc((size_t)size, sizeof *desk->entries);
    if (!desk->contacts || !desk->entries)
        return error_no_memory();
    desk->size = desk->expected = size;
    desk->size_giver = giver;
    return COVEY_OK;
}

static struct entry *entry_of(const struct desk *desk, const struct hello *hello)
{
    return hello->rank >= 0 && hello->rank < desk->size ? &desk->entries[hello->rank] : NULL;
}

static covey_status check_hello(const struct desk *desk, const struct hello *hello)
{
    const struct entry *entry = entry_of(desk, hello);
    if (hello->size != desk->size || !entry)
        return error_set(COVEY_ERR_MISMATCH,
                         "the world sizes differ: rank %d (pid %d) has size %d, but rank %d has "
                         "size %d",
                         hello->rank, hello->pid, hello->size, desk->size_giver, desk->size);
    if (entry->thread)
        return error_set(COVEY_ERR_MISMATCH,
                         "duplicate rank: both pid %d and pid %d claim to be rank %d", entry->pid,
                         hello->pid, hello->rank);
    return COVEY_OK;
}

static void judge(struct gate *gate, const struct hello *hello, struct verdict *verdict)
{
    struct desk *desk = CONTAINER(gate, struct desk, gate);
    const struct entry *entry = entry_of(desk, hello);
    *verdict = desk->welcome;
    if (hello->version != PROTOCOL_VERSION) {
        verdict->code = VERDICT_REFUSED;
        desk->callers++;
        fail(desk, error_set(COVEY_ERR_MISMATCH,
                             "rank %d speaks protocol version %u, but the others version %d; give "
                             "all ranks the same version of Covey",
                             hello->rank, hello->version, PROTOCOL_VERSION));
    } else if (hello->purpose != PURPOSE_DESK || hello->size < 1 || hello->size > MAX_RANKS) {
        verdict->code = VERDICT_REFUSED;
    } else if (desk->concluded && entry && entry->pid == hello->pid &&
               entry->thread == hello->thread) {
        verdict->code = VERDICT_LATER; /* it knows of the failure, and wants the next desk here */
    }
}

static void take(struct gate *gate, const struct hello *hello, int socket)
{
    struct desk *desk = CONTAINER(gate, struct desk, gate);
    if (!desk->size && !desk->concluded)
        fail_of_own(desk, set_size(desk, hello->size, hello->rank));
    if (desk->callers++ == 0 && !desk->concluded) {
        alarm_set(&desk->alarm, desk->warn_after);
        alarm_set(&desk->tick, echo_period(desk->silence));
    }
    if (check_hello(desk, hello) != COVEY_OK)
        end_excuses(&desk->excuse); /* the deserter may be back */
    fail(desk, check_hello(desk, hello));
    desk->expected = hello->size > desk->expected ? hello->size : desk->expected;
    struct entry *entry = entry_of(desk, hello);
    if (entry)
        *entry = (struct entry){hello->pid, hello->thread, entry->arrival};

    struct guest *guest = malloc(sizeof *guest);
    struct wire *wire = wire_open(socket, hear, guest);
    if (!guest || !wire) {
        fail_of_own(desk, wire ? error_no_memory() : COVEY_ERR_SYSTEM);
        wire_close(wire);
        free(guest);
        return;
    }
    *guest = (struct guest){.desk = desk, .wire = wire, .rank = hello->rank, .pid = hello->pid};
    list_append(&desk->guests, &guest->node);
    gate_pause(gate, ++desk->n_guests >= MOST_GUESTS);
    if (desk->concluded)
        wire_send(wire, FRAME_FAILURE, &desk->failure, sizeof desk->failure);
}

static void starve(struct gate *gate)
{
    struct desk *desk = CONTAINER(gate, struct desk, gate);
    fail(desk,
         error_set(COVEY_ERR_SYSTEM, "%s %s", seek_desk_owner(&desk->venue), covey_last_error()));
}

/* ---- Opening ---- */

void desk_sign_name(const struct venue *venue, char name[VENUE_NAME_MAX + 8])
{
    snprintf(name, VENUE_NAME_MAX + 8, "%s-desk", venue->name);
}

static covey_status listen_patiently(const struct desk_spec *spec, struct listener *out)
{
    struct port_range ports = spec->ports;
    int64_t until = clock_now() + PORT_FREED_WITHIN;
    while ((*out = tcp_listen(&spec->ip, ports)).socket < 0 && errno == EADDRINUSE &&
           clock_now() < until)
        socket_poll(NULL, 0, clock_now() + 10 * MILLISECOND);
    if (out->socket >= 0)
        return COVEY_OK;
    if (!spec->size && errno == EADDRINUSE && ports.first)
        return error_set(COVEY_ERR_SYSTEM, "every port of COVEY_PORTS, %u to %u, is in use",
                         ports.first, ports.last);
    if (!spec->size)
        return error_system("cannot listen for the id's ranks");
    if (errno != EADDRINUSE)
        return error_system("rank 0 cannot listen at port %u", ports.first);
    return error_set(COVEY_ERR_SYSTEM,
                     "rank 0 cannot listen at port %u: it is in use, by another program or by a "
                     "second rank 0 of this job",
                     ports.first);
}

static covey_status furnish(struct desk *desk, const struct desk_spec *spec)
{
    static const struct gatekeeper keeper = {judge, take, starve};
    char name[VENUE_NAME_MAX + 8];
    desk_sign_name(spec->venue, name);
    TRY(auth_random(desk->welcome.token, sizeof desk->welcome.token));
    if (spec->size)
        TRY(set_size(desk, spec->size, 0));
    if (!sign_put_up(&desk->sign, name, 0))
        return error_system("cannot listen at @%s", name);
    return gate_open(&desk->gate, desk->listener.socket, spec->venue->key, &keeper);
}

static covey_status set_up(const struct desk_spec *spec, struct listener listener)
{
    struct desk *desk = malloc(sizeof *desk);
    covey_status status = desk ? loop_hold() : error_no_memory();
    if (status != COVEY_OK) {
        socket_close(listener.socket);
        free(desk);
        return status;
    }
    *desk = (struct desk){.generation = forks_generation(),
                          .venue = *spec->venue,
                          .listener = listener,
                          .gate.source.fd = -1,
                          .sign.source.fd = -1,
                          .welcome = {.version = PROTOCOL_VERSION, .ip = spec->ip},
                          .warn_after = spec->warn_after,
                          .silence = spec->silence,
                          .guests = LIST_INIT(desk->guests)};
    alarm_init(&desk->alarm, ring);
    alarm_init(&desk->tick, tick);
    alarm_init(&desk->excuse, end_excuses);
    list_append(&desks, &desk->listed);
    status = furnish(desk, spec);
    if (status != COVEY_OK)
        destroy(desk);
    return status;
}

covey_status desk_open(const struct desk_spec *spec, uint16_t *port)
{
    struct listener listener;
    TRY(listen_patiently(spec, &listener));
    *port = listener.port;
    loop_enter();
    covey_status status = set_up(spec, listener);
    loop_leave();
    return status;
}

static struct desk *find(const char *name)
{
    list_each (struct desk, desk, &desks, listed)
        if (desk->generation == forks_generation() && strcmp(desk->venue.name, name) == 0)
            return desk;
    return NULL;
}

void desk_await(const char *name, bool met)
{
    int64_t until = clock_now() + LINGER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    struct desk *desk;
    loop_enter();
    if (met && (desk = find(name)))
        dissolve(desk);
    while ((desk = find(name)) && desk->concluded && clock_now() < until)
        loop_wait(&never, clock_now() + MILLISECOND);
    if (desk && desk->concluded)
        destroy(desk);
    loop_leave();
}

void desk_fail(const char *name, covey_status status)
{
    loop_enter();
    struct desk *desk = find(name);
    if (desk) {
        fail(desk, status);
        end_if_all_know(desk);
    }
    loop_leave();
}

covey_status desk_report_shortage(const char *name)
{
    covey_status status = COVEY_OK;
    loop_enter();
    struct desk *desk = find(name);
    if (desk) {
        list_each (const struct guest, guest, &desk->guests, node)
            if (guest->wire->starved)
                fail_of_own(desk, error_no_memory());
        if (desk->failure.status == COVEY_ERR_SYSTEM || desk->failure.status == COVEY_ERR_NO_MEMORY)
            status = error_set((covey_status)desk->failure.status, "%s", desk->failure.cause);
    }
    loop_leave();
    return status;
}

void desk_close(const char *name)
{
    loop_enter();
    struct desk *desk = find(name);
    if (desk)
        destroy(desk);
    loop_leave();
}
