/* Answers `covey why` on the service thread. An asker gets one answer, and costs little: only the
 * latest few are kept. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "net/gate.h"
#include "witness/inner.h"

#define MOST_ASKERS 8
#define LONGEST_STAY (60 * SECOND)
#define REST (100 * MILLISECOND)

struct asker {
    struct list listed;
    struct wire *wire;
    struct alarm overdue;
    unsigned char key[AUTH_BYTES];
    bool is_served;
};

static struct list askers = LIST_INIT(askers);
static size_t asker_count;
static struct source door = {.fd = -1};
static struct alarm rested;
static struct gate gate = {.source.fd = -1};

static void enter_child(void)
{
    list_init(&askers);
    asker_count = 0;
    door.fd = gate.source.fd = -1;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

/* ---- Answers ---- */

static bool add_dump(struct buffer *out, const struct question *question)
{
    struct dump dump;
    if (witness_testify(question->most_calls, false, &dump) != COVEY_OK)
        return false;
    bool is_whole = dump_write(&dump, out);
    dump_free(&dump);
    return is_whole;
}

static bool add_directory(struct buffer *out, const struct question *question,
                          const struct asker *asker)
{
    const struct member *member = witness_member(question->comm);
    if (!member)
        return false;
    const struct roster *roster = member->mesh ? mesh_roster(member->mesh) : NULL;
    struct directory directory = {(uint32_t)member->trace.size, roster != NULL, {0}};
    if (roster)
        memcpy(directory.sealed_key, roster->key, AUTH_BYTES);
    bool is_whole = directory_seal(&directory, asker->key, question) == COVEY_OK &&
                    buffer_append(out, &directory, sizeof directory);
    for (int rank = 0; is_whole && rank < member->trace.size; rank++) {
        struct listing listing = {.is_near = true};
        portrait_peer(member, rank, &listing.peer);
        if (roster) {
            const struct contact *contacts = roster->contacts;
            listing.is_near = contacts[rank].machine == contacts[member->trace.rank].machine;
            listing.endpoint = contacts[rank].endpoint;
        }
        is_whole = buffer_append(out, &listing, sizeof listing);
    }
    return is_whole;
}

static bool answer(struct asker *asker, const struct wire_frame *frame)
{
    struct question question;
    struct buffer out = {0};
    if (asker->is_served || frame->bytes < sizeof question)
        return false;
    memcpy(&question, frame->data, sizeof question);
    asker->is_served = frame->type == BOOTH_ASK_DUMP ? add_dump(&out, &question)
                                                     : frame->type == BOOTH_ASK_DIRECTORY &&
                                                           add_directory(&out, &question, asker);
    for (size_t at = 0; asker->is_served && at < out.end; at += WIRE_FRAME_MAX)
        wire_send(asker->wire, BOOTH_PART, out.bytes + at, min_size(out.end - at, WIRE_FRAME_MAX));
    if (asker->is_served)
        wire_send(asker->wire, BOOTH_END, "", 0);
    buffer_free(&out);
    return asker->is_served;
}

/* ---- Askers ---- */

static void send_away(struct asker *asker)
{
    list_remove(&asker->listed);
    asker_count--;
    alarm_clear(&asker->overdue);
    wire_close(asker->wire);
    free(asker);
}

static void end_stay(struct alarm *overdue)
{
    send_away(CONTAINER(overdue, struct asker, overdue));
}

static void hear(struct wire *wire, const struct wire_frame *frame)
{
    if (!frame || !answer(wire->owner, frame))
        send_away(wire->owner);
}

void booth_receive(int socket, const unsigned char key[AUTH_BYTES])
{
    struct asker *asker = calloc(1, sizeof *asker);
    if (!asker)
        socket_close(socket);
    if (!asker || !(asker->wire = wire_open(socket, hear, asker))) {
        free(asker);
        return;
    }
    memcpy(asker->key, key, AUTH_BYTES);
    alarm_init(&asker->overdue, end_stay);
    alarm_set(&asker->overdue, LONGEST_STAY);
    list_append(&askers, &asker->listed);
    if (++asker_count > MOST_ASKERS)
        send_away(CONTAINER(askers.next, struct asker, listed));
}

/* ---- The ways in ---- */

static void open_door(struct source *source)
{
    int socket = socket_accept(source->fd);
    if (socket >= 0 && socket_is_own_users(socket)) {
        booth_receive(socket, (unsigned char[AUTH_BYTES]){0});
    } else if (socket >= 0) {
        socket_close(socket);
    } else if (errno != EAGAIN) { /* no descriptor is free, and the caller stays in the queue */
        loop_watch(&door, 0);
        alarm_set(&rested, REST);
    }
}

static void resume(struct alarm *alarm)
{
    (void)alarm;
    loop_watch(&door, EPOLLIN);
}

static void close_door(void)
{
    alarm_clear(&rested);
    loop_forget(&door);
    socket_close(door.fd);
    door.fd = -1;
}

static void put_up_door(void)
{
    char name[64];
    snprintf(name, sizeof name, BOOTH_NAME "%u.%d.%016" PRIx64, (unsigned)geteuid(), (int)getpid(),
             witness_process().id);
    door = (struct source){socket_listen_for_streams(name), open_door};
    alarm_init(&rested, resume);
    if (door.fd >= 0 && !loop_watch(&door, EPOLLIN))
        close_door();
}

static void judge(struct gate *at, const struct hello *hello, struct verdict *verdict)
{
    (void)at;
    verdict->code = hello->purpose == PURPOSE_WHY ? VERDICT_WELCOME : VERDICT_REFUSED;
}

static void take(struct gate *at, const struct hello *hello, int socket)
{
    (void)hello;
    booth_receive(socket, at->key);
}

static void starve(struct gate *at)
{
    at->starved_since = 0;
}

static covey_status put_up_gate(const struct params *params)
{
    static const struct gatekeeper keeper = {judge, take, starve};
    struct port_range ports;
    unsigned char key[AUTH_BYTES];
    TRY(port_range_parse("COVEY_WHY_PORTS", params->why_ports, &ports));
    if (!ports.first)
        return COVEY_OK;
    TRY(auth_derive_key(params->secret, BOOTH_PLACE, key));
    struct listener listener = tcp_listen(&in6addr_any, ports);
    if (listener.socket < 0)
        return error_system("cannot listen at any of COVEY_WHY_PORTS, %u to %u", ports.first,
                            ports.last);
    covey_status status = gate_open(&gate, listener.socket, key, &keeper);
    if (status != COVEY_OK)
        socket_close(listener.socket);
    return status;
}

void booth_open(const struct params *params)
{
    static bool has_warned;
    if (door.fd < 0)
        put_up_door();
    if (gate.source.fd < 0 && put_up_gate(params) != COVEY_OK && !has_warned) {
        has_warned = true;
        log_warn("%s; the job goes on", covey_last_error());
    }
}

void booth_close(void)
{
    int listener = gate.source.fd;
    list_each (struct asker, asker, &askers, listed)
        send_away(asker);
    if (door.fd >= 0)
        close_door();
    gate_close(&gate);
    if (listener >= 0)
        socket_close(listener);
}
