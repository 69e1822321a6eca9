"""`generate_batch`: Transformers' scheduler over a decoder.

The scheduler is shown a model of one layer, whose page has the size of one of ours. Our pool then
lies in the memory of its cache, so its sharing and copying of pages work as they are.
"""

from __future__ import annotations

import contextvars
import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from transformers import ContinuousBatchingConfig, PreTrainedConfig
from transformers.generation.continuous_batching import ContinuousBatchingManager

import tilekey as tk
from tilekey.models import Decoder, Layout, Pool
from tilekey.models._decoder import MOST_TOKENS
from tilekey.models._layout import PAGE_GRAIN, SHARED_PAGE
from tilekey.models._pool import map_memory

DEFAULT_CACHE_BYTES = 4 << 30
_SPARE = 1.25  # the scheduler starts no prompt in a cache that is nearly full


class _UnwrittenZeros(TorchFunctionMode):  # type: ignore[misc]
    """The scheduler's cache then takes memory and time only as the job fills it."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.zeros and kwargs and kwargs.get("dtype") is _OneLayer.dtype:
            return torch.frombuffer(map_memory(*args), dtype=_OneLayer.dtype, count=args[0])
        return function(*args, **kwargs or {})


def _take_likeliest(scores: Any, output_ids: Any) -> None:
    """In place of `torch.argmax`, which does not use vectors."""
    output_ids[0, : scores.shape[1]] = tk.sample(scores[0], 0, 0, temperature=0).tokens


class _OneLayer:
    """The model that the scheduler sees."""

    device, dtype = torch.device("cpu"), torch.uint8

    def __init__(self, model: Any, layout: Layout) -> None:
        self.decoder: Decoder = model.packed
        self.layout = layout
        self.config = PreTrainedConfig(
            num_hidden_layers=1,
            vocab_size=self.decoder.vocabulary,
            eos_token_id=model.generation_config.eos_token_id,
        )
        self.config._attn_implementation = "flash_tilekey"  # or it would build dense masks
        self._get_logits_processor = model._get_logits_processor
        self.pool: Pool | None = None
        self.processor: Any = None

    def eval(self) -> _OneLayer:
        return self

    def _supports_logits_to_keep(self) -> bool:
        return True

    def attach(self, processor: Any) -> None:
        (allocator,) = processor.cache.cache_allocators.values()
        allocator.get_read_indices = lambda *_: []  # one for each cached token, in every step
        memory = processor.cache.cache_tensor.numpy()
        pages = len(memory) // self.layout.page_bytes
        self.pool = self.decoder.new_pool(pages, memory, layout=self.layout)
        self.processor, self.blocks = processor, allocator
        runner = processor.model_runner
        if not (runner.do_sample or runner.return_logprobs):
            runner._sample = _take_likeliest

    def _page_table(self) -> Any:
        requests = self.processor.inputs_and_outputs.requests_in_batch
        lists = [self.blocks.block_table[request.state.request_id] for request in requests]
        table = np.zeros((len(lists), max(map(len, lists))), np.int32)
        for row, own in zip(table, lists, strict=True):
            row[: len(own)] = own
        return table

    def __call__(self, input_ids: Any, position_ids: Any, cache: Any, **batch: Any) -> Any:
        if "cu_seq_lens_q" not in batch:  # it asks for the shape of a layer's keys and values
            width = self.layout.page_bytes // (2 * self.layout.page_length)
            half = torch.empty(1, 1, 0, width, dtype=self.dtype)
            return cache.update(half, half, 0, {})
        assert self.pool is not None
        bounds = batch["cu_seq_lens_q"].numpy()
        logits = self.decoder.step(
            self.pool,
            input_ids[0].numpy(),
            np.diff(bounds),
            position_ids[0].numpy()[bounds[1:] - 1] + 1,
            self._page_table(),
            rows=batch["logits_to_keep"].numpy(),
        )
        return SimpleNamespace(logits=torch.from_numpy(logits)[None])


def _sized(decoder: Decoder, given: Any, hints: Any) -> Any:
    """Transformers would take most of the machine's memory, whatever the job."""
    config = copy.deepcopy(given) or ContinuousBatchingConfig(page_size=SHARED_PAGE)
    if config.page_size % PAGE_GRAIN:
        raise ValueError(
            f"page_size is {config.page_size}, but it must be a multiple of {PAGE_GRAIN}"
        )
    compiling = ("varlen_compile_config", "decode_compile_config", "default_compile_level")
    for name in (*compiling, "cpu_offload_space", "use_async_batching", "use_cuda_graph"):
        if getattr(config, name):
            raise ValueError(f"{name} is not supported by an accelerated model")
    # A prefix is shared only once it has been run, so the first step must not take many prompts.
    config.max_batch_tokens = config.max_batch_tokens or MOST_TOKENS
    if config.num_blocks is config.num_sectors is config.max_memory_percent is None:
        blocks = DEFAULT_CACHE_BYTES // decoder.layout(config.page_size).page_bytes
        if hints is not None and hints.max_generated_length:
            longest = hints.max_prompt_length + hints.max_generated_length
            each = int(_SPARE * (longest // config.page_size + 2))
            blocks = max(each, min(blocks, each * hints.num_requests))
        config.num_blocks = blocks
    return config


class Manager(ContinuousBatchingManager):  # type: ignore[misc]
    def __init__(self, model: Any, generation_config: Any, config: Any, hints: Any) -> None:
        if model.packed.ranks.count > 1:
            raise ValueError("continuous batching runs on one rank; vLLM can drive several")
        if model.packed.architecture.recurrent:
            raise ValueError("continuous batching is not supported with recurrent layers")
        generation_config = copy.deepcopy(generation_config or model.generation_config)
        if generation_config.eos_token_id is None:
            generation_config.eos_token_id = -1
        config = _sized(model.packed, config, hints)
        seen = _OneLayer(model, model.packed.layout(config.page_size))
        super().__init__(seen, generation_config, config, hints)
        self._owner, self._options = model, contextvars.copy_context()

    def switch_to_cb_friendly_attn(self, *_: Any) -> None:
        pass

    def _build_cache_and_batch_processor(self, *arguments: Any) -> Any:
        with _UnwrittenZeros():
            processor = super()._build_cache_and_batch_processor(*arguments)
        self.model.attach(processor)
        return processor

    def _run_generation_loop(self, **keywords: Any) -> None:
        """It has a thread of its own, which must keep the caller's `tilekey.options`."""
        self._options.run(super()._run_generation_loop, **keywords)

    def stop(self, *arguments: Any, **keywords: Any) -> None:
        super().stop(*arguments, **keywords)
        if self.model.__dict__.pop("_cached_continuous_batching_manager", None):
            self._owner._cached_continuous_batching_manager = self
