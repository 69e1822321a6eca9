"""A GGUF file, in one part or several, as a checkpoint."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tilekey._arrays import Array
from tilekey._weights import LAYOUTS
from tilekey.models._architecture import QKV, Architecture
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._gguf_description import GgufDescription
from tilekey.models._gguf_header import Header, read_header
from tilekey.models._settings import Settings
from tilekey.models._tensor import Tensor
from tilekey.models.families import BY_GGUF_NAME

_PART = re.compile(r"(.*)-\d{5}-of-\d{5}(\.gguf)", re.IGNORECASE)

# Namespaces that describe a model, and do not change its numbers.
_DESCRIPTIVE = ("general.", "quantize.", "split.", "tokenizer.", "training.")

# An architecture's keys that llama.cpp does not apply to these families, where they are not read.
_WITHOUT_EFFECT = {
    "attention.sliding_window",
    "attention.sliding_window_pattern",
    "expert_feed_forward_length",
    "pooling_type",
    "rope.freq_base_swa",
    "rope.scaling.finetuned",
    "rope.scaling.yarn_attn_factor",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
    "rope.scaling.yarn_ext_factor",
    "rope.scaling.yarn_log_multiplier",
    "vocab_size",
}

# Those that are taken only with a value that turns them off.
_OFF = {
    "attention.causal": (True,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attn_logit_softcapping": (0,),
    "expert_count": (0,),
    "expert_group_count": (0, 1),
    "expert_group_used_count": (0, 1),
    "expert_shared_count": (0,),
    "expert_shared_feed_forward_length": (0,),
    "expert_used_count": (0,),
    "final_logit_softcapping": (0,),
    "nextn_predict_layers": (0,),
    "tensor_data_layout": ("reference", "Meta AI original pth"),
}


def _read_parts(name: str, find: Callable[[str], Path]) -> tuple[Path, Header]:
    """The first part has the keys. The others are found by their names."""
    path = find(name)
    keys, tensors = read_header(path)
    split = Settings(path, keys)
    count = split.count("split.count", 1, least=0, most=99_999)
    if count <= 1:
        return path, Header(keys, tensors)
    match = _PART.fullmatch(name)
    if match is None:
        raise ValueError(
            f"{path} is one of {count} parts, but is not named as llama.cpp names them"
        )
    names = [f"{match[1]}-{n + 1:05}-of-{count:05}{match[2]}" for n in range(count)]
    if name != names[0]:
        return _read_parts(names[0], find)
    split.choice("split.no", [0])
    for number, other in enumerate(map(find, names[1:]), 1):
        part = read_header(other)
        Settings(other, part.keys).choice("split.no", [number])
        for twice in part.tensors.keys() & tensors.keys():
            raise ValueError(f"{other} has {twice}, which an earlier part has too")
        tensors |= part.tensors
    split.choice("split.tensors.count", [len(tensors)], len(tensors))
    return path, Header(keys, tensors)


def _refuse_unknown_keys(file: Settings, own: Settings) -> None:
    """Outside the namespaces that we know, text is a publisher's note, and anything else is not."""
    for key in own.left():
        if key not in _WITHOUT_EFFECT and own.values[key] not in _OFF.get(key, ()):
            raise own.unsupported(key)
    for key, value in file.values.items():
        if not key.startswith((own.prefix, *_DESCRIPTIVE)) and not isinstance(value, str):
            raise file.unsupported(key)


def _refuse_unknown_types(path: Path, tensors: dict[str, Tensor]) -> None:
    known = [name for name, layout in LAYOUTS.items() if layout.ggml_type >= 0]
    for tensor in tensors.values():
        if tensor.kind not in known:
            raise ValueError(
                f"{path}: {tensor.name} is {tensor.kind.upper()}, but it must be one of:"
                f" {', '.join(known).upper()}. llama.cpp runs such a file with tilekey's plug-in;"
                " see docs/llama-cpp.md"
            )


def _read_rows(tensor: Tensor, rows: slice) -> Array:
    return tensor.read()[rows]


def _split_qkv(path: Path, a: Architecture, tensors: dict[str, Tensor]) -> None:
    q, kv = a.heads * a.channels, a.kv_heads * a.channels
    for name in [name for name in tensors if ".attn_qkv." in name]:
        fused = tensors.pop(name)
        if fused.shape[0] != q + 2 * kv:
            raise ValueError(f"{path}: {name} has {fused.shape[0]} rows, not {q + 2 * kv}")
        for part, first, rows in zip(QKV, (0, q, q + kv), (q, kv, kv), strict=True):
            if (own := name.replace("attn_qkv", part)) in tensors:
                raise ValueError(f"{path} has both {name} and {own}")
            read = partial(_read_rows, fused, slice(first, first + rows))
            tensors[own] = fused._replace(shape=(rows, *fused.shape[1:]), read=read)


def from_gguf(name: str, find: Callable[[str], Path] = Path) -> Checkpoint:
    """`find` turns the name of this file, or of another of its parts, into a path."""
    path, (keys, tensors) = _read_parts(name, find)
    file = Settings(path, keys)
    file.choice("general.type", ["model"], "model")
    kind = file.choice("general.architecture", BY_GGUF_NAME)
    family, prefix = BY_GGUF_NAME[kind], f"{kind}."
    assert family.gguf is not None
    values: dict[str, Any] = {k[len(prefix) :]: v for k, v in keys.items() if k.startswith(prefix)}
    own = Settings(path, values, prefix)
    _refuse_unknown_types(path, tensors)
    a = family.gguf.describe(own, tensors)
    _refuse_unknown_keys(file, own)
    _split_qkv(path, a, tensors)
    tied = "output.weight" not in tensors
    tensors.setdefault("output.weight", tensors["token_embd.weight"])
    return Checkpoint(str(path), a, tensors, GgufDescription(file, family.model_type, a, tied))
