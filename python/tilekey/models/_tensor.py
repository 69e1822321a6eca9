"""A tensor that is known by its header, and read only when it is packed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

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


def _read_rows(tensor: Tensor, rows: Array) -> Array:
    return np.take(tensor.read(), rows, axis=len(tensor.shape) - 2)


def cut(
    tensors: dict[str, Tensor], at: str, name: str, parts: dict[str, int], heads: int = 1
) -> None:
    """Replace a matrix by its parts. Each head has some rows of each."""
    if (whole := tensors.pop(f"{at}{name}.weight", None)) is None:
        return
    if whole.shape[-2:-1] != (total := heads * sum(parts.values()),):
        raise ValueError(f"{whole.name} has shape {list(whole.shape)}, but must have {total} rows")
    rows, first = np.arange(total).reshape(heads, -1), 0
    for part, count in parts.items():
        if other := tensors.get(f"{at}{part}.weight"):
            raise ValueError(f"the model has both {whole.name} and {other.name}")
        shape = (*whole.shape[:-2], heads * count, whole.shape[-1])
        read = partial(_read_rows, whole, rows[:, first : first + count].ravel())
        tensors[f"{at}{part}.weight"], first = whole._replace(shape=shape, read=read), first + count
