"""Qwen2 has biases on q, k and v. Qwen3 normalises each head instead, and may have experts."""

from dataclasses import replace

from tilekey.models._architecture import HEAD_NORMS, QKV, Architecture
from tilekey.models._settings import Settings
from tilekey.models.families import plain
from tilekey.models.families.plain import Family, InGguf, Tensors


def _qwen2(c: Settings) -> Architecture:
    return replace(plain.from_config(c, plain.listed_types(c)), gate=plain.gate_of(c), biases=QKV)


def _with_head_norms(c: Settings, layer_types: list[str]) -> Architecture:
    a = plain.from_config(c, layer_types)
    return replace(a, gate=plain.gate_of(c), vectors=HEAD_NORMS, biases=plain.attention_biases(c))


def _qwen3(c: Settings) -> Architecture:
    return _with_head_norms(c, plain.listed_types(c))


def _qwen3_moe(c: Settings) -> Architecture:
    a = _with_head_norms(c, plain.uniform_types(c, slides=True))
    total_key = "num_experts" if "num_experts" in c.values else "num_local_experts"
    if c.count(total_key, least=0) == 0:
        return a
    dense, period = c.get("mlp_only_layers", ()), c.count("decoder_sparse_step")
    return replace(
        a,
        experts=plain.experts_of(c, total_key, "moe_intermediate_size", c.get("norm_topk_prob")),
        layers=tuple(
            layer._replace(sparse=number not in dense and (number + 1) % period == 0)
            for number, layer in enumerate(a.layers)
        ),
    )


def _qwen2_in_gguf(k: Settings, tensors: Tensors) -> Architecture:
    return replace(plain.from_gguf(k, tensors), optional_biases=(*QKV, "output"))


def _qwen3_in_gguf(k: Settings, tensors: Tensors) -> Architecture:
    return replace(plain.from_gguf(k, tensors), vectors=HEAD_NORMS)


def _qwen3_moe_in_gguf(k: Settings, tensors: Tensors) -> Architecture:
    a = _qwen3_in_gguf(k, tensors)
    return replace(
        a,
        experts=plain.gguf_experts(k, middle=a.middle // k.count("expert_used_count")),
        layers=tuple(layer._replace(sparse=True) for layer in a.layers),
    )


FAMILIES = (
    Family("qwen2", _qwen2, InGguf("qwen2", _qwen2_in_gguf)),
    Family("qwen3", _qwen3, InGguf("qwen3", _qwen3_in_gguf)),
    Family("qwen3_moe", _qwen3_moe, InGguf("qwen3moe", _qwen3_moe_in_gguf)),
)
