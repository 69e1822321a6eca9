"""A folder, as people really leave it, gives what Transformers gives or is refused by name."""

import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import SETTINGS, SIZES, YARN, error, tiny, tokens
from transformers import AutoModelForCausalLM, Gemma3Config

from tilekey.transformers import accelerate, load

IDS = tokens(1, 40)


def edit(path, **changes):
    values = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in values.items() if value is not ...}))


def saved(folder, kind="llama", seed=0, tensors=lambda t: t, settings=None, **config):
    tiny(kind, seed, **settings or {}).save_pretrained(folder)
    save_file(tensors(load_file(folder / "model.safetensors")), folder / "model.safetensors")
    edit(folder / "config.json", **config)
    return folder


def agrees(folder, **keywords):
    theirs = AutoModelForCausalLM.from_pretrained(folder, **keywords)(IDS).logits.detach()
    model = load(folder, "f32", **keywords)
    assert error(model(IDS).logits, theirs) < 1e-3
    return model


def test_the_files_are_those_that_transformers_chooses(tmp_path):
    saved(tmp_path / "checkpoint-500", seed=1)
    tiny(seed=3).save_pretrained(tmp_path / "shards", max_shard_size="200kB")
    saved(tmp_path)
    tiny(seed=2).save_pretrained(tmp_path, variant="tuned", max_shard_size="200kB")
    shutil.copy(tmp_path / "shards/model.safetensors.index.json", tmp_path)  # left by an old save
    choices = ({}, {"subfolder": "checkpoint-500"}, {"variant": "tuned"})
    models = [agrees(tmp_path, **keywords) for keywords in choices]
    shutil.copy(saved(tmp_path / "other", seed=4) / "model.safetensors", tmp_path / "b.safetensors")
    edit(tmp_path / "config.json", transformers_weights="b.safetensors")
    assert len({float(model(IDS).logits.sum()) for model in [*models, agrees(tmp_path)]}) == 4
    edit(tmp_path / "config.json", transformers_weights="../b.safetensors")
    with pytest.raises(ValueError, match="outside"):
        load(tmp_path)


EMBEDDING = "model.embed_tokens.weight"


@pytest.mark.parametrize(
    ("change", "shared"),
    [
        (lambda t: {"lm_head.weight" if n == EMBEDDING else n: v for n, v in t.items()}, True),
        (lambda t: t | {"lm_head.weight": t[EMBEDDING].clone()}, True),
        (lambda t: t | {"lm_head.weight": t[EMBEDDING].flip(0)}, False),
        (lambda t: {name.removeprefix("model."): v for name, v in t.items()}, True),
        (lambda t: {name: v.double() for name, v in t.items()}, True),
    ],
)
def test_a_tied_model_loads_however_it_was_saved(change, shared, tmp_path):
    weights = agrees(saved(tmp_path, tensors=change)).packed.weights
    assert (weights.head[0].weights is weights.embedding) == shared


def test_tensors_that_are_not_aligned_and_json_with_a_byte_order_mark_load(tmp_path):
    expected = load(saved(tmp_path))(IDS).logits
    data = (tmp_path / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    (tmp_path / "model.safetensors").write_bytes(
        (end - 7).to_bytes(8, "little") + data[8:end] + b" " + data[end:]
    )
    (tmp_path / "config.json").write_text((tmp_path / "config.json").read_text(), "utf-8-sig")
    assert torch.equal(load(tmp_path)(IDS).logits, expected)


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("qwen3", {"rope_parameters": YARN, "original_max_position_embeddings": 16}),
        ("llama", {"rope_parameters": ..., "rope_scaling": {"type": "linear", "factor": 4}}),
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}),
        ("qwen3_moe", {"output_router_logits": True, "output_hidden_states": True}),
    ],
)
def test_a_setting_counts_wherever_transformers_finds_it(kind, config, tmp_path):
    (saved(tmp_path, kind, **config) / "generation_config.json").unlink()
    made = agrees(tmp_path).generate(IDS, max_new_tokens=2, return_dict_in_generate=False)
    assert made.shape == (1, 42)


def test_an_old_configuration_says_how_to_sample_and_may_pad_outside_the_vocabulary(tmp_path):
    saved(tmp_path, do_sample=True, temperature=0.6, top_k=7, eos_token_id=[3, 4], pad_token_id=96)
    (tmp_path / "generation_config.json").unlink()
    model = load(tmp_path)
    g = model.generation_config
    assert (g.do_sample, g.temperature, g.top_k, model.packed.end_tokens) == (True, 0.6, 7, {3, 4})
    assert model.generate(IDS, max_new_tokens=1).shape == (1, 41)


def without(words):
    return lambda tensors: {name: t for name, t in tensors.items() if words not in name}


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        (
            "qwen2",
            {"tensors": without("0.self_attn.q_proj.bias")},
            "no tensor model.layers.0.self_attn.q_proj.bias",
        ),
        (
            "llama",
            {"settings": {"attention_bias": True}, "attention_bias": False},
            "k_proj.bias, which",
        ),
        ("qwen3_moe", {"mlp_only_layers": []}, "no tensor model.layers.0.mlp.gate.weight"),
        ("qwen3_moe", {"mlp_only_layers": [0, 1]}, "no tensor model.layers.1.mlp.gate_proj.weight"),
        ("qwen3_moe", {"tensors": without("experts.3.up")}, "no model.layers.1.mlp.experts.3.up"),
        ("llama", {"tie_word_embeddings": False}, "no tensor lm_head.weight"),
        (
            "llama",
            {"tensors": lambda t: t | {"score.weight": torch.ones(1)}},
            "score.weight, which",
        ),
        (
            "llama",
            {"tensors": lambda t: t | {EMBEDDING: t[EMBEDDING].char()}},
            "embed_tokens.weight is I8",
        ),
        ("llama", {"head_dim": 2**24}, "config.json: head_dim is 16777216"),
        (
            "qwen2",
            {"num_hidden_layers": 10**8, "layer_types": ...},
            "config.json: num_hidden_layers",
        ),
        ("llama", {"num_attention_heads": 0}, "config.json: num_attention_heads is 0"),
        ("llama", {"num_attention_heads": "6"}, "config.json: num_attention_heads is '6'"),
        (
            "llama",
            {"rope_parameters": {"rope_theta": 0}},
            "config.json: rope_parameters.rope_theta is 0",
        ),
        ("llama", {"rms_norm_eps": float("nan")}, "config.json: rms_norm_eps is nan"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "quant_method is 'awq'"),
        ("llama", {"per_layer_config": {"1": {"rms_norm_eps": 1.0}}}, "per_layer_config"),
        ("llama", {"model_type": "new"}, "config.json: model_type is 'new'"),
    ],
)
def test_what_does_not_fit_is_named_as_the_folder_names_it(kind, changes, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        load(saved(tmp_path, kind, **changes))


def test_missing_and_broken_files_are_named(tmp_path):
    (saved(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match=r"pytorch_model\.bin.*accelerate"):
        load(tmp_path)
    (tmp_path / "model.safetensors.index.json").write_text("{}")
    with pytest.raises(ValueError, match=r"index\.json has no weight_map"):
        load(tmp_path)
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(ValueError, match=r"config\.json is not valid JSON"):
        load(tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        load(tmp_path / "absent")


def test_gemma_3_with_a_vision_tower_runs_as_its_text_model(tmp_path):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 28, "patch_size": 14}
    text = SIZES | SETTINGS["gemma3_text"]
    model = AutoModelForCausalLM.from_config(
        Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    )
    model.model.language_model.load_state_dict(tiny("gemma3_text").model.state_dict())
    model.save_pretrained(tmp_path)
    loaded = agrees(tmp_path)
    expected = model.generate(IDS, max_new_tokens=5)
    for ours in (loaded, accelerate(model, "f32")):
        made = ours.generate(IDS, token_type_ids=torch.zeros_like(IDS), max_new_tokens=5)
        assert torch.equal(made, expected)
        with pytest.raises(ValueError, match="pixel_values"):
            ours.generate(IDS, pixel_values=torch.ones(1, 3, 28, 28), max_new_tokens=1)
        with pytest.raises(ValueError, match="marks an image"):
            ours(IDS, token_type_ids=torch.ones_like(IDS))


# ---- LoRA ----


def tuned(base, folder, **settings):
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": "all-linear"} | settings)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(0, 0.1)
    model.save_pretrained(folder)
    return model.eval()(IDS).logits.detach()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("qwen2", {}),
        (
            "llama",
            {
                "use_rslora": True,
                "rank_pattern": {"v_proj": 2},
                "alpha_pattern": {r"layers\.1\..*": 20},
            },
        ),
        ("llama", {"target_modules": ["q_proj", "lm_head"]}),
        ("gemma3_text", {"target_modules": ["embed_tokens"]}),
        ("llama", {"modules_to_save": ["lm_head", "input_layernorm"]}),
    ],
)
@pytest.mark.parametrize("place", [".", "adapter"])
def test_a_lora_adapter_is_merged(kind, settings, place, tmp_path):
    before = load(saved(tmp_path, kind), "f32")(IDS).logits
    expected = tuned(tmp_path, tmp_path / place, **settings)
    assert error(load(tmp_path / place, "f32")(IDS).logits, expected) < 2e-3
    assert error(before, expected) > 0.05


@pytest.mark.parametrize(
    "change",
    [
        {"use_dora": True},
        {"peft_type": "IA3"},
        {"init_lora_weights": "pissa"},
        {"bias": "all"},
        {"alora_invocation_tokens": [1]},
        {"a_setting_of_the_future": 1},
        {"r": 5},
    ],
)
def test_an_adapter_of_another_kind_is_refused(change, tmp_path):
    tuned(saved(tmp_path), tmp_path)
    edit(tmp_path / "adapter_config.json", **change)
    with pytest.raises(ValueError, match=rf"adapter_.*\b{next(iter(change))}\b"):
        load(tmp_path)
