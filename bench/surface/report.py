"""Writes a page and a plot for each setting that run.py has measured.

python3 bench/surface/report.py docs/speed build/surface/*.json
"""

import argparse
from pathlib import Path

from peers import LIMIT, Setting
from results import Race, Results, load, size_of, title_of

LOST = 0.95


def heading_of(setting: Setting) -> str:
    if setting.link == "gpu":
        return f"{setting.ranks} processes on one GPU"
    link = "over TCP" if setting.link == "tcp" else "in shared memory"
    return f"{setting.ranks} ranks on {setting.cores} cores, {link}"


def microseconds(time: float) -> str:
    return f"{time:,.0f}" if time >= 100 else f"{time:.1f}" if time >= 10 else f"{time:.2f}"


def with_spread(race: Race) -> str:
    return f"**{race.ratio:.2f}** ({race.low:.2f} to {race.high:.2f})"


def table(heads: list[str], rows: list[list[str]]) -> list[str]:
    rule = "|---|" + "--:|" * (len(heads) - 1)
    return [f"| {' | '.join(heads)} |", rule, *(f"| {' | '.join(row)} |" for row in rows)]


def means(results: Results) -> list[str]:
    rows = []
    for row, cells in results.rows().items():
        ratios = [results.best(cell)[1].ratio for cell in cells]
        lost = [
            size_of(cell) or "yes"
            for cell, ratio in zip(cells, ratios, strict=True)
            if ratio < LOST
        ]
        rows.append(
            [
                title_of(row).capitalize(),
                f"{results.mean(cells):.2f}",
                f"{min(ratios):.2f}",
                ", ".join(lost),
            ]
        )
    return table(["Operation", "Geometric mean", "Least", f"Below {LOST}"], rows)


def every_cell(results: Results) -> list[str]:
    peers = [peer for peer in results.versions if peer != LIMIT]
    rows = []
    for row, cells in results.rows().items():
        for cell in cells:
            races = results.races[cell]
            best, race = results.best(cell)
            figures = [
                with_spread(race) if peer == best else f"{races[peer].ratio:.2f}" for peer in peers
            ]
            distance = f"{1 / races[LIMIT].ratio:.2f}" if LIMIT in races else ""
            rows.append(
                [title_of(row), size_of(cell), microseconds(race.covey), *figures, distance]
            )
    return table(["Operation", "Size", "Covey, us", *peers, "Times the limit"], rows)


def page(results: Results, has_plot: bool) -> str:
    peers = sorted({version for peer, version in results.versions.items() if peer != LIMIT})
    limit = f" The limit is {results.versions[LIMIT]}." if LIMIT in results.versions else ""
    lines = [
        f"# {heading_of(results.setting)}",
        "",
        "How many times as fast as its best peer Covey is. [Performance](../performance.md#method)",
        "has the method, and `make bench-peers` writes this page.",
        "",
        f"- Machine: {results.machine}.{limit}",
        f"- Peers: {'; '.join(peers)}.",
        "",
        *means(results),
        "",
        *([f"![The same, by size]({results.setting.name}.png)", ""] if has_plot else []),
        "Each peer has a race of its own. The best is bold and has its quartiles, and Covey's",
        "time is from that race.",
        "",
        *every_cell(results),
    ]
    return "\n".join(lines) + "\n"


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = {row: cells for row, cells in results.rows().items() if size_of(cells[0])}
    figure = Figure(figsize=(11, 5), layout="constrained")
    panels = figure.subplots(2, (len(rows) + 1) // 2, sharey=True, squeeze=False).flatten()
    for panel, (row, cells) in zip(panels, rows.items(), strict=False):
        sizes = [size_of(cell).replace(" ", "\n") for cell in cells]
        for peer in (peer for peer in results.versions if peer != LIMIT):
            races = [results.races[cell][peer] for cell in cells]
            panel.plot(sizes, [race.ratio for race in races], marker=".", label=peer)
            panel.fill_between(
                sizes, [race.low for race in races], [race.high for race in races], alpha=0.2
            )
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set_yscale("log", base=2)
        panel.set_ylim(1 / 2, 128 if results.setting.link == "gpu" else 16)  # Gloo may lie above
        panel.yaxis.set_major_formatter("{x:g}")
        panel.set_title(title_of(row), fontsize=10)
        panel.tick_params(labelsize=8)
        panel.grid(alpha=0.3)
    figure.supylabel("Covey is this many times as fast", fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=80, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--no-plots", action="store_true", help="which take matplotlib")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for results in map(load, arguments.results):
        path = arguments.folder / f"{results.setting.name}.md"
        path.write_text(page(results, not arguments.no_plots))
        if not arguments.no_plots:
            plot(results, path.with_suffix(".png"))
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
