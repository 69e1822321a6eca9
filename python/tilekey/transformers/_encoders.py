"""Transformers' encoders, and sentence-transformers' models around them, run on tilekey.

Each keeps its class, and gets another `forward`. docs/encoders.md has the details.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_outputs import (
    BaseModelOutput,
    BaseModelOutputWithPoolingAndCrossAttentions,
    SequenceClassifierOutput,
)

from tilekey._arrays import Array
from tilekey.models import _tensor
from tilekey.models._settings import Settings
from tilekey.models.encoders._checkpoint import Checkpoint, classifier
from tilekey.models.encoders._families import FAMILIES, architecture_of
from tilekey.models.encoders._packing import check_format, pack_encoder
from tilekey.models.encoders._readout import Activate, Readout
from tilekey.models.encoders._runner import Runner, Tokens
from tilekey.transformers._sentence_modules import replacements

# Arguments that Transformers' own forward would obey. It ignores those that it does not know.
_REFUSED = (
    "cu_seq_lens_q",
    "encoder_attention_mask",
    "encoder_hidden_states",
    "head_mask",
    "inputs_embeds",
    "is_causal",
    "labels",
    "output_attentions",
    "output_hidden_states",
    "past_key_values",
)


def _packed(name: str, values: Tensor | None, mask: Array) -> Array | None:
    if values is None:
        return None
    if values.is_floating_point():
        raise TypeError(f"{name} is {values.dtype}, but it must hold integers")
    return values.expand(mask.shape).long().numpy()[mask]


class _Forward:
    """Takes a padded batch, and computes only the tokens that its mask keeps."""

    def __init__(self, runner: Runner, model: Any) -> None:
        self.runner, self.model = runner, model

    def _default_positions(self, ids: Tensor) -> Tensor:
        padding = self.runner.architecture.first_position - 1
        return (ids != padding).cumsum(1) * (ids != padding) + padding

    def _tokens(
        self,
        ids: Tensor | None,
        mask: Tensor | None,
        types: Tensor | None,
        positions: Tensor | None,
    ) -> tuple[Tokens, Array]:
        if ids is None or ids.ndim != 2:
            raise ValueError("input_ids must be given, as [batch, length]")
        if mask is not None and (mask.shape != ids.shape or ((mask != 0) & (mask != 1)).any()):
            raise ValueError("attention_mask must have the shape of input_ids, and hold 0 or 1")
        kept = np.ones(ids.shape, bool) if mask is None else mask.bool().numpy()
        if positions is None:
            positions = self._default_positions(ids)
        given = {"input_ids": ids, "token_type_ids": types, "position_ids": positions}
        packed_ids, *others = (_packed(name, values, kept) for name, values in given.items())
        return Tokens(packed_ids, kept.sum(1), *others), kept

    def _output(self, tokens: Tokens, kept: Array) -> Any:
        raise NotImplementedError

    def _result(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.model.dtype)

    def __call__(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        *,
        return_dict: bool | None = None,
        **others: Any,
    ) -> Any:
        for name in _REFUSED:
            if others.get(name) is not None and others[name] is not False:
                raise ValueError(f"{name} is given, but an accelerated encoder does not take it")
        if self.model.training and torch.is_grad_enabled():
            raise RuntimeError("an accelerated encoder cannot be trained; call its eval()")
        output = self._output(
            *self._tokens(input_ids, attention_mask, token_type_ids, position_ids)
        )
        as_dict = self.model.config.return_dict if return_dict is None else return_dict
        return output if as_dict else output.to_tuple()


def _check_first_column(kept: Array, what: str) -> None:
    if not kept[:, :1].all():
        raise ValueError(
            f"attention_mask hides the first token, which {what} reads; pad on the right"
        )


class _BaseForward(_Forward):
    """The states of padding are zeros."""

    def __init__(self, runner: Runner, model: Any, pooler: Readout | None) -> None:
        super().__init__(runner, model)
        self.pooler = pooler

    def _output(self, tokens: Tokens, kept: Array) -> Any:
        rows = self.runner.run(tokens, Readout())
        states = np.zeros((*kept.shape, rows.shape[1]), np.float32)
        states[kept] = rows
        if self.model.config.model_type == "distilbert":
            return BaseModelOutput(self._result(states))
        pooled = None if self.pooler is None else self._result(self.pooler(rows, tokens.lengths))
        return BaseModelOutputWithPoolingAndCrossAttentions(self._result(states), pooled)


class _ClassifierForward(_Forward):
    def __init__(self, runner: Runner, model: Any, head: Readout) -> None:
        super().__init__(runner, model)
        self.head = head

    def _output(self, tokens: Tokens, kept: Array) -> Any:
        _check_first_column(kept, "the classifier")
        return SequenceClassifierOutput(logits=self._result(self.runner.run(tokens, self.head)))


def _refuse_state(*_: object) -> NoReturn:
    raise RuntimeError("an accelerated encoder has no float weights to save or load")


def _floats(parameter: Tensor) -> Array:
    return parameter.detach().float().numpy()


def _checkpoint(model: Any, prefix: str) -> Checkpoint:
    tensors = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if parameter.device.type != "cpu":
            raise ValueError(f"{name} is on {parameter.device}, but it must be on the CPU")
        kind = "f32" if parameter.is_floating_point() else str(parameter.dtype)
        shape = tuple(parameter.shape)
        tensors[name] = _tensor.Tensor(name, shape, kind, partial(_floats, parameter))
    return Checkpoint("the model", tensors, prefix)


def _check_replaceable(model: nn.Module) -> None:
    """Nothing may hang on a module that will no longer be called."""
    for name, module in model.named_modules():
        if isinstance(vars(module).get("forward"), _Forward):
            raise ValueError("the model is accelerated already, and its float weights are gone")
        where = name or "the model"
        if not type(module).__module__.startswith(("torch.nn.", "transformers.")):
            raise ValueError(f"{where} is a {type(module).__name__}, which is not supported")
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        own = [hook for hook in hooks if not hook.__module__.startswith("transformers.")]
        if (own and name) or "forward" in vars(module):
            raise ValueError(f"{where} has a hook or a forward of its own, which would be dropped")


def _accelerate_bare(model: Any, weights: str) -> None:
    """A classifier's head runs on tilekey too. Any other head stays as it is."""
    config = Settings("the model's configuration", model.config.to_dict())
    a, base = architecture_of(config), model.base_model
    classifies = type(model).__name__.endswith("ForSequenceClassification")
    replaced = model if classifies else base
    _check_replaceable(replaced)
    checkpoint = _checkpoint(replaced, a.family.prefix)
    head = classifier(a, checkpoint, model.config.num_labels) if classifies else None
    pooler = None
    if getattr(base, "pooler", None) is not None:
        dense = checkpoint.linear("pooler.dense", a.width, a.width)
        pooler = Readout(("first",), (dense, Activate("tanh")))
    runner = Runner(pack_encoder(a, checkpoint, weights))

    # Transformers finds a model's device and dtype from its first parameter.
    base.placeholder = nn.Parameter(torch.empty(0, dtype=base.dtype), requires_grad=False)
    for name in dict(base.named_children()):
        delattr(base, name)
    base.register_state_dict_pre_hook(_refuse_state)
    base.register_load_state_dict_pre_hook(_refuse_state)
    base.forward = _BaseForward(runner, base, pooler)
    if head is not None:
        model.forward = _ClassifierForward(runner, model, head)


def _is_sentence_model(model: object) -> bool:
    package = sys.modules.get("sentence_transformers")
    return package is not None and isinstance(
        model, package.SentenceTransformer | package.CrossEncoder
    )


def is_encoder(model: Any) -> bool:
    """Whether the model is one for `accelerate_encoder` to take or refuse."""
    kind = getattr(getattr(model, "config", None), "model_type", None)
    return _is_sentence_model(model) or kind in FAMILIES


def accelerate_encoder(model: Any, weights: str, cache: str, process_group: Any) -> Any:
    """Changes nothing unless it succeeds."""
    check_format(weights)
    if cache != "auto" or process_group is not None:
        given = "cache" if process_group is None else "process_group"
        raise ValueError(f"{given} is given, but an encoder does not take it")
    bare, forwards = model, {}
    if _is_sentence_model(model):
        bare, forwards = getattr(next(model.children()), "auto_model", None), replacements(model)
        if not hasattr(bare, "base_model") or not isinstance(bare, nn.Module):
            raise TypeError("the model's first module must be a Transformer that runs on PyTorch")
    _accelerate_bare(bare, weights)
    for module, forward in forwards.items():
        module.forward = forward
    return model.eval()
