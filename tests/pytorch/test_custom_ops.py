"""torch.ops.tilekey."""

import pytest
import torch

import tilekey as tk
import tilekey.torch_ops

ops = torch.ops.tilekey
torch.manual_seed(0)
X = torch.randn(5, 16)
CACHE = torch.zeros(1, 9, 16, dtype=torch.int8)
W = tk.pack_weights(X, format="int8")
EXPERTS = tk.pack_weights(torch.randn(2, 3, 16), format="bf16")
ROUTED = {"group_index": torch.tensor([1, 3]), "rows": torch.tensor([4, 0, 4])}
PAGED = {
    "paged": True,
    "scale_cache": torch.zeros(1, 9),
    "value_var": CACHE.clone(),
    "value_updates": -X,
    "value_scale_cache": torch.zeros(1, 9),
}


CALLS = [
    (ops.swiglu_quant, (X.bfloat16(), torch.ones(1, 8)), {}),
    (ops.swiglu_quant, (X.t()[:, :4],), {"quant_mode": "static", "dtype": "int4"}),
    (ops.swiglu_quant, (X.repeat(1, 2),), {"up": X.repeat(1, 2), "dtype": "q8_0"}),
    (ops.swiglu_quant_asymmetric, (X,), {"gate": "clamped", "interleaved": True, "limit": 1}),
    (ops.quantize, (X.repeat(1, 3),), {"block_size": 32, "dtype": "uint8"}),
    (ops.quantize_asymmetric, (X,), {}),
    (ops.quant_update_scatter, (CACHE, torch.tensor([2]), X[None], X[0]), {}),
    (ops.quant_update_scatter, (CACHE, torch.tensor([2, -1]), X), PAGED),
    (ops.dequantize, (CACHE, X[0, :9]), {"per_row": True}),
    (ops.dequantize, (CACHE, X[0]), {"dtype": torch.bfloat16}),
    (ops.dequantize, (tk.quantize(X.repeat(1, 4), dtype="q8_0")[0],), {"source": "q8_0"}),
    (ops.unique, (X.round(),), {"return_counts": True}),
    (ops.unique, (X.long(),), {"return_inverse": True, "sorted": False}),
    (ops.unique_with_index, (X.round(),), {"return_counts": True}),
    (ops.addr, (X, X[:, 0], X[0]), {"alpha": 0.5}),
    (ops.matrix_diag, (X,), {}),
    (ops.swiglu_quant, (X,), {"dtype": "bf16"}),
    (ops.rms_norm_quant, (X, X[0]), {"residual": X.bfloat16(), "dtype": "float32"}),
    (ops.rms_norm_quant_asymmetric, (X, X[0]), {"eps": 1e-5}),
    (ops.layer_norm_quant, (X, X[0], X[1]), {"residual": X.half(), "post_norm": True}),
    (ops.layer_norm_quant_asymmetric, (X,), {}),
    (ops.activate_quant, (X,), {"activation": "gelu", "dtype": "f16"}),
    (ops.activate_quant_asymmetric, (X,), {"activation": "relu"}),
    (ops.pool, (X, torch.tensor([2, 3])), {"mode": "max", "dtype": torch.float16}),
    (ops.sample, (X, torch.arange(5), torch.tensor([3]), X[:, 0].abs()), {}),
    (ops.sample, (X.half(), torch.arange(5), torch.arange(5)), {"top_n": 2}),
    (ops.causal_conv, (X.half(), X.t()[:, :3], torch.ones(1, 16, 2)), {"silu": True}),
    (ops.gated_delta, (*[X[:, None]] * 3, X[:, :1], X[:, :1], torch.ones(5, 1, 16, 16)), {}),
    (ops.rope, (X[:, None], X[:, :4], X[:, 4:8], torch.arange(5)), {"interleaved": True}),
    (ops.route, (X.half(),), {"top_k": 2, "renormalize": False}),
    (ops.combine, (X, X[:2, :2], torch.tensor([[4, 0], [1, 1]])), {"dtype": torch.float16}),
    (ops.attention, (X[None], CACHE[None], CACHE[None, ..., :8], torch.tensor([7])), {"window": 3}),
    (ops.pack_weights, (X,), {"format": "int8"}),
    (ops.unpack_weights, (EXPERTS.data,), EXPERTS.packing),
    (ops.unpack_weights, (W.data, torch.tensor([[4, 0]])), {"dtype": torch.float16, **W.packing}),
    (ops.matmul, (X[None], W.data, X[:, 0]), {"dtype": torch.bfloat16, **W.packing}),
    (ops.matmul, (X, EXPERTS.data), ROUTED | EXPERTS.packing),
    *[
        (ops.quantize, (X.repeat(1, 16),), {"dtype": dtype})
        for dtype in ("int4", "e4m3fn", "float8_e5m2", "q8_0", "q8_K")
    ],
]


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(("op", "arguments", "options"), CALLS)
def test_opcheck(op, arguments, options, requires_grad):
    """Among other things, it holds each fake against the outputs that tk_infer_outputs gives."""
    arguments = [
        a.detach().requires_grad_(requires_grad) if a.is_floating_point() else a for a in arguments
    ]
    assert set(torch.library.opcheck(op.default, tuple(arguments), options).values()) == {"SUCCESS"}


def test_no_output_claims_a_gradient():
    assert not ops.quantize(X.clone().requires_grad_())[1].requires_grad


@pytest.mark.parametrize("scatter", [tk.quant_update_scatter, ops.quant_update_scatter])
def test_autograd_sees_a_write(scatter):
    cache = CACHE.clone()
    loss = (torch.ones(16, requires_grad=True) * cache).sum()
    scatter(cache, torch.tensor([2]), X[None], X[0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_opcheck_sees_every_operator():
    registered = {
        name for name in torch._C._dispatch_get_all_op_names() if name.startswith("tilekey::")
    }
    assert registered == {op.default.name() for op, _, _ in CALLS}


def test_the_released_order_of_tensors_holds():
    def tensors(op):
        return [a.name for a in op.default._schema.arguments if not a.kwarg_only]

    assert tensors(ops.swiglu_quant) == ["x", "smooth_scales", "offsets", "group_index", "up"]
    keys = ["updates", "quant_scales", "quant_zero_points", "scale_cache"]
    values = [f"value_{name}" for name in ["var", *keys]]
    assert tensors(ops.quant_update_scatter) == ["var", "indices", *keys, *values]


def test_every_operator_traces_whole_with_dynamic_shapes():
    def step(x, cache):
        y, scale = ops.swiglu_quant(x)
        ops.quant_update_scatter(cache, torch.tensor([1]), x[None], x[0].abs())
        values, _, counts = ops.unique(y, return_counts=True)
        diagonal = ops.matrix_diag(scale * ops.matmul(x, W.data, **W.packing)[:, 0])
        return ops.addr(diagonal, scale, scale), ops.dequantize(cache, x[0]), values * counts

    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    for rows in (5, 3, 7):
        x = torch.randn(rows, 16)
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            got = compiled(x, CACHE.clone())
        torch.testing.assert_close(got, step(x, CACHE.clone()), rtol=0, atol=0)
        assert got[1].any()
