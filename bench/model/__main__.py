"""Time llama.cpp at its default, at its best setting, and on tilekey, on the same GGUF files."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from model import files, llama, memory, picture, speed
from model.host import LAUNCHER, Host
from model.quality import perplexity
from model.shares import shares
from tilekey._study import machine

BIN = Path(os.environ["TILEKEY_LLAMA_BIN"])
COLUMNS = "default", "best", "on tilekey", "ratio", "step"

Row = dict[str, float]


def show_row(label: str, row: Row, note: str = "") -> None:
    cells = [
        f"{row[c]:,.{2 if row[c] < 20 else 1 if row[c] < 100 else 0}f}" if c in row else ""
        for c in COLUMNS
    ]
    print(f"| {label:26} |" + "".join(f" {cell:>10} |" for cell in cells), note, flush=True)


def compare(label: str, values: dict[Any, float], default: llama.Setting, pick: Any = max) -> Row:
    """`values` has those of stock's settings, and the other columns by name."""
    best = pick((key for key in values if isinstance(key, llama.Setting)), key=values.get)
    row = {key: value for key, value in values.items() if isinstance(key, str)}
    row |= {"default": values[default], "best": values[best]}
    row["ratio"] = row["on tilekey"] / row["best"]
    show_row(label, row, str(best))
    return row


def time_case(path: Path, case: speed.Case, stock: Host, ours: Host, rounds: int) -> Row:
    timers: dict[Any, speed.Timer] = {**speed.likely_settings(stock, path, case)}
    timers["on tilekey"] = speed.in_llama_cpp(ours, path, case.setting, case)
    if case.setting == llama.Setting():
        timers["step"] = speed.in_python(path, case)
    rates = speed.rates(timers, case.tokens, case.sequences, rounds)
    return compare(case.name, rates, case.setting)


def show_shares(path: Path, case: speed.Case, ours: Host) -> None:
    timer = speed.in_llama_cpp(ours, path, case.setting, case)
    parts = shares(ours, lambda: timer(case.tokens))
    show_row("", {}, ", ".join(f"{owner} {part:.1%}" for owner, part in parts.items()))


def time_server(path: Path, rounds: int) -> Row:
    server = BIN / "llama-server", "-m", path
    commands: dict[Any, Any] = {llama.Setting(): server, "on tilekey": (LAUNCHER, *server)}
    return compare("llama-server", speed.server_rates(commands, rounds), llama.Setting())


def measure_memory(path: Path) -> Row:
    tool = BIN / "llama-bench", "-m", path, "-p", "0", "-n", "0", "-pg", "512,16", "-r", "1"
    peaks: dict[Any, float] = {
        llama.Setting(): memory.peak_mib(tool),
        llama.Setting(repack=False): memory.peak_mib([*tool, "--repack", "0"]),
        "on tilekey": memory.peak_mib([LAUNCHER, *tool]),
    }
    return compare("peak MiB", peaks, llama.Setting(), min)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev model", description=__doc__)
    models = [*files.SMOLLM2, *files.RANDOM]
    parser.add_argument("--model", choices=models, action="append", help="by default 135M and wide")
    parser.add_argument("--kind", choices=llama.KINDS, default="Q4_0", help="of SmolLM2's file")
    parser.add_argument("--all", action="store_true", help="long contexts, batches and the server")
    parser.add_argument("--only", metavar="WORDS", help="the rows that have these in their name")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--profile", action="store_true", help="the time left in ggml, by perf")
    parser.add_argument("--json", type=Path, help="save the speeds here")
    parser.add_argument("--picture", type=Path, help="draw the speeds here, as PNG or SVG")
    return parser.parse_args()


def main() -> None:
    options = read_options()

    def wanted(name: str, usual: bool) -> bool:
        return options.only in name if options.only else bool(usual or options.all)

    stock, ours = Host(on_tilekey=False), Host(on_tilekey=True)
    speeds: dict[str, dict[str, Row]] = {}
    print(f"{machine()}; tokens a second.")
    print("The ratio is to llama.cpp's best. `step` is tilekey's own decoder, with an int8 cache.")
    for model in options.model or ["135M", "wide"]:
        path = files.gguf_file(model, options.kind)
        rows = speeds[path.stem] = {}
        print(f"\n| {path.stem:26} |" + "".join(f" {c:>10} |" for c in COLUMNS))
        print("|---" * (1 + len(COLUMNS)) + "|")
        for case in speed.CASES:
            if wanted(case.name, case in speed.CASES[:2]):
                rows[case.name] = time_case(path, case, stock, ours, options.rounds)
                if options.profile:
                    show_shares(path, case, ours)
        if model in files.SMOLLM2 and wanted("llama-server", False):
            rows["llama-server"] = time_server(path, options.rounds)
        if wanted("peak MiB", True):
            measure_memory(path)
        if model in files.SMOLLM2 and wanted("perplexity", True):
            scores = {"default": stock(perplexity, path), "on tilekey": ours(perplexity, path)}
            show_row("perplexity", scores)
    if options.json:
        options.json.write_text(json.dumps(speeds, indent=1))
    if options.picture:
        picture.draw(speeds, options.picture)


if __name__ == "__main__":
    main()
