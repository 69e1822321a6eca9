"""The peers that may be missing: ggml and OpenBLAS."""

import ctypes
import functools
import importlib
import os
from pathlib import Path
from typing import Any

import torch

from peers.contest import Call

F32, Q8_0 = 0, 8  # ggml's types
Q8_0_VALUES, Q8_0_BYTES = 32, 34
_SILENT = ctypes.CFUNCTYPE(None)(lambda: None)  # for its log


class Arena(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("bare", ctypes.c_bool))


@functools.cache
def ggml() -> Any:
    """Return ggml's CPU backend from the pinned llama.cpp, or None."""
    if "TILEKEY_LLAMA_BIN" not in os.environ:
        return None
    library = ctypes.CDLL(str(Path(os.environ["TILEKEY_LLAMA_BIN"], "libggml-cpu.so")))
    pointer, integer = ctypes.c_void_p, ctypes.c_int64
    for name, arguments in {
        "init": [Arena],
        "new_tensor_2d": [pointer, ctypes.c_int, integer, integer],
        "get_data": [pointer],
        "swiglu": [pointer] * 2,
        "cpy": [pointer] * 3,
        "new_graph": [pointer],
        "build_forward_expand": [pointer] * 2,
        "graph_compute_with_ctx": [pointer, pointer, ctypes.c_int],
        "reset": [pointer],
        "free": [pointer],
        "new_tensor_3d": [pointer, ctypes.c_int, integer, integer, integer],
        "mul_mat": [pointer] * 3,
        "permute": [pointer] * 2 + [ctypes.c_int] * 4,
        "cont": [pointer] * 2,
        "soft_max_ext": [pointer] * 3 + [ctypes.c_float] * 2,
        "flash_attn_ext": [pointer] * 5 + [ctypes.c_float] * 3,
        "mul_mat_id": [pointer] * 4,
        "backend_buft_alloc_buffer": [pointer, ctypes.c_size_t],
        "backend_buffer_get_base": [pointer],
        "backend_buffer_free": [pointer],
        "backend_tensor_alloc": [pointer] * 3,
        "backend_tensor_set": [pointer, pointer, ctypes.c_size_t, ctypes.c_size_t],
        "backend_cpu_buffer_type": [],
        "backend_cpu_reg": [],
        "backend_cpu_init": [],
        "backend_reg_dev_get": [pointer, ctypes.c_size_t],
        "backend_reg_get_proc_address": [pointer, ctypes.c_char_p],
        "backend_dev_supports_op": [pointer] * 2,
    }.items():
        function = getattr(library, f"ggml_{name}")
        function.argtypes, function.restype = arguments, pointer
    library.ggml_log_set(_SILENT, None)
    return library


def ggml_swiglu_q8_0(x: torch.Tensor) -> Call:
    """Return a call of ggml's SwiGLU and quantiser as one graph, on all of PyTorch's threads."""
    g, rows, n = ggml(), x.shape[0], x.shape[1] // 2
    memory = torch.empty(2 * x.nbytes + (1 << 20), dtype=torch.uint8)
    scratch = torch.empty(16 << 20, dtype=torch.uint8)
    context = g.ggml_init(Arena(memory.nbytes, memory.data_ptr(), False))
    work = g.ggml_init(Arena(scratch.nbytes, scratch.data_ptr(), False))
    source = g.ggml_new_tensor_2d(context, F32, 2 * n, rows)
    ctypes.memmove(g.ggml_get_data(source), x.data_ptr(), x.nbytes)
    target = g.ggml_new_tensor_2d(context, Q8_0, n, rows)
    graph = g.ggml_new_graph(context)
    g.ggml_build_forward_expand(graph, g.ggml_cpy(context, g.ggml_swiglu(context, source), target))
    start = g.ggml_get_data(target) - memory.data_ptr()
    blocks = memory[start : start + rows * n // Q8_0_VALUES * Q8_0_BYTES].view(-1, Q8_0_BYTES)
    threads = torch.get_num_threads()

    def call(_keep: torch.Tensor = scratch) -> torch.Tensor:
        g.ggml_reset(work)
        g.ggml_graph_compute_with_ctx(work, graph, threads)
        return blocks

    return call


@functools.cache
def sger() -> Any:
    """Return OpenBLAS's sger from SciPy, or None."""
    try:
        function = importlib.import_module("scipy.linalg.blas").sger
        importlib.import_module("threadpoolctl").threadpool_limits(torch.get_num_threads(), "blas")
    except ImportError:
        return None
    return function
