"""A model's arithmetic, whichever kind of file described it, and the tensors that it needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilekey.models._rope import Rotation

MOST_LAYERS = 1024
MOST_CHANNELS = 512  # attention's limit
MOST_EXPERTS = 2048  # route's limit

QKV = ("attn_q", "attn_k", "attn_v")
ATTENTION = (*QKV, "attn_output")
MLP = ("ffn_gate", "ffn_up", "ffn_down")
EXPERTS = ("ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")
ROUTER = "ffn_gate_inp"
HEAD_NORMS = ("attn_q_norm", "attn_k_norm")


class LayerKind(NamedTuple):
    rotation: Rotation
    window: int | None = None
    sparse: bool = False  # it has experts
    recurrent: bool = False  # it keeps a state, and no keys and values


class Experts(NamedTuple):
    total: int = 0
    top_k: int = 0
    middle: int = 0
    renormalize: bool = True


@dataclass(frozen=True)
class Architecture:
    """Tensors go by GGUF's names here. The defaults are Llama's."""

    vocabulary: int
    width: int
    heads: int
    kv_heads: int
    channels: int
    middle: int  # the width of a dense MLP
    context: int  # the length that it was trained for
    eps: float
    score_scale: float
    layers: tuple[LayerKind, ...]

    embedding_scale: float = 1
    softcap: float = 0  # of the logits
    interleaved: bool = False  # RoPE pairs neighbouring channels
    gate: dict[str, Any] = field(default_factory=dict)  # swiglu_quant's keywords
    experts: Experts = field(default_factory=Experts)
    vectors: tuple[str, ...] = ()  # of each layer, beyond its two norms
    biases: tuple[str, ...] = ()  # the matrices that must have one
    optional_biases: tuple[str, ...] = ()

    @property
    def recurrent(self) -> bool:
        return any(layer.recurrent for layer in self.layers)

    def layer_vectors(self) -> dict[str, int]:
        lengths = dict.fromkeys(HEAD_NORMS, self.channels) | {"attn_sinks": self.heads}
        names = ("attn_norm", "ffn_norm", *self.vectors)
        return {name: lengths.get(name, self.width) for name in names}

    def layer_matrices(self, sparse: bool) -> dict[str, tuple[int, ...]]:
        """A matrix is [outputs, inputs], and for experts [experts, outputs, inputs]."""
        q, kv, width = self.heads * self.channels, self.kv_heads * self.channels, self.width
        shapes: list[tuple[int, ...]] = [(q, width), (kv, width), (kv, width), (width, q)]
        if not sparse:
            shapes += [(self.middle, width), (self.middle, width), (width, self.middle)]
            return dict(zip(ATTENTION + MLP, shapes, strict=True))
        n, middle = self.experts.total, self.experts.middle
        shapes += [(n, width), (n, middle, width), (n, middle, width), (n, width, middle)]
        return dict(zip((*ATTENTION, ROUTER, *EXPERTS), shapes, strict=True))

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...], bool]]:
        """Every tensor that the model may have: its name, its shape, and whether it must."""

        def matrix(
            at: str, name: str, shape: tuple[int, ...]
        ) -> Iterator[tuple[str, tuple[int, ...], bool]]:
            yield f"{at}{name}.weight", shape, True
            if name in self.biases + self.optional_biases:
                yield f"{at}{name}.bias", shape[:-1], name in self.biases

        yield from matrix("", "token_embd", (self.vocabulary, self.width))
        for number, layer in enumerate(self.layers):
            for name, length in self.layer_vectors().items():
                yield f"blk.{number}.{name}.weight", (length,), True
            for name, shape in self.layer_matrices(layer.sparse).items():
                yield from matrix(f"blk.{number}.", name, shape)
        yield "output_norm.weight", (self.width,), True
        yield from matrix("", "output", (self.vocabulary, self.width))
