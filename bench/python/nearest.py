"""Covey's rule for a narrow allreduce, with rounding to nearest in place of stochastic rounding."""

import torch
from torch import Tensor

WIRES = ["bfloat16", "float8_e4m3"]
BLOCK = 16


def rounded(values: Tensor, wire: str) -> Tensor:
    """The nearest points of the wire's grid, for finite float32 rows. Ties go to the even one."""
    if wire == "bfloat16":
        return values.bfloat16().float()
    length = values.shape[-1]
    blocks = torch.nn.functional.pad(values, (0, -length % BLOCK)).unflatten(-1, (-1, BLOCK))
    # The least power of two that no magnitude exceeds goes to 256, which puts E4M3's least normal
    # value 2^14 below it.
    top = blocks.abs().amax(-1, keepdim=True).clamp(min=2.0**-112)
    mantissa, _ = top.frexp()
    scale = torch.where(mantissa == 0.5, top, top / mantissa) / 256
    on_grid = (blocks / scale).to(torch.float8_e4m3fn).float() * scale
    return on_grid.flatten(-2)[..., :length]


def average(rows: Tensor, wire: str) -> Tensor:
    """Of a row for each rank. As on one machine, the terms and the result are rounded."""
    return rounded(rounded(rows, wire).sum(0) / len(rows), wire)
