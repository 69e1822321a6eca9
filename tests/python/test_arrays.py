"""Kinds of array, outputs, options and errors."""

import doctest
import sys
from concurrent.futures import ThreadPoolExecutor

import en_dtypes
import numpy as np
import pytest

import tilekey as tk
from tilekey import _matrices, _options, _quantisers, _study, _unique, _weights, ascend

X = np.float32([[32, 32, 1, -2]])


@pytest.mark.parametrize(
    "module", [_matrices, _options, _quantisers, _study, _unique, _weights, ascend]
)
def test_the_docstrings_are_true(module):
    result = doctest.testmod(
        module, extraglobs={"np": np} | {n: getattr(tk, n) for n in tk.__all__}
    )
    assert result.attempted > 0
    assert result.failed == 0


class Foreign:
    def __init__(self, array, versioned):
        self.array, self.versioned = array, versioned

    def __dlpack__(self, **options):
        if options and not self.versioned:
            raise TypeError
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("versioned", [False, True])
def test_other_arrays_come_through_dlpack_and_are_released(versioned):
    x, out = np.arange(4.0)[::-2], np.ones((2, 2))
    references = sys.getrefcount(out)
    tk.matrix_diag(Foreign(x, versioned), out=Foreign(out, versioned))
    assert out.tolist() == tk.matrix_diag(Foreign(x, versioned)).tolist() == [[3, 0], [0, 1]]
    assert sys.getrefcount(out) == references


def test_outputs_may_be_the_caller_s_own():
    out = np.zeros((1, 1), np.uint8), np.zeros(1, np.float32)
    y, scale = tk.swiglu_quant(X, dtype="int4", out=out)
    assert y is out[0]
    assert scale is out[1]
    assert y.tolist() == tk.swiglu_quant(X, dtype="int4")[0].tolist() == [[0x94]]
    assert tk.swiglu_quant(X, quant_mode="static")[1] is None


def test_hifloat8_is_named_or_comes_from_en_dtypes():
    for var, name in [
        (np.zeros((1, 1, 1), np.uint8), "hifloat8"),
        (np.zeros((1, 1, 1), en_dtypes.hifloat8), None),
    ]:
        new, one = np.float32([[[16]]]), np.float32([1])
        tk.quant_update_scatter(var, np.array([0]), new, one, round_mode="hybrid", dtype=name)
        assert tk.dequantize(var, one, source=name).item() == 20


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tk.swiglu_quant(X.astype("f8")), TypeError, "x is f64"),
        (lambda: tk.swiglu_quant(X.astype(">f4")), TypeError, "x has the other byte order"),
        (lambda: tk.swiglu_quant([1.0, 2.0]), TypeError, "x is a list"),
        (lambda: tk.swiglu_quant(None), ValueError, "x is missing"),
        (lambda: tk.swiglu_quant(X, dtype="int3"), TypeError, "no dtype"),
        (lambda: tk.swiglu_quant(X, dtype=np.float64), TypeError, "y is f64"),
        (lambda: tk.swiglu_quant(X[:, :2], dtype="int4"), ValueError, "multiple of 2"),
        (lambda: tk.swiglu_quant(X, dtype="int4", out=np.zeros((1, 1), "i2")), TypeError, "uint8"),
        (lambda: tk.swiglu_quant(X, quant_mode="fast"), ValueError, "dynamic, static"),
        (lambda: tk.swiglu_quant(X, group_index=np.array([2])), IndexError, "group_index"),
        (
            lambda: tk.matrix_diag(X[0], out=read_only(np.eye(4, dtype="f4"))),
            ValueError,
            "read-only",
        ),
        (
            lambda: tk.matrix_diag(np.ones(1), out=Foreign(read_only(np.eye(1)), True)),
            ValueError,
            "read-only",
        ),
        (lambda: tk.matrix_diag(np.zeros(3, "f4,i1")["f0"]), ValueError, "stride"),
        (lambda: tk.unique(np.zeros([1] * 9)), ValueError, "more than 8"),
        (lambda: tk.unique(X, sorted=False, descending=True), ValueError, "needs sorted"),
        (lambda: tk.addr(X, X[:, 0], X[0], beta="1"), TypeError, "beta is '1'"),
        (lambda: tk.addr(X, X[:, 0], X[0], beta=2**70), ValueError, "64 bits"),
        (lambda: tk.splits("gemm"), ValueError, "no operator"),
        (lambda: tk.options(threads=0).__enter__(), ValueError, "threads is 0"),
        (lambda: tk.options(isa="vax").__enter__(), ValueError, "portable"),
    ],
)
def test_bad_arguments_raise_a_sentence(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_options_nest_and_a_kept_plan_does_not_outlive_them():
    assert tk.unique(X).tolist() == [-2, 1, 32]
    with tk.options(split="table"), tk.options(threads=1), pytest.raises(ValueError, match="apply"):
        tk.unique(X)
    assert tk.unique(X).tolist() == [-2, 1, 32]


def test_threads_may_call_at_once(rng):
    inputs = [rng.integers(0, 10**9, 20_000 + i % 5) for i in range(100)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(tk.unique, inputs)), list(map(np.unique, inputs)))
