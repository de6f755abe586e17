/* A peer's line of messages, as the mailbox reads it while it has receives and a send pending. The
 * two ranks are real and meet over loopback; rank 0 writes the input where its packets would go. */
#include <stdlib.h>

#include "comm/comm.h"
#include "fuzz.h"

#define MOST_INPUT (16 * KIB) /* which a fresh connection takes at once */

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

/* Each five bytes become a packet whose header is close to a real one, or the rest goes as it is.
 */
static void feed(struct line *line, const uint8_t *data, size_t size)
{
    static const uint32_t lengths[] = {0, 1, 16, 17, LINK_EAGER_BYTES + 1, UINT32_MAX};
    static char filling[LINK_EAGER_BYTES + 1];
    for (; size >= 5 && data[0] < 250; data += 5, size -= 5) {
        struct remote_header header = {
            .signature = {.sequence = data[1] % 4,
                          .count = lengths[data[2] % LENGTH(lengths)],
                          .manner =
                              signature_manner(CALL_SEND, COVEY_UINT8, data[0] % 5, data[3] % 3)},
            .bytes = lengths[data[4] % LENGTH(lengths)],
            .returned = data[1]};
        struct iovec parts[] = {{&header, sizeof header},
                                {filling, min_size(header.bytes, sizeof filling)}};
        line_write(line, parts, LENGTH(parts));
    }
    line_write(line, &(struct iovec){(void *)data, size}, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const size_t counts[] = {16, LINK_EAGER_BYTES + 1, LINK_EAGER_BYTES + 1};
    covey_comm *comms[2] = {0};
    covey_request *requests[LENGTH(counts)];
    char *buffers[LENGTH(counts)];
    join(comms);
    for (int i = 0; i < (int)LENGTH(counts); i++) {
        buffers[i] = calloc(1, counts[i]);
        const covey_opts *opts = COVEY_OPTS(.request = &requests[i]);
        if ((i < 2 ? covey_recv(comms[1], buffers[i], counts[i], COVEY_UINT8, 0, i, opts)
                   : covey_send(comms[1], buffers[i], counts[i], COVEY_UINT8, 0, i, opts)) !=
            COVEY_OK)
            abort();
    }
    struct line *line;
    while (!(line = mesh_line(comms[0]->member.mesh, 1, PURPOSE_MESSAGES)))
        sched_yield();
    feed(line, data, min_size(size, MOST_INPUT));
    covey_comm_destroy(comms[0]);
    for (size_t i = 0; i < LENGTH(counts); i++) {
        covey_wait(requests[i]);
        free(buffers[i]);
    }
    covey_comm_destroy(comms[1]);
    return 0;
}
