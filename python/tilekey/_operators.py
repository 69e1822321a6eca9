"""The operators. docs/operators.md has the formulas."""

from typing import Any, Literal, TypeAlias

from tilekey._arrays import allocate, allocate_for_tensor, is_tensor, to_tensors, typed
from tilekey._core import apply

Array: TypeAlias = Any
"""A NumPy array, a PyTorch tensor, or any CPU array that has `__dlpack__`."""

DType: TypeAlias = Any
"""A name such as "int8" or "float8_e4m3fn", or a dtype of NumPy or PyTorch."""


def swiglu_quant(
    x: Array,
    smooth_scales: Array | None = None,
    offsets: Array | None = None,
    group_index: Array | None = None,
    *,
    activate_left: bool = True,
    quant_mode: Literal["dynamic", "static"] = "dynamic",
    group_list_type: Literal["cumsum", "count"] = "cumsum",
    scale_is_multiplier: bool = False,
    dtype: DType = "int8",
    out: Array | tuple[Array, Array | None] | None = None,
) -> tuple[Array, Array | None]:
    """Gate one half of each row, multiply by the other, smooth and quantise. Returns (y, scale).

    `scale` is None in static mode. int4 comes as uint8, half as wide. `out` is y, or (y, scale).

    >>> y, scale = swiglu_quant(np.float32([[32, 32, 1, -2]]))
    >>> y.tolist(), round(float(scale[0]) * 127)
    ([[64, -127]], 64)
    """
    y, scale = out if isinstance(out, tuple) else (out, None)
    if y is None or dtype != "int8":
        y = typed(... if y is None else y, dtype)
    arrays = apply(
        "swiglu_quant",
        (x, smooth_scales, offsets, group_index, y, ... if scale is None else scale),
        (quant_mode, group_list_type, not activate_left, scale_is_multiplier),
    )
    return arrays[4], arrays[5]


def quant_update_scatter(
    var: Array,
    indices: Array,
    updates: Array,
    quant_scales: Array,
    quant_zero_points: Array | None = None,
    *,
    axis: int = -2,
    reciprocal_scale: bool = False,
    round_mode: Literal["rint", "round", "hybrid"] | None = None,
    dtype: DType | None = None,
) -> Array:
    """Quantise `updates` into the cache `var`, in place, and return it.

    `indices` is [B] offsets along `axis`, or [B, 2] of (batch, offset). `dtype` says what a uint8
    `var` holds, such as "hifloat8".

    >>> cache, new = np.zeros((1, 3, 2), np.int8), np.float32([[[1, -2]]])
    >>> quant_update_scatter(cache, np.array([1]), new, np.float32([0.5])).tolist()
    [[[0, 0], [2, -4], [0, 0]]]
    """
    cache = var if dtype is None else typed(var, dtype)
    apply(
        "quant_update_scatter",
        (cache, indices, updates, quant_scales, quant_zero_points),
        (axis, reciprocal_scale, round_mode),
    )
    return var


def dequantize(
    q: Array,
    scales: Array,
    zero_points: Array | None = None,
    *,
    dtype: DType | None = None,
    source: DType | None = None,
    out: Array | None = None,
) -> Array:
    """Return (q - zero_points) * scales as `dtype`: that of `out`, or else float32.

    `source` says what a uint8 `q` holds.

    >>> dequantize(np.int8([2, -4]), np.float32([0.5])).tolist()
    [1.0, -2.0]
    """
    result = typed(... if out is None else out, dtype)
    return apply("dequantize", (typed(q, source), scales, zero_points, result), ())[3]


def _first(array: Array, count: int) -> Array:
    # A view would keep room for every element alive, so a much shorter result is copied.
    return array[:count].copy() if 2 * count < len(array) else array[:count]


def unique(
    x: Array,
    *,
    sorted: bool = True,
    descending: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    equal_nan: bool = True,
) -> Any:
    """Return the distinct values of `x`; in a tuple with the inverse and counts, if asked for.

    Unsorted, they come in the order in which they first occur.

    >>> [part.tolist() for part in unique(np.array([7, 3, 7]), return_counts=True)]
    [[3, 7], [1, 2]]
    """
    if descending and not sorted:
        raise ValueError("unique: descending is set, but it needs sorted=True")
    order = "descending" if descending else "ascending" if sorted else "first_seen"
    as_tensors = is_tensor(x)
    _, values, count, inverse, counts = apply(
        "unique",
        (x, ..., ..., ... if return_inverse else None, ... if return_counts else None),
        (order, not equal_nan),
        allocate_for_tensor if as_tensors else allocate,
    )
    count = count.item()
    results = [_first(values, count)]
    if return_inverse:
        results.append(inverse)
    if return_counts:
        results.append(_first(counts, count))
    if as_tensors:
        results = to_tensors(results, x.dtype)
    return tuple(results) if len(results) > 1 else results[0]


def addr(
    input: Array | None,
    vec1: Array,
    vec2: Array,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Array | None = None,
) -> Array:
    """Return beta * input + alpha * outer(vec1, vec2). `out` may be `input` itself.

    >>> addr(np.array(10), np.array([1, 2]), np.array([3, 4]), alpha=-1).tolist()
    [[7, 6], [4, 2]]
    """
    return apply("addr", (input, vec1, vec2, ... if out is None else out), (beta, alpha))[3]


def matrix_diag(x: Array, *, out: Array | None = None) -> Array:
    """Return matrices [..., N, N] with `x` [..., N] on their diagonals.

    >>> matrix_diag(np.array([7, 9])).tolist()
    [[7, 0], [0, 9]]
    """
    return apply("matrix_diag", (x, ... if out is None else out), ())[1]
