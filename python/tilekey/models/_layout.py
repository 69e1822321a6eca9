"""Where each layer keeps its keys and values, or its recurrent state."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilekey._arrays import CACHE_LINE
from tilekey.models._architecture import Architecture
from tilekey.models._ranks import Ranks

PAGE = 64  # tokens, by default
SHARED_PAGE = 16  # under a prefix cache, which shares only whole pages
PAGE_GRAIN = 16  # at which every part of a page starts on a cache line

CACHES = {"int8": "int8", "e4m3fn": "uint8", "e5m2": "uint8", "f16": "float16", "bf16": "uint16"}
"""The dtypes of a cache, and NumPy's that hold their bits."""


@dataclass(frozen=True)
class Layout:
    """What a pool's pages hold, from `Decoder.layout`."""

    owner: object = field(repr=False)
    page_length: int
    page_bytes: int
    windows: tuple[int | None, ...]  # for each page table: how many tokens a query sees through it
    slot_bytes: int = 0  # if the recurrent states have slots, and do not lie in pages

    # A page of each table, and each part of a state, as a record with a field for each layer.
    tables: tuple[Any, ...] = field(default=(), repr=False)
    states: tuple[Any, ...] = field(default=(), repr=False)

    @property
    def state_parts(self) -> int:
        """How many slots or pages a sequence's recurrent state takes."""
        return len(self.states)


def _keys_and_values(cache: str, kv_heads: int, length: int, channels: int) -> Any:
    codes = np.dtype(CACHES[cache])
    fields: list[Any] = [(name, codes, (kv_heads, length, channels)) for name in ("keys", "values")]
    if codes.itemsize == 1:
        fields += [(name, "float32", (kv_heads, length)) for name in ("key_scales", "value_scales")]
    return np.dtype(fields)


def _record(fields: Mapping[Any, Any], size: int) -> Any:
    names = [str(name) for name in fields]
    return np.dtype({"names": names, "formats": list(fields.values()), "itemsize": size})


def _split(sizes: Mapping[int, int], room: int) -> list[list[int]]:
    """The layers in order, as many at a time as fit."""
    parts: list[list[int]] = []
    for number, size in sizes.items():
        if not parts or sum(sizes[n] for n in parts[-1]) + size > room:
            parts.append([])
        parts[-1].append(number)
    return parts


def _tables_by_window(a: Architecture, sizes: Mapping[int, int]) -> list[list[int]]:
    """The layers that see furthest fill a page, so that the memory that grows has no gaps."""
    windows = {a.layers[n].window for n in sizes}
    kinds = [
        {n: size for n, size in sizes.items() if a.layers[n].window == window}
        for window in sorted(windows, key=lambda window: (window is not None, -(window or 0)))
    ]
    room = max(sum(kinds[0].values()), *sizes.values())
    return [part for kind in kinds for part in _split(kind, room)]


def _window(a: Architecture, table: list[int]) -> int | None:
    windows = [a.layers[n].window or 0 for n in table]
    return max(windows) if windows and all(windows) else None


def layout_of(
    owner: object, a: Architecture, cache: str, ranks: Ranks, length: int, by_kind: bool
) -> Layout:
    if operator.index(length) < 1 or length % PAGE_GRAIN:
        raise ValueError(f"page_length is {length}, but it must be a multiple of {PAGE_GRAIN}")
    states = {n: a.state_dtype() for n, kind in enumerate(a.layers) if kind.recurrent}
    state_sizes = {n: state.itemsize for n, state in states.items()}
    cached = [n for n in range(len(a.layers)) if n not in states and a.block(n).source == n]

    def held(number: int, tokens: int, among: Ranks) -> Any:
        b = a.block(number)
        heads = among.share(b.kv_heads)
        return _keys_and_values(cache, heads.stop - heads.start, tokens, b.channels)

    # Every rank must have the same tables, so they follow from the whole model's sizes.
    per_token = {n: held(n, 1, Ranks()).itemsize for n in cached}
    tables = _tables_by_window(a, per_token) if by_kind and cached else [cached]

    # A part of a state has at least one layer's, and then the count of its tokens.
    state_bytes = (max if by_kind else sum)(state_sizes.values()) + CACHE_LINE if states else 0
    if by_kind and states and cached:
        token_bytes = max(sum(per_token[n] for n in table) for table in tables)
        length *= -(-state_bytes // (length * token_bytes))

    pages = [{n: held(n, length, ranks) for n in table} for table in tables]
    page_bytes = max(sum(layer.itemsize for layer in page.values()) for page in pages)
    page_bytes = max(page_bytes, 2 * length)  # a scheduler cannot count pages of no size
    if by_kind:
        page_bytes = state_bytes = max(page_bytes, state_bytes)
    parts = _split(state_sizes, state_bytes - CACHE_LINE)
    return Layout(
        owner,
        length,
        page_bytes,
        windows=tuple(_window(a, table) for table in tables),
        slot_bytes=0 if by_kind else state_bytes,
        tables=tuple(_record(page, page_bytes) for page in pages),
        states=tuple(
            _record({n: states[n] for n in part} | {"length": np.int64}, state_bytes)
            for part in parts
        ),
    )
