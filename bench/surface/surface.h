/* A program of the surface is surface.c, one peer and one kind of memory. A *cell* is an operation
 * on one type and size, in which Covey races that peer. Each function ends the process on a
 * failure. */
#ifndef BENCH_SURFACE_H
#define BENCH_SURFACE_H

#include <covey.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A message goes from an even rank to the next, and another comes back. */
enum operation { ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL, BROADCAST, BARRIER, MESSAGE };

struct cell {
    enum operation operation;
    covey_dtype dtype;
    int rank, ranks;
    size_t count, block_bytes; /* of one block; a buffer has one, or one for each rank */
    int input_blocks, output_blocks;
    char *input, *output; /* a broadcast has only the output */
    int root;             /* of a broadcast; of a message, the rank that sends */
};

/* Starts the peer, and gives a communicator of the same ranks. */
covey_comm *peer_start(int *argc, char ***argv);
const char *peer_version(void);
void peer_call(const struct cell *cell);
void peer_end(void);
/* It only makes the least moves that a call needs, so there is no result to check. */
extern const bool peer_is_bare;

/* The memory is filled and compared in 32-bit words. */
char *memory_take(size_t bytes);
void memory_give(char *start);
void memory_fill(char *start, size_t bytes, uint32_t word);
bool memory_holds(const char *start, size_t bytes, uint32_t word);
/* Until all calls have ended. */
void memory_settle(void);
/* For Covey's calls. */
const covey_opts *memory_opts(void);

#ifdef __cplusplus
}
#endif

#endif
