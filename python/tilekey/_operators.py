"""The operators. docs/operators.md has the formulas."""

from typing import Any, Literal, TypeAlias

from tilekey._arrays import allocate, allocate_for_tensor, is_tensor, to_tensors, typed
from tilekey._core import apply

Array: TypeAlias = Any
"""A NumPy array, a PyTorch tensor, or any CPU array that has `__dlpack__`."""

DType: TypeAlias = Any
"""A name such as "int8" or "float8_e4m3fn", or a dtype of NumPy or PyTorch."""


QuantMode: TypeAlias = Literal["dynamic", "static", "asymmetric"]
Outputs: TypeAlias = Array | tuple[Array | None, ...] | None


def _outputs(out: Outputs, dtype: DType, quant_mode: str) -> tuple[Any, ...]:
    """Return y, scale and zero_point for the binding, which makes each one that is `...`."""
    y, scale, zero_point = (*out, None, None)[:3] if isinstance(out, tuple) else (out, None, None)
    if y is None or dtype != "int8":
        y = typed(... if y is None else y, dtype)
    if zero_point is None and quant_mode == "asymmetric":
        zero_point = ...
    return y, ... if scale is None else scale, zero_point


def quantize(
    x: Array,
    smooth_scales: Array | None = None,
    offsets: Array | None = None,
    group_index: Array | None = None,
    *,
    quant_mode: QuantMode = "dynamic",
    group_list_type: Literal["cumsum", "count"] = "cumsum",
    scale_is_multiplier: bool = False,
    dtype: DType = "int8",
    out: Outputs = None,
    block_size: int | None = None,
    top_floor: float | None = None,
    top_ceiling: float | None = None,
) -> tuple[Array, ...]:
    """Smooth and quantise each row. Returns (y, scale), and in asymmetric mode a zero point too.

    `dtype` is int8, uint8, int4, float8_e4m3fn, float8_e5m2, q8_0 or q8_K; the packed ones come as
    their bytes, in uint8. `scale` is None in static mode and for ggml's blocks, and has a value for
    each `block_size` columns if that is given. `out` is y, or a tuple like the result.

    >>> y, scale = quantize(np.float32([[2, -254]]))
    >>> y.tolist(), scale.tolist()
    ([[1, -127]], [2.0])
    """
    blocks = None if block_size is None else str(block_size)
    arrays = apply(
        "quantize",
        (x, smooth_scales, offsets, group_index, *_outputs(out, dtype, quant_mode)),
        (quant_mode, group_list_type, scale_is_multiplier, blocks, top_floor, top_ceiling),
    )
    return arrays[4:7] if quant_mode == "asymmetric" else arrays[4:6]


def swiglu_quant(
    x: Array,
    smooth_scales: Array | None = None,
    offsets: Array | None = None,
    group_index: Array | None = None,
    *,
    activate_left: bool = True,
    quant_mode: QuantMode = "dynamic",
    group_list_type: Literal["cumsum", "count"] = "cumsum",
    scale_is_multiplier: bool = False,
    dtype: DType = "int8",
    out: Outputs = None,
    up: Array | None = None,
    block_size: int | None = None,
    top_floor: float | None = None,
    top_ceiling: float | None = None,
    interleaved: bool = False,
    gate: Literal["silu", "gelu_tanh", "clamped"] = "silu",
    alpha: float | None = None,
    limit: float | None = None,
) -> tuple[Array, ...]:
    """Gate one half of each row and multiply by the other; then go on as `quantize` does.

    With `up`, all of x is gated, and multiplied by that. With `interleaved`, the two alternate in
    x. `alpha` and `limit` are the clamped gate's.

    >>> y, scale = swiglu_quant(np.float32([[32, 32, 1, -2]]))
    >>> y.tolist(), round(float(scale[0]) * 127)
    ([[64, -127]], 64)
    """
    blocks = None if block_size is None else str(block_size)
    arrays = apply(
        "swiglu_quant",
        (x, smooth_scales, offsets, group_index, *_outputs(out, dtype, quant_mode), up),
        (
            quant_mode,
            group_list_type,
            not activate_left,
            scale_is_multiplier,
            blocks,
            top_floor,
            top_ceiling,
            interleaved,
            gate,
            alpha,
            limit,
        ),
    )
    return arrays[4:7] if quant_mode == "asymmetric" else arrays[4:6]


def quant_update_scatter(
    var: Array,
    indices: Array,
    updates: Array,
    quant_scales: Array | None = None,
    quant_zero_points: Array | None = None,
    *,
    axis: int = -2,
    reciprocal_scale: bool = False,
    round_mode: Literal["rint", "round", "hybrid"] | None = None,
    dtype: DType | None = None,
    paged: bool = False,
    skip_slot: int | None = None,
    per_row: bool = False,
    scale_cache: Array | None = None,
    top_floor: float | None = None,
    top_ceiling: float | None = None,
    value_var: Array | None = None,
    value_updates: Array | None = None,
    value_quant_scales: Array | None = None,
    value_quant_zero_points: Array | None = None,
    value_scale_cache: Array | None = None,
    value_axis: int | None = None,
) -> Array:
    """Quantise `updates` into the cache `var`, in place, and return it.

    `indices` is [B] offsets along `axis`, or [B, 2] of (batch, offset); if `paged`, it has a slot
    for each token, and `updates` has no axis. Scales are for channels, or with `per_row` for
    heads; or each row finds its own, and writes it to `scale_cache`. The `value_` arguments are a
    second cache. `dtype` says what a uint8 cache holds, such as "hifloat8".

    >>> cache, new = np.zeros((1, 3, 2), np.int8), np.float32([[[1, -2]]])
    >>> quant_update_scatter(cache, np.array([1]), new, np.float32([0.5])).tolist()
    [[[0, 0], [2, -4], [0, 0]]]
    """
    keys, values = (
        (var, value_var) if dtype is None else (typed(var, dtype), typed(value_var, dtype))
    )
    apply(
        "quant_update_scatter",
        (
            keys,
            indices,
            updates,
            quant_scales,
            quant_zero_points,
            scale_cache,
            values,
            value_updates,
            value_quant_scales,
            value_quant_zero_points,
            value_scale_cache,
        ),
        (
            axis,
            reciprocal_scale,
            round_mode,
            paged,
            per_row,
            skip_slot,
            value_axis,
            top_floor,
            top_ceiling,
        ),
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
    per_row: bool = False,
    block_size: int | None = None,
) -> Array:
    """Return (q - zero_points) * scales as `dtype`: that of `out`, or else float32.

    Scales are for channels; or they broadcast to the rows of q (`per_row`), or to its blocks.
    `source` says what a uint8 `q` holds.

    >>> dequantize(np.int8([2, -4]), np.float32([0.5])).tolist()
    [1.0, -2.0]
    """
    result = typed(... if out is None else out, dtype)
    blocks = None if block_size is None else str(block_size)
    return apply("dequantize", (typed(q, source), scales, zero_points, result), (per_row, blocks))[
        3
    ]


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
