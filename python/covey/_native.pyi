from typing import TypeAlias, final

_Config: TypeAlias = tuple[str | None, int, int, int]
_Counter: TypeAlias = tuple[str, str, str, int, int, int, int]
_Record: TypeAlias = tuple[str, str, str, str, int, int, int, int, int, int, str, int, int, int]

ALLREDUCE: int
REDUCE: int
BROADCAST: int
REDUCE_SCATTER: int
ALLGATHER: int
GATHER: int
SCATTER: int
ALLTOALL: int
BARRIER: int
REDUCE_SCATTERV: int
ALLGATHERV: int
GATHERV: int
SCATTERV: int
ALLTOALLV: int
SEND: int
RECV: int
RECV_ANY: int

@final
class Request:
    """A call that was made. It goes on, and keeps its arrays, even if this is dropped."""

    def wait(self) -> None:
        """Waits for the call's end, and raises its error."""

    def test(self) -> bool:
        """Whether the call has ended. Raises its error."""

    @property
    def source(self) -> int | None:
        """Who sent, once a receive from any rank has ended."""

@final
class Handle:
    def place(self) -> tuple[int, int, int]: ...
    def issue(
        self,
        kind: int,
        send: int,
        recv: int,
        count: int,
        dtype: int,
        op: int,
        scale: bytes,
        rank: int,
        tag: int,
        send_blocks: bytes,
        recv_blocks: bytes,
        wire: int,
        seed: int,
        seed_offset: int,
        stream: int,
        timeout_ms: int,
        wait: bool,
        origin: bytes,
        keep: object,
        /,
    ) -> Request: ...
    def refuse(self) -> None: ...
    def notice_cuda(self, address: int, /) -> None: ...
    def split(self, color: int, key: int, config: _Config, /) -> Handle: ...
    def shrink(self, excluded: bytes, config: _Config, /) -> Handle: ...
    def grow(self, id: bytes | None, newcomers: int, config: _Config, /) -> Handle: ...
    def status(self) -> None: ...
    def revoke(self) -> None: ...
    def health(self, rank: int, /) -> int: ...
    def agree(self, flags: int, /) -> int: ...
    def counters(self) -> list[_Counter]: ...
    def records(self) -> list[_Record]: ...
    def busy(self) -> bool: ...
    def close(self) -> None: ...

def version() -> str: ...
def make_id() -> bytes: ...
def from_env(config: _Config, /) -> Handle: ...
def from_address(address: str, secret: str, rank: int, size: int, config: _Config, /) -> Handle: ...
def from_id(id: bytes, rank: int, size: int, config: _Config, /) -> Handle: ...
def group_begin() -> None: ...
def group_end() -> list[Request]: ...
def in_group() -> bool: ...
def dump(folder: bytes | None, /) -> None: ...
def buffer_address(view: memoryview, /) -> int: ...
def read_dlpack(capsule: object, /) -> tuple[int, int, tuple[int, int, int], bool, bool]:
    """The address, the count, the type, whether it is contiguous and whether it is read-only."""
