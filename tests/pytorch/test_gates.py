"""The gates against Transformers' own."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers.activations import ACT2FN
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts

import tilekey as tk
from strategies import assert_near


@pytest.fixture
def x(rng):
    return (rng.standard_normal((16, 2880)) * 4).astype(np.float32)


def as_int8(t):
    return (t * 127 / t.abs().amax(-1, keepdim=True)).round()


@pytest.mark.parametrize(("gate", "name"), [("silu", "silu"), ("gelu_tanh", "gelu_pytorch_tanh")])
def test_separate_operands_follow_transformers(x, gate, name):
    a, b = torch.from_numpy(x), torch.from_numpy(x[::-1].copy())
    y, _ = tk.swiglu_quant(a, up=b, gate=gate)
    assert_near(y, as_int8(ACT2FN[name](a.double()) * b))
    assert torch.equal(y, tk.swiglu_quant(torch.cat([a, b], dim=1), gate=gate)[0])


@pytest.mark.parametrize("settings", [{}, {"alpha": 1.1, "limit": 3}])
def test_the_clamped_gate_follows_gpt_oss(x, settings):
    experts = SimpleNamespace(**({"alpha": 1.702, "limit": 7} | settings))
    theirs = GptOssExperts._apply_gate(experts, torch.from_numpy(x).double())
    assert_near(
        tk.swiglu_quant(x, gate="clamped", interleaved=True, **settings)[0], as_int8(theirs)
    )
