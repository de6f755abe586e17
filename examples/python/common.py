"""What the training examples share: a tiny transformer, seeded batches, and options.

Every rank builds the same model and draws the same global batches, so an example's losses are
those of one process that trains alone, whatever the number of ranks.
"""

import argparse
import os
from collections.abc import Iterator

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

BATCH = 16
CONTEXT = 32
VOCABULARY = 64
HEAD_WIDTH = 32


class Embedding(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.randn(context, width))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.tokens(tokens) + self.positions


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.mix = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        # The number of heads is left open, since tensor parallelism gives a rank only some.
        query, key, value = (
            project(normed).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        heads = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.mlp_norm(x))))


def transformer(
    layers: int, width: int = 128, vocabulary: int = VOCABULARY, context: int = CONTEXT
) -> nn.Sequential:
    """An embedding, `layers` blocks and a head, with the same weights at every call."""
    torch.manual_seed(0)
    return nn.Sequential(
        Embedding(vocabulary, context, width),
        *(Block(width) for _ in range(layers)),
        nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary)),
    )


def batches(steps: int) -> Iterator[Tensor]:
    """Global batches of rows that count upwards, by 1 or 2 at random, from a random token."""
    generator = torch.Generator().manual_seed(1)
    for _ in range(steps):
        starts = torch.randint(VOCABULARY, (BATCH, 1), generator=generator)
        strides = torch.randint(1, 3, (BATCH, CONTEXT + 1), generator=generator)
        yield (starts + strides.cumsum(1)) % VOCABULARY


def share(batch: Tensor, part: int = 0, parts: int = 1) -> tuple[Tensor, Tensor]:
    """The inputs and the targets in one of a batch's equal parts."""
    if len(batch) % parts:
        raise ValueError(f"a batch of {len(batch)} rows cannot be cut into {parts} equal parts")
    rows = batch.chunk(parts)[part]
    return rows[:, :-1].contiguous(), rows[:, 1:].contiguous()


def next_token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--backend", default="covey", help="of torch.distributed (%(default)s)")
    parser.add_argument("--steps", type=int, default=10, help="to train for (%(default)s)")
    parser.add_argument("--layers", type=int, default=4, help="of the transformer (%(default)s)")
    parser.add_argument("--lr", type=float, default=0.3, help="the learning rate (%(default)s)")
    return parser


def select_device(kind: str) -> torch.device:
    """This rank's device. Ranks share GPUs where there are too few.

    Call it first: a DeviceMesh that finds no GPU in use picks number LOCAL_RANK, even if the
    machine has no such GPU.
    """
    if kind == "cpu":
        return torch.device("cpu")
    torch.cuda.init()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def mean_over_ranks(loss: Tensor) -> Tensor:
    mean = loss.detach().clone()
    dist.all_reduce(mean, dist.ReduceOp.AVG)
    return mean


def report(step: int, loss: Tensor) -> None:
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.7f}", flush=True)
