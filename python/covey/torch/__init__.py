"""Covey as a backend of torch.distributed. `init_process_group("covey")` needs no import."""

from typing import Any

import _covey_autoload
from covey.torch import _backend
from covey.torch._elastic import Elastic
from covey.torch._narrow import narrow_ddp, narrow_fsdp
from covey.torch._symmetric import Exchange, all_to_all_nd, on_window, reduce_scatter_offset

__all__ = [
    "Elastic",
    "Exchange",
    "all_to_all_nd",
    "narrow_ddp",
    "narrow_fsdp",
    "on_window",
    "reduce_scatter_offset",
]

_covey_autoload.register()


def __getattr__(name: str) -> Any:
    """`Backend` is compiled when it is first needed."""
    if name == "Backend":
        return _backend.shim().Backend
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
