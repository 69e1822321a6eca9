"""The operators that keep a state for each sequence. docs/layer.md has the rules."""

from __future__ import annotations

from tilekey._arrays import NEW, Array, FloatDType
from tilekey._core import Operator

_causal_conv = Operator("causal_conv")
_gated_delta = Operator("gated_delta")


def causal_conv(
    x: Array,
    weight: Array,
    state: Array,
    *,
    bias: Array | None = None,
    lengths: Array | None = None,
    slots: Array | None = None,
    past_lengths: Array | None = None,
    silu: bool = False,
    dtype: FloatDType | None = None,
    out: Array | None = None,
) -> Array:
    """Convolve each channel of x [tokens, channels] with its row of weight [channels, taps].

    `state` [slots, channels, taps - 1] holds each sequence's last rows of x, and is updated. The
    sequences are given as for `gated_delta`. `out` may be `x`.

    >>> state = np.float32([[[5]]])
    >>> causal_conv(np.float32([[1], [2]]), np.float32([[10, 1]]), state).tolist(), state.tolist()
    ([[51.0], [12.0]], [[[2.0]]])
    """
    return _causal_conv.run(
        x=x,
        weight=weight,
        bias=bias,
        state=state,
        lengths=lengths,
        slots=slots,
        past_lengths=past_lengths,
        out=NEW if out is None else out,
        out_dtype=dtype,
        silu=silu,
    )[0]


def gated_delta(
    q: Array,
    k: Array,
    v: Array,
    g: Array,
    beta: Array,
    state: Array,
    *,
    lengths: Array | None = None,
    slots: Array | None = None,
    past_lengths: Array | None = None,
    g_scales: Array | None = None,
    g_biases: Array | None = None,
    scale: float | None = None,
    norm_eps: float | None = None,
    tiled_heads: bool = False,
    dtype: FloatDType | None = None,
    out: Array | None = None,
) -> Array:
    """Take `state` [slots, heads, V, K] through the tokens, and return [tokens, heads, V].

    q and k are [tokens, key heads, K], v is [tokens, heads, V], and g and beta are [tokens, heads].
    Sequence i has the next `lengths[i]` tokens and the state in `slots[i]`, which counts as zeros
    if `past_lengths[i]` is 0. By default each slot has an equal share of the tokens.

    >>> x, one = np.full((2, 1, 16), 0.25, np.float32), np.ones((2, 1), np.float32)
    >>> state = np.zeros((1, 1, 16, 16), np.float32)
    >>> gated_delta(x, x, 32 * x, 0 * one, one / 2, state, scale=1)[:, 0, 0].tolist()
    [4.0, 6.0]
    """
    return _gated_delta.run(
        q=q,
        k=k,
        v=v,
        g=g,
        beta=beta,
        state=state,
        lengths=lengths,
        slots=slots,
        past_lengths=past_lengths,
        g_scales=g_scales,
        g_biases=g_biases,
        out=NEW if out is None else out,
        out_dtype=dtype,
        scale=scale,
        norm_eps=norm_eps,
        tiled_heads=tiled_heads,
    )[0]
