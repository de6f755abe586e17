/* Runs a function on n ranks, from a cmocka test. Ranks always live in child processes, so a test
 * starts clean whatever the last one did. The first rank to fail, or the hard timeout, ends them
 * all; the test then fails and shows what they printed and what each was doing.
 *
 * A job runs on the network that it names, or else on the one in the variable TEST_NETWORK, in the
 * words of network.h. Outside namespaces it has COVEY_IFNAME=lo. If the job is not bare, it fails
 * unless its ranks log the links, hosts, provider, protocol and rails that its network calls for.
 * Any job fails if a rank falls back to TCP unasked, and is skipped if its provider is missing. */
#ifndef SUPPORT_JOB_H
#define SUPPORT_JOB_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "support/network.h"

#include <cmocka.h>

#define JOB_MAX_RANKS 64
#define JOB_EVENTS 8
#define ALL_THREADS JOB_MAX_RANKS

/* Sanitizers make a process several times dearer, so tests may do less under them. */
#ifdef TESTS_SANITIZED
#define SCALED(plain, sanitized) (sanitized)
#else
#define SCALED(plain, sanitized) (plain)
#endif

/* Whether a job may have several processes with several ranks each. ThreadSanitizer cannot see that
 * one thread's write reached another by way of a second process, as a relayed slot does. */
#ifdef TESTS_UNDER_TSAN
#define RANKS_MAY_MIX false
#else
#define RANKS_MAY_MIX true
#endif

struct rank {
    int rank, size, machine;
    covey_comm *comm; /* destroyed after the body; a body that does so itself sets it to NULL */
    covey_id id;      /* good for one communicator; made by a process on rank 0's machine */
    covey_config config;
    const void *argument;
    struct board *board;
};

typedef void rank_fn(struct rank *self);

struct job {
    int size;
    rank_fn *body;
    const void *argument;
    int threads;         /* ranks per process, up to ALL_THREADS; 0 means 1 */
    const char *env;     /* NAME=value words; variables that Covey reads are otherwise unset */
    rank_fn *prepare;    /* runs before the rank joins, and may change its config */
    bool bare;           /* the body makes its own communicators */
    uint64_t killed;     /* a bit for each process that is meant to end by SIGKILL */
    int hard_timeout_s;  /* 0 means 60, or 240 under a sanitizer */
    const char *network; /* its layout places processes, not threads */
    furnish_fn *furnish; /* adds to each machine of a layout, before any rank starts */
};

#define JOB(...) job_run(&(struct job){__VA_ARGS__})
void job_run(const struct job *job);

/* Unsets the variables that Covey reads. */
void job_clear_environment(void);

/* For a test: a port of the loopback address at which a rank can listen. Until the next call, the
 * kernel gives it to nobody who asks for any port. */
int job_free_port(void);

/* Whether TEST_NETWORK keeps processes from sharing memory, and whether it puts them on machines.
 */
bool job_network_has_tcp(void);
bool job_network_has_machines(void);
bool job_network_has_ofi(void);
/* TEST_NETWORK and these words, for a job that needs a certain layout but takes any link. Good
 * until the next call. */
const char *job_network_with(const char *words);

/* For a rank: whether its job's reductions must follow the canonical order. */
bool job_is_canonical(void);
/* For a rank: whether those two ranks of its job can share memory. */
bool job_share_memory(int rank, int other);
/* For a rank: a number that is the same in all jobs with this one's settings and placing, if `comm`
 * is the rank's `self->comm`. Otherwise 0. */
uint64_t job_fingerprint(const covey_comm *comm);

/* What the last job's ranks have printed so far. A rank may read it too. */
const char *job_log(void);
/* Fails the test unless one line of that has both phrases. */
void job_assert_logged(const char *phrase, const char *other);
void job_assert_not_logged(const char *phrase);

/* These order ranks without the library. A meeting takes all ranks of the job. */
void job_meet(struct rank *self);
void job_post(struct rank *self, int event);
int job_posts(struct rank *self, int event);
void job_await(struct rank *self, int event, int posts);

/* Gives all ranks a new `self->id`, which rank 0 makes. All of them call it. */
void job_renew_id(struct rank *self);

/* Leaves now, and not after the body. */
void job_leave(struct rank *self);

#define TEST(name) static void name(UNUSED void **state)

/* In place of cmocka_unit_test, for a test of what only ranks that share memory have. It is left
 * out if TEST_NETWORK has TCP, since cmocka passes over an entry that has no name. */
#define shm_test(test)                             \
    {                                              \
        job_network_has_tcp() ? NULL : #test, test \
    }

/* The body of a test program's main. Its argument, if any, is a pattern that picks tests. The
 * program exits with EXIT_SKIPPED if none failed but some could not run. */
#define JOB_MAIN(tests, argc, argv) \
    (job_select(argc, argv), job_exit_code(cmocka_run_group_tests(tests, NULL, NULL)))
void job_select(int argc, char **argv);
int job_exit_code(int failures);

#endif
