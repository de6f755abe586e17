"""Data-parallel training that outlives its ranks."""

import contextlib
import io
import logging
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from covey.torch._backend import ELASTIC, shim
from covey.torch._narrow import narrow_ddp

_log = logging.getLogger("covey")

# The flags that ranks agree on, each of which holds only if it holds on all.
_SUCCEEDED, _NOT_YET_TIME_TO_LOOK = 1, 2

# Seconds between looks for a replacement. A look holds up training for a tenth of that.
_FIRST_INTERVAL, _LONGEST_INTERVAL = 2.0, 60.0

_MOST_FRUITLESS_REPAIRS = 3


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


class Elastic:
    """Takes the place of init_process_group and of DistributedDataParallel's constructor.

        job = Elastic(model, optimizer)
        while job.step < steps:
            with job.attempt() as ddp:
                optimizer.zero_grad()
                loss_of(ddp, job.step).backward()
            if job.committed:
                optimizer.step()

    The default group is made anew whenever ranks go or come, so ask it for the rank and the size
    inside each attempt. A rank that joins gets `step`, and the state of `model` and of `others`.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        *others: Stateful,
        step: int = 0,
        timeout: timedelta = timedelta(minutes=10),
        wait_for_replacements: timedelta = timedelta(0),
        wire: torch.dtype | str | None = None,
        **ddp_options: Any,
    ) -> None:
        """After a loss, training pauses for up to `wait_for_replacements`, and then goes on."""
        if dist.is_initialized():
            raise RuntimeError("Elastic makes the default group, so leave out init_process_group")
        for name, time_span in (
            ("timeout", timeout),
            ("wait_for_replacements", wait_for_replacements),
        ):
            if not isinstance(time_span, timedelta):
                raise TypeError(f"{name} is {time_span!r}, and must be a datetime.timedelta")
        self.step = step
        """How many attempts have been committed."""
        self.committed = False
        """Whether the last attempt succeeded on all ranks that go on."""
        self._model, self._holders, self._ddp_options = model, (model, *others), ddp_options
        self._timeout, self._patience = timeout, wait_for_replacements.total_seconds()
        self._wire = wire
        self._ddp: DistributedDataParallel | None = None
        self._interval, self._look_at, self._is_time_to_look = _FIRST_INTERVAL, 0.0, False
        self._is_broken, self._fruitless_repairs, self._last_failure = False, 0, ""
        self._backend: Any = shim().Backend.from_env(timeout)
        is_newcomer = self._backend.is_newcomer
        self._full_size = 0 if is_newcomer else self._backend.size()
        if is_newcomer:
            self._regroup()
        else:
            self._move_to(self._backend)
        self._pause = 0.0
        self._share_state(list(self._holders) if is_newcomer else [model])
        if is_newcomer:
            self._take_in_all()  # as the others go on doing

    @contextlib.contextmanager
    def attempt(self) -> Iterator[DistributedDataParallel]:
        """One forward and backward pass, which counts on all ranks or on none."""
        self._repair()
        self.committed = False
        buffers = [(buffer, buffer.clone()) for buffer in self._model.buffers()]
        if self._ddp is None:
            self._ddp = self._wrap_model()
        with self._forgiving():
            yield self._ddp
            self._backend.synchronize()
        self.committed = self._agree()
        self.step += self.committed
        if not self.committed:
            with torch.no_grad():
                for buffer, saved in buffers:
                    buffer.copy_(saved)

    def _wrap_model(self) -> DistributedDataParallel:
        ddp = DistributedDataParallel(self._model, init_sync=False, **self._ddp_options)
        if self._wire is not None:
            narrow_ddp(ddp, self._wire, seed=self.step)
        return ddp

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        """Autograd and futures turn a DistBackendError into other RuntimeErrors."""
        try:
            yield
        except RuntimeError as problem:
            if not self._backend.has_failed:
                raise
            self._last_failure = str(problem).partition("\n")[0]
            _log.warning("Covey: step %d: %s", self.step, self._last_failure)
            self._backend.revoke()  # some ranks may be waiting on the CPU, and others on the GPU

    def _agree(self) -> bool:
        flags = 0 if self._backend.has_failed else _SUCCEEDED
        flags |= _NOT_YET_TIME_TO_LOOK if time.monotonic() < self._look_at else 0
        flags = self._backend.agree(flags)
        self._is_time_to_look = not flags & _NOT_YET_TIME_TO_LOOK
        self._is_broken = not flags & _SUCCEEDED
        return not self._is_broken

    def _move_to(self, backend: Any) -> None:
        if self._ddp is not None:
            self._ddp._remove_autograd_hooks()
            self._ddp = None
        if dist.is_initialized():
            dist.destroy_process_group()
        if backend is not self._backend:
            self._backend.shutdown()
        self._backend = backend
        dist.init_process_group(
            "covey",
            store=dist.HashStore(),
            rank=backend.rank(),
            world_size=backend.size(),
            timeout=self._timeout,
            pg_options=backend,
        )
        assert dist.group.WORLD is not None
        dist.group.WORLD._set_group_desc(ELASTIC)

    def _regroup(self) -> None:
        """Drops the lost. It also gives a grown group the full timeout for its agreements."""
        self._move_to(self._backend.shrink([], 0, None))

    def _repair(self) -> None:
        if self._is_broken:
            size = self._backend.size()
            self._regroup()
            self._count_fruitless_repair(size == self._backend.size())
            self._pause, self._interval = self._patience, _FIRST_INTERVAL
            self._take_in_all()
            return
        self._fruitless_repairs = 0
        if self._is_time_to_look and self._backend.size() < self._full_size:
            self._pause = self._interval / 10
            self._interval = min(2 * self._interval, _LONGEST_INTERVAL)
            self._take_in_all()

    def _count_fruitless_repair(self, is_fruitless: bool) -> None:
        """A mismatch or a timeout that comes again with every rank alive is the program's fault."""
        self._fruitless_repairs = self._fruitless_repairs + 1 if is_fruitless else 0
        if self._fruitless_repairs >= _MOST_FRUITLESS_REPAIRS:
            raise dist.DistBackendError(
                f"step {self.step} has failed {self._fruitless_repairs} times with no rank lost: "
                f"{self._last_failure}"
            )

    def _take_in_all(self) -> None:
        while self._pause and self._backend.size() < self._full_size:
            try:
                self._backend = self._backend.grow(1, timedelta(seconds=self._pause))
            except dist.DistBackendError:
                break  # nobody came; if a member was lost, the next attempt finds out
            self._regroup()
            self._interval = _FIRST_INTERVAL
            self._share_state([])
            _log.warning("Covey: step %d: a replacement has joined", self.step)
        self._is_time_to_look, self._look_at = False, time.monotonic() + self._interval

    def _share_state(self, lacking: list[Stateful]) -> None:
        """Ranks keep their order and newcomers go last, so rank 0 has been here longest.

        `lacking` is as many of the first holders as this rank is to load.
        """
        while True:
            saved = io.BytesIO()
            if self._backend.rank() == 0:
                torch.save([holder.state_dict() for holder in self._holders], saved)
            progress = (self.step, self._full_size, self._fruitless_repairs)
            parcel: list[Any] = [progress, (self._pause, self._interval), saved.getvalue()]
            with self._forgiving():
                dist.broadcast_object_list(parcel, src=0, device=torch.device("cpu"))
            if self._agree():
                break
            self._regroup()
        self.step, self._full_size, self._fruitless_repairs = parcel[0]
        self._pause, self._interval = parcel[1]
        if self._full_size == 0:
            raise dist.DistBackendError("every rank that had the model is lost")
        if lacking:
            # It comes from a rank that has proved the job's secret.
            states = torch.load(io.BytesIO(parcel[2]), "cpu", weights_only=False)
            for holder, state in zip(lacking, states, strict=False):
                holder.load_state_dict(state)
