"""Writes a Transformers model as the GGUF file that llama.cpp expects."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import torch

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "gpt_oss": gguf.MODEL_ARCH.GPT_OSS,
}


def _write_settings(w: Any, c: Any, channels: int) -> None:
    w.add_vocab_size(c.vocab_size)
    w.add_context_length(c.max_position_embeddings)
    w.add_embedding_length(c.hidden_size)
    w.add_feed_forward_length(c.intermediate_size)
    w.add_block_count(c.num_hidden_layers)
    w.add_head_count(c.num_attention_heads)
    w.add_head_count_kv(c.num_key_value_heads)
    w.add_key_length(channels)
    w.add_value_length(channels)
    w.add_layer_norm_rms_eps(c.rms_norm_eps)
    rope = c.rope_parameters.get("full_attention", c.rope_parameters)
    w.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        w.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        w.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "yarn":
        w.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if c.model_type in ("gemma3_text", "gpt_oss"):
        w.add_sliding_window(c.sliding_window)
    if c.model_type in ("qwen3_moe", "gpt_oss"):
        w.add_expert_count(c.num_local_experts)
        w.add_expert_used_count(c.num_experts_per_tok)
        w.add_expert_feed_forward_length(getattr(c, "moe_intermediate_size", c.intermediate_size))


def _write_vocabulary(w: Any, tokenizer: Any) -> None:
    if tokenizer is None:
        w.add_tokenizer_model("none")
        return
    model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    w.add_tokenizer_model("gpt2")
    w.add_tokenizer_pre("smollm")
    w.add_token_list(sorted(model["vocab"], key=model["vocab"].get))
    special = {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    w.add_token_types([kinds[i in special] for i in range(len(model["vocab"]))])
    w.add_token_merges([" ".join(pair) for pair in model["merges"]])
    w.add_bos_token_id(tokenizer.bos_token_id)
    w.add_eos_token_id(tokenizer.eos_token_id)
    w.add_chat_template(tokenizer.chat_template)


def _experts(at: str, name: str, values: Any, gpt_oss: bool) -> Iterator[tuple[str, Any]]:
    kind = "bias" if name.endswith("_bias") else "weight"
    values = values.mT if gpt_oss and kind == "weight" else values
    if "down_proj" in name:
        yield f"{at}.ffn_down_exps.{kind}", values
        return
    gate, up = (values[:, ::2], values[:, 1::2]) if gpt_oss else values.chunk(2, dim=1)
    yield f"{at}.ffn_gate_exps.{kind}", gate
    yield f"{at}.ffn_up_exps.{kind}", up


def _tensors(model: Any, channels: int) -> Iterator[tuple[str, Any]]:
    c, architecture = model.config, ARCHITECTURES[model.config.model_type]
    names = gguf.get_tensor_name_map(architecture, c.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float()
        if ".experts." in name:
            yield from _experts(
                f"blk.{name.split('.')[2]}", name, values, c.model_type == "gpt_oss"
            )
            continue
        if architecture == gguf.MODEL_ARCH.LLAMA and (".q_proj" in name or ".k_proj" in name):
            values = values.unflatten(0, (-1, 2, channels // 2)).transpose(1, 2).flatten(0, 2)
        if architecture == gguf.MODEL_ARCH.GEMMA3 and name.endswith("norm.weight"):
            values = values + 1
        name += ".weight" if name.endswith("sinks") else ""
        yield names.get_name(name, try_suffixes=(".weight", ".bias")), values
    if c.rope_parameters.get("rope_type") == "llama3":
        plain = torch.exp(
            torch.arange(0, channels, 2) / -channels * math.log(c.rope_parameters["rope_theta"])
        )
        yield "rope_freqs.weight", plain / model.model.rotary_emb.inv_freq


def write(
    model: Any, path: Path, kind_of: Callable[[str], str] = lambda _: "F32", tokenizer: Any = None
) -> Path:
    """`kind_of` gives each matrix its type, among those that the gguf package can quantise to."""
    c = model.config
    channels = getattr(c, "head_dim", None) or c.hidden_size // c.num_attention_heads
    w = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[ARCHITECTURES[c.model_type]])
    _write_settings(w, c, channels)
    _write_vocabulary(w, tokenizer)
    for name, values in _tensors(model, channels):
        matrix = values.ndim > 1 and name.endswith(".weight") and "ffn_gate_inp" not in name
        kind = gguf.GGMLQuantizationType[kind_of(name) if matrix else "F32"]
        w.add_tensor(name, gguf.quantize(values.contiguous().numpy(), kind), raw_dtype=kind)
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()
    return path
