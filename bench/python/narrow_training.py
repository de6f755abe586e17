"""Draws a language model's loss under DDP on each wire. Needs matplotlib and transformers.

A small GPT-2 learns the bytes of Python's standard library, from the same weights and on the same
batches in every run. The loss is on modules that it does not train on.

covey run -n 2 --no-prefix -- python bench/python/narrow_training.py docs/narrow_training.png
"""

import argparse
import sysconfig
from pathlib import Path

import matplotlib.pyplot as plt
import nearest
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from transformers import GPT2Config, GPT2LMHeadModel

import covey.torch

CONTEXT, ROWS, HELD_OUT_ROWS = 64, 8, 64  # the rows are each rank's
RATE, POINTS = 1e-3, 40
COLORS = {"bfloat16": "tab:blue", "float8_e4m3": "tab:orange", "float32": "black"}

Way = tuple[str, str]  # the wire and the rounding
FULL = "float32", "full precision"


def passages() -> tuple[Tensor, Tensor]:
    """All those to train on, and all those of every tenth module."""
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))

    def of(chosen: list[Path]) -> Tensor:
        text = bytearray().join(module.read_bytes() for module in chosen)
        return torch.frombuffer(text, dtype=torch.uint8).unfold(0, CONTEXT + 1, 1)

    return of([module for i, module in enumerate(modules) if i % 10]), of(modules[::10])


def sample(rows: Tensor, count: int, generator: torch.Generator) -> Tensor:
    return rows[torch.randint(len(rows), (count,), generator=generator)].long()


def loss_of(model: nn.Module, batch: Tensor) -> Tensor:
    logits = model(batch[:, :-1], use_cache=False).logits
    return nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


def average_nearest(wire: str, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """The rounded terms travel at full width, where they are added as on the narrow wire."""
    terms = nearest.rounded(bucket.buffer(), wire)
    future = dist.all_reduce(terms, dist.ReduceOp.AVG, async_op=True).get_future()
    return future.then(lambda done: nearest.rounded(done.value()[0], wire))


def model_for(way: Way) -> DistributedDataParallel:
    torch.manual_seed(0)
    shape = {"n_positions": CONTEXT, "n_embd": 128, "n_layer": 4, "n_head": 4}
    config = GPT2Config(vocab_size=256, bos_token_id=0, eos_token_id=0, **shape)
    model = DistributedDataParallel(GPT2LMHeadModel(config).eval())  # eval() ends dropout
    wire, rounding = way
    if rounding == "stochastic":
        covey.torch.narrow_ddp(model, wire)
    elif rounding == "nearest":
        model.register_comm_hook(wire, average_nearest)
    return model


def train(way: Way, steps: int) -> dict[int, float]:
    """The held-out loss by step."""
    model, (training, held_out) = model_for(way), passages()
    generator = torch.Generator().manual_seed(dist.get_rank())
    test = sample(held_out, HELD_OUT_ROWS, generator)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(10 * (step + 1), steps - step) / steps
    )
    losses = {}
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss_of(model, sample(training, ROWS, generator)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if (steps - step) % max(1, steps // POINTS) == 0:
            with torch.no_grad():
                loss = loss_of(model.module, test)
            dist.all_reduce(loss, dist.ReduceOp.AVG)
            losses[step] = loss.item()
    return losses


def draw(curves: dict[Way, dict[int, float]], picture: Path) -> None:
    figure, (whole, apart) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for (wire, rounding), losses in curves.items():
        style = {"color": COLORS[wire], "linestyle": "--" if rounding == "nearest" else "-"}
        whole.plot(list(losses), list(losses.values()), label=f"{wire}, {rounding}", **style)
        apart.plot(list(losses), [losses[step] - curves[FULL][step] for step in losses], **style)
    whole.set(title="Held-out loss", xlabel="Step", ylabel="Nats per byte")
    apart.set(title="Less that of full precision", xlabel="Step")
    for panel in (whole, apart):
        panel.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=5, fontsize=9)
    figure.savefig(picture, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    args = parser.parse_args()
    torch.set_num_threads(1)
    dist.init_process_group("covey")

    narrow = [(wire, how) for wire in nearest.WIRES for how in ("nearest", "stochastic")]
    curves = {}
    for way in [FULL, *narrow]:
        curves[way] = losses = train(way, args.steps)
        farthest = max(abs(losses[step] - curves[FULL][step]) for step in losses)
        if dist.get_rank() == 0:
            last = f"last loss {losses[args.steps]:.4f}"
            print(*way, last, f"at most {farthest:.4f} from full precision", sep=", ", flush=True)
    if dist.get_rank() == 0:
        draw(curves, args.picture)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
