"""Qwen3.5, dense and of experts. _hybrid.py has its arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Context, Decimal
from functools import partial
from typing import Any

import numpy as np

from tilekey._arrays import Array
from tilekey.models._architecture import MOST_CHANNELS, MOST_LAYERS, Architecture, LayerKind
from tilekey.models._hybrid import Hybrid, Rule
from tilekey.models._rope import Rotation, rotation_of
from tilekey.models._settings import Settings
from tilekey.models._tensor import Tensor, cut
from tilekey.models.families import plain
from tilekey.models.families.plain import FULL, LINEAR, Family, InGguf, Tensors

_BAND, _MOST_TAPS = 16, 8  # gated_delta's and causal_conv's limits


def _rule(s: Settings, keys: Sequence[str], tiled: bool) -> Rule:
    r = Rule._make([*map(s.count, keys[:4]), s.count(keys[4], least=2, most=_MOST_TAPS), tiled])
    if r.heads % r.key_heads:
        raise s.wrong(keys[0], f"a divisor of the {r.heads} heads")
    for key in keys[2:4]:
        if s.count(key, most=MOST_CHANNELS) % _BAND:
            raise s.wrong(key, f"a multiple of {_BAND}")
    return r


def _hybrid(a: Architecture, rule: Rule, rotation: Rotation, recurrent: list[bool]) -> Hybrid:
    layers = tuple(LayerKind(rotation, recurrent=kind) for kind in recurrent)
    return replace(Hybrid(**vars(a)), layers=layers, rule=rule)


def _sparse(a: Hybrid, **more: Any) -> Hybrid:
    return replace(a, layers=tuple(layer._replace(sparse=True) for layer in a.layers), **more)


# ---- Tensors ----


def _reshaped(tensor: Tensor, *shape: int) -> Tensor:
    """One of another size keeps its shape, and is refused for it later."""
    if math.prod(tensor.shape) != math.prod(shape):
        return tensor
    return tensor._replace(shape=shape, read=lambda: tensor.read().reshape(*shape[:-1], -1))


def _arrange(a: Hybrid, tensors: Tensors, at: str) -> None:
    """What both kinds of file need."""
    cut(tensors, at, "attn_q", dict.fromkeys(("attn_q", "attn_gate"), a.channels), a.heads)
    shapes = {"ssm_conv1d": (a.rule.mixed * a.rule.taps,), "ffn_gate_inp_shexp": (1, a.width)}
    for name, shape in shapes.items():
        if (key := f"{at}{name}.weight") in tensors:
            tensors[key] = _reshaped(tensors[key], *shape)


def _read_rates(logarithms: Tensor) -> Array:
    """In decimal, since a library's exp differs between machines."""
    exp, values = Context(prec=20, traps=[]).exp, logarithms.read().astype(np.float64).ravel()
    return np.array([-float(exp(Decimal(value))) for value in values.tolist()])


def _from_safetensors(a: Architecture, tensors: Tensors) -> None:
    assert isinstance(a, Hybrid)
    for number in range(len(a.layers)):
        _arrange(a, tensors, f"blk.{number}.")
        if given := tensors.get(key := f"blk.{number}.ssm_a.weight"):
            tensors[key] = given._replace(kind="f32", read=partial(_read_rates, given))


# ---- From config.json ----


def _dense(c: Settings) -> Hybrid:
    c.choice("hidden_act", ["silu", "swish"])
    c.choice("attention_bias", [False], False)
    layers, types = c.count("num_hidden_layers", most=MOST_LAYERS), c.get("layer_types")
    if len(types) < layers or not set(types) <= {FULL, LINEAR}:
        raise c.wrong("layer_types", f"{FULL} or {LINEAR} for each of {layers} layers")
    unused = {"intermediate_size": 1} if "moe_intermediate_size" in c.values else {}
    a = plain.from_config(Settings(c.origin, {**c.values, **unused}, c.prefix), [])
    rope = c.section("rope_parameters")
    turned = int(a.channels * rope.number("partial_rotary_factor", 1))
    if turned % 2 or not 0 < turned <= a.channels:
        raise rope.wrong("partial_rotary_factor", "an even part of a head's channels")
    whole = Settings(c.origin, {**rope.values, "partial_rotary_factor": 1}, rope.prefix)
    names = "num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim"
    rule = _rule(c, [f"linear_{name}" for name in names], tiled=False)
    recurrent = [kind == LINEAR for kind in types[:layers]]
    return _hybrid(a, rule, rotation_of(whole, turned, a.context), recurrent)


def _of_experts(c: Settings) -> Hybrid:
    experts = plain.experts_of(c, "num_experts", "moe_intermediate_size", renormalize=True)
    middle = c.count("shared_expert_intermediate_size")
    return _sparse(_dense(c), experts=experts, shared_middle=middle)


# ---- From GGUF ----


def _recurrent_layers(k: Settings, layers: int) -> list[bool]:
    key, period = "attention.recurrent_layers", k.count("full_attention_interval", 4)
    listed = k.get(key, [(number + 1) % period > 0 for number in range(layers)])
    if not isinstance(listed, list) or len(listed) < layers or not set(listed) <= {0, 1}:
        raise k.wrong(key, "true or false for each layer")
    return [bool(entry) for entry in listed[:layers]]


def _gguf_rotation(k: Settings, turned: int) -> Rotation:
    """A text has the same position on three axes. The pairs of a fourth would not turn."""
    key = "rope.dimension_sections"
    sections = k.get(key)
    valid = isinstance(sections, list) and len(sections) == 4 and sum(sections) > 0
    if not valid or any(
        (place := pair % sum(sections)) >= 3 * sections[place % 3] for pair in range(turned // 2)
    ):
        raise k.wrong(key, "four counts, which give every pair to one of the first three axes")
    return plain.gguf_rotation(k, turned, plain.gguf_base(k), plain.gguf_scaling(k))


def _from_gguf(a: Hybrid, tensors: Tensors, number: int) -> None:
    at, r, kv = f"blk.{number}.", a.rule, a.kv_heads * a.channels
    names = {"post_attention_norm.weight": "ffn_norm"}
    if a.layers[number].recurrent:
        cut(tensors, at, "attn_qkv_gate", {"attn_qkv": r.mixed, "attn_gate": r.values})
        cut(tensors, at, "ssm_beta_alpha", {"ssm_beta": r.heads, "ssm_alpha": r.heads})
        names |= {"attn_qkv.weight": "ssm_qkv", "attn_gate.weight": "ssm_gate"}
        names |= {"ssm_norm.weight": "ssm_gain", "ssm_a": "ssm_a", "ssm_dt.bias": "ssm_dt"}
    else:
        parts = {"attn_q": 2 * a.heads * a.channels, "attn_k": kv, "attn_v": kv}
        cut(tensors, at, "attn_qkv", parts)
    halves = dict.fromkeys(("ffn_gate_exps", "ffn_up_exps"), a.experts.middle)
    cut(tensors, at, "ffn_gate_up_exps", halves)
    for theirs, ours in names.items():
        if at + theirs in tensors and f"{at}{ours}.weight" not in tensors:
            tensors[f"{at}{ours}.weight"] = tensors.pop(at + theirs)
    _arrange(a, tensors, at)


def _in_gguf(sparse: bool, k: Settings, tensors: Tensors) -> Hybrid:
    """The last blocks may be a draft model's, which is left out."""
    whole_heads = Settings(k.origin, {**k.values, "rope.dimension_count": None}, k.prefix)
    plain_model = plain.from_gguf(whole_heads, tensors)
    k.taken |= whole_heads.taken
    blocks, channels = len(plain_model.layers), plain_model.channels
    layers = blocks - k.count("nextn_predict_layers", 0, least=0, most=blocks - 1)
    turned = k.count("rope.dimension_count", channels, most=channels)
    if turned % 2:
        raise k.wrong("rope.dimension_count", "even")
    names = "group_count", "time_step_rank", "state_size", "state_size", "conv_kernel"
    rule = _rule(k, [f"ssm.{name}" for name in names], tiled=True)
    k.choice("ssm.inner_size", [rule.values])
    a = _hybrid(plain_model, rule, _gguf_rotation(k, turned), _recurrent_layers(k, layers))
    if sparse:
        middle = k.count("expert_shared_feed_forward_length")
        a = _sparse(a, experts=plain.gguf_experts(k), shared_middle=middle)
    drafts = tuple(f"blk.{number}." for number in range(layers, blocks))
    for name in [name for name in tensors if name.startswith(drafts)]:
        del tensors[name]
    for number in range(layers):
        _from_gguf(a, tensors, number)
    return a


_MODULES = {
    "linear_attn.in_proj_qkv": "ssm_qkv",
    "linear_attn.in_proj_z": "ssm_gate",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt",
    "linear_attn.norm": "ssm_gain",  # the one norm that adds nothing to its weights
    "linear_attn.out_proj": "ssm_out",
    "mlp.shared_expert.gate_proj": "ffn_gate_shexp",
    "mlp.shared_expert.up_proj": "ffn_up_shexp",
    "mlp.shared_expert.down_proj": "ffn_down_shexp",
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
}
_family = partial(Family, modules=_MODULES, norm_offset=1, arrange=_from_safetensors)

FAMILIES = (
    _family("qwen3_5_text", _dense, InGguf("qwen35", partial(_in_gguf, False))),
    _family("qwen3_5_moe_text", _of_experts, InGguf("qwen35moe", partial(_in_gguf, True))),
)
