"""A 2-D DeviceMesh: pairs of ranks split each block's matrices, and FSDP2 runs across the pairs.

covey run -n 4 -- python tensor_parallel.py
"""

import common
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

PLAN = {
    "query": ColwiseParallel(),
    "key": ColwiseParallel(),
    "value": ColwiseParallel(),
    "mix": RowwiseParallel(),
    "up": ColwiseParallel(),
    "down": RowwiseParallel(),
}


def main() -> None:
    args = common.options(__doc__).parse_args()
    device = common.select_device(args.device)
    dist.init_process_group(args.backend, device_id=device if device.type == "cuda" else None)
    pairs, odd = divmod(dist.get_world_size(), 2)
    if odd:
        raise SystemExit("tensor_parallel.py needs an even number of ranks")
    mesh = init_device_mesh(device.type, (pairs, 2), mesh_dim_names=("data", "tensor"))

    model = common.transformer(args.layers).to(device)
    for block in model[1:-1]:
        parallelize_module(block, mesh["tensor"], PLAN)
        fully_shard(block, mesh=mesh["data"])
    fully_shard(model, mesh=mesh["data"])
    # Only the split matrices lie on the 2-D mesh, so the weights are updated one by one.
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, foreach=False)

    for step, batch in enumerate(common.batches(args.steps)):
        inputs, targets = common.share(batch.to(device), mesh.get_local_rank("data"), pairs)
        loss = common.next_token_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        common.report(step, common.mean_over_ranks(loss))

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
