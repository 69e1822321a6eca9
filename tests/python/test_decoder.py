"""`step`, with pages that the caller deals out."""

import copy
import ctypes
import pickle

import numpy as np
import pytest

import tilekey as tk
from gguf_models import ARCHITECTURES, VOCABULARY, all_logits, some_tokens, write
from tilekey.models import load_decoder


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return load_decoder(write(tmp_path_factory.mktemp("model") / "a.gguf"), "q8_0", "int8")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_sequences_join_leave_and_mix_with_the_bytes_that_they_have_alone(
    architecture, tmp_path, rng
):
    decoder = load_decoder(write(tmp_path / "a.gguf", architecture), "q4_0")
    texts = [some_tokens(700, seed) for seed in range(4)]
    alone = [all_logits(decoder, text) for text in texts]
    pool, table = decoder.new_pool(pages=44), rng.permutation(44).reshape(4, 11).astype(np.int32)
    lengths = np.zeros(4, np.int64)
    for most in (1, 1, 40, 1, 300, 1, 1, 3, 300, 1):
        now = rng.permutation(4)[: rng.integers(1, 5) if most < 300 else 4]
        added = rng.integers(most // 2, most + 1, len(now))
        new = np.concatenate([texts[s][lengths[s] :][:n] for s, n in zip(now, added, strict=True)])
        lengths[now] += added
        logits = decoder.step(pool, new, added, lengths[now], table[now])
        assert (logits.dtype, logits.shape) == (np.float32, (len(now), VOCABULARY))
        for row, s, n in zip(logits, now, added, strict=True):
            assert np.array_equal(row, alone[s][lengths[s] - 1] * (n > 0))


def test_a_sequence_reads_shared_pages_that_a_later_one_writes_in_the_same_step(decoder):
    text = some_tokens(1200)
    table = [[*range(9), *range(20, 30)], range(19)]
    new = np.r_[text[576:], text[:600]]
    logits = decoder.step(decoder.new_pool(30), new, [624, 600], [1200, 600], table)
    assert np.array_equal(logits, all_logits(decoder, text)[[1199, 599]])


@pytest.mark.parametrize(
    ("architecture", "layers", "windows"),
    [
        ("llama", 2, [None]),
        ("gemma3", 2, [7]),
        ("gpt-oss", 4, [None, 7]),
        ("gemma3", 13, [None, *[7] * 6]),
    ],
)
def test_pages_that_have_left_a_window_are_not_needed(architecture, layers, windows, tmp_path):
    decoder = load_decoder(write(tmp_path / "a.gguf", architecture, layers=layers), cache="int8")
    layout, text = decoder.layout(16, by_kind=True), some_tokens(200)
    assert list(layout.windows) == windows
    expected, tables = all_logits(decoder, text), np.full((len(windows), 1, 13), -1)
    free = list(range(sum(3 if window else 13 for window in windows)))
    pool = decoder.new_pool(len(free), layout=layout)
    for first in range(0, 200, 20):
        for (row,), window in zip(tables, windows, strict=True):
            start = max(0, first + 1 - window) // 16 if window else 0
            free += [page for page in row[:start] if page >= 0]
            row[:start] = -1
            for place in range(start, -(-(first + 20) // 16)):
                row[place] = free.pop(0) if row[place] < 0 else row[place]
        logits = decoder.step(pool, text[first:][:20], [20], [first + 20], tables, rows="all")
        assert np.array_equal(logits, expected[first:][:20])
    tables[-1, 0, 11] = -1
    with pytest.raises(IndexError, match="page_table has -1"):
        decoder.step(pool, text[197:198], [1], [198], tables)


def test_a_layout_that_cannot_serve_is_refused(decoder, tmp_path):
    with pytest.raises(ValueError, match="multiple of 16"):
        decoder.layout(24)
    other = load_decoder(write(tmp_path / "a.gguf", "gpt-oss"))
    with pytest.raises(ValueError, match="this decoder's layout"):
        decoder.new_pool(1, layout=other.layout())
    pool = other.new_pool(2, layout=other.layout(by_kind=True))
    for table in ([[0]], [[[0]]], [[[0], [0]], [[1], [1]]]):
        with pytest.raises(ValueError, match="page_table has shape"):
            other.step(pool, [1], [1], [1], table)


def test_keywords_ask_for_other_rows_positions_and_hidden_states(decoder):
    text = some_tokens(10)
    whole = all_logits(decoder, text)

    def step(tokens=text, **keywords):
        return decoder.step(decoder.new_pool(1), tokens, [10], [10], [[0]], **keywords)

    for rows in ([9, 0, 0], [2, 3, 4, 8, 9, 5], [], [*range(10), 3], range(9, -1, -1)):
        assert np.array_equal(step(rows=rows), whole[list(rows)])
    masked = step(rows=np.ma.masked_less([-1, 4, -1, 2], 0))
    assert np.array_equal(masked, whole[[0, 4, 0, 2]] * np.float32([[0], [1], [0], [1]]))
    assert np.array_equal(step(decoder.embed(text)), whole[-1:])
    np.testing.assert_allclose(step(positions=np.arange(10) + 50), whole[-1:], atol=0.15)
    assert np.abs(step(positions=np.arange(10) * 9) - whole[-1:]).max() > 0.5

    states = step(rows="all", hidden_states=True)
    assert np.array_equal(tk.matmul(states, decoder.weights.head[0].weights), whole)


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"tokens": [1, VOCABULARY]}, IndexError, "tokens has 320"),
        ({"tokens": [-1, 1]}, IndexError, "tokens has -1"),
        ({"tokens": [1.0, 2.0]}, TypeError, "must be integers"),
        ({"tokens": np.ones((2, 5))}, ValueError, "5 wide"),
        ({"tokens": [1]}, ValueError, "adds up to 2"),
        ({"lengths": [1]}, ValueError, "lengths must include"),
        ({"lengths": [129]}, ValueError, "fit in the 2 pages"),
        ({"query_lengths": [1, 1]}, ValueError, "query_lengths has shape"),
        ({"page_table": [[2, 1]]}, IndexError, "page_table has 2"),
        ({"page_table": [[0, -1]]}, IndexError, "page_table has -1"),
        ({"page_table": [0, 1]}, ValueError, "page_table has shape"),
        ({"rows": [2]}, IndexError, "rows has 2"),
        ({"positions": [1]}, ValueError, "positions has shape"),
        ({"pool": None}, ValueError, "new_pool"),
    ],
)
def test_a_step_that_is_refused_writes_nothing(decoder, changes, kind, words):
    pool = decoder.new_pool(2)
    good = {"tokens": [1, 2], "query_lengths": [2], "lengths": [66], "page_table": [[0, 1]]}
    with pytest.raises(kind, match=words):
        decoder.step(**{"pool": pool} | good | changes)
    assert not pool.pages.view(np.uint8).any()


def test_a_decoder_and_its_pool_are_copied_pickled_and_grown(decoder, tmp_path):
    text, pool = some_tokens(70), decoder.new_pool(1)
    assert pool.nbytes == decoder.page_bytes
    decoder.step(pool, text[:60], [60], [60], [[0, -1]])
    for again, copied in (
        (decoder, copy.deepcopy(pool)),
        pickle.loads(pickle.dumps((decoder, pool))),
    ):
        copied.grow(2)
        logits = again.step(copied, text[60:], [10], [70], [[0, 1]])
        assert np.array_equal(logits, all_logits(decoder, text)[-1:])
    with pytest.raises(ValueError, match="this decoder's new_pool"):
        load_decoder(write(tmp_path / "a.gguf")).step(pool, [1], [1], [1], [[0]])


def test_a_pool_grows_in_locked_memory(decoder):
    pool = decoder.new_pool(1)
    pool.pages.view(np.uint8).fill(1)
    assert ctypes.CDLL(None).mlock(ctypes.c_void_p(pool.pages.ctypes.data), 4096) == 0
    pool.grow(2)
    assert pool.pages[:1].view(np.uint8).all()


def test_a_pool_lies_in_memory_of_your_own(decoder):
    memory = np.zeros((2, decoder.page_bytes), np.uint8)
    pool = decoder.new_pool(2, memory)
    decoder.step(pool, [1], [1], [1], [[1]])
    assert memory.any(axis=1).tolist() == [False, True]
    with pytest.raises(ValueError, match="cannot grow"):
        pool.grow(3)


def test_a_step_may_have_no_tokens(decoder):
    pool = decoder.new_pool(1)
    assert decoder.step(pool, [], [], [], np.zeros((0, 0), int)).shape == (0, VOCABULARY)
    assert decoder.step(pool, [], [0], [0], [[-1]]).tolist() == [[0] * VOCABULARY]


@pytest.mark.parametrize(
    "keywords",
    [{"weight": "q4_0"}, {"device_map": "cuda"}, {"trust_remote_code": True}, {"variant": "a"}],
)
def test_a_keyword_that_would_be_ignored_is_refused(keywords, tmp_path):
    path = write(tmp_path / "a.gguf")
    with pytest.raises(TypeError, match=next(iter(keywords))):
        load_decoder(path, **keywords)
    assert load_decoder(path, dtype="auto", device_map="cpu").vocabulary == VOCABULARY


def test_a_gguf_file_runs_without_importing_pytorch_or_transformers(tmp_path, interpreter):
    program = f"""
        import sys
        from tilekey.models import load_decoder

        decoder = load_decoder({str(write(tmp_path / "a.gguf"))!r})
        decoder.step(decoder.new_pool(1), [1], [1], [1], [[0]])
        print(*sorted(decoder.end_tokens), "torch" in sys.modules, "transformers" in sys.modules)
    """
    assert interpreter(program) == ["2", "4", "False", "False"]
