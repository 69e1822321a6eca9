"""A model's files, in a local folder or in a repository of the hub."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from tilekey.models._settings import Settings, read_settings

_FOR_THE_HUB = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "token")
_FOR_THE_FILES = ("subfolder", "variant")
_VOCABULARIES = (
    "tokenizer_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "vocab.json",
    "vocab.txt",
)

# Keywords of `from_pretrained`, with the values that ask for what happens anyway.
_HARMLESS = {
    "device_map": ("auto", "cpu"),
    "dtype": ("auto",),
    "low_cpu_mem_usage": (False, True),
    "torch_dtype": ("auto",),
    "trust_remote_code": (False,),
    "use_safetensors": (True,),
}


def _check_keywords(keywords: Mapping[str, Any]) -> None:
    for key, value in keywords.items():
        if key in _HARMLESS:
            if value is not None and value not in _HARMLESS[key]:
                allowed = " or ".join(map(repr, _HARMLESS[key]))
                raise TypeError(f"{key} is {value!r}, but it can only be {allowed}")
        elif key not in _FOR_THE_HUB + _FOR_THE_FILES:
            known = ", ".join(_FOR_THE_FILES + _FOR_THE_HUB)
            raise TypeError(f"unexpected keyword {key!r}; those that choose files are: {known}")


class Folder:
    """Takes the keywords with which `from_pretrained` chooses files, and refuses any other."""

    def __init__(self, name: str | os.PathLike[str], **keywords: Any) -> None:
        _check_keywords(keywords)
        self.name = os.fspath(name)
        self.subfolder = os.fspath(keywords.get("subfolder") or "")
        self.variant: str | None = keywords.get("variant")
        self.hub = {key: keywords[key] for key in _FOR_THE_HUB if key in keywords}
        self.local = os.path.isdir(self.name)
        if self.local:
            self.name = os.path.abspath(self.name)
        elif not isinstance(name, str) or name.startswith(("/", ".", "~")) or name.count("/") > 1:
            raise FileNotFoundError(f"there is no folder {self.name}")

    def __str__(self) -> str:
        return str(PurePosixPath(self.name, self.subfolder))

    def find(self, file: str, *, or_cached: bool = False) -> Path | None:
        """Return the file's path, after downloading it if need be, or None if there is none.

        A hub that cannot be reached is an error, unless the cache knows or `or_cached` trusts it.
        """
        if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
            raise ValueError(f"{self} names the file {file}, which is outside it")
        if self.local:
            path = Path(self.name, self.subfolder, file)
            return path if path.is_file() else None
        from huggingface_hub import is_offline_mode
        from transformers.utils import cached_file

        offline = or_cached or self.hub.get("local_files_only") or is_offline_mode()
        found = cached_file(
            self.name,
            file,
            subfolder=self.subfolder,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=not offline,
            **self.hub,
        )
        return None if found is None else Path(found)

    def has(self, file: str) -> bool:
        """Whether the file is there, without downloading it."""
        if self.local:
            return self.find(file) is not None
        from transformers.utils import has_file

        hub = {key: value for key, value in self.hub.items() if key != "force_download"}
        return bool(has_file(self.name, str(PurePosixPath(self.subfolder, file)), **hub))

    def path(self, file: str) -> Path:
        path = self.find(file)
        if path is None:
            reason = "" if self.local else ", or it is not in the cache"
            raise FileNotFoundError(f"{self} has no {file}{reason}")
        return path

    def settings(self, file: str) -> Settings | None:
        """Read a JSON file, if it is there."""
        path = self.find(file)
        return None if path is None else read_settings(path)

    def has_tokenizer(self) -> bool:
        return any(map(self.find, _VOCABULARIES))

    def tokenizer(self) -> Any:
        """A subfolder without one, such as a training checkpoint, uses its parent's."""
        from transformers import AutoTokenizer

        if not self.has_tokenizer():
            if self.subfolder:
                return Folder(self.name, **self.hub).tokenizer()
            raise FileNotFoundError(f"{self} has no tokenizer")
        return AutoTokenizer.from_pretrained(
            self.name, subfolder=self.subfolder, trust_remote_code=False, **self.hub
        )
