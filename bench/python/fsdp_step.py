"""The time of an FSDP2 training step of a small GPT on CPUs, with Covey and with Gloo.

A step is forward, backward and AdamW, in float32. Each backend trains its own copy of the same
random weights on the same batches, and their losses must agree.

covey run -n 8 --no-prefix -- python bench/python/fsdp_step.py
"""

import argparse
import sys
import time
from pathlib import Path

import race
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/python"))
import common


class Trainer:
    def __init__(self, group: dist.ProcessGroup, args: argparse.Namespace) -> None:
        self.group, self.args = group, args
        self.model = common.transformer(args.layers, args.width, args.vocabulary, args.context)
        mesh = DeviceMesh.from_group(group, "cpu")
        for block in self.model[1:-1]:
            fully_shard(block, mesh=mesh)
        fully_shard(self.model, mesh=mesh)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-4)
        self.generator = torch.Generator().manual_seed(dist.get_rank())
        self.losses: list[float] = []

    def step(self) -> None:
        shape = self.args.batch, self.args.context + 1
        # Tokens from half of the vocabulary give the model something to learn.
        batch = torch.randint(self.args.vocabulary // 2, shape, generator=self.generator)
        inputs, targets = common.share(batch)
        loss = common.next_token_loss(self.model(inputs), targets)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.losses.append(loss.item())

    def trial(self) -> float:
        dist.barrier(self.group)
        began = time.perf_counter()
        for _ in range(self.args.steps):
            self.step()
        return (time.perf_counter() - began) / self.args.steps


def main() -> None:
    parser = race.options(__doc__)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--width", type=int, default=256, help="a multiple of 32")
    parser.add_argument("--vocabulary", type=int, default=4096)
    parser.add_argument("--context", type=int, default=128)
    parser.add_argument("--batch", type=int, default=2, help="sequences per rank")
    parser.add_argument("--steps", type=int, default=2, help="per round")
    parser.add_argument("--threads", type=int, default=1, help="that compute, per rank")
    args = parser.parse_args()

    trainers = {name: Trainer(group, args) for name, group in race.start(args.threads).items()}
    trials = {name: trainer.trial for name, trainer in trainers.items()}
    samples = race.run(trials, race.placements(args.threads), args.seconds)
    torch.testing.assert_close(trainers["Covey"].losses, trainers["Gloo"].losses, rtol=1e-4, atol=0)

    weights = sum(weight.numel() for weight in trainers["Covey"].model.parameters())
    title = (
        f"Milliseconds per step, with {weights / 1e6:.1f} million weights, and per rank "
        f"{args.batch * args.context} tokens and {args.threads} compute thread(s)"
    )
    race.print_table(title, race.COLUMNS, race.comparison(samples, lambda seconds: seconds * 1e3))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
