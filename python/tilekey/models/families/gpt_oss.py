"""gpt-oss: experts with a clamped gate, attention sinks, and a window in every other layer."""

from dataclasses import replace

from tilekey.models._architecture import EXPERTS, ROUTER, Architecture, LayerKind
from tilekey.models._settings import Settings
from tilekey.models.families import plain
from tilekey.models.families.plain import Family, InGguf, Tensors


def _as_gpt_oss(a: Architecture, alpha: float, limit: float) -> Architecture:
    return replace(
        a,
        gate={"gate": "clamped", "alpha": alpha, "limit": limit},
        vectors=("attn_sinks",),
        biases=(*a.biases, ROUTER, *EXPERTS),
        layers=tuple(layer._replace(sparse=True) for layer in a.layers),
    )


def _gpt_oss(c: Settings) -> Architecture:
    a = replace(
        plain.from_config(c, plain.listed_types(c)),
        experts=plain.experts_of(c, "num_local_experts", "intermediate_size", renormalize=True),
        biases=plain.attention_biases(c),
    )
    return _as_gpt_oss(a, c.number("swiglu_alpha"), c.number("swiglu_limit"))


def _gpt_oss_in_gguf(k: Settings, tensors: Tensors) -> Architecture:
    """The ends of yarn's ramp are not rounded, as in training. llama.cpp rounds them."""
    a = plain.from_gguf(k, tensors)
    for number in range(len(a.layers)):
        if norm := tensors.pop(f"blk.{number}.post_attention_norm.weight", None):
            tensors[f"blk.{number}.ffn_norm.weight"] = norm

    base, scaling = plain.gguf_base(k), plain.gguf_scaling(k)
    if scaling["rope_type"] == "yarn":
        scaling["truncate"] = False
    full = plain.gguf_rotation(k, a.channels, base, scaling)
    local_base = plain.gguf_base(k, "rope.freq_base_swa", base)
    local = full if local_base == base else plain.gguf_rotation(k, a.channels, local_base, scaling)
    kinds = LayerKind(full), LayerKind(local, k.count("attention.sliding_window"))
    a = replace(
        a,
        layers=tuple(kinds[slides] for slides in plain.gguf_sliding(k, period=2)),
        experts=plain.gguf_experts(k),
        biases=("attn_output",),
    )
    return _as_gpt_oss(a, alpha=1.702, limit=7.0)


FAMILIES = (
    Family(
        "gpt_oss",
        _gpt_oss,
        InGguf("gpt-oss", _gpt_oss_in_gguf),
        modules={"self_attn.sinks": "attn_sinks", "mlp.router": ROUTER},
        experts_alternate=True,
    ),
)
