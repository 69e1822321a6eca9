"""Tokens a second, with the contestants timed in turn."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from model import llama

Run = Callable[[int], None]  # this many tokens of each sequence, and back to the start


class Case(NamedTuple):
    name: str
    prefill: bool
    depth: int
    tokens: int
    sequences: int = 1


CASES = [
    Case("prefill 512", True, 0, 512),
    Case("decode at 512", False, 512, 32),
    Case("prefill 512 at 4096", True, 4096, 512),
    Case("decode at 4096", False, 4096, 32),
    Case("decode 8 at 512", False, 512, 16, sequences=8),
]


def _ids(case: Case) -> Any:
    shape = (case.sequences, case.depth + case.tokens)
    return torch.randint(100, 30000, shape, generator=torch.Generator().manual_seed(0))


def in_transformers(model: Any, case: Case) -> Run:
    """For a plain model or an accelerated one. Decoding goes through `generate`."""
    ids = _ids(case)
    cache = model(ids[:, : case.depth], logits_to_keep=1).cache if case.depth else None

    def run(tokens: int) -> None:
        if case.prefill:
            model(ids[:, case.depth : case.depth + tokens], cache=cache, logits_to_keep=1)
        else:
            prompt = ids[:, : case.depth + 1]
            limits = {"max_new_tokens": tokens, "eos_token_id": [], "pad_token_id": 0}
            model.generate(prompt, attention_mask=torch.ones_like(prompt), cache=cache, **limits)
        if cache is not None:
            cache.crop(-tokens)

    return run


def in_llama_cpp(model: llama.Model, setting: llama.Setting, case: Case) -> Run:
    context = llama.Context(model, setting, case.sequences, case.depth + case.tokens)
    ids = _ids(case)[:, case.depth :]
    if case.depth:
        context.fill_with_zeros(case.depth)

    def run(tokens: int) -> None:
        if case.prefill:
            context.forward(ids[:, :tokens])
        else:
            context.generate(ids[:, :1], tokens)
        context.crop(case.depth)

    return run


def _seconds(run: Callable[[], None]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def likely_settings(model: llama.Model, case: Case) -> dict[str, Run]:
    """Those of llama.cpp's settings that are near its best in a short trial."""
    runs = {s.name: in_llama_cpp(model, s, case) for s in llama.SETTINGS}
    for run in runs.values():
        run(1)
    times = {name: _seconds(partial(run, case.tokens // 8)) for name, run in runs.items()}
    return {name: run for name, run in runs.items() if times[name] < 1.4 * min(times.values())}


def rates(runs: dict[str, Run], case: Case, rounds: int) -> dict[str, float]:
    """Return each one's median."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            times[name].append(_seconds(partial(run, case.tokens)))
    return {name: case.sequences * case.tokens / statistics.median(t) for name, t in times.items()}
