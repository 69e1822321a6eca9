"""A model of Transformers', in a folder or in memory, as a checkpoint."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

from tilekey.models._architecture import MOST_LAYERS, Architecture
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._folder import Folder
from tilekey.models._lora import Adapter
from tilekey.models._safetensors import folder_tensors
from tilekey.models._settings import Settings, read_settings
from tilekey.models._tensor import Tensor
from tilekey.models._tensor_names import spell, text_tensors, tie, translate
from tilekey.models.families import BY_MODEL_TYPE, Family

# Models that also see images, and the type of the text model within them.
_AROUND_TEXT = {
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "qwen3_5": "qwen3_5_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
}

# Transformers divides by these, or makes lists of their length, before it checks them.
_COUNTS = ("hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim", "vocab_size")


@dataclass(frozen=True)
class PretrainedDescription:
    model_config: Any
    generation: Any
    folder: Folder | None

    @property
    def end_tokens(self) -> list[int]:
        ends = self.generation.eos_token_id
        return [] if ends is None else [ends] if isinstance(ends, int) else list(ends)

    def config(self) -> Any:
        return copy.deepcopy(self.model_config)

    def generation_config(self) -> Any:
        return copy.deepcopy(self.generation)

    def tokenizer(self) -> Any:
        if self.folder is None and not self.model_config.name_or_path:
            raise FileNotFoundError("the model came from no files, so it has no tokenizer")
        return (self.folder or Folder(self.model_config.name_or_path)).tokenizer()


def config_of(file: Settings) -> Any:
    from transformers import CONFIG_MAPPING

    model_type = file.choice("model_type", [*BY_MODEL_TYPE, *_AROUND_TEXT])
    text = file.section("text_config") if model_type in _AROUND_TEXT else file
    text.count("num_hidden_layers", None, most=MOST_LAYERS)
    for key in _COUNTS:
        text.count(key, None)
    if model_type == "mistral" and "layer_types" in file.values:
        model_type = "ministral"  # as AutoConfig has it
    values = copy.deepcopy(dict(file.values)) | {"model_type": model_type}
    try:
        return CONFIG_MAPPING[model_type].from_dict(values)
    except Exception as error:  # its checks raise many kinds
        raise ValueError(f"{file.origin} is not valid: {error}") from error


def _generation_config(folder: Folder, config: Settings) -> Any:
    """Older models have these settings in config.json."""
    from transformers import GenerationConfig

    file = folder.settings("generation_config.json")
    try:
        if file is not None:
            return GenerationConfig.from_dict(dict(file.values))
        return GenerationConfig.from_model_config(copy.deepcopy(dict(config.values)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{(file or config).origin} is not valid: {error}") from error


def describe(origin: object, config: Any) -> tuple[Family, Architecture]:
    """Read a configuration, and refuse whatever in it would be ignored."""
    whole = Settings(origin, config.to_dict())
    model_type = whole.choice("model_type", [*BY_MODEL_TYPE, *_AROUND_TEXT])
    if whole.get("quantization_config", None):
        whole.section("quantization_config").choice("quant_method", ["mxfp4"])
    text = copy.deepcopy(config.get_text_config())
    text.standardize_rope_params()  # it moves settings from the top level, as a model's RoPE does
    c = Settings(origin, text.to_dict(), "text_config." if model_type in _AROUND_TEXT else "")
    family = BY_MODEL_TYPE[_AROUND_TEXT.get(model_type, model_type)]
    if c.get("per_layer_config", None) and not family.sizes_layers:
        raise c.unsupported("per_layer_config")
    return family, family.describe(c)


def _checkpoint(
    origin: str, family: Family, a: Architecture, tensors: dict[str, Tensor], description: Any
) -> Checkpoint:
    ours = translate(origin, family, tensors)
    if family.arrange:
        family.arrange(a, ours)
    return Checkpoint(origin, a, ours, description, partial(spell, family))


def from_memory(config: Any, generation: Any, tensors: dict[str, Tensor]) -> Checkpoint:
    """A tied matrix must come under both its names."""
    family, a = describe("the configuration", config)
    description = PretrainedDescription(config, generation, None)
    return _checkpoint("the model", family, a, text_tensors(tensors), description)


def from_folder(given: Folder) -> Checkpoint:
    adapter = Adapter.find(given)
    folder = adapter.base if adapter else given
    file = read_settings(folder.path("config.json"))
    config = config_of(file)
    config.name_or_path = folder.name
    family, a = describe(file.origin, config)
    generation = _generation_config(folder, file)

    tensors = text_tensors(folder_tensors(folder, file))
    if config.tie_word_embeddings:
        tie(tensors)
    if adapter:
        adapter.apply(tensors)
    with_tokenizer = given if folder is not given and given.has_tokenizer() else folder
    description = PretrainedDescription(config, generation, with_tokenizer)
    return _checkpoint(str(folder), family, a, tensors, description)
