/* The objects of the strict fabric, and what its files call in each other. fabric.c is the manual.
 * Whatever belongs to a domain is touched only between domain_enter and domain_leave.
 */
#ifndef STRICT_STRICT_H
#define STRICT_STRICT_H

#include <netinet/in.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "base/list.h"
#include "strict/faults.h"
#include "strict/gpu.h"
#include "strict/personality.h"
#include "strict/rule.h"
#include "strict/wire.h"

#define NEVER UINT64_MAX
#define DMABUF_VERSION FI_VERSION(1, 20)

enum hmem { HMEM_NONE, HMEM_PEERMEM, HMEM_DMABUF };

/* What fi_getname stands for. The number tells an endpoint from a later one on the same port. */
struct name {
    in_addr_t host;
    in_port_t port;
    uint16_t mark;
    uint64_t number;
};

struct fabric {
    struct fid_fabric fid;
    const struct personality *is;
    struct faults faults;
    enum hmem hmem;
    atomic_int domains;
};

struct domain {
    struct fid_domain fid;
    struct fabric *fabric;
    const struct personality *is;
    in_addr_t host;
    int mr_mode;
    bool locks, has_hmem;
    pthread_mutex_t lock;
    _Atomic(const char *) inside; /* the call that a thread is in */
    int children;
    struct list regions, endpoints;
    uint64_t key_seed, keys_issued;
    struct list posted; /* bus.c */
    size_t posted_bytes;
};

struct region {
    struct fid_mr fid;
    struct list link;
    struct domain *domain;
    struct endpoint *bound;
    char *start;
    size_t size;
    uint64_t access, key;
    bool enabled;
    struct gpu_memory memory; /* as it was when it was registered */
    size_t posted;            /* writes to it that the domain holds back */
};

struct av {
    struct fid_av fid;
    struct domain *domain;
    struct name *names; /* by fi_addr_t; a removed one has no mark */
    size_t count;
    int users;
};

struct cq {
    struct fid_cq fid;
    struct domain *domain;
    size_t entry_size;
    struct list finished;
    int users;
    int poller, timer; /* -1 without a wait descriptor */
    uint64_t alarm;    /* when the timer fires */
};

/* An operation lives from the call that posts it until the client reads its completion. */
struct op {
    struct list link;          /* in the queue of the stage that it is at */
    struct list flight;        /* in its endpoint's `ops` or `replies` */
    struct endpoint *endpoint; /* NULL for a peer's operation, and once the endpoint is closed */
    const char *call;
    uint64_t flags; /* as in its completion */
    char *buffer;
    size_t size;
    struct region *region;
    void *context;
    fi_addr_t peer;
    uint64_t tag, ignore, data, address, key;

    uint64_t due; /* it stays at its stage until then; a reply is given up then */
    uint64_t serial;
    size_t sent;
    int packets; /* on the wire */
    bool all_sent, lost;

    bool awaited;              /* a read that may still land */
    size_t responded, landing; /* the bytes that have come, and how many may land */
    uint64_t lateness;         /* for so long the response is held */
    char *response;

    int error;
    size_t received, cut_off;
};

struct endpoint {
    struct fid_ep fid;
    struct list link;
    struct domain *domain;
    struct av *av;
    struct cq *tx_cq, *rx_cq;
    struct wire *wire; /* NULL until it is enabled */
    struct name name;
    uint64_t caps, mode;
    bool ordered, acknowledged;
    size_t tx_room, rx_room;
    uint64_t dice, serial;
    bool refused;         /* a call got -FI_EAGAIN that no completion will follow */
    const char *stranded; /* the call whose region was closed under it */
    struct list ops, replies;
    struct list held, lanes, packets, looped; /* transmit.c */
    struct list receives, early, fragments;   /* arrive.c */
};

/* What precedes each piece of an operation on the wire. */
struct header {
    uint64_t from, to; /* the endpoints' numbers */
    uint64_t serial, flags, size, offset;
    uint64_t tag, data, address, key;
    in_addr_t host; /* the sender's */
    in_port_t port;
    uint16_t refused; /* a reply ends here, since its region has been closed */
};

#define PIECE_SIZE (WIRE_PACKET_SIZE - sizeof(struct header))

/* domain.c */
int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **out,
                void *context);
void domain_enter(struct domain *domain, const char *call);
void domain_leave(struct domain *domain);

/* info.c */
int info_list(const struct personality *is, const struct fi_info *hints, struct fi_info **list);

/* av.c */
int av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **out, void *context);
void name_write(const struct personality *is, struct name name, void *bytes);
struct name name_read(const struct personality *is, const void *bytes);
const struct name *av_name(const struct av *av, fi_addr_t peer, const char *call);
bool av_holds(const struct av *av, uint64_t number);

/* region.c */
extern struct fi_ops_mr region_calls;
struct region *region_of_buffer(struct endpoint *endpoint, const struct op *op, void *descriptor);
/* These take a peer's write, its read, or the reply to that. A closed region gives NULL. */
void region_require_welcome(const struct endpoint *endpoint, const struct header *access);
struct region *region_target(struct endpoint *endpoint, const struct header *access, char **start);

static inline bool region_on_gpu(const struct region *region)
{
    return region && region->memory.device != NO_GPU;
}

/* hmem.c */
enum hmem hmem_chosen(void);
bool hmem_is_on_gpu(const struct domain *domain, const void *address);
/* Gives 0 and the bytes to register, or the error with which fi_mr_regattr refuses. */
int hmem_read_request(const struct domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
                      struct iovec *bytes);
struct gpu_memory hmem_require_host(const struct domain *domain, struct iovec bytes);
struct gpu_memory hmem_require_cuda(int device, struct iovec bytes);

/* bus.c. Host memory may have no region. `user` and `when` describe a buffer that is gone. */
void bus_require_present(const struct region *region, const void *buffer, size_t size,
                         const char *user, const char *when);
void bus_write(struct region *region, char *to, const void *from, size_t size, const char *user,
               const char *when);
void bus_read(struct region *region, void *to, const char *from, size_t size, const char *user,
              const char *when);
/* Lands what is held back for the region, and all that came before. */
void bus_release(struct region *region);

/* cq.c */
int cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out, void *context);
int cq_trywait(struct fid_fabric *fabric, struct fid **fids, int count);
void cq_watch(struct cq *cq, int descriptor, bool watch);
void cq_wake_by(struct cq *cq, uint64_t time);
void cq_finish(struct cq *cq, struct endpoint *endpoint, struct op *op);

/* endpoint.c */
int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out, void *context);
/* Says whether the wire had any news. */
bool endpoint_progress(struct endpoint *endpoint);

/* post.c */
extern struct fi_ops_msg message_calls;
extern struct fi_ops_tagged tagged_calls;
extern struct fi_ops_rma rma_calls;
struct op *op_new(struct op fields);
/* Gives the operation's context and its place in the queue back to the client, and frees it. */
void op_retire(struct op *op);

/* transmit.c */
void transmit_start(struct endpoint *endpoint, struct op *op);
void transmit_reply(struct endpoint *endpoint, const struct name *to, struct op *reply);
void transmit_hold(struct endpoint *endpoint, struct op *op);
void transmit_finish_if_done(struct endpoint *endpoint, struct op *op);
void transmit_progress(struct endpoint *endpoint);
void transmit_sent(struct endpoint *endpoint, void *context, bool failed);
uint64_t transmit_next_due(struct endpoint *endpoint);
void transmit_discard(struct endpoint *endpoint);

/* read.c */
void read_begin(struct endpoint *endpoint, struct op *op);
void read_request(struct endpoint *endpoint, const struct header *request);
/* Fills a piece of a reply, unless its region has been closed. */
bool read_serve(struct endpoint *endpoint, const struct header *reply, void *piece, size_t size);
void read_response(struct endpoint *endpoint, const struct header *reply, const void *piece,
                   size_t size);
void read_land_held(struct op *op);
void read_end(struct endpoint *endpoint, struct op *op);

/* arrive.c */
void arrive_expect(struct endpoint *endpoint, struct op *receive);
void arrive_packet(struct endpoint *endpoint, const void *packet, size_t size);
void arrive_discard(struct endpoint *endpoint);

#endif
