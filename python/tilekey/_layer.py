"""The rest of a decoder layer. docs/layer.md has the formulas."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tilekey._arrays import NEW, Array, DType, FloatDType
from tilekey._core import Operator
from tilekey._quantisers import Outputs, quantiser_call

_rms_norm_quant = Operator("rms_norm_quant")
_rope = Operator("rope")
_route = Operator("route")
_combine = Operator("combine")


def rms_norm_quant(
    x: Array,
    weight: Array,
    *,
    residual: Array | None = None,
    eps: float = 1e-6,
    weight_offset: float = 0.0,
    dtype: DType | None = None,
    smooth_scales: Array | None = None,
    offsets: Array | None = None,
    group_index: Array | None = None,
    quant_mode: Literal["dynamic", "static", "asymmetric"] = "dynamic",
    group_list_type: Literal["cumsum", "count"] = "cumsum",
    scale_is_multiplier: bool = False,
    out: Outputs = None,
    block_size: int | None = None,
    top_floor: float | None = None,
    top_ceiling: float | None = None,
) -> tuple[Array, ...]:
    """Normalise each row, multiply by weight + weight_offset, and go on as `quantize` does.

    With `residual`, x is added to that in place, and the sum is normalised. `dtype` may also be
    float32, float16 or bfloat16: the scale is then None, and `out` may be `x`.

    >>> rms_norm_quant(np.float32([3, -3]), np.float32([1, 2]), eps=0, dtype="float16")[0].tolist()
    [1.0, -2.0]
    """
    settings, y, scale, zero_point = quantiser_call(
        _rms_norm_quant, out, dtype, quant_mode, group_list_type, scale_is_multiplier,
        block_size, top_floor, top_ceiling,
    )  # fmt: skip
    results = _rms_norm_quant.run(
        settings,
        x=x,
        weight=weight,
        residual=residual,
        smooth_scales=smooth_scales,
        offsets=offsets,
        group_index=group_index,
        y=y,
        scale=scale,
        zero_point=zero_point,
        eps=eps,
        weight_offset=weight_offset,
    )
    return results if quant_mode == "asymmetric" else results[:2]


def rope(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array,
    *,
    interleaved: bool = False,
    out: Array | None = None,
) -> Array:
    """Turn the first R channels of x [tokens, heads, channels], by tables of [positions, R / 2].

    Channel c turns with c + R / 2, or with its neighbour if `interleaved`. `out` may be `x`.

    >>> rope(np.float32([[[1, 2]]]), np.float32([[0]]), np.float32([[1]]), np.array([0])).tolist()
    [[[-2.0, 1.0]]]
    """
    out = NEW if out is None else out
    return _rope.run(x=x, cos=cos, sin=sin, positions=positions, out=out, interleaved=interleaved)[
        0
    ]


class Routing(NamedTuple):
    """`rows` and `group_index` are for `matmul`, and `weights` and `places` for `combine`."""

    weights: Array
    experts: Array
    places: Array
    rows: Array
    group_index: Array


def route(
    logits: Array, top_k: int, *, renormalize: bool = True, experts: Array | None = None
) -> Routing:
    """Choose the `top_k` largest of each token's logits, or take the choices in `experts`.

    Weights are the softmax over the chosen logits, or without `renormalize` over them all.

    >>> r = route(np.float32([[0, 1], [1, 0]]), 1)
    >>> r.rows.tolist(), r.group_index.tolist()
    ([1, 0], [1, 2])
    """
    results = _route.run(
        logits=logits,
        choices=experts,
        weights=NEW,
        experts=NEW,
        places=NEW,
        rows=NEW,
        group_index=NEW,
        top_k=top_k,
        softmax_over_all=not renormalize,
    )
    return Routing(*results)


def combine(
    y: Array,
    weights: Array,
    places: Array,
    *,
    dtype: FloatDType | None = None,
    out: Array | None = None,
) -> Array:
    """Return each token's sum of weights[t, k] * y[places[t, k]], as `dtype`: by default y's.

    >>> combine(np.float32([[1], [10]]), np.float32([[2, 3]]), np.array([[1, 0]])).tolist()
    [[23.0]]
    """
    out = NEW if out is None else out
    return _combine.run(y=y, weights=weights, places=places, out=out, out_dtype=dtype)[0]
