"""The pictures. Each takes one group's cases, and returns None if they have nothing to show."""

from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tilekey.report.results import Case

MOST_LINES = 8


def _plain(text: str) -> str:
    """Keep matplotlib from reading a file's text as mathematics."""
    return text.replace("$", r"\$")


def _start(title: str, x: str, y: str, height: float = 4) -> tuple[Figure, Any]:
    figure = Figure(figsize=(8, height), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y, title=title)
    return figure, axes


def _colours(cases: list[Case]) -> dict[str, Any]:
    splits = sorted({c.split for case in cases for c in case.candidates})
    return {split: colormaps["Set2"](i % 8) for i, split in enumerate(splits)}


def _some(cases: list[Case]) -> list[Case]:
    """A few cases, from the smallest to the largest."""
    ordered = sorted(cases, key=lambda case: case.bytes_moved)
    count = min(len(ordered), MOST_LINES)
    return [ordered[i * (len(ordered) - 1) // max(1, count - 1)] for i in range(count)]


def winners(cases: list[Case]) -> Figure | None:
    """Which split wins where, over the first and the last length."""
    cases = [case for case in cases if case.shape and len(case.candidates) > 1]
    if not cases:
        return None
    rows, columns = (sorted({case.shape[d] for case in cases}) for d in (0, -1))
    title = "The fastest split, its threads, and how far behind the default is"
    figure, axes = _start(title, "first length", "last length", 1.8 + 0.5 * len(columns))
    colours = _colours(cases)
    for case in cases:
        best, usual = case.candidates[0], case.default
        x, y = rows.index(case.shape[0]), columns.index(case.shape[-1])
        tie = any(c.tied and c.split != best.split for c in case.candidates)
        axes.bar(x, 1, 1, y - 0.5, color=colours[best.split], edgecolor="white", hatch="//" * tie)
        behind = "" if usual.tied else f"\n+{usual.seconds / best.seconds - 1:.0%}"
        axes.text(x, y, f"{best.threads}{behind}", ha="center", va="center", fontsize=8)
    axes.set_xticks(range(len(rows)), rows)
    axes.set_yticks(range(len(columns)), columns)
    axes.margins(0)
    key = [Patch(color=colour, label=_plain(split)) for split, colour in colours.items()]
    key.append(Patch(facecolor="silver", edgecolor="white", hatch="//", label="splits tie"))
    figure.legend(handles=key, loc="outside lower center", ncols=4, frameon=False)
    return figure


def time_against_size(cases: list[Case], caches: list[int]) -> Figure | None:
    """Each split at its best, beside the memory limit and the cache sizes."""
    cases = sorted((case for case in cases if case.bytes_moved), key=lambda case: case.bytes_moved)
    if not cases:
        return None
    figure, axes = _start("Time against size", "bytes moved", "seconds")
    for split, colour in _colours(cases).items():
        points = [
            (case.bytes_moved, min(times))
            for case in cases
            if (times := [c.seconds for c in case.candidates if c.split == split])
        ]
        axes.loglog(
            *zip(*points, strict=True), "o-", color=colour, label=_plain(split), markersize=4
        )
    sizes = [case.bytes_moved for case in cases]
    axes.loglog(sizes, [case.limit_seconds for case in cases], "k.--", label="memory limit")
    for level, size in enumerate(caches, start=1):
        axes.axvline(size, color="grey", linewidth=0.7)
        axes.text(size, 0.02, f" L{level}", transform=axes.get_xaxis_transform(), color="grey")
    axes.legend()
    return figure


def thread_scaling(cases: list[Case]) -> Figure | None:
    """The best time on each number of threads, against the best on one."""
    figure, axes = _start("Thread scaling", "threads", "speed against one thread")
    counts: set[int] = set()
    for case in _some(cases):
        best = {c.threads: c.seconds for c in reversed(case.candidates)}
        if 1 in best and len(best) > 1:
            counts |= set(best)
            axes.plot(
                sorted(best),
                [best[1] / best[n] for n in sorted(best)],
                "o-",
                label=_plain(case.label),
            )
    if not counts:
        return None
    axes.plot([1, max(counts)], [1, max(counts)], "k--", label="ideal")
    axes.set_xticks(sorted(counts))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def timeline(cases: list[Case]) -> Figure | None:
    """The default plan's blocks on each thread. A gap is a thread that waits."""
    cases = [case for case in _some(cases) if case.timeline]
    if not cases:
        return None
    lanes = [(case, t) for case in cases for t in sorted({s[0] for s in case.timeline})]
    title = "The default's blocks on each thread, coloured by phase"
    figure, axes = _start(title, "share of the run", "", 1.2 + 0.25 * len(lanes))
    for lane, (case, thread) in enumerate(lanes):
        length = max(s[3] for s in case.timeline) or 1
        for _, phase, start, end in (s for s in case.timeline if s[0] == thread):
            colour = colormaps["tab10"](phase % 10)
            axes.barh(lane, (end - start) / length, 0.8, start / length, color=colour)
    axes.set_yticks(range(len(lanes)), [f"{_plain(case.label)}, thread {t}" for case, t in lanes])
    axes.set_xlim(0, 1)
    axes.invert_yaxis()
    return figure


def changes(pairs: list[tuple[Case, Case]]) -> Figure:
    """The default's speed in a later file against an earlier one. Grey is within the noise."""
    title = "What got faster or slower"
    figure, axes = _start(title, "change in speed, %", "", 1.2 + 0.25 * len(pairs))
    colours = {"faster": "tab:green", "slower": "tab:red", "tie": "silver"}
    for lane, (old, new) in enumerate(pairs):
        gain = 100 * (old.default.seconds / new.default.seconds - 1)
        axes.barh(lane, gain, color=colours[verdict(old, new)])
    axes.set_yticks(range(len(pairs)), [_plain(new.label) for _, new in pairs])
    axes.axvline(0, color="black", linewidth=0.7)
    axes.invert_yaxis()
    return figure


def verdict(old: Case, new: Case) -> str:
    """Whether the default got "faster" or "slower", or the intervals overlap in a "tie"."""
    if new.default.high < old.default.low:
        return "faster"
    return "slower" if new.default.low > old.default.high else "tie"
