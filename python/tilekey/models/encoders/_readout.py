"""What follows an encoder's layers: pooling, and then steps that each take a row for each text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey._encoder_layer import Activation, Pooling, activate_quant, layer_norm_quant, pool
from tilekey._weights import PackedWeights, matmul


@dataclass(frozen=True, eq=False)
class Linear:
    weight: PackedWeights
    bias: Array | None

    def __call__(self, x: Array) -> Array:
        return matmul(x, self.weight, self.bias)


@dataclass(frozen=True, eq=False)
class LayerNorm:
    weight: Array
    bias: Array
    eps: float

    def __call__(self, x: Array) -> Array:
        return layer_norm_quant(x, self.weight, self.bias, eps=self.eps, dtype="float32")[0]


@dataclass(frozen=True)
class Activate:
    function: Activation

    def __call__(self, x: Array) -> Array:
        return activate_quant(x, self.function, dtype="float32")[0]


@dataclass(frozen=True)
class Truncate:
    width: int

    def __call__(self, x: Array) -> Array:
        return x[:, : self.width]


def normalize(x: Array) -> Array:
    return pool(x, mode="first", normalize=True)


Step = Callable[[Array], Array]


class Readout(NamedTuple):
    """The vectors of the `pooling` modes are joined end to end. With none, each token has a row."""

    pooling: tuple[Pooling, ...] = ()
    steps: tuple[Step, ...] = ()
    skip: int = 0  # tokens of a prompt, which are not pooled

    def then(self, *steps: Step) -> Readout:
        return self._replace(steps=(*self.steps, *steps))

    def width_after(self, width: int) -> int:
        """The width of the result, given that of a token."""
        width *= len(self.pooling) or 1
        for step in self.steps:
            if isinstance(step, Linear):
                width = step.weight.shape[0]
            elif isinstance(step, Truncate):
                width = min(width, step.width)
        return width

    def __call__(self, x: Array, lengths: Array | None) -> Array:
        if self.pooling:
            texts, width = len(x if lengths is None else lengths), x.shape[1]
            pooled = np.empty((texts, len(self.pooling), width), np.float32)
            for i, mode in enumerate(self.pooling):
                pool(x, lengths, mode=mode, skip=self.skip, out=pooled[:, i])
            x = pooled.reshape(texts, len(self.pooling) * width)
        for step in self.steps:
            x = step(x)
        return x
