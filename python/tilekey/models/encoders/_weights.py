"""An encoder's tensors: found by name, checked, and packed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey._weights import pack_weights
from tilekey.models._tensor import FLOATS, Tensor
from tilekey.models.encoders._families import Architecture, LayerNames
from tilekey.models.encoders._readout import Activate, LayerNorm, Linear, Readout

FORMATS = ("q8_0", "q4_0", "int8", "f32", "f16", "bf16")
BLOCK = 32
_F16_MAX = 65504
_WITHOUT_F16 = {"q8_0": "int8", "q4_0": "int8", "f16": "f32"}


class Checkpoint:
    """Tensors by name, less the family's `prefix`. Old files say gamma and beta for a norm's."""

    def __init__(self, origin: object, tensors: Mapping[str, Tensor], prefix: str = "") -> None:
        self.origin = origin
        self.tensors: dict[str, Tensor] = {}
        for name, tensor in tensors.items():
            usual = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))
            other = self.tensors.setdefault(usual.removeprefix(f"{prefix}."), tensor)
            if other is not tensor:
                raise ValueError(f"{origin} has both {other.name} and {tensor.name}")

    def find(self, name: str, shape: tuple[int, ...]) -> Tensor:
        tensor = self.tensors.get(name)
        if tensor is None:
            raise ValueError(f"{self.origin} has no tensor {name}")
        if tensor.shape != shape:
            raise ValueError(
                f"{self.origin}: {tensor.name} has shape {list(tensor.shape)}, but the"
                f" configuration calls for {list(shape)}"
            )
        if tensor.kind not in FLOATS:
            raise ValueError(f"{self.origin}: {tensor.name} is {tensor.kind}, and not a float type")
        return tensor

    def floats(self, name: str) -> Array:
        """Read a tensor that has been found."""
        return np.array(self.tensors[name].read(), np.float32)

    def linear(self, name: str, outputs: int, inputs: int, biased: bool = True) -> Linear:
        """A dense layer that sees one row for each text, and so can stay in f32."""
        self.find(f"{name}.weight", (outputs, inputs))
        if biased:
            self.find(f"{name}.bias", (outputs,))
        bias = self.floats(f"{name}.bias") if biased else None
        return Linear(pack_weights(self.floats(f"{name}.weight")), bias)

    def norm(self, name: str, width: int, eps: float) -> LayerNorm:
        names = f"{name}.weight", f"{name}.bias"
        for each in names:
            self.find(each, (width,))
        return LayerNorm(self.floats(names[0]), self.floats(names[1]), eps)


class Layer(NamedTuple):
    qkv: Linear
    qkv_dtype: Any
    output: Linear
    attention_norm: LayerNorm
    up: Linear
    up_dtype: Any
    down: Linear
    mlp_norm: LayerNorm


class Weights(NamedTuple):
    architecture: Architecture
    embeddings: Array  # one table: the words, then the types, then the positions
    embedding_norm: LayerNorm
    layers: list[Layer]
    quantised: bool
    block_size: int | None  # of the codes that the products take; None for a scale for each row


def _tables(a: Architecture) -> dict[str, int]:
    rows = {"word": a.vocabulary, "token_type": a.types, "position": a.positions}
    return {f"embeddings.{name}_embeddings.weight": n for name, n in rows.items() if n}


def _names_of(a: Architecture, layer: int) -> LayerNames:
    return LayerNames(*(f"{a.family.layers}.{layer}.{name}" for name in a.family.names))


def _shapes(a: Architecture) -> Iterator[tuple[str, tuple[int, ...]]]:
    for name, rows in _tables(a).items():
        yield name, (rows, a.width)
    yield "embeddings.LayerNorm.weight", (a.width,)
    yield "embeddings.LayerNorm.bias", (a.width,)
    for layer in range(a.layers):
        names = _names_of(a, layer)
        others: dict[str, tuple[int, ...]] = {
            names.attention_norm: (a.width,),
            names.up: (a.middle, a.width),
            names.down: (a.width, a.middle),
            names.mlp_norm: (a.width,),
        }
        for name in names:
            shape = others.get(name, (a.width, a.width))
            yield f"{name}.weight", shape
            yield f"{name}.bias", shape[:1]


def _check(a: Architecture, checkpoint: Checkpoint) -> None:
    """Heads, and layers past those that the configuration counts, may be left unused."""
    used = {"embeddings.position_ids", "embeddings.token_type_ids"}
    for name, shape in _shapes(a):
        checkpoint.find(name, shape)
        used.add(name)
    inside = ("embeddings.", *(f"{a.family.layers}.{layer}." for layer in range(a.layers)))
    for name, tensor in checkpoint.tensors.items():
        if name.startswith(inside) and name not in used:
            raise ValueError(f"{checkpoint.origin} has {tensor.name}, which is not supported")


def _suits_f16(values: Array) -> bool:
    """Whether f16 can hold the values, or the scales of their blocks, and lose little."""
    return 2**-10 < max(float(values.max()), -float(values.min())) < _F16_MAX


def _embeddings(a: Architecture, checkpoint: Checkpoint, format: str) -> Array:
    tables = [checkpoint.tensors[name].read() for name in _tables(a)]
    halves = format != "f32" and all(_suits_f16(table) or not table.any() for table in tables)
    return np.concatenate(tables, dtype=np.float16 if halves else np.float32, casting="unsafe")


def _outputs_suit_f16(weight: Array, bias: Array, norm: LayerNorm) -> bool:
    """Whether a product's outputs are neither too large for f16 nor all tiny, for any text.

    Before its weight and bias, a normalised row is no longer than the root of its width.
    """
    reach = np.sqrt(np.einsum("nk,nk,k->n", weight, weight, norm.weight**2) * weight.shape[1])
    bound = (reach + abs(np.einsum("nk,k->n", weight, norm.bias) + bias)).max()
    return bool(2**-4 < bound < _F16_MAX / 2)


def _layer(
    a: Architecture, c: Checkpoint, names: LayerNames, before: LayerNorm, format: str
) -> Layer:
    def read(name: str) -> tuple[Array, Array]:
        return c.floats(f"{name}.weight"), c.floats(f"{name}.bias")

    def packed(*parts: tuple[Array, Array]) -> Linear:
        weights, biases = zip(*parts, strict=True)
        safe = format if all(map(_suits_f16, weights)) else _WITHOUT_F16.get(format, format)
        return Linear(pack_weights(np.concatenate(weights), format=safe), np.concatenate(biases))

    parts = [read(name) for name in (names.query, names.key, names.value)]
    up, norm = read(names.up), c.norm(names.attention_norm, a.width, a.eps)
    halves = format not in FLOATS and _outputs_suit_f16(*up, norm)  # which then stay in L2
    return Layer(
        packed(*parts),
        FLOATS["f16" if all(_outputs_suit_f16(*part, before) for part in parts) else "bf16"],
        packed(read(names.output)),
        norm,
        packed(up),
        FLOATS["f16" if halves else "f32"],
        packed(read(names.down)),
        c.norm(names.mlp_norm, a.width, a.eps),
    )


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise ValueError(f"weights is {format!r}, but it must be one of: {', '.join(FORMATS)}")


def pack_encoder(a: Architecture, checkpoint: Checkpoint, format: str) -> Weights:
    """Widths that are not whole blocks get int8 weights, whose inputs are still in blocks."""
    _check(a, checkpoint)
    block_size = BLOCK if format in ("q8_0", "q4_0") else None
    if block_size and (a.width % BLOCK or a.middle % BLOCK):
        format = "int8"
    first = norm = checkpoint.norm("embeddings.LayerNorm", a.width, a.eps)
    layers = []
    for layer in range(a.layers):
        layers.append(_layer(a, checkpoint, _names_of(a, layer), norm, format))
        norm = layers[-1].mlp_norm
    embeddings = _embeddings(a, checkpoint, format)
    return Weights(a, embeddings, first, layers, format not in FLOATS, block_size)


def classifier(a: Architecture, checkpoint: Checkpoint, labels: int) -> Readout:
    """The head of a model for sequence classification, up to its logits."""
    first, function, second = a.family.head
    return Readout(("first",)).then(
        checkpoint.linear(first, a.width, a.width),
        Activate(function),
        checkpoint.linear(second, labels, a.width),
    )
