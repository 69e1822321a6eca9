"""A model's tensors, one at a time, under GGUF's names and in its layout."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open

from tilekey._arrays import Array


class Stored(NamedTuple):
    """Floats, or rows of ggml's blocks of the type `source`. A matrix is [..., outputs, inputs]."""

    values: Array
    shape: tuple[int, ...]
    source: str | None = None


@dataclass
class Checkpoint:
    readers: dict[str, Callable[[], Stored]]
    interleaved: bool = False  # RoPE pairs neighbouring channels
    rope_factors: tuple[float, ...] = ()


Fetch = Callable[[str], Array]

_OUTSIDE = {"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output"}
_IN_A_LAYER = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "self_attn.sinks": "attn_sinks",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
    "mlp.router": "ffn_gate_inp",
}
_IN_A_GEMMA_LAYER = _IN_A_LAYER | {
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
}
_PLAIN = re.compile(r"(?:model\.layers\.(\d+)\.)?(.*?)(?:\.(weight|bias))?")
_ALL_EXPERTS = re.compile(
    r"model\.layers\.(\d+)\.mlp\.experts\.(gate_up|down)_proj(|_bias|_blocks)"
)
_ONE_EXPERT = re.compile(r"model\.layers\.(\d+)\.mlp\.experts\.\d+\.(gate|up|down)_proj\.weight")


def _floats(values: Array) -> Stored:
    return Stored(values.float() if values.dtype == torch.float64 else values, tuple(values.shape))


def _read_plain(fetch: Fetch, name: str, offset: float) -> Stored:
    return _floats(fetch(name).float() + offset if offset else fetch(name))


def _read_each_expert(fetch: Fetch, names: list[str]) -> Stored:
    names = sorted(names, key=lambda name: int(name.split(".")[-3]))
    return _floats(torch.stack([fetch(name) for name in names]))


def _as_ggml_mxfp4(codes: Array, exponents: Array) -> Array:
    """Here a byte has two neighbours. In ggml's block it has elements j and j + 16."""
    first, second = codes[..., :8], codes[..., 8:]
    pairs = torch.stack([first & 15 | second << 4, first >> 4 | second & 0xF0], -1)
    return torch.cat([exponents[..., None], pairs.flatten(-2)], -1).flatten(-2)


def _read_all_experts(fetch: Fetch, name: str, half: int | None, gpt_oss: bool) -> Stored:
    """gpt-oss has its floats transposed, and alternates the rows of gate and up."""

    def rows(values: Array) -> Array:
        if half is None:
            return values
        return values[:, half::2] if gpt_oss else values.chunk(2, dim=1)[half]

    values = fetch(name)
    if name.endswith("_blocks"):
        codes, exponents = rows(values), rows(fetch(name.replace("_blocks", "_scales")))
        shape = (*codes.shape[:2], 32 * codes.shape[2])
        return Stored(_as_ggml_mxfp4(codes, exponents), shape, "mxfp4")
    return _floats(rows(values.mT if gpt_oss and values.ndim == 3 else values))


def _translate(names: list[str], fetch: Fetch, model_type: str) -> Checkpoint:
    gemma, gpt_oss = model_type == "gemma3_text", model_type == "gpt_oss"
    in_a_layer = _IN_A_GEMMA_LAYER if gemma else _IN_A_LAYER
    readers: dict[str, Callable[[], Stored]] = {}
    experts: dict[str, list[str]] = {}
    for name in names:
        if name.endswith(("rotary_emb.inv_freq", "_proj_scales")):
            continue
        if match := _ONE_EXPERT.fullmatch(name):
            experts.setdefault(f"blk.{match[1]}.ffn_{match[2]}_exps.weight", []).append(name)
        elif match := _ALL_EXPERTS.fullmatch(name):
            kind = "bias" if match[3] == "_bias" else "weight"
            for part in match[2].split("_"):
                half = {"gate": 0, "up": 1}.get(part)
                read = partial(_read_all_experts, fetch, name, half, gpt_oss)
                readers[f"blk.{match[1]}.ffn_{part}_exps.{kind}"] = read
        elif (match := _PLAIN.fullmatch(name)) and match[2] in (
            in_a_layer if match[1] else _OUTSIDE
        ):
            ours = f"blk.{match[1]}.{in_a_layer[match[2]]}" if match[1] else _OUTSIDE[match[2]]
            offset = gemma and ours.endswith("norm")  # Gemma's norms multiply by 1 + weight
            readers[f"{ours}.{match[3] or 'weight'}"] = partial(_read_plain, fetch, name, offset)
        else:
            raise ValueError(f"the model has a tensor {name}, which {model_type} has no use for")
    for ours, theirs in experts.items():
        readers[ours] = partial(_read_each_expert, fetch, theirs)
    return Checkpoint(readers)


def from_parameters(model: Any) -> Checkpoint:
    parameters = dict(model.named_parameters())  # a tied one comes once
    for name, parameter in parameters.items():
        if parameter.is_meta:
            raise ValueError(f"{name} has no values; load the model without offloading")
    return _translate(
        list(parameters), lambda name: parameters[name].detach().cpu(), model.config.model_type
    )


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, "pt") as opened:
            yield opened
    except SafetensorError as error:
        raise ValueError(f"{file} is truncated or damaged: {error}") from None


def from_safetensors(folder: Path, config: Any) -> Checkpoint:
    index = folder / "model.safetensors.index.json"
    shards = ["model.safetensors"]
    if index.exists():
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    files: dict[str, Path] = {}
    for shard in shards:
        with _opened(folder / shard) as opened:
            files |= dict.fromkeys(opened.keys(), folder / shard)

    def fetch(name: str) -> Array:
        if name not in files:
            raise ValueError(f"the model has no tensor {name}")
        with _opened(files[name]) as opened:  # for each, or the pages read would stay mapped
            return opened.get_tensor(name)

    return _translate(list(files), fetch, config.model_type)
