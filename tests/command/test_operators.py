"""Each operator through `tilekey run`, against NumPy."""

import en_dtypes
import ml_dtypes
import numpy as np
import pytest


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


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("e4m3fn", ml_dtypes.float8_e4m3fn),
        ("e5m2", ml_dtypes.float8_e5m2),
        ("hifloat8", en_dtypes.hifloat8),
    ],
)
def test_a_cache_is_written_and_read_back(command, rng, name, dtype):
    updates = rng.normal(size=(2, 3, 4, 40)).astype(ml_dtypes.bfloat16)
    scales = rng.uniform(0.1, 1, 40).astype(np.float32)
    cache = np.zeros((2, 3, 9, 40), dtype, order="F")
    got = command.run(
        "quant_update_scatter",
        *("--dtype", f"var={name}", "--dtype", "bf16"),
        var=cache,
        indices=np.array([5, 0]),
        updates=updates,
        quant_scales=scales,
    )["var"]
    cache[0, :, 5:], cache[1, :, :4] = (updates.astype(np.float32) / scales).astype(dtype)
    np.testing.assert_array_equal(got.view(np.uint8), cache.view(np.uint8))

    back = command.run("dequantize", "--dtype", name, q=got, scales=scales)["out"]
    np.testing.assert_array_equal(back, cache.astype(np.float32) * scales)


def test_addr_in_place_on_a_transposed_file(command, rng):
    matrix = np.asfortranarray(rng.integers(-99, 99, (70, 3)))
    vec1, vec2 = rng.integers(-99, 99, 70), rng.integers(-99, 99, 3)
    options = ("--in-place", "--beta", "-2", "--alpha", 2**62 + 1)
    got = command.run("addr", *options, input=matrix, vec1=vec1, vec2=vec2)["out"]
    np.testing.assert_array_equal(got, -2 * matrix + (2**62 + 1) * np.outer(vec1, vec2))


@pytest.mark.parametrize("dtype", ["?", "<f2", ">u4", ">c8", ">c16"])
def test_matrix_diag(command, rng, dtype):
    x = (rng.uniform(1, 9, (2, 5)) * (1 + 2j if "c" in dtype else 1)).astype(dtype)
    got = command.run("matrix_diag", x=x)["y"]
    np.testing.assert_array_equal(got, [np.diag(row) for row in x])


def test_unique_writes_only_the_distinct_values(command, rng):
    x = np.asfortranarray(rng.integers(-(2**62), 2**62, 50)[rng.integers(0, 50, (30, 20))])
    got = command.run("unique", "--inverse", "--counts-dtype", "int32", input=x)
    output, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    expected = {
        "output": output,
        "count": 50,
        "inverse": inverse.reshape(x.shape),
        "counts": counts,
    }
    np.testing.assert_equal(got, expected)
    assert got["counts"].dtype == np.int32


def test_ggml_s_blocks_are_written_as_bytes_without_a_scale(command):
    gate, up = np.full((2, 64), 32, np.float32), np.full((2, 64), 127 / 32, np.float32)
    out = command.run("swiglu_quant", "--y-dtype", "q8_0", x=gate, up=up)
    assert list(out) == ["y"]
    assert out["y"].tolist() == [([0x00, 0x3C] + [127] * 32) * 2] * 2


def test_a_transposed_cache_goes_back_as_it_came(command):
    out = command.run(
        *("quant_update_scatter", "--paged", "--transposed", "var"),
        var=np.zeros((2, 3, 4), np.int8),
        indices=np.array([6]),
        updates=np.float32([[254, 4, -2]]),
        scale_cache=np.zeros((2, 4), np.float32),
    )
    assert out["var"][1].tolist() == [[0, 0, 127, 0], [0, 0, 2, 0], [0, 0, -1, 0]]
    assert out["scale_cache"][1].tolist() == [0, 0, 2, 0]
    assert "no such input" in command("explain", "quantize", "--transposed", "y", status=2)
    assert "rank 2" in command("explain", "quantize", "--shape", 9, "--transposed", "x", status=2)


@pytest.mark.parametrize(("l3", "streams"), [("32M", 1), ("33M", 0)])
def test_a_scatter_streams_once_it_writes_a_quarter_of_the_cache(command, l3, streams):
    shape = ("--shape", "4x8x2048x128", "--threads", 8)
    explained = command.json("explain", "quant_update_scatter", *shape, "--l3", l3)
    assert explained["tiling"]["streaming"] == streams
