"""Compares a build's ABI with the baseline in tests/abi. Additions pass, and nothing else does.

abigail sees functions and the types that they reach. The enums that are passed as integers, the
macros, and the numbers in descriptors and keys are listed apart, by tests/abi/constants.c.
"""

import argparse
import platform
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parent.parent
BASELINE = ROOT / "tests" / "abi"

# These belong to the library, and callers get them only by pointer.
DESCRIPTORS = re.compile(r"tk_(operator|key_field|\w+_info)")


def describe_library(build: Path) -> str:
    plain = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-elf-needed"]
    public = ["--exported-interfaces-only", "--drop-undefined-syms", "--no-parameter-names"]
    command = ["abidw", *plain, *public, "--type-id-style", "hash", str(build / "libtilekey.so")]
    return subprocess.check_output(command, text=True)


def list_constants(build: Path) -> str:
    headers = "".join(path.read_text() for path in (ROOT / "include" / "tilekey").glob("*.h"))
    code = re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)
    names = set(re.findall(r"#define (TK_\w+) [\d(]", code))
    for body in re.findall(r"\benum\b[^{;]*\{(.*?)\}", code, flags=re.DOTALL):
        names.update(re.findall(r"\bTK_\w+", body))
    listed = " ".join(f"X({name})" for name in sorted(names))
    program = build / "constants"
    flags = [f"-DCONSTANTS(X)={listed}", f"-I{ROOT / 'include'}", f"-Wl,-rpath,{build}"]
    inputs = [BASELINE / "constants.c", build / "libtilekey.so"]
    subprocess.run(["cc", *flags, *inputs, "-o", program], check=True)
    return subprocess.check_output([program], text=True)


def may_grow(struct: ElementTree.Element) -> bool:
    first = struct.find("data-member/var-decl")
    sized = first is not None and first.get("name") == "size"
    return sized or DESCRIPTORS.fullmatch(struct.attrib["name"]) is not None


def without_growth(current: str, baseline: Path) -> bytes:
    """Cuts the structs that may grow back to their size in the baseline.

    abigail's own suppression for members at the end hides every other change to the struct too.
    """
    old = ElementTree.parse(baseline).iter("class-decl")
    sizes = {s.get("name"): int(s.attrib["size-in-bits"]) for s in old if may_grow(s)}
    tree = ElementTree.fromstring(current)
    for struct in tree.iter("class-decl"):
        size = sizes.get(struct.get("name"))
        if size is None or int(struct.attrib["size-in-bits"]) <= size:
            continue
        struct.set("size-in-bits", str(size))
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= size:
                struct.remove(member)
    trimmed: bytes = ElementTree.tostring(tree)
    return trimmed.replace(b'"', b"'")  # abigail knows its format by the quotes


def is_compatible(build: Path, library: str, constants: str) -> bool:
    baseline, trimmed = BASELINE / "libtilekey.abi", build / "trimmed.abi"
    trimmed.write_bytes(without_growth(library, baseline))
    types = subprocess.run(["abidiff", "--no-added-syms", baseline, trimmed], check=False)
    promised = (BASELINE / "constants.txt").read_text().splitlines()
    broken = sorted(set(promised) - set(constants.splitlines()))
    for line in broken:
        print(f"no longer true: {line}")
    return types.returncode == 0 and not broken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build directory with debugging information")
    parser.add_argument("--update", action="store_true", help="if it passes, make it the baseline")
    options = parser.parse_args()
    if platform.machine() != "x86_64":
        sys.exit("abi: the baseline is that of x86-64, so compare it there")
    build = options.build.resolve()
    library, constants = describe_library(build), list_constants(build)
    if "<class-decl" not in library:
        sys.exit("abi: the library has no debugging information")
    starting_anew = options.update and not (BASELINE / "libtilekey.abi").exists()
    if not starting_anew and not is_compatible(build, library, constants):
        sys.exit("abi: this build would break programs that were built against the baseline")
    if options.update:
        (BASELINE / "libtilekey.abi").write_text(library)
        (BASELINE / "constants.txt").write_text(constants)
    print("abi: this build is now the baseline" if options.update else "abi: the baseline holds")


if __name__ == "__main__":
    main()
