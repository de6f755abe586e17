/* The part of a read or a write that is still to do. */
#ifndef RAIL_CURSOR_H
#define RAIL_CURSOR_H

#include <sys/uio.h>

#include "base/common.h"

struct iov_cursor {
    const struct iovec *part;
    size_t offset, left;
};

static inline struct iov_cursor cursor_over(const struct iovec *parts, size_t count)
{
    struct iov_cursor cursor = {parts, 0, 0};
    for (size_t i = 0; i < count; i++)
        cursor.left += parts[i].iov_len;
    return cursor;
}

/* The next bytes that lie together, `most` at most. Some must be left. */
static inline struct iovec cursor_peek(struct iov_cursor *cursor, size_t most)
{
    for (; cursor->offset == cursor->part->iov_len; cursor->offset = 0)
        cursor->part++;
    return (struct iovec){(char *)cursor->part->iov_base + cursor->offset,
                          min_size(cursor->part->iov_len - cursor->offset, most)};
}

/* No more than the last peek gave. */
static inline void cursor_skip(struct iov_cursor *cursor, size_t bytes)
{
    cursor->offset += bytes;
    cursor->left -= bytes;
}

#endif
