#include "support/trial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/dice.h"
#include "support/ledger.h"

#define CANARY 0xa5
#define CANARY_BYTES 128

static void *host_allocate(size_t bytes)
{
    void *memory = aligned_alloc(64, (bytes + 63) / 64 * 64);
    CHECK(memory);
    return memory;
}

static void host_copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

const struct place host_place = {.allocate = host_allocate, .release = free, .copy = host_copy};

static _Thread_local struct place thread_place;

void trial_use(const struct place *place)
{
    thread_place = *place;
}

static void note(const struct trial *trial, const char *doing)
{
    char text[NOTE_MAX];
    recipe_describe(&trial->recipe, text, sizeof text);
    check_note("%s %s, on %d ranks", doing, text, trial->size);
}

static size_t width(const struct trial *trial)
{
    return reference_size(trial->recipe.dtype);
}

static bool has_trait(const struct trial *trial, unsigned trait)
{
    return verbs[trial->recipe.verb].traits & trait;
}

static bool is_in_place(const struct trial *trial)
{
    return trial->send.memory && trial->send.memory == trial->recv.memory;
}

/* ---- Laying out ---- */

/* Returns the buffer's length in elements. */
static size_t place_blocks(const struct trial *trial, struct buffer *buffer)
{
    const struct recipe *recipe = &trial->recipe;
    enum blocks blocks = has_trait(trial, UNEVEN) && buffer->blocks > 1 ? recipe->blocks : PACKED;
    bool apart = buffer == &trial->recv && !recipe->in_place;
    uint64_t dice = dice_mix(recipe->seed, (uint64_t)trial->rank * 2 + apart);
    int order[JOB_MAX_RANKS];
    dice_shuffle(&dice, order, buffer->blocks);
    size_t end = 0;
    for (int i = 0; i < buffer->blocks; i++) {
        int block = blocks == SHUFFLED ? order[i] : i;
        if (blocks == GAPPED || blocks == SHUFFLED)
            end += (size_t)dice_roll(&dice, 20);
        buffer->offsets[block] = end;
        end += buffer->counts[block];
    }
    return end;
}

static void lay_out(struct trial *trial, struct buffer *buffer, enum shape shape, unsigned trait)
{
    const struct recipe *recipe = &trial->recipe;
    bool sending = buffer == &trial->send;
    if (shape == NO_BLOCK || (has_trait(trial, trait) && trial->rank != recipe->root))
        return;
    buffer->blocks = shape == BLOCK_PER_RANK ? trial->size : 1;
    buffer->counts = check_alloc(2 * (size_t)buffer->blocks * sizeof(size_t));
    buffer->offsets = buffer->counts + buffer->blocks;
    for (int i = 0; i < buffer->blocks; i++)
        buffer->counts[i] =
            sending ? recipe_count(recipe, trial->rank, i) : recipe_count(recipe, i, trial->rank);
    /* Where there is an offset, the two buffers get different ones. */
    buffer->start = CANARY_BYTES + (size_t)recipe->offset * (sending ? 1 : 3) * width(trial);
    buffer->bytes = buffer->start + place_blocks(trial, buffer) * width(trial) + CANARY_BYTES;
}

static size_t block_start(const struct trial *trial, const struct buffer *buffer, int block)
{
    return buffer->start + buffer->offsets[block] * width(trial);
}

static void allocate_in_place(struct trial *trial)
{
    const struct verb_facts *verb = &verbs[trial->recipe.verb];
    struct buffer *outer = verb->send > verb->recv ? &trial->send : &trial->recv;
    struct buffer *inner = verb->send > verb->recv ? &trial->recv : &trial->send;
    inner->memory = outer->memory = trial->place.allocate(outer->bytes);
    inner->bytes = outer->bytes;
    inner->start = verb->send == verb->recv ? outer->start : block_start(trial, outer, trial->rank);
}

static void allocate(struct trial *trial)
{
    if (trial->recipe.in_place && trial->send.blocks && trial->recv.blocks) {
        allocate_in_place(trial);
        return;
    }
    if (trial->send.blocks)
        trial->send.memory = trial->place.allocate(trial->send.bytes);
    if (trial->recv.blocks)
        trial->recv.memory = trial->place.allocate(trial->recv.bytes);
}

/* ---- Images: what an allocation should hold, on the host ---- */

static char *image_before(const struct trial *trial, const struct buffer *buffer)
{
    char *image = memset(host_allocate(buffer->bytes), CANARY, buffer->bytes);
    for (int to = 0; buffer->memory == trial->send.memory && to < trial->send.blocks; to++)
        recipe_block(&trial->recipe, trial->round, trial->rank, to,
                     image + block_start(trial, &trial->send, to));
    return image;
}

static char *image_now(const struct trial *trial, const struct buffer *buffer)
{
    char *image = host_allocate(buffer->bytes);
    trial->place.copy(image, buffer->memory, buffer->bytes);
    return image;
}

static void draw_output(const struct trial *trial, char *image)
{
    bool per_rank = verbs[trial->recipe.verb].recv == BLOCK_PER_RANK;
    for (int block = 0; block < trial->recv.blocks; block++) {
        char *out = image + block_start(trial, &trial->recv, block);
        int from = per_rank ? block : trial->source;
        if (has_trait(trial, REDUCES))
            recipe_reduction(&trial->recipe, trial->round, trial->size, trial->rank, out);
        else
            recipe_block(&trial->recipe, trial->round, from, trial->rank, out);
    }
}

static void fill(const struct trial *trial, const struct buffer *buffer)
{
    if (!buffer->memory)
        return;
    char *image = image_before(trial, buffer);
    trial->place.copy(buffer->memory, image, buffer->bytes);
    free(image);
}

static void fill_both(const struct trial *trial)
{
    fill(trial, &trial->send);
    if (!is_in_place(trial))
        fill(trial, &trial->recv);
}

/* ---- Checking ---- */

static bool is_reduced(const struct trial *trial, const struct buffer *buffer, size_t byte)
{
    return has_trait(trial, REDUCES) && buffer == &trial->recv && byte >= buffer->start &&
           byte < buffer->start + buffer->counts[0] * width(trial);
}

static void compare(const struct trial *trial, const struct buffer *buffer, const char *got,
                    const char *due)
{
    size_t step = width(trial);
    if (memcmp(got, due, buffer->bytes) == 0)
        return;
    for (size_t byte = 0; byte < buffer->bytes; byte += step) {
        uint64_t a = 0, b = 0;
        memcpy(&a, got + byte, step);
        memcpy(&b, due + byte, step);
        if (a != b &&
            !(is_reduced(trial, buffer, byte) && reference_same(trial->recipe.dtype, a, b)))
            FAIL("in run %d, element %td of the %s is %#" PRIx64 ", not %#" PRIx64, trial->round,
                 ((ptrdiff_t)byte - (ptrdiff_t)buffer->start) / (ptrdiff_t)step,
                 buffer == &trial->send ? "input" : "output", a, b);
    }
}

static void excuse(const struct trial *trial, const struct buffer *buffer, const char *got,
                   char *due)
{
    for (int block = 0; block < buffer->blocks; block++) {
        size_t start = block_start(trial, buffer, block);
        memcpy(due + start, got + start, buffer->counts[block] * width(trial));
    }
}

static bool may_reorder(const struct trial *trial)
{
    return has_trait(trial, REDUCES) && trial->recv.blocks && !job_is_canonical() &&
           reference_rounds(trial->recipe.dtype, trial->recipe.op);
}

/* For a result that need not be canonical: it is right, and others got the same. */
static void compare_reordered(const struct trial *trial, const char *got, char *due)
{
    const struct recipe *recipe = &trial->recipe;
    size_t start = trial->recv.start;
    uint64_t digest =
        recipe_reorder(recipe, trial->round, trial->size, trial->rank, got + start, due + start);
    compare(trial, &trial->recv, got, due);
    uint64_t call = dice_mix(trial->job, recipe_fingerprint(recipe, trial->round, trial->rank));
    if (trial->job && !ledger_agrees(call, digest))
        FAIL("in run %d, another rank or an earlier call got other bits", trial->round);
}

enum expectation { UNTOUCHED, UNDEFINED, FINISHED };

static void check_buffer(const struct trial *trial, const struct buffer *buffer,
                         enum expectation expectation)
{
    if (!buffer->memory)
        return;
    char *got = image_now(trial, buffer), *due = image_before(trial, buffer);
    if (expectation == FINISHED)
        draw_output(trial, due);
    if (expectation == UNDEFINED)
        excuse(trial, &trial->recv, got, due);
    if (expectation == UNDEFINED && is_in_place(trial))
        excuse(trial, &trial->send, got, due);
    if (expectation == FINISHED && may_reorder(trial))
        compare_reordered(trial, got, due);
    else
        compare(trial, buffer, got, due);
    free(got);
    free(due);
}

static void check_both(const struct trial *trial, enum expectation output)
{
    note(trial, "checking");
    if (!is_in_place(trial))
        check_buffer(trial, &trial->send, UNTOUCHED);
    check_buffer(trial, &trial->recv, output);
}

void trial_check(const struct trial *trial)
{
    check_both(trial, FINISHED);
}

void trial_check_bounds(const struct trial *trial)
{
    check_both(trial, UNDEFINED);
}

void trial_check_untouched(const struct trial *trial)
{
    check_both(trial, UNTOUCHED);
}

/* ---- Running ---- */

static struct side side_of(const struct trial *trial, const struct buffer *buffer)
{
    enum blocks blocks = trial->recipe.blocks;
    return (struct side){buffer->memory ? buffer->memory + buffer->start : NULL, buffer->counts,
                         blocks == GAPPED || blocks == SHUFFLED ? buffer->offsets : NULL};
}

static void set_scale(struct trial *trial)
{
    struct factor factor = recipe_scale(&trial->recipe, trial->rank);
    memset(&trial->scale, 0xa5, sizeof trial->scale);
    memcpy(&trial->scale, &factor.bits, reference_size(factor.dtype));
    trial->arguments.opts.scale = &trial->scale;
    trial->arguments.opts.flags = factor.is_element ? COVEY_SCALE_IS_ELEMENT : 0;
}

static void set_arguments(struct trial *trial, covey_comm *comm)
{
    const struct recipe *recipe = &trial->recipe;
    trial->arguments = (struct arguments){
        .comm = comm,
        .send = side_of(trial, &trial->send),
        .recv = side_of(trial, &trial->recv),
        .count = recipe_count(recipe, trial->rank, trial->rank),
        .dtype = recipe->dtype,
        .op = recipe->op,
        .root = recipe->root,
        .peer = recipe->peer,
        .tag = recipe->tag,
        .opts =
            *COVEY_OPTS(.request = recipe->manner == BLOCKING ? NULL : &trial->request,
                        .stream = trial->place.stream, .timeout_ms = recipe->timeout_ms,
                        .persistent = recipe->manner == PERSISTENT, .window = trial->place.window),
    };
    if (has_trait(trial, REDUCES) && recipe->op == COVEY_PREMUL_SUM)
        set_scale(trial);
}

void trial_open(struct trial *trial, covey_comm *comm, const struct recipe *recipe)
{
    *trial = (struct trial){.recipe = *recipe,
                            .place = thread_place.allocate ? thread_place : host_place,
                            .rank = covey_rank(comm),
                            .size = covey_size(comm),
                            .job = job_fingerprint(comm),
                            .source = recipe->verb == DO_RECV ? recipe->peer : recipe->root};
    if (!recipe->dtype)
        trial->recipe.dtype = COVEY_FLOAT32;
    if (recipe->verb == DO_RECV_ANY)
        trial->source = -1;
    lay_out(trial, &trial->send, verbs[recipe->verb].send, ROOT_SENDS);
    lay_out(trial, &trial->recv, verbs[recipe->verb].recv, ROOT_RECEIVES);
    allocate(trial);
    fill_both(trial);
    set_arguments(trial, comm);
}

covey_status trial_issue(struct trial *trial)
{
    note(trial, "issuing");
    if (trial->recipe.manner != PERSISTENT)
        return trial_call(trial);
    covey_status status = trial->request ? COVEY_OK : trial_call(trial);
    return status == COVEY_OK ? covey_start(trial->request) : status;
}

covey_status trial_finish(struct trial *trial)
{
    note(trial, "awaiting");
    covey_status status = trial->request ? covey_wait(trial->request) : COVEY_OK;
    if (trial->recipe.manner != PERSISTENT)
        trial->request = NULL;
    if (!trial->place.stream)
        return status;
    trial->place.drain(trial->place.stream);
    return trial->recipe.manner == BLOCKING ? covey_comm_status(trial->arguments.comm) : status;
}

covey_status trial_attempt(struct trial *trial)
{
    covey_status status = trial_issue(trial);
    return status == COVEY_OK ? trial_finish(trial) : status;
}

void trial_refill(struct trial *trial)
{
    trial->round++;
    fill_both(trial);
}

void trial_close(struct trial *trial)
{
    CHECK_OK(covey_request_free(trial->request));
    if (trial->send.memory && !is_in_place(trial))
        trial->place.release(trial->send.memory);
    if (trial->recv.memory)
        trial->place.release(trial->recv.memory);
    free(trial->send.counts);
    free(trial->recv.counts);
}

void trial_begin(struct trial *trial, covey_comm *comm, const struct recipe *recipe)
{
    trial_open(trial, comm, recipe);
    CHECK_OK(trial_issue(trial));
}

void trial_conclude(struct trial *trial)
{
    CHECK_OK(trial_finish(trial));
    trial_check(trial);
    trial_close(trial);
}

void trial_run(covey_comm *comm, const struct recipe *recipe)
{
    struct trial trial;
    trial_begin(&trial, comm, recipe);
    if (recipe->manner == PERSISTENT) {
        CHECK_OK(trial_finish(&trial));
        trial_check(&trial);
        trial_refill(&trial);
        CHECK_OK(trial_issue(&trial));
    }
    trial_conclude(&trial);
}

covey_status trial_try(covey_comm *comm, const struct recipe *recipe)
{
    struct trial trial;
    trial_open(&trial, comm, recipe);
    covey_status status = trial_attempt(&trial);
    check_both(&trial, status == COVEY_OK ? FINISHED : UNDEFINED);
    trial_close(&trial);
    return status;
}
