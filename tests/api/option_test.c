/* Option structs from programs that were built against older and newer headers. */
#include <stdlib.h>
#include <string.h>

#include "support/trial.h"

/* An allocation of exactly `bytes`, so that a sanitizer sees any read beyond the stated size. */
static void *resized(const void *options, size_t known, size_t bytes)
{
    size_t *copy = memcpy(check_alloc(bytes), options, bytes < known ? bytes : known);
    *copy = bytes;
    return copy;
}

static void opts_of_other_ages(struct rank *self)
{
    covey_request *request = NULL;
    const covey_opts *full = COVEY_OPTS(.request = &request);
    for (size_t bytes = sizeof(size_t); bytes <= sizeof *full + 64; bytes += 8) {
        char *opts = resized(full, sizeof *full, bytes);
        CHECK_OK(covey_barrier(self->comm, (covey_opts *)opts));
        CHECK((request != NULL) == (bytes > offsetof(covey_opts, request)));
        CHECK_OK(request ? covey_wait(request) : COVEY_OK);
        request = NULL;
        opts[bytes - 1] = 1;
        if (bytes > sizeof *full)
            CHECK_STATUS(covey_barrier(self->comm, (covey_opts *)opts), COVEY_ERR_UNSUPPORTED,
                         "covey_opts");
        free(opts);
    }
    CHECK_OK(covey_barrier(self->comm, COVEY_OPTS(.flags = COVEY_SCALE_IS_ELEMENT)));
    CHECK_STATUS(covey_barrier(self->comm, COVEY_OPTS(.flags = 3)), COVEY_ERR_UNSUPPORTED, "flags",
                 "0x2");
    CHECK_STATUS(covey_barrier(self->comm, COVEY_OPTS(.flags = 1ULL << 63)), COVEY_ERR_UNSUPPORTED,
                 "flags");
    covey_opts old = {.struct_size = offsetof(covey_opts, wire), .wire = 99, .persistent = 1};
    CHECK_OK(covey_barrier(self->comm, &old));
    CHECK_OK(covey_barrier(self->comm, &(covey_opts)COVEY_OPTS_INIT));
}

TEST(opts_may_be_shorter_or_longer)
{
    JOB(2, opts_of_other_ages);
}

static void configs_of_other_ages(struct rank *self)
{
    const covey_config *full = COVEY_CONFIG(.name = "aged", .device = COVEY_HOST);
    for (size_t bytes = sizeof(size_t); bytes <= sizeof *full + 16; bytes += 8) {
        char *config = resized(full, sizeof *full, bytes);
        CHECK_OK(covey_comm_from_env((covey_config *)config, &self->comm));
        CHECK_STATUS(TRY(self->comm, DO_BROADCAST, .root = 1), COVEY_ERR_ARGUMENT);
        CHECK((strstr(covey_last_error(), "aged") != NULL) == (bytes > sizeof(size_t)));
        job_leave(self);
        config[bytes - 1] = 1;
        if (bytes > sizeof *full)
            CHECK_STATUS(covey_comm_from_env((covey_config *)config, &self->comm),
                         COVEY_ERR_UNSUPPORTED, "covey_config");
        free(config);
    }
    CHECK_OK(covey_comm_from_env(&(covey_config)COVEY_CONFIG_INIT, &self->comm));
}

TEST(configs_may_be_shorter_or_longer)
{
    JOB(1, configs_of_other_ages, .bare = true);
}

static void refuse_config(covey_comm *parent, const covey_config *config, const char *phrase)
{
    covey_comm *comm = NULL;
    CHECK_STATUS(covey_comm_from_env(config, &comm), COVEY_ERR_ARGUMENT, phrase);
    CHECK_STATUS(covey_comm_split(parent, 0, 0, config, &comm), COVEY_ERR_ARGUMENT, phrase);
    CHECK(comm == NULL);
    RUN(parent, DO_ALLREDUCE, .count = 1);
}

static void bad_configs(struct rank *self)
{
    char name[257] = {0};
    memset(name, 'n', 256);
    refuse_config(self->comm, &(covey_config){.name = "unsized"}, "struct_size");
    refuse_config(self->comm, &(covey_config){.struct_size = SIZE_MAX}, "struct_size");
    refuse_config(self->comm, COVEY_CONFIG(.name = name), "255");
    refuse_config(self->comm, COVEY_CONFIG(.timeout_ms = -2), "timeout_ms");
    refuse_config(self->comm, COVEY_CONFIG(.device = 2), "device");
    refuse_config(self->comm, COVEY_CONFIG(.reproducible = 2), "reproducible");
}

TEST(bad_configs_are_refused)
{
    JOB(2, bad_configs);
}

static void own_config(struct rank *self)
{
    char name[256] = {0}, kept[256];
    covey_comm *child;
    memset(name, 'a' + self->rank, 255);
    memcpy(kept, name, sizeof kept);
    CHECK_OK(covey_comm_split(self->comm, 0, 0,
                              COVEY_CONFIG(.name = name, .reproducible = 1,
                                           .timeout_ms = self->rank ? COVEY_NEVER : INT64_MAX),
                              &child));
    explicit_bzero(name, sizeof name);
    sleep_ms(self->rank * 50);
    RUN(child, DO_ALLREDUCE, .count = 1);
    sleep_ms(self->rank * 50);
    RUN(child, DO_ALLREDUCE, .count = 1, .timeout_ms = INT64_MAX);
    CHECK_STATUS(TRY(child, DO_BROADCAST, .root = -1), COVEY_ERR_ARGUMENT, kept);
    CHECK_OK(covey_comm_destroy(child));
}

TEST(names_are_copied_and_names_and_deadlines_may_differ)
{
    JOB(2, own_config);
}

static void shaped(struct rank *self)
{
    int32_t value = self->rank, all[3];
    const covey_opts *same = COVEY_OPTS(.shape = UINT64_MAX);
    CHECK_OK(covey_broadcast(self->comm, &value, &value, 1, COVEY_INT32, 2, same));
    CHECK_EQUAL(value, 2);
    CHECK_OK(covey_allgatherv(self->comm, &value, all, (size_t[]){1, 1, 1}, NULL, COVEY_INT32,
                              COVEY_OPTS(.shape = (uint64_t)self->rank)));
    job_meet(self);
    CHECK_STATUS(covey_allreduce(self->comm, &value, &value, 1, COVEY_INT32, COVEY_SUM,
                                 self->rank == 1 ? self->argument : same),
                 COVEY_ERR_MISMATCH, "rank 1 (", "sum, a shape with digest");
}

TEST(shapes_must_be_equal_in_even_collectives)
{
    JOB(3, shaped, COVEY_OPTS(.shape = 7));
    JOB(3, shaped, NULL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opts_may_be_shorter_or_longer),
        cmocka_unit_test(configs_may_be_shorter_or_longer),
        cmocka_unit_test(bad_configs_are_refused),
        cmocka_unit_test(names_are_copied_and_names_and_deadlines_may_differ),
        cmocka_unit_test(shapes_must_be_equal_in_even_collectives),
    };
    return JOB_MAIN(tests, argc, argv);
}
