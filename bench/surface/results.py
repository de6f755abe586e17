"""What a setting's races gave, as it is kept between measuring and reporting."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

from peers import LIMIT, Setting

VERSION = 1


@dataclass(frozen=True)
class Race:
    """Medians over the rounds: microseconds, and the peer's time over Covey's, with quartiles."""

    covey: float
    peer: float
    ratio: float
    low: float
    high: float


@dataclass
class Results:
    setting: Setting
    machine: str
    versions: dict[str, str] = field(default_factory=dict)
    # By cell, as in allreduce:float32:1024, and then by peer.
    races: dict[str, dict[str, Race]] = field(default_factory=dict)

    def best(self, cell: str) -> tuple[str, Race]:
        """The peer that Covey leads by least. Times of different races do not compare."""
        rivals = [(peer, race) for peer, race in self.races[cell].items() if peer != LIMIT]
        return min(rivals, key=lambda rival: rival[1].ratio)

    def rows(self) -> dict[str, list[str]]:
        """The cells of each operation and type."""
        rows: dict[str, list[str]] = {}
        for cell in self.races:
            rows.setdefault(cell.rsplit(":", 1)[0], []).append(cell)
        return rows

    def mean(self, cells: list[str]) -> float:
        return math.exp(sum(math.log(self.best(cell)[1].ratio) for cell in cells) / len(cells))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}))


def load(path: Path) -> Results:
    saved = json.loads(path.read_text())
    if saved.get("version") != VERSION:
        raise SystemExit(f"{path} has no results of version {VERSION}")
    races = {
        cell: {peer: Race(**race) for peer, race in by_peer.items()}
        for cell, by_peer in saved["races"].items()
    }
    return Results(Setting(**saved["setting"]), saved["machine"], saved["versions"], races)


def size_of(cell: str) -> str:
    size = int(cell.rsplit(":", 1)[1])
    if cell.startswith("barrier"):
        return ""
    for unit, name in [(1 << 20, "MiB"), (1 << 10, "KiB")]:
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def title_of(row: str) -> str:
    operation, dtype = row.split(":")
    name = {"message": "send and receive"}.get(operation, operation.replace("_", "-"))
    return name if dtype == "float32" else f"{name}, {dtype}"


def summary(results: Results) -> str:
    """For a terminal: how many times as fast as the best peer, and which that is."""
    lines = []
    for row, cells in results.rows().items():
        best = [results.best(cell) for cell in cells]
        figures = "".join(f"{race.ratio:7.2f} {peer[:10]:<10}" for peer, race in best)
        lines.append(f"{title_of(row):<26}{results.mean(cells):6.2f} |{figures}".rstrip())
    return "\n".join(lines)
