from contextvars import ContextVar
from typing import Any

version: str
cpu: str
options: ContextVar[tuple[int, str | None, str | None]]  # threads, isa, split

def apply(
    operator: str, arrays: tuple[Any, ...], attributes: tuple[Any, ...], allocate: Any = ..., /
) -> tuple[Any, ...]:
    """Run an operator, and return its arrays, with those that were made for it.

    Both tuples are in the order of the operator's descriptor. An array is None if it is absent, and
    `...` if it is an output to be made. `[..., array, name]` also gives it a dtype. Outputs are
    made by `allocate`, which is `_arrays.allocate` by default; with None they are NumPy arrays.
    Those whose length is in another output are cut to it.
    """

def isas() -> list[str]: ...
def splits(operator: str) -> list[str]: ...
def default_threads() -> int: ...
