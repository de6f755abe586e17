/* Plays ranks as processes or threads, below the public interface. A rank that finds a fault says
 * so and ends its process, and every process ends by itself within a minute. */
#ifndef UNIT_CAST_H
#define UNIT_CAST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "member/member.h"
#include "net/socket.h"

#define REQUIRE(condition) require((condition), #condition, __FILE__, __LINE__)
#define REQUIRE_ERROR(call, status, words) \
    REQUIRE((call) == (status) && strstr(covey_last_error(), (words)))

#define skip_because(reason) (print_message("skipped: %s\n", (reason)), skip())

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

#if defined(__SANITIZE_THREAD__)
#define UNDER_TSAN 1
#elif defined(__has_feature)
#define UNDER_TSAN __has_feature(thread_sanitizer)
#else
#define UNDER_TSAN 0
#endif

/* A rank gets its own copy of the spec, with its rank filled in. */
typedef void part(struct member_spec spec);

static struct member_spec play;  /* what the ranks of this test have in common */
static _Atomic int *cue_counter; /* shared by all its processes */

static inline void require(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: not true: %s\nlast error: %s\n", file, line, condition,
            covey_last_error());
    _exit(1);
}

/* Starts a test, with a venue and a counter of its own: an orphan of the test before may not have
 * seen its last cue yet. */
static inline void stage(int size)
{
    if (cue_counter)
        munmap(cue_counter, sizeof *cue_counter);
    cue_counter =
        mmap(NULL, sizeof *cue_counter, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(cue_counter != MAP_FAILED);
    play = (struct member_spec){.size = size,
                                .area_bytes = 5000,
                                .name = "test",
                                .timeout = 50 * SECOND,
                                .warn_after = FOREVER};
    static struct params params;
    unsigned char key[AUTH_BYTES];
    params_default(&params);
    play.params = &params;
    assert_int_equal(auth_random(key, sizeof key), COVEY_OK);
    assert_int_equal(venue_from_key(key, 0, &play.venue), COVEY_OK);
}

static inline void nap(int64_t nanoseconds)
{
    socket_poll(NULL, 0, clock_now() + nanoseconds);
}

static inline void cue(void)
{
    ++*cue_counter;
}

static inline void await_cues(int count)
{
    while (*cue_counter < count)
        nap(MILLISECOND);
}

static inline pid_t start(part *body, int rank)
{
    fflush(NULL);
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid > 0)
        return pid;
    signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on with the tests in this process */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(60);
    struct member_spec spec = play;
    spec.rank = rank;
    body(spec);
    exit(0); /* lets the leak checker run */
}

static inline int outcome(pid_t pid)
{
    int status = -1;
    waitpid(pid, &status, 0);
    return status;
}

static inline void finish(pid_t pid)
{
    assert_int_equal(outcome(pid), 0);
}

static inline void end(pid_t pid)
{
    kill(pid, SIGKILL);
    assert_int_equal(WTERMSIG(outcome(pid)), SIGKILL);
}

/* Rank 0 starts last. */
static inline void run_processes(part *body)
{
    pid_t pids[HOST_MAX_RANKS] = {0};
    int size = play.size, failures = 0;
    for (int rank = size - 1; rank >= 0; rank--)
        pids[rank] = start(body, rank);
    for (int rank = 0; rank < size; rank++)
        failures += outcome(pids[rank]) != 0;
    assert_int_equal(failures, 0);
}

struct actor {
    pthread_t thread;
    part *body;
    struct member_spec spec;
};

static inline void *act(void *argument)
{
    struct actor *actor = argument;
    actor->body(actor->spec);
    return NULL;
}

static inline void start_thread(struct actor *actor, part *body, int rank)
{
    *actor = (struct actor){.body = body, .spec = play};
    actor->spec.rank = rank;
    REQUIRE(pthread_create(&actor->thread, NULL, act, actor) == 0);
}

static inline void run_threads(part *body, int first, int count)
{
    static struct actor actors[HOST_MAX_RANKS];
    for (int i = 0; i < count; i++)
        start_thread(&actors[i], body, first + i);
    for (int i = 0; i < count; i++)
        pthread_join(actors[i].thread, NULL);
}

static inline int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder != NULL);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static inline int count_segments_of(pid_t pid)
{
    int count = 0;
    char line[512];
    snprintf(line, sizeof line, "/proc/%d/maps", (int)pid);
    FILE *maps = fopen(line, "r");
    REQUIRE(maps != NULL);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "memfd:covey") && strstr(line, " 00000000 ");
    fclose(maps);
    return count;
}

static inline int count_segments(void)
{
    return count_segments_of(getpid());
}

static inline void set_descriptor_limit(rlim_t most)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = most;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

/* A bare connection, once this test's rank 0 listens. */
static inline int reach_rank_0(void)
{
    int socket;
    for (int tries = 0; (socket = socket_connect(play.venue.name)) < 0; tries++) {
        REQUIRE(tries < 30000);
        nap(MILLISECOND);
    }
    return socket;
}

static inline void join(struct member *member, const struct member_spec *spec)
{
    REQUIRE(member_join(member, spec) == COVEY_OK);
}

static inline void gather_ranks(struct member *member)
{
    int ranks[HOST_MAX_RANKS];
    REQUIRE(member_allgather(member, &member->trace.rank, sizeof(int), ranks) == COVEY_OK);
    for (int rank = 0; rank < member->trace.size; rank++)
        REQUIRE(ranks[rank] == rank);
}

/* The part of a rank to which nothing happens. */
static inline void visit(struct member_spec spec)
{
    struct member member;
    join(&member, &spec);
    gather_ranks(&member);
    member_leave(&member);
}

#endif
