"""Packed weights against the gguf package, and the product against float64."""

import pickle

import gguf
import ml_dtypes
import numpy as np
import pytest

import tilekey as tk
from tilekey._weights import LAYOUTS

GGML = [name for name, layout in LAYOUTS.items() if layout.from_ggml]


def ggml_type(name):
    return gguf.GGMLQuantizationType[name.upper()]


def ggml_bytes(rng, name, n, k):
    """Random blocks, with ordinary scales."""
    length, size = gguf.GGML_QUANT_SIZES[ggml_type(name)]
    blocks = rng.integers(0, 256, (n * k // length, size), np.uint8)
    halves = (rng.normal(size=(len(blocks), 2)) / 64).astype(np.float16).view(np.uint8)
    if name == "mxfp4":
        blocks[:, 0] = rng.integers(115, 125, len(blocks))
    else:
        width = 4 if name in ("q4_1", "q5_1", "q2_K", "q4_K", "q5_K") else 2
        start = size - width if name in ("q2_K", "q3_K", "q6_K") else 0
        blocks[:, start : start + width] = halves[:, :width]
    return blocks.reshape(n, -1)


def relative_error(y, exact):
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


def test_the_records_agree_with_gguf():
    assert {"q4_0", "q6_K", "iq4_nl", "iq4_xs", "q3_K", "q2_K"} < set(GGML)
    for name in [*GGML, "f32", "f16", "bf16"]:
        layout = LAYOUTS[name]
        assert layout.ggml_type == ggml_type(name)
        assert (layout.block_length, layout.ggml_bytes) == gguf.GGML_QUANT_SIZES[ggml_type(name)]


@pytest.mark.parametrize("name", GGML)
def test_ggml_s_bytes_unpack_to_the_values_that_gguf_gives(rng, name):
    data = rng.integers(0, 256, ggml_bytes(rng, name, 37, 1024).shape, np.uint8)
    with np.errstate(all="ignore"):
        theirs = gguf.quants.dequantize(data, ggml_type(name))
    np.testing.assert_array_equal(tk.unpack_weights(tk.pack_weights(data, source=name)), theirs)


@pytest.mark.parametrize("name", ["q4_0", "q8_0"])
def test_floats_are_quantised_as_gguf_does(rng, name):
    weight = rng.normal(size=(48, 512)).astype(np.float32)
    weight[0], weight[1] = 0, rng.integers(-254, 255, 512) / 2
    weight[1, ::32] = 127  # every other value is then a tie
    theirs = tk.pack_weights(gguf.quants.quantize(weight, ggml_type(name)), source=name)
    np.testing.assert_array_equal(tk.pack_weights(weight, format=name).data, theirs.data)


@pytest.mark.parametrize(("name", "bound"), [("q5_0", 0.041), ("q4_K", 0.071), ("q6_K", 0.0175)])
def test_a_search_has_less_error_than_ggml_s_quantiser(rng, name, bound):
    """On normal values ggml has 0.0427, 0.0713 and 0.0177."""
    weight = rng.normal(size=(64, 4096)).astype(np.float32) / 50
    assert relative_error(tk.unpack_weights(tk.pack_weights(weight, format=name)), weight) < bound


@pytest.mark.parametrize("name", ["q5_0", "q4_K", "q6_K"])
def test_a_search_takes_constants_and_marks_what_it_cannot_hold(name):
    weight = np.float32([0, 3, -3, 1e-40, 5e5, np.nan, -np.inf, 2**19])[:, None].repeat(256, 1)
    values = tk.unpack_weights(tk.pack_weights(weight, format=name))
    np.testing.assert_allclose(values[:5], weight[:5], rtol=2e-3, atol=1e-30)
    assert np.isnan(values[5:]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_groups_of_4_bits_lose_nothing(rng, dtype, has_zeros):
    codes, zeros = (rng.integers(0, 16, (2, 20, k), np.uint8) for k in (384, 3))
    scales = rng.normal(size=(2, 20, 3)).astype(dtype)
    w = tk.pack_weights(codes, scales, zeros if has_zeros else None, bits=4)
    centred = codes.astype("f4") - (zeros.repeat(128, -1) if has_zeros else 8)
    assert w.shape == codes.shape
    np.testing.assert_array_equal(
        tk.unpack_weights(w), centred * scales.astype("f4").repeat(128, -1)
    )


@pytest.mark.parametrize("name", [*GGML, "int8"])
def test_floats_are_multiplied_as_quantize_would_leave_them(rng, name):
    x = rng.normal(size=(11, 4096)).astype(np.float32)
    if name == "int8":
        w = tk.pack_weights(rng.normal(size=(70, 4096)).astype("f4"), format=name)
    else:
        w = tk.pack_weights(ggml_bytes(rng, name, 70, 4096), source=name)
    if name.endswith("K"):
        blocks = tk.quantize(x, dtype="q8_K")[0]
        y, fields = tk.matmul(blocks, w, source="q8_K"), blocks.reshape(11, 16, 292)
        values = fields[..., 4:260].view("i1") * fields[..., :4].view("f4").astype("f8")
    else:
        codes, scale = tk.quantize(x, block_size=None if name == "int8" else 32)
        y, scale = tk.matmul(codes, w, scale=scale), scale.reshape(11, -1, 1)
        values = codes.reshape(11, scale.shape[1], -1) * scale.astype("f8")
    np.testing.assert_array_equal(tk.matmul(x, w), y)
    assert relative_error(y, values.reshape(11, -1) @ tk.unpack_weights(w).T) < 1e-5


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_an_asymmetric_row_goes_in_with_its_zero_point(rng, dtype):
    w = tk.pack_weights(rng.normal(size=(33, 301)).astype("f4"), format="int8")
    x = rng.uniform(3, 4, (5, 301)).astype("f4")
    codes, scale, zero = tk.quantize(x, quant_mode="asymmetric", dtype=dtype)
    exact = ((codes - zero[:, None].astype("f8")) * scale[:, None]) @ tk.unpack_weights(w).T
    assert relative_error(tk.matmul(codes, w, scale=scale, zero_point=zero), exact) < 1e-6


@pytest.mark.parametrize("name", ["q4_0", "q8_0", "q4_K", "q6_K", "int8", "bf16"])
def test_a_row_has_the_same_bytes_alone_as_among_512(rng, name):
    w = tk.pack_weights(rng.normal(size=(100, 1536)).astype("f4"), format=name)
    x = rng.normal(size=(512, 1536)).astype("f4")
    alone = np.stack([tk.matmul(row, w) for row in x])
    for isa in tk.isas():
        rows = 12 if isa == "portable" else 512
        for split in ["columns", "rows", "tiles", *["depth"] * (name == "int8")]:
            with tk.options(isa=isa, split=split):
                np.testing.assert_array_equal(tk.matmul(x[:rows], w), alone[:rows])


def test_packed_weights_pickle_and_map_back_without_a_copy(rng, tmp_path):
    w = tk.pack_weights(rng.normal(size=(20, 64)).astype("f2"), format="q4_0")
    x = rng.normal(size=64).astype("f4")
    assert w.data.ctypes.data % 64 == 0
    np.save(tmp_path / "w.npy", w.data)
    mapped = tk.PackedWeights(np.load(tmp_path / "w.npy", mmap_mode="r"), **w.packing)
    assert b"_weights" not in pickle.dumps(w)
    for again in (mapped, pickle.loads(pickle.dumps(w))):
        assert (again.shape, again.nbytes) == ((20, 64), 1152)
        np.testing.assert_array_equal(tk.matmul(x, again), tk.matmul(x, w))


def test_mistakes_raise_a_sentence():
    weight = np.ones((2, 32), np.float32)
    w = tk.pack_weights(weight)
    with pytest.raises(TypeError, match="must come from pack_weights"):
        tk.matmul(weight, weight)
    with pytest.raises(TypeError, match="must come from pack_weights"):
        tk.unpack_weights(weight)
    with pytest.raises(ValueError, match="must be one of: none, int8"):
        tk.pack_weights(weight, format="q5_K")
    with pytest.raises(IndexError, match="w has 2 rows"):
        tk.unpack_weights(w, np.array(2))
    with pytest.raises(ValueError, match="takes 2048 bytes"):
        tk.matmul(weight, tk.PackedWeights(w.data[:-1], **w.packing))
