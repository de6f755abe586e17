/* The kernel behind covey_get_boxes. All blocks share each box, and a row has as many threads as it
 * has vectors, so that tall boxes and wide ones both keep them busy. */
#ifndef DEVICE_CUDA_BOXES_CUH
#define DEVICE_CUDA_BOXES_CUH

#include "device/boxes.h"
#include "device/cuda/chore.cuh"
#include "device/cuda/combine.cuh"

/* False if some part has been freed. */
INLINE bool box_bind(const boxes &b, const covey_box &box, work &w)
{
    bool reduces = box.peer == COVEY_ALL_RANKS, good = true;
    int k = reduces ? b.window.ranks : 1;
    __syncthreads();
    for (int i = threadIdx.x; i < k; i += blockDim.x) {
        int rank = reduces ? i : (int)box.peer;
        w.operands[i] = b.window.parts[rank].base + box.offset;
        w.traits[i] = 0;
        good = good && covey_detail::check_open(&b.window, rank, true) == COVEY_OK;
    }
    if (threadIdx.x == 0) {
        w.operands[k] = (char *)box.recv;
        w.traits[k] = 0;
        w.count = box.count;
        w.k = k;
        w.m = 1;
        w.op = b.dtype == COVEY_BOOL && b.op == COVEY_SUM ? (int)COVEY_MAX : b.op;
        w.divisor = b.op == COVEY_AVG ? k : 1;
    }
    return __syncthreads_and(good);
}

INLINE void box_get(const boxes &b, const covey_box &box, const work &w, worker all)
{
    uint64_t bytes = box.count * b.width, vectors = (bytes + 15) / 16;
    uint32_t lanes = vectors < all.total ? (uint32_t)vectors : all.total, teams = all.total / lanes;
    if (all.index / lanes == teams)
        return;
    for (uint64_t number = all.index / lanes; number < box.rows * box.planes; number += teams) {
        uint64_t plane = number / box.rows, row = number % box.rows;
        uint64_t from = plane * box.plane_stride + row * box.row_stride;
        uint64_t to = plane * box.recv_plane_stride + row * box.recv_row_stride;
        char *destination = w.operands[1] + to;
        if (box.peer == COVEY_ALL_RANKS)
            reduce(b.dtype, w, {all.index % lanes, lanes, from / b.width, to / b.width});
        else
            copy_bytes(&destination, 1, w.operands[0] + from, bytes, {all.index % lanes, lanes});
    }
}

/* Each box starts at another block, so that small ones run side by side. */
extern "C" __global__ void __launch_bounds__(SCRIPT_THREADS, SCRIPT_RESIDENT_BLOCKS)
    covey_boxes(const __grid_constant__ boxes b)
{
    __shared__ work w;
    for (int i = 0; i < b.count && box_bind(b, b.at[i], w); i++)
        box_get(b, b.at[i], w,
                {(blockIdx.x + i) % gridDim.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x});
}

#endif
