"""An encoder's tensors, found by name and checked against its configuration."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import numpy as np

from tilekey._arrays import Array
from tilekey._weights import pack_weights
from tilekey.models._tensor import FLOATS, Tensor
from tilekey.models.encoders._families import Architecture, LayerNames
from tilekey.models.encoders._readout import Activate, LayerNorm, Linear, Readout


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


def embedding_tables(a: Architecture) -> dict[str, int]:
    rows = {"word": a.vocabulary, "token_type": a.types, "position": a.positions}
    return {f"embeddings.{name}_embeddings.weight": n for name, n in rows.items() if n}


def layer_names(a: Architecture, layer: int) -> LayerNames:
    return LayerNames(*(f"{a.family.layers}.{layer}.{name}" for name in a.family.names))


def _shapes(a: Architecture) -> Iterator[tuple[str, tuple[int, ...]]]:
    for name, rows in embedding_tables(a).items():
        yield name, (rows, a.width)
    yield "embeddings.LayerNorm.weight", (a.width,)
    yield "embeddings.LayerNorm.bias", (a.width,)
    for layer in range(a.layers):
        names = layer_names(a, layer)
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


def check_tensors(a: Architecture, checkpoint: Checkpoint) -> None:
    """Heads, and layers past those that the configuration counts, may be left unused."""
    used = {"embeddings.position_ids", "embeddings.token_type_ids"}
    for name, shape in _shapes(a):
        checkpoint.find(name, shape)
        used.add(name)
    inside = ("embeddings.", *(f"{a.family.layers}.{layer}." for layer in range(a.layers)))
    for name, tensor in checkpoint.tensors.items():
        if name.startswith(inside) and name not in used:
            raise ValueError(f"{checkpoint.origin} has {tensor.name}, which is not supported")


def classifier(a: Architecture, checkpoint: Checkpoint, labels: int) -> Readout:
    """The head of a model for sequence classification, up to its logits."""
    first, function, second = a.family.head
    return Readout(("first",)).then(
        checkpoint.linear(first, a.width, a.width),
        Activate(function),
        checkpoint.linear(second, labels, a.width),
    )
