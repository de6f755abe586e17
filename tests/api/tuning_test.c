/* Profiles and helper threads change how a call runs, and never its bits. */
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/sweep.h"

#define LONG 300007 /* elements, which is above 1 MiB from float32 on */
#define PROFILE                                                \
    "version: 1\nprocessor: Difference Engine\ncrowded: yes\n" \
    "allreduce: %d, wide, 1 KiB, two_level, auto, streamed\n"  \
    "allreduce: %d, all, any, star, %s, streamed\n"            \
    "reduce_scatter: %d, all, any, pairs, 1 MiB, streamed\n"   \
    "broadcast: %d, all, any, auto, 1 KiB, streamed\n"         \
    "alltoall: %d, all, any, auto, 4 KiB, cached\n"

static char path[64];

/* With the size of a message in one of its rules. Each process has a file of its own. */
static void write_profile(const struct rank *self, const char *message)
{
    snprintf(path, sizeof path, "/tmp/covey-profile-XXXXXX");
    FILE *file = fdopen(mkstemp(path), "w");
    int n = self->size;
    CHECK(file);
    fprintf(file, PROFILE, n, n, message, n, n, n);
    fclose(file);
    setenv("COVEY_PROFILE", path, 1);
}

/* On one core, so that the ranks are crowded on any machine. */
static void prepare_profile(struct rank *self)
{
    cpu_set_t cpus, one;
    int cpu = 0;
    sched_getaffinity(0, sizeof cpus, &cpus);
    while (!CPU_ISSET(cpu, &cpus))
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
    write_profile(self, "2 KiB");
}

static void follow_profile(struct rank *self)
{
    static const size_t counts[] = {1, 200, 5000, SCALED(70001, 9001)};
    covey_comm *child;
    unlink(path);
    sweep_counts(self->comm, counts, COUNT_OF(counts));
    sweep_types(self->comm, DO_ALLREDUCE, 2500);
    CHECK_OK(covey_comm_split(self->comm, 0, 0, COVEY_CONFIG(.name = "child"), &child));
    RUN(child, DO_ALLREDUCE, .count = 5000);
    CHECK_OK(covey_comm_destroy(child));
}

TEST(a_profile_steers_and_a_child_keeps_it)
{
    JOB(4, follow_profile, .prepare = prepare_profile, .env = "COVEY_DEBUG=info", .network = "shm");
    job_assert_logged("runs two_level", "COVEY_PROFILE has a rule");
    job_assert_logged("runs star", "messages hold up to 2 KiB");
    job_assert_logged("comm \"child\"", "runs star");
    job_assert_logged("was measured on \"Difference Engine\"", "run `covey tune` here");
}

static void differ(struct rank *self)
{
    covey_comm *comm;
    bool has_none = self->argument && self->rank == 1;
    if (!has_none)
        write_profile(self, self->rank == 1 ? "4 KiB" : "2 KiB");
    covey_status status = covey_comm_from_id(&self->id, self->rank, self->size, NULL, &comm);
    if (!has_none)
        unlink(path);
    CHECK_STATUS(status, COVEY_ERR_MISMATCH, "COVEY_PROFILE",
                 self->argument ? "rank 1 has no profile" : "rank 1 has another profile");
}

TEST(ranks_with_different_profiles_are_refused)
{
    JOB(3, differ, .bare = true);
    JOB(3, differ, "none", .bare = true);
}

static void miss_the_file(struct rank *self)
{
    static const char *const cases[][2] = {{"/nowhere/p", "No such file"},
                                           {"/tmp", "Is a directory"},
                                           {"/dev/zero", "longer than 256 KiB"}};
    covey_comm *comm;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("COVEY_PROFILE", cases[i][0], 1);
        CHECK_STATUS(covey_comm_from_id(&self->id, 0, 1, NULL, &comm), COVEY_ERR_ARGUMENT,
                     cases[i][0], cases[i][1]);
    }
}

TEST(a_file_that_is_no_profile_is_named)
{
    JOB(1, miss_the_file, .bare = true);
}

/* ---- Helpers ---- */

static int count_helpers(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    CHECK(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        char name[300];
        snprintf(name, sizeof name, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(name, "r");
        count += file && fgets(name, sizeof name, file) && strcmp(name, "covey-helper\n") == 0;
        if (file)
            fclose(file);
    }
    closedir(tasks);
    return count;
}

/* They name themselves once they run, and linger in /proc for a moment after their end. */
static void await_helpers(int count)
{
    while (count_helpers() != count)
        sleep_ms(1);
}

static void share_calls(struct rank *self)
{
    static const covey_op ops[] = {COVEY_SUM, COVEY_AVG, COVEY_PREMUL_SUM, COVEY_MAX};
    RUN(self->comm, DO_ALLREDUCE, .count = 1000);
    CHECK_EQUAL(count_helpers(), 0);
    EACH_COLLECTIVE (verb)
        RUN(self->comm, verb, .count = LONG, .in_place = verb % 2, .offset = 1, .seed = verb);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        RUN(self->comm, DO_ALLREDUCE, .dtype = COVEY_BFLOAT16, .op = ops[i],
            .count = 2 * (size_t)LONG, .manner = i % 2 ? BLOCKING : NONBLOCKING,
            .in_place = i == 0);
    await_helpers(2);
    job_leave(self);
    await_helpers(0);
}

TEST(helpers_give_the_same_bits_and_end_with_their_communicator)
{
    for (int size = 2; size <= SCALED(4, 3); size++) {
        JOB(size, share_calls, .env = "COVEY_THREADS=3 COVEY_DEBUG=info", .network = "shm");
        job_assert_logged("3 threads share", "long calls");
    }
    JOB(2, share_calls, .env = "COVEY_THREADS=3", .network = "tcp");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_profile_steers_and_a_child_keeps_it),
        cmocka_unit_test(ranks_with_different_profiles_are_refused),
        cmocka_unit_test(a_file_that_is_no_profile_is_named),
        cmocka_unit_test(helpers_give_the_same_bits_and_end_with_their_communicator),
    };
    return JOB_MAIN(tests, argc, argv);
}
