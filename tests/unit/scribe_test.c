/* What becomes of the files of metrics that ended processes have left. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/common.h"

static const struct {
    const char *name;
    int minutes; /* since it was written */
    bool stays;
} files[] = {
    {"covey-node-7.example-4711-0badf00d.prom", 11, false},
    {"covey-node-7.example-4712-0badf00d.prom", 9, true},
    {"covey-node-7.example-4711-0badf00d.dump", 11, true},
    {"covey-jobs.prom", 11, true},
    {"covey-jobs-2nd-20260101.prom", 11, true},
    {"other-node-4711-0badf00d.prom", 11, true},
};

static void plant(const char *name, int minutes)
{
    struct timespec then = {.tv_sec = time(NULL) - 60 * minutes};
    int file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_true(file >= 0);
    assert_int_equal(futimens(file, (struct timespec[]){then, then}), 0);
    close(file);
}

static void a_process_leaves_its_file_and_removes_only_old_ones_like_it(void **state)
{
    (void)state;
    char folder[] = "/tmp/covey-metrics-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    for (size_t i = 0; i < LENGTH(files); i++)
        plant(files[i].name, files[i].minutes);

    covey_id id;
    covey_comm *comm;
    setenv("COVEY_METRICS_DIR", folder, 1);
    assert_int_equal(covey_id_make(&id), COVEY_OK);
    assert_int_equal(covey_comm_from_id(&id, 0, 1, NULL, &comm), COVEY_OK);
    assert_int_equal(covey_comm_destroy(comm), COVEY_OK);

    for (size_t i = 0; i < LENGTH(files); i++)
        if ((unlink(files[i].name) == 0) != files[i].stays)
            fail_msg("%s %s", files[i].name, files[i].stays ? "is gone" : "is still there");
    glob_t own;
    assert_int_equal(glob("covey-*.prom", 0, NULL, &own), 0);
    assert_int_equal(unlink(own.gl_pathv[0]), 0);
    globfree(&own);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_leaves_its_file_and_removes_only_old_ones_like_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
