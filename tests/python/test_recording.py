"""Calls that are recorded, and run again in one go."""

import gc

import numpy as np
import pytest

import tilekey as tk


def mixture(x, router, experts):
    r = tk.route(tk.matmul(x, router), 2)
    y = tk.matmul(x, experts, rows=r.rows, group_index=r.group_index)
    return tk.combine(y, r.weights, r.places)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_run_follows_its_arrays_and_the_indices_that_earlier_calls_make(threads, rng):
    weights = [rng.standard_normal(shape, np.float32) for shape in [(8, 256), (8, 512, 256)]]
    x = rng.standard_normal((40, 256), np.float32)
    with tk.options(threads=threads), tk.record() as calls:
        y = mixture(
            x,
            *[tk.PackedWeights(w.data.copy(), **w.packing) for w in map(tk.pack_weights, weights)],
        )
    assert len(calls) == 6
    gc.collect()
    for _ in range(3):
        x[...] = rng.standard_normal(x.shape)
        calls.run()
        assert y.tobytes() == mixture(x, *map(tk.pack_weights, weights)).tobytes()


def test_a_bad_index_stops_a_run_at_its_call():
    w, x, rows = tk.pack_weights(np.float32([[1], [2]])), np.float32([1, 2]), np.array([1])
    with tk.record() as calls:
        before, row, after = tk.matrix_diag(x), tk.unpack_weights(w, rows), tk.matrix_diag(x)
    x[0], rows[0] = 7, 2
    with pytest.raises(IndexError, match=r"unpack_weights: rows\[0\] is 2"):
        calls.run()
    assert (before[0, 0], row[0, 0], after[0, 0]) == (7, 2, 1)


def test_what_cannot_be_repeated_is_refused():
    class Foreign:
        __dlpack__ = np.ones(2, np.float32).__dlpack__

    with tk.record() as calls:
        with pytest.raises(TypeError, match="unique cannot be recorded"):
            tk.unique(np.arange(3))
        with pytest.raises(TypeError, match="x is a Foreign, but a recording takes only NumPy"):
            tk.matrix_diag(Foreign())
        with pytest.raises(RuntimeError, match="being made"):
            calls.run()
        with pytest.raises(RuntimeError, match="being made"), tk.record():
            pass
    assert len(calls) == 0
