"""The GGUF files that are timed and tested. Each is made once, and kept in build/models."""

from pathlib import Path

from model import llama, wide

SMOLLM2 = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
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
    """`model` is a size of SmolLM2, or "wide", which has one kind."""
    path = FOLDER / ("wide-Q4_K_M.gguf" if model == "wide" else f"{model}-{kind}.gguf")
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(".part")
        if model == "wide":
            wide.write(part)
        elif kind == "F16":
            _write_floats(SMOLLM2[model], part)
        else:
            llama.quantise(gguf_file(model, "F16"), part, kind)
        part.rename(path)
    return path
