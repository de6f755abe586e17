/* Calls on windows that are refused, and windows that have outlived their communicator. */
#include <sys/wait.h>

#include "api/recovery.h"
#include "support/window_rig.h"

enum { BYTES = 4096 };

#define REFUSED(call, ...) CHECK_STATUS(call, COVEY_ERR_ARGUMENT, __VA_ARGS__)
#define UNMADE ((covey_window *)&host_place)

static void open_on_host(struct rig *rig, struct rank *self, enum backing backing)
{
    struct venue venue = host_venue(backing);
    rig_open(rig, self, &venue, BYTES);
}

/* No rank's part or first counter has changed, and the communicator works. */
static void close_untouched(struct rig *rig)
{
    rig_barrier(rig);
    rig_check_set(rig, rig->part, 0, rig->bytes);
    DO(rig, covey_wait_signal, 0, COVEY_EQ, 0);
    RUN(rig->comm, DO_ALLREDUCE, .count = SMALL);
    rig_close(rig);
}

/* ---- Arguments ---- */

static void refuse_ranges(const struct rig *rig, char *buffer, const covey_opts *opts)
{
    static const size_t ranges[][2] = {
        {1, BYTES},      {BYTES + 1, 0},        {0, BYTES + 1},
        {8, BYTES - 7},  {SIZE_MAX, 1},         {16, SIZE_MAX - 7},
        {8, 1ULL << 32}, {(1ULL << 32) + 8, 0}, {1ULL << 63, 1ULL << 63}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        size_t bytes = ranges[i][0], offset = ranges[i][1];
        REFUSED(covey_put(rig->window, buffer, bytes, rig->next, offset, opts), "put", "has 4096");
        REFUSED(covey_get(rig->window, buffer, bytes, rig->next, offset, opts), "get", "has 4096");
        REFUSED(covey_put_signal(rig->window, buffer, bytes, rig->next, offset, 0, opts), "4096");
    }
    REFUSED(covey_atomic_add(rig->window, 1, rig->next, BYTES, NULL, opts), "within the window");
    REFUSED(covey_atomic_add(rig->window, 1, rig->next, SIZE_MAX - 7, NULL, opts), "within");
    REFUSED(covey_atomic_add(rig->window, 1, rig->next, 4, NULL, opts), "multiple of 8");
}

static void refuse_numbers(const struct rig *rig, char *buffer, const covey_opts *opts)
{
    const int peers[] = {-2, rig->size, INT32_MAX}, signals[] = {-1, COVEY_SIGNALS, 1 << 16};
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        REFUSED(covey_put(rig->window, buffer, 1, peers[i], 0, opts), "peer");
        REFUSED(covey_get(rig->window, buffer, 1, peers[i], 0, opts), "peer");
        REFUSED(covey_atomic_add(rig->window, 1, peers[i], 0, NULL, opts), "peer");
        REFUSED(covey_window_flush(rig->window, peers[i], opts), "peer");
        REFUSED(covey_window_pointer(rig->window, peers[i], &(void *){NULL}), "rank");
        REFUSED(covey_put_signal(rig->window, buffer, 1, rig->next, 0, signals[i], opts), "1023");
        REFUSED(covey_wait_signal(rig->window, signals[i], COVEY_GE, 0, opts), "1023");
        REFUSED(covey_take_signal(rig->window, signals[i], 0, opts), "1023");
    }
    REFUSED(covey_signal(rig->window, COVEY_ALL_RANKS, 0, opts), "peer");
    REFUSED(covey_wait_signal(rig->window, 0, (covey_compare)6, 0, opts), "covey_compare");
    REFUSED(covey_wait_signal(rig->window, 0, (covey_compare)-1, 0, opts), "covey_compare");
}

static void refuse_buffers(const struct rig *rig, char *buffer, const covey_opts *opts)
{
    REFUSED(covey_put(rig->window, NULL, 1, rig->next, 0, opts), "send", "NULL");
    REFUSED(covey_get(rig->window, NULL, 1, rig->next, 0, opts), "recv", "NULL");
    REFUSED(covey_put(rig->window, rig->part + 1, 2, rig->rank, 0, opts), "overlaps");
    REFUSED(covey_get(rig->window, rig->part, 2, rig->rank, 1, opts), "overlaps");
    REFUSED(covey_atomic_add(rig->window, 1, rig->next, 0, (void *)(buffer + 1), opts), "before");
    REFUSED(covey_window_pointer(rig->window, rig->rank, NULL), "`out`");
    REFUSED(covey_put(rig->window, buffer, 1, rig->next, 0, COVEY_OPTS(.persistent = 1)),
            "persistent");
}

/* Only one rank makes them, so they take no number in the sequence of collectives. */
static void bad_arguments(struct rank *self)
{
    struct rig rig;
    covey_request *request = NULL;
    const covey_opts *manners[] = {NULL, COVEY_OPTS(.request = &request)};
    char *buffer = memset(check_alloc(BYTES), GUARD, BYTES);
    open_on_host(&rig, self, MIXED);
    for (int i = 0; self->rank != 2 && i < 2; i++) {
        refuse_ranges(&rig, buffer, manners[i]);
        refuse_numbers(&rig, buffer, manners[i]);
        refuse_buffers(&rig, buffer, manners[i]);
    }
    CHECK(request == NULL);
    rig_check_set(&rig, buffer, GUARD, BYTES);
    close_untouched(&rig);
    free(buffer);
}

TEST(a_bad_argument_changes_nothing)
{
    JOB(3, bad_arguments);
}

static void check_all_calls(covey_window *window, covey_status status, const char *phrase)
{
    uint64_t word = 0;
    CHECK_STATUS(covey_put(window, &word, 8, 0, 0, NULL), status, phrase);
    CHECK_STATUS(covey_get(window, &word, 8, 0, 0, NULL), status, phrase);
    CHECK_STATUS(covey_put_signal(window, &word, 8, 0, 0, 0, NULL), status, phrase);
    CHECK_STATUS(covey_signal(window, 0, 0, NULL), status, phrase);
    CHECK_STATUS(covey_atomic_add(window, 1, 0, 0, &word, NULL), status, phrase);
    CHECK_STATUS(covey_wait_signal(window, 0, COVEY_GE, 0, NULL), status, phrase);
    CHECK_STATUS(covey_take_signal(window, 0, 0, NULL), status, phrase);
    CHECK_STATUS(covey_window_flush(window, COVEY_ALL_RANKS, NULL), status, phrase);
    CHECK_STATUS(covey_window_barrier(window, NULL), status, phrase);
    CHECK_STATUS(covey_window_pointer(window, 0, &(void *){NULL}), status, phrase);
}

static covey_status reduce_on(covey_comm *comm, covey_window *window, void *send, void *recv)
{
    return covey_allreduce(comm, send, recv, 16, COVEY_INT8, COVEY_SUM,
                           COVEY_OPTS(.window = window));
}

static void wrong_handles(struct rank *self)
{
    struct rig rig;
    covey_comm *other;
    covey_window *no_window = (covey_window *)self->comm;
    open_on_host(&rig, self, ALLOCATED);
    check_all_calls(NULL, COVEY_ERR_ARGUMENT, "the window is NULL");
    check_all_calls(no_window, COVEY_ERR_ARGUMENT, "no handle");
    check_all_calls((covey_window *)rig.part, COVEY_ERR_ARGUMENT, "no handle");
    CHECK_OK(covey_window_free(NULL));
    REFUSED(covey_window_free(no_window), "no handle");
    CHECK_EQUAL(covey_window_size(NULL) + covey_window_size(no_window), 0);
    REFUSED(covey_window_alloc(NULL, 8, &no_window), "NULL");
    REFUSED(reduce_on(self->comm, no_window, rig.part, rig.part), "no handle");
    CHECK_OK(covey_comm_split(self->comm, 0, 0, COVEY_CONFIG(.name = "other"), &other));
    REFUSED(reduce_on(other, rig.window, rig.part, rig.part), "another communicator");
    RUN(other, DO_ALLREDUCE, .count = SMALL);
    CHECK_OK(covey_comm_destroy(other));
    close_untouched(&rig);
}

TEST(wrong_and_foreign_handles_are_refused)
{
    JOB(2, wrong_handles);
}

static void outside(struct rank *self)
{
    struct rig rig;
    char elsewhere[32] = {1};
    open_on_host(&rig, self, POOLED);
    const covey_opts *opts = COVEY_OPTS(.window = rig.window);
    char *end = rig.part + BYTES;
    REFUSED(reduce_on(self->comm, rig.window, elsewhere, rig.part), "`send`", "within");
    REFUSED(reduce_on(self->comm, rig.window, rig.part, end - 15), "`recv`", "within");
    REFUSED(reduce_on(self->comm, rig.window, rig.part - 1, end - 16), "`send`", "within");
    REFUSED(covey_allgather(self->comm, elsewhere, end - 31, 16, COVEY_INT8, opts), "`recv`");
    REFUSED(covey_reduce_scatter(self->comm, end - 31, elsewhere, 16, COVEY_INT8, COVEY_SUM, opts),
            "`send`");
    REFUSED(covey_alltoall(self->comm, elsewhere, rig.part, 16, COVEY_INT8, opts), "`send`");
    REFUSED(covey_alltoall(self->comm, rig.part, rig.part, 16, COVEY_INT8, opts), "in place");
    close_untouched(&rig);
}

TEST(a_collective_with_a_buffer_outside_its_window_is_refused)
{
    JOB(2, outside);
}

/* ---- Making ---- */

static void refusals(struct rank *self)
{
    struct rig rig;
    uint64_t memory[4];
    covey_comm *comm = self->comm;
    covey_window *window = UNMADE;
    bool odd = self->rank == 1;
    REFUSED(covey_window_alloc(comm, odd ? 9 : 8, &window), "same size", "8 bytes", "rank 1 9");
    REFUSED(covey_window_register(comm, memory, odd ? 0 : 8, &window), "same size");
    REFUSED(covey_window_alloc(comm, 8, odd ? NULL : &window), "rank 1", "`out` is NULL");
    REFUSED(covey_window_register(comm, odd ? NULL : memory, 8, &window), "rank 1", "NULL");
    REFUSED(covey_window_register(comm, (char *)memory + odd, 8, &window), "rank 1", "aligned");
    REFUSED(covey_window_register(comm, memory, SIZE_MAX, &window), "rank 0");
    for (size_t bytes = SIZE_MAX; bytes >> 50; bytes >>= 4)
        CHECK_STATUS(covey_window_alloc(comm, odd ? bytes : 8, &window), COVEY_ERR_NO_MEMORY,
                     "rank 1", "more memory than");
    CHECK_OK(covey_group_begin());
    CHECK_OK(covey_window_alloc(comm, odd ? 9 : 8, &window));
    REFUSED(covey_group_end(), "same size");
    CHECK(window == UNMADE);
    open_on_host(&rig, self, ALLOCATED);
    close_untouched(&rig);
}

TEST(all_ranks_hear_of_a_refusal_and_go_on)
{
    JOB(3, refusals);
}

static void empty(struct rank *self)
{
    covey_window *window;
    CHECK_OK(self->rank ? covey_window_register(self->comm, NULL, 0, &window)
                        : covey_window_alloc(self->comm, 0, &window));
    REFUSED(covey_put(window, "", 1, 0, 0, NULL), "has 0");
    CHECK_OK(covey_put_signal(window, NULL, 0, 1 - self->rank, 0, 0, NULL));
    CHECK_OK(covey_take_signal(window, 0, 1, NULL));
    CHECK_OK(covey_window_free(window));
}

TEST(an_empty_window_has_counters)
{
    JOB(2, empty);
}

static void against_a_collective(struct rank *self)
{
    covey_window *window = UNMADE;
    CHECK_STATUS(self->rank ? TRY(self->comm, DO_ALLGATHER, .count = SMALL)
                            : covey_window_alloc(self->comm, 8, &window),
                 COVEY_ERR_MISMATCH, "window", "allgather");
    CHECK(window == UNMADE);
}

TEST(a_window_against_another_collective_is_a_mismatch)
{
    JOB(2, against_a_collective);
}

/* ---- Stale windows ---- */

enum ending { DESTROY, ABORT, SHRINK, ENDINGS };

static void end_comm(struct rank *self, enum ending ending)
{
    covey_comm *successor;
    if (ending == SHRINK) {
        CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, NULL, &successor));
        RUN(successor, DO_ALLREDUCE, .count = SMALL);
        CHECK_OK(covey_comm_destroy(successor));
        return;
    }
    CHECK_OK((ending == ABORT ? covey_comm_abort : covey_comm_destroy)(self->comm));
    self->comm = NULL;
}

static void stale(struct rank *self)
{
    const enum ending *ending = self->argument;
    struct rig rigs[2];
    covey_request *put;
    for (int i = 0; i < 2; i++) {
        open_on_host(&rigs[i], self, i ? MIXED : ALLOCATED);
        rig_draw(&rigs[i], rigs[i].part, 7, BYTES);
    }
    CHECK_OK(covey_put(rigs[0].window, "late", 4, rigs[0].next, 0,
                       COVEY_OPTS(.request = &put, .persistent = 1)));
    job_meet(self);
    end_comm(self, *ending);
    CHECK_STATUS(covey_start(put), COVEY_ERR_STALE);
    CHECK_OK(covey_request_free(put));
    if (self->comm)
        CHECK_STATUS(covey_window_alloc(self->comm, 8, &(covey_window *){NULL}), COVEY_ERR_STALE);
    for (int i = 0; i < 2; i++)
        check_all_calls(rigs[i].window, COVEY_ERR_STALE,
                        *ending == SHRINK ? "shrunk" : "destroyed");
    job_meet(self);
    job_leave(self);
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(covey_window_size(rigs[i].window), BYTES);
        rig_check_drawn(&rigs[i], rigs[i].part, 7, BYTES);
        rig_close(&rigs[i]);
    }
}

TEST(a_window_is_stale_after_destroy_abort_and_shrink)
{
    for (enum ending ending = DESTROY; ending < ENDINGS; ending++)
        JOB(2, stale, &ending);
}

static void pending(struct rank *self)
{
    struct rig rig;
    covey_request *wait;
    open_on_host(&rig, self, ALLOCATED);
    CHECK_OK(covey_take_signal(rig.window, 0, 1, COVEY_OPTS(.request = &wait)));
    end_comm(self, *(const enum ending *)self->argument);
    rig_close(&rig);
    CHECK_STATUS(covey_wait(wait), COVEY_ERR_STALE, self->comm ? "shrunk" : "destroyed");
}

TEST(a_pending_wait_goes_stale_with_its_window)
{
    JOB(1, pending, &(enum ending){DESTROY});
    JOB(1, pending, &(enum ending){SHRINK});
}

static void forking(struct rank *self)
{
    struct rig rig;
    int status;
    open_on_host(&rig, self, POOLED);
    pid_t child = fork();
    if (child == 0) {
        check_all_calls(rig.window, COVEY_ERR_STALE, "fork");
        CHECK_OK(covey_window_free(rig.window));
        CHECK_OK(covey_mem_free(rig.memory));
        CHECK_OK(covey_mem_trim());
        _exit(EXIT_SUCCESS);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    job_meet(self);
    DO(&rig, covey_put_signal, "open", 5, rig.next, 0, 0);
    DO(&rig, covey_take_signal, 0, 1);
    CHECK(strcmp(rig.part, "open") == 0);
    rig_close(&rig);
}

TEST(a_forked_child_cannot_use_or_close_its_parents_window)
{
    JOB(2, forking);
}

static void name_it(struct rank *self)
{
    self->config.name = "dp";
}

/* Rank 1 keeps the old communicator, and writes through it after rank 0 has begun anew on the very
 * same memory. */
static void same_name(struct rank *self)
{
    struct rig rig;
    covey_comm *old = self->comm;
    open_on_host(&rig, self, POOLED);
    covey_window *old_window = rig.window;
    DO(&rig, covey_signal, rig.next, 0);
    rig_barrier(&rig);
    if (self->rank == 0) {
        CHECK_OK(covey_window_free(old_window));
        job_leave(self);
    }
    job_renew_id(self);
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, 2, &self->config, &self->comm));
    CHECK_OK(covey_window_register(rig.comm = self->comm, rig.part, BYTES, &rig.window));
    if (self->rank == 1) {
        covey_put_signal(old_window, "old", 4, 0, 0, 0, NULL);
        CHECK_OK(covey_comm_destroy(old));
        CHECK_OK(covey_window_free(old_window));
    }
    close_untouched(&rig);
}

TEST(a_new_communicator_under_the_old_name_gets_nothing_of_its_state)
{
    JOB(2, same_name, .prepare = name_it);
}

/* ---- Capabilities ---- */

/* The argument is the facts against peer pointers, up to a NULL. */
static void ask(struct rank *self)
{
    const char *const *facts = self->argument;
    CHECK_OK(covey_comm_supports(self->comm, COVEY_WINDOWS));
    for (covey_feature feature = COVEY_PEER_POINTERS; feature <= COVEY_WINDOW_COLLECTIVES;
         feature++)
        CHECK_STATUS(covey_comm_supports(self->comm, feature),
                     facts[0] ? COVEY_ERR_UNSUPPORTED : COVEY_OK, facts[0], facts[1]);
    CHECK_STATUS(covey_comm_supports(self->comm, COVEY_DEVICE_CALLS), COVEY_ERR_UNSUPPORTED,
                 "device is the host");
    CHECK_STATUS(covey_comm_supports(self->comm, (covey_feature)0), COVEY_ERR_UNSUPPORTED, "knows");
    CHECK_STATUS(covey_comm_supports(self->comm, (covey_feature)99), COVEY_ERR_UNSUPPORTED, "99");
    REFUSED(covey_comm_supports(NULL, COVEY_WINDOWS), "NULL");
}

#define ASK(words, ...) \
    JOB(3, ask, (const char *[2]){__VA_ARGS__}, .network = (words), .env = "COVEY_DEBUG=info")

TEST(a_communicator_says_what_it_lacks_and_why)
{
    ASK("shm", NULL);
    job_assert_logged("has windows; peer pointers; window collectives", "no device calls, since");
    ASK("tcp", "COVEY_LINKS is tcp");
    job_assert_logged("has windows; no peer pointers, since COVEY_LINKS is tcp", "no window coll");
}

TEST(each_fact_is_given_across_machines)
{
    ASK("2+1", "on 2 machines");
    ASK("2+1 tcp", "on 2 machines", "COVEY_LINKS is tcp");
    job_assert_logged("no peer pointers, since the ranks are on 2 machines and", "is tcp");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_argument_changes_nothing),
        cmocka_unit_test(wrong_and_foreign_handles_are_refused),
        cmocka_unit_test(a_collective_with_a_buffer_outside_its_window_is_refused),
        cmocka_unit_test(all_ranks_hear_of_a_refusal_and_go_on),
        cmocka_unit_test(an_empty_window_has_counters),
        cmocka_unit_test(a_window_against_another_collective_is_a_mismatch),
        cmocka_unit_test(a_window_is_stale_after_destroy_abort_and_shrink),
        cmocka_unit_test(a_pending_wait_goes_stale_with_its_window),
        cmocka_unit_test(a_forked_child_cannot_use_or_close_its_parents_window),
        cmocka_unit_test(a_new_communicator_under_the_old_name_gets_nothing_of_its_state),
        cmocka_unit_test(a_communicator_says_what_it_lacks_and_why),
        cmocka_unit_test(each_fact_is_given_across_machines),
    };
    return JOB_MAIN(tests, argc, argv);
}
