"""Print the size, speed and quality of each format of a model's weights, and of its cache."""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

from tilekey._arrays import Array
from tilekey._study import machine
from tilekey.models import Decoder, load_decoder

LENGTH, PIECES, STEPS = 512, 4, 30
WEIGHTS = ("f16", "q8_0", "int8", "q6_K", "q5_0", "q4_K", "q4_0")
CACHES = ("f16", "bf16", "int8", "e4m3fn", "e5m2")
TABLE = [range(LENGTH // Decoder.page_length + 1)]


def log_probabilities(decoder: Decoder, texts: Array) -> Array:
    pool = decoder.new_pool(len(TABLE[0]))
    x = np.stack([decoder.step(pool, t, [LENGTH], [LENGTH], TABLE, rows="all") for t in texts])
    x -= x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def speed(decoder: Decoder, tokens: Array, length: int, repeats: int) -> float:
    pool, seconds = decoder.new_pool(len(TABLE[0])), []
    pool.pages.view(np.uint8).fill(0)
    for _ in range(repeats):
        start = time.perf_counter()
        decoder.step(pool, tokens, [len(tokens)], [length], TABLE)
        seconds.append(time.perf_counter() - start)
    return len(tokens) / statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default=Path(__file__).parent.parent / "LICENSE")
    parser.add_argument("--only", choices=["quality", "speed"])
    options = parser.parse_args()
    print(machine())
    texts = exact = np.arange(LENGTH)[None]
    if options.only != "speed":
        floats = load_decoder(options.model, "f32")
        tokens = floats.tokenizer(options.text.read_text("utf-8")).input_ids
        texts = np.reshape(tokens[: min(PIECES, len(tokens) // LENGTH) * LENGTH], (-1, LENGTH))
        exact = log_probabilities(floats, texts)
    for weights, cache in [(w, "auto") for w in WEIGHTS] + [("f16", c) for c in CACHES]:
        if options.only == "speed" and cache != "auto":
            break
        decoder = load_decoder(options.model, weights, cache)
        line = f"weights {weights:5} cache {decoder.cache:7} {decoder.nbytes / 1e6:6.1f} MB"
        if options.only != "speed":
            ours = log_probabilities(decoder, texts)
            loss = -np.take_along_axis(ours[:, :-1], texts[:, 1:, None], -1).mean()
            divergence = (np.exp(exact) * (exact - ours)).sum(axis=-1).mean()
            line += f"  KL {divergence:.5f}  perplexity {np.exp(loss):.2f}"
        if options.only != "quality":
            line += f"  prefill {speed(decoder, texts[0], LENGTH, 3):5.0f}"
            line += (
                f"  decode {speed(decoder, texts[0, :1], LENGTH + 1, STEPS):4.0f} tokens a second"
            )
        print(line, flush=True)


if __name__ == "__main__":
    main()
