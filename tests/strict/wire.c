#include "strict/wire.h"

#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdlib.h>
#include <string.h>

#include "strict/rule.h"

/* A peer that is frozen in the middle of a packet keeps one. */
#define INBOXES 16

struct inbox {
    struct fi_context2 context;
    char packet[WIRE_PACKET_SIZE];
};

struct wire {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *endpoint;
    int descriptor;
    struct inbox *inboxes;
};

static struct library real;
static _Thread_local bool opening;

void __lsan_disable(void) __attribute__((weak));
void __lsan_enable(void) __attribute__((weak));

/* The provider of 1.17 leaks a little for each endpoint and connection, which is not the client's
 * fault. */
static void overlook_leaks(bool overlook)
{
    if (__lsan_disable)
        (overlook ? __lsan_disable : __lsan_enable)();
}

static void *symbol(void *handle, const char *name)
{
    void *address = dlsym(handle, name);
    REQUIRE(address && address != (void *)fi_version,
            "STRICT_LIBFABRIC must name the real libfabric, with its own %s", name);
    return address;
}

static void load(void)
{
    const char *path = getenv("STRICT_LIBFABRIC");
    void *handle = dlopen(path ? path : REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(handle, "%s; set STRICT_LIBFABRIC to the path of the real libfabric", dlerror());
    real.getinfo = symbol(handle, "fi_getinfo");
    real.freeinfo = symbol(handle, "fi_freeinfo");
    real.dupinfo = symbol(handle, "fi_dupinfo");
    real.fabric = symbol(handle, "fi_fabric");
    real.version = symbol(handle, "fi_version");
    real.strerror = symbol(handle, "fi_strerror");
}

const struct library *wire_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &real;
}

bool wire_is_opening(void)
{
    return opening;
}

static struct sockaddr_in socket_address(in_addr_t host, in_port_t port)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {host}, .sin_port = port};
}

/* In 1.18 the provider `net` took the place and the name of `tcp`. */
static int find_provider(in_addr_t host, struct fi_info **info)
{
    struct sockaddr_in source = socket_address(host, 0);
    struct fi_info *hints = wire_library()->dupinfo(NULL);
    REQUIRE(hints, "out of memory");
    hints->caps = FI_MSG;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->src_addr = memcpy(allocate(sizeof source), &source, sizeof source);
    hints->src_addrlen = sizeof source;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(real.version() == FI_VERSION(1, 17) ? "net" : "tcp");
    int error = real.getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, info);
    real.freeinfo(hints);
    return error;
}

static int open_objects(struct wire *wire, in_addr_t host)
{
    struct fi_av_attr av = {.type = FI_AV_TABLE, .count = 16};
    struct fi_cq_attr cq = {.size = 64, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    int error = find_provider(host, &wire->info);
    error = error ? error : real.fabric(wire->info->fabric_attr, &wire->fabric, NULL);
    error = error ? error : fi_domain(wire->fabric, wire->info, &wire->domain, NULL);
    error = error ? error : fi_av_open(wire->domain, &av, &wire->av, NULL);
    error = error ? error : fi_cq_open(wire->domain, &cq, &wire->cq, NULL);
    error = error ? error : fi_control(&wire->cq->fid, FI_GETWAIT, &wire->descriptor);
    error = error ? error : fi_endpoint(wire->domain, wire->info, &wire->endpoint, NULL);
    error = error ? error : fi_ep_bind(wire->endpoint, &wire->av->fid, 0);
    error = error ? error : fi_ep_bind(wire->endpoint, &wire->cq->fid, FI_TRANSMIT | FI_RECV);
    return error ? error : fi_enable(wire->endpoint);
}

static void post_inbox(struct wire *wire, struct inbox *inbox)
{
    ssize_t error =
        fi_recv(wire->endpoint, inbox->packet, sizeof inbox->packet, NULL, FI_ADDR_UNSPEC, inbox);
    REQUIRE(!error, "the real provider takes no receive: %s", real.strerror((int)-error));
}

int wire_open(in_addr_t host, struct wire **out, in_port_t *port)
{
    struct wire *wire = allocate(sizeof *wire);
    struct sockaddr_in name;
    size_t size = sizeof name;
    opening = true;
    overlook_leaks(true);
    int error = open_objects(wire, host);
    overlook_leaks(false);
    opening = false;
    error = error ? error : fi_getname(&wire->endpoint->fid, &name, &size);
    if (error) {
        wire_close(wire);
        return error;
    }
    wire->inboxes = malloc(INBOXES * sizeof *wire->inboxes); /* most pages are never touched */
    REQUIRE(wire->inboxes, "out of memory");
    for (int i = 0; i < INBOXES; i++)
        post_inbox(wire, &wire->inboxes[i]);
    *port = name.sin_port;
    *out = wire;
    return 0;
}

/* Reads one error, if there is any. */
static bool read_error(struct wire *wire, struct fi_cq_err_entry *entry)
{
    *entry = (struct fi_cq_err_entry){0};
    return fi_cq_readerr(wire->cq, entry, 0) == 1;
}

void wire_close(struct wire *wire)
{
    void *objects[] = {wire->endpoint, wire->cq, wire->av, wire->domain, wire->fabric};
    for (size_t i = 0; i < LENGTH(objects); i++)
        if (objects[i])
            fi_close(objects[i]);
    real.freeinfo(wire->info);
    free(wire->inboxes);
    free(wire);
}

fi_addr_t wire_peer(struct wire *wire, in_addr_t host, in_port_t port)
{
    struct sockaddr_in address = socket_address(host, port);
    fi_addr_t peer;
    REQUIRE(fi_av_insert(wire->av, &address, 1, &peer, 0, NULL) == 1,
            "the real provider does not take a peer's address");
    return peer;
}

ssize_t wire_send(struct wire *wire, fi_addr_t peer, void *packet, size_t size, bool acknowledged,
                  void *context)
{
    struct iovec bytes = {packet, size};
    struct fi_msg message = {.msg_iov = &bytes, .iov_count = 1, .addr = peer, .context = context};
    uint64_t flags = FI_COMPLETION | (acknowledged ? FI_DELIVERY_COMPLETE : 0);
    overlook_leaks(true);
    ssize_t error = fi_sendmsg(wire->endpoint, &message, flags);
    overlook_leaks(false);
    return error;
}

static void report(struct wire *wire, struct wire_listener listener, void *context, size_t size,
                   bool failed)
{
    if ((uintptr_t)context - (uintptr_t)wire->inboxes < INBOXES * sizeof *wire->inboxes) {
        struct inbox *inbox = context;
        if (!failed)
            listener.arrived(listener.self, inbox->packet, size);
        post_inbox(wire, inbox);
    } else if (context) {
        listener.sent(listener.self, context, failed);
    }
}

bool wire_poll(struct wire *wire, struct wire_listener listener)
{
    struct fi_cq_msg_entry entries[4 * INBOXES];
    struct fi_cq_err_entry error;
    overlook_leaks(true);
    ssize_t count = fi_cq_read(wire->cq, entries, LENGTH(entries));
    overlook_leaks(false);
    for (ssize_t i = 0; i < count; i++)
        report(wire, listener, entries[i].op_context, entries[i].len, false);
    if (count != -FI_EAVAIL || !read_error(wire, &error))
        return count > 0;
    report(wire, listener, error.op_context, 0, true);
    return true;
}

int wire_descriptor(const struct wire *wire)
{
    return wire->descriptor;
}

bool wire_rearm(struct wire *wire)
{
    struct fid *cq = &wire->cq->fid;
    return fi_trywait(wire->fabric, &cq, 1) == 0;
}
