"""torch.compile with functional collectives: sharded data parallelism, written out by hand.

Each rank keeps a slice of the flattened weights. One graph gathers them, runs the model and
averages the loss, and its backward graph reduce-scatters the gradients.

covey run -n 4 -- python compiled.py
"""

import common
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
import torch.nn.functional as F
from torch import Tensor, nn


def main() -> None:
    parser = common.options(__doc__)
    parser.add_argument("--compiler", choices=["inductor", "aot_eager"], default="inductor")
    args = parser.parse_args()

    device = common.select_device(args.device)
    dist.init_process_group(args.backend, device_id=device if device.type == "cuda" else None)
    rank, ranks, world = dist.get_rank(), dist.get_world_size(), dist.group.WORLD

    model = common.transformer(args.layers)
    shapes = {name: weight.shape for name, weight in model.named_parameters()}
    sizes = [shape.numel() for shape in shapes.values()]
    flat = nn.utils.parameters_to_vector(model.parameters()).detach()
    padding = -len(flat) % ranks
    shard = nn.Parameter(F.pad(flat, (0, padding)).chunk(ranks)[rank].to(device, copy=True))
    model.to("meta")  # Only its structure is needed from here on.
    optimizer = torch.optim.SGD([shard], lr=args.lr)

    @torch.compile(backend=args.compiler, fullgraph=True)
    def forward(shard: Tensor, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """This rank's term of the global loss, and the sum of all ranks' terms."""
        pieces = collectives.all_gather_tensor_autograd(shard, 0, world).split([*sizes, padding])
        weights = {name: pieces[i].view(shapes[name]) for i, name in enumerate(shapes)}
        logits = torch.func.functional_call(model, weights, (inputs,))
        term = common.next_token_loss(logits, targets) / ranks
        return term, collectives.all_reduce(term.detach(), "sum", world)

    for step, batch in enumerate(common.batches(args.steps)):
        term, loss = forward(shard, *common.share(batch.to(device), rank, ranks))
        term.backward()
        optimizer.step()
        optimizer.zero_grad()
        common.report(step, loss)

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
