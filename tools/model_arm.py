"""Model the cycles of matmul's micro-kernels on Arm's server cores, without such a core.

QEMU lists the instructions that a call's micro-kernels execute, and llvm-mca puts those through its
model of each core. It knows pipelines, but no caches or branch predictor: every load hits L1.
"""

import argparse
import math
import re
import subprocess
import tempfile
from pathlib import Path

CORES = ["neoverse-v1", "neoverse-v2", "neoverse-n2"]
TARGETS = ["neon_dotprod", "neon_i8mm"]
LAYOUTS = ["q4_0", "q8_0", "q5_0", "iq4_xs", "q4_K", "q6_K", "q3_K", "int8"]
MACHINE = ["--threads", "1", "--l1", "64K", "--l2", "1M", "--l3", "32M"]
OUTPUTS, INPUTS = 64, 256
KERNEL = re.compile(r"(one|few|several|many|unpack)_(\w*blocks|integers|int8|\w*floats)\w*")


def output_of(*command: str | Path) -> str:
    """Run a program, and return what it prints on both streams."""
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)


class Tracer:
    """Runs the AArch64 build of the command under QEMU."""

    def __init__(self, command: Path, sysroot: Path) -> None:
        """Read the micro-kernels' instructions, by the addresses that they will have."""
        libraries = f"LD_LIBRARY_PATH={sysroot}/usr/lib/aarch64-linux-gnu"
        self.qemu = ["qemu-aarch64", "-cpu", "max,sve=off,pauth=off", "-E", libraries]
        self.qemu += ["-L", "/usr/aarch64-linux-gnu"]
        self.command = command
        pages = output_of(*self.qemu, "-d", "page", command, "info")
        base = int(re.findall(r"start_code +(\w+)", pages)[0], 16)
        listing = output_of("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", command)
        self.instructions: dict[int, str] = {}
        self.ranges: list[str] = []
        for name, body in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE):
            if KERNEL.fullmatch(name):
                lines = re.findall(r"^ *(\w+):\t(.*)", body, re.MULTILINE)
                own = {base + int(address, 16): text for address, text in lines}
                self.instructions |= own
                self.ranges.append(f"{min(own):#x}..{max(own):#x}")

    def trace(self, *case: str) -> str:
        """Return the instructions that the micro-kernels execute, as straight-line assembly."""
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            options = ["-d", "in_asm,exec,nochain", "-dfilter", ",".join(self.ranges)]
            run = ["run", "matmul", *case, *MACHINE, "--out", folder]
            output_of(*self.qemu, *options, "-D", log, self.command, *run)
            events = log.read_text()
        blocks = {}  # QEMU lists each once, and then names it by its address whenever it runs
        for listing in re.findall(r"^IN:.*\n((?:0x.*\n)+)", events, re.MULTILINE):
            addresses = [int(line.split(":")[0], 16) for line in listing.splitlines()]
            blocks[addresses[0]] = "\n".join(self.instructions[at] for at in addresses)
        text = "\n".join(blocks[int(at, 16)] for at in re.findall(r"\[\w+/(\w+)/", events))
        return "start:\n" + re.sub(r"\w+ <.*>", "start", text)


def cycles(assembly: str, core: str, mca: str) -> int:
    """Return llvm-mca's estimate."""
    options = ["-mtriple=aarch64", f"-mcpu={core}", "-iterations=1", "-all-views=false"]
    report = subprocess.check_output(
        [mca, *options, "-summary-view"], input=assembly, text=True, stderr=subprocess.DEVNULL
    )
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def main() -> None:
    """Print a table, in multiply-adds a cycle."""
    parser = argparse.ArgumentParser(prog="./dev model-arm", description=__doc__)
    parser.add_argument("command", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("sysroot", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--mca", default="llvm-mca", help="that of LLVM 19 or later")
    parser.add_argument("--layouts", nargs="+", default=LAYOUTS)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 4, 8, 24])
    options = parser.parse_args()
    tracer = Tracer(options.command, options.sysroot)
    print(f"Modelled multiply-adds a cycle: {'; '.join(TARGETS)}\n")
    print(f"| weights | rows | {' | '.join(CORES)} |\n" + "|---" * (2 + len(CORES)) + "|")
    for layout in options.layouts:
        for rows in options.rows:
            shape = rows, OUTPUTS, INPUTS
            case = ["--layout", layout, "--shape", "x".join(map(str, shape))]
            traces = [tracer.trace(*case, "--isa", target) for target in TARGETS]
            cells = (
                "; ".join(f"{math.prod(shape) / cycles(t, core, options.mca):.1f}" for t in traces)
                for core in CORES
            )
            print(f"| {layout} | {rows} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
