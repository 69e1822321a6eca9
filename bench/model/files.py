"""The GGUF files that are timed and tested. Each is made once, and kept in build/models."""

from collections.abc import Callable
from pathlib import Path

from model import families, llama, wide

SMOLLM2 = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
RANDOM: dict[str, Callable[[Path], Path]] = {"wide": wide.write, **families.WRITERS}
FOLDER = Path(__file__).parents[2] / "build" / "models"


def _write_floats(name: str, path: Path) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from model import gguf_files

    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name),
        AutoTokenizer.from_pretrained(name),
    )
    gguf_files.write(model, path, lambda _: "F16", tokenizer)


def gguf_file(model: str, kind: str = "Q4_0") -> Path:
    """`model` is a size of SmolLM2, or a random one, which has one kind and no tokenizer."""
    path = FOLDER / f"{model}-{'Q4_K_M' if model in RANDOM else kind}.gguf"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(".part")
        if model in RANDOM:
            RANDOM[model](part)
        elif kind == "F16":
            _write_floats(SMOLLM2[model], part)
        else:
            llama.quantise(gguf_file(model, "F16"), part, kind)
        part.rename(path)
    return path
