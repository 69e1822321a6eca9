"""What the pictures have in common."""

from collections.abc import Iterator, Sized
from typing import Any, Literal

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

Shown = Iterator[Figure | str]
"""Figures, and sentences about what those leave out."""


def plain(text: str) -> str:
    """Keep matplotlib from reading a file's text as mathematics."""
    return text.replace("$", r"\$")


def start(title: str, x: str, y: str, height: float = 4) -> tuple[Figure, Any]:
    figure = Figure(figsize=(8, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=plain(x), ylabel=plain(y), title=plain(title))


def logarithmic(axes: Any, y_unit: str = "") -> None:
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    axes.xaxis.set_major_formatter("{x:.10g}")
    axes.yaxis.set_major_formatter(EngFormatter(y_unit))
    low, high = axes.get_ylim()
    axes.yaxis.set_minor_formatter(EngFormatter(y_unit) if high < 10 * low else NullFormatter())
    axes.grid(alpha=0.3)


def legend(figure: Figure, *more: Line2D) -> None:
    handles = [*figure.axes[0].get_legend_handles_labels()[0], *more]
    figure.legend(handles=handles, loc="outside right center", frameon=False, fontsize=8)


def key(label: str, style: Literal["-", "--", ":", "-."]) -> Line2D:
    return Line2D([], [], color="black", linestyle=style, label=label)


def left_out(shown: Sized, of: int, what: str) -> Shown:
    if len(shown) < of:
        yield f"That leaves out {of - len(shown)} of the {of} {what}."
