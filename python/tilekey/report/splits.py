"""The picture of a sweep: a map for each split, of how far it is behind the fastest."""

import math
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tilekey.report.drawing import Shown, left_out, plain
from tilekey.report.families import families, spread, varying
from tilekey.report.results import Candidate, Case

MOST_MAPS = 4
WINS, TIES = "#7fc8a9", "#e4e8ec"


class Cell(NamedTuple):
    text: str
    colour: Any
    unsure: bool = False


def _shade(gap: float) -> Any:
    """It starts well away from a tie's colour, and is darkest from three times as long."""
    return colormaps["YlOrRd"](0.1 + 0.5 * min(1, math.log1p(gap) / math.log(3)) ** 0.6)


def _behind(case: Case, c: Candidate) -> Cell:
    standing, gap = case.standing(c), c.seconds / case.best.seconds - 1
    if standing == "tie":
        return Cell("tie", TIES)
    text = f"+{gap:.0%}" if gap < 1 else f"{gap + 1:.1f}x"
    return Cell(text, _shade(gap)) if standing == "behind" else Cell(f"{text}?", TIES, True)


def cells_of(case: Case) -> dict[str, Cell]:
    """A split wins only where every other is surely behind it."""
    bests = {c.split: c for c in reversed(case.candidates)}
    cells = {split: _behind(case, c) for split, c in bests.items()}
    others = [cell for split, cell in cells.items() if split != case.best.split]
    if all(cell.text != "tie" for cell in others):
        unsure = any(cell.unsure for cell in others)
        cells[case.best.split] = Cell("best?", TIES, True) if unsure else Cell("best", WINS)
    return cells


def _default(case: Case) -> Cell:
    cell = _behind(case, case.default)
    return cell._replace(text="ok") if cell.text == "tie" else cell


def _map(cases: list[Case], x: int, y: int, family: str) -> Figure:
    columns, rows = (sorted({case.shape[d] for case in cases}) for d in (x, y))
    panels: dict[str, list[tuple[Case, Cell]]] = {}
    for case in cases:
        for split, cell in sorted(cells_of(case).items()):
            panels.setdefault(f"split {plain(split)}", []).append((case, cell))
    panels["the planner's choice"] = [(case, _default(case)) for case in cases]

    across = max(1, min(len(panels), 21 // max(5, len(columns))))
    down = -(-len(panels) // across)
    figure = Figure(figsize=(9, 1 + down * (0.9 + 0.3 * len(rows))), layout="constrained")
    figure.suptitle("How far behind the fastest" + plain(family and f", with {family}"))
    for number, (title, cells) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, number + 1, xlabel=plain(cases[0].axes[x]))
        axes.set_title(title, fontsize=10)
        for case, cell in cells:
            column, row = columns.index(case.shape[x]), rows.index(case.shape[y])
            style = {"color": cell.colour, "edgecolor": "white", "hatch": "////" * cell.unsure}
            axes.bar(column, 1, 1, row - 0.5, **style)
            axes.text(column, row, cell.text, ha="center", va="center", fontsize=7)
        first = number % across == 0
        axes.set_xticks(range(len(columns)), list(map(str, columns)), fontsize=7)
        axes.set_yticks(range(len(rows)), [str(row) * first for row in rows], fontsize=7)
        axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-0.5, len(rows) - 0.5))
        axes.set_ylabel(plain(cases[0].axes[y]) * first)
    key = [
        Patch(color=WINS, label="surely the fastest"),
        Patch(color=TIES, label="as fast as the fastest"),
        Patch(facecolor=TIES, edgecolor="white", hatch="////", label="unsure"),
        *(Patch(color=_shade(gap), label=f"{gap:.0%} longer") for gap in (0.05, 0.3, 1)),
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    return figure


def gaps(cases: list[Case]) -> Shown:
    """Over the two lengths that vary most. Each split has its fastest blocks, tile and target."""
    ranked = [case for case in cases if case.shape and len(case.candidates) > 1]
    if len(ranked) < 2:
        return
    x, y = (varying(ranked) * 2)[:2]
    found = families(ranked, (x, y))
    shown = spread(list(found), MOST_MAPS)
    yield from (_map(found[family], x, y, family) for family in shown)
    yield from left_out(shown, len(found), "families of shapes")
