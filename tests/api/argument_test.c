/* Each kind of bad argument, in every call that has one of its kind and in every manner: a sentence
 * that names the cause, nothing written, and a communicator that still works. */
#include <string.h>

#include "support/trial.h"

enum { COUNT = 8 };

/* Spoils a good call, or returns false if the verb has no such argument. */
typedef bool spoiler(struct arguments *a, const struct verb_facts *verb);

#define SPOILER(name, applies, change)                                   \
    static bool name(struct arguments *a, const struct verb_facts *verb) \
    {                                                                    \
        (void)verb;                                                      \
        return (applies) && ((change), true);                            \
    }

#define HAS_DATA (verb->send || verb->recv)
#define HAS_BOTH (verb->send && verb->recv)
#define HAS_PEER (verb == &verbs[DO_SEND] || verb == &verbs[DO_RECV])
#define IS(trait) (verb->traits & (trait))
#define SEND_TABLE (IS(UNEVEN) && verb->send == BLOCK_PER_RANK)
#define RECV_TABLE (IS(UNEVEN) && verb->recv == BLOCK_PER_RANK)
#define SHIFTED(pointer, bytes) ((char *)(pointer) + (bytes))

SPOILER(null_send, verb->send, a->send.data = NULL)
SPOILER(null_recv, verb->recv, a->recv.data = NULL)
SPOILER(crooked_send, verb->send, a->send.data = SHIFTED(a->send.data, 1))
SPOILER(crooked_recv, verb->recv, a->recv.data = SHIFTED(a->recv.data, 2))
SPOILER(recv_within_send, HAS_BOTH, a->recv.data = SHIFTED(a->send.data, sizeof(float)))
SPOILER(send_within_recv, HAS_BOTH, a->send.data = SHIFTED(a->recv.data, sizeof(float)))
SPOILER(wrapping_send, verb->send, a->send.data = (void *)(UINTPTR_MAX - 15))
SPOILER(no_type, HAS_DATA, a->dtype = 0)
SPOILER(high_type, HAS_DATA, a->dtype = COVEY_BOOL + 1)
SPOILER(type_beyond_a_byte, HAS_DATA, a->dtype = COVEY_FLOAT32 + 256)
SPOILER(high_op, IS(REDUCES), a->op = COVEY_XOR + 1)
SPOILER(op_beyond_a_byte, IS(REDUCES), a->op = 256)
SPOILER(negative_op, IS(REDUCES), a->op = (covey_op)-1)
SPOILER(no_scale, IS(REDUCES), a->op = COVEY_PREMUL_SUM)
SPOILER(stray_scale, true, a->opts.scale = &a->count)
SPOILER(negative_root, IS(ROOTED), a->root = -1)
SPOILER(high_root, IS(ROOTED), a->root = covey_size(a->comm))
SPOILER(negative_peer, HAS_PEER, a->peer = -1)
SPOILER(high_peer, HAS_PEER, a->peer = covey_size(a->comm))
SPOILER(negative_tag, verb >= &verbs[DO_SEND], a->tag = -1)
SPOILER(endless_count, HAS_DATA && !IS(UNEVEN), a->count = SIZE_MAX)
SPOILER(count_that_wraps, HAS_DATA && !IS(UNEVEN), a->count = SIZE_MAX / sizeof(float) + 2)
SPOILER(no_send_counts, SEND_TABLE, a->send.counts = NULL)
SPOILER(no_recv_counts, RECV_TABLE, a->recv.counts = NULL)
SPOILER(endless_send_block, SEND_TABLE, a->send.counts[0] = SIZE_MAX)
SPOILER(far_send_block, SEND_TABLE, a->send.offsets[0] = SIZE_MAX - 2)
SPOILER(far_recv_block, RECV_TABLE, a->recv.offsets[0] = SIZE_MAX / sizeof(float) + 1)
SPOILER(colliding_blocks, RECV_TABLE &&covey_size(a->comm) > 1,
        a->recv.offsets[0] = a->recv.offsets[2] + COUNT - 1)
SPOILER(own_count, verb == &verbs[DO_GATHERV] || verb == &verbs[DO_SCATTERV], a->count--)
SPOILER(own_block, SEND_TABLE &&RECV_TABLE, a->send.counts[covey_rank(a->comm)]--)
SPOILER(unsized_opts, true, (a->opts.struct_size = 0, a->opts.seed = 1))
SPOILER(negative_timeout, true, a->opts.timeout_ms = -2)
SPOILER(nowhere_to_persist, true, (a->opts.persistent = 1, a->opts.request = NULL))
SPOILER(narrow_wire, verb == &verbs[DO_REDUCE] || SEND_TABLE, a->opts.wire = COVEY_BFLOAT16)

static const struct fault {
    spoiler *spoil;
    const char *phrases[2];
} faults[] = {
    {null_send, {"send", "NULL"}},
    {null_recv, {"recv", "NULL"}},
    {crooked_send, {"send", "align"}},
    {crooked_recv, {"recv", "align"}},
    {recv_within_send, {"overlap"}},
    {send_within_recv, {"overlap"}},
    {wrapping_send, {"overflows"}},
    {no_type, {"type", "0"}},
    {high_type, {"type", "16"}},
    {type_beyond_a_byte, {"type", "267"}},
    {high_op, {"op", "9"}},
    {op_beyond_a_byte, {"op", "256"}},
    {negative_op, {"op", "-1"}},
    {no_scale, {"scale"}},
    {stray_scale, {"scale", "only with"}},
    {negative_root, {"root", "-1"}},
    {high_root, {"root"}},
    {negative_peer, {"peer", "-1"}},
    {high_peer, {"peer"}},
    {negative_tag, {"tag", "-1"}},
    {endless_count, {"overflows"}},
    {count_that_wraps, {"overflows"}},
    {no_send_counts, {"counts", "NULL"}},
    {no_recv_counts, {"counts", "NULL"}},
    {endless_send_block, {"overflows"}},
    {far_send_block, {"overflows"}},
    {far_recv_block, {"overflows"}},
    {colliding_blocks, {"overlap"}},
    {own_count, {"7", "8"}},
    {own_block, {"7", "8"}},
    {unsized_opts, {"struct_size"}},
    {negative_timeout, {"timeout_ms"}},
    {nowhere_to_persist, {"persistent", "request"}},
    {narrow_wire, {"wire"}},
};

/* Each rank names itself root, so that every argument counts and all ranks refuse. */
static void open_good(struct trial *trial, covey_comm *comm, enum verb verb, enum manner manner)
{
    trial_open(trial, comm,
               RECIPE(verb, manner, .count = COUNT, .root = covey_rank(comm), .blocks = EQUAL));
}

static size_t *own_copy(size_t *copy, const size_t *array, int length)
{
    return array ? memcpy(copy, array, (size_t)length * sizeof *array) : NULL;
}

static void refuse(covey_comm *comm, const struct fault *fault, enum verb verb, enum manner manner)
{
    struct trial trial;
    struct arguments *a = &trial.arguments;
    size_t arrays[3][JOB_MAX_RANKS];
    open_good(&trial, comm, verb, manner);
    a->send.counts = own_copy(arrays[0], trial.send.counts, trial.send.blocks);
    a->send.offsets = own_copy(arrays[1], trial.send.offsets, trial.send.blocks);
    a->recv.offsets = own_copy(arrays[2], trial.recv.offsets, trial.recv.blocks);
    if (fault->spoil(a, &verbs[verb])) {
        check_note("fault %td in %s", fault - faults, verbs[verb].name);
        CHECK_STATUS(trial_call(&trial),
                     fault->spoil == narrow_wire ? COVEY_ERR_UNSUPPORTED : COVEY_ERR_ARGUMENT,
                     verb == DO_RECV_ANY ? "recv" : verbs[verb].name, fault->phrases[0],
                     fault->phrases[1]);
        CHECK(trial.request == NULL);
        RUN(comm, DO_ALLREDUCE, .count = 2);
        trial_check_untouched(&trial);
    }
    trial_close(&trial);
}

static void all_faults(struct rank *self)
{
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        for (enum verb verb = DO_ALLREDUCE; verb < VERBS; verb++)
            for (enum manner manner = BLOCKING; manner < MANNERS; manner++)
                refuse(self->comm, &faults[i], verb, manner);
}

TEST(every_fault_in_every_call)
{
    JOB(1, all_faults);
    JOB(3, all_faults);
}

static void unfit_ops(struct rank *self)
{
    EACH_COLLECTIVE (verb)
        EACH_DTYPE (dtype)
            EACH_OP (op)
                if (verbs[verb].traits & REDUCES && !reference_applies(op, dtype))
                    CHECK_STATUS(TRY(self->comm, verb, .dtype = dtype, .op = op, .count = op % 2),
                                 COVEY_ERR_ARGUMENT, reference_op_name(op),
                                 reference_dtype_name(dtype));
    RUN(self->comm, DO_ALLREDUCE, .count = 2);
}

TEST(an_op_must_fit_its_type)
{
    JOB(2, unfit_ops);
}

/* The single buffer is a whole block of the other, but not this rank's. */
static void wrong_block(struct rank *self)
{
    EACH_COLLECTIVE (verb) {
        struct trial trial;
        struct arguments *a = &trial.arguments;
        size_t skip = (size_t)(1 - self->rank) * COUNT * sizeof(float);
        open_good(&trial, self->comm, verb, BLOCKING);
        if (verbs[verb].send < verbs[verb].recv)
            a->send.data = SHIFTED(a->recv.data, skip);
        if (verbs[verb].send > verbs[verb].recv)
            a->recv.data = SHIFTED(a->send.data, skip);
        if (verbs[verb].send != verbs[verb].recv)
            CHECK_STATUS(trial_call(&trial), COVEY_ERR_ARGUMENT, "overlap");
        trial_close(&trial);
    }
    float both[2] = {0};
    const size_t ones[] = {1, 1}, crossed[] = {1, 0};
    CHECK_STATUS(
        covey_alltoallv(self->comm, both, ones, NULL, both, ones, crossed, COVEY_FLOAT32, NULL),
        COVEY_ERR_ARGUMENT, "in place");
    RUN(self->comm, DO_ALLREDUCE, .count = 2);
}

TEST(in_place_means_this_ranks_own_block)
{
    JOB(2, wrong_block);
}

static void near_misses(struct rank *self)
{
    int32_t cells[] = {self->rank + 1, 0, self->rank + 11, 0};
    const size_t ones[] = {1, 1}, zeros[] = {0, 0}, even[] = {0, 2}, odd[] = {1, 3};
    CHECK_OK(covey_allreduce(self->comm, cells, cells + 1, 1, COVEY_INT32, COVEY_SUM, NULL));
    CHECK_EQUAL(cells[1], 3);
    CHECK_OK(covey_alltoallv(self->comm, cells, ones, even, cells, ones, odd, COVEY_INT32, NULL));
    CHECK(cells[1] == 1 + 10 * self->rank && cells[3] == 2 + 10 * self->rank);
    CHECK_OK(covey_scatterv(self->comm, cells, ones, zeros, cells + 3, 1, COVEY_INT32, 0, NULL));
    CHECK_EQUAL(cells[3], 1);
    CHECK_OK(covey_reduce(self->comm, cells, self->rank ? SHIFTED(cells, 1) : (char *)&cells[1], 1,
                          COVEY_INT32, COVEY_MAX, 0, NULL));
    CHECK_EQUAL(cells[1], self->rank ? 11 : 2);
}

TEST(buffers_may_touch_interleave_and_be_read_twice)
{
    JOB(2, near_misses);
}

static void ignore(void *argument, covey_status status)
{
    (void)argument;
    (void)status;
}

static void null_handles(struct rank *self)
{
    const volatile uint32_t *word;
    covey_comm *child;
    struct trial trial;
    for (enum verb verb = DO_ALLREDUCE; verb < VERBS; verb++) {
        open_good(&trial, self->comm, verb, BLOCKING);
        trial.arguments.comm = NULL;
        CHECK_STATUS(trial_call(&trial), COVEY_ERR_ARGUMENT, "communicator", "NULL");
        trial_close(&trial);
    }
    CHECK_STATUS(covey_comm_split(NULL, 0, 0, NULL, &child), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_comm_status(NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_comm_status_word(NULL, &word), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_comm_status_word(self->comm, NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_test(NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_wait(NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_start(NULL), COVEY_ERR_ARGUMENT, "NULL");
    CHECK_STATUS(covey_request_notify(NULL, ignore, NULL), COVEY_ERR_ARGUMENT, "NULL");
    BEGIN(&trial, self->comm, DO_BARRIER, NONBLOCKING);
    CHECK_STATUS(covey_request_notify(trial.request, NULL, NULL), COVEY_ERR_ARGUMENT, "NULL");
    trial_conclude(&trial);
    CHECK_OK(covey_comm_destroy(NULL));
    CHECK_OK(covey_request_free(NULL));
    CHECK(covey_rank(NULL) == -1 && covey_size(NULL) == -1 && !covey_is_newcomer(NULL));
}

TEST(null_handles_are_refused_or_accepted_as_promised)
{
    JOB(1, null_handles);
}

static void own_error(struct rank *self)
{
    CHECK_EQUAL(strlen(covey_last_error()), 0);
    covey_status status = TRY(self->comm, DO_BROADCAST, .root = 4711 + self->rank);
    job_meet(self);
    CHECK_STATUS(status, COVEY_ERR_ARGUMENT, self->rank ? "4712" : "4711");
}

TEST(the_last_error_belongs_to_its_thread)
{
    JOB(2, own_error, .threads = ALL_THREADS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_fault_in_every_call),
        cmocka_unit_test(an_op_must_fit_its_type),
        cmocka_unit_test(in_place_means_this_ranks_own_block),
        cmocka_unit_test(buffers_may_touch_interleave_and_be_read_twice),
        cmocka_unit_test(null_handles_are_refused_or_accepted_as_promised),
        cmocka_unit_test(the_last_error_belongs_to_its_thread),
    };
    return JOB_MAIN(tests, argc, argv);
}
