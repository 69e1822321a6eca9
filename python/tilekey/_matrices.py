"""addr and matrix_diag. docs/operators.md has the formulas."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from tilekey import _arrays
from tilekey._arrays import NEW, Array, dimension, dtype_name, is_tensor, moved, viewable
from tilekey._core import Operator, Recording, recording

Number: TypeAlias = int | float

_addr = Operator("addr")
_matrix_diag = Operator("matrix_diag")

_INTEGERS = ["bool", "uint8", "int8", "int16", "int32", "int64"]
_FLOATS = ["float16", "bfloat16", "float32", "float64"]


def _refuse_recording(what: str) -> None:
    if isinstance(recording.get(None), Recording):
        raise TypeError(f"{what}, which cannot be recorded")


def promoted(names: Iterable[str]) -> str | None:
    """PyTorch's rule: any float wins over any integer, and within a kind the result holds all.
    None if there is nothing to promote, or addr takes no such dtype."""
    given, order = set(names), _INTEGERS + _FLOATS
    if len(given) < 2 or not given <= set(order):
        return None
    given |= {"int16"} if {"uint8", "int8"} <= given else set()
    given |= {"float32"} if {"float16", "bfloat16"} <= given else set()
    return max(given, key=order.index)


def _converted(array: Any, name: str) -> Any:
    if array is None or dtype_name(array.dtype) == name:
        return array
    if is_tensor(array):
        return array.detach().to(getattr(sys.modules["torch"], name))
    return array.astype(_arrays.numpy_dtype(name))


def addr(
    input: Array | None,
    vec1: Array,
    vec2: Array,
    *,
    beta: Number = 1,
    alpha: Number = 1,
    out: Array | None = None,
) -> Array:
    """Return beta * input + alpha * outer(vec1, vec2). `out` may be `input` itself.

    Mixed dtypes are promoted as PyTorch does. A new result is column-major if `input` is.

    >>> addr(np.array(10), np.array([1, 2]), np.array([3, 4]), alpha=-1).tolist()
    [[7, 6], [4, 2]]
    """
    result = NEW if out is None else out
    try:
        return _addr.run(
            input=input, vec1=vec1, vec2=vec2, out=result, beta=beta, alpha=alpha, keep_order=True
        )[0]
    except TypeError:
        arrays = [viewable(array) for array in (input, vec1, vec2)]
        common = promoted(dtype_name(getattr(a, "dtype", a)) for a in arrays if a is not None)
        if common is None:
            raise
    _refuse_recording("addr: mixed dtypes need a conversion")
    input, vec1, vec2 = (_converted(array, common) for array in arrays)
    return addr(input, vec1, vec2, beta=beta, alpha=alpha, out=out)


def diagonal_dimensions(rank: int, dim1: int, dim2: int) -> tuple[int, int]:
    """Those of the rows and of the columns, in a result of this rank."""
    dims = (
        dimension("matrix_diag", "dim1", dim1, rank),
        dimension("matrix_diag", "dim2", dim2, rank),
    )
    if dims[0] == dims[1]:
        raise ValueError(f"matrix_diag: dim1 is {dim1} and dim2 is {dim2}, but they must differ")
    return dims


def matrix_diag(
    x: Array, *, offset: int = 0, dim1: int = -2, dim2: int = -1, out: Array | None = None
) -> Array:
    """Return matrices [..., N, N] with `x` [..., N] on their diagonals.

    A positive `offset` puts it above the main diagonal, and a negative one below; N grows by as
    much. `dim1` and `dim2` are where the rows and columns go, in a view of such matrices.

    >>> matrix_diag(np.array([7, 9])).tolist()
    [[7, 0], [0, 9]]
    >>> matrix_diag(np.array([7]), offset=1).tolist()
    [[0, 7], [0, 0]]
    """
    if (offset == 0 and dim1 == -2 and dim2 == -1) or not getattr(viewable(x), "ndim", 0):
        return _matrix_diag.run(x=x, y=NEW if out is None else out)[0]
    x, margin = viewable(x), abs(operator.index(offset))
    *batch, n = x.shape
    dims, shape = diagonal_dimensions(x.ndim + 1, dim1, dim2), (*batch, n + margin, n + margin)
    if margin:
        _refuse_recording("matrix_diag: an offset needs its margins cleared")
    if out is None:
        y = _arrays.allocate(x, shape, dtype_name(x.dtype))
    elif (
        np.ndim(out := viewable(out)) != len(shape)
        or (y := moved(out, dims, (-2, -1))).shape != shape
    ):
        wanted = list(np.moveaxis(np.broadcast_to(0, shape), (-2, -1), dims).shape)
        raise ValueError(
            f"matrix_diag: out has shape {list(np.shape(out))}, but it must be {wanted}"
        )
    upper = y.detach() if is_tensor(y) else y
    upper = upper if offset >= 0 else moved(upper, -1, -2)
    _matrix_diag.run(x=x, y=upper[..., :n, margin:])
    upper[..., n:, :] = upper[..., :n, :margin] = 0
    return moved(y, (-2, -1), dims) if out is None else out
