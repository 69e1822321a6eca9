"""What the families share: a plain decoder, from config.json or from a GGUF file's keys.

A configuration means what it does in Transformers, and a key what it does in llama.cpp.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilekey.models._architecture import (
    ATTENTION,
    MOST_CHANNELS,
    MOST_EXPERTS,
    MOST_LAYERS,
    QKV,
    Architecture,
    Experts,
    LayerKind,
)
from tilekey.models._rope import Rotation, rotation_of
from tilekey.models._settings import REQUIRED, Settings
from tilekey.models._tensor import Tensor

Tensors = dict[str, Tensor]

FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
_GATES = {
    "silu": "silu",
    "swish": "silu",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_new": "gelu_tanh",
}


class InGguf(NamedTuple):
    """`describe` may take out of the tensors, or rename, those that the step does not know."""

    name: str
    describe: Callable[[Settings, Tensors], Architecture]


@dataclass(frozen=True)
class Family:
    model_type: str
    describe: Callable[[Settings], Architecture]
    gguf: InGguf | None = None

    # How its safetensors differ from Llama's.
    modules: Mapping[str, str] = field(default_factory=dict)  # a layer's, with GGUF's names
    norm_offset: float = 0  # what its norms add to their weights
    experts_alternate: bool = False  # experts are transposed, and gate and up take turns
    sizes_layers: bool = False  # it reads per_layer_config
    arrange: Callable[[Architecture, Tensors], None] | None = None  # once they are renamed


def _heads(s: Settings, width: int, keys: tuple[str, str, str]) -> dict[str, Any]:
    heads = s.count(keys[0])
    kv_heads, channels = s.count(keys[1], heads), s.count(keys[2], width // heads)
    if heads % kv_heads:
        raise s.wrong(keys[1], f"a divisor of the {heads} heads")
    if channels % 2 or not 0 < channels <= MOST_CHANNELS:
        raise ValueError(
            f"{s.origin}: {s.prefix}{keys[2]} is {channels}, but it must be even, and from 2 to"
            f" {MOST_CHANNELS}"
        )
    scale = 1 / math.sqrt(channels)
    return {"heads": heads, "kv_heads": kv_heads, "channels": channels, "score_scale": scale}


# ---- From config.json ----


def gate_of(c: Settings, key: str = "hidden_act") -> dict[str, Any]:
    return {"gate": _GATES[c.choice(key, _GATES)]}


def attention_biases(c: Settings) -> tuple[str, ...]:
    return ATTENTION if c.get("attention_bias", False) else ()


def uniform_types(c: Settings, slides: bool) -> list[str]:
    layers: int = c.count("num_hidden_layers", most=MOST_LAYERS)
    return [SLIDING if slides and c.get("sliding_window", None) is not None else FULL] * layers


def listed_types(c: Settings) -> list[str]:
    layers, types = c.count("num_hidden_layers", most=MOST_LAYERS), c.get("layer_types")
    if len(types) < layers or any(kind not in (FULL, SLIDING) for kind in types):
        raise c.wrong("layer_types", f"{FULL} or {SLIDING} for each of {layers} layers")
    return list(types[:layers])


def experts_of(c: Settings, total_key: str, middle_key: str, renormalize: bool) -> Experts:
    total = c.count(total_key, most=MOST_EXPERTS)
    top_k = c.count("num_experts_per_tok", most=total)
    return Experts(total, top_k, c.count(middle_key), renormalize)


def from_config(c: Settings, layer_types: Sequence[str]) -> Architecture:
    for key in ("attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention"):
        if c.get(key, None):
            raise c.unsupported(key)
    c.choice("is_causal", [True], True)
    width, context = c.count("hidden_size"), c.count("max_position_embeddings")
    heads = _heads(c, width, ("num_attention_heads", "num_key_value_heads", "head_dim"))
    rope = c.section("rope_parameters")
    kinds = {
        kind: LayerKind(
            rotation_of(
                rope.section(kind) if kind in rope.values else rope, heads["channels"], context
            ),
            c.count("sliding_window") if kind == SLIDING else None,
        )
        for kind in set(layer_types)
    }
    return Architecture(
        vocabulary=c.count("vocab_size"),
        width=width,
        middle=c.count("intermediate_size"),
        context=context,
        eps=c.number("rms_norm_eps", above=None),
        layers=tuple(kinds[kind] for kind in layer_types),
        **heads,
    )


# ---- From GGUF ----


def gguf_scaling(k: Settings) -> dict[str, Any]:
    """RoPE's scaling in Transformers' words. A factor with no type is linear, and 0 is none."""
    kind = k.choice("rope.scaling.type", ("none", "linear", "yarn"), "linear")
    older = k.number("rope.scale_linear", 0, above=None)
    factor = k.number("rope.scaling.factor", older, above=None) or 1.0
    trained = k.count("rope.scaling.original_context_length", 0, least=0)
    if kind == "none" or factor == 1:
        return {"rope_type": "default"}
    if kind == "linear":
        return {"rope_type": kind, "factor": factor}
    trained = trained or k.count("context_length")
    return {"rope_type": kind, "factor": factor, "original_max_position_embeddings": trained}


def gguf_base(k: Settings, key: str = "rope.freq_base", default: float = 10000.0) -> float:
    return float(k.number(key, default, above=1))


def gguf_rotation(
    k: Settings, channels: int, base: float, scaling: dict[str, Any], divisors: Sequence[float] = ()
) -> Rotation:
    parameters = Settings(k.origin, scaling | {"rope_theta": base})
    gain = k.number("rope.scaling.attn_factor", 1)
    return rotation_of(parameters, channels, k.count("context_length"), divisors, gain)


def gguf_sliding(k: Settings, period: int) -> list[bool]:
    """Which layers have a window: all but each period's last, unless the file lists them."""
    key, layers = "attention.sliding_window_pattern", k.count("block_count")
    listed = k.get(key, None)
    if isinstance(listed, list):
        if any(entry not in (0, 1) for entry in listed):
            raise k.wrong(key, "a period, or true or false for each layer")
        return [number < len(listed) and bool(listed[number]) for number in range(layers)]
    period = k.count(key, period, least=0)
    return [period == 0 or (number + 1) % period > 0 for number in range(layers)]


def gguf_experts(k: Settings, middle: int = REQUIRED) -> Experts:
    total = k.count("expert_count", most=MOST_EXPERTS)
    top_k = k.count("expert_used_count", most=total)
    return Experts(total, top_k, k.count("expert_feed_forward_length", middle))


def from_gguf(k: Settings, tensors: Tensors) -> Architecture:
    width = k.count("embedding_length")
    keys = ("attention.head_count", "attention.head_count_kv", "attention.key_length")
    heads = _heads(k, width, keys)
    channels = heads["channels"]
    for name in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        for key in (name, f"{name}_swa"):
            if k.count(key, channels) != channels:
                raise k.wrong(key, f"{channels}, the length of a key")
    if "token_embd.weight" not in tensors:
        raise ValueError(f"{k.origin} has no tensor token_embd.weight")
    rotation = gguf_rotation(k, channels, gguf_base(k), gguf_scaling(k))
    return Architecture(
        vocabulary=tensors["token_embd.weight"].shape[0],
        width=width,
        middle=k.count("feed_forward_length", 0, least=0),
        context=k.count("context_length"),
        eps=k.number("attention.layer_norm_rms_epsilon", above=None),
        layers=(LayerKind(rotation),) * k.count("block_count", most=MOST_LAYERS),
        optional_biases=QKV,
        **heads,
    )
