"""tk.explain, tk.sweep, and the options that they vary."""

import json

import numpy as np
import pytest

import tilekey as tk


def test_explain_plans_for_any_machine_and_runs_nothing():
    matrix, vector = np.ones((1024, 1024), np.float32), np.ones(1024, np.float32)
    with tk.options(threads=64):
        records = tk.explain(tk.addr, matrix, vector, vector, out=matrix)
    (usual,) = (r for r in records if r["default"])
    assert 2 < usual["blocks"] <= 64
    assert (matrix == 1).all()


def test_options_reach_the_plan():
    with tk.options(split="columns", blocks=3, tile_bytes=4096, streaming="never"):
        records = tk.explain(tk.quantize, np.ones((4, 4096), np.float32))
    assert [(r["split"], r["blocks"]) for r in records if r["default"]] == [("columns", 3)]


def test_sweep_gives_plain_records_and_changes_no_array(rng):
    matrix, vector = rng.random((64, 64), np.float32), np.ones(64, np.float32)
    before = matrix.copy()
    axes = {"splits": ["rows"], "blocks": [1, 3], "shares": {"rows": [0, 1, 64]}}
    records = tk.sweep(tk.addr, matrix, vector, vector, out=matrix, **axes, seconds=0)
    assert json.loads(json.dumps(records))[0].keys() == records[-1].keys()
    assert {r["blocks"] for r in records} == {1, 2, 3}
    assert [r["seconds"] for r in records] == sorted(r["seconds"] for r in records)
    np.testing.assert_array_equal(matrix, before)


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ({"splits": "spiral"}, "spiral"),
        ({"blocks": range(1, 10**12)}, "more than 64"),
        ({"shares": {"rows": [0, 3]}}, "bounds"),
        ({"seconds": -1}, "seconds"),
    ],
)
def test_bad_axes_are_named(axes, cause):
    with pytest.raises((ValueError, IndexError), match=cause):
        tk.sweep(tk.quantize, np.ones((8, 64), np.float32), **axes)


def test_a_function_must_call_an_operator():
    with pytest.raises(ValueError, match="none of tilekey's operators"):
        tk.explain(np.ones, 3)
