"""How well the planner chooses and predicts, on shapes that nothing was fitted to.

Run it after `tilekey calibrate`, with TILEKEY_TUNING set. Each seed draws other shapes.
"""

import argparse
import json
import random
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

COMMAND = Path(__file__).parent.parent / "build" / "bench" / "tilekey"


def cases(r: random.Random) -> Iterator[str]:
    def length(least: int, most: int, grain: int = 1) -> int:
        return grain * max(1, round(least * (most / least) ** r.random() / grain))

    def floats() -> str:
        return f"--dtype {r.choice(['f32', 'bf16', 'f16'])}"

    def weights() -> str:
        layout = r.choice(["q4_0", "q8_0", "q4_K", "q6_K", "int8", "bf16"])
        return f"{length(512, 6144, 64)}x{length(512, 6144, 256)} --layout {layout}"

    def heads() -> str:
        kv_heads = r.choice([1, 2, 4, 8])
        return f"{kv_heads * r.choice([1, 3, 4, 8])}x{kv_heads}x{r.choice([64, 96, 128])}"

    def cache() -> str:
        return f"--dtype {r.choice(['int8', 'int8', 'bf16', 'e4m3fn'])}"

    yield f"matmul --shape {length(1, 8)}x{weights()} --cold"
    yield f"matmul --shape {length(9, 128)}x{weights()}"
    yield f"attention --shape 1x{heads()}x{length(2048, 16384)}x{length(1, 4)} {cache()} --cold"
    yield f"attention --shape {length(16, 128)}x{heads()}x{length(128, 1024)} {cache()}"
    for operator in ("swiglu_quant", "quantize", "rms_norm_quant", "addr"):
        yield f"{operator} --shape {length(1, 1024)}x{length(256, 8192, 8)} {floats()}"
    yield f"dequantize --shape {length(4, 4096)}x{length(64, 2048, 8)}"
    yield f"quant_update_scatter --shape {length(1, 16)}x8x{length(1, 256)}x128 {floats()}"
    yield f"matrix_diag --shape {length(1, 512)}x{length(2, 128)}"
    yield f"rope --shape {length(1, 1024)}x{length(4, 40)}x128 {floats()}"
    yield f"combine --shape {length(1, 256)}x{length(512, 4096, 64)} {floats()}"
    yield f"unique --shape {length(1000, 200000)}"


def ask(*words: str) -> Any:
    return json.loads(subprocess.check_output([COMMAND, *words, "--json"], stderr=subprocess.PIPE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    isa = ask("info")["machine"]["isas"][0]
    ratios, misses, near = [], 0, 0
    for case in (case for seed in parser.parse_args().seeds for case in cases(random.Random(seed))):
        (result,) = ask("sweep", *case.split(), "--isa", isa, "--milliseconds", "40")["results"]
        best, usual = result["candidates"][0], next(c for c in result["candidates"] if c["default"])
        ratio, modelled = max(1, usual["ratio"]), usual["modelled_seconds"] / usual["seconds"]
        missed = ratio > 1.15 and best["seconds"] * (ratio - 1) > 3e-6
        ratios.append(ratio)
        misses += missed
        near += abs(modelled - 1) <= 0.25
        chosen, fastest = (
            f"{c['split']} {c['blocks']} {c['schedule']} {c['tile_bytes']}" for c in (usual, best)
        )
        print(
            f"{case:64} {usual['seconds'] * 1e6:9.1f} us, model {modelled:.2f}x, {ratio - 1:+.0%}",
            f"{chosen} against {fastest}" if missed else "",
        )
    print(f"{len(ratios)} cases. The model is within 25% in {near}. The default is")
    print(f"{statistics.geometric_mean(ratios) - 1:.1%} behind, and over 15% and 3 us in {misses}.")


if __name__ == "__main__":
    main()
