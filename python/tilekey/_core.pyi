from contextvars import ContextVar
from typing import Any

version: str
cpu: str
options: ContextVar[tuple[Any, ...]]  # as in tk_options: see _options.Options

recording: ContextVar[Recording | tuple[Any, ...] | None]
"""Where calls go. None has the next explained. A tuple has it swept: its splits, targets, blocks,
tiles, schedules and shares, each a tuple; and then the seconds, and whether it is cold."""

class Studied(BaseException):
    """Raised by a call that was explained or swept, with the records as its argument."""

class Recording:
    def __init__(self, run: bool, /) -> None: ...
    def run(self) -> None: ...
    def steps(self) -> list[dict[str, Any]]: ...
    def summary(self) -> dict[str, Any]: ...
    def __enter__(self) -> Recording: ...
    def __exit__(self, *exception: object) -> None: ...
    def __len__(self) -> int: ...

class Operator:
    """An operator, with the names of its descriptor as keywords. None leaves any of them unset.

    A tensor's value is an array, or `_arrays.NEW` for an output that is to be made. `NAME_dtype`
    says what the array NAME holds, or is to be made as. Outputs are made by `allocate`, which is
    `_arrays.allocate` by default; with `numpy_outputs=True` they are NumPy arrays. With
    `keep_order=True`, a matrix is made column-major if the first tensor is such a one.
    """

    def __init__(self, name: str, /) -> None: ...
    def run(self, settings: bytes = ..., /, **arguments: Any) -> tuple[Any, ...]:
        """Return the outputs in the descriptor's order, with None for those that the call lacks."""

    def settings(self, **arguments: Any) -> bytes:
        """Take attributes and dtypes for `run`. A call of over 15 keywords is slow in CPython."""

    def updated(self) -> list[str]:
        """Return the names of the tensors that are changed in place."""

_Names = list[tuple[int, bytes]]  # by the address of an input
_Records = list[dict[str, Any]]

def model(
    calls: Recording, names: _Names, cores: int, sockets: int, bandwidth: int, /
) -> tuple[_Records, str, float]:
    """Return a profile's lines and its table, and the bandwidth that a socket was given."""

def bench(
    calls: Recording, names: _Names, cores: int, seconds: float, traced: bool, /
) -> tuple[_Records, str, tuple[float, float, float], str]:
    """Return a profile's lines and its table, a run's time with its interval, and the trace."""

def tune(calls: Recording, names: _Names, cores: int, seconds: float, path: bytes, /) -> _Records:
    """Return a record for each kind of call."""

def isas() -> list[str]: ...
def layout(number: int, /) -> tuple[str, int, int, int, bool, bool, str, int] | None:
    """Return the fields of `_weights.Layout`, or None past the last."""

def packed_bytes(layout: int, n: int, k: int, /) -> int: ...
def splits(operator: str) -> list[str]: ...
def default_threads() -> int: ...
