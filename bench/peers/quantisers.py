"""The cases of swiglu_quant and quant_update_scatter."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tilekey as tk
from peers import native
from peers.contest import Case, Contest, compiled, in_turn


def plain_swiglu(x: Tensor, smooth: Tensor | None, groups: Tensor | None) -> tuple[Tensor, Tensor]:
    gate, up = x.chunk(2, dim=-1)
    t = torch.nn.functional.silu(gate.float()) * up
    if smooth is not None:
        t *= smooth[groups]
    top = t.abs().amax(dim=-1).clamp(min=1e-8)
    return t.mul_((127 / top)[:, None]).round_().to(torch.int8), top / 127


def swiglu_agrees(ours: Any, theirs: Any) -> bool:
    close = torch.allclose(ours[1], theirs[1], rtol=2e-5)
    return bool(close and (ours[0].short() - theirs[0]).abs().max() <= 1)


def q8_0_agrees(ours: Tensor, theirs: Tensor) -> bool:
    """Within a step, in values and in the bits of scales."""
    a, b = (blocks.view(-1, native.Q8_0_BYTES) for blocks in (ours, theirs))
    scales = a[:, :2].contiguous().view(torch.int16) - b[:, :2].contiguous().view(torch.int16)
    values = a[:, 2:].view(torch.int8).short() - b[:, 2:].view(torch.int8)
    return bool(scales.abs().max() <= 1 and values.abs().max() <= 1)


def swiglu_q8_0(rows: int, n: int) -> Contest:
    x = torch.randn(rows, 2 * n)
    y, _ = tk.swiglu_quant(x, dtype="q8_0")
    peers = {"ggml": native.ggml_swiglu_q8_0(x)}
    return Contest(lambda: tk.swiglu_quant(x, dtype="q8_0", out=y)[0], q8_0_agrees, peers)


def swiglu(rows: int, n: int, experts: int, dtype: torch.dtype) -> Contest:
    x = torch.randn(rows, 2 * n).to(dtype)
    out = torch.empty(rows, n, dtype=torch.int8), torch.empty(rows)
    smooth = groups = ends = None
    if experts:
        smooth = torch.rand(experts, n) + 0.5
        groups = (torch.rand(rows) ** 2 * experts).long().sort().values
        ends = torch.bincount(groups, minlength=experts).cumsum(0)
    contest = Contest(lambda: tk.swiglu_quant(x, smooth, None, ends, out=out), swiglu_agrees)
    contest.peers["eager"] = partial(plain_swiglu, x, smooth, groups)
    contest.peers["compile"] = partial(compiled(plain_swiglu), x, smooth, groups)
    return contest


def plain_static(x: Tensor, smooth: Tensor, offsets: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    t = torch.nn.functional.silu(gate.float()) * up
    return t.mul_(smooth).add_(offsets).round_().clamp_(-128, 127).to(torch.int8)


def static_swiglu(rows: int, n: int, factors: int, dtype: torch.dtype) -> Contest:
    tensors = torch.randn(rows, 2 * n).to(dtype), torch.rand(factors) * 20, torch.randn(factors)
    y = torch.empty(rows, n, dtype=torch.int8)
    return Contest(
        lambda: tk.swiglu_quant(*tensors, quant_mode="static", out=y)[0],
        lambda ours, theirs: bool((ours.short() - theirs).abs().max() <= 1),
        {
            "eager": partial(plain_static, *tensors),
            "compile": partial(compiled(plain_static), *tensors),
        },
    )


def plain_scatter(
    var: Tensor, place: tuple[Any, ...], updates: Tensor, scales: Tensor, multiply: bool
) -> Tensor:
    v = updates * scales if multiply else updates / scales
    if var.dtype == torch.int8:
        var[place] = v.round_().clamp_(-128, 127).to(torch.int8)
    else:
        largest = torch.finfo(var.dtype).max
        var.view(torch.uint8)[place] = v.clamp_(-largest, largest).to(var.dtype).view(torch.uint8)
    return var


def scatter(
    cache: list[int], shape: list[int], copies: int, dtype: torch.dtype, multiply: bool
) -> Contest:
    paged = shape[0] != cache[0]
    axis = 1 if paged else len(shape) - 2
    batches = torch.randperm(cache[0])[: shape[0]] if paged else torch.arange(shape[0])
    offsets = torch.randint(cache[axis] - shape[axis] + 1, [shape[0]])
    indices = torch.stack([batches, offsets], dim=1) if paged else offsets
    # PyTorch indexes batch and position together, which puts those two dimensions first.
    positions = offsets[:, None] + torch.arange(shape[axis])
    place = (batches[:, None], *[slice(None)] * (axis - 1), positions)
    scales, updates = torch.rand(shape[-1]) / 20 + 0.01, torch.randn(shape).bfloat16()

    if multiply:
        scales = 1 / scales
    ours = partial(tk.quant_update_scatter, axis=axis, reciprocal_scale=multiply)

    def buffers() -> list[tuple[Any, ...]]:
        return [(torch.zeros(cache, dtype=dtype), updates.clone()) for _ in range(copies)]

    def with_torch(function: Any) -> Any:
        sets = [(var, place, new.movedim(axis, 1), scales, multiply) for var, new in buffers()]
        return in_turn(function, sets)

    return Contest(
        in_turn(lambda var, u: ours(var, indices, u, scales), buffers()),
        lambda ours, theirs: torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)),
        {"eager": with_torch(plain_scatter), "compile": with_torch(compiled(plain_scatter))},
    )


def cases(everything: bool) -> Iterator[Case]:
    floats = {"bf16": torch.bfloat16, "f32": torch.float32}
    caches = {"int8": torch.int8, "e4m3fn": torch.float8_e4m3fn}
    if everything:
        floats["f16"], caches["e5m2"] = torch.float16, torch.float8_e5m2
    shapes = [(1, 14336, 0), (32, 14336, 0), (2048, 14336, 0), (4096, 768, 64), (512, 1536, 0)]
    for rows, n, experts in [*shapes, (37, 1001, 0)]:
        for name, dtype in floats.items():
            title = f"{rows}x{n}{' in 64 groups' * bool(experts)}, {name}"
            yield Case("swiglu_quant", title, partial(swiglu, rows, n, experts, dtype))
            for mode, factors in {"tensor": 1, "channel": n}.items() if everything else ():
                make = partial(static_swiglu, rows, n, factors, dtype)
                yield Case("swiglu_quant", f"{rows}x{n}, {name}, static per {mode}", make)
        if native.ggml() and not experts and n % native.Q8_0_VALUES == 0:
            yield Case("swiglu_quant", f"{rows}x{n}, f32 to q8_0", partial(swiglu_q8_0, rows, n))
    for title, cache, shape, copies in [
        ("decode", [32, 8, 4096, 128], [32, 8, 1, 128], 1),
        ("prefill (cold)", [4, 8, 4096, 128], [4, 8, 2048, 128], 6),
        ("one sequence", [1, 4096, 128], [1, 1024, 128], 1),
        ("wide", [128, 48, 2048], [128, 24, 2048], 1),
        ("paged", [2048, 16, 8, 128], [512, 1, 8, 128], 1),
        ("narrow", [24, 4096, 2], [24, 512, 2], 1),
    ]:
        for name, dtype in caches.items():
            for multiply in (False, True) if everything else (False,):
                make = partial(scatter, cache, shape, copies, dtype, multiply)
                suffix = ", multiplying" * multiply
                yield Case("quant_update_scatter", f"{title}, {name}{suffix}", make)
