"""The arguments of a step, checked before anything is written.

They are kept as lists. A step sweeps the CPU's caches, after which each call of NumPy's takes
several microseconds, and a small model's whole step takes a few thousand.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey.models._architecture import Architecture
from tilekey.models._layout import Layout
from tilekey.models._pool import Pool


def _pages_read(layout: Layout, table: int, new: int, total: int) -> slice:
    """The entries of a sequence's row that its new tokens need."""
    window = layout.windows[table]
    first = max(0, total - new + 1 - window) if window else 0
    return slice(first // layout.page_length, -(-total // layout.page_length))


class Batch(NamedTuple):
    # For each sequence that has new tokens.
    query_lengths: list[int]
    lengths: list[int]
    tables: Array  # [page tables, sequences, pages]

    # For each new token.
    tokens: list[int] | Array  # an array has embeddings
    positions: list[int]
    slots: list[list[int]]  # its place in the cache, by each page table

    rows: list[int]  # the tokens whose results are wanted
    wanted: Array | None = None  # which rows of the result those are, if the others are zeros
    state_slots: Array | None = None  # [parts, sequences], if the model has recurrent layers

    def facts(self, layout: Layout) -> dict[str, Any]:
        """What ranks must agree on."""
        pages = [
            row[_pages_read(layout, number, new, total)]
            for number, table in enumerate(self.tables.tolist())
            for row, new, total in zip(table, self.query_lengths, self.lengths, strict=True)
        ]
        return {
            "their tokens": self.tokens,
            "their lengths": (self.query_lengths, self.lengths),
            "their pages": (layout.page_length, pages),
            "their positions": self.positions,
            "the outputs wanted": self.rows,
        }

    def runs(self) -> list[tuple[int, int, int]]:
        """The wanted rows as sequences of their own, each a run of neighbours in one of ours.

        A run is the number of its sequence, its query length and its length.
        """
        runs: list[tuple[int, int, int]] = []
        ends, last = list(accumulate(self.query_lengths)), -2
        for row in self.rows:
            sequence = bisect_right(ends, row)
            goes_on = row == last + 1 and runs[-1][0] == sequence
            new = runs.pop()[1] + 1 if goes_on else 1
            runs.append((sequence, new, self.lengths[sequence] - ends[sequence] + row + 1))
            last = row
        return runs

    def pieces(self, most: int, page_length: int) -> Iterator[tuple[Batch, Array]]:
        """Smaller batches to run in turn, each with the indices of its rows among ours.

        A sequence may share pages that another writes in this step. That one starts at an earlier
        place, and so it goes first.
        """
        added, ends = np.array(self.query_lengths, int), np.array(self.lengths, int)
        sequences = np.arange(len(added)).repeat(added)
        places = np.arange(len(sequences)) + (ends - added.cumsum())[sequences]
        order = np.argsort((ends - added)[sequences], kind="stable")
        turns = order.argsort()[self.rows]
        tokens, positions, slots = map(np.asarray, (self.tokens, self.positions, self.slots))
        for first in range(0, len(order), most):
            now = order[first : first + most]
            lasts = np.flatnonzero(np.diff(sequences[now], append=-1))
            lengths = (places[now[lasts]] + 1).tolist()
            own = np.flatnonzero((turns >= first) & (turns < first + most))
            piece = Batch(
                np.diff(lasts, prepend=-1).tolist(),
                lengths,
                self.tables[:, sequences[now[lasts]], : -(-max(lengths) // page_length)],
                tokens[now].tolist() if tokens.ndim == 1 else tokens[now],
                positions[now].tolist(),
                slots[:, now].tolist(),
                (turns[own] - first).tolist(),
            )
            if self.state_slots is not None:
                piece = piece._replace(state_slots=self.state_slots[:, sequences[now[lasts]]])
            yield piece, own


def _integers(name: str, values: Any, rank: int = 1, length: int | None = None) -> Any:
    array = np.asarray(values)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} is {array.dtype}, but it must be integers")
    if array.ndim != rank or length not in (None, len(array)):
        wanted = f"{rank} dimension{'s' * (rank > 1)}"
        wanted += "" if length is None else f" and a length of {length}"
        raise ValueError(f"{name} has shape {list(array.shape)}, but it must have {wanted}")
    return array.tolist() if rank == 1 else array


def _for_each(name: str, values: Any, count: int, rank: int, sequences: int) -> Array:
    """An array for each page table or part of a state. If there is one, it may come bare."""
    array = np.asarray(values)
    if count == 1 and array.ndim != rank + 1:
        _integers(name, array, rank, sequences)
        return array[None]
    _integers(name, array, rank + 1, count)
    if array.shape[1] != sequences:
        raise ValueError(
            f"{name} has shape {list(array.shape)}, but there are {sequences} sequences"
        )
    return array


def _indices(name: str, values: list[int], end: int, what: str) -> list[int]:
    if values and not 0 <= min(values) <= max(values) < end:
        wrong = next(value for value in values if not 0 <= value < end)
        raise IndexError(f"{name} has {wrong}, but there are {end} {what}")
    return values


def _tokens(a: Architecture, tokens: Any) -> list[int] | Array:
    array = np.asarray(tokens)
    if array.ndim == 2 and array.dtype.kind == "f":
        if array.shape[1] != a.width:
            raise ValueError(f"the embeddings are {array.shape[1]} wide, but must be {a.width}")
        return array
    return _indices("tokens", _integers("tokens", array), a.vocabulary, "tokens in the vocabulary")


def _rows(rows: Any, count: int) -> tuple[list[int], Array | None]:
    if isinstance(rows, str) and rows == "all":
        return list(range(count)), None
    wanted = None
    if hasattr(rows, "mask") and rows.ndim == 1:
        rows, wanted = rows.compressed(), ~np.ma.getmaskarray(rows)
    return _indices("rows", _integers("rows", rows), count, "tokens"), wanted


def checked_batch(
    a: Architecture,
    pool: Pool,
    tokens: Any,
    query_lengths: Any,
    lengths: Any,
    page_table: Any,
    positions: Any,
    rows: Any,
) -> Batch:
    tokens, lengths = _tokens(a, tokens), _integers("lengths", lengths)
    added = [1] * len(lengths)
    if query_lengths is not None:
        added = _integers("query_lengths", query_lengths, length=len(lengths))
    layout, page = pool.layout, pool.layout.page_length
    tables = _for_each("page_table", page_table, len(layout.windows), 2, len(lengths))
    for number, (new, total) in enumerate(zip(added, lengths, strict=True)):
        if not 0 <= new <= total <= tables.shape[2] * page:
            raise ValueError(
                f"sequence {number} has {new} new tokens among {total}, but lengths must include"
                f" query_lengths, and fit in the {tables.shape[2]} pages of page_table"
            )
    if sum(added) != len(tokens):
        raise ValueError(f"query_lengths adds up to {sum(added)}, but tokens has {len(tokens)}")

    wanted = None
    if 0 in added:
        wanted = np.array(added) > 0
        added, lengths = (np.compress(wanted, values).tolist() for values in (added, lengths))
        tables = tables[:, wanted]
    tables = tables[:, :, : -(-max(lengths, default=0) // page)]
    spans = [range(total - new, total) for new, total in zip(added, lengths, strict=True)]
    places = [place for span in spans for place in span]
    slots: list[list[int]] = []
    for number, table in enumerate(tables.tolist()):
        slots.append([])
        for row, span in zip(table, spans, strict=True):
            read = row[_pages_read(layout, number, len(span), span.stop)]
            _indices("page_table", read, len(pool.pages), "pages in the pool")
            slots[-1] += [row[place // page] * page + place % page for place in span]

    positions = places if positions is None else _integers("positions", positions, 1, len(tokens))
    if rows is None:
        rows = [end - 1 for end in accumulate(added)]
    else:
        rows, wanted = _rows(rows, len(tokens))
    return Batch(added, lengths, tables, tokens, positions, slots, rows, wanted)


def with_states(b: Batch, taken: list[Array], state_slots: Any, query_lengths: Any) -> Batch:
    """Each sequence must start anew, or go on from exactly where its slot's state is."""
    if state_slots is None:
        raise ValueError("the model has recurrent layers, so each sequence needs its state_slots")
    added = b.query_lengths if query_lengths is None else _integers("query_lengths", query_lengths)
    slots = _for_each("state_slots", state_slots, len(taken), 1, len(added))
    slots = slots[:, np.array(added) > 0].astype(np.int64)
    every = _indices("state_slots", slots.ravel().tolist(), len(taken[0]), "slots in the pool")
    if len(set(every)) < len(every):
        raise ValueError("state_slots gives two sequences one slot")
    past = np.subtract(b.lengths, b.query_lengths)
    for held, own in zip(taken, slots, strict=True):
        for sequence in np.flatnonzero((past > 0) & (held[own] != past)):
            slot = own[sequence]
            has = "was interrupted" if held[slot] < 0 else f"has taken {held[slot]}"
            raise ValueError(
                f"a sequence goes on after {past[sequence]} tokens, but the recurrent state in slot"
                f" {slot} {has}; it cannot go back or skip"
            )
    return b._replace(state_slots=slots)
