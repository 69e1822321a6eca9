"""Transformers' models, run on tilekey. docs/models.md has the details."""

from __future__ import annotations

from functools import partial
from os import PathLike
from typing import Any

from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

from tilekey.models import Decoder, load_decoder
from tilekey.transformers._cache import PagedCache
from tilekey.transformers._encoders import accelerate_encoder, is_encoder
from tilekey.transformers._model import Accelerated, convert, model_around
from tilekey.transformers._parameters import from_parameters

__all__ = ["PagedCache", "accelerate", "load"]


def accelerate(
    model: Any, weights: str = "q8_0", cache: str = "auto", *, process_group: Any = None
) -> Any:
    """Make a loaded model run on tilekey, in place, and return it. Its float weights are released.

    `weights` is q8_0, q6_K, q5_0, q4_K, q4_0, int8, f32, f16 or bf16. `cache` is auto, int8,
    e4m3fn, e5m2, f16 or bf16. With a `process_group`, each rank keeps a part of every layer.
    """
    if is_encoder(model):
        return accelerate_encoder(model, weights, cache, process_group)
    if isinstance(model, Accelerated):
        raise ValueError("the model is accelerated already, and its float weights are gone")
    return convert(model, Decoder(partial(from_parameters, model), weights, cache, process_group))


def load(
    name: str | PathLike[str],
    weights: str | None = None,
    cache: str = "auto",
    *,
    gguf_file: str | None = None,
    process_group: Any = None,
    **keywords: Any,
) -> Any:
    """Load a hub name, a folder or a .gguf file, a tensor at a time, as `accelerate` would make it.

    The arguments are those of `tilekey.models.load_decoder`.
    """
    decoder = load_decoder(
        name, weights, cache, gguf_file=gguf_file, process_group=process_group, **keywords
    )
    return model_around(MODEL_FOR_CAUSAL_LM_MAPPING[type(decoder.config)], decoder)
