/* Serves a berth's two rings, if some part of its window is not mapped by all. The letters that
 * kernels put in the outbox become the host executor's requests, with no call to the driver. For
 * those that the proxy puts in the inbox, the helper launches a kernel. */
#ifndef STREAM_POSTMAN_H
#define STREAM_POSTMAN_H

#include "exec/door.h"
#include "stream/seat.h"

struct berth;

/* Starts as zeroes. */
struct postman {
    struct covey_device_letter *rings;
    bool is_working; /* it has a hold on the exposure */
    _Atomic bool is_closed;

    uint64_t taken; /* letters of the outbox */
    _Atomic uint64_t sent;
    covey_request *requests[COVEY_DEVICE_LETTERS];

    struct door door;
    _Atomic uint64_t served; /* letters of the inbox */
    _Atomic bool has_porter;
    struct task porter; /* on the helper */
    void *event;        /* after its latest kernel */
};

/* These two need the device entered. */
covey_status postman_open(struct berth *berth);
void postman_free(struct postman *postman);

/* Lets the proxy in. The exposure then lasts until the outbox is empty. */
void postman_start(struct berth *berth);
/* On the watcher. */
enum pace postman_advance(struct berth *berth);

bool postman_has_mail(const struct berth *berth);

#endif
