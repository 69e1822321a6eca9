"""Llama, and Mistral, which may add a window. In GGUF both are llama, and have none."""

from dataclasses import replace

import numpy as np

from tilekey.models._architecture import ATTENTION, MLP, Architecture, LayerKind
from tilekey.models._settings import Settings
from tilekey.models._tensor import FLOATS
from tilekey.models.families import plain
from tilekey.models.families.plain import Family, InGguf, Tensors


def _llama(c: Settings) -> Architecture:
    a = plain.from_config(c, plain.uniform_types(c, slides=False))
    biases = plain.attention_biases(c) + (MLP if c.get("mlp_bias", False) else ())
    return replace(a, gate=plain.gate_of(c), biases=biases)


def _mistral(c: Settings) -> Architecture:
    return replace(plain.from_config(c, plain.uniform_types(c, slides=True)), gate=plain.gate_of(c))


def _ministral(c: Settings) -> Architecture:
    return replace(plain.from_config(c, plain.listed_types(c)), gate=plain.gate_of(c))


def _llama_in_gguf(k: Settings, tensors: Tensors) -> Architecture:
    """Llama 3's scaling of RoPE is a tensor here, with a divisor for each pair of channels."""
    a = plain.from_gguf(k, tensors)
    if tensor := tensors.pop("rope_freqs.weight", None):
        fits = tensor.shape == (a.channels // 2,) and tensor.kind in FLOATS
        divisors = tensor.read().astype(np.float64).tolist() if fits else []
        if not fits or not all(0 < divisor < np.inf for divisor in divisors):
            raise ValueError(f"{k.origin}: {tensor.name} must be {a.channels // 2} positive floats")
        base, scaling = plain.gguf_base(k), plain.gguf_scaling(k)
        rotation = plain.gguf_rotation(k, a.channels, base, scaling, divisors)
        a = replace(a, layers=(LayerKind(rotation),) * len(a.layers))
    return replace(a, interleaved=True, optional_biases=ATTENTION + MLP)


FAMILIES = (
    Family("llama", _llama, InGguf("llama", _llama_in_gguf)),
    Family("mistral", _mistral),
    Family("ministral", _ministral),
)
