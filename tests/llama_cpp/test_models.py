"""Whole models, against stock llama.cpp. The functions at the top run in the host's process."""

import ctypes
import os

import gguf
import llama_cpp as lib
import numpy as np
import pytest
from reports import nodes

from model import files, llama

IDS = np.random.default_rng(0).integers(3, 120, (3, 70))
USUAL = llama.Setting()


def run(context, prompt=40, tokens=44):
    """Return the logits of a prompt and of some steps after it."""
    ids = IDS[: context.sequences]
    pieces = [ids[:, :prompt], *np.hsplit(ids[:, prompt:tokens], tokens - prompt)]
    return np.hstack([context.forward(piece, all_logits=True).copy() for piece in pieces])


def logits(path, setting=USUAL, loading=None, **more):
    model = llama.Model(path, setting.repack, **(loading or {}))
    return run(llama.Context(model, setting, 2, 64, **more))


def error(got, expected):
    """The median token's, since a near tie between experts can go either way."""
    return np.median(np.linalg.norm(got - expected, axis=-1) / np.linalg.norm(expected, axis=-1))


# The nodes that tilekey takes in each: products, products of experts, attention and rotations.
ARCHITECTURES = {
    "llama-dense": (15, 0, 2, 4),
    "llama-moe": (11, 6, 2, 4),
    "qwen2-dense": (15, 0, 2, 4),
    "qwen3-dense": (15, 0, 2, 4),
    "qwen3moe-moe": (11, 6, 2, 4),
    "qwen3vl-dense": (15, 0, 2, 4),
    "qwen35-dense": (17, 0, 1, 2),
    "gemma2-dense": (15, 0, 2, 4),
    "gemma3-dense": (15, 0, 2, 4),
    "gemma4-dense": (82, 0, 10, 15),
    "gpt-oss-moe": (11, 6, 2, 4),
    "gpt2-dense": (9, 0, 2, 0),
    "phi3-dense": (13, 0, 2, 4),
    "bloom-dense": (9, 0, 0, 0),
    "mamba2-dense": (5, 0, 0, 0),
    "deepseek2-moe": (20, 2, 0, 4),
    "metis16-moe": (77, 8, 2, 0),
}
COUNTED = ("MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT", "ROPE")


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize(("kind", "tolerance"), [("F32", 1e-3), ("Q4_K_M", 0.04)])
def test_an_architecture_gives_stock_s_logits(name, kind, tolerance, tiny, stock, ours):
    got = ours(logits, tiny(name, kind))
    assert tuple(nodes(ours.log, "took").get(op, 0) for op in COUNTED) == ARCHITECTURES[name]
    # With its own repacking, stock aborts on two streams of DeepSeek's attention.
    assert error(got, stock(logits, tiny(name, kind), USUAL._replace(repack=False))) < tolerance


@pytest.mark.parametrize(
    "kind",
    [
        "F16",
        "BF16",
        "Q4_0",
        "Q4_1",
        "Q5_0",
        "Q5_1",
        "Q8_0",
        "Q2_K",
        "Q3_K_M",
        "Q5_K_M",
        "Q6_K",
        "IQ4_NL",
        "IQ4_XS",
        "TQ2_0",
    ],
)
def test_a_kind_of_file_gives_stock_s_logits(kind, tiny, stock, ours):
    path = tiny("llama-dense", kind)
    assert error(ours(logits, path), stock(logits, path)) < 0.02
    assert ("its tq2_0 weights are not packed" in ours.log) == (kind == "TQ2_0")


@pytest.mark.parametrize(
    ("setting", "more", "attends"),
    [
        (USUAL._replace(unified=True), {}, True),
        (USUAL._replace(cache=llama.Q8_0), {}, True),
        (USUAL._replace(cache=llama.Q8_0), {"type_v": llama.Q4_0}, True),
        (USUAL._replace(cache=llama.BF16), {"type_v": llama.F16}, True),
        (USUAL._replace(cache=gguf.GGMLQuantizationType.Q5_1), {}, False),
        (USUAL._replace(flash_attention=False), {}, False),
        (USUAL._replace(repack=False), {}, True),
        (USUAL, {"loading": {"load_mode": lib.LLAMA_LOAD_MODE_NONE, "check_tensors": True}}, True),
        (USUAL, {"rope_scaling_type": 2, "rope_freq_scale": 0.25, "yarn_orig_ctx": 16}, True),
        (USUAL, {"n_threads": 5, "n_threads_batch": 3, "n_ubatch": 7}, True),
    ],
)
def test_a_setting_gives_stock_s_logits(setting, more, attends, tiny, stock, ours):
    path = tiny("qwen3-dense", "Q8_0")
    got = ours(logits, path, setting, **more)
    assert ("FLASH_ATTN_EXT" in nodes(ours.log, "took")) == attends
    assert error(got, stock(logits, path, setting, **more)) < 0.02


# ---- Equal bytes ----


def first_request(path, cache, threads, sequences, piece):
    """Return sequence 0's logits, in pieces, while other requests come and go in other slots."""
    setting, rng = USUAL._replace(cache=cache), np.random.default_rng(piece)
    context = llama.Context(
        llama.Model(path), setting, sequences, 128, n_threads=threads, n_threads_batch=threads
    )
    lengths, rows = [0] * sequences, []
    while lengths[0] < IDS.shape[1]:
        batch = []
        for s in range(sequences):
            count = piece if s == 0 else rng.integers(4)
            end = min(lengths[s] + count, IDS.shape[1])
            batch += [(s, p, IDS[s, p], s == 0) for p in range(lengths[s], end)]
            lengths[s] = end
        rows.append(context.decode(batch).copy())
    return np.vstack(rows).tobytes()


@pytest.mark.parametrize(
    "name",
    [
        "llama-dense",
        "llama-moe",
        "qwen2-dense",
        "qwen3-dense",
        "qwen3moe-moe",
        "phi3-dense",
        "smollm2",
    ],
)
@pytest.mark.parametrize(("kind", "cache"), [("Q4_K_M", llama.F16), ("F16", llama.Q8_0)])
def test_a_request_has_the_same_bytes_alone_or_not_and_whole_or_not(name, kind, cache, tiny, ours):
    path = files.gguf_file("135M", kind) if name == "smollm2" else tiny(name, kind)
    whole = ours(first_request, path, cache, 1, 1, 70)
    for threads, sequences, piece in [(2, 1, 1), (2, 3, 1), (3, 3, 9), (2, 2, 70)]:
        assert ours(first_request, path, cache, threads, sequences, piece) == whole


# ---- What else the host does with a model ----


def write_lora(model, path):
    w, rng = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    w.add_type("adapter")
    w.add_string("adapter.type", "lora")
    w.add_float32("adapter.lora.alpha", 8)
    for t in gguf.GGUFReader(model).tensors:
        if t.name.endswith(("attn_v.weight", "ffn_down.weight", "ffn_up.weight")):
            w.add_tensor(f"{t.name}.lora_a", rng.normal(0, 0.2, (8, t.shape[0])).astype("f4"))
            w.add_tensor(f"{t.name}.lora_b", rng.normal(0, 0.2, (t.shape[1], 8)).astype("f4"))
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()
    return path


def with_lora(path, lora):
    context = llama.Context(llama.Model(path), USUAL, 2, 64)
    adapter = lib.llama_adapter_lora_init(context.model.handle, bytes(lora))
    lib.llama_set_adapters_lora(
        context.handle, (type(adapter) * 1)(adapter), 1, (ctypes.c_float * 1)(1)
    )
    return run(context)


def test_lora(tiny, stock, ours, tmp_path):
    path = tiny("llama-dense", "Q8_0")
    lora = write_lora(path, tmp_path / "lora.gguf")
    expected = stock(with_lora, path, lora)
    assert (
        error(ours(with_lora, path, lora), expected)
        < 0.02
        < error(ours(logits, path), expected) / 3
    )


def after_a_shift(path, cache):
    context = llama.Context(llama.Model(path), USUAL._replace(cache=cache), 1, 128)
    context.forward(IDS[:1, :50])
    memory = lib.llama_get_memory(context.handle)
    lib.llama_memory_seq_rm(memory, 0, 4, 24)
    lib.llama_memory_seq_add(memory, 0, 24, 50, -20)
    context.length = 30
    return run(context, 30, 34)


@pytest.mark.parametrize("cache", [llama.F16, llama.Q8_0])
def test_a_context_shift(cache, smollm2, stock, ours):
    assert error(ours(after_a_shift, smollm2, cache), stock(after_a_shift, smollm2, cache)) < 0.1


def save_or_resume(path, state, saves):
    context = llama.Context(llama.Model(path), USUAL._replace(cache=llama.Q8_0), 1, 128)
    tokens, count = (lib.llama_token * 1)(), ctypes.c_size_t()
    if saves:
        context.forward(IDS[:1, :50])
        assert lib.llama_state_seq_save_file(context.handle, bytes(state), 0, tokens, 1)
    else:
        assert lib.llama_state_seq_load_file(
            context.handle, bytes(state), 0, tokens, 1, ctypes.byref(count)
        )
        context.length = 50
    return run(context, 4, 6)


def test_saved_state_resumes_here_and_in_stock(tiny, stock, ours, tmp_path):
    arguments = save_or_resume, tiny("llama-dense", "Q8_0"), tmp_path / "state"
    expected = ours(*arguments, saves=True)
    assert ours(*arguments, saves=False).tobytes() == expected.tobytes()
    assert error(stock(*arguments, saves=False), expected) < 0.02


def write_bert(path):
    w, rng = gguf.GGUFWriter(path, "bert"), np.random.default_rng(0)
    for key, value in {
        "context_length": 128,
        "embedding_length": 64,
        "feed_forward_length": 128,
        "block_count": 2,
        "attention.head_count": 2,
        "vocab_size": 128,
    }.items():
        w.add_uint32(f"bert.{key}", value)
    w.add_layer_norm_eps(1e-12)
    w.add_causal_attention(False)
    w.add_tokenizer_model("none")
    w.add_token_type_count(2)
    shapes = {
        "token_embd.weight": (128, 64),
        "position_embd.weight": (128, 64),
        "token_types.weight": (2, 64),
    }
    parts = {"token_embd_norm": (64,)}
    for i in range(2):
        parts |= {f"blk.{i}.attn_{name}": (64, 64) for name in ("q", "k", "v", "output")}
        parts |= {f"blk.{i}.{name}_output_norm": (64,) for name in ("attn", "layer")}
        parts |= {f"blk.{i}.ffn_up": (128, 64), f"blk.{i}.ffn_down": (64, 128)}
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    for name, shape in shapes.items():
        w.add_tensor(name, rng.normal(name.endswith("norm.weight"), 0.2, shape).astype("f4"))
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()
    return path


def embeddings(path):
    model = llama.Model(path)
    context = llama.Context(
        model,
        USUAL._replace(unified=True),
        4,
        64,
        embeddings=True,
        pooling_type=lib.LLAMA_POOLING_TYPE_MEAN,
    )
    batch, tokens = (
        context.batch,
        [(s, p) for s, length in enumerate([5, 33, 20]) for p in range(length)],
    )
    batch.n_tokens = len(tokens)
    for i, (s, p) in enumerate(tokens):
        batch.token[i], batch.pos[i], batch.logits[i] = IDS[s, p], p, True
        batch.n_seq_id[i], batch.seq_id[i][0] = 1, s
    assert lib.llama_decode(context.handle, batch) == 0
    width = lib.llama_model_n_embd(model.handle)
    return np.array([lib.llama_get_embeddings_seq(context.handle, s)[:width] for s in range(3)])


@pytest.mark.parametrize("encoder", [True, False])
def test_embeddings(encoder, tiny, stock, ours, tmp_path):
    path = tiny("qwen3-dense", "Q8_0")
    if encoder:
        path = llama.quantise(write_bert(tmp_path / "bert.gguf"), tmp_path / "bert.q8", "Q8_0")
    got = ours(embeddings, path)
    assert {"FLASH_ATTN_EXT", *(["NORM", "GELU"] if encoder else [])} <= set(
        nodes(ours.log, "took")
    )
    assert error(got, stock(embeddings, path)) < 0.02


def completion(path):
    model = lib.Llama(os.fspath(path), flash_attn=True, verbose=False)
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    return model.create_chat_completion(chat, max_tokens=9, temperature=0)["choices"][0]["message"]


def test_llama_cpp_python_s_own_class(smollm2, ours):
    assert "Paris" in ours(completion, smollm2)["content"]
    assert nodes(ours.log, "took")["FLASH_ATTN_EXT"] == 30
