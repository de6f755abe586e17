/* What the tests of revoke, agree, shrink and grow share. A set of ranks is a mask of their numbers
 * in the job. */
#ifndef API_RECOVERY_H
#define API_RECOVERY_H

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "support/threads.h"
#include "support/trial.h"

enum { SMALL = 3, LARGE = 600001 };

#define BIT(rank) ((uint64_t)1 << (rank))
#define FIRST(count) (BIT(count) - 1)

/* What an `out` argument holds before a call that must leave it alone. */
#define UNCHANGED ((covey_comm *)&host_place)

/* Long enough for a live rank to answer on a crowded machine. */
#define BRIEF_MS SCALED(1500, 4000)
#define IMPATIENT SCALED("COVEY_SILENCE=1500ms", "COVEY_SILENCE=4s")

/* How an error names a rank. */
#define NAMED(rank) name_rank((char[32]){0}, rank)

static inline const char *name_rank(char *text, int rank)
{
    snprintf(text, 32, "rank %d (", rank);
    return text;
}

/* `comm` has exactly these ranks, in the job's order, and works. */
static inline void check_members(const struct rank *self, covey_comm *comm, uint64_t members)
{
    int32_t all[JOB_MAX_RANKS], mine = self->rank;
    CHECK_EQUAL(covey_size(comm), __builtin_popcountll(members));
    CHECK_EQUAL(covey_rank(comm), __builtin_popcountll(members & FIRST(self->rank)));
    CHECK_OK(covey_allgather(comm, &mine, all, 1, COVEY_INT32, NULL));
    for (int rank = 0; members; rank++, members &= members - 1)
        CHECK_EQUAL(all[rank], __builtin_ctzll(members));
    RUN(comm, DO_ALLREDUCE, .count = 5000);
}

/* Makes `successor` the rank's communicator. */
static inline void succeed(struct rank *self, covey_comm *successor, uint64_t members)
{
    job_leave(self);
    self->comm = successor;
    check_members(self, successor, members);
}

static inline void shrink_to(struct rank *self, uint64_t members)
{
    covey_comm *successor = NULL;
    CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, NULL, &successor));
    succeed(self, successor, members);
}

static inline uint64_t agreed(covey_comm *comm, uint64_t flags)
{
    uint64_t all = 0xdead;
    CHECK_OK(covey_comm_agree(comm, flags, &all));
    return all;
}

static inline void await_failure(covey_comm *comm)
{
    while (covey_comm_status(comm) == COVEY_OK)
        sleep_ms(1);
}

/* All ranks of the job call it. */
static inline void kill_ranks(struct rank *self, uint64_t victims)
{
    job_meet(self);
    if (victims & BIT(self->rank))
        raise(SIGKILL);
}

static inline void signal_in(int number, int microseconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec when = {.it_value.tv_nsec = 1000L * microseconds};
    CHECK_EQUAL(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQUAL(timer_settime(timer, 0, &when, NULL), 0);
}

/* These take from 1 to 999,999. */
#define die_in(microseconds) signal_in(SIGKILL, microseconds)
#define freeze_in(microseconds) signal_in(SIGSTOP, microseconds)

static inline pid_t pid_of(const struct rank *self, int rank)
{
    int32_t pid = getpid();
    CHECK_OK(covey_broadcast(self->comm, &pid, &pid, 1, COVEY_INT32, rank, NULL));
    return pid;
}

static inline void await_freezing(pid_t pid)
{
    char path[32], line[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (; !strstr(line, ") T "); sleep_ms(1)) {
        FILE *file = fopen(path, "r");
        CHECK(file && fgets(line, sizeof line, file));
        fclose(file);
    }
}

static inline void thaw(pid_t pid)
{
    await_freezing(pid);
    CHECK_EQUAL(kill(pid, SIGCONT), 0);
}

static inline void *revoke_soon(void *comm)
{
    sleep_ms(100);
    CHECK_OK(covey_comm_revoke(comm));
    return NULL;
}

/* For a test, after a job with COVEY_DEBUG=info: what rank 0 of a communicator logged of its links
 * and its machines, without the port at which it listens. */
static inline void read_links(const char *comm, char *out, size_t bytes)
{
    char head[64];
    snprintf(head, sizeof head, "comm \"%s\", rank 0: link", comm);
    const char *line = strstr(job_log(), head);
    assert_non_null(line);
    line += strlen(head);
    snprintf(out, bytes, "%.*s", (int)strcspn(line, "\n"), line);
    char *address = strstr(out, "listening at"), *rest = address ? strchr(address, ')') : NULL;
    if (rest)
        memmove(address, rest, strlen(rest) + 1);
}

static inline void assert_same_links(const char *comm, const char *other)
{
    char first[512], second[512];
    read_links(comm, first, sizeof first);
    read_links(other, second, sizeof second);
    assert_string_equal(first, second);
}

#endif
