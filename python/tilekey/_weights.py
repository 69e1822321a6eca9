"""Packed weights, and the matrix product. docs/weights.md has the details."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from tilekey import _core
from tilekey._arrays import NEW, Array, DType, FloatDType, allocate, allocate_aligned, is_tensor
from tilekey._core import Operator

_pack = Operator("pack_weights")
_unpack = Operator("unpack_weights")
_matmul = Operator("matmul")


class Layout(NamedTuple):
    """What there is to know of a layout of packed weights, as in tk_layout_info."""

    name: str
    block_length: int  # K is a multiple of this
    ggml_type: int  # the number of the type with the same values, or -1
    ggml_bytes: int  # of `block_length` values in that type, or 0
    from_floats: bool  # pack_weights takes it as `format`
    from_ggml: bool  # ... or as `source`
    x_dtype: str  # what matmul turns floats into: "f32", "q8_K", or "int8" ...
    x_block_size: int  # ... with a scale for so many values, where 0 means a row


def _each_layout() -> Iterator[Layout]:
    number = 1
    while fields := _core.layout(number):
        yield Layout(*fields)
        number += 1


_NUMBERED = dict(enumerate(_each_layout(), 1))
LAYOUTS = {about.name: about for about in _NUMBERED.values()}


class PackedWeights:
    """A matrix [N, K], or [E, N, K] for experts, in the order in which `matmul` reads it.

    `data` is uint8, [bytes] or [E, bytes], and is the same on every CPU. To use saved bytes without
    a copy, keep `packing` with them, and later call `PackedWeights(mapped, **packing)`.
    """

    __slots__ = ("_for_matmul", "_packing", "data")

    def __init__(self, data: Array, layout: str, n: int, k: int, group_size: int = 0) -> None:
        self.data = data
        self._packing: dict[str, Any] = {"layout": layout, "n": n, "k": k, "group_size": group_size}
        self._for_matmul = _matmul.settings(layout=layout, n=n, k=k, group_size=group_size)

    @property
    def packing(self) -> dict[str, Any]:
        """What the bytes mean: `layout`, `n`, `k` and `group_size`."""
        return dict(self._packing)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the weights that it stands for."""
        return (*self.data.shape[:-1], self._packing["n"], self._packing["k"])

    @property
    def nbytes(self) -> int:
        """The packed size."""
        return math.prod(self.data.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedWeights, (self.data, *self._packing.values())

    def __repr__(self) -> str:
        return f"<PackedWeights {self._packing['layout']} {list(self.shape)}, {self.nbytes} bytes>"


PackedWeights.__module__ = "tilekey"  # the name that pickles keep


def _not_packed(operator: str, w: object) -> TypeError:
    return TypeError(f"{operator}: w is a {type(w).__name__}, but it must come from pack_weights")


def pack_weights(
    weight: Array,
    scales: Array | None = None,
    zero_points: Array | None = None,
    *,
    format: str | None = None,
    source: str | None = None,
    bits: int = 8,
    out: Array | None = None,
) -> PackedWeights:
    """Pack a matrix [N, K], or experts [E, N, K], from one of three forms.

    Floats become `format`: int8, q8_0, q6_K, q5_0, q4_K, q4_0, f32, f16 or bf16; by default they
    stay as they are.

    ggml's bytes are uint8 rows of the type `source`. Codes are int8 with `scales` [N]; or with
    `bits=4`, uint8 from 0 to 15 with `scales` and perhaps `zero_points` [N, K / group size].

    >>> pack_weights(np.ones((16, 64), np.float32), format="q4_0")
    <PackedWeights q4_0 [16, 64], 576 bytes>
    """
    return pack_with(
        allocate_aligned,
        weight=weight,
        scales=scales,
        zero_points=zero_points,
        packed=NEW if out is None else out,
        format=format,
        source=source,
        bits=bits,
    )


def pack_with(
    allocate: Callable[..., Array], packed: Array = NEW, **arguments: Any
) -> PackedWeights:
    data, packing = _pack.run(allocate=allocate, packed=packed, packing=NEW, **arguments)
    layout, *sizes = packing.tolist()
    return PackedWeights(data, _NUMBERED[layout].name, *sizes)


def room_for(allocate: Callable[..., Array], layout: str, shape: tuple[int, ...]) -> PackedWeights:
    """Weights of this shape whose bytes have yet to be written."""
    *experts, n, k = shape
    size = _core.packed_bytes(1 + list(LAYOUTS).index(layout), n, k)
    return PackedWeights(allocate(None, (*experts, size), "uint8"), layout, n, k)


def unpack_weights(
    w: PackedWeights,
    rows: Array | None = None,
    scale: float = 1.0,
    dtype: FloatDType | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Return the weights times `scale`: all of them, or these `rows`, as an embedding is looked up.

    `dtype` is that of `out`, or else float32. The result is a tensor if `rows` or `w.data` is one.

    >>> w = pack_weights(np.int8([[1, 2], [3, 4]]), np.float32([10, 100]))
    >>> unpack_weights(w, np.array([1])).tolist()
    [[300.0, 400.0]]
    """
    if not isinstance(w, PackedWeights):
        raise _not_packed("unpack_weights", w)
    return _unpack.run(
        w=w.data,
        rows=rows,
        out=NEW if out is None else out,
        out_dtype=dtype,
        scale=scale,
        allocate=(lambda _, shape, name: allocate(rows, shape, name)) if is_tensor(rows) else None,
        **w._packing,
    )[0]


def matmul(
    x: Array,
    w: PackedWeights,
    bias: Array | None = None,
    *,
    scale: Array | None = None,
    zero_point: Array | None = None,
    source: DType | None = None,
    group_index: Array | None = None,
    group_list_type: Literal["cumsum", "count"] = "cumsum",
    rows: Array | None = None,
    dtype: FloatDType | None = None,
    out: Array | None = None,
) -> Array:
    """Return x [..., K] times the transpose of w, plus bias, as `dtype`: that of `out`, or float32.

    `x` is floats, or for quantised weights what `quantize` writes: codes with their `scale` and
    `zero_point`, or the bytes of the `source` q8_0 or q8_K. `group_index` gives each expert its run
    of rows, and with `rows`, row i of the result comes from x[rows[i]].

    >>> w = pack_weights(np.int8([[1, 2], [3, 4]]), np.float32([10, 100]))
    >>> matmul(np.int8([1, -1]), w, scale=np.float32([0.5])).tolist()
    [-5.0, -50.0]
    """
    if not isinstance(w, PackedWeights):
        raise _not_packed("matmul", w)
    return _matmul.run(
        w._for_matmul,
        x=x,
        x_dtype=source,
        w=w.data,
        bias=bias,
        scale=scale,
        zero_point=zero_point,
        group_index=group_index,
        group_list_type=group_list_type,
        rows=rows,
        y=NEW if out is None else out,
        y_dtype=dtype,
    )[0]
