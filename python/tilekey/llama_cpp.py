"""Puts llama-cpp-python on tilekey."""

import ctypes
import os
import shutil
from pathlib import Path

_PLUGIN = "libggml-tilekey.so"


def _installed_plugin() -> Path:
    places = [Path(__file__).parent / _PLUGIN]
    if launcher := shutil.which("tilekey-llama"):
        prefix = Path(launcher).resolve().parents[1]
        places += [
            *prefix.glob(f"lib*/tilekey/{_PLUGIN}"),
            *prefix.glob(f"lib/*/tilekey/{_PLUGIN}"),
        ]
    for place in places:
        if place.exists():
            return place
    raise FileNotFoundError(
        "tilekey was installed without its plug-in for llama.cpp. Install it again, with"
        " -Csetup-args=-Dllama_cpp=FOLDER, where FOLDER is vendor/llama.cpp in the source of"
        " your llama-cpp-python"
    )


def activate(plugin: str | os.PathLike[str] | None = None) -> None:
    """Make the models that llama-cpp-python loads from now on run on tilekey.

    `plugin` is the path of libggml-tilekey.so, if that is not installed. Pass `flash_attn=True` to
    `Llama`, or attention stays with ggml. If this raises, llama.cpp is as it was.
    """
    path = _installed_plugin() if plugin is None else Path(plugin).resolve(strict=True)
    import llama_cpp

    # The plug-in finds ggml's functions only if the host's libraries are global.
    host = ctypes.CDLL(llama_cpp.llama_cpp._lib._name, ctypes.RTLD_GLOBAL)
    host.ggml_backend_load.restype = ctypes.c_void_p
    if host.ggml_backend_reg_count() == 0:
        host.ggml_backend_load_all_from_path(bytes(Path(host._name).parent))
    if not host.ggml_backend_load(bytes(path)):
        raise RuntimeError(f"llama.cpp did not take {path}; standard error has the reason")
