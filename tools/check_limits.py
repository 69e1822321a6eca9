"""The manual's table of speeds against the limits: one thread and two, on two targets."""

import argparse
import statistics

from check_model import ask

CASES = {
    **{
        f"matmul, 1 row, cold: {layout}": f"matmul --shape 1x4096x4096 --layout {layout} --cold"
        for layout in ("q4_0", "q4_K", "q6_K", "q8_0", "bf16")
    },
    "the same, 3072 by 576: q4_0": "matmul --shape 1x3072x576 --layout q4_0 --cold",
    "matmul, 32 rows, cold: q4_K": "matmul --shape 32x4096x4096 --layout q4_K --cold",
    **{
        f"matmul, 512 rows: {layout}": f"matmul --shape 512x4096x4096 --layout {layout}"
        for layout in ("q4_0", "q4_K", "int8")
    },
    "pack_weights, cold: q4_0": "pack_weights --shape 4096x4096 --source q4_0 --cold",
    "attention, decode, cold: int8": "attention --shape 1x32x8x128x8192 --dtype int8 --cold",
    "attention, decode, cold: f16": "attention --shape 1x32x8x128x8192 --dtype f16 --cold",
    "attention, prefill: int8": "attention --shape 512x9x3x64x4608x1x128 --dtype int8",
    "attention, prefill: f16": "attention --shape 512x9x3x64x4608x1x128 --dtype f16",
    "rms_norm_quant, cold": "rms_norm_quant --shape 2048x4096 --dtype f32 --cold",
    "rope, cold": "rope --shape 2048x32x128 --dtype f32 --cold",
    "combine, cold": "combine --shape 2048x4096 --dtype f32 --cold",
    "swiglu_quant, cold": "swiglu_quant --shape 2048x14336 --dtype bf16 --cold",
    "quantize, cold": "quantize --shape 8192x4096 --dtype bf16 --cold",
    "quant_update_scatter, cold": "quant_update_scatter --shape 4x8x2048x128 --cold",
    "addr with beta 0, cold": "addr --shape 4096x4096 --beta 0 --cold",
    "matrix_diag": "matrix_diag --shape 300000x5",
}


def cell(case: str, isa: str, runs: int) -> str:
    """A star marks a limit of arithmetic."""
    shares = []
    for threads in ("1", "2"):
        words = "bench", *case.split(), "--isa", isa, "--threads", threads, "--milliseconds", "200"
        results = [ask(*words)["results"][0] for _ in range(runs)]
        star = "\\*" if results[0]["limit_method"] == "arithmetic" else ""
        shares.append(f"{statistics.median(r['share_of_limit'] for r in results):.0%}{star}")
    return "; ".join(shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1, help="to take the median of")
    runs, runnable = parser.parse_args().runs, ask("info")["machine"]["isas"]
    isas = [isa for isa in runnable if isa in (runnable[0], "avx2")]
    print("| case |", *(f"`{isa}` |" for isa in isas))
    print("|---" * (1 + len(isas)) + "|")
    for name, case in CASES.items():
        print(f"| {name} |", *(f"{cell(case, isa, runs)} |" for isa in isas), flush=True)


if __name__ == "__main__":
    main()
