"""The pictures of whole programs over a range of cores."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from tilekey.lab import Study
from tilekey.report.drawing import Shown, logarithmic, plain, start


def _mark_stop(axes: Any, study: Study, colour: str) -> str:
    """Return what the legend says of it."""
    if not (stop := study.stop()):
        return ""
    seconds = next(p.seconds for p in study.profiles if p.cores == stop.fewer)
    axes.plot(stop.fewer, study.rate(seconds), "o", color=colour, markersize=13, fillstyle="none")
    return f"\nstops at {stop.fewer} cores, by {stop.cause}: {stop.step}"


def curves(studies: list[Study]) -> Figure:
    """They have one unit."""
    title = "Modelled, not measured"
    if any(study.measured for study in studies):
        title = "Lines are modelled, and points measured"
    figure, axes = start(title, "cores", studies[0].unit, 4.2 + 0.5 * len(studies))
    for i, study in enumerate(studies):
        colour, cores = f"C{i % 10}", [p.cores for p in study.modelled]
        label = plain(f"{study.title}\non {study.machine}{_mark_stop(axes, study, colour)}")
        rates = [study.rate(p.seconds) for p in study.modelled]
        axes.plot(cores, rates, ".--", color=colour, label=f"For {label}")
        for p in study.measured:
            rate = study.rate(p.seconds)
            errors = [[abs(rate - study.rate(p.high))], [abs(study.rate(p.low) - rate)]]
            axes.errorbar(p.cores, rate, errors, fmt="o", color=colour, capsize=3)
    first = studies[0].modelled[0]
    ends = first.cores, max(study.modelled[-1].cores for study in studies)
    perfect = [studies[0].rate(first.seconds) * cores / first.cores for cores in ends]
    axes.plot(
        ends,
        perfect,
        ":",
        color="grey",
        label="perfect scaling" + " of the first" * (len(studies) > 1),
    )
    for size in {s.socket_cores for s in studies if s.socket_cores < s.modelled[-1].cores}:
        axes.axvline(size, color="grey", linewidth=0.7)
        place = {"transform": axes.get_xaxis_transform(), "color": "grey", "fontsize": 8}
        axes.text(size, 0.02, " more sockets", **place)
    logarithmic(axes)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_minor_locator(NullLocator())
    figure.legend(loc="outside lower center", frameon=False, fontsize=8)
    return figure


def shares(study: Study) -> Shown:
    """Where the time goes on each number of cores."""
    kind = "measured" if study.measured else "modelled"
    figure, axes = start(f"Where the time goes, {kind}", "cores", "share of the time, %")
    parts: dict[str, list[float]] = {}
    for place, p in enumerate(study.profiles):
        whole = sum(s["seconds"] + s["wait_seconds"] for s in p.steps)
        for s in p.steps:
            name = plain(s["step"]) if s["blocks"] else "repeated by each core"
            for part, seconds in ((name, s["seconds"]), ("waiting", s["wait_seconds"])):
                parts.setdefault(part, [0] * len(study.profiles))[place] += 100 * seconds / whole
    fixed = {"repeated by each core": "dimgrey", "waiting": "silver"}
    largest = sorted(parts.keys() - fixed, key=lambda name: (-max(parts[name]), name))
    named = [name for name in largest[:8] if max(parts[name]) >= 1]
    rest = [parts[name] for name in largest if name not in named]
    bars = [(name, parts[name], f"C{i + (i >= 7)}") for i, name in enumerate(named)]
    bars += [("other steps", list(map(sum, zip(*rest, strict=True))), "tan")] if rest else []
    bars += [(name, parts[name], colour) for name, colour in fixed.items() if name in parts]
    labels, below = [str(p.cores) for p in study.profiles], [0.0] * len(study.profiles)
    for name, heights, colour in bars:
        axes.bar(labels, heights, bottom=below, color=colour, label=name)
        below = [a + b for a, b in zip(below, heights, strict=True)]
    figure.legend(loc="outside right center", frameon=False, fontsize=8, reverse=True)
    yield figure
