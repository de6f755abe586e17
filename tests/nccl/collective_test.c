/* Collectives and reductions on host memory. */
#include <math.h>
#include <string.h>

#include "nccl/calls.h"
#include "support/reference.h"

#define FEW 37

static void run_types_and_ops(struct rank *self)
{
    for (enum collective which = 0; which < COLLECTIVES; which++)
        for (int type = 0; type < ncclNumTypes; type++)
            for (int op = 0; op < (which < ALL_GATHER ? ncclNumOps : 1); op++)
                if (self->size != 3 || op != ncclAvg || !is_float(type)) /* thirds round */
                    call_check(world, CALL(which, type, op, (type + op) % self->size, FEW));
}

TEST(every_collective_type_and_op_is_exact)
{
    HOST_JOB(1, run_types_and_ops);
    HOST_JOB(3, run_types_and_ops);
    HOST_JOB(4, run_types_and_ops, .threads = ALL_THREADS);
}

static void run_forms(struct rank *self)
{
    for (enum collective which = 0; which < COLLECTIVES; which++) {
        for (int root = 0; root < self->size; root++)
            for (int form = 0; form < 4; form++)
                call_check(world, CALL(which, ncclInt32, ncclSum, root, FEW,
                                       .in_place = form & 1 && which != ALL_TO_ALL,
                                       .null_off_root = form & 2));
        call_check(world, CALL(which, ncclInt64, ncclMax, .count = SCALED(70001, 9001)));
    }
}

TEST(buffers_may_be_in_place_large_or_null_off_the_root)
{
    HOST_JOB(1, run_forms);
    HOST_JOB(3, run_forms);
}

static void run_old_broadcast(struct rank *self)
{
    int32_t numbers[] = {self->rank, 10 * self->rank, self->rank};
    CHECK_SUCCESS(ncclBcast(numbers, 2, ncclInt32, 1, world, NULL));
    CHECK(numbers[0] == 1 && numbers[1] == 10 && numbers[2] == self->rank);
    /* What it points at is no stream. */
    CHECK_SUCCESS(ncclBcast(&numbers[2], 1, ncclInt32, 0, world, numbers));
    CHECK_EQUAL(numbers[2], 0);
}

TEST(bcast_has_one_buffer_and_the_stream_is_ignored)
{
    HOST_JOB(2, run_old_broadcast);
}

/* ---- Config forms ---- */

static void run_configs(UNUSED struct rank *self)
{
    struct {
        void *next;
        int vendor, option;
        void *value;
    } foreign = {NULL, 0xabcdef, 1, NULL};
    ncclCollConfig_t plain = make_call_config(), hinted = plain, empty = plain, old = plain;
    hinted.ext = &foreign;
    hinted.maxCTAs = 4;
    hinted.algSelection = "ring";
    hinted.forceAlgSelection = 0;
    empty.algSelection = "";
    old.header.version = 23102;
    old.header.size = offsetof(ncclCollConfig_t, launchCompletionEvent);
    const void *configs[] = {NULL, against_guard(&plain, sizeof plain), &hinted, &empty,
                             against_guard(&old, old.header.size)};
    for (enum collective which = 0; which < COLLECTIVES; which++)
        for (size_t i = 0; i < COUNT_OF(configs); i++)
            call_check(world, CALL(which, ncclInt32, ncclMin, 1, FEW, .configured = true,
                                   .config = configs[i]));
}

TEST(config_forms_do_what_plain_ones_do)
{
    HOST_JOB(2, run_configs);
}

/* ---- Refused and empty calls, which one rank makes alone ---- */

static void check_refused(const struct call *call)
{
    int32_t send[4] = {1, 2, 3, 4}, recv[4] = {0};
    check_note("collective %d of %zu, type %d, op %d, root %d", call->collective, call->count,
               call->type, call->op, call->root);
    CHECK_RESULT(call_issue(world, call, send, recv), ncclInvalidArgument);
    CHECK(*ncclGetLastError(world) && !recv[0]);
}

static void refuse_arguments(enum collective which, size_t count)
{
    ncclCollConfig_t alien = make_call_config(), forced = alien;
    alien.header.magic++;
    forced.algSelection = "ring";
    check_refused(CALL(which, ncclNumTypes, .count = count));
    check_refused(CALL(which, -1, .count = count));
    check_refused(CALL(which, .count = count, .config = &alien));
    check_refused(CALL(which, .count = count, .config = &forced));
    if (which < ALL_GATHER) {
        check_refused(CALL(which, .op = ncclNumOps, .count = count));
        check_refused(CALL(which, .op = -1, .count = count));
    }
    if (which == REDUCE || which >= BROADCAST) {
        check_refused(CALL(which, .root = 2, .count = count));
        check_refused(CALL(which, .root = -1, .count = count));
    }
    CHECK_RESULT(call_issue(NULL, CALL(which, .count = count), NULL, NULL), ncclInvalidArgument);
}

static void run_refusals(struct rank *self)
{
    for (enum collective which = 0; self->rank == 0 && which < COLLECTIVES; which++) {
        refuse_arguments(which, 0);
        refuse_arguments(which, 1);
    }
    job_meet(self);
    CHECK_SUCCESS(state_of(world));
    check_members(self, world, FIRST(2));
}

TEST(a_bad_argument_affects_only_its_call)
{
    HOST_JOB(2, run_refusals);
}

static void run_empty(struct rank *self)
{
    for (enum collective which = 0; self->rank == 0 && which < COLLECTIVES; which++) {
        call_check(world, CALL(which, ncclFloat32));
        CHECK_SUCCESS(call_issue(world, CALL(which, ncclFloat32, .root = 1), NULL, NULL));
    }
    job_meet(self);
    check_members(self, world, FIRST(2));
}

TEST(an_empty_collective_does_not_synchronise)
{
    HOST_JOB(2, run_empty);
}

/* ---- Averages ---- */

static void run_integer_average(struct rank *self)
{
    static const int8_t inputs[3][3] = {{100, -3, 1}, {100, -3, 2}, {100, -2, 2}};
    int8_t got[3];
    CHECK_SUCCESS(ncclAllReduce(inputs[self->rank], got, 3, ncclInt8, ncclAvg, world, NULL));
    CHECK_EQUAL(got[0], (300 - 256) / 3);
    CHECK_EQUAL(got[1], -2);
    CHECK_EQUAL(got[2], 1);
}

TEST(an_integer_average_wraps_and_truncates_toward_zero)
{
    HOST_JOB(3, run_integer_average);
}

static uint64_t average(int type, double value)
{
    uint64_t bits = reference_encode(dtype_of(type), value), all[JOB_MAX_RANKS];
    int size;
    check_note("the average of %g in %s", value, reference_dtype_name(dtype_of(type)));
    CHECK_SUCCESS(ncclAllReduce(&bits, &bits, 1, type, ncclAvg, world, NULL));
    CHECK_SUCCESS(ncclAllGather(&bits, all, 1, ncclUint64, world, NULL));
    CHECK_SUCCESS(ncclCommCount(world, &size));
    for (int rank = 0; rank < size; rank++)
        CHECK_EQUAL(all[rank], bits);
    return bits;
}

static void run_thirds(struct rank *self)
{
    for (int type = ncclFloat16; type < ncclNumTypes; type++) {
        covey_dtype dtype = dtype_of(type);
        double third = reference_decode(dtype, reference_encode(dtype, 1.0 / 3));
        uint64_t wanted = reference_encode(dtype, (1 + 2 + 4) * third);
        uint64_t got = average(type, 1 << self->rank);
        CHECK(got + 2 >= wanted && got <= wanted + 2);
    }
    /* With a third that was rounded to bfloat16, this would be 256. */
    CHECK_EQUAL(average(ncclBfloat16, 255), reference_encode(COVEY_BFLOAT16, 255));
}

TEST(a_float_average_is_within_two_ulp_and_the_same_on_all_ranks)
{
    HOST_JOB(3, run_thirds);
}

static void run_huge_average(UNUSED struct rank *self)
{
    static const int top_exponents[ncclNumTypes] = {
        [ncclFloat16] = 15,   [ncclFloat32] = 127,  [ncclFloat64] = 1023,
        [ncclBfloat16] = 127, [ncclFloat8e4m3] = 8, [ncclFloat8e5m2] = 15};
    for (int type = ncclFloat16; type < ncclNumTypes; type++) {
        double huge = ldexp(1, top_exponents[type]);
        CHECK_EQUAL(average(type, huge), reference_encode(dtype_of(type), huge));
    }
}

TEST(a_float_average_scales_first_and_so_does_not_overflow)
{
    HOST_JOB(2, run_huge_average);
}

/* ---- PreMulSum ---- */

static int make_op(const void *scalar, int type, int residence, ncclComm_t comm)
{
    int op = -1;
    CHECK_SUCCESS(ncclRedOpCreatePreMulSum(&op, scalar, type, residence, comm));
    CHECK(op >= ncclNumOps);
    return op;
}

/* Each scalar is right only at the time when it is to be read. */
static void run_scalars(struct rank *self)
{
    for (int type = 0; type < ncclNumTypes; type++) {
        size_t bytes = reference_size(dtype_of(type));
        uint64_t right = call_scalar(type, self->rank), wrong = 0;
        void *scalar = against_guard(&right, bytes);
        int host = make_op(scalar, type, ncclScalarHostImmediate, world);
        memcpy(scalar, &wrong, bytes);
        int device = make_op(scalar, type, ncclScalarDevice, world);
        for (enum collective which = 0; which < ALL_GATHER; which++)
            call_check(world, CALL(which, type, host, .count = FEW));
        memcpy(scalar, &right, bytes);
        for (enum collective which = 0; which < ALL_GATHER; which++)
            call_check(world, CALL(which, type, device, .count = FEW, .in_place = true));
        CHECK_SUCCESS(ncclRedOpDestroy(host, world));
        CHECK_SUCCESS(ncclRedOpDestroy(device, world));
    }
}

TEST(each_rank_scales_by_its_own_scalar)
{
    HOST_JOB(1, run_scalars);
    HOST_JOB(3, run_scalars);
}

/* Each op is free to take the place of the last. */
static void run_brief_ops(struct rank *self)
{
    float numbers[] = {1, 1, 1};
    CHECK_SUCCESS(ncclGroupStart());
    for (int i = 0; i < 3; i++) {
        float scalar = (float)(10 * i + self->rank);
        int op = make_op(&scalar, ncclFloat32, ncclScalarHostImmediate, world);
        CHECK_SUCCESS(ncclAllReduce(&numbers[i], &numbers[i], 1, ncclFloat32, op, world, NULL));
        CHECK_SUCCESS(ncclRedOpDestroy(op, world));
    }
    CHECK_SUCCESS(ncclGroupEnd());
    CHECK(numbers[0] == 1 && numbers[1] == 21 && numbers[2] == 41);
}

TEST(an_op_may_be_destroyed_before_its_group_ends)
{
    HOST_JOB(2, run_brief_ops);
}

static void run_many_ops(UNUSED struct rank *self)
{
    int ops[100];
    for (int i = 0; i < 100; i++)
        ops[i] = make_op(&(float){(float)i}, ncclFloat32, ncclScalarHostImmediate, world);
    for (int i = 0; i < 100; i++) {
        float number = 2;
        CHECK_SUCCESS(ncclAllReduce(&number, &number, 1, ncclFloat32, ops[i], world, NULL));
        CHECK_EQUAL(number, 2 * i);
    }
}

TEST(many_ops_live_together_and_go_with_their_communicator)
{
    HOST_JOB(1, run_many_ops);
}

static void run_misused_ops(struct rank *self)
{
    float scalar = 2;
    ncclComm_t other = join(self, 1);
    int op = make_op(&scalar, ncclFloat32, ncclScalarHostImmediate, world), unmade;
    int foreign = make_op(&scalar, ncclFloat32, ncclScalarHostImmediate, other);
    check_refused(CALL(ALL_REDUCE, ncclInt32, op, .count = 1));
    check_refused(CALL(ALL_REDUCE, ncclFloat32, foreign, .count = 1));
    CHECK_RESULT(ncclRedOpDestroy(foreign, world), ncclInvalidArgument);
    CHECK_RESULT(ncclRedOpDestroy(ncclSum, world), ncclInvalidArgument);
    CHECK_SUCCESS(ncclRedOpDestroy(op, world));
    CHECK_RESULT(ncclRedOpDestroy(op, world), ncclInvalidArgument);
    check_refused(CALL(ALL_REDUCE, ncclFloat32, op, .count = 1));
    CHECK_RESULT(ncclRedOpCreatePreMulSum(&unmade, &scalar, ncclNumTypes, ncclScalarDevice, world),
                 ncclInvalidArgument);
    CHECK_SUCCESS(ncclCommDestroy(other));
}

TEST(an_op_belongs_to_one_type_and_one_communicator)
{
    HOST_JOB(1, run_misused_ops);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_collective_type_and_op_is_exact),
        cmocka_unit_test(buffers_may_be_in_place_large_or_null_off_the_root),
        cmocka_unit_test(bcast_has_one_buffer_and_the_stream_is_ignored),
        cmocka_unit_test(config_forms_do_what_plain_ones_do),
        cmocka_unit_test(a_bad_argument_affects_only_its_call),
        cmocka_unit_test(an_empty_collective_does_not_synchronise),
        cmocka_unit_test(an_integer_average_wraps_and_truncates_toward_zero),
        cmocka_unit_test(a_float_average_is_within_two_ulp_and_the_same_on_all_ranks),
        cmocka_unit_test(a_float_average_scales_first_and_so_does_not_overflow),
        cmocka_unit_test(each_rank_scales_by_its_own_scalar),
        cmocka_unit_test(an_op_may_be_destroyed_before_its_group_ends),
        cmocka_unit_test(many_ops_live_together_and_go_with_their_communicator),
        cmocka_unit_test(an_op_belongs_to_one_type_and_one_communicator),
    };
    return JOB_MAIN(tests, argc, argv);
}
