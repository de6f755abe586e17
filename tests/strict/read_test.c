/* Reads on every personality: their data, their faults, their rules, and closing under them. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "strict/client.h"

#define COUNT 16 /* the least depth */
#define SLOT (MEMORY_SIZE / COUNT)

static void open_pair(void)
{
    pair_open(READ_CAPS);
    for (size_t i = 0; i < MEMORY_SIZE; i++)
        b.memory[i] = (char)(1 + (i * 7 + i / 251) % 255);
}

static void read_with(void *desc, size_t size, uint64_t address, uint64_t key, int slot)
{
    ssize_t result;
    do
        result = fi_read(a.ep, a.memory + slot * SLOT, size, desc, a.peer, address, key,
                         &a.contexts[slot]);
    while (result == -FI_EAGAIN);
    CHECK(result == 0);
}

static void read_slot(int slot, size_t size)
{
    read_with(a.desc, size, side_address(&b, slot * SLOT), fi_mr_key(b.mr), slot);
}

static int slot_of(struct fi_cq_err_entry entry)
{
    return (int)((struct fi_context2 *)entry.op_context - a.contexts);
}

/* No byte of the source is zero. */
static size_t landed(int slot, size_t most)
{
    size_t size = strnlen(a.memory + slot * SLOT, most);
    CHECK(memcmp(a.memory + slot * SLOT, b.memory + slot * SLOT, size) == 0);
    return size;
}

static void reads(void)
{
    int overtaken = 0;
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < COUNT; i++)
            read_slot(i, (size_t)i * 4001);
        CHECK(a.info->tx_attr->size > COUNT ||
              fi_read(a.ep, NULL, 0, NULL, a.peer, 0, 0, &a.contexts[COUNT]) == -FI_EAGAIN);
        for (int i = 0; i < COUNT; i++) {
            struct fi_cq_err_entry entry = side_next(&a);
            int slot = slot_of(entry);
            CHECK(!entry.err && entry.flags == (FI_RMA | FI_READ));
            CHECK(landed(slot, SLOT) == (size_t)slot * 4001);
            overtaken += slot != i;
        }
        memset(a.memory, 0, MEMORY_SIZE);
    }
    const char *faults = getenv("STRICT_FAULTS");
    CHECK(overtaken > 0 || !faults || !*faults);
    read_slot(0, MEMORY_SIZE - 3);
    CHECK(!side_next(&a).err && landed(0, MEMORY_SIZE) == MEMORY_SIZE - 3);
    CHECK(fi_cq_read(b.cq, &(struct fi_cq_tagged_entry){0}, 1) == -FI_EAGAIN);
    pair_close();
}

static void own_endpoint(void)
{
    const size_t half = MEMORY_SIZE / 2;
    side_close(&a);
    CHECK(fi_read(b.ep, b.memory + half, half, b.desc, side_self(&b), side_address(&b, 0),
                  fi_mr_key(b.mr), b.contexts) == 0);
    CHECK(memcmp(b.memory, b.memory + half, half) != 0);
    CHECK(!side_next(&b).err && memcmp(b.memory, b.memory + half, half) == 0);
    side_close(&b);
}

static void idle_alone(struct side *side, int milliseconds)
{
    for (int i = 0; i < milliseconds; i++) {
        fi_cq_read(side->cq, NULL, 0);
        usleep(1000);
    }
}

static void connect_pair(void)
{
    read_slot(0, 0);
    CHECK(!side_next(&a).err);
}

static void served_only_in_progress(void)
{
    connect_pair();
    read_slot(0, 1);
    idle_alone(&a, 10);
    CHECK(a.memory[0] == 0);
    b.memory[0] = 'N';
    CHECK(!side_next(&a).err && a.memory[0] == 'N');
    pair_close();
}

static void failures(void)
{
    int whole = 0, partly = 0, not_at_all = 0;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++)
            read_slot(i, SLOT);
        for (int i = 0; i < COUNT; i++) {
            struct fi_cq_err_entry entry = side_next(&a);
            size_t size = landed(slot_of(entry), SLOT);
            CHECK(entry.err || size == SLOT);
            whole += !entry.err;
            partly += size > 0 && size < SLOT;
            not_at_all += size == 0;
        }
        memset(a.memory, 0, MEMORY_SIZE);
    }
    CHECK(whole && partly && not_at_all);
    pair_close();
}

/* Some of these are served at once and some not, and none lands for two seconds. */
static void post_late_reads(void)
{
    memset(b.memory, 'E', MEMORY_SIZE);
    for (int i = 0; i < COUNT; i++)
        read_slot(i, 1);
    pair_idle(80);
    memset(b.memory, 'L', MEMORY_SIZE);
}

static int slots_with(char mark)
{
    int count = 0;
    for (int i = 0; i < COUNT; i++)
        count += a.memory[i * SLOT] == mark;
    return count;
}

static void late_requests_and_responses(void)
{
    post_late_reads();
    CHECK(slots_with(0) == COUNT);
    for (int i = 0; i < COUNT; i++)
        CHECK(!side_next(&a).err);
    CHECK(slots_with('E') && slots_with('L') && !slots_with(0));
    pair_close();
}

static void late_response_lands_while_closing(void)
{
    post_late_reads();
    side_close(&b);
    CHECK(fi_close(&a.ep->fid) == 0 && slots_with('E') && slots_with(0) && !slots_with('L'));
}

static void closed_region(void)
{
    struct fid_mr *gone = side_register(&b, b.memory, SLOT, FI_REMOTE_READ);
    uint64_t key = fi_mr_key(gone);
    CHECK(fi_close(&gone->fid) == 0);
    read_with(a.desc, SLOT, side_address(&b, 0), key, 0);
    CHECK(side_next(&a).err && landed(0, SLOT) == 0);
    connect_pair();
    pair_close();
}

/* A lane takes a quarter of it at a time. */
static void serve_half(struct fid_mr *source)
{
    connect_pair();
    read_with(a.desc, MEMORY_SIZE, side_address(&b, 0), fi_mr_key(source), 0);
    while (!a.memory[0]) {
        idle_alone(&b, 1);
        idle_alone(&a, 5);
    }
    CHECK(landed(0, MEMORY_SIZE) < MEMORY_SIZE);
}

static void region_closed_halfway(void)
{
    struct fid_mr *source = side_register(&b, b.memory, MEMORY_SIZE, FI_REMOTE_READ);
    serve_half(source);
    CHECK(fi_close(&source->fid) == 0);
    CHECK(side_next(&a).err && landed(0, MEMORY_SIZE) < MEMORY_SIZE);
    pair_close();
}

static void reopen(struct side *side, struct side *other)
{
    side_close(side);
    side_open(side, hints_for(READ_CAPS));
    side_meet(side, other);
    side_meet(other, side);
}

static void initiator_closed_halfway(void)
{
    serve_half(b.mr);
    read_slot(1, SLOT);
    reopen(&a, &b);
    read_slot(2, SLOT);
    CHECK(!side_next(&a).err && landed(2, SLOT) == SLOT && landed(0, MEMORY_SIZE) == 0);
    pair_close();
}

static void target_closed_halfway(void)
{
    struct fi_cq_tagged_entry entry;
    serve_half(b.mr);
    side_close(&b);
    read_with(a.desc, 1, 0, 0, 1);
    idle_alone(&a, 20);
    CHECK(fi_cq_read(a.cq, &entry, 1) < 0);
    side_close(&a);
}

static void closing_leaves_no_descriptor(void)
{
    pair_close();
    int before = open_descriptors();
    open_pair();
    serve_half(b.mr);
    CHECK(fi_read(b.ep, b.memory, 8, b.desc, side_self(&b), side_address(&b, 8), fi_mr_key(b.mr),
                  b.contexts) == 0);
    pair_close();
    CHECK(open_descriptors() == before);
}

static void read_from(uint64_t address, uint64_t key)
{
    read_with(a.desc, 8, address, key, 0);
    side_next(&a);
}

static void local_access_missing(void)
{
    read_with(fi_mr_desc(side_register(&a, a.memory, 8, ALL_ACCESS & ~FI_READ)), 8, 0, 0, 0);
}

static void remote_access_missing(void)
{
    read_from(side_address(&b, 0),
              fi_mr_key(side_register(&b, b.memory, 8, ALL_ACCESS & ~FI_REMOTE_READ)));
}

static void initiator_without_capability(void)
{
    pair_close();
    pair_open(WRITE_CAPS);
    read_slot(0, 8);
}

static void target_without_capability(void)
{
    side_close(&b);
    side_open(&b, hints_for(WRITE_CAPS));
    side_meet(&a, &b);
    read_from(side_address(&b, 0), fi_mr_key(b.mr));
}

static void wrong_key(void)
{
    read_from(side_address(&b, 0), 0);
}

static void past_the_end(void)
{
    read_from(side_address(&b, MEMORY_SIZE - 7), fi_mr_key(b.mr));
}

static void too_large(void)
{
    read_slot(0, a.info->ep_attr->max_msg_size + 1);
}

static void context_used_twice(void)
{
    read_slot(0, 8);
    read_slot(0, 8);
}

static void initiator_unknown(void)
{
    CHECK(fi_av_remove(b.av, &b.peer, 1, 0) == 0);
    read_from(side_address(&b, 0), fi_mr_key(b.mr));
    pair_close();
}

static void source_unmapped(void)
{
    munmap(b.memory, MEMORY_SIZE);
    read_from(side_address(&b, 0), fi_mr_key(b.mr));
}

static void region_closed_in_flight(void)
{
    read_slot(0, 8);
    fi_close(&a.mr->fid);
    pair_idle(1);
}

#define ALL "reorder,delay,again"

int main(void)
{
    static const struct scene scenes[] = {
        SCENE(reads, "efa", ""),
        SCENE(reads, "efa", ALL),
        SCENE(reads, "efa-direct", ""),
        SCENE(reads, "efa-direct", ALL),
        SCENE(reads, "verbs", ALL),
        SCENE(reads, "cxi", ALL),
        SCENE(own_endpoint, "efa-direct", ""),
        SCENE(own_endpoint, "cxi", "reorder,delay"),
        SCENE(served_only_in_progress, "verbs", ""),
        SCENE(failures, "verbs", "fail=2"),
        SCENE(late_requests_and_responses, "verbs", "late=1"),
        SCENE(late_response_lands_while_closing, "verbs", "late=1"),
        SCENE(closed_region, "cxi", ""),
        SCENE(region_closed_halfway, "verbs", ""),
        SCENE(initiator_closed_halfway, "efa-direct", ""),
        SCENE(initiator_closed_halfway, "cxi", ""),
        SCENE(target_closed_halfway, "efa", ""),
        SCENE(target_closed_halfway, "cxi", ""),
        SCENE(closing_leaves_no_descriptor, "verbs", ""),
        SCENE(initiator_unknown, "verbs", ""),
        BREAKS(initiator_unknown, "efa-direct", "reads before this target has it in the AV"),
        BREAKS(local_access_missing, "verbs", "without FI_READ"),
        BREAKS(remote_access_missing, "efa", "without FI_REMOTE_READ"),
        BREAKS(initiator_without_capability, "verbs", "fi_read needs a capability"),
        BREAKS(target_without_capability, "verbs", "did not ask for FI_REMOTE_READ"),
        BREAKS(wrong_key, "verbs", "never issued"),
        BREAKS(past_the_end, "verbs", "reads 8 bytes from address"),
        BREAKS(past_the_end, "cxi", "reads 8 bytes from offset"),
        BREAKS(too_large, "efa-direct", "takes at most 1073741824"),
        BREAKS(context_used_twice, "efa-direct", "still in use by fi_read"),
        BREAKS(source_unmapped, "verbs", "while its region is open"),
        BREAKS(region_closed_in_flight, "verbs", "a region is closed while fi_read"),
        BREAKS(region_closed_in_flight, "cxi", "goes on after a region was closed"),
    };
    return run_scenes(scenes, sizeof scenes / sizeof *scenes, open_pair);
}
