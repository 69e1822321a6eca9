"""A model that is in memory, as a checkpoint."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from tilekey._arrays import Array
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._pretrained import describe, from_memory
from tilekey.models._tensor import Tensor, float_dtype

_KINDS = {torch.float64: "f32", torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


def _read(parameter: Any) -> Array:
    values = parameter.detach().cpu()
    if values.dtype == torch.bfloat16:
        return values.view(torch.int16).numpy().view(float_dtype("bf16"))
    return (values.float() if values.dtype == torch.float64 else values).numpy()


def _check_replaceable(model: Any) -> None:
    """Nothing may hang on a module that will no longer be called. The model's own hooks stay."""
    for name, module in model.named_modules():
        if "forward" in vars(module):
            raise ValueError(f"{name or 'the model'} has a forward of its own, which would be lost")
        if not name:
            continue
        if not type(module).__module__.startswith(("torch.nn.", "transformers.")):
            raise ValueError(f"{name} is a {type(module).__name__}, which is not supported")
        for hook in (*module._forward_hooks.values(), *module._forward_pre_hooks.values()):
            if not (getattr(hook, "__module__", None) or "").startswith("transformers."):
                raise ValueError(f"{name} has a hook, which would be dropped; remove it first")


def from_parameters(model: Any) -> tuple[Checkpoint, str]:
    describe("the configuration", model.config)
    wanted = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[model.config.model_type]
    if type(model).__name__ != wanted:
        raise TypeError(f"the model is a {type(model).__name__}, but it must be a {wanted}")
    _check_replaceable(model)
    tensors: dict[str, Tensor] = {}
    seen: dict[int, Tensor] = {}  # a tied parameter is one tensor
    scalars = [pair for pair in model.named_buffers() if pair[0].endswith(".layer_scalar")]
    for name, parameter in (*model.named_parameters(remove_duplicate=False), *scalars):
        if parameter.is_meta:
            raise ValueError(f"{name} has no values; load the model without offloading")
        kind = _KINDS.get(parameter.dtype, str(parameter.dtype))
        tensor = Tensor(name, tuple(parameter.shape), kind, partial(_read, parameter))
        tensors[name] = seen.setdefault(id(parameter), tensor)
    return from_memory(model.config, model.generation_config, tensors), "q8_0"
