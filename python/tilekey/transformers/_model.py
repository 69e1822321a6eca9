"""The face that Transformers sees: `forward`, and the checks on what it is given."""

from __future__ import annotations

import functools
import uuid
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache
from transformers.modeling_outputs import CausalLMOutputWithPast

from tilekey._arrays import Array
from tilekey.transformers._cache import PagedCache, page_dtype
from tilekey.transformers._decoder import decode, embed
from tilekey.transformers._packing import PackedModel

_OUTPUTS = ("output_attentions", "output_hidden_states", "output_router_logits")
_FOR_THE_LOSS = ("num_items_in_batch", "ignore_index", "shift_labels")


def _paged(cache: Any) -> PagedCache:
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
    return _paged(cache)


def _real_tokens(mask: Any, cache: PagedCache, shape: tuple[int, ...]) -> Array:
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


def _positions(position_ids: Any, real: Array, masked: bool) -> Array | None:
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


class _Embedding(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: PackedModel) -> None:
        super().__init__()
        self.packed = model
        self.num_embeddings, self.embedding_dim = model.embedding.shape

    def forward(self, ids: Any) -> Any:
        return embed(self.packed, ids)


class Accelerated:
    """What an accelerated model has in place of its class's layers."""

    config: Any
    loss_function: Any
    packed: PackedModel
    identity: uuid.UUID  # by which a cache knows its model

    device = torch.device("cpu")
    dtype = torch.float32

    def _check_options(self, options: dict[str, Any]) -> None:
        defaults = {name: getattr(self.config, name, None) for name in _OUTPUTS}
        for name, value in (defaults | options).items():
            if value is not None and value is not False and name not in _FOR_THE_LOSS:
                raise ValueError(f"{name} is not supported by an accelerated model")

    def _inputs(self, input_ids: Any, inputs_embeds: Any) -> Array:
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("exactly one of input_ids and inputs_embeds is required")
        width = self.packed.architecture.width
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

    def _check_cache(self, cache: PagedCache, sequences: int) -> None:
        if cache.get_seq_length() == 0:
            a, ranks = self.packed.architecture, self.packed.ranks
            own = ranks.shares(a.kv_heads)[ranks.own]
            page = page_dtype(self.packed.cache, len(a.windows), own.stop - own.start, a.channels)
            cache.start(self.identity, page, sequences)
        elif cache.owner != self.identity:
            raise ValueError("cache was filled by another model")
        elif len(cache.lengths) != sequences:
            raise ValueError(
                f"cache has {len(cache.lengths)} sequences, but the input has {sequences}"
            )

    def forward(
        self,
        input_ids: Any = None,
        attention_mask: Any = None,
        position_ids: Any = None,
        cache: Any = None,
        inputs_embeds: Any = None,
        labels: Any = None,
        use_cache: bool | None = None,
        logits_to_keep: Any = 0,
        *,
        past_key_values: Any = None,
        token_type_ids: Any = None,
        return_dict: bool | None = None,
        **options: Any,
    ) -> Any:
        """As in Transformers, which ignores `token_type_ids` too. Padding's logits are zeros."""
        self._check_options(options)
        inputs = self._inputs(input_ids, inputs_embeds)
        cache = past_key_values if cache is None else cache
        returns_cache = cache is not None or (
            self.config.use_cache if use_cache is None else use_cache
        )
        cache = _paged(cache)
        self._check_cache(cache, len(inputs))
        real = _real_tokens(attention_mask, cache, inputs.shape[:2])
        positions = _positions(position_ids, real, attention_mask is not None)
        tokens, vocabulary = inputs[real], self.packed.architecture.vocabulary
        self.packed.ranks.check_alike(tokens, real)
        if tokens.ndim == 1:
            for token in tokens[(tokens < 0) | (tokens >= vocabulary)][:1]:
                raise IndexError(
                    f"input_ids has {token}, but the vocabulary has {vocabulary} tokens"
                )

        last = isinstance(logits_to_keep, int)
        columns = slice(-logits_to_keep, None) if last else logits_to_keep.numpy().reshape(-1)
        kept = np.zeros_like(real)
        kept[:, columns] = real[:, columns]
        rows = decode(self.packed, cache, tokens, real, positions, kept[real])
        wanted = kept[:, columns]
        if last and len(rows) == wanted.size:
            logits = rows.reshape(*wanted.shape, vocabulary)
        else:
            logits = np.zeros((*wanted.shape, vocabulary), np.float32)
            logits[wanted] = rows[(kept.cumsum().reshape(kept.shape) - 1)[:, columns][wanted]]

        logits, loss = torch.from_numpy(logits), None
        if labels is not None:
            loss = self.loss_function(logits, labels, vocabulary, **options)
        output = CausalLMOutputWithPast(loss, logits, cache if returns_cache else None)
        as_dict = self.config.return_dict if return_dict is None else return_dict
        return output if as_dict else output.to_tuple()

    def get_input_embeddings(self) -> Any:
        return _Embedding(self.packed)

    def get_memory_footprint(self, return_buffers: bool = True) -> int:
        """The bytes of this rank's packed weights."""
        return self.packed.nbytes

    def save_pretrained(self, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError("an accelerated model has no float weights to save")


@functools.cache
def _accelerated(kind: type) -> type:
    """It keeps its name, by which pipelines know it."""
    return type(kind.__name__, (Accelerated, kind), {"__module__": kind.__module__})


def convert(model: Any, packed: PackedModel) -> Any:
    del model.model, model.lm_head
    model.__class__ = _accelerated(model.__class__)
    model.packed, model.identity = packed, uuid.uuid4()
    return model.eval()
