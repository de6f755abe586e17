/* What keeps seats alive: their crew's holds, some of which belong to graphs. */
#include <stdlib.h>

#include "base/error.h"
#include "stream/seat.h"

static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER; /* all of these */
static struct list crews = LIST_INIT(crews);
static struct list retired = LIST_INIT(retired); /* crews that have no hold, and are to be freed */
static int sweepers, bans;                       /* never both at once */
static pthread_cond_t swept = PTHREAD_COND_INITIALIZER;

/* ---- Freeing ---- */

static void crew_empty(struct crew *crew)
{
    struct device_scope scope =
        device_enter(CONTAINER(crew->seats.next, struct seat, in_crew)->device);
    if (crew->commons)
        device_unpin(crew->commons, crew->commons_bytes);
    chain_free(&crew->chain);
    device_leave(scope);
}

static void crew_free(struct crew *crew)
{
    crew_empty(crew);
    list_each (struct seat, seat, &crew->seats, in_crew) {
        seat_empty(seat);
        if (seat->engine)
            engine_drop(seat->engine);
        else
            free(seat);
    }
    free(crew);
    pollers_drop();
}

/* A replay can start at any moment, unseen. */
static bool may_wait_for_housemate(const struct seat *seat)
{
    if (!seat->has_waited_at_home || engine_status(seat->engine) != COVEY_OK)
        return false;
    struct device_scope scope = device_enter(seat->device);
    bool waits =
        seat->has_graphs || seat->unwatched || seat->stalled || chain_is_busy(&seat->chain);
    device_leave(scope);
    return waits;
}

/* A wait for a signal may depend on any later call of this process, by way of a peer. */
static bool is_at_work(const struct seat *seat)
{
    if (may_wait_for_housemate(seat))
        return true;
    if (!seat->has_windows || engine_status(seat->engine) != COVEY_OK)
        return false;
    struct device_scope scope = device_enter(seat->device);
    bool works = seat->unsettled || seat->afloat || seat->stalled || chain_is_busy(&seat->chain);
    device_leave(scope);
    return works;
}

static bool may_be_at_work(const struct seat *seat)
{
    return (seat->unwatched && engine_status(seat->engine) == COVEY_OK) || is_at_work(seat);
}

static bool is_safe_to_free(bool (*is_in_the_way)(const struct seat *))
{
    if (sweepers || bans)
        return !bans;
    list_each (struct crew, crew, &crews, listed)
        list_each (struct seat, seat, &crew->seats, in_crew)
            if (is_in_the_way(seat))
                return false;
    return true;
}

bool crews_begin_sweep(bool thorough)
{
    pthread_mutex_lock(&listing);
    bool sweeps = is_safe_to_free(thorough ? is_at_work : may_be_at_work);
    sweepers += sweeps;
    pthread_mutex_unlock(&listing);
    return sweeps;
}

void crews_end_sweep(void)
{
    pthread_mutex_lock(&listing);
    sweepers--;
    pthread_cond_broadcast(&swept);
    pthread_mutex_unlock(&listing);
}

/* Whatever stands in the way belongs to a crew that will retire too, and then sweep. */
void crews_sweep(bool thorough)
{
    struct list mine = LIST_INIT(mine);
    pthread_mutex_lock(&listing);
    bool sweeps = !list_empty(&retired) && is_safe_to_free(thorough ? is_at_work : may_be_at_work);
    for (struct list *node; sweeps && (node = list_pop(&retired));)
        list_append(&mine, node);
    sweepers += sweeps;
    pthread_mutex_unlock(&listing);
    if (!sweeps)
        return;
    for (struct list *node; (node = list_pop(&mine));)
        crew_free(CONTAINER(node, struct crew, listed));
    crews_end_sweep();
}

void crews_ban_sweeps(void)
{
    pthread_mutex_lock(&listing);
    while (sweepers)
        pthread_cond_wait(&swept, &listing);
    bans++;
    pthread_mutex_unlock(&listing);
}

void crews_lift_ban(void)
{
    pthread_mutex_lock(&listing);
    bans--;
    pthread_mutex_unlock(&listing);
}

static void crew_retire(struct crew *crew, bool thorough)
{
    pthread_mutex_lock(&listing);
    list_remove(&crew->listed);
    list_append(&retired, &crew->listed);
    pthread_mutex_unlock(&listing);
    crews_sweep(thorough);
}

static enum pace bid_farewell(struct task *task, int64_t now)
{
    (void)now;
    crew_retire(CONTAINER(task, struct crew, farewell), false);
    return PACE_DONE;
}

/* ---- Holds ---- */

static bool crew_try_hold(struct crew *crew)
{
    int holds = atomic_load(&crew->holds);
    while (holds && !atomic_compare_exchange_weak(&crew->holds, &holds, holds + 1))
        ;
    return holds;
}

static struct crew *crew_find(const void *key)
{
    list_each (struct crew, crew, &crews, listed)
        if (crew->key == key && crew_try_hold(crew))
            return crew;
    struct crew *crew = malloc(sizeof *crew);
    if (!crew)
        return NULL;
    *crew = (struct crew){.key = key,
                          .holds = 1,
                          .seats = LIST_INIT(crew->seats),
                          .farewell.poll = bid_farewell,
                          .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    for (size_t rank = 0; rank < LENGTH(crew->tickets); rank++)
        list_init(&crew->tickets[rank]);
    list_append(&crews, &crew->listed);
    return crew;
}

/* Each crew has one hold on the pollers. */
covey_status crew_join(struct seat *seat, const void *key)
{
    TRY(pollers_hold());
    pthread_mutex_lock(&listing);
    struct crew *crew = seat->crew = crew_find(key);
    bool founded = crew && list_empty(&crew->seats);
    if (crew)
        list_append(&crew->seats, &seat->in_crew);
    pthread_mutex_unlock(&listing);
    if (!founded)
        pollers_drop();
    return crew ? COVEY_OK : error_no_memory();
}

void seat_drop_here(struct seat *seat)
{
    struct crew *crew = seat->crew;
    if (atomic_fetch_sub(&crew->holds, 1) == 1)
        crew_retire(crew, true);
}

void seat_drop(struct seat *seat)
{
    struct crew *crew = seat->crew;
    if (atomic_fetch_sub(&crew->holds, 1) == 1)
        poller_add(HELPER, &crew->farewell);
}

void seat_hold(struct seat *seat)
{
    atomic_fetch_add(&seat->crew->holds, 1);
}

bool seat_try_hold(struct seat *seat)
{
    pthread_mutex_lock(&seat->lock);
    bool open = !seat->closed;
    if (open)
        seat_hold(seat);
    pthread_mutex_unlock(&seat->lock);
    return open;
}

void seat_owe(struct seat *seat, _Atomic int *counter)
{
    seat_hold(seat);
    ++*counter;
}

/* Both at once, so that the hold of whoever closes the seat is the last. */
void seat_settle(struct seat *seat, _Atomic int *counter)
{
    pthread_mutex_lock(&seat->lock);
    --*counter;
    seat_drop(seat);
    pthread_mutex_unlock(&seat->lock);
}

/* ---- Graphs ---- */

struct keepsake {
    struct task task;
    struct seat *seat;
    void *stream;
};

static enum pace keepsake_free(struct task *task, int64_t now)
{
    (void)now;
    struct keepsake *keepsake = CONTAINER(task, struct keepsake, task);
    struct device_scope scope = device_enter(keepsake->seat->device);
    device_stream_destroy(keepsake->stream);
    device_leave(scope);
    seat_drop(keepsake->seat);
    free(keepsake);
    return PACE_DONE;
}

static void keepsake_release(void *keepsake)
{
    poller_add(HELPER, &((struct keepsake *)keepsake)->task);
}

covey_status seat_keep(struct seat *seat, const struct capture *capture, void *stream)
{
    struct keepsake *keepsake = malloc(sizeof *keepsake);
    if (!keepsake) {
        device_stream_destroy(stream);
        return error_no_memory();
    }
    *keepsake = (struct keepsake){.task.poll = keepsake_free, .seat = seat, .stream = stream};
    seat_hold(seat);
    return device_attach(capture, keepsake_release, keepsake);
}
