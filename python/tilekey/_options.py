"""How calls run. No option changes a result."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

from tilekey import _core

_MAX_THREADS = 1024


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
    *, threads: int | None = None, isa: str | None = None, split: str | None = None
) -> Iterator[None]:
    """Set options for the calls that this thread or task makes within the block. Blocks nest.

    >>> with options(threads=1, isa="portable"):
    ...     unique(np.array([2, 2])).tolist()
    [2]
    """
    if threads is not None and not 1 <= operator.index(threads) <= _MAX_THREADS:
        raise ValueError(f"threads is {threads}, but it must be from 1 to {_MAX_THREADS}")
    if isa is not None and isa not in isas():
        raise ValueError(f"isa is {isa!r}, but this CPU runs only: {', '.join(isas())}")
    outer = _core.options.get((0, None, None))
    token = _core.options.set(
        (threads or outer[0], isa or outer[1], outer[2] if split is None else split)
    )
    try:
        yield
    finally:
        _core.options.reset(token)


@contextmanager
def record() -> Iterator[_core.Recording]:
    """Keep the calls that are made within the block, so that `run` can repeat them in one go.

    They run as usual, and take only NumPy arrays. A recording holds those arrays and the options.

    >>> x = np.float32([1, -1])
    >>> with record() as calls:
    ...     y, scale = quantize(x)
    >>> x[0] = 127
    >>> calls.run()
    >>> y.tolist()
    [127, -1]
    """
    if _core.recording.get(None) is not None:
        raise RuntimeError("a recording is being made already")
    recording = _core.Recording()
    token = _core.recording.set(recording)
    try:
        yield recording
    finally:
        _core.recording.reset(token)
