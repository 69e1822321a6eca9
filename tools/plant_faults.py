"""Plants faults, one at a time, in a copy of the sources, and sees that a test catches each.

Without a tree, it only checks that each fault still has its place in the sources.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Fault(NamedTuple):
    what: str
    file: str
    right: str
    wrong: str
    check: str  # a test's name, or "abi"


FAULTS = [
    Fault(
        "a tail stores an element too many",
        "kernels/vector/loop.h",
        "tail_store(to, vectors, s.count * size)",
        "tail_store(to, vectors, (s.count + 1) * size)",
        "digests",
    ),
    Fault(
        "a tail reads a whole step",
        "kernels/vector/loop.h",
        "first, s.count * size);",
        "first, s.whole * size);",
        "dequantize",
    ),
    Fault(
        "the last short step is left out",
        "kernels/vector/loop.h",
        "if (at_ < (total)) { ",
        "if (at_ + 1 < (total)) { ",
        "addr",
    ),
    Fault(
        "ties round away from zero",
        "kernels/simd/substitutes.h",
        "(vu32)(v + magic)",
        "(vu32)((vf32)((vu32)v | 1) + magic)",
        "quant_update_scatter",
    ),
    Fault(
        "a multiply-add rounds twice",
        "kernels/simd/substitutes.h",
        "(wide)(((wide_bits)sum - overshot) | inexact)",
        "sum",
        "simd",
    ),
    Fault(
        "two blocks share a unit",
        "tiling/base/partition.h",
        "block * share + min64(block, long_blocks)",
        "block * share",
        "digests",
    ),
    Fault(
        "an offset has 32 bits",
        "tiling/ops/matrix_diag.c",
        "t->row_stride = y->stride[",
        "t->row_stride = (int32_t)y->stride[",
        "matrix_diag",
    ),
    Fault(
        "a beta of 0 reads its input",
        "tiling/ops/addr.c",
        "ADDR_KEY(out->dtype, is_zero(args->beta),",
        "ADDR_KEY(out->dtype, false,",
        "addr",
    ),
    Fault(
        "a window is a position too wide",
        "kernels/attention/sequences.h",
        "queries.first + 1 - t->window",
        "queries.first - t->window",
        "attention",
    ),
    Fault(
        "the heads of a tile share their rows",
        "kernels/attention/tile.c",
        "(head - w->work->heads.first) * w->head_rows",
        "(head - w->work->heads.first) % 2 * w->head_rows",
        "attention",
    ),
    Fault(
        "a page past the last is accepted",
        "kernels/attention/sequences.c",
        ">= (uint64_t)t->pages",
        "> (uint64_t)t->pages",
        "attention",
    ),
    Fault(
        "a product's sum is not fused",
        "kernels/matmul/float_sum.h",
        "vf32_fma(w[v], value, sums[r][v])",
        "w[v] * value + sums[r][v]",
        "digests",
    ),
    Fault(
        "a norm's squares are added in another order",
        "kernels/shared/norm/start.h",
        "s.at / STEP % (VECTORS / 4) * 4",
        "s.at / STEP % 1 * 4",
        "rms_norm_quant",
    ),
    Fault(
        "a tie goes to a later expert",
        "kernels/route/stages.c",
        "ranks[i] > best",
        "ranks[i] >= best",
        "route",
    ),
    Fault(
        "a layer norm's padding counts in its variance",
        "kernels/layer_norm_quant/stages.c",
        "without_padding(widen(TK_F32, v + s.at, k) - mean, s, k)",
        "widen(TK_F32, v + s.at, k) - mean",
        "layer_norm_quant",
    ),
    Fault(
        "GELU's tail is kept too far out",
        "kernels/vector/activations.h",
        "(magnitude < 6)",
        "(magnitude < 60)",
        "activate_quant",
    ),
    Fault(
        "skipped rows do not count in a row's weight",
        "kernels/pool/driver.c",
        "(float)(p + 1)",
        "(float)(p + 1 - positions.first)",
        "pool",
    ),
    Fault(
        "a cut-off keeps a token too many",
        "kernels/sample/driver.c",
        "(int32_t)middle) >= wanted",
        "(int32_t)middle) > wanted",
        "sample",
    ),
    Fault(
        "a new sequence goes on from its slot's state",
        "kernels/gated_delta/driver.c",
        "s->fresh && i < height",
        "s->fresh && i < height - 1",
        "gated_delta",
    ),
    Fault(
        "a slot past the last is accepted",
        "kernels/shared/recurrence.c",
        "slot >= r->slots",
        "slot > r->slots",
        "gated_delta",
    ),
    Fault(
        "the search for scales has other candidates",
        "kernels/pack_weights/search.h",
        "FIRST_STRETCH = -10",
        "FIRST_STRETCH = -9",
        "pack_weights",
    ),
    Fault(
        "overlap is not checked",
        "dispatch/bind.c",
        "return check_overlap(c, error);",
        "return check_overlap(c, error), TK_OK;",
        "interface",
    ),
    Fault(
        "the workspace may be a byte short",
        "dispatch/bind.h",
        "bytes < needed",
        "bytes + 1 < needed",
        "interface",
    ),
    Fault(
        "a failed allocation is not reported",
        "dispatch/apply.c",
        "bytes > sizeof small && !large",
        "false",
        "allocation",
    ),
    Fault(
        "AVX-512 is used without the system's support",
        "dispatch/machine/cpu.c",
        "(r.xcr0 & XCR0_AVX512) != XCR0_AVX512",
        "false",
        "machine",
    ),
    Fault(
        "blocks use the caller's rounding",
        "kernels/simd/float_state.h",
        "_mm_setcsr(MXCSR_DEFAULT);",
        "_mm_setcsr(MXCSR_DEFAULT | (saved & 0x6000));",
        "hosts",
    ),
    Fault(
        "the container's quota is ignored",
        "dispatch/threads.c",
        "m->cpu_quota > 0",
        "false",
        "hosts",
    ),
    Fault(
        "a phase is not waited for",
        "dispatch/team.c",
        "range_length(queues) * (int)phase.slots",
        "phase.slots",
        "team",
    ),
    Fault(
        "a step may write what its phase reads",
        "dispatch/program/schedule.c",
        "!s->planned->repeats || !other->planned->repeats",
        "false",
        "program",
    ),
    Fault("the library can be unmapped", "meson.build", "'-Wl,-z,nodelete',", "", "loading"),
    Fault(
        "two options change places",
        "include/tilekey/plan.h",
        "int64_t l2_bytes;\n    int64_t l3_bytes;",
        "int64_t l3_bytes;\n    int64_t l2_bytes;\n    int64_t more;",
        "abi",
    ),
    Fault("a plan grows", "include/tilekey/plan.h", "opaque[384]", "opaque[400]", "abi"),
    Fault(
        "an enum is renumbered",
        "include/tilekey/unique.h",
        "TK_FIRST_SEEN = 2",
        "TK_FIRST_SEEN = 3",
        "abi",
    ),
]


def succeeds(tree: Path, *command: str) -> bool:
    with (tree / "log.txt").open("a") as log:
        return subprocess.run(command, cwd=tree, stdout=log, stderr=log).returncode == 0


def passes(tree: Path, check: str) -> bool:
    if check == "abi":
        target, test = "tilekey:shared_library", [sys.executable, "tools/abi.py", "build"]
    else:
        target, test = f"tests/{check}", ["meson", "test", "-C", "build", "--no-rebuild", check]
    if not succeeds(tree, "meson", "compile", "-C", "build", "tilekey:shared_library", target):
        sys.exit(f"faults: the build failed; see {tree / 'log.txt'}")
    return succeeds(tree, *test)


def is_caught(tree: Path, fault: Fault) -> bool:
    path = tree / fault.file
    text = path.read_text()
    path.write_text(text.replace(fault.right, fault.wrong))
    caught = not passes(tree, fault.check)
    path.write_text(text)
    return caught


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tree", type=Path, nargs="?", help="where to copy the sources; it is emptied"
    )
    tree = parser.parse_args().tree
    for fault in FAULTS:
        if (ROOT / fault.file).read_text().count(fault.right) != 1:
            sys.exit(f"faults: {fault.file} must have this once: {fault.right}")
    if tree is None:
        return
    tree = tree.resolve()

    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", "build-*", "dist", ".*"))
    quick = ["-Dc_args=-DEMULATED", "-Doptimization=0", "-Ddebug=true", "-Demulated_targets=false"]
    succeeds(tree, "meson", "setup", "build", "-Dtests=enabled", *quick)
    for check in sorted({fault.check for fault in FAULTS}):
        if not passes(tree, check):
            sys.exit(f"faults: {check} fails without any fault; see {tree / 'log.txt'}")

    missed = 0
    for fault in FAULTS:
        caught = is_caught(tree, fault)
        missed += not caught
        print(f"{'caught' if caught else 'MISSED'} by {fault.check}: {fault.what}", flush=True)
    sys.exit(f"faults: {missed} were missed" if missed else 0)


if __name__ == "__main__":
    main()
