"""The engines' modes, each against the nearest plain one of our own, for each byte moved."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

import tilekey as tk
from peers.contest import Call, Case, Contest, in_turn

# A call, and the bytes that it reads and writes.
Sized = tuple[Call, int]

ROWS, COLUMNS = 2048, 14336
TOKENS, HEADS, CHANNELS, PAGE, COPIES = 4096, 8, 128, 32, 6

QUANTISERS: dict[str, dict[str, Any]] = {
    "up": {"up": True},
    "interleaved": {"interleaved": True},
    "gelu_tanh": {"gate": "gelu_tanh"},
    "clamped, interleaved": {"gate": "clamped", "interleaved": True},
    "uint8": {"dtype": "uint8"},
    "e4m3fn": {"dtype": "e4m3fn"},
    "asymmetric": {"quant_mode": "asymmetric"},
    "blocks of 32": {"block_size": 32},
    "blocks of 128": {"block_size": 128},
    "blocks of 128, e4m3fn": {"block_size": 128, "dtype": "e4m3fn"},
    "q8_0": {"dtype": "q8_0"},
    "q8_K": {"dtype": "q8_K"},
    "quantize": {"gate": None},
}


def quantiser(x: torch.Tensor, up: bool = False, gate: Any = "silu", **options: Any) -> Sized:
    function: Any = partial(tk.swiglu_quant, gate=gate) if gate else tk.quantize
    if up:
        x, options["up"] = x.view(2, ROWS, COLUMNS)
    out = function(x, **options)
    written = sum(part.nbytes for part in out if part is not None)
    return partial(function, x, out=out, **options), x.nbytes * (1 + up) + written


def cache_writer(form: str) -> Sized:
    """A prefill of keys and values; `offsets` is the plain form, with the two as a batch."""
    pages = TOKENS // PAGE
    slots = (torch.randperm(2 * pages)[:pages, None] * PAGE + torch.arange(PAGE)).flatten()
    scales = torch.ones(HEADS if form == "scales for heads" else CHANNELS)

    def arguments() -> dict[str, Any]:
        new = torch.randn(2, TOKENS, HEADS, CHANNELS).bfloat16()
        cache = torch.zeros(2, 2 * pages, HEADS, PAGE, CHANNELS, dtype=torch.int8)
        if form == "offsets":
            var, updates = cache.view(2, HEADS, -1, CHANNELS), new.view(2, HEADS, -1, CHANNELS)
            return {
                "var": var,
                "indices": slots[:2] // 2,
                "updates": updates,
                "quant_scales": scales,
            }
        keys = (
            cache[0].view(-1, HEADS, CHANNELS, PAGE).mT if form == "transposed keys" else cache[0]
        )
        given = {"var": keys, "indices": slots, "updates": new[0], "paged": True}
        given |= {"value_var": cache[1], "value_updates": new[1]}
        if form == "dynamic scales":
            first, second = torch.zeros(cache.shape[:-1])
            return given | {"scale_cache": first, "value_scale_cache": second}
        return given | {
            "quant_scales": scales,
            "value_quant_scales": scales,
            "per_row": len(scales) == HEADS,
        }

    call = in_turn(
        lambda a: tk.quant_update_scatter(**a, reciprocal_scale=True),
        [(arguments(),) for _ in range(COPIES)],
    )
    return call, 2 * TOKENS * HEADS * (3 * CHANNELS + 4 * (form == "dynamic scales"))


def contest(new: Sized, plain: Sized) -> Contest:
    """The two compute different things, so the tests check them, and not this."""
    return Contest(new[0], lambda *_: True, usual=plain[0], work=new[1] / plain[1])


def against_plain_swiglu(options: dict[str, Any]) -> Contest:
    x = torch.randn(2 * COLUMNS).bfloat16().repeat(ROWS, 1)
    return contest(quantiser(x, **options), quantiser(x))


def against_offsets(form: str) -> Contest:
    return contest(cache_writer(form), cache_writer("offsets"))


def cases() -> Iterator[Case]:
    for name, options in QUANTISERS.items():
        yield Case("modes", name, partial(against_plain_swiglu, options))
    for form in "paged", "scales for heads", "dynamic scales", "transposed keys":
        yield Case("modes", form, partial(against_offsets, form))
