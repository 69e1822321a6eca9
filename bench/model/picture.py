"""The README's picture: a bar for each contestant in each case."""

from pathlib import Path

from matplotlib.figure import Figure

COLOURS = {"tilekey": "#0b6fb8", "llama.cpp": "#9aa3ab"}


def draw(speeds: dict[str, dict[str, float]], title: str, path: Path) -> None:
    """Bars are relative to llama.cpp, since the cases' rates differ tenfold."""
    figure = Figure(figsize=(8, 0.9 + 0.45 * len(speeds)), layout="constrained")
    axes = figure.subplots()
    for place, (name, colour) in enumerate(COLOURS.items()):
        lengths = [rates[name] / rates["llama.cpp"] for rates in speeds.values()]
        rows = [row + 0.4 * place - 0.2 for row in range(len(speeds))]
        bars = axes.barh(rows, lengths, 0.38, color=colour, label=name)
        axes.bar_label(bars, [f"{rates[name]:,.0f}" for rates in speeds.values()], padding=3)
    axes.set_yticks(range(len(speeds)), list(speeds))
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(title=title, xlabel="times llama.cpp's speed; the labels are tokens a second")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=100)
