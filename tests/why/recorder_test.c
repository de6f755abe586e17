/* What the library records, counts, logs and writes, and that no disk can harm a job. */
#include <errno.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "why/asking.h"
#include "why/visits.h"

#define ODD_NAME "a\"b\\c\n\033[2J\xff caf\xc3\xa9"

static void sum(struct rank *self, size_t count, const covey_opts *opts)
{
    static _Thread_local float data[4096];
    CHECK_OK(covey_allreduce(self->comm, data, data, count, COVEY_FLOAT32, COVEY_SUM, opts));
}

static void make_each_sort(struct rank *self)
{
    covey_request *request;
    covey_window *window;
    char bytes[100] = {0};
    for (int i = 0; i < 1000; i++)
        sum(self, 2, NULL);
    sleep_ms(self->rank ? 0 : 50);
    sum(self, 4096, COVEY_OPTS(.request = &request, .origin = "train.py:41 in step"));
    CHECK_OK(covey_wait(request));
    CHECK_OK(self->rank ? covey_recv(self->comm, bytes, 100, COVEY_INT8, 0, 9, NULL)
                        : covey_send(self->comm, bytes, 100, COVEY_INT8, 1, 9, NULL));
    CHECK_OK(covey_window_alloc(self->comm, 100, &window));
    for (int i = 0; i < 3; i++)
        CHECK_OK(covey_put(window, bytes, 10, 1 - self->rank, 0, NULL));
    CHECK_OK(covey_window_barrier(window, NULL));
    CHECK_OK(covey_window_free(window));
}

static void count_and_record(struct rank *self)
{
    const char *link = self->argument;
    make_each_sort(self);
    covey_counter sums = counted(self->comm, "allreduce", link);
    CHECK_EQUAL(sums.calls, 1001);
    CHECK_EQUAL(sums.bytes, 1000 * 8 + 16384);
    CHECK_EQUAL(sums.failures, 0);
    CHECK_EQUAL(counted(self->comm, self->rank ? "recv" : "send", link).bytes, 100);
    CHECK_EQUAL(counted(self->comm, "put", link).calls, 3);

    struct kept all = recorded(self->comm, "allreduce");
    CHECK(all.count > 56 && all.count < 64); /* the window has taken the last places */
    CHECK_EQUAL(all.last.sequence, 1001);
    CHECK_EQUAL(all.last.count, 4096);
    CHECK(all.last.dtype == COVEY_FLOAT32 && all.last.op == COVEY_SUM &&
          all.last.status == COVEY_OK);
    CHECK(strcmp(all.origin, "train.py:41 in step") == 0 && all.algorithm[0]);
    CHECK(all.last.issued_ns <= all.last.started_ns && all.last.started_ns < all.last.ended_ns);
    CHECK(llabs(all.last.ended_ns / 1000000000 - time(NULL)) < 60);
    CHECK(sums.nanoseconds >= (uint64_t)(all.last.ended_ns - all.last.started_ns) / 2);
    CHECK_EQUAL(recorded(self->comm, "put").last.peer, 1 - self->rank);
}

TEST(calls_of_every_sort_are_counted_and_recorded)
{
    JOB(2, count_and_record, "shm", .env = "COVEY_RECORDS=64");
    JOB(2, count_and_record, "tcp", .env = "COVEY_RECORDS=64", .network = "tcp");
}

static void outlast_the_ring(struct rank *self)
{
    covey_request *request;
    char byte = 0, late;
    int other = 1 - self->rank;
    CHECK_OK(
        covey_recv(self->comm, &late, 1, COVEY_INT8, other, 1, COVEY_OPTS(.request = &request)));
    for (int i = 0; i < 100; i++)
        CHECK_OK(i % 2 == self->rank
                     ? covey_send(self->comm, &byte, 1, COVEY_INT8, other, 0, NULL)
                     : covey_recv(self->comm, &byte, 1, COVEY_INT8, other, 0, NULL));
    CHECK_EQUAL(recorded(self->comm, "recv").first.status, COVEY_PENDING);
    job_meet(self);
    CHECK_OK(covey_send(self->comm, &byte, 1, COVEY_INT8, other, 1, NULL));
    CHECK_OK(covey_wait(request));
    CHECK_EQUAL(counted(self->comm, "recv", "shm").calls, 51);
}

TEST(a_pending_call_is_never_overwritten)
{
    JOB(2, outlast_the_ring, .env = "COVEY_RECORDS=16");
}

static void misuse(struct rank *self)
{
    CHECK_STATUS(covey_comm_counters(NULL, NULL, NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_comm_records(self->comm, NULL, NULL), COVEY_ERR_ARGUMENT, "`visit` is NULL");
    CHECK_STATUS(covey_dump(NULL), COVEY_ERR_ARGUMENT, "COVEY_DUMP_DIR");
    CHECK_STATUS(covey_dump("/dev/null/dumps"), COVEY_ERR_SYSTEM, "/dev/null/dumps",
                 "Not a directory");
    sum(self, 1, NULL);
    CHECK_EQUAL(recorded(self->comm, "allreduce").count, 0);
    await_verdict("rank 0 (pid", "has COVEY_RECORDS=0, so nobody can tell");
    job_meet(self);
}

TEST(mistakes_are_refused_and_the_recorder_can_be_turned_off)
{
    JOB(2, misuse, .env = "COVEY_RECORDS=0");
}

/* ---- NaNs ---- */

static void look_for_nans(struct rank *self)
{
    static const struct {
        covey_dtype dtype;
        size_t width;
        uint64_t largest, nan; /* the first is infinite, if the type can be */
    } types[] = {
        {COVEY_FLOAT8_E4M3, 1, 0xFE, 0xFF},         {COVEY_FLOAT8_E5M2, 1, 0xFC, 0x7D},
        {COVEY_FLOAT16, 2, 0xFC00, 0x7C01},         {COVEY_BFLOAT16, 2, 0x7F80, 0xFF81},
        {COVEY_FLOAT32, 4, 0xFF800000, 0x7F800001}, {COVEY_FLOAT64, 8, 0x7FF0ULL << 48, ~0ULL}};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        uint64_t data[600] = {0};
        covey_comm *comm;
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comm));
        for (int round = 0; round < 2; round++) {
            memcpy((char *)data + (100 * t + 1) * types[t].width,
                   round ? &types[t].nan : &types[t].largest, types[t].width);
            CHECK_OK(covey_allreduce(comm, data, data, 600, types[t].dtype, COVEY_MAX, NULL));
        }
        CHECK_OK(covey_comm_destroy(comm));
    }
}

TEST(a_nan_of_any_type_is_found_and_an_infinity_is_none)
{
    JOB(1, look_for_nans, .env = "COVEY_CHECK_NAN=on");
    for (int t = 0; t < 6; t++) {
        char words[80];
        snprintf(words, sizeof words, "its first NaN is element %d of its input to allreduce #2",
                 100 * t + 1);
        job_assert_logged("rank 0", words);
    }
}

/* ---- Names stay text ---- */

static char *read_only_file(const char *folder, const char *pattern)
{
    static char text[16384];
    char path[200];
    glob_t found;
    snprintf(path, sizeof path, "%s/%s", folder, pattern);
    assert_int_equal(glob(path, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    FILE *file = fopen(found.gl_pathv[0], "re");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    globfree(&found);
    return text;
}

static void take_odd_name(struct rank *self)
{
    self->config.name = ODD_NAME;
}

static void disagree(struct rank *self)
{
    float data[2] = {0};
    sum(self, 2, COVEY_OPTS(.origin = ODD_NAME));
    job_meet(self);
    CHECK_STATUS(covey_allreduce(self->comm, data, data, 1 + (size_t)self->rank, COVEY_FLOAT32,
                                 COVEY_SUM, COVEY_OPTS(.origin = ODD_NAME)),
                 COVEY_ERR_MISMATCH);
}

static void assert_has(const char *text, const char *phrase)
{
    if (!strstr(text, phrase) || strchr(text, '\033') || strchr(text, '\xff'))
        fail_msg("this lacks %s, or has raw bytes:\n%s", phrase, text);
}

TEST(names_stay_text_in_logs_metrics_reports_and_traces)
{
    const char *folder = fresh_folder();
    char more[100];
    snprintf(more, sizeof more, "COVEY_DEBUG=info COVEY_METRICS_DIR=%s/new/metrics", folder);
    JOB(2, disagree, .prepare = take_odd_name, .threads = 2, .env = dumping_into(folder, more));
    assert_has(job_log(), "comm \"a\"b\\c\\n\\u001b[2J\\xff caf\xc3\xa9\", rank 1: ");
    const char *metrics = read_only_file(folder, "new/metrics/*.prom");
    assert_has(metrics, "# Covey's metrics, version 1\n");
    assert_has(
        metrics,
        "\ncovey_calls_total{comm=\"a\\\"b\\\\c\\n\\\\x1b[2J\xef\xbf\xbd caf\xc3\xa9\",id=\"");
    assert_has(metrics,
               "rank=\"1\",operation=\"allreduce\",algorithm=\"one_shot\",link=\"shm\"} 8\n");
    assert_has(covey_says("", "why %s", folder).text,
               "comm \"a\"b\\c\\n\\u001b[2J\\xff caf\xc3\xa9\"");
    const char *json = "\"a\\\"b\\\\c\\n\\u001b[2J\xef\xbf\xbd caf\xc3\xa9\"";
    assert_has(covey_says("", "why --json %s", folder).text, json);
    assert_has(covey_says("", "trace -o - %s", folder).text, json);
}

static void keep_waiting(struct rank *self)
{
    take_odd_name(self);
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, &self->config, &self->comm));
    sleep_ms(self->rank ? 0 : 300);
    sum(self, 1, NULL);
}

TEST(a_json_log_has_the_rank_and_the_communicator_on_each_line)
{
    JOB(2, keep_waiting, .bare = true,
        .env = "COVEY_LOG_FORMAT=JSON COVEY_DEBUG=info COVEY_WARN_AFTER=100ms");
    job_assert_logged("\"level\":\"warning\"",
                      "\"rank\":1,\"comm\":\"a\\\"b\\\\c\\n\\u001b[2J\xef\xbf\xbd "
                      "caf\xc3\xa9\",\"message\":\"allreduce #1");
    job_assert_logged("{\"version\":1,\"time\":", "\"message\":");
    job_assert_not_logged("\"comm\":null");
    job_assert_not_logged("covey info:");
}

/* ---- Bad disks ---- */

static atomic_bool disk_hangs;

/* In the C library's place, for the library too. */
__attribute__((visibility("default"))) int renameat(int oldfd, const char *old, int newfd,
                                                    const char *new)
{
    while (disk_hangs)
        sleep_ms(10);
    return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

static void fail_and_go_on(struct rank *self)
{
    covey_comm *successor;
    job_meet(self);
    CHECK_OK(covey_comm_revoke(self->comm));
    CHECK_STATUS(covey_barrier(self->comm, NULL), COVEY_ERR_REVOKED, "has revoked it");
    CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, NULL, &successor));
    job_leave(self);
    self->comm = successor;
    sum(self, 1, NULL);
}

static void hang_the_disk(struct rank *self)
{
    disk_hangs = true;
    fail_and_go_on(self);
    job_meet(self);
    disk_hangs = false;
}

TEST(a_disk_that_hangs_does_not_stall_the_job)
{
    const char *folder = fresh_folder();
    JOB(2, hang_the_disk, .env = dumping_into(folder, ""));
}

static void mount_tiny_disk(struct rank *self)
{
    network_unshare(CLONE_NEWNS);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("tiny", self->argument, "tmpfs", 0, "size=4k"))
        check_skip("no file system can be mounted: %s", strerror(errno));
}

static void fill_the_disk(struct rank *self)
{
    char pattern[200];
    glob_t found;
    for (int i = 0; i < 200; i++)
        sum(self, 1, NULL);
    CHECK_STATUS(covey_dump(NULL), COVEY_ERR_SYSTEM, "No space left on device");
    fail_and_go_on(self);
    job_leave(self);
    snprintf(pattern, sizeof pattern, "%s/*covey*", (const char *)self->argument);
    CHECK_EQUAL(glob(pattern, GLOB_PERIOD, NULL, &found), GLOB_NOMATCH);
}

TEST(a_full_disk_gets_a_warning_and_no_part_of_a_file)
{
    const char *folder = fresh_folder();
    JOB(2, fill_the_disk, folder, .prepare = mount_tiny_disk, .env = dumping_into(folder, ""));
    job_assert_logged("COVEY_DUMP_DIR: cannot write", "the job goes on");
}

static void exit_at_the_error(struct rank *self)
{
    job_meet(self);
    if (self->rank == 0)
        covey_comm_revoke(self->comm);
    CHECK_STATUS(covey_barrier(self->comm, NULL), COVEY_ERR_REVOKED);
    raise(SIGKILL);
}

TEST(the_dump_is_there_before_the_error_is)
{
    const char *folder = fresh_folder();
    JOB(3, exit_at_the_error, .killed = 7, .env = dumping_into(folder, ""));
    assert_verdict(folder, "rank 0 (pid", "has revoked it");
    assert_null(strstr(covey_says("", "why %s", folder).text, "Lacking"));
}

static void be_ended_while_stuck(struct rank *self)
{
    covey_request *request;
    for (int i = 0; self->rank != 1 && i < 40; i++)
        CHECK_OK(covey_barrier(self->comm, COVEY_OPTS(.request = &request)));
    while (
        !strstr(covey_says("", "why %s", (const char *)self->argument).text, "ranks 0, 2: running"))
        sleep_ms(50);
    job_meet(self);
    raise(SIGKILL);
}

TEST(a_long_wait_is_dumped_before_it_fails)
{
    const char *folder = fresh_folder();
    JOB(3, be_ended_while_stuck, folder, .killed = 7,
        .env = dumping_into(folder, "COVEY_WARN_AFTER=300ms"));
    assert_verdict(folder, "rank 1 ", "for it in barrier #1");
}

static void pause_after_a_burst(struct rank *self)
{
    for (int pause = 0; pause < 4; pause++) {
        for (int i = 0; i < 2000 + pause; i++)
            sum(self, 1, NULL);
        int64_t before = recorded(self->comm, "allreduce").last.issued_ns;
        sleep_ms(20);
        sum(self, 4096, NULL);
        CHECK(recorded(self->comm, "allreduce").last.issued_ns - before > 19000000);
    }
}

TEST(a_long_call_after_a_burst_has_its_own_time)
{
    JOB(1, pause_after_a_burst);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_of_every_sort_are_counted_and_recorded),
        cmocka_unit_test(a_pending_call_is_never_overwritten),
        cmocka_unit_test(mistakes_are_refused_and_the_recorder_can_be_turned_off),
        cmocka_unit_test(a_nan_of_any_type_is_found_and_an_infinity_is_none),
        cmocka_unit_test(names_stay_text_in_logs_metrics_reports_and_traces),
        cmocka_unit_test(a_json_log_has_the_rank_and_the_communicator_on_each_line),
        cmocka_unit_test(a_disk_that_hangs_does_not_stall_the_job),
        cmocka_unit_test(a_full_disk_gets_a_warning_and_no_part_of_a_file),
        cmocka_unit_test(a_long_wait_is_dumped_before_it_fails),
        cmocka_unit_test(a_long_call_after_a_burst_has_its_own_time),
        cmocka_unit_test(the_dump_is_there_before_the_error_is),
    };
    return JOB_MAIN(tests, argc, argv);
}
