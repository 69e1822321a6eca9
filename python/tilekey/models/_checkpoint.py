"""A model as its files describe it, before any weight is read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from tilekey.models._architecture import Architecture
from tilekey.models._tensor import FLOATS, Tensor


class Description(Protocol):
    """What a model has besides its weights. Each part is made only when it is asked for."""

    @property
    def end_tokens(self) -> list[int]: ...
    def config(self) -> Any: ...
    def generation_config(self) -> Any: ...
    def tokenizer(self) -> Any: ...


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    architecture: Architecture
    tensors: dict[str, Tensor]  # by GGUF's names, and in its layout
    description: Description
    spell: Callable[[str], str] = str  # what the user's file would call a tensor

    def __post_init__(self) -> None:
        """Every tensor that the architecture needs must be there, and no other."""
        left = dict(self.tensors)
        for name, shape, required in self.architecture.tensors():
            tensor = left.pop(name, None)
            if tensor is None:
                if required:
                    raise ValueError(f"{self.origin} has no tensor {self.spell(name)}")
                continue
            if tensor.shape != shape:
                raise ValueError(
                    f"{self.origin}: {tensor.name} has shape {list(tensor.shape)}, but the"
                    f" configuration says {list(shape)}"
                )
            if tensor.kind not in FLOATS and (len(shape) == 1 or name.endswith(".bias")):
                raise ValueError(
                    f"{self.origin}: {tensor.name} is {tensor.kind.upper()}, but it must be floats"
                )
        for tensor in left.values():
            raise ValueError(
                f"{self.origin} has a tensor {tensor.name}, which its configuration has no use for"
            )
