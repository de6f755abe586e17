/* A page that one trial's ranks share with the program that harms one of them. Ranks note when
 * things happened to them, on CLOCK_MONOTONIC. Nothing here goes through the library under test. */
#ifndef BENCH_RECOVERY_BOARD_H
#define BENCH_RECOVERY_BOARD_H

#include <stdbool.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { RANKS = 8, COUNT = 16384 };

/* A time is 0 until the event. Each field has one writer. */
struct board {
    volatile int victim;
    struct {
        volatile pid_t pid; /* set once the rank is well into its loop */
        volatile double failed_at, recovered_at;
        char error[512];
    } ranks[RANKS];
};

/* Maps the file `board` of the current folder, and makes it if need be. */
struct board *board_open(void);
double board_now(void);

/* One library's calls. Both functions give NULL, or an error's text. */
struct subject {
    /* A float32 sum of COUNT elements. */
    const char *(*allreduce)(const float *input, float *output);
    /* Makes a communicator of the survivors. NULL for a library that cannot. */
    const char *(*recover)(int victim);
};

/* A rank's part: allreduces until one fails, recovers, and allreduces once more. Every result is
 * checked. Then it sleeps until it is ended, so that its leaving disturbs no other rank. */
__attribute__((noreturn)) void board_play(const struct subject *subject, int rank, int size);

#ifdef __cplusplus
}
#endif

#endif
