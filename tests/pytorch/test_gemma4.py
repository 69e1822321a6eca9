"""Gemma 4 against Transformers, in the shapes of its small models and of its large ones."""

import copy
import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import VOCABULARY, error, padded, tiny, tokens

from tilekey.models import load_decoder
from tilekey.transformers import accelerate, load

COMMON = {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "sliding_window": 7,
    "global_head_dim": 64,
    "final_logit_softcapping": 3.0,
    "vocab_size_per_layer_input": VOCABULARY,
}
SHAPES = {
    "small": {
        "hidden_size_per_layer_input": 32,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
    },
    "large": {
        "hidden_size_per_layer_input": 0,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 2,
        "enable_moe_block": True,
        "num_experts": 6,
        "top_k_experts": 2,
        "moe_intermediate_size": 32,
    },
}


@pytest.fixture(scope="module", params=SHAPES)
def original(request):
    model = tiny("gemma4_text", **COMMON, **SHAPES[request.param])
    for layer in model.model.layers:
        layer.layer_scalar.uniform_(0.5, 1.5)
        layer.self_attn.q_norm.weight.mul_(0.2)  # the scores have no scale
    return model


@pytest.fixture(scope="module")
def model(original):
    return accelerate(copy.deepcopy(original), "f32")


@pytest.fixture(scope="module")
def folder(original, tmp_path_factory):
    original.save_pretrained(path := tmp_path_factory.mktemp("gemma4"))
    return path


def test_the_logits_are_transformers(original, model, folder):
    ids = tokens(2, 70)
    expected = original(ids).logits
    assert error(model(ids).logits, expected) < 2e-3
    assert torch.equal(load(folder, "f32")(ids).logits, model(ids).logits)
    assert error(load(folder, cache="int8")(ids).logits, expected) < 0.1


def test_a_checkpoint_that_also_sees_and_hears(model, folder, tmp_path):
    text = json.loads((folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gemma4", "text_config": text}))
    saved = load_file(folder / "model.safetensors")
    tensors = {name.replace("model.", "model.language_model.", 1): saved[name] for name in saved}
    for tower in ("vision_tower", "embed_vision", "audio_tower", "embed_audio"):
        tensors[f"model.{tower}.weight"] = torch.ones(2)
    save_file(tensors, tmp_path / "model.safetensors")
    options = {"input_ids": tokens(1, 9), "max_new_tokens": 4}
    assert torch.equal(load(tmp_path, "f32").generate(**options), model.generate(**options))


@pytest.mark.parametrize("beams", [1, 3])
def test_generate_is_transformers(original, model, beams):
    options = padded([tokens(12), tokens(4, seed=1)]) | {"max_new_tokens": 8, "num_beams": beams}
    assert torch.equal(model.generate(**options), original.generate(**options))


def test_the_same_bytes_whole_in_pieces_and_in_a_batch(folder):
    decoder, ids = load_decoder(folder), tokens(600).numpy()
    pool, table = decoder.new_pool(30), np.arange(30).reshape(3, 10)
    whole, done = decoder.step(pool, ids, [600], [600], table[:1], rows="all"), np.zeros(3, int)
    for added in np.array([[1, 33, 2], [1, 1, 550], [1, 1, 1], [2, 2, 1], [9, 500, 40]]):
        places = np.concatenate([np.arange(a, a + n) for a, n in zip(done, added, strict=True)])
        done += added
        got = decoder.step(pool, ids[places], added, done, table)
        assert got.tobytes() == whole[done - 1].tobytes()


def test_embeddings_serve_only_where_layers_have_none_of_their_own(model):
    ids = tokens(1, 5)
    embedded = model.get_input_embeddings()(ids)
    if model.config.hidden_size_per_layer_input:
        with pytest.raises(ValueError, match="needs the tokens' ids"):
            model(inputs_embeds=embedded)
    else:
        assert torch.equal(model(inputs_embeds=embedded).logits, model(ids).logits)
