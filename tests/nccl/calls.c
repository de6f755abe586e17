#include "nccl/calls.h"

#include <stdlib.h>
#include <string.h>

#include "support/dice.h"
#include "support/reference.h"

#define UNTOUCHED 0xa5

covey_dtype dtype_of(int type)
{
    static const covey_dtype dtypes[ncclNumTypes] = {
        COVEY_INT8,    COVEY_UINT8,    COVEY_INT32,       COVEY_UINT32,
        COVEY_INT64,   COVEY_UINT64,   COVEY_FLOAT16,     COVEY_FLOAT32,
        COVEY_FLOAT64, COVEY_BFLOAT16, COVEY_FLOAT8_E4M3, COVEY_FLOAT8_E5M2};
    return dtypes[type];
}

bool is_float(int type)
{
    return type >= ncclFloat16;
}

static bool is_signed(int type)
{
    return type == ncclInt8 || type == ncclInt32 || type == ncclInt64;
}

static size_t size_of(int type)
{
    return reference_size(dtype_of(type));
}

/* ---- What NCCL promises ---- */

/* Wraps an integer to its type, and extends its sign. */
static uint64_t wrap(int type, uint64_t bits)
{
    int spare = 64 - 8 * (int)size_of(type);
    return is_signed(type) ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare;
}

static uint64_t input(int type, int rank, size_t index)
{
    static const double values[] = {-2, -1, 1, 2};
    uint64_t bits = dice_mix(dice_mix(1, index), (uint64_t)rank);
    return is_float(type) ? reference_encode(dtype_of(type), values[bits % 4]) : wrap(type, bits);
}

uint64_t call_scalar(int type, int rank)
{
    static const double floats[] = {0.5, 1, -0.5};
    static const uint64_t integers[] = {0x7123456789abcdef, 3, (uint64_t)-2};
    CHECK((size_t)rank < COUNT_OF(floats));
    return is_float(type) ? reference_encode(dtype_of(type), floats[rank]) : integers[rank];
}

static uint64_t reduce_floats(int type, int op, int size, size_t index)
{
    covey_dtype dtype = dtype_of(type);
    double result = 0;
    for (int rank = 0; rank < size; rank++) {
        double term = reference_decode(dtype, input(type, rank, index));
        if (op >= ncclAvg)
            term *= op == ncclAvg ? 1.0 / size : reference_decode(dtype, call_scalar(type, rank));
        if (rank == 0 || (op == ncclMax && term > result) || (op == ncclMin && term < result))
            result = term;
        else if (op != ncclMax && op != ncclMin)
            result = op == ncclProd ? result * term : result + term;
    }
    return reference_encode(dtype, result);
}

static uint64_t reduce_integers(int type, int op, int size, size_t index)
{
    uint64_t result = 0;
    for (int rank = 0; rank < size; rank++) {
        uint64_t term = input(type, rank, index) * (op > ncclAvg ? call_scalar(type, rank) : 1);
        bool less = is_signed(type) ? (int64_t)term < (int64_t)result : term < result;
        if (rank == 0 || (op == ncclMax && !less) || (op == ncclMin && less))
            result = term;
        else if (op != ncclMax && op != ncclMin)
            result = wrap(type, op == ncclProd ? result * term : result + term);
    }
    if (op != ncclAvg)
        return result;
    return is_signed(type) ? (uint64_t)((int64_t)result / size) : result / (uint64_t)size;
}

static uint64_t output(const struct call *call, int rank, int size, size_t block, size_t index)
{
    size_t own = (size_t)rank * call->count + index;
    switch (call->collective) {
    case ALL_GATHER:
    case GATHER:
        return input(call->type, (int)block, index);
    case ALL_TO_ALL:
        return input(call->type, (int)block, own);
    case BROADCAST:
        return input(call->type, call->root, index);
    case SCATTER:
        return input(call->type, call->root, own);
    default:
        return (is_float(call->type) ? reduce_floats : reduce_integers)(
            call->type, call->op, size, call->collective == REDUCE_SCATTER ? own : index);
    }
}

/* ---- Calls ---- */

ncclResult_t call_issue(ncclComm_t comm, const struct call *call, const void *send, void *recv)
{
#define ISSUE(name, ...)                                                                \
    (call->configured || call->config                                                   \
         ? name##Config(send, recv, call->count, __VA_ARGS__, comm, NULL, call->config) \
         : name(send, recv, call->count, __VA_ARGS__, comm, NULL))
    switch (call->collective) {
    case ALL_REDUCE:
        return ISSUE(ncclAllReduce, call->type, call->op);
    case REDUCE:
        return ISSUE(ncclReduce, call->type, call->op, call->root);
    case REDUCE_SCATTER:
        return ISSUE(ncclReduceScatter, call->type, call->op);
    case ALL_GATHER:
        return ISSUE(ncclAllGather, call->type);
    case ALL_TO_ALL:
        return ISSUE(ncclAlltoAll, call->type);
    case BROADCAST:
        return ISSUE(ncclBroadcast, call->type, call->root);
    case GATHER:
        return ISSUE(ncclGather, call->type, call->root);
    default:
        return ISSUE(ncclScatter, call->type, call->root);
    }
}

/* Where a rank's buffers lie in one stretch of memory. All of it counts elements. */
struct layout {
    size_t send, send_blocks, recv, recv_blocks, length;
    bool sends, receives;
};

static struct layout lay_out(const struct call *call, int rank, int size)
{
    enum collective which = call->collective;
    bool scatters = which == REDUCE_SCATTER || which == SCATTER || which == ALL_TO_ALL;
    bool gathers = which == ALL_GATHER || which == GATHER || which == ALL_TO_ALL;
    size_t own = (size_t)rank * call->count, room = (size_t)size * call->count + 1;
    return (struct layout){.send = 1 + (call->in_place && gathers ? own : 0),
                           .send_blocks = scatters ? (size_t)size : 1,
                           .recv = 1 + (!call->in_place ? room
                                        : scatters      ? own
                                                        : 0),
                           .recv_blocks = gathers ? (size_t)size : 1,
                           .length = 1 + 2 * room,
                           .sends = rank == call->root || (which != BROADCAST && which != SCATTER),
                           .receives = rank == call->root || (which != REDUCE && which != GATHER)};
}

static void store(int type, char *memory, size_t index, uint64_t bits)
{
    memcpy(memory + index * size_of(type), &bits, size_of(type));
}

static void compare(const char *got, const char *wanted, size_t length, size_t element)
{
    for (size_t i = 0; i < length; i++) {
        unsigned long long a = 0, b = 0;
        memcpy(&a, got + i * element, element);
        memcpy(&b, wanted + i * element, element);
        if (a != b)
            FAIL("element %zu of the buffers' memory is %#llx, not %#llx", i, a, b);
    }
}

void call_check(ncclComm_t comm, const struct call *call)
{
    int rank, size;
    CHECK_SUCCESS(ncclCommUserRank(comm, &rank));
    CHECK_SUCCESS(ncclCommCount(comm, &size));
    check_note("collective %d of %zu %s, op %d, root %d%s", call->collective, call->count,
               reference_dtype_name(dtype_of(call->type)), call->op, call->root,
               call->in_place ? ", in place" : "");
    struct layout at = lay_out(call, rank, size);
    size_t element = size_of(call->type), bytes = at.length * element;
    char *memory = memset(check_alloc(bytes), UNTOUCHED, bytes), *wanted = check_alloc(bytes);
    for (size_t i = 0; at.sends && i < at.send_blocks * call->count; i++)
        store(call->type, memory, at.send + i, input(call->type, rank, i));
    memcpy(wanted, memory, bytes);
    for (size_t block = 0; at.receives && block < at.recv_blocks; block++)
        for (size_t i = 0; i < call->count; i++)
            store(call->type, wanted, at.recv + block * call->count + i,
                  output(call, rank, size, block, i));

    const void *send = at.sends || !call->null_off_root ? memory + at.send * element : NULL;
    void *recv = at.receives || !call->null_off_root ? memory + at.recv * element : NULL;
    CHECK_SUCCESS(call_issue(comm, call, send, recv));
    compare(memory, wanted, at.length, element);
    free(wanted);
    free(memory);
}
