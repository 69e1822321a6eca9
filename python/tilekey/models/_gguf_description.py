"""What a GGUF file says besides its arithmetic, in the forms that Transformers has for it."""

from __future__ import annotations

from typing import Any

from tilekey.models._architecture import Architecture
from tilekey.models._gemma4 import Gemma4
from tilekey.models._gguf_tokenizer import end_tokens, token_id, tokenizer_of
from tilekey.models._hybrid import Hybrid
from tilekey.models._settings import Settings
from tilekey.models.families.plain import FULL, LINEAR, SLIDING

_SAMPLING = "general.sampling."

# Keys that matter only to samplers that Transformers lacks, and those that turn them on.
_FOR_OTHER_SAMPLERS = ("mirostat_eta", "mirostat_tau", "xtc_threshold")
_OTHER_SAMPLERS = ("mirostat", "xtc_probability")


def _sampling(file: Settings) -> dict[str, Any]:
    """A file that sets any of it gets llama.cpp's defaults for the rest. Otherwise it is greedy."""
    values = {k[len(_SAMPLING) :]: v for k, v in file.values.items() if k.startswith(_SAMPLING)}
    if not values:
        return {}
    s = Settings(file.origin, values, _SAMPLING)
    temperature = s.number("temp", 0.8, above=None)
    sampling = {
        "do_sample": True,
        "temperature": temperature,
        "top_k": max(0, s.count("top_k", 40, least=-(2**31))),
        "top_p": min(1.0, s.number("top_p", 0.95, above=None)),
        "min_p": min(1.0, s.number("min_p", 0.05, above=None)),
    }
    if temperature == 0:
        sampling = {}
    penalty, window = s.number("penalty_repeat", 1), s.count("penalty_last_n", -1, least=-1)
    if penalty != 1 and window != 0:
        if window > 0:
            raise s.wrong("penalty_last_n", "-1 or 0, since the penalty covers the whole context")
        sampling["repetition_penalty"] = penalty
    for key in s.left():
        if key not in _FOR_OTHER_SAMPLERS and (key not in _OTHER_SAMPLERS or values[key] != 0):
            raise s.unsupported(key)
    # The file has them as f32, so 0.7 is 0.699999988.
    return {k: float(f"{v:.7g}") if isinstance(v, float) else v for k, v in sampling.items()}


def _hybrid_settings(a: Hybrid, rope: dict[str, Any]) -> dict[str, Any]:
    names = "num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim"
    settings: dict[str, Any] = {f"linear_{n}": v for n, v in zip(names, a.rule, strict=False)}
    settings["layer_types"] = [LINEAR if layer.recurrent else FULL for layer in a.layers]
    turned = 2 * len(a.layers[0].rotation.turns) / a.channels
    settings["rope_parameters"] = rope | {"partial_rotary_factor": turned}
    if a.experts.total:
        keys = "num_experts", "num_experts_per_tok", "moe_intermediate_size"
        settings |= dict(zip(keys, a.experts, strict=False))
        settings["shared_expert_intermediate_size"] = a.shared_middle
    return settings


def _gemma4_settings(a: Gemma4) -> dict[str, Any]:
    sizes = ({"head_dim": b.channels, "num_key_value_heads": b.kv_heads} for b in a.blocks)
    settings = {
        "per_layer_config": dict(enumerate(sizes)),
        "sliding_window": max(layer.window or 0 for layer in a.layers) or a.context,
        "num_kv_shared_layers": sum(b.source != number for number, b in enumerate(a.blocks)),
        "hidden_size_per_layer_input": a.per_layer,
        "vocab_size_per_layer_input": a.vocabulary,
        "final_logit_softcapping": float(a.softcap) or None,
        "enable_moe_block": a.experts.total > 0,
    }
    keys = "num_experts", "top_k_experts", "moe_intermediate_size"
    return settings | dict(zip(keys, a.experts if a.experts.total else (), strict=False))


class GgufDescription:
    def __init__(self, file: Settings, model_type: str, a: Architecture, tied: bool) -> None:
        self.file, self.model_type, self.architecture, self.tied = file, model_type, a, tied
        self.end_tokens = end_tokens(file, a.vocabulary)
        self.special = {
            "bos_token_id": token_id(file, "bos", a.vocabulary),
            "eos_token_id": self.end_tokens or None,
            "pad_token_id": token_id(file, "padding", a.vocabulary),
        }
        self.generation = self.special | _sampling(file)
        suppressed = file.get("tokenizer.ggml.suppress_tokens", [])
        if not isinstance(suppressed, list) or not all(type(t) is int for t in suppressed):
            raise file.wrong("tokenizer.ggml.suppress_tokens", "an array of tokens")
        if suppressed := [token for token in suppressed if 0 <= token < a.vocabulary]:
            self.generation["suppress_tokens"] = suppressed

    def config(self) -> Any:
        """It informs tools. The model does not run by it."""
        from transformers import AutoConfig

        a = self.architecture
        types = [SLIDING if layer.window else FULL for layer in a.layers]
        ropes = {
            t: dict(layer.rotation.parameters) for t, layer in zip(types, a.layers, strict=True)
        }
        more: dict[str, Any] = {"rope_parameters": ropes.get(FULL, ropes[types[0]])}
        if self.model_type in ("gemma3_text", "gpt_oss"):
            more["layer_types"] = types
            more["sliding_window"] = max(layer.window or 0 for layer in a.layers) or a.context
        if self.model_type == "gemma3_text":
            more["rope_parameters"] = ropes
            more["query_pre_attn_scalar"] = round(a.score_scale**-2)
        if a.experts.total:
            more["num_local_experts"], more["num_experts_per_tok"] = a.experts[:2]
        if self.model_type == "qwen3_moe":
            more["moe_intermediate_size"], more["norm_topk_prob"] = a.experts[2:]
        if isinstance(a, Hybrid):
            more = _hybrid_settings(a, more["rope_parameters"])
        if isinstance(a, Gemma4):
            more = _gemma4_settings(a) | {"layer_types": types, "rope_parameters": ropes}
        config = AutoConfig.for_model(
            self.model_type,
            vocab_size=a.vocabulary,
            hidden_size=a.width,
            intermediate_size=a.middle or a.experts.middle,
            num_hidden_layers=len(a.layers),
            num_attention_heads=a.heads,
            num_key_value_heads=a.kv_heads,
            head_dim=a.channels,
            rms_norm_eps=float(a.eps),
            max_position_embeddings=a.context,
            tie_word_embeddings=self.tied,
            **self.special,
            **more,
        )
        config.name_or_path = str(self.file.origin)
        return config

    def generation_config(self) -> Any:
        from transformers import GenerationConfig

        return GenerationConfig(**self.generation)

    def tokenizer(self) -> Any:
        return tokenizer_of(self.file, self.architecture.context)
