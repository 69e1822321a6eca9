"""The cases of gated_delta and causal_conv at Qwen3.5 4B's widths, against ggml.

"ggml" is what llama.cpp runs for the same job, with its copies of the state. "ggml's node" is the
one node that computes, alone.
"""

import ctypes
import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import tilekey as tk
from peers import native
from peers.contest import Call, Case, Contest

HEADS, SIZE, CHANNELS, TAPS = 32, 128, 8192, 4
Floats = NDArray[np.float32]


class Nodes:
    """A context of ggml's, whose tensors NumPy can see."""

    def __init__(self, size: int) -> None:
        self.memory, self.scratch = (
            np.zeros(size + (4 << 20), np.uint8),
            np.empty(1 << 20, np.uint8),
        )
        self.context, self.work = (
            native.ggml().ggml_init(native.Arena(a.nbytes, a.ctypes.data, False))
            for a in (self.memory, self.scratch)
        )
        for context in (self.context, self.work):
            weakref.finalize(self, native.ggml().ggml_free, context)

    def make(self, name: str, *arguments: int) -> int:
        """Each argument is a pointer or an integer."""
        function = native.ggml()[f"ggml_{name}"]
        function.restype = ctypes.c_void_p
        node: int = function(*map(ctypes.c_void_p, (self.context, *arguments)))
        return node

    def array(self, node: int, *shape: int) -> Floats:
        start = native.ggml().ggml_get_data(node) - self.memory.ctypes.data
        return np.ndarray(shape, np.float32, self.memory, start)

    def input(self, values: NDArray[Any]) -> tuple[int, Floats]:
        node = self.make("new_tensor_4d", native.F32, *[*values.shape[::-1], 1, 1][:4])
        array = self.array(node, *values.shape)
        array[...] = values
        return node, array

    def call(self, result: Floats, *nodes: int) -> Call:
        g, graph = native.ggml(), self.make("new_graph")
        for node in nodes:
            g.ggml_build_forward_expand(graph, node)

        def run() -> Floats:
            g.ggml_reset(self.work)
            g.ggml_graph_compute_with_ctx(self.work, graph, torch.get_num_threads())
            return result

        return run


def contest(ours: Call, whole: Call, alone: Call, state: Floats) -> Contest:
    return Contest(
        ours,
        partial(np.allclose, rtol=1e-4, atol=1e-4),
        {"ggml": whole, "ggml's node": alone},
        restore=partial(np.copyto, state, state.copy()),
    )


def rule(sequences: int, tokens: int) -> Contest:
    rng, rows = np.random.default_rng(0), sequences * tokens
    n = Nodes(16 * HEADS * SIZE * (rows + sequences * SIZE))
    inputs = [rng.normal(0, SIZE**-0.5, (sequences, tokens, HEADS // 2, SIZE)) for _ in "qk"]
    inputs += [rng.normal(0, 1, (sequences, tokens, HEADS, SIZE))]
    inputs += [sign * rng.random((sequences, tokens, HEADS, 1)) for sign in (-0.1, 1)]
    inputs += [rng.normal(0, 1, (sequences, HEADS, SIZE, SIZE))]
    nodes, (*arrays, state) = zip(*map(n.input, inputs), strict=True)
    q, k, v, g, beta = (a.reshape(rows, *a.shape[2:]) for a in arrays)
    node = n.make("gated_delta_net", *nodes, 1)
    store = n.make("cpy", n.make("view_1d", node, state.size, v.nbytes), nodes[-1])
    out = n.array(node, *v.shape)
    ours = partial(
        tk.gated_delta, q, k, v, g[..., 0], beta[..., 0], state, tiled_heads=True, out=out
    )
    return contest(ours, n.call(out, store), n.call(out, node), state)


def convolution(sequences: int, tokens: int) -> Contest:
    rng, rows, kept = np.random.default_rng(0), sequences * tokens, TAPS - 1
    n, row = Nodes(32 * CHANNELS * (rows + sequences * TAPS)), 4 * (kept + tokens)
    shapes = [(sequences, tokens, CHANNELS), (CHANNELS, TAPS), (sequences, CHANNELS, kept)]
    nodes, (x, weight, state) = zip(*(n.input(rng.normal(size=s)) for s in shapes), strict=True)
    window = n.make("concat", nodes[2], n.make("transpose", nodes[0]), 0)
    last = n.make("view_3d", window, kept, CHANNELS, sequences, row, row * CHANNELS, 4 * tokens)
    node, store = n.make("ssm_conv", window, nodes[1]), n.make("cpy", last, nodes[2])
    alone = n.make("ssm_conv", n.input(np.dstack([state, x.swapaxes(1, 2)]))[0], nodes[1])
    out = n.array(node, rows, CHANNELS)
    ours = partial(tk.causal_conv, x.reshape(rows, -1), weight, state, out=out)
    return contest(ours, n.call(out, store, node), n.call(n.array(alone, *out.shape), alone), state)


def cases() -> Iterator[Case]:
    shapes = {"decode": (1, 1), "decode, 16 sequences": (16, 1), "prefill of 512": (1, 512)}
    for name, make in [("gated_delta", rule), ("causal_conv", convolution)]:
        for case, shape in shapes.items() if native.ggml() else ():
            yield Case(name, case, partial(make, *shape))
