"""Tokens through the layers, as calls of tilekey's on buffers that stay in place."""

from __future__ import annotations

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

import tilekey as tk
from tilekey._arrays import Array, allocate_aligned
from tilekey._options import is_recording
from tilekey._weights import LAYOUTS
from tilekey.models._architecture import Architecture
from tilekey.models._batch import Batch
from tilekey.models._packing import Layer, Linear, Weights
from tilekey.models._pool import Held, Views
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
    runs: int  # of kept tokens, if there are others
    tables: int
    pages: int  # for each sequence, in a page table
    embedded: bool  # it is given embeddings, and not ids


class Queries(NamedTuple):
    """The tokens that go through a layer, as `attention` takes them."""

    rows: Array
    lengths: Array
    query_lengths: Array
    tables: Array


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

    def __init__(self, model: Model, views: Views, shape: Shape) -> None:
        self.a, self.weights, self.cache, self.ranks = model
        self.views, self.shape = views, shape
        self.buffers: dict[tuple[Any, ...], Array] = {}
        self.recording: tk.Recording | None = None
        self.result: Array = None

        # The inputs.
        tokens, kept, sequences, runs, tables, pages, _ = shape
        self.hidden = self.buffer("hidden", tokens, self.a.width)
        sizes = (tokens, kept, sequences, sequences, tables * tokens)
        self.integers = np.zeros(sum(sizes), np.int64)
        self.ids, rows, lengths, added, slots = np.split(self.integers, np.cumsum(sizes[:-1]))
        self.slots = slots.reshape(tables, tokens)
        table, kept_table = (np.empty((tables, n, pages), np.int32) for n in (sequences, runs))
        self.all = self.queries = Queries(np.arange(tokens), lengths, added, table)
        self.kept = Queries(rows, np.empty(runs, np.int64), np.empty(runs, np.int64), kept_table)
        self.angles = {
            rotation: allocate_aligned(None, (2, tokens, len(rotation.turns)), "float32")
            for rotation in {layer.rotation for layer in self.a.layers}
        }

    def take(self, b: Batch, runs: list[tuple[int, int, int]]) -> None:
        ids = b.positions if self.shape.embedded else b.tokens  # which are then not read
        kept = b.rows[: self.shape.kept]
        self.integers[:] = [*ids, *kept, *b.lengths, *b.query_lengths, *chain(*b.slots)]
        self.all.tables[:, :, : b.tables.shape[2]] = b.tables
        if runs:
            sequences, self.kept.query_lengths[:], self.kept.lengths[:] = np.array(runs).T
            self.kept.tables[...] = self.all.tables[:, sequences]
        for rotation, angles in self.angles.items():
            rotation.fill(angles, b.positions)
        if self.shape.embedded:
            self.hidden[...] = b.tokens

    # ---- Parts of a layer ----

    def buffer(self, name: str, *shape: int, dtype: str = "float32") -> Array:
        key = name, shape, dtype
        if key not in self.buffers:
            self.buffers[key] = allocate_aligned(None, shape, dtype)
        return self.buffers[key]

    def constant(self, value: float, *shape: int) -> Array:
        array = self.buffer(f"all {value}", *shape)
        array[...] = value
        return array

    def add(self, pair: Array, weights: Array, out: Array) -> Array:
        """Two matrices, one after the other, with a weight for each row of each."""
        places = self.buffer("pairs", len(out), 2, dtype="int64")
        places[...] = np.arange(2 * len(out)).reshape(2, -1).T
        return tk.combine(pair.reshape(2 * len(out), -1), weights, places, out=out)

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

    def project(self, x: Input, linear: Linear, whole: Array, **experts: Array) -> Array:
        """A product that every rank needs the whole of."""
        shares = self.ranks.shares(self.a.width)
        multiply(x, linear, whole[:, shares[self.ranks.own]], **experts)
        self.ranks.gather(whole, shares)
        return whole

    def copy_rows(self, x: Array, rows: Array, out: Array) -> Array:
        if out.size:
            ones, flat = self.constant(1, len(out), 1), out.reshape(len(out), -1)
            tk.combine(x.reshape(len(x), -1), ones, rows[:, None], out=flat)
        return out

    def only_kept(self, name: str, x: Array) -> Array:
        """Past the last layer's keys and values, a token that is not kept affects nothing."""
        if self.shape.kept == len(x):
            return x
        self.queries = self.kept
        return self.copy_rows(x, self.kept.rows, self.buffer(name, self.shape.kept, *x.shape[1:]))

    def rotate(self, x: Array, layer: Layer, norm: str, number: int) -> None:
        cos, sin = self.angles[self.a.layers[number].rotation]
        self.norm_in_place(x, layer, norm)
        tk.rope(x, cos, sin, self.queries.rows, interleaved=self.a.interleaved, out=x)

    # ---- A layer ----

    def held(self, number: int) -> Held:
        return self.views.layers[self.a.block(number).source]

    def store(self, x: Input, layer: Layer, number: int) -> Array:
        """Put the keys and values in the cache, and return the queries."""
        a, tokens, kv_heads = self.a, self.shape.tokens, self.held(number).arrays["keys"].shape[1]
        heads = kv_heads * (a.heads // a.kv_heads)
        fused = self.buffer("qkv", tokens, heads + 2 * kv_heads, a.channels)
        multiply(x, layer.qkv, fused.reshape(tokens, -1))
        q, k, v = fused[:, :heads], fused[:, heads : heads + kv_heads], fused[:, heads + kv_heads :]
        self.rotate(q, layer, "attn_q_norm", number)
        self.rotate(k, layer, "attn_k_norm", number)
        self.scatter(k, v, number)
        return q

    def scatter(self, k: Array, v: Array, number: int) -> None:
        table, cached = self.held(number)
        tk.quant_update_scatter(
            cached["keys"],
            self.slots[table],
            k,
            paged=True,
            dtype=self.cache,
            scale_cache=cached.get("key_scales"),
            value_var=cached["values"],
            value_updates=v,
            value_scale_cache=cached.get("value_scales"),
        )

    def attend(self, q: Array, layer: Layer, number: int) -> Array:
        a, b, (table, cached) = self.a, self.a.block(number), self.held(number)
        whole, group = self.buffer("attended", len(q), a.heads, b.channels), a.heads // b.kv_heads
        own = self.ranks.share(b.kv_heads, group)
        if own.start < own.stop:
            tk.attention(
                q,
                cached["keys"],
                cached["values"],
                self.queries.lengths,
                page_table=self.queries.tables[table],
                query_lengths=self.queries.query_lengths,
                key_scales=cached.get("key_scales"),
                value_scales=cached.get("value_scales"),
                scale=a.score_scale,
                window=a.layers[number].window,
                sinks=layer.vectors["attn_sinks"][own] if "attn_sinks" in layer.vectors else None,
                source=self.cache,
                out=whole[:, own],
            )
        whole = whole.reshape(len(q), -1)
        self.ranks.gather(whole, self.ranks.shares(b.kv_heads, group * b.channels))
        return whole

    def gate(self, both: Array, down: Linear) -> Input:
        """Ranks exchange floats, since a block of codes may have columns from two of them."""
        middle = down[0].weights.shape[-1]
        if self.ranks.count == 1:
            gated = self.input_of(down, "gated", len(both), middle)
            tk.swiglu_quant(both, **gated.written(), **self.a.gate)
            return gated
        whole, shares = self.buffer("gated", len(both), middle), self.ranks.shares(middle)
        tk.swiglu_quant(both, out=whole[:, shares[self.ranks.own]], **self.a.gate)
        self.ranks.gather(whole, shares)
        return Input(whole)

    def feed_forward(self, x: Input, up: Linear, down: Linear, out: Array) -> Array:
        both = multiply(x, up, self.buffer("gate and up", len(x.values), up[-1].columns.stop))
        return self.project(self.gate(both, down), down, out)

    def route(self, x: Input, layer: Layer) -> tk.Routing:
        e = self.a.experts
        logits = multiply(x, layer.router, self.buffer("logits", len(x.values), e.total))
        return tk.route(logits, e.top_k, renormalize=e.renormalize)

    def run_experts(self, x: Input, r: tk.Routing, up: Linear, down: Linear, out: Array) -> Array:
        both = self.buffer("gate and up", len(r.rows), up[-1].columns.stop)
        multiply(x, up, both, rows=r.rows, group_index=r.group_index)
        y = self.buffer("experts", len(r.rows), self.a.width)
        self.project(self.gate(both, down), down, y, group_index=r.group_index)
        return tk.combine(y, r.weights, r.places, out=out)

    def mix_experts(self, x: Input, layer: Layer, out: Array) -> Array:
        return self.run_experts(x, self.route(x, layer), layer.gate_and_up, layer.down, out)

    # ---- All the layers ----

    def through_layers(self) -> Array:
        """Return the last norm's output for the kept tokens.

        Each norm also adds the update before it to the hidden state.
        """
        hidden, layers = self.hidden, self.weights.layers
        x = self.norm(hidden, layers[0].vectors["attn_norm"], layers[0].qkv)
        for number, layer in enumerate(layers):
            last = number + 1 == len(layers)
            q = self.store(x, layer, number)
            if last:
                q, hidden = self.only_kept("kept queries", q), self.only_kept("kept hidden", hidden)
                if self.shape.kept == 0:
                    return hidden
            update = self.buffer("update", *hidden.shape)
            self.project(Input(self.attend(q, layer, number)), layer.output, update)
            self.norm_in_place(update, layer, "post_attention_norm")
            x = self.norm(
                update, layer.vectors["ffn_norm"], layer.router + layer.gate_and_up, hidden
            )
            if layer.router:
                self.mix_experts(x, layer, update)
            else:
                self.feed_forward(x, layer.gate_and_up, layer.down, update)
            self.norm_in_place(update, layer, "post_ffw_norm")
            if not last:
                following = layers[number + 1]
                x = self.norm(update, following.vectors["attn_norm"], following.qkv, hidden)
        return self.norm(update, self.weights.norm, (), hidden).values

    def calls(self) -> Array:
        self.queries = self.all
        if not self.shape.embedded:
            scale = self.a.embedding_scale
            tk.unpack_weights(self.weights.embedding, self.ids, scale, out=self.hidden)
        return self.through_layers()

    def run(self) -> Array:
        """The calls run as one program, unless ranks exchange or the caller records them."""
        if self.ranks.count > 1 or is_recording():
            return self.calls()
        if self.recording is None:
            with tk.record(run=False) as recording:
                self.result = self.calls()
            self.recording = recording
        self.recording.run()
        return self.result
