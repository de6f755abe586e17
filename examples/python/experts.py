"""A mixture of experts: each token goes to its two experts' ranks, and the results come back.

The counts never leave the device, so on a GPU the whole layer is also replayed from a graph.

covey run -n 4 -- python experts.py --device cuda
"""

import argparse

import common
import torch
import torch.distributed as dist
from torch import Tensor

from covey.torch import Exchange

TOKENS = 64  # on each rank
WIDTH = 32
CHOICES = 2  # experts for each token
EXPERTS_PER_RANK = 2


def route(tokens: Tensor, router: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's shares, and the experts that get them."""
    scores, experts = (tokens @ router).topk(CHOICES)
    return scores.softmax(-1), experts


def apply_experts(rows: Tensor, experts: Tensor, weights: Tensor) -> Tensor:
    """A real model would use a grouped matrix product, and not run every expert on every row."""
    results = torch.zeros_like(rows)
    for number, weight in enumerate(weights):
        results = torch.where((experts == number).unsqueeze(-1), (rows @ weight).tanh(), results)
    return results


def layer_alone(tokens: Tensor, router: Tensor, weights: Tensor) -> Tensor:
    """What one process with all the experts computes."""
    shares, experts = route(tokens, router)
    results = torch.einsum("tw,tcwv->tcv", tokens, weights[experts]).tanh()
    return (shares.unsqueeze(-1) * results).sum(1)


class Layer:
    """It holds only this rank's experts."""

    def __init__(self, router: Tensor, weights: Tensor) -> None:
        self.router, self.weights = router, weights
        capacity = TOKENS * CHOICES  # one rank may get them all
        self.ranks = torch.arange(dist.get_world_size(), device=router.device)
        self.slots = torch.arange(capacity, device=router.device)
        self.dispatch = Exchange(capacity, [WIDTH + 1], device=router.device)
        self.combine = Exchange(capacity, [WIDTH], device=router.device)

    def __call__(self, tokens: Tensor) -> Tensor:
        shares, experts = route(tokens, self.router)
        experts, order = experts.flatten().sort(stable=True)
        owners = experts // EXPERTS_PER_RANK
        sent = (owners.unsqueeze(1) == self.ranks).sum(0)

        # A row is a token, and then which of its owner's experts it is for.
        rows = torch.cat([tokens[order // CHOICES], (experts % EXPERTS_PER_RANK).unsqueeze(1)], 1)
        rows, counts = self.dispatch.all_to_allv(rows, sent)
        results = apply_experts(rows[..., :-1], rows[..., -1], self.weights)

        # The slots that were in use are packed, and each result returns to the slot of its token.
        unused = (self.slots >= counts.unsqueeze(1)).flatten().int()
        packed = results.flatten(0, 1)[unused.argsort(stable=True)]
        returned, _ = self.combine.all_to_allv(packed, counts)
        results = returned[owners, self.slots - (sent.cumsum(0) - sent)[owners]]
        return (shares.unsqueeze(-1) * results[order.argsort()].view(TOKENS, CHOICES, -1)).sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = common.select_device(parser.parse_args().device)
    dist.init_process_group("covey")
    rank, size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    router = torch.randn(WIDTH, size * EXPERTS_PER_RANK).to(device)
    weights = (torch.randn(size * EXPERTS_PER_RANK, WIDTH, WIDTH) / WIDTH).to(device)
    layer = Layer(router, weights.chunk(size)[rank])
    tokens = torch.empty(TOKENS, WIDTH, device=device)
    torch.manual_seed(1 + rank)

    for _ in range(3):
        tokens.normal_()
        torch.testing.assert_close(layer(tokens), layer_alone(tokens, router, weights))
    print("the results are those of one process")

    if device.type == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = layer(tokens)
        for _ in range(3):
            tokens.normal_()
            graph.replay()
            torch.testing.assert_close(result, layer_alone(tokens, router, weights))
        print("so are those of the graph")

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
