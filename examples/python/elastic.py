"""DDP that survives a killed rank, and takes in its replacement without restarting the others.

covey run -n 4 --restart -- python elastic.py --kill 0@3 --wait 60
"""

import os
import signal
import time
from datetime import timedelta

import common
import torch
import torch.distributed as dist

from covey.torch import Elastic


def die_during_backward(loss: torch.Tensor, step: int, victims: list[str]) -> None:
    """Stands in for a real fault."""
    if f"{os.environ['RANK']}@{step}" in victims and "COVEY_NEWCOMER" not in os.environ:
        loss.register_hook(lambda _: signal.raise_signal(signal.SIGKILL))


def main() -> None:
    parser = common.options(__doc__)
    parser.add_argument("--kill", nargs="*", default=[], metavar="RANK@STEP", help="who dies when")
    parser.add_argument("--wait", type=float, default=0, help="seconds to wait for a replacement")
    parser.add_argument("--pause", type=float, default=0, help="seconds per step while one is due")
    args = parser.parse_args()

    device = common.select_device(args.device)
    model = common.transformer(args.layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0.5)
    batches = list(common.batches(args.steps))

    job = Elastic(model, optimizer, wait_for_replacements=timedelta(seconds=args.wait))
    while job.step < args.steps:
        with job.attempt() as ddp:
            # However many ranks there are, they share the whole batch, each with its weight.
            rank, size, batch = dist.get_rank(), dist.get_world_size(), batches[job.step]
            rows = batch[rank::size].to(device)
            loss = common.next_token_loss(ddp(rows[:, :-1]), rows[:, 1:])
            loss = loss * (len(rows) * size / len(batch))
            die_during_backward(loss, job.step, args.kill)
            optimizer.zero_grad()
            loss.backward()
            mean = common.mean_over_ranks(loss)
        if job.committed:
            optimizer.step()
            if rank == 0:
                print(f"step {job.step - 1} loss {mean.item():.7f} on {size} ranks")
            if size < int(os.environ["WORLD_SIZE"]):
                time.sleep(args.pause)

    weights = sum(weight.double().sum().item() for weight in model.parameters())
    print(f"done, with weights that sum to {weights!r}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
