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

Shapes = dict[str, tuple[int, ...]]
Products = dict[str, tuple[str, ...]]


class LayerKind(NamedTuple):
    rotation: Rotation
    window: int | None = None
    sparse: bool = False  # it has experts
    recurrent: bool = False  # it keeps a state, and no keys and values


class Block(NamedTuple):
    """The sizes of one layer."""

    channels: int
    kv_heads: int
    middle: int
    source: int  # the layer whose keys and values it reads
    has_values: bool = True  # or they come from the keys' matrix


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

    def block(self, number: int) -> Block:
        return Block(self.channels, self.kv_heads, self.middle, number)

    def state_dtype(self) -> Any:
        """What a recurrent layer keeps for a sequence."""
        raise NotImplementedError

    # ---- Its tensors ----

    def vectors_of(self, number: int) -> dict[str, int]:
        lengths = dict.fromkeys(HEAD_NORMS, self.block(number).channels)
        lengths["attn_sinks"] = self.heads
        names = ("attn_norm", "ffn_norm", *self.vectors)
        return {name: lengths.get(name, self.width) for name in names}

    def mlp(self, names: tuple[str, ...], middle: int, *count: int) -> Shapes:
        up, down = (*count, middle, self.width), (*count, self.width, middle)
        return dict(zip(names, (up, up, down), strict=True))

    def matrices_of(self, number: int) -> Shapes:
        """A matrix is [outputs, inputs], and for experts [experts, outputs, inputs]."""
        b, e, width = self.block(number), self.experts, self.width
        q, kv = self.heads * b.channels, b.kv_heads * b.channels
        sizes = (q, width), (kv, width), (kv, width), (width, q)
        shapes: Shapes = dict(zip(ATTENTION, sizes, strict=True))
        if self.layers[number].sparse:
            return shapes | {ROUTER: (e.total, width)} | self.mlp(EXPERTS, e.middle, e.total)
        return shapes | self.mlp(MLP, b.middle)

    def products_of(self, number: int) -> Products:
        """The matrices that lie side by side in each product. The layer may lack some."""
        gate, up, down = EXPERTS if self.layers[number].sparse else MLP
        return {
            "qkv": QKV,
            "output": ("attn_output",),
            "router": (ROUTER,),
            "gate_and_up": (gate, up),
            "down": (down,),
        }

    def outer_tensors(self) -> Shapes:
        """Those of no layer."""
        ends: Shapes = dict.fromkeys(("token_embd", "output"), (self.vocabulary, self.width))
        return ends | {"output_norm": (self.width,)}

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...], bool]]:
        """Every tensor that the model may have: its name, its shape, and whether it must."""

        def among(at: str, shapes: Shapes) -> Iterator[tuple[str, tuple[int, ...], bool]]:
            for name, shape in shapes.items():
                yield f"{at}{name}.weight", shape, True
                if name in self.biases + self.optional_biases:
                    yield f"{at}{name}.bias", shape[:-1], name in self.biases

        yield from among("", self.outer_tensors())
        for number in range(len(self.layers)):
            vectors: Shapes = {name: (n,) for name, n in self.vectors_of(number).items()}
            yield from among(f"blk.{number}.", vectors | self.matrices_of(number))
