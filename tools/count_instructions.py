"""Count the instructions that planning, binding and running take on AVX2, and compare them with
bench/instructions.txt. No clock is involved, so it gives the same answer on a busy machine.

Only the library's own code is counted: not the C library's memset and memcpy, nor Highway.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BASELINE = Path(__file__).parent.parent / "bench" / "instructions.txt"
STEPS = {"plan": "tk_plan_on_target", "bind": "tk_bind", "run": "tk_run"}
MACHINE = ["--isa", "avx2", "--threads", "1", "--l1", "32K", "--l2", "512K", "--l3", "32M"]
TOLERANCE = 0.02


def own_instructions(dump: str, command: Path) -> list[int]:
    """Add up a callgrind dump's costs in one binary, under each step's function.

    The command plans once while it makes its data, which also reads the machine. That is left out.
    """
    totals = dict.fromkeys(STEPS.values(), 0)
    ours, steps, previous = False, set[str](), ""
    for line in dump.splitlines():
        if line.startswith("ob="):
            ours = line == f"ob={command}"
        elif line.startswith("fn="):
            callers = set(line.removeprefix("fn=").split("'"))
            steps = set() if "instance_make" in callers else callers & totals.keys()
        elif ours and line[:1].isdigit() and not previous.startswith("calls="):  # else the callee's
            for step in steps:
                totals[step] += int(line.split()[1])
        previous = line
    return list(totals.values())


def count(command: Path, case: str) -> list[int]:
    """Return the counts of a call's steps."""
    with tempfile.TemporaryDirectory() as directory:
        options = ["-q", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no"]
        options += ["--separate-callers=20", f"--callgrind-out-file={directory}/dump"]
        run = [str(command), "run", *case.split(), *MACHINE, "--out", directory]
        subprocess.run(["valgrind", *options, *run], check=True, stdout=subprocess.DEVNULL)
        counts = own_instructions(Path(directory, "dump").read_text(), command)
    if not all(counts):
        sys.exit(f"callgrind saw nothing of some step of: {case}")
    return counts


def compiler_of(command: Path) -> str:
    """Return the compilers that a binary names."""
    notes = subprocess.check_output(["readelf", "-p", ".comment", command], text=True)
    return "; ".join(sorted(re.findall(r"\]\s+(.*)", notes)))


def main() -> None:
    """Compare, or rewrite the baseline."""
    parser = argparse.ArgumentParser(prog="./dev counts", description=__doc__)
    parser.add_argument("command", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--write", action="store_true", help="make these counts the baseline")
    options = parser.parse_args()
    command = options.command.resolve()

    version, compiler, heading, *lines = BASELINE.read_text().splitlines()
    if version != "tilekey instructions 1":
        sys.exit(f"{BASELINE} does not start with 'tilekey instructions 1'")
    if "avx2" not in subprocess.check_output([command, "info", "--json"], text=True):
        sys.exit("Nothing was compared: this CPU has no AVX2.")
    if compiler != compiler_of(command) and not options.write:
        sys.exit(
            f"Nothing was compared: the baseline is for {compiler}, and this build is by"
            f" {compiler_of(command)}. --write on a clean tree makes a baseline for it."
        )
    rows = [line.split(maxsplit=len(STEPS)) for line in lines]
    if not rows:
        sys.exit(f"Nothing was compared: {BASELINE} lists no calls.")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = list(pool.map(lambda row: count(command, row[-1]), rows))

    if options.write:
        lines = [
            f"{p:6} {b:6} {r:9}  {row[-1]}" for row, (p, b, r) in zip(rows, counts, strict=True)
        ]
        BASELINE.write_text("\n".join([version, compiler_of(command), heading, *lines, ""]))
        return
    changes = [
        f"{step} {int(old):,} -> {new:,} ({new / int(old) - 1:+.1%}): {row[-1]}"
        for row, now in zip(rows, counts, strict=True)
        for step, old, new in zip(STEPS, row, now, strict=False)
        if abs(new - int(old)) > TOLERANCE * int(old) + 10
    ]
    if changes:
        sys.exit("\n".join([*changes, "If these are meant, run ./dev counts --write."]))
    print(f"{len(rows)} calls are within {TOLERANCE:.0%} of their instruction counts")


if __name__ == "__main__":
    main()
