"""One case, and how its contestants are checked and timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Call = Callable[[], Any]

SAMPLE_SECONDS = 2e-3


@dataclass
class Contest:
    """`ours` and each peer return their result, and `agree` compares two of those."""

    ours: Call
    agree: Callable[[Any, Any], bool]
    peers: dict[str, Call] = field(default_factory=dict)
    work: float = 1  # ours, over a peer's


@dataclass
class Case:
    """A contest that is set up only when its turn comes."""

    operator: str
    name: str
    make: Callable[[], Contest]


def compiled(function: Callable[..., Any]) -> Any:
    """Compile afresh, for one set of shapes: torch.compile's best form."""
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)


def in_turn(function: Callable[..., Any], sets: list[tuple[Any, ...]]) -> Call:
    """Call a function on each set of buffers in turn. With enough of them, each call is cold."""
    if len(sets) == 1:
        return lambda: function(*sets[0])
    turns = list(sets)

    def call() -> Any:
        turns.append(turns.pop(0))
        return function(*turns[-1])

    return call


def _sample(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def measure(calls: dict[str, Call], seconds: float) -> dict[str, tuple[float, float]]:
    """Return each call's median time, and half its interquartile range as a share of that."""
    repeats = {name: 1 + int(SAMPLE_SECONDS / _sample(call, 1)) for name, call in calls.items()}
    samples: dict[str, list[float]] = {name: [] for name in calls}
    end, rounds = time.perf_counter() + seconds, 0
    while rounds < 5 or time.perf_counter() < end:
        for name, call in calls.items():
            call()  # wakes its threads, and brings warm buffers back
            samples[name].append(_sample(call, repeats[name]))
        rounds += 1
    quartiles = {name: statistics.quantiles(times, n=4) for name, times in samples.items()}
    return {name: (q[1], (q[2] - q[0]) / 2 / q[1]) for name, q in quartiles.items()}
