#include "window/block.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "base/gpu.h"
#include "net/auth.h"
#include "net/forks.h"
#include "net/memfile.h"
#include "net/socket.h"

/* Idle blocks: the pool's bytes, and how many are kept of this process's and of others'. */
#define POOL_BYTES (256 * MIB)
#define MOST_IDLE 64

/* The latest to have become idle is the last. This list and the holds change only while forks are
 * held. */
static struct list blocks = LIST_INIT(blocks);

/* ---- A block's life ---- */

static bool is_inherited(const struct block *block)
{
    return block->generation != forks_generation();
}

static struct block *enlist(struct block_label label)
{
    struct block *block = malloc(sizeof *block);
    if (!block)
        return NULL;
    *block = (struct block){.label = label, .fd = -1, .holds = 1, .generation = forks_generation()};
    list_append(&blocks, &block->listed);
    return block;
}

static void close_file(struct block *block)
{
    forks_hold();
    if (block->fd >= 0)
        forks_close(block->fd);
    block->fd = -1;
    forks_release();
}

static void free_on_gpu(struct litter *litter)
{
    struct block *block = CONTAINER(litter, struct block, litter);
    struct device_scope scope = device_enter(block->gpu);
    if (block->is_imported)
        device_unimport(block->base);
    else if (block->is_own)
        device_free(block->base);
    device_leave(scope);
    device_close(block->gpu);
    free(block);
}

/* Too slow to do with forks held. The hole frees the pages even if peers keep idle mappings. */
static void destroy_all(struct list *doomed)
{
    for (struct list *node; (node = list_pop(doomed));) {
        struct block *block = CONTAINER(node, struct block, listed);
        if (block->gpu && !is_inherited(block)) {
            block->litter = (struct litter){.bytes = block->label.bytes, .free = free_on_gpu};
            litter_add(&block->litter);
            continue;
        }
        if (!is_inherited(block)) {
            if (block->base)
                munmap(block->base, block->label.bytes);
            if (block->fd >= 0)
                fallocate(block->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                          (off_t)block->label.bytes);
            close_file(block);
        }
        free(block);
    }
}

/* With forks held: keeps the latest idle blocks, up to `most` of either kind. An import keeps a
 * GPU's memory taken even once its owner has freed it, so it counts as the pool's. One of the
 * host's memory does so if its owner has died, so those have a limit too. */
static void pick_surplus(size_t most, struct list *doomed)
{
    size_t kept[2] = {0}, pooled[2] = {0};
    for (struct list *node = blocks.previous; node != &blocks;) {
        struct block *block = CONTAINER(node, struct block, listed);
        node = node->previous;
        if (block->holds)
            continue;
        size_t *bytes = &pooled[block->is_own || block->gpu];
        if (block->label.is_lasting && block->base && !is_inherited(block) &&
            kept[block->is_own] < most && *bytes + block->label.bytes <= POOL_BYTES) {
            kept[block->is_own]++;
            *bytes += block->label.bytes;
        } else {
            list_remove(&block->listed);
            list_append(doomed, &block->listed);
        }
    }
}

void block_drop(struct block *block)
{
    struct list doomed = LIST_INIT(doomed);
    if (!block)
        return;
    forks_hold();
    if (--block->holds == 0) {
        list_remove(&block->listed);
        list_append(block->label.is_lasting ? &blocks : &doomed, &block->listed);
        if (block->label.is_lasting)
            pick_surplus(MOST_IDLE, &doomed);
    }
    forks_release();
    destroy_all(&doomed);
}

void blocks_trim(void)
{
    struct list doomed = LIST_INIT(doomed);
    forks_hold();
    pick_surplus(0, &doomed);
    forks_release();
    destroy_all(&doomed);
    litter_sweep(0);
}

/* ---- This process's own ---- */

/* The kernel would grant any size, and later kill some process for it. */
static covey_status check_size(size_t bytes)
{
    struct sysinfo machine;
    if (sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram + machine.totalswap)
        return error_set(COVEY_ERR_NO_MEMORY, "%zu bytes are more memory than this machine has",
                         bytes);
    return COVEY_OK;
}

/* Whoever populates a page puts it on their own NUMA node. */
static covey_status populate(const struct block *block)
{
    if (fallocate(block->fd, 0, 0, (off_t)block->label.bytes) != 0 &&
        (errno == ENOMEM || errno == ENOSPC))
        return error_set(COVEY_ERR_NO_MEMORY, "out of memory for %zu bytes to share",
                         (size_t)block->label.bytes);
    return COVEY_OK;
}

covey_status block_make(size_t bytes, bool populated, struct block **out)
{
    struct block_label label = {.device = COVEY_HOST};
    TRY(check_size(bytes));
    TRY(auth_random(label.id, sizeof label.id));
    label.bytes = round_up(max_size(bytes, 1), (size_t)getpagesize());
    forks_hold();
    struct block *block = enlist(label);
    covey_status status = block ? memfile_make(label.bytes, &block->fd) : error_no_memory();
    if (status == COVEY_OK) {
        block->is_own = true;
        status = memfile_map(block->fd, label.bytes, (void **)&block->base);
    }
    forks_release();
    if (status == COVEY_OK && populated)
        status = populate(block);
    if (status == COVEY_OK)
        *out = block;
    else
        block_drop(block);
    return status;
}

/* Takes a hold on the GPU. */
static covey_status enlist_on(struct device *gpu, const struct block *like, struct block **out)
{
    forks_hold();
    struct block *block = *out = enlist(like->label);
    if (block) {
        block->base = like->base;
        block->is_own = like->is_own;
        block->is_imported = like->is_imported;
        block->gpu = gpu;
        device_hold(gpu);
    }
    forks_release();
    return block ? COVEY_OK : error_no_memory();
}

covey_status block_make_on(struct device *gpu, size_t bytes, struct block **out)
{
    struct block like = {.label.device = (uint32_t)gpu_device(gpu->ordinal), .is_own = true};
    if (bytes > SIZE_MAX / 2)
        return error_set(COVEY_ERR_NO_MEMORY, "%zu bytes are more memory than a GPU has", bytes);
    TRY(auth_random(like.label.id, sizeof like.label.id));
    like.label.bytes = round_up(max_size(bytes, 1), GPU_GRAIN);
    if (device_allocate(like.label.bytes, (void **)&like.base) != COVEY_OK) {
        blocks_trim();
        TRY(device_allocate(like.label.bytes, (void **)&like.base));
    }
    like.label.is_exported = device_export(like.base, &like.label.handle) == COVEY_OK;
    covey_status status = enlist_on(gpu, &like, out);
    if (status != COVEY_OK)
        device_free(like.base);
    return status;
}

/* This process's part of an adopted block's id. */
static covey_status find_nonce(void *out)
{
    static uint64_t nonce;
    static unsigned generation;
    covey_status status = COVEY_OK;
    forks_hold();
    if (!nonce || generation != forks_generation())
        status = auth_random(&nonce, sizeof nonce);
    generation = forks_generation();
    memcpy(out, &nonce, sizeof nonce);
    forks_release();
    return status;
}

/* It is not lasting: an idle import would keep memory that the user believes to be free. What
 * cannot be exported may be pieced together from many allocations. */
covey_status block_adopt(struct device *gpu, void *address, size_t bytes, struct block **out)
{
    struct block like = {.label.device = (uint32_t)gpu_device(gpu->ordinal)};
    struct allocation allocation;
    if (device_allocation_at(address, &allocation) != COVEY_OK ||
        device_export(allocation.base, &like.label.handle) != COVEY_OK) {
        like.base = address;
        like.label.bytes = max_size(bytes, 1);
        TRY(auth_random(like.label.id, sizeof like.label.id));
        return enlist_on(gpu, &like, out);
    }
    like.base = allocation.base;
    like.label.bytes = allocation.bytes;
    like.label.is_exported = true;
    if (bytes > allocation.bytes - (size_t)((char *)address - like.base))
        return error_set(COVEY_ERR_ARGUMENT, "the allocation at %p ends before %zu bytes", address,
                         bytes);
    TRY(find_nonce(like.label.id));
    memcpy(like.label.id + sizeof(uint64_t), &allocation.serial, sizeof allocation.serial);
    *out = block_named(&like.label);
    return *out ? COVEY_OK : enlist_on(gpu, &like, out);
}

void block_seal(struct block *block)
{
    if (block && !block->label.is_lasting)
        close_file(block);
}

/* With forks held: the smallest in the pool that is large enough, and wastes at most half. */
static struct block *take_from_pool(int device, size_t bytes)
{
    struct block *best = NULL;
    size_t most = max_size(bytes, device == COVEY_HOST ? (size_t)getpagesize() : GPU_GRAIN);
    list_each (struct block, block, &blocks, listed)
        if (!block->holds && block->is_own && !is_inherited(block) &&
            block->label.device == (uint32_t)device && block->label.bytes >= bytes &&
            block->label.bytes / 2 <= most && (!best || block->label.bytes < best->label.bytes))
            best = block;
    if (best)
        best->holds = 1;
    return best;
}

static covey_status make_to_lend(int device, size_t bytes, struct block **out)
{
    struct device *gpu = NULL;
    if (device == COVEY_HOST)
        return block_make(bytes, true, out);
    TRY(device_open(gpu_ordinal(device), &gpu));
    struct device_scope scope = device_enter(gpu);
    covey_status status = block_make_on(gpu, bytes, out);
    device_leave(scope);
    device_close(gpu);
    return status;
}

covey_status blocks_lend(int device, size_t bytes, void **out)
{
    forks_hold();
    struct block *block = take_from_pool(device, bytes);
    forks_release();
    if (!block)
        TRY(make_to_lend(device, bytes, &block));
    forks_hold();
    block->is_lent = true;
    block->label.is_lasting = true;
    forks_release();
    *out = block->base;
    return COVEY_OK;
}

/* A child may have memory of its own where its parent's was, and that comes later in the list. */
covey_status blocks_take_back(void *memory)
{
    struct block *found = NULL;
    forks_hold();
    list_each (struct block, block, &blocks, listed)
        if (block->is_lent && block->base == memory)
            found = block;
    if (found)
        found->is_lent = false;
    forks_release();
    if (!found)
        return error_set(COVEY_ERR_ARGUMENT,
                         "%p is not what covey_mem_alloc gave, or has been freed already", memory);
    block_drop(found);
    return COVEY_OK;
}

struct block *block_at(const void *address, size_t bytes)
{
    struct block *found = NULL;
    forks_hold();
    list_each (struct block, block, &blocks, listed) {
        size_t offset = (uintptr_t)address - (uintptr_t)block->base;
        if (block->is_lent && !is_inherited(block) && offset < block->label.bytes &&
            bytes <= block->label.bytes - offset)
            found = block;
    }
    if (found)
        found->holds++;
    forks_release();
    return found;
}

/* ---- Other processes' ---- */

/* An import serves only the GPU that made it. */
static struct block *find(const struct block_label *label, const struct device *gpu)
{
    list_each (struct block, block, &blocks, listed)
        if (block->base && !is_inherited(block) && (!block->is_imported || block->gpu == gpu) &&
            memcmp(block->label.id, label->id, sizeof label->id) == 0) {
            block->holds++;
            return block;
        }
    return NULL;
}

struct block *block_named(const struct block_label *label)
{
    forks_hold();
    struct block *block = find(label, NULL);
    forks_release();
    return block;
}

static covey_status map_received(struct block *block, int fd)
{
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return error_system("cannot receive shared memory");
    if ((uint64_t)file.st_size != block->label.bytes)
        return error_set(COVEY_ERR_SYSTEM, "shared memory came in another size than was announced");
    return memfile_map(fd, block->label.bytes, (void **)&block->base);
}

covey_status block_receive(const struct block_label *label, int socket, struct block **out)
{
    covey_status status = COVEY_OK;
    forks_hold();
    int fd = socket_receive_descriptor(socket);
    struct block *block = find(label, NULL);
    if (!block)
        status = (block = enlist(*label)) ? map_received(block, fd) : error_no_memory();
    if (fd >= 0)
        forks_close(fd);
    forks_release();
    if (status == COVEY_OK)
        *out = block;
    else
        block_drop(block);
    return status;
}

/* Another GPU of this process. Its memory is within reach only if it is of the plain kind. */
static covey_status befriend(struct block *block, struct block **out)
{
    covey_status status = block->label.is_exported ? device_befriend(block->gpu) : COVEY_OK;
    if (status == COVEY_OK && block->label.is_exported)
        *out = block;
    else
        block_drop(block);
    return status;
}

covey_status block_import(struct device *gpu, const struct block_label *label, struct block **out)
{
    forks_hold();
    struct block *block = find(label, gpu);
    forks_release();
    *out = NULL;
    if (block && block->gpu != gpu)
        return befriend(block, out);
    *out = block;
    if (block || !label->is_exported)
        return COVEY_OK;
    struct block like = {.label = *label, .is_imported = true};
    if (device_import(&label->handle, (void **)&like.base) != COVEY_OK) {
        litter_sweep(0); /* an import of what its owner had there before may be in the way */
        TRY(device_import(&label->handle, (void **)&like.base));
    }
    covey_status status = enlist_on(gpu, &like, out);
    if (status != COVEY_OK)
        device_unimport(like.base);
    return status;
}
