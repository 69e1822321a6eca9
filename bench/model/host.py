"""A process of its own for llama.cpp, since the plug-in cannot be taken out again."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

from tilekey.llama_cpp import activate

BUILT = Path(os.environ.get("TILEKEY_BUILD", Path(__file__).parents[2] / "build")) / "adapters/ggml"
PLUGIN, LAUNCHER = BUILT / "libggml-tilekey.so", BUILT / "tilekey-llama"

T = TypeVar("T")


def _start(on_tilekey: bool, log: str) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    os.environ["TILEKEY_GGML_REPORT"] = "1"
    if on_tilekey:
        activate(PLUGIN)


class Host:
    """Calls functions there. `log` is what the last wrote to standard error."""

    def __init__(self, on_tilekey: bool) -> None:
        self._file = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
        self._on_tilekey, self.log = on_tilekey, ""
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        spawn = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, spawn, _start, (self._on_tilekey, self._file.name))

    def __call__(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        try:
            return self._pool.submit(function, *arguments, **keywords).result()
        except BrokenProcessPool:
            self._pool = self._new_pool()
            raise RuntimeError(f"llama.cpp ended its process:\n{self._file.read()}") from None
        finally:
            self.log = self._file.read()

    def close(self) -> None:
        self._pool.shutdown()
        self._file.close()
