"""The pictures of one group's cases, but for that of their splits."""

from collections.abc import Sequence
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from tilekey.report.drawing import Shown, key, left_out, legend, logarithmic, plain, start
from tilekey.report.families import families, spread, varying
from tilekey.report.results import Candidate, Case, verdict

MOST_LINES, MOST_BARS = 8, 40


def _errors(candidates: Sequence[Candidate]) -> list[list[float]]:
    return [
        [max(0, c.seconds - c.low) for c in candidates],
        [max(0, c.high - c.seconds) for c in candidates],
    ]


def _size(case: Case) -> int:
    return case.bytes_moved


def _some(cases: list[Case]) -> list[Case]:
    return spread(sorted(cases, key=_size), MOST_LINES)


def times(cases: list[Case]) -> Shown:
    """The default's time along the length that varies most, beside its limit and the model's."""
    if not cases[0].shape or len(cases) < 2:
        return
    x = varying(cases)[0]
    figure, axes = start("The default plan's time", cases[0].axes[x], "")
    found = families(cases, (x,))
    shown = spread(list(found), MOST_LINES)
    for i, family in enumerate(shown):
        lengths, usual = [c.shape[x] for c in found[family]], [c.default for c in found[family]]
        style = {"color": f"C{i}", "linewidth": 1}
        label = plain(family) or "measured"
        seconds = [c.seconds for c in usual]
        axes.errorbar(lengths, seconds, _errors(usual), fmt=".-", capsize=3, label=label, **style)
        limits = [max(c.memory_seconds, c.arithmetic_seconds) for c in found[family]]
        axes.plot(lengths, limits, ":", marker="_", **style)
        axes.plot(lengths, [c.modelled_seconds or float("nan") for c in usual], "--", **style)
    logarithmic(axes, "s")
    legend(figure, key("modelled", "--"), key("the limit", ":"))
    yield figure
    yield from left_out(shown, len(found), "families of shapes")


def bandwidth(cases: list[Case]) -> Shown:
    """The roof of an operator that only moves data: a plain loop's rate, at each size."""
    cases = sorted((c for c in cases if c.bytes_moved and not c.multiply_adds), key=_size)
    if not cases:
        return
    figure, axes = start("Bandwidth against size", "bytes moved", "")
    sizes = [case.bytes_moved for case in cases]
    axes.plot(sizes, [c.bytes_moved / c.memory_seconds for c in cases], "k_:", label="the limit")
    _rates(axes, sizes, cases, sizes)
    for level, size in enumerate(cases[0].machine.caches, start=1):
        axes.axvline(size, color="grey", linewidth=0.7)
        axes.text(size, 0.02, f" L{level}", transform=axes.get_xaxis_transform(), color="grey")
    logarithmic(axes, "B/s")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    legend(figure)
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
    figure, axes = start("Roofline", "operations for each byte", "")
    work = [2 * case.multiply_adds for case in cases]
    intensity = [w / case.bytes_moved for w, case in zip(work, cases, strict=True)]
    _rates(axes, intensity, cases, work)
    peak = max(2 * case.multiply_adds / case.arithmetic_seconds for case in cases)
    rates = sorted({case.bytes_moved / case.memory_seconds for case in cases})
    for rate, style in zip(spread(rates, 2), ("k-", "k:"), strict=False):
        x = [min(*intensity, peak / rate) / 2, peak / rate, 2 * max(*intensity, peak / rate)]
        axes.plot(x, [x[0] * rate, peak, peak], style, label=f"the roof at {rate / 1e9:.0f} GB/s")
    logarithmic(axes, "OP/s")
    legend(figure)
    yield figure


def scaling(cases: list[Case]) -> Shown:
    """The best time on each number of threads against the best on one, and the model's beyond."""
    figure, axes = start("Scaling, measured and modelled", "cores", "speed against one core")
    shown = _some(cases)
    for i, case in enumerate(shown):
        best = {c.threads: c for c in reversed(case.candidates)}
        if 1 in best and len(best) > 1:
            gains = [best[1].seconds / c.seconds for c in best.values()]
            errors = [best[1].seconds * (c.high - c.low) / 2 / c.seconds**2 for c in best.values()]
            axes.errorbar(list(best), gains, list(map(abs, errors)), fmt=f"C{i}o", capsize=3)
        model = case.modelled_scaling
        gains = [model.get(1, 0) / seconds for seconds in model.values()]
        axes.plot(list(model), gains, f"C{i}--", linewidth=1, label=plain(case.label))
    if any(len(line.get_xdata()) for line in axes.lines):
        logarithmic(axes)
        legend(figure, Line2D([], [], color="black", marker="o", linestyle="", label="measured"))
        yield figure
        yield "Dashed lines are modelled. They assume one socket's bandwidth, and leave out NUMA."
        yield from left_out(shown, len(cases), "shapes")


def timeline(cases: list[Case]) -> Shown:
    """The default plan's blocks on each thread. A gap is a thread that waits."""
    shown = _some([case for case in cases if case.timeline])
    if not shown:
        return
    lanes = [(case, t) for case in shown for t in sorted({s[0] for s in case.timeline})]
    title = "The default's blocks on each thread, coloured by phase"
    figure, axes = start(title, "share of the run", "", 1.2 + 0.25 * len(lanes))
    for lane, (case, thread) in enumerate(lanes):
        length = max(s[3] for s in case.timeline) or 1
        for _, phase, begin, end in (s for s in case.timeline if s[0] == thread):
            axes.barh(lane, (end - begin) / length, 0.8, begin / length, color=f"C{phase % 10}")
    axes.set_yticks(range(len(lanes)), [f"{plain(case.label)}, thread {t}" for case, t in lanes])
    axes.set_xlim(0, 1)
    axes.invert_yaxis()
    yield figure
    yield from left_out(shown, len(cases), "shapes")


def changes(pairs: list[tuple[Case, Case]]) -> Shown:
    """The default's speed in a later file against an earlier one. Grey is within the noise."""
    shown = spread(pairs, MOST_BARS)
    title = "What got faster or slower, from the first file to the last"
    figure, axes = start(title, "change in speed, %", "", 1.2 + 0.25 * len(shown))
    colours = {"faster": "tab:green", "slower": "tab:red", "tie": "silver"}
    for lane, (old, new) in enumerate(shown):
        ratio = old.default.seconds / new.default.seconds
        noise = sum(abs(c.high - c.low) / 2 / c.seconds for c in (old.default, new.default))
        axes.barh(
            lane, 100 * (ratio - 1), xerr=100 * ratio * noise, color=colours[verdict(old, new)]
        )
    axes.set_yticks(range(len(shown)), [plain(new.label) for _, new in shown])
    axes.axvline(0, color="black", linewidth=0.7)
    axes.invert_yaxis()
    yield figure
    yield from left_out(shown, len(pairs), "shapes")
