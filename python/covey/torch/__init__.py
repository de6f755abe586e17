"""Covey as a backend of torch.distributed. `init_process_group("covey")` needs no import."""

from typing import Any

from _covey_autoload import register
from covey.torch._backend import create_backend, shim
from covey.torch._elastic import Elastic
from covey.torch._narrow import narrow_ddp, narrow_fsdp
from covey.torch._symmetric import Exchange, all_to_all_nd, on_window, reduce_scatter_offset

__all__ = [
    "Elastic",
    "Exchange",
    "all_to_all_nd",
    "create_backend",
    "narrow_ddp",
    "narrow_fsdp",
    "on_window",
    "reduce_scatter_offset",
]

register()


def __getattr__(name: str) -> Any:
    """`Backend` is compiled when it is first needed."""
    if name == "Backend":
        return shim().Backend
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
