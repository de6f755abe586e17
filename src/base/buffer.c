#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>

char *buffer_room(struct buffer *buffer, size_t bytes)
{
    size_t length = buffer_length(buffer);
    if (buffer->bytes && buffer->capacity - buffer->end >= bytes)
        return buffer->bytes + buffer->end;
    size_t capacity = 2 * length + bytes + 1;
    char *fresh = malloc(capacity);
    if (!fresh)
        return NULL;
    buffer_take(buffer, fresh, length);
    free(buffer->bytes);
    *buffer = (struct buffer){.bytes = fresh, .end = length, .capacity = capacity};
    return fresh + length;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t bytes)
{
    char *room = buffer_room(buffer, bytes);
    if (!room)
        return false;
    if (bytes)
        memcpy(room, data, bytes);
    buffer->end += bytes;
    return true;
}

void buffer_drop(struct buffer *buffer, size_t bytes)
{
    buffer->begin += bytes;
    if (buffer->begin == buffer->end)
        buffer->begin = buffer->end = 0;
}

size_t buffer_take(struct buffer *buffer, void *out, size_t bytes)
{
    bytes = min_size(bytes, buffer_length(buffer));
    if (bytes && buffer->bytes)
        memcpy(out, buffer_front(buffer), bytes);
    buffer_drop(buffer, bytes);
    return bytes;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
