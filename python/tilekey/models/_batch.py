"""The arguments of a step, checked before anything is written.

They are kept as lists. A step sweeps the CPU's caches, after which each call of NumPy's takes
several microseconds, and a small model's whole step takes a few thousand.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey.models._architecture import Architecture
from tilekey.models._pool import PAGE


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class Batch(NamedTuple):
    # For each sequence that has new tokens.
    query_lengths: list[int]
    lengths: list[int]
    table: Array

    # For each new token.
    tokens: list[int] | Array  # an array has embeddings
    positions: list[int]
    slots: list[int]

    rows: list[int]  # the tokens whose results are wanted
    wanted: Array | None = None  # which rows of the result those are, if the others are zeros
    state_slots: list[int] | None = None  # for each sequence, if the model has recurrent layers

    def facts(self) -> dict[str, Any]:
        """What ranks must agree on."""
        pairs = zip(self.table.tolist(), self.lengths, strict=True)
        return {
            "their tokens": self.tokens,
            "their lengths": (self.query_lengths, self.lengths),
            "their pages": [row[: pages_for(length)] for row, length in pairs],
            "their positions": self.positions,
            "the outputs wanted": self.rows,
        }

    def pieces(self, most: int) -> Iterator[tuple[Batch, Array]]:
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
                self.table[sequences[now[lasts]], : pages_for(max(lengths))],
                tokens[now].tolist() if tokens.ndim == 1 else tokens[now],
                positions[now].tolist(),
                slots[now].tolist(),
                (turns[own] - first).tolist(),
            )
            if self.state_slots is not None:
                held = [self.state_slots[sequence] for sequence in sequences[now[lasts]]]
                piece = piece._replace(state_slots=held)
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
    pages: int,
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
    table = _integers("page_table", page_table, rank=2, length=len(lengths))
    for number, (new, total) in enumerate(zip(added, lengths, strict=True)):
        if not 0 <= new <= total <= table.shape[1] * PAGE:
            raise ValueError(
                f"sequence {number} has {new} new tokens among {total}, but lengths must include"
                f" query_lengths, and fit in the {table.shape[1]} pages of page_table"
            )
    if sum(added) != len(tokens):
        raise ValueError(f"query_lengths adds up to {sum(added)}, but tokens has {len(tokens)}")

    wanted = None
    if 0 in added:
        wanted = np.array(added) > 0
        added, lengths = (np.compress(wanted, values).tolist() for values in (added, lengths))
        table = table[wanted]
    table = table[:, : pages_for(max(lengths, default=0))]
    places: list[int] = []
    slots: list[int] = []
    for row, new, total in zip(table.tolist(), added, lengths, strict=True):
        _indices("page_table", row[: pages_for(total)], pages, "pages in the pool")
        places += range(total - new, total)
        slots += [row[place // PAGE] * PAGE + place % PAGE for place in range(total - new, total)]

    positions = places if positions is None else _integers("positions", positions, 1, len(tokens))
    if rows is None:
        rows = [end - 1 for end in accumulate(added)]
    else:
        rows, wanted = _rows(rows, len(tokens))
    return Batch(added, lengths, table, tokens, positions, slots, rows, wanted)


def with_states(b: Batch, states: Array, state_slots: Any, query_lengths: Any) -> Batch:
    """Each sequence must start anew, or go on from exactly where its slot's state is."""
    if state_slots is None:
        raise ValueError("the model has recurrent layers, so each sequence needs its state_slots")
    added = b.query_lengths if query_lengths is None else _integers("query_lengths", query_lengths)
    given = _integers("state_slots", state_slots, length=len(added))
    slots = [slot for slot, new in zip(given, added, strict=True) if new]
    _indices("state_slots", slots, len(states), "slots in the pool")
    if len(set(slots)) < len(slots):
        raise ValueError("state_slots gives two sequences one slot")
    for slot, new, total in zip(slots, b.query_lengths, b.lengths, strict=True):
        if total - new not in (0, held := states["length"][slot]):
            has = "was interrupted" if held < 0 else f"has taken {held}"
            raise ValueError(
                f"a sequence goes on after {total - new} tokens, but the recurrent state in slot"
                f" {slot} {has}; it cannot go back or skip"
            )
    return b._replace(state_slots=slots)
