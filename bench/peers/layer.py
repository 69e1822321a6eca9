"""The cases of rms_norm_quant, rope, route and combine, against torch.compile."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tilekey as tk
from peers.contest import Case, Contest, compiled
from peers.products import agrees


def against(ours: Callable[..., Any], theirs: Callable[..., Any], *arguments: Tensor) -> Contest:
    peers = {"torch.compile": compiled(theirs), "PyTorch": theirs}
    return Contest(
        partial(ours, *arguments),
        lambda a, b: agrees(a[0], b[0]),
        {name: partial(peer, *arguments) for name, peer in peers.items()},
    )


def norm(tokens: int, width: int) -> Contest:
    def theirs(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        t = torch.nn.functional.rms_norm(x, [width], weight, 1e-6)
        scale = t.abs().amax(1, keepdim=True) / 127
        return (t / scale).round().to(torch.int8), scale

    return against(tk.rms_norm_quant, theirs, torch.randn(tokens, width), torch.rand(width))


def rope(tokens: int, width: int) -> Contest:
    def theirs(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor) -> Tensor:
        (a, b), c, s = x.chunk(2, 2), cos[positions, None], sin[positions, None]
        return torch.cat([a * c - b * s, b * c + a * s], 2)

    x, tables = torch.randn(tokens, width // 64, 64), torch.rand(2, tokens, 32)
    return against(tk.rope, theirs, x, *tables, torch.arange(tokens))


def combine(tokens: int, width: int) -> Contest:
    def theirs(y: Tensor, weights: Tensor, places: Tensor) -> Tensor:
        return (y[places] * weights[..., None]).sum(1)

    r = tk.route(torch.randn(tokens, 128), 8)
    return against(tk.combine, theirs, torch.randn(8 * tokens, width), r.weights, r.places)


def route(tokens: int) -> Contest:
    def theirs(logits: Tensor) -> tuple[Tensor, ...]:
        top, experts = logits.topk(8)
        ordered, order = experts.flatten().sort(stable=True)
        totals = torch.searchsorted(ordered, torch.arange(128), right=True)
        return top.softmax(1), experts, order.argsort(), order // 8, totals

    return against(partial(tk.route, top_k=8), theirs, torch.randn(tokens, 128))


def cases() -> Iterator[Case]:
    for name, make in [("rms_norm_quant", norm), ("rope", rope), ("combine", combine)]:
        for width in (576, 4096):
            yield Case(name, f"2048x{width}, f32", partial(make, 2048, width))
    yield Case("route", "2048x128, top 8", partial(route, 2048))
