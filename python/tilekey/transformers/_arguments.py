"""The arguments of `forward`, checked and turned into arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from tilekey._arrays import Array
from tilekey.models import Decoder
from tilekey.models._architecture import Architecture
from tilekey.transformers._cache import PagedCache

OUTPUTS = ("output_attentions", "output_hidden_states", "output_router_logits")
FOR_THE_LOSS = ("num_items_in_batch", "ignore_index", "shift_labels")
_FOR_GENERATE = ("tokenizer", "assistant_tokenizer")  # which passes them on to every model


def check_options(options: dict[str, Any]) -> None:
    """Take only those that ask for what happens anyway."""
    for name, value in options.items():
        if value is None or name in FOR_THE_LOSS + _FOR_GENERATE:
            continue
        if not (value is False if name in OUTPUTS else name == "is_causal" and value is True):
            shown = f"={value}" if isinstance(value, bool) else ""
            raise ValueError(f"{name}{shown} is not supported by an accelerated model")


def inputs_of(a: Architecture, input_ids: Any, inputs_embeds: Any) -> Array:
    if (input_ids is None) == (inputs_embeds is None):
        raise ValueError("exactly one of input_ids and inputs_embeds is required")
    width = a.width
    if input_ids is None:
        if inputs_embeds.shape[2:] != (width,) or inputs_embeds.numel() == 0:
            raise ValueError(
                f"inputs_embeds has shape {list(inputs_embeds.shape)}, but it must be"
                f" [sequences, tokens, {width}]"
            )
        return inputs_embeds.float().numpy(force=True)
    if (
        input_ids.ndim != 2
        or input_ids.dtype not in (torch.int32, torch.int64)
        or not input_ids.numel()
    ):
        raise ValueError(
            f"input_ids is {input_ids.dtype} {list(input_ids.shape)}, but it must be integers"
            " [sequences, tokens]"
        )
    return input_ids.numpy()


def _as_paged(cache: Any) -> PagedCache:
    """An empty DynamicCache becomes a paged one in place, since its owner expects it to fill."""
    if isinstance(cache, PagedCache):
        return cache
    if cache is None:
        return PagedCache()
    if type(cache) is not DynamicCache or cache.offloading or cache.get_seq_length() > 0:
        raise TypeError(
            f"cache is a {type(cache).__name__} that tilekey did not fill, but it must be a"
            " PagedCache or an empty, plain DynamicCache; leave cache_implementation unset"
        )
    cache.__class__ = PagedCache
    PagedCache.__init__(cache)
    return _as_paged(cache)


def cache_for(decoder: Decoder, given: Any, sequences: int) -> PagedCache:
    cache = _as_paged(given)
    if cache.get_seq_length() == 0:
        cache.start(decoder, sequences)
    elif not decoder.owns(cache.pool):
        raise ValueError("cache was filled by another model")
    elif len(cache.lengths) != sequences:
        raise ValueError(f"cache has {len(cache.lengths)} sequences, but the input has {sequences}")
    return cache


def real_tokens(mask: Any, cache: PagedCache, shape: tuple[int, ...]) -> Array:
    """Return which of the new tokens are not padding."""
    if mask is None:
        return np.ones(shape, bool)
    past = cache.get_seq_length()
    wanted = [shape[0], past + shape[1]]
    if not isinstance(mask, torch.Tensor) or list(mask.shape) != wanted:
        given = f"has shape {list(mask.shape)}" if hasattr(mask, "shape") else "is not a tensor"
        raise ValueError(f"attention_mask {given}, but it must mark padding, with shape {wanted}")
    values = (mask.float() if mask.is_floating_point() else mask).numpy(force=True)
    real = values == 1
    if np.count_nonzero(values) != np.count_nonzero(real):
        raise ValueError("attention_mask must mark padding, with 0 for it and 1 for a token")
    if past > 0 and not np.array_equal(real[:, :past], cache.real):
        raise ValueError("attention_mask must mark the same padding as when the cache was filled")
    return real[:, past:]


def positions_of(position_ids: Any, real: Array, masked: bool) -> Array | None:
    if position_ids is None:
        return None
    positions = position_ids.numpy(force=True)
    if positions.shape not in (real.shape, (1, real.shape[1])):
        raise ValueError(
            f"position_ids has shape {list(positions.shape)}, but it must be {list(real.shape)}"
        )
    if not masked and real.shape[1] > 1 and (np.diff(positions) < 1).any():
        raise ValueError(
            "position_ids start again within a row; pad the sequences, do not pack them"
        )
    return (positions if len(positions) == len(real) else positions.repeat(len(real), 0))[real]


def check_ids(a: Architecture, tokens: Array) -> None:
    if tokens.ndim == 1:
        for token in tokens[(tokens < 0) | (tokens >= a.vocabulary)][:1]:
            raise IndexError(f"input_ids has {token}, but the vocabulary has {a.vocabulary} tokens")


def kept_rows(real: Array, logits_to_keep: Any) -> Array:
    """For each sequence and kept column, the index of its token among the real ones, or -1."""
    if np.ndim(logits_to_keep) == 0 and not isinstance(logits_to_keep, torch.Tensor):
        columns: Any = slice(-operator.index(logits_to_keep), None)
    else:
        columns = np.asarray(logits_to_keep).reshape(-1)
    return np.where(real, real.cumsum().reshape(real.shape) - 1, -1)[:, columns]
