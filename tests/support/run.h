/* One run of a job, as the test's process in job.c and the job's own processes in run.c share it.
 */
#ifndef SUPPORT_RUN_H
#define SUPPORT_RUN_H

#include <pthread.h>
#include <stdlib.h>

#include "support/job.h"

/* What the ranks and the test share. */
struct board {
    pthread_barrier_t meeting;
    _Atomic int events[JOB_EVENTS];
    _Atomic bool is_over; /* every rank has ended, so nobody will post */
    covey_id id;
    char notes[JOB_MAX_RANKS][NOTE_MAX];
};

struct run {
    const struct job *job;
    struct board *board;
    const char *env, *network_words;
    struct network network;
    int threads, processes;
    int machine_of[JOB_MAX_RANKS]; /* by process */
    pid_t pids[JOB_MAX_RANKS];     /* 0 once reaped */
    pid_t maker;                   /* of the id */
    int maker_line, maker_log, log;
    bool hide_info; /* the job did not ask for those lines; they are only there to be checked */
};

enum verdict { PASSED = EXIT_SUCCESS, FAILED = EXIT_FAILURE, SKIPPED = EXIT_SKIPPED };

int run_count_machines(const struct run *run);
/* COVEY_LINKS, if that keeps even the ranks of one machine from sharing memory. Otherwise NULL. */
const char *run_only_link(const struct run *run);

/* Starts the job's processes, sees them to their ends, and exits with the verdict. It is for a
 * process apart, because it may enter namespaces, which the test's own must not. */
_Noreturn void run_supervise(struct run *run);

#endif
