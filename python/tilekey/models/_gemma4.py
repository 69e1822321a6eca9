"""Gemma 4's layers. Their heads differ in size, and the last ones read earlier layers' caches.

Each may also take an embedding of its own for the token, and have experts beside its MLP.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

import tilekey as tk
from tilekey._arrays import Array
from tilekey.models._architecture import EXPERTS, MLP, QKV, Architecture, Block, Products, Shapes
from tilekey.models._packing import Layer, Packer, Weights
from tilekey.models._pool import Views
from tilekey.models._step import Input, Model, Shape, Step, multiply

_NORMS = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
_FOR_EXPERTS = ("post_ffw_norm_1", "pre_ffw_norm_2", "post_ffw_norm_2", "router_scale")
_TABLE, _PROJECTION, _NORM = "per_layer_token_embd", "per_layer_model_proj", "per_layer_proj_norm"


@dataclass(frozen=True)
class Gemma4(Architecture):
    """`blocks` has the sizes of each layer, in place of the common ones."""

    blocks: tuple[Block, ...] = ()
    per_layer: int = 0  # the width of a layer's own embedding

    def block(self, number: int) -> Block:
        return self.blocks[number]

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

    def matrices_of(self, number: int) -> Shapes:
        b = self.blocks[number]
        shapes = super().matrices_of(number) | self.mlp(MLP, b.middle)
        for name in QKV[1 if b.source != number else 2 + b.has_values :]:
            del shapes[name]
        if self.per_layer:
            shapes["inp_gate"] = self.per_layer, self.width
            shapes["proj"] = self.width, self.per_layer
        return shapes

    def products_of(self, number: int) -> Products:
        return super().products_of(number) | {
            "gate_and_up": MLP[:2],
            "down": MLP[2:],
            "experts' gate and up": EXPERTS[:2],
            "experts' down": EXPERTS[2:],
            "inp_gate": ("inp_gate",),
            "proj": ("proj",),
        }

    def outer_tensors(self) -> Shapes:
        shapes = super().outer_tensors()
        if total := self.per_layer * len(self.layers):
            shapes |= {_TABLE: (self.vocabulary, total), _PROJECTION: (total, self.width)}
            shapes[_NORM] = (self.per_layer,)
        return shapes


class Gemma4Packer(Packer):
    a: Gemma4

    def pack(self) -> Weights:
        """The first layer also keeps what makes the embeddings of them all."""
        weights = super().pack()
        for layer in weights.layers:
            if layer.router:
                layer.vectors["router_scale"] /= math.sqrt(self.a.width)
        if self.a.per_layer:
            first = weights.layers[0]
            first.more.update({n: self._linear((n, slice(None))) for n in (_TABLE, _PROJECTION)})
            first.vectors[_NORM] = self._vector(f"{_NORM}.weight")
        return weights


class Gemma4Step(Step):
    a: Gemma4

    def __init__(self, model: Model, views: Views, shape: Shape) -> None:
        super().__init__(model, views, shape)
        if shape.embedded and self.a.per_layer:
            raise ValueError("the model has embeddings for each layer, so it needs the tokens' ids")

    def scaled_sum(self, pair: Array, factor: float, out: Array) -> Array:
        return self.add(pair, self.constant(factor, len(out), 2), out)

    def layers_embeddings(self, hidden: Array) -> Array:
        """A norm with a larger eps stands for a division by sqrt(width) before it."""
        a, first, tokens = self.a, self.weights.layers[0], len(hidden)
        pair = self.buffer("looked up and projected", 2, tokens, len(a.layers) * a.per_layer)
        table = first.more[_TABLE][0].weights
        tk.unpack_weights(table, self.ids, math.sqrt(a.per_layer), out=pair[0])
        rows = multiply(Input(hidden), first.more[_PROJECTION], pair[1]).reshape(-1, a.per_layer)
        tk.rms_norm_quant(rows, first.vectors[_NORM], eps=a.eps * a.width, out=rows)
        out = self.buffer("layers' embeddings", *pair.shape[1:])
        return self.scaled_sum(pair, math.sqrt(0.5), out)

    def store(self, x: Input, layer: Layer, number: int) -> Array:
        a, b, tokens = self.a, self.a.blocks[number], len(x.values)
        fused = self.buffer("qkv", tokens, a.heads + 2 * b.kv_heads, b.channels)
        multiply(x, layer.qkv, fused.reshape(tokens, -1))
        q, k, v = np.split(fused, [a.heads, a.heads + b.kv_heads], axis=1)
        self.rotate(q, layer, "attn_q_norm", number)
        if b.source == number:
            values = self.buffer("values", *v.shape)
            ones = self.constant(1, b.channels)
            tk.rms_norm_quant(v if b.has_values else k, ones, eps=a.eps, out=values)
            self.rotate(k, layer, "attn_k_norm", number)
            self.scatter(k, values, number)
        return q

    def experts(self, hidden: Array, layer: Layer) -> Array:
        up, down = layer.more["experts' gate and up"], layer.more["experts' down"]
        r = self.route(self.norm(hidden, layer.vectors["router_scale"], layer.router), layer)
        weights = tk.combine(  # each choice's weight, times its expert's scale
            layer.vectors["expert_scales"][:, None],
            r.weights.reshape(-1, 1),
            r.experts.reshape(-1, 1),
            out=self.buffer("scaled weights", len(r.rows), 1),
        )
        scaled = r._replace(weights=weights.reshape(len(hidden), -1))
        x = self.norm(hidden, layer.vectors["pre_ffw_norm_2"], up)
        return self.run_experts(x, scaled, up, down, self.buffer("mixed", *hidden.shape))

    def middle(self, pair: Array, layer: Layer) -> None:
        """The pair is the hidden state and attention's update. That is added, and the next made."""
        hidden, update = pair
        x = self.norm(update, layer.vectors["ffn_norm"], layer.gate_and_up, hidden)
        y = self.feed_forward(x, layer.gate_and_up, layer.down, self.buffer("dense", *hidden.shape))
        mixed = self.experts(hidden, layer) if layer.router else None
        if layer.router:
            self.norm_in_place(y, layer, "post_ffw_norm_1")
            self.norm_in_place(mixed, layer, "post_ffw_norm_2")
        weight = layer.vectors["post_ffw_norm"]
        tk.rms_norm_quant(y, weight, residual=mixed, eps=self.a.eps, out=update)

    def own_update(self, pair: Array, embedding: Array, layer: Layer) -> None:
        """The update that the layer's own embedding gives."""
        gate, gated = self.buffer("layer's gate", 2, *embedding.shape)
        multiply(Input(pair[0]), layer.more["inp_gate"], gate)
        tk.swiglu_quant(gate, up=embedding, out=gated, **self.a.gate)
        multiply(Input(gated), layer.more["proj"], pair[1])
        self.norm_in_place(pair[1], layer, "post_norm")

    def pairs_from(self, hidden: Array) -> Array:
        """Two buffers for a hidden state and its update, which take turns."""
        pairs = self.buffer("hidden and update", 2, 2, *hidden.shape)
        self.copy_rows(hidden, self.all.rows[: len(hidden)], pairs[0, 0])
        return pairs

    def through_layers(self) -> Array:
        a, last_stored = self.a, max(b.source for b in self.a.blocks)
        embeddings = self.layers_embeddings(self.hidden) if a.per_layer else self.hidden[:, :0]
        pair, spare = self.pairs_from(self.hidden)
        for number, layer in enumerate(self.weights.layers):
            q = self.store(self.norm(pair[0], layer.vectors["attn_norm"], layer.qkv), layer, number)
            if number == last_stored and self.shape.kept < self.shape.tokens:
                q = self.only_kept("kept queries", q)
                embeddings = self.only_kept("kept embeddings", embeddings)
                pair, spare = self.pairs_from(self.only_kept("kept hidden", pair[0]))
                if self.shape.kept == 0:
                    return pair[0]
            multiply(Input(self.attend(q, layer, number)), layer.output, pair[1])
            self.norm_in_place(pair[1], layer, "post_attention_norm")
            self.middle(pair, layer)
            if a.per_layer:
                self.scaled_sum(pair, 1, spare[0])
                pair, spare = spare, pair
                own = slice(number * a.per_layer, (number + 1) * a.per_layer)
                self.own_update(pair, embeddings[:, own], layer)
            self.scaled_sum(pair, float(layer.vectors["layer_output_scale"][0]), spare[0])
            pair, spare = spare, pair
        return self.norm(pair[0], self.weights.norm, ()).values
