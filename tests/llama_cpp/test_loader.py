"""A GGUF file must mean to our loader what it means to llama.cpp."""

import ctypes
import os
from pathlib import Path

import llama_cpp as lib
import numpy as np
import pytest

import gguf_models
from gguf_models import ARCHITECTURES, VOCABULARY, all_logits, error, some_tokens, vocabulary, write
from model import files, llama
from tilekey.models import load_decoder
from tilekey.models._gguf_header import read_header
from tilekey.models._gguf_tokenizer import end_tokens, tokenizer_of
from tilekey.models._settings import Settings

IDS = some_tokens(100)
YARN = {
    ".rope.scaling.type": "yarn",
    ".rope.scaling.factor": 4.0,
    ".rope.scaling.original_context_length": 256,
}
PATTERN = ".attention.sliding_window_pattern"


def theirs(path, tokens=IDS):
    context = llama.Context(llama.Model(path), llama.SETTINGS[1], 1, len(tokens))
    return np.array(context.forward(tokens[None], all_logits=True)[0])


@pytest.mark.parametrize(
    ("architecture", "keys"),
    [
        *((architecture, {}) for architecture in ARCHITECTURES),
        ("llama", {".rope.scale_linear": 4.0}),
        ("llama", {".rope.scaling.factor": 4.0}),
        ("llama", {".rope.scaling.factor": 0.0, ".rope.scale_linear": 4.0}),
        ("llama", {".rope.scaling.factor": 4.0, ".rope.scaling.type": "none"}),
        ("llama", {".rope.freq_base": None, ".rope.scaling.attn_factor": 1.2}),
        ("llama", {".attention.sliding_window": 5}),
        ("qwen2", YARN | {".rope.scaling.original_context_length": None}),
        ("qwen3", YARN | {".rope.scaling.yarn_beta_fast": 4.0, ".rope.scaling.attn_factor": 0.8}),
        ("qwen3moe", {".expert_feed_forward_length": None, ".feed_forward_length": 192}),
        ("gemma3", {".attention.sliding_window": None}),
        ("gemma3", {".attention.sliding_window": 0}),
        ("gemma3", {PATTERN: 2, ".rope.scaling.factor": 8.0}),
        ("gemma3", {PATTERN: 0, ".rope.freq_base_swa": 50.0}),
        ("gemma3", YARN | {PATTERN: [False, True, False]}),
        ("gpt-oss", {".rope.freq_base_swa": 50.0, ".rope.scaling.factor": 2.0}),
        ("gpt-oss", {PATTERN: 3}),
    ],
)
def test_the_keys_give_llama_cpp_s_logits(architecture, keys, tmp_path):
    path = write(tmp_path / "a.gguf", architecture, keys, layers=3)
    assert error(all_logits(load_decoder(path), IDS), theirs(path)) < 3e-3


def biases(*names):
    tensors, rng = gguf_models.random_tensors(), np.random.default_rng(1)
    return {f"{n}.bias": rng.normal(size=len(tensors[f"{n}.weight"])).astype("f4") for n in names}


@pytest.mark.parametrize(
    ("architecture", "tensors"),
    [
        ("qwen2", gguf_models.fused_qkv("qwen2")),
        ("qwen2", biases("output")),
        ("llama", biases("blk.0.attn_k", "blk.0.attn_output", "blk.1.ffn_up", "blk.1.ffn_down")),
        ("llama", {"output.weight": None, "rope_freqs.weight": np.linspace(1, 8, 16, dtype="f4")}),
    ],
)
def test_the_tensors_give_llama_cpp_s_logits(architecture, tensors, tmp_path):
    path = write(tmp_path / "a.gguf", architecture, tensors=tensors)
    assert error(all_logits(load_decoder(path), IDS), theirs(path)) < 3e-3


@pytest.mark.parametrize(
    "control",
    [
        ("<|im_end|>", "<|endoftext|>", "<|im_start|>", "<|fim_pad|>", "<|file_sep|>"),
        ("<|end|>", "<|eot_id|>", "<|eom_id|>", "</s>"),
        ("<|end|>", "<|return|>", "<|call|>", "<|start|>"),
    ],
)
def test_a_text_ends_where_it_does_in_llama_cpp(control, tmp_path):
    path = write(tmp_path / "a.gguf", keys=vocabulary(*control))
    model = llama.Model(path)
    words = lib.llama_model_get_vocab(model.handle)
    ends = {token for token in range(VOCABULARY) if lib.llama_vocab_is_eog(words, token)}
    assert load_decoder(path).end_tokens == ends


@pytest.mark.parametrize(
    "name", ["gemma-4", "llama-bpe", "llama-spm", "qwen2", "qwen35", "starcoder"]
)
def test_real_vocabularies_give_llama_cpp_s_tokens(name):
    path = Path(os.environ["TILEKEY_LLAMA_SOURCE"], "models", f"ggml-vocab-{name}.gguf")
    file = Settings(path, read_header(path).keys)
    parameters = lib.llama_model_default_params()
    parameters.vocab_only = True
    model = lib.llama_model_load_from_file(bytes(path), parameters)
    words, room = lib.llama_model_get_vocab(model), (ctypes.c_int32 * 4096)()
    count, tokenizer = lib.llama_vocab_n_tokens(words), tokenizer_of(file, 4096)
    ends = {token for token in range(count) if lib.llama_vocab_is_eog(words, token)}
    assert set(end_tokens(file, count)) == ends

    texts = Path(f"{path}.inp").read_text("utf-8").split("\n__ggml_vocab_test__\n")
    assert len(texts) > 40
    for text in [*texts, f"one{tokenizer.eos_token}two {tokenizer.eos_token} 12  345"]:
        data = text.encode()
        length = lib.llama_tokenize(words, data, len(data), room, len(room), True, True)
        assert tokenizer(text).input_ids == room[:length], text
    lib.llama_model_free(model)


# ---- SmolLM2, as llama.cpp quantises it ----


@pytest.fixture(scope="module")
def texts(request):
    """Each rounds its activations in its own way, which moves a shorter text's perplexity by 1%."""
    words = (request.config.rootpath / "LICENSE").read_text()
    tokens = load_decoder(files.gguf_file("135M", "F16")).tokenizer(words).input_ids
    return np.reshape(tokens[:2048], (4, 512))


def log_probabilities(logits_of, model, texts):
    x = np.stack([logits_of(model, text) for text in texts])
    x -= x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


@pytest.mark.parametrize("kind", ["IQ4_XS", "IQ4_NL", "Q3_K_M"])
def test_a_quantised_file_has_llama_cpp_s_perplexity(kind, texts):
    def perplexity(logits_of, model):
        x = log_probabilities(logits_of, model, texts)
        return np.exp(-np.take_along_axis(x[:, :-1], texts[:, 1:, None], -1).mean())

    path = files.gguf_file("135M", kind)
    ours, expected = perplexity(all_logits, load_decoder(path)), perplexity(theirs, path)
    assert ours == pytest.approx(expected, rel=0.01)


def test_q4_k_is_no_larger_and_no_worse_than_llama_cpp_s_q4_k_m(texts):
    def divergence(logits_of, model):
        return (np.exp(exact) * (exact - log_probabilities(logits_of, model, texts))).sum(-1).mean()

    floats, path = files.gguf_file("135M", "F16"), files.gguf_file("135M", "Q4_K_M")
    exact, ours = (
        log_probabilities(all_logits, load_decoder(floats), texts),
        load_decoder(floats, "q4_K"),
    )
    assert divergence(all_logits, ours) <= divergence(theirs, path)
    assert ours.nbytes <= load_decoder(path).nbytes <= path.stat().st_size
