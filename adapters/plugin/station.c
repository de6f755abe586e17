#include "plugin/station.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "device/device.h"
#include "plugin/journal.h"
#include "plugin/tie.h"

struct context {
    uint64_t comm_id;
};

struct ear {
    struct list node, callers;
    struct station *station;
    uint64_t number;
};

/* It covers the list and the counts of users, and comes before the loop's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list stations = LIST_INIT(stations);

/* ---- The gate ---- */

static struct ear *ear_for(struct station *station, const struct hello *hello)
{
    list_each (struct ear, ear, &station->ears, node)
        if (hello->purpose == CALL_FOR_EAR && ear->number == tie_number_in(hello))
            return ear;
    return NULL;
}

static struct tie *tie_for(struct station *station, const struct hello *hello)
{
    list_each (struct tie, tie, &station->ties, node)
        if (hello->purpose == CALL_FOR_DATA && !tie->leads && tie->number == tie_number_in(hello))
            return tie;
    return NULL;
}

static void judge(struct gate *gate, const struct hello *hello, struct verdict *verdict)
{
    struct station *station = CONTAINER(gate, struct station, gate);
    const struct tie *tie = tie_for(station, hello);
    if (hello->version != PROTOCOL_VERSION || (!tie && !ear_for(station, hello)))
        verdict->code = VERDICT_REFUSED;
    else if (tie)
        verdict->code = tie_judge(tie);
}

static void take(struct gate *gate, const struct hello *hello, int socket)
{
    struct station *station = CONTAINER(gate, struct station, gate);
    struct tie *tie = tie_for(station, hello);
    if (tie)
        tie_take_call(tie, hello, socket);
    else if ((tie = tie_answer(station, hello, socket)))
        list_append(&ear_for(station, hello)->callers, &tie->waiting);
}

static void starve(struct gate *gate)
{
    log_warn("%s: %s", devices_site()->self, covey_last_error());
    gate->starved_since = 0;
}

/* Those of the device's own interfaces come first, so that callers use them. */
static struct endpoint addresses_of(const struct rails *rails)
{
    const struct survey *survey = rails_survey(rails);
    const struct endpoint *offered = &devices_site()->interfaces.offered;
    struct endpoint endpoint = {0};
    for (int i = 0; i < survey->tcp.count; i++)
        endpoint_add(&endpoint, &survey->adapters.all[survey->tcp.all[i].index].ip);
    for (size_t i = 0; i < offered->count; i++)
        endpoint_add(&endpoint, &offered->ips[i]);
    return endpoint;
}

static covey_status open_gate(struct station *station)
{
    static const struct gatekeeper keeper = {judge, take, starve};
    const struct site *site = devices_site();
    struct port_range ports;
    unsigned char key[AUTH_BYTES];
    bool is_local = !site->interfaces.offered.count;
    station->endpoint = addresses_of(station->rails);
    TRY(port_range_parse("COVEY_PORTS", site->params.ports, &ports));
    TRY(auth_random(station->token, sizeof station->token));
    TRY(handle_key(station->token, site->params.secret, key));
    station->listener = tcp_listen(is_local ? &station->endpoint.ips[0] : &in6addr_any, ports);
    if (station->listener.socket < 0)
        return error_system(errno == EADDRINUSE
                                ? "COVEY_PORTS needs a port for each device of each communicator"
                                : "cannot listen for other ranks");
    station->endpoint.port = station->listener.port;
    return gate_open(&station->gate, station->listener.socket, key, &keeper);
}

/* ---- A station's life ---- */

/* With the loop's lock. */
static void stop(struct station *station)
{
    gate_close(&station->gate);
    if (station->listener.socket >= 0)
        socket_close(station->listener.socket);
    rails_close(station->rails);
    loop_drop();
}

static covey_status start(struct station *station)
{
    struct rail_card card = rails_card(station->rails);
    loop_enter();
    covey_status status = loop_hold();
    if (status == COVEY_OK && ((status = rails_agree(station->rails, &card, 1, 0)) != COVEY_OK ||
                               (status = open_gate(station)) != COVEY_OK))
        stop(station);
    loop_leave();
    return status;
}

static void destroy(struct station *station)
{
    rails_free(station->rails);
    free(station);
    devices_drop();
}

static covey_status make(const struct context *context, int number, struct station **out)
{
    const struct net_device *device;
    TRY(devices_find(number, &device));
    struct station *station = malloc(sizeof *station);
    if (!station)
        return error_no_memory();
    *station = (struct station){.context = context,
                                .device = number,
                                .comm_id = context->comm_id,
                                .listener.socket = -1,
                                .gate.source.fd = -1,
                                .ears = LIST_INIT(station->ears),
                                .ties = LIST_INIT(station->ties),
                                .calls = LIST_INIT(station->calls)};
    devices_hold(NULL);
    struct rails_spec spec = devices_rails(device);
    spec.bell = &station->bell;
    spec.keeper = &tie_keeper;
    covey_status status = rails_open(&spec, &station->rails);
    if (status != COVEY_OK || (status = start(station)) != COVEY_OK) {
        destroy(station);
        return status;
    }
    list_append(&stations, &station->node);
    *out = station;
    return COVEY_OK;
}

static struct station *find(const struct context *context, int device)
{
    list_each (struct station, station, &stations, node)
        if (station->context == context && (device < 0 || station->device == device))
            return station;
    return NULL;
}

static covey_status hold(const struct context *context, int device, struct station **out)
{
    if (!context)
        return error_set(COVEY_ERR_ARGUMENT, "the network has not been started");
    pthread_mutex_lock(&lock);
    covey_status status =
        device >= 0 && (*out = find(context, device)) ? COVEY_OK : make(context, device, out);
    if (status == COVEY_OK)
        ++(*out)->users;
    pthread_mutex_unlock(&lock);
    return status;
}

static void hold_again(struct station *station)
{
    pthread_mutex_lock(&lock);
    station->users++;
    pthread_mutex_unlock(&lock);
}

static void drop(struct station *station)
{
    pthread_mutex_lock(&lock);
    bool is_last = --station->users == 0;
    if (is_last)
        list_remove(&station->node);
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    loop_enter();
    stop(station);
    loop_leave();
    destroy(station);
}

void station_release(struct tie *tie)
{
    struct station *station = tie->station;
    tie_close(tie);
    drop(station);
}

covey_status station_register(struct station *station, void *data, size_t bytes, int type,
                              int dmabuf, uint64_t offset, unsigned uses, struct depot **out)
{
    struct stretch memory = {data, bytes, .is_on_gpu = type == NCCL_PTR_CUDA && bytes,
                             .dmabuf = dmabuf, .dmabuf_offset = offset};
    if (type != NCCL_PTR_HOST && type != NCCL_PTR_CUDA)
        return error_set(
            COVEY_ERR_ARGUMENT,
            "memory of type %d cannot be registered, but only the host's (1) and CUDA's (2)", type);
    if ((!data && bytes) || bytes > UINTPTR_MAX - (uintptr_t)data)
        return error_set(COVEY_ERR_ARGUMENT, "%zu bytes at %p are no memory", bytes, data);
    if (memory.is_on_gpu)
        TRY(device_owner_of(data, &memory.gpu));
    memory.has_dmabuf = memory.is_on_gpu && dmabuf >= 0;
    return depot_open(station->rails, &memory, uses, out);
}

/* ---- Listening ---- */

covey_status station_listen(struct context *context, int device, void *handle, struct ear **out)
{
    struct station *station;
    TRY(hold(context, device, &station));
    struct ear *ear = *out = malloc(sizeof *ear);
    if (!ear) {
        drop(station);
        return error_no_memory();
    }
    loop_enter();
    *ear = (struct ear){
        .callers = LIST_INIT(ear->callers), .station = station, .number = ++station->numbers};
    list_append(&station->ears, &ear->node);
    loop_leave();
    struct handle facts = {.comm_id = station->comm_id, .listener = ear->number, .pid = getpid()};
    memcpy(facts.token, station->token, sizeof facts.token);
    handle_write(facts, &station->endpoint, handle);
    return COVEY_OK;
}

struct station *ear_station(const struct ear *ear)
{
    return ear->station;
}

/* A caller that has come and gone may have left data. */
covey_status ear_take(struct ear *ear, int guest, struct tie **out)
{
    struct tie *taken = NULL;
    loop_enter();
    list_each (struct tie, tie, &ear->callers, waiting)
        if (!taken && tie->guest == guest && (tie_is_open(tie) || tie_check(tie) != COVEY_OK)) {
            list_remove(&tie->waiting);
            taken = tie;
        }
    loop_leave();
    *out = NULL;
    if (taken && !tie_is_open(taken)) {
        covey_status status = tie_verdict(taken);
        tie_close(taken);
        return status;
    }
    if (taken)
        hold_again(ear->station);
    *out = taken;
    return COVEY_OK;
}

static struct list *pop(struct list *list)
{
    loop_enter();
    struct list *node = list_pop(list);
    loop_leave();
    return node;
}

void ear_close(struct ear *ear)
{
    loop_enter();
    list_remove(&ear->node);
    loop_leave();
    for (struct list *node; (node = pop(&ear->callers));)
        tie_close(CONTAINER(node, struct tie, waiting));
    drop(ear->station);
    free(ear);
}

/* ---- Calling ---- */

covey_status station_call(struct station *station, const void *handle, int guest, struct tie **out)
{
    struct handle facts;
    TRY(handle_read(handle, station->comm_id, &facts));
    TRY(tie_call(station, &facts, guest, out));
    hold_again(station);
    return COVEY_OK;
}

static covey_status go_on_calling(struct station *station, void *handle, uint64_t call,
                                  struct tie **out)
{
    struct tie *tie = NULL;
    loop_enter();
    list_each (struct tie, each, &station->calls, waiting)
        tie = each->number == call ? each : tie;
    bool has_ended = tie && (tie_is_open(tie) || tie_check(tie) != COVEY_OK);
    if (has_ended)
        list_remove(&tie->waiting);
    loop_leave();
    if (!tie) {
        TRY(station_call(station, handle, NO_GUEST, &tie));
        loop_enter();
        list_append(&station->calls, &tie->waiting);
        loop_leave();
    }
    handle_note_call(handle, has_ended ? 0 : tie->number);
    if (has_ended && !tie_is_open(tie)) {
        covey_status status = tie_verdict(tie);
        station_release(tie);
        return status;
    }
    *out = has_ended ? tie : NULL;
    return COVEY_OK;
}

covey_status station_connect(struct context *context, int device, void *handle, struct tie **out)
{
    struct handle facts;
    struct station *station;
    *out = NULL;
    TRY(handle_read(handle, context ? context->comm_id : 0, &facts));
    TRY(hold(context, device, &station));
    covey_status status = go_on_calling(station, handle, facts.call, out);
    drop(station);
    return status;
}

/* ---- Contexts ---- */

covey_status context_open(uint64_t comm_id, nccl_logger *logger, struct context **out)
{
    struct params params;
    TRY(journal_open(logger, &params));
    TRY(devices_hold(&params));
    if (!(*out = malloc(sizeof **out))) {
        devices_drop();
        return error_no_memory();
    }
    (*out)->comm_id = comm_id;
    ties_watch_exit();
    return COVEY_OK;
}

bool context_is_idle(const struct context *context)
{
    pthread_mutex_lock(&lock);
    bool is_idle = !find(context, -1);
    pthread_mutex_unlock(&lock);
    return is_idle;
}

static struct station *disown(const struct context *context)
{
    pthread_mutex_lock(&lock);
    struct station *station = find(context, -1);
    if (station) {
        station->context = NULL;
        station->users++;
    }
    pthread_mutex_unlock(&lock);
    return station;
}

void context_close(struct context *context)
{
    if (!context)
        return;
    for (struct station *station; (station = disown(context)); drop(station)) {
        for (struct list *node; (node = pop(&station->calls));)
            station_release(CONTAINER(node, struct tie, waiting));
        for (struct list *node; (node = pop(&station->ears));)
            ear_close(CONTAINER(node, struct ear, node));
    }
    free(context);
    devices_drop();
}
