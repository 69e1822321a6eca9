"""Attention. docs/attention.md has the formulas."""

from __future__ import annotations

from tilekey._arrays import NEW, Array, CacheDTypes, FloatDType, for_keys_and_values
from tilekey._core import Operator

_attention = Operator("attention")


def attention(
    q: Array,
    keys: Array,
    values: Array,
    lengths: Array,
    *,
    page_table: Array | None = None,
    query_lengths: Array | None = None,
    key_scales: Array | None = None,
    value_scales: Array | None = None,
    key_zero_points: Array | None = None,
    value_zero_points: Array | None = None,
    scale: float | None = None,
    causal: bool = True,
    window: int | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    reciprocal_scale: bool = False,
    max_length: int | None = None,
    source: CacheDTypes | None = None,
    dtype: FloatDType | None = None,
    out: Array | None = None,
) -> Array:
    """Attend from `q` [tokens, heads, channels] to a cache [pages, kv heads, length, channels].

    `lengths` counts each sequence's tokens in the cache, and its `query_lengths` (1) queries are
    the last of them. Without a `page_table`, sequence i is page i. Scales are the scatter's scale
    cache, or broadcast to [1, kv heads, 1, channels]. `source` says what a uint8 cache holds,
    such as "q8_0", or ("q8_0", "q4_0") for keys and values that differ.

    >>> cache = np.int8([[[[2], [4]]]])
    >>> attention(np.float32([[[0]]]), cache, cache, np.array([2])).tolist()
    [[[3.0]]]
    """
    keys_dtype, values_dtype = for_keys_and_values(source)
    settings = _attention.settings(
        keys_dtype=keys_dtype,
        values_dtype=values_dtype,
        out_dtype=dtype,
        scale=scale,
        window=window,
        softcap=softcap,
        max_length=max_length,
        non_causal=not causal,
        reciprocal_scale=reciprocal_scale,
    )
    return _attention.run(
        settings,
        q=q,
        keys=keys,
        values=values,
        lengths=lengths,
        page_table=page_table,
        query_lengths=query_lengths,
        key_scales=key_scales,
        value_scales=value_scales,
        key_zero_points=key_zero_points,
        value_zero_points=value_zero_points,
        sinks=sinks,
        out=NEW if out is None else out,
    )[0]
