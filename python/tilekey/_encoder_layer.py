"""The operators that an encoder adds to a decoder's. docs/layer.md has the formulas."""

from __future__ import annotations

from typing import Literal, TypeAlias

from tilekey._arrays import NEW, Array, DType, FloatDType
from tilekey._core import Operator
from tilekey._quantisers import Outputs, quantiser_call

Activation: TypeAlias = Literal["gelu", "gelu_tanh", "silu", "relu", "tanh", "sigmoid"]
Pooling: TypeAlias = Literal["mean", "first", "last", "max", "mean_sqrt", "weighted_mean"]

_layer_norm_quant = Operator("layer_norm_quant")
_activate_quant = Operator("activate_quant")
_pool = Operator("pool")


def layer_norm_quant(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    residual: Array | None = None,
    eps: float = 1e-5,
    post_norm: bool = False,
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
    """Give each row mean 0 and variance 1, apply weight and bias, and go on as `quantize` does.

    With `residual`, x is added to that in place, and the sum is normalised. With `post_norm` the
    residual is left holding the result, as BERT needs. `dtype` is as for `rms_norm_quant`.

    >>> layer_norm_quant(np.float32([1, 5]), eps=0, dtype="float32")[0].tolist()
    [-1.0, 1.0]
    """
    settings, y, scale, zero_point = quantiser_call(
        _layer_norm_quant, out, dtype, quant_mode, group_list_type, scale_is_multiplier,
        block_size, top_floor, top_ceiling,
    )  # fmt: skip
    results = _layer_norm_quant.run(
        settings,
        x=x,
        weight=weight,
        bias=bias,
        residual=residual,
        smooth_scales=smooth_scales,
        offsets=offsets,
        group_index=group_index,
        y=y,
        scale=scale,
        zero_point=zero_point,
        eps=eps,
        post_norm=post_norm,
    )
    return results if quant_mode == "asymmetric" else results[:2]


def activate_quant(
    x: Array,
    activation: Activation,
    *,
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
    """Apply a function to each element, and go on as `quantize` does.

    `gelu` is the form with erf. `dtype` may also be a float type, and the scale is then None.

    >>> activate_quant(np.float32([-1, 2]), "relu", dtype="float32")[0].tolist()
    [0.0, 2.0]
    """
    settings, y, scale, zero_point = quantiser_call(
        _activate_quant, out, dtype, quant_mode, group_list_type, scale_is_multiplier,
        block_size, top_floor, top_ceiling,
    )  # fmt: skip
    results = _activate_quant.run(
        settings,
        x=x,
        smooth_scales=smooth_scales,
        offsets=offsets,
        group_index=group_index,
        y=y,
        scale=scale,
        zero_point=zero_point,
        activation=activation,
    )
    return results if quant_mode == "asymmetric" else results[:2]


def pool(
    x: Array,
    lengths: Array | None = None,
    *,
    mode: Pooling = "mean",
    skip: int = 0,
    normalize: bool = False,
    dtype: FloatDType | None = None,
    out: Array | None = None,
) -> Array:
    """Return a vector for each sequence in x [tokens, N], as `dtype`: by default x's.

    Without `lengths`, each row is a sequence. The first `skip` rows of each are left out. With
    `normalize`, each vector is divided by its length.

    >>> pool(np.float32([[1], [3], [7]]), np.array([2, 1])).tolist()
    [[2.0], [7.0]]
    """
    return _pool.run(
        x=x,
        lengths=lengths,
        out=NEW if out is None else out,
        out_dtype=dtype,
        mode=mode,
        skip=skip,
        normalize=normalize,
    )[0]
