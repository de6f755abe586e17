/* NCCL's variables, its file of them, and the calls that report them. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nccl/ranks.h"

#define OVER_TCP " NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1"

static char folder[] = "/tmp/covey-nccl-XXXXXX";

static int make_folder(UNUSED void **state)
{
    return mkdtemp(folder) ? 0 : -1;
}

static int remove_folder(UNUSED void **state)
{
    char pattern[64];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    if (glob(pattern, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            unlink(found.gl_pathv[i]);
        globfree(&found);
    }
    return rmdir(folder);
}

static void run_twice(struct rank *self)
{
    ncclComm_t second = join(self, 1);
    check_members(self, second, FIRST(self->size));
    CHECK_SUCCESS(ncclCommDestroy(second));
}

/* ---- The log ---- */

TEST(ignored_variables_are_listed_once_and_only_at_info)
{
    HOST_JOB(2, run_twice, .threads = ALL_THREADS,
             .env = "NCCL_DEBUG=INFO NCCL_ALGO=Ring NCCL_NO_SUCH=1 NCCL_SHM_DISABLE=0 "
                    "TORCH_NCCL_BLOCKING_WAIT=1");
    assert_int_equal(count_logged("NCCL_ALGO"), 1);
    assert_int_equal(count_logged("NCCL_NO_SUCH"), 1);
    assert_int_equal(count_logged("NCCL_BLOCKING_WAIT"), 0);
    const char *line = strstr(job_log(), "NCCL_ALGO");
    assert_null(memmem(line, strcspn(line, "\n"), "SHM_DISABLE", strlen("SHM_DISABLE")));
    job_assert_logged("rank 1", "link shm");

    HOST_JOB(2, run_twice, .env = "NCCL_ALGO=Ring");
    assert_string_equal(job_log(), "");
    HOST_JOB(2, run_twice, .env = "NCCL_DEBUG=WARN NCCL_ALGO=Ring");
    assert_int_equal(count_logged("NCCL_ALGO") + count_logged("link shm"), 0);
}

static void run_own_log(struct rank *self)
{
    char host[128] = "", path[256], text[16384] = "", own[32];
    CHECK_EQUAL(gethostname(host, sizeof host - 1), 0);
    snprintf(path, sizeof path, "%s/%s+%d.log", folder, host, (int)getpid());
    if (access(path, F_OK) != 0) /* the host may go without its domain */
        snprintf(path, sizeof path, "%s/%.*s+%d.log", folder, (int)strcspn(host, "."), host,
                 (int)getpid());
    FILE *file = fopen(path, "r");
    CHECK(file);
    CHECK(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    snprintf(own, sizeof own, "rank %d: link shm", self->rank);
    CHECK(strstr(text, own) && strstr(text, "NCCL_ALGO"));
}

TEST(the_log_goes_to_a_file_named_for_host_and_process)
{
    char env[256];
    snprintf(env, sizeof env, "NCCL_DEBUG=info NCCL_ALGO=Ring NCCL_DEBUG_FILE=%s/%%h+%%p.log",
             folder);
    HOST_JOB(2, run_own_log, .env = env);
    assert_string_equal(job_log(), "");
}

TEST(a_log_file_that_cannot_be_made_does_not_stop_the_job)
{
    char env[256];
    snprintf(env, sizeof env, "NCCL_DEBUG=INFO NCCL_DEBUG_FILE=%s/missing/log", folder);
    HOST_JOB(2, run_twice, .env = env);
    job_assert_logged("rank 1", "link shm");
}

/* ---- Communicators ---- */

/* One thread makes both ranks with no group. */
static void run_nonblocking(struct rank *self)
{
    ncclConfig_t config = make_config(NCCL_UNSET);
    ncclUniqueId id = fresh_id(self);
    ncclComm_t comms[2];
    CHECK_BEGUN(ncclCommInitRank(&comms[0], 2, id, 0));
    CHECK_RESULT(state_of(comms[0]), ncclInProgress);
    CHECK_BEGUN(ncclCommInitRankConfig(&comms[1], 2, id, 1, &config));
    for (int i = 0; i < 2; i++)
        CHECK_SUCCESS(await_state(comms[i]));
    check_all_work(comms, 2);
    destroy_all(comms, 2);
}

TEST(a_variable_makes_communicators_nonblocking)
{
    HOST_JOB(1, run_nonblocking, .bare = true, .env = "NCCL_COMM_BLOCKING=0");
}

TEST(ranks_use_tcp_only_without_both_p2p_and_shared_memory)
{
    HOST_JOB(2, run_twice, .env = "NCCL_DEBUG=INFO" OVER_TCP);
    job_assert_logged("rank 1", "link tcp");
    assert_int_equal(count_logged("link shm"), 0);
    HOST_JOB(2, run_twice, .env = "NCCL_DEBUG=INFO NCCL_P2P_DISABLE=1");
    job_assert_logged("rank 1", "link shm");
    HOST_JOB(2, run_twice, .env = "NCCL_DEBUG=INFO NCCL_SHM_DISABLE=1");
    job_assert_logged("rank 1", "link shm");
}

static void forget_interface(UNUSED struct rank *self)
{
    unsetenv("COVEY_IFNAME");
}

/* Either call may be the one that fails. */
static ncclResult_t init_with_own_id(const struct rank *self)
{
    ncclUniqueId id;
    ncclResult_t result = ncclGetUniqueId(&id);
    return result ? result : ncclCommInitRank(&world, self->size, id, self->rank);
}

static void run_without_interface(struct rank *self)
{
    CHECK(init_with_own_id(self) != ncclSuccess);
    CHECK(strstr(ncclGetLastError(NULL), "IFNAME"));
}

TEST(the_interface_is_chosen_by_name)
{
    HOST_JOB(2, run_twice, .prepare = forget_interface,
             .env = "NCCL_DEBUG=INFO NCCL_SOCKET_IFNAME==lo" OVER_TCP);
    job_assert_logged("rank 1", "listening at 127.0.0.1:");
    HOST_JOB(1, run_without_interface, .prepare = forget_interface, .bare = true,
             .env = "NCCL_SOCKET_IFNAME==nosuch0" OVER_TCP);
}

/* No id passes between the ranks. */
static void run_at_address(struct rank *self)
{
    CHECK_SUCCESS(init_with_own_id(self));
    check_members(self, world, FIRST(self->size));
    CHECK_SUCCESS(ncclCommDestroy(world));
}

static void run_without_secret(struct rank *self)
{
    CHECK_RESULT(init_with_own_id(self), ncclInvalidUsage, "COVEY_SECRET");
}

TEST(ranks_meet_at_a_given_address_if_they_have_a_secret)
{
    char env[128];
    int length = snprintf(env, sizeof env, "NCCL_COMM_ID=127.0.0.1:%d", job_free_port());
    HOST_JOB(2, run_without_secret, .bare = true, .env = env);
    snprintf(env + length, sizeof env - (size_t)length, " COVEY_SECRET=known-to-three-ranks");
    HOST_JOB(3, run_at_address, .bare = true, .env = env);
}

/* ---- Parameters ---- */

static ncclParamHandle_t bind_key(const char *key)
{
    ncclParamHandle_t handle = NULL;
    check_note("%s", key);
    CHECK_SUCCESS(ncclParamBind(&handle, key));
    return handle;
}

static int32_t number_of(const char *key)
{
    int32_t number = -7;
    CHECK_SUCCESS(ncclParamGetI32(bind_key(key), &number));
    return number;
}

static void check_text(const char *key, const char *wanted)
{
    const char *text = NULL;
    int length = -1;
    CHECK_SUCCESS(ncclParamGetParameter(key, &text, &length));
    if (strcmp(text, wanted) != 0)
        FAIL("%s is \"%s\", not \"%s\"", key, text, wanted);
    CHECK_EQUAL(length, strlen(wanted));
}

static void run_values(UNUSED struct rank *self)
{
    const char *text = NULL;
    int32_t number = 0;
    int length = 0;
    char room[8];
    CHECK_EQUAL(number_of("NCCL_P2P_DISABLE"), 1);
    CHECK_EQUAL(number_of("NCCL_SHM_DISABLE"), 0);
    CHECK_EQUAL(number_of("NCCL_COMM_BLOCKING"), 0);
    CHECK_SUCCESS(ncclParamGetStr(bind_key("NCCL_SOCKET_IFNAME"), &text));
    CHECK(strcmp(text, "=lo") == 0);
    check_text("NCCL_SOCKET_IFNAME", "=lo");
    check_text("NCCL_P2P_DISABLE", "1");
    CHECK_SUCCESS(ncclParamGet(bind_key("NCCL_P2P_DISABLE"), &number, sizeof number, &length));
    CHECK(number == 1 && length == sizeof number);
    CHECK_SUCCESS(ncclParamGet(bind_key("NCCL_SOCKET_IFNAME"), room, sizeof room, &length));
    CHECK(length >= 3 && memcmp(room, "=lo", (size_t)length) == 0);
    CHECK_RESULT(ncclParamGet(bind_key("NCCL_SOCKET_IFNAME"), against_guard("ab", 2), 2, &length),
                 ncclInvalidArgument);
}

TEST(parameters_give_the_values_of_their_variables)
{
    HOST_JOB(1, run_values, .bare = true,
             .env = "NCCL_P2P_DISABLE=2 NCCL_COMM_BLOCKING=0 NCCL_SOCKET_IFNAME==lo");
}

static void run_wrong_parameters(UNUSED struct rank *self)
{
    ncclParamHandle_t number = bind_key("NCCL_P2P_DISABLE"), unknown;
    const char *text;
    int length;
    CHECK_RESULT(ncclParamGetI8(number, &(int8_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetI16(number, &(int16_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetI64(number, &(int64_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetU8(number, &(uint8_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetU16(number, &(uint16_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetU32(number, &(uint32_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetU64(number, &(uint64_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetStr(number, &text), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetI32(bind_key("NCCL_DEBUG"), &(int32_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetI32(NULL, &(int32_t){0}), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetI32(number, NULL), ncclInvalidArgument);
    CHECK_RESULT(ncclParamBind(&unknown, "NCCL_ALGO"), ncclInvalidArgument);
    CHECK_RESULT(ncclParamBind(&unknown, NULL), ncclInvalidArgument);
    CHECK_RESULT(ncclParamGetParameter("NCCL_ALGO", &text, &length), ncclInvalidArgument);
}

TEST(a_wrong_type_or_key_is_an_invalid_argument)
{
    HOST_JOB(1, run_wrong_parameters, .bare = true);
}

static void run_keys(UNUSED struct rank *self)
{
    static const char *const honoured[] = {
        "NCCL_DEBUG",         "NCCL_DEBUG_FILE",  "NCCL_CONF_FILE",
        "NCCL_COMM_BLOCKING", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE",
        "NCCL_SOCKET_IFNAME", "NCCL_COMM_ID",     "NCCL_RMA_EAGER_INIT"};
    const char **keys = NULL;
    int count = 0, found = 0;
    CHECK_SUCCESS(ncclParamGetAllParameterKeys(&keys, &count));
    dup2(STDERR_FILENO, STDOUT_FILENO);
    ncclParamDumpAll();
    fflush(stdout);
    for (int i = 0; i < count; i++) {
        CHECK(bind_key(keys[i]) && count_logged(keys[i]));
        for (size_t j = 0; j < COUNT_OF(honoured); j++)
            found += strcmp(keys[i], honoured[j]) == 0;
    }
    CHECK_EQUAL(found, COUNT_OF(honoured));
}

TEST(every_key_is_listed_and_dumped)
{
    HOST_JOB(1, run_keys, .bare = true);
}

static void run_changed_late(struct rank *self)
{
    setenv("NCCL_P2P_DISABLE", "1", 1);
    setenv("NCCL_DEBUG", "INFO", 1);
    run_twice(self);
    CHECK_EQUAL(number_of("NCCL_P2P_DISABLE"), 0);
    CHECK_EQUAL(count_logged("link shm"), 0);
}

TEST(variables_are_read_once)
{
    HOST_JOB(1, run_changed_late);
}

/* ---- The file ---- */

static void run_from_file(struct rank *self)
{
    check_text("NCCL_SOCKET_IFNAME", "=lo");
    CHECK_EQUAL(number_of("NCCL_P2P_DISABLE"), 0);
    CHECK_EQUAL(number_of("NCCL_SHM_DISABLE"), 0);
    run_nonblocking(self);
}

/* NCCL_SHM_DISABLE is only in comments, and NCCL_P2P_DISABLE loses to the variable. */
TEST(a_file_sets_what_no_variable_does)
{
    static const char *const files[] = {
        "NCCL_COMM_BLOCKING=0\n#NCCL_SHM_DISABLE=1\n\nNCCL_P2P_DISABLE=1\nNCCL_SOCKET_IFNAME==lo",
        "\xef\xbb\xbfNCCL_COMM_BLOCKING=0\r\n\r\nNCCL_SOCKET_IFNAME==lo\r\n",
        "  NCCL_COMM_BLOCKING = 0 \n  # NCCL_SHM_DISABLE=1\n\tNCCL_SOCKET_IFNAME =\t=lo\t\n",
        "no setting\n=\nNCCL_COMM_BLOCKING='0'\nNCCL_SOCKET_IFNAME = \"=lo\" \r\n"};
    char path[64], env[128];
    snprintf(path, sizeof path, "%s/nccl.conf", folder);
    snprintf(env, sizeof env, "NCCL_CONF_FILE=%s NCCL_P2P_DISABLE=0", path);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        FILE *file = fopen(path, "w");
        assert_non_null(file);
        fputs(files[i], file);
        fclose(file);
        HOST_JOB(1, run_from_file, .bare = true, .env = env);
    }
}

TEST(a_missing_file_does_not_stop_the_job)
{
    char env[128];
    snprintf(env, sizeof env, "NCCL_CONF_FILE=%s/missing.conf", folder);
    HOST_JOB(1, run_twice, .env = env);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ignored_variables_are_listed_once_and_only_at_info),
        cmocka_unit_test(the_log_goes_to_a_file_named_for_host_and_process),
        cmocka_unit_test(a_log_file_that_cannot_be_made_does_not_stop_the_job),
        cmocka_unit_test(a_variable_makes_communicators_nonblocking),
        cmocka_unit_test(ranks_use_tcp_only_without_both_p2p_and_shared_memory),
        cmocka_unit_test(the_interface_is_chosen_by_name),
        cmocka_unit_test(ranks_meet_at_a_given_address_if_they_have_a_secret),
        cmocka_unit_test(parameters_give_the_values_of_their_variables),
        cmocka_unit_test(a_wrong_type_or_key_is_an_invalid_argument),
        cmocka_unit_test(every_key_is_listed_and_dumped),
        cmocka_unit_test(variables_are_read_once),
        cmocka_unit_test(a_file_sets_what_no_variable_does),
        cmocka_unit_test(a_missing_file_does_not_stop_the_job),
    };
    job_select(argc, argv);
    return job_exit_code(cmocka_run_group_tests(tests, make_folder, remove_folder));
}
