"""The KV cache: pages that sequences take as they grow, and that beams share."""

from __future__ import annotations

import contextlib
import mmap
from typing import Any

import numpy as np
from transformers import DynamicCache

from tilekey._arrays import Array

PAGE = 64  # tokens
_TABLE_GRAIN = 4  # pages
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


class PagedCache(DynamicCache):  # type: ignore[misc]
    """An accelerated model's cache. It stores no padding, and its first use gives its shape."""

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        self.owner: object = None
        self.real = np.zeros((0, 0), bool)  # [sequences, columns]: the attention mask so far
        self.lengths = np.zeros(0, np.int64)
        self.table = np.zeros((0, 0), np.int32)
        self.pool: Array = np.zeros(0, np.uint8)
        self.steps: dict[Any, Any] = {}  # what is bound to this pool and a table of this shape
        self._memory = _map(0)
        self._forked = False

    @property
    def nbytes(self) -> int:
        """The size of the pages that hold tokens."""
        return int(np.count_nonzero(self._users()) * self.pool.itemsize)

    # ---- For the model ----

    def start(self, owner: object, page: Any, sequences: int) -> None:
        self.reset()
        self.owner = owner
        self.real = np.zeros((sequences, 0), bool)
        self.lengths = np.zeros(sequences, np.int64)
        self.table = np.zeros((sequences, 0), np.int32)
        self.pool = np.zeros(0, page)

    def _users(self) -> Array:
        held = np.arange(self.table.shape[1]) * PAGE < self.lengths[:, None]
        return np.bincount(self.table[held], minlength=len(self.pool))

    def _grow(self, pages: int) -> None:
        """The old memory is given back as it is copied, so the cache is never held twice."""
        old, new = self._memory, _map(pages * self.pool.itemsize)
        for start in range(0, self.pool.nbytes, _HUGE_PAGE):
            new[start : start + _HUGE_PAGE] = memoryview(old)[start : start + _HUGE_PAGE]
            old.madvise(mmap.MADV_DONTNEED, start, _HUGE_PAGE)
        self._memory, self.pool = new, np.ndarray(pages, self.pool.dtype, new)
        self.steps.clear()

    def reserve(self, added: Array) -> None:
        """Give each sequence pages of its own for this many more tokens."""
        pairs = zip(self.lengths.tolist(), added.tolist(), strict=True)
        if not self._forked and all(more <= -length % PAGE for length, more in pairs):
            return
        had, needed = -(-self.lengths // PAGE), -(-(self.lengths + added) // PAGE)
        users = self._users()
        copies = []
        for sequence in np.flatnonzero((added > 0) & (self.lengths % PAGE > 0)):
            last = self.table[sequence, had[sequence] - 1]
            if users[last] > 1:
                users[last] -= 1
                had[sequence] -= 1
                copies.append((sequence, had[sequence], last))

        if needed.max() > self.table.shape[1]:
            more = -(-needed.max() // _TABLE_GRAIN) * _TABLE_GRAIN - self.table.shape[1]
            self.table = np.pad(self.table, [(0, 0), (0, more)])
            self.steps.clear()
        places = np.arange(self.table.shape[1])
        new = (places >= had[:, None]) & (places < needed[:, None])
        count = int(np.count_nonzero(new))
        if count > np.count_nonzero(users == 0):
            self._grow(2 * (len(self.pool) + count))
        self.table[new] = np.r_[np.flatnonzero(users == 0), len(users) : len(self.pool)][:count]
        for sequence, place, page in copies:
            self.pool[self.table[sequence, place]] = self.pool[page]

    def advance(self, real: Array, added: Array) -> None:
        self.real, self.lengths = np.concatenate([self.real, real], axis=1), self.lengths + added

    # ---- For Transformers ----

    def get_seq_length(self, layer_idx: int = 0) -> int:
        """The columns so far, padding included."""
        return int(self.real.shape[1])

    def crop(self, tokens_to_remove: int) -> None:
        """Drop the last columns. As in Transformers, their number is negative."""
        if tokens_to_remove > 0:
            raise ValueError(f"crop takes minus the columns to remove, not {tokens_to_remove}")
        self.real = self.real[:, : max(0, self.get_seq_length() + int(tokens_to_remove))]
        self.lengths = self.real.sum(axis=1)

    def batch_select_indices(self, indices: Any) -> None:
        if self.owner is None:
            return
        rows = np.asarray(indices)
        self.real, self.lengths, self.table = self.real[rows], self.lengths[rows], self.table[rows]
        self._forked = True

    reorder_cache = batch_select_indices

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.batch_select_indices(np.arange(len(self.lengths)).repeat(repeats))

    def update(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("a PagedCache serves only a model that tilekey has accelerated")

    def __getstate__(self) -> dict[str, Any]:
        used = self.pool[: np.flatnonzero(self._users()).max(initial=-1) + 1]
        return vars(self) | {"pool": used, "steps": {}, "_memory": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._memory = _map(self.pool.nbytes)
        self.pool = np.ndarray(len(self.pool), self.pool.dtype, self._memory)
        self.pool[:] = state["pool"]
