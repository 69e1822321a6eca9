"""One rank: vLLM's calls at start-up, with a decoder behind them."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from vllm.distributed import (
    destroy_distributed_environment,
    get_world_group,
    init_distributed_environment,
)
from vllm.logger import init_logger
from vllm.utils.cpu_resource_utils import get_available_memory
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

import tilekey as tk
from tilekey.models import load_decoder
from tilekey.vllm._cache import Cache, declared_layers
from tilekey.vllm._runner import Runner

DEFAULT_CACHE_BYTES = 4 << 30

logger = init_logger("vllm.tilekey")


class Worker(WorkerBase):  # type: ignore[misc]
    def init_device(self) -> None:
        self.device, self.group = torch.device("cpu"), None
        ranks = self.parallel_config.world_size
        if ranks > 1:
            method = self.distributed_init_method
            init_distributed_environment(ranks, self.rank, method, self.local_rank, "gloo")
            self.group = get_world_group().cpu_group

    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        model = self.model_config
        self.decoder = load_decoder(
            model.model_weights or model.model,
            process_group=self.group,
            revision=model.revision,
            token=model.hf_token,
            cache_dir=self.load_config.download_dir,
            **self.vllm_config.additional_config,
        )
        self.layout = self.decoder.layout(self.cache_config.block_size, by_kind=True)
        logger.info(
            "tilekey runs %d MiB of weights on %d threads, with a cache of %s in pages of %d",
            self.decoder.nbytes >> 20,
            tk.default_threads(),
            self.decoder.cache,
            self.layout.page_length,
        )

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    # ---- The cache ----

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        """vLLM wants one size of page, so it is that of the rank with the most kv heads."""
        sizes = self.decoder.ranks.from_all(np.array([self.layout.page_bytes]))
        self.page_bytes = int(max(sizes)[0])
        self.layers = declared_layers(self.layout, self.page_bytes, self.vllm_config)
        return self.layers

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def determine_available_memory(self) -> int:
        """By default 4 GiB or one longest sequence, within half of the memory that is free."""
        cache = self.cache_config
        if cache.kv_cache_memory_bytes is not None:
            return int(cache.kv_cache_memory_bytes)
        free = get_available_memory() // self.parallel_config.local_world_size
        if cache.gpu_memory_utilization is not None:
            return int(free * cache.gpu_memory_utilization)
        longest = sum(own.max_memory_usage_bytes(self.vllm_config) for own in self.layers.values())
        longest += 2 * self.page_bytes  # vLLM keeps a page for itself
        return int(min(max(DEFAULT_CACHE_BYTES, longest), free // 2))

    def initialize_from_config(self, kv_cache_config: Any) -> None:
        pool = self.decoder.new_pool(kv_cache_config.num_blocks, layout=self.layout)
        cache, model = Cache(pool, kv_cache_config.kv_cache_groups), self.model_config
        self.runner = Runner(self.decoder, cache, model.seed, model.masked_token_ids)

    def compile_or_warm_up_model(self) -> Any:
        return CompilationTimes(0, 0)

    # ---- Steps ----

    def execute_model(self, scheduler_output: Any) -> Any:
        return self.runner.forward(scheduler_output)

    def sample_tokens(self, grammar_output: Any) -> Any:
        return self.runner.sample(grammar_output)

    def shutdown(self) -> None:
        if getattr(self, "group", None) is not None:
            destroy_distributed_environment()

    # ---- What there is none of ----

    def update_max_model_len(self, length: int) -> None:
        pass

    def reset_encoder_cache(self) -> None:
        pass

    def list_loras(self) -> set[int]:
        return set()
