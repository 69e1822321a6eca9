import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("TILEKEY_BUILD", ROOT / "build")).resolve()


class Command:
    """The tilekey command, run in a directory of its own."""

    def __init__(self, directory):
        self.directory = directory

    def __call__(self, *arguments, status=0, env=None, **options):
        done = subprocess.run(
            [BUILD / "bench" / "tilekey", *map(str, arguments)],
            cwd=self.directory,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            **options,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def run(self, operator, *arguments, **arrays):
        """Save the arrays, run the operator on them, and load every output by name."""
        for name, array in arrays.items():
            np.save(self.directory / f"{name}.npy", array)
            arguments += (f"--{name}", f"{name}.npy")
        files = self.json("run", operator, *arguments, "--out", "out")["files"]
        return {Path(name).stem: np.load(self.directory / "out" / name) for name in files}


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def build():
    return BUILD
