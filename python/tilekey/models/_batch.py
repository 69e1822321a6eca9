"""The arguments of a step, checked before anything is written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey.models._architecture import Architecture
from tilekey.models._pool import PAGE


def _integers(name: str, values: Any, rank: int = 1, length: int | None = None) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} is {array.dtype}, but it must be integers")
    if array.ndim != rank or length not in (None, len(array)):
        wanted = f"{rank} dimension{'s' * (rank > 1)}"
        wanted += "" if length is None else f" and a length of {length}"
        raise ValueError(f"{name} has shape {list(array.shape)}, but it must have {wanted}")
    return array.astype(np.int64, copy=False)


def _check_range(name: str, values: Array, end: int, what: str) -> None:
    """As unsigned numbers, the negative ones are the largest."""
    if values.size and values.view(np.uint64).max() >= end:
        wrong = values[(values < 0) | (values >= end)][0]
        raise IndexError(f"{name} has {wrong}, but there are {end} {what}")


def _tokens(a: Architecture, tokens: Any) -> Array:
    array = np.asarray(tokens)
    if array.ndim == 2 and array.dtype.kind == "f":
        if array.shape[1] != a.width:
            raise ValueError(f"the embeddings are {array.shape[1]} wide, but must be {a.width}")
        return array
    array = _integers("tokens", array)
    _check_range("tokens", array, a.vocabulary, "tokens in the vocabulary")
    return array


class Batch(NamedTuple):
    # For each sequence.
    query_lengths: Array
    lengths: Array
    table: Array

    # For each new token.
    tokens: Array
    sequences: Array
    places: Array  # in its sequence
    positions: Array
    slots: Array

    rows: Array  # the tokens whose results are wanted
    wanted: Array | None = None  # which rows of the result those are, if the others are zeros

    def facts(self) -> dict[str, Any]:
        """What ranks must agree on."""
        return {
            "their tokens": self.tokens,
            "their lengths": (self.query_lengths.tolist(), self.lengths.tolist()),
            "their pages": self.table[_held(self.table, self.lengths)],
            "their positions": self.positions,
            "the outputs wanted": self.rows,
        }

    def pieces(self, most: int) -> Iterator[tuple[Batch, Array]]:
        """Smaller batches to run in turn, each with the indices of its rows among ours.

        A sequence may share pages that another writes in this step. That one starts at an earlier
        place, and so it goes first.
        """
        order = np.argsort((self.lengths - self.query_lengths)[self.sequences], kind="stable")
        turns = order.argsort()[self.rows]
        for first in range(0, len(order), most):
            now = order[first : first + most]
            lasts = np.flatnonzero(np.diff(self.sequences[now], append=-1))
            lengths = self.places[now[lasts]] + 1
            own = np.flatnonzero((turns >= first) & (turns < first + most))
            query_lengths = np.diff(lasts, prepend=-1)
            piece = Batch(
                query_lengths,
                lengths,
                self.table[self.sequences[now[lasts]], : -(-lengths.max() // PAGE)],
                self.tokens[now],
                np.arange(len(lasts)).repeat(query_lengths),
                self.places[now],
                self.positions[now],
                self.slots[now],
                turns[own] - first,
            )
            yield piece, own


def _held(table: Array, lengths: Array) -> Array:
    return np.arange(0, table.shape[1] * PAGE, PAGE) < lengths[:, None]


def _rows(rows: Any, count: int) -> tuple[Array, Array | None]:
    if isinstance(rows, str) and rows == "all":
        return np.arange(count), None
    wanted = None
    if hasattr(rows, "mask") and rows.ndim == 1:
        rows, wanted = rows.compressed(), ~np.ma.getmaskarray(rows)
    rows = _integers("rows", rows)
    _check_range("rows", rows, count, "tokens")
    return rows, wanted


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
    if query_lengths is None:
        query_lengths = np.ones_like(lengths)
    added = _integers("query_lengths", query_lengths, length=len(lengths))
    table = _integers("page_table", page_table, rank=2, length=len(lengths))

    news, totals = added.tolist(), lengths.tolist()
    for number, (new, total) in enumerate(zip(news, totals, strict=True)):
        if not 0 <= new <= total <= table.shape[1] * PAGE:
            raise ValueError(
                f"sequence {number} has {new} new tokens among {total}, but lengths must include"
                f" query_lengths, and fit in the {table.shape[1]} pages of page_table"
            )
    if sum(news) != len(tokens):
        raise ValueError(
            f"query_lengths adds up to {sum(news)}, but there are {len(tokens)} tokens"
        )
    wanted = None
    if 0 in news:
        wanted = added > 0
        added, lengths, table = added[wanted], lengths[wanted], table[wanted]
    table = table[:, : -(-max(totals, default=0) // PAGE)]
    _check_range("page_table", table[_held(table, lengths)], pages, "pages in the pool")

    ends, sequences = added.cumsum(), np.arange(len(added)).repeat(added)
    places = np.arange(len(tokens)) + (lengths - ends)[sequences]
    page, offset = np.divmod(places, PAGE)
    slots = table[sequences, page] * PAGE + offset
    positions = places if positions is None else _integers("positions", positions, 1, len(tokens))
    rows, wanted = (ends - 1, wanted) if rows is None else _rows(rows, len(tokens))
    return Batch(added, lengths, table, tokens, sequences, places, positions, slots, rows, wanted)
