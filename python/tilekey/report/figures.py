"""The pictures. Each function takes one group's cases, and yields what they have to show: figures,
and sentences about what those leave out."""

from collections.abc import Iterator, Sequence, Sized
from typing import Any, Literal

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, NullFormatter

from tilekey.report.families import families, spread, varying
from tilekey.report.results import Candidate, Case, verdict

Shown = Iterator[Figure | str]

MOST_LINES, MOST_MAPS, MOST_BARS = 8, 4, 40


def _plain(text: str) -> str:
    """Keep matplotlib from reading a file's text as mathematics."""
    return text.replace("$", r"\$")


def _start(title: str, x: str, y: str, height: float = 4) -> tuple[Figure, Any]:
    figure = Figure(figsize=(8, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=_plain(x), ylabel=_plain(y), title=_plain(title))


def _logarithmic(axes: Any, y_unit: str = "") -> None:
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    axes.xaxis.set_major_formatter("{x:.10g}")
    axes.yaxis.set_major_formatter(EngFormatter(y_unit))
    low, high = axes.get_ylim()
    axes.yaxis.set_minor_formatter(EngFormatter(y_unit) if high < 10 * low else NullFormatter())
    axes.grid(alpha=0.3)


def _legend(figure: Figure, *more: Line2D) -> None:
    handles = [*figure.axes[0].get_legend_handles_labels()[0], *more]
    figure.legend(handles=handles, loc="outside right center", frameon=False, fontsize=8)


def _key(label: str, style: Literal["-", "--", ":", "-."]) -> Line2D:
    return Line2D([], [], color="black", linestyle=style, label=label)


def _errors(candidates: Sequence[Candidate]) -> list[list[float]]:
    return [
        [max(0, c.seconds - c.low) for c in candidates],
        [max(0, c.high - c.seconds) for c in candidates],
    ]


def _left_out(shown: Sized, of: int, what: str) -> Shown:
    if len(shown) < of:
        yield f"That leaves out {of - len(shown)} of the {of} {what}."


def _size(case: Case) -> int:
    return case.bytes_moved


def _some(cases: list[Case]) -> list[Case]:
    return spread(sorted(cases, key=_size), MOST_LINES)


def _map(cases: list[Case], x: int, y: int, family: str, colours: dict[str, Any]) -> Figure:
    columns, rows = (sorted({case.shape[d] for case in cases}) for d in (x, y))
    title = "The fastest split" + (family and f", with {family}")
    figure, axes = _start(title, cases[0].axes[x], cases[0].axes[y], 1.9 + 0.5 * len(rows))
    for case in cases:
        best, usual = case.best, case.default
        column, row = columns.index(case.shape[x]), rows.index(case.shape[y])
        tie = any(c.tied and c.split != best.split for c in case.candidates)
        colour = colours[best.split]
        axes.bar(column, 1, 1, row - 0.5, color=colour, edgecolor="white", hatch="//" * tie)
        behind = "" if usual.tied else f"\n+{usual.seconds / best.seconds - 1:.0%}"
        text = f"{best.threads}{behind}{'?' * usual.unsure}"
        axes.text(column, row, text, ha="center", va="center", fontsize=8)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.margins(0)
    key = [Patch(color=colour, label=_plain(split)) for split, colour in colours.items()]
    key.append(Patch(facecolor="silver", edgecolor="white", hatch="//", label="splits tie"))
    note = "In each cell: its threads, how far behind the default is, and ? if that is unsure"
    figure.legend(handles=key, loc="outside lower center", ncols=5, frameon=False, title=note)
    return figure


def winners(cases: list[Case]) -> Shown:
    """Which split wins where, over the two lengths that vary most."""
    ranked = [case for case in cases if case.shape and len(case.candidates) > 1]
    if len(ranked) < 2:
        return
    x, y = (varying(ranked) * 2)[:2]
    splits = sorted({c.split for case in ranked for c in case.candidates})
    colours = {split: colormaps["Set2"](i % 8) for i, split in enumerate(splits)}
    found = families(ranked, (x, y))
    shown = spread(list(found), MOST_MAPS)
    yield from (_map(found[family], x, y, family, colours) for family in shown)
    yield from _left_out(shown, len(found), "families of shapes")


def times(cases: list[Case]) -> Shown:
    """The default's time along the length that varies most, beside its limit and the model's."""
    if not cases[0].shape or len(cases) < 2:
        return
    x = varying(cases)[0]
    figure, axes = _start("The default plan's time", cases[0].axes[x], "")
    found = families(cases, (x,))
    shown = spread(list(found), MOST_LINES)
    for i, family in enumerate(shown):
        lengths, usual = [c.shape[x] for c in found[family]], [c.default for c in found[family]]
        style = {"color": f"C{i}", "linewidth": 1}
        label = _plain(family) or "measured"
        seconds = [c.seconds for c in usual]
        axes.errorbar(lengths, seconds, _errors(usual), fmt=".-", capsize=3, label=label, **style)
        limits = [max(c.memory_seconds, c.arithmetic_seconds) for c in found[family]]
        axes.plot(lengths, limits, ":", marker="_", **style)
        axes.plot(lengths, [c.modelled_seconds or float("nan") for c in usual], "--", **style)
    _logarithmic(axes, "s")
    _legend(figure, _key("modelled", "--"), _key("the limit", ":"))
    yield figure
    yield from _left_out(shown, len(found), "families of shapes")


def bandwidth(cases: list[Case]) -> Shown:
    """The roof of an operator that only moves data: a plain loop's rate, at each size."""
    cases = sorted((c for c in cases if c.bytes_moved and not c.multiply_adds), key=_size)
    if not cases:
        return
    figure, axes = _start("Bandwidth against size", "bytes moved", "")
    sizes = [case.bytes_moved for case in cases]
    axes.plot(sizes, [c.bytes_moved / c.memory_seconds for c in cases], "k_:", label="the limit")
    _rates(axes, sizes, cases, sizes)
    for level, size in enumerate(cases[0].machine.caches, start=1):
        axes.axvline(size, color="grey", linewidth=0.7)
        axes.text(size, 0.02, f" L{level}", transform=axes.get_xaxis_transform(), color="grey")
    _logarithmic(axes, "B/s")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    _legend(figure)
    yield figure


def _rates(axes: Any, x: Sequence[float], cases: list[Case], work: Sequence[float]) -> None:
    rates = [w / case.best.seconds for w, case in zip(work, cases, strict=True)]
    slower, faster = reversed(_errors([case.best for case in cases]))
    errors = [
        [rate * e / case.best.seconds for rate, e, case in zip(rates, side, cases, strict=True)]
        for side in (slower, faster)
    ]
    axes.errorbar(x, rates, errors, fmt="o", markersize=4, capsize=3, label="the fastest split")


def roofline(cases: list[Case]) -> Shown:
    """Operations a second, against operations for each byte. A multiply-add is two."""
    cases = [case for case in cases if case.multiply_adds and case.bytes_moved]
    if not cases:
        return
    figure, axes = _start("Roofline", "operations for each byte", "")
    work = [2 * case.multiply_adds for case in cases]
    intensity = [w / case.bytes_moved for w, case in zip(work, cases, strict=True)]
    _rates(axes, intensity, cases, work)
    peak = max(2 * case.multiply_adds / case.arithmetic_seconds for case in cases)
    rates = sorted({case.bytes_moved / case.memory_seconds for case in cases})
    for rate, style in zip(spread(rates, 2), ("k-", "k:"), strict=False):
        x = [min(*intensity, peak / rate) / 2, peak / rate, 2 * max(*intensity, peak / rate)]
        axes.plot(x, [x[0] * rate, peak, peak], style, label=f"the roof at {rate / 1e9:.0f} GB/s")
    _logarithmic(axes, "OP/s")
    _legend(figure)
    yield figure


def scaling(cases: list[Case]) -> Shown:
    """The best time on each number of threads against the best on one, and the model's beyond."""
    figure, axes = _start("Scaling, measured and modelled", "cores", "speed against one core")
    shown = _some(cases)
    for i, case in enumerate(shown):
        best = {c.threads: c for c in reversed(case.candidates)}
        if 1 in best and len(best) > 1:
            gains = [best[1].seconds / c.seconds for c in best.values()]
            errors = [best[1].seconds * (c.high - c.low) / 2 / c.seconds**2 for c in best.values()]
            axes.errorbar(list(best), gains, list(map(abs, errors)), fmt=f"C{i}o", capsize=3)
        model = case.modelled_scaling
        gains = [model.get(1, 0) / seconds for seconds in model.values()]
        axes.plot(list(model), gains, f"C{i}--", linewidth=1, label=_plain(case.label))
    if any(len(line.get_xdata()) for line in axes.lines):
        _logarithmic(axes)
        _legend(figure, Line2D([], [], color="black", marker="o", linestyle="", label="measured"))
        yield figure
        yield "Dashed lines are modelled. They assume one socket's bandwidth, and leave out NUMA."
        yield from _left_out(shown, len(cases), "shapes")


def timeline(cases: list[Case]) -> Shown:
    """The default plan's blocks on each thread. A gap is a thread that waits."""
    shown = _some([case for case in cases if case.timeline])
    if not shown:
        return
    lanes = [(case, t) for case in shown for t in sorted({s[0] for s in case.timeline})]
    title = "The default's blocks on each thread, coloured by phase"
    figure, axes = _start(title, "share of the run", "", 1.2 + 0.25 * len(lanes))
    for lane, (case, thread) in enumerate(lanes):
        length = max(s[3] for s in case.timeline) or 1
        for _, phase, start, end in (s for s in case.timeline if s[0] == thread):
            axes.barh(lane, (end - start) / length, 0.8, start / length, color=f"C{phase % 10}")
    axes.set_yticks(range(len(lanes)), [f"{_plain(case.label)}, thread {t}" for case, t in lanes])
    axes.set_xlim(0, 1)
    axes.invert_yaxis()
    yield figure
    yield from _left_out(shown, len(cases), "shapes")


def changes(pairs: list[tuple[Case, Case]]) -> Shown:
    """The default's speed in a later file against an earlier one. Grey is within the noise."""
    shown = spread(pairs, MOST_BARS)
    title = "What got faster or slower, from the first file to the last"
    figure, axes = _start(title, "change in speed, %", "", 1.2 + 0.25 * len(shown))
    colours = {"faster": "tab:green", "slower": "tab:red", "tie": "silver"}
    for lane, (old, new) in enumerate(shown):
        ratio = old.default.seconds / new.default.seconds
        noise = sum(abs(c.high - c.low) / 2 / c.seconds for c in (old.default, new.default))
        axes.barh(
            lane, 100 * (ratio - 1), xerr=100 * ratio * noise, color=colours[verdict(old, new)]
        )
    axes.set_yticks(range(len(shown)), [_plain(new.label) for _, new in shown])
    axes.axvline(0, color="black", linewidth=0.7)
    axes.invert_yaxis()
    yield figure
    yield from _left_out(shown, len(pairs), "shapes")
