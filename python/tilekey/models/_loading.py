"""From a name to a decoder."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

from tilekey.models._checkpoint import Checkpoint
from tilekey.models._decoder import Decoder
from tilekey.models._folder import Folder
from tilekey.models._gguf import from_gguf
from tilekey.models._pretrained import from_folder


def is_one_file(name: str | os.PathLike[str]) -> bool:
    path = Path(name)
    return path.is_file() or (path.suffix.lower() == ".gguf" and not path.is_dir())


def read_checkpoint(
    name: str | os.PathLike[str], gguf_file: str | None = None, **keywords: Any
) -> tuple[Checkpoint, str | None]:
    """Also return the format for its floats, if none is asked for."""
    path = Path(name)
    if gguf_file is None and not is_one_file(path):
        return from_folder(Folder(name, **keywords)), "q8_0"
    folder = Folder(name if gguf_file else path.parent, **keywords)
    if folder.variant or (folder.subfolder and not gguf_file):
        raise TypeError(
            f"{'variant' if folder.variant else 'subfolder'} does not apply to a GGUF file"
        )
    if gguf_file and folder.local:
        return from_gguf(os.path.join(str(folder), gguf_file)), None
    return (from_gguf(gguf_file, folder.path) if gguf_file else from_gguf(str(path))), None


def load_decoder(
    name: str | os.PathLike[str],
    weights: str | None = None,
    cache: str = "auto",
    *,
    gguf_file: str | None = None,
    process_group: Any = None,
    **keywords: Any,
) -> Decoder:
    """Load a hub name, a folder or a .gguf file, packing one tensor at a time.

    `weights` is for matrices that are stored as floats: by default q8_0, or in a GGUF file their
    own dtype. `cache` is auto, int8, e4m3fn, e5m2, f16 or bf16. `gguf_file` names a file in the
    repository or folder. With a `process_group`, each of its ranks keeps a part of every layer.
    Other keywords choose files as in Transformers: `subfolder`, `revision`, `token` and so on.
    """
    read = partial(read_checkpoint, name, gguf_file, **keywords)
    return Decoder(read, weights, cache, process_group)
