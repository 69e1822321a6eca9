"""A tensor that is known by its header, and read only when it is packed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tilekey._arrays import Array

FLOATS: dict[str, Any] = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


class Tensor(NamedTuple):
    """`read` returns floats or, where `kind` is one of ggml's block types, rows of its bytes."""

    name: str  # as the user's file has it
    shape: tuple[int, ...]
    kind: str
    read: Callable[[], Array]
