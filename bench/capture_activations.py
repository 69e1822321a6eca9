"""Capture a real model's MLP activations, quantise them with `tilekey run`, and check the result.

    pip install torch transformers
    python bench/capture_activations.py --out activations

Each layer's gate and up projections are saved side by side as bf16 bits, in layer_N.npy.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).parent.parent


def capture(model_name: str, text: str, tokens: int) -> list[Any]:
    """Return a [tokens, 2N] bf16 tensor for each layer of a Llama-family model."""
    model = AutoModelForCausalLM.from_pretrained(model_name).to(torch.float32)
    ids = AutoTokenizer.from_pretrained(model_name)(text, return_tensors="pt").input_ids
    layers = []

    def record(mlp: Any, inputs: Any) -> None:
        halves = [mlp.gate_proj(inputs[0]), mlp.up_proj(inputs[0])]
        layers.append(torch.cat(halves, dim=-1)[0].to(torch.bfloat16))

    for layer in model.model.layers:
        layer.mlp.register_forward_pre_hook(record)
    with torch.no_grad():
        model(ids[:, :tokens])
    return layers


def compare(x: Any, results: Path) -> tuple[int, float, float]:
    """Return y's largest error, the share of y that differs, and scale's largest relative error."""
    gate, up = x.double().chunk(2, dim=-1)
    t = torch.nn.functional.silu(gate) * up
    scale = t.abs().amax(dim=-1).clamp(min=1e-8) / 127
    error = np.abs(np.load(results / "y.npy") - torch.round(t / scale[:, None]).numpy())
    scale_error = np.abs(np.load(results / "scale.npy") / scale.numpy() - 1)
    return int(error.max()), float((error > 0).mean()), float(scale_error.max())


def main() -> int:
    """Return 0 if every layer is within the contract."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True, help="where the .npy files go")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default=ROOT / "LICENSE", help="what the model reads")
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--tilekey", type=Path, default=ROOT / "build" / "bench" / "tilekey")
    options = parser.parse_args()
    if not options.tilekey.exists():
        parser.error(f"{options.tilekey} is missing; run ./dev build")

    options.out.mkdir(parents=True, exist_ok=True)
    agree = True
    for index, x in enumerate(capture(options.model, options.text.read_text(), options.tokens)):
        results = options.out / f"layer_{index}"
        path = results.with_suffix(".npy")
        np.save(path, x.view(torch.int16).numpy())
        run = [options.tilekey, "run", "swiglu_quant", "--x", path, "--dtype", "bf16"]
        plan = json.loads(subprocess.check_output([*run, "--out", results, "--json"]))
        worst, share, scale_error = compare(x, results)
        agree &= worst <= 1 and share < 1e-3 and scale_error < 1.1e-5
        print(
            f"layer {index:2} {list(x.shape)} on {plan['isa']}, {plan['workers']} threads: "
            f"{share * 1e6:3.0f} in a million differ, by at most {worst}; "
            f"scales within {scale_error:.1e}"
        )
    print("agrees with PyTorch in float64" if agree else "DISAGREES with PyTorch in float64")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
