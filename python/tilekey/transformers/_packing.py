"""From a checkpoint to one rank's packed weights."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from transformers.utils.logging import tqdm

import tilekey as tk
from tilekey._arrays import CACHE_LINE, Array, allocate_aligned
from tilekey._weights import pack_with
from tilekey.transformers._architecture import Architecture
from tilekey.transformers._checkpoint import Checkpoint, Stored
from tilekey.transformers._ranks import Ranks

FORMATS = ("q8_0", "q4_0", "int8", "f32", "f16", "bf16")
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


@dataclass(frozen=True)
class PackedModel:
    architecture: Architecture
    ranks: Ranks
    cache: str
    embedding: tk.PackedWeights
    layers: list[Layer]
    norm: Array
    head: Linear

    @property
    def nbytes(self) -> int:
        linears = [self.head]
        for layer in self.layers:
            linears += [layer.qkv, layer.output, layer.router, layer.gate_and_up, layer.down]
        matrices = {self.embedding, *(part.weights for linear in linears for part in linear)}
        return sum(w.nbytes for w in matrices)


class _Matrix(NamedTuple):
    """One that is wanted, and the rows of it that this rank keeps."""

    name: str
    shape: tuple[int, ...]
    rows: slice = slice(None)


class _Packer:
    """Takes each tensor out of a checkpoint, and checks its shape."""

    def __init__(self, checkpoint: Checkpoint, ranks: Ranks) -> None:
        self.left = dict(checkpoint.readers)
        self.ranks = ranks
        self.slab = np.empty(0, np.uint8)  # what is left of the latest

    def _allocate(self, _: Array, shape: tuple[int, ...], dtype: str) -> Array:
        """Matrices lie end to end on huge pages, not among the gaps that loading leaves."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self.slab):
            self.slab = allocate_aligned(None, (max(size, _SLAB),), "uint8")
        data, self.slab = self.slab[:size], self.slab[size + -size % CACHE_LINE :]
        return data.view(dtype).reshape(shape)

    def pack(
        self, name: str, values: Array, source: str | None, format: str | None
    ) -> tk.PackedWeights:
        try:
            return pack_with(
                self._allocate, weight=values, source=source, format=None if source else format
            )
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    def take(self, name: str, shape: tuple[int, ...]) -> Stored:
        if name not in self.left:
            raise ValueError(f"the model has no tensor {name}")
        stored = self.left.pop(name)()
        if stored.shape != shape:
            raise ValueError(
                f"{name} has shape {list(stored.shape)}, but the configuration says {list(shape)}"
            )
        if not stored.source and stored.values.dtype not in (
            torch.float32,
            torch.float16,
            torch.bfloat16,
        ):
            raise TypeError(f"{name} is {stored.values.dtype}, but it must be floats")
        return stored

    def vector(self, name: str, *shape: int) -> Array:
        stored = self.take(name, shape)
        if stored.source:
            raise TypeError(f"{name} is {stored.source}, but it must be floats")
        vector = allocate_aligned(None, shape, "float32")
        vector[...] = stored.values.float().numpy()
        return vector

    def share(self, name: str, *shape: int, size: int = 1) -> _Matrix:
        return _Matrix(name, shape, self.ranks.shares(shape[-2] // size, size)[self.ranks.own])

    def _rows(self, matrices: tuple[_Matrix, ...]) -> Iterator[tuple[str | None, Array, Array]]:
        for name, shape, rows in matrices:
            stored, bias = self.take(f"{name}.weight", shape), None
            if f"{name}.bias" in self.left:
                bias = self.vector(f"{name}.bias", *shape[:-1])[..., rows]
            yield stored.source, stored.values[..., rows, :], bias

    def linear(self, format: str | None, *matrices: _Matrix) -> Linear:
        parts: list[Part] = []
        alike = groupby(self._rows(matrices), lambda m: (m[0], m[1].dtype, m[2] is not None))
        for (source, _, biased), group in alike:
            _, values, biases = zip(*group, strict=True)
            weights = self.pack(matrices[0].name, torch.cat(values, dim=-2), source, format)
            first = parts[-1].columns.stop if parts else 0
            bias = np.concatenate(biases, axis=-1) if biased else None
            parts.append(Part(weights, bias, slice(first, first + weights.shape[-2])))
        return tuple(parts)


def _pack_layer(p: _Packer, a: Architecture, number: int, format: str | None) -> Layer:
    at, group = f"blk.{number}.", a.heads // a.kv_heads
    lengths = {"attn_q_norm": a.channels, "attn_k_norm": a.channels, "attn_sinks": a.heads}
    names = [name.removesuffix(".weight") for name in ("attn_norm", "ffn_norm", *a.extras)]
    vectors = {name: p.vector(f"{at}{name}.weight", lengths.get(name, a.width)) for name in names}
    qkv = p.linear(
        format,
        p.share(at + "attn_q", a.heads * a.channels, a.width, size=group * a.channels),
        p.share(at + "attn_k", a.kv_heads * a.channels, a.width, size=a.channels),
        p.share(at + "attn_v", a.kv_heads * a.channels, a.width, size=a.channels),
    )
    output = p.linear(format, p.share(at + "attn_output", a.width, a.heads * a.channels))

    sparse = f"{at}ffn_gate_inp.weight" in p.left
    router = p.linear("f32", _Matrix(at + "ffn_gate_inp", (a.experts, a.width))) if sparse else ()
    end, each, middle = ("_exps", [a.experts], a.expert_middle) if sparse else ("", [], a.middle)
    gate, up = (p.share(f"{at}ffn_{name}{end}", *each, middle, a.width) for name in ("gate", "up"))
    down = p.share(f"{at}ffn_down{end}", *each, a.width, middle)
    return Layer(vectors, qkv, output, router, p.linear(format, gate, up), p.linear(format, down))


def _pack_ends(p: _Packer, a: Architecture, format: str | None) -> tuple[tk.PackedWeights, Linear]:
    """The embedding and the head. Four bits cost these far more accuracy than they do a layer."""
    format = "q8_0" if format == "q4_0" else format
    head = p.share("output", a.vocabulary, a.width)
    stored = p.take("token_embd.weight", head.shape)
    embedding = p.pack("token_embd", stored.values.clone(), stored.source, format)
    if a.tied and "output.weight" not in p.left:
        if p.ranks.count == 1:
            return embedding, (Part(embedding, None, head.rows),)
        p.left["output.weight"] = lambda: stored
    return embedding, p.linear(format, head)


def _suitable_cache(checkpoint: Checkpoint) -> str:
    """A few large channels in the keys would leave the others only a few of int8's steps."""
    for name, read in checkpoint.readers.items():
        if name.endswith("attn_k.bias") and read().values.any():
            return "f16"
        if name.endswith("attn_k_norm.weight"):
            sizes = read().values.float().abs()
            if sizes.max() > 4 * sizes.median():
                return "f16"
    return "int8"


def pack_model(
    a: Architecture, checkpoint: Checkpoint, format: str | None, cache: str, ranks: Ranks
) -> PackedModel:
    p = _Packer(checkpoint, ranks)
    embedding, head = _pack_ends(p, a, format)
    numbers = tqdm(range(len(a.windows)), desc="Packing layers", disable=ranks.own > 0)
    layers = [_pack_layer(p, a, number, format) for number in numbers]
    norm = p.vector("output_norm.weight", a.width)
    for name in p.left:
        raise ValueError(f"the model has a tensor {name}, which its configuration has no use for")
    cache = _suitable_cache(checkpoint) if cache == "auto" else cache
    return PackedModel(a, ranks, cache, embedding, layers, norm, head)
