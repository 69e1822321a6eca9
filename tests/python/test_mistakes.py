"""Calls that are easy to get wrong, and ordinary ones at the edge of what is taken."""

import numpy as np
import pytest

import tilekey as tk


def test_a_mask_is_refused_and_an_empty_one_is_not():
    with pytest.raises(ValueError, match="has a mask"):
        tk.unique(np.ma.array([1, 9, 1, 2], mask=[0, 1, 0, 0]))
    assert tk.unique(np.ma.array([2, 1, 2])).tolist() == [1, 2]


def test_awkward_memory_gets_its_remedy():
    with pytest.raises(TypeError, match="byte order"):
        tk.quantize(np.ones((1, 4), ">f4"))
    with pytest.raises(ValueError, match="pass a copy"):
        tk.quantize(np.frombuffer(bytes(17), np.float32, offset=1))


@pytest.mark.parametrize("dtype", ["int8", np.int8])
def test_a_dtype_that_is_the_default_is_still_a_choice(dtype):
    y, _ = tk.quantize(np.float32([[1, -1]]), dtype=dtype, out=np.zeros((1, 2), np.uint8))
    assert y.tolist() == [[127, 129]]


def test_outputs_may_interleave_but_not_overlap():
    c, new, one = np.zeros((1, 2, 9, 4), np.int8), np.ones((1, 2, 1, 4), np.float32), np.float32(1)

    def scatter(start):
        values = {"value_var": c[:, :, start : start + 4], "value_quant_scales": one}
        tk.quant_update_scatter(c[:, :, :4], 1, new, one, value_updates=-new, **values)

    with pytest.raises(ValueError, match="memory of its own"):
        scatter(3)
    assert not c.any()
    scatter(4)
    assert c[0, 1, :, 0].tolist() == [0, 1, 0, 0, 0, -1, 0, 0, 0]


def test_one_number_is_the_first_of_consecutive_slots():
    cache = np.zeros((2, 2, 1), np.float16)
    tk.quant_update_scatter(cache, np.array(1), np.float32([[3], [4]]), paged=True)
    assert cache.ravel().tolist() == [0, 3, 4, 0]


def test_a_forgotten_setting_is_named():
    cache, new = np.zeros((4, 16, 2, 8), np.float16), np.ones((3, 2, 8), np.float32)
    with pytest.raises(ValueError, match="it would fit with paged set and axis 1"):
        tk.quant_update_scatter(cache, np.arange(3), new)


@pytest.mark.parametrize(("q", "scales"), [((4, 4), (4,)), ((4, 16, 64), (4, 16))])
def test_scales_that_fit_both_ways_get_a_warning(q, scales, recwarn):
    arguments = np.ones(q, np.int8), np.ones(scales, np.float32)
    tk.dequantize(*arguments, per_row=False)
    assert not recwarn
    with pytest.warns(UserWarning, match="per_row"):
        tk.dequantize(*arguments)


@pytest.mark.parametrize(
    ("dtype", "options", "bound"),
    [
        *[(dtype, {}, 0.005) for dtype in ("int8", "uint8", "q8_0", "q8_K")],
        *[(dtype, {}, 0.08) for dtype in ("int4", "e4m3fn", "e5m2")],
        *[(dtype, {"quant_mode": "asymmetric"}, 0.005) for dtype in ("int8", "uint8")],
        ("int4", {"block_size": 32}, 0.08),
    ],
)
def test_dequantize_reads_all_that_quantize_writes(rng, dtype, options, bound):
    x = rng.uniform(-1, 1, (3, 2560)).astype(np.float32)
    written = tk.quantize(x, dtype=dtype, **options)
    block_size = options.get("block_size")
    per_row = written[1] is not None and not block_size
    back = tk.dequantize(*written, source=dtype, per_row=per_row, block_size=block_size)
    assert np.abs(back - x).max() < bound
