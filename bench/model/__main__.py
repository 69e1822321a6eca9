"""Generate some text, and print speed, memory and perplexity beside Transformers and llama.cpp.

tilekey and llama.cpp run the same GGUF file, which is made once and kept in build/models.
"""

import argparse
import json
import math
import pydoc_data.topics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
from transformers.utils import logging

import tilekey as tk
from model import gguf_files, llama, memory, picture, speed
from tilekey import _core
from tilekey.transformers import load

MODELS = {
    "135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "1B": None,  # Llama 3.2 1B's shape, with random weights
}
FOLDER = Path(__file__).parents[2] / "build" / "models"
WINDOWS, WINDOW = 4, 512


def random_1b() -> Any:
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    config = LlamaConfig(
        vocab_size=128256, tie_word_embeddings=True, max_position_embeddings=8192, **sizes, **heads
    )
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float16)
    model.to_empty(device="cpu").tie_weights()
    for parameter in model.parameters():
        parameter.copy_(0.02 * torch.randn(parameter.shape) + (parameter.ndim == 1))
    return model


def gguf_file(size: str, kind: str) -> Path:
    path, floats, name = FOLDER / f"{size}-{kind}.gguf", FOLDER / f"{size}-F16.gguf", MODELS[size]
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        model = AutoModelForCausalLM.from_pretrained(name) if name else random_1b()
        tokenizer = AutoTokenizer.from_pretrained(name) if name else None
        gguf_files.write(model, floats, lambda _: "F16", tokenizer)
        llama.quantise(floats, path.with_suffix(".part"), kind).rename(path)
        floats.unlink()
    return path


def show_text(model: Any, tokenizer: Any, question: str) -> None:
    chat = [{"role": "user", "content": question}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    answer = model.generate(**inputs, max_new_tokens=60)[0, inputs.input_ids.shape[1] :]
    print(f"> {question}\n{tokenizer.decode(answer, skip_special_tokens=True)}\n")


def perplexity(logits_of: Callable[[Any], Any], windows: Any) -> float:
    losses = [
        torch.nn.functional.cross_entropy(torch.as_tensor(logits_of(ids[None]))[0, :-1], ids[1:])
        for ids in windows
    ]
    return math.exp(sum(losses) / len(losses))


def perplexities(name: str, ours: Any, theirs: llama.Model, plain: Any) -> dict[str, float]:
    """On the start of Python's reference manual, which every installation has."""
    text = "\n".join(pydoc_data.topics.topics.values())[: 8 * WINDOWS * WINDOW]
    ids = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    windows = ids[0, : WINDOWS * WINDOW].view(WINDOWS, WINDOW)
    context, q8_0 = llama.Context(theirs, llama.SETTINGS[0], 1, WINDOW), load(name, "q8_0", "int8")

    def their_logits(ids: Any) -> Any:
        context.crop(0)
        return context.forward(ids, all_logits=True)

    return {
        "tilekey": perplexity(lambda ids: ours(ids).logits, windows),
        "llama.cpp": perplexity(their_logits, windows),
        "Transformers": perplexity(lambda ids: plain(ids).logits, windows),
        "tilekey, q8_0": perplexity(lambda ids: q8_0(ids).logits, windows),
    }


def show_row(label: str, values: dict[str, float], digits: int, note: str = "") -> None:
    names = ("tilekey", "llama.cpp", "Transformers")
    cells = [f"{values[name]:,.{digits}f}" if name in values else "" for name in names]
    print(f"| {label:30} |" + "".join(f" {cell:>12} |" for cell in cells) + f" {note}", flush=True)


def time_case(
    case: speed.Case, ours: Any, theirs: llama.Model, plain: Any, rounds: int
) -> dict[str, float]:
    settings = speed.likely_settings(theirs, case)
    runs = {"tilekey": speed.in_transformers(ours, case), **settings}
    if plain is not None and case in speed.CASES[:2]:
        runs["Transformers"] = speed.in_transformers(plain, case)
    rates = speed.rates(runs, case, rounds)
    best = max(settings, key=rates.__getitem__)
    rates["llama.cpp"] = rates[best]
    show_row(
        f"{case.name}, tokens/s",
        rates,
        0 if rates[best] > 100 else 1,
        f"{rates['tilekey'] / rates[best]:.2f}x {best}",
    )
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev model", description=__doc__)
    parser.add_argument("--size", choices=MODELS, default="135M")
    parser.add_argument(
        "--kind", choices=["Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"], default="Q4_0"
    )
    parser.add_argument("--all", action="store_true", help="long contexts and a batch too")
    parser.add_argument(
        "--only", choices=["speed", "memory", "perplexity"], help="and no Transformers for speed"
    )
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--json", type=Path, help="save the speeds here")
    parser.add_argument("--picture", type=Path, help="draw the speeds here, as PNG or SVG")
    parser.add_argument("--ask", default="Why is the sky blue?")
    options = parser.parse_args()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_grad_enabled(False)

    name, path = MODELS[options.size], gguf_file(options.size, options.kind)
    ours, theirs, plain = load(path), llama.Model(path), None
    if name and options.only in (None, "perplexity"):
        plain = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        show_text(ours, AutoTokenizer.from_pretrained(name), options.ask)
    machine = f"{_core.cpu}, {tk.isas()[0]}, {tk.default_threads()} threads"
    print(f"{path.name} on {machine}; Transformers runs f32\n")
    print(f"| {'':30} |      tilekey |    llama.cpp | Transformers |\n|---|---|---|---|")
    if options.only in (None, "speed"):
        cases = speed.CASES if options.all else speed.CASES[:2]
        speeds = {case.name: time_case(case, ours, theirs, plain, options.rounds) for case in cases}
        if options.json:
            options.json.write_text(json.dumps(speeds, indent=1))
        if options.picture:
            title = (
                f"{(name or '1B').split('/')[-1]}, {options.kind}, {tk.default_threads()} threads"
            )
            picture.draw(speeds, title, options.picture)
    if options.only in (None, "memory"):
        sources = {"tilekey": path, "llama.cpp": path} | ({"Transformers": name} if name else {})
        used = {who: memory.measure(who, source) for who, source in sources.items()}
        note = f"{used['tilekey'].needed:.0f} are our weights and cache"
        show_row("MiB while generating", {who: m.generating for who, m in used.items()}, 0, note)
        show_row("MiB while loading", {who: m.loading for who, m in used.items()}, 0)
    if name and plain is not None:
        scores = perplexities(name, ours, theirs, plain)
        show_row("perplexity", scores, 3, f"{scores['tilekey, q8_0']:.3f} with our q8_0")


if __name__ == "__main__":
    main()
