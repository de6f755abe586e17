"""A pipeline: every rank runs some of the layers, on microbatches in a 1F1B schedule.

covey run -n 4 -- python pipeline.py
"""

import common
import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

MICROBATCHES = 8


def main() -> None:
    args = common.options(__doc__).parse_args()
    device = common.select_device(args.device)
    dist.init_process_group(args.backend, device_id=device if device.type == "cuda" else None)
    rank, ranks = dist.get_rank(), dist.get_world_size()

    model = common.transformer(args.layers)
    if ranks > len(model):
        raise SystemExit(f"{ranks} stages need at least --layers {ranks - 2}")
    layers = model[rank * len(model) // ranks : (rank + 1) * len(model) // ranks].to(device)
    stage = PipelineStage(layers, rank, ranks, device)
    schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=common.next_token_loss)
    optimizer = torch.optim.SGD(layers.parameters(), lr=args.lr)

    for step, batch in enumerate(common.batches(args.steps)):
        inputs, targets = common.share(batch.to(device))
        arguments = [inputs] if stage.is_first else []
        losses: list[Tensor] = []
        schedule.step(*arguments, target=targets if stage.is_last else None, losses=losses)
        optimizer.step()
        optimizer.zero_grad()

        loss = torch.stack(losses).mean().detach() if losses else torch.zeros((), device=device)
        dist.broadcast(loss, src=ranks - 1)
        common.report(step, loss)

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
