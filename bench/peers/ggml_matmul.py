"""ggml's matrix product, with its weights as they come or in its repacking buffer type."""

import ctypes
import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from peers import native

I32 = 26  # ggml's type


def _buffer_types(repacked: bool) -> list[int]:
    g = native.ggml()
    if not repacked:
        return [g.ggml_backend_cpu_buffer_type()]
    backend = g.ggml_backend_cpu_reg()
    address = g.ggml_backend_reg_get_proc_address(backend, b"ggml_backend_dev_get_extra_bufts")
    extras = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)(address)
    listed, types = extras(g.ggml_backend_reg_dev_get(backend, 0)), list[int]()
    while listed[len(types)]:
        types.append(listed[len(types)])
    return types


def _is_repacked(tensor: int) -> bool:
    """Whether the buffer took the tensor: it then sets `extra`, which follows the name."""
    g = native.ggml()
    g.ggml_get_name.argtypes, g.ggml_get_name.restype = [ctypes.c_void_p], ctypes.c_void_p
    name_bytes = 64
    return bool(ctypes.c_void_p.from_address(g.ggml_get_name(tensor) + name_bytes).value)


class Product:
    """One graph: f32 activations times weights [N, K] or [E, N, K], given as ggml's bytes."""

    def __init__(self, x: NDArray[Any], choices: NDArray[Any] | None, n: int) -> None:
        g, (rows, k) = native.ggml(), x.shape
        self.shape = (rows, n) if choices is None else (*choices.shape, n)
        self.memory = np.empty(2 * x.nbytes + 4 * int(np.prod(self.shape)) + (1 << 20), np.uint8)
        self.scratch = np.empty(2 * x.nbytes + (8 << 20), np.uint8)
        self.contexts = [
            g.ggml_init(native.Arena(array.nbytes, array.ctypes.data, False))
            for array in (self.memory, self.scratch)
        ]
        self.contexts.append(g.ggml_init(native.Arena(1 << 12, None, True)))
        for context in self.contexts:
            weakref.finalize(self, g.ggml_free, context)
        self.x = self._tensor(native.F32, x if choices is None else x[:, None])
        self.choices = None if choices is None else self._tensor(I32, choices.astype(np.int32))
        self.n, self.k = n, k

    def _tensor(self, kind: int, array: NDArray[Any]) -> int:
        g = native.ggml()
        tensor: int = g.ggml_new_tensor_3d(self.contexts[0], kind, *[*array.shape[::-1], 1][:3])
        ctypes.memmove(g.ggml_get_data(tensor), array.ctypes.data, array.nbytes)
        return tensor

    def take_weights(self, kind: int, data: NDArray[Any], repacked: bool) -> bool:
        """Finish the graph. Returns False if ggml cannot repack such weights on this CPU."""
        g, experts = native.ggml(), len(data) if data.ndim == 3 else 1
        for buffer_type in _buffer_types(repacked):
            w = g.ggml_new_tensor_3d(self.contexts[2], kind, self.k, self.n, experts)
            buffer = g.ggml_backend_buft_alloc_buffer(buffer_type, 2 * data.nbytes)
            weakref.finalize(self, g.ggml_backend_buffer_free, buffer)
            base = g.ggml_backend_buffer_get_base(buffer)
            _ask_for_huge_pages(base, data.nbytes)
            g.ggml_backend_tensor_alloc(buffer, w, base)
            if repacked and not _is_repacked(w):
                continue
            g.ggml_backend_tensor_set(w, data.ctypes.data, 0, data.nbytes)
            context = self.contexts[0]
            if self.choices is None:
                y = g.ggml_mul_mat(context, w, self.x)
            else:
                y = g.ggml_mul_mat_id(context, w, self.x, self.choices)
            self.graph = g.ggml_new_graph(context)
            g.ggml_build_forward_expand(self.graph, y)
            start = g.ggml_get_data(y) - self.memory.ctypes.data
            self.y = np.ndarray(self.shape, np.float32, self.memory, start)
            return True
        return False

    def with_choices(self, choices: NDArray[np.int32]) -> NDArray[Any]:
        """Run it with other experts for each token."""
        ctypes.memmove(
            native.ggml().ggml_get_data(self.choices), choices.ctypes.data, choices.nbytes
        )
        return self()

    def __call__(self) -> NDArray[Any]:
        g = native.ggml()
        g.ggml_reset(self.contexts[1])
        g.ggml_graph_compute_with_ctx(self.contexts[1], self.graph, torch.get_num_threads())
        return self.y


def _ask_for_huge_pages(address: int, size: int) -> None:
    """As NumPy does for our weights."""
    page, madv_hugepage = 4096, 14
    if size >= 4 << 20:
        start = ctypes.c_void_p(address - address % page)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(size), madv_hugepage)
