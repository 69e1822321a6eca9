"""Qwen3.5 and Gemma 4 against Transformers, and what a recurrent state can and cannot do."""

import copy
import pickle

import numpy as np
import pytest
import torch
from tiny_models import VARIANTS, error, padded, tiny, tokens, wrap

from tilekey.models import load_decoder
from tilekey.transformers import accelerate, load

qwen3_5, gemma4 = (
    pytest.mark.parametrize("original", [n for n in VARIANTS if family in n], indirect=True)
    for family in ("qwen3_5", "gemma4")
)


@pytest.fixture(scope="module", params=VARIANTS)
def original(request):
    return tiny(**VARIANTS[request.param])


@pytest.fixture(scope="module")
def model(original):
    return accelerate(copy.deepcopy(original), "f32")


@pytest.fixture(scope="module")
def folder(original, tmp_path_factory):
    original.save_pretrained(path := tmp_path_factory.mktemp("model"))
    return path


def test_the_logits_are_transformers(original, model, folder):
    ids = tokens(2, 70)
    expected = original(ids).logits
    recurrent = model.packed.architecture.recurrent  # then q8_0's weights alone cost 0.1
    assert error(model(ids).logits, expected) < (1e-3 if recurrent else 2e-3)
    assert torch.equal(load(folder, "f32")(ids).logits, model(ids).logits)
    assert error(load(folder, cache="int8")(ids).logits, expected) < (0.2 if recurrent else 0.1)


def test_a_checkpoint_with_other_towers(model, folder, tmp_path):
    options = {"input_ids": tokens(1, 9), "max_new_tokens": 4}
    assert torch.equal(
        load(wrap(folder, tmp_path), "f32").generate(**options), model.generate(**options)
    )


@pytest.mark.parametrize("beams", [1, 3])
def test_generate_is_transformers(original, model, beams):
    options = padded([tokens(12), tokens(4, seed=1)]) | {"max_new_tokens": 8, "num_beams": beams}
    assert torch.equal(model.generate(**options), original.generate(**options))


@pytest.mark.parametrize("by_kind", [False, True])
def test_the_same_bytes_whole_in_pieces_and_in_a_batch(folder, by_kind, rng):
    decoder, ids = load_decoder(folder), tokens(600).numpy()
    pool = decoder.new_pool(10, slots=1)
    whole = decoder.step(pool, ids, [600], [600], [range(10)], rows="all", state_slots=[0])

    layout, done = decoder.layout(16, by_kind), np.zeros(3, np.int64)
    pool, pages = (
        decoder.new_pool(500, layout=layout, slots=0 if by_kind else 4),
        rng.permutation(500),
    )
    tables = pages[: len(layout.windows) * 3 * 38].reshape(-1, 3, 38)
    slots = pages[::-1][: layout.state_parts * 3].reshape(-1, 3) if by_kind else [3, 0, 1]
    for added in np.array([[1, 33, 0], [1, 1, 550], [1, 1, 1], [2, 2, 1], [0, 500, 40], [9, 9, 8]]):
        places = np.concatenate([np.arange(a, a + n) for a, n in zip(done, added, strict=True)])
        done += added
        rows = np.flatnonzero(rng.random(len(places)) < 0.7)
        got = decoder.step(pool, ids[places], added, done, tables, rows=rows, state_slots=slots)
        assert got.tobytes() == whole[places[rows]].tobytes()


@qwen3_5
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


@qwen3_5
def test_a_cache_is_copied_and_forked_but_not_cropped(model):
    ids = tokens(1, 12)
    expected, cache = model(ids).logits[:, 8:], model(ids[:, :8]).cache
    with pytest.raises(ValueError, match="crop is not supported with recurrent layers"):
        cache.crop(-1)
    twin = pickle.loads(pickle.dumps(cache))
    twin.batch_repeat_interleave(3)
    assert torch.equal(model(ids[:, 8:], cache=cache).logits, expected)
    assert torch.equal(model(ids[:, 8:].repeat(3, 1), cache=twin).logits, expected.repeat(3, 1, 1))


@qwen3_5
def test_what_needs_to_go_back_is_refused(model):
    with pytest.raises(ValueError, match=r"stateful|recurrent"):
        model.generate(tokens(1, 4).repeat(1, 3), prompt_lookup_num_tokens=3, max_new_tokens=9)
    with pytest.raises(ValueError, match="recurrent layers"):
        model.init_continuous_batching()


@gemma4
def test_embeddings_serve_only_where_layers_have_none_of_their_own(model):
    ids = tokens(1, 5)
    embedded = model.get_input_embeddings()(ids)
    if model.config.hidden_size_per_layer_input:
        with pytest.raises(ValueError, match="needs the tokens' ids"):
            model(inputs_embeds=embedded)
    else:
        assert torch.equal(model(inputs_embeds=embedded).logits, model(ids).logits)
