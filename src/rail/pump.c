/* Who moves the data. While the rank's own threads do, the service thread only looks in every
 * millisecond, so that it is not woken for each packet. Otherwise it waits for the strands' news.
 */
#include <sys/eventfd.h>

#include "base/error.h"
#include "net/forks.h"
#include "net/socket.h"
#include "rail/braid.h"

#define BRISK_TICK MILLISECOND
/* Some providers leave their descriptor readable with no news. Then they are polled instead. */
#define MOST_VAIN_WAKES 64

void rails_enter(struct rails *rails)
{
    pthread_mutex_lock(&rails->lock);
}

void rails_leave(struct rails *rails)
{
    bool has_moved = rails->has_moved;
    rails->has_moved = false;
    pthread_mutex_unlock(&rails->lock);
    if (has_moved)
        bell_ring(rails->bell);
}

static void wake(struct rails *rails)
{
    rails->is_dozing = false;
    eventfd_write(rails->waker, 1);
}

void braid_attend(struct braid *braid)
{
    struct rails *rails = braid->rails;
    if (braid->ended)
        return;
    if (list_empty(&braid->tended))
        list_append(&rails->tended, &braid->tended);
    if (rails->is_dozing)
        wake(rails);
}

void braid_alert(struct braid *braid)
{
    braid_attend(braid);
    if (!braid->rails->is_alerted)
        wake(braid->rails);
    braid->rails->is_alerted = true;
}

#define each_port(item, rails)                                                  \
    for (struct port **item = (rails)->ports;                                   \
         item < &(rails)->ports[PORT_AT((rails)->survey.ofi.count, 0)]; item++) \
        if (*item)

void rails_poll(struct rails *rails)
{
    switchboard_poll(&rails->board);
    rails->is_hurried = false;
    each_port (port, rails)
        rails->is_hurried |= rails->survey.fabric.calls->poll(*port);
}

/* A braid that is stirred again meanwhile goes to the end, and waits for the next round. */
void rails_serve(struct rails *rails, bool stores)
{
    const struct list *last = rails->stirred.previous;
    for (struct list *node = NULL; node != last && (node = list_pop(&rails->stirred));) {
        struct braid *braid = CONTAINER(node, struct braid, stirred);
        braid_receive(braid, NULL, stores);
        braid_push(braid);
    }
}

void rails_pump(struct rails *rails)
{
    rails_enter(rails);
    rails->is_used = true;
    rails_poll(rails);
    rails_serve(rails, true);
    rails_leave(rails);
}

/* ---- On the service thread ---- */

/* Gives the time for the next look, if no news comes first. */
static int64_t tend_all(struct rails *rails, int64_t now)
{
    int64_t due = FOREVER;
    for (struct list *node = rails->tended.next; node != &rails->tended;) {
        struct braid *braid = CONTAINER(node, struct braid, tended);
        int64_t next = braid_tend(braid, now);
        node = node->next; /* only now, since tending one may add others */
        if (next == FOREVER)
            list_remove(&braid->tended);
        due = clock_earlier(due, next);
    }
    return due;
}

/* How long a sleep may last at most. */
static int64_t prepare_sleep(struct rails *rails)
{
    bool is_urgent = rails->is_awaited || !list_empty(&rails->tended);
    bool is_calm = !rails->is_hurried && list_empty(&rails->stirred);
    each_port (port, rails)
        is_calm &= rails->survey.fabric.calls->may_sleep(*port);
    if (rails->must_poll || rails->vain_wakes >= MOST_VAIN_WAKES)
        return is_urgent || !is_calm ? BRISK_TICK : TICK;
    return is_calm ? FOREVER : BRISK_TICK;
}

static void look(struct rails *rails)
{
    rails_enter(rails);
    bool was_used = rails->is_used;
    rails->is_used = rails->is_dozing = false;
    rails->is_alerted = true; /* so that nothing wakes the thread which is here already */
    eventfd_read(rails->waker, &(eventfd_t){0});
    rails_poll(rails);
    rails_serve(rails, true);
    int64_t now = clock_now(), due = tend_all(rails, now);
    if (rails->has_moved)
        rails->vain_wakes = 0;
    bool stands_back = was_used && !rails->is_awaited;
    due = clock_earlier(due, clock_after(now, stands_back ? BRISK_TICK : prepare_sleep(rails)));
    rails->is_awaited &= !rails->has_moved;
    rails->is_dozing = due - now > TICK;
    rails->is_alerted = false;
    if (!stands_back && rails->vain_wakes < MOST_VAIN_WAKES)
        loop_watch(&rails->poller, EPOLLIN | EPOLLONESHOT);
    if (due == FOREVER)
        alarm_clear(&rails->tick);
    else
        alarm_set(&rails->tick, due > now ? due - now : 0);
    rails_leave(rails);
}

static void look_at_news(struct source *poller)
{
    struct rails *rails = CONTAINER(poller, struct rails, poller);
    rails->vain_wakes += rails_use_fabric(rails);
    look(rails);
}

static void look_in_time(struct alarm *tick)
{
    look(CONTAINER(tick, struct rails, tick));
}

void rails_arm(struct rails *rails)
{
    rails_enter(rails);
    if (rails->is_serving && !list_empty(&rails->braids)) {
        rails->is_awaited = true;
        look(rails);
    }
    rails_leave(rails);
}

covey_status rails_start_serving(struct rails *rails)
{
    forks_hold();
    rails->poller = (struct source){forks_track(epoll_create1(EPOLL_CLOEXEC)), look_at_news};
    rails->waker = rails->poller.fd < 0 ? -1 : forks_track(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    forks_release();
    rails->board = (struct switchboard){.poller = rails->poller.fd, .lock = &rails->lock};
    rails->is_serving = true;
    alarm_init(&rails->tick, look_in_time);
    if (rails->waker < 0 || !rails_watch(rails, rails->waker) ||
        !loop_watch(&rails->poller, EPOLLIN | EPOLLONESHOT))
        return error_system("cannot watch the rails");
    return COVEY_OK;
}

bool rails_watch(struct rails *rails, int descriptor)
{
    struct epoll_event level = {.events = EPOLLIN};
    return descriptor >= 0 && epoll_ctl(rails->poller.fd, EPOLL_CTL_ADD, descriptor, &level) == 0;
}

void rails_stop_serving(struct rails *rails)
{
    if (!rails->is_serving)
        return;
    rails->is_serving = rails->is_dozing = false;
    alarm_clear(&rails->tick);
    if (rails->waker >= 0)
        socket_close(rails->waker);
    if (rails->poller.fd >= 0) {
        loop_forget(&rails->poller);
        socket_close(rails->poller.fd);
    }
}
