"""Each operator against NumPy, on seeded Hypothesis inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tilekey as tk
from strategies import caches, floats, generators, numbers, seeded, views


@seeded
@given(st.data(), generators, floats, st.integers(1, 9), st.integers(1, 300), st.booleans())
def test_swiglu_quant(data, rng, dtype, rows, n, left):
    x = (rng.normal(size=(rows, 2 * n)) * 3).astype(dtype)
    smooth = rng.uniform(0.5, 2, (1, n)).astype(np.float32)
    y, scale = tk.swiglu_quant(data.draw(views(x)), smooth, activate_left=left)
    gate, up = np.split(x.astype(np.float64), 2, axis=-1)[:: 1 if left else -1]
    t = gate / (1 + np.exp(-gate)) * up * smooth
    np.testing.assert_allclose(scale, np.abs(t).max(axis=1).clip(1e-8) / 127, rtol=1.1e-5)
    assert np.abs(y - t / scale[:, None]).max() < 0.502


@seeded
@given(st.data(), generators, floats, caches, st.integers(1, 140))
def test_quant_update_scatter_and_dequantize(data, rng, dtype, cache, channels):
    held_as, largest = cache
    updates = (rng.normal(size=(3, 2, 4, channels)) * 50).astype(dtype)
    scales = rng.uniform(0.1, 2, channels).astype(np.float32)
    zeros = rng.integers(-5, 5, channels, np.int32)
    indices = np.stack([rng.integers(0, 2, 3), rng.integers(0, 6, 3)], axis=1)
    v = updates.astype(np.float32) / scales + zeros.astype(np.float32)
    v = np.rint(v).clip(-128, 127) if held_as is np.int8 else v.clip(-largest, largest)
    expected = np.zeros((2, 2, 9, channels), held_as)
    var = data.draw(views(expected))
    for (batch, offset), new in zip(indices, v, strict=True):
        expected[batch, :, offset : offset + 4] = new.astype(held_as)

    tk.quant_update_scatter(var, indices, data.draw(views(updates)), scales, zeros)
    np.testing.assert_array_equal(var.view(np.uint8), expected.view(np.uint8))
    back = (expected.astype(np.float32) - zeros.astype(np.float32)) * scales
    np.testing.assert_array_equal(tk.dequantize(var, scales, zeros), back)


@seeded
@given(st.data(), arrays.arrays(numbers, arrays.array_shapes(min_dims=0, min_side=0, max_side=12)))
def test_unique(data, x):
    expected = np.unique(x, return_inverse=True, return_counts=True)
    values, inverse, counts = tk.unique(
        data.draw(views(x)), return_inverse=True, return_counts=True
    )
    np.testing.assert_array_equal(values, expected[0], strict=True)
    np.testing.assert_array_equal(inverse, expected[1].reshape(x.shape))
    np.testing.assert_array_equal(counts, expected[2])
    firsts = np.sort(np.unique(inverse, return_index=True)[1])
    np.testing.assert_array_equal(tk.unique(x, sorted=False), x.ravel()[firsts])


@seeded
@given(st.data(), numbers, st.integers(0, 40), st.integers(0, 70), st.sampled_from([1, 2, -3]))
def test_addr(data, dtype, m, n, alpha):
    shape = data.draw(st.sampled_from([(), (n,), (m, 1), (m, n)]))
    given = [data.draw(arrays.arrays(dtype, s)) for s in (shape, m, n)]
    working = "f4" if dtype == "f2" else dtype
    matrix, vec1, vec2 = (array.astype(working) for array in given)
    with np.errstate(all="ignore"):
        expected = (matrix + np.outer(np.array(alpha).astype(working) * vec1, vec2)).astype(dtype)
    out = data.draw(views(np.zeros((m, n), dtype)))
    assert tk.addr(*given, alpha=alpha, out=out) is out
    np.testing.assert_array_equal(out, expected)


@seeded
@given(st.data(), arrays.arrays(numbers | st.just("c16"), arrays.array_shapes(max_side=9)))
def test_matrix_diag(data, x):
    y = tk.matrix_diag(data.draw(views(x)))
    expected = np.zeros((*x.shape, x.shape[-1]), x.dtype)
    np.einsum("...ii->...i", expected)[...] = x
    assert y.tobytes() == expected.tobytes()


@pytest.mark.parametrize("isa", tk.isas())
def test_inputs_that_broke_other_libraries(isa):
    nan, inf = np.nan, np.inf
    with tk.options(isa=isa):
        x = np.float32([0, nan, 2, nan, 2, 1])
        np.testing.assert_equal(tk.unique(x, return_counts=True), ([0, 1, 2, nan], [1, 1, 2, 2]))
        assert tk.unique(x, equal_nan=False, return_inverse=True)[1].tolist() == [0, 3, 2, 4, 2, 1]
        x = np.uint32([0x80000000, 0, 0x7FC00000, 0xFFC00001]).view(np.float32)
        assert tk.unique(x).view(np.uint32).tolist() == [0, 0x7FC00000]
        assert tk.unique(np.float32([5, 5, 9, 7, 7, 7]), sorted=False).tolist() == [5, 9, 7]

        out = np.full((2, 2), nan, np.float32)
        tk.addr(out, np.float32([1, 2]), np.float32([3, 4]), beta=0, out=out)
        with pytest.raises(ValueError, match="meets that of vec2"):
            tk.addr(out, np.float32([1, 2]), out[0], out=out)
        assert out.tolist() == [[3, 4], [6, 8]]
        two, one = np.uint8([[2], [1]]).view(bool)
        assert tk.addr(None, two, one, beta=0).tobytes() == b"\1"
        with pytest.raises(ValueError, match=r"more than 2\^56 bytes"):
            tk.matrix_diag(np.broadcast_to(np.float32(1), 2**32))

        y, scale = tk.swiglu_quant(np.float32([[-100, -1e4, -3e38, 32, 1, 1, 1, 1], [0] * 8]))
        assert y.tolist() == [[0, 0, 0, 127], [0] * 4]
        np.testing.assert_equal(scale, np.float32([32, 1e-8]) / 127)

        var, new = np.zeros((1, 1, 5), np.uint8), np.float32([[[448, 465, 1e9, -inf, nan]]])
        tk.quant_update_scatter(var, np.array([0]), new, np.float32(1), dtype="float8_e4m3fn")
        with pytest.raises(IndexError, match=r"indices\[0\] is -1"):
            tk.quant_update_scatter(var, np.array([-1]), new, np.float32(1), dtype="hifloat8")
        assert var.tobytes().hex() == "7e7e7efe7f"


@pytest.mark.parametrize("dtype", ["u2", "u4", "u8", "i1", "f4"])
@pytest.mark.parametrize("shape", [(50, 3), (40, 2, 70), (9, 0), (0, 3), (7,)])
def test_unique_slices_and_first_indices(rng, dtype, shape):
    x = rng.integers(-2, 2, shape).astype(dtype)
    x[1::2] = x[::2][: len(x) // 2]
    everything = {"return_index": True, "return_inverse": True, "return_counts": True}
    for axis in [None, *range(-1, x.ndim)] if x.size else [None, 0]:
        ours = tk.unique(x, axis=axis, **everything)
        for part, expected in zip(ours, np.unique(x, axis=axis, **everything), strict=True):
            np.testing.assert_array_equal(part, expected, strict=True)
        _, firsts = tk.unique(x, axis=axis, sorted=False, return_index=True)
        np.testing.assert_array_equal(firsts, np.sort(ours[1]))
        falling = tk.unique(x, axis=axis, descending=True)
        np.testing.assert_array_equal(falling, np.flip(ours[0], axis))


def test_slices_with_nans_are_equal_only_if_asked():
    x = np.float32([[1, np.nan], [1, np.nan], [-0.0, 2], [0, 2]])
    np.testing.assert_array_equal(tk.unique(x, dim=0), [[0, 2], [1, np.nan]])
    assert len(tk.unique(x, dim=0, equal_nan=False)) == 3


@pytest.mark.parametrize("offset", [-2, 0, 3])
def test_matrix_diag_with_an_offset_fills_all_of_out(offset):
    x, n = np.arange(1, 7).reshape(2, 3), 3 + abs(offset)
    out = np.full((n, 2, n), -1)
    assert tk.matrix_diag(x, offset=offset, dim1=2, dim2=0, out=out) is out
    for i in range(2):
        np.testing.assert_array_equal(out[:, i].T, np.diag(x[i], offset))


def test_addr_follows_a_column_major_input(rng):
    a, b, matrix = rng.random(150), rng.random(70), rng.random((70, 150)).T
    result = tk.addr(matrix, a, b)
    assert result.flags.f_contiguous
    np.testing.assert_array_equal(result, matrix + np.outer(a, b))
    np.testing.assert_array_equal(result, tk.addr(matrix, a, b, out=np.empty((150, 70))))


@pytest.mark.parametrize("rows", [5, 70, 300])
@pytest.mark.parametrize("columns", [4, 6, 34, 128, 200, 1100])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_the_order_in_memory_changes_no_byte(rng, rows, columns, dtype):
    x = rng.normal(size=(rows, 2 * columns)).astype(dtype)
    x[1, 0], x[3] = np.nan, 0
    modes = [{}, {"quant_mode": "asymmetric"}, {"quant_mode": "static"}, {"block_size": 32}]
    for function in (tk.quantize, tk.swiglu_quant):
        for mode in modes:
            each_alone = [function(row, **mode) for row in x]
            expected = [
                None if p[0] is None else np.stack(p) for p in zip(*each_alone, strict=True)
            ]
            np.testing.assert_equal(list(function(x, **mode)), expected)
            out = np.asfortranarray(np.zeros_like(expected[0]))
            for split in ("rows", "columns"):
                with tk.options(split=split, blocks=3):
                    ours = function(np.asfortranarray(x), out=out, **mode)
                np.testing.assert_equal(list(ours), expected)
