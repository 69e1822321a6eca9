"""Engines' conventions, against their own code where it can be had, and else their formulas."""

import gguf
import ml_dtypes
import numpy as np
import pytest

import tilekey as tk
from strategies import assert_near


@pytest.fixture
def x(rng):
    return (rng.standard_normal((16, 2880)) * 4).astype(np.float32)


def test_q8_0_follows_gguf(x):
    y, scale = tk.quantize(x, dtype="q8_0")
    theirs = gguf.quants.quantize(x, gguf.GGMLQuantizationType.Q8_0)
    assert scale is None
    assert (y.shape, y.dtype) == (theirs.shape, theirs.dtype)
    ours, theirs = y.reshape(-1, 34), theirs.reshape(-1, 34)
    assert np.array_equal(ours[:, :2], theirs[:, :2])
    assert_near(ours[:, 2:].view(np.int8), theirs[:, 2:].view(np.int8))


def test_the_scatter_writes_the_blocks_of_ggml(x):
    x = x.copy()
    x[0], x[1] = 0, np.resize([3, -3, 1, -1.5], x.shape[1])  # the first of equal extremes wins
    x[2] = -x[1]
    q8_0, q4_0 = (np.zeros((len(x), 1, x.shape[1] // 32 * size), np.uint8) for size in (34, 18))
    values = {"value_var": q4_0, "value_updates": x}
    tk.quant_update_scatter(q8_0, 0, x, paged=True, dtype=("q8_0", "q4_0"), **values)
    assert np.array_equal(q8_0[:, 0], tk.quantize(x, dtype="q8_0")[0])
    assert np.array_equal(q4_0[:, 0], gguf.quants.quantize(x, gguf.GGMLQuantizationType.Q4_0))


def test_blocks_go_into_a_view_of_whole_blocks_and_no_other(x):
    room = np.zeros((16, 3 * 292), np.uint8)
    tk.quantize(x[:, :512], dtype="q8_K", out=room[:, 292:])
    assert np.array_equal(room[:, 292:], tk.quantize(x[:, :512], dtype="q8_K")[0])
    assert not room[:, :292].any()
    for bad in room[:, :100], room[:, :68], room[:1, :136:2]:
        with pytest.raises(ValueError, match="whole q8_0 blocks of 34 bytes"):
            tk.quantize(x[: len(bad), :64], dtype="q8_0", out=bad)
    with pytest.raises(ValueError, match="multiple of 256"):
        tk.quantize(x, dtype="q8_K")


def test_uint8_follows_sglang(x):
    x[0] = 0
    y, scale = tk.quantize(x, dtype="uint8", top_floor=1e-7)
    top = np.maximum(np.abs(x).max(1), np.float32(1e-7))
    assert np.array_equal(scale, top / 127)
    assert np.array_equal(y, np.rint(x * (127 / top)[:, None]) + 128)


def test_asymmetric_follows_vllm_and_comes_back(x):
    y, scale, zero_point = tk.quantize(x + 3, quant_mode="asymmetric")
    low, high = (x + 3).min(1), (x + 3).max(1)
    assert np.array_equal(scale, (high - low) / 255)
    assert np.array_equal(zero_point, np.rint(-128 - low / scale))
    assert_near(y, np.clip(np.rint((x + 3) / scale[:, None]) + zero_point[:, None], -128, 127))
    back = tk.dequantize(y, scale, zero_point, per_row=True)
    assert (np.abs(back - x - 3) < 0.501 * scale[:, None]).all()


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_fp8_blocks_follow_vllm_and_come_back(x, dtype):
    q = np.float32(ml_dtypes.finfo(dtype).max)
    y, scale = tk.quantize(x, dtype=dtype, block_size=128, top_floor=1e-10, top_ceiling=12)
    tops = np.minimum(np.maximum.reduceat(np.abs(x), np.arange(0, 2880, 128), axis=1), 12)
    assert np.array_equal(scale, tops / q)
    scales = scale.repeat(128, axis=1)[:, :2880]
    assert_near(y.view(np.uint8), np.clip(x / scales, -q, q).astype(dtype).view(np.uint8))
    assert np.array_equal(tk.dequantize(y, scale, block_size=128), y.astype(np.float32) * scales)


def test_vllm_s_cpu_cache_is_written_and_read_back(rng):
    pages, heads, page, size = 6, 2, 32, 64
    cache = np.zeros((pages, heads, 2, page * size), np.int8)
    keys = cache[:, :, 0].reshape(pages, heads, size, page).swapaxes(2, 3)
    values = cache[:, :, 1].reshape(pages, heads, page, size)
    scales = np.zeros((2, pages, heads, page), np.float32)
    slots = np.concatenate([np.arange(70, 150), [-1, 5, 191]])
    k, v = rng.standard_normal((2, 90, heads, size), np.float32)
    tk.quant_update_scatter(
        keys,
        slots,
        k,
        paged=True,
        scale_cache=scales[0],
        value_var=values,
        value_updates=v,
        value_scale_cache=scales[1],
    )
    kept = slots >= 0
    place = slots[kept] // page, slice(None), slots[kept] % page
    for stored, scale, new in (keys, scales[0], k), (values, scales[1], v):
        y, step = tk.quantize(new[: len(slots)][kept])
        expected = np.zeros(stored.shape, np.float32)
        expected[place] = y * step[..., None]
        assert np.array_equal(tk.dequantize(stored, scale, per_row=True), expected)
    assert cache[0, 1, 0, 3 * page + 5] == tk.quantize(k[81, 1])[0][3]


def test_scales_for_each_head_of_pages_that_start_with_positions(rng):
    keys, values = np.zeros((2, 3, 4, 8, 8), np.uint8)
    new, scales = rng.standard_normal((2, 8, 8), np.float32), np.float32(2.0 ** -np.arange(8))
    tk.quant_update_scatter(
        keys,
        np.array([9, 0]),
        new,
        scales,
        axis=1,
        paged=True,
        per_row=True,
        skip_slot=0,
        dtype="e4m3fn",
        value_var=values,
        value_updates=-new,
        value_quant_scales=scales,
    )
    expected = (new[0] / scales[:, None]).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    assert np.array_equal(keys[2, 1], expected)
    assert np.array_equal(values[2, 1], expected ^ 0x80)
    assert not keys[0].any()
