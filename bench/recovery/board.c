#include "board.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define WARM_UP_CALLS 10
#define LIFE_SECONDS 60

struct board *board_open(void)
{
    int file = open("board", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, sizeof(struct board)) < 0)
        err(1, "cannot open the board");
    struct board *board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (board == MAP_FAILED)
        err(1, "cannot map the board");
    close(file);
    return board;
}

double board_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Each rank adds a bit of its own, so the sum shows who took part. */
static const char *allreduce(const struct subject *subject, int rank, int members)
{
    static float input[COUNT], output[COUNT];
    for (int i = 0; i < COUNT; i++) {
        input[i] = (float)(1 << rank);
        output[i] = 0;
    }
    const char *error = subject->allreduce(input, output);
    for (int i = 0; !error && i < COUNT; i++)
        if (output[i] != (float)members)
            errx(1, "rank %d: element %d is %g, not %d", rank, i, output[i], members);
    return error;
}

void board_play(const struct subject *subject, int rank, int size)
{
    if (size != RANKS)
        errx(2, "this takes %d ranks, not %d", RANKS, size);
    /* No rank outlasts its trial, not even a frozen one. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(LIFE_SECONDS);
    struct board *board = board_open();
    int all = (1 << RANKS) - 1;
    const char *error;
    for (long calls = 1; !(error = allreduce(subject, rank, all)); calls++)
        if (calls == WARM_UP_CALLS)
            board->ranks[rank].pid = getpid();

    snprintf(board->ranks[rank].error, sizeof board->ranks[rank].error, "%s", error);
    atomic_thread_fence(memory_order_release); /* the text, before the time that announces it */
    board->ranks[rank].failed_at = board_now();
    if (subject->recover) {
        if ((error = subject->recover(board->victim)) ||
            (error = allreduce(subject, rank, all & ~(1 << board->victim))))
            warnx("rank %d could not go on: %s", rank, error);
        else
            board->ranks[rank].recovered_at = board_now();
    }
    for (;;)
        pause();
}
