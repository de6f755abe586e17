#include "support/narrow_suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/dice.h"

enum { CANARY = 0xa5, MARGIN = 64 };

static size_t width_of(const struct narrow_call *call)
{
    return call->dtype == COVEY_FLOAT32 ? 4 : 2;
}

/* With an odd count, the buffers are aligned to no more than an element. */
struct narrow_rig narrow_open(covey_comm *comm, const struct place *place, struct narrow_call call)
{
    int rank = covey_rank(comm), size = covey_size(comm);
    size_t width = width_of(&call), start = MARGIN + call.count % 2 * width;
    size_t sent = narrow_input_count(&call, size) * width,
           got = narrow_output_count(&call, size) * width;
    size_t own = (size_t)rank * call.count * width, bytes = start + sent + got + 2 * (size_t)MARGIN;
    return (struct narrow_rig){
        .comm = comm,
        .place = place,
        .call = call,
        .memory = place->allocate(bytes),
        .bytes = bytes,
        .send = start + (call.in_place && got > sent ? own : 0),
        .recv = start + (!call.in_place ? sent + MARGIN
                         : sent > got   ? own
                                        : 0),
        .factor = narrow_factor(rank),
        .opts = *COVEY_OPTS(.wire = call.wire, .seed = call.seed, .stream = place->stream),
    };
}

/* All of the memory, as it is before the call. */
static char *first_image(const struct narrow_rig *rig)
{
    int size = covey_size(rig->comm);
    size_t width = width_of(&rig->call);
    char *image = memset(check_alloc(rig->bytes), CANARY, rig->bytes);
    float *input = narrow_input(&rig->call, covey_rank(rig->comm), size);
    for (size_t i = 0; i < narrow_input_count(&rig->call, size); i++)
        memcpy(image + rig->send + i * width, (char *)&input[i + 1] - width, width);
    free(input);
    return image;
}

void narrow_fill(const struct narrow_rig *rig)
{
    char *image = first_image(rig);
    rig->place->copy(rig->memory, image, rig->bytes);
    free(image);
}

covey_status narrow_issue(struct narrow_rig *rig)
{
    const struct narrow_call *c = &rig->call;
    char *send = rig->memory + rig->send, *recv = rig->memory + rig->recv;
    rig->opts.scale = c->op == COVEY_PREMUL_SUM ? &rig->factor : NULL;
    check_note("verb %d, %zu of type %d on wire %d, op %d%s", c->verb, c->count, c->dtype, c->wire,
               c->op, c->in_place ? ", in place" : "");
    switch (c->verb) {
    case NARROW_ALLREDUCE:
        return covey_allreduce(rig->comm, send, recv, c->count, c->dtype, c->op, &rig->opts);
    case NARROW_REDUCE_SCATTER:
        return covey_reduce_scatter(rig->comm, send, recv, c->count, c->dtype, c->op, &rig->opts);
    case NARROW_ALLGATHER:
        return covey_allgather(rig->comm, send, recv, c->count, c->dtype, &rig->opts);
    default:
        return covey_alltoall(rig->comm, send, recv, c->count, c->dtype, &rig->opts);
    }
}

static float *narrow_fetch(const struct narrow_rig *rig)
{
    size_t count = narrow_output_count(&rig->call, covey_size(rig->comm)),
           width = width_of(&rig->call);
    char *before = first_image(rig), *after = check_alloc(rig->bytes);
    float *output = check_alloc((count + 1) * sizeof *output);
    if (rig->place->stream)
        rig->place->drain(rig->place->stream);
    CHECK_OK(covey_comm_status(rig->comm));
    rig->place->copy(after, rig->memory, rig->bytes);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)&output[i + 1] - width, after + rig->recv + i * width, width);
    memcpy(before + rig->recv, after + rig->recv, count * width);
    CHECK(memcmp(before, after, rig->bytes) == 0);
    free(before);
    free(after);
    return output;
}

void narrow_check(const struct narrow_rig *rig)
{
    int size = covey_size(rig->comm);
    float *got = narrow_fetch(rig),
          *wanted = narrow_expected(&rig->call, covey_rank(rig->comm), size);
    for (size_t i = 0; i < narrow_output_count(&rig->call, size); i++)
        if (isnan(wanted[i]) ? !isnan(got[i])
                             : got[i] != wanted[i] || !signbit(got[i]) != !signbit(wanted[i]))
            FAIL("element %zu is %a, and not %a", i, got[i], wanted[i]);
    free(got);
    free(wanted);
}

void narrow_close(struct narrow_rig *rig)
{
    rig->place->release(rig->memory);
}

struct narrow_call narrow_case(int number, size_t count)
{
    static const covey_dtype pairs[][2] = {
        {COVEY_FLOAT32, COVEY_BFLOAT16},     {COVEY_FLOAT32, COVEY_FLOAT16},
        {COVEY_FLOAT32, COVEY_FLOAT8_E4M3},  {COVEY_FLOAT32, COVEY_FLOAT8_E5M2},
        {COVEY_BFLOAT16, COVEY_FLOAT8_E4M3}, {COVEY_BFLOAT16, COVEY_FLOAT8_E5M2}};
    static const covey_op ops[] = {COVEY_SUM, COVEY_AVG, COVEY_PREMUL_SUM};
    enum narrow_verb verb = number % NARROW_VERBS;
    size_t pair = (size_t)number / NARROW_VERBS;
    return (struct narrow_call){.verb = verb,
                                .dtype = pairs[pair][0],
                                .wire = pairs[pair][1],
                                .op = verb < NARROW_ALLGATHER ? ops[(pair + count) % 3] : COVEY_SUM,
                                .count = count,
                                .seed = dice_mix(count, (uint64_t)number),
                                .in_place = (pair + count / 2) % 2};
}

uint64_t narrow_digest(covey_comm *comm, const struct place *place, struct narrow_call call)
{
    uint64_t digest = 0;
    struct narrow_rig rig = narrow_open(comm, place, call);
    narrow_fill(&rig);
    CHECK_OK(narrow_issue(&rig));
    float *output = narrow_fetch(&rig);
    for (size_t i = 0; i < narrow_output_count(&call, covey_size(comm)); i++) {
        uint32_t bits = UINT32_MAX;
        if (!isnan(output[i]))
            memcpy(&bits, &output[i], sizeof bits);
        digest = dice_mix(digest, bits);
    }
    free(output);
    narrow_close(&rig);
    return digest;
}

void narrow_try(covey_comm *comm, const struct place *place, struct narrow_call call)
{
    struct narrow_rig rig = narrow_open(comm, place, call);
    narrow_fill(&rig);
    CHECK_OK(narrow_issue(&rig));
    narrow_check(&rig);
    narrow_close(&rig);
}

void narrow_sweep(covey_comm *comm, const struct place *place, size_t count)
{
    for (int number = 0; number < NARROW_CASES; number++)
        narrow_try(comm, place, narrow_case(number, count));
}
