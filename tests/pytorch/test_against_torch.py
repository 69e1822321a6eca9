"""Each operator on PyTorch's tensors and against its functions, on seeded Hypothesis inputs."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tilekey as tk
from strategies import caches, floats, generators, numbers, seeded


def as_tensor(array):
    array = np.array(array)
    held_as = getattr(torch, array.dtype.name)
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(held_as)


@seeded
@given(generators, floats, st.integers(1, 9), st.integers(1, 300), st.booleans())
def test_swiglu_quant(rng, dtype, rows, n, left):
    x = (rng.normal(size=(rows, 2 * n)) * 3).astype(dtype)
    smooth = rng.uniform(0.5, 2, (1, n)).astype(np.float32)
    y, scale = tk.swiglu_quant(as_tensor(x), as_tensor(smooth), activate_left=left)
    gate, up = as_tensor(x).double().chunk(2, dim=-1)[:: 1 if left else -1]
    t = torch.nn.functional.silu(gate) * up * as_tensor(smooth)
    assert (y - t / scale[:, None]).abs().max() < 0.502
    np.testing.assert_equal(
        [y.numpy(), scale.numpy()], tk.swiglu_quant(x, smooth, activate_left=left)
    )


@seeded
@given(generators, floats, caches, st.integers(1, 140))
def test_quant_update_scatter_and_dequantize(rng, dtype, cache, channels):
    updates = (rng.normal(size=(2, 2, 4, channels)) * 50).astype(dtype)
    scales = rng.uniform(0.1, 2, channels).astype(np.float32)
    zeros = rng.integers(-5, 5, channels, np.int32)
    arguments = rng.integers(0, 6, 2), updates, scales, zeros
    var = np.zeros((2, 2, 9, channels), cache[0])
    tensor = tk.quant_update_scatter(as_tensor(var), *map(as_tensor, arguments))
    expected = as_tensor(tk.quant_update_scatter(var, *arguments)).float()
    back = tk.dequantize(tensor, as_tensor(scales), as_tensor(zeros), dtype=torch.bfloat16)
    assert torch.equal(back, ((expected - as_tensor(zeros)) * as_tensor(scales)).bfloat16())


@seeded
@given(arrays.arrays(numbers, arrays.array_shapes(min_dims=0, min_side=0, max_side=12)))
def test_unique(x):
    x = as_tensor(np.nan_to_num(x, posinf=np.inf, neginf=-np.inf))
    assert torch.equal(tk.unique(x, descending=True), torch.unique(x).flip(0))


@seeded
@given(st.data(), st.sampled_from(["i1", "i2", "i4", "i8"]), st.integers(0, 40), st.integers(0, 70))
def test_addr(data, dtype, m, n):
    shape = data.draw(st.sampled_from([(), (n,), (m, 1), (m, n)]))
    given = [as_tensor(data.draw(arrays.arrays(dtype, s))) for s in (shape, m, n)]
    alpha = data.draw(st.sampled_from([1, 2, -3]))
    assert torch.equal(tk.addr(*given, alpha=alpha), torch.addr(*given, alpha=alpha))


@seeded
@given(arrays.arrays(numbers | st.just("c16"), arrays.array_shapes(max_side=9)))
def test_matrix_diag(x):
    x = torch.from_numpy(x)
    assert tk.matrix_diag(x).numpy().tobytes() == torch.diag_embed(x).numpy().tobytes()
