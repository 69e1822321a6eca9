"""Gemma 3: norms on each head and after each half of a layer, and windows with their own RoPE."""

import math
from dataclasses import replace

from tilekey.models._architecture import HEAD_NORMS, Architecture, LayerKind
from tilekey.models._settings import Settings
from tilekey.models.families import plain
from tilekey.models.families.plain import Family, InGguf, Tensors

_LAYERS_OF_27B = 62


def _as_gemma(a: Architecture, query_scalar: float) -> Architecture:
    return replace(
        a,
        embedding_scale=math.sqrt(a.width),
        score_scale=1 / math.sqrt(query_scalar),
        vectors=(*HEAD_NORMS, "post_attention_norm", "post_ffw_norm"),
    )


def _gemma3(c: Settings) -> Architecture:
    a = _as_gemma(plain.from_config(c, plain.listed_types(c)), c.number("query_pre_attn_scalar"))
    return replace(a, gate=plain.gate_of(c, "hidden_activation"), biases=plain.attention_biases(c))


def _gemma3_in_gguf(k: Settings, tensors: Tensors) -> Architecture:
    """No key has the scale of the scores: llama.cpp knows the largest model by its depth."""
    a = plain.from_gguf(k, tensors)
    if window := k.count("attention.sliding_window", 0, least=0):
        base = plain.gguf_base(k, "rope.freq_base_swa")
        local = LayerKind(
            plain.gguf_rotation(k, a.channels, base, {"rope_type": "default"}), window
        )
        sliding = plain.gguf_sliding(k, period=6)
        a = replace(a, layers=tuple(local if slides else a.layers[0] for slides in sliding))
    scalar = max(1, a.width // a.heads) if len(a.layers) == _LAYERS_OF_27B else a.channels
    return replace(_as_gemma(a, scalar), gate={"gate": "gelu_tanh"})


FAMILIES = (
    Family(
        "gemma3_text",
        _gemma3,
        InGguf("gemma3", _gemma3_in_gguf),
        modules={
            "post_attention_layernorm": "post_attention_norm",
            "pre_feedforward_layernorm": "ffn_norm",
            "post_feedforward_layernorm": "post_ffw_norm",
        },
        norm_offset=1,
    ),
)
