"""A folder's recipe for sentence-transformers: its modules, prompts and limits."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from tilekey._encoder_layer import Activation, Pooling
from tilekey.models._folder import Folder
from tilekey.models._safetensors import file_tensors
from tilekey.models._settings import Settings, read_json, read_settings
from tilekey.models.encoders._checkpoint import Checkpoint
from tilekey.models.encoders._readout import Activate, Readout, Step, normalize

# Each mode's name in sentence-transformers, its older flag, and ours. Flags join in this order.
_POOLINGS: tuple[tuple[str, str, Pooling], ...] = (
    ("cls", "pooling_mode_cls_token", "first"),
    ("max", "pooling_mode_max_tokens", "max"),
    ("mean", "pooling_mode_mean_tokens", "mean"),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt"),
    ("weightedmean", "pooling_mode_weightedmean_tokens", "weighted_mean"),
    ("lasttoken", "pooling_mode_lasttoken", "last"),
)
POOLINGS = {name: mode for name, _, mode in _POOLINGS}

# By the names of PyTorch's classes.
ACTIVATIONS: dict[str, Activation | None] = {
    "GELU": "gelu",
    "Identity": None,
    "ReLU": "relu",
    "SiLU": "silu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
}

_TRANSFORMER_FILES = [
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
_OUTPUTS = {  # for each task: what the model's forward gives, and what the module calls that
    "feature-extraction": ("last_hidden_state", "token_embeddings"),
    "sequence-classification": ("logits", "scores"),
}
_VECTOR = "sentence_embedding"


def _refuse_the_rest(settings: Settings, *harmless: str) -> None:
    """An empty value, such as null, false or {}, asks for nothing."""
    for key in settings.left():
        if key not in harmless and settings.values[key]:
            raise settings.unsupported(key)


def activation_in(settings: Settings, key: str, default: str) -> tuple[Step, ...]:
    name = str(settings.get(key, default))
    if not name.startswith("torch.nn.") or name.rpartition(".")[2] not in ACTIVATIONS:
        raise settings.wrong(key, f"one of torch.nn's {', '.join(ACTIVATIONS)}")
    function = ACTIVATIONS[name.rpartition(".")[2]]
    return (Activate(function),) if function else ()


class Module(NamedTuple):
    kind: str
    path: PurePosixPath


class Recipe:
    """Reads the settings. `readout` then reads the modules that follow the transformer."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        listed = folder.find("modules.json")
        self.modules = [Module("Transformer", PurePosixPath()), Module("", PurePosixPath())]
        self.general = Settings(folder, {})
        transformer = None
        if listed:
            self.modules = self._read_modules(listed)
            self.general = folder.settings("config_sentence_transformers.json") or self.general
            found = (folder.settings(str(self.modules[0].path / f)) for f in _TRANSFORMER_FILES)
            transformer = next(filter(None, found), None)
        self._read_general(self.general)
        self._read_transformer(transformer or Settings(folder, {}))

    def _read_modules(self, path: Any) -> list[Module]:
        entries, modules = read_json(path), []
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise ValueError(f"{path} must hold a list of modules")
        for number, values in enumerate(entries):
            entry = Settings(path, values, f"[{number}].")
            name = str(entry.get("type"))
            later = ["Dense", "Dropout", "LayerNorm", "Normalize"]
            kinds = [["Transformer"], ["Pooling"], later][min(number, 2)]
            kind = name.rpartition(".")[2]
            if not name.startswith("sentence_transformers.") or kind not in kinds:
                raise ValueError(
                    f"{path}: module {number} is {name}, but it must be sentence-transformers'"
                    f" {' or '.join(kinds)}"
                )
            modules.append(Module(kind, PurePosixPath(str(entry.get("path", "")))))
            _refuse_the_rest(entry, "idx", "name")
        if not modules:
            raise ValueError(f"{path} lists no modules")
        return modules

    def _read_general(self, s: Settings) -> None:
        kinds = ("SentenceTransformer", "CrossEncoder")
        self.scores_pairs = s.choice("model_type", kinds, kinds[0]) == "CrossEncoder"
        prompts = s.get("prompts", {})
        if not isinstance(prompts, Mapping) or not all(
            isinstance(text, str | None) for text in prompts.values()
        ):
            raise s.wrong("prompts", "an object of texts")
        self.prompts: dict[str, str] = {"query": "", "document": ""}
        self.prompts |= {name: text or "" for name, text in prompts.items()}
        self.default_prompt_name = s.choice("default_prompt_name", [None, *self.prompts], None)
        self.truncate_dim: int | None = s.count("truncate_dim", None)
        _refuse_the_rest(
            s, "__version__", "activation_fn", "keep_in_fp32_modules", "similarity_fn_name"
        )

    def _read_transformer(self, s: Settings) -> None:
        self.max_length: int | None = s.count("max_seq_length", None, most=2**127)
        self.lower_case = bool(s.choice("do_lower_case", (False, True), False))
        task = s.choice("transformer_task", _OUTPUTS, "feature-extraction")
        output, name = _OUTPUTS[task]
        modalities = {"text": {"method": "forward", "method_output_name": output}}
        s.choice("modality_config", [modalities], modalities)
        s.choice("module_output_name", [name], name)
        _refuse_the_rest(s, "unpad_inputs")
        if (name == "scores") != (len(self.modules) == 1):
            wanted = "no other module" if name == "scores" else "a Pooling module"
            raise ValueError(f"{self.folder}: a Transformer for {task} needs {wanted} after it")

    def _settings(self, module: Module) -> Settings:
        return read_settings(self.folder.path(str(module.path / "config.json")))

    def _checkpoint(self, module: Module) -> Checkpoint:
        file = str(module.path / "model.safetensors")
        if not self.folder.has(file) and self.folder.has(str(module.path / "pytorch_model.bin")):
            raise FileNotFoundError(
                f"{self.folder} has {module.path}/pytorch_model.bin but no {file}; load it with"
                " sentence-transformers, and pass the model to tilekey.transformers.accelerate"
            )
        path = self.folder.path(file)
        return Checkpoint(path, file_tensors(path))

    def _pooling(self, module: Module) -> tuple[Readout, bool]:
        if not module.kind:
            return Readout(("mean",)), True
        s = self._settings(module)
        flagged = [name for name, flag, _ in _POOLINGS if s.get(flag, False)]
        names = s.get("pooling_mode", flagged or "mean")
        names = names if isinstance(names, list) else [names]
        if not names or any(name not in list(POOLINGS) for name in names):
            raise s.wrong("pooling_mode", f"one or more of: {', '.join(POOLINGS)}")
        include_prompt = bool(s.choice("include_prompt", (False, True), True))
        _refuse_the_rest(s, "embedding_dimension", "word_embedding_dimension")
        return Readout(tuple(POOLINGS[name] for name in names)), include_prompt

    def _steps(self, module: Module, width: int) -> tuple[Step, ...]:
        if module.kind == "Dropout":
            return ()
        if module.kind == "Normalize":
            s = self.folder.settings(str(module.path / "config.json")) or Settings(self.folder, {})
            steps: tuple[Step, ...] = (normalize,)
        elif module.kind == "LayerNorm":
            s = self._settings(module)
            s.choice("dimension", [width])
            steps = (self._checkpoint(module).norm("norm", width, 1e-5),)
        else:
            s = self._settings(module)
            s.choice("in_features", [width])
            shape = s.count("out_features"), width, bool(s.choice("bias", (False, True), True))
            activation = activation_in(s, "activation_function", "torch.nn.Tanh")
            steps = (self._checkpoint(module).linear("linear", *shape), *activation)
        output = "scores" if self.scores_pairs and module is self.modules[-1] else _VECTOR
        s.choice("module_input_name", [_VECTOR], _VECTOR)
        s.choice("module_output_name", [output], _VECTOR)
        _refuse_the_rest(s)
        return steps

    def readout(self, width: int) -> tuple[Readout, bool]:
        """Return the modules after the transformer, and whether a prompt's tokens are pooled."""
        readout, include_prompt = self._pooling(self.modules[1])
        for module in self.modules[2:]:
            readout = readout.then(*self._steps(module, readout.width_after(width)))
        return readout, include_prompt
