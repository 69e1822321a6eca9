"""`pipeline` looks for a tokenizer only when it is given a model's name. Ours bring their own."""

from __future__ import annotations

from typing import Any

from transformers import AutoTokenizer, pipelines

from tilekey.models import Decoder


class TextGenerationPipeline(pipelines.TextGenerationPipeline):  # type: ignore[misc]
    """Transformers' own, which asks the model before it misses a tokenizer."""

    _load_tokenizer = None

    def __init__(self, model: Any, tokenizer: Any = None, *arguments: Any, **keywords: Any) -> None:
        if tokenizer is None and isinstance(getattr(model, "packed", None), Decoder):
            tokenizer = model.packed.tokenizer
        elif tokenizer is None:
            if not model.name_or_path:
                raise ValueError("the model came from no files, so pass its tokenizer")
            tokenizer = AutoTokenizer.from_pretrained(model.name_or_path)
        super().__init__(model, tokenizer, *arguments, **keywords)
