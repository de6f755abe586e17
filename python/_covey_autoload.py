"""Makes "covey" a backend's name. It runs inside `import torch`, so it loads nothing of Covey."""

from typing import Any


def _create(options: Any, given: Any) -> Any:
    from covey.torch._backend import create_backend

    return create_backend(options, given)


def register() -> None:
    try:
        import torch.distributed as dist

        if dist.is_available() and "covey" not in dist.Backend.backend_list:
            dist.Backend.register_backend(
                "covey", _create, extended_api=True, devices=["cpu", "cuda"]
            )
    except Exception as problem:  # or PyTorch could not be imported at all
        import warnings

        warnings.warn(f"Covey could not register its backend: {problem!r}", stacklevel=1)
