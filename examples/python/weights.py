"""A trainer sends its weights to inference ranks that were started apart from it.

    export WEIGHTS_SECRET=$(openssl rand -hex 16)
    python weights.py --rank 0 --size 3 &    # the trainer
    python weights.py --rank 1 --size 3 &
    python weights.py --rank 2 --size 3

Neither side needs a launcher or a process group, and either may have its own beside this. Tensors
reach Covey through DLPack, with no copy. `--device cuda:0` puts a rank's model on a GPU.
"""

import argparse
import os

import torch

import covey

TRAINER = 0
WIDTH = 64


def make_model(device: str) -> torch.nn.Module:
    layers = torch.nn.Linear(WIDTH, 256), torch.nn.GELU(), torch.nn.Linear(256, WIDTH)
    return torch.nn.Sequential(*layers).to(device)


def loss_on(model: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """The task is to reverse each row."""
    return torch.nn.functional.mse_loss(model(inputs), inputs.flip(1))


def share_weights(comm: covey.Comm, model: torch.nn.Module) -> None:
    """The same call on both sides. The group starts all broadcasts before it waits for any."""
    with covey.group():
        for tensor in model.state_dict().values():
            comm.broadcast(tensor, root=TRAINER)


def report(version: int, model: torch.nn.Module, device: str) -> None:
    questions = torch.randn(256, WIDTH, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        print(f"version {version}: loss {loss_on(model, questions.to(device)):.6f}", flush=True)


def train(comm: covey.Comm, model: torch.nn.Module, device: str, versions: int) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for version in range(versions):
        for _ in range(20):
            optimizer.zero_grad()
            loss_on(model, torch.randn(64, WIDTH, device=device)).backward()
            optimizer.step()
        share_weights(comm, model)
        report(version, model, device)


def serve(comm: covey.Comm, model: torch.nn.Module, device: str, versions: int) -> None:
    for version in range(versions):
        share_weights(comm, model)
        report(version, model, device)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rank", type=int, required=True, help="0 is the trainer")
    parser.add_argument("--size", type=int, required=True, help="the ranks, with the trainer")
    parser.add_argument("--address", default="127.0.0.1:29700", help="where the trainer listens")
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--versions", type=int, default=3, help="how often weights are sent")
    args = parser.parse_args()
    # Not an argument, since any user of the machine can read those.
    secret = os.environ.get("WEIGHTS_SECRET") or parser.error("set WEIGHTS_SECRET on all ranks")

    if args.device != "cpu":
        torch.cuda.set_device(args.device)
    model = make_model(args.device)
    with covey.Comm.from_address(
        args.address, secret, rank=args.rank, size=args.size, device=args.device, name="weights"
    ) as comm:
        role = train if comm.rank == TRAINER else serve
        role(comm, model, args.device, args.versions)


if __name__ == "__main__":
    main()
