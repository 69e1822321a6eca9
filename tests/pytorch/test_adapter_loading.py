"""Checkpoints in safetensors and GGUF."""

import json
import shutil
from pathlib import Path

import gguf
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import SETTINGS, error, tiny, tokens
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from model import gguf_files
from tilekey.transformers import accelerate, load

IDS = tokens(1, 100)

# What a GGUF file cannot say, or llama.cpp knows from the architecture.
IN_GGUF = {
    "llama": {},
    "mistral": {"sliding_window": None},
    "qwen2": {"use_sliding_window": False, "num_attention_heads": 3, "num_key_value_heads": 1},
    "qwen3": {},
    "qwen3_moe": {"norm_topk_prob": True, "mlp_only_layers": []},
    "gemma3_text": {},
    "gpt_oss": {},
}


def logits(model):
    return model(IDS).logits


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_folder_gives_the_bytes_of_the_model_that_was_saved(kind, dtype, tmp_path):
    model = tiny(kind).to(dtype)
    model.generation_config.max_new_tokens = 3
    model.save_pretrained(tmp_path, max_shard_size="100kB" if dtype == torch.float32 else "1GB")
    loaded = load(tmp_path)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert torch.equal(logits(loaded), logits(accelerate(model)))
    assert loaded.generate(IDS).shape == (1, 103)


def test_mxfp4_safetensors_mean_what_transformers_takes_them_to(tmp_path):
    model = tiny("gpt_oss")
    model.save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    for name, parameter in model.named_parameters():
        if name.endswith(("gate_up_proj", "down_proj")):
            experts, inputs, outputs = parameter.shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            scales = torch.randint(120, 124, blocks.shape[:-1], dtype=torch.uint8)
            parameter.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
            del tensors[name]
            tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    save_file(tensors, tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    loaded = load(tmp_path, "f32", "f16")
    assert loaded.packed.weights.layers[0].down[0].weights.packing["layout"] == "mxfp4"
    assert error(logits(loaded), logits(model)) < 0.02


@pytest.mark.parametrize("kind", IN_GGUF)
def test_a_gguf_file_gives_the_logits_of_the_model_that_was_written(kind, tmp_path):
    model = tiny(kind, **IN_GGUF[kind])
    loaded = load(gguf_files.write(model, tmp_path / "model.gguf"), cache="f16")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert error(logits(loaded), logits(model)) < 2e-3


def test_each_tensor_of_a_gguf_file_keeps_its_format(tmp_path):
    kinds = {"attn_q": "Q5_0", "attn_k": "Q5_0", "attn_v": "Q8_0", "ffn_gate": "Q4_1"}
    kinds |= {"ffn_up": "BF16", "ffn_down": "F16", "attn_output": "Q5_1", "token_embd": "Q8_0"}
    gguf_files.write(tiny(), tmp_path / "a.gguf", lambda name: kinds[name.split(".")[-2]])
    loaded = load(tmp_path, gguf_file="a.gguf")
    layer = loaded.packed.weights.layers[0]
    parts = [*layer.qkv, *layer.gate_and_up, *layer.down]
    assert [p.weights.packing["layout"] for p in parts] == ["q5_0", "q8_0", "q4_1", "bf16", "f16"]
    assert loaded.packed.weights.head[0].weights is loaded.packed.weights.embedding
    assert error(logits(loaded), logits(tiny())) < 0.2
    with pytest.warns(UserWarning, match="stays Q5_0"):
        load(tmp_path / "a.gguf", "q4_0")


@pytest.mark.parametrize("kept", [0, 3, 20, 300, 1500, -100_000, -40])
def test_a_truncated_gguf_file_is_called_that(kept, tmp_path):
    path = gguf_files.write(tiny(), tmp_path / "model.gguf")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="truncated" if abs(kept) > 3 else "not a GGUF file"):
        load(path)


def test_what_a_gguf_file_has_wrong_is_named(tmp_path):
    model = tiny(intermediate_size=256)
    path = gguf_files.write(model, tmp_path / "a.gguf", lambda n: "TQ1_0" if "down" in n else "F32")
    with pytest.raises(ValueError, match=r"blk\.0\.ffn_down\.weight is TQ1_0"):
        load(path)
    whole = gguf_files.write(model, path).read_bytes()
    for right, wrong, words in [
        (b"llama", b"mamba", "architecture is 'mamba'"),
        (b"block_count", b"block_total", "has no llama.block_count"),
        (b"blk.1.attn_v", b"blk.1.attn_w", r"no tensor blk\.1\.attn_v"),
    ]:
        path.write_bytes(whole.replace(right, wrong))
        with pytest.raises(ValueError, match=words):
            load(path)
    assert gguf.GGUFReader(path).tensors  # so each refusal was ours
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.gguf")


def test_what_a_folder_has_wrong_is_named(tmp_path):
    tiny().save_pretrained(tmp_path)
    weights = tmp_path / "model.safetensors"
    tiny(intermediate_size=32).save_pretrained(tmp_path / "other")
    shutil.copy(tmp_path / "other" / weights.name, weights)
    with pytest.raises(ValueError, match=r"gate_proj\.weight has shape \[32, 96\].*\[160, 96\]"):
        load(tmp_path)
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"model\.safetensors is truncated"):
        load(tmp_path)
