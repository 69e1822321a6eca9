"""Tokens through the layers. Everything here is a NumPy array or a call of tilekey's."""

from __future__ import annotations

from typing import Any

import numpy as np

import tilekey as tk
from tilekey._arrays import Array, allocate_aligned
from tilekey._options import current_options
from tilekey.transformers._cache import PAGE, PagedCache
from tilekey.transformers._packing import Layer, Linear, PackedModel

MOST_TOKENS = 512  # that go through the layers together
MOST_RECORDED_TOKENS = 64
MOST_RECORDINGS = 8


def multiply(x: Array, linear: Linear, out: Array, **experts: Array) -> Array:
    for part in linear:
        tk.matmul(x, part.weights, part.bias, out=out[:, part.columns], **experts)
    return out


class Step:
    """The buffers for a fixed number of tokens, bound to one pool and one shape of page table."""

    def __init__(self, model: PackedModel, cache: PagedCache, tokens: int) -> None:
        self.model, self.a, self.ranks = model, model.architecture, model.ranks
        self.pool = cache.pool
        self.table = np.empty_like(cache.table)
        self.lengths, self.query_lengths = np.empty((2, len(cache.table)), np.int64)
        self.slots, self.rows = np.empty(tokens, np.int64), np.arange(tokens)
        self.recording: tk.Recording | None = None
        self.buffers: dict[tuple[Any, ...], Array] = {}
        self.hidden = self.buffer("hidden", tokens, self.a.width)
        self.tables = {
            rotation: allocate_aligned(None, (2, tokens, self.a.channels // 2), "float32")
            for rotation in set(self.a.rotations)
        }

    def buffer(self, name: str, *shape: int) -> Array:
        if (name, shape) not in self.buffers:
            self.buffers[name, shape] = allocate_aligned(None, shape, "float32")
        return self.buffers[name, shape]

    def norm(self, x: Array, weight: Array, out: Array, residual: Array = None) -> Array:
        return tk.rms_norm_quant(x, weight, residual=residual, eps=self.a.eps, out=out)[0]

    def project(self, name: str, x: Array, linear: Linear, **experts: Array) -> Array:
        """A product that every rank needs the whole of."""
        whole, shares = self.buffer(name, len(x), self.a.width), self.ranks.shares(self.a.width)
        multiply(x, linear, whole[:, shares[self.ranks.own]], **experts)
        self.ranks.gather(whole, shares)
        return whole

    # ---- A layer ----

    def store(self, x: Array, layer: Layer, number: int) -> Array:
        """Put the keys and values in the cache, and return the queries."""
        a, pool, tokens = self.a, self.pool, len(x)
        kv_heads = pool["keys"].shape[2]
        heads = kv_heads * (a.heads // a.kv_heads)
        fused = self.buffer("qkv", tokens, heads + 2 * kv_heads, a.channels)
        multiply(x, layer.qkv, fused.reshape(tokens, -1))
        turned, v = fused[:, : heads + kv_heads], fused[:, heads + kv_heads :]
        q, k = turned[:, :heads], turned[:, heads:]
        if "attn_q_norm" in layer.vectors:
            self.norm(q, layer.vectors["attn_q_norm"], q)
            self.norm(k, layer.vectors["attn_k_norm"], k)
        cos, sin = self.tables[a.rotations[number]]
        tk.rope(turned, cos, sin, self.rows, interleaved=a.interleaved, out=turned)
        tk.quant_update_scatter(
            pool["keys"][:, number],
            self.slots,
            k,
            paged=True,
            dtype=self.model.cache,
            scale_cache=self.scales("key_scales", number),
            value_var=pool["values"][:, number],
            value_updates=v,
            value_scale_cache=self.scales("value_scales", number),
        )
        return q

    def scales(self, name: str, number: int) -> Array | None:
        return self.pool[name][:, number] if name in self.pool.dtype.names else None

    def attend(self, q: Array, layer: Layer, number: int) -> Array:
        a, group = self.a, self.a.heads // self.a.kv_heads
        whole = self.buffer("attended", len(q), a.heads, a.channels)
        own = self.ranks.shares(a.kv_heads, group)[self.ranks.own]
        if own.start < own.stop:
            tk.attention(
                q,
                self.pool["keys"][:, number],
                self.pool["values"][:, number],
                self.lengths,
                page_table=self.table,
                query_lengths=self.query_lengths,
                key_scales=self.scales("key_scales", number),
                value_scales=self.scales("value_scales", number),
                scale=a.score_scale,
                window=a.windows[number],
                sinks=layer.vectors["attn_sinks"][own] if "attn_sinks" in layer.vectors else None,
                source=self.model.cache,
                out=whole[:, own],
            )
        whole = whole.reshape(len(q), -1)
        self.ranks.gather(whole, self.ranks.shares(a.kv_heads, group * a.channels))
        return whole

    def feed_forward(self, x: Array, layer: Layer) -> Array:
        a, rows, middle = self.a, len(x), self.a.middle
        gather, groups = {}, {}
        if layer.router:
            logits = multiply(x, layer.router, self.buffer("logits", rows, a.experts))
            r = tk.route(logits, a.top_k, renormalize=a.renormalize)
            gather, groups = {"rows": r.rows}, {"group_index": r.group_index}
            rows, middle = len(r.rows), a.expert_middle
        both = self.buffer("gate and up", rows, layer.gate_and_up[-1].columns.stop)
        multiply(x, layer.gate_and_up, both, **gather, **groups)
        gated, shares = self.buffer("gated", rows, middle), self.ranks.shares(middle)
        tk.swiglu_quant(both, out=gated[:, shares[self.ranks.own]], **a.gate)
        self.ranks.gather(gated, shares)
        if not layer.router:
            return self.project("update", gated, layer.down)
        y = self.project("experts", gated, layer.down, **groups)
        return tk.combine(y, r.weights, r.places, out=self.buffer("update", *x.shape))

    # ---- All the layers ----

    def run(self, kept: Array | None = None) -> Array:
        """Return the last norm's output, for all the tokens or for those that are `kept`.

        Each norm also adds the update before it to the hidden state. Past the last layer's keys and
        values, a token that is not kept affects nothing.
        """
        hidden, layers = self.hidden, self.model.layers
        x = self.norm(hidden, layers[0].vectors["attn_norm"], self.buffer("x", *hidden.shape))
        for number, layer in enumerate(layers):
            last = number + 1 == len(layers)
            q = self.store(x, layer, number)
            if last and kept is not None and not kept.any():
                return x[:0]
            attended = self.attend(q, layer, number)
            if last and kept is not None:
                attended, hidden, x = attended[kept], hidden[kept], x[kept]
            update = self.project("update", attended, layer.output)
            if "post_attention_norm" in layer.vectors:
                self.norm(update, layer.vectors["post_attention_norm"], update)
            update = self.feed_forward(
                self.norm(update, layer.vectors["ffn_norm"], x, hidden), layer
            )
            if "post_ffw_norm" in layer.vectors:
                self.norm(update, layer.vectors["post_ffw_norm"], update)
            weight = self.model.norm if last else layers[number + 1].vectors["attn_norm"]
            self.norm(update, weight, x, hidden)
        return x

    def repeat(self) -> Array:
        """The same for all the tokens, without Python between the calls after the first time."""
        if self.recording is None:
            with tk.record() as recording:
                self.run()
            self.recording = recording
        else:
            self.recording.run()
        return self.buffer("x", *self.hidden.shape)


def _recorded_step(model: PackedModel, cache: PagedCache, tokens: int) -> Step:
    key = (tokens, len(cache.table), current_options())
    if key not in cache.steps:
        if len(cache.steps) == MOST_RECORDINGS:
            del cache.steps[next(iter(cache.steps))]
        cache.steps[key] = Step(model, cache, tokens)
    step: Step = cache.steps[key]
    return step


def embed(model: PackedModel, ids: Array, out: Array = None) -> Array:
    return tk.unpack_weights(model.embedding, ids, model.architecture.embedding_scale, out=out)


def decode(
    model: PackedModel, cache: PagedCache, inputs: Array, real: Array, positions: Array, kept: Array
) -> Array:
    """Add the `real` tokens of [sequences, columns] to the cache. Return the logits of the `kept`.

    `inputs` are ids or embeddings. They, `positions` and `kept` have one entry for each real token.
    Without `positions`, a token's is its place in the cache.
    """
    a, added = model.architecture, real.sum(axis=1)
    cache.reserve(added)
    sequences, ends = np.arange(len(added)).repeat(added), added.cumsum()
    places = np.arange(len(inputs)) + (cache.lengths + added - ends)[sequences]
    slots = cache.table[sequences, places // PAGE] * np.int64(PAGE) + places % PAGE
    positions = places if positions is None else positions

    logits = np.empty((np.count_nonzero(kept), a.vocabulary), np.float32)
    shares = model.ranks.shares(a.vocabulary)
    recorded = model.ranks.count == 1 and len(logits) == len(inputs) <= MOST_RECORDED_TOKENS
    step, lengths, done = None, cache.lengths, 0
    for first in range(0, len(inputs), MOST_TOKENS):
        now = slice(first, first + MOST_TOKENS)
        tokens = len(inputs[now])
        if step is None or len(step.rows) != tokens:
            step = None  # its buffers go before the next are made
            step = (_recorded_step if recorded else Step)(model, cache, tokens)
        step.table[...], step.slots[...] = cache.table, slots[now]
        step.query_lengths[...] = np.bincount(sequences[now], minlength=len(added))
        step.lengths[...] = lengths = lengths + step.query_lengths
        for rotation, table in step.tables.items():
            rotation.fill(table, positions[now])
        if inputs.ndim == 1:
            embed(model, inputs[now], step.hidden)
        else:
            step.hidden[...] = inputs[now]
        x = step.repeat() if recorded else step.run(None if kept[now].all() else kept[now])
        multiply(x, model.head, logits[done : done + len(x), shares[model.ranks.own]])
        done += len(x)
    model.ranks.gather(logits, shares)
    cache.advance(real, added)
    return logits
