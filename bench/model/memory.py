"""The peak resident memory of a whole process."""

import os
import subprocess
import sys
from collections.abc import Sequence

# A child's peak starts at its parent's, so a small parent stands between.
_PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_mib(command: Sequence[str | os.PathLike[str]]) -> float:
    return int(subprocess.check_output([sys.executable, "-I", "-c", _PARENT, *command])) / 1024
