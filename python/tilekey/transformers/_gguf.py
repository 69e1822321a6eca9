"""A GGUF file as a configuration and a checkpoint."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
import torch
from transformers import AutoConfig

from tilekey.transformers._checkpoint import Checkpoint, Stored

_MODEL_TYPES = {
    "llama": "llama",  # Mistral's files say this too
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "gemma3": "gemma3_text",
    "gpt-oss": "gpt_oss",
}
_FLOATS = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
_BLOCKS = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "MXFP4")

_OPTIONAL_KEYS = {
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "attention.sliding_window": "sliding_window",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "attention.causal": "is_causal",
}
_ROPE_KEYS = {
    "rope.freq_base": "rope_theta",
    "rope.scaling.type": "rope_type",
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
}


class _Tensor(NamedTuple):
    kind: str
    shape: tuple[int, ...]
    offset: int
    size: int


def _read_header(path: Path) -> tuple[dict[str, Any], dict[str, _Tensor]]:
    """Return the metadata that is not a list, less its architecture's prefix, and the tensors."""
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ValueError(
                f"{path} is not a GGUF file; a model in safetensors is named by its folder"
            )
    try:
        reader = gguf.GGUFReader(path)
    except (IndexError, KeyError, OverflowError, ValueError) as error:
        if "GGMLQuantizationType" in str(error):
            raise ValueError(f"{path} has a tensor of an unknown type: {error}") from None
        raise ValueError(
            f"{path} is truncated or damaged, at {path.stat().st_size:,} bytes: {error}"
        ) from None
    if reader.byte_order != "I":
        raise ValueError(f"{path} has the other byte order")
    values = {key: f.contents() for key, f in reader.fields.items() if len(f.types) == 1}
    prefix = f"{values.get('general.architecture')}."
    tensors = {
        t.name: _Tensor(t.tensor_type.name, tuple(t.shape[::-1].tolist()), t.data_offset, t.n_bytes)
        for t in reader.tensors
    }
    return {key.removeprefix(prefix): value for key, value in values.items()}, tensors


def _read(path: Path, t: _Tensor) -> Stored:
    data = torch.from_numpy(np.fromfile(path, np.uint8, t.size, offset=t.offset))
    rows = data.view(*t.shape[:-1], -1)
    if t.kind in _FLOATS:
        return Stored(rows.view(_FLOATS[t.kind]), t.shape)
    return Stored(rows, t.shape, t.kind.lower().replace("_k", "_K"))


def _renamed(values: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {name: values[key] for key, name in names.items() if key in values}


def _config_of(model_type: str, values: dict[str, Any], tensors: dict[str, _Tensor]) -> Any:
    heads, width = values["attention.head_count"], values["embedding_length"]
    channels = values.get("attention.key_length", width // heads)
    rope = {"rope_theta": 10000.0, "rope_type": "none"} | _renamed(values, _ROPE_KEYS)
    if rope["rope_type"] == "none":
        rope = {"rope_type": "default", "rope_theta": rope["rope_theta"]}
    if values.get("rope.dimension_count", channels) != channels:
        rope["partial_rotary_factor"] = values["rope.dimension_count"] / channels
    ends = [values.get(f"tokenizer.ggml.{end}_token_id") for end in ("eos", "eot", "eom")]
    settings = _renamed(values, _OPTIONAL_KEYS)

    # What follows is in no file: llama.cpp knows it from the architecture.
    if model_type == "qwen3_moe":
        settings["norm_topk_prob"] = True
    elif model_type == "gpt_oss":
        rope["truncate"] = False
    elif model_type == "gemma3_text":
        largest = values["block_count"] == 62
        settings["query_pre_attn_scalar"] = width // heads if largest else channels
        local = {"rope_type": "default", "rope_theta": values.get("rope.freq_base_swa", 10000.0)}
        rope = {"full_attention": rope, "sliding_attention": local}
    return AutoConfig.for_model(
        model_type,
        vocab_size=tensors["token_embd.weight"].shape[0],
        hidden_size=width,
        intermediate_size=values["feed_forward_length"],
        num_hidden_layers=values["block_count"],
        num_attention_heads=heads,
        num_key_value_heads=values.get("attention.head_count_kv", heads),
        head_dim=channels,
        rms_norm_eps=values["attention.layer_norm_rms_epsilon"],
        max_position_embeddings=values["context_length"],
        rope_parameters=rope,
        tie_word_embeddings="output.weight" not in tensors,
        bos_token_id=values.get("tokenizer.ggml.bos_token_id"),
        eos_token_id=[end for end in dict.fromkeys(ends) if end is not None] or None,
        pad_token_id=values.get("tokenizer.ggml.padding_token_id"),
        **settings,
    )


def _check(path: Path, values: dict[str, Any], tensors: dict[str, _Tensor]) -> None:
    if values.get("split.count", 1) > 1:
        raise ValueError(f"{path} is one part of a split model; join them with llama-gguf-split")
    name = values.get("general.architecture")
    if name == "llama" and values.get("expert_count"):
        name = "mixtral"
    if name not in _MODEL_TYPES:
        known = ", ".join(_MODEL_TYPES)
        raise ValueError(f"{path} has the architecture {name!r}, but it must be one of: {known}")
    for name, t in tensors.items():
        if t.kind not in _FLOATS and t.kind not in _BLOCKS:
            known = ", ".join([*_FLOATS, *_BLOCKS])
            raise ValueError(f"{path}: {name} is {t.kind}, but it must be one of: {known}")


def from_gguf(path: Path, weights: str | None) -> tuple[Any, Checkpoint]:
    values, tensors = _read_header(path)
    _check(path, values, tensors)
    model_type = _MODEL_TYPES[values["general.architecture"]]
    try:
        config = _config_of(model_type, values, tensors)
    except KeyError as error:
        raise ValueError(f"{path} has no {error.args[0]}") from None
    config.name_or_path = str(path)
    kinds = {t.kind for name, t in tensors.items() if name.endswith("attn_q.weight")}
    if weights and not kinds & {weights.upper(), *_FLOATS}:
        warnings.warn(f"weights is {weights!r}, but {path} stays {'/'.join(kinds)}", stacklevel=3)

    factors = tensors.pop("rope_freqs.weight", None)
    alias = "ffn_norm" if model_type == "gpt_oss" else "post_attention_norm"
    return config, Checkpoint(
        {
            n.replace("post_attention_norm", alias): partial(_read, path, t)
            for n, t in tensors.items()
        },
        interleaved=model_type == "llama",
        rope_factors=tuple(_read(path, factors).values.tolist()) if factors else (),
    )
