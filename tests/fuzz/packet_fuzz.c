/* A peer's line of messages, as the mailbox reads it while it has receives, a send and questions
 * pending, and is a window's proxy. The two ranks are real and meet over loopback; rank 0 writes
 * the input where its packets would go. */
#include <stdlib.h>

#include "comm/comm.h"
#include "exec/access.h"
#include "exec/packet.h"
#include "fuzz.h"

#define MOST_INPUT (16 * KIB) /* which a fresh connection takes at once */
#define LONG (POST_PARCEL_BYTES + 1)
#define WINDOW_BYTES (LINK_BULK_BYTES + 16)

/* Rank 1 makes them in this order. A write after the get would wait for its answer. */
enum errand { SHORT_RECEIVE, LONG_RECEIVE, SEND, PUT, FLUSH, FETCH_ADD, GET, CALLS };

static const uint32_t lengths[] = {0, 1, 8, 16, 17, LONG, WINDOW_BYTES, UINT32_MAX};

static void join(covey_comm *comms[2])
{
    covey_id id;
    setenv("COVEY_LINKS", "tcp", 1);
    setenv("COVEY_IFNAME", "lo", 1);
    covey_status status = covey_id_make(&id);
    covey_group_begin();
    for (int rank = 0; rank < 2; rank++)
        covey_comm_from_id(&id, rank, 2, NULL, &comms[rank]);
    if (covey_group_end() != COVEY_OK || status != COVEY_OK)
        abort();
}

/* Parts on the heap, where AddressSanitizer knows their ends. Rank 0 is then no proxy any more. */
static void expose(covey_comm *comms[2], void *parts[2], covey_window *windows[2])
{
    covey_group_begin();
    for (int rank = 0; rank < 2; rank++) {
        parts[rank] = calloc(1, WINDOW_BYTES);
        covey_window_register(comms[rank], parts[rank], WINDOW_BYTES, &windows[rank]);
    }
    if (covey_group_end() != COVEY_OK)
        abort();
    pthread_mutex_lock(&comms[0]->engine.mail_lock);
    comms[0]->engine.mailbox.listens = false;
    pthread_mutex_unlock(&comms[0]->engine.mail_lock);
}

static size_t bytes_of(enum errand call)
{
    return call == LONG_RECEIVE || call == SEND ? LONG : call == FETCH_ADD ? 8 : 16;
}

static covey_status start(covey_comm *comm, covey_window *window, enum errand call, void *buffer,
                          const covey_opts *opts)
{
    switch (call) {
    case SEND:
        return covey_send(comm, buffer, bytes_of(call), COVEY_UINT8, 0, (int)call, opts);
    case FETCH_ADD:
        return covey_atomic_add(window, 1, 0, 0, buffer, opts);
    case GET:
        return covey_get(window, buffer, bytes_of(call), 0, 0, opts);
    case PUT:
        return covey_put(window, buffer, bytes_of(call), 0, 0, opts);
    case FLUSH:
        return covey_window_flush(window, 0, opts);
    default:
        return covey_recv(comm, buffer, bytes_of(call), COVEY_UINT8, 0, (int)call, opts);
    }
}

static struct signature message_like(const uint8_t *data)
{
    return (struct signature){.sequence = data[1] % 4,
                              .count = lengths[data[2] % LENGTH(lengths)],
                              .manner = signature_manner(CALL_SEND, COVEY_UINT8,
                                                         data[0] % (PACKET_END + 1), data[3] % 3)};
}

static struct signature access_like(const uint8_t *data)
{
    static const uint64_t offsets[] = {
        0, 4, 8, WINDOW_BYTES - 16, WINDOW_BYTES - 8, WINDOW_BYTES, 1ULL << 32, UINT64_MAX - 7};
    static const int16_t signals[] = {NO_SIGNAL, 0, WINDOW_COUNTERS - 1, WINDOW_COUNTERS, -2};
    return (union access_header){.offset = offsets[data[1] % LENGTH(offsets)],
                                 .amount = lengths[data[2] % LENGTH(lengths)],
                                 .window = data[3] < 200 ? 1 : data[3] % 3,
                                 .kind = ACCESS_PACKET,
                                 .verb = data[0] % (VERB_END + 1),
                                 .signal = signals[data[3] % LENGTH(signals)]}
        .signature;
}

/* Most packets get this length, since the first that makes no sense ends the run. */
static uint32_t bytes_due(union access_header header)
{
    return access_parcel(&header) == PARCEL_NONE ? 0 : (uint32_t)header.amount;
}

/* Each five bytes become a packet whose header is close to a real one, or the rest goes as it is.
 */
static void feed(struct line *line, const uint8_t *data, size_t size)
{
    static char filling[LONG];
    for (; size >= 5 && data[0] < 250; data += 5, size -= 5) {
        struct remote_header header = {.signature =
                                           data[0] < 100 ? message_like(data) : access_like(data),
                                       .bytes = lengths[data[4] % LENGTH(lengths)],
                                       .returned = data[1]};
        if (data[0] >= 100 && data[4] < 200)
            header.bytes = bytes_due((union access_header){header.signature});
        struct iovec parts[] = {{&header, sizeof header},
                                {filling, min_size(header.bytes, sizeof filling)}};
        line_write(line, parts, LENGTH(parts));
    }
    line_write(line, &(struct iovec){(void *)data, size}, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    covey_comm *comms[2] = {0};
    covey_window *windows[2] = {0};
    covey_request *requests[CALLS];
    void *parts[2], *buffers[CALLS];
    join(comms);
    expose(comms, parts, windows);
    for (enum errand call = 0; call < CALLS; call++) {
        buffers[call] = calloc(1, bytes_of(call));
        if (start(comms[1], windows[1], call, buffers[call],
                  COVEY_OPTS(.request = &requests[call])) != COVEY_OK)
            abort();
    }
    covey_wait(requests[PUT]); /* the questions go out with it, and then answers are expected */
    struct line *line;
    while (!(line = mesh_line(comms[0]->member.mesh, 1, PURPOSE_MESSAGES)))
        sched_yield();
    feed(line, data, min_size(size, MOST_INPUT));
    covey_comm_destroy(comms[0]);
    for (enum errand call = 0; call < CALLS; call++) {
        if (call != PUT)
            covey_wait(requests[call]);
        free(buffers[call]);
    }
    covey_comm_destroy(comms[1]);
    for (int rank = 0; rank < 2; rank++) {
        covey_window_free(windows[rank]);
        free(parts[rank]);
    }
    return 0;
}
