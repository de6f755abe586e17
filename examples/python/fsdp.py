"""FSDP2: every rank keeps a shard of the weights, and gathers a layer only while it runs.

covey run -n 4 -- python fsdp.py
"""

import common
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def main() -> None:
    args = common.options(__doc__).parse_args()
    device = common.select_device(args.device)
    dist.init_process_group(args.backend, device_id=device if device.type == "cuda" else None)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))

    model = common.transformer(args.layers).to(device)
    for block in model[1:-1]:
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)

    for step, batch in enumerate(common.batches(args.steps)):
        inputs, targets = common.share(batch.to(device), dist.get_rank(), dist.get_world_size())
        loss = common.next_token_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        common.report(step, common.mean_over_ranks(loss))

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
