"""Time every standard case against its peers, in turn, and print a Markdown table.

Each peer's result is checked against ours first. A ratio is the peer's time over ours.
"""

import argparse
import itertools
import re
import sys
from pathlib import Path

import numpy as np
import torch

import tilekey as tk
from peers import attention, cliffs, layer, modes, movers, native, products, quantisers, recurrent
from peers.contest import Case, measure
from tilekey._study import machine


def duration(seconds: float) -> str:
    scale, unit = (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def table_row(case: Case, seconds: float) -> str:
    torch.manual_seed(0)
    contest = case.make()
    ours = contest.result_of(contest.ours)
    for name, call in contest.peers.items():
        if not contest.agree(ours, contest.result_of(call)):
            sys.exit(f"{case.operator} {case.name}: the result of {name} differs from ours")
    calls = {"tilekey": contest.ours, **contest.peers}
    times = measure(
        calls | ({"usual": contest.usual} if contest.usual else {}), seconds, contest.two_pools
    )
    (time, spread), usual = times.pop("tilekey"), times.pop("usual", None)
    speeds = {name: peer / time for name, (peer, _) in times.items()}
    forms = [name for name in speeds if contest.forms_of and name.startswith(contest.forms_of)]
    for name in sorted(forms, key=speeds.__getitem__)[1:]:
        del speeds[name]
    ratios = [
        f"{name} {x:.1f}x" if x >= 1 else f"**{name} {x:.2f}x**" for name, x in speeds.items()
    ]
    if usual:
        ratios.insert(0, f"takes {time / usual[0] / contest.work:.2f} of the usual call's time")
    return f"| {case.name} | {duration(time)} ±{spread:.0%} | {'; '.join(ratios)} |"


def heading() -> str:
    missing = [
        name for name, peer in [("ggml", native.ggml()), ("OpenBLAS", native.sger())] if not peer
    ]
    return (
        f"tilekey {tk.__version__} on {machine()}; "
        f"PyTorch {torch.__version__}, NumPy {np.__version__}. "
        + (f"Missing peers: {', '.join(missing)}." if missing else "No peer is missing.")
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev peers", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help='cases that match, as "addr 256"')
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=1.0, help="for each case")
    parser.add_argument("--all", action="store_true", help="every dtype, mode and size")
    parser.add_argument("--write", type=Path, help="put the table between this file's markers")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    cases = [
        *products.cases(options.all),
        *attention.cases(options.all),
        *layer.cases(),
        *recurrent.cases(),
        *quantisers.cases(options.all),
        *movers.cases(options.all),
        *modes.cases(),
        *cliffs.cases(),
    ]
    cases = [case for case in cases if re.search(options.only, f"{case.operator} {case.name}")]
    marker = "<!-- peers -->"
    parts = options.write.read_text().split(marker) if options.write else [""] * 3
    if not cases or len(parts) != 3:
        parser.error(f"{options.write} needs two lines of {marker}" if cases else "no such case")

    lines = []

    def show(line: str) -> None:
        lines.append(line)
        print(line, flush=True)

    show(heading())
    for operator, group in itertools.groupby(cases, lambda case: case.operator):
        show(f"\n| {operator} | tilekey | against others |\n|---|---|---|")
        for case in group:
            show(table_row(case, options.seconds))
    if options.write:
        options.write.write_text(marker.join([parts[0], "\n" + "\n".join(lines) + "\n", parts[2]]))


if __name__ == "__main__":
    main()
