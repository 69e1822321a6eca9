"""The memory of a KV cache. Which sequence has which page is its owner's business."""

from __future__ import annotations

import contextlib
import mmap
import operator
from typing import Any, NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey.models._layout import Layout

_HUGE_PAGE = 2 << 20  # bytes


class Held(NamedTuple):
    """What one layer has in a pool."""

    table: int  # which page table, or which part of the state, finds it
    arrays: dict[str, Array]  # each has a row for each page or slot


class Views(NamedTuple):
    layers: dict[int, Held]
    state_lengths: list[Array]  # for each part of the state: the tokens that each slot has taken


def map_memory(size: int) -> mmap.mmap:
    """Memory that costs nothing until it is written."""
    memory = mmap.mmap(-1, max(1, -(-size // _HUGE_PAGE)) * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


class Pool:
    """Pages of keys and values, from `Decoder.new_pool`. It serves one step at a time."""

    def __init__(self, layout: Layout, pages: int, memory: Any = None, slots: int = 0) -> None:
        if operator.index(pages) < 0:
            raise ValueError(f"pages is {pages}, but it must not be negative")
        self.layout, size = layout, layout.page_bytes
        self.steps: dict[Any, Any] = {}  # recordings, which are bound to this memory
        self.states: Pool | None = None  # of recurrent layers: a record for each slot
        if layout.slot_bytes:
            self.states = Pool(Layout(None, 0, layout.slot_bytes, ()), slots)
        self.history = 0  # a digest of its tokens, if there are ranks to compare it
        self._memory = map_memory(operator.index(pages) * size) if memory is None else None
        self._pages: Array = np.ndarray(pages, f"V{size}", self._memory or memoryview(memory))
        self._views: Views | None = None
        self._whole = True

    @property
    def pages(self) -> Array:
        """One record for each page. `pool.pages[i] = pool.pages[j]` copies one."""
        if not self._whole:
            raise RuntimeError("the cache was interrupted while it grew, and has lost its contents")
        return self._pages

    def views(self) -> Views:
        """Each layer's part of the pages and of the states."""
        pages, slots = self.pages, (self if self.states is None else self.states).pages
        if self._views is None:
            tables = [pages.view(record) for record in self.layout.tables]
            states = [slots.view(record) for record in self.layout.states]
            layers = {
                int(name): Held(table, {n: records[name][n] for n in records.dtype[name].names})
                for table, records in (*enumerate(tables), *enumerate(states))
                for name in records.dtype.names
                if name != "length"
            }
            self._views = Views(layers, [records["length"] for records in states])
        return self._views

    def _unbind(self) -> None:
        self.steps.clear()
        self._views = None

    @property
    def nbytes(self) -> int:
        """Its size. Pages take memory only once they are written."""
        return int(self._pages.nbytes) + (self.states.nbytes if self.states else 0)

    def __len__(self) -> int:
        return len(self._pages)

    def grow(self, pages: int) -> None:
        """Have this many pages. The old memory is given back as it is copied, never held twice."""
        had = self.pages
        if pages <= len(had):
            return
        if self._memory is None:
            raise ValueError("a pool in memory of your own cannot grow")
        old, new = self._memory, map_memory(pages * had.itemsize)
        self._unbind()
        self._whole = False
        for start in range(0, had.nbytes, _HUGE_PAGE):
            new[start : start + _HUGE_PAGE] = memoryview(old)[start : start + _HUGE_PAGE]
            with contextlib.suppress(OSError):  # locked memory stays until it is unmapped
                old.madvise(mmap.MADV_DONTNEED, start, _HUGE_PAGE)
        self._memory, self._pages = new, np.ndarray(pages, had.dtype, new)
        self._whole = True

    def grow_states(self, slots: int) -> None:
        """Have this many slots, if the model has recurrent layers."""
        if self.states is not None and slots > len(self.states):
            self._unbind()
            self.states.grow(slots)

    def _first(self, pages: int) -> Pool:
        """A pool that has only the first pages, in this one's memory."""
        view = object.__new__(Pool)
        vars(view).update(vars(self), steps={}, _views=None, _pages=self.pages[:pages])
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.pages, self.history, self.states
        return Pool, (self.layout, len(self)), contents

    def __setstate__(self, state: tuple[Array, int, Pool | None]) -> None:
        self.pages[...], self.history, self.states = state
