/* Blocks of memory that several processes can map: this process's own, and its mappings of others'.
 *
 * A block is known by a random id that it keeps for life, and never by its address. So a mapping
 * can be kept for the next window, and is never taken for new memory at an old address. Everything
 * here is thread-safe. */
#ifndef WINDOW_BLOCK_H
#define WINDOW_BLOCK_H

#include "stream/litter.h"

/* What another process needs to know of a block. Plain bytes. */
struct block_label {
    unsigned char id[16];
    uint64_t bytes;      /* 0 if there is no such block */
    uint32_t is_lasting; /* it may serve window after window */
    uint32_t device;     /* as in covey_config */
    uint32_t is_exported;
    struct device_handle handle; /* on a GPU, that is how others map it */
};

struct block {
    struct block_label label;
    char *base;
    int fd;             /* -1 once no other process is to map it */
    struct device *gpu; /* held: the one that has it or has imported it; NULL on the host */

    /* The module's own. */
    bool is_own, is_lent; /* to the user */
    int holds;            /* with none it is idle, and only a lasting one is kept */
    unsigned generation;
    struct list listed;
    bool is_imported;
    struct litter litter;
};

/* Zeroes for one window, with one hold. Pages that are not `populated` come on first use. */
covey_status block_make(size_t bytes, bool populated, struct block **out);
/* The same on a GPU, but the contents are undefined. This and the next two need it entered. */
covey_status block_make_on(struct device *gpu, size_t bytes, struct block **out);
/* A hold on the user's own allocation that has the range. It may be one that cannot be exported. */
covey_status block_adopt(struct device *gpu, void *address, size_t bytes, struct block **out);
/* A hold on any rank's block, mapped for this GPU. It gives NULL for one that is private. */
covey_status block_import(struct device *gpu, const struct block_label *label, struct block **out);

/* Says that all who need such a block have it. NULL and others are accepted. */
void block_seal(struct block *block);

/* Both take a hold, or give NULL. The first finds lent memory that holds the range. */
struct block *block_at(const void *address, size_t bytes);
struct block *block_named(const struct block_label *label);
/* The same as the second, but it maps the descriptor of the socket's next packet if it has to. */
covey_status block_receive(const struct block_label *label, int socket, struct block **out);

/* NULL is accepted. */
void block_drop(struct block *block);

/* The calls of covey.h. */
covey_status blocks_lend(int device, size_t bytes, void **out);
covey_status blocks_take_back(void *memory);
void blocks_trim(void);

#endif
