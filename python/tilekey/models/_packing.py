"""From a checkpoint to one rank's packed weights."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import tilekey as tk
from tilekey._arrays import CACHE_LINE, Array, allocate_aligned
from tilekey._weights import pack_with, room_for
from tilekey.models._architecture import QKV, ROUTER
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._formats import Formats
from tilekey.models._ranks import Ranks, digest
from tilekey.models._tensor import FLOATS, Tensor

_SLAB = 256 << 20  # bytes, which cost nothing until they are written


class Part(NamedTuple):
    weights: tk.PackedWeights
    bias: Array | None
    columns: slice


Linear = tuple[Part, ...]
"""Matrices that take the same input, side by side. Neighbours of one format are one part."""


@dataclass(frozen=True)
class Layer:
    vectors: dict[str, Array]  # the norms and the sinks, by name
    qkv: Linear
    output: Linear
    router: Linear  # empty in a dense layer
    gate_and_up: Linear
    down: Linear
    more: dict[str, Linear]  # a family's own


@dataclass(frozen=True)
class Weights:
    embedding: tk.PackedWeights
    layers: list[Layer]
    norm: Array
    head: Linear

    def matrices(self) -> dict[tk.PackedWeights, str]:
        """Each once, with the name of its product."""
        linears = [("head", self.head)]
        for layer in self.layers:
            usual = ("qkv", "output", "router", "gate_and_up", "down")
            linears += [*((name, getattr(layer, name)) for name in usual), *layer.more.items()]
        named = {part.weights: name for name, linear in linears for part in linear}
        return named | {self.embedding: "embedding"}

    @property
    def nbytes(self) -> int:
        return sum(w.nbytes for w in self.matrices())


class Packer:
    """Reads each tensor as it is packed, so that the floats are never all in memory."""

    def __init__(self, checkpoint: Checkpoint, formats: Formats, ranks: Ranks) -> None:
        self.a, self.tensors = checkpoint.architecture, checkpoint.tensors
        self.formats, self.ranks = formats, ranks
        self.slab = np.empty(0, np.uint8)  # what is left of the latest
        self.digest = 0  # of all that was read, if there are ranks to compare it

    def _allocate(self, _: Array, shape: tuple[int, ...], dtype: str) -> Array:
        """Matrices lie end to end on huge pages, not among the gaps that loading leaves."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self.slab):
            self.slab = allocate_aligned(None, (max(size, _SLAB),), "uint8")
        data, self.slab = self.slab[:size], self.slab[size + -size % CACHE_LINE :]
        return data.view(dtype).reshape(shape)

    def _read(self, tensor: Tensor) -> Array:
        values = tensor.read()
        if self.ranks.count > 1:
            self.digest = digest(values, self.digest)
        return values

    def _pack(self, name: str, values: Array) -> tk.PackedWeights:
        tensor = self.tensors[name]
        how = {"format": self.formats[name]} if tensor.kind in FLOATS else {"source": tensor.kind}
        try:
            if values.shape[-1] == 0:  # it stands for its shape alone
                shape = *values.shape[:-1], tensor.shape[-1]
                return room_for(self._allocate, self.formats[name] or tensor.kind, shape)
            return pack_with(self._allocate, weight=values, **how)
        except ValueError as error:
            raise ValueError(f"{tensor.name}: {error}") from None

    def _vector(self, name: str) -> Array:
        tensor = self.tensors[name]
        vector = allocate_aligned(None, tensor.shape, "float32")
        vector[...] = self._read(tensor)
        if not np.isfinite(vector).all() and not name.endswith("attn_sinks.weight"):
            raise ValueError(f"{tensor.name} has values that are not finite")
        return vector

    def _linear(self, *matrices: tuple[str, slice]) -> Linear:
        """Each matrix comes with the rows of it that this rank keeps."""

        def kind(matrix: tuple[str, slice]) -> tuple[object, ...]:
            weight, bias = f"{matrix[0]}.weight", f"{matrix[0]}.bias"
            return self.tensors[weight].kind, self.formats[weight], bias in self.tensors

        parts: list[Part] = []
        for (*_, biased), alike in groupby(matrices, kind):
            group, bias = list(alike), None
            values = [self._read(self.tensors[f"{n}.weight"])[..., rows, :] for n, rows in group]
            joined = np.concatenate(values, axis=-2) if len(values) > 1 else values[0]
            weights = self._pack(f"{group[0][0]}.weight", joined)
            if biased:
                bias = np.concatenate(
                    [self._vector(f"{n}.bias")[..., rows] for n, rows in group], -1
                )
            first = parts[-1].columns.stop if parts else 0
            parts.append(Part(weights, bias, slice(first, first + weights.shape[-2])))
        return tuple(parts)

    def _layer(self, number: int) -> Layer:
        a, at = self.a, f"blk.{number}."
        shapes = a.matrices_of(number)

        def share(name: str) -> tuple[str, slice]:
            rows = shapes[name][-2]
            units = a.block(number).kv_heads if name in QKV else rows
            return at + name, slice(None) if name == ROUTER else self.ranks.share(
                units, rows // units
            )

        vectors = {name: self._vector(f"{at}{name}.weight") for name in a.vectors_of(number)}
        products = {
            product: self._linear(*(share(name) for name in names if name in shapes))
            for product, names in a.products_of(number).items()
        }
        usual = [products.pop(name) for name in ("qkv", "output", "router", "gate_and_up", "down")]
        qkv, output, router, gate_and_up, down = usual
        return Layer(vectors, qkv, output, router, gate_and_up, down, more=products)

    def _ends(self) -> tuple[tk.PackedWeights, Linear]:
        """The embedding and the head. One that is both is packed once, even if stored twice."""
        first, last = self.tensors["token_embd.weight"], self.tensors["output.weight"]
        values = self._read(first)
        tied = last is first or (last.kind == first.kind and _same_bytes(values, last.read()))
        embedding = self._pack("output.weight" if tied else "token_embd.weight", values)
        if tied and self.ranks.count == 1 and "output.bias" not in self.tensors:
            return embedding, (Part(embedding, None, slice(0, self.a.vocabulary)),)
        del values
        return embedding, self._linear(("output", self.ranks.share(self.a.vocabulary)))

    def pack(self) -> Weights:
        embedding, head = self._ends()
        hidden = None if self.ranks.own == 0 else True  # shown on a terminal
        numbers = tqdm(range(len(self.a.layers)), "Packing layers", delay=2, disable=hidden)
        layers = [self._layer(number) for number in numbers]
        return Weights(embedding, layers, self._vector("output_norm.weight"), head)


def _same_bytes(first: Array, second: Array) -> bool:
    """In pieces, so that matrices that differ are soon told apart."""
    bits = f"u{first.itemsize}"
    pieces = (np.array_split(values.view(bits), 64) for values in (first, second))
    return all(map(np.array_equal, *pieces))
