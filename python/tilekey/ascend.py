"""torch_npu's names, defaults and conventions, so that code for that chip can run on a CPU."""

from typing import Any

from tilekey._arrays import Array, DType, allocate
from tilekey._operators import quant_update_scatter, swiglu_quant

_MODES = ("static", "dynamic")
_LIST_TYPES = ("cumsum", "count")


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
    torch.quint4x2 or "int4" for pairs packed in uint8.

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
        dtype="int4" if str(dst_type) == "torch.quint4x2" else dst_type or "int8",
    )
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
    axis: int = 0,
    quant_axis: int = 1,
    reduce: str = "update",
    dst_type: DType | None = None,
    round_mode: Any = "rint",
) -> Array:
    """Quantise `updates` into `input`, in place, and return it.

    As on the chip, the axes' defaults are of no use: pass axis=-2 and quant_axis=-1.

    >>> cache, new = np.zeros((1, 2, 1), np.int8), np.float32([[[3]]])
    >>> npu_quant_scatter_(cache, np.array([1]), new, np.float32([1]), None, -2, -1).tolist()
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
        dtype=dst_type,
    )
