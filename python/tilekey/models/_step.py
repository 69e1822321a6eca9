"""Tokens through the layers, as calls of tilekey's on buffers that stay in place."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import tilekey as tk
from tilekey._arrays import Array, allocate_aligned
from tilekey._weights import LAYOUTS
from tilekey.models._architecture import Architecture
from tilekey.models._batch import Batch
from tilekey.models._packing import Layer, Linear, Weights
from tilekey.models._ranks import Ranks

_Q8_K_VALUES, _Q8_K_BYTES = 256, 292


class Model(NamedTuple):
    architecture: Architecture
    weights: Weights
    cache: str
    ranks: Ranks


class Shape(NamedTuple):
    tokens: int
    kept: int  # the tokens whose outputs are wanted
    sequences: int
    pages: int  # for each sequence, in the page table
    embedded: bool  # it is given embeddings, and not ids


class Input(NamedTuple):
    """What a product reads: floats, or the codes that it would make of them."""

    values: Array
    scale: Array | None = None
    dtype: str | None = None
    block_size: int | None = None

    def written(self) -> dict[str, Any]:
        """The keywords with which a norm or a gate writes it."""
        return {
            "out": (self.values, self.scale),
            "dtype": self.dtype,
            "block_size": self.block_size,
        }


def multiply(x: Input, linear: Linear, out: Array, **experts: Array) -> Array:
    for weights, bias, columns in linear:
        tk.matmul(
            x.values, weights, bias, scale=x.scale, source=x.dtype, out=out[:, columns], **experts
        )
    return out


class Step:
    """It runs any batch of one shape: `take` it, and then `run`."""

    def __init__(self, model: Model, pages: Array, shape: Shape) -> None:
        self.a, self.weights, self.cache, self.ranks = model
        self.pages, self.shape = pages, shape
        self.buffers: dict[tuple[Any, ...], Array] = {}
        self.rows = np.arange(shape.tokens)
        self.recording: tk.Recording | None = None
        self.result: Array = None

        # The inputs.
        self.hidden = self.buffer("hidden", shape.tokens, self.a.width)
        sizes = (shape.tokens, shape.tokens, shape.kept, shape.sequences, shape.sequences)
        self.integers = np.zeros(sum(sizes), np.int64)
        parts = np.split(self.integers, np.cumsum(sizes[:-1]))
        self.ids, self.slots, self.kept, self.lengths, self.query_lengths = parts
        self.table = np.empty((shape.sequences, shape.pages), np.int32)
        self.angles = {
            rotation: allocate_aligned(None, (2, shape.tokens, len(rotation.turns)), "float32")
            for rotation in {layer.rotation for layer in self.a.layers}
        }

    def take(self, b: Batch) -> None:
        ids = b.slots if self.shape.embedded else b.tokens  # which are then not read
        kept = b.rows[: self.shape.kept]
        self.integers[:] = ids + b.slots + kept + b.lengths + b.query_lengths
        self.table[:, : b.table.shape[1]] = b.table
        for rotation, angles in self.angles.items():
            rotation.fill(angles, b.positions)
        if self.shape.embedded:
            self.hidden[...] = b.tokens

    def buffer(self, name: str, *shape: int, dtype: str = "float32") -> Array:
        key = name, shape, dtype
        if key not in self.buffers:
            self.buffers[key] = allocate_aligned(None, shape, dtype)
        return self.buffers[key]

    def input_of(self, linear: Linear, name: str, rows: int, width: int) -> Input:
        """Codes, if all the parts read the same ones."""
        layouts = (LAYOUTS[part.weights.packing["layout"]] for part in linear)
        kinds = {(layout.x_dtype, layout.x_block_size) for layout in layouts}
        dtype, block = kinds.pop() if len(kinds) == 1 else ("f32", 0)
        if dtype == "q8_K":
            size = width // _Q8_K_VALUES * _Q8_K_BYTES
            return Input(self.buffer(name, rows, size, dtype="uint8"), dtype=dtype)
        if dtype == "int8":
            scale = self.buffer(f"{name}'s scales", rows, *([width // block] if block else []))
            return Input(self.buffer(name, rows, width, dtype=dtype), scale, None, block or None)
        return Input(self.buffer(name, rows, width))

    def norm(self, x: Array, weight: Array, reader: Linear, residual: Array = None) -> Input:
        out = self.input_of(reader, "x", *x.shape)
        tk.rms_norm_quant(x, weight, residual=residual, eps=self.a.eps, **out.written())
        return out

    def norm_in_place(self, x: Array, layer: Layer, name: str) -> None:
        if name in layer.vectors:
            tk.rms_norm_quant(x, layer.vectors[name], eps=self.a.eps, out=x)

    def project(self, name: str, x: Input, linear: Linear, **experts: Array) -> Array:
        """A product that every rank needs the whole of."""
        whole, shares = (
            self.buffer(name, len(x.values), self.a.width),
            self.ranks.shares(self.a.width),
        )
        multiply(x, linear, whole[:, shares[self.ranks.own]], **experts)
        self.ranks.gather(whole, shares)
        return whole

    def only_kept(self, name: str, x: Array) -> Array:
        ones = self.buffer("ones", self.shape.kept, 1)
        ones[...] = 1
        return tk.combine(x, ones, self.kept[:, None], out=self.buffer(name, len(ones), x.shape[1]))

    # ---- A layer ----

    def cached(self, name: str, number: int) -> Array | None:
        return self.pages[name][:, number] if name in self.pages.dtype.names else None

    def store(self, x: Input, layer: Layer, number: int) -> Array:
        """Put the keys and values in the cache, and return the queries."""
        a, tokens, kv_heads = self.a, self.shape.tokens, self.pages["keys"].shape[2]
        heads = kv_heads * (a.heads // a.kv_heads)
        fused = self.buffer("qkv", tokens, heads + 2 * kv_heads, a.channels)
        multiply(x, layer.qkv, fused.reshape(tokens, -1))
        q, k, v = fused[:, :heads], fused[:, heads : heads + kv_heads], fused[:, heads + kv_heads :]
        cos, sin = self.angles[a.layers[number].rotation]
        for turned, norm in ((q, "attn_q_norm"), (k, "attn_k_norm")):
            self.norm_in_place(turned, layer, norm)
            tk.rope(turned, cos, sin, self.rows, interleaved=a.interleaved, out=turned)
        self.scatter(k, v, number)
        return q

    def scatter(self, k: Array, v: Array, number: int) -> None:
        tk.quant_update_scatter(
            self.cached("keys", number),
            self.slots,
            k,
            paged=True,
            dtype=self.cache,
            scale_cache=self.cached("key_scales", number),
            value_var=self.cached("values", number),
            value_updates=v,
            value_scale_cache=self.cached("value_scales", number),
        )

    def attend(self, q: Array, layer: Layer, number: int) -> Array:
        a, group = self.a, self.a.heads // self.a.kv_heads
        whole = self.buffer("attended", len(q), a.heads, a.channels)
        own = self.ranks.share(a.kv_heads, group)
        if own.start < own.stop:
            tk.attention(
                q,
                self.cached("keys", number),
                self.cached("values", number),
                self.lengths,
                page_table=self.table,
                query_lengths=self.query_lengths,
                key_scales=self.cached("key_scales", number),
                value_scales=self.cached("value_scales", number),
                scale=a.score_scale,
                window=a.layers[number].window,
                sinks=layer.vectors["attn_sinks"][own] if "attn_sinks" in layer.vectors else None,
                source=self.cache,
                out=whole[:, own],
            )
        whole = whole.reshape(len(q), -1)
        self.ranks.gather(whole, self.ranks.shares(a.kv_heads, group * a.channels))
        return whole

    def gate(self, both: Array, middle: int, down: Linear) -> Input:
        """Ranks exchange floats, since a block of codes may have columns from two of them."""
        if self.ranks.count == 1:
            gated = self.input_of(down, "gated", len(both), middle)
            tk.swiglu_quant(both, **gated.written(), **self.a.gate)
            return gated
        whole, shares = self.buffer("gated", len(both), middle), self.ranks.shares(middle)
        tk.swiglu_quant(both, out=whole[:, shares[self.ranks.own]], **self.a.gate)
        self.ranks.gather(whole, shares)
        return Input(whole)

    def feed_forward(self, x: Input, layer: Layer) -> Array:
        both = self.buffer("gate and up", len(x.values), layer.gate_and_up[-1].columns.stop)
        multiply(x, layer.gate_and_up, both)
        return self.project("update", self.gate(both, self.a.middle, layer.down), layer.down)

    def mix_experts(self, x: Input, layer: Layer, out: Array = None) -> Array:
        e, tokens = self.a.experts, len(x.values)
        logits = multiply(x, layer.router, self.buffer("logits", tokens, e.total))
        r = tk.route(logits, e.top_k, renormalize=e.renormalize)
        both = self.buffer("gate and up", len(r.rows), layer.gate_and_up[-1].columns.stop)
        multiply(x, layer.gate_and_up, both, rows=r.rows, group_index=r.group_index)
        gated = self.gate(both, e.middle, layer.down)
        y = self.project("experts", gated, layer.down, group_index=r.group_index)
        out = self.buffer("update", tokens, self.a.width) if out is None else out
        return tk.combine(y, r.weights, r.places, out=out)

    # ---- All the layers ----

    def calls(self) -> Array:
        """Return the last norm's output for the kept tokens.

        Each norm also adds the update before it to the hidden state. Past the last layer's keys and
        values, a token that is not kept affects nothing.
        """
        hidden, layers = self.hidden, self.weights.layers
        if not self.shape.embedded:
            tk.unpack_weights(self.weights.embedding, self.ids, self.a.embedding_scale, out=hidden)
        x = self.norm(hidden, layers[0].vectors["attn_norm"], layers[0].qkv)
        for number, layer in enumerate(layers):
            last = number + 1 == len(layers)
            q = self.store(x, layer, number)
            if last and self.shape.kept == 0:
                return hidden[:0]
            attended = self.attend(q, layer, number)
            if last and self.shape.kept < self.shape.tokens:
                attended = self.only_kept("kept attended", attended)
                hidden = self.only_kept("kept hidden", hidden)
            update = self.project("update", Input(attended), layer.output)
            self.norm_in_place(update, layer, "post_attention_norm")
            x = self.norm(
                update, layer.vectors["ffn_norm"], layer.router + layer.gate_and_up, hidden
            )
            update = self.mix_experts(x, layer) if layer.router else self.feed_forward(x, layer)
            self.norm_in_place(update, layer, "post_ffw_norm")
            if not last:
                following = layers[number + 1]
                x = self.norm(update, following.vectors["attn_norm"], following.qkv, hidden)
        return self.norm(update, self.weights.norm, (), hidden).values

    def run(self) -> Array:
        """The calls run as one program, unless ranks must exchange between them."""
        if self.ranks.count > 1:
            return self.calls()
        if self.recording is None:
            with tk.record(run=False) as recording:
                self.result = self.calls()
            self.recording = recording
        self.recording.run()
        return self.result
