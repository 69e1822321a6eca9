"""The cases of attention, against ggml in each of its forms and PyTorch in f32."""

import ctypes
import itertools
import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

import gguf
import numpy as np
import torch

import tilekey as tk
from peers import native
from peers.contest import Call, Case, Contest
from peers.products import Array, rng, rotating

F16 = 1  # ggml's type
HEADS = [(32, 8, 128), (9, 3, 64), (32, 32, 96)]
CACHES = {"int8": torch.int8, "e4m3fn": torch.float8_e4m3fn, "bf16": torch.bfloat16}
PAGE = 16


def ours(q: Array, kv: Array, cache: str) -> Call:
    """`kv` is [2, kv heads, length, channels]. It goes into shuffled pages."""
    _, heads, length, channels = kv.shape
    table = torch.randperm(length // PAGE)[None]
    room = np.zeros((2, length // PAGE, heads, PAGE, channels * CACHES[cache].itemsize), np.uint8)
    keys, values = torch.from_numpy(room).view(CACHES[cache])
    scales = [None] * 2 if cache == "bf16" else np.zeros(room.shape[:-1], np.float32)
    slots = (table.T * PAGE + torch.arange(PAGE)).flatten()
    for var, new, scale in zip((keys, values), kv, scales, strict=True):
        tk.quant_update_scatter(var, slots, new.swapaxes(0, 1), paged=True, scale_cache=scale)
    options: dict[str, Any] = {"page_table": table, "query_lengths": np.array([len(q)])}
    options |= {"key_scales": scales[0], "value_scales": scales[1], "out": np.empty_like(q)}
    return partial(tk.attention, q, keys, values, np.array([length]), **options)


def sees(queries: int, length: int) -> Array:
    return np.tri(queries, length, length - queries, bool)


class Ggml:
    """One graph, over an f16 or q8_0 cache that is laid out by head or by token."""

    def __init__(self, q: Array, kv: Array, flash: bool, quantised: bool, by_head: bool) -> None:
        g, (queries, heads, channels), length = native.ggml(), q.shape, kv.shape[2]
        scores = 0 if flash else 8 * queries * heads * length
        self.memory = np.empty(
            kv.nbytes + 4 * q.nbytes + scores + 4 * queries * length + (1 << 20), np.uint8
        )
        self.scratch = np.empty(scores + 2 * q.nbytes + (8 << 20), np.uint8)
        self.context, self.work = (
            g.ggml_init(native.Arena(a.nbytes, a.ctypes.data, False))
            for a in (self.memory, self.scratch)
        )
        for context in (self.context, self.work):
            weakref.finalize(self, g.ggml_free, context)

        def cached(array: Array, quantised: bool, by_head: bool) -> int:
            laid = np.ascontiguousarray(array if by_head else array.swapaxes(0, 1))
            data = (
                gguf.quantize(laid, gguf.GGMLQuantizationType.Q8_0)
                if quantised
                else laid.astype(np.float16)
            )
            tensor = self._tensor(native.Q8_0 if quantised else F16, laid.shape, data)
            return tensor if by_head else self._swapped(tensor)

        rows, keys = (
            self._swapped(self._tensor(native.F32, q.shape, q)),
            cached(kv[0], quantised, by_head),
        )
        hidden = np.where(sees(queries, length), 0, -np.inf).astype(np.float16)
        mask, scale = self._tensor(F16, (1, *hidden.shape), hidden), channels**-0.5
        if flash:
            values = cached(kv[1], quantised, by_head)
            y = g.ggml_flash_attn_ext(self.context, rows, keys, values, mask, scale, 0, 0)
        else:  # values are then transposed, and so cannot be quantised
            weights = g.ggml_soft_max_ext(
                self.context, g.ggml_mul_mat(self.context, keys, rows), mask, scale, 0
            )
            y = g.ggml_mul_mat(self.context, cached(kv[1].swapaxes(1, 2), False, True), weights)
            y = g.ggml_cont(self.context, self._swapped(y))
        self.graph = g.ggml_new_graph(self.context)
        g.ggml_build_forward_expand(self.graph, y)
        self.y = np.ndarray(
            q.shape, np.float32, self.memory, g.ggml_get_data(y) - self.memory.ctypes.data
        )

    def _tensor(self, kind: int, shape: tuple[int, ...], data: Array) -> int:
        g = native.ggml()
        tensor: int = g.ggml_new_tensor_3d(self.context, kind, *shape[::-1])
        ctypes.memmove(g.ggml_get_data(tensor), data.ctypes.data, data.nbytes)
        return tensor

    def _swapped(self, tensor: int) -> int:
        return int(native.ggml().ggml_permute(self.context, tensor, 0, 2, 1, 3))

    def __call__(self) -> Array:
        g = native.ggml()
        g.ggml_reset(self.work)
        g.ggml_graph_compute_with_ctx(self.work, self.graph, torch.get_num_threads())
        return self.y


def pytorch(q: Array, kv: Array) -> Call:
    rows, (keys, values) = torch.tensor(q).swapaxes(0, 1)[None], torch.tensor(kv)[:, None]
    square = len(q) == kv.shape[2]
    mask = None if square or len(q) == 1 else torch.tensor(sees(len(q), kv.shape[2]))
    attend = torch.nn.functional.scaled_dot_product_attention
    return lambda: attend(rows, keys, values, mask, is_causal=square, enable_gqa=True).swapaxes(
        1, 2
    )


def agrees(ours: Any, theirs: Any) -> bool:
    """Each has rounded the cache in its own way."""
    a, b = (torch.as_tensor(y).flatten() for y in (ours, theirs))
    return bool((a - b).norm() < 0.06 * a.norm())


def contest(heads: tuple[int, int, int], queries: int, length: int, cache: str) -> Contest:
    q = rng.standard_normal((queries, heads[0], heads[2]), np.float32)
    kv = rng.standard_normal((2, heads[1], length, heads[2]), np.float32)
    cold = queries == 1
    peers = {"PyTorch": rotating(partial(pytorch, q, kv), kv.nbytes, cold)}
    for form in itertools.product([True, False], repeat=3) if native.ggml() else []:
        name = f"ggml {'flash ' * form[0]}{'q8_0' if form[1] else 'f16'}{' by head' * form[2]}"
        peers[name] = rotating(partial(Ggml, q, kv, *form), kv.nbytes // 2, cold)
    call = rotating(partial(ours, q, kv, cache), kv.nbytes // 4, cold)
    return Contest(call, agrees, peers, forms_of="ggml")


def cases(everything: bool) -> Iterator[Case]:
    sizes = [(1, 8192), (512, 512), *([(1, 512), (1, 32768), (512, 4608)] if everything else [])]
    for heads, (queries, length) in itertools.product(HEADS if everything else HEADS[:1], sizes):
        for cache in CACHES if everything else ["int8"]:
            name = f"{heads[0]}/{heads[1]}x{heads[2]}, {queries} at {length}, {cache}"
            yield Case("attention", name, partial(contest, heads, queries, length, cache))
