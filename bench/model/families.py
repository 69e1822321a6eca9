"""Qwen3.5 and Gemma 4 in Q4_K_M, with random blocks: one period of their layers.

At full size the widths are those of Qwen3.5 4B and Gemma 4 E4B, but for the vocabulary.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from model.wide import Q4_K, Q6_K, VOCABULARY, _blocks

EXPERTS, EXPERT_WIDTH = 8, 256
_SPARSE = {
    "expert_count": EXPERTS,
    "expert_used_count": 2,
    "expert_feed_forward_length": EXPERT_WIDTH,
}


class _Writer:
    def __init__(self, path: Path, family: str, small: bool, layers: int, middle: int) -> None:
        self.file, self.rng = gguf.GGUFWriter(path, family), np.random.default_rng(0)
        self.family = family
        self.width, self.middle, self.vocabulary = (
            (256, 512, 300) if small else (2560, middle, VOCABULARY)
        )
        self.file.add_tokenizer_model("none")
        self.set(
            {
                "vocab_size": self.vocabulary,
                "context_length": 131072,
                "embedding_length": self.width,
                "feed_forward_length": self.middle,
                "block_count": layers,
                "attention.layer_norm_rms_epsilon": 1e-6,
                "rope.freq_base": 1e6,
            }
        )
        self.matrix("token_embd", self.vocabulary, self.width, Q6_K)
        self.ones("output_norm", self.width)

    def set(self, settings: dict[str, Any]) -> None:
        adders: dict[type, Any] = {
            int: self.file.add_uint32,
            float: self.file.add_float32,
            list: self.file.add_array,
        }
        for key, value in settings.items():
            adders[type(value)](f"{self.family}.{key}", value)

    def matrix(self, name: str, n: int, k: int, kind: gguf.GGMLQuantizationType = Q4_K) -> None:
        self.file.add_tensor(f"{name}.weight", _blocks(self.rng, kind, n, k), raw_dtype=kind)

    def ones(self, name: str, n: int, value: float = 1) -> None:
        self.file.add_tensor(f"{name}.weight", np.full(n, value, np.float32))

    def uniform(self, name: str, low: float, high: float, *shape: int) -> None:
        self.file.add_tensor(name, self.rng.uniform(low, high, shape).astype(np.float32))

    def mlp(self, layer: int) -> None:
        self.matrix(f"blk.{layer}.ffn_gate", self.middle, self.width)
        self.matrix(f"blk.{layer}.ffn_up", self.middle, self.width)
        self.matrix(f"blk.{layer}.ffn_down", self.width, self.middle, (Q6_K, Q4_K)[layer % 2])

    def experts(self, block: str) -> None:
        self.uniform(block + "ffn_gate_inp.weight", -0.2, 0.2, EXPERTS, self.width)
        shapes = {"gate_up": (2 * EXPERT_WIDTH, self.width), "down": (self.width, EXPERT_WIDTH)}
        for name, (n, k) in shapes.items():
            blocks = _blocks(self.rng, Q4_K, EXPERTS * n, k).reshape(EXPERTS, n, -1)
            self.file.add_tensor(f"{block}ffn_{name}_exps.weight", blocks, raw_dtype=Q4_K)

    def attention(self, layer: int, q: int, heads: int, kv_heads: int, channels: int) -> None:
        for name, n in {"q": q, "k": kv_heads, "v": kv_heads}.items():
            self.matrix(f"blk.{layer}.attn_{name}", n * channels, self.width)
        self.matrix(f"blk.{layer}.attn_output", self.width, heads * channels)
        self.ones(f"blk.{layer}.attn_q_norm", channels)
        self.ones(f"blk.{layer}.attn_k_norm", channels, 0.1)

    def close(self) -> None:
        self.file.write_header_to_file()
        self.file.write_kv_data_to_file()
        self.file.write_tensors_to_file()
        self.file.close()


def write_qwen35(path: Path, small: bool = False, sparse: bool = False) -> Path:
    """With `sparse`, it has a few experts. The small dense one has the rule's matrices in pairs."""
    w = _Writer(path, "qwen35moe" if sparse else "qwen35", small, layers=4, middle=9216)
    heads, kv_heads, linear_heads = (2, 1, 4) if small else (16, 4, 32)
    inner = 128 * linear_heads
    w.set(
        {
            "attention.head_count": heads,
            "attention.head_count_kv": kv_heads,
            "attention.key_length": 256,
            "attention.value_length": 256,
            "rope.dimension_count": 64,
            "rope.dimension_sections": [11, 11, 10, 0],
            "ssm.conv_kernel": 4,
            "ssm.inner_size": inner,
            "ssm.state_size": 128,
            "ssm.time_step_rank": linear_heads,
            "ssm.group_count": linear_heads // 2,
        }
    )
    if sparse:
        w.set(_SPARSE | {"expert_shared_feed_forward_length": EXPERT_WIDTH})
    for layer in range(4):
        block = f"blk.{layer}."
        w.ones(block + "attn_norm", w.width)
        w.ones(block + "post_attention_norm", w.width)
        if sparse:
            w.experts(block)
            w.uniform(block + "ffn_gate_inp_shexp.weight", -0.2, 0.2, w.width)
            for name in ("gate", "up"):
                w.matrix(f"{block}ffn_{name}_shexp", EXPERT_WIDTH, w.width)
            w.matrix(block + "ffn_down_shexp", w.width, EXPERT_WIDTH)
        else:
            w.mlp(layer)
        if layer == 3:
            w.attention(layer, 2 * heads, heads, kv_heads, 256)
            continue
        rows = {"attn_qkv": 2 * inner, "attn_gate": inner}
        rows |= {"ssm_alpha": linear_heads, "ssm_beta": linear_heads}
        merged = {"attn_qkv_gate": 3 * inner, "ssm_beta_alpha": 2 * linear_heads}
        for name, n in (merged if small and not sparse else rows).items():
            w.matrix(block + name, n, w.width)
        w.matrix(block + "ssm_out", w.width, inner)
        w.ones(block + "ssm_norm", 128)
        w.uniform(block + "ssm_conv1d.weight", -1, 1, 2 * inner, 4)
        w.uniform(block + "ssm_dt.bias", -3, 0, linear_heads)
        w.uniform(block + "ssm_a", -1, 0, linear_heads)
    w.close()
    return path


def write_gemma4(path: Path, small: bool = False, sparse: bool = False) -> Path:
    """The small one's last two layers share caches. With `sparse`, it has a few experts."""
    layers, per_layer = 6, 256
    w = _Writer(path, "gemma4", small, layers, middle=10240)
    heads, kv_heads = (2, 1) if small else (8, 2)
    sliding = [(layer + 1) % (2 if small else 6) > 0 for layer in range(layers)]
    w.set(
        {
            "attention.head_count": heads,
            "attention.head_count_kv": kv_heads,
            "attention.sliding_window": 32 if small else 512,
            "attention.sliding_window_pattern": sliding,
            "embedding_length_per_layer_input": per_layer,
            "attention.shared_kv_layers": 2 * small,
            "final_logit_softcapping": 30.0,
            "rope.freq_base_swa": 1e4,
        }
    )
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        w.set({key: 512, f"{key}_swa": 256})
    w.set(_SPARSE if sparse else {})
    w.matrix("per_layer_token_embd", w.vocabulary, layers * per_layer, Q6_K)
    w.matrix("per_layer_model_proj", layers * per_layer, w.width)
    w.ones("per_layer_proj_norm", per_layer)
    w.file.add_tensor("rope_freqs.weight", np.array([1] * 64 + [1e30] * 192, np.float32))
    for layer in range(layers):
        block = f"blk.{layer}."
        for name in ("attn", "post_attention", "ffn", "post_ffw", "post"):
            w.ones(f"{block}{name}_norm", w.width)
        w.attention(layer, heads, heads, kv_heads, 256 if sliding[layer] else 512)
        w.mlp(layer)
        w.matrix(block + "inp_gate", per_layer, w.width)
        w.matrix(block + "proj", w.width, per_layer)
        w.ones(block + "layer_output_scale", 1, 0.8)
        if sparse:
            w.experts(block)
            w.uniform(block + "ffn_gate_inp.scale", 8, 24, w.width)
            w.uniform(block + "ffn_down_exps.scale", 0.5, 2, EXPERTS)
            for name in ("post_ffw_norm_1", "pre_ffw_norm_2", "post_ffw_norm_2"):
                w.uniform(f"{block}{name}.weight", 0.5, 1.5, w.width)
    w.close()
    return path


WRITERS: dict[str, Callable[..., Path]] = {
    "qwen35": write_qwen35,
    "qwen35moe": partial(write_qwen35, sparse=True),
    "gemma4": write_gemma4,
    "gemma4moe": partial(write_gemma4, sparse=True),
}
