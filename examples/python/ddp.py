"""Data parallelism with DistributedDataParallel: every rank trains on a part of each batch.

torchrun --standalone --nproc-per-node 4 ddp.py
covey run -n 2 -- python ddp.py --model distilbert/distilgpt2 --lr 0.003
"""

from pathlib import Path

import common
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

LICENSE = Path(__file__).resolve().parent / "../../LICENSE"


def main() -> None:
    parser = common.options(__doc__)
    parser.add_argument("--model", help="a Hugging Face model in place of the tiny transformer")
    parser.add_argument("--text", type=Path, default=LICENSE, help="what --model is trained on")
    args = parser.parse_args()

    device = common.select_device(args.device)
    dist.init_process_group(args.backend)

    if args.model:
        import pretrained

        module = pretrained.LanguageModel(args.model)
        batches = pretrained.batches(args.model, args.text, args.steps)
    else:
        module = common.transformer(args.layers)
        batches = common.batches(args.steps)
    model = DistributedDataParallel(module.to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)

    for step, batch in enumerate(batches):
        inputs, targets = common.share(batch.to(device), dist.get_rank(), dist.get_world_size())
        loss = common.next_token_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        common.report(step, common.mean_over_ranks(loss))

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
