"""PyTorch's tensors as arguments."""

import pytest
import torch

import tilekey as tk


class Wrapper(torch.Tensor):
    """It has no memory, like a DTensor or a collective's result."""

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise NotImplementedError


def released():
    whole = torch.ones(8)
    part = whole[1:]
    whole.untyped_storage().resize_(0)
    return part


def test_tensors_of_rank_0_are_numbers():
    two = torch.tensor([2.0])
    assert tk.addr(None, two, two, beta=torch.tensor(0), alpha=torch.tensor(0.5)).tolist() == [[2]]


def test_outputs_are_tensors():
    y, scale = tk.swiglu_quant(torch.nn.Parameter(torch.ones(1, 4)), dtype=torch.int8)
    assert (y.dtype, scale.dtype) == (torch.int8, torch.float32)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tk.matrix_diag(torch.ones(2, device="meta")), ValueError, "on meta"),
        (lambda: tk.matrix_diag(torch.ones(2).to_sparse()), TypeError, "cannot be read"),
        (lambda: tk.unique(torch.tensor([1 + 2j]).conj().imag[:, None]), ValueError, "lazy"),
        (
            lambda: tk.unique(torch.Tensor._make_wrapper_subclass(Wrapper, [4])),
            TypeError,
            "Wrapper",
        ),
        (lambda: tk.unique(released()), TypeError, "no memory of its own"),
        (lambda: torch.vmap(tk.matrix_diag)(torch.ones(2, 2)), TypeError, "cannot be read"),
        (lambda: tk.matrix_diag(torch.tensor([1j]).conj()), ValueError, "lazy"),
        (lambda: tk.matrix_diag(torch.tensor([1j, 2j]).conj().imag), ValueError, "lazy"),
    ],
)
def test_bad_arguments_raise_a_sentence(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
