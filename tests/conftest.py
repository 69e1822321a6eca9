import json
import os
import subprocess
import sys
import textwrap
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


@pytest.fixture
def interpreter():
    """Run a program in a fresh Python, and return the words that it prints."""

    def run(program, **env):
        usual = {
            k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "MKL_", "TILEKEY_"))
        }
        command = [sys.executable, "-c", textwrap.dedent(program)]
        done = subprocess.run(command, env=usual | env, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run
