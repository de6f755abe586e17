#include "stream/course.h"

#include "base/error.h"
#include "stream/enqueue.h"

/* One block copies this much in about the time of a second launch, which a signal would need. */
#define BYTES_PER_BLOCK (64 * KIB)
#define MOST_FAR_BLOCKS 8 /* they would only wait for room in the outbox */

static void add(struct course *course, enum chore_verb verb, int peer, int signal, enum cargo cargo)
{
    course->steps[course->count++] =
        (struct stint){(uint8_t)verb, (uint8_t)cargo, (int16_t)signal, peer};
}

static void add_barrier(struct course *course, const struct berth *berth, bool may_spin,
                        enum cargo cargo)
{
    const struct covey_device_window *window = &berth->window;
    if (may_spin || window->outbox || window->ranks == 1)
        add(course, may_spin ? CHORE_BARRIER : CHORE_FLUSH, ANY_PEER, NO_SIGNAL, cargo);
    for (int round = 0; !may_spin && 1 << round < window->ranks; round++) {
        int ahead = (window->rank + (1 << round)) % window->ranks;
        add(course, CHORE_PUT, ahead, COVEY_SIGNALS + round, cargo);
        add(course, CHORE_WAIT, ANY_PEER, COVEY_SIGNALS + round, cargo);
    }
}

static void add_put(struct course *course, const struct call *call)
{
    int signal = call->signature.root;
    bool is_shared = call->signature.count > BYTES_PER_BLOCK;
    add(course, CHORE_PUT, call->peer, is_shared ? NO_SIGNAL : signal, CARGO_DATA);
    if (is_shared && signal != NO_SIGNAL)
        add(course, CHORE_PUT, call->peer, signal, CARGO_NONE);
}

covey_status course_check(const struct call *call)
{
    const covey_box *boxes = call->details;
    for (size_t i = 0; call->signature.kind == CALL_GET_BOXES && i < call->signature.count; i++)
        if (boxes[i].peer == COVEY_ALL_RANKS && call->window->berth->window.ranks > SCRIPT_RANKS)
            return error_set(COVEY_ERR_UNSUPPORTED, "box %zu: a kernel reduces at most %d ranks", i,
                             SCRIPT_RANKS);
    return COVEY_OK;
}

void course_plan(struct course *course, const struct call *call, bool may_spin)
{
    course->count = 0;
    switch (call->signature.kind) {
    case CALL_PUT:
        add_put(course, call);
        break;
    case CALL_GET:
        add(course, CHORE_GET, call->peer, NO_SIGNAL, CARGO_DATA);
        break;
    case CALL_ATOMIC_ADD:
        add(course, CHORE_ADD, call->peer, NO_SIGNAL, CARGO_DATA);
        break;
    case CALL_WAIT_SIGNAL:
    case CALL_TAKE_SIGNAL:
        add(course, CHORE_WAIT, ANY_PEER, call->signature.root, CARGO_DATA);
        break;
    case CALL_WINDOW_FLUSH:
        add(course, CHORE_FLUSH, call->peer, NO_SIGNAL, CARGO_NONE);
        break;
    case CALL_WINDOW_BARRIER:
        add_barrier(course, call->window->berth, may_spin, CARGO_NONE);
        break;
    case CALL_GET_BOXES:
        add(course, CHORE_BOXES, call->peer, NO_SIGNAL, CARGO_NONE);
        break;
    case CALL_WINDOW_ALLTOALLV:
        add_barrier(course, call->window->berth, may_spin, CARGO_SEAL);
        add(course, CHORE_DEAL, ANY_PEER, NO_SIGNAL, CARGO_NONE);
        add_barrier(course, call->window->berth, may_spin, CARGO_NONE);
        add(course, CHORE_RECKON, ANY_PEER, NO_SIGNAL, CARGO_NONE);
        break;
    default:
        assert(!"the call was refused");
    }
}

struct chore course_chore(const struct call *call, struct stint step)
{
    struct chore chore = {.window = call->window->berth->window,
                          .verb = step.verb,
                          .peer = step.peer,
                          .signal = step.signal,
                          .how = COVEY_DEVICE_TAKE,
                          .amount = step.verb == CHORE_WAIT};
    chore.window.timeout = call->timeout;
    if (call->signature.kind == CALL_WINDOW_ALLTOALLV)
        chore.dispatch = *(const struct dispatch *)call->details;
    if (step.cargo == CARGO_SEAL)
        chore.offset = chore.dispatch.seal;
    if (step.cargo != CARGO_DATA)
        return chore;
    chore.buffer = call->output ? call->output : (char *)call->input;
    chore.offset = call->offset;
    chore.amount = call->signature.count;
    if (call->signature.kind == CALL_WAIT_SIGNAL)
        chore.how = call->signature.wire;
    return chore;
}

static covey_status launch_boxes(const struct call *call, const struct chore *chore, void *stream)
{
    const struct device *device = call->window->berth->seat->device;
    const struct signature *signature = &call->signature;
    struct boxes batch = {.window = chore->window,
                          .dtype = signature->dtype,
                          .op = signature->op,
                          .width = (int)dtype_size(signature->dtype)};
    const covey_box *box = call->details, *end = box + signature->count;
    while (box < end) {
        size_t bytes = 0;
        for (batch.count = 0; box < end && batch.count < BOXES_PER_LAUNCH; box++) {
            size_t own = box->count * box->rows * box->planes * (size_t)batch.width;
            if (own)
                batch.at[batch.count++] = *box;
            bytes += round_up(own, SCRIPT_BLOCK_BYTES);
        }
        TRY(device_run_boxes(device, stream, &batch, enqueue_blocks(device, bytes)));
    }
    return COVEY_OK;
}

static size_t blocks_to_deal(const struct berth *berth, const struct dispatch *dispatch)
{
    size_t ranks = (size_t)berth->window.ranks;
    size_t most = berth->window.outbox ? 1 : 4 * (size_t)berth->seat->device->processors / ranks;
    return ranks *
           max_size(
               min_size(dispatch->capacity * dispatch->row_bytes / (BYTES_PER_BLOCK / 2), most), 1);
}

covey_status course_launch(const struct call *call, const struct chore *chore, void *stream)
{
    const struct berth *berth = call->window->berth;
    const struct device *device = berth->seat->device;
    if (chore->verb == CHORE_BOXES)
        return launch_boxes(call, chore, stream);
    size_t blocks = chore->verb == CHORE_DEAL ? blocks_to_deal(berth, &chore->dispatch) : 1;
    if (chore->verb <= CHORE_GET && chore->amount > BYTES_PER_BLOCK)
        blocks = min_size(divide_up(chore->amount, BYTES_PER_BLOCK / 2),
                          berth->parts[chore->peer].panel ? 16 * (size_t)device->processors
                                                          : MOST_FAR_BLOCKS);
    return device_run_chore(device, stream, chore, blocks);
}
