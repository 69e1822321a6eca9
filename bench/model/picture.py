"""The README's picture: for each model, a bar for each contestant in each case."""

from pathlib import Path

from matplotlib.figure import Figure

BARS = {
    "on tilekey": ("llama.cpp on tilekey", "#0b6fb8"),
    "best": ("llama.cpp at its best setting", "#9aa3ab"),
}


def draw(speeds: dict[str, dict[str, dict[str, float]]], path: Path) -> None:
    """Bars are relative to llama.cpp, since the cases' rates differ tenfold."""
    cases = list(dict.fromkeys(case for rows in speeds.values() for case in rows))
    figure = Figure(figsize=(2 + 3.5 * len(speeds), 1.3 + 0.42 * len(cases)), layout="constrained")
    panels = figure.subplots(1, len(speeds), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (model, rows) in zip(panels, speeds.items(), strict=True):
        for place, (column, (label, colour)) in enumerate(BARS.items()):
            heights = [cases.index(case) + 0.4 * place - 0.2 for case in rows]
            lengths = [row[column] / row["best"] for row in rows.values()]
            bars = axes.barh(heights, lengths, 0.38, color=colour, label=label)
            axes.bar_label(bars, [f"{row[column]:,.0f}" for row in rows.values()], padding=3)
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(model)
    panels[0].set_yticks(range(len(cases)), cases)
    panels[0].invert_yaxis()
    figure.supxlabel("times llama.cpp's speed; the labels are tokens a second", size="medium")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    figure.savefig(path, dpi=100)
