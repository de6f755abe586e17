/* Completion queues. The wait descriptor joins those of the wires with a timer for what is held. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "strict/strict.h"

static bool serves(const struct cq *cq, const struct endpoint *endpoint)
{
    return endpoint->wire && (endpoint->tx_cq == cq || endpoint->rx_cq == cq);
}

static void set_alarm(struct cq *cq, uint64_t time)
{
    const uint64_t second = 1000 * MILLISECOND;
    struct itimerspec setting = {0};
    if (time != NEVER) /* a time of zero would stop the timer */
        setting.it_value = (struct timespec){(time_t)(time / second), (long)(time % second) | 1};
    if (time != cq->alarm)
        timerfd_settime(cq->timer, TFD_TIMER_ABSTIME, &setting, NULL);
    cq->alarm = time;
}

void cq_wake_by(struct cq *cq, uint64_t time)
{
    if (time < cq->alarm)
        set_alarm(cq, time);
}

void cq_watch(struct cq *cq, int descriptor, bool watch)
{
    struct epoll_event event = {.events = EPOLLIN};
    if (cq->poller >= 0)
        epoll_ctl(cq->poller, watch ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, descriptor, &event);
}

void cq_finish(struct cq *cq, struct endpoint *endpoint, struct op *op)
{
    op->due = faults_hold_completion(&cq->domain->fabric->faults, &endpoint->dice);
    list_remove(&op->link);
    list_append(&cq->finished, &op->link);
    cq_wake_by(cq, op->due);
}

static bool progress(struct cq *cq)
{
    bool news = false;
    list_each (struct endpoint, endpoint, &cq->domain->endpoints, link)
        if (serves(cq, endpoint))
            news |= endpoint_progress(endpoint);
    return news;
}

/* The formats are prefixes of the tagged one. */
static void write_entry(const struct cq *cq, const struct op *op, void *place)
{
    struct fi_cq_tagged_entry entry = {.op_context = op->context, .flags = op->flags};
    if (op->flags & (FI_RECV | FI_REMOTE_WRITE)) {
        entry.len = op->received;
        entry.data = op->data;
        entry.tag = op->tag;
    } else {
        entry.flags &= ~FI_REMOTE_CQ_DATA;
    }
    memcpy(place, &entry, cq->entry_size);
}

static ssize_t take(struct cq *cq, char *entries, size_t most)
{
    size_t count = 0;
    uint64_t now = faults_now();
    list_each (struct op, op, &cq->finished, link) {
        if (op->due > now)
            continue;
        if (op->error && count == 0)
            return -FI_EAVAIL;
        if (op->error || count == most)
            break;
        write_entry(cq, op, entries + count++ * cq->entry_size);
        op_retire(op);
    }
    return count ? (ssize_t)count : -FI_EAGAIN;
}

static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t most)
{
    struct cq *cq = CONTAINER(fid, struct cq, fid);
    domain_enter(cq->domain, "fi_cq_read");
    progress(cq);
    ssize_t count = take(cq, entries, most);
    domain_leave(cq->domain);
    return count;
}

static ssize_t take_error(struct cq *cq, struct fi_cq_err_entry *entry)
{
    uint64_t now = faults_now();
    list_each (struct op, op, &cq->finished, link) {
        if (!op->error || op->due > now)
            continue;
        /* A provider copies its details to where these two say, so they are input as well. */
        REQUIRE(!entry->err_data_size || entry->err_data,
                "fi_cq_readerr is given an err_data_size without err_data; clear the entry first");
        require_mapped(entry->err_data, entry->err_data_size, "fi_cq_readerr", "(err_data)");
        entry->op_context = op->context;
        entry->flags = op->flags & ~FI_REMOTE_CQ_DATA;
        entry->len = op->received;
        entry->buf = NULL;
        entry->data = entry->tag = 0;
        entry->olen = op->cut_off;
        entry->err = entry->prov_errno = op->error;
        entry->err_data_size = 0;
        op_retire(op);
        return 1;
    }
    return -FI_EAGAIN;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    struct cq *cq = CONTAINER(fid, struct cq, fid);
    domain_enter(cq->domain, "fi_cq_readerr");
    ssize_t count = take_error(cq, entry);
    domain_leave(cq->domain);
    return count;
}

static const char *cq_strerror(struct fid_cq *fid, int error, const void *details, char *text,
                               size_t size)
{
    (void)fid, (void)details;
    if (!text || !size)
        return fi_strerror(error);
    snprintf(text, size, "%s", fi_strerror(error));
    return text;
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t next_due(struct cq *cq)
{
    uint64_t due = NEVER;
    list_each (struct op, op, &cq->finished, link)
        due = earlier(due, op->due);
    list_each (struct endpoint, endpoint, &cq->domain->endpoints, link) {
        if (!serves(cq, endpoint))
            continue;
        due = earlier(due, transmit_next_due(endpoint));
        if (endpoint->refused)
            due = earlier(due, faults_now() + 100 * MICROSECOND);
        endpoint->refused = false;
    }
    return due;
}

static bool may_sleep(struct cq *cq)
{
    list_each (struct endpoint, endpoint, &cq->domain->endpoints, link)
        if (serves(cq, endpoint) && !wire_rearm(endpoint->wire))
            return false;
    if (progress(cq))
        return false;
    uint64_t due = next_due(cq);
    if (due <= faults_now())
        return false;
    set_alarm(cq, due);
    return true;
}

int cq_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    bool quiet = true;
    for (int i = 0; quiet && i < count; i++) {
        struct cq *cq = CONTAINER(fids[i], struct cq, fid.fid);
        REQUIRE(fids[i]->fclass == FI_CLASS_CQ && cq->poller >= 0 &&
                    &cq->domain->fabric->fid == fabric,
                "fi_trywait takes only CQs of its fabric that have a wait descriptor");
        domain_enter(cq->domain, "fi_trywait");
        quiet = may_sleep(cq);
        domain_leave(cq->domain);
    }
    return quiet ? 0 : -FI_EAGAIN;
}

static int cq_control(struct fid *fid, int command, void *argument)
{
    struct cq *cq = CONTAINER(fid, struct cq, fid.fid);
    if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    if (cq->poller < 0)
        return -FI_ENODATA;
    *(int *)argument = cq->poller;
    return 0;
}

static void cq_free(struct cq *cq)
{
    if (cq->poller >= 0)
        close(cq->poller);
    if (cq->timer >= 0)
        close(cq->timer);
    free(cq);
}

static int cq_close(struct fid *fid)
{
    struct cq *cq = CONTAINER(fid, struct cq, fid.fid);
    domain_enter(cq->domain, "fi_close");
    REQUIRE(cq->users == 0, "a CQ is closed before its endpoint (-FI_EBUSY)");
    list_each (struct op, op, &cq->finished, link)
        op_retire(op);
    cq->domain->children--;
    domain_leave(cq->domain);
    cq_free(cq);
    return 0;
}

static struct fi_ops cq_basics = {.size = sizeof cq_basics,
                                  .close = cq_close,
                                  .bind = LACKING,
                                  .control = cq_control,
                                  .ops_open = LACKING};

static struct fi_ops_cq cq_calls = {.size = sizeof cq_calls,
                                    .read = cq_read,
                                    .readfrom = LACKING,
                                    .readerr = cq_readerr,
                                    .sread = LACKING,
                                    .sreadfrom = LACKING,
                                    .signal = LACKING,
                                    .strerror = cq_strerror};

static size_t entry_size(const struct personality *is, enum fi_cq_format format)
{
    switch (format) {
    case FI_CQ_FORMAT_MSG:
        return sizeof(struct fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA:
        return sizeof(struct fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED:
        return is->caps & FI_TAGGED ? sizeof(struct fi_cq_tagged_entry) : 0;
    default:
        return sizeof(struct fi_cq_entry);
    }
}

static int open_descriptors(struct cq *cq)
{
    cq->poller = epoll_create1(EPOLL_CLOEXEC);
    cq->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (cq->poller < 0 || cq->timer < 0)
        return -FI_EMFILE;
    cq_watch(cq, cq->timer, true);
    return 0;
}

int cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
    struct domain *domain = CONTAINER(fid, struct domain, fid);
    bool waits = attr->wait_obj == FI_WAIT_FD && domain->is->wait_descriptor;
    if (!entry_size(domain->is, attr->format) ||
        !(waits || attr->wait_obj == FI_WAIT_NONE || attr->wait_obj == FI_WAIT_UNSPEC))
        return -FI_ENOSYS;
    struct cq *cq = allocate(sizeof *cq);
    cq->fid.fid = (struct fid){FI_CLASS_CQ, context, &cq_basics};
    cq->fid.ops = &cq_calls;
    cq->domain = domain;
    cq->entry_size = entry_size(domain->is, attr->format);
    cq->poller = cq->timer = -1;
    list_init(&cq->finished);
    int error = waits ? open_descriptors(cq) : 0;
    if (error) {
        cq_free(cq);
        return error;
    }
    domain_enter(domain, "fi_cq_open");
    domain->children++;
    domain_leave(domain);
    *out = &cq->fid;
    return 0;
}
