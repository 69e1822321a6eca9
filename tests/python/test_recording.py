"""Calls that are recorded, and run again in one go."""

import gc
import sys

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


def test_a_number_in_an_array_is_refused_since_it_could_change():
    x = np.float32([1, 2])
    with tk.record() as calls:
        with pytest.raises(TypeError, match="addr: alpha is an array"):
            tk.addr(np.zeros((2, 2), np.float32), x, x, alpha=np.array(2.0))
        out = tk.addr(np.zeros((2, 2), np.float32), x, x, alpha=np.float32(2))
    assert (len(calls), out[1, 1]) == (1, 8)


def test_an_interrupt_at_any_line_leaves_no_recording_open():
    def interrupt_at(count):
        def trace(frame, event, argument):
            nonlocal count
            if frame.f_code is not recorded.__code__:
                frame.f_trace_opcodes = True
                count -= 1
                if count == 0:
                    raise KeyboardInterrupt
            return trace

        return trace

    def recorded():
        with tk.record():
            pass

    interrupts, tracer = [], sys.gettrace()
    for count in range(1, 200):
        sys.settrace(interrupt_at(count))
        try:
            recorded()
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)  # its frames stay alive, as in a terminal
        finally:
            sys.settrace(tracer)
        recorded()
    assert 0 < len(interrupts) < 199


def test_a_recording_explains_its_steps(rng):
    x, weight = rng.standard_normal((1, 512), np.float32), np.ones(512, np.float32)
    w = tk.pack_weights(rng.standard_normal((2048, 512), np.float32), format="q8_0")
    with tk.options(threads=4), tk.record() as calls:
        normal = tk.rms_norm_quant(x, weight, dtype="f32")[0]
        tk.matmul(normal, w), tk.matmul(normal, w)
    assert [(s["phase"], s["operator"], s["repeated"]) for s in calls.steps()] == [
        (0, "rms_norm_quant", True),
        (0, "matmul", False),
        (0, "matmul", False),
    ]
    summary = calls.summary()
    assert (summary["barriers"], summary["lone_phases"], summary["workers"]) == (1, 0, 4)
    assert 0 < summary["serial_share"] < 0.05


def test_calls_can_be_planned_without_running():
    x, out = np.float32([1, 2]), np.full((2, 2), 7, np.float32)
    with tk.record(run=False) as calls:
        tk.matrix_diag(x, out=out)
    assert (out == 7).all()
    calls.run()
    assert out.tolist() == [[1, 0], [0, 2]]
