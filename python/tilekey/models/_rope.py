"""RoPE's tables, with the same bytes on every CPU.

A library's powers and sines differ between machines. So frequencies are worked out in decimal
arithmetic, and sines by a fixed series of float64 products and sums.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np

from tilekey._arrays import Array
from tilekey.models._settings import Settings

_TAU = Decimal(math.tau)
_ZERO, _ONE = Decimal(0), Decimal(1)

# Taylor's series for sin(2 pi t) / t, in t squared. Up to a quarter turn it is within 1e-11.
_SERIES = [math.prod([math.tau] * n) / math.factorial(n) * (2 - n % 4) for n in range(15, 0, -2)]
_PHASES = np.array([0.25, 0]).reshape(2, 1, 1)
_RUN, _MOST_RUNS = 32, 16


class Rotation:
    """How far each pair of channels turns from one position to the next."""

    def __init__(
        self, turns: Sequence[float], magnitude: float, parameters: Mapping[str, Any]
    ) -> None:
        self.parameters = dict(parameters)  # in Transformers' words
        self.turns = np.array(turns)
        self.magnitude = magnitude
        self._runs: dict[int, Array] = {}

    def __repr__(self) -> str:
        return f"Rotation({self.turns.tolist()}, {self.magnitude})"

    def fill(self, table: Array, positions: list[int]) -> None:
        """Write the cosines and the sines, [2, positions, pairs].

        A decode step's are looked up in runs, which take little longer to work out than one.
        """
        if len(positions) > _MOST_RUNS // 2:
            table[...] = self._at(np.array(positions))
            return
        for row, position in enumerate(positions):
            number, place = divmod(position, _RUN)
            run = self._runs.get(number)
            if run is None:
                if len(self._runs) >= _MOST_RUNS:
                    self._runs.clear()
                run = self._runs[number] = self._at(number * _RUN + np.arange(_RUN))
            table[:, row] = run[:, place]

    def _at(self, positions: Array) -> Array:
        t = positions[:, None] * self.turns + _PHASES
        t -= np.rint(t)
        t = np.maximum(np.minimum(t, 0.5 - t), -0.5 - t)
        square = t * t
        total = square * _SERIES[0]
        for term in _SERIES[1:-1]:
            total += term
            total *= square
        return (total + _SERIES[-1]) * t * self.magnitude


def _ramp(value: Decimal, low: Decimal, high: Decimal) -> Decimal:
    return min(max((value - low) / (high - low), _ZERO), _ONE)


def _llama3_slowing(p: Settings, trained: int, turns: list[Decimal]) -> list[Decimal]:
    low, high = Decimal(p.number("low_freq_factor")), Decimal(p.number("high_freq_factor"))
    return [1 - _ramp(t * trained, low, max(high, low.next_plus())) for t in turns]


def _yarn_slowing(p: Settings, trained: int, pairs: int) -> list[Decimal]:
    def pair_that_turns(key: str, default: int) -> Decimal:
        wavelength = trained / Decimal(p.number(key, 0, above=None) or default)
        return Decimal(pairs * (wavelength / _TAU).ln() / Decimal(p.get("rope_theta")).ln())

    low, high = pair_that_turns("beta_fast", 32), pair_that_turns("beta_slow", 1)
    if p.values.get("truncate", True):
        low, high = Decimal(math.floor(low)), Decimal(math.ceil(high))
    low, high = max(low, _ZERO), min(high, Decimal(2 * pairs - 1))
    return [_ramp(Decimal(i), low, high + Decimal("0.001") * (low == high)) for i in range(pairs)]


def _yarn_magnitude(p: Settings, factor: Decimal) -> Decimal:
    def gain(weight: float) -> Decimal:
        return 1 + Decimal(weight) * max(factor, _ONE).ln() / 10

    if (given := p.number("attention_factor", None)) is not None:
        return Decimal(given)
    above, below = (p.number(key, 0, above=None) for key in ("mscale", "mscale_all_dim"))
    return gain(above) / gain(below) if above and below else gain(1)


def rotation_of(
    p: Settings, channels: int, longest: int, divisors: Sequence[float] = (), gain: float = 1
) -> Rotation:
    """Read Transformers' `rope_parameters`. GGUF may add a divisor for each pair, and a gain."""
    if p.get("rope_type") in ("dynamic", "longrope"):
        raise p.wrong("rope_type", "one that does not depend on the batch's length")
    kind, pairs = p.choice("rope_type", ("default", "linear", "llama3", "yarn")), channels // 2
    p.choice("partial_rotary_factor", [1], 1)
    with localcontext(Context(prec=34)):
        step = Decimal(p.number("rope_theta", above=1)).ln() / pairs
        turns = [(-i * step).exp() / _TAU for i in range(pairs)]

        # Scaling slows each pair by some part of the factor.
        factor, slowing, magnitude = _ONE, [_ONE] * pairs, _ONE
        if kind == "linear":
            factor = Decimal(p.number("factor"))
        elif kind != "default":
            trained = p.number("original_max_position_embeddings")
            factor, trained = Decimal(p.number("factor", longest / trained)), int(trained) or 1
            if kind == "llama3":
                slowing = _llama3_slowing(p, trained, turns)
            else:
                slowing, magnitude = _yarn_slowing(p, trained, pairs), _yarn_magnitude(p, factor)
        scaled = zip(turns, slowing, divisors or [1] * pairs, strict=True)
        turns = [t * (1 - part + part / factor) / Decimal(divisor) for t, part, divisor in scaled]
    return Rotation([float(t) for t in turns], float(magnitude) * gain, p.values)
