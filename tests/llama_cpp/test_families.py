"""Qwen3.5 and Gemma 4, and the states of recurrent layers."""

import llama_cpp as lib
import numpy as np
import pytest
from reports import nodes
from test_models import IDS, USUAL, error, first_request, logits

from model import families, llama
from tilekey.models import load_decoder


@pytest.fixture(scope="module")
def path_of(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("families")
    made = {name: write(folder / name, small=True) for name, write in families.WRITERS.items()}
    return lambda name: made.get(name) or tiny(name)


@pytest.mark.parametrize(
    ("name", "tolerance", "rules", "convolutions"),
    [
        ("qwen35", 0.04, 3, 3),
        ("qwen35moe", 0.04, 3, 3),
        ("qwen35moe-moe", 1e-3, 1, 1),
        ("qwen3next-moe", 1e-3, 1, 1),
        ("lfm2-dense", 1e-3, 0, 1),
        ("kimi-linear-moe", 1e-3, 0, 0),
    ],
)
def test_a_family_gives_stock_s_logits(name, tolerance, rules, convolutions, path_of, stock, ours):
    got = ours(logits, path_of(name))
    took = nodes(ours.log, "took")
    assert (took.get("GATED_DELTA_NET", 0), took.get("SSM_CONV", 0)) == (rules, convolutions)
    assert error(got, stock(logits, path_of(name))) < tolerance


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe-moe", "gemma4", "gemma4-dense"])
def test_a_request_has_the_same_bytes_alone_or_not_and_whole_or_not(name, path_of, ours):
    whole = ours(first_request, path_of(name), llama.F16, 1, 1, 70)
    for threads, sequences, piece in [(1, 1, 1), (1, 3, 1), (1, 3, 9), (2, 2, 70)]:
        assert ours(first_request, path_of(name), llama.F16, threads, sequences, piece) == whole


def round_the_ring(path, piece):
    """Return the last logits of a text that is longer than the window's cache."""
    ids = np.random.default_rng(0).integers(3, 120, (1, 600))
    context = llama.Context(llama.Model(path), USUAL, 1, 600, swa_full=False, n_ubatch=200)
    pieces = np.hsplit(ids, range(piece, 600, piece))
    return [context.forward(part).tobytes() for part in pieces][-1]


def test_a_window_has_the_same_bytes_wherever_its_ring_is_cut(path_of, ours):
    assert len({ours(round_the_ring, path_of("gemma4"), n) for n in (512, 77, 13)}) == 1


def forks(path):
    """Return the logits of sequences that share a prompt, and then go on in changing company."""
    context = llama.Context(llama.Model(path), USUAL._replace(unified=True), 4, 64)
    memory, lengths, rows = lib.llama_get_memory(context.handle), [5] * 4, []
    context.decode([(2, p, IDS[0, p], False) for p in range(5)])
    for s in (0, 1, 3):
        lib.llama_memory_seq_cp(memory, 2, s, -1, -1)
    for company in [(3, 0), (1,), (2, 0, 3), (0, 3), (3, 2, 1, 0), (1, 3), (2,), (1, 2)]:
        batch = [(s, lengths[s], IDS[1, lengths[s]], True) for s in company]
        for s, row in zip(company, context.decode(batch).copy(), strict=True):
            rows.append((lengths[s], row))
            lengths[s] += 1
    return rows


def unforked(path):
    context = llama.Context(llama.Model(path), USUAL, 1, 64)
    return context.forward(np.hstack([IDS[:1, :5], IDS[1:2, 5:20]]), all_logits=True)[0].copy()


def test_states_follow_their_sequences_from_cell_to_cell(path_of, ours):
    expected = ours(unforked, path_of("qwen35"))
    for position, row in ours(forks, path_of("qwen35")):
        assert error(row, expected[position]) < 0.02


def test_states_that_can_be_rolled_back_stay_with_ggml(path_of, stock, ours):
    got = ours(logits, path_of("qwen35"), n_rs_seq=2)
    assert "it keeps earlier states too" in ours.log
    assert error(got, stock(logits, path_of("qwen35"), n_rs_seq=2)) < 0.04


@pytest.mark.parametrize("name", families.WRITERS)
def test_tilekey_models_reads_the_file_as_llama_cpp_does(name, path_of, program, stock, tmp_path):
    """In f32, since these random models magnify the rounding of activations."""
    floats = tmp_path / "f32.gguf"
    program("llama-quantize", "--allow-requantize", path_of(name), floats, "F32", 1, launcher=None)
    expected, ids = stock(logits, floats), IDS[:2, :44].ravel()
    for path, tolerance in [(floats, 0.005), (path_of(name), 0.2)]:
        decoder = load_decoder(path)
        pool, lengths = decoder.new_pool(2, slots=2), [44, 44]
        got = decoder.step(pool, ids, lengths, lengths, [[0], [1]], rows="all", state_slots=[0, 1])
        assert error(got.reshape(2, 44, -1), expected) < tolerance
    assert decoder.config.layer_types[3] == "full_attention" != decoder.config.layer_types[2]
