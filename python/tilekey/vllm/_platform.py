"""What vLLM is told about the machine, and which of its settings and requests are taken."""

from __future__ import annotations

import os
from importlib.metadata import version
from operator import attrgetter
from typing import Any

import psutil
import torch
from vllm.exceptions import VLLMValidationError
from vllm.platforms.interface import Platform, PlatformEnum

from tilekey import _core
from tilekey.models._layout import PAGE_GRAIN, SHARED_PAGE

RELEASE = "0.36"  # the interface of a platform changes from one to the next
MOST_LOGPROBS = 1024  # sample's limit
OPTIONS = ("weights", "cache")

# Settings of the engine that would be ignored, and the values of theirs that ask for nothing.
_ENGINE: dict[str, tuple[Any, ...]] = {
    "cache_config.cache_dtype": ("auto",),
    "cache_config.kv_offloading_size": (None,),
    "cache_config.use_replayssm": (False,),
    "diffusion_config": (None,),
    "ec_transfer_config": (None,),
    "kv_transfer_config": (None,),
    "load_config.load_format": ("auto", "hf", "safetensors"),
    "lora_config": (None,),
    "model_config.disable_sliding_window": (False,),
    "model_config.enable_prompt_embeds": (False,),
    "model_config.enable_trace_replay": (False,),
    "model_config.hf_config_path": (None,),
    "model_config.hf_overrides": (None, {}),
    "model_config.logits_processors": (None, []),
    "model_config.logprobs_mode": ("raw_logprobs",),
    "model_config.return_sampling_mask": (False,),
    "model_config.runner_type": ("generate",),
    "parallel_config.data_parallel_size": (1,),
    "parallel_config.decode_context_parallel_size": (1,),
    "parallel_config.enable_expert_parallel": (False,),
    "parallel_config.pipeline_parallel_size": (1,),
    "parallel_config.prefill_context_parallel_size": (1,),
    "profiler_config.profiler": (None,),
    "scheduler_config.disable_hybrid_kv_cache_manager": (None, False),
    "speculative_config": (None,),
    "watermark_config": (None,),
    "weight_transfer_config": (None,),
}
# The same for a request.
_REQUEST = (
    "logprob_token_ids",
    "prompt_logprob_start",
    "prompt_logprob_token_ids",
    "thinking_token_budget",
    "trace_decode_token_ids",
)

if not version("vllm").startswith(f"{RELEASE}."):
    raise ImportError(f"tilekey's plug-in needs vLLM {RELEASE}, but this is {version('vllm')}")


def refuse_others(config: Any, settings: dict[str, tuple[Any, ...]]) -> None:
    for name, allowed in settings.items():
        if (value := attrgetter(name)(config)) not in allowed:
            shown = f" = {value!r}" if isinstance(value, (str, int)) else ""
            raise ValueError(f"tilekey does not support {name}{shown}; see docs/vllm.md")


def _check_engine(config: Any) -> None:
    refuse_others(config, _ENGINE)
    for name in config.additional_config.keys() - OPTIONS:
        raise ValueError(f"additional_config has {name!r}, but tilekey takes only: weights, cache")
    model, cache = config.model_config, config.cache_config
    if model.quantization and not getattr(model.hf_config, "quantization_config", None):
        raise ValueError('tilekey takes no quantization, but additional_config {"weights": ...}')
    if cache.block_size % PAGE_GRAIN:
        raise ValueError(
            f"block_size is {cache.block_size}, but tilekey needs a multiple of {PAGE_GRAIN}"
        )


class TilekeyPlatform(Platform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"
    dispatch_key, dist_backend = "CPU", "gloo"

    vocabulary = 0  # of the model, once this process has seen its configuration

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return _core.cpu

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return int(psutil.virtual_memory().total)

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def support_hybrid_kv_cache(cls) -> bool:
        return True

    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def set_device(cls, device: Any) -> None:
        pass

    @classmethod
    def manual_seed_all(cls, seed: int) -> None:
        torch.manual_seed(seed)

    @classmethod
    def update_block_size_for_backend(cls, vllm_config: Any) -> None:
        pass

    @classmethod
    def pre_register_and_update(cls, parser: Any = None) -> None:
        from tilekey.vllm._files import adapt_engine_arguments

        os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"  # a forked child has one thread
        adapt_engine_arguments()

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        if vllm_config.model_config is None:
            return
        _check_engine(vllm_config)
        cls.vocabulary = vllm_config.model_config.get_vocab_size()
        if not vllm_config.cache_config.user_specified_block_size:
            vllm_config.cache_config.block_size = SHARED_PAGE
        vllm_config.scheduler_config.async_scheduling = False  # a step keeps every core busy
        vllm_config.parallel_config.worker_cls = "tilekey.vllm._worker.Worker"

    @classmethod
    def validate_request(cls, processed_inputs: Any, params: Any) -> None:
        """An error here fails one request. In the worker it would end the engine."""
        for name in _REQUEST:
            if getattr(params, name, None) is not None:
                raise VLLMValidationError(f"tilekey does not support {name}", parameter=name)
        for name in ("logprobs", "prompt_logprobs"):
            if not 0 <= (getattr(params, name, None) or 0) <= MOST_LOGPROBS:
                raise VLLMValidationError(f"{name} must be at most {MOST_LOGPROBS}", parameter=name)
        if processed_inputs["type"] != "token":
            raise VLLMValidationError("tilekey takes only prompts of text or of tokens")
        for token in processed_inputs["prompt_token_ids"]:
            if cls.vocabulary and not 0 <= token < cls.vocabulary:
                raise VLLMValidationError(f"token {token} is not in the model's vocabulary")
