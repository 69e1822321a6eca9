"""Qwen3.5's layers. Most have the gated delta rule in place of attention.

Both kinds gate their output, and a mixture of experts has one more that every token uses.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import tilekey as tk
from tilekey._arrays import CACHE_LINE, Array
from tilekey.models._architecture import ATTENTION, EXPERTS, HEAD_NORMS, MLP, ROUTER, Architecture
from tilekey.models._batch import Batch
from tilekey.models._packing import Layer, Linear, Packer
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
        """A slot has a sequence's states for every layer, and the count of its tokens."""
        r, layers = self.rule, sum(layer.recurrent for layer in self.layers)
        return np.dtype(
            [
                ("matrices", np.float32, (layers, r.heads, r.value_channels, r.key_channels)),
                ("history", np.float32, (layers, r.mixed, r.taps - 1)),
                ("length", np.int64),
                ("padding", np.uint8, CACHE_LINE - 8),
            ]
        )

    def vectors_of(self, number: int) -> dict[str, int]:
        r, norms = self.rule, dict.fromkeys(("attn_norm", "ffn_norm"), self.width)
        if not self.layers[number].recurrent:
            return norms | dict.fromkeys(HEAD_NORMS, self.channels)
        gates = {"ssm_a": r.heads, "ssm_dt": r.heads}
        return norms | gates | {"ssm_conv1d": r.mixed * r.taps, "ssm_gain": r.value_channels}

    def matrices_of(self, number: int) -> dict[str, tuple[int, ...]]:
        r, kind, width, middle = self.rule, self.layers[number], self.width, self.shared_middle
        shapes = self.layer_matrices(kind.sparse)
        if kind.sparse:
            sizes = (middle, width), (middle, width), (width, middle), (1, width)
            shapes |= dict(zip(SHARED, sizes, strict=True))
        if not kind.recurrent:
            return shapes | {"attn_gate": shapes["attn_q"]}
        rows = zip(RULE_INPUTS, (r.mixed, r.values, r.heads, r.heads), strict=True)
        own = {name: (n, width) for name, n in rows} | {"ssm_out": (width, r.values)}
        return {name: shape for name, shape in shapes.items() if name not in ATTENTION} | own

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...], bool]]:
        for name in ("token_embd", "output"):
            yield f"{name}.weight", (self.vocabulary, self.width), True
        yield "output_norm.weight", (self.width,), True
        for number in range(len(self.layers)):
            vectors = {name: (n,) for name, n in self.vectors_of(number).items()}
            for name, shape in (vectors | self.matrices_of(number)).items():
                yield f"blk.{number}.{name}.weight", shape, True


class HybridPacker(Packer):
    """A recurrent layer's `qkv` has all the rule's inputs."""

    a: Hybrid

    def _layer(self, number: int) -> Layer:
        at, kind = f"blk.{number}.", self.a.layers[number]

        def linear(*names: str) -> Linear:
            return self._linear(*((at + name, slice(None)) for name in names))

        more = {} if kind.recurrent else {"attention's gate": linear("attn_gate")}
        if kind.sparse:
            more["shared gate and up"] = linear(*SHARED[:2])
            more["shared down"], more["shared weight"] = linear(SHARED[2]), linear(SHARED[3])
        gate, up, down = EXPERTS if kind.sparse else MLP
        return Layer(
            vectors={n: self._vector(f"{at}{n}.weight") for n in self.a.vectors_of(number)},
            qkv=linear(*(RULE_INPUTS if kind.recurrent else ATTENTION[:3])),
            output=linear("ssm_out" if kind.recurrent else "attn_output"),
            router=linear(ROUTER) if kind.sparse else (),
            gate_and_up=linear(gate, up),
            down=linear(down),
            more=more,
        )


class HybridStep(Step):
    a: Hybrid

    def __init__(self, model: Model, pages: Array, states: Array, shape: Shape) -> None:
        super().__init__(model, pages, shape)
        self.states = states
        self.state_slots, self.past_lengths = np.empty((2, shape.sequences), np.int64)

    def take(self, b: Batch) -> None:
        super().take(b)
        self.state_slots[...] = b.state_slots or []
        np.subtract(self.lengths, self.query_lengths, out=self.past_lengths)

    def run(self) -> Array:
        """A state that an interrupt leaves half made has no length."""
        self.states["length"][self.state_slots] = -1
        result = super().run()
        self.states["length"][self.state_slots] = self.lengths
        return result

    def among_its_kind(self, number: int) -> int:
        layers = self.a.layers
        return sum(layer.recurrent == layers[number].recurrent for layer in layers[:number])

    def cached(self, name: str, number: int) -> Array | None:
        return super().cached(name, self.among_its_kind(number))

    def apply_rule(self, x: Input, layer: Layer, number: int) -> Array:
        r, tokens, place = self.a.rule, self.shape.tokens, self.among_its_kind(number)
        inputs = self.buffer("rule's inputs", tokens, layer.qkv[-1].columns.stop)
        multiply(x, layer.qkv, inputs)
        ends = np.cumsum([r.keys, r.keys, r.values, r.values, r.heads])
        q, k, v, gate, beta, g = np.split(inputs, ends, axis=1)
        mixed, taps = inputs[:, : r.mixed], layer.vectors["ssm_conv1d"].reshape(r.mixed, r.taps)
        sequences: dict[str, Any] = {
            "lengths": self.query_lengths,
            "slots": self.state_slots,
            "past_lengths": self.past_lengths,
        }
        history = self.states["history"][:, place]
        tk.causal_conv(mixed, taps, history, silu=True, out=mixed, **sequences)
        out = tk.gated_delta(
            q.reshape(tokens, r.key_heads, -1),
            k.reshape(tokens, r.key_heads, -1),
            v.reshape(tokens, r.heads, -1),
            g,
            beta,
            self.states["matrices"][:, place],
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
        tk.swiglu_quant(self.attention_gate(), up=attended, gate="sigmoid", out=gated)
        return gated

    def mix_experts(self, x: Input, layer: Layer, out: Array = None) -> Array:
        tokens, middle, down = len(x.values), self.a.shared_middle, layer.more["shared down"]
        terms = self.buffer("routed and shared", 2 * tokens, self.a.width)
        super().mix_experts(x, layer, terms[:tokens])
        both = self.buffer("shared gate and up", tokens, 2 * middle)
        multiply(x, layer.more["shared gate and up"], both)
        multiply(self.gate(both, middle, down), down, terms[tokens:])
        logits = multiply(x, layer.more["shared weight"], self.buffer("shared logit", tokens, 1))
        weights = self.buffer("terms' weights", tokens, 2)
        weights[:, 0] = 1
        tk.activate_quant(logits, activation="sigmoid", out=weights[:, 1:])
        places = self.buffer("terms' places", tokens, 2, dtype="int64")
        places[...] = np.arange(2 * tokens).reshape(2, -1).T
        out = self.buffer("update", tokens, self.a.width) if out is None else out
        return tk.combine(terms, weights, places, out=out)
