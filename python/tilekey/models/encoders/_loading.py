"""Puts an Encoder together from a folder."""

from __future__ import annotations

import os
from pathlib import PurePosixPath
from typing import Any

from tilekey.models._folder import Folder
from tilekey.models._safetensors import folder_tensors
from tilekey.models._settings import Settings, read_settings
from tilekey.models.encoders._checkpoint import Checkpoint, classifier
from tilekey.models.encoders._encoder import Encoder
from tilekey.models.encoders._families import FAMILIES, architecture_of
from tilekey.models.encoders._packing import check_format, pack_encoder
from tilekey.models.encoders._readout import Readout, Step
from tilekey.models.encoders._recipe import Recipe, activation_in
from tilekey.models.encoders._runner import Runner


def _configuration(folder: Folder) -> Settings:
    """Transformers fills in what the file leaves out."""
    from transformers import AutoConfig

    if folder.find("adapter_config.json"):
        raise ValueError(
            f"{folder} has adapter_config.json; merge the adapter into its model first"
        )
    stored = read_settings(folder.path("config.json"))
    stored.choice("model_type", FAMILIES)
    config = AutoConfig.for_model(**stored.values)
    filled = {**stored.values, **config.to_dict(), "num_labels": config.num_labels}
    return Settings(stored.origin, filled)


def _score_activation(recipe: Recipe, config: Settings, labels: int) -> tuple[Step, ...]:
    """It has been kept in three places over the years. The newest counts."""
    default = "torch.nn.Sigmoid" if labels == 1 else "torch.nn.Identity"
    if recipe.scores_pairs and recipe.general.get("activation_fn", None):
        return activation_in(recipe.general, "activation_fn", default)
    if "activation_fn" in config.get("sentence_transformers", {}):
        return activation_in(config.section("sentence_transformers"), "activation_fn", default)
    return activation_in(config, "sbert_ce_default_activation_function", default)


def _tokenizer(folder: Folder, lower_case: bool) -> Any:
    from tokenizers import normalizers

    tokenizer = folder.tokenizer()
    if not tokenizer.is_fast:
        raise ValueError(f"{folder} has a {type(tokenizer).__name__}, which is not supported")
    if lower_case:
        backend = tokenizer.backend_tokenizer
        steps = [normalizers.Lowercase(), backend.normalizer]
        backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    return tokenizer


def load_encoder(name: str | os.PathLike[str], weights: str = "q8_0", **hub: Any) -> Encoder:
    """Load a BERT, RoBERTa, XLM-RoBERTa or DistilBERT from a hub name or a folder.

    `weights` is q8_0, q4_0, int8, f32, f16 or bf16. Other keywords, such as `revision` and `token`,
    choose the files.
    """
    check_format(weights)
    root = Folder(name, **hub)
    recipe = Recipe(root)
    inside = PurePosixPath(root.subfolder, recipe.modules[0].path)
    if inside.is_absolute() or ".." in inside.parts:
        raise ValueError(f"{root}: modules.json names the folder {inside}, which is outside it")
    folder = Folder(name, **{**hub, "subfolder": "/".join(inside.parts)})
    config = _configuration(folder)
    a = architecture_of(config)
    tokenizer = _tokenizer(folder, recipe.lower_case)
    checkpoint = Checkpoint(folder, folder_tensors(folder, config), a.family.prefix)

    vectors, scores, include_prompt = Readout(("mean",)), None, True
    classes = config.get("architectures", [])
    if len(recipe.modules) > 1:
        readout, include_prompt = recipe.readout(a.width)
        vectors, scores = (vectors, readout) if recipe.scores_pairs else (readout, None)
    if len(recipe.modules) == 1 or (
        scores is None and any(str(c).endswith("ForSequenceClassification") for c in classes)
    ):
        scores = classifier(a, checkpoint, config.count("num_labels"))
    if scores is not None:
        scores = scores.then(*_score_activation(recipe, config, scores.width_after(a.width)))
    return Encoder(
        str(root),
        tokenizer,
        int(min(recipe.max_length or tokenizer.model_max_length, a.max_length)),
        recipe.prompts,
        recipe.default_prompt_name,
        recipe.truncate_dim,
        Runner(pack_encoder(a, checkpoint, weights)),
        vectors,
        scores,
        include_prompt,
    )
