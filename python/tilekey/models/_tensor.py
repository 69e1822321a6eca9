"""A tensor that is known by its header, and read only when it is packed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tilekey._arrays import Array, numpy_dtype

FLOATS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


def float_dtype(kind: str) -> Any:
    """Only bf16 imports ml_dtypes, which takes half a second."""
    return numpy_dtype(FLOATS[kind])


class Tensor(NamedTuple):
    """`read` returns floats or, where `kind` is one of ggml's block types, rows of its bytes."""

    name: str  # as the user's file has it
    shape: tuple[int, ...]
    kind: str
    read: Callable[[], Array]
