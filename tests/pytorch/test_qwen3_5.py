"""Qwen3.5 against Transformers, and what its recurrent states can and cannot do."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import error, padded, tiny, tokens

from tilekey.models import load_decoder
from tilekey.transformers import accelerate, load

DENSE = {
    "num_hidden_layers": 5,
    "full_attention_interval": 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "mrope_section": [2, 1, 1]},
}
EXPERTS = {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 64,
}
KINDS = {"qwen3_5_text": DENSE, "qwen3_5_moe_text": DENSE | EXPERTS}


@pytest.fixture(scope="module", params=KINDS)
def original(request):
    return tiny(request.param, **KINDS[request.param])


@pytest.fixture(scope="module")
def model(original):
    return accelerate(copy.deepcopy(original), "f32")


@pytest.fixture(scope="module")
def folder(original, tmp_path_factory):
    original.save_pretrained(path := tmp_path_factory.mktemp("qwen3_5"))
    return path


def test_the_logits_are_transformers(original, model, folder):
    ids = tokens(2, 70)
    expected = original(ids).logits
    assert error(model(ids).logits, expected) < 1e-3
    assert torch.equal(load(folder, "f32")(ids).logits, model(ids).logits)
    assert error(load(folder)(ids).logits, expected) < 0.2  # q8_0's weights alone cost 0.1


def test_a_checkpoint_with_a_vision_tower_and_a_draft_model(model, folder, tmp_path):
    text = json.loads((folder / "config.json").read_text())
    whole = {"model_type": text["model_type"].removesuffix("_text"), "text_config": text}
    (tmp_path / "config.json").write_text(json.dumps(whole))
    saved = load_file(folder / "model.safetensors")
    inner = {
        name.removeprefix("model.").removeprefix("language_model."): saved[name] for name in saved
    }
    tensors = {("" if "lm_head" in n else "model.language_model.") + n: inner[n] for n in inner}
    tensors |= {"model.visual.pos_embed.weight": torch.ones(2), "mtp.fc.weight": torch.ones(2)}
    save_file(tensors, tmp_path / "model.safetensors")
    options = {"input_ids": tokens(1, 9), "max_new_tokens": 4}
    assert torch.equal(load(tmp_path, "f32").generate(**options), model.generate(**options))


@pytest.mark.parametrize("beams", [1, 3])
def test_generate_is_transformers(original, model, beams):
    options = padded([tokens(9), tokens(4, seed=1)]) | {"max_new_tokens": 8, "num_beams": beams}
    assert torch.equal(model.generate(**options), original.generate(**options))


def test_the_same_bytes_whole_in_pieces_and_in_a_batch(folder):
    decoder, ids = load_decoder(folder), tokens(600).numpy()
    table = np.arange(30).reshape(3, 10)
    pool, done = decoder.new_pool(30, slots=4), np.zeros(3, np.int64)
    whole = decoder.step(pool, ids, [600], [600], table[:1], rows="all", state_slots=[3])
    for added in np.array([[1, 33, 0], [1, 1, 550], [1, 1, 1], [1, 1, 1], [0, 500, 48]]):
        places = np.concatenate([np.arange(a, a + n) for a, n in zip(done, added, strict=True)])
        done += added
        got = decoder.step(pool, ids[places], added, done, table, rows="all", state_slots=[3, 0, 1])
        assert got.tobytes() == whole[places].tobytes()


def test_a_state_cannot_go_back_or_skip(folder):
    decoder = load_decoder(folder)
    pool = decoder.new_pool(2, slots=2)
    decoder.step(pool, [1, 2, 3], [3], [3], [[0]], state_slots=[1])
    for length, slots, words in [
        (3, [1], "has taken 3"),
        (4, [0], "has taken 0"),
        (4, None, "needs"),
    ]:
        with pytest.raises(ValueError, match=words):
            decoder.step(pool, [4], [1], [length], [[0]], state_slots=slots)
    with pytest.raises(ValueError, match="two sequences one slot"):
        decoder.step(pool, [4, 4], [1, 1], [1, 1], [[0], [1]], state_slots=[0, 0])
    with pytest.raises(IndexError, match="2 slots"):
        decoder.step(pool, [4], [1], [1], [[1]], state_slots=[2])


def test_a_cache_is_copied_and_forked_but_not_cropped(model):
    ids = tokens(1, 12)
    expected, cache = model(ids).logits[:, 8:], model(ids[:, :8]).cache
    with pytest.raises(ValueError, match="crop is not supported with recurrent layers"):
        cache.crop(-1)
    twin = pickle.loads(pickle.dumps(cache))
    twin.batch_repeat_interleave(3)
    assert torch.equal(model(ids[:, 8:], cache=cache).logits, expected)
    assert torch.equal(model(ids[:, 8:].repeat(3, 1), cache=twin).logits, expected.repeat(3, 1, 1))


def test_what_needs_to_go_back_is_refused(model):
    with pytest.raises(ValueError, match=r"stateful|recurrent"):
        model.generate(tokens(1, 4).repeat(1, 3), prompt_lookup_num_tokens=3, max_new_tokens=9)
    with pytest.raises(ValueError, match="recurrent layers"):
        model.init_continuous_batching()
