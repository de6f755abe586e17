#include "start/torch.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "net/address.h"
#include "net/tcp.h"
#include "start/offer.h"

#define CONNECT_TIME (5 * SECOND) /* of one round of attempts */
#define REPLY_TIME (2 * SECOND)   /* the least that a reply gets, also past the deadline */

struct request {
    size_t length;
    unsigned char bytes[2 * TORCH_VALUE_MAX];
};

static void add(struct request *request, const void *data, size_t bytes)
{
    assert(bytes <= sizeof request->bytes - request->length);
    memcpy(request->bytes + request->length, data, bytes);
    request->length += bytes;
}

static void add_query(struct request *request, enum torch_query query)
{
    add(request, &(uint8_t){query}, 1);
}

static void add_string(struct request *request, const void *data, size_t bytes)
{
    add(request, &(uint64_t){bytes}, sizeof(uint64_t));
    add(request, data, bytes);
}

static int64_t reply_deadline(const struct torch *torch)
{
    int64_t least = clock_now() + REPLY_TIME;
    return torch->deadline > least ? torch->deadline : least;
}

static covey_status transmit(struct torch *torch, const struct request *request)
{
    int64_t deadline = reply_deadline(torch);
    if (torch->broken)
        return error_set(COVEY_ERR_PEER_LOST, "the connection has failed before");
    for (size_t done = 0; done < request->length;) {
        ssize_t sent =
            send(torch->socket, request->bytes + done, request->length - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (!socket_may_retry(errno))
            return error_set(COVEY_ERR_PEER_LOST, "it has hung up: %s", strerror(errno));
        else if (!socket_poll(&(struct pollfd){torch->socket, POLLOUT, 0}, 1, deadline))
            return error_set(COVEY_ERR_TIMEOUT, "it took no request before the deadline");
    }
    return COVEY_OK;
}

/* COVEY_PENDING at the deadline. The reply is good until the next one. */
static covey_status receive(struct torch *torch, enum torch_query query, int64_t deadline,
                            struct torch_reply *out)
{
    covey_status status;
    while ((status = torch_parse(query, torch->in, torch->received, out)) == COVEY_PENDING) {
        if (!socket_wait(torch->socket, deadline))
            return COVEY_PENDING;
        ssize_t got =
            recv(torch->socket, torch->in + torch->received, sizeof torch->in - torch->received, 0);
        if (got > 0)
            torch->received += (size_t)got;
        else if (got == 0 || !socket_may_retry(errno))
            return error_set(COVEY_ERR_PEER_LOST, "it has hung up");
    }
    if (status == COVEY_OK && out->length != torch->received)
        return error_set(COVEY_ERR_MISMATCH, "it said more than it was asked");
    torch->received = 0;
    return status;
}

static covey_status ask(struct torch *torch, const struct request *request, enum torch_query query,
                        struct torch_reply *out)
{
    TRY(transmit(torch, request));
    covey_status status = receive(torch, query, reply_deadline(torch), out);
    return status == COVEY_PENDING
               ? error_set(COVEY_ERR_TIMEOUT, "it did not answer before the deadline")
               : status;
}

static covey_status await_key(struct torch *torch, const char *key, int64_t wait,
                              struct torch_reply *out)
{
    struct request request = {.length = 0};
    add_query(&request, wait ? TORCH_WAIT : TORCH_CHECK);
    add(&request, &(uint64_t){1}, sizeof(uint64_t));
    add_string(&request, key, strlen(key));
    if (!wait)
        return ask(torch, &request, TORCH_CHECK, out);
    TRY(transmit(torch, &request));
    covey_status status = receive(torch, TORCH_WAIT, clock_now() + wait, out);
    if (status != COVEY_PENDING)
        return status;
    request.length = 0;
    add_query(&request, TORCH_CANCEL_WAIT);
    return ask(torch, &request, TORCH_CANCEL_WAIT, out);
}

static covey_status fetch(struct torch *torch, const char *key, int64_t wait, void *value,
                          size_t *bytes)
{
    struct torch_reply reply;
    TRY(await_key(torch, key, wait, &reply));
    if (!reply.ready)
        return COVEY_PENDING;
    struct request request = {.length = 0};
    add_query(&request, TORCH_GET);
    add_string(&request, key, strlen(key));
    TRY(ask(torch, &request, TORCH_GET, &reply));
    memcpy(value, reply.value, min_size(reply.value_bytes, *bytes));
    *bytes = reply.value_bytes;
    return COVEY_OK;
}

static covey_status conclude(struct torch *torch, covey_status status)
{
    if (status == COVEY_OK || status == COVEY_PENDING)
        return status;
    torch->broken = true;
    return error_set(status, "torchrun's store at %s: %s", torch->address, covey_last_error());
}

static covey_status get(void *context, const char *key, int64_t wait_ms, void *value, size_t *bytes)
{
    return conclude(context, fetch(context, key, wait_ms * MILLISECOND, value, bytes));
}

/* The store does not answer this, but takes a connection's requests in order. */
static covey_status set(void *context, const char *key, const void *value, size_t bytes)
{
    struct request request = {.length = 0};
    add_query(&request, TORCH_SET);
    add_string(&request, key, strlen(key));
    add_string(&request, value, bytes);
    return conclude(context, transmit(context, &request));
}

static const char *last_error(void *context)
{
    (void)context;
    return covey_last_error();
}

/* ---- Connecting ---- */

/* Tries all addresses at once, and gives the first socket to connect, or -1. */
static int race(const struct endpoint *endpoint, int64_t deadline, int codes[ENDPOINT_IPS])
{
    struct pollfd sockets[ENDPOINT_IPS];
    int winner = -1, open = 0;
    for (int i = 0; i < endpoint->count; i++) {
        sockets[i] = (struct pollfd){tcp_connect(&endpoint->ips[i], endpoint->port), POLLOUT, 0};
        codes[i] = sockets[i].fd < 0 ? errno : codes[i] ? codes[i] : ETIMEDOUT;
        open += sockets[i].fd >= 0;
    }
    while (winner < 0 && open > 0 && socket_poll(sockets, endpoint->count, deadline))
        for (int i = 0; i < endpoint->count && winner < 0; i++) {
            if (!sockets[i].revents)
                continue;
            if ((codes[i] = tcp_error(sockets[i].fd)) == 0)
                winner = sockets[i].fd;
            else
                socket_close(sockets[i].fd);
            sockets[i].fd = -1;
            open--;
        }
    for (int i = 0; i < endpoint->count; i++)
        if (sockets[i].fd >= 0)
            socket_close(sockets[i].fd);
    return winner;
}

static covey_status reach(struct torch *torch, const struct endpoint *endpoint,
                          struct patience *patience)
{
    int codes[ENDPOINT_IPS] = {0};
    for (;;) {
        torch->socket =
            race(endpoint, clock_earlier(clock_now() + CONNECT_TIME, patience->deadline), codes);
        if (torch->socket >= 0)
            return COVEY_OK;
        char whom[ERROR_MAX];
        struct text text = TEXT(whom);
        text_add(&text, "torchrun's store at %s does not answer; tried", torch->address);
        for (int i = 0; i < endpoint->count; i++) {
            if ((errno = codes[i]) == EMFILE || errno == ENFILE)
                return error_system("cannot connect to torchrun's store at %s", torch->address);
            text_add(&text, i ? ", " : " ");
            ip_describe(&text, &endpoint->ips[i], endpoint->port);
            text_add(&text, " (%s)", strerror(codes[i]));
        }
        TRY(offer_check_clock(patience, whom));
        patience_pause(patience);
    }
}

static covey_status find(const char *typed, struct endpoint *out)
{
    struct address address;
    TRY(address_parse(typed, &address));
    if (strcmp(address.host, "localhost") != 0)
        return address_resolve(&address, out);
    *out = endpoint_loopback(address.port);
    return COVEY_OK;
}

static covey_status greet(struct torch *torch)
{
    struct request request = {.length = 0};
    struct torch_reply reply;
    add_query(&request, TORCH_VALIDATE);
    add(&request, &(uint32_t){TORCH_MAGIC}, sizeof(uint32_t));
    add_query(&request, TORCH_PING);
    add(&request, &(uint32_t){TORCH_NONCE}, sizeof(uint32_t));
    return conclude(torch, ask(torch, &request, TORCH_PING, &reply));
}

covey_status torch_open(struct torch *torch, const char *address, struct patience *patience)
{
    *torch = (struct torch){.store = {sizeof(covey_store), torch, set, get, last_error},
                            .deadline = patience->deadline,
                            .address = address};
    struct endpoint endpoint = {.count = 0};
    covey_status status = find(address, &endpoint);
    if (status != COVEY_OK)
        return error_set(status, "MASTER_ADDR: %s", covey_last_error());
    TRY(reach(torch, &endpoint, patience));
    if ((status = greet(torch)) == COVEY_OK)
        return COVEY_OK;
    torch_close(torch);
    return error_set(status, "%s; to meet without it, " LAUNCHER_ADVICE, covey_last_error());
}

void torch_close(struct torch *torch)
{
    tcp_close(torch->socket);
}
