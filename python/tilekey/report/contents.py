"""What a report holds, in order, whatever it is then written as."""

from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib.figure import Figure

from tilekey.lab import Study
from tilekey.report import figures, programs, splits
from tilekey.report.families import grouped
from tilekey.report.results import Case, Results, verdict


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    heading: list[str]
    rows: list[list[str]]


Part = Heading | Table | Figure | str

_PICTURES = (
    splits.gaps,
    figures.times,
    figures.bandwidth,
    figures.roofline,
    figures.scaling,
    figures.timeline,
)


def _micros(seconds: float | None) -> str:
    return f"{seconds * 1e6:,.2f} µs" if seconds else ""


def _ranking(case: Case) -> list[str]:
    best, usual = case.best, case.default
    behind = "tie" if case.standing(usual) == "tie" else f"+{usual.seconds / best.seconds - 1:.0%}"
    standing = ("best" if usual is best else behind) + ", unsure" * usual.unsure
    described = [f"{c.split} on {c.threads}: {_micros(c.seconds)}" for c in (best, usual)]
    return [case.label, *described, standing, _micros(usual.modelled_seconds)]


def _group(cases: list[Case]) -> Iterator[Part]:
    latest = list({case.label: case for case in cases}.values())
    yield Heading(cases[0].group)
    yield f"On {cases[0].machine.name}. Shapes are {' x '.join(cases[0].axes)}."
    if len(latest) < len(cases):
        yield "Where a shape was timed more than once, only the last is shown here."
    yield from (f"Warning, {c.label}: {warning}." for c in latest for warning in c.warnings)
    for picture in _PICTURES:
        yield from picture(latest)
    heading = ["shape", "fastest split, on threads", "default", "against the fastest", "modelled"]
    yield Table(heading, list(map(_ranking, latest)))


def _comparison(files: list[Results]) -> Iterator[Part]:
    found = [{(case.group, case.label): case for case in file.cases} for file in files]
    every = dict.fromkeys(key for file in found for key in file)
    runs = {key: [file[key] for file in found if key in file] for key in every}
    repeated = [key for key in every if len(runs[key]) > 1]
    for group, keys in grouped(repeated, lambda key: key[0]).items():
        yield Heading(f"Compared: {group}")
        yield from figures.changes([(runs[key][0], runs[key][-1]) for key in keys])
        rows = [
            [
                key[1],
                *(_micros(file[key].default.seconds) if key in file else "" for file in found),
                verdict(runs[key][0], runs[key][-1]),
            ]
            for key in keys
        ]
        yield Table(["shape", *(str(file.path) for file in files), "verdict"], rows)
    if repeated and len(repeated) < len(every):
        yield f"{len(every) - len(repeated)} cases are in only one file, and are not compared."


def _studies(studies: list[Study]) -> Iterator[Part]:
    for unit, alike in grouped(studies, lambda study: study.unit).items():
        yield Heading(f"Scaling, in {unit}")
        yield programs.curves(alike)
    for study in studies:
        yield Heading(study.title)
        yield f"The model has {study.machine}. {study.verdict()}"
        heading, *rows = study.curve()
        yield Table(heading, rows)
        yield from programs.shares(study)


def parts(files: list[Results]) -> Iterator[Part]:
    """Cases of all the files are drawn together, machine by machine."""
    rows = [
        [
            str(file.path),
            file.about,
            f"{len(file.cases) + bool(file.study)}{', interrupted' * file.interrupted}",
        ]
        for file in files
    ]
    yield Table(["file", "from", "cases"], rows)
    yield (
        "Times are measured, unless they are marked as modelled. Error bars are 95% intervals from "
        "sweep, and quartiles from bench. They cover the noise within a run, and no more."
    )
    yield from _studies([file.study for file in files if file.study])
    yield from _comparison(files)
    cases = (case for file in files for case in file.cases)
    for group in grouped(cases, lambda case: (case.machine, case.group, case.axes)).values():
        yield from _group(group)
