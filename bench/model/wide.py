"""The wide model: three layers of Llama 3.1 8B's shape, in Q4_K_M, with random blocks.

It is what people's files look like. SmolLM2's widths are not multiples of 256.
"""

from pathlib import Path

import gguf
import numpy as np

WIDTH, MIDDLE, HEADS, KV_HEADS, LAYERS, VOCABULARY = 4096, 14336, 32, 8, 3, 49152
Q4_K, Q6_K = gguf.GGMLQuantizationType.Q4_K, gguf.GGMLQuantizationType.Q6_K


def _blocks(
    rng: np.random.Generator, kind: gguf.GGMLQuantizationType, n: int, k: int
) -> np.ndarray:
    """Return random codes, with scales that keep the values near 0.02 and their mean near 0."""
    blocks = rng.integers(0, 256, (n, k // 256, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    if kind == Q4_K:
        blocks[..., :4] = np.array([1e-4, 7.5e-4], np.float16).view(np.uint8)
    else:
        blocks[..., -2:] = np.array([1.5e-5], np.float16).view(np.uint8)
    return blocks.reshape(n, -1)


def write(path: Path) -> Path:
    rng, w, channels = np.random.default_rng(0), gguf.GGUFWriter(path, "llama"), WIDTH // HEADS
    w.add_vocab_size(VOCABULARY)
    w.add_context_length(131072)
    w.add_embedding_length(WIDTH)
    w.add_feed_forward_length(MIDDLE)
    w.add_block_count(LAYERS)
    w.add_head_count(HEADS)
    w.add_head_count_kv(KV_HEADS)
    w.add_layer_norm_rms_eps(1e-5)
    w.add_rope_freq_base(500000.0)
    w.add_tokenizer_model("none")
    shapes = {
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (KV_HEADS * channels, WIDTH),
        "attn_v": (KV_HEADS * channels, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_gate": (MIDDLE, WIDTH),
        "ffn_up": (MIDDLE, WIDTH),
        "ffn_down": (WIDTH, MIDDLE),
    }
    w.add_tensor("token_embd.weight", _blocks(rng, Q4_K, VOCABULARY, WIDTH), raw_dtype=Q4_K)
    w.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    for layer in range(LAYERS):
        for name in ("attn_norm", "ffn_norm"):
            w.add_tensor(f"blk.{layer}.{name}.weight", np.ones(WIDTH, np.float32))
        for name, shape in shapes.items():
            kind = Q6_K if layer == 0 and name in ("attn_v", "ffn_down") else Q4_K
            w.add_tensor(f"blk.{layer}.{name}.weight", _blocks(rng, kind, *shape), raw_dtype=kind)
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()
    return path
