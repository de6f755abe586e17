#include "support/shaped_suite.h"

#include <stdlib.h>
#include <string.h>

#include "support/reference.h"

#define CANARY 0xa5

static void *own_part(covey_comm *comm, size_t bytes, covey_window **window)
{
    void *part = NULL;
    CHECK_OK(covey_window_alloc(comm, bytes, window));
    CHECK_OK(covey_window_pointer(*window, covey_rank(comm), &part));
    return part;
}

static void fill(const struct place *place, void *memory, int value, size_t bytes)
{
    void *pattern = memset(check_alloc(bytes + 1), value, bytes);
    place->copy(memory, pattern, bytes);
    free(pattern);
}

static uint8_t *fetch(const struct place *place, const void *memory, size_t bytes)
{
    uint8_t *copy = check_alloc(bytes + 1);
    place->copy(copy, memory, bytes);
    return copy;
}

/* The outcome of a call that may be on a stream. */
static covey_status settle(covey_comm *comm, const struct place *place, covey_status issued)
{
    if (issued != COVEY_OK || !place->stream)
        return issued;
    place->drain(place->stream);
    return covey_comm_status(comm);
}

static void meet(covey_comm *comm, const struct place *place, covey_window *window)
{
    CHECK_OK(
        settle(comm, place, covey_window_barrier(window, COVEY_OPTS(.stream = place->stream))));
}

/* ---- Boxes ---- */

static uint64_t expected(covey_dtype dtype, covey_op op, size_t element, int peer, int size)
{
    uint64_t terms[JOB_MAX_RANKS];
    if (peer != COVEY_ALL_RANKS)
        return reference_input(dtype, element, peer);
    for (int rank = 0; rank < size; rank++)
        terms[rank] = reference_input(dtype, element, rank);
    return reference_reduce(dtype, op, terms, NULL, size);
}

/* Puts the canary back in `got`, whose first byte stands for `base`. */
static void check_box(const covey_box *box, const uint8_t *base, uint8_t *got, covey_dtype dtype,
                      covey_op op, int size)
{
    size_t width = reference_size(dtype);
    for (size_t number = 0; number < box->planes * box->rows * box->count; number++) {
        size_t i = number % box->count, row = number / box->count % box->rows;
        size_t plane = number / box->count / box->rows;
        size_t from = box->offset + plane * box->plane_stride + row * box->row_stride;
        uint8_t *at = got + ((uint8_t *)box->recv - base) + plane * box->recv_plane_stride +
                      row * box->recv_row_stride + i * width;
        uint64_t bits = 0, wanted = expected(dtype, op, from / width + i, (int)box->peer, size);
        memcpy(&bits, at, width);
        if (!reference_same(dtype, bits, wanted))
            FAIL("plane %zu, row %zu, element %zu is %#llx, not %#llx", plane, row, i,
                 (unsigned long long)bits, (unsigned long long)wanted);
        memset(at, CANARY, width);
    }
}

struct store {
    covey_comm *comm;
    const struct place *place;
    covey_window *window;
    uint8_t *part, *out;
    size_t bytes; /* of either */
};

static struct store store_open(covey_comm *comm, const struct place *place, size_t bytes)
{
    struct store store = {comm, place, .out = place->allocate(bytes), .bytes = bytes};
    store.part = own_part(comm, bytes, &store.window);
    return store;
}

static void store_close(const struct store *store)
{
    CHECK_OK(covey_window_free(store->window));
    store->place->release(store->out);
}

static void stock(const struct store *store, covey_dtype dtype)
{
    size_t width = reference_size(dtype);
    uint8_t *elements = check_alloc(store->bytes);
    for (size_t i = 0; i < store->bytes / width; i++)
        memcpy(elements + i * width,
               &(uint64_t){reference_input(dtype, i, covey_rank(store->comm))}, width);
    store->place->copy(store->part, elements, store->bytes);
    free(elements);
    meet(store->comm, store->place, store->window);
}

static void get_and_check(const struct store *store, const covey_box *boxes, size_t n_boxes,
                          covey_dtype dtype, covey_op op)
{
    const struct place *place = store->place;
    check_note("%zu boxes of %s, %s", n_boxes, reference_dtype_name(dtype), reference_op_name(op));
    fill(place, store->out, CANARY, store->bytes);
    bool has_pointers = covey_comm_supports(store->comm, COVEY_PEER_POINTERS) == COVEY_OK;
    covey_status issued = covey_get_boxes(store->window, boxes, n_boxes, dtype, op,
                                          COVEY_OPTS(.stream = place->stream));
    if (has_pointers)
        CHECK_OK(settle(store->comm, place, issued));
    else
        CHECK_STATUS(issued, COVEY_ERR_UNSUPPORTED, "get_boxes: box ",
                     "use covey_put and covey_get");
    uint8_t *got = fetch(place, store->out, store->bytes);
    for (size_t i = 0; has_pointers && i < n_boxes; i++)
        check_box(&boxes[i], store->out, got, dtype, op, covey_size(store->comm));
    for (size_t i = 0; i < store->bytes; i++)
        CHECK_EQUAL(got[i], CANARY);
    free(got);
}

/* More boxes than one launch takes, with rows that are aligned to nothing but their elements. */
void shaped_boxes(covey_comm *comm, const struct place *place)
{
    enum { BOXES = 70, SPAN = 256 };
    struct store store = store_open(comm, place, (size_t)BOXES * SPAN * 8);
    int turn = 0;
    EACH_DTYPE (dtype) {
        size_t width = reference_size(dtype);
        covey_box boxes[BOXES];
        for (size_t i = 0; i < BOXES; i++)
            boxes[i] = (covey_box){.recv = store.out + (i * SPAN + i % 5) * width,
                                   .offset = i * 3 * width,
                                   .count = i % 38,
                                   .rows = 1 + i % 3,
                                   .planes = i == 7 ? 0 : 1 + i % 2,
                                   .row_stride = 48 * width,
                                   .plane_stride = 1000 * width,
                                   .recv_row_stride = (i % 2 ? 80 : 40) * width,
                                   .recv_plane_stride = 40 * width,
                                   .peer = (int)i % (covey_size(comm) + 1) - 1};
        stock(&store, dtype);
        EACH_OP (op)
            if (op != COVEY_PREMUL_SUM && reference_applies(op, dtype) &&
                (op == COVEY_SUM || turn++ % 3 == 0))
                get_and_check(&store, boxes, BOXES, dtype, op);
        meet(comm, place, store.window);
    }
    store_close(&store);
}

/* Taller than a grid's second dimension, and a row that is longer than a block's share. */
void shaped_tall_box(covey_comm *comm, const struct place *place)
{
    enum { ROWS = 66000, LONG = 70001 };
    struct store store = store_open(comm, place, (size_t)ROWS * 4 + (size_t)LONG * 2);
    covey_box boxes[] = {
        {store.out, 2, 2, ROWS, 1, .row_stride = 6, .recv_row_stride = 4, .peer = COVEY_ALL_RANKS},
        {store.out + (size_t)ROWS * 4, 0, LONG, 1, 1, .peer = covey_size(comm) - 1}};
    stock(&store, COVEY_BFLOAT16);
    get_and_check(&store, boxes, COUNT_OF(boxes), COVEY_BFLOAT16, COVEY_AVG);
    meet(comm, place, store.window);
    store_close(&store);
}

static void refuse_box(const struct store *store, covey_box box, const char *phrase)
{
    box.peer = box.peer ? box.peer : covey_rank(store->comm);
    CHECK_STATUS(covey_get_boxes(store->window, &box, 1, COVEY_FLOAT32, COVEY_SUM, NULL),
                 COVEY_ERR_ARGUMENT, "box 0", phrase);
}

static void refuse_rows(const struct store *s, size_t recv, size_t counts, size_t capacity,
                        size_t row_bytes, const char *phrase)
{
    CHECK_STATUS(covey_window_alltoallv(s->window, s->out + 512, (uint64_t *)(void *)s->out,
                                        s->part + recv, (uint64_t *)(void *)(s->part + counts),
                                        capacity, row_bytes, NULL),
                 COVEY_ERR_ARGUMENT, "window_alltoallv", phrase);
}

void shaped_refusals(covey_comm *comm, const struct place *place)
{
    struct store store = store_open(comm, place, 4096);
    void *out = store.out;
    refuse_box(&store, (covey_box){out, 4096, 1, 1, 1}, "within the window");
    refuse_box(&store, (covey_box){out, 0, 1, 3, 1, .row_stride = 2048}, "within the window");
    refuse_box(&store, (covey_box){out, 0, 1, 1, 5, .plane_stride = SIZE_MAX / 4 + 1}, "within");
    refuse_box(&store, (covey_box){out, 0, SIZE_MAX / 4 + 2, 1, 1}, "within the window");
    refuse_box(&store, (covey_box){out, 2, 1, 1, 1}, "multiples of 4");
    refuse_box(&store, (covey_box){out, 0, 2, SIZE_MAX, SIZE_MAX}, "rows overlap");
    refuse_box(&store, (covey_box){NULL, 0, 1, 1, 1}, "NULL");
    refuse_box(&store, (covey_box){out, 0, 1, 1, 1, .peer = INT64_C(1) << 32}, "the peer");
    CHECK_STATUS(covey_get_boxes(store.window, NULL, 1, COVEY_INT8, COVEY_SUM, NULL),
                 COVEY_ERR_ARGUMENT, "`boxes` is NULL");
    CHECK_STATUS(covey_get_boxes(store.window, out, 65537, COVEY_INT8, COVEY_SUM, NULL),
                 COVEY_ERR_ARGUMENT, "limit of 65536");
    CHECK_OK(covey_get_boxes(store.window, NULL, 0, COVEY_INT8, COVEY_SUM, NULL));
    refuse_rows(&store, 512, 0, 4096, 1, "`recv`, with 4096 rows");
    refuse_rows(&store, 512, 0, 2, SIZE_MAX / 2 + 1, "`recv`, with 2 rows");
    refuse_rows(&store, 512, 4096, 1, 1, "`recv_counts`");
    refuse_rows(&store, 0, 0, 1, 8, "overlap");
    meet(comm, place, store.window);
    store_close(&store);
}

/* ---- Rows ---- */

static size_t rows_between(const struct deal *deal, int round, int from, int to)
{
    size_t dice = (size_t)round * 7 + (size_t)from * 3 + (size_t)to * 5;
    return dice % 4 == 0 ? deal->capacity : dice % 4 == 1 ? 0 : dice * 13 % (deal->capacity + 1);
}

static uint8_t byte_of(int round, int from, int to, size_t i)
{
    return (uint8_t)((size_t)(round * 101 + from * 37 + to * 11) + i + i / 251);
}

static size_t block_bytes(const struct deal *deal)
{
    return deal->capacity * deal->row_bytes;
}

struct deal deal_open(covey_comm *comm, const struct place *place, size_t capacity,
                      size_t row_bytes)
{
    struct deal deal = {place, NULL, covey_rank(comm), covey_size(comm), capacity, row_bytes};
    size_t size = (size_t)deal.size, rows = size * block_bytes(&deal);
    deal.recv_counts = own_part(comm, size * sizeof(uint64_t) + rows, &deal.window);
    deal.recv = (uint8_t *)(deal.recv_counts + size);
    deal.send = place->allocate(rows + 1);
    deal.send_counts = place->allocate(size * sizeof(uint64_t));
    return deal;
}

void deal_fill(const struct deal *deal, int round)
{
    uint64_t counts[JOB_MAX_RANKS];
    size_t size = (size_t)deal->size, packed = 0;
    uint8_t *rows = check_alloc(size * block_bytes(deal) + 1);
    for (int to = 0; to < deal->size; to++) {
        counts[to] = rows_between(deal, round, deal->rank, to);
        for (size_t i = 0; i < counts[to] * deal->row_bytes; i++)
            rows[packed++] = byte_of(round, deal->rank, to, i);
    }
    deal->place->copy(deal->send, rows, packed);
    deal->place->copy(deal->send_counts, counts, size * sizeof *counts);
    fill(deal->place, deal->recv, CANARY, size * block_bytes(deal));
    free(rows);
}

covey_status deal_issue(const struct deal *deal, covey_request **request)
{
    return covey_window_alltoallv(deal->window, deal->send, deal->send_counts, deal->recv,
                                  deal->recv_counts, deal->capacity, deal->row_bytes,
                                  COVEY_OPTS(.stream = deal->place->stream, .request = request,
                                             .timeout_ms = deal->timeout_ms));
}

void deal_check(const struct deal *deal, int round)
{
    uint64_t counts[JOB_MAX_RANKS];
    size_t block = block_bytes(deal);
    uint8_t *got = fetch(deal->place, deal->recv, (size_t)deal->size * block);
    deal->place->copy(counts, deal->recv_counts, (size_t)deal->size * sizeof *counts);
    for (int from = 0; from < deal->size; from++) {
        check_note("round %d, rows of %zu bytes from rank %d", round, deal->row_bytes, from);
        CHECK_EQUAL(counts[from], rows_between(deal, round, from, deal->rank));
        for (size_t i = 0; i < block; i++)
            CHECK_EQUAL(got[(size_t)from * block + i], i < counts[from] * deal->row_bytes
                                                           ? byte_of(round, from, deal->rank, i)
                                                           : CANARY);
    }
    free(got);
}

void deal_close(const struct deal *deal)
{
    CHECK_OK(covey_window_free(deal->window));
    deal->place->release(deal->send);
    deal->place->release(deal->send_counts);
}

void shaped_rows(covey_comm *comm, const struct place *place)
{
    static const size_t shapes[][2] = {{0, 16}, {3, 0}, {9, 7}, {70, 1024}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct deal deal = deal_open(comm, place, shapes[i][0], shapes[i][1]);
        for (int round = 0; round < 4; round++) {
            covey_request *request = NULL;
            deal_fill(&deal, round);
            CHECK_OK(settle(comm, place, deal_issue(&deal, round % 2 ? &request : NULL)));
            if (request)
                CHECK_OK(covey_wait(request));
            deal_check(&deal, round);
        }
        deal_close(&deal);
    }
}

static void check_canaries(const struct place *place, const void *memory, size_t bytes)
{
    uint8_t *got = fetch(place, memory, bytes);
    for (size_t i = 0; i < bytes; i++)
        CHECK_EQUAL(got[i], CANARY);
    free(got);
}

void shaped_too_many_rows(covey_comm *comm, const struct place *place)
{
    struct deal deal = deal_open(comm, place, 4, 8);
    deal_fill(&deal, 0);
    if (deal.rank == 1)
        place->copy(deal.send_counts, &(uint64_t){5}, sizeof(uint64_t));
    CHECK_STATUS(settle(comm, place, deal_issue(&deal, NULL)), COVEY_ERR_MISMATCH, "rank 1 (",
                 "has 5 rows for rank 0, and the capacity is 4");
    check_canaries(place, deal.recv + block_bytes(&deal), block_bytes(&deal));
    deal_close(&deal);
}

/* What rank 1 does in place of the others' call. */
enum oddity { SHORTER_ROWS, OTHER_OFFSET, BARRIERS, NOTHING, ODDITIES };

static covey_status deal_oddly(covey_comm *comm, struct deal deal, enum oddity oddity)
{
    const struct place *place = deal.place;
    covey_status status = COVEY_OK;
    if (deal.rank == 1 && oddity == BARRIERS) {
        while (status == COVEY_OK)
            status = settle(comm, place,
                            covey_window_barrier(deal.window, COVEY_OPTS(.stream = place->stream)));
        return status;
    }
    deal.row_bytes -= deal.rank == 1 && oddity == SHORTER_ROWS;
    if (deal.rank == 1 && oddity == OTHER_OFFSET)
        deal.recv += (size_t)deal.size * block_bytes(&deal);
    deal.timeout_ms = oddity == NOTHING ? 200 : 0;
    return settle(comm, place, deal_issue(&deal, NULL));
}

/* The calls use half of the window. A good one comes first, and must leave no agreement behind. */
static void check_oddity(covey_comm *parent, const struct place *place, enum oddity oddity)
{
    covey_comm *comm;
    CHECK_OK(covey_comm_split(parent, 0, covey_rank(parent), NULL, &comm));
    struct deal deal = deal_open(comm, place, 8, 8);
    size_t bytes = (size_t)deal.size * block_bytes(&deal);
    deal.capacity /= 2;
    deal_fill(&deal, 0);
    CHECK_OK(settle(comm, place, deal_issue(&deal, NULL)));
    deal_check(&deal, 0);
    fill(place, deal.recv, CANARY, bytes);
    CHECK_OK(covey_barrier(parent, NULL));

    check_note("oddity %d", oddity);
    if (oddity != NOTHING)
        CHECK_STATUS(deal_oddly(comm, deal, oddity), COVEY_ERR_MISMATCH, "rank 1 ",
                     "made another call, or gave other offsets, capacity or row_bytes");
    else if (deal.rank != 1)
        CHECK_STATUS(deal_oddly(comm, deal, oddity), COVEY_ERR_TIMEOUT);
    CHECK_OK(covey_barrier(parent, NULL));
    check_canaries(place, deal.recv, bytes);
    deal_close(&deal);
    CHECK_OK(covey_comm_destroy(comm));
}

void shaped_disagreements(covey_comm *comm, const struct place *place)
{
    for (int oddity = 0; oddity < ODDITIES; oddity++)
        check_oddity(comm, place, oddity);
}
