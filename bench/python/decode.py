"""Tokens per second of tensor-parallel decoding on CPUs, with Covey and with Gloo.

One sequence is decoded greedily with a KV cache, in float32. As in Megatron, the ranks divide the
heads, the MLP and the vocabulary, so a token takes two allreduces per layer and one all-gather.
The weights are random and of GPT-2's size, in 16 heads since its 12 do not divide among 8 ranks.
They do not depend on the number of ranks, and so neither do the tokens.

covey run -n 8 --no-prefix -- python bench/python/decode.py
"""

import argparse
import functools
import os
import time

import race
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor


def random_matrix(rows: int, columns: int) -> Tensor:
    return torch.empty(rows, columns).uniform_(-0.035, 0.035)


def own_part(matrix: Tensor, dim: int) -> Tensor:
    part = matrix.chunk(dist.get_world_size(), dim)[dist.get_rank()]
    return part.clone(memory_format=torch.contiguous_format)


def normed(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape)


class Layer:
    def __init__(self, width: int, heads: int, tokens: int) -> None:
        self.head_width = width // heads
        self.qkv = torch.cat([own_part(random_matrix(width, width), 0) for _ in range(3)])
        self.mix = own_part(random_matrix(width, width), 1)
        self.up = own_part(random_matrix(4 * width, width), 0)
        self.down = own_part(random_matrix(width, 4 * width), 1)
        self.cache = torch.zeros(2, 1, heads // dist.get_world_size(), tokens, self.head_width)

    def forward(self, x: Tensor, position: int, group: dist.ProcessGroup) -> Tensor:
        qkv = (self.qkv @ normed(x)).view(3, 1, -1, 1, self.head_width)
        self.cache[..., position : position + 1, :] = qkv[1:]
        keys, values = self.cache[..., : position + 1, :]
        attended = self.mix @ F.scaled_dot_product_attention(qkv[0], keys, values).flatten()
        dist.all_reduce(attended, group=group)
        x = x + attended
        transformed = self.down @ F.gelu(self.up @ normed(x))
        dist.all_reduce(transformed, group=group)
        return x + transformed


class Model:
    def __init__(self, args: argparse.Namespace) -> None:
        torch.manual_seed(0)
        self.layers = [Layer(args.width, args.heads, args.tokens) for _ in range(args.layers)]
        self.embedding = random_matrix(args.vocabulary, args.width)
        self.head = own_part(self.embedding, 0)
        self.positions = random_matrix(args.tokens, args.width)

    def next_token(self, token: int, position: int, group: dist.ProcessGroup) -> tuple[int, float]:
        """The likeliest token, and its logit."""
        x = self.embedding[token] + self.positions[position]
        for layer in self.layers:
            x = layer.forward(x, position, group)
        logit, index = (self.head @ normed(x)).max(0)
        offer = torch.stack([logit, index + group.rank() * len(self.head)])
        offers = torch.empty(group.size(), 2)
        dist.all_gather(list(offers), offer, group=group)
        best_logit, best_token = max(offers.tolist())
        return int(best_token), best_logit

    def decode(self, group: dist.ProcessGroup) -> tuple[list[int], list[float]]:
        tokens, logits = [0], []
        for position in range(len(self.positions)):
            token, logit = self.next_token(tokens[-1], position, group)
            tokens.append(token)
            logits.append(logit)
        return tokens[1:], logits


def parse_options() -> argparse.Namespace:
    parser = race.options(__doc__)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--heads", type=int, default=16)
    parser.add_argument("--vocabulary", type=int, default=50304)
    parser.add_argument("--tokens", type=int, default=12, help="per round")
    parser.add_argument("--threads", type=int, default=1, help="that compute, per rank")
    args = parser.parse_args()
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    if args.heads % ranks or args.vocabulary % ranks or args.width % args.heads:
        parser.error("the ranks must divide the heads and the vocabulary, and the heads the width")
    return args


@torch.no_grad()
def main() -> None:
    args = parse_options()
    groups = race.start(args.threads)
    model = Model(args)
    expected_tokens, expected_logits = model.decode(groups["Gloo"])

    def trial(backend: str) -> float:
        dist.barrier(groups[backend])
        began = time.perf_counter()
        tokens, logits = model.decode(groups[backend])
        seconds = time.perf_counter() - began
        close = torch.allclose(torch.tensor(logits), torch.tensor(expected_logits), rtol=1e-4)
        if tokens != expected_tokens or not close:
            raise SystemExit(f"{backend} decoded {tokens} with {logits}, not {expected_tokens}")
        return seconds / args.tokens

    trials = {name: functools.partial(trial, name) for name in groups}
    samples = race.run(trials, race.placements(args.threads), args.seconds)
    title = (
        f"Tokens per second, with {args.layers} layers of width {args.width} "
        f"and {args.threads} compute thread(s) per rank"
    )
    race.print_table(title, race.COLUMNS, race.comparison(samples, lambda seconds: 1 / seconds))
    if dist.get_rank() == 0:
        print("Decoded:", *expected_tokens)
        print(f"Last logit: {expected_logits[-1]:.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
