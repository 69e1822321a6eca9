"""gated_delta and causal_conv against their formulas in float64, and in pieces."""

import numpy as np
import pytest

import tilekey as tk

TOKENS, KEY_HEADS, HEADS, K, V, CHANNELS = 70, 2, 4, 32, 48, 100
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


RULE = [normal(TOKENS, KEY_HEADS, K), normal(TOKENS, KEY_HEADS, K), normal(TOKENS, HEADS, V)]
RULE += [5 * normal(TOKENS, HEADS), 3 * normal(TOKENS, HEADS)]
GATES = {"g_scales": -np.exp(normal(HEADS) - 2), "g_biases": normal(HEADS), "norm_eps": 1e-6}
X, WEIGHT, BIAS = normal(TOKENS, CHANNELS), normal(CHANNELS, 4), normal(CHANNELS)


def rule(tokens, state, **options):
    return tk.gated_delta(*(a[tokens] for a in RULE), state, **GATES, **options)


def conv(tokens, state, **options):
    return tk.causal_conv(X[tokens], WEIGHT, state, bias=BIAS, silu=True, **options)


@pytest.mark.parametrize("tiled", [False, True])
def test_the_rule_follows_its_formula(tiled):
    q, k, v, g, beta = (a.astype(np.float64) for a in RULE)
    key_head = np.arange(HEADS) % KEY_HEADS if tiled else np.arange(HEADS) * KEY_HEADS // HEADS
    q, k = (a[:, key_head] / np.linalg.norm(a[:, key_head], axis=-1)[..., None] for a in (q, k))
    decay = np.exp(GATES["g_scales"] * np.logaddexp(0, g + GATES["g_biases"]))
    state = normal(1, HEADS, V, K)
    s, wanted = state[0].astype(np.float64), []
    for t in range(TOKENS):
        s *= decay[t, :, None, None]
        delta = (v[t] - np.einsum("hvk,hk->hv", s, k[t])) / (1 + np.exp(-beta[t, :, None]))
        s += np.einsum("hv,hk->hvk", delta, k[t])
        wanted.append(np.einsum("hvk,hk->hv", s, q[t]) / K**0.5)
    np.testing.assert_allclose(rule(slice(None), state, tiled_heads=tiled), wanted, atol=3e-6)
    np.testing.assert_allclose(state[0], s, atol=1e-5)


def test_the_convolution_follows_its_formula_in_place():
    state, x = normal(1, CHANNELS, 3), X.copy()
    rows = np.concatenate([state[0].T, X]).astype(np.float64)
    sums = BIAS + sum(WEIGHT[:, j] * rows[j : j + TOKENS] for j in range(4))
    assert tk.causal_conv(x, WEIGHT, state, bias=BIAS, silu=True, out=x) is x
    np.testing.assert_allclose(x, sums / (1 + np.exp(-sums)), rtol=1e-5, atol=2e-6)
    assert np.array_equal(state[0].T, X[-3:])


@pytest.mark.parametrize(("call", "shape"), [(rule, (HEADS, V, K)), (conv, (CHANNELS, 3))])
def test_pieces_in_a_batch_have_the_bytes_of_the_whole(call, shape):
    alone = np.zeros((1, *shape), np.float32)
    whole = call(slice(None), alone)
    states, done = np.full((4, *shape), np.nan, np.float32), np.zeros(3, np.int64)
    for lengths in np.array([[1, 33, 0], [1, 1, 70], [17, 2, 0], [51, 34, 0]]):
        tokens = np.concatenate([np.arange(a, a + n) for a, n in zip(done, lengths, strict=True)])
        out = call(tokens, states, lengths=lengths, slots=np.int32([3, 0, 1]), past_lengths=done)
        assert out.tobytes() == whole[tokens].tobytes()
        done += lengths
    assert states[[3, 0, 1]].tobytes() == 3 * alone.tobytes()
    assert np.isnan(states[2]).all()
