"""Drawing tokens from logits. docs/layer.md has the details."""

from __future__ import annotations

import math
import operator
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from tilekey._arrays import NEW, Array
from tilekey._core import Operator

_sample = Operator("sample")


class Sampled(NamedTuple):
    """All but `tokens` are None, unless `top_n` is given."""

    tokens: Array
    logprobs: Array | None
    top_tokens: Array | None
    ranks: Array | None


def _integers(name: str, value: Array | None) -> Array | None:
    """A number counts modulo 2^64, so that seeds may be signed or not."""
    if isinstance(value, Integral):
        return np.array([operator.index(value) % 2**64], np.uint64).view(np.int64)
    if isinstance(value, Real):
        raise TypeError(f"sample: {name} is {value}, but it must be an integer")
    return value


def _reals(name: str, value: Array | None, most: float) -> Array | None:
    if isinstance(value, Real):
        value = np.array([value], np.float32)
    if value is not None and hasattr(value, "shape") and math.prod(value.shape):
        for extreme in value.min().item(), value.max().item():
            if not 0 <= extreme <= most:
                raise ValueError(f"sample: {name} has {extreme:g}, but it must be from 0 to {most}")
    return value


def sample(
    logits: Array,
    seeds: Array,
    positions: Array,
    *,
    temperature: Array | None = None,
    top_k: Array | None = None,
    top_p: Array | None = None,
    min_p: Array | None = None,
    choices: Array | None = None,
    top_n: int | None = None,
) -> Sampled:
    """Draw a token from each row of logits [rows, V], or take the one in `choices`.

    Each setting is a number, or an array [rows] of float32 or of integers. A row's draw follows
    from its seed and its position. With `top_n`, which may be 0, the result also has the token's
    log-probability and rank, and that many of the likeliest tokens with theirs.

    >>> drawn = sample(np.float32([[0, 2, 1]]), seeds=7, positions=0, temperature=0, top_n=2)
    >>> drawn.tokens.tolist(), drawn.top_tokens.tolist()
    ([1], [[1, 2]])
    """
    reported = None if top_n is None else NEW
    results = _sample.run(
        logits=logits,
        seeds=_integers("seeds", seeds),
        positions=_integers("positions", positions),
        temperature=_reals("temperature", temperature, math.inf),
        top_k=_integers("top_k", top_k),
        top_p=_reals("top_p", top_p, 1),
        min_p=_reals("min_p", min_p, 1),
        choices=_integers("choices", choices),
        tokens=NEW,
        logprobs=reported,
        top_tokens=reported,
        ranks=reported,
        top_n=top_n,
    )
    return Sampled(*results)
