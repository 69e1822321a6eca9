"""Gemma 4's layers. Their heads differ in size, and the last ones read earlier layers' caches.

Each may also take an embedding of its own for the token, and have experts beside its MLP.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import tilekey as tk
from tilekey._arrays import Array
from tilekey.models._architecture import EXPERTS, MLP, QKV, ROUTER, Architecture
from tilekey.models._batch import Batch
from tilekey.models._packing import Layer, Linear, Packer, Weights
from tilekey.models._pool import page_dtype
from tilekey.models._step import Input, Model, Shape, Step, multiply

_NORMS = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
_FOR_EXPERTS = ("post_ffw_norm_1", "pre_ffw_norm_2", "post_ffw_norm_2", "router_scale")
_TABLE, _PROJECTION, _NORM = "per_layer_token_embd", "per_layer_model_proj", "per_layer_proj_norm"


class Block(NamedTuple):
    channels: int
    kv_heads: int
    middle: int
    source: int  # the layer whose keys and values it reads
    has_values: bool  # or they come from the keys' matrix


@dataclass(frozen=True)
class Gemma4(Architecture):
    """`blocks` has the sizes of each layer, in place of the common ones."""

    blocks: tuple[Block, ...] = ()
    per_layer: int = 0  # the width of a layer's own embedding

    def page_dtype(self, cache: str) -> Any:
        own = [(n, b) for n, b in enumerate(self.blocks) if b.source == n]
        return np.dtype([(str(n), page_dtype(cache, 1, b.kv_heads, b.channels)) for n, b in own])

    def vectors_of(self, number: int) -> dict[str, int]:
        b = self.blocks[number]
        lengths = dict.fromkeys(_NORMS, self.width)
        lengths |= {"attn_q_norm": b.channels, "layer_output_scale": 1}
        if b.source == number:
            lengths["attn_k_norm"] = b.channels
        if self.per_layer:
            lengths["post_norm"] = self.width
        if self.layers[number].sparse:
            lengths |= dict.fromkeys(_FOR_EXPERTS, self.width)
            lengths["expert_scales"] = self.experts.total
        return lengths

    def matrices_of(self, number: int) -> dict[str, tuple[int, ...]]:
        b = self.blocks[number]
        sized = replace(self, channels=b.channels, kv_heads=b.kv_heads, middle=b.middle)
        shapes = sized.layer_matrices(False) | sized.layer_matrices(self.layers[number].sparse)
        for name in QKV[1 if b.source != number else 2 + b.has_values :]:
            del shapes[name]
        if self.per_layer:
            shapes["inp_gate"] = self.per_layer, self.width
            shapes["proj"] = self.width, self.per_layer
        return shapes

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...], bool]]:
        shapes: dict[str, tuple[int, ...]] = {"output_norm": (self.width,)}
        shapes |= dict.fromkeys(("token_embd", "output"), (self.vocabulary, self.width))
        if total := self.per_layer * len(self.layers):
            shapes |= {_TABLE: (self.vocabulary, total), _PROJECTION: (total, self.width)}
            shapes[_NORM] = (self.per_layer,)
        for number in range(len(self.layers)):
            shapes |= {f"blk.{number}.{name}": (n,) for name, n in self.vectors_of(number).items()}
            shapes |= {f"blk.{number}.{name}": s for name, s in self.matrices_of(number).items()}
        return ((f"{name}.weight", shape, True) for name, shape in shapes.items())


class Gemma4Packer(Packer):
    a: Gemma4

    def _whole(self, at: str, *names: str) -> Linear:
        return self._linear(*((at + name, slice(None)) for name in names))

    def _layer(self, number: int) -> Layer:
        at, has = f"blk.{number}.", self.a.matrices_of(number)

        def linear(*names: str) -> Linear:
            return self._whole(at, *(name for name in names if name in has))

        vectors = {name: self._vector(f"{at}{name}.weight") for name in self.a.vectors_of(number)}
        if "router_scale" in vectors:
            vectors["router_scale"] /= math.sqrt(self.a.width)
        more = {"experts' gate and up": linear(*EXPERTS[:2]), "experts' down": linear(EXPERTS[2])}
        return Layer(
            vectors,
            qkv=linear(*QKV),
            output=linear("attn_output"),
            router=linear(ROUTER),
            gate_and_up=linear(*MLP[:2]),
            down=linear(MLP[2]),
            more=more | {name: linear(name) for name in ("inp_gate", "proj")},
        )

    def pack(self) -> Weights:
        """The first layer also keeps what makes the embeddings of them all."""
        weights = super().pack()
        if self.a.per_layer:
            first = weights.layers[0]
            first.more.update({name: self._whole("", name) for name in (_TABLE, _PROJECTION)})
            first.vectors[_NORM] = self._vector(f"{_NORM}.weight")
        return weights


class Gemma4Step(Step):
    """Past the last layer that fills a cache, a token that is not kept affects nothing.

    If few are kept, each goes on from there as a sequence of its own.
    """

    a: Gemma4

    def __init__(self, model: Model, pages: Array, shape: Shape) -> None:
        super().__init__(model, pages, shape)
        if shape.embedded and self.a.per_layer:
            raise ValueError("the model has embeddings for each layer, so it needs the tokens' ids")
        self.few = 4 * shape.kept <= shape.tokens
        self.kept_lengths = np.empty(shape.kept * self.few, np.int64)
        self.kept_table = np.empty((shape.kept * self.few, shape.pages), np.int32)

    def take(self, b: Batch) -> None:
        super().take(b)
        if self.few:
            ends = self.query_lengths.cumsum()
            sequences = ends.searchsorted(self.kept, "right")
            self.kept_lengths[...] = (self.lengths - ends)[sequences] + self.kept + 1
            self.kept_table[...] = self.table[sequences]

    def cached(self, name: str, number: int) -> Array | None:
        pages = self.pages[str(self.a.blocks[number].source)]
        return pages[name][:, 0] if name in pages.dtype.names else None

    def constant(self, value: float, *shape: int) -> Array:
        array = self.buffer(f"all {value}", *shape)
        array[...] = value
        return array

    def add(self, pair: Array, factor: float, out: Array) -> Array:
        """Two matrices, one after the other, added and scaled."""
        places = self.buffer("pairs", len(out), 2, dtype="int64")
        places[...] = np.arange(2 * len(out)).reshape(2, -1).T
        both = pair.reshape(2 * len(out), -1)
        return tk.combine(both, self.constant(factor, len(out), 2), places, out=out)

    def layers_embeddings(self, hidden: Array) -> Array:
        """A norm with a larger eps stands for a division by sqrt(width) before it."""
        a, first, tokens = self.a, self.weights.layers[0], len(hidden)
        pair = self.buffer("looked up and projected", 2, tokens, len(a.layers) * a.per_layer)
        table = first.more[_TABLE][0].weights
        tk.unpack_weights(table, self.ids, math.sqrt(a.per_layer), out=pair[0])
        rows = multiply(Input(hidden), first.more[_PROJECTION], pair[1]).reshape(-1, a.per_layer)
        tk.rms_norm_quant(rows, first.vectors[_NORM], eps=a.eps * a.width, out=rows)
        return self.add(pair, math.sqrt(0.5), self.buffer("layers' embeddings", *pair.shape[1:]))

    def attention(self, x: Input, layer: Layer, number: int, cut: bool) -> Array:
        a, b, tokens = self.a, self.a.blocks[number], len(x.values)
        fused = self.buffer("qkv", tokens, a.heads + 2 * b.kv_heads, b.channels)
        multiply(x, layer.qkv, fused.reshape(tokens, -1))
        q, k, v = np.split(fused, [a.heads, a.heads + b.kv_heads], axis=1)
        cos, sin = self.angles[a.layers[number].rotation]
        self.norm_in_place(q, layer, "attn_q_norm")
        tk.rope(q, cos, sin, self.kept if cut else self.rows, out=q)
        if b.source == number:
            values = self.buffer("values", *v.shape)
            ones = self.constant(1, b.channels)
            tk.rms_norm_quant(v if b.has_values else k, ones, eps=a.eps, out=values)
            self.norm_in_place(k, layer, "attn_k_norm")
            tk.rope(k, cos, sin, self.rows, out=k)
            self.scatter(k, values, number)
        out = tk.attention(
            q,
            self.cached("keys", number),
            self.cached("values", number),
            self.kept_lengths if cut else self.lengths,
            page_table=self.kept_table if cut else self.table,
            query_lengths=None if cut else self.query_lengths,
            key_scales=self.cached("key_scales", number),
            value_scales=self.cached("value_scales", number),
            scale=1,
            window=a.layers[number].window,
            source=self.cache,
            out=self.buffer("attended", *q.shape),
        )
        return out.reshape(tokens, -1)

    def experts(self, hidden: Array, layer: Layer) -> Array:
        e, tokens = self.a.experts, len(hidden)
        up, down = layer.more["experts' gate and up"], layer.more["experts' down"]
        x = self.norm(hidden, layer.vectors["router_scale"], layer.router)
        r = tk.route(multiply(x, layer.router, self.buffer("logits", tokens, e.total)), e.top_k)
        weights = tk.combine(  # each choice's weight, times its expert's scale
            layer.vectors["expert_scales"][:, None],
            r.weights.reshape(-1, 1),
            r.experts.reshape(-1, 1),
            out=self.buffer("scaled weights", len(r.rows), 1),
        )
        x = self.norm(hidden, layer.vectors["pre_ffw_norm_2"], up)
        both = self.buffer("gate and up", len(r.rows), 2 * e.middle)
        multiply(x, up, both, rows=r.rows, group_index=r.group_index)
        y = self.project(
            "experts", self.gate(both, e.middle, down), down, group_index=r.group_index
        )
        mixed = self.buffer("mixed", *hidden.shape)
        return tk.combine(y, weights.reshape(tokens, -1), r.places, out=mixed)

    def middle(self, pair: Array, layer: Layer, number: int) -> None:
        """The pair is the hidden state and attention's update. That is added, and the next made."""
        hidden, update = pair
        middle = self.a.blocks[number].middle
        x = self.norm(update, layer.vectors["ffn_norm"], layer.gate_and_up, hidden)
        both = multiply(x, layer.gate_and_up, self.buffer("gate and up", len(hidden), 2 * middle))
        y = self.project("dense", self.gate(both, middle, layer.down), layer.down)
        mixed = self.experts(hidden, layer) if layer.router else None
        if layer.router:
            self.norm_in_place(y, layer, "post_ffw_norm_1")
            self.norm_in_place(mixed, layer, "post_ffw_norm_2")
        weight = layer.vectors["post_ffw_norm"]
        tk.rms_norm_quant(y, weight, residual=mixed, eps=self.a.eps, out=update)

    def through(self, hidden: Array, embeddings: Array, numbers: range, cut: bool) -> Array:
        a, tokens = self.a, len(hidden)
        pair, spare = self.buffer("hidden and update", 2, 2, tokens, a.width)
        tk.combine(hidden, self.constant(1, tokens, 1), self.rows[:tokens, None], out=pair[0])
        for number in numbers:
            layer = self.weights.layers[number]
            x = self.norm(pair[0], layer.vectors["attn_norm"], layer.qkv)
            multiply(Input(self.attention(x, layer, number, cut)), layer.output, pair[1])
            self.norm_in_place(pair[1], layer, "post_attention_norm")
            self.middle(pair, layer, number)
            if a.per_layer:
                self.add(pair, 1, spare[0])
                pair, spare = spare, pair
                gate, gated = self.buffer("layer's gate", 2, tokens, a.per_layer)
                multiply(Input(pair[0]), layer.more["inp_gate"], gate)
                own = embeddings[:, number * a.per_layer : (number + 1) * a.per_layer]
                tk.swiglu_quant(gate, up=own, out=gated, **a.gate)
                multiply(Input(gated), layer.more["proj"], pair[1])
                self.norm_in_place(pair[1], layer, "post_norm")
            self.add(pair, float(layer.vectors["layer_output_scale"][0]), spare[0])
            pair, spare = spare, pair
        return pair[0]

    def calls(self) -> Array:
        a, hidden, count = self.a, self.hidden, len(self.a.layers)
        if not self.shape.embedded:
            tk.unpack_weights(self.weights.embedding, self.ids, a.embedding_scale, out=hidden)
        embeddings = self.layers_embeddings(hidden) if a.per_layer else None
        for_all = 1 + max(b.source for b in a.blocks) if self.few else count
        hidden = self.through(hidden, embeddings, range(for_all), cut=False)
        if self.shape.kept == 0:
            return hidden[:0]
        if self.shape.kept < self.shape.tokens:
            hidden = self.only_kept("kept hidden", hidden)
        if for_all < count:
            embeddings = self.only_kept("kept embeddings", embeddings) if a.per_layer else None
            hidden = self.through(hidden, embeddings, range(for_all, count), cut=True)
        return self.norm(hidden, self.weights.norm, ()).values
