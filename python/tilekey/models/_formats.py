"""The format that each matrix of floats is packed in."""

from __future__ import annotations

import warnings

import numpy as np

from tilekey._weights import LAYOUTS
from tilekey.models._architecture import ROUTER
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._tensor import FLOATS, Tensor

FORMATS = ("q8_0", "q6_K", "q5_0", "q4_K", "q4_0", "int8", "f32", "f16", "bf16")

_FINER = {"q4_0": "q8_0", "q5_0": "q8_0", "q4_K": "q6_K"}  # for the matrices that need it
_IN_BLOCKS_OF_32 = {"q4_K": "q5_0", "q6_K": "q8_0"}  # for a width that is no multiple of 256

Formats = dict[str, str | None]
"""By the matrix's name. None leaves it as it is stored."""


def _largest(tensor: Tensor) -> float:
    return max(
        float(np.abs(rows.astype(np.float32)).max(initial=0))
        for rows in np.array_split(tensor.read(), 16)
    )


def _needing_more_bits(floats: dict[str, Tensor], weights: str | None) -> set[str]:
    """Few bits cost the ends of a model the most, and then its values and some of its MLPs.

    Those MLPs write the hidden state's few huge channels, and have the largest weights to do it.
    """
    if weights != "q4_K":
        return {"token_embd.weight", "output.weight"}
    downs = [name for name in floats if ".ffn_down" in name]
    downs.sort(key=lambda name: _largest(floats[name]), reverse=True)
    values = [name for name in floats if ".attn_v." in name]
    return {"output.weight", *values, *downs[: -(-len(downs) // 3)]}


def _fitting(origin: str, tensor: Tensor, format: str) -> str:
    for choice in (format, _IN_BLOCKS_OF_32.get(format, format)):
        if tensor.shape[-1] % LAYOUTS[choice].block_length == 0:
            return choice
    raise ValueError(
        f"{origin}: {tensor.name} has {tensor.shape[-1]} inputs, but {choice} needs a multiple of"
        f" {LAYOUTS[choice].block_length}; choose int8 or floats as weights"
    )


def choose_formats(checkpoint: Checkpoint, weights: str | None) -> Formats:
    matrices = {
        n: t for n, t in checkpoint.tensors.items() if len(t.shape) > 1 and n.endswith(".weight")
    }
    floats = {name: tensor for name, tensor in matrices.items() if tensor.kind in FLOATS}
    formats: Formats = dict.fromkeys(matrices)
    finer = _needing_more_bits(floats, weights)
    for name, tensor in floats.items():
        if ROUTER in name:
            formats[name] = "f32"
        elif weights:
            format = _FINER.get(weights, weights) if name in finer else weights
            formats[name] = _fitting(checkpoint.origin, tensor, format)

    kinds = {tensor.kind for name, tensor in matrices.items() if ".attn_q." in name}
    if weights and not kinds & {weights, *FLOATS}:
        stored = "/".join(sorted(kinds)).upper()
        message = f"weights is {weights!r}, but {checkpoint.origin} stays {stored}"
        warnings.warn(message, stacklevel=4)
    return formats
