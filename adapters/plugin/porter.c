#include "plugin/porter.h"

#include <poll.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "plugin/transfer.h"
#include "topo/topo.h"

#define USUAL_PORTERS 2 /* more would only wait for the peer's one reader */
#define LEAST_CORES 4   /* beside NCCL's thread and the program's */
#define IDLE_TIME SECOND
#define FULL_SOCKET_MS 10

static _Atomic int hired;

static int most_porters(void)
{
    static _Atomic int cores;
    int threads = devices_site()->params.threads;
    if (!threads && !cores) {
        struct topo_local local;
        topo_probe(&local);
        cores = topo_cores_of(&local);
    }
    return threads ? threads - 1 : cores >= LEAST_CORES ? USUAL_PORTERS : 0;
}

static bool has_work(const struct porter *porter)
{
    const struct tie *tie = porter->channel->tie;
    return !list_empty(&porter->channel->queue) && !tie_is_over(tie) && !tie->has_ended;
}

static void await_room(struct channel *channel)
{
    pthread_mutex_unlock(&channel->lock);
    poll(&(struct pollfd){.fd = channel->tie->socket, .events = POLLOUT}, 1, FULL_SOCKET_MS);
    pthread_mutex_lock(&channel->lock);
}

/* False if it was not called. */
static bool await_call(struct porter *porter)
{
    porter->is_busy = false;
    for (int64_t end = clock_now() + IDLE_TIME, left;
         !porter->is_busy && !porter->must_leave && (left = end - clock_now()) > 0;) {
        struct armed_bell armed = bell_arm(&porter->bell);
        pthread_mutex_unlock(&porter->channel->lock);
        bell_sleep(&armed, 1, left);
        pthread_mutex_lock(&porter->channel->lock);
    }
    return porter->is_busy;
}

static void *serve(void *argument)
{
    struct porter *porter = argument;
    struct channel *channel = porter->channel;
    pthread_mutex_lock(&channel->lock);
    while (!porter->must_leave) {
        if (!has_work(porter) && !await_call(porter))
            break;
        if (has_work(porter) && !porter->must_leave && !porter->write(channel))
            await_room(channel);
    }
    porter->is_hired = porter->is_busy = false;
    hired--;
    pthread_mutex_unlock(&channel->lock);
    return NULL;
}

static bool hire(struct porter *porter)
{
    static atomic_flag has_logged = ATOMIC_FLAG_INIT;
    int most = most_porters(), before = hired;
    if (before >= most || !atomic_compare_exchange_strong(&hired, &before, before + 1))
        return false;
    if (porter->is_started) /* it has given up the lock for good */
        pthread_join(porter->thread, NULL);
    porter->is_hired = porter->is_started =
        thread_start("covey-porter", serve, porter, &porter->thread) == COVEY_OK;
    if (!porter->is_hired)
        hired--;
    else if (!atomic_flag_test_and_set(&has_logged))
        log_info("%s writes long sends on up to %d threads of their own", devices_site()->self,
                 most);
    return porter->is_hired;
}

bool porter_call(struct porter *porter, struct channel *channel, bool (*write)(struct channel *))
{
    if (!porter->channel) {
        porter->channel = channel;
        porter->write = write;
    }
    if (porter->must_leave || !has_work(porter) || (!porter->is_hired && !hire(porter)))
        return false;
    porter->is_busy = true;
    bell_ring(&porter->bell);
    return true;
}

void porter_dismiss(struct porter *porter)
{
    porter->must_leave = true;
    bell_ring(&porter->bell);
    while (porter->is_hired) {
        pthread_mutex_unlock(&porter->channel->lock);
        poll(NULL, 0, 1);
        pthread_mutex_lock(&porter->channel->lock);
    }
    if (porter->is_started) /* it has given up the lock for good */
        pthread_join(porter->thread, NULL);
    porter->is_started = false;
}
