"""PyTorch's tensors as arguments."""

import pytest
import torch

import tilekey as tk


def test_outputs_are_tensors():
    y, scale = tk.swiglu_quant(torch.nn.Parameter(torch.ones(1, 4)), dtype=torch.int8)
    assert (y.dtype, scale.dtype) == (torch.int8, torch.float32)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tk.matrix_diag(torch.ones(2, device="meta")), ValueError, "on meta"),
        (lambda: tk.matrix_diag(torch.ones(2).to_sparse()), TypeError, "cannot be read"),
        (lambda: tk.matrix_diag(torch.tensor([1j]).conj()), ValueError, "lazy"),
        (lambda: tk.matrix_diag(torch.tensor([1j, 2j]).conj().imag), ValueError, "lazy"),
    ],
)
def test_bad_arguments_raise_a_sentence(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
