"""Which 16 bits `cache="auto"` takes: f16 where the weights prove it safe, and otherwise bf16.

A norm's output is a vector of length sqrt(width) at most, times the norm's weight g. So whatever
the input, a row w of the keys' or values' matrix gives at most sqrt(width) |w g| + |bias|, and
about |w g| for a typical one.
"""

from __future__ import annotations

import math

import numpy as np

import tilekey as tk
from tilekey._arrays import Array
from tilekey.models._architecture import Architecture
from tilekey.models._gemma4 import Gemma4
from tilekey.models._packing import Layer, Weights

_LARGEST, _SMALLEST = 65504.0, 2.0**-14  # of f16, with all of its precision
_ROUNDING = 2  # a code is at most twice the activation that it stands for
_ROWS = 256  # that are unpacked at a time


def _rows(layer: Layer, first: int) -> tuple[Array, Array]:
    """|w g| and |bias| for the rows of q, k and v from `first` on. Every CPU gets the same."""
    squares = tk.pack_weights(np.square(layer.vectors["attn_norm"])[None])
    lengths, biases = [np.zeros(0, np.float32)], [np.zeros(0, np.float32)]
    for weights, bias, columns in layer.qkv:
        for start in range(max(first, columns.start), columns.stop, _ROWS):
            rows = np.arange(start, min(start + _ROWS, columns.stop)) - columns.start
            w = tk.unpack_weights(weights, rows)
            lengths.append(np.sqrt(tk.matmul(np.square(w, out=w), squares)[:, 0]))
            biases.append(np.zeros(len(rows), np.float32) if bias is None else np.abs(bias[rows]))
    return np.concatenate(lengths), np.concatenate(biases)


def _layer_fits(a: Architecture, layer: Layer, magnitude: float) -> bool:
    kv = layer.qkv[-1].columns.stop // (a.heads // a.kv_heads + 2)
    typical, bias = _rows(layer, first=kv * (a.heads // a.kv_heads))
    largest = _ROUNDING * math.sqrt(a.width) * typical + bias
    if "attn_k_norm" in layer.vectors:
        typical[:kv] = np.resize(np.abs(layer.vectors["attn_k_norm"]), kv)
        largest[:kv] = math.sqrt(a.channels) * typical[:kv]
    largest[:kv] *= math.sqrt(2) * magnitude  # RoPE mixes two channels
    return bool((largest < _LARGEST).all() and ((typical >= _SMALLEST) | (typical == 0)).all())


def _normalised_keys_fit(layer: Layer) -> bool:
    """Gemma 4 normalises its values too, with no weights, so those always fit."""
    gains = np.abs(layer.vectors.get("attn_k_norm", np.ones(1))).astype(np.float64)
    largest = math.sqrt(2 * len(gains)) * gains.max()
    return bool(largest < _LARGEST and ((gains >= _SMALLEST) | (gains == 0)).all())


def f16_is_safe(a: Architecture, weights: Weights) -> bool:
    if isinstance(a, Gemma4):
        unscaled = all(kind.rotation.magnitude <= 1 for kind in a.layers)
        return unscaled and all(map(_normalised_keys_fit, weights.layers))
    with np.errstate(all="ignore"):
        pairs = (p for p in zip(weights.layers, a.layers, strict=True) if not p[1].recurrent)
        return all(_layer_fits(a, layer, kind.rotation.magnitude) for layer, kind in pairs)
