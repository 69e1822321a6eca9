"""A contestant's resident memory, above the imports, in a process of its own."""

import gc
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import LlamaForCausalLM
from transformers.utils import logging

from model import llama
from tilekey.transformers import load

PROMPT, NEW_TOKENS = 512, 16


class Memory(NamedTuple):
    """In MiB. `needed` is the packed weights and the cache in use, where those are known."""

    loading: float
    generating: float
    needed: float = 0


def _peak_since_last_asked() -> float:
    peak = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    return int(peak) / 1024


def _measure(contestant: str, source: Any) -> Memory:
    logging.disable_progress_bar()
    ids, needed = torch.arange(PROMPT)[None], 0
    _peak_since_last_asked()
    imports = _peak_since_last_asked()
    if contestant == "llama.cpp":
        context = llama.Context(llama.Model(source), llama.SETTINGS[0], 1, PROMPT + NEW_TOKENS)
        loading = _peak_since_last_asked()
        context.generate(ids, NEW_TOKENS)
    else:
        ours = contestant == "tilekey"
        model = load(source) if ours else LlamaForCausalLM.from_pretrained(source, dtype="float32")
        loading = _peak_since_last_asked()
        limits = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "pad_token_id": 0}
        output = model.generate(
            ids, attention_mask=ids >= 0, return_dict_in_generate=True, **limits
        )
        needed = model.get_memory_footprint() + output.cache.nbytes if ours else 0
    return Memory(loading - imports, _peak_since_last_asked() - imports, needed / 2**20)


def measure(contestant: str, source: Any) -> Memory:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, contestant, source).result()
