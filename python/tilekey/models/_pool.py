"""The memory of a KV cache. Which sequence has which page is its owner's business."""

from __future__ import annotations

import contextlib
import mmap
import operator
from typing import Any

import numpy as np

from tilekey._arrays import Array

PAGE = 64  # tokens
_HUGE_PAGE = 2 << 20  # bytes

CACHES = {"int8": "int8", "e4m3fn": "uint8", "e5m2": "uint8", "f16": "float16", "bf16": "uint16"}
"""The dtypes of a cache, and NumPy's that hold their bits."""


def page_dtype(cache: str, layers: int, kv_heads: int, channels: int) -> Any:
    """A page has its tokens' keys and values for every layer, and with 8 bits their scales."""
    codes, shape = np.dtype(CACHES[cache]), (layers, kv_heads, PAGE)
    fields: list[Any] = [(name, codes, (*shape, channels)) for name in ("keys", "values")]
    if codes.itemsize == 1:
        fields += [(name, np.dtype("float32"), shape) for name in ("key_scales", "value_scales")]
    return np.dtype(fields)


def _map(size: int) -> mmap.mmap:
    """Memory that costs nothing until it is written."""
    memory = mmap.mmap(-1, max(1, -(-size // _HUGE_PAGE)) * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


class Pool:
    """Pages of keys and values, from `Decoder.new_pool`. It serves one step at a time."""

    def __init__(self, owner: object, page: Any, pages: int, memory: Any = None) -> None:
        if operator.index(pages) < 0:
            raise ValueError(f"pages is {pages}, but it must not be negative")
        self.owner = owner
        self.steps: dict[Any, Any] = {}  # recordings, which are bound to this memory
        self.states: Pool | None = None  # of recurrent layers: a record for each slot
        self.history = 0  # a digest of its tokens, if there are ranks to compare it
        self._memory = _map(operator.index(pages) * page.itemsize) if memory is None else None
        self._pages: Array = np.ndarray(pages, page, self._memory or memoryview(memory))
        self._whole = True

    @property
    def pages(self) -> Array:
        """One record for each page. `pool.pages[i] = pool.pages[j]` copies one."""
        if not self._whole:
            raise RuntimeError("the cache was interrupted while it grew, and has lost its contents")
        return self._pages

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
        old, new = self._memory, _map(pages * had.itemsize)
        self.steps.clear()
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
            self.steps.clear()
            self.states.grow(slots)

    def _first(self, pages: int) -> Pool:
        """A pool that has only the first pages, in this one's memory."""
        view = object.__new__(Pool)
        vars(view).update(vars(self), steps={}, _pages=self.pages[:pages])
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.pages, self.history, self.states
        return Pool, (self.owner, self.pages.dtype, len(self)), contents

    def __setstate__(self, state: tuple[Array, int, Pool | None]) -> None:
        self.pages[...], self.history, self.states = state
