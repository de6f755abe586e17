/* A client that keeps the rules gets its data on every personality, and each fault shows. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "strict/client.h"

#define COUNT 100
#define SLOT (MEMORY_SIZE / COUNT)

enum kind { MESSAGE, TAGGED, WRITE };

struct tally {
    int sent, failed, arrived;
    int refusals, overtaken;
    bool seen[COUNT];
};

static bool has_fault(const char *word)
{
    const char *faults = getenv("STRICT_FAULTS");
    return faults && strstr(faults, word);
}

static void fill(char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(i * 7 + i / 251);
}

static size_t size_of(int i)
{
    return 1 + (size_t)i * 79;
}

static ssize_t post_one(enum kind kind, int i)
{
    char *from = a.memory + i * SLOT;
    from[0] = (char)i;
    if (kind == MESSAGE)
        return fi_send(a.ep, from, size_of(i), a.desc, a.peer, &a.contexts[i]);
    if (kind == TAGGED)
        return fi_tsend(a.ep, from, size_of(i), a.desc, a.peer, i, &a.contexts[i]);
    return fi_writedata(a.ep, from, size_of(i), a.desc, i, a.peer, side_address(&b, i * SLOT),
                        fi_mr_key(b.mr), &a.contexts[i]);
}

static void expect_one(enum kind kind, int i)
{
    char *to = b.memory + i * SLOT;
    ssize_t result;
    do
        result = kind == TAGGED ? fi_trecv(b.ep, to, SLOT, b.desc, b.peer, i, 0, &b.contexts[i])
                                : fi_recv(b.ep, to, SLOT, b.desc, b.peer, &b.contexts[i]);
    while (result == -FI_EAGAIN);
    CHECK(result == 0);
}

static void count_sent(struct tally *tally)
{
    tally->failed += side_next(&a).err != 0;
    tally->sent++;
}

static void count_arrived(enum kind kind, struct tally *tally)
{
    struct fi_cq_err_entry entry = side_next(&b);
    size_t slot =
        kind == WRITE ? entry.data : (size_t)((struct fi_context2 *)entry.op_context - b.contexts);
    CHECK(!entry.err && slot < COUNT);
    int i = (unsigned char)b.memory[slot * SLOT];
    CHECK(i < COUNT && !tally->seen[i] && (kind == MESSAGE || (size_t)i == slot));
    CHECK(entry.len == (kind == WRITE ? 0 : size_of(i)));
    CHECK(kind != TAGGED || entry.tag == slot);
    CHECK(memcmp(b.memory + slot * SLOT, a.memory + i * SLOT, size_of(i)) == 0);
    tally->seen[i] = true;
    /* A plain message shows by its slot whether it was overtaken, and not just its completion. */
    tally->overtaken += i != (kind == MESSAGE ? (int)slot : tally->arrived);
    tally->arrived++;
}

/* Half of the receives come late, so that messages wait for them. */
static struct tally send_all(enum kind kind)
{
    struct tally tally = {0};
    fill(a.memory, MEMORY_SIZE);
    memset(b.memory, 0xff, MEMORY_SIZE);
    for (int i = 0; kind != WRITE && i < COUNT / 2; i++)
        expect_one(kind, i);
    for (int i = 0; i < COUNT;) {
        ssize_t result = post_one(kind, i);
        CHECK(result == 0 || result == -FI_EAGAIN);
        if (result == 0)
            i++;
        else if ((size_t)(i - tally.sent) == a.info->tx_attr->size)
            count_sent(&tally);
        else
            tally.refusals++;
    }
    while (tally.sent < COUNT)
        count_sent(&tally);
    for (int i = COUNT / 2; kind != WRITE && i < COUNT; i++)
        expect_one(kind, i);
    return tally;
}

static struct tally exchange(enum kind kind)
{
    struct tally tally = send_all(kind);
    CHECK(tally.failed == 0);
    while (tally.arrived < COUNT)
        count_arrived(kind, &tally);
    return tally;
}

static void exchange_with_faults(enum kind kind, uint64_t caps)
{
    pair_open(caps);
    struct tally tally = exchange(kind);
    CHECK((tally.overtaken > 0) == (has_fault("reorder") || has_fault("delay")));
    CHECK((tally.refusals > 0) == has_fault("again"));
    pair_close();
}

static void writes_and_messages(void)
{
    setenv("FI_CXI_ENABLE_WRITEDATA", "1", 1);
    exchange_with_faults(MESSAGE, WRITE_CAPS);
    exchange_with_faults(WRITE, WRITE_CAPS);
}

static void all_kinds(void)
{
    exchange_with_faults(TAGGED, FI_TAGGED | FI_DIRECTED_RECV);
    writes_and_messages();
}

static void order_that_was_asked_for(void)
{
    struct fi_info *hints = hints_for(FI_MSG);
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    side_open(&a, fi_dupinfo(hints));
    side_open(&b, hints);
    side_meet(&a, &b);
    side_meet(&b, &a);
    CHECK(exchange(MESSAGE).overtaken == 0);
    pair_close();
}

static void large_transfers(void)
{
    const size_t size = MEMORY_SIZE - 3;
    pair_open(WRITE_CAPS | FI_TAGGED);
    fill(a.memory, MEMORY_SIZE);
    CHECK(fi_writedata(a.ep, a.memory, size, a.desc, 0x1234567890, a.peer, side_address(&b, 3),
                       fi_mr_key(b.mr), NULL) == 0);
    struct fi_cq_err_entry entry = side_next(&b);
    CHECK(entry.flags & FI_REMOTE_CQ_DATA && entry.data == 0x34567890 && !entry.op_context);
    CHECK(memcmp(b.memory + 3, a.memory, size) == 0);

    CHECK(fi_trecv(b.ep, b.memory, size, b.desc, FI_ADDR_UNSPEC, 0x500, 0xff, NULL) == 0);
    CHECK(fi_tsend(a.ep, a.memory, MEMORY_SIZE, a.desc, a.peer, 0x542, NULL) == 0);
    entry = side_next(&b);
    CHECK(entry.err == FI_ETRUNC && entry.len == size && entry.olen == 3);
    CHECK(memcmp(b.memory, a.memory, size) == 0);
    pair_close();
}

static void failures(void)
{
    pair_open(WRITE_CAPS);
    struct tally tally = send_all(WRITE);
    CHECK(tally.failed > COUNT / 10 && tally.failed < COUNT / 2);
    /* More arrive than succeeded. */
    while (tally.arrived <= COUNT - tally.failed)
        count_arrived(WRITE, &tally);
    pair_idle(20);
    int landed = 0;
    for (int i = 0; i < COUNT; i++)
        landed += b.memory[i * SLOT] == i;
    CHECK(landed < COUNT);
    pair_close();
}

static void late_write(void)
{
    pair_open(WRITE_CAPS);
    double start = seconds_now();
    CHECK(post_one(WRITE, 1) == 0);
    a.memory[SLOT] = 'L';
    CHECK(side_next(&b).data == 1 && b.memory[SLOT] == 'L' && seconds_now() - start >= 2);
    CHECK(b.naps > 0 && b.naps < 1000);
    pair_close();
}

static void stuck_queue(void)
{
    pair_open(WRITE_CAPS);
    for (int i = 0; i < 3; i++)
        CHECK(post_one(WRITE, i) == 0 && !side_next(&a).err);
    for (int i = 0; i < 10; i++) {
        CHECK(post_one(WRITE, 3) == -FI_EAGAIN);
        pair_idle(1);
    }
    pair_close();
}

static void write_to_closed_region(void)
{
    pair_open(WRITE_CAPS);
    struct fid_mr *gone = side_register(&b, b.memory, SLOT, FI_REMOTE_WRITE);
    uint64_t key = fi_mr_key(gone);
    CHECK(fi_close(&gone->fid) == 0);
    a.memory[0] = 'x';
    CHECK(fi_writedata(a.ep, a.memory, 1, a.desc, 0, a.peer, side_address(&b, 0), key, NULL) == 0);
    CHECK(post_one(WRITE, 1) == 0);
    CHECK(side_next(&b).data == 1 && b.memory[0] == 0);
    pair_close();
}

static void write_uses_up_a_receive(void)
{
    struct fi_info *hints = hints_for(WRITE_CAPS);
    hints->mode |= FI_RX_CQ_DATA;
    side_open(&a, fi_dupinfo(hints));
    side_open(&b, hints);
    side_meet(&a, &b);
    side_meet(&b, &a);
    expect_one(MESSAGE, 0);
    CHECK(post_one(WRITE, 1) == 0);
    struct fi_cq_err_entry entry = side_next(&b);
    CHECK(entry.data == 1 && entry.op_context == b.contexts);
    pair_close();
}

static void cancelled_receive(void)
{
    pair_open(FI_MSG);
    expect_one(MESSAGE, 0);
    CHECK(fi_cancel(&b.ep->fid, b.contexts) == 0 && side_next(&b).err == FI_ECANCELED);
    pair_close();
}

static void peer_closes(void)
{
    pair_open(WRITE_CAPS);
    CHECK(post_one(WRITE, 0) == 0 && !side_next(&a).err);
    CHECK(post_one(WRITE, 1) == 0);
    side_close(&b);
    CHECK(side_next(&a).err == FI_ECONNABORTED);
    side_close(&a);
}

static void closing_in_flight(void)
{
    int before = open_descriptors();
    pair_open(FI_MSG);
    for (int i = 0; i < 16; i++) {
        expect_one(MESSAGE, i);
        CHECK(post_one(MESSAGE, i) == 0);
        pair_idle(i == 8 ? 5 : 0);
    }
    pair_close();
    CHECK(open_descriptors() == before);
}

static void trade_names(struct side *side, int socket)
{
    char name[FI_NAME_MAX];
    size_t size = sizeof name;
    CHECK(fi_getname(&side->ep->fid, name, &size) == 0);
    CHECK(write(socket, name, size) == (ssize_t)size && read(socket, name, size) == (ssize_t)size);
    CHECK(fi_av_insert(side->av, name, 1, &side->peer, 0, NULL) == 1);
}

/* Both send at once, from the first round, where their connections cross. */
static void swap_rounds(int socket)
{
    side_open(&a, hints_for(FI_TAGGED));
    trade_names(&a, socket);
    for (int round = 0; round < 2 * COUNT; round++) {
        size_t size = round % 10 ? 1 : MEMORY_SIZE / 2;
        char *in = a.memory + MEMORY_SIZE / 2;
        memset(a.memory, round, size);
        CHECK(fi_tsend(a.ep, a.memory, size, a.desc, a.peer, round, NULL) == 0);
        CHECK(fi_trecv(a.ep, in, size, a.desc, a.peer, round, 0, NULL) == 0);
        CHECK(!side_next(&a).err);
        CHECK(!side_next(&a).err && memcmp(in, a.memory, size) == 0);
    }
    char done = 0;
    CHECK(write(socket, &done, 1) == 1);
    while (recv(socket, &done, 1, MSG_DONTWAIT) != 1)
        pair_idle(1);
    side_close(&a);
}

static void two_processes(void)
{
    int sockets[2], status;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    pid_t child = fork();
    CHECK(child >= 0);
    alarm(30);
    swap_rounds(sockets[child == 0]);
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

#define ALL "reorder,delay,again"

int main(void)
{
    static const struct scene scenes[] = {
        SCENE(all_kinds, "efa", ""),
        SCENE(all_kinds, "efa", ALL),
        SCENE(writes_and_messages, "efa-direct", ""),
        SCENE(writes_and_messages, "efa-direct", ALL),
        SCENE(all_kinds, "verbs", "again"),
        SCENE(all_kinds, "verbs", "reorder"),
        SCENE(all_kinds, "verbs", "delay"),
        SCENE(all_kinds, "cxi", ""),
        SCENE(all_kinds, "cxi", ALL),
        SCENE(order_that_was_asked_for, "verbs", ALL),
        SCENE(large_transfers, "efa", ""),
        SCENE(large_transfers, "verbs", "reorder"),
        SCENE(two_processes, "verbs", ""),
        SCENE(two_processes, "cxi", "reorder"),
        SCENE(failures, "verbs", "fail=4"),
        SCENE(late_write, "verbs", "late=1"),
        SCENE(stuck_queue, "verbs", "stuck=3"),
        SCENE(write_to_closed_region, "verbs", ""),
        SCENE(write_uses_up_a_receive, "efa-direct", ""),
        SCENE(cancelled_receive, "verbs", ""),
        SCENE(peer_closes, "efa", ""),
        SCENE(closing_in_flight, "efa-direct", "reorder"),
        SCENE(closing_in_flight, "cxi", "reorder"),
    };
    return run_scenes(scenes, sizeof scenes / sizeof *scenes, NULL);
}
