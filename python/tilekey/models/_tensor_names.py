"""From Transformers' names and layouts for a decoder's tensors to GGUF's, which the packer uses."""

from __future__ import annotations

import re
from functools import partial

import numpy as np

from tilekey._arrays import Array
from tilekey.models._architecture import ROUTER
from tilekey.models._tensor import FLOATS, Tensor
from tilekey.models.families import Family

_OUTSIDE = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "embed_tokens_per_layer": "per_layer_token_embd",
    "per_layer_model_projection": "per_layer_model_proj",
    "per_layer_projection_norm": "per_layer_proj_norm",
}
_IN_A_LAYER = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.gate": ROUTER,
}
# Parameters that are not a module's weight.
_BARE = ("attn_sinks", "expert_scales", "layer_output_scale", "router_scale", "ssm_a", "ssm_dt")
_WRAPPERS = re.compile(r"(?:model\.|language_model\.)*")
# What serves images, sounds and drafts.
_LEFT_OUT = (
    "vision_tower.",
    "multi_modal_projector.",
    "visual.",
    "mtp.",
    "audio_tower.",
    "embed_audio.",
    "embed_vision.",
)
_PLAIN = re.compile(r"(?:layers\.(\d+)\.)?(.*?)(?:\.(weight|bias))?", re.DOTALL)
_ALL_EXPERTS = re.compile(r"layers\.(\d+)\.(?:mlp\.)?experts\.(gate_up|down)_proj(|_bias|_blocks)")
_ONE_EXPERT = re.compile(r"layers\.(\d+)\.mlp\.experts\.(\d+)\.(gate|up|down)_proj\.weight")


def text_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The text model's weights, by their names within it, whichever class saved them."""
    found: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        name = _WRAPPERS.sub("", name, count=1)
        if name in found:
            raise ValueError(f"the model has both {found[name].name} and {tensor.name}")
        if not name.startswith(_LEFT_OUT) and not name.endswith("rotary_emb.inv_freq"):
            found[name] = tensor
    return found


def tie(tensors: dict[str, Tensor]) -> None:
    """Either of the two stands in for the other."""
    if either := tensors.get("embed_tokens.weight") or tensors.get("lm_head.weight"):
        tensors.setdefault("embed_tokens.weight", either)
        tensors.setdefault("lm_head.weight", either)


def spell(family: Family, name: str) -> str:
    *layer, ours, kind = name.split(".")
    if not layer:
        module = next(theirs for theirs, known in _OUTSIDE.items() if known == ours)
        return f"{'' if ours == 'output' else 'model.'}{module}.{kind}"
    modules = {known: theirs for theirs, known in (_IN_A_LAYER | dict(family.modules)).items()}
    module = modules.get(ours) or f"mlp.experts.*.{ours.split('_')[1]}_proj"
    return f"model.layers.{layer[1]}.{module}" + ("" if ours in _BARE else f".{kind}")


def _read_with_offset(tensor: Tensor, offset: float) -> Array:
    return tensor.read().astype(np.float32) + offset


# ---- Experts ----


def _read_stacked(experts: list[Tensor]) -> Array:
    return np.stack([expert.read() for expert in experts])


def _stacked(origin: str, experts: dict[int, Tensor]) -> Tensor:
    first = experts[min(experts)]
    for number in range(len(experts)):
        if number not in experts or experts[number][1:3] != first[1:3]:
            name = re.sub(r"experts\.\d+", f"experts.{number}", first.name)
            raise ValueError(f"{origin} has no {name} with the shape and dtype of {first.name}")
    read = partial(_read_stacked, [experts[number] for number in range(len(experts))])
    name = re.sub(r"experts\.\d+", "experts.*", first.name)
    return Tensor(name, (len(experts), *first.shape), first.kind, read)


def _read_mxfp4(blocks: Tensor, scales: Tensor) -> Array:
    """Here a byte has two neighbours. In ggml's block it has elements j and j + 16."""
    codes = blocks.read()
    first, second = codes[..., :8], codes[..., 8:]
    result = np.empty((*scales.shape, 17), np.uint8)
    result[..., 0] = scales.read()
    result[..., 1::2], result[..., 2::2] = first & 15 | second << 4, first >> 4 | second & 0xF0
    return result.reshape(*scales.shape[:2], -1)


def _mxfp4(origin: str, blocks: Tensor, scales: Tensor | None) -> Tensor:
    if scales is None or len(scales.shape) != 3 or scales.kind != "u8":
        raise ValueError(f"{origin} has {blocks.name} without bytes for its scales")
    if (blocks.shape, blocks.kind) != ((*scales.shape, 16), "u8"):
        raise ValueError(f"{origin}: {blocks.name} must have 16 bytes for each of {scales.name}")
    shape = (*scales.shape[:2], 32 * scales.shape[2])
    return Tensor(blocks.name, shape, "mxfp4", partial(_read_mxfp4, blocks, scales))


def _transposed(tensor: Tensor) -> Tensor:
    experts, inputs, outputs = tensor.shape
    return tensor._replace(
        shape=(experts, outputs, inputs), read=lambda: tensor.read().swapaxes(1, 2)
    )


def _half(origin: str, both: Tensor, half: int, alternate: bool) -> Tensor:
    if len(both.shape) < 2 or both.shape[1] % 2:
        raise ValueError(f"{origin}: {both.name} has shape {list(both.shape)}, with no two halves")
    count = both.shape[1] // 2
    rows = slice(half, None, 2) if alternate else slice(half * count, (half + 1) * count)
    shape = (both.shape[0], count, *both.shape[2:])
    return both._replace(shape=shape, read=lambda: both.read()[:, rows])


def translate(origin: str, family: Family, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A tensor that is not known keeps a name that no architecture has."""
    in_a_layer = _IN_A_LAYER | dict(family.modules)
    found: list[tuple[str, Tensor]] = []
    experts: dict[str, dict[int, Tensor]] = {}
    for name, tensor in tensors.items():
        if name.endswith("_scales") and name.replace("_scales", "_blocks") in tensors:
            continue
        if tensor.kind not in FLOATS and not name.endswith("_proj_blocks"):
            raise ValueError(
                f"{origin}: {tensor.name} is {tensor.kind.upper()}, but it must be floats"
            )
        if match := _ONE_EXPERT.fullmatch(name):
            ours = f"blk.{match[1]}.ffn_{match[3]}_exps.weight"
            experts.setdefault(ours, {})[int(match[2])] = tensor
        elif match := _ALL_EXPERTS.fullmatch(name):
            if match[3] == "_blocks":
                tensor = _mxfp4(origin, tensor, tensors.get(name.replace("_blocks", "_scales")))
            elif family.experts_alternate and len(tensor.shape) == 3:
                tensor = _transposed(tensor)
            kind = "bias" if match[3] == "_bias" else "weight"
            for half, part in enumerate(match[2].split("_")):
                own = (
                    tensor
                    if part == "down"
                    else _half(origin, tensor, half, family.experts_alternate)
                )
                found.append((f"blk.{match[1]}.ffn_{part}_exps.{kind}", own))
        elif (match := _PLAIN.fullmatch(name)) and match[2] in (
            in_a_layer if match[1] else _OUTSIDE
        ):
            ours = f"blk.{match[1]}.{in_a_layer[match[2]]}" if match[1] else _OUTSIDE[match[2]]
            if family.norm_offset and ours.endswith("norm"):
                read = partial(_read_with_offset, tensor, family.norm_offset)
                tensor = tensor._replace(kind="f32", read=read)
            found.append((f"{ours}.{match[3] or 'weight'}", tensor))
        else:
            found.append((f"?{name}", tensor))
    found += [(ours, _stacked(origin, each)) for ours, each in experts.items()]
    result: dict[str, Tensor] = {}
    for ours, tensor in found:
        if result.setdefault(ours, tensor) is not tensor:
            raise ValueError(f"{origin} has both {result[ours].name} and {tensor.name}")
    return result
