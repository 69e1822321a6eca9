"""Whose code a host spends its time in, by `perf`."""

import os
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable

from model.host import Host

_OWNERS = {"tilekey": "tilekey", "libggml": "ggml", "libgomp": "waiting"}
_SECONDS = 2


def shares(host: Host, work: Callable[[], object]) -> dict[str, float]:
    """Return the parts of all its threads' time: in tilekey, in ggml, waiting and the rest."""
    with tempfile.NamedTemporaryFile() as data:
        record = ["perf", "record", "--quiet", "-o", data.name, "-p", str(host(os.getpid))]
        with subprocess.Popen(record) as perf:
            end = time.monotonic() + _SECONDS
            while time.monotonic() < end:
                work()
            perf.send_signal(signal.SIGINT)
        script = ["perf", "script", "-i", data.name, "-F", "ip,dso"]
        samples = subprocess.check_output(script, text=True).splitlines()
    libraries = (os.path.basename(sample) for sample in samples)
    counts = Counter(
        next((owner for word, owner in _OWNERS.items() if word in library), "the rest")
        for library in libraries
    )
    return {owner: counts[owner] / len(samples) for owner in (*_OWNERS.values(), "the rest")}
