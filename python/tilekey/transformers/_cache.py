"""Transformers' cache: sequences take a pool's pages as they grow, and beams share them."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from transformers import DynamicCache

from tilekey._arrays import Array
from tilekey.models import Decoder, Layout, Pool
from tilekey.models._layout import PAGE


class PagedCache(DynamicCache):  # type: ignore[misc]
    """An accelerated model's cache. It stores no padding, and its first use gives its shape."""

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        self.pool = Pool(Layout(None, PAGE, 1, ()), 0)
        self.real = np.zeros((0, 0), bool)  # [sequences, columns]: the attention mask so far
        self.lengths = np.zeros(0, np.int64)
        self.table = np.zeros((0, 0), np.int64)
        self.slots = np.zeros(0, np.int64)  # of the sequences' recurrent states
        self._depth = 0
        self._forked = False

    @property
    def nbytes(self) -> int:
        """The size of the pages that hold tokens, and of any recurrent states."""
        slot = self.pool.states.pages.itemsize if self.pool.states else 0
        pages = np.count_nonzero(self._users()) * self.pool.pages.itemsize
        return int(pages + len(np.unique(self.slots)) * slot)

    # ---- For the model ----

    def start(self, decoder: Decoder, sequences: int) -> None:
        self.reset()
        self.pool = decoder.new_pool(0, slots=sequences)
        self.slots = np.arange(sequences)
        self.real = np.zeros((sequences, 0), bool)
        self.lengths = np.zeros(sequences, np.int64)
        self.table = np.zeros((sequences, 0), np.int64)
        self._depth = len(decoder.architecture.layers)

    def _users(self) -> Array:
        held = np.arange(self.table.shape[1]) * PAGE < self.lengths[:, None]
        return np.bincount(self.table[held], minlength=len(self.pool))

    def _part_states(self, states: Pool) -> None:
        """Sequences that were forked from one share its state until now."""
        count = len(self.slots)
        taken, firsts = np.unique(self.slots, return_index=True)
        self.pool.grow_states(count)
        sharers, free = (
            np.setdiff1d(np.arange(count), firsts),
            np.setdiff1d(np.arange(count), taken),
        )
        for sequence, slot in zip(sharers, free, strict=False):
            states.pages[slot] = states.pages[self.slots[sequence]]
            self.slots[sequence] = slot

    def reserve(self, added: Array) -> None:
        """Give each sequence pages of its own for this many more tokens.

        The table changes last, so that an interrupt leaves none that points to a half-made copy.
        """
        if self._forked and self.pool.states is not None:
            self._part_states(self.pool.states)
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

        table = np.pad(self.table, [(0, 0), (0, max(0, needed.max() - self.table.shape[1]))])
        places = np.arange(table.shape[1])
        new = (places >= had[:, None]) & (places < needed[:, None])
        count, free = int(np.count_nonzero(new)), np.flatnonzero(users == 0)
        if count > len(free):
            self.pool.grow(2 * (len(self.pool) + count))
        table[new] = np.r_[free, len(users) : len(self.pool)][:count]
        for sequence, place, page in copies:
            self.pool.pages[table[sequence, place]] = self.pool.pages[page]
        self.table = table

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
        kept = max(0, self.get_seq_length() + int(tokens_to_remove))
        if self.pool.states is not None and 0 < kept < self.get_seq_length():
            raise ValueError("crop is not supported with recurrent layers, which cannot go back")
        self.real = self.real[:, :kept]
        self.lengths = self.real.sum(axis=1)

    def batch_select_indices(self, indices: Any) -> None:
        if not self._depth:
            return
        rows = np.asarray(indices)
        self.real, self.lengths, self.table = self.real[rows], self.lengths[rows], self.table[rows]
        self.slots, self._forked = self.slots[rows], True

    reorder_cache = batch_select_indices

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.batch_select_indices(np.arange(len(self.lengths)).repeat(repeats))

    def __len__(self) -> int:
        return self._depth

    def get_max_length(self, layer_idx: int | None = None) -> int:
        return -1

    def get_mask_sizes(self, query_length: int, layer_idx: int = 0) -> tuple[int, int]:
        return self.get_seq_length() + query_length, 0

    @property
    def batch_size(self) -> int:
        return len(self.lengths) if self._depth else -1

    @property
    def is_initialized(self) -> bool:
        return self._depth > 0

    @property
    def is_sliding(self) -> list[bool]:
        """A layer with a window keeps all its pages too."""
        return [False] * self._depth

    is_linear = is_dummy = is_sliding

    def update(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a PagedCache serves only a model that tilekey has accelerated")

    def __iter__(self) -> NoReturn:
        raise TypeError("a PagedCache has pages, and no tensors of keys and values for each layer")

    def __getstate__(self) -> dict[str, Any]:
        used = np.flatnonzero(self._users()).max(initial=-1) + 1
        return vars(self) | {"pool": self.pool._first(used)}
