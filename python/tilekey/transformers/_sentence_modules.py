"""The modules that sentence-transformers puts after an encoder, with the bytes of `load_encoder`.

Any other module, or one with settings that are not known here, goes on running on PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from tilekey._arrays import Array
from tilekey._weights import pack_weights
from tilekey.models.encoders._readout import Activate, LayerNorm, Linear, Readout, Step, normalize
from tilekey.models.encoders._recipe import ACTIVATIONS, POOLINGS

Features: TypeAlias = dict[str, Any]
Forward: TypeAlias = Callable[..., Features]

_VECTOR = "sentence_embedding"


def _floats(tensor: Tensor) -> Array:
    return tensor.detach().float().numpy()


def _pool(module: Any, features: Features, **options: Any) -> Features:
    states, mask = features["token_embeddings"], features.get("attention_mask")
    special = features.keys() & {"cls_token_embeddings", "token_weights_sum", "cu_seq_lens_q"}
    if special or mask is None or mask.shape != states.shape[:2]:
        return dict(type(module).forward(module, features, **options))
    names = [module.pooling_mode] if isinstance(module.pooling_mode, str) else module.pooling_mode
    skip = 0 if module.include_prompt else int(np.ravel(features.get("prompt_length", 0))[0])
    kept = mask.bool().numpy()
    readout = Readout(tuple(POOLINGS[name] for name in names), skip=skip)
    vectors = readout(_floats(states)[kept], kept.sum(1))
    features[_VECTOR] = torch.from_numpy(vectors).to(states.dtype)
    return features


def _apply(readout: Readout, output: str, features: Features) -> Features:
    x = features[_VECTOR]
    features[output] = torch.from_numpy(readout(_floats(x), None)).to(x.dtype)
    return features


def _dense(module: Any) -> tuple[Step, ...]:
    function, linear = module.activation_function, module.linear
    name = type(function).__name__
    known = name in ACTIVATIONS and type(function) is getattr(nn, name)
    if not known or module.use_residual or getattr(function, "approximate", "none") != "none":
        return ()
    bias = None if linear.bias is None else _floats(linear.bias)
    product, activation = (
        Linear(pack_weights(_floats(linear.weight).copy()), bias),
        ACTIVATIONS[name],
    )
    return (product, Activate(activation)) if activation else (product,)


def _forward_of(module: Any) -> Forward | None:
    kind = type(module).__name__
    inner = [m for m in module.modules() if m is not module]
    hooked = "forward" in vars(module) or any(
        m._forward_hooks or m._forward_pre_hooks for m in inner
    )
    if hooked or not type(module).__module__.startswith("sentence_transformers."):
        return None
    if kind == "Pooling":
        return partial(_pool, module)
    steps: tuple[Step, ...] = ()
    if kind == "Normalize":
        steps = (normalize,)
    elif kind == "Dense":
        steps = _dense(module)
    elif kind == "LayerNorm":
        steps = (
            LayerNorm(_floats(module.norm.weight), _floats(module.norm.bias), module.norm.eps),
        )
    if not steps or getattr(module, "module_input_name", _VECTOR) != _VECTOR:
        return None
    return partial(_apply, Readout(steps=steps), getattr(module, "module_output_name", _VECTOR))


def replacements(model: nn.Module) -> dict[nn.Module, Forward]:
    """Return a new `forward` for each module that can have one."""
    forwards = {module: _forward_of(module) for module in model.children()}
    return {module: forward for module, forward in forwards.items() if forward}
