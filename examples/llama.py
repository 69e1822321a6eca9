"""Run a Llama-family model with int8 MLPs and a quantised KV cache, three ways, and compare them.

    pip install torch transformers
    python examples/llama.py --cache float8_e4m3fn

"plain" and "tilekey" do the same quantisation, and differ only in who does the arithmetic.
"""

import argparse
import math
import pydoc_data.topics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilekey as tk

LARGEST = {torch.int8: 127, torch.float8_e4m3fn: 448}


@dataclass
class Ranges:
    """The largest magnitude in each channel of one layer, over the calibration text."""

    hidden: Tensor
    cache: list[Tensor]  # of keys, and of values


class Unquantised:
    """One layer's down projection and cache, in float32. It notes the ranges that go by."""

    def __init__(self, weight: Tensor, cache_shape: tuple[int, ...]) -> None:
        self.weight = weight
        self.cache = [torch.zeros(cache_shape) for _ in range(2)]
        self.hidden = torch.empty(0)

    def down(self, gate_and_up: Tensor) -> Tensor:
        gate, up = gate_and_up.chunk(2, dim=-1)
        self.hidden = functional.silu(gate) * up
        return functional.linear(self.hidden, self.weight)

    def remember(self, which: int, new: Tensor, position: int) -> Tensor:
        """Store keys (0) or values (1) from this position on, and return all so far."""
        end = position + new.shape[2]
        self.cache[which][:, :, position:end] = new
        return self.cache[which][:, :, :end]

    def ranges(self) -> Ranges:
        cache = [part.abs().amax(dim=(0, 1, 2)) for part in self.cache]
        return Ranges(self.hidden.abs().amax(dim=0), cache)


class Plain(Unquantised):
    """The same in int8 and a quantised cache, with PyTorch's own operators."""

    def __init__(self, full: Unquantised, ranges: Ranges, dtype: torch.dtype) -> None:
        # Smoothing moves half of each channel's range from the activations into the weights.
        self.smooth = (full.weight.abs().amax(dim=0) / ranges.hidden.clamp(min=1e-5)).sqrt()
        self.smooth.clamp_(min=1e-5)
        weight = full.weight / self.smooth
        self.weight_scale = weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        self.weight = torch.round(weight / self.weight_scale[:, None]).to(torch.int8).t()
        headroom = 1.25  # other text goes further than the calibration did
        self.scales = [top.clamp(min=1e-5) * headroom / LARGEST[dtype] for top in ranges.cache]
        self.cache = [torch.zeros(part.shape, dtype=dtype) for part in full.cache]

    def quantise(self, gate_and_up: Tensor) -> tuple[Tensor, Any]:
        gate, up = gate_and_up.chunk(2, dim=-1)
        t = functional.silu(gate) * up * self.smooth
        top = t.abs().amax(dim=-1).clamp(min=1e-8)
        return torch.round(t * (127 / top)[:, None]).to(torch.int8), top / 127

    def down(self, gate_and_up: Tensor) -> Tensor:
        y, scale = self.quantise(gate_and_up)
        return torch._int_mm(y, self.weight) * scale[:, None] * self.weight_scale

    def remember(self, which: int, new: Tensor, position: int) -> Tensor:
        cache, end = self.cache[which], position + new.shape[2]
        scaled, largest = new / self.scales[which], LARGEST[cache.dtype]
        if cache.dtype == torch.int8:
            cache[:, :, position:end] = scaled.round().clamp(-128, largest).to(cache.dtype)
        else:
            cache[:, :, position:end] = scaled.clamp(-largest, largest).to(cache.dtype)
        return cache[:, :, :end].float() * self.scales[which]


class Tilekey(Plain):
    """The same with tilekey."""

    def quantise(self, gate_and_up: Tensor) -> tuple[Tensor, Any]:
        y, scale = tk.swiglu_quant(gate_and_up, self.smooth)
        return y, scale

    def remember(self, which: int, new: Tensor, position: int) -> Tensor:
        cache, scales = self.cache[which], self.scales[which]
        tk.quant_update_scatter(cache, torch.tensor([position]), new, scales)
        return tk.dequantize(cache[:, :, : position + new.shape[2]], scales)


class Decoder:
    """The model's own weights, in a forward pass that leaves each layer's cache and MLP open."""

    def __init__(self, model: Any, length: int) -> None:
        self.model = model
        self.layers = model.model.layers
        self.head_size = self.layers[0].self_attn.head_dim
        mlps = [layer.mlp for layer in self.layers]
        if model.config.hidden_act != "silu" or mlps[0].down_proj.bias is not None:
            raise ValueError("this example takes models with SwiGLU MLPs that have no bias")
        self.fused = [torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]) for mlp in mlps]
        shape = (1, model.config.num_key_value_heads, length, self.head_size)
        self.unquantised = [Unquantised(mlp.down_proj.weight, shape) for mlp in mlps]

    def attend(self, attention: Any, x: Tensor, rotation: Any, part: Any, position: int) -> Tensor:
        def heads(projection: Any) -> Tensor:
            return projection(x).view(1, len(x), -1, self.head_size).transpose(1, 2)

        def rotate(v: Tensor) -> Tensor:
            low, high = v.chunk(2, dim=-1)
            return v * rotation[0] + torch.cat([-high, low], dim=-1) * rotation[1]

        keys = part.remember(0, rotate(heads(attention.k_proj)), position)
        values = part.remember(1, heads(attention.v_proj), position)
        mixed = functional.scaled_dot_product_attention(
            rotate(heads(attention.q_proj)), keys, values, is_causal=len(x) > 1, enable_gqa=True
        )
        return attention.o_proj(mixed.transpose(1, 2).reshape(len(x), -1))

    def logits(self, parts: list[Any], ids: Tensor, position: int = 0) -> Tensor:
        """Read a whole prompt at position 0, or one token at a later one."""
        x = self.model.model.embed_tokens(ids)
        rotation = self.model.model.rotary_emb(x, torch.arange(position, position + len(x))[None])
        for layer, fused, part in zip(self.layers, self.fused, parts, strict=True):
            x = x + self.attend(layer.self_attn, layer.input_layernorm(x), rotation, part, position)
            x = x + part.down(functional.linear(layer.post_attention_layernorm(x), fused))
        return self.model.lm_head(self.model.model.norm(x))

    def versions(self, calibration: Tensor, dtype: torch.dtype) -> dict[str, list[Any]]:
        self.logits(self.unquantised, calibration)
        layers = [(full, full.ranges(), dtype) for full in self.unquantised]
        return {
            "unquantised": self.unquantised,
            "plain": [Plain(*layer) for layer in layers],
            "tilekey": [Tilekey(*layer) for layer in layers],
        }

    def perplexity(self, parts: list[Any], windows: Tensor) -> float:
        losses = [
            functional.cross_entropy(self.logits(parts, ids)[:-1], ids[1:]) for ids in windows
        ]
        return math.exp(sum(losses) / len(losses))

    def generate(
        self, versions: dict[str, list[Any]], prompt: Tensor, count: int
    ) -> dict[str, tuple[list[int], float]]:
        """Return each version's tokens, and their rate. They take turns, to share the noise."""
        tokens = {
            name: [self.logits(parts, prompt)[-1].argmax()] for name, parts in versions.items()
        }
        seconds = dict.fromkeys(versions, 0.0)
        for position in range(len(prompt), len(prompt) + count):
            for name, parts in versions.items():
                start = time.perf_counter()
                tokens[name].append(self.logits(parts, tokens[name][-1][None], position).argmax())
                seconds[name] += time.perf_counter() - start
        return {name: (list(map(int, tokens[name])), count / seconds[name]) for name in versions}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--cache", choices=["int8", "float8_e4m3fn"], default="int8")
    parser.add_argument("--text", type=Path, help="to calibrate and score on; Python's own manual")
    parser.add_argument("--prompt", default="The three largest rivers in Europe are")
    parser.add_argument("--tokens", type=int, default=64, help="how many to generate")
    options = parser.parse_args()

    length, scored = 512, 4
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    text = (
        options.text.read_text() if options.text else "\n".join(pydoc_data.topics.topics.values())
    )
    ids = torch.tensor(tokenizer(text[:25_000], verbose=False).input_ids)
    prompt = torch.tensor(tokenizer(options.prompt).input_ids)
    if len(ids) < (1 + scored) * length:
        parser.error(f"the text has {len(ids)} tokens, and needs {(1 + scored) * length}")
    if not (len(prompt) > 0 and 0 < options.tokens <= length - len(prompt)):
        parser.error(f"the prompt and the new tokens must each be some, and {length} at most")
    windows = ids[: (1 + scored) * length].view(-1, length)

    decoder = Decoder(AutoModelForCausalLM.from_pretrained(options.model).float(), length)
    versions = decoder.versions(windows[0], getattr(torch, options.cache))
    generated = decoder.generate(versions, prompt, options.tokens)
    print(f"{'':12} {'perplexity':>10} {'cache bytes':>12} {'tokens/s':>9}")
    for name, parts in versions.items():
        cache_bytes = sum(cache.nbytes for part in parts for cache in part.cache)
        perplexity = decoder.perplexity(parts, windows[1:])
        print(
            f"{name:12} {perplexity:10.3f} {cache_bytes:12,} {generated[name][1]:9.1f}", flush=True
        )
    print(f"\n{options.prompt}{tokenizer.decode(generated['tilekey'][0])}")


if __name__ == "__main__":
    with torch.no_grad():
        main()
