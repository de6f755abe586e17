"""An all-gather written as one Triton kernel: each rank passes on the row that it got last.

covey run -n 4 -- python triton_ring.py
"""

import common
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
import triton
import triton.language as tl

import covey.triton as cv

WIDTH = 1024


@triton.jit
def ring_gather(window, rows, mine, WIDTH: tl.constexpr):
    rank, ranks = cv.rank(window), cv.ranks(window)
    columns = tl.arange(0, WIDTH)
    tl.store(rows + rank * WIDTH + columns, tl.load(mine + columns))
    cv.barrier(window)  # all are done with the last result
    for step in range(ranks - 1):
        row = rows + (rank + ranks - step) % ranks * WIDTH
        cv.put_signal(window, row, 4 * WIDTH, (rank + 1) % ranks, cv.offset(window, row), 0)
        cv.take_signal(window, 0)


def main() -> None:
    device = common.select_device("cuda")
    dist.init_process_group("covey")
    symm_mem.set_backend("COVEY")
    rank, size = dist.get_rank(), dist.get_world_size()

    rows = symm_mem.empty(size, WIDTH, dtype=torch.float32, device=device)
    window = cv.window(rows)
    mine = torch.empty(WIDTH, device=device)

    def gather() -> None:
        ring_gather[(1,)](window, rows, mine, WIDTH)

    def check(step) -> None:
        for _ in range(3):
            wanted = torch.randn(size, WIDTH)
            mine.copy_(wanted[rank])
            step()
            dist.barrier()  # it raises the failure of any wait in the kernel
            assert torch.equal(rows.cpu(), wanted)

    torch.manual_seed(0)
    check(gather)
    print("every rank has every row")

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gather()
    check(graph.replay)
    print("and again from a graph")

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
