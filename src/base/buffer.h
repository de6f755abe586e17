/* A queue of bytes that grows as needed. It starts as zeroes. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/common.h"

struct buffer {
    char *bytes;
    size_t begin, end, capacity;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->begin;
}

/* The buffer must not be empty. */
static inline const char *buffer_front(const struct buffer *buffer)
{
    return buffer->bytes + buffer->begin;
}

/* Room for `bytes` at the end, or NULL if memory is short. Add to `end` what was put there. */
char *buffer_room(struct buffer *buffer, size_t bytes);
bool buffer_append(struct buffer *buffer, const void *data, size_t bytes);

void buffer_drop(struct buffer *buffer, size_t bytes);
/* Moves up to `bytes` to `out`, and gives how many. */
size_t buffer_take(struct buffer *buffer, void *out, size_t bytes);

/* Leaves it empty and usable. */
void buffer_free(struct buffer *buffer);

#endif
