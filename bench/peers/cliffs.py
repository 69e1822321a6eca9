"""Awkward shapes, strides and data, of about 2^21 elements: each beside a peer, and beside the
usual call for each byte moved."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tilekey as tk
from peers import movers
from peers.contest import Case, Contest

N = 1 << 21


def close(ours: Any, theirs: Any) -> bool:
    ours = ours[0] if isinstance(ours, tuple) else ours
    theirs = theirs[0] if isinstance(theirs, tuple) else theirs
    return bool((ours.float() - theirs.float()).abs().max() <= 1)


def eager_quantize(t: Tensor, static: bool) -> Tensor:
    scaled = t if static else t * (127 / t.abs().amax(-1, keepdim=True))
    return scaled.round().clamp(-128, 127).to(torch.int8)


def quantiser(
    gated: bool,
    columns: int,
    transposed: bool = False,
    static: bool = False,
    dtype: torch.dtype = torch.float32,
) -> Contest:
    function: Any = tk.swiglu_quant if gated else tk.quantize
    function = partial(function, quant_mode="static" if static else "dynamic")
    x = torch.randn(N, dtype=dtype)
    x = x.view(columns, -1).T if transposed else x.view(-1, columns)

    def eager() -> Tensor:
        t = x.float()
        gate, up = t.chunk(2, -1)
        return eager_quantize(torch.nn.functional.silu(gate) * up if gated else t, static)

    contest = Contest(partial(function, x), close, {"eager": eager})
    if transposed:
        contest.peers["copying first"] = lambda: function(x.contiguous())
    contest.usual = partial(function, torch.randn(N // 4096, 4096, dtype=dtype))
    contest.work = 1 + (not static) * 4 / columns / (5 - gated / 2)
    return contest


def dequantize(columns: int, transposed: bool = False) -> Contest:
    q, scales = torch.randint(-99, 99, [N], dtype=torch.int8), torch.rand(N // columns)
    rows = q.view(columns, -1).T if transposed else q.view(-1, columns)
    return Contest(
        partial(tk.dequantize, rows, scales, per_row=True),
        close,
        {"eager": lambda: rows * scales[:, None]},
        partial(tk.dequantize, q.view(-1, 4096), torch.rand(N // 4096), per_row=True),
        1 + 4 / columns / 5,
    )


def shuffled_scatter() -> Contest:
    new, scales, slots = torch.randn(N // 64, 1, 64), torch.ones(64), torch.randperm(N // 64)
    cache = torch.zeros(N // 64 // 16, 1, 16, 64, dtype=torch.int8)
    scatter = partial(tk.quant_update_scatter, updates=new, quant_scales=scales, paged=True)

    def eager() -> Tensor:
        cache.view(-1, 64)[slots] = eager_quantize(new[:, 0] / scales, True)
        return cache

    usual = partial(scatter, cache, torch.arange(N // 64))
    return Contest(
        partial(scatter, cache, slots), close, {"eager": eager}, usual, restore=cache.zero_
    )


def transposed_addr(into_rows: bool) -> Contest:
    matrix, vector = torch.randn(1024, 1024), torch.randn(1024)
    out = torch.empty(1024, 1024) if into_rows else None
    ours, eager, usual = (
        partial(function, a, vector, vector, out=out)
        for function, a in [(tk.addr, matrix.T), (torch.addr, matrix.T), (tk.addr, matrix)]
    )
    return Contest(ours, close, {"eager": eager}, usual, restore=lambda: None)


def unique(change: Callable[[Tensor], Tensor], usual: str, with_all: bool) -> Contest:
    plain = movers.unique_inputs(N)[usual]()
    contest = movers.unique(lambda: change(plain.clone()), with_all)
    contest.usual = partial(tk.unique, plain, return_inverse=with_all, return_counts=with_all)
    return contest


def first_seen(usual: str, with_all: bool) -> Contest:
    """No peer has this order."""
    x = movers.unique_inputs(N)[usual]()
    call = partial(tk.unique, x, return_inverse=with_all, return_counts=with_all)
    return Contest(partial(call, sorted=False), movers.all_equal, usual=call)


def half_nan() -> Contest:
    """PyTorch keeps each NaN, and so is no peer."""
    contest = unique(partial(half, torch.nan), "random f32", False)
    contest.agree = lambda *both: movers.all_equal(*(torch.as_tensor(t).nan_to_num() for t in both))
    del contest.peers["eager"]
    return contest


def half(value: float, x: Tensor) -> Tensor:
    return x.masked_fill(torch.rand(N) < 0.5, value)


UNIQUE: dict[str, tuple[Callable[[Tensor], Tensor], str]] = {
    "ids with one outlier": (lambda x: x.index_fill(0, torch.tensor(N // 3), 2**60), "token ids"),
    "a strided slice of ids": (lambda x: x.repeat_interleave(2)[::2], "token ids"),
    "20 clusters": (lambda x: (x % 20 << 50) + (x >> 44), "random int64"),
    "normal f32": (lambda x: x, "random f32"),
    "half zeros": (partial(half, 0), "random f32"),
    "sorted": (lambda x: x.sort().values, "random int32"),
    "reversed": (lambda x: x.sort(descending=True).values, "random int32"),
}


def cases() -> Iterator[Case]:
    made: dict[str, Callable[[], Contest]] = {
        "addr(A.T)": partial(transposed_addr, False),
        "addr(A.T), into rows": partial(transposed_addr, True),
        "quantize(x.T)": partial(quantiser, False, 512, True),
        "quantize(x.T), bf16": partial(quantiser, False, 1024, True, dtype=torch.bfloat16),
        "swiglu_quant(x.T)": partial(quantiser, True, 512, True),
    }
    for n in (128, 64, 32, 16, 4):
        made[f"quantize, rows of {n}"] = partial(quantiser, False, n)
        made[f"quantize, static, rows of {n}"] = partial(quantiser, False, n, static=True)
        made[f"swiglu_quant, rows of {n}"] = partial(quantiser, True, n)
    made["dequantize, rows of 4"] = partial(dequantize, 4)
    made["dequantize(q.T)"] = partial(dequantize, 512, True)
    made["scatter, one head of 64, shuffled slots"] = shuffled_scatter
    for with_all, suffix in [(True, ""), (False, ", values only")]:
        for name, (change, usual) in UNIQUE.items():
            made[f"unique, {name}{suffix}"] = partial(unique, change, usual, with_all)
        for usual in ("token ids", "random int32"):
            made[f"unique, first seen of {usual}{suffix}"] = partial(first_seen, usual, with_all)
    made["unique, half NaN, values only"] = half_nan
    yield from (Case("cliffs", name, make) for name, make in made.items())
