/* Counts beyond 2^32. Each buffer is one small file mapped again and again, and ends in private
 * memory, so the test needs little memory and still sees an index that wrapped. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/job.h"

#define TILE ((size_t)4 << 20)
#define TILED ((size_t)1 << 32)
#define TAIL ((size_t)100003)
#define COUNT (TILED + TAIL)

static uint8_t *buffer_map(uint8_t head, uint8_t tail)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, access = PROT_READ | PROT_WRITE;
    uint8_t *buffer = mmap(NULL, TILED + TILE, PROT_NONE, flags, -1, 0);
    if (buffer == MAP_FAILED)
        check_skip("there is no room to map 4 GiB");
    int file = memfd_create("tile", MFD_CLOEXEC);
    CHECK_EQUAL(ftruncate(file, TILE), 0);
    for (size_t at = 0; at < TILED; at += TILE)
        CHECK(mmap(buffer + at, TILE, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) ==
              buffer + at);
    CHECK_EQUAL(mprotect(buffer + TILED, TILE, access), 0);
    close(file);
    memset(buffer, head, TILE);
    memset(buffer + TILED, tail, TAIL);
    return buffer;
}

static void buffer_check(const uint8_t *buffer, uint8_t head, uint8_t tail)
{
    for (size_t i = 0; i < TILE; i++) {
        CHECK_EQUAL(buffer[i], head);
        CHECK_EQUAL(buffer[TILED + i], i < TAIL ? tail : 0);
    }
}

static void skip_if_sanitized(UNUSED struct rank *self)
{
    if (SCALED(false, true))
        check_skip("a sanitizer would shadow all 4 GiB of each buffer");
}

static void allreduce(struct rank *self)
{
    uint8_t *send = buffer_map(self->rank ? 1 : 2, self->rank ? 10 : 20), *recv = buffer_map(0, 0);
    CHECK_OK(covey_allreduce(self->comm, send, recv, COUNT, COVEY_UINT8, COVEY_SUM, NULL));
    buffer_check(recv, 3, 30);
}

TEST(a_collective_beyond_32_bits)
{
    JOB(2, allreduce, .prepare = skip_if_sanitized);
}

static void message(struct rank *self)
{
    uint8_t *buffer = self->rank ? buffer_map(0, 0) : buffer_map(1, 2);
    CHECK_OK(self->rank ? covey_recv(self->comm, buffer, COUNT, COVEY_UINT8, 0, 0, NULL)
                        : covey_send(self->comm, buffer, COUNT, COVEY_UINT8, 1, 0, NULL));
    buffer_check(buffer, 1, 2);
}

TEST(a_message_beyond_32_bits)
{
    JOB(2, message, .prepare = skip_if_sanitized);
}

static void far_block(struct rank *self)
{
    uint8_t mine = (uint8_t)(self->rank + 1), *recv = buffer_map(0, 0);
    const size_t counts[] = {1, 1}, offsets[] = {TILED + 1, TILED};
    CHECK_OK(covey_allgatherv(self->comm, &mine, recv, counts, offsets, COVEY_UINT8, NULL));
    CHECK(recv[TILED] == 2 && recv[TILED + 1] == 1 && recv[0] == 0 && recv[1] == 0);
}

TEST(an_offset_beyond_32_bits)
{
    JOB(2, far_block, .prepare = skip_if_sanitized);
}

static void high_bits(struct rank *self)
{
    uint8_t *buffer = buffer_map(0, 0);
    CHECK_STATUS(covey_allreduce(self->comm, buffer, buffer, self->rank ? COUNT : TAIL, COVEY_UINT8,
                                 COVEY_SUM, NULL),
                 COVEY_ERR_MISMATCH, "4295067299");
}

TEST(counts_that_differ_only_beyond_32_bits_mismatch)
{
    JOB(2, high_bits, .prepare = skip_if_sanitized);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_collective_beyond_32_bits),
        cmocka_unit_test(a_message_beyond_32_bits),
        cmocka_unit_test(an_offset_beyond_32_bits),
        cmocka_unit_test(counts_that_differ_only_beyond_32_bits_mismatch),
    };
    return JOB_MAIN(tests, argc, argv);
}
