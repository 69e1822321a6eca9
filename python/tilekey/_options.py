"""How calls run. No option changes a result."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tilekey import _core

MAX_THREADS, MAX_BLOCKS, MAX_TILE_BYTES = 1024, 1 << 16, 1 << 40
STREAMING, SCHEDULES = ("auto", "never", "always"), ("claimed", "fixed")


class Options(NamedTuple):
    threads: int = 0
    isa: str | None = None
    split: str | None = None
    blocks: int = 0
    tile_bytes: int = 0
    streaming: int = 0
    schedule: int = 0


def counted(name: str, value: int, most: int) -> int:
    if not 1 <= operator.index(value) <= most:
        raise ValueError(f"{name} is {value}, but it must be from 1 to {most}")
    return operator.index(value)


def chosen(name: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but it must be one of: {', '.join(choices)}")
    return choices.index(value)


def isas() -> list[str]:
    """Return the targets that this CPU runs, best first.

    >>> isas()[-1]
    'portable'
    """
    return _core.isas()


def splits(operator: str) -> list[str]:
    """Return the names of an operator's splits.

    >>> splits("swiglu_quant")
    ['rows', 'columns']
    """
    return _core.splits(operator)


def default_threads() -> int:
    """Return how many threads a call may use, unless `options` says otherwise.

    >>> default_threads() >= 1
    True
    """
    return _core.default_threads()


def current_options() -> tuple[object, ...]:
    """Return a value that changes whenever a call would be planned in another way."""
    return _core.options.get(None), default_threads()


@contextmanager
def options(
    *,
    threads: int | None = None,
    isa: str | None = None,
    split: str | None = None,
    blocks: int | None = None,
    tile_bytes: int | None = None,
    streaming: Literal["auto", "never", "always"] | None = None,
    schedule: Literal["claimed", "fixed"] | None = None,
) -> Iterator[None]:
    """Set options for the calls that this thread or task makes within the block. Blocks nest.

    >>> with options(threads=1, isa="portable"):
    ...     unique(np.array([2, 2])).tolist()
    [2]
    """
    if isa is not None and isa not in isas():
        raise ValueError(f"isa is {isa!r}, but this CPU runs only: {', '.join(isas())}")
    outer = Options(*_core.options.get(()))
    inner = Options(
        outer.threads if threads is None else counted("threads", threads, MAX_THREADS),
        outer.isa if isa is None else isa,
        outer.split if split is None else split,
        outer.blocks if blocks is None else counted("blocks", blocks, MAX_BLOCKS),
        outer.tile_bytes
        if tile_bytes is None
        else counted("tile_bytes", tile_bytes, MAX_TILE_BYTES),
        outer.streaming if streaming is None else chosen("streaming", streaming, STREAMING),
        outer.schedule if schedule is None else chosen("schedule", schedule, SCHEDULES),
    )
    token = _core.options.set(inner)
    try:
        yield
    finally:
        _core.options.reset(token)


def is_recording() -> bool:
    """Whether this is within `record`."""
    return isinstance(_core.recording.get(None), _core.Recording)


def record(*, run: bool = True) -> _core.Recording:
    """Keep the calls that are made within the block, as a program that `run` repeats in one go.

    They take only NumPy arrays. They run as usual, or with `run=False` are only planned. A
    recording holds the arrays and the options. `steps` and `summary` say how it is planned.

    >>> x = np.float32([1, -1])
    >>> with record() as calls:
    ...     y, scale = quantize(x)
    >>> x[0] = 127
    >>> calls.run()
    >>> y.tolist()
    [127, -1]
    >>> calls.summary()["barriers"], calls.steps()[0]["operator"]
    (1, 'quantize')
    """
    return _core.Recording(run)
