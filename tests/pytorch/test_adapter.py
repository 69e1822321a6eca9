"""An accelerated model against the one that it was made from, and against itself."""

import copy
import gc
import math
import os
import weakref

import numpy as np
import pytest
import torch
import torch.distributed as dist
from tiny_models import LLAMA3, SETTINGS, VOCABULARY, YARN, error, padded, tiny, tokens
from transformers import DynamicCache, LlamaForCausalLM, StaticCache
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

import tilekey as tk
from tilekey.transformers import PagedCache, accelerate


def exact(kind="llama", **settings):
    return accelerate(tiny(kind, **settings), "f32", "f16")


# ---- Against Transformers ----


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in SETTINGS),
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False}),
        ("qwen3_moe", {"norm_topk_prob": True, "use_sliding_window": True, "sliding_window": 5}),
        ("gemma3_text", {"query_pre_attn_scalar": 100}),
        ("gpt_oss", {"swiglu_limit": 0.5}),
    ],
)
def test_logits_and_loss_are_transformers_own(kind, settings):
    ids, model = tokens(2, 150), tiny(kind, **settings)
    expected = model(ids, labels=ids)
    got = accelerate(model, "f32", "f16")(ids, labels=ids)
    assert error(got.logits, expected.logits) < 2e-3
    assert got.loss == pytest.approx(float(expected.loss), rel=1e-3)


@pytest.mark.parametrize(
    ("weights", "cache", "bound"),
    [
        ("q8_0", "int8", 0.04),
        ("int8", "e4m3fn", 0.1),
        ("q4_0", "e5m2", 0.4),
        ("q5_0", "auto", 0.15),
        ("f16", "bf16", 0.005),
        ("bf16", "auto", 0.02),
    ],
)
def test_each_format_of_weights_and_cache(weights, cache, bound):
    ids, model = tokens(1, 70), tiny()
    expected = model(ids).logits
    assert bound / 10 < error(accelerate(model, weights, cache)(ids).logits, expected) < bound


def test_q4_k_spends_more_bits_where_they_count_and_falls_back_where_it_does_not_fit():
    model, ids = tiny(hidden_size=768, intermediate_size=512, num_hidden_layers=3), tokens(1, 30)
    model.model.layers[1].mlp.down_proj.weight[5, 7] = -2
    expected = model(ids).logits
    w = accelerate(model, "q4_K").packed.weights
    layouts = [
        [part.weights.packing["layout"] for part in (*layer.qkv, *layer.output, *layer.down)]
        for layer in w.layers
    ]
    assert layouts == [["q4_K", "q6_K", "q5_0", down] for down in ("q4_K", "q6_K", "q4_K")]
    assert (w.embedding.packing["layout"], w.head[0].weights) == ("q6_K", w.embedding)
    assert error(model(ids).logits, expected) < 0.7
    assert torch.equal(model(ids[:, :1]).logits, model(ids).logits[:, :1])


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "default", "rope_theta": 1e5},
        {"rope_type": "linear", "rope_theta": 1e4, "factor": 3.0},
        LLAMA3,
        YARN,
        YARN | {"truncate": False, "beta_fast": 8.0, "mscale": 0.7, "mscale_all_dim": 0.4},
        YARN | {"attention_factor": 1.5},
    ],
)
def test_rope_has_transformers_frequencies_and_exact_sines(rope):
    model = exact(rope_parameters=rope)
    theirs, ours = LlamaRotaryEmbedding(model.config), model.packed.architecture.layers[0].rotation
    np.testing.assert_allclose(ours.turns * math.tau, theirs.inv_freq, rtol=2e-6)
    assert ours.magnitude == pytest.approx(theirs.attention_scaling)
    positions, table = np.r_[0:500, 1 << 20], np.empty((2, 501, 16), np.float32)
    ours.fill(table, positions.tolist())
    angles = math.tau * positions[:, None] * ours.turns
    np.testing.assert_allclose(
        table / ours.magnitude, [np.cos(angles), np.sin(angles)], atol=1.3e-7
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_cache": False},
        {"do_sample": True, "top_k": 5},
        {"num_beams": 3, "num_return_sequences": 2},
        {"prefill_chunk_size": 20},
    ],
)
def test_generate_gives_transformers_tokens(options):
    inputs, made = padded([tokens(60), tokens(5, seed=1)]), []
    for model in (tiny("qwen2"), exact("qwen2")):
        torch.manual_seed(1)
        made.append(model.generate(**inputs, max_new_tokens=8, **options))
    assert torch.equal(*made)


def test_position_ids_and_embeddings_are_taken():
    ids, positions = tokens(1, 20), 3 * torch.arange(20)[None]
    expected = tiny()(ids, torch.ones_like(ids), positions).logits
    model = exact()
    got = model(inputs_embeds=model.get_input_embeddings()(ids), position_ids=positions).logits
    assert error(got, expected) < 2e-3 < error(model(ids).logits, expected)


@pytest.mark.parametrize(
    ("kind", "grown", "shrunk", "factor", "cache"),
    [
        ("llama", "k_proj", "q_proj", 128, "f16"),
        ("llama", "v_proj", "o_proj", 128, "f16"),
        ("qwen2", "k_proj", "q_proj", 2**15, "bf16"),
        ("qwen2", "v_proj", "o_proj", 2**15, "bf16"),
        ("qwen2", "k_proj", "q_proj", 2**-24, "bf16"),
        ("qwen2", "v_proj", "o_proj", 2**-24, "bf16"),
        ("qwen3", "k_norm", "q_norm", 2**15, "bf16"),
        ("qwen3", "k_norm", "q_norm", 32, "f16"),
    ],
)
def test_auto_is_right_whatever_the_sizes_of_the_channels(kind, grown, shrunk, factor, cache):
    """Four channels of each head are scaled, and their readers undo it."""
    model, ids = tiny(kind), tokens(1, 100)
    expected = model(ids).logits
    for layer in model.model.layers:
        for name, by in ((grown, factor), (shrunk, 1 / factor)):
            for p in getattr(layer.self_attn, name).parameters():
                rows = p.T if name == "o_proj" else p
                rows[torch.arange(len(rows)) % 8 == 0] *= by
    assert accelerate(model, "f32").packed.cache == cache
    assert error(model(ids).logits, expected) < (1e-3 if cache == "f16" else 1e-2)


def test_the_float_weights_are_released_and_the_class_is_kept():
    model = tiny()
    parameters = [weakref.ref(p) for p in model.parameters()]
    floats = model.get_memory_footprint()
    assert accelerate(model) is model
    gc.collect()
    assert not any(p() is not None for p in parameters)
    assert isinstance(model, LlamaForCausalLM)
    assert floats / 4 < model.get_memory_footprint() < floats / 3


# ---- The same bytes ----


@pytest.mark.parametrize("kind", SETTINGS)
def test_logits_have_the_same_bytes_however_they_are_reached(kind):
    model, ids = accelerate(tiny(kind), "q4_0"), tokens(600)
    whole = model(ids[None]).logits[0]

    for side in ("left", "right"):
        batch = padded([ids[:70], ids, ids[:1]], side)
        logits = model(**batch).logits
        real = batch["attention_mask"] > 0
        assert torch.equal(logits[real], torch.cat([whole[:70], whole, whole[:1]]))
        assert not logits[~real].any()

    cache = PagedCache()
    pieces = ids.split([1, 1, 1, 61, 1, 1, 188, 1, 1, 1, 3, 3, 337])
    assert torch.equal(torch.cat([model(p[None], cache=cache).logits[0] for p in pieces]), whole)
    assert torch.equal(model(ids[None], logits_to_keep=1).logits[0], whole[-1:])
    chosen = torch.tensor([599, 3, 3])
    assert torch.equal(model(ids[None], logits_to_keep=chosen).logits[0], whole[chosen])

    for isa in tk.isas():
        for threads in (1, 3):
            with tk.options(isa=isa, threads=threads):
                assert torch.equal(model(ids[None, :130]).logits[0], whole[:130])


def test_assisted_decoding_gives_exactly_the_plain_tokens():
    model, ids = accelerate(tiny()), tokens(1, 50)
    plain = model.generate(ids, max_new_tokens=40)
    for help_ in (
        {"assistant_model": accelerate(tiny(), "q4_0")},
        {"assistant_model": tiny()},
        {"prompt_lookup_num_tokens": 4},
    ):
        assert torch.equal(model.generate(ids, max_new_tokens=40, **help_), plain)


@pytest.mark.parametrize("make", [PagedCache, DynamicCache])
def test_a_cache_is_carried_across_turns_and_can_be_copied(make):
    model, cache = accelerate(tiny()), make()
    first = model.generate(tokens(1, 60), cache=cache, max_new_tokens=10)
    spare = copy.deepcopy(cache)
    for used, seed in ((cache, 1), (spare, 2)):
        turn = torch.cat([first, tokens(1, 9, seed=seed)], 1)
        assert used.get_seq_length() == 69
        got = model.generate(turn, cache=used, max_new_tokens=10)
        assert torch.equal(got, model.generate(turn, max_new_tokens=10))


def test_sequences_that_fork_are_cut_and_grow_keep_their_own_history():
    model, cache, rng = accelerate(tiny()), PagedCache(), np.random.default_rng(0)
    history = tokens(2, 100)
    model(history, cache=cache)
    for seed in range(30):
        rows = torch.from_numpy(rng.integers(len(history), size=rng.integers(1, 5)))
        cut, new = int(rng.integers(30)), tokens(len(rows), int(rng.choice([1, 2, 70])), seed=seed)
        cache.reorder_cache(rows)
        cache.crop(-cut)
        history = torch.cat([history[rows, : max(0, history.shape[1] - cut)], new], 1)
        expected = model(history, logits_to_keep=new.shape[1]).logits
        assert torch.equal(model(new, cache=cache).logits, expected)


def test_the_cache_stores_no_padding_and_beams_share_their_pages():
    model = accelerate(tiny(), cache="int8")
    page = 64 * 2 * 2 * 3 * (32 + 4)
    cache = model(**padded([tokens(640), tokens(1)])).cache
    assert cache.nbytes == 11 * page
    cache.batch_repeat_interleave(4)
    assert cache.nbytes == 11 * page


def sharded_logits(group):
    def logits(kind, **settings):
        model = accelerate(tiny(kind, **settings), "q4_0", process_group=group)
        inputs = padded([tokens(70), tokens(9, seed=1)])
        steps = model.generate(
            **inputs, max_new_tokens=2, output_logits=True, return_dict_in_generate=True
        )
        return torch.stack(steps.logits)

    return [*map(logits, SETTINGS), logits("llama", num_key_value_heads=1, intermediate_size=32)]


def one_rank(rank, directory):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{directory}/meeting", rank=rank, world_size=2)
    torch.save(sharded_logits(dist.group.WORLD), directory / f"{rank}.pt")
    model = accelerate(tiny("mistral"), process_group=dist.group.WORLD)
    assert model.get_memory_footprint() < 0.65 * accelerate(tiny("mistral")).get_memory_footprint()
    ids, world = tokens(1, 3), {"process_group": dist.group.WORLD}
    caches = [model(tokens(1, 3, seed=seed)).cache for seed in range(2)]
    for words, call in {
        "tokens.*one seed": lambda: model(tokens(1, 3, seed=rank)),
        "positions": lambda: model(ids, position_ids=torch.arange(3)[None] + rank),
        "outputs wanted": lambda: model(ids, logits_to_keep=rank),
        "caches hold": lambda: model(ids, cache=caches[rank]),
        "rank 1 has refused|input_ids has 96": lambda: model(ids * 0 + 95 + rank),
        "checkpoints": lambda: accelerate(tiny(seed=rank), **world),
        "configurations": lambda: accelerate(tiny(rms_norm_eps=0.1 + rank), **world),
        "weights": lambda: accelerate(tiny(), ["q8_0", "q4_0"][rank], **world),
        "cache": lambda: accelerate(tiny(), cache=["f16", "int8"][rank], **world),
    }.items():
        with pytest.raises((ValueError, IndexError), match=words):
            call()
    assert torch.equal(model(ids).logits, accelerate(tiny("mistral"))(ids).logits)
    dist.destroy_process_group()


def test_two_ranks_have_the_bytes_of_one(tmp_path):
    torch.multiprocessing.spawn(one_rank, (tmp_path,), nprocs=2)
    alone = sharded_logits(None)
    for rank in range(2):
        for got, expected in zip(torch.load(tmp_path / f"{rank}.pt"), alone, strict=True):
            assert torch.equal(got, expected)


# ---- Refusals ----


@pytest.mark.parametrize(
    ("kind", "settings", "choices", "words"),
    [
        ("mixtral", {}, {}, "model_type is 'mixtral'"),
        ("llama", {"rope_parameters": YARN | {"rope_type": "dynamic"}}, {}, "'dynamic'.*depend"),
        ("llama", {"hidden_act": "relu"}, {}, "hidden_act is 'relu'"),
        ("gemma3_text", {"final_logit_softcapping": 30.0}, {}, "final_logit_softcapping"),
        ("llama", {"intermediate_size": 40}, {}, "layers.0.mlp.down_proj.*32"),
        ("llama", {}, {"weights": "q1"}, "weights is 'q1'"),
        ("llama", {}, {"cache": "int4"}, "cache is 'int4'"),
    ],
)
def test_a_model_that_is_refused_is_left_as_it_was(kind, settings, choices, words):
    model = tiny(kind, **settings)
    before = model(tokens(1, 4)).logits
    with pytest.raises(ValueError, match=words):
        accelerate(model, **choices)
    assert torch.equal(model(tokens(1, 4)).logits, before)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"output_attentions": True}, "output_attentions"),
        ({"output_hidden_states": True}, "output_hidden_states"),
        ({"attention_mask": torch.ones(1, 1, 2, 5)}, "must mark padding"),
        ({"attention_mask": torch.tensor([[1, 1, 1, 2, 2]])}, "must mark padding"),
        ({"attention_mask": torch.tensor([[0, 1, 1, 1, 1]])}, "same padding"),
        ({"position_ids": torch.tensor([[3, 0]])}, "do not pack"),
        ({"position_ids": torch.tensor([[3]])}, "position_ids has shape"),
        ({"input_ids": torch.tensor([[1, VOCABULARY]])}, "input_ids has 96"),
        ({"input_ids": torch.tensor([1])}, r"\[sequences, tokens\]"),
        ({"input_ids": tokens(2, 1)}, "cache has 1 sequences"),
        ({"input_ids": None}, "exactly one"),
    ],
)
def test_an_input_that_is_refused_leaves_the_cache_as_it_was(arguments, words):
    model, ids = exact(), tokens(1, 5)
    cache = model(ids[:, :3]).cache
    with pytest.raises((ValueError, IndexError), match=words):
        model(**{"input_ids": ids[:, 3:], "cache": cache} | arguments)
    assert torch.equal(model(ids[:, 3:], cache=cache).logits, model(ids).logits[:, 3:])


def test_what_belongs_to_another_model_is_refused(tmp_path):
    model, ids = exact(), tokens(1, 3)
    for cache in (tiny()(ids).cache, StaticCache(model.config, 8)):
        with pytest.raises(TypeError, match="must be a PagedCache"):
            model(ids, cache=cache)
    with pytest.raises(ValueError, match="another model"):
        model(ids, cache=exact()(ids).cache)
    with pytest.raises(ValueError, match="already"):
        accelerate(model)
    with pytest.raises(TypeError, match="must be a LlamaForCausalLM"):
        accelerate(tiny().model)
    with pytest.raises(NotImplementedError, match="no float weights"):
        model.save_pretrained(tmp_path)
