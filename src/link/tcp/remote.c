#include "link/remote.h"

#include <stdlib.h>

#include "base/error.h"
#include "plan/plan.h"

#define HEADER_BYTES sizeof(struct remote_header)
#define AHEAD_BYTES (2 * KIB) /* so that a short message takes one system call */

static_assert(HEADER_BYTES == SLAB_FRONT, "a header fits in front of a slab's data");

covey_status remote_open(struct remote *remote, struct mesh *mesh, struct trace *trace,
                         enum purpose purpose)
{
    *remote = (struct remote){.mesh = mesh, .trace = trace, .purpose = purpose};
    list_init(&remote->backlogged);
    slabs_init(&remote->slabs);
    if (!mesh)
        return COVEY_OK;
    remote->channels = calloc((size_t)trace->size, sizeof(struct remote_channel *));
    return remote->channels ? COVEY_OK : error_no_memory();
}

void remote_close(struct remote *remote)
{
    if (!remote->channels)
        return;
    for (int peer = 0; peer < remote->trace->size; peer++)
        free(remote->channels[peer]);
    free(remote->channels);
    remote->channels = NULL;
    slabs_destroy(&remote->slabs);
}

static void *unless_short(struct remote *remote, void *memory)
{
    if (!memory) {
        char cause[TRACE_CAUSE_MAX];
        struct text text = TEXT(cause);
        trace_describe_rank(&text, remote->trace, remote->trace->rank);
        text_add(&text, " is out of memory for the network's buffers");
        trace_fail(remote->trace, COVEY_ERR_NO_MEMORY, cause);
    }
    return memory;
}

static size_t ahead_room(const struct remote *remote)
{
    return remote->purpose == PURPOSE_MESSAGES ? AHEAD_BYTES : 0;
}

struct remote_channel *remote_channel(struct remote *remote, int peer)
{
    struct remote_channel *channel = remote->channels[peer];
    if (channel || !(channel = unless_short(remote, malloc(sizeof *channel + ahead_room(remote)))))
        return channel;
    *channel = (struct remote_channel){.remote = remote, .peer = peer};
    list_init(&channel->backlog);
    list_init(&channel->backlogged);
    return remote->channels[peer] = channel;
}

static bool is_connected(struct remote_channel *channel)
{
    if (!channel->line)
        channel->line = mesh_line(channel->remote->mesh, channel->peer, channel->remote->purpose);
    return channel->line != NULL;
}

static char *take_slot(struct remote *remote, size_t bytes)
{
    struct slab *slab = unless_short(remote, slab_take(&remote->slabs, bytes));
    return slab ? slab->data : NULL;
}

void remote_release(struct remote *remote, char *slot)
{
    slab_give(&remote->slabs, slab_of(slot));
}

/* ---- Sending ---- */

static size_t write_parts(struct remote_channel *channel, const struct iovec *parts, size_t count)
{
    size_t bytes = line_write(channel->line, parts, count);
    channel->remote->moves += bytes > 0;
    return bytes;
}

static void flush(struct remote_channel *channel)
{
    list_each (struct slab, slab, &channel->backlog, node) {
        struct iovec rest = {(void *)slab->next, (size_t)(slab->end - slab->next)};
        slab->next += write_parts(channel, &rest, 1);
        if (slab->next != slab->end)
            return;
        slab_give(&channel->remote->slabs, slab);
        channel->unsent--;
    }
    if (line_flush(channel->line))
        list_remove(&channel->backlogged);
}

static void note_backlog(struct remote_channel *channel)
{
    if (list_empty(&channel->backlogged))
        list_append(&channel->remote->backlogged, &channel->backlogged);
}

int remote_first_backlogged(const struct remote *remote)
{
    if (list_empty(&remote->backlogged))
        return -1;
    return CONTAINER(remote->backlogged.next, struct remote_channel, backlogged)->peer;
}

int remote_flush(struct remote *remote)
{
    list_each (struct remote_channel, channel, &remote->backlogged, backlogged)
        flush(channel);
    return remote_first_backlogged(remote);
}

bool remote_has_room(struct remote_channel *channel, unsigned most)
{
    return is_connected(channel) && channel->unsent < most && !channel->written;
}

char *remote_reserve(struct remote_channel *channel, size_t bytes)
{
    char *slot =
        remote_has_room(channel, PLAN_LEAST_CREDIT) ? take_slot(channel->remote, bytes) : NULL;
    channel->unsent += slot != NULL;
    return slot;
}

static struct remote_header header_for(struct remote_channel *channel,
                                       const struct signature *signature, size_t bytes)
{
    assert(bytes <= UINT32_MAX);
    struct remote_header header = {*signature, (uint32_t)bytes, channel->returned};
    channel->returned = 0;
    return header;
}

/* The first `written` bytes of the message, counting its header, have gone already. */
static void queue(struct remote_channel *channel, char *slot, const struct remote_header *header,
                  size_t written)
{
    struct slab *slab = slab_of(slot);
    char *start = (char *)slab + offsetof(struct slab, data) - HEADER_BYTES;
    memcpy(start, header, HEADER_BYTES);
    slab->next = start + written;
    slab->end = slot + header->bytes;
    note_backlog(channel);
    list_append(&channel->backlog, &slab->node);
}

void remote_publish(struct remote_channel *channel, char *slot, const struct signature *signature,
                    size_t bytes)
{
    struct remote_header header = header_for(channel, signature, bytes);
    queue(channel, slot, &header, 0);
    flush(channel);
}

bool remote_send(struct remote_channel *channel, const struct signature *signature,
                 const void *data, size_t bytes)
{
    if (!remote_has_room(channel, PLAN_LEAST_CREDIT))
        return false;
    struct remote_header header = header_for(channel, signature, bytes);
    struct iovec parts[] = {{&header, HEADER_BYTES}, {(void *)data, bytes}};
    size_t written = channel->unsent ? 0 : write_parts(channel, parts, LENGTH(parts));
    if (written == HEADER_BYTES + bytes) {
        if (!line_flush(channel->line))
            note_backlog(channel);
        return true;
    }
    char *slot = take_slot(channel->remote, bytes);
    if (!slot) {
        channel->unsent = PLAN_LEAST_CREDIT; /* nothing may follow half a message */
        return false;
    }
    size_t gone = written > HEADER_BYTES ? written - HEADER_BYTES : 0;
    if (bytes)
        memcpy(slot + gone, (const char *)data + gone, bytes - gone);
    channel->unsent++;
    queue(channel, slot, &header, written);
    return true;
}

bool remote_write(struct remote_channel *channel, const struct signature *signature,
                  const void *data, size_t bytes)
{
    if (!channel->written && !remote_has_room(channel, 1))
        return false;
    struct remote_header header = {*signature, (uint32_t)bytes, 0};
    size_t of_header = min_size(channel->written, HEADER_BYTES),
           of_data = channel->written - of_header;
    struct iovec parts[] = {{(char *)&header + of_header, HEADER_BYTES - of_header},
                            {(char *)data + of_data, bytes - of_data}};
    channel->written += write_parts(channel, parts, LENGTH(parts));
    if (!line_flush(channel->line))
        note_backlog(channel);
    if (channel->written < HEADER_BYTES + bytes)
        return false;
    channel->written = 0;
    return true;
}

/* ---- Receiving ---- */

/* One read takes both the header and the data, and never any of the next message. */
static void read_on(struct remote_channel *channel, char *data, size_t bytes)
{
    size_t in_header = min_size(channel->arrived, HEADER_BYTES);
    size_t in_data = channel->arrived - in_header, count = 0;
    struct iovec parts[2];
    if (in_header < HEADER_BYTES)
        parts[count++] =
            (struct iovec){(char *)&channel->header + in_header, HEADER_BYTES - in_header};
    if (in_data < bytes)
        parts[count++] = (struct iovec){data + in_data, bytes - in_data};
    size_t got = count ? line_read(channel->line, parts, count) : 0;
    channel->arrived += got;
    channel->remote->moves += got > 0;
}

enum arrival remote_receive(struct remote_channel *channel, const struct signature *signature,
                            void *data, size_t bytes)
{
    if (!is_connected(channel))
        return ARRIVAL_PENDING;
    read_on(channel, data, bytes);
    if (channel->arrived < HEADER_BYTES)
        return ARRIVAL_PENDING;
    if (!signature_equal(&channel->header.signature, signature) || channel->header.bytes != bytes)
        return ARRIVAL_OTHER;
    if (channel->arrived < HEADER_BYTES + bytes)
        return ARRIVAL_PENDING;
    channel->arrived = 0;
    return ARRIVAL_WHOLE;
}

enum arrival remote_wait(struct remote_channel *channel, const struct signature *signature,
                         size_t bytes, char **slot)
{
    if (!channel->landing && !(channel->landing = take_slot(channel->remote, bytes)))
        return ARRIVAL_PENDING;
    enum arrival arrival = remote_receive(channel, signature, channel->landing, bytes);
    if (arrival == ARRIVAL_WHOLE)
        *slot = remote_take(channel);
    return arrival;
}

/* Reads up to the message's byte `end`, the header counted. The next belongs at `to`. */
static bool read_up_to(struct remote_channel *channel, char *to, size_t end)
{
    size_t left = end - channel->arrived;
    size_t got = min_size(left, channel->ahead_end - channel->ahead_start);
    if (got)
        memcpy(to, channel->ahead + channel->ahead_start, got);
    channel->ahead_start += got;
    if (got < left) {
        struct iovec parts[] = {{to + got, left - got},
                                {channel->ahead, ahead_room(channel->remote)}};
        size_t read = line_read(channel->line, parts, LENGTH(parts));
        channel->ahead_start = 0;
        channel->ahead_end = read - min_size(read, left - got);
        got += read - channel->ahead_end;
    }
    channel->arrived += got;
    channel->remote->moves += got > 0;
    return got == left;
}

bool remote_peek(struct remote_channel *channel, size_t most)
{
    if (!is_connected(channel) ||
        (channel->arrived < HEADER_BYTES &&
         !read_up_to(channel, (char *)&channel->header + channel->arrived, HEADER_BYTES)))
        return false;
    size_t bytes = channel->header.bytes;
    if (!bytes || bytes > most)
        return true;
    if (!channel->landing && !(channel->landing = take_slot(channel->remote, bytes)))
        return false;
    return read_up_to(channel, channel->landing + (channel->arrived - HEADER_BYTES),
                      HEADER_BYTES + bytes);
}

bool remote_read(struct remote_channel *channel, char *to, size_t bytes)
{
    size_t start = HEADER_BYTES + channel->passed;
    if (!read_up_to(channel, to + (channel->arrived - start), start + bytes))
        return false;
    if ((channel->passed += bytes) == channel->header.bytes)
        channel->passed = channel->arrived = 0;
    return true;
}

char *remote_take(struct remote_channel *channel)
{
    char *slot = channel->landing;
    channel->landing = NULL;
    channel->arrived = 0;
    return slot;
}
