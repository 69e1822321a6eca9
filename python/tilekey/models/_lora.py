"""A LoRA adapter as PEFT saves it, merged into each matrix as that is read."""

from __future__ import annotations

import math
import re
from functools import partial

import numpy as np

import tilekey as tk
from tilekey._arrays import Array
from tilekey.models._folder import Folder
from tilekey.models._safetensors import file_tensors
from tilekey.models._settings import Settings, read_settings
from tilekey.models._tensor import FLOATS, Tensor
from tilekey.models._tensor_names import text_tensors

# Settings that only training reads, or whose effect shows in which tensors were saved.
_WITHOUT_EFFECT = {
    *("auto_mapping", "base_model_name_or_path", "inference_mode", "peft_version", "revision"),
    *(
        "exclude_modules",
        "layers_pattern",
        "layers_to_transform",
        "modules_to_save",
        "target_modules",
    ),
    *("eva_config", "lora_dropout", "megatron_core", "qalora_group_size", "runtime_config"),
    *("fan_in_fan_out", "task_type"),
}
# The other ways to start training also change the base model's weights.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
_FACTOR = re.compile(r"(.*)\.lora_(?:([AB])\.weight|embedding_([AB]))")


def _read_merged(
    base: Tensor, left: Tensor, right: Tensor, scale: float, transposed: bool
) -> Array:
    """The product is ours, so that the merged weights have the same bytes on every CPU."""
    b, a = left.read(), right.read()
    rows, columns = (a.T, b) if transposed else (b, a.T)
    merged = tk.matmul(rows, tk.pack_weights(columns, format="f32"))
    merged *= np.float32(scale)
    merged += base.read()
    return merged


class Adapter:
    def __init__(self, folder: Folder, config: Settings) -> None:
        config.choice("peft_type", ["LORA"])
        config.choice("bias", ["none"], "none")
        config.choice("init_lora_weights", _PLAIN_STARTS, True)
        self.config = config
        self.rank, self.alpha = config.count("r", 8), config.number("lora_alpha", 8, above=None)
        self.stabilised = config.get("use_rslora", False)
        self.ranks, self.alphas = (
            config.section(key) if config.get(key, None) else Settings(config.origin, {})
            for key in ("rank_pattern", "alpha_pattern")
        )
        for key in config.left():
            if key not in _WITHOUT_EFFECT and config.values[key]:
                raise config.unsupported(key)
        self.file = folder.path("adapter_model.safetensors")
        self.base = folder
        if not (folder.local and folder.find("config.json")):
            hub = folder.hub | {"revision": config.get("revision", None)}
            self.base = Folder(config.get("base_model_name_or_path"), **hub)

    @staticmethod
    def find(folder: Folder) -> Adapter | None:
        """Transformers does not cache that a model has no adapter, so this needs no hub."""
        path = folder.find("adapter_config.json", or_cached=True)
        return None if path is None else Adapter(folder, read_settings(path))

    def _scale(self, factor: Tensor, rank: int) -> float:
        module = factor.name.removeprefix("base_model.model.").partition(".lora_")[0]

        def setting(patterns: Settings, default: float) -> float:
            for key in patterns.values:
                try:
                    if re.fullmatch(rf"(.*\.)?({key})", module):
                        return float(patterns.number(key, above=None))
                except re.error as error:
                    raise ValueError(f"{patterns.origin}: {key} is no pattern: {error}") from None
            return default

        if (stated := setting(self.ranks, self.rank)) != rank:
            raise ValueError(f"{self.file}: {factor.name} has rank {rank}, but r is {stated:g}")
        return setting(self.alphas, self.alpha) / (math.sqrt(rank) if self.stabilised else rank)

    def apply(self, tensors: dict[str, Tensor]) -> None:
        """Change the base model's tensors. An adapter may also replace some of them whole."""
        saved = {name.removeprefix("base_model."): t for name, t in file_tensors(self.file).items()}
        pairs: dict[tuple[str, bool], dict[str, Tensor]] = {}
        for name, tensor in text_tensors(saved).items():
            match = _FACTOR.fullmatch(name)
            target = f"{match[1]}.weight" if match else name.replace(".base_layer.", ".")
            if target not in tensors or not {tensor.kind, tensors[target].kind} <= FLOATS.keys():
                raise ValueError(f"{self.file} has {tensor.name}, which fits nothing in the model")
            if match:
                pairs.setdefault((target, bool(match[3])), {})[match[2] or match[3]] = tensor
                continue
            # PEFT wraps the matrix of a base layer where it is, so that it stays tied.
            wrapped = tensors[target] if target != name else None
            tensors |= {n: tensor for n, t in tensors.items() if n == target or t is wrapped}

        for (target, transposed), pair in pairs.items():
            base, some = tensors[target], next(iter(pair.values()))
            if len(pair) < 2 or any(len(t.shape) != 2 for t in (base, *pair.values())):
                raise ValueError(f"{self.file} has {some.name}, but not two factors of a matrix")
            (outputs, inputs), rank = base.shape[:: -1 if transposed else 1], pair["A"].shape[0]
            if (pair["B"].shape, pair["A"].shape) != ((outputs, rank), (rank, inputs)) or not rank:
                raise ValueError(f"{self.file}: {some.name} does not fit {base.name}")
            scale = self._scale(some, rank)
            read = partial(_read_merged, base, pair["B"], pair["A"], scale, transposed)
            tensors[target] = base._replace(kind="f32", read=read)
