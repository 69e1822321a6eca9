"""Tokens a second, with the contestants timed in turn."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from model import llama
from model.host import Host
from model.server import Server, serving
from tilekey.models import load_decoder

Timer = Callable[[int], float]  # the seconds for this many tokens of each sequence


class Case(NamedTuple):
    name: str
    prefill: bool
    depth: int
    tokens: int
    sequences: int = 1
    setting: llama.Setting = llama.Setting()  # for the default and for tilekey


_UNIFIED, _Q8_0 = llama.Setting(unified=True), llama.Setting(cache=llama.Q8_0)
CASES = [
    Case("prefill 512", True, 0, 512),
    Case("decode at 512", False, 512, 32),
    Case("prefill 512 at 4096", True, 4096, 512),
    Case("the same, q8_0 cache", True, 4096, 512, setting=_Q8_0),
    Case("decode at 4096", False, 4096, 32),
    Case("decode at 4096, q8_0 cache", False, 4096, 32, setting=_Q8_0),
    Case("8 sequences at 256", False, 256, 16, 8),
    Case("8, unified cache", False, 256, 16, 8, _UNIFIED),
    Case("16 sequences at 256", False, 256, 16, 16),
    Case("16, unified cache", False, 256, 16, 16, _UNIFIED),
]


def _ids(*shape: int) -> Any:
    return np.random.default_rng(0).integers(100, 30000, shape)


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


# ---- These run in a host's process ----

_model = functools.lru_cache(2)(llama.Model)


@functools.lru_cache(len(llama.SETTINGS) + 1)
def _context(path: Path, setting: llama.Setting, case: Case) -> llama.Context:
    model = _model(path, setting.repack)
    context = llama.Context(model, setting, case.sequences, case.depth + case.tokens)
    if case.depth:
        context.fill_with_zeros(case.depth)
    return context


def _time_llama_cpp(path: Path, setting: llama.Setting, case: Case, tokens: int) -> float:
    context, ids = _context(path, setting, case), _ids(case.sequences, tokens)
    run = (
        partial(context.forward, ids)
        if case.prefill
        else partial(context.generate, ids[:, :1], tokens)
    )
    seconds = _seconds(run)
    context.rewind()
    return seconds


# ---- Contestants ----


def in_llama_cpp(host: Host, path: Path, setting: llama.Setting, case: Case) -> Timer:
    timer = partial(host, _time_llama_cpp, path, setting, case)
    timer(1)
    return timer


def likely_settings(stock: Host, path: Path, case: Case) -> dict[llama.Setting, Timer]:
    """The case's own setting, and the others that are near the best in a short trial."""
    settings = [s._replace(unified=case.setting.unified) for s in llama.SETTINGS]
    timers = {s: in_llama_cpp(stock, path, s, case) for s in settings}
    times = {s: min(timer(case.tokens // 4) for _ in range(2)) for s, timer in timers.items()}
    near = 1.2 * min(times.values())
    return {s: timer for s, timer in timers.items() if s == case.setting or times[s] < near}


_decoder = functools.lru_cache(1)(partial(load_decoder, cache="int8"))


def in_python(path: Path, case: Case) -> Timer:
    """tilekey's own decoder, through `step`, with an int8 cache."""
    decoder, n = _decoder(path), case.sequences
    pages = -(-(case.depth + case.tokens) // decoder.page_length)
    pool, table = decoder.new_pool(n * pages, slots=n), np.arange(n * pages).reshape(n, pages)

    def step(ids: Any, length: int) -> Any:
        lengths = [ids.shape[1]] * n, [length] * n
        return decoder.step(pool, ids.ravel(), *lengths, table, state_slots=range(n))

    def decode(tokens: int) -> None:
        ids = _ids(n, 1)
        for i in range(tokens):
            ids = step(ids, case.depth + i + 1).argmax(-1)[:, None]

    for length in range(256, case.depth + 1, 256):
        step(_ids(n, 256), length)
    states = np.empty(0) if pool.states is None else pool.states.pages
    at_depth = states.copy()

    def timer(tokens: int) -> float:
        states[...] = at_depth
        prefill = partial(step, _ids(n, tokens), case.depth + tokens)
        return _seconds(prefill if case.prefill else partial(decode, tokens))

    return timer


def rates(timers: dict[Any, Timer], tokens: int, sequences: int, rounds: int) -> dict[Any, float]:
    """Return each one's median."""
    times = [[timer(tokens) for timer in timers.values()] for _ in range(rounds)]
    medians = map(statistics.median, zip(*times, strict=True))
    return {name: sequences * tokens / t for name, t in zip(timers, medians, strict=True)}


def server_rates(commands: dict[Any, Sequence[object]], rounds: int) -> dict[Any, float]:
    """Eight requests of 300 + 64 tokens from four clients, in generated tokens a second."""
    rng = np.random.default_rng(0)

    def serve(server: Server, tokens: int) -> float:
        prompts = rng.integers(100, 30000, (8, 300)).tolist()
        requests = [{"prompt": p, "n_predict": tokens, "ignore_eos": True} for p in prompts]
        with ThreadPoolExecutor(4) as clients:
            return _seconds(lambda: list(clients.map(server.complete, requests)))

    with ExitStack() as stack:
        servers = {name: stack.enter_context(serving(c)) for name, c in commands.items()}
        return rates({name: partial(serve, s) for name, s in servers.items()}, 64, 8, rounds)
