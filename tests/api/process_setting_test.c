/* The settings of a process, and what a communicator says that it holds. */
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "support/check.h"
#include "support/job.h"

struct lines {
    int count;
    char text[16384];
};

static void keep_line(void *argument, const char *line)
{
    struct lines *lines = argument;
    size_t used = strlen(lines->text);
    CHECK(strchr(line, '\n') == line + strlen(line) - 1);
    snprintf(lines->text + used, sizeof lines->text - used, "%s", line);
    lines->count++;
}

static void make_and_destroy(struct rank *self, const char *name)
{
    job_renew_id(self);
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, COVEY_CONFIG(.name = name),
                                &self->comm));
    job_leave(self);
}

static void run_defaults(struct rank *self)
{
    char value[] = "tcp";
    CHECK_OK(covey_set_default("COVEY_LINKS", value));
    value[0] = '\0';
    make_and_destroy(self, "replaced");
    CHECK_STATUS(covey_set_default("COVEY_LINKS", "pigeon"), COVEY_ERR_ARGUMENT, "pigeon");
    CHECK_STATUS(covey_set_default("COVEY_NO_SUCH", "1"), COVEY_ERR_ARGUMENT, "COVEY_NO_SUCH");
    CHECK_STATUS(covey_set_default(NULL, "1"), COVEY_ERR_ARGUMENT);
    make_and_destroy(self, "kept");
    CHECK_OK(covey_set_default("COVEY_LINKS", NULL));
    make_and_destroy(self, "restored");
}

TEST(a_default_holds_until_it_is_restored_and_the_variable_wins)
{
    JOB(2, run_defaults, .bare = true, .env = "COVEY_DEBUG=info");
    job_assert_logged("\"replaced\"", "link tcp");
    job_assert_logged("\"kept\"", "link tcp");
    job_assert_logged("\"restored\"", "link shm");
    JOB(2, run_defaults, .bare = true, .env = "COVEY_DEBUG=info COVEY_LINKS=auto");
    job_assert_logged("\"replaced\"", "link shm");
}

static void alternate(UNUSED struct rank *self)
{
    enum { TIMES = 10000 };
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < TIMES; i++)
        CHECK_OK(covey_set_default("COVEY_LINKS", i % 2 ? NULL : "tcp"));
    CHECK(mallinfo2().uordblks < before + TIMES);
}

TEST(a_default_that_is_set_again_takes_no_more_memory)
{
    if (SCALED(false, true))
        skip(); /* a sanitizer's heap is not counted */
    JOB(1, alternate, .bare = true);
}

static void run_log(struct rank *self)
{
    static struct lines lines;
    CHECK_OK(covey_set_log(keep_line, &lines));
    job_meet(self);
    make_and_destroy(self, "handed");
    job_meet(self);
    CHECK_OK(covey_set_log(NULL, NULL));
    job_meet(self);
    int count = lines.count;
    CHECK(strstr(lines.text, "covey info: comm \"handed\", rank 0"));
    CHECK(strstr(lines.text, "covey info: comm \"handed\", rank 3"));
    make_and_destroy(self, "printed");
    CHECK_EQUAL(lines.count, count);
}

TEST(the_log_goes_to_a_function_one_line_at_a_time)
{
    JOB(4, run_log, .threads = ALL_THREADS, .bare = true, .env = "COVEY_DEBUG=info");
    assert_null(strstr(job_log(), "handed"));
    job_assert_logged("\"printed\"", "rank 3");
}

static void check_usage(covey_comm *comm, bool busy)
{
    covey_usage usage = {sizeof usage, 7, 7, 7};
    CHECK_OK(covey_comm_usage(comm, &usage));
    CHECK(usage.struct_size == sizeof usage && !usage.device_bytes && !usage.captured);
    CHECK_EQUAL(usage.busy != 0, busy);
}

static void run_usage(struct rank *self)
{
    covey_request *request;
    check_usage(self->comm, false);
    job_await(self, 0, self->rank);
    CHECK_OK(covey_barrier(self->comm, COVEY_OPTS(.request = &request)));
    if (self->rank == 0)
        check_usage(self->comm, true);
    job_post(self, 0);
    CHECK_OK(covey_wait(request));
    check_usage(self->comm, false);
    job_meet(self);
    CHECK_OK(covey_comm_revoke(self->comm));
    check_usage(self->comm, false);
}

TEST(a_communicator_is_busy_while_a_call_has_yet_to_end)
{
    JOB(2, run_usage);
}

static void run_flush(struct rank *self)
{
    covey_request *request;
    sleep_ms(self->rank * 50);
    CHECK_OK(covey_barrier(self->comm, COVEY_OPTS(.request = &request)));
    CHECK_OK(covey_comm_flush(self->comm));
    check_usage(self->comm, false);
    CHECK_OK(covey_wait(request));
    job_meet(self);
    if (self->rank == 1) {
        job_await(self, 0, 1);
        CHECK_OK(covey_comm_revoke(self->comm));
        return;
    }
    CHECK_OK(covey_barrier(self->comm, COVEY_OPTS(.request = &request)));
    job_post(self, 0);
    CHECK_STATUS(covey_comm_flush(self->comm), COVEY_ERR_REVOKED, "rank 1");
    CHECK_STATUS(covey_wait(request), COVEY_ERR_REVOKED);
    CHECK_STATUS(covey_comm_flush(NULL), COVEY_ERR_ARGUMENT);
}

TEST(a_flush_waits_for_a_late_rank_and_ends_with_a_failure)
{
    JOB(2, run_flush);
}

static void run_usage_sizes(struct rank *self)
{
    covey_usage usage = {offsetof(covey_usage, busy), 7, 7, 7};
    CHECK_STATUS(covey_comm_usage(NULL, &usage), COVEY_ERR_ARGUMENT);
    CHECK_STATUS(covey_comm_usage(self->comm, NULL), COVEY_ERR_ARGUMENT);
    CHECK_OK(covey_comm_usage(self->comm, &usage));
    CHECK(usage.device_bytes == 0 && usage.busy == 7 && usage.captured == 7);
}

TEST(usage_is_written_no_further_than_its_size)
{
    JOB(1, run_usage_sizes);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_default_holds_until_it_is_restored_and_the_variable_wins),
        cmocka_unit_test(a_default_that_is_set_again_takes_no_more_memory),
        cmocka_unit_test(the_log_goes_to_a_function_one_line_at_a_time),
        cmocka_unit_test(a_communicator_is_busy_while_a_call_has_yet_to_end),
        cmocka_unit_test(a_flush_waits_for_a_late_rank_and_ends_with_a_failure),
        cmocka_unit_test(usage_is_written_no_further_than_its_size),
    };
    return JOB_MAIN(tests, argc, argv);
}
