#include "base/error.h"
#include "exec/submit.h"
#include "stream/berth.h"

#define RINGS_BYTES (2 * sizeof(struct covey_device_letter[COVEY_DEVICE_LETTERS]))

/* ---- The outbox ---- */

static struct call call_of(const struct berth *berth, struct covey_device_letter *letter)
{
    static const uint8_t kinds[] = {[COVEY_LETTER_PUT] = CALL_PUT,
                                    [COVEY_LETTER_ADD] = CALL_ATOMIC_ADD,
                                    [COVEY_LETTER_FETCH_ADD] = CALL_ATOMIC_ADD,
                                    [COVEY_LETTER_GET] = CALL_GET,
                                    [COVEY_LETTER_FLUSH] = CALL_WINDOW_FLUSH};
    size_t sent = letter->verb == COVEY_LETTER_PUT ? letter->amount : 0;
    size_t received = letter->verb == COVEY_LETTER_GET         ? letter->amount
                      : letter->verb == COVEY_LETTER_FETCH_ADD ? sizeof(uint64_t)
                                                               : 0;
    return (struct call){.signature = {.kind = kinds[letter->verb],
                                       .count = letter->amount,
                                       .root = letter->signal,
                                       .dtype = COVEY_UINT8},
                         .input = sent ? letter->data : NULL,
                         .output = received ? letter->data : NULL,
                         .input_layout = {.total = sent, .stride = sent},
                         .output_layout = {.total = received, .stride = received},
                         .timeout = letter->timeout,
                         .peer = letter->peer,
                         .window = berth->exposure,
                         .offset = letter->offset};
}

/* After a shrink the peer may have freed its part, and a read would fail the communicator. */
static bool take_letter(struct berth *berth)
{
    struct postman *postman = &berth->postman;
    struct engine *engine = berth->seat->engine;
    size_t place = postman->taken % COVEY_DEVICE_LETTERS;
    if (berth_status(berth) != COVEY_OK ||
        !letter_has_reached(berth->window.outbox, postman->taken, COVEY_LETTER_POSTED))
        return false;
    struct call call = call_of(berth, &berth->window.outbox[place]);
    covey_request *request = postman->requests[place] = request_new(engine, &call);
    if (!request) {
        seat_fail(berth->seat, error_no_memory());
        return false;
    }
    postman->taken++;
    request_begin(request);
    submit_on_host(request);
    return true;
}

/* A kernel learns of a failure from the status, and not from its letter. */
static bool return_letter(struct berth *berth)
{
    struct postman *postman = &berth->postman;
    uint64_t number = postman->sent;
    covey_request *request = postman->requests[number % COVEY_DEVICE_LETTERS];
    if (number == postman->taken || request_running(request))
        return false;
    bool is_answered =
        berth->window.outbox[number % COVEY_DEVICE_LETTERS].verb >= COVEY_LETTER_FETCH_ADD;
    if (request->left_peer >= 0 && berth_status(berth) == COVEY_OK)
        sentry_fail(request->engine, &request->call.signature,
                    (struct loss){request->left_peer, LEFT});
    if (request->status == COVEY_OK && engine_status(request->engine) == COVEY_OK)
        letter_advance(berth->window.outbox, number,
                       is_answered ? COVEY_LETTER_ANSWERED : COVEY_LETTER_STAGES);
    request_delete(request);
    postman->sent++;
    return true;
}

bool postman_has_mail(const struct berth *berth)
{
    return berth->window.outbox && berth_status(berth) == COVEY_OK &&
           letter_has_reached(berth->window.outbox, berth->postman.sent, COVEY_LETTER_POSTED);
}

/* ---- The inbox ---- */

static bool has_callers(const struct berth *berth)
{
    const struct postman *postman = &berth->postman;
    return postman->served != postman->door.posted && !postman->is_closed &&
           engine_status(berth->seat->engine) == COVEY_OK;
}

static covey_status launch_server(struct berth *berth)
{
    struct seat *seat = berth->seat;
    TRY(device_event_test(berth->postman.event));
    TRY(device_run_chore(seat->device, seat->copier,
                         &(struct chore){berth->window, .verb = CHORE_SERVE}, 1));
    return device_record(seat->copier, berth->postman.event, false);
}

static enum pace carry_in(struct task *task, int64_t now)
{
    (void)now;
    struct berth *berth = CONTAINER(task, struct berth, postman.porter);
    if (!has_callers(berth)) {
        berth->postman.has_porter = false;
        return PACE_DONE;
    }
    struct device_scope scope = device_enter(berth->seat->device);
    covey_status status = launch_server(berth);
    device_leave(scope);
    if (status == COVEY_PENDING)
        return PACE_WAITING;
    seat_fail(berth->seat, status);
    return PACE_MOVED;
}

static bool watch_door(struct berth *berth)
{
    struct postman *postman = &berth->postman;
    uint64_t before = postman->served;
    while (letter_has_reached(berth->window.inbox, postman->served, COVEY_LETTER_ANSWERED))
        postman->served++;
    if (has_callers(berth) && !atomic_exchange(&postman->has_porter, true))
        poller_add(HELPER, &postman->porter);
    if (postman->served == before)
        return false;
    bell_ring(&berth->seat->trace->mine->bell);
    return true;
}

static void knock(void)
{
    poller_wake(WATCHER);
}

/* ---- Both ---- */

covey_status postman_open(struct berth *berth)
{
    struct postman *postman = &berth->postman;
    TRY(device_event_make(&postman->event));
    TRY(device_pin_new(RINGS_BYTES, (void **)&postman->rings));
    berth->window.outbox = postman->rings;
    berth->window.inbox = postman->rings + COVEY_DEVICE_LETTERS;
    return COVEY_OK;
}

void postman_free(struct postman *postman)
{
    device_event_destroy(postman->event);
    if (postman->rings)
        device_unpin(postman->rings, RINGS_BYTES);
}

/* A peer's call may need the helper at any moment. */
void postman_start(struct berth *berth)
{
    struct postman *postman = &berth->postman;
    berth_unwatch(berth);
    exposure_hold(berth->exposure);
    postman->is_working = true;
    postman->porter.poll = carry_in;
    postman->door.knock = knock;
    postman->door.letters = berth->window.inbox;
}

enum pace postman_advance(struct berth *berth)
{
    struct postman *postman = &berth->postman;
    if (!postman->is_working)
        return PACE_RESTING;
    bool is_last = berth->exposure->holds == 1, moved = watch_door(berth);
    while (return_letter(berth))
        moved = true;
    while (take_letter(berth))
        moved = true;
    if (is_last && postman->sent == postman->taken && !postman->has_porter) {
        postman->is_working = false;
        exposure_drop(berth->exposure);
    }
    return moved                                            ? PACE_MOVED
           : engine_status(berth->seat->engine) == COVEY_OK ? PACE_WAITING
                                                            : PACE_RESTING;
}
