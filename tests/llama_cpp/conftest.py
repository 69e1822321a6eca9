"""These run inside the pinned llama.cpp. `./dev test-llama` builds it and sets their paths."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from model import files, llama
from model.host import LAUNCHER, Host

BIN, SOURCE = Path(os.environ["TILEKEY_LLAMA_BIN"]), Path(os.environ["TILEKEY_LLAMA_SOURCE"])


@pytest.fixture(scope="session")
def stock():
    host = Host(on_tilekey=False)
    yield host
    host.close()


@pytest.fixture(scope="session")
def ours():
    host = Host(on_tilekey=True)
    yield host
    host.close()


@pytest.fixture(scope="session")
def llama_bin():
    return BIN


@pytest.fixture(scope="session")
def program():
    """Run one of llama.cpp's programs through the launcher, and return what it prints."""

    def run(name, *arguments, launcher=LAUNCHER, status=0, **env):
        done = subprocess.run(
            [*([launcher] if launcher else []), BIN / name, *map(str, arguments)],
            env=os.environ | {"TILEKEY_GGML_REPORT": "1"} | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=900,
        )
        assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    return run


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Compile a C file of this folder against ggml."""

    def compile_(name, *flags):
        here, output = Path(__file__).parent, tmp_path_factory.mktemp("c") / name
        headers = ["-isystem", SOURCE / "ggml/include", "-I", here.parents[1]]
        command = ["cc", "-O1", "-Wall", "-Werror", "-D_GNU_SOURCE", *headers, here / f"{name}.c"]
        libraries = [f"-L{BIN}", f"-Wl,-rpath,{BIN}", "-lggml", "-lggml-base", "-lm", *flags]
        subprocess.run([*command, "-o", output, *libraries], check=True)
        return output

    return compile_


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, program):
    """Return a small model of an architecture, with random weights, as llama.cpp makes them."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def model(name, kind="F32"):
        path = folder / f"{name}.gguf"
        if not path.exists():
            architecture = name.rsplit("-", 1)[0]
            program(
                "test-llama-archs", "-s", 1, "-a", f"^{architecture}$", "-o", folder, launcher=None
            )
        return path if kind == "F32" else llama.quantise(path, folder / f"{name}.{kind}", kind)

    return model


@pytest.fixture(scope="session")
def smollm2():
    return files.gguf_file("135M", "Q4_0")
