"""Explaining a call and timing its splits, on the caller's own arrays. See docs/tuning.md."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timezone
from typing import Any

import numpy as np

from tilekey import _core
from tilekey._options import MAX_BLOCKS, MAX_TILE_BYTES, SCHEDULES, chosen, counted
from tilekey._quantisers import quantize

Record = dict[str, Any]
Shares = Mapping[str, Iterable[int]] | Iterable[tuple[str, Iterable[int]]]

_MAX_AXIS = 64


def _study(request: tuple[Any, ...] | None, call: Callable[[], Any]) -> list[Record]:
    token = _core.recording.set(request)
    try:
        call()
    except _core.Studied as found:
        return list(found.args[0])
    finally:
        _core.recording.reset(token)
    raise ValueError("the function called none of tilekey's operators")


def explain(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> list[Record]:
    """Plan `function(*arguments, **keywords)` without running it. Return a record for each split.

    The times are modelled. `options(threads=64)` plans for a larger machine.

    >>> [r["split"] for r in explain(quantize, np.ones((4, 8), np.float32)) if r["default"]]
    ['rows']
    """
    return _study(None, lambda: function(*arguments, **keywords))


def machine() -> str:
    """Name the CPU, and the target and threads that a call gets, for a benchmark's heading."""
    isa = explain(quantize, np.ones(1, np.float32))[0]["isa"]
    return f"{_core.cpu}, {isa}, {_core.default_threads()} threads"


def _axis(name: str, values: Any, read: Callable[[Any], Any]) -> tuple[Any, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    axis = tuple(read(value) for value, _ in zip(values, range(_MAX_AXIS + 1), strict=False))
    if len(axis) > _MAX_AXIS:
        raise ValueError(f"{name} has more than {_MAX_AXIS} values")
    return axis


def _own(shares: tuple[str, Iterable[int]]) -> tuple[str, bytes]:
    split, bounds = shares
    return split, np.array([operator.index(bound) for bound in bounds], np.int64).tobytes()


def sweep(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    splits: Iterable[str] = (),
    isas: Iterable[str] = (),
    blocks: Iterable[int] = (),
    tiles: Iterable[int] = (),
    schedules: Iterable[str] = (),
    shares: Shares = (),
    cold: bool = False,
    seconds: float = 0.15,
    **keywords: Any,
) -> list[Record]:
    """Time the ways of running `function(*arguments, **keywords)`. Return them, the fastest first.

    An axis that is left empty has the usual values. `shares` adds cuts of your own: a split, and
    the units at which its blocks start and the last ends. `seconds` is the longest to time each.
    Outputs are written to copies, so no array changes.

    >>> x = np.ones((8, 64), np.float32)
    >>> found = sweep(quantize, x, shares={"rows": [0, 3, 8]}, seconds=0)
    >>> [r["bounds"] for r in found if r["bounds"]]
    [[0, 3, 8]]
    """
    if not seconds >= 0:
        raise ValueError(f"seconds is {seconds}, but it must be 0 or more")
    request = (
        _axis("splits", splits, str),
        _axis("isas", isas, str),
        _axis("blocks", blocks, lambda value: counted("blocks", value, MAX_BLOCKS)),
        _axis("tiles", tiles, lambda value: counted("a tile", value, MAX_TILE_BYTES)),
        _axis("schedules", schedules, lambda value: chosen("a schedule", value, SCHEDULES)),
        _axis("shares", shares.items() if isinstance(shares, Mapping) else shares, _own),
        seconds,
        cold,
    )
    records = _study(request, lambda: function(*arguments, **keywords))
    date = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    circumstances = {"cold": cold, "cpu": _core.cpu, "date": date, "load": os.getloadavg()[0]}
    return [record | circumstances for record in records]
