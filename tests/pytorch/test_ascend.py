"""torch_npu's names and conventions."""

import numpy as np
import pytest
import torch

from tilekey import ascend

X = np.float32([[32, 32, 1, -2]])


def test_ascend_s_defaults_are_static_mode_and_the_right_half():
    y, scale = ascend.npu_swiglu_quant(torch.tensor([[0.5, -1, 32, 32]]))
    assert (y.tolist(), scale.tolist()) == ([[16, -32]], [0])
    y, _ = ascend.npu_swiglu_quant(torch.tensor([[0.5, -1, 32, 32]]), dst_type=torch.quint4x2)
    assert y.tolist() == [[0x87]]
    with pytest.raises(ValueError, match="quant_mode is 2"):
        ascend.npu_swiglu_quant(X, quant_mode=2)
    arguments = np.zeros((1, 1, 4), np.int8), np.array([0]), X[None], X[0]
    with pytest.raises(ValueError, match="quant_axis is 1"):
        ascend.npu_quant_scatter_(*arguments)
    with pytest.raises(ValueError, match="reduce"):
        ascend.npu_quant_scatter_(*arguments, axis=-2, quant_axis=-1, reduce="add")
