"""Modelling, timing and tuning a recording. Each plans its calls again, and leaves it as it is."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tilekey import _core
from tilekey._arrays import Array
from tilekey._options import MAX_THREADS, counted, default_threads
from tilekey.lab._results import Profile, Study

SOCKET_CORES = 64


@dataclass(frozen=True)
class Step:
    """A recording, with what a study should say of it."""

    recording: _core.Recording
    title: str = "A recording"
    tokens: int = 0  # that a run gives, if it is a model's
    names: Sequence[tuple[Array, str]] = ()  # for the calls that read these NumPy arrays
    runnable: bool = True


def _step(program: _core.Recording | Step, to_run: bool) -> Step:
    step = program if isinstance(program, Step) else Step(program)
    if not isinstance(step.recording, _core.Recording):
        raise TypeError(f"a {type(program).__name__} is neither a recording nor a Step")
    if not len(step.recording):
        raise ValueError("the recording has no calls")
    if to_run and not step.runnable:
        raise ValueError("the step has only its shapes, so it can only be explained")
    return step


def _names(step: Step) -> list[tuple[int, bytes]]:
    return [(array.ctypes.data, name.encode(errors="replace")) for array, name in step.names]


def _cores(cores: int | Iterable[int] | None) -> list[int]:
    given = (
        cores if isinstance(cores, Iterable) else [default_threads() if cores is None else cores]
    )
    counts = sorted({counted("cores", count, MAX_THREADS) for count in given})
    if not counts:
        raise ValueError("cores is empty")
    return counts


def cores_to_time(cores: int | Iterable[int] | None) -> list[int]:
    counts = _cores(cores)
    if counts[-1] > default_threads():
        raise ValueError(
            f"cores has {counts[-1]}, but only {default_threads()} can be timed here; explain"
            " models any number"
        )
    return counts


def _seconds(seconds: float) -> float:
    if not 0 <= seconds < math.inf:
        raise ValueError(f"seconds is {seconds}, but it must be 0 or more")
    return seconds


def explain(
    program: _core.Recording | Step,
    cores: int | Iterable[int] | None = None,
    *,
    socket_cores: int = SOCKET_CORES,
    bandwidth: float | None = None,
) -> Study:
    """Model a run on each number of cores. Nothing runs, and no array is read.

    The cores take as few sockets as will hold them. Each socket's memory gives `bandwidth` GB/s:
    by default the planner's cost.
    """
    step, counts = _step(program, to_run=False), _cores(cores)
    counted("socket_cores", socket_cores, MAX_THREADS)
    if bandwidth is not None and not 0.001 <= bandwidth <= 1e4:
        raise ValueError(f"bandwidth is {bandwidth}, but it must be from 0.001 to 10000 GB/s")
    profiles, rate = [], round((bandwidth or 0) * 1e9)
    for count in counts:
        sockets = -(-count // socket_cores)
        steps, table, taken = _core.model(step.recording, _names(step), count, sockets, rate)
        seconds = sum(line["seconds"] + line["wait_seconds"] for line in steps)
        profiles.append(Profile(count, seconds, seconds, seconds, steps, table))
    return Study(step.title, step.tokens, socket_cores, taken * 1e-9, profiles, [])


def bench(
    program: _core.Recording | Step,
    cores: int | Iterable[int] | None = None,
    *,
    seconds: float = 1,
    trace: str | os.PathLike[str] | None = None,
    socket_cores: int | None = None,
    bandwidth: float | None = None,
) -> Study:
    """Time runs on each number of cores, for about `seconds`, beside what `explain` expects.

    That is for one socket, unless `socket_cores` says otherwise. `trace` names a file for Perfetto,
    which gets the last runs on the most cores. The arrays change as they do in any run.
    """
    step, counts, seconds = _step(program, to_run=True), cores_to_time(cores), _seconds(seconds)
    socket_cores = counts[-1] if socket_cores is None else socket_cores
    study = explain(step, counts, socket_cores=socket_cores, bandwidth=bandwidth)
    if trace is not None:
        Path(trace).touch()  # fails now, not after the timing
    profiles = []
    for count in counts:
        traced = trace is not None and count == counts[-1]
        steps, table, run, events = _core.bench(
            step.recording, _names(step), count, seconds, traced
        )
        profiles.append(Profile(count, *run, steps, table))
    if trace is not None:
        Path(trace).write_text(events, encoding="utf-8")
    return replace(study, measured=profiles)


def tune(
    program: _core.Recording | Step,
    out: str | os.PathLike[str] = "tilekey.tuning",
    cores: int | None = None,
    *,
    seconds: float = 1,
) -> list[dict[str, Any]]:
    """Sweep each kind of call where it stands, and return a record for each.

    A winner is added to the tuning file `out` only if the whole program is surely faster with it
    than by what the file had. `seconds` is for each candidate. The ratios are of times.
    """
    step, (count,) = _step(program, to_run=True), cores_to_time(cores)
    return _core.tune(step.recording, _names(step), count, _seconds(seconds), os.fsencode(out))
