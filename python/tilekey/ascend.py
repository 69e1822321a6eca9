"""torch_npu's names, defaults and conventions, so that code for that chip can run on a CPU."""

import contextlib
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilekey._arrays import Array, DType, allocate, dtype_name, is_tensor
from tilekey._layer import rms_norm_quant
from tilekey._quantisers import quant_update_scatter, quantize, swiglu_quant
from tilekey._weights import matmul, pack_weights

_MODES = ("static", "dynamic")
_LIST_TYPES = ("cumsum", "count")

# torch_npu's numbers for dtypes: PyTorch's own, and from 256 up those of the chip's toolkit.
_DTYPES = {
    1: "int8",
    3: "int32",
    5: "float16",
    6: "float32",
    15: "bfloat16",
    16: "int4",
    23: "float8_e5m2",
    24: "float8_e4m3fn",
    285: "int4",
    290: "hifloat8",
    291: "float8_e5m2",
    292: "float8_e4m3fn",
}


def _dtype(dtype: DType | int | None) -> str | None:
    if isinstance(dtype, int):
        if dtype not in _DTYPES:
            raise TypeError(f"there is no dtype number {dtype}; there are: {_DTYPES}")
        return _DTYPES[dtype]
    return None if dtype is None else dtype_name(dtype).replace("quint4x2", "int4")


def _copy(array: Array) -> Array:
    return array.clone() if is_tensor(array) else array.copy()


def _floats(array: Array, name: str = "float32") -> Array:
    """Convert to a float dtype of the same library."""
    result = allocate(array, tuple(array.shape), name)
    result[...] = array.detach() if is_tensor(array) else array
    return result


def _numbered(name: str, number: int, choices: tuple[str, str]) -> Any:
    if number not in (0, 1):
        allowed = f"0 ({choices[0]}) or 1 ({choices[1]})"
        raise ValueError(f"npu_swiglu_quant: {name} is {number!r}, but it must be {allowed}")
    return choices[number]


def npu_swiglu_quant(
    x: Array,
    *,
    smooth_scales: Array | None = None,
    offsets: Array | None = None,
    group_index: Array | None = None,
    activate_left: bool = False,
    quant_mode: int = 0,
    group_list_type: int = 0,
    dst_type: DType | None = None,
) -> tuple[Array, Array]:
    """Return (y, scale). `scale` is the multiplier Q / top, and zeros in static mode.

    `quant_mode` is 0 for static and 1 for dynamic, which ignores `offsets`. `dst_type` is int8, or
    torch.quint4x2 or "int4" for pairs packed in int8.

    >>> y, scale = npu_swiglu_quant(np.float32([[1, -2, 32, 32]]), quant_mode=1)
    >>> y.tolist(), scale.tolist()
    ([[64, -127]], [1.984375])
    """
    mode = _numbered("quant_mode", quant_mode, _MODES)
    y, scale = swiglu_quant(
        x,
        smooth_scales,
        offsets if mode == "static" else None,
        group_index,
        activate_left=activate_left,
        quant_mode=mode,
        group_list_type=_numbered("group_list_type", group_list_type, _LIST_TYPES),
        scale_is_multiplier=True,
        dtype=_dtype(dst_type),
    )
    if _dtype(dst_type) == "int4":
        y = y.view(sys.modules["torch"].int8 if is_tensor(y) else np.int8)
    if scale is None:
        scale = allocate(y, tuple(y.shape[:-1]), "float32")
        scale[...] = 0
    return y, scale


def npu_quant_scatter_(
    input: Array,
    indices: Array,
    updates: Array,
    quant_scales: Array,
    quant_zero_points: Array | None = None,
    axis: int = -2,
    quant_axis: int = -1,
    reduce: str = "update",
    dst_type: DType | None = None,
    round_mode: Any = "rint",
) -> Array:
    """Quantise `updates` into `input`, in place, and return it.

    >>> cache, new = np.zeros((1, 2, 1), np.int8), np.float32([[[3]]])
    >>> npu_quant_scatter_(cache, np.array([1]), new, np.float32([1])).tolist()
    [[[0], [3]]]
    """
    if reduce != "update":
        raise ValueError(f"npu_quant_scatter_: reduce is {reduce!r}, but it must be 'update'")
    if quant_axis not in (-1, len(input.shape) - 1):
        raise ValueError(f"npu_quant_scatter_: quant_axis is {quant_axis}, but it must be -1")
    return quant_update_scatter(
        input,
        indices,
        updates,
        quant_scales,
        quant_zero_points,
        axis=axis,
        round_mode=round_mode,
        dtype=_dtype(dst_type),
    )


def npu_quant_scatter(input: Array, *arguments: Any, **options: Any) -> Array:
    """Return what `npu_quant_scatter_` makes of a copy of `input`."""
    return npu_quant_scatter_(_copy(input), *arguments, **options)


def _check_shape(name: str, array: Array | None, *allowed: tuple[int, ...]) -> None:
    if array is not None and tuple(array.shape) not in allowed:
        shapes = " or ".join(str(list(shape)) for shape in dict.fromkeys(allowed))
        raise ValueError(
            f"npu_quant_matmul: {name} has shape {list(array.shape)}, but it must be {shapes}"
        )


def _broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    return array.expand(shape) if is_tensor(array) else np.broadcast_to(array, shape)


def _batch_of(x1: Array, x2: Array) -> tuple[int, ...]:
    for name, x in (("x1", x1), ("x2", x2)):
        if dtype_name(x.dtype) != "int8":
            raise TypeError(f"npu_quant_matmul: {name} is {x.dtype}, but it must be int8")
    with contextlib.suppress(ValueError):
        if min(x1.ndim, x2.ndim) >= 2 and x1.shape[-1] == x2.shape[-2]:
            return np.broadcast_shapes(tuple(x1.shape[:-2]), tuple(x2.shape[:-2]))
    raise ValueError(
        f"npu_quant_matmul: x1 is {list(x1.shape)} and x2 is {list(x2.shape)}, but they must be"
        " [..., M, K] and [..., K, N], with batches that broadcast"
    )


def npu_quant_matmul(
    x1: Array,
    x2: Array,
    scale: Array,
    *,
    offset: Array | None = None,
    pertoken_scale: Array | None = None,
    bias: Array | None = None,
    output_dtype: DType | None = None,
    x1_dtype: DType | None = None,
    x2_dtype: DType | None = None,
    pertoken_scale_dtype: DType | None = None,
    scale_dtype: DType | None = None,
    group_sizes: Sequence[int] | None = None,
    y_scale: Array | None = None,
) -> Array:
    """Return (x1 @ x2) * scale * pertoken_scale, for int8 x1 [..., M, K] and x2 [..., K, N].

    Both scales are steps, and `npu_swiglu_quant` returns a multiplier: pass its reciprocal. An
    int32 bias is added before the scales, and a float one after. An int8 output, the default, has
    `offset` added too. The last six keywords are refused unless they change nothing. Every call
    packs x2, so use `tilekey.matmul` for speed.

    >>> x, w = np.int8([[1, 2]]), np.int8([[3], [4]])
    >>> npu_quant_matmul(x, w, np.float32([0.5]), bias=np.int32([1])).tolist()
    [[6]]
    """
    name = _dtype(output_dtype) or "int8"
    if name not in ("int8", "float16", "bfloat16", "float32"):
        raise TypeError(f"npu_quant_matmul: output_dtype is {name}, but it must be int8 or a float")
    if "float" not in dtype_name(scale.dtype):
        raise TypeError(
            "npu_quant_matmul: scale must be floats, and not the chip's packed integers"
        )
    for keyword, dtype, array in (
        ("x1_dtype", x1_dtype, x1),
        ("x2_dtype", x2_dtype, x2),
        ("pertoken_scale_dtype", pertoken_scale_dtype, pertoken_scale),
        ("scale_dtype", scale_dtype, scale),
    ):
        if dtype is not None and array is not None and _dtype(dtype) != dtype_name(array.dtype):
            raise ValueError(f"npu_quant_matmul: {keyword} can only be the array's own dtype")
    if y_scale is not None or any(group_sizes or ()):
        given = "group_sizes" if y_scale is None else "y_scale"
        raise ValueError(f"npu_quant_matmul: {given} is not supported")
    if offset is not None and name != "int8":
        raise ValueError("npu_quant_matmul: only an int8 output has an offset")
    batch, m, (k, n) = _batch_of(x1, x2), x1.shape[-2], x2.shape[-2:]
    _check_shape("scale", scale, (n,), (1,), ())
    _check_shape("bias", bias, (n,), (*batch, 1, n))
    each = tuple(x1.shape[:-1])
    _check_shape("pertoken_scale", pertoken_scale, (m,), (1,), each, (*each, 1), (math.prod(each),))

    steps = allocate(x2, (n,), "float32")
    steps[...] = _floats(scale)
    tokens = pertoken_scale
    if tokens is not None:
        whole = math.prod(tokens.shape) == math.prod(each)
        tokens = _broadcast(tokens.reshape(each) if whole else tokens, (*batch, m))
    y, x1 = allocate(x1, (*batch, m, n), "float32"), _broadcast(x1, (*batch, m, k))
    x2 = x2 if x2.ndim == 2 else _broadcast(x2, (*batch, k, n))
    for at in np.ndindex(*x2.shape[:-2]):
        w = pack_weights(x2[at].T, steps)
        matmul(x1[at], w, scale=None if tokens is None else tokens[at], out=y[at])
    if bias is not None and dtype_name(bias.dtype) == "int32":
        y += _floats(bias) * steps * (1 if tokens is None else tokens[..., None])
    elif bias is not None:
        y += _floats(bias)
    if name == "int8":
        return quantize(y, offsets=offset, quant_mode="static")[0]
    return _floats(y, name)


def npu_add_rms_norm_dynamic_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    *,
    smooth_scale1: Array | None = None,
    smooth_scale2: Array | None = None,
    beta: Array | None = None,
    epsilon: float = 1e-6,
    output_mask: Sequence[bool] = (),
    y_dtype: DType | None = None,
) -> tuple[Array, ...]:
    """Return (y1, y2, x1 + x2, scale1, scale2): the sum, normalised and quantised in two ways.

    The scales are steps. Without `output_mask`, the second way needs `smooth_scale2`. One that is
    left out gives empty arrays. `y_dtype` can only be int8.

    >>> x = np.float32([[1, -1]])
    >>> npu_add_rms_norm_dynamic_quant(x, x, np.float32([1, 1]))[0].tolist()
    [[127, -127]]
    """
    if (name := _dtype(y_dtype)) not in (None, "int8"):
        raise ValueError(f"npu_add_rms_norm_dynamic_quant: y_dtype is {name}, but it must be int8")
    total = _copy(x1)
    normal, _ = rms_norm_quant(x2, gamma, residual=total, eps=epsilon, dtype="float32")
    if beta is not None:
        normal += _floats(beta)
    wanted = output_mask or (True, smooth_scale2 is not None)
    (y1, scale1), (y2, scale2) = (
        quantize(normal, None if smooth is None else _floats(smooth))
        if wants
        else (allocate(x1, (0,), "int8"), allocate(x1, (0,), "float32"))
        for smooth, wants in zip((smooth_scale1, smooth_scale2), wanted, strict=True)
    )
    return y1, y2, total, scale1, scale2
