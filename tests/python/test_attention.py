"""attention over what the scatter writes, against float64."""

import ml_dtypes
import numpy as np
import pytest

import tilekey as tk

CACHES = [np.int8, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float16, ml_dtypes.bfloat16]


def exact(q, k, v, window=None, softcap=None, sinks=None):
    """For one sequence, with k and v as [length, kv heads, channels]."""
    k, v = (np.repeat(a.astype(np.float64), q.shape[1] // k.shape[1], 1) for a in (k, v))
    scores = np.einsum("qhc,khc->hqk", q, k) / np.sqrt(q.shape[2])
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    back = np.arange(len(k) - len(q), len(k))[:, None] - np.arange(len(k))
    weights = np.exp(scores) * ((back >= 0) & (back < (window or len(k))))
    total = weights.sum(2, keepdims=True) + (0 if sinks is None else np.exp(sinks)[:, None, None])
    return np.einsum("hqk,khc->qhc", weights / total, v)


class Cache:
    """Sequences of (keys, values) in shuffled pages, with NaN in unused slots."""

    def __init__(self, sequences, dtype, page, transposed=False):
        self.lengths = np.array([len(k) for k, _ in sequences])
        width = max(1, -(-self.lengths.max() // page))
        pages = len(sequences) * width
        self.table = np.random.default_rng(page).permutation(pages).reshape(-1, width)
        k, v = (np.concatenate(parts) for parts in zip(*sequences, strict=True))
        stale = -128 if dtype is np.int8 else np.nan
        self.keys, self.values = (
            np.full((pages, a.shape[1], page, a.shape[2]), stale, dtype) for a in (k, v)
        )
        if transposed:
            self.keys = self.keys.swapaxes(2, 3).copy().swapaxes(2, 3)
        self.scales = [None] * 2
        if self.keys.itemsize == 1:
            self.scales = np.full((2, *self.keys.shape[:3]), np.nan, np.float32)
        places = (self.table[..., None] * page + np.arange(page)).reshape(len(sequences), -1)
        self.slots = np.concatenate([row[:n] for row, n in zip(places, self.lengths, strict=True)])
        values = {"value_var": self.values, "value_updates": v, "value_scale_cache": self.scales[1]}
        tk.quant_update_scatter(
            self.keys, self.slots, k, paged=True, scale_cache=self.scales[0], **values
        )

    def contents(self):
        for cache, scales in zip((self.keys, self.values), self.scales, strict=True):
            floats = cache.astype(np.float64) * (1 if scales is None else scales[..., None])
            yield floats.swapaxes(1, 2).reshape(-1, *cache.shape[1::2])[self.slots]

    def attend(self, q, query_lengths, **options):
        options |= {"key_scales": self.scales[0], "value_scales": self.scales[1]}
        options |= {"page_table": self.table, "query_lengths": np.array(query_lengths)}
        return tk.attention(q, self.keys, self.values, self.lengths, **options)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("dtype", CACHES)
@pytest.mark.parametrize(
    "options", [{}, {"window": 150, "softcap": 5.0, "sinks": np.float32([1, 0, -1, 5])}]
)
def test_it_is_within_its_bound(rng, dtype, options):
    q, cache = 2 * normal(rng, 40, 4, 64), Cache([normal(rng, 2, 400, 2, 64)], dtype, 16)
    assert error(cache.attend(q, [40], **options), exact(q, *cache.contents(), **options)) < 2e-4


@pytest.mark.parametrize("reciprocal", [False, True])
def test_it_reads_scales_and_zero_points_for_channels(rng, reciprocal):
    q, (k, v) = normal(rng, 1, 4, 24), normal(rng, 2, 1, 2, 200, 24) + 2
    step, zero = rng.uniform(0.03, 0.06, (1, 1, 1, 24)).astype(np.float32), np.int32([-40])
    given, caches = 1 / step if reciprocal else step, np.zeros((2, *k.shape), np.int8)
    for cache, new in zip(caches, (k, v), strict=True):
        tk.quant_update_scatter(cache, 0, new, given, zero, reciprocal_scale=reciprocal)
    factors = {
        "key_scales": given,
        "value_scales": given,
        "key_zero_points": zero,
        "value_zero_points": zero,
    }
    sinks = np.float32([3] * 4)
    got = tk.attention(
        q, *caches, np.array([200]), reciprocal_scale=reciprocal, sinks=sinks, **factors
    )
    assert error(got, exact(q, *((caches - zero) * step)[:, 0].swapaxes(1, 2), sinks=sinks)) < 2e-4


@pytest.mark.parametrize("dtype", CACHES)
def test_a_token_has_the_same_bytes_in_any_company_and_layout(rng, dtype):
    sequences = [normal(rng, 2, length, 3, 32) for length in (700, 1, 0, 33)]
    q = normal(rng, 303, 9, 32)
    together = Cache(sequences, dtype, 16).attend(q, [300, 1, 1, 1])
    assert np.isfinite(together).all()
    assert not together[301].any()
    alone = [(row, sequences[0][:, : 401 + row]) for row in (0, 111, 112, 299)]
    for row, sequence in [*alone, (300, sequences[1]), (302, sequences[3])]:
        for page, split in [(128, "chunks"), (7, "heads"), (1, "chunks")]:
            cache = Cache([sequence], dtype, page, transposed=True)
            with tk.options(split=split):
                got = cache.attend(q[row : row + 1], [1])
            assert got.tobytes() == together[row].tobytes()


def dequantised(blocks, dtype):
    """What ggml's q8_0 or q4_0 blocks stand for."""
    parts = blocks.reshape(*blocks.shape[:-1], -1, {"q8_0": 34, "q4_0": 18}[dtype])
    scales, codes = parts[..., :2].copy().view(np.float16), parts[..., 2:]
    if dtype == "q4_0":
        codes = np.concatenate([codes & 15, codes >> 4], -1) - 8
    return (scales.astype(np.float32) * codes.view(np.int8)).reshape(*blocks.shape[:-1], -1)


@pytest.mark.parametrize(
    "dtypes", [("q8_0", "q8_0"), ("q4_0", "q4_0"), ("q8_0", "q4_0"), (None, "q8_0"), ("q4_0", None)]
)
@pytest.mark.parametrize("queries", [1, 20])
def test_cells_of_blocks_give_the_bytes_of_one_page_of_their_values(rng, dtypes, queries):
    q, new = normal(rng, queries, 9, 64), normal(rng, 2, 300, 3, 64)
    cells = rng.permutation(400)[:300].astype(np.int32)
    kinds = {"q8_0": (68, np.uint8), "q4_0": (36, np.uint8), None: (64, np.float16)}
    keys, values = (np.zeros((400, 3, 1, kinds[d][0]), kinds[d][1]) for d in dtypes)
    tk.quant_update_scatter(
        keys, cells, new[0], paged=True, value_var=values, value_updates=new[1], dtype=dtypes
    )
    k, v = (
        (dequantised(cache, d) if d else cache.astype(np.float32))[cells, :, 0]
        for cache, d in zip((keys, values), dtypes, strict=True)
    )
    for got, wanted, d in zip((k, v), new, dtypes, strict=True):
        assert error(got, wanted) < {"q8_0": 0.006, "q4_0": 0.09, None: 3e-4}[d]

    lengths, counts = np.array([300]), {"query_lengths": np.array([queries])}
    got = tk.attention(q, keys, values, lengths, page_table=cells[None], source=dtypes, **counts)
    page = tk.attention(q, k.swapaxes(0, 1)[None], v.swapaxes(0, 1)[None], lengths, **counts)
    assert got.tobytes() == page.tobytes()
    assert error(got, exact(q, k, v)) < 1e-5


def test_a_recording_refuses_an_index_that_it_would_not_read_again():
    cache, new = np.zeros((1, 3, 2), np.float16), np.ones((1, 1, 2), np.float32)
    with tk.record(), pytest.raises(TypeError, match="indices is an array of rank 0"):
        tk.quant_update_scatter(cache, np.array(1), new)
    assert not cache.any()
    with tk.record():
        tk.quant_update_scatter(cache, np.int64(2), new)
    tk.quant_update_scatter(cache, np.array(1), new)
    assert cache[0, :, 0].tolist() == [0, 1, 1]


def test_a_later_nan_does_not_reach_an_earlier_query(rng):
    q, kv = normal(rng, 8, 1, 16), normal(rng, 2, 8, 1, 16)
    clean = Cache([kv], np.float16, 16).attend(q, [8])
    kv[:, 6] = np.nan
    got = Cache([kv], np.float16, 16).attend(q, [8])
    assert got[:6].tobytes() == clean[:6].tobytes()
    assert np.isnan(got[6:]).all()


@pytest.mark.parametrize(("heads", "kv_heads"), [(9, 3), (28, 4)])
def test_a_head_reads_the_kv_head_of_its_quotient(rng, heads, kv_heads):
    values = np.broadcast_to(np.arange(kv_heads, dtype=np.int8)[:, None, None], (1, kv_heads, 5, 8))
    got = tk.attention(normal(rng, 1, heads, 8), values, values, np.array([5]))
    np.testing.assert_allclose(got[0, :, 0], np.arange(heads) // (heads // kv_heads), atol=1e-3)
    with pytest.raises(ValueError, match="multiple of the 2 kv heads"):
        tk.attention(normal(rng, 1, 3, 8), values[:, :2], values[:, :2], np.array([5]))


@pytest.mark.parametrize(
    "sizes", [(80, 80), (96, 96), (112, 112), (256, 256), (512, 512), (192, 128)]
)
def test_one_token_gives_its_value_at_any_head_size(rng, sizes):
    k, v = (rng.integers(-128, 128, (1, 1, 1, n), np.int8) for n in sizes)
    got = tk.attention(normal(rng, 1, 1, sizes[0]), k, v, np.array([1]))
    np.testing.assert_allclose(got, v[0], atol=1e-3)
