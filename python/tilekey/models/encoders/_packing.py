"""Packs an encoder's weights, and chooses the dtypes and the smoothing of its activations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey._encoder_layer import pool
from tilekey._weights import pack_weights
from tilekey.models._tensor import FLOATS, float_dtype
from tilekey.models.encoders._bert import Batch, Bert, Codes, Layer, Weights
from tilekey.models.encoders._checkpoint import (
    Checkpoint,
    check_tensors,
    embedding_tables,
    layer_names,
)
from tilekey.models.encoders._families import Architecture
from tilekey.models.encoders._readout import LayerNorm, Linear

FORMATS = ("q8_0", "q4_0", "int8", "f32", "f16", "bf16")
BLOCK = 32
_F16_MAX = 65504
_WITHOUT_F16 = {"q8_0": "int8", "q4_0": "int8", "f16": "f32"}
_CALIBRATION_TOKENS = 64


class Matrix(NamedTuple):
    weight: Array
    bias: Array


def _suits_f16(values: Array) -> bool:
    """Whether f16 can hold the values, or the scales of their blocks, and lose little."""
    return 2**-10 < max(float(values.max()), -float(values.min())) < _F16_MAX


def _embeddings(a: Architecture, checkpoint: Checkpoint, format: str) -> Array:
    tables = [checkpoint.tensors[name].read() for name in embedding_tables(a)]
    halves = format != "f32" and all(_suits_f16(table) or not table.any() for table in tables)
    return np.concatenate(tables, dtype=np.float16 if halves else np.float32, casting="unsafe")


def _outputs_suit_f16(weight: Array, bias: Array, norm: LayerNorm) -> bool:
    """Whether a product's outputs are neither too large for f16 nor all tiny, for any text.

    Before its weight and bias, a normalised row is no longer than the root of its width.
    """
    reach = np.sqrt(np.einsum("nk,nk,k->n", weight, weight, norm.weight**2) * weight.shape[1])
    bound = (reach + abs(np.einsum("nk,k->n", weight, norm.bias) + bias)).max()
    return bool(2**-4 < bound < _F16_MAX / 2)


def _packed(parts: list[Matrix], format: str, smoothing: Array | None = None) -> Linear:
    """Joins matrices that have one input, which will have been multiplied by `smoothing`."""
    weights = [part.weight if smoothing is None else part.weight / smoothing for part in parts]
    if format in _WITHOUT_F16 and not all(map(_suits_f16, weights)):
        format = _WITHOUT_F16[format]
    bias = np.concatenate([part.bias for part in parts])
    return Linear(pack_weights(np.concatenate(weights), format=format), bias)


def _smoothing(hidden: Array) -> Array | None:
    """Return what to multiply each channel by before it is quantised.

    A few channels of the hidden state, RoBERTa's above all, are many times as large as the others
    in their block. As in SmoothQuant, the weights take over the root of that excess.
    """
    sizes = np.sqrt(pool(hidden * hidden, np.array([len(hidden)]))[0])
    usual = np.sort(sizes)[len(sizes) // 2]
    if not (usual > 0 and np.isfinite(sizes).all()):
        return None
    return np.sqrt(usual / np.maximum(sizes, usual))


class _Calibration:
    """Takes a fixed sequence of tokens through the layers in f32, to find the large channels.

    They are the same for any text. This runs on tilekey, so it finds the same on every CPU.
    """

    def __init__(self, weights: Weights) -> None:
        a = weights.architecture
        places = np.arange(min(_CALIBRATION_TOKENS, a.max_length))
        words = (places + 1) * 2654435761 % a.vocabulary
        positions = a.vocabulary + a.types + a.first_position + places
        rows = [words, *[np.full_like(words, a.vocabulary)] * bool(a.types), positions]
        self.batch = Batch(np.stack(rows, 1), np.array([len(places)]), np.array([[0]]))
        self.bert = Bert(weights._replace(quantised=False, block_size=None), len(places))
        self.hidden = self.bert.embed(self.batch)

    def through(self, layer: Layer) -> tuple[Array | None, Array | None]:
        """Return the smoothing of the inputs of the layer's attention and of its MLP."""
        first = _smoothing(self.hidden)
        _, x = self.bert.attention_block(layer, self.hidden, Codes(self.hidden), self.batch)
        second = _smoothing(self.hidden)
        self.bert.mlp_block(layer, self.hidden, x)
        return first, second


def _layer(
    a: Architecture,
    c: Checkpoint,
    number: int,
    before: LayerNorm,
    format: str,
    calibration: _Calibration | None,
) -> Layer:
    names, last = layer_names(a, number), number == a.layers - 1
    *qkv, output, up, down = (
        Matrix(c.floats(f"{name}.weight"), c.floats(f"{name}.bias"))
        for name in (names.query, names.key, names.value, names.output, names.up, names.down)
    )
    norms = [c.norm(name, a.width, a.eps) for name in (names.attention_norm, names.mlp_norm)]
    qkv_halves = all(_outputs_suit_f16(*part, before) for part in qkv)
    up_halves = format not in FLOATS and _outputs_suit_f16(*up, norms[0])  # to miss less

    def packed(format: str, first: Array | None = None, second: Array | None = None) -> Layer:
        return Layer(
            qkv_smoothing=first,
            queries=_packed(qkv[:1], format, first) if last else None,
            qkv=_packed(qkv[1:] if last else qkv, format, first),
            qkv_dtype=float_dtype("f16" if qkv_halves else "bf16"),
            output=_packed([output], format),
            attention_norm=norms[0],
            up_smoothing=second,
            up=_packed([up], format, second),
            up_dtype=float_dtype("f16" if up_halves else "f32"),
            down=_packed([down], format),
            mlp_norm=norms[1],
        )

    return packed(format, *calibration.through(packed("f32")) if calibration else ())


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise ValueError(f"weights is {format!r}, but it must be one of: {', '.join(FORMATS)}")


def pack_encoder(a: Architecture, checkpoint: Checkpoint, format: str) -> Weights:
    """Widths that are not whole blocks get int8 weights, whose inputs are still in blocks."""
    check_tensors(a, checkpoint)
    block_size = BLOCK if format in ("q8_0", "q4_0") else None
    if block_size and (a.width % BLOCK or a.middle % BLOCK):
        format = "int8"
    norm = checkpoint.norm("embeddings.LayerNorm", a.width, a.eps)
    embeddings = _embeddings(a, checkpoint, format)
    weights = Weights(a, embeddings, norm, [], format not in FLOATS, block_size)
    calibration = _Calibration(weights) if weights.quantised else None
    for layer in range(a.layers):
        weights.layers.append(_layer(a, checkpoint, layer, norm, format, calibration))
        norm = weights.layers[-1].mlp_norm
    return weights
