#include "plugin/side.h"

#include <stdlib.h>

#include "base/error.h"

void side_open(struct side *side, struct team *team, struct tie *tie)
{
    *side = (struct side){team,
                          tie,
                          LIST_INIT(side->errands),
                          LIST_INIT(side->outgoing),
                          LIST_INIT(side->unanswered),
                          .next_out = FIRST_NUMBER,
                          .next_in = FIRST_NUMBER};
}

void errand_free(struct errand *errand)
{
    list_remove(&errand->node);
    list_remove(&errand->queued);
    free(errand);
}

void side_close(struct side *side)
{
    if (!side->tie)
        return;
    list_each (struct errand, errand, &side->errands, node)
        errand_free(errand);
    station_release(side->tie);
    buffer_free(&side->parts);
}

bool errand_is_done(const struct errand *errand)
{
    return list_empty(&errand->queued) &&
           (!errand->awaited || tie_delivered(errand->side->tie) >= errand->awaited);
}

/* ---- Going out ---- */

static bool dispatch(struct side *side, struct errand *errand)
{
    struct braid *braid = side->tie->braid;
    if (errand->cargo.bytes && !braid_load(braid, &errand->cargo))
        return false;
    if (errand->order.kind == ORDER_NONE)
        return true;
    errand->order.number = side->next_out;
    bool is_written = braid_write(braid, &(struct iovec){&errand->order, sizeof errand->order}, 1);
    side->next_out += is_written;
    return is_written;
}

static void send_queued(struct side *side)
{
    list_each (struct errand, errand, &side->outgoing, queued) {
        if (side->is_spoiled || tie_is_over(side->tie) || !dispatch(side, errand))
            return;
        list_remove(&errand->queued);
        if (errand->order.kind == ORDER_GET)
            list_append(&side->unanswered, &errand->queued);
        else if (errand->is_ours)
            errand_free(errand);
    }
}

struct errand *side_add(struct side *side, struct errand fresh)
{
    struct errand *errand = malloc(sizeof *errand);
    if (!errand)
        return NULL;
    *errand = fresh;
    errand->side = side;
    if (errand->cargo.bytes)
        errand->awaited = side->loaded += errand->cargo.bytes;
    errand->order.cargo_end = side->loaded;
    list_append(&side->errands, &errand->node);
    list_append(&side->outgoing, &errand->queued);
    send_queued(side);
    return errand;
}

/* ---- Coming in ---- */

static covey_status find(const struct side *side, uint64_t name, uint64_t offset, uint64_t bytes,
                         struct depot **out)
{
    const struct pane *pane = ids_find(&side->team->panes, (uint16_t)name);
    size_t most = pane && pane->name == name ? depot_memory(pane->depot)->bytes : 0;
    if (!most || offset > most || bytes > most - offset)
        return error_set(COVEY_ERR_STALE, "%s reaches for a window that %s has deregistered",
                         side->tie->peer, devices_site()->self);
    *out = pane->depot;
    return COVEY_OK;
}

/* Whatever has arrived is stored by now, so a look at the count spares the kernel a question. */
static bool take_order(struct side *side)
{
    struct braid *braid = side->tie->braid;
    if (braid_arrived(braid) - side->read < sizeof side->order)
        return false;
    side->read += braid_read(braid, &(struct iovec){&side->order, sizeof side->order}, 1);
    return true;
}

static covey_status obey_signal(struct side *side, const struct order *order)
{
    struct depot *depot;
    TRY(find(side, order->pane, order->offset, sizeof(uint64_t), &depot));
    return depot_add(depot, order->offset, order->amount);
}

static covey_status obey_get(struct side *side, const struct order *order)
{
    struct depot *depot = NULL;
    if (order->amount)
        TRY(find(side, order->pane, order->offset, order->amount, &depot));
    struct errand answer = {
        .cargo = {depot, order->offset, order->amount, order->to, order->to_offset},
        .order.kind = ORDER_GOT,
        .depot = depot,
        .is_ours = true};
    return side_add(side, answer) ? COVEY_OK : error_no_memory();
}

/* Whether the cargo before the order is where its users see it. */
static bool has_its_cargo(struct side *side)
{
    struct rails *rails = side->team->station->rails;
    if (side->order.cargo_end <= side->settled)
        return true;
    if (!side->is_settling) {
        struct cargo_tally tally = braid_tally(side->tie->braid);
        if (tally.landed < side->order.cargo_end || tally.mishap)
            return false;
        side->landings = rails_landings(rails);
    }
    side->is_settling = !rails_settle(rails, side->landings);
    side->settled = side->is_settling ? side->settled : side->order.cargo_end;
    return !side->is_settling;
}

/* COVEY_PENDING if the next cannot be obeyed yet. */
static covey_status obey_next(struct side *side)
{
    const struct order *order = &side->order;
    if (!side->is_due && (side->is_due = take_order(side)) && order->number != side->next_in++)
        return tie_report_nonsense(side->tie);
    if (!side->is_due || !has_its_cargo(side))
        return COVEY_PENDING;
    if (order->kind == ORDER_SIGNAL)
        TRY(obey_signal(side, order));
    else if (order->kind == ORDER_GET)
        TRY(obey_get(side, order));
    else if (order->kind == ORDER_PART &&
             !buffer_append(&side->parts, &order->part, sizeof order->part))
        return error_no_memory();
    else if (order->kind != ORDER_PART &&
             (order->kind != ORDER_GOT || !list_pop(&side->unanswered)))
        return tie_report_nonsense(side->tie);
    side->is_due = false;
    return COVEY_OK;
}

bool side_advance(struct side *side)
{
    covey_status status = side->is_spoiled ? COVEY_PENDING : COVEY_OK;
    while (status == COVEY_OK)
        status = obey_next(side);
    if (status != COVEY_PENDING) {
        side->is_spoiled = true;
        tie_fail(side->tie, status);
    }
    tie_heed_mishap(side->tie);
    send_queued(side);
    return side->is_settling && !side->is_spoiled;
}

void side_give_up(struct side *side, const struct depot *depot)
{
    list_each (struct errand, errand, &side->errands, node)
        if (!side->is_spoiled && errand->depot == depot && !list_empty(&errand->queued)) {
            side->is_spoiled = true;
            tie_fail(side->tie,
                     error_set(COVEY_ERR_STALE, "%s deregistered a window that a request was using",
                               devices_site()->self));
        }
}
