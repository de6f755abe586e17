/* The public calls that move many pieces of a window at once: boxes, and rows by the count. */
#include "base/digest.h"
#include "comm/check.h"
#include "comm/issue.h"
#include "comm/windows.h"
#include "device/dispatch.h"

#define MOST_BOXES 65536

static covey_status issue(covey_window *window, struct call *call, covey_status checked,
                          const covey_opts *opts)
{
    covey_comm *comm = comm_of(window->engine);
    call->window = &window->exposure;
    call->signature.root = NO_SIGNAL;
    return checked == COVEY_OK ? issue_with_options(comm, call, opts)
                               : issue_refuse(comm, call->signature.kind, checked);
}

/* ---- Boxes ---- */

/* The bytes from a box's first to its last, or SIZE_MAX. */
static size_t span_of(const covey_box *box, size_t width, size_t row_stride, size_t plane_stride)
{
    size_t row, rows, planes, all;
    if (__builtin_mul_overflow(box->count, width, &row) ||
        __builtin_mul_overflow(box->rows - 1, row_stride, &rows) ||
        __builtin_mul_overflow(box->planes - 1, plane_stride, &planes) ||
        __builtin_add_overflow(row, rows, &all) || __builtin_add_overflow(all, planes, &all))
        return SIZE_MAX;
    return all;
}

static covey_status check_sources(const covey_window *window, const covey_box *box,
                                  covey_dtype dtype, covey_op op)
{
    int size = window->engine->trace->size;
    if (box->peer < COVEY_ALL_RANKS || box->peer >= size)
        return error_set(COVEY_ERR_ARGUMENT, "the peer must be from 0 to %d, or COVEY_ALL_RANKS",
                         size - 1);
    if (box->peer != COVEY_ALL_RANKS)
        return window_check_mapped(window, (int)box->peer);
    TRY(check_elements(CALL_ALLREDUCE, dtype, op));
    for (int rank = 0; rank < size; rank++)
        TRY(window_check_mapped(window, rank));
    return COVEY_OK;
}

static covey_status check_box(const covey_window *window, const covey_box *box, covey_dtype dtype,
                              covey_op op)
{
    size_t width = dtype_size(dtype);
    TRY(check_sources(window, box, dtype, op));
    if (!box->count || !box->rows || !box->planes)
        return COVEY_OK;
    size_t read = span_of(box, width, box->row_stride, box->plane_stride);
    size_t written = span_of(box, width, box->recv_row_stride, box->recv_plane_stride), dense;
    if ((box->offset | box->row_stride | box->plane_stride | box->recv_row_stride |
         box->recv_plane_stride) %
        width)
        return error_set(COVEY_ERR_ARGUMENT,
                         "its offset and strides must be multiples of %zu bytes", width);
    if (!exposure_has(&window->exposure, box->offset, read))
        return error_set(COVEY_ERR_ARGUMENT,
                         "it does not lie within the window, which has %zu bytes",
                         window->exposure.bytes);
    TRY(check_buffer("recv", box->recv, written / width, 1, dtype));
    if (__builtin_mul_overflow(box->rows, box->planes, &dense) ||
        __builtin_mul_overflow(dense, box->count * width, &dense) || dense > written)
        return error_set(COVEY_ERR_ARGUMENT, "its rows overlap in `recv`");
    return window_check_beside(window, "recv", box->recv);
}

static covey_status check_boxes(const covey_window *window, const covey_box *boxes, size_t n_boxes,
                                covey_dtype dtype, covey_op op)
{
    TRY(check_elements(CALL_GET_BOXES, dtype, op));
    if (op == COVEY_PREMUL_SUM)
        return error_set(COVEY_ERR_ARGUMENT, "a rank does not know its peers' factors, so the op "
                                             "cannot be COVEY_PREMUL_SUM");
    if (n_boxes > MOST_BOXES)
        return error_set(COVEY_ERR_ARGUMENT, "%zu boxes are more than the limit of %d", n_boxes,
                         MOST_BOXES);
    if (n_boxes && !boxes)
        return error_set(COVEY_ERR_ARGUMENT, "`boxes` is NULL");
    for (size_t i = 0; i < n_boxes; i++) {
        covey_status status = check_box(window, &boxes[i], dtype, op);
        if (status != COVEY_OK)
            return error_set(status, "box %zu: %s", i, covey_last_error());
    }
    return COVEY_OK;
}

covey_status covey_get_boxes(covey_window *window, const covey_box *boxes, size_t n_boxes,
                             covey_dtype dtype, covey_op op, const covey_opts *opts)
{
    if (!window_is_sound(window))
        return window_check(window, kind_name(CALL_GET_BOXES));
    struct call call = {
        .signature = {.kind = CALL_GET_BOXES,
                      .count = n_boxes,
                      .dtype = (uint8_t)dtype,
                      .op = op_valid(op) ? (uint8_t)op : 0},
        .peer = window->engine->trace->rank,
        .details = boxes,
        .detail_bytes = n_boxes * sizeof *boxes,
    };
    return issue(window, &call, check_boxes(window, boxes, n_boxes, dtype, op), opts);
}

/* ---- Rows ---- */

static bool overlap(uint64_t first, uint64_t bytes, uint64_t other, uint64_t other_bytes)
{
    return bytes && other_bytes && (first - other < other_bytes || other - first < bytes);
}

static covey_status check_dispatch(const covey_window *window, const struct dispatch *d)
{
    const struct exposure *exposure = &window->exposure;
    size_t ranks = (size_t)window->engine->trace->size, notes = ranks * sizeof(uint64_t), rows;
    uintptr_t base = (uintptr_t)window_base(window);
    if (d->capacity >> NOTE_COUNT_BITS ||
        __builtin_mul_overflow(d->capacity * ranks, d->row_bytes, &rows) ||
        (rows && !exposure_has(exposure, d->rows_offset, rows)))
        return error_set(COVEY_ERR_ARGUMENT,
                         "`recv`, with %zu rows of %zu bytes for each of %zu ranks, does not lie "
                         "within this rank's part of the window",
                         (size_t)d->capacity, (size_t)d->row_bytes, ranks);
    if (!exposure_has(exposure, d->notes_offset, notes) || d->notes_offset % sizeof(uint64_t))
        return error_set(COVEY_ERR_ARGUMENT,
                         "`recv_counts` does not lie within this rank's part of "
                         "the window, or is not aligned to 8 bytes");
    TRY(check_buffer("send_counts", d->send_counts, ranks, 1, COVEY_UINT64));
    TRY(check_buffer("send", d->send, rows != 0, 1, COVEY_UINT8));
    uint64_t send = (uintptr_t)d->send - base, counts = (uintptr_t)d->send_counts - base;
    if (overlap(d->rows_offset, rows, d->notes_offset, notes) ||
        overlap(d->rows_offset, rows, send, 1) || overlap(d->rows_offset, rows, counts, notes) ||
        overlap(d->notes_offset, notes, counts, notes))
        return error_set(COVEY_ERR_ARGUMENT, "its buffers overlap");
    TRY(window_check_beside(window, "send", d->send));
    return window_check_beside(window, "send_counts", d->send_counts);
}

static uint64_t seal_of(const struct dispatch *d)
{
    uint64_t digest = digest_add(DIGEST_EMPTY, &d->notes_offset, sizeof d->notes_offset);
    digest = digest_add(digest, &d->capacity, sizeof d->capacity);
    digest = digest_add(digest, &d->row_bytes, sizeof d->row_bytes);
    if (d->capacity && d->row_bytes)
        digest = digest_add(digest, &d->rows_offset, sizeof d->rows_offset);
    return digest >> NOTE_COUNT_BITS | 1;
}

covey_status covey_window_alltoallv(covey_window *window, const void *send,
                                    const uint64_t *send_counts, void *recv, uint64_t *recv_counts,
                                    size_t capacity, size_t row_bytes, const covey_opts *opts)
{
    if (!window_is_sound(window))
        return window_check(window, kind_name(CALL_WINDOW_ALLTOALLV));
    uintptr_t base = (uintptr_t)window_base(window);
    struct dispatch dispatch = {.send = send,
                                .send_counts = send_counts,
                                .rows_offset = (uintptr_t)recv - base,
                                .notes_offset = (uintptr_t)recv_counts - base,
                                .capacity = capacity,
                                .row_bytes = row_bytes};
    dispatch.seal = seal_of(&dispatch);
    struct call call = {.signature = {.kind = CALL_WINDOW_ALLTOALLV, .dtype = COVEY_UINT8},
                        .peer = ANY_PEER,
                        .details = &dispatch,
                        .detail_bytes = sizeof dispatch};
    return issue(window, &call, check_dispatch(window, &dispatch), opts);
}
