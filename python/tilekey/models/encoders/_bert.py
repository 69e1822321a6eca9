"""BERT's forward pass, on sequences that are packed end to end."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilekey._arrays import Array, allocate_aligned
from tilekey._attention import attention
from tilekey._encoder_layer import activate_quant, layer_norm_quant, pool
from tilekey._layer import combine
from tilekey._quantisers import quantize
from tilekey._weights import matmul
from tilekey.models.encoders._families import Architecture
from tilekey.models.encoders._readout import LayerNorm, Linear, Readout

PAGE_MULTIPLE = 16  # attention reads pages of such lengths in place


class Layer(NamedTuple):
    """A smoothing is what the next product's input is multiplied by, before it is quantised.

    The last layer may need few queries, so it has their matrix apart, and `qkv` has the rest.
    """

    qkv_smoothing: Array | None
    queries: Linear | None
    qkv: Linear
    qkv_dtype: Any
    output: Linear
    attention_norm: LayerNorm
    up_smoothing: Array | None
    up: Linear
    up_dtype: Any
    down: Linear
    mlp_norm: LayerNorm


class Weights(NamedTuple):
    architecture: Architecture
    embeddings: Array  # one table: the words, then the types, then the positions
    embedding_norm: LayerNorm
    layers: list[Layer]
    quantised: bool
    block_size: int | None  # of the codes that the products take; None for a scale for each row


class Batch(NamedTuple):
    rows: Array  # [tokens, 2 or 3]: the rows of the embeddings that add up to each token
    lengths: Array  # [sequences]
    starts: Array  # [sequences, 1]: the first token of each


class Codes(NamedTuple):
    """The input of a product: codes with their scales, or floats."""

    values: Array
    scale: Array | None = None


class Bert:
    """The layers, and memory for the activations of up to `capacity` tokens, which they share."""

    def __init__(self, weights: Weights, capacity: int) -> None:
        self.weights, self.capacity = weights, capacity
        self.architecture = weights.architecture
        self._memory: dict[str, Array] = {}

    def _buffer(self, name: str, rows: int, columns: int, dtype: Any = np.float32) -> Array:
        """Return rows at the start of the memory of this name. Those never used take none."""
        if name not in self._memory:
            widest = max(3 * self.architecture.width, self.architecture.middle)
            size = 4 * (self.capacity + PAGE_MULTIPLE) * widest
            self._memory[name] = allocate_aligned(np.empty(0), (size,), "uint8")
        return np.ndarray((rows, columns), dtype, self._memory[name])

    def _codes(self, rows: int, columns: int) -> Codes:
        if not self.weights.quantised:
            return Codes(self._buffer("codes", rows, columns))
        size = self.weights.block_size
        scale = self._buffer("scales", rows, math.ceil(columns / (size or columns)))
        return Codes(self._buffer("codes", rows, columns, np.int8), scale if size else scale[:, 0])

    def _quantise(self, x: Array, smoothing: Array | None = None) -> Codes:
        if not self.weights.quantised:
            return Codes(x)
        return Codes(
            *quantize(x, smoothing, block_size=self.weights.block_size, out=self._codes(*x.shape))
        )

    def _product(
        self, x: Codes, linear: Linear, dtype: Any = np.float32, into: str = "product"
    ) -> Array:
        y = self._buffer(into, len(x.values), linear.weight.shape[0], dtype)
        return matmul(x.values, linear.weight, linear.bias, scale=x.scale, out=y)

    def _add_and_norm(
        self, hidden: Array, update: Array, norm: LayerNorm, smoothing: Array | None
    ) -> Codes:
        return Codes(
            *layer_norm_quant(
                update,
                norm.weight,
                norm.bias,
                eps=norm.eps,
                residual=hidden,
                post_norm=True,
                smooth_scales=smoothing,
                block_size=self.weights.block_size,
                out=self._codes(*hidden.shape),
            )
        )

    def embed(self, batch: Batch) -> Array:
        hidden = self._buffer("hidden", len(batch.rows), self.architecture.width)
        ones = np.broadcast_to(np.float32(1), batch.rows.shape)
        combine(self.weights.embeddings, ones, batch.rows, out=hidden)
        norm = self.weights.embedding_norm
        return layer_norm_quant(hidden, norm.weight, norm.bias, eps=norm.eps, out=hidden)[0]

    def _attend(self, q: Array, qkv: Array, batch: Batch, first_only: bool) -> Array:
        """Keys and values stay where the product left them, in its last columns.

        They are seen as overlapping pages, one of which starts at each token, so that a sequence
        is one page. The last ones reach into spare rows, which have no effect.
        """
        tokens, width, heads = len(qkv), self.architecture.width, self.architecture.heads
        channels, length = width // heads, tokens + -tokens % PAGE_MULTIPLE
        spare = self._buffer("product", tokens + length, qkv.shape[1], qkv.dtype)
        row, size = spare.strides
        keys, values = (
            as_strided(
                spare.view(np.uint16)[:, -part * width :],
                (tokens, heads, length, channels),
                (row, channels * size, row, size),
            ).view(qkv.dtype)
            for part in (2, 1)
        )
        out = self._buffer("attended", len(q), width)
        attention(
            q.reshape(-1, heads, channels),
            keys,
            values,
            batch.lengths,
            page_table=batch.starts,
            query_lengths=None if first_only else batch.lengths,
            causal=False,
            out=out.reshape(-1, heads, channels),
        )
        return out

    def attention_block(
        self, layer: Layer, hidden: Array, x: Codes, batch: Batch, first_only: bool = False
    ) -> tuple[Array, Codes]:
        """`x` is `hidden`, quantised. Returns both anew, with `first_only` for fewer rows."""
        qkv = self._product(x, layer.qkv, layer.qkv_dtype)
        if first_only:
            hidden = pool(hidden, batch.lengths, mode="first")
            x = self._quantise(hidden, layer.qkv_smoothing)
        if layer.queries:
            q = self._product(x, layer.queries, layer.qkv_dtype, into="queries")
        else:
            q = qkv[:, : self.architecture.width]
        attended = self._attend(q, qkv, batch, first_only)
        update = self._product(self._quantise(attended), layer.output)
        return hidden, self._add_and_norm(hidden, update, layer.attention_norm, layer.up_smoothing)

    def mlp_block(
        self, layer: Layer, hidden: Array, x: Codes, smoothing: Array | None = None
    ) -> Codes:
        """Updates `hidden`, and returns it quantised with the next layer's `smoothing`."""
        middle = self._product(x, layer.up, layer.up_dtype)
        activated = activate_quant(
            middle,
            self.architecture.activation,
            block_size=self.weights.block_size,
            out=self._codes(*middle.shape),
        )
        update = self._product(Codes(*activated), layer.down)
        return self._add_and_norm(hidden, update, layer.mlp_norm, smoothing)

    def __call__(self, batch: Batch, readout: Readout) -> Array:
        """If only each sequence's first token is read out, the last layer computes no other."""
        first_only = readout.pooling == ("first",) and not readout.skip
        hidden, layers = self.embed(batch), self.weights.layers
        x = self._quantise(hidden, layers[0].qkv_smoothing)
        for layer, after in zip(layers, [*layers[1:], None], strict=True):
            hidden, x = self.attention_block(layer, hidden, x, batch, first_only and not after)
            x = self.mlp_block(layer, hidden, x, after.qkv_smoothing if after else None)
        return readout(hidden, None if first_only else batch.lengths)
