"""A prefetch changes no result, so no other test notices when a compiler drops it."""

import re
import subprocess


def test_each_driver_keeps_its_prefetches(root, build):
    sources = [
        str(source.relative_to(root))
        for source in root.glob("kernels/**/*.c")
        if re.search(r"\bprefetch_(line|span)\(", source.read_text())
    ]
    assert sources
    for source in sources:
        folder = "dispatch/libportable.a.p/.._" if "stages" in source else "libtilekey.so*.p/"
        (compiled,) = build.glob(f"{folder}{source.replace('/', '_')}.o")
        listing = subprocess.check_output(["objdump", "--disassemble", compiled], text=True)
        assert re.search(r"\t(prefetch\w*|prfm)\s", listing), source
