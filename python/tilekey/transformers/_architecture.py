"""What a Transformers configuration says about a model's arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilekey.transformers._rope import Rotation, rotation_of

_HEAD_NORMS = ("attn_q_norm.weight", "attn_k_norm.weight")

# The architectures, and the vectors that their layers have beyond Llama's.
_EXTRAS = {
    "llama": (),
    "mistral": (),
    "qwen2": (),
    "qwen3": _HEAD_NORMS,
    "qwen3_moe": _HEAD_NORMS,
    "gemma3_text": (*_HEAD_NORMS, "post_attention_norm.weight", "post_ffw_norm.weight"),
    "gpt_oss": ("attn_sinks.weight",),
}
_GATES = {
    "silu": "silu",
    "swish": "silu",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_new": "gelu_tanh",
}
_UNSUPPORTED = ("attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention")


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    heads: int
    kv_heads: int
    channels: int
    middle: int  # the width of a dense MLP
    extras: tuple[str, ...]
    eps: float
    embedding_scale: float
    score_scale: float
    gate: dict[str, Any]  # swiglu_quant's keywords

    experts: int
    expert_middle: int
    top_k: int
    renormalize: bool

    tied: bool
    interleaved: bool
    windows: tuple[int | None, ...]  # one for each layer, as are the rotations
    rotations: tuple[Rotation, ...]


def _gate_of(config: Any) -> dict[str, Any]:
    if config.model_type == "gpt_oss":
        return {"gate": "clamped", "alpha": config.swiglu_alpha, "limit": config.swiglu_limit}
    name = config.hidden_activation if config.model_type == "gemma3_text" else config.hidden_act
    if name not in _GATES:
        raise ValueError(f"the activation is {name!r}, but it must be one of: {', '.join(_GATES)}")
    return {"gate": _GATES[name]}


def _layer_types(config: Any) -> list[str]:
    if config.model_type in ("llama", "mistral", "qwen3_moe"):  # all their layers are alike
        slides = config.model_type != "llama" and config.sliding_window is not None
        return ["sliding_attention" if slides else "full_attention"] * config.num_hidden_layers
    for kind in set(config.layer_types) - {"full_attention", "sliding_attention"}:
        raise ValueError(f"layer_types has {kind!r}, which is not supported")
    return list(config.layer_types[: config.num_hidden_layers])


def _check(config: Any) -> None:
    if config.model_type not in _EXTRAS:
        known = ", ".join(_EXTRAS)
        raise ValueError(
            f"the architecture is {config.model_type!r}, but it must be one of: {known}"
        )
    for name in _UNSUPPORTED:
        if getattr(config, name, None):
            raise ValueError(f"the configuration sets {name}, which is not supported")
    if not getattr(config, "is_causal", True):
        raise ValueError("the configuration turns is_causal off, which is not supported")
    method = dict(getattr(config, "quantization_config", None) or {}).get("quant_method", "mxfp4")
    if method != "mxfp4":
        raise ValueError(f"the weights are quantised by {method}, but they must be floats or MXFP4")


def architecture_of(
    config: Any, interleaved: bool = False, rope_factors: Sequence[float] = ()
) -> Architecture:
    """Read a configuration, and refuse whatever in it would be ignored."""
    _check(config)
    gemma = config.model_type == "gemma3_text"
    channels = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    kinds = _layer_types(config)
    rotations = {
        kind: rotation_of(
            config.rope_parameters.get(kind, config.rope_parameters),
            channels,
            config.max_position_embeddings,
            rope_factors,
        )
        for kind in set(kinds)
    }
    return Architecture(
        vocabulary=config.vocab_size,
        width=config.hidden_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        channels=channels,
        middle=config.intermediate_size,
        extras=_EXTRAS[config.model_type],
        eps=config.rms_norm_eps,
        embedding_scale=math.sqrt(config.hidden_size) if gemma else 1,
        score_scale=1 / math.sqrt(config.query_pre_attn_scalar if gemma else channels),
        gate=_gate_of(config),
        experts=getattr(config, "num_local_experts", None) or getattr(config, "num_experts", 0),
        expert_middle=getattr(config, "moe_intermediate_size", config.intermediate_size),
        top_k=getattr(config, "num_experts_per_tok", 0),
        renormalize=getattr(config, "norm_topk_prob", True),
        tied=config.tie_word_embeddings,
        interleaved=interleaved,
        windows=tuple(config.sliding_window if k == "sliding_attention" else None for k in kinds),
        rotations=tuple(rotations[kind] for kind in kinds),
    )
