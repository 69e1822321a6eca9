"""Qwen3.5's layers. Most have the gated delta rule in place of attention.

Both kinds gate their output, and a mixture of experts has one more that every token uses.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import tilekey as tk
from tilekey._arrays import Array
from tilekey.models._architecture import ATTENTION, HEAD_NORMS, Architecture, Products, Shapes
from tilekey.models._batch import Batch
from tilekey.models._packing import Layer
from tilekey.models._pool import Views
from tilekey.models._step import Input, Model, Shape, Step, multiply

RULE_INPUTS = ("ssm_qkv", "ssm_gate", "ssm_beta", "ssm_alpha")
SHARED = ("ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp", "ffn_gate_inp_shexp")
_NORM_EPS = 1e-6  # of the rule's queries and keys


class Rule(NamedTuple):
    key_heads: int = 0
    heads: int = 0
    key_channels: int = 0
    value_channels: int = 0
    taps: int = 0
    tiled: bool = False  # as gated_delta's tiled_heads

    @property
    def keys(self) -> int:
        return self.key_heads * self.key_channels

    @property
    def values(self) -> int:
        return self.heads * self.value_channels

    @property
    def mixed(self) -> int:
        """The channels of the convolution: q, k and v."""
        return 2 * self.keys + self.values


@dataclass(frozen=True)
class Hybrid(Architecture):
    rule: Rule = field(default_factory=Rule)
    shared_middle: int = 0

    def state_dtype(self) -> Any:
        r = self.rule
        matrices = "matrices", np.float32, (r.heads, r.value_channels, r.key_channels)
        return np.dtype([matrices, ("history", np.float32, (r.mixed, r.taps - 1))])

    def vectors_of(self, number: int) -> dict[str, int]:
        r, norms = self.rule, dict.fromkeys(("attn_norm", "ffn_norm"), self.width)
        if not self.layers[number].recurrent:
            return norms | dict.fromkeys(HEAD_NORMS, self.channels)
        gates = {"ssm_a": r.heads, "ssm_dt": r.heads}
        return norms | gates | {"ssm_conv1d": r.mixed * r.taps, "ssm_gain": r.value_channels}

    def matrices_of(self, number: int) -> Shapes:
        r, kind, width = self.rule, self.layers[number], self.width
        shapes = super().matrices_of(number)
        if kind.sparse:
            shapes |= self.mlp(SHARED[:3], self.shared_middle) | {SHARED[3]: (1, width)}
        if not kind.recurrent:
            return shapes | {"attn_gate": shapes["attn_q"]}
        rows = zip(RULE_INPUTS, (r.mixed, r.values, r.heads, r.heads), strict=True)
        own = {name: (n, width) for name, n in rows} | {"ssm_out": (width, r.values)}
        return {name: shape for name, shape in shapes.items() if name not in ATTENTION} | own

    def products_of(self, number: int) -> Products:
        products = super().products_of(number) | {
            "attention's gate": ("attn_gate",),
            "shared gate and up": SHARED[:2],
            "shared down": SHARED[2:3],
            "shared weight": SHARED[3:],
        }
        if self.layers[number].recurrent:
            return products | {"qkv": RULE_INPUTS, "output": ("ssm_out",)}
        return products


class HybridStep(Step):
    a: Hybrid

    def __init__(self, model: Model, views: Views, shape: Shape) -> None:
        super().__init__(model, views, shape)
        self.state_slots = np.empty((len(views.state_lengths), shape.sequences), np.int64)
        self.past_lengths = np.empty(shape.sequences, np.int64)

    def take(self, b: Batch, runs: list[tuple[int, int, int]]) -> None:
        super().take(b, runs)
        if b.state_slots is not None:
            self.state_slots[...] = b.state_slots
        np.subtract(self.all.lengths, self.all.query_lengths, out=self.past_lengths)

    def mark_states(self, lengths: Array | int) -> None:
        for taken, slots in zip(self.views.state_lengths, self.state_slots, strict=True):
            taken[slots] = lengths

    def run(self) -> Array:
        """A state that an interrupt leaves half made has no length."""
        self.mark_states(-1)
        result = super().run()
        self.mark_states(self.all.lengths)
        return result

    def apply_rule(self, x: Input, layer: Layer, number: int) -> Array:
        r, tokens, (part, state) = self.a.rule, self.shape.tokens, self.held(number)
        inputs = self.buffer("rule's inputs", tokens, layer.qkv[-1].columns.stop)
        multiply(x, layer.qkv, inputs)
        ends = np.cumsum([r.keys, r.keys, r.values, r.values, r.heads])
        q, k, v, gate, beta, g = np.split(inputs, ends, axis=1)
        mixed, taps = inputs[:, : r.mixed], layer.vectors["ssm_conv1d"].reshape(r.mixed, r.taps)
        sequences: dict[str, Any] = {
            "lengths": self.all.query_lengths,
            "slots": self.state_slots[part],
            "past_lengths": self.past_lengths,
        }
        tk.causal_conv(mixed, taps, state["history"], silu=True, out=mixed, **sequences)
        out = tk.gated_delta(
            q.reshape(tokens, r.key_heads, -1),
            k.reshape(tokens, r.key_heads, -1),
            v.reshape(tokens, r.heads, -1),
            g,
            beta,
            state["matrices"],
            g_scales=layer.vectors["ssm_a"],
            g_biases=layer.vectors["ssm_dt"],
            norm_eps=_NORM_EPS,
            tiled_heads=r.tiled,
            out=self.buffer("recalled", tokens, r.heads, r.value_channels),
            **sequences,
        )
        self.norm_in_place(out, layer, "ssm_gain")
        gated = self.buffer("gated output", tokens, r.values)
        tk.swiglu_quant(gate, up=out.reshape(tokens, -1), out=gated)
        return gated

    def attention_gate(self) -> Array:
        return self.buffer("attention's gate", self.shape.tokens, self.a.heads * self.a.channels)

    def store(self, x: Input, layer: Layer, number: int) -> Array:
        """The rule gives its output as it updates its state, so that stands for the queries."""
        if self.a.layers[number].recurrent:
            return self.apply_rule(x, layer, number)
        multiply(x, layer.more["attention's gate"], self.attention_gate())
        return super().store(x, layer, number)

    def attend(self, q: Array, layer: Layer, number: int) -> Array:
        if self.a.layers[number].recurrent:
            return q
        attended = super().attend(q, layer, number)
        gated = self.buffer("gated output", *attended.shape)
        gate = self.attention_gate()
        gate = self.only_kept("kept gate", gate) if len(q) < len(gate) else gate
        tk.swiglu_quant(gate, up=attended, gate="sigmoid", out=gated)
        return gated

    def mix_experts(self, x: Input, layer: Layer, out: Array) -> Array:
        tokens, more = len(out), layer.more
        terms = self.buffer("routed and shared", 2, *out.shape)
        super().mix_experts(x, layer, terms[0])
        self.feed_forward(x, more["shared gate and up"], more["shared down"], terms[1])
        logits = multiply(x, more["shared weight"], self.buffer("shared logit", tokens, 1))
        weights = self.buffer("terms' weights", tokens, 2)
        weights[:, 0] = 1
        tk.activate_quant(logits, activation="sigmoid", out=weights[:, 1:])
        return self.add(terms, weights, out)
