"""From texts to vectors, and from pairs of texts to scores."""

from __future__ import annotations

import operator
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from tilekey._arrays import Array
from tilekey.models.encoders._readout import Readout, Truncate, normalize
from tilekey.models.encoders._runner import Runner, Tokens

# The tokenizer gets this much at a time.
_MOST_TEXTS, _MOST_CHARACTERS = 512, 1 << 18
_SECONDS_BEFORE_PROGRESS = 2

_tokenizing = threading.Lock()  # a tokenizer keeps each call's truncation as its own state


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} is a {type(value).__name__}, but it must be a str")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"{name} is not valid Unicode: {error}") from None
    return value


def _pair(value: Any, name: str) -> tuple[str, str]:
    if isinstance(value, str | Mapping) or not isinstance(value, Collection) or len(value) != 2:
        raise TypeError(f"{name} must be a pair of texts")
    first, second = value
    return _text(first, f"{name}[0]"), _text(second, f"{name}[1]")


def _chunks(items: Iterable[tuple[str, ...]]) -> Iterator[list[tuple[str, ...]]]:
    chunk, characters = [], 0
    for item in items:
        chunk.append(item)
        characters += sum(map(len, item))
        if len(chunk) == _MOST_TEXTS or characters >= _MOST_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _joined(lists: Iterable[list[int]]) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.int64)


@dataclass(eq=False, repr=False)
class Encoder:
    """What `load_encoder` returns. `max_length` is in tokens, and may be lowered."""

    name: str
    tokenizer: Any
    max_length: int
    prompts: dict[str, str]
    default_prompt_name: str | None
    truncate_dim: int | None
    _runner: Runner
    _vectors: Readout
    _scores: Readout | None
    _include_prompt: bool

    def __repr__(self) -> str:
        return f"<Encoder {self.name}>"

    def _prompt(self, prompt: str | None, name: str | None) -> str:
        if prompt is not None:
            if name is not None:
                raise ValueError("prompt and prompt_name are both given, but only one can be used")
            return _text(prompt, "prompt")
        name = self.default_prompt_name if name is None else name
        if name is not None and name not in self.prompts:
            known = ", ".join(self.prompts)
            raise ValueError(f"prompt_name is {name!r}, but {self.name} has only: {known}")
        return "" if name is None else self.prompts[name]

    def _tokenize(self, items: list[tuple[str, ...]]) -> Tokens:
        """Each item is one text, or each is two."""
        least = self.tokenizer.num_special_tokens_to_add(pair=len(items[0]) == 2) + 1
        most = self._runner.architecture.max_length
        if not least <= operator.index(self.max_length) <= most:
            raise ValueError(
                f"max_length is {self.max_length}, but it must be from {least} to {most}"
            )
        backend = self.tokenizer.backend_tokenizer  # its wrapper takes a third longer
        with _tokenizing:
            backend.no_padding()
            backend.enable_truncation(self.max_length, direction=self.tokenizer.truncation_side)
            found = backend.encode_batch_fast([item if item[1:] else item[0] for item in items])
        typed = "token_type_ids" in self.tokenizer.model_input_names
        return Tokens(
            _joined(one.ids for one in found),
            np.array([len(one) for one in found]),
            _joined(one.type_ids for one in found) if typed else None,
        )

    def _after_prompt(self, readout: Readout, prompt: str) -> Readout:
        if self._include_prompt or not prompt:
            return readout
        ids = self._tokenize([(prompt,)]).ids.tolist()
        return readout._replace(skip=len(ids) - (ids[-1] in self.tokenizer.all_special_ids))

    def _run(
        self, items: Iterable[tuple[str, ...]], given: object, readout: Readout, show: bool | None
    ) -> Array:
        """`given` is what the items come from, which may know their number."""
        count = len(given) if isinstance(given, Sized) else None
        hidden = None if show is None else not show  # None shows it on a terminal
        delay = 0 if show else _SECONDS_BEFORE_PROGRESS
        row = np.dtype((np.float32, (readout.width_after(self._runner.architecture.width),)))
        with tqdm(total=count, unit="text", delay=delay, disable=hidden) as progress:

            def rows() -> Iterator[Array]:
                for chunk in _chunks(items):
                    results = self._runner.run(self._tokenize(chunk), readout)
                    progress.update(len(chunk))
                    yield from results

            return np.fromiter(rows(), row, -1 if count is None else count)

    def encode(
        self,
        texts: str | Iterable[str],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
        show_progress_bar: bool | None = None,
    ) -> Array:
        """Return f32 [texts, width], or [width] for a single str.

        The keywords mean what they do in sentence-transformers. `texts` may be a generator.
        """
        if isinstance(texts, Mapping):
            raise TypeError("texts is a mapping, but it must be a str or an iterable of them")
        prefix = self._prompt(prompt, prompt_name)
        readout = self._after_prompt(self._vectors, prefix)
        truncate_dim = self.truncate_dim if truncate_dim is None else truncate_dim
        if truncate_dim is not None:
            if operator.index(truncate_dim) < 1:
                raise ValueError(f"truncate_dim is {truncate_dim}, but it must be at least 1")
            readout = readout.then(Truncate(truncate_dim))
        if normalize_embeddings:
            readout = readout.then(normalize)
        many = [texts] if isinstance(texts, str) else texts
        items = ((prefix + _text(text, f"texts[{i}]"),) for i, text in enumerate(many))
        vectors = self._run(items, many, readout, show_progress_bar)
        return vectors[0] if isinstance(texts, str) else vectors

    def score(
        self,
        pairs: Iterable[Any],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        show_progress_bar: bool | None = None,
    ) -> Array:
        """Return f32 [pairs], or [pairs, labels] if the model has several labels.

        Each pair is a query and a passage. For one pair by itself, the first dimension is dropped.
        """
        if self._scores is None:
            raise ValueError(f"{self.name} has no head that scores pairs; use encode")
        prefix = self._prompt(prompt, prompt_name)
        single = (
            isinstance(pairs, tuple | list | np.ndarray)
            and len(pairs) > 0
            and isinstance(pairs[0], str)
        )
        many = [pairs] if single else pairs
        checked = (_pair(pair, f"pairs[{i}]") for i, pair in enumerate(many))
        items = ((prefix + query, passage) for query, passage in checked)
        scores = self._run(items, many, self._after_prompt(self._scores, prefix), show_progress_bar)
        scores = scores[:, 0] if scores.shape[1] == 1 else scores
        return scores[0] if single else scores
