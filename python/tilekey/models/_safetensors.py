"""The tensors of a folder, from the files that Transformers would choose."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from tilekey._arrays import Array
from tilekey.models._folder import Folder
from tilekey.models._settings import Settings, read_settings
from tilekey.models._tensor import Tensor, float_dtype


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, "np") as opened:
            yield opened
    except SafetensorError as error:
        raise ValueError(f"{file} is truncated or damaged: {error}") from None


def _read(file: Path, name: str, kind: str) -> Array:
    if kind == "bf16":
        float_dtype(kind)  # after which NumPy knows it by name
    with _opened(file) as opened:  # for each tensor, or the pages read would stay mapped
        values = opened.get_tensor(name)
    return np.require(values, np.float32 if values.dtype == np.float64 else None, "A")


def file_tensors(file: Path) -> dict[str, Tensor]:
    """Read one file's header. Kinds are its dtypes in lower case, but that f64 is read as f32."""
    tensors = {}
    with _opened(file) as opened:
        for name in opened.keys():  # noqa: SIM118 (it cannot be iterated)
            part = opened.get_slice(name)
            kind = part.get_dtype().lower().replace("f64", "f32")
            tensors[name] = Tensor(
                name, tuple(part.get_shape()), kind, partial(_read, file, name, kind)
            )
    return tensors


def _weights_file(folder: Folder, config: Settings | None) -> Path:
    chosen = config and config.get("transformers_weights", None)
    if config and chosen:
        if not str(chosen).endswith((".safetensors", ".safetensors.index.json")):
            raise config.wrong("transformers_weights", "a safetensors file or its index")
        return folder.path(chosen)
    variant = f".{folder.variant}" if folder.variant else ""
    single = f"model{variant}.safetensors"
    path = folder.find(single) or folder.find(f"model.safetensors.index{variant}.json")
    if path is not None:
        return path
    for pickled in (f"pytorch_model{variant}.bin", f"pytorch_model.bin.index{variant}.json"):
        if folder.has(pickled):
            raise FileNotFoundError(
                f"{folder} has {pickled} but no {single}; load it with Transformers, and pass the"
                " model to tilekey.transformers.accelerate"
            )
    return folder.path(single)


def folder_tensors(folder: Folder, config: Settings | None = None) -> dict[str, Tensor]:
    """`config` is the folder's config.json, which may name the weights' file."""
    path = _weights_file(folder, config)
    if path.suffix != ".json":
        return file_tensors(path)
    shards = read_settings(path).section("weight_map")
    for name, shard in shards.values.items():
        if not isinstance(shard, str):
            raise shards.wrong(name, "a file's name")
    tensors: dict[str, Tensor] = {}
    for shard in sorted(set(shards.values.values())):
        for name, tensor in file_tensors(folder.path(shard)).items():
            if name not in tensors or shards.values.get(name) == shard:
                tensors[name] = tensor
    return tensors
