#include "plugin/team.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"
#include "plugin/side.h"

#define NAP_US 200
#define STANDING_BACK_US 1000
#define LONGEST_SLEEP (100 * MILLISECOND)

#define each_side(item, team) \
    for (struct side *item = (team)->sides; item <= (team)->sides + (team)->size; item++)

/* ---- Progress ---- */

/* True if some side must be looked at again without news. */
static bool advance(struct team *team)
{
    bool is_hurried = false;
    rails_pump(team->station->rails);
    each_side (side, team)
        is_hurried |= side_advance(side);
    return is_hurried;
}

/* True if it may then sleep on the bell. */
static bool serve_once(struct team *team, struct armed_bell *armed)
{
    *armed = bell_arm(&team->station->bell);
    bool is_hurried = advance(team);
    loop_enter();
    rails_arm(team->station->rails);
    loop_leave();
    return !is_hurried;
}

static void *serve(void *argument)
{
    struct team *team = argument;
    struct armed_bell armed;
    pthread_mutex_lock(&team->lock);
    while (!team->is_closing) {
        bool stands_back = team->is_driven, may_sleep = !stands_back && serve_once(team, &armed);
        team->is_driven = false;
        pthread_mutex_unlock(&team->lock);
        if (may_sleep)
            bell_sleep(&armed, 1, LONGEST_SLEEP);
        else
            usleep(stands_back ? STANDING_BACK_US : 1);
        pthread_mutex_lock(&team->lock);
    }
    pthread_mutex_unlock(&team->lock);
    return NULL;
}

bool team_advance(struct team *team)
{
    pthread_mutex_lock(&team->lock);
    team->is_driven = true;
    advance(team);
    each_side (side, team) {
        if (side->is_mourned || tie_has_parted(side->tie) || tie_check(side->tie) == COVEY_OK ||
            tie_has_parted(side->tie))
            continue;
        log_warn("%s", covey_last_error());
        side->is_mourned = team->has_lost = true;
    }
    bool is_whole = !team->has_lost;
    pthread_mutex_unlock(&team->lock);
    return is_whole;
}

/* ---- Errands ---- */

static covey_status check_spot(const char *what, struct spot spot, uint64_t bytes, uint32_t rank)
{
    size_t most = spot.pane ? spot.pane->parts[rank].bytes : 0;
    if (bytes && (spot.offset > most || bytes > most - spot.offset))
        return error_set(
            COVEY_ERR_ARGUMENT,
            "the %s of %zu bytes at offset %zu is outside rank %u's window of %zu bytes", what,
            (size_t)bytes, (size_t)spot.offset, rank, most);
    return COVEY_OK;
}

static covey_status check_deed(const struct team *team, const struct deed *deed)
{
    if (deed->rank >= (uint32_t)team->size)
        return error_set(COVEY_ERR_ARGUMENT, "there is no rank %u among %d", deed->rank,
                         team->size);
    TRY(check_spot(deed->gets ? "destination" : "source", deed->here, deed->bytes,
                   (uint32_t)team->rank));
    TRY(check_spot(deed->gets ? "source" : "destination", deed->there, deed->bytes, deed->rank));
    TRY(check_spot("signal", deed->signal, deed->signal.pane ? sizeof(uint64_t) : 0, deed->rank));
    if (deed->signal.pane && deed->signal.offset % sizeof(uint64_t))
        return error_set(COVEY_ERR_ARGUMENT, "the signal's offset %zu is no multiple of 8",
                         (size_t)deed->signal.offset);
    return COVEY_OK;
}

static struct errand errand_for(const struct deed *deed)
{
    struct depot *depot = deed->bytes ? deed->here.pane->depot : NULL;
    struct pane_part there =
        deed->bytes ? deed->there.pane->parts[deed->rank] : (struct pane_part){0};
    struct errand errand = {.depot = depot};
    if (deed->gets)
        errand.order = (struct order){ORDER_GET,
                                      .pane = there.pane,
                                      .offset = deed->there.offset,
                                      .amount = deed->bytes,
                                      .to = depot ? depot_name(depot) : 0,
                                      .to_offset = deed->here.offset};
    else
        errand.cargo =
            (struct cargo){depot, deed->here.offset, deed->bytes, there.depot, deed->there.offset};
    if (deed->signal.pane)
        errand.order =
            (struct order){ORDER_SIGNAL, .pane = deed->signal.pane->parts[deed->rank].pane,
                           .offset = deed->signal.offset, .amount = deed->addend};
    return errand;
}

covey_status team_start(struct team *team, const struct deed *deed, struct errand **out)
{
    *out = NULL;
    TRY(check_deed(team, deed));
    struct side *side = &team->sides[deed->rank];
    if (tie_is_over(side->tie))
        return tie_verdict(side->tie);
    pthread_mutex_lock(&team->lock);
    *out = side_add(side, errand_for(deed));
    pthread_mutex_unlock(&team->lock);
    return *out ? COVEY_OK : error_no_memory();
}

/* A tie that ends during the look may have brought the answer, so that counts only at the next. */
covey_status team_test(struct team *team, struct errand *errand, int *done)
{
    struct side *side = errand->side;
    covey_status status = COVEY_OK;
    pthread_mutex_lock(&team->lock);
    bool was_over = tie_is_over(side->tie);
    if (!errand_is_done(errand)) {
        team->is_driven = true;
        advance(team);
    }
    if ((*done = errand_is_done(errand)))
        errand_free(errand);
    else if (!side->is_settling || side->is_spoiled)
        status = tie_check(side->tie);
    pthread_mutex_unlock(&team->lock);
    return was_over ? status : COVEY_OK;
}

/* ---- Windows ---- */

static covey_status report_absence(const char *call, int rank, const struct tie *tie)
{
    char duration[32];
    struct text text = TEXT(duration);
    text_add_duration(&text, devices_site()->params.timeout);
    return error_set(COVEY_ERR_TIMEOUT,
                     "%s timed out after %s: rank %d of the team%s%s has not made this call", call,
                     duration, rank, tie ? ", which is " : "", tie ? tie->peer : "");
}

static covey_status await_part(struct team *team, int rank, int64_t deadline, struct pane_part *out)
{
    /* What this rank tells itself comes out at the other end. */
    struct side *side = &team->sides[rank == team->rank ? team->size : rank];
    for (;;) {
        bool was_over = tie_is_over(side->tie);
        if (buffer_length(&side->parts) < sizeof *out)
            advance(team);
        if (buffer_take(&side->parts, out, sizeof *out))
            return COVEY_OK;
        covey_status status = tie_check(side->tie);
        if (was_over)
            return status;
        if (clock_now() > deadline) {
            side->is_spoiled = true;
            return tie_fail(side->tie, report_absence("registering a window", rank, side->tie));
        }
        pthread_mutex_unlock(&team->lock);
        usleep(NAP_US);
        pthread_mutex_lock(&team->lock);
    }
}

/* Every rank's part is taken, whatever fails, so that the next window starts in step. */
static covey_status swap_parts(struct team *team, struct pane_part own, struct pane_part *parts)
{
    int64_t deadline = clock_after(clock_now(), devices_site()->params.timeout);
    covey_status status = COVEY_OK;
    for (int rank = 0; rank < team->size; rank++)
        if (!side_add(&team->sides[rank],
                      (struct errand){.order = {ORDER_PART, .part = own}, .is_ours = true}))
            status = tie_fail(team->sides[rank].tie, error_no_memory());
    for (int rank = 0; rank < team->size; rank++) {
        struct pane_part part = {0};
        covey_status heard = await_part(team, rank, deadline, &part);
        if (heard == COVEY_OK && !part.pane && own.pane)
            heard = error_set(COVEY_ERR_MISMATCH, "%s could not register its part of the window",
                              team->sides[rank].tie->peer);
        status = heard == COVEY_OK ? status : heard;
        if (parts)
            parts[rank] = part;
    }
    return status;
}

static covey_status make_pane(struct team *team, struct depot *depot, struct pane **out)
{
    struct pane *pane = malloc(sizeof *pane + (size_t)team->size * sizeof *pane->parts);
    uint16_t id;
    covey_status status = pane ? ids_take(&team->panes, pane, "windows", &id) : error_no_memory();
    if (status != COVEY_OK) {
        free(pane);
        return status;
    }
    *pane = (struct pane){++team->panes_made << 16 | id, depot};
    *out = pane;
    return COVEY_OK;
}

covey_status team_register(struct team *team, void *data, size_t bytes, int type, int dmabuf,
                           uint64_t offset, struct pane **out)
{
    struct depot *depot = NULL;
    struct pane *pane = *out = NULL;
    struct pane_part own = {0};
    covey_status status = station_register(team->station, data, bytes, type, dmabuf, offset,
                                           DEPOT_SENDS | DEPOT_RECEIVES, &depot);
    pthread_mutex_lock(&team->lock);
    if (status == COVEY_OK && (status = make_pane(team, depot, &pane)) == COVEY_OK)
        own = (struct pane_part){pane->name, depot_name(depot), bytes};
    covey_status swapped = swap_parts(team, own, pane ? pane->parts : NULL);
    pthread_mutex_unlock(&team->lock);
    status = swapped == COVEY_OK ? status : swapped;
    if (status == COVEY_OK)
        *out = pane;
    else if (pane)
        team_deregister(team, pane);
    else if (depot)
        depot_close(depot);
    return status;
}

void team_deregister(struct team *team, struct pane *pane)
{
    pthread_mutex_lock(&team->lock);
    advance(team);
    each_side (side, team)
        side_give_up(side, pane->depot);
    ids_give(&team->panes, (uint16_t)pane->name);
    pthread_mutex_unlock(&team->lock);
    depot_close(pane->depot);
    free(pane);
}

/* ---- Life ---- */

/* COVEY_PENDING while that side is not open. Each rank calls itself and all higher ones. */
static covey_status meet(struct team *team, struct ear *ear, struct side *side)
{
    int place = (int)(side - team->sides);
    struct tie *tie = side->tie;
    if (!tie) {
        TRY(ear_take(ear, place == team->size ? team->rank : place, &tie));
        if (tie)
            side_open(side, team, tie);
    }
    if (tie && !tie_is_open(tie) && tie_check(tie) != COVEY_OK && !tie_is_open(tie))
        return tie_verdict(tie);
    return tie && tie_is_open(tie) ? COVEY_OK : COVEY_PENDING;
}

static covey_status gather(struct team *team, struct ear *ear, void *const *handles)
{
    int64_t deadline = clock_after(clock_now(), devices_site()->params.timeout);
    for (int rank = team->rank; rank < team->size; rank++) {
        struct tie *tie;
        TRY(station_call(team->station, handles[rank], team->rank, &tie));
        side_open(&team->sides[rank], team, tie);
    }
    each_side (side, team) {
        covey_status status;
        while ((status = meet(team, ear, side)) == COVEY_PENDING && clock_now() < deadline)
            usleep(NAP_US);
        TRY(status == COVEY_PENDING ? report_absence("connecting", (int)(side - team->sides), NULL)
                                    : status);
    }
    TRY(thread_start("covey-rma", serve, team, &team->server));
    team->is_served = true;
    return COVEY_OK;
}

covey_status team_open(struct ear *ear, void *const *handles, int size, int rank, struct team **out)
{
    *out = NULL;
    if (size < 1 || size > MAX_RANKS || rank < 0 || rank >= size)
        return error_set(COVEY_ERR_ARGUMENT, "there is no rank %d among %d", rank, size);
    struct team *team = calloc(1, sizeof *team + ((size_t)size + 1) * sizeof *team->sides);
    if (!team)
        return error_no_memory();
    *team = (struct team){PTHREAD_MUTEX_INITIALIZER, ear_station(ear), size, .rank = rank};
    covey_status status = gather(team, ear, handles);
    if (status == COVEY_OK)
        *out = team;
    else
        team_close(team);
    return status;
}

void team_close(struct team *team)
{
    if (team->is_served) {
        pthread_mutex_lock(&team->lock);
        team->is_closing = true;
        pthread_mutex_unlock(&team->lock);
        bell_ring(&team->station->bell);
        pthread_join(team->server, NULL);
    }
    for (size_t id = 0; id < team->panes.capacity; id++)
        if (ids_find(&team->panes, id))
            team_deregister(team, ids_find(&team->panes, id));
    each_side (side, team)
        side_close(side);
    ids_destroy(&team->panes);
    free(team);
}
