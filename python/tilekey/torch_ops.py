"""Importing this module registers the operators as `torch.ops.tilekey.*`, for `torch.compile`.

An operator's outputs cannot be absent, so one that a call does not have comes back empty: `scale`
in static mode, and `inverse` or `counts` unless they are asked for. Asymmetric mode has
a third, and so operators of its own. None has a gradient.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilekey import _operators as eager

_library = torch.library.Library("tilekey", "DEF")


def _register(schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> None:
    name = schema.partition("(")[0]
    _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, real, "CPU")
    torch.library.register_fake(f"tilekey::{name}", fake, lib=_library)


# For each dtype of y: what holds it, and how many of those hold how many values.
_HELD_AS = {
    "int4": (torch.uint8, 1, 2),
    "q8_0": (torch.uint8, 34, 32),
    "q8_K": (torch.uint8, 292, 256),
    "q8_k": (torch.uint8, 292, 256),
    "e4m3fn": (torch.float8_e4m3fn, 1, 1),
    "e5m2": (torch.float8_e5m2, 1, 1),
}


def _fake_quantize(
    x: Tensor, *_: Any, quant_mode: str = "dynamic", dtype: str = "int8", **options: Any
) -> tuple[Tensor, ...]:
    *rows, n = x.shape
    held_as, size, values = _HELD_AS.get(dtype) or (getattr(torch, dtype), 1, 1)
    y = x.new_empty((*rows, n // values * size), dtype=held_as)
    block = options.get("block_size")
    spans = (
        [0] if quant_mode == "static" or size > 1 else [*rows, -(-n // block)] if block else rows
    )
    scale = x.new_empty(spans, dtype=torch.float32)
    return (
        (y, scale, x.new_empty(rows, dtype=torch.int32))
        if quant_mode == "asymmetric"
        else (y, scale)
    )


def _fake_swiglu_quant(x: Tensor, *tensors: Tensor | None, **options: Any) -> tuple[Tensor, ...]:
    has_up = any(up is not None for up in tensors[3:])
    return _fake_quantize(x if has_up else x[..., : x.shape[-1] // 2], **options)


def _register_quantiser(name: str, arguments: str, fake: Callable[..., Any]) -> None:
    def real(x: Tensor, *tensors: Tensor | None, **options: Any) -> tuple[Tensor, ...]:
        options.update(zip(["up"], tensors[3:], strict=False))
        y, scale, *rest = getattr(eager, name)(x, *tensors[:3], **options)
        return y, x.new_empty(0, dtype=torch.float32) if scale is None else scale, *rest

    def symmetric(*tensors: Any, **options: Any) -> tuple[Tensor, ...]:
        if options.get("quant_mode") == "asymmetric":
            raise ValueError(f"{name}: for quant_mode asymmetric, call {name}_asymmetric")
        return real(*tensors, **options)

    _register(f"{name}({arguments}) -> (Tensor, Tensor)", symmetric, fake)
    without_mode = arguments.replace(" str quant_mode='dynamic',", "")
    _register(
        f"{name}_asymmetric({without_mode}) -> (Tensor, Tensor, Tensor)",
        partial(real, quant_mode="asymmetric"),
        partial(fake, quant_mode="asymmetric"),
    )


_TENSORS = "Tensor x, Tensor? smooth_scales=None, Tensor? offsets=None, Tensor? group_index=None"
_BOUNDS = "float? top_floor=None, float? top_ceiling=None"
_MODES = (
    " str quant_mode='dynamic', str group_list_type='cumsum', bool scale_is_multiplier=False,"
    f" str dtype='int8', int? block_size=None, {_BOUNDS}"
)
_register_quantiser("quantize", f"{_TENSORS}, *,{_MODES}", _fake_quantize)
_register_quantiser(
    "swiglu_quant",
    f"{_TENSORS}, Tensor? up=None, *, bool activate_left=True,{_MODES}, bool interleaved=False,"
    " str gate='silu', float? alpha=None, float? limit=None",
    _fake_swiglu_quant,
)

_BY_KEYWORD = [
    "scale_cache",
    "value_var",
    "value_updates",
    "value_quant_scales",
    "value_quant_zero_points",
    "value_scale_cache",
]


def _quant_update_scatter(*tensors: Any, **options: Any) -> None:
    options.update(zip(_BY_KEYWORD, tensors[5:], strict=False))
    eager.quant_update_scatter(*tensors[:5], **options)


_register(
    "quant_update_scatter(Tensor(a!) var, Tensor indices, Tensor updates,"
    " Tensor? quant_scales=None, Tensor? quant_zero_points=None, Tensor(b!)? scale_cache=None,"
    " Tensor(c!)? value_var=None, Tensor? value_updates=None, Tensor? value_quant_scales=None,"
    " Tensor? value_quant_zero_points=None, Tensor(d!)? value_scale_cache=None, *, int axis=-2,"
    " bool reciprocal_scale=False, str? round_mode=None, str? dtype=None, bool paged=False,"
    f" int? skip_slot=None, bool per_row=False, int? value_axis=None, {_BOUNDS}) -> ()",
    _quant_update_scatter,
    lambda *_, **__: None,
)


def _fake_dequantize(q: Tensor, *_: Any, dtype: torch.dtype | None = None, **__: Any) -> Tensor:
    return q.new_empty(q.shape, dtype=dtype or torch.float32)


_register(
    "dequantize(Tensor q, Tensor scales, Tensor? zero_points=None, *, ScalarType? dtype=None,"
    " str? source=None, bool per_row=False, int? block_size=None) -> Tensor",
    eager.dequantize,
    _fake_dequantize,
)


def _unique(x: Tensor, **options: bool) -> tuple[Tensor, ...]:
    results = eager.unique(x, **options)
    parts = list(results) if isinstance(results, tuple) else [results]
    for place, name in enumerate(["return_inverse", "return_counts"], start=1):
        if not options.get(name):
            parts.insert(place, x.new_empty(0, dtype=torch.int64))
    return tuple(parts)


def _fake_unique(
    x: Tensor, *, return_inverse: bool = False, return_counts: bool = False, **_: bool
) -> tuple[Tensor, Tensor, Tensor]:
    count = torch.library.get_ctx().new_dynamic_size()
    inverse = x.new_empty(x.shape if return_inverse else 0, dtype=torch.int64)
    return (
        x.new_empty(count),
        inverse,
        x.new_empty(count if return_counts else 0, dtype=torch.int64),
    )


_register(
    "unique(Tensor x, *, bool sorted=True, bool descending=False, bool return_inverse=False,"
    " bool return_counts=False, bool equal_nan=True) -> (Tensor, Tensor, Tensor)",
    _unique,
    _fake_unique,
)

_register(
    "addr(Tensor input, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    eager.addr,
    lambda _, vec1, vec2, **__: vec1.new_empty(vec1.shape[0], vec2.shape[0]),
)

_register(
    "matrix_diag(Tensor x) -> Tensor",
    eager.matrix_diag,
    lambda x: x.new_empty(*x.shape, x.shape[-1]),
)
