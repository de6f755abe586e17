#include "support/window_rig.h"

#include <stdlib.h>
#include <string.h>

#include "support/dice.h"

/* ---- Windows ---- */

static enum backing backing_of(const struct rig *rig, int rank)
{
    if (rig->venue.backing != MIXED)
        return rig->venue.backing;
    return rank % 2 ? PLAIN : POOLED;
}

static size_t margin(const struct rig *rig)
{
    return 4096 + 8 * (size_t)rig->rank;
}

static void furnish(struct rig *rig)
{
    size_t total = rig->bytes + 2 * margin(rig);
    if (backing_of(rig, rig->rank) == POOLED)
        CHECK_OK(covey_mem_alloc(rig->venue.device, total, (void **)&rig->memory));
    else
        rig->memory = rig->venue.place.allocate(total);
    rig_set(rig, rig->memory, GUARD, total);
    rig_set(rig, rig->memory + margin(rig), 0, rig->bytes);
}

void rig_begin(struct rig *rig, covey_comm *comm, const struct venue *venue, size_t bytes)
{
    int rank = covey_rank(comm), size = covey_size(comm);
    *rig = (struct rig){.venue = *venue,
                        .comm = comm,
                        .rank = rank,
                        .size = size,
                        .next = (rank + 1) % size,
                        .previous = (rank + size - 1) % size,
                        .bytes = bytes};
    if (venue->backing == ALLOCATED) {
        CHECK_OK(covey_window_alloc(comm, bytes, &rig->window));
        return;
    }
    furnish(rig);
    CHECK_OK(covey_window_register(comm, rig->memory + margin(rig), bytes, &rig->window));
}

void rig_finish(struct rig *rig)
{
    CHECK_EQUAL(covey_window_size(rig->window), rig->bytes);
    CHECK_OK(covey_window_pointer(rig->window, rig->rank, (void **)&rig->part));
    CHECK(rig->memory ? rig->part == rig->memory + margin(rig) : (uintptr_t)rig->part % 256 == 0);
    rig_check_set(rig, rig->part, 0, rig->bytes);
    if (rig->venue.inspect)
        rig->venue.inspect(rig);
}

void rig_open(struct rig *rig, struct rank *self, const struct venue *venue, size_t bytes)
{
    rig_begin(rig, self->comm, venue, bytes);
    rig->self = self;
    rig_finish(rig);
    job_meet(self);
}

void rig_close(struct rig *rig)
{
    CHECK_OK(covey_window_free(rig->window));
    rig->window = NULL;
    if (!rig->memory)
        return;
    rig_check_set(rig, rig->memory, GUARD, margin(rig));
    rig_check_set(rig, rig->part + rig->bytes, GUARD, margin(rig));
    if (backing_of(rig, rig->rank) == POOLED)
        CHECK_OK(covey_mem_free(rig->memory));
    else
        rig->venue.place.release(rig->memory);
}

static void check_host_paths(const struct rig *rig)
{
    for (int rank = 0; rank < rig->size; rank++) {
        void *part;
        covey_status status = covey_window_pointer(rig->window, rank, &part);
        if (rank != rig->rank && !job_share_memory(rig->rank, rank))
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "only a network reaches");
        else if (rank != rig->rank && backing_of(rig, rank) == PLAIN)
            CHECK_STATUS(status, COVEY_ERR_UNSUPPORTED, "not from covey_mem_alloc");
        else
            CHECK_OK(status);
    }
}

struct venue host_venue(enum backing backing)
{
    return (struct venue){host_place, COVEY_HOST, backing, check_host_paths};
}

/* ---- Calls ---- */

const covey_opts *rig_opts(struct rig *rig)
{
    bool has_request = rig->manner == NONBLOCKING || rig->manner == PERSISTENT;
    if (rig->manner == GROUPED && rig->issued++ == 0)
        CHECK_OK(covey_group_begin());
    if (!has_request && !rig->venue.place.stream)
        return NULL;
    CHECK(!has_request || rig->issued < RIG_MOST_REQUESTS);
    rig->opts =
        *COVEY_OPTS(.request = has_request ? &rig->requests[rig->issued++] : NULL,
                    .stream = rig->venue.place.stream, .persistent = rig->manner == PERSISTENT);
    return &rig->opts;
}

void rig_launch(struct rig *rig)
{
    if (rig->manner == PERSISTENT)
        CHECK_OK(covey_start(rig->requests[rig->issued - 1]));
}

void rig_settle(struct rig *rig)
{
    if (rig->manner == GROUPED && rig->issued)
        CHECK_OK(covey_group_end());
    for (int i = 0; rig->manner != GROUPED && i < rig->issued; i++) {
        CHECK_OK(covey_wait(rig->requests[i]));
        if (rig->manner == PERSISTENT)
            CHECK_OK(covey_request_free(rig->requests[i]));
    }
    rig->issued = 0;
    if (!rig->venue.place.stream)
        return;
    rig->venue.place.drain(rig->venue.place.stream);
    CHECK_OK(covey_comm_status(rig->comm));
}

void rig_barrier(struct rig *rig)
{
    CHECK_OK(covey_window_barrier(rig->window, rig_opts(rig)));
    rig_launch(rig);
    rig_settle(rig);
}

/* ---- Memory ---- */

/* ThreadSanitizer cannot see that another process has put this thread and the proxy in order. A
 * flush takes the proxy's lock, which it does see. */
static void pass_the_proxy(UNUSED const struct rig *rig)
{
#ifdef TESTS_UNDER_TSAN
    if (rig->window)
        covey_window_flush(rig->window, rig->rank, NULL);
#endif
}

static void copy(const struct rig *rig, void *to, const void *from, size_t bytes)
{
    pass_the_proxy(rig);
    if (bytes)
        rig->venue.place.copy(to, from, bytes);
    pass_the_proxy(rig);
}

static void *image_set(int byte, size_t bytes)
{
    return memset(check_alloc(bytes), byte, bytes);
}

static void *image_drawn(uint64_t seed, size_t bytes)
{
    uint64_t *words = check_alloc(bytes + sizeof *words), start = dice_mix(seed, 0);
    for (size_t i = 0; i * sizeof *words < bytes; i++)
        words[i] = (start + i) * 0x9e3779b97f4a7c15;
    return words;
}

/* Both free the image. */
static void write_image(const struct rig *rig, void *to, void *image, size_t bytes)
{
    copy(rig, to, image, bytes);
    free(image);
}

static void check_image(const struct rig *rig, const void *from, unsigned char *due, size_t bytes)
{
    unsigned char *got = check_alloc(bytes);
    copy(rig, got, from, bytes);
    if (memcmp(got, due, bytes) != 0)
        for (size_t i = 0; i < bytes; i++)
            if (got[i] != due[i])
                FAIL("byte %zu of %zu is %#x, not %#x", i, bytes, got[i], due[i]);
    free(got);
    free(due);
}

void rig_set(const struct rig *rig, void *to, int byte, size_t bytes)
{
    write_image(rig, to, image_set(byte, bytes), bytes);
}

void rig_check_set(const struct rig *rig, const void *from, int byte, size_t bytes)
{
    check_image(rig, from, image_set(byte, bytes), bytes);
}

void rig_draw(const struct rig *rig, void *to, uint64_t seed, size_t bytes)
{
    write_image(rig, to, image_drawn(seed, bytes), bytes);
}

void rig_check_drawn(const struct rig *rig, const void *from, uint64_t seed, size_t bytes)
{
    check_image(rig, from, image_drawn(seed, bytes), bytes);
}

uint64_t rig_word(const struct rig *rig, const void *from)
{
    uint64_t word;
    copy(rig, &word, from, sizeof word);
    return word;
}
