"""`sample`, against the exact distribution in float64."""

import numpy as np
import pytest

import tilekey as tk

DRAWS = 40_000


def exact(logits, temperature=1, top_k=0, top_p=1, min_p=0):
    order = np.argsort(-logits)
    p = np.exp((np.float64(logits[order]) - logits.max()) / temperature)
    p[p < min_p] = 0
    p[top_k or len(p) :] = 0
    p[np.cumsum(p) - p >= top_p * p.sum()] = 0
    return (p / p.sum())[np.argsort(order)]


def assert_drawn_from(tokens, p):
    """Pearson's test at five standard deviations, with the rarest tokens counted together."""
    counts, expected = np.bincount(tokens, minlength=len(p)), p * len(tokens)
    assert not counts[p == 0].any()
    rare = expected < 10
    counts, expected = (np.append(x[~rare], x[rare].sum()) for x in (counts, expected))
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    assert statistic < len(counts) + 5 * (2 * len(counts)) ** 0.5


@pytest.mark.parametrize("varied", ["seeds", "positions"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0.7, "top_p": 0.9},
        {"temperature": 3, "top_k": 40},
        {"min_p": 0.02},
        {"temperature": 1.5, "top_k": 100, "top_p": 0.8, "min_p": 0.05},
    ],
)
def test_draws_follow_the_exact_distribution(rng, settings, varied):
    logits = 2 * rng.standard_normal(1500, np.float32)
    logits[::7] = -np.inf
    counters = {"seeds": 1, "positions": 1, varied: np.arange(DRAWS)}
    drawn = tk.sample(np.broadcast_to(logits, (DRAWS, 1500)), **counters, **settings)
    assert_drawn_from(drawn.tokens, exact(logits, **settings))


def test_neighbouring_seeds_and_positions_are_independent():
    logits, n = np.zeros((DRAWS, 8), np.float32), np.arange(DRAWS)
    first = tk.sample(logits, n // 200, n % 200).tokens
    for seed, position in (1, 0), (0, 1), (1, -1):
        second = tk.sample(logits, n // 200 + seed, n % 200 + position).tokens
        assert_drawn_from(8 * first + second, np.full(64, 1 / 64))


def test_a_row_has_its_own_settings_and_the_same_result_alone(rng):
    logits = 3 * rng.standard_normal((6, 50_000), np.float32)
    settings = {
        "seeds": rng.integers(2**63, size=6),
        "positions": np.arange(6),
        "temperature": np.float32([0, 1, 0.7, 2, 1, 1]),
        "top_k": np.array([0, 1, 0, 5000, 50, 0]),
        "top_p": np.float32([1, 1, 0.9, 0.5, 1, 0]),
    }
    batch = tk.sample(logits, **settings, top_n=3)
    assert np.array_equal(batch.tokens[[0, 1, 5]], logits[[0, 1, 5]].argmax(1))
    for row in range(6):
        own = {name: values[row].item() for name, values in settings.items()}
        for alone, together in zip(
            tk.sample(logits[row, None], **own, top_n=3), batch, strict=True
        ):
            assert alone.tobytes() == together[row].tobytes()


def test_logprobs_are_of_the_logits_as_they_are(rng):
    logits = np.float32([[4], [0.01], [0]]) * rng.standard_normal((3, 152_000), np.float32)
    logits[2, 5] = 22  # a long tail that an f32 sum would lose
    wanted = np.float64(logits) - np.log(np.exp(np.float64(logits)).sum(1, keepdims=True))
    choices = np.array([9, 0, 5])
    got = tk.sample(logits, 0, 0, temperature=0.5, top_k=2, choices=choices, top_n=20)
    assert np.array_equal(got.tokens, choices)
    assert np.array_equal(got.top_tokens, np.argsort(-logits, kind="stable")[:, :20])
    assert np.array_equal(got.ranks, (logits >= logits[range(3), choices, None]).sum(1))
    reported = np.take_along_axis(wanted, np.c_[choices, got.top_tokens], 1)
    np.testing.assert_allclose(got.logprobs, reported, rtol=2e-7, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", -1),
        ("temperature", np.float32([np.nan])),
        ("top_p", 90),
        ("min_p", 2),
        ("top_k", 0.5),
    ],
)
def test_settings_out_of_range_are_refused(name, value):
    with pytest.raises((TypeError, ValueError), match=f"sample: {name}"):
        tk.sample(np.zeros((1, 3), np.float32), 0, 0, **{name: value})
