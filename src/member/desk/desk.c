#include "member/desk/desk.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "member/desk/inner.h"
#include "net/forks.h"

/* A child that is just being forked or spawned holds the previous listener for a moment. */
#define PORT_FREED_WITHIN (500 * MILLISECOND)

static struct list desks = LIST_INIT(desks);

static void destroy(struct desk *desk)
{
    reception_close(desk);
    guests_dismiss_all(desk);
    alarm_clear(&desk->alarm);
    list_remove(&desk->listed);
    free(desk->contacts);
    free(desk->entries);
    free(desk);
    loop_drop();
}

static void ring(struct alarm *alarm)
{
    struct desk *desk = CONTAINER(alarm, struct desk, alarm);
    if (desk->concluded)
        destroy(desk);
    else
        guests_tell_missing(desk);
}

/* ---- Opening ---- */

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
                          .silence = spec->silence};
    alarm_init(&desk->alarm, ring);
    guests_init(desk);
    list_append(&desks, &desk->listed);
    status = reception_open(desk, spec->size);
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

/* ---- By name ---- */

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
        guests_dissolve(desk);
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
        guests_fail(desk, status);
        guests_end_if_all_know(desk);
    }
    loop_leave();
}

covey_status desk_report_shortage(const char *name)
{
    covey_status status = COVEY_OK;
    loop_enter();
    struct desk *desk = find(name);
    if (desk) {
        guests_check_starvation(desk);
        if (error_is_shortage(desk->failure.status))
            status = error_set((covey_status)desk->failure.status, "%s", desk->failure.cause);
        desk->owes_cause = false;
        guests_end_if_all_know(desk);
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
