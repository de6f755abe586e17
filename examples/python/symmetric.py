"""Symmetric memory: each rank writes straight into the next one's tensor, and signals it.

covey run -n 4 -- python symmetric.py --device cuda
"""

import argparse

import common
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

COUNT = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = common.select_device(parser.parse_args().device)
    dist.init_process_group("covey")
    symm_mem.set_backend("COVEY")
    rank, size = dist.get_rank(), dist.get_world_size()
    left, right = (rank - 1) % size, (rank + 1) % size

    inbox = symm_mem.empty(COUNT, device=device)
    handle = symm_mem.rendezvous(inbox, dist.group.WORLD)
    next_inbox = handle.get_buffer(right, [COUNT], inbox.dtype)
    parcel = torch.full([COUNT], float(rank), device=device)

    def pass_on() -> None:
        handle.barrier()  # all have emptied their inboxes
        next_inbox.copy_(parcel)
        handle.put_signal(right)
        handle.wait_signal(left)
        parcel.copy_(inbox)

    def go_round(step) -> None:
        for hops in range(1, size + 1):
            step()
            assert parcel.unique().tolist() == [(rank - hops) % size]

    go_round(pass_on)
    print("the parcel has come round")

    if device.type == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            pass_on()
        go_round(graph.replay)
        print("and again from a graph")

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
