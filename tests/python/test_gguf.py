"""Reading GGUF files. tests/llama_cpp/test_loader.py checks what they mean against llama.cpp."""

import math
import os
import struct

import gguf
import numpy as np
import pytest

from gguf_models import VOCABULARY, WIDTH, all_logits, fused_qkv, some_tokens, vocabulary, write
from tilekey.models import _gguf_header, load_decoder
from tilekey.models._gguf_header import read_header

IDS = some_tokens(20)


def logits(path, **keywords):
    return all_logits(load_decoder(path, **keywords), IDS)


def test_the_header_is_what_the_gguf_package_reads(tmp_path):
    blocks = gguf.quantize(np.ones((3, 2, 64), np.float32), gguf.GGMLQuantizationType.Q5_1)
    extra = {"blocks": (blocks, "Q5_1"), "halves": np.float16([[1, 2, 3]])}
    path = write(tmp_path / "a.gguf", keys={"flags": [True, False]}, tensors=extra)
    ours, theirs = read_header(path), gguf.GGUFReader(path)
    assert ours.keys == {k: f.contents() for k, f in theirs.fields.items() if k[:5] != "GGUF."}
    assert list(ours.tensors) == [t.name for t in theirs.tensors]
    for got, wanted in zip(ours.tensors.values(), theirs.tensors, strict=True):
        assert (got.kind.upper(), got.shape) == (wanted.tensor_type.name, (*wanted.shape[::-1],))
        assert np.array_equal(got.read(), wanted.data)


@pytest.mark.parametrize(
    "changes",
    [
        {"keys": {"general.name": "Modèle".encode("latin-1")}},
        {"keys": {"tokenizer.ggml.padding_token_id": VOCABULARY}},
        {"keys": {".attention.head_count_kv": [2, 2], ".feed_forward_length": [96, 96]}},
        {"keys": {"publisher.note": "text", ".expert_count": 0, ".attention.causal": True}},
        {"tensors": fused_qkv("qwen2")},
    ],
)
def test_a_file_that_is_written_another_way_gives_the_same_bytes(changes, tmp_path):
    plain, other = write(tmp_path / "a.gguf", "qwen2"), write(tmp_path / "b", "qwen2", **changes)
    assert np.array_equal(logits(other), logits(plain))


def test_a_file_in_parts_loads_from_any_of_them(tmp_path):
    expected = logits(write(tmp_path / "whole.gguf"))
    write(tmp_path / "a.gguf", split_max_tensors=8)
    parts = sorted(tmp_path.glob("a-*"))
    assert len(parts) == 3
    assert np.array_equal(logits(parts[0]), expected)
    assert np.array_equal(logits(tmp_path, gguf_file=parts[2].name), expected)
    parts[2].replace(parts[1])
    with pytest.raises(ValueError, match=r"a-00002.*split\.no is 2"):
        load_decoder(parts[0])
    parts[1].unlink()
    with pytest.raises(FileNotFoundError, match="a-00002-of-00003"):
        load_decoder(parts[0])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("prism.hadamard.version", 1),
        ("general.type", "adapter"),
        (".a_key_of_the_future", 2.0),
        (".attention.scale", 0.5),
        (".attention.causal", False),
        (".final_logit_softcapping", 30.0),
        (".expert_count", 8),
        (".rope.dimension_count", 16),
        (".attention.value_length", 16),
        (".rope.scaling.type", "longrope"),
        (".rope.scaling.factor", math.inf),
        (".rope.freq_base", math.nan),
        (".rope.freq_base", 0.0),
        (".attention.layer_norm_rms_epsilon", -1.0),
        (".attention.head_count", 0),
        (".attention.head_count", "4"),
        (".attention.head_count_kv", 3),
        (".attention.head_count_kv", [2, 1]),
        (".attention.key_length", 2**24),
        (".block_count", 10**8),
        (".block_count", None),
        ("tokenizer.ggml.eos_token_id", "two"),
        ("general.sampling.mirostat", 2),
        ("general.sampling.temp", math.nan),
    ],
)
def test_a_key_that_would_not_be_obeyed_is_named_with_its_file(key, value, tmp_path):
    with pytest.raises(ValueError, match=rf"a\.gguf.*{key}"):
        load_decoder(write(tmp_path / "a.gguf", keys={key: value}))


@pytest.mark.parametrize(
    ("architecture", "name", "values", "words"),
    [
        ("llama", "blk.1.attn_v.weight", None, "has no tensor"),
        ("gpt-oss", "blk.0.ffn_gate_inp.bias", None, "has no tensor"),
        ("llama", "blk.2.attn_norm.weight", np.ones(WIDTH, np.float32), "no use for"),
        ("gemma3", "blk.0.ffn_down.bias", np.ones(WIDTH, np.float32), "no use for"),
        ("qwen2", "rope_freqs.weight", np.ones(16, np.float32), "no use for"),
        ("llama", "rope_freqs.weight", np.zeros(16, np.float32), "positive"),
        ("llama", "blk.0.attn_k.weight", np.ones((32, WIDTH), np.float32), r"says \[64, 128\]"),
        ("llama", "output_norm.weight", np.full(WIDTH, np.nan, np.float32), "not finite"),
        ("llama", "output.weight", (np.ones((1, 66), np.uint8), "IQ2_XXS"), "IQ2_XXS.*plug-in"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(architecture, name, values, words, tmp_path):
    with pytest.raises(ValueError, match=words) as refusal:
        load_decoder(write(tmp_path / "a.gguf", architecture, tensors={name: values}))
    assert name in str(refusal.value)


def test_the_file_says_when_to_stop_and_how_to_sample(tmp_path):
    path = tmp_path / "a.gguf"
    plain = load_decoder(write(path, "gemma3", vocabulary("<|im_end|>", "<|end|>")))
    assert plain.end_tokens == {2, 4, 5, 6}
    assert not plain.generation_config.do_sample
    harmony = vocabulary("<|end|>", "<|return|>", "<|call|>")
    assert load_decoder(write(path, "gpt-oss", harmony)).end_tokens == {2, 4, 6, 7}

    keys = {"general.sampling.temp": 0.7, "general.sampling.top_k": 20}
    g = load_decoder(
        write(path, keys=keys | {"general.sampling.penalty_repeat": 1.1})
    ).generation_config
    assert (g.do_sample, g.temperature, g.top_k, g.top_p) == (True, 0.7, 20, 0.95)
    assert g.repetition_penalty == 1.1
    assert not load_decoder(
        write(path, keys={"general.sampling.temp": 0.0})
    ).generation_config.do_sample


def test_the_tokenizer_is_the_file_s_own(tmp_path):
    decoder = load_decoder(write(tmp_path / "a.gguf"))
    (tmp_path / "a.gguf").unlink()
    t = decoder.tokenizer
    assert t.convert_ids_to_tokens(t("ab c").input_ids) == ["<s>", "▁ab", "▁", "c"]
    chat = t.apply_chat_template([{"role": "user", "content": "é"}])["input_ids"]
    assert (chat[0], chat[-1], t.decode(chat, skip_special_tokens=True)) == (3, 4, "é")
    unknown = {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "new"}
    with pytest.raises(ValueError, match=r"tokenizer\.ggml\.pre is 'new'"):
        _ = load_decoder(write(tmp_path / "a.gguf", keys=unknown)).tokenizer


# ---- Damage ----


@pytest.mark.parametrize("offset", [4, 32, 2**64 - 64])
def test_a_tensor_that_is_out_of_place_is_refused(offset, tmp_path):
    path = write(tmp_path / "a.gguf")
    data = bytearray(path.read_bytes())
    struct.pack_into("<Q", data, data.index(b"token_embd.weight") + 17 + 4 + 16 + 4, offset)
    path.write_bytes(data)
    with pytest.raises(ValueError, match=rf"token_embd\.weight has the offset {offset}"):
        load_decoder(path)


@pytest.mark.parametrize(
    ("counts", "kind", "length"), [((0, 1), 5, 2**40), ((0, 1), 8, 2**60), ((2**50, 1), 5, 0)]
)
def test_a_count_is_checked_against_the_file_s_size(counts, kind, length, tmp_path):
    data = struct.pack("<4sIQQQ1sIIQ", b"GGUF", 3, *counts, 1, b"a", 9, kind, length)
    assert len(data) == 49
    (tmp_path / "a.gguf").write_bytes(data)
    with pytest.raises(ValueError, match="truncated or damaged, at 49 bytes"):
        load_decoder(tmp_path / "a.gguf")


@pytest.mark.parametrize(
    "limit", ["MOST_HEADER_BYTES", "MOST_KEYS", "MOST_TENSORS", "MOST_ELEMENTS"]
)
def test_each_limit_is_kept(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(_gguf_header, limit, 10)
    with pytest.raises(ValueError, match=r"limit is 10|header of over"):
        read_header(write(tmp_path / "a.gguf"))


def _mutated(header, rng):
    data = bytearray(header)
    for at in rng.integers(4, len(data) - 8, rng.integers(1, 3)).tolist():
        if rng.random() < 0.5:
            data[at] = int(rng.choice([0, 1, 2, 8, 9, 255, data[at] ^ 1 << rng.integers(8)]))
        else:
            data[at : at + 4] = struct.pack("<I", rng.choice([0, 1, 2**16, 2**31, 2**32 - 1]))
    return data


@pytest.mark.parametrize("architecture", ["llama", "qwen3moe", "gemma3", "gpt-oss"])
def test_a_fuzzed_header_loads_and_runs_or_is_refused_by_name(architecture, tmp_path):
    """TILEKEY_FUZZ_RUNS makes it longer."""
    keys = dict.fromkeys(vocabulary()) | {"tokenizer.ggml.tokens": ["a", "</s>"]}
    keys |= {
        ".rope.scaling.type": "yarn",
        ".rope.scaling.factor": 4.0,
        "general.sampling.temp": 1.0,
    }
    path = write(tmp_path / "a.gguf", architecture, keys, layers=1)
    header = path.read_bytes()[: gguf.GGUFReader(path).data_offset]
    rng, refusals, runs = (
        np.random.default_rng(0),
        [],
        int(os.environ.get("TILEKEY_FUZZ_RUNS", "700")),
    )
    for _ in range(runs):
        with path.open("r+b") as file:
            file.write(_mutated(header, rng))
        try:
            decoder = load_decoder(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert all_logits(decoder, IDS[:2]).shape == (2, VOCABULARY)
    assert [words for words in refusals if "a.gguf" not in words] == []
    assert runs / 2 < len(refusals) < runs
