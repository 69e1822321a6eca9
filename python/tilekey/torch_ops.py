"""Importing this module registers the operators as `torch.ops.tilekey.*`, for `torch.compile`.

An operator's outputs cannot be absent, so one that a call does not have comes back empty: `scale`
in static mode, and `inverse` or `counts` unless they are asked for. None has a gradient.
"""

from collections.abc import Callable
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


def _swiglu_quant(x: Tensor, *factors: Tensor | None, **options: Any) -> tuple[Tensor, Tensor]:
    y, scale = eager.swiglu_quant(x, *factors, **options)
    return y, x.new_empty(0, dtype=torch.float32) if scale is None else scale


def _fake_swiglu_quant(
    x: Tensor, *_: Any, quant_mode: str = "dynamic", dtype: str = "int8", **__: Any
) -> tuple[Tensor, Tensor]:
    divisor, held_as = (4, torch.uint8) if dtype == "int4" else (2, torch.int8)
    y = x.new_empty((*x.shape[:-1], x.shape[-1] // divisor), dtype=held_as)
    return y, x.new_empty(x.shape[:-1] if quant_mode == "dynamic" else 0, dtype=torch.float32)


_register(
    "swiglu_quant(Tensor x, Tensor? smooth_scales=None, Tensor? offsets=None,"
    " Tensor? group_index=None, *, bool activate_left=True, str quant_mode='dynamic',"
    " str group_list_type='cumsum', bool scale_is_multiplier=False, str dtype='int8')"
    " -> (Tensor, Tensor)",
    _swiglu_quant,
    _fake_swiglu_quant,
)


def _quant_update_scatter(*tensors: Tensor | None, **options: Any) -> None:
    eager.quant_update_scatter(*tensors, **options)


_register(
    "quant_update_scatter(Tensor(a!) var, Tensor indices, Tensor updates, Tensor quant_scales,"
    " Tensor? quant_zero_points=None, *, int axis=-2, bool reciprocal_scale=False,"
    " str? round_mode=None, str? dtype=None) -> ()",
    _quant_update_scatter,
    lambda *_, **__: None,
)


def _fake_dequantize(q: Tensor, *_: Any, dtype: torch.dtype | None = None, **__: Any) -> Tensor:
    return q.new_empty(q.shape, dtype=dtype or torch.float32)


_register(
    "dequantize(Tensor q, Tensor scales, Tensor? zero_points=None, *, ScalarType? dtype=None,"
    " str? source=None) -> Tensor",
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
