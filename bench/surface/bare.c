/* The limit as the peer: a call's least moves, made in the plainest way.
 *
 * In shared memory that is one memcpy from the inputs into the output, and one handoff of a cache
 * line between neighbours. With COVEY_LINKS=tcp the neighbours use a bare socket instead, for the
 * bytes that must reach a rank. Nothing is added. Beyond the caches a library can still be faster,
 * with streaming stores. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "race.h"
#include "surface.h"

#define PART_BYTES 4096

const bool peer_is_bare = true;
static covey_window *window;
static _Atomic uint64_t *own_flag, *other_flag;
static uint64_t given, taken;
static bool yields;
static int line = -1;

static void connect_neighbours(covey_comm *comm)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int rank = covey_rank(comm), own = socket(AF_INET, SOCK_STREAM, 0);
    if (rank % 2) {
        must(covey_recv(comm, &name, sizeof name, COVEY_UINT8, rank - 1, 0, NULL));
        line = connect(own, (struct sockaddr *)&name, sizeof name) ? -1 : own;
    } else if (!bind(own, (struct sockaddr *)&name, sizeof name) && !listen(own, 1) &&
               !getsockname(own, (struct sockaddr *)&name, &(socklen_t){sizeof name})) {
        must(covey_send(comm, &name, sizeof name, COVEY_UINT8, rank + 1, 0, NULL));
        line = accept(own, NULL, NULL);
    }
    if (line < 0 || setsockopt(line, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
        err(1, "cannot connect to the neighbour");
}

covey_comm *peer_start(int *argc, char ***argv) /* NOLINT(readability-non-const-parameter) */
{
    (void)argc, (void)argv;
    covey_comm *comm;
    const char *links = getenv("COVEY_LINKS");
    must(covey_comm_from_env(NULL, &comm));
    yields = getenv("SURFACE_CROWDED");
    if (links && strcmp(links, "tcp") == 0) {
        connect_neighbours(comm);
        return comm;
    }
    must(covey_window_alloc(comm, PART_BYTES, &window));
    must(covey_window_pointer(window, covey_rank(comm), (void **)&own_flag));
    must(covey_window_pointer(window, covey_rank(comm) ^ 1, (void **)&other_flag));
    return comm;
}

const char *peer_version(void)
{
    return line < 0 ? "memcpy and a cache line" : "a bare socket";
}

static void relax(void)
{
    if (yields)
        sched_yield();
}

static size_t moved(ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EAGAIN))
        err(1, "the bare connection broke");
    if (result < 0)
        relax();
    return result < 0 ? 0 : (size_t)result;
}

static void over_socket(const struct cell *c, bool gives, bool takes)
{
    size_t bytes = c->operation == BARRIER ? 1 : c->block_bytes, first = 0;
    if (c->input_blocks > 1 && c->output_blocks > 1)
        first = 1; /* its own block does not travel */
    if (c->output_blocks > 1)
        memcpy(c->output, c->input, bytes);
    int pieces = c->input_blocks > 1 || c->output_blocks > 1 ? c->ranks - 1 : 1;
    const char *from = (c->operation == BROADCAST ? c->output : c->input) + first * bytes;
    for (int piece = 0; piece < pieces; piece++) {
        char *to = c->output + (c->output_blocks > 1 ? (size_t)(piece + 1) * bytes : 0);
        for (size_t sent = gives ? 0 : bytes, got = takes ? 0 : bytes; sent + got < 2 * bytes;) {
            if (sent < bytes)
                sent += moved(send(line, from + sent, bytes - sent, MSG_DONTWAIT));
            if (got < bytes)
                got += moved(recv(line, to + got, bytes - got, MSG_DONTWAIT));
        }
    }
}

static void in_memory(const struct cell *c, bool gives, bool takes)
{
    if (gives)
        atomic_store_explicit(other_flag, ++given, memory_order_release);
    if (!takes)
        return;
    for (taken++; atomic_load_explicit(own_flag, memory_order_acquire) < taken;)
        relax();
    if (c->input_blocks == c->output_blocks) {
        memcpy(c->output, c->input, c->block_bytes * (size_t)c->input_blocks);
        return;
    }
    for (int block = 0; block < c->ranks; block++)
        memcpy(c->output + (size_t)(block % c->output_blocks) * c->block_bytes,
               c->input + (size_t)(block % c->input_blocks) * c->block_bytes, c->block_bytes);
}

void peer_call(const struct cell *c)
{
    bool is_one_way = c->operation == BROADCAST || c->operation == MESSAGE;
    bool gives = !is_one_way || c->root % 2 == c->rank % 2, takes = !is_one_way || !gives;
    (line < 0 ? in_memory : over_socket)(c, gives, takes);
}

void peer_end(void)
{
    must(covey_window_free(window));
}
