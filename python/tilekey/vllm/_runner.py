"""A step of vLLM's scheduler as a step of the decoder, and a token for each request."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from vllm.v1.outputs import LogprobsLists, LogprobsTensors, ModelRunnerOutput

import tilekey as tk
from tilekey._arrays import Array
from tilekey.models import Decoder
from tilekey.vllm._cache import Cache
from tilekey.vllm._request import Request

_SCORED_ROWS = 64  # of a prompt, whose logits exist at one time


def _scores(logits: Array, tokens: Array, top: int) -> tuple[Array, ...]:
    """Tokens, log-probabilities and ranks, with each row's own token first, as vLLM has them."""
    s: Any = tk.sample(logits, 0, 0, choices=tokens, top_n=min(top, logits.shape[1]))
    return np.column_stack([tokens, s.top_tokens]).astype(np.int32), s.logprobs, s.ranks


def _draw(logits: Array, requests: list[Request]) -> Array:
    """A draw follows from a request's seed and length, and so not from the rest of the batch."""
    temperature, top_p, min_p = np.array(
        [(r.params.temperature, r.params.top_p, r.params.min_p) for r in requests], np.float32
    ).T
    return tk.sample(
        logits,
        np.array([r.seed for r in requests], np.uint64).view(np.int64),
        np.array([len(r.tokens) for r in requests]),
        temperature=temperature,
        top_k=np.array([min(r.params.top_k, logits.shape[1]) for r in requests]),
        top_p=top_p,
        min_p=min_p,
    ).tokens


class Runner:
    """Every rank has one. They get the same logits and seeds, so they draw the same tokens."""

    def __init__(self, decoder: Decoder, cache: Cache, seed: int, masked: list[int] | None) -> None:
        self.decoder, self.cache = decoder, cache
        self.seeds = np.random.default_rng(seed)
        self.masked = [*(masked or ()), *(decoder.generation_config.suppress_tokens or ())]
        self.requests: dict[str, Request] = {}

        # From `forward`, for `sample`.
        self.output: Any = None
        self.ready: list[Request] = []
        self.logits: Array = None

    def _update(self, step: Any) -> None:
        for name in (*step.finished_req_ids, *(step.preempted_req_ids or ())):
            self.requests.pop(name, None)
        for data in step.scheduled_new_reqs:
            self.requests[data.req_id] = Request(data, int(self.seeds.integers(2**63)))
        old = step.scheduled_cached_reqs
        for name, computed, pages in zip(
            old.req_ids, old.num_computed_tokens, old.new_block_ids, strict=True
        ):
            self.requests[name].computed = computed
            for own, more in zip(self.requests[name].pages, pages or (), strict=False):
                own += more
        for source, target in step.kv_cache_block_copies or ():
            self.cache.copy(source, target)

    def _score_prompt(self, r: Request, states: Array) -> None:
        """`states` are those of its new tokens, each of which scores the next."""
        assert r.prompt_scores is not None
        following = np.array(r.tokens[r.computed + 1 :][: len(states)], np.int64)
        for first in range(0, len(following), _SCORED_ROWS):
            tokens = following[first : first + _SCORED_ROWS]
            logits = self.decoder.logits(states[first : first + len(tokens)])
            r.prompt_scores.append(_scores(logits, tokens, r.params.prompt_logprobs))
        if r.computed + len(states) == r.prompt_length:
            if r.prompt_scores:
                joined = (np.concatenate(parts) for parts in zip(*r.prompt_scores, strict=True))
                self.output.prompt_logprobs_dict[r.name] = LogprobsTensors(
                    *map(torch.from_numpy, joined)
                )
            r.prompt_scores = None

    def forward(self, step: Any) -> Any:
        """Return None if there are tokens to sample, which waits for the grammars' masks."""
        self._update(step)
        batch = [(self.requests[name], new) for name, new in step.num_scheduled_tokens.items()]
        self.output = ModelRunnerOutput(req_ids=list(step.num_scheduled_tokens))
        if not batch:
            return self.output

        tokens: list[int] = []
        rows: list[int] = []
        scored, lasts, self.ready = [], [], []
        for r, new in batch:
            tokens += r.tokens[r.computed : r.computed + new]
            if r.prompt_scores is not None:
                scored.append((r, slice(len(rows), len(rows) + new)))
                rows += range(len(tokens) - new, len(tokens))
            if r.computed + new == len(r.tokens):
                rows += [len(tokens) - 1] if r.prompt_scores is None else []
                lasts.append(len(rows) - 1)
                self.ready.append(r)

        added, lengths = zip(*((new, r.computed + new) for r, new in batch), strict=True)
        states = self.decoder.step(
            self.cache.pool,
            tokens,
            added,
            lengths,
            self.cache.page_tables([r for r, _ in batch]),
            rows=rows,
            hidden_states=True,
            state_slots=self.cache.advance_states(batch),
        )
        for r, own in scored:
            self._score_prompt(r, states[own])
        self.logits = self.decoder.logits(states[lasts])
        return None

    def _constrained(self, grammars: Any, keep_raw: bool) -> Array:
        if not (grammars or self.masked or any(r.constrained for r in self.ready)):
            return self.logits
        logits = self.logits.copy() if keep_raw else self.logits
        logits[:, self.masked] = -np.inf
        masks = {}
        if grammars:
            masks = dict(
                zip(grammars.structured_output_request_ids, grammars.grammar_bitmask, strict=False)
            )
        with np.errstate(all="ignore"):
            for r, row in zip(self.ready, logits, strict=True):
                if r.name in masks:
                    allowed = np.unpackbits(
                        masks[r.name].view(np.uint8), count=len(row), bitorder="little"
                    )
                    row[allowed == 0] = -np.inf
                if r.constrained:
                    r.constrain(row)
        return logits

    def sample(self, grammars: Any) -> Any:
        output, names = self.output, self.output.req_ids
        output.sampled_token_ids = [[] for _ in names]
        if not self.ready:
            return output
        tops = [r.params.logprobs for r in self.ready if r.params.logprobs is not None]
        tokens = _draw(self._constrained(grammars, keep_raw=bool(tops)), self.ready)
        place_of = {name: place for place, name in enumerate(names)}
        places = [place_of[r.name] for r in self.ready]
        for r, place, token in zip(self.ready, places, tokens.tolist(), strict=True):
            r.tokens.append(token)
            output.sampled_token_ids[place].append(token)
        if tops:  # they have a row for every request, also for those still in their prompts
            rows = np.zeros(len(names), np.int64)
            rows[places] = np.arange(len(places))
            scores = _scores(self.logits, tokens, max(tops))
            output.logprobs = LogprobsLists(*(part[rows] for part in scores))
        return output
