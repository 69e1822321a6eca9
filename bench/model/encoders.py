"""Embed passages, and print speed and accuracy beside ONNX Runtime, OpenVINO and PyTorch."""

import argparse
import pydoc_data.topics
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer
from transformers.utils import logging

import tilekey as tk
from model import encoder_peers
from tilekey._study import machine
from tilekey.models import load_encoder
from tilekey.transformers import accelerate

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BASE_MODELS = [
    MINILM,
    "intfloat/e5-small-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
FOLDER = Path(__file__).parents[2] / "build" / "models"
BATCH_SIZES = (1, 4, 8, 16, 32)

Encode = Callable[[list[str]], Any]


def passages(count: int, skip: int = 0) -> list[str]:
    """The prose of Python's reference manual, in pieces of 80 tokens on average."""
    words = re.findall(r"(?<!\S)[A-Za-z]+[,.]?(?!\S)", " ".join(pydoc_data.topics.topics.values()))
    lengths = np.random.default_rng(0).integers(40, 95, skip + count)
    return [" ".join(words[70 * i : 70 * i + lengths[i]]) for i in range(skip, skip + count)]


def cosines(a: Any, b: Any) -> Any:
    return (a * b).sum(1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))


def seconds(encode: Encode, texts: list[str]) -> float:
    time.sleep(0.05)  # for the last contestant's threads to stop spinning
    start = time.perf_counter()
    encode(texts)
    return time.perf_counter() - start


def at_best_batch_size(encode: Callable[..., Any], texts: list[str]) -> tuple[int, Encode]:
    runs: dict[int, Encode] = {n: partial(encode, batch_size=n) for n in BATCH_SIZES}
    encode(texts[:4], batch_size=4)
    best = min(runs, key=lambda n: seconds(runs[n], texts[:32]))
    return best, runs[best]


def compare(count: int, rounds: int) -> None:
    texts, plain, threads = passages(count), SentenceTransformer(MINILM), tk.default_threads()
    batched = {
        "tilekey through `accelerate`": accelerate(SentenceTransformer(MINILM)).encode,
        **encoder_peers.peers(plain, passages(64, skip=count), threads, FOLDER),
        "sentence-transformers f32": plain.encode,
    }
    runs: dict[str, Encode] = {
        f"tilekey {weights}": load_encoder(MINILM, weights).encode for weights in ("q8_0", "int8")
    }
    for name, encode in batched.items():
        size, run = at_best_batch_size(encode, texts)
        runs[f"{name}, batches of {size}"] = run
    vectors = {name: run(texts) for name, run in runs.items()}
    times = [{name: seconds(run, texts) for name, run in runs.items()} for _ in range(rounds)]
    print(f"{MINILM} on {machine()}\n")
    print("| | texts/s | q8_0 over it | mean cosine to f32 | least |\n|---|---|---|---|---|")
    for name in runs:
        rate = count / statistics.median(t[name] for t in times)
        ratio = statistics.median(t[name] / t["tilekey q8_0"] for t in times)
        near = cosines(vectors[name], list(vectors.values())[-1])
        print(f"| {name} | {rate:.0f} | {ratio:.2f} | {near.mean():.5f} | {near.min():.5f} |")


def accuracy(names: list[str], count: int) -> None:
    """Centring takes away the direction that all vectors share, which would hide any error."""
    print("| model | weights | mean cosine | least | centred: mean | least |\n" + "|---" * 6 + "|")
    texts = passages(count)
    for name in names:
        exact = SentenceTransformer(name).encode(texts, batch_size=4)
        for weights in ("q8_0", "int8"):
            ours, mean = load_encoder(name, weights).encode(texts), exact.mean(0)
            both = cosines(ours, exact), cosines(ours - mean, exact - mean)
            cells = " | ".join(f"{near.mean():.5f} | {near.min():.5f}" for near in both)
            print(f"| {name} | {weights} | {cells} |", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="./dev model encoders", description=__doc__)
    parser.add_argument(
        "--accuracy", nargs="*", metavar="MODEL", help="only that, for these models or five others"
    )
    parser.add_argument("--texts", type=int, choices=range(2, 400), default=128, metavar="N")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N")
    options = parser.parse_args(arguments)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if options.accuracy is None:
        compare(options.texts, options.rounds)
    else:
        accuracy(options.accuracy or BASE_MODELS, options.texts)


if __name__ == "__main__":
    main()
