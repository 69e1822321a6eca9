"""Gemma 4's text model. _gemma4.py has its arithmetic."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tilekey.models._architecture import (
    MOST_EXPERTS,
    MOST_LAYERS,
    Architecture,
    Block,
    Experts,
    LayerKind,
)
from tilekey.models._gemma4 import Gemma4
from tilekey.models._rope import Rotation, rotation_of
from tilekey.models._settings import Settings
from tilekey.models._tensor import FLOATS, Tensor, cut
from tilekey.models.families import plain
from tilekey.models.families.plain import SLIDING, Family, InGguf, Tensors


def _with(s: Settings, values: dict[str, Any]) -> Settings:
    """The settings as one layer has them. What is taken from these is taken from the whole."""
    own = Settings(s.origin, {**s.values, **values}, s.prefix)
    own.taken = s.taken
    return own


def _gemma4(a: Architecture, layers: list[LayerKind], blocks: list[Block], **more: Any) -> Gemma4:
    common: dict[str, Any] = {
        "layers": tuple(layers),
        "embedding_scale": math.sqrt(a.width),
        "score_scale": 1,
    }
    return replace(Gemma4(**(vars(a) | more | common)), blocks=tuple(blocks))


def _check_sources(s: Settings, key: str, a: Gemma4) -> None:
    for layer, block in zip(a.layers, a.blocks, strict=True):
        if (
            block.source < 0
            or a.layers[block.source].window != layer.window
            or a.blocks[block.source][:2] != block[:2]
        ):
            raise s.wrong(key, "few enough to leave an earlier layer of each kind")


def _drop_unread(a: Architecture, tensors: Tensors) -> None:
    """Files have the keys' and values' matrices even of the layers that read another's cache."""
    assert isinstance(a, Gemma4)
    for number, block in enumerate(a.blocks):
        for name in ("attn_k", "attn_v", "attn_k_norm") if block.source != number else ():
            tensors.pop(f"blk.{number}.{name}.weight", None)


# ---- From config.json ----


def _rotation(p: Settings, channels: int, context: int) -> Rotation:
    """A proportional one leaves the slowest pairs as they are."""
    if p.get("rope_type") != "proportional":
        return rotation_of(p, channels, context)
    turned = int(p.number("partial_rotary_factor", 1) * channels // 2)
    if turned > channels // 2:
        raise p.wrong("partial_rotary_factor", "at most 1")
    divisors = [p.number("factor", 1)] * turned + [math.inf] * (channels // 2 - turned)
    whole = _with(p, {"rope_type": "default", "partial_rotary_factor": 1})
    return rotation_of(whole, channels, context, divisors)


def _sizes_by_layer(c: Settings) -> dict[int, dict[str, Any]]:
    by_layer = {int(number): sizes for number, sizes in c.get("per_layer_config", {}).items()}
    for number, sizes in by_layer.items():
        for key in sizes.keys() - {"head_dim", "num_key_value_heads"}:
            raise c.unsupported(f"per_layer_config.{number}.{key}")
    return by_layer


def _from_config(c: Settings) -> Gemma4:
    c.choice("attention_bias", [False], False)
    c.choice("use_bidirectional_attention", [None, "vision"], None)
    types, sizes = plain.listed_types(c), _sizes_by_layer(c)
    common = _with(c, dict.fromkeys(("final_logit_softcapping", "use_bidirectional_attention")))
    a, sparse = plain.from_config(common, []), bool(c.get("enable_moe_block", False))
    own = len(types) - c.count("num_kv_shared_layers", 0, least=0, most=len(types) - 1)
    latest = {kind: number for number, kind in enumerate(types[:own])}
    kinds: dict[tuple[str, int], LayerKind] = {}
    layers, blocks = [], []
    for number, kind in enumerate(types):
        sized = plain.from_config(_with(common, sizes.get(number, {})), [])
        if (kind, sized.channels) not in kinds:
            rope = c.section("rope_parameters").section(kind)
            window = c.count("sliding_window") if kind == SLIDING else None
            rotation = _rotation(rope, sized.channels, a.context)
            kinds[kind, sized.channels] = LayerKind(rotation, window, sparse)
        layers.append(kinds[kind, sized.channels])
        middle = a.middle * (2 if number >= own and c.get("use_double_wide_mlp", False) else 1)
        source = number if number < own else latest.get(kind, -1)
        has_values = kind == SLIDING or not c.get("attention_k_eq_v", False)
        blocks.append(Block(sized.channels, sized.kv_heads, middle, source, has_values))
    model = _gemma4(
        a,
        layers,
        blocks,
        gate=plain.gate_of(c, "hidden_activation"),
        softcap=c.number("final_logit_softcapping", 0),
        per_layer=c.count("hidden_size_per_layer_input", 0, least=0),
    )
    _check_sources(c, "num_kv_shared_layers", model)
    if model.per_layer:
        c.choice("vocab_size_per_layer_input", [a.vocabulary])
    if not sparse:
        return model
    total = c.count("num_experts", most=MOST_EXPERTS)
    top_k = c.count("top_k_experts", most=total)
    return replace(model, experts=Experts(total, top_k, c.count("moe_intermediate_size")))


# ---- From GGUF ----


def _in_layer(k: Settings, number: int, slides: bool) -> Settings:
    values = {}
    for key in ("attention.head_count_kv", "feed_forward_length"):
        if isinstance(listed := k.get(key, None), list):
            if len(listed) != k.count("block_count"):
                raise k.wrong(key, "a number, or one for each layer")
            values[key] = listed[number]
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        values[key] = values[f"{key}_swa"] = k.get(f"{key}_swa" if slides else key, None)
    return _with(k, values)


def _gguf_divisors(k: Settings, tensors: Tensors, channels: int) -> list[float]:
    if (tensor := tensors.pop("rope_freqs.weight", None)) is None:
        raise ValueError(f"{k.origin} has no tensor rope_freqs.weight")
    fits = tensor.shape == (channels // 2,) and tensor.kind in FLOATS
    if not fits or not (tensor.read() > 0).all():
        raise ValueError(f"{k.origin}: {tensor.name} must be {channels // 2} positive floats")
    return list(map(float, tensor.read()))


def _rename(a: Gemma4, tensors: Tensors, at: str) -> None:
    halves = dict.fromkeys(("ffn_gate_exps", "ffn_up_exps"), a.experts.middle)
    cut(tensors, at, "ffn_gate_up_exps", halves)
    names = {"ffn_gate_inp.scale": "router_scale", "ffn_down_exps.scale": "expert_scales"}
    for theirs, ours in names.items():
        if at + theirs in tensors:
            tensors[f"{at}{ours}.weight"] = tensors.pop(at + theirs)
    name = f"{at}layer_output_scale.weight"
    tensors.setdefault(name, Tensor(name, (1,), "f32", lambda: np.ones(1, np.float32)))


def _in_gguf(k: Settings, tensors: Tensors) -> Gemma4:
    count = k.count("block_count", most=MOST_LAYERS)
    if not isinstance(k.get("attention.sliding_window_pattern"), list):
        raise k.wrong("attention.sliding_window_pattern", "true or false for each layer")
    sliding, sparse = plain.gguf_sliding(k, period=0), k.count("expert_count", 0, least=0) > 0
    own = count - k.count("attention.shared_kv_layers", 0, least=0, most=count - 1)
    kinds: dict[bool, LayerKind] = {}
    layers, blocks = [], []
    for number, slides in enumerate(sliding):
        a = plain.from_gguf(_in_layer(k, number, slides), tensors)
        if slides not in kinds and slides:
            base = plain.gguf_base(k, "rope.freq_base_swa")
            rotation = plain.gguf_rotation(k, a.channels, base, {"rope_type": "default"})
            kinds[slides] = LayerKind(rotation, k.count("attention.sliding_window"), sparse)
        elif slides not in kinds:
            scaling = plain.gguf_scaling(k), _gguf_divisors(k, tensors, a.channels)
            rotation = plain.gguf_rotation(k, a.channels, plain.gguf_base(k), *scaling)
            kinds[slides] = LayerKind(rotation, None, sparse)
        layers.append(kinds[slides])
        at, kv = f"blk.{number}.", a.kv_heads * a.channels
        cut(tensors, at, "attn_qkv", {"attn_q": a.heads * a.channels, "attn_k": kv, "attn_v": kv})
        source = number if number < own else own - 1 - slides
        has_values = f"{at}attn_v.weight" in tensors
        blocks.append(Block(a.channels, a.kv_heads, a.middle, source, has_values))
    model = _gemma4(
        a,
        layers,
        blocks,
        gate={"gate": "gelu_tanh"},
        softcap=k.number("final_logit_softcapping", 30, above=None),
        per_layer=k.count("embedding_length_per_layer_input", least=0),
        experts=plain.gguf_experts(k) if sparse else Experts(),
    )
    _check_sources(k, "attention.shared_kv_layers", model)
    _drop_unread(model, tensors)
    for number in range(count):
        _rename(model, tensors, f"blk.{number}.")
    return model


FAMILIES = (
    Family(
        "gemma4_text",
        _from_config,
        InGguf("gemma4", _in_gguf),
        modules={
            "post_attention_layernorm": "post_attention_norm",
            "pre_feedforward_layernorm": "ffn_norm",
            "post_feedforward_layernorm": "post_ffw_norm",
            "post_feedforward_layernorm_1": "post_ffw_norm_1",
            "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
            "post_feedforward_layernorm_2": "post_ffw_norm_2",
            "router.proj": "ffn_gate_inp",
            "router.scale": "router_scale",
            "router.per_expert_scale": "expert_scales",
            "per_layer_input_gate": "inp_gate",
            "per_layer_projection": "proj",
            "post_per_layer_input_norm": "post_norm",
            "layer_scalar": "layer_output_scale",
        },
        arrange=_drop_unread,
        sizes_layers=True,
    ),
)
