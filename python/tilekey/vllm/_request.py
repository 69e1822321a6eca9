"""One request: its tokens and pages, and what its settings do to its logits."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tilekey._arrays import Array


def _known(tokens: Iterable[int], logits: Array) -> list[int]:
    """A tokenizer may have tokens that the model has no logits for."""
    return [token for token in tokens if 0 <= token < len(logits)]


class Request:
    """One that was preempted comes again as a new one, with the tokens that it had made."""

    def __init__(self, data: Any, spare_seed: int) -> None:
        self.name: str = data.req_id
        self.tokens: list[int] = list(data.prefill_token_ids)
        self.prompt_length: int = data.prompt_len
        self.computed: int = data.num_computed_tokens
        self.pages: list[list[int]] = [list(group) for group in data.block_ids]
        p = self.params = data.sampling_params
        self.seed: int = spare_seed if p.seed is None else p.seed % 2**64
        self.penalised = p.repetition_penalty != 1 or p.frequency_penalty or p.presence_penalty
        self.constrained = bool(
            self.penalised
            or p.logit_bias
            or p.allowed_token_ids
            or p.bad_words_token_ids
            or p.min_tokens
        )
        wants_scores = p.prompt_logprobs is not None and len(self.tokens) == self.prompt_length
        self.prompt_scores: list[Any] | None = [] if wants_scores else None

    def _penalise(self, logits: Array) -> None:
        p = self.params
        if p.repetition_penalty != 1:
            seen, factor = np.array(self.tokens), np.float32(p.repetition_penalty)
            values = logits[seen]
            logits[seen] = np.where(values > 0, values / factor, values * factor)
        made, counts = np.unique(
            np.array(self.tokens[self.prompt_length :], int), return_counts=True
        )
        logits[made] -= (p.frequency_penalty * counts + p.presence_penalty).astype(np.float32)

    def constrain(self, logits: Array) -> None:
        """Change the logits of its next token in place, in vLLM's order."""
        p, made = self.params, self.tokens[self.prompt_length :]
        if p.allowed_token_ids:
            allowed = _known(p.allowed_token_ids, logits)
            kept = logits[allowed]
            logits[:], logits[allowed] = -np.inf, kept
        if p.logit_bias:
            biased = _known(p.logit_bias, logits)
            logits[biased] += np.array([p.logit_bias[token] for token in biased], np.float32)
        if len(made) < p.min_tokens:
            stops = _known(p.all_stop_token_ids, logits)
            kept, logits[stops] = logits[stops], -np.inf
            if logits.max() == -np.inf:  # a grammar allows nothing else
                logits[stops] = kept
        if self.penalised:
            self._penalise(logits)
        for *start, last in p.bad_words_token_ids or ():
            if not start or made[-len(start) :] == start:
                logits[_known([last], logits)] = -np.inf
