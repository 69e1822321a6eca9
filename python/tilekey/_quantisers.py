"""The operators that quantise and dequantise. docs/operators.md has the formulas."""

from __future__ import annotations

import math
import operator
import warnings
from typing import Any, Literal, TypeAlias

import numpy as np

from tilekey._arrays import NEW, Array, CacheDTypes, DType, FloatDType, for_keys_and_values
from tilekey._core import Operator, Recording, recording

Outputs: TypeAlias = Array | tuple[Array | None, ...] | None

_quantize = Operator("quantize")
_swiglu_quant = Operator("swiglu_quant")
_scatter = Operator("quant_update_scatter")
_dequantize = Operator("dequantize")


def quantiser_call(
    of: Operator,
    out: Outputs,
    dtype: DType | None,
    quant_mode: str,
    group_list_type: str,
    scale_is_multiplier: bool,
    block_size: int | None,
    top_floor: float | None,
    top_ceiling: float | None,
) -> tuple[bytes, Any, Any, Any]:
    """Return a quantiser's settings, and its y, scale and zero_point, with NEW for those to make.

    These come by position, since passing them on as keywords would add a third to a small call.
    """
    y, scale, zero_point = (*out, None, None)[:3] if isinstance(out, tuple) else (out, None, None)
    if zero_point is None and quant_mode == "asymmetric":
        zero_point = NEW
    settings = of.settings(
        y_dtype=dtype,
        quant_mode=quant_mode,
        group_list_type=group_list_type,
        scale_is_multiplier=scale_is_multiplier,
        block_size=block_size,
        top_floor=top_floor,
        top_ceiling=top_ceiling,
    )
    return settings, NEW if y is None else y, NEW if scale is None else scale, zero_point


def quantize(
    x: Array,
    smooth_scales: Array | None = None,
    offsets: Array | None = None,
    group_index: Array | None = None,
    *,
    quant_mode: Literal["dynamic", "static", "asymmetric"] = "dynamic",
    group_list_type: Literal["cumsum", "count"] = "cumsum",
    scale_is_multiplier: bool = False,
    dtype: DType | None = None,
    out: Outputs = None,
    block_size: int | None = None,
    top_floor: float | None = None,
    top_ceiling: float | None = None,
) -> tuple[Array, ...]:
    """Smooth and quantise each row. Returns (y, scale), and in asymmetric mode a zero point too.

    `dtype` is int8, uint8, int4, float8_e4m3fn, float8_e5m2, q8_0 or q8_K; by default that of
    `out`, or else int8. The packed ones come as their bytes, in uint8. `scale` is None in static
    mode and for ggml's blocks, and has a value for each `block_size` columns if that is given.
    `out` is y, or a tuple like the result.

    >>> y, scale = quantize(np.float32([[2, -254]]))
    >>> y.tolist(), scale.tolist()
    ([[1, -127]], [2.0])
    """
    settings, y, scale, zero_point = quantiser_call(
        _quantize, out, dtype, quant_mode, group_list_type, scale_is_multiplier,
        block_size, top_floor, top_ceiling,
    )  # fmt: skip
    results = _quantize.run(
        settings,
        x=x,
        smooth_scales=smooth_scales,
        offsets=offsets,
        group_index=group_index,
        y=y,
        scale=scale,
        zero_point=zero_point,
    )
    return results if quant_mode == "asymmetric" else results[:2]


def swiglu_quant(
    x: Array,
    smooth_scales: Array | None = None,
    offsets: Array | None = None,
    group_index: Array | None = None,
    *,
    activate_left: bool = True,
    quant_mode: Literal["dynamic", "static", "asymmetric"] = "dynamic",
    group_list_type: Literal["cumsum", "count"] = "cumsum",
    scale_is_multiplier: bool = False,
    dtype: DType | None = None,
    out: Outputs = None,
    up: Array | None = None,
    block_size: int | None = None,
    top_floor: float | None = None,
    top_ceiling: float | None = None,
    interleaved: bool = False,
    gate: Literal["silu", "gelu_tanh", "clamped", "gelu", "sigmoid"] = "silu",
    alpha: float | None = None,
    limit: float | None = None,
) -> tuple[Array, ...]:
    """Gate one half of each row and multiply by the other; then go on as `quantize` does.

    With `up`, all of x is gated, and multiplied by that. With `interleaved`, the two alternate in
    x. `alpha` and `limit` are the clamped gate's. `dtype` may also be a float type, with no scale.

    >>> y, scale = swiglu_quant(np.float32([[32, 32, 1, -2]]))
    >>> y.tolist(), round(float(scale[0]) * 127)
    ([[64, -127]], 64)
    """
    settings, y, scale, zero_point = quantiser_call(
        _swiglu_quant, out, dtype, quant_mode, group_list_type, scale_is_multiplier,
        block_size, top_floor, top_ceiling,
    )  # fmt: skip
    results = _swiglu_quant.run(
        settings,
        x=x,
        up=up,
        smooth_scales=smooth_scales,
        offsets=offsets,
        group_index=group_index,
        y=y,
        scale=scale,
        zero_point=zero_point,
        activate_right=not activate_left,
        interleaved=interleaved,
        gate=gate,
        alpha=alpha,
        limit=limit,
    )
    return results if quant_mode == "asymmetric" else results[:2]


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
    dtype: CacheDTypes | None = None,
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
    for each token, and `updates` has no axis. One number is every batch's offset, or the first of
    consecutive slots. Scales are for channels, or with `per_row` for heads; or each row finds its
    own, and writes it to `scale_cache`; a cache of floats, q8_0 or q4_0 takes none. The `value_`
    arguments are a second cache. `dtype` says what a uint8 cache holds, such as "hifloat8", or
    ("q8_0", "q4_0") for two that differ.

    >>> cache, new = np.zeros((1, 3, 2), np.int8), np.float32([[[1, -2]]])
    >>> quant_update_scatter(cache, np.array([1]), new, np.float32([0.5])).tolist()
    [[[0, 0], [2, -4], [0, 0]]]
    """
    if isinstance(indices, int) or getattr(indices, "ndim", 1) == 0:
        if not isinstance(indices, int | np.generic) and isinstance(recording.get(None), Recording):
            raise TypeError(
                "quant_update_scatter: indices is an array of rank 0, which a recording would not"
                " read again; pass a number, or an array with an index for each update"
            )
        first = operator.index(indices)
        indices = first + np.arange(len(updates)) if paged else np.full(len(updates), first)
    var_dtype, value_var_dtype = for_keys_and_values(dtype)
    settings = _scatter.settings(
        var_dtype=var_dtype,
        value_var_dtype=value_var_dtype,
        axis=axis,
        reciprocal_scale=reciprocal_scale,
        round_mode=round_mode,
        paged=paged,
        per_row=per_row,
        skip_slot=skip_slot,
        value_axis=value_axis,
        top_floor=top_floor,
        top_ceiling=top_ceiling,
    )
    _scatter.run(
        settings,
        var=var,
        indices=indices,
        updates=updates,
        quant_scales=quant_scales,
        quant_zero_points=quant_zero_points,
        scale_cache=scale_cache,
        value_var=value_var,
        value_updates=value_updates,
        value_quant_scales=value_quant_scales,
        value_quant_zero_points=value_quant_zero_points,
        value_scale_cache=value_scale_cache,
    )
    return var


def _fits_both_ways(q: Array, values: Array) -> bool:
    """Whether these could be for the channels, and could as well be for the rows."""
    *rows, channels = getattr(q, "shape", None) or (1,)
    shape = getattr(values, "shape", ())
    return (
        math.prod(shape) == channels > 1
        and len(shape) <= len(rows)
        and all(own in (1, row) for own, row in zip(shape[::-1], rows[::-1], strict=False))
    )


def dequantize(
    q: Array,
    scales: Array | None = None,
    zero_points: Array | None = None,
    *,
    dtype: FloatDType | None = None,
    source: DType | None = None,
    out: Array | None = None,
    per_row: bool | None = None,
    block_size: int | None = None,
) -> Array:
    """Return (q - zero_points) * scales as `dtype`: that of `out`, or else float32.

    Scales are for channels; or they broadcast to the rows of q (`per_row`), or to its blocks.
    `source` says what a uint8 `q` holds, if not uint8 itself: "int4", "hifloat8", or "q8_0" and
    "q8_K", which have their scales within.

    >>> dequantize(np.int8([2, -4]), np.float32([0.5])).tolist()
    [1.0, -2.0]
    """
    if per_row is None and not block_size and _fits_both_ways(q, scales):
        warnings.warn(
            "dequantize: scales fit both the channels and the rows, and are taken for the"
            " channels; pass per_row=True for what quantize wrote, or per_row=False",
            stacklevel=2,
        )
    return _dequantize.run(
        q=q,
        q_dtype=source,
        scales=scales,
        zero_points=zero_points,
        out=NEW if out is None else out,
        out_dtype=dtype,
        per_row=per_row,
        block_size=block_size,
    )[0]
