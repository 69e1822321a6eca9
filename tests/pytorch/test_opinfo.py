"""Every sample that the installed PyTorch has for its own tests of the same functions."""

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import tilekey as tk

OPS = {op.name: op for op in op_db if not op.variant_test_name}


def each_dtype(name):
    return pytest.mark.parametrize("dtype", sorted(OPS[name].dtypes, key=str), ids=str)


def samples(name, dtype):
    torch.manual_seed(0)
    found = [*OPS[name].sample_inputs("cpu", dtype), *OPS[name].reference_inputs("cpu", dtype)]
    assert found
    return [((s.input, *s.args), s.kwargs) for one in found for s in (one, one.noncontiguous())]


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert torch.equal(*(t.contiguous().view(-1).view(torch.uint8) for t in (ours, theirs)))


@each_dtype("unique")
def test_unique(dtype):
    for arguments, options in samples("unique", dtype):
        options["sorted"] = True  # unsorted, PyTorch promises no order
        ours, theirs = tk.unique(*arguments, **options), torch.unique(*arguments, **options)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@each_dtype("diag_embed")
def test_diag_embed(dtype):
    for arguments, options in samples("diag_embed", dtype):
        assert_same(tk.matrix_diag(*arguments, **options), torch.diag_embed(*arguments, **options))


def widened(tensor):
    """PyTorch rounds 16-bit floats after each step, and tilekey once."""
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


@each_dtype("addr")
def test_addr(dtype):
    for arguments, options in samples("addr", dtype):
        if dtype.is_complex:
            with pytest.raises(TypeError, match=r"complex|j\), but it must be a float"):
                tk.addr(*arguments, **options)
            continue
        theirs = torch.addr(*map(widened, arguments), **options).to(dtype)
        if options.get("alpha") == 0 and dtype.is_floating_point:  # the vectors are not read
            theirs = torch.addr(arguments[0], *map(torch.zeros_like, arguments[1:]), **options)
        torch.testing.assert_close(tk.addr(*arguments, **options), theirs, equal_nan=True)


@each_dtype("outer")
def test_outer(dtype):
    for arguments, _ in samples("outer", dtype):
        if dtype.is_complex:
            with pytest.raises(TypeError, match="complex"):
                tk.addr(None, *arguments, beta=0)
        else:
            assert_same(tk.addr(None, *arguments, beta=0), torch.outer(*arguments))


def test_addr_promotes_as_pytorch_does():
    dtypes = sorted((d for d in OPS["addr"].dtypes if not d.is_complex), key=str)
    values = torch.tensor([0, 1, 3])
    for first in dtypes:
        for second in dtypes:
            for third in (first, torch.uint8, torch.bfloat16):
                arguments = values.to(first), values.to(second), values.to(third)
                assert_same(tk.addr(*arguments), torch.addr(*arguments))
