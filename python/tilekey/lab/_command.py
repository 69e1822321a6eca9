"""The command line of `python -m tilekey`."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any

from tilekey import _core
from tilekey._options import MAX_THREADS, default_threads, options
from tilekey.lab._model_step import record_step
from tilekey.lab._programs import SOCKET_CORES, Step, bench, cores_to_time, explain, tune
from tilekey.lab._results import FORMAT, FORMAT_VERSION, aligned

_MODEL = (
    "a hub name, a folder or a .gguf file; or for made-up weights a config.json, or one of the"
    " shapes 135m, 1b, 8b and 70b"
)


def _number(text: str, least: int, most: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and least <= int(text) <= most):
        raise argparse.ArgumentTypeError(f"{text!r} must be a number from {least} to {most}")
    return int(text)


def _count(text: str) -> int:
    return _number(text.strip(), 1, MAX_THREADS)


def _counts(text: str) -> list[int]:
    counts: list[int] = []
    for part in text.split(","):
        first, dots, last = part.partition("..")
        count = _count(first)
        end = _number(last.strip(), count, MAX_THREADS) if dots else count
        counts += [min(count << i, end) for i in range(end.bit_length() + 1)]
    return counts


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tilekey", description="Study a model's whole step."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, example: str) -> Any:
        epilog = f"example: python -m tilekey {name} {example}"
        own = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        add = own.add_argument
        add("model", help=_MODEL)
        add("--weights", metavar="FORMAT", help="as load_decoder takes it (q8_0)")
        add("--cache", default="auto", metavar="DTYPE", help="the same (auto)")
        add("--context", type=int, default=4096, metavar="N", help="a sequence's length (4096)")
        add("--sequences", type=int, default=1, metavar="N", help="in the step (1)")
        add("--tokens", type=int, default=1, metavar="N", help="that are new in each (1)")
        add("--isa", metavar="TARGET", help="any that this CPU runs")
        add("--json", action="store_true", help="print JSON")
        return add

    explains = command(
        "explain",
        "Model the step on any number of cores. It reads no weights.",
        "8b --weights q4_K --cores 1..256",
    )
    benches = command(
        "bench", "Time the step, beside the model.", "135m --cores 1..2 --trace trace.json"
    )
    tunes = command(
        "tune",
        "Sweep the step's calls, and save the winners that make the whole step faster.",
        "model.gguf --out tilekey.tuning",
    )
    for add, usual in ((explains, SOCKET_CORES), (benches, None)):
        doubles = "a table for one, or a line for each of several; a range doubles"
        add("--cores", type=_counts, metavar="1..64,96", help=doubles)
        in_one = f"the cores of a socket, in the model ({usual or 'all'})"
        add("--socket-cores", type=_count, default=usual, metavar="N", help=in_one)
        add("--bandwidth", type=float, metavar="GB/S", help="of each socket's memory, in the model")
    benches("--trace", metavar="FILE", help="save each worker's last pieces, for Perfetto")
    tunes("--cores", type=_count, metavar="N", help="that the entries are for (all)")
    tunes("--out", default="tilekey.tuning", metavar="FILE", help="the file to make or add to")
    for add, what in ((benches, "number of cores"), (tunes, "candidate")):
        add(
            "--milliseconds",
            type=lambda text: _number(text, 0, 3_600_000),
            default=1000,
            metavar="N",
            help=f"how long to time each {what} (1000)",
        )
    return parser


def _as_json(format: str, members: dict[str, Any]) -> str:
    heading = {
        "format": format,
        "format_version": FORMAT_VERSION,
        "tilekey": _core.version,
        "date": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "machine": {"cpu": _core.cpu, "threads": default_threads()},
    }
    return json.dumps(heading | members, indent=2)


def _change(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio - 1:+.1%}"


def _finding(f: dict[str, Any]) -> list[str]:
    rival = f"{f['rival_split']} {f['rival_blocks']}, tile {f['rival_tile_bytes']}"
    outcome = "kept" if f["kept"] else "not kept" if f["step_ratio"] else ""
    usual = f"{f['split']} {f['blocks']}"
    ratios = _change(f["call_ratio"]), _change(f["step_ratio"])
    return [f["step"], f["shape"], usual, rival, *ratios, outcome]


def _tuned(step: Step, given: argparse.Namespace) -> str:
    found = tune(step, given.out, given.cores, seconds=given.milliseconds / 1000)
    if given.json:
        return _as_json("tilekey tune step", {"title": step.title, "results": found})
    heading = ["step", "shape", "split", "best rival", "its time", "whole step", ""]
    table = aligned([heading, *(_finding(f) for f in found if f["candidates"])], "<<<<>><")
    ending = "No rival makes the whole step surely faster."
    if any(f["kept"] for f in found):
        ending = f"Saved. To use it, set TILEKEY_TUNING={given.out}"
    return f"{step.title}\n\n{table}\n\n{ending}"


def _run(given: argparse.Namespace) -> str:
    sizes = {name: getattr(given, name) for name in ("context", "sequences", "tokens")}
    runnable = given.command != "explain"
    if runnable:
        cores_to_time(given.cores)  # fails now, not after the model has loaded
    with options(isa=given.isa):
        step = record_step(given.model, given.weights, given.cache, **sizes, runnable=runnable)
    if given.command == "tune":
        return _tuned(step, given)
    machine = {"socket_cores": given.socket_cores, "bandwidth": given.bandwidth}
    if runnable:
        seconds = given.milliseconds / 1000
        study = bench(step, given.cores, seconds=seconds, trace=given.trace, **machine)
    else:
        study = explain(step, given.cores, **machine)
    return _as_json(FORMAT, asdict(study)) if given.json else str(study)


def main() -> None:
    """Print the answer, or exit with the cause."""
    given = _parser().parse_args()
    try:
        print(_run(given))
    except ImportError as error:
        sys.exit(f"tilekey: {error}; run: pip install 'tilekey[models]'")
    except (MemoryError, OSError, ValueError) as error:
        sys.exit(f"tilekey: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
