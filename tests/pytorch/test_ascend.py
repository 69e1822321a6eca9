"""torch_npu's names and conventions."""

import numpy as np
import pytest
import torch

import tilekey as tk
from tilekey import ascend

X = np.float32([[32, 32, 1, -2]])


def test_ascend_s_defaults_are_static_mode_and_the_right_half():
    y, scale = ascend.npu_swiglu_quant(torch.tensor([[0.5, -1, 32, 32]]))
    assert (y.tolist(), scale.tolist()) == ([[16, -32]], [0])
    y, _ = ascend.npu_swiglu_quant(torch.tensor([[0.5, -1, 32, 32]]), dst_type=torch.quint4x2)
    assert (y.dtype, y.tolist()) == (torch.int8, [[0x87 - 256]])
    assert tk.dequantize(y, torch.ones(1), source="int4").tolist() == [[7, -8]]
    with pytest.raises(ValueError, match="quant_mode is 2"):
        ascend.npu_swiglu_quant(X, quant_mode=2)
    arguments = np.zeros((1, 1, 4), np.int8), np.array([0]), X[None], X[0]
    with pytest.raises(ValueError, match="quant_axis is 1"):
        ascend.npu_quant_scatter_(*arguments, quant_axis=1)
    with pytest.raises(ValueError, match="reduce"):
        ascend.npu_quant_scatter_(*arguments, axis=-2, quant_axis=-1, reduce="add")


def test_the_scatter_has_a_form_that_copies_and_takes_dtypes_by_number():
    cache, new = torch.zeros(1, 2, 1, dtype=torch.uint8), torch.ones(1, 1, 1)
    arguments = cache, torch.tensor([1]), new, torch.ones(1)
    got = ascend.npu_quant_scatter(*arguments, dst_type=290, round_mode="round")
    assert (got.tolist(), cache.tolist()) == ([[[0], [8]]], [[[0], [0]]])
    with pytest.raises(TypeError, match="no dtype number 77"):
        ascend.npu_quant_scatter(*arguments, dst_type=77)


def test_a_w8a8_mlp_written_for_the_chip_runs():
    torch.manual_seed(0)
    x1, x2, gamma = torch.randn(5, 64).half(), torch.randn(5, 64).half(), torch.rand(64).half()
    up, down = (torch.randint(-127, 128, shape).char() for shape in [(64, 192), (96, 64)])
    steps, bias = torch.rand(192) / 500, torch.randint(-999, 999, (192,)).int()

    y, _, total, scale, _ = ascend.npu_add_rms_norm_dynamic_quant(x1, x2, gamma)
    both = ascend.npu_quant_matmul(y, up, steps, pertoken_scale=scale, bias=bias, output_dtype=5)
    codes, multiplier = ascend.npu_swiglu_quant(both, activate_left=True, quant_mode=1)
    got = ascend.npu_quant_matmul(
        codes,
        down,
        torch.tensor([0.01]),
        pertoken_scale=1 / multiplier,
        output_dtype=torch.bfloat16,
    )

    assert torch.equal(total, x1 + x2)
    exact = (y.double() @ up.double() + bias) * steps * scale[:, None]
    torch.testing.assert_close(both, exact.half())
    normal = torch.nn.functional.rms_norm(total.float(), [64], gamma.float(), 1e-6)
    gate, factor = ((normal @ up.float() + bias * scale[:, None]) * steps).chunk(2, 1)
    wanted = torch.nn.functional.silu(gate) * factor @ down.float() * 0.01
    assert (got - wanted).norm() < 0.04 * wanted.norm()
    with pytest.raises(TypeError, match="packed integers"):
        ascend.npu_quant_matmul(y, up, steps.long())


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(
    ("left", "right", "tokens", "bias"),
    [
        ((3,), (), (5,), (7,)),
        ((3,), (), (15,), (3, 1, 7)),
        ((3,), (3,), (5,), (3, 1, 7)),
        ((), (2,), (5,), (7,)),
        ((2, 1), (3,), (2, 1, 5), (7,)),
    ],
)
def test_a_product_s_batches_broadcast(left, right, tokens, bias, convert, rng):
    x1, x2 = (rng.integers(-128, 128, s, np.int8) for s in ((*left, 5, 40), (*right, 40, 7)))
    steps, each = rng.random(7, np.float32), rng.random(tokens, np.float32)
    bias = rng.integers(-999, 999, bias, np.int32)
    got = ascend.npu_quant_matmul(
        *map(convert, (x1, x2, steps)),
        pertoken_scale=convert(each),
        bias=convert(bias),
        output_dtype="float32",
        x1_dtype=torch.int8,
        group_sizes=[0, 0, 0],
    )
    each = each.reshape(*left, 5) if each.size > 5 else each
    exact = (x1.astype(np.int64) @ x2 + bias) * steps * each[..., None]
    np.testing.assert_allclose(got, exact, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize(
    "given",
    [
        {"group_sizes": [1, 1, 32]},
        {"y_scale": torch.ones(3)},
        {"x2_dtype": 285},
        {"pertoken_scale": torch.ones(3)},
        {"bias": torch.ones(2)},
        {"scale": torch.ones(2, 3)},
        {"x2": torch.ones(5, 3, dtype=torch.int8)},
    ],
)
def test_what_a_product_would_not_obey_is_named(given):
    x1, x2 = torch.ones(2, 4, dtype=torch.int8), torch.ones(4, 3, dtype=torch.int8)
    with pytest.raises(ValueError, match=f"npu_quant_matmul: .*{next(iter(given))}"):
        ascend.npu_quant_matmul(**{"x1": x1, "x2": x2, "scale": torch.ones(3)} | given)


def test_the_norm_s_codes_are_int8():
    x = torch.tensor([[1.0, -1.0]])
    y = ascend.npu_add_rms_norm_dynamic_quant(x, x, torch.ones(2), y_dtype=torch.int8)[0]
    assert y.tolist() == [[127, -127]]
    with pytest.raises(ValueError, match="y_dtype is int4"):
        ascend.npu_add_rms_norm_dynamic_quant(x, x, torch.ones(2), y_dtype=torch.quint4x2)
