"""Importing this module registers the operators as `torch.ops.tilekey.*`, for `torch.compile`.

An operator's outputs cannot be absent, so one that a call does not have comes back empty: `scale`
in static mode, and `inverse` or `counts` unless they are asked for. Asymmetric mode has
a third, and so operators of its own; so has `unique_with_index`.
Packed weights are passed as `w.data, **w.packing`. None has a
gradient.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilekey import _encoder_layer as encoder_layer
from tilekey import _layer as layer
from tilekey import _matrices as matrices
from tilekey import _quantisers as quantisers
from tilekey import _weights as weights
from tilekey._arrays import dtype_name
from tilekey._attention import attention
from tilekey._core import Operator
from tilekey._recurrent import causal_conv, gated_delta
from tilekey._sampling import sample
from tilekey._schema import arguments_of
from tilekey._unique import unique

_library = torch.library.Library("tilekey", "DEF")


def _register(
    function: Callable[..., Any],
    results: int,
    fake: Callable[..., Any],
    real: Callable[..., Any] | None = None,
    suffix: str = "",
    **fixed: Any,
) -> None:
    """Register a function, less `out` and the `fixed` arguments. `real` and `fake` get keywords."""
    name = function.__name__ + suffix
    tensors, arguments = arguments_of(
        function, Operator(function.__name__).updated(), {"out", *fixed}
    )

    def by_name(body: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *given, **rest: body(
            **dict(zip(tensors, given, strict=False)), **rest, **fixed
        )

    returns = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
    _library.define(f"{name}({arguments}) -> {returns}", tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, by_name(real or function), "CPU")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"tilekey::{name}", by_name(fake), lib=_library)


# For each dtype of y: what holds it, and how many of those hold how many values.
_HELD_AS = {
    None: (torch.int8, 1, 1),
    "int4": (torch.uint8, 1, 2),
    "q8_0": (torch.uint8, 34, 32),
    "q8_K": (torch.uint8, 292, 256),
    "q8_k": (torch.uint8, 292, 256),
    "f32": (torch.float32, 1, 1),
    "f16": (torch.float16, 1, 1),
    "bf16": (torch.bfloat16, 1, 1),
    "e4m3fn": (torch.float8_e4m3fn, 1, 1),
    "e5m2": (torch.float8_e5m2, 1, 1),
}


def _fake_quantize(
    x: Tensor,
    quant_mode: str = "dynamic",
    dtype: str | None = None,
    block_size: int | None = None,
    **_: Any,
) -> tuple[Tensor, ...]:
    *rows, n = x.shape
    held_as, size, values = _HELD_AS.get(dtype) or (getattr(torch, str(dtype)), 1, 1)
    y = x.new_empty((*rows, n // values * size), dtype=held_as)
    spans = [*rows, -(-n // block_size)] if block_size else rows
    unscaled = quant_mode == "static" or size > 1 or held_as.itemsize > 1
    scale = x.new_empty([0] if unscaled else spans, dtype=torch.float32)
    if quant_mode == "asymmetric":
        return y, scale, x.new_empty(rows, dtype=torch.int32)
    return y, scale


def _fake_swiglu_quant(x: Tensor, up: Tensor | None = None, **rest: Any) -> tuple[Tensor, ...]:
    return _fake_quantize(x[..., : x.shape[-1] // 2] if up is None else x, **rest)


def _symmetric(function: Callable[..., Any], **arguments: Any) -> tuple[Tensor, Tensor]:
    if arguments.get("quant_mode") == "asymmetric":
        name = function.__name__
        raise ValueError(f"{name}: for quant_mode asymmetric, call {name}_asymmetric")
    y, scale = function(**arguments)
    return y, y.new_empty(0, dtype=torch.float32) if scale is None else scale


def _register_quantiser(function: Callable[..., Any], fake: Callable[..., Any]) -> None:
    _register(function, 2, fake, partial(_symmetric, function))
    _register(function, 3, fake, suffix="_asymmetric", quant_mode="asymmetric")


def _quant_update_scatter(**arguments: Any) -> None:
    quantisers.quant_update_scatter(**arguments)


def _fake_dequantize(
    q: Tensor, dtype: torch.dtype | None = None, source: str | None = None, **_: Any
) -> Tensor:
    _held_as, size, values = _HELD_AS.get(source, _HELD_AS[None])
    return q.new_empty((*q.shape[:-1], q.shape[-1] // size * values), dtype=dtype or torch.float32)


def _unique(x: Tensor, **options: Any) -> tuple[Tensor, ...]:
    results = unique(x, **options)
    parts = list(results) if isinstance(results, tuple) else [results]
    for place, name in enumerate(["return_inverse", "return_counts"], 1 + options["return_index"]):
        if not options.get(name):
            parts.insert(place, x.new_empty(0, dtype=torch.int64))
    return tuple(parts)


def _fake_unique(
    x: Tensor,
    return_index: bool,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    axis: int | None = None,
    **_: bool,
) -> tuple[Tensor, ...]:
    count, dim = torch.library.get_ctx().new_dynamic_size(), axis if dim is None else dim
    shape = [count] if dim is None else list(x.shape)
    shape[dim or 0] = count
    elements = x.shape if dim is None else x.shape[dim]
    lengths = [elements if return_inverse else 0, count if return_counts else 0]
    indices = (x.new_empty(n, dtype=torch.int64) for n in [count] * return_index + lengths)
    return x.new_empty(shape), *indices


def _fake_addr(input: Tensor | None, vec1: Tensor, vec2: Tensor, **_: Any) -> Tensor:
    common = matrices.promoted(dtype_name(t.dtype) for t in (input, vec1, vec2) if t is not None)
    dtype = getattr(torch, common) if common else vec1.dtype
    is_matrix = input is not None and input.ndim == 2 and min(input.shape) > 1
    if input is not None and is_matrix and 0 < input.stride(0) < input.stride(1):
        return vec1.new_empty(vec2.shape[0], vec1.shape[0], dtype=dtype).T
    return vec1.new_empty(vec1.shape[0], vec2.shape[0], dtype=dtype)


def _fake_matrix_diag(x: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    n = x.shape[-1] + abs(offset)
    dims = matrices.diagonal_dimensions(x.ndim + 1, dim1, dim2)
    return x.new_empty(*x.shape[:-1], n, n).movedim((-2, -1), dims)


def _with_packing(function: Callable[..., Any]) -> Callable[..., Any]:
    def real(w: Tensor, layout: str, n: int, k: int, group_size: int = 0, **rest: Any) -> Any:
        return function(w=weights.PackedWeights(w, layout, n, k, group_size), **rest)

    return real


def _fake_pack_weights(weight: Tensor, **_: Any) -> Tensor:
    size = torch.library.get_ctx().new_dynamic_size()
    return weight.new_empty((*weight.shape[:-2], size), dtype=torch.uint8)


def _fake_unpack_weights(
    w: Tensor,
    n: int,
    k: int,
    rows: Tensor | None = None,
    dtype: torch.dtype | None = None,
    **_: Any,
) -> Tensor:
    leading = (*w.shape[:-1], n) if rows is None else rows.shape
    return w.new_empty((*leading, k), dtype=dtype or torch.float32)


def _fake_matmul(
    x: Tensor, n: int, rows: Tensor | None = None, dtype: torch.dtype | None = None, **_: Any
) -> Tensor:
    leading = x.shape[:-1] if rows is None else rows.shape
    return x.new_empty((*leading, n), dtype=dtype or torch.float32)


def _fake_attention(
    q: Tensor, values: Tensor, dtype: torch.dtype | None = None, **_: Any
) -> Tensor:
    return q.new_empty((*q.shape[:-1], values.shape[-1]), dtype=dtype)


def _fake_route(logits: Tensor, top_k: int, **_: Any) -> tuple[Tensor, ...]:
    tokens, experts = logits.shape
    shapes = [(tokens, top_k), (tokens, top_k), (tokens * top_k,), (experts,)]
    indices = [logits.new_empty(shape, dtype=torch.int64) for shape in shapes]
    return logits.new_empty(tokens, top_k, dtype=torch.float32), *indices


def _fake_combine(y: Tensor, weights: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return y.new_empty(weights.shape[0], y.shape[1], dtype=dtype)


def _fake_pool(
    x: Tensor, lengths: Tensor | None = None, dtype: torch.dtype | None = None, **_: Any
) -> Tensor:
    return x.new_empty((x if lengths is None else lengths).shape[0], x.shape[1], dtype=dtype)


def _fake_causal_conv(x: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return x.new_empty(x.shape, dtype=dtype)


def _fake_gated_delta(v: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return v.new_empty(v.shape, dtype=dtype)


def _sample(logits: Tensor, **settings: Any) -> tuple[Tensor, ...]:
    results = sample(logits, **settings)
    return (
        tuple(results)
        if results.logprobs is not None
        else (results.tokens, *_fake_sample(logits)[1:])
    )


def _fake_sample(logits: Tensor, top_n: int | None = None, **_: Any) -> tuple[Tensor, ...]:
    rows, dtypes = logits.shape[0], (torch.int64, torch.float32, torch.int64, torch.int64)
    reported = [[0]] * 3 if top_n is None else [[rows, 1 + top_n], [rows, top_n], [rows]]
    shapes = zip([[rows], *reported], dtypes, strict=True)
    return tuple(logits.new_empty(shape, dtype=dtype) for shape, dtype in shapes)


_register_quantiser(quantisers.quantize, _fake_quantize)
_register_quantiser(quantisers.swiglu_quant, _fake_swiglu_quant)
_register(quantisers.quant_update_scatter, 0, lambda **_: None, _quant_update_scatter)
_register(quantisers.dequantize, 1, _fake_dequantize)
_register(unique, 3, _fake_unique, _unique, return_index=False)
_register(unique, 4, _fake_unique, _unique, "_with_index", return_index=True)
_register(matrices.addr, 1, _fake_addr)
_register(matrices.matrix_diag, 1, _fake_matrix_diag)
_register(weights.pack_weights, 1, _fake_pack_weights, lambda **a: weights.pack_weights(**a).data)
_register(weights.unpack_weights, 1, _fake_unpack_weights, _with_packing(weights.unpack_weights))
_register(weights.matmul, 1, _fake_matmul, _with_packing(weights.matmul))
_register(attention, 1, _fake_attention)
_register_quantiser(layer.rms_norm_quant, _fake_quantize)
_register(layer.rope, 1, lambda x, **_: x.new_empty(x.shape))
_register(layer.route, 5, _fake_route, lambda **arguments: tuple(layer.route(**arguments)))
_register(layer.combine, 1, _fake_combine)
_register_quantiser(encoder_layer.layer_norm_quant, _fake_quantize)
_register_quantiser(encoder_layer.activate_quant, _fake_quantize)
_register(encoder_layer.pool, 1, _fake_pool)
_register(sample, 4, _fake_sample, _sample)
_register(causal_conv, 1, _fake_causal_conv)
_register(gated_delta, 1, _fake_gated_delta)
