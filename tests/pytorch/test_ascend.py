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
