"""Time a job of chats through `generate`, `generate_batch` and vLLM, and a server under load."""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import GenerationConfig

from batches.server import ENVIRONMENT, serving
from tilekey._study import machine
from tilekey.transformers import load

SHARED, BATCH, CLIENTS = 315, 16, 8
PARTS = ("generate", "generate_batch", "vllm", "server")


class Chat(NamedTuple):
    prompt: list[int]
    output: int


def chats(count: int, seed: int = 0) -> list[Chat]:
    """Each has the same 315 tokens, then 12 to 524 of its own, and asks for 4 to 200."""
    rng = np.random.default_rng(seed)
    shared = rng.integers(100, 30_000, SHARED).tolist()
    return [
        Chat(
            shared + rng.integers(100, 30_000, rng.integers(12, 525)).tolist(),
            int(rng.integers(4, 201)),
        )
        for _ in range(count)
    ]


def report(name: str, tokens: int, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{name:40} {tokens / (time.perf_counter() - start):7.0f} tokens a second", flush=True)


def generate(model: Any, job: list[Chat]) -> None:
    for first in range(0, len(job), BATCH):
        now = job[first : first + BATCH]
        prompts = [torch.tensor(chat.prompt) for chat in now]
        ids = torch.nn.utils.rnn.pad_sequence(prompts, batch_first=True, padding_side="left")
        most = max(chat.output for chat in now)
        model.generate(
            ids, attention_mask=ids > 0, max_new_tokens=most, eos_token_id=None, do_sample=False
        )


def generate_batch(model: Any, job: list[Chat]) -> None:
    with model.continuous_batching_context_manager(GenerationConfig(do_sample=False)) as manager:
        for chat in job:
            manager.add_request(chat.prompt, max_new_tokens=chat.output, eos_token_id=-1)
        made = sum(len(manager.get_result().generated_tokens) for _ in job)
    assert made == sum(chat.output for chat in job)


def vllm(name: str, choices: dict[str, str], job: list[Chat]) -> None:
    from vllm import LLM, SamplingParams

    llm = LLM(name, additional_config=choices)

    def run(job: list[Chat], **sampling: float) -> None:
        settings = [
            SamplingParams(max_tokens=chat.output, ignore_eos=True, **sampling) for chat in job
        ]
        llm.generate([{"prompt_token_ids": chat.prompt} for chat in job], settings, use_tqdm=False)

    report("vLLM", sum(chat.output for chat in job), lambda: run(job, temperature=0))
    short = [Chat([100 + number], 64) for number in range(32)]
    report("32 sequences, greedy", 32 * 64, lambda: run(short, temperature=0))
    report(
        "the same, temperature 0.7, top-p 0.9",
        32 * 64,
        lambda: run(short, temperature=0.7, top_p=0.9),
    )


def server(name: str, choices: dict[str, str]) -> None:
    with serving(name, "--additional-config", json.dumps(choices)) as client:

        def ask(number: int) -> None:
            prompt, settings = list(range(100 + number, 132 + number)), {"ignore_eos": True}
            client.completions.create(
                model=name, prompt=prompt, max_tokens=128, temperature=0, extra_body=settings
            )

        ask(0)
        report("HTTP, one request at a time", 4 * 128, lambda: list(map(ask, range(4))))
        with ThreadPoolExecutor(CLIENTS) as pool:
            report(f"HTTP, {CLIENTS} clients", 16 * 128, lambda: list(pool.map(ask, range(4, 20))))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev vllm bench", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", default="q4_0")
    parser.add_argument("--cache", default="int8")
    parser.add_argument("--chats", type=int, default=200)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    os.environ.update(ENVIRONMENT | {"VLLM_LOGGING_LEVEL": "ERROR"})
    print(machine())

    job, choices = chats(options.chats), {"weights": options.weights, "cache": options.cache}
    tokens = sum(chat.output for chat in job)
    if "generate" in options.only:
        model = load(options.model, options.weights, options.cache)
        report(f"generate, in batches of {BATCH}", tokens, lambda: generate(model, job))
    if "generate_batch" in options.only:
        model = load(options.model, options.weights, options.cache)
        generate_batch(model, [Chat([100], 1)])  # its first use imports much of PyTorch
        report("generate_batch", tokens, lambda: generate_batch(model, job))
    if "vllm" in options.only:
        vllm(options.model, choices, job)
    if "server" in options.only:
        server(options.model, choices)


if __name__ == "__main__":
    main()
