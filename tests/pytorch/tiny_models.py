"""Each architecture, small and random, with every weight large enough to matter."""

import copy
import json

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 96
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "head_dim": 32,
    "max_position_embeddings": 1024,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
SCALED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = SCALED | {"rope_type": "yarn"}
SETTINGS = {
    "llama": {"rope_parameters": LLAMA3, "tie_word_embeddings": True},
    "mistral": {"sliding_window": 11},
    "qwen2": {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    "qwen3": {"rope_parameters": YARN},
    "qwen3_moe": {
        "num_experts": 12,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 32,
        "mlp_only_layers": [0],
    },
    "gemma3_text": {
        "num_hidden_layers": 6,
        "sliding_window": 7,
        "query_pre_attn_scalar": 32,
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        },
    },
    "gpt_oss": {
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        "sliding_window": 10,
        "rope_parameters": YARN | {"truncate": False},
    },
}

QWEN3_5 = {
    "num_hidden_layers": 5,
    "full_attention_interval": 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "mrope_section": [2, 1, 1]},
}
GEMMA4 = {
    "kind": "gemma4_text",
    "sliding_window": 7,
    "global_head_dim": 64,
    "final_logit_softcapping": 3.0,
    "vocab_size_per_layer_input": VOCABULARY,
}
VARIANTS = {
    "qwen3_5": QWEN3_5 | {"kind": "qwen3_5_text"},
    "qwen3_5_moe": {
        **QWEN3_5,
        "kind": "qwen3_5_moe_text",
        "num_experts": 6,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 64,
    },
    "gemma4_small": {
        **GEMMA4,
        "num_hidden_layers": 6,
        "layer_types": ["sliding_attention", "sliding_attention", "full_attention"] * 2,
        "hidden_size_per_layer_input": 32,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
    },
    "gemma4_large": {
        **GEMMA4,
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "hidden_size_per_layer_input": 0,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 2,
        "enable_moe_block": True,
        "num_experts": 6,
        "top_k_experts": 2,
        "moe_intermediate_size": 32,
    },
}


def tiny(kind="llama", seed=0, **settings):
    torch.manual_seed(seed)
    config = AutoConfig.for_model(kind, **copy.deepcopy(SIZES | SETTINGS.get(kind, {}) | settings))
    model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.normal_(0, 0.1 if parameter.ndim > 1 else 0.3)
        adds_one = kind.startswith(("gemma3", "qwen3_5")) and "linear_attn" not in name
        parameter += name.endswith("norm.weight") and not adds_one
    for layer in model.model.layers if kind == "gemma4_text" else ():
        layer.layer_scalar.uniform_(0.5, 1.5)
        layer.self_attn.q_norm.weight.mul_(0.2)  # the scores have no scale
    return model


def wrap(folder, target):
    """Save Qwen3.5 or Gemma 4 as they are published: with other towers around the text model."""
    text = json.loads((folder / "config.json").read_text())
    whole = {
        "model_type": text["model_type"].removesuffix("_text"),
        "architectures": [text["architectures"][0].replace("CausalLM", "ConditionalGeneration")],
        "text_config": text,
        "vision_config": {},
    }
    (target / "config.json").write_text(json.dumps(whole))
    tensors = {
        name.replace("language_model.", "").replace("model.", "model.language_model.", 1): values
        for name, values in load_file(folder / "model.safetensors").items()
    }
    towers = ["model.visual.pos_embed", "mtp.fc"]
    if whole["model_type"] == "gemma4":
        towers = [
            "model.vision_tower",
            "model.embed_vision",
            "model.audio_tower",
            "model.embed_audio",
        ]
    tensors |= {f"{tower}.weight": torch.ones(2) for tower in towers}
    save_file(tensors, target / "model.safetensors")
    return target


def tokens(*shape, seed=0):
    return torch.randint(1, VOCABULARY, shape, generator=torch.Generator().manual_seed(seed))


def padded(prompts, side="left"):
    ids = torch.nn.utils.rnn.pad_sequence(prompts, batch_first=True, padding_side=side)
    return {"input_ids": ids, "attention_mask": (ids > 0).long()}


def error(got, expected):
    """The median token's, since a near tie between experts can send a few another way."""
    expected = torch.as_tensor(expected)
    return float(((got - expected).norm(dim=-1) / expected.norm(dim=-1)).quantile(0.5))
