"""The face that Transformers sees: a model of its own class, with a decoder for its layers."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import numpy as np
import torch
from transformers import PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from tilekey.models import Decoder
from tilekey.transformers import _arguments as arguments


class _Embedding(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.embed = decoder.embed
        self.num_embeddings, self.embedding_dim = decoder.weights.embedding.shape

    def forward(self, ids: Any) -> Any:
        return self.embed(ids)


def _needs_floats(name: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"{name}: an accelerated model has no float weights")

    return refuse


class Accelerated:
    """What an accelerated model has in place of its class's layers. `packed` is its decoder."""

    config: Any
    loss_function: Any
    packed: Decoder

    device = torch.device("cpu")
    dtype = torch.float32

    def forward(
        self,
        input_ids: Any = None,
        attention_mask: Any = None,
        position_ids: Any = None,
        cache: Any = None,
        inputs_embeds: Any = None,
        labels: Any = None,
        use_cache: bool | None = None,
        logits_to_keep: Any = 0,
        *,
        past_key_values: Any = None,
        token_type_ids: Any = None,
        return_dict: bool | None = None,
        **options: Any,
    ) -> Any:
        """As in Transformers, but that padding's logits are zeros."""
        decoder, text = self.packed, self.config.get_text_config()
        cache = past_key_values if cache is None else cache
        returns_cache = cache is not None or (text.use_cache if use_cache is None else use_cache)
        with decoder.ranks.agreeing():
            arguments.check_options(options)
            if text is not self.config and token_type_ids is not None and token_type_ids.any():
                raise ValueError("token_type_ids marks an image, but only the text model runs")
            inputs = arguments.inputs_of(decoder.architecture, input_ids, inputs_embeds)
            cache = arguments.cache_for(decoder, cache, len(inputs))
            real = arguments.real_tokens(attention_mask, cache, inputs.shape[:2])
            positions = arguments.positions_of(position_ids, real, attention_mask is not None)
            tokens, kept = inputs[real], arguments.kept_rows(real, logits_to_keep)
            arguments.check_ids(decoder.architecture, tokens)

        added, rows = real.sum(axis=1), kept.ravel()
        rows = rows if len(tokens) == real.size else np.ma.masked_less(rows, 0)
        cache.reserve(added)
        lengths = cache.lengths + added
        logits = decoder.step(
            cache.pool,
            tokens,
            added,
            lengths,
            cache.table,
            rows=rows,
            positions=positions,
            state_slots=cache.slots,
        )
        cache.advance(real, added)

        logits, loss = torch.from_numpy(logits.reshape(*kept.shape, decoder.vocabulary)), None
        if labels is not None:
            given = {name: options[name] for name in arguments.FOR_THE_LOSS if name in options}
            loss = self.loss_function(logits, labels, decoder.vocabulary, **given)
        output = CausalLMOutputWithPast(loss, logits, cache if returns_cache else None)
        as_dict = self.config.return_dict if return_dict is None else return_dict
        return output if as_dict else output.to_tuple()

    def init_continuous_batching(
        self,
        generation_config: Any = None,
        continuous_batching_config: Any = None,
        workload_hints: Any = None,
    ) -> Any:
        """This is behind `generate_batch`."""
        from tilekey.transformers._batching import Manager

        kept = getattr(self, "_cached_continuous_batching_manager", None)
        return kept or Manager(self, generation_config, continuous_batching_config, workload_hints)

    # ---- What tools ask of a model ----

    def get_input_embeddings(self) -> Any:
        return _Embedding(self.packed)

    def get_output_embeddings(self) -> None:
        return None

    def get_memory_footprint(self, return_buffers: bool = True) -> int:
        """The bytes of this rank's packed weights."""
        return self.packed.nbytes

    def num_parameters(self, only_trainable: bool = False, exclude_embeddings: bool = False) -> int:
        a = self.packed.architecture
        return (
            0
            if only_trainable
            else self.packed.parameters - exclude_embeddings * a.vocabulary * a.width
        )

    def tie_weights(self, *_: Any, **__: Any) -> None:
        """They were tied as they were packed."""

    def resize_token_embeddings(self, new_num_tokens: int | None = None, *_: Any, **__: Any) -> Any:
        if new_num_tokens not in (None, self.packed.vocabulary):
            _needs_floats("resize_token_embeddings")()
        return self.get_input_embeddings()

    def _apply(self, change: Any, recurse: bool = True) -> Any:
        """This is behind `to`, `cuda` and `half`. Any dtype is harmless: the logits stay f32."""
        if (device := change(torch.empty(0)).device).type != "cpu":
            raise ValueError(f"an accelerated model runs on the CPU, and cannot move to {device}")
        return self

    add_adapter = _needs_floats("add_adapter")
    gradient_checkpointing_enable = _needs_floats("gradient_checkpointing_enable")
    load_adapter = _needs_floats("load_adapter")
    load_state_dict = _needs_floats("load_state_dict")
    push_to_hub = _needs_floats("push_to_hub")
    save_pretrained = _needs_floats("save_pretrained")
    set_input_embeddings = _needs_floats("set_input_embeddings")
    set_output_embeddings = _needs_floats("set_output_embeddings")
    state_dict = _needs_floats("state_dict")

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self).__bases__[1],), vars(self)


def _offer_tokenizers_to_pipelines() -> None:
    from transformers.pipelines import PIPELINE_REGISTRY

    task = PIPELINE_REGISTRY.supported_tasks["text-generation"]
    if str(task["impl"]).startswith("transformers."):
        task["impl"] = "tilekey.transformers._pipeline.TextGenerationPipeline"


@functools.cache
def _accelerated(kind: type) -> type:
    """It keeps its name, by which pipelines know it."""
    _offer_tokenizers_to_pipelines()
    return type(kind.__name__, (Accelerated, kind), {"__module__": kind.__module__})


def _blank(kind: type) -> Any:
    return object.__new__(_accelerated(kind))


def _attach(model: Any, decoder: Decoder) -> Any:
    model.packed = decoder
    # Tools find a model's device and dtype from its first parameter.
    model.placeholder = torch.nn.Parameter(torch.empty(0, dtype=torch.float32), requires_grad=False)
    for settings in (model.config, model.config.get_text_config(), model.generation_config):
        for name in arguments.OUTPUTS:  # training often leaves these on
            if getattr(settings, name, None):
                setattr(settings, name, False)
    return model.eval()


def convert(model: Any, decoder: Decoder) -> Any:
    model._modules.clear()
    model.__class__ = _accelerated(model.__class__)
    return _attach(model, decoder)


def model_around(kind: type, decoder: Decoder) -> Any:
    """A model of the class, whose own layers are never built."""
    model = _blank(kind)
    PreTrainedModel.__init__(model, decoder.config)
    model.post_init()
    model.generation_config = decoder.generation_config
    return _attach(model, decoder)
