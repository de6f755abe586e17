/* Races Covey against one peer, in the same processes and on the same buffers. run.py starts it.
 *
 *     surface_PEER SECONDS OPERATION:TYPE:BYTES...
 *
 * BYTES is the size of a rank's larger buffer. Every input is rewritten before each call, and that
 * counts in the time. Rank 0 prints the peer's version, and then a line for each cell. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gauge.h"
#include "race.h"
#include "surface.h"

#define COVEY 0
#define MOST_RANKS 48   /* up to which a sum is exact in bfloat16 */
#define TURNS 5         /* after which the inputs repeat */
#define HEADER_BYTES 40 /* of IP and TCP */
#define SPOILT UINT32_MAX

static const char *const names[] = {"allreduce", "reduce_scatter", "allgather", "alltoall",
                                    "broadcast", "barrier",        "message"};

static covey_comm *comm;
static struct cell cell;
static unsigned call;

/* ---- The data ---- */

static int value_of(int rank, int block)
{
    int variety = cell.ranks <= 16 ? 11 : 256 / cell.ranks - TURNS + 1;
    return (int)(call % TURNS) + (rank + 3 * block) % variety;
}

static int sum_of(int block)
{
    int sum = 0;
    for (int rank = 0; rank < cell.ranks; rank++)
        sum += value_of(rank, block);
    return sum;
}

static uint32_t word_of(int value)
{
    uint32_t word;
    memcpy(&word, &(float){(float)value}, sizeof word);
    return cell.dtype == COVEY_BFLOAT16 ? word | word >> 16 : word;
}

static int expected_in(int block)
{
    switch (cell.operation) {
    case ALLREDUCE:
        return sum_of(0);
    case REDUCE_SCATTER:
        return sum_of(cell.rank);
    case ALLGATHER:
        return value_of(block, 0);
    case ALLTOALL:
        return value_of(block, cell.rank);
    case BROADCAST:
        return value_of(cell.root, 0);
    default:
        return value_of(cell.rank ^ 1, 0);
    }
}

static void rewrite(char *buffer, int blocks)
{
    for (int block = 0; block < blocks; block++)
        memory_fill(buffer + (size_t)block * cell.block_bytes, cell.block_bytes,
                    word_of(value_of(cell.rank, block)));
}

static void check(struct course *course, int contender)
{
    (void)course;
    must(covey_comm_status(comm));
    for (int block = 0; block < cell.output_blocks; block++) {
        char *start = cell.output + (size_t)block * cell.block_bytes;
        if ((contender == COVEY || !peer_is_bare) &&
            !memory_holds(start, cell.block_bytes, word_of(expected_in(block))))
            errx(1, "%s: block %d of rank %d's %s is wrong",
                 contender == COVEY ? "Covey" : peer_version(), block, cell.rank,
                 names[cell.operation]);
        memory_fill(start, sizeof(uint32_t), SPOILT);
    }
    memory_settle();
}

/* ---- The calls ---- */

static covey_status through_covey(const struct cell *c)
{
    const covey_opts *opts = memory_opts();
    switch (c->operation) {
    case ALLREDUCE:
        return covey_allreduce(comm, c->input, c->output, c->count, c->dtype, COVEY_SUM, opts);
    case REDUCE_SCATTER:
        return covey_reduce_scatter(comm, c->input, c->output, c->count, c->dtype, COVEY_SUM, opts);
    case ALLGATHER:
        return covey_allgather(comm, c->input, c->output, c->count, c->dtype, opts);
    case ALLTOALL:
        return covey_alltoall(comm, c->input, c->output, c->count, c->dtype, opts);
    case BROADCAST:
        return covey_broadcast(comm, c->output, c->output, c->count, c->dtype, c->root, opts);
    case BARRIER:
        return covey_barrier(comm, opts);
    default:
        return c->root == c->rank
                   ? covey_send(comm, c->input, c->count, c->dtype, c->rank ^ 1, 0, opts)
                   : covey_recv(comm, c->output, c->count, c->dtype, c->root, 0, opts);
    }
}

static void call_once(int contender)
{
    if (cell.operation == BROADCAST)
        rewrite(cell.output, cell.root == cell.rank);
    else if (cell.operation != MESSAGE || cell.root == cell.rank)
        rewrite(cell.input, cell.input_blocks);
    if (contender == COVEY)
        must(through_covey(&cell));
    else
        peer_call(&cell);
}

/* A broadcast's root moves on, or the calls would only show how many a library can queue. */
static void run(struct course *course, int contender, long calls)
{
    (void)course;
    for (long i = 0; i < calls; i++) {
        call++;
        cell.root = cell.operation == MESSAGE ? cell.rank & ~1 : (int)(call % (unsigned)cell.ranks);
        call_once(contender);
        if (cell.operation == MESSAGE) {
            cell.root |= 1;
            call_once(contender);
        }
    }
    memory_settle();
}

/* ---- The cells ---- */

static void read_cell(const char *text)
{
    char name[32], type[16], size[24];
    int operation = MESSAGE, ranks = covey_size(comm);
    if (sscanf(text, "%31[^:]:%15[^:]:%23s", name, type, size) != 3)
        errx(2, "\"%s\" is no cell, such as allreduce:float32:1024", text);
    while (operation >= 0 && strcmp(name, names[operation]) != 0)
        operation--;
    bool is_narrow = strcmp(type, "bfloat16") == 0;
    if (operation < 0 || (!is_narrow && strcmp(type, "float32") != 0))
        errx(2, "\"%s\" has an unknown operation or type", text);
    bool deals = operation == REDUCE_SCATTER || operation == ALLTOALL;
    bool gathers = operation == ALLGATHER || operation == ALLTOALL;
    size_t words = bytes_from(size) / sizeof(uint32_t) / (deals || gathers ? (size_t)ranks : 1);
    words += !words;
    cell = (struct cell){.operation = (enum operation)operation,
                         .dtype = is_narrow ? COVEY_BFLOAT16 : COVEY_FLOAT32,
                         .rank = covey_rank(comm),
                         .ranks = ranks,
                         .count = is_narrow ? 2 * words : words,
                         .block_bytes = words * sizeof(uint32_t),
                         .input_blocks = deals ? ranks : operation != BARRIER,
                         .output_blocks = gathers ? ranks : operation != BARRIER};
}

/* A library that is told to use TCP may still take shared memory for some calls. Each rank has to
 * get at least a block, unless it is the root. */
static void check_passage(const char *interface, int contender)
{
    long calls = cell.block_bytes < 65536 ? 100 : 1; /* which dwarf the barriers */
    must(covey_barrier(comm, NULL));
    double sent = gauge_bytes_sent(interface);
    must(covey_barrier(comm, NULL));
    run(NULL, contender, calls);
    must(covey_barrier(comm, NULL));
    sent = (gauge_bytes_sent(interface) - sent) / (double)calls;
    if (sent < ((double)cell.block_bytes + HEADER_BYTES) * (cell.ranks - 1))
        errx(1, "%s sent only %.0f bytes through %s for each %s",
             contender == COVEY ? "Covey" : peer_version(), sent, interface, names[cell.operation]);
}

static void race_cell(const char *text, double seconds)
{
    read_cell(text);
    cell.input = memory_take(cell.block_bytes * (size_t)cell.input_blocks);
    cell.output = memory_take(cell.block_bytes * (size_t)cell.output_blocks);
    for (int contender = 0; getenv("SURFACE_THROUGH") && contender < RACE_CONTENDERS; contender++)
        check_passage(getenv("SURFACE_THROUGH"), contender);
    struct race_result result = race_on(comm, &(struct course){run, check, seconds});
    double ways = cell.operation == MESSAGE ? 2 : 1;
    if (cell.rank == 0)
        printf("cell %s %.4f %.4f %.4f %.4f %.4f\n", text, result.time[0] / ways,
               result.time[1] / ways, result.ratio, result.ratio_low, result.ratio_high);
    fflush(stdout);
    memory_give(cell.input);
    memory_give(cell.output);
}

int main(int argc, char **argv)
{
    comm = peer_start(&argc, &argv);
    double seconds = argc > 2 ? strtod(argv[1], NULL) : 0;
    if (seconds <= 0)
        errx(2, "give the seconds for each cell, and cells such as allreduce:float32:1024");
    if (covey_size(comm) % 2 || covey_size(comm) > MOST_RANKS)
        errx(2, "it takes an even number of ranks, up to %d", MOST_RANKS);
    if (covey_rank(comm) == 0)
        printf("peer %s\n", peer_version());
    for (int i = 2; i < argc; i++)
        race_cell(argv[i], seconds);
    must(covey_barrier(comm, NULL));
    peer_end();
    must(covey_comm_destroy(comm));
    return 0;
}
