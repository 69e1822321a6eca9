"""The norms, the activations, the rotation, the experts and pooling, against float64."""

import math

import numpy as np
import pytest

import tilekey as tk


def test_the_norm_adds_to_its_residual_and_may_write_over_x(rng):
    x, residual, weight = (rng.standard_normal(s, np.float32) for s in [(3, 700), (3, 700), 700])
    total = x + residual
    wanted = total / np.sqrt(np.mean(np.float64(total) ** 2, 1, keepdims=True) + 0.5) * (weight + 1)
    y, scale = tk.rms_norm_quant(x, weight, residual=residual, eps=0.5, weight_offset=1, out=x)
    assert (y is x, scale) == (True, None)
    np.testing.assert_array_equal(residual, total)
    np.testing.assert_allclose(y, wanted, rtol=1e-6)
    with pytest.raises(ValueError, match="memory of its own"):
        tk.rms_norm_quant(x, weight, residual=x, out=x)


def test_layer_norm_leaves_its_result_in_the_residual(rng):
    x, residual = rng.standard_normal((2, 3, 700), np.float32) + 2
    weight, bias = rng.standard_normal((2, 700), np.float32)
    v = np.float64(x + residual)
    wanted = (v - v.mean(1, keepdims=True)) / np.sqrt(
        v.var(1, keepdims=True) + 1e-5
    ) * weight + bias
    got = tk.layer_norm_quant(x, weight, bias, residual=residual, post_norm=True, block_size=32)
    np.testing.assert_allclose(residual, wanted, atol=2e-6)
    assert all(map(np.array_equal, got, tk.quantize(residual, block_size=32)))


@pytest.mark.parametrize(
    ("activation", "exact"),
    [
        ("gelu", lambda a: a / 2 * math.erfc(-a / 2**0.5)),
        (
            "gelu_tanh",
            lambda a: a / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (a + 0.044715 * a**3))),
        ),
        ("silu", lambda a: a / (1 + math.exp(-a))),
        ("relu", lambda a: max(a, 0)),
        ("tanh", math.tanh),
        ("sigmoid", lambda a: 1 / (1 + math.exp(-a))),
    ],
)
def test_activations(activation, exact):
    x = np.linspace(-9, 9, 1001, dtype=np.float32)
    y, _ = tk.activate_quant(x, activation, dtype="float32")
    np.testing.assert_allclose(y, [exact(a) for a in x.tolist()], rtol=1e-5, atol=6e-9)


def test_pooled_vectors_have_length_one(rng):
    x = rng.standard_normal((30, 100), np.float32)
    means = np.array([x[2:10].mean(0), x[12:30].mean(0)])
    got = tk.pool(x, np.array([10, 20]), skip=2, normalize=True)
    np.testing.assert_allclose(got, means / np.linalg.norm(means, axis=1)[:, None], atol=1e-7)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_turns_part_of_a_fused_projection_in_place(rng, interleaved):
    qkv, angles = rng.standard_normal((5, 6, 128), np.float32), rng.uniform(0, 7, (9, 32))
    before, positions, qk = qkv.copy(), np.array([8, 0, 3, 3, 1]), qkv[:, :4]
    tables = np.float32([np.cos(angles), np.sin(angles)])
    tk.rope(qk, *tables, positions, interleaved=interleaved, out=qk)

    def points(x):
        a, b = (x[..., :64:2], x[..., 1:64:2]) if interleaved else (x[..., :32], x[..., 32:64])
        return (a + 1j * b)[:, :4]

    np.testing.assert_allclose(
        points(qkv), points(before) * np.exp(1j * angles[positions, None]), atol=1e-6
    )
    assert qkv[..., 64:].tobytes() == before[..., 64:].tobytes()
    assert qkv[:, 4:].tobytes() == before[:, 4:].tobytes()


@pytest.mark.parametrize("renormalize", [True, False])
def test_routing_goes_into_a_mixture_with_no_glue(rng, renormalize):
    x, logits, up, down = (
        rng.standard_normal(s, np.float32) for s in [(9, 32), (9, 20), (20, 48, 32), (20, 32, 24)]
    )
    r = tk.route(logits, 3, renormalize=renormalize)
    both = tk.matmul(x, tk.pack_weights(up), rows=r.rows, group_index=r.group_index)
    middle, _ = tk.swiglu_quant(both, dtype="float32")
    y = tk.matmul(middle, tk.pack_weights(down), group_index=r.group_index)
    got = tk.combine(y, r.weights, r.places)

    chosen, e = np.argsort(-logits)[:, :3], np.exp(np.float64(logits))
    weights = np.take_along_axis(e, chosen, 1)
    weights /= (weights if renormalize else e).sum(1, keepdims=True)
    np.testing.assert_allclose(r.weights, weights, rtol=1e-6)
    a, b = np.split(np.einsum("tk,tenk->ten", np.float64(x), up[chosen]), 2, 2)
    wanted = np.einsum("te,tek,tenk->tn", weights, a / (1 + np.exp(-a)) * b, down[chosen])
    assert np.linalg.norm(got - wanted) < 1e-5 * np.linalg.norm(wanted)
    again = tk.route(logits, 3, renormalize=renormalize, experts=chosen)
    assert all(np.array_equal(*pair) for pair in zip(r, again, strict=True))
