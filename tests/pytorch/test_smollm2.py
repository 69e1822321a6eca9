"""A real model's weights and activations. The first run downloads SmolLM2-135M, 270 MB."""

import copy
import zlib

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import (
    AttentionInterface,
    AutoModelForCausalLM,
    AutoTokenizer,
    TextIteratorStreamer,
    pipeline,
)

import tilekey as tk
from tilekey.transformers import accelerate, load

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS = [0, 11, 29]  # the middle one has the model's largest outliers


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def ids(request):
    text = (request.config.rootpath / "LICENSE").read_text()
    return AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids[:, :512]


@pytest.fixture(scope="module")
def mlp_inputs(model, ids):
    seen = []
    hooks = [
        layer.mlp.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
        for layer in model.model.layers
    ]
    model.model(ids)
    for hook in hooks:
        hook.remove()
    return seen


@pytest.fixture(scope="module")
def attention_inputs(model, ids):
    seen = []

    def record(_module, q, k, v, *_, **__):
        seen.append((q, torch.stack([k, v])))
        y = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return y.swapaxes(1, 2), None

    AttentionInterface.register("record", record)
    model.set_attn_implementation("record")
    model.model(ids)
    model.set_attn_implementation("sdpa")
    assert len(seen) == 30
    return seen


def relative_error(y, exact):
    return float((y - exact).norm() / exact.norm())


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(("name", "loss"), [("int8", 0.2), ("q8_0", 0.03), ("q4_0", 0.25)])
def test_an_mlp_is_within_the_bound_from_python_and_from_c(
    command, model, mlp_inputs, layer, name, loss
):
    mlp, x = model.model.layers[layer].mlp, mlp_inputs[layer]
    up = tk.pack_weights(torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]), format=name)
    down = tk.pack_weights(mlp.down_proj.weight, format=name)
    block_size = None if name == "int8" else 32
    both = tk.matmul(x, up)
    codes, scale = tk.swiglu_quant(both, block_size=block_size)
    y = tk.matmul(codes, down, scale=scale)

    values = tk.dequantize(codes, scale, per_row=not block_size, block_size=block_size)
    assert relative_error(y, values.double() @ tk.unpack_weights(down).double().T) < 1e-5
    assert relative_error(y, mlp(x)) < loss
    assert torch.equal(tk.matmul(codes[77], down, scale=scale[77]), y[77])

    def in_c(w, **arrays):
        packing = [word for key, value in w.packing.items() for word in (f"--{key}", value)]
        return command.run("matmul", *packing, w=w.data.numpy(), **arrays)["y"]

    blocks = ["--block-size", 32] if block_size else []
    middle = command.run("swiglu_quant", *blocks, x=in_c(up, x=x.numpy()))
    np.testing.assert_array_equal(in_c(down, x=middle["y"], scale=middle["scale"]), y.numpy())


@pytest.mark.parametrize("cache", [torch.int8, torch.float8_e4m3fn, torch.bfloat16])
def test_attention_is_within_its_bound_in_every_layer(attention_inputs, cache):
    for q, kv in attention_inputs:
        stored = torch.zeros(kv.shape, dtype=cache)
        scales = [None] * 2 if cache.itemsize == 2 else torch.zeros(kv.shape[:-1])
        for i in range(2):
            tk.quant_update_scatter(stored[i], 0, kv[i], scale_cache=scales[i])
        held = stored.double() * (1 if cache.itemsize == 2 else scales[..., None])
        exact = scaled_dot_product_attention(q.double(), *held, is_causal=True, enable_gqa=True)
        length = torch.tensor([q.shape[2]])
        options = {"query_lengths": length, "key_scales": scales[0], "value_scales": scales[1]}
        got = tk.attention(q[0].swapaxes(0, 1), *stored, length, **options)
        assert relative_error(got, exact[0].swapaxes(0, 1)) < 1e-3


@pytest.fixture(scope="module")
def accelerated():
    return load(NAME, "q8_0", "int8")


def test_perplexity_is_within_1_percent_of_f32(model, accelerated, ids):
    ours, theirs = (m(ids, labels=ids).loss.exp() for m in (accelerated, model))
    assert ours == pytest.approx(float(theirs), rel=0.01)


def test_the_default_cache_bears_large_channels_in_the_keys_and_values(model, ids):
    changed, large = copy.deepcopy(model), torch.arange(576) % 16 == 0
    for layer in changed.model.layers:
        a = layer.self_attn
        for grown, shrunk in (
            (a.k_proj.weight, a.q_proj.weight),
            (a.v_proj.weight, a.o_proj.weight.T),
        ):
            grown[large[:192]] *= 128
            shrunk[large] /= 128
    ours, theirs = (
        m(ids[:, :128], labels=ids[:, :128]).loss for m in (accelerate(changed, "f32"), model)
    )
    assert ours == pytest.approx(float(theirs), abs=1e-3)


def test_the_logits_have_one_digest_on_every_machine(accelerated, ids):
    for isa in tk.isas():
        with tk.options(isa=isa):
            logits = accelerated(ids[:, :20], logits_to_keep=1).logits
        assert zlib.crc32(logits.numpy()) == 2727930888


def test_a_pipeline_streams_an_answer(accelerated):
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    streamer = TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    generator = pipeline("text-generation", accelerated, tokenizer=tokenizer)
    answer = generator(chat, max_new_tokens=12, do_sample=False, streamer=streamer)
    assert "Paris" in "".join(streamer) == answer[0]["generated_text"][-1]["content"]
