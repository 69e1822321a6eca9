"""unique, of elements or of slices. docs/operators.md has the rules."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from tilekey._arrays import NEW, Array, dimension, is_tensor, moved, viewable
from tilekey._core import Operator

_unique = Operator("unique")


def _of_elements(
    x: Array, order: str, equal_nan: bool, index: bool, inverse: bool, counts: bool
) -> tuple[Any, ...]:
    """NumPy cuts an array to length quicker than PyTorch does, and its large ones get huge pages.
    So all four results are NumPy's, or None."""
    values, _, places, times, firsts = _unique.run(
        input=x,
        output=NEW,
        count=NEW,
        inverse=NEW if inverse else None,
        counts=NEW if counts else None,
        first_indices=NEW if index else None,
        order=order,
        distinct_nans=not equal_nan,
        numpy_outputs=is_tensor(x),
    )
    return values, firsts, places, times


def _row_keys(ranks: Any, count: int) -> Any:
    """A number for each row of ranks below `count`, which is equal and ordered as the rows are.

    Each round packs as many neighbours as fit into one integer, and ranks those. The rows at least
    halve each time, so all rounds together take no longer than twice the first."""
    while True:
        rows, columns = ranks.shape
        bits = max(1, (count - 1).bit_length())
        if bits > 32 and columns > 1:
            raise ValueError("unique: with dim, there may be at most 2^32 distinct values")
        width = max(1, min(64 // bits, columns))
        packed = np.zeros((rows, max(1, -(-columns // width))), np.uint64)
        for place in range(width):
            digits = ranks[:, place::width].view(np.uint64)
            packed <<= np.uint64(bits)
            packed[:, : digits.shape[1]] |= digits
        if packed.shape[1] == 1:
            return packed[:, 0]
        distinct, _, ranks, _ = _of_elements(packed, "ascending", True, False, True, False)
        count = len(distinct)


def _of_slices(x: Array, dim: int, order: str, equal_nan: bool) -> tuple[Any, ...]:
    slices = moved(x, dim, 0)
    element_order = "ascending" if order == "first_seen" else order
    values, _, ranks, _ = _of_elements(slices, element_order, equal_nan, False, True, False)
    keys = _row_keys(ranks.reshape(len(ranks), math.prod(ranks.shape[1:])), len(values))
    key_order = "ascending" if order == "descending" else order
    _, firsts, places, times = _of_elements(keys, key_order, True, True, True, True)
    return np.moveaxis(values[ranks[firsts]], 0, dim).copy(), firsts, places, times


def unique(
    x: Array,
    *,
    sorted: bool = True,
    descending: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    equal_nan: bool = True,
    return_index: bool = False,
    dim: int | None = None,
    axis: int | None = None,
) -> Any:
    """Return the distinct values of `x`; or a tuple of those and what else is asked for, in NumPy's
    order: where each first occurs, the inverse, and the counts.

    Unsorted, they come in the order in which they first occur. With `dim`, also spelt `axis`, the
    values are the slices along that dimension, compared element by element.

    >>> [part.tolist() for part in unique(np.array([7, 3, 7]), return_counts=True)]
    [[3, 7], [1, 2]]
    >>> unique(np.array([[2, 1], [0, 5], [2, 1]]), dim=0).tolist()
    [[0, 5], [2, 1]]
    """
    if descending and not sorted:
        raise ValueError("unique: descending is set, but it needs sorted=True")
    if dim is not None and axis is not None:
        raise ValueError("unique: dim and axis are both given, but they are one argument")
    order = "descending" if descending else "ascending" if sorted else "first_seen"
    wanted = return_index, return_inverse, return_counts
    dim = axis if dim is None else dim
    if dim is None:
        values, *rest = _of_elements(x, order, equal_nan, *wanted)
    else:
        x = viewable(x)
        values, *rest = _of_slices(x, dimension("unique", "dim", dim, np.ndim(x)), order, equal_nan)
    rest = [part for part, is_wanted in zip(rest, wanted, strict=True) if is_wanted]
    if is_tensor(x):
        wrap = sys.modules["torch"].from_numpy
        values = wrap(values).view(x.dtype) if values.dtype.char == "H" else wrap(values)
        rest = list(map(wrap, rest))
    return (values, *rest) if rest else values
