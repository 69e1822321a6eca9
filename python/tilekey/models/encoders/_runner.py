"""Cuts sequences of tokens into batches, and runs each as one recorded program."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilekey import _core
from tilekey._arrays import Array
from tilekey._options import Options, current_options, default_threads, record
from tilekey.models.encoders._bert import Batch, Bert, Weights
from tilekey.models.encoders._readout import Readout

TOKENS_PER_THREAD, MOST_BATCH_TOKENS = 512, 16384
_MOST_PROGRAMS = 48

# Larger batches are filled up to a multiple with one more sequence, so that few programs serve all.
_EXACT_TOKENS, _TOKEN_MULTIPLE = 32, 8


class Tokens(NamedTuple):
    """Sequences end to end. By default types are 0, and positions count from each one's start."""

    ids: Array
    lengths: Array
    types: Array | None = None
    positions: Array | None = None


class _Program(NamedTuple):
    batch: Batch
    calls: _core.Recording
    result: Array


def _check_below(name: str, values: Array, limit: int, key: str) -> None:
    if len(values) and not 0 <= values.min() <= values.max() < limit:
        wrong = values.min() if values.min() < 0 else values.max()
        raise ValueError(f"{name} has {wrong}, but the model's {key} is {limit}")


def _batch_tokens() -> int:
    """Enough for each thread to repay its reading of the weights; more would only miss caches."""
    threads = Options(*_core.options.get(())).threads or default_threads()
    return min(TOKENS_PER_THREAD * threads, MOST_BATCH_TOKENS)


def _cut(ends: Array, most_tokens: int) -> Iterator[slice]:
    """Yield runs of sequences, given where each ends. A longer one makes a run by itself."""
    first = 0
    while first < len(ends):
        limit = most_tokens + (ends[first - 1] if first else 0)
        last = max(first + 1, int(np.searchsorted(ends, limit, "right")))
        yield slice(first, last)
        first = last


class Runner:
    """Threads may share it, and then take turns, a batch at a time."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.architecture = weights, weights.architecture
        self._bert = Bert(weights, 0)
        self._programs: dict[tuple[object, ...], _Program] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.weights,)

    def _positions(self, tokens: Tokens, starts: Array) -> Array:
        """RoBERTa gives its padding token one position of its own, even within a text."""
        first = self.architecture.first_position
        counted = tokens.ids != first - 1
        before = np.concatenate([[0], np.cumsum(counted)])
        places = before[:-1] - np.repeat(before[starts], tokens.lengths)
        return np.where(counted, places + first, first - 1)

    def _rows(self, tokens: Tokens, starts: Array) -> Array:
        a = self.architecture
        _check_below("input_ids", tokens.ids, a.vocabulary, "vocab_size")
        columns = [tokens.ids]
        if a.types:
            types = np.zeros_like(tokens.ids) if tokens.types is None else tokens.types
            _check_below("token_type_ids", types, a.types, "type_vocab_size")
            columns.append(a.vocabulary + types)
        positions = (
            self._positions(tokens, starts) if tokens.positions is None else tokens.positions
        )
        _check_below("position_ids", positions, a.positions, "max_position_embeddings")
        return np.stack([*columns, a.vocabulary + a.types + positions], 1)

    def _run_batch(self, rows: Array, lengths: Array, readout: Readout) -> Array:
        """The result lasts until the next call, and may have more rows than were asked for."""
        filler = 0 if len(rows) <= _EXACT_TOKENS else -len(rows) % _TOKEN_MULTIPLE
        tokens, sequences = len(rows) + filler, 1 << len(lengths).bit_length()
        if tokens > self._bert.capacity:
            self._bert = Bert(self.weights, max(2 * tokens, 1024))
            self._programs.clear()
        key = (tokens, sequences, readout, current_options())
        program = self._programs.pop(key, None)
        shapes = (tokens, rows.shape[1]), sequences, (sequences, 1)
        batch = program.batch if program else Batch(*(np.zeros(s, np.int64) for s in shapes))
        batch.rows[: len(rows)] = rows
        batch.lengths[:] = 0
        batch.lengths[: len(lengths)], batch.lengths[len(lengths)] = lengths, filler
        batch.starts[1:, 0] = np.cumsum(batch.lengths[:-1])
        if program:
            program.calls.run()
        else:
            with record() as calls:
                program = _Program(batch, calls, self._bert(batch, readout))
        if len(self._programs) >= _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]  # the one used longest ago
        self._programs[key] = program
        return program.result

    def run(self, tokens: Tokens, readout: Readout) -> Array:
        """Return f32 rows: one for each sequence or, if nothing is pooled, for each token."""
        ends = np.cumsum(tokens.lengths)
        starts = ends - tokens.lengths
        rows = self._rows(tokens, starts)
        width = readout.width_after(self.architecture.width)
        out = np.empty((len(ends if readout.pooling else rows), width), np.float32)
        for run in _cut(ends, _batch_tokens()):
            span = slice(starts[run.start], ends[run.stop - 1])
            part = out[run if readout.pooling else span]
            with self._lock:
                part[:] = self._run_batch(rows[span], tokens.lengths[run], readout)[: len(part)]
        return out
