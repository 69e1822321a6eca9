"""The format that each matrix of floats is packed in."""

from __future__ import annotations

import warnings

from tilekey._weights import LAYOUTS
from tilekey.models._architecture import ROUTER
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._tensor import FLOATS

FORMATS = ("q8_0", "q4_0", "int8", "f32", "f16", "bf16")

Formats = dict[str, str | None]
"""By the matrix's name. None leaves it as it is stored."""


def choose_formats(checkpoint: Checkpoint, weights: str | None) -> Formats:
    formats: Formats = {}
    for name, tensor in checkpoint.tensors.items():
        if len(tensor.shape) == 1 or not name.endswith(".weight"):
            continue
        format = weights
        if tensor.kind not in FLOATS:
            format = None
        elif ROUTER in name:
            format = "f32"
        elif weights == "q4_0" and not name.startswith("blk."):
            format = "q8_0"  # four bits cost the embedding and the head far more than a layer
        if format and tensor.shape[-1] % LAYOUTS[format].block_length:
            raise ValueError(
                f"{checkpoint.origin}: {tensor.name} has {tensor.shape[-1]} inputs, but {format}"
                f" needs a multiple of {LAYOUTS[format].block_length}; choose int8 or floats"
            )
        formats[name] = format
    kinds = {t.kind for name, t in checkpoint.tensors.items() if name.endswith("attn_q.weight")}
    if weights and not kinds & {weights, *FLOATS}:
        stored = "/".join(sorted(kinds)).upper()
        message = f"weights is {weights!r}, but {checkpoint.origin} stays {stored}"
        warnings.warn(message, stacklevel=5)
    return formats
