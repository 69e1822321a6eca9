"""torch_npu's names, defaults and conventions, so that code for that chip can run on a CPU."""

import sys
from typing import Any

import numpy as np

from tilekey._arrays import Array, DType, allocate, dtype_name, is_tensor
from tilekey._operators import quant_update_scatter, swiglu_quant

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
    copy = input.clone() if is_tensor(input) else input.copy()
    return npu_quant_scatter_(copy, *arguments, **options)
