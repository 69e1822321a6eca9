"""Each operator through `tilekey run`, against NumPy."""

import numpy as np


def gate(a):
    a = a.astype(np.float64)
    return a / (1 + np.exp(-a))


def test_swiglu_quant_with_groups(command, rng):
    x = rng.normal(size=(40, 2 * 500)).astype(np.float32)
    smooth = rng.uniform(0.5, 2, (3, 500)).astype(np.float32)
    counts = np.array([10, 0, 30], np.int32)
    options = ("--group-list-type", "count", "--activate-right")
    got = command.run("swiglu_quant", *options, x=x, smooth_scales=smooth, group_index=counts)
    t = gate(x[:, 500:]) * x[:, :500] * np.repeat(smooth, counts, axis=0)
    scale = np.abs(t).max(axis=1) / 127
    np.testing.assert_allclose(got["scale"], scale, rtol=1e-5)
    error = np.abs(got["y"] - np.rint(t / scale[:, None]))
    assert error.max() <= 1
    assert error.mean() < 1e-3


def test_swiglu_quant_saves_int4_as_bytes(command):
    x = np.array([32, 32, 32, 32, 1, -2, 9, 3], np.float32) / np.repeat(np.float32([1, 32]), 4)
    got = command.run("swiglu_quant", "--quant-mode", "static", "--y-dtype", "int4", x=x)
    np.testing.assert_equal(got, {"y": np.array([0xE1, 0x37], np.uint8)})
