"""Transformers' language models, run on tilekey. docs/models.md has the details."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, snapshot_download
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from tilekey.transformers._architecture import architecture_of
from tilekey.transformers._cache import CACHES, PagedCache
from tilekey.transformers._checkpoint import from_parameters, from_safetensors
from tilekey.transformers._encoders import accelerate_encoder, is_encoder
from tilekey.transformers._gguf import from_gguf
from tilekey.transformers._model import Accelerated, convert
from tilekey.transformers._packing import FORMATS, pack_model
from tilekey.transformers._ranks import Ranks

__all__ = ["PagedCache", "accelerate", "load"]


def _check_choices(weights: str | None, cache: str) -> None:
    if weights is not None and weights not in FORMATS:
        raise ValueError(f"weights is {weights!r}, but it must be one of: {', '.join(FORMATS)}")
    if cache != "auto" and cache not in CACHES:
        raise ValueError(f"cache is {cache!r}, but it must be one of: auto, {', '.join(CACHES)}")


def accelerate(
    model: Any, weights: str = "q8_0", cache: str = "auto", *, process_group: Any = None
) -> Any:
    """Make a loaded model run on tilekey, in place, and return it. Its float weights are released.

    `weights` is q8_0, q4_0, int8, f32, f16 or bf16. `cache` is auto, int8, e4m3fn, e5m2, f16 or
    bf16. With a `process_group`, each of its ranks keeps and computes a part of every layer.
    """
    if is_encoder(model):
        return accelerate_encoder(model, weights, cache, process_group)
    _check_choices(weights, cache)
    if isinstance(model, Accelerated):
        raise ValueError("the model is accelerated already, and its float weights are gone")
    architecture = architecture_of(model.config)
    wanted = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[model.config.model_type]
    if type(model).__name__ != wanted:
        raise TypeError(f"the model is a {type(model).__name__}, but it must be a {wanted}")
    checkpoint = from_parameters(model)
    return convert(
        model, pack_model(architecture, checkpoint, weights, cache, Ranks(process_group))
    )


def load(
    name: str | PathLike[str],
    weights: str | None = None,
    cache: str = "auto",
    *,
    gguf_file: str | None = None,
    process_group: Any = None,
    **hub: Any,
) -> Any:
    """Load a hub name, a folder or a .gguf file, a tensor at a time, as `accelerate` would make it.

    `weights` is for matrices that are stored as floats: by default q8_0, or in a GGUF file their
    own dtype. `gguf_file` names a file in the repository or folder. Other keywords, such as
    `revision` and `token`, are for the download.
    """
    _check_choices(weights, cache)
    path = Path(name)
    if gguf_file is not None:
        path = (
            path / gguf_file
            if path.is_dir()
            else Path(hf_hub_download(str(name), gguf_file, **hub))
        )
    generation = None
    if gguf_file is not None or path.suffix.lower() == ".gguf" or path.is_file():
        config, checkpoint = from_gguf(path, weights)
        architecture = architecture_of(config, checkpoint.interleaved, checkpoint.rope_factors)
    else:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **hub)
        architecture = architecture_of(config)
        if not path.is_dir():
            wanted = ["generation_config.json", "model*.safetensors*"]
            path = Path(snapshot_download(str(name), allow_patterns=wanted, **hub))
        checkpoint, weights = from_safetensors(path, config), weights or "q8_0"
        if (path / "generation_config.json").exists():
            generation = GenerationConfig.from_pretrained(path)
    packed = pack_model(architecture, checkpoint, weights, cache, Ranks(process_group))
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    model.generation_config = generation or model.generation_config
    return convert(model, packed)
