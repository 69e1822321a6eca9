"""A decoder of some shape, with no weights or with made-up ones: for timing, and not for use."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import tilekey as tk
from tilekey._arrays import Array
from tilekey._weights import LAYOUTS
from tilekey.models._architecture import Architecture, LayerKind
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._decoder import Decoder
from tilekey.models._folder import Folder
from tilekey.models._loading import is_one_file, read_checkpoint
from tilekey.models._pretrained import PretrainedDescription, config_of, describe
from tilekey.models._rope import Rotation
from tilekey.models._settings import read_settings
from tilekey.models._tensor import Tensor

# Those of SmolLM2-135M, Llama 3.2 1B, and Llama 3.1 8B and 70B.
_SHAPES = {
    # layers, vocabulary, width, heads, kv heads, channels, middle, tied
    "135m": (30, 49152, 576, 9, 3, 64, 1536, True),
    "1b": (16, 128256, 2048, 32, 8, 64, 8192, True),
    "8b": (32, 128256, 4096, 32, 8, 128, 14336, False),
    "70b": (80, 128256, 8192, 64, 8, 128, 28672, False),
}


def _is_built_in(name: str | os.PathLike[str]) -> bool:
    return isinstance(name, str) and name.lower() in _SHAPES and not os.path.exists(name)


def is_only_a_shape(name: str | os.PathLike[str]) -> bool:
    return _is_built_in(name) or Path(name).suffix.lower() == ".json"


def _values(name: str, shape: tuple[int, ...]) -> Array:
    """A matrix has no columns, so the packer only makes room for it."""
    if len(shape) > 1 and name.endswith(".weight"):
        return np.empty((*shape[:-1], 0), np.float32)
    return np.full(shape, -1 if ".ssm_a." in name else 1, np.float32)  # that one is a decay's log


def _checkpoint(origin: str, a: Architecture, tied: bool, config: Any = None) -> Checkpoint:
    """The embedding has a dtype of its own, by which the packer tells it from the head."""
    experts = "mxfp4" if getattr(config, "quantization_config", None) else "f16"
    tensors = {}
    for name, shape, required in a.tensors():
        kind = "f32" if "token_embd" in name else experts if "_exps.weight" in name else "f16"
        if required:
            tensors[name] = Tensor(name, shape, kind, partial(_values, name, shape))
    if tied:
        tensors["output.weight"] = tensors["token_embd.weight"]
    return Checkpoint(origin, a, tensors, PretrainedDescription(config, None, None))


def _built_in(name: str) -> Checkpoint:
    layers, *sizes, tied = _SHAPES[name.lower()]
    vocabulary, width, heads, kv_heads, channels, middle = sizes
    rotation = Rotation(np.geomspace(0.1, 1e-6, channels // 2).tolist(), 1, {})
    kinds, scale = (LayerKind(rotation),) * layers, channels**-0.5
    a = Architecture(
        vocabulary, width, heads, kv_heads, channels, middle, 1 << 17, 1e-5, scale, kinds
    )
    return _checkpoint(name, a, tied)


def _read_shapes(name: str | os.PathLike[str]) -> tuple[Checkpoint, str | None]:
    if _is_built_in(name):
        return _built_in(str(name)), "q8_0"
    if is_only_a_shape(name) or not is_one_file(name):
        file = read_settings(
            Path(name) if is_only_a_shape(name) else Folder(name).path("config.json")
        )
        config = config_of(file)
        a = describe(file.origin, config)[1]
        return _checkpoint(os.fspath(name), a, config.tie_word_embeddings, config), "q8_0"
    whole, default = read_checkpoint(name)
    tensors = {
        ours: tensor._replace(read=partial(_values, ours, tensor.shape))
        for ours, tensor in whole.tensors.items()
    }
    return replace(whole, tensors=tensors), default


def empty_decoder(name: str | os.PathLike[str], weights: str | None, cache: str) -> Decoder:
    """It reads only a configuration or a header. Its matrices take no memory until `fill`."""
    return Decoder(partial(_read_shapes, name), weights, "f16" if cache == "auto" else cache, None)


def fill(decoder: Decoder) -> None:
    """Each row is the one before it, moved along by one, so the floats take no memory."""
    rng = np.random.default_rng(0)
    for w in tqdm(decoder.weights.matrices(), "Making up weights", delay=2, disable=None):
        layout, (*lengths, k) = LAYOUTS[w.packing["layout"]], w.shape
        how: dict[str, Any]
        if layout.from_floats:
            how, row = {"format": layout.name}, rng.standard_normal(sum(w.shape), np.float32)
            row /= math.sqrt(k)
        else:  # mxfp4, where any of these bytes is a small scale
            how, k = {"source": layout.name}, k // layout.block_length * layout.ggml_bytes
            row = rng.integers(0x74, 0x7A, sum(lengths) + k, np.uint8)
        rows = np.lib.stride_tricks.as_strided(row, (*lengths, k), row.strides * len(w.shape))
        tk.pack_weights(rows, out=w.data, **how)
