"""One case, and how its contestants are checked and timed."""

import copy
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
    usual: Call | None = None  # a plainer call of our own, to compare with for each byte moved
    work: float = 1  # our bytes, over the usual call's
    two_pools: bool = False  # a peer has threads of its own, and not OpenMP's
    forms_of: str = ""  # of the peers whose names start so, only the fastest is shown
    restore: Call | None = None  # fills the buffers that all of them update in place

    def result_of(self, call: Call) -> Any:
        """Return what one contestant makes of the case's own inputs."""
        if not self.restore:
            return call()
        self.restore()
        return copy.deepcopy(call())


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


def _let_threads_sleep() -> None:
    """A pool's idle threads spin for a while, on the cores that the next contestant needs."""
    nap = 5e-3
    for _ in range(200):  # OMP_WAIT_POLICY=active would spin for ever
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 10:
            return


def _repeats(call: Call, two_pools: bool) -> int:
    if two_pools:
        _let_threads_sleep()
        call()
    return 1 + int(SAMPLE_SECONDS / _sample(call, 1))


def measure(
    calls: dict[str, Call], seconds: float, two_pools: bool
) -> dict[str, tuple[float, float]]:
    """Return each call's median time, and half its interquartile range as a share of that."""
    repeats = {name: _repeats(call, two_pools) for name, call in calls.items()}
    samples: dict[str, list[float]] = {name: [] for name in calls}
    end, rounds = time.perf_counter() + seconds, 0
    while rounds < (15 if two_pools else 5) or time.perf_counter() < end:
        for name, call in calls.items():
            if two_pools:
                _let_threads_sleep()
                _sample(call, repeats[name])
            call()  # wakes its threads, and brings warm buffers back
            samples[name].append(_sample(call, repeats[name]))
        rounds += 1
    quartiles = {name: statistics.quantiles(times, n=4) for name, times in samples.items()}
    return {name: (q[1], (q[2] - q[0]) / 2 / q[1]) for name, q in quartiles.items()}
