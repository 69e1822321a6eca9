"""A language model that takes new tokens and a page table, and gives logits."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np

import tilekey as tk
from tilekey._arrays import Array
from tilekey._options import current_options
from tilekey.models._batch import Batch, checked_batch, with_states
from tilekey.models._cache_choice import f16_is_safe
from tilekey.models._checkpoint import Checkpoint
from tilekey.models._formats import FORMATS, choose_formats
from tilekey.models._gemma4 import Gemma4, Gemma4Packer, Gemma4Step
from tilekey.models._hybrid import Hybrid, HybridPacker, HybridStep
from tilekey.models._packing import Packer
from tilekey.models._pool import CACHES, PAGE, Pool, page_dtype
from tilekey.models._ranks import Ranks, digest
from tilekey.models._step import Input, Model, Shape, Step, multiply

MOST_TOKENS = 512  # that go through the layers together
MOST_KEPT_TOKENS = 64  # in a step whose recording and buffers are kept for the next like it
MOST_KEPT_STEPS = 16

_PACKERS: dict[type, type[Packer]] = {Hybrid: HybridPacker, Gemma4: Gemma4Packer}


def _table_width(pages: int) -> int:
    """Rounded up by a quarter at most, so that a growing sequence seldom needs a new recording."""
    grain = max(4, 1 << pages.bit_length() >> 3)
    return -(-pages // grain) * grain


def _spread(rows: Array, wanted: Array) -> None:
    """Move the first rows to the places that are wanted, with zeros between, and without a copy."""
    for first, place in reversed(list(enumerate(np.flatnonzero(wanted).tolist()))):
        if first == place:
            break
        rows[place] = rows[first]
    rows[~wanted] = 0


class Decoder:
    """What `load_decoder` returns. It knows nothing of padding, sampling or who owns a page."""

    page_length = PAGE

    def __init__(
        self,
        read: Callable[[], tuple[Checkpoint, str | None]],
        weights: str | None,
        cache: str,
        process_group: Any,
    ) -> None:
        """`read` gives the checkpoint, and the format for it if `weights` names none."""
        ranks = Ranks(process_group)
        with ranks.agreeing() as facts:
            if weights is not None and weights not in FORMATS:
                raise ValueError(
                    f"weights is {weights!r}, but it must be one of: {', '.join(FORMATS)}"
                )
            if cache not in ("auto", *CACHES):
                raise ValueError(
                    f"cache is {cache!r}, but it must be one of: auto, {', '.join(CACHES)}"
                )
            checkpoint, default = read()
            a, formats = checkpoint.architecture, choose_formats(checkpoint, weights or default)
            if type(a) in _PACKERS and ranks.count > 1:
                raise ValueError("Qwen3.5 and Gemma 4 run on one rank, with no process_group")
            facts |= {"their configurations": a, "weights": sorted(formats.items()), "cache": cache}
        with ranks.agreeing() as facts:
            packer = _PACKERS.get(type(a), Packer)(checkpoint, formats, ranks)
            packed = packer.pack()
            facts["their checkpoints"] = packer.digest
        if cache == "auto":
            safe = ranks.from_all(np.array([f16_is_safe(a, packed)], np.uint8))
            cache = "f16" if all(safe) else "bf16"
        self.architecture, self.weights, self.cache, self.ranks = a, packed, cache, ranks
        tied = packed.head[0].weights is packed.embedding
        sizes = [math.prod(tensor.shape) for tensor in checkpoint.tensors.values()]
        self.parameters: int = sum(sizes) - tied * a.vocabulary * a.width
        self._description = checkpoint.description
        self._identity = uuid.uuid4()  # by which a pool knows its model

    # ---- What it is ----

    @cached_property
    def tokenizer(self) -> Any:
        """Transformers' tokenizer for the model, with its chat template."""
        return self._description.tokenizer()

    @cached_property
    def config(self) -> Any:
        """Transformers' configuration. Changing it changes nothing."""
        return self._description.config()

    @cached_property
    def generation_config(self) -> Any:
        """Transformers' record of how the model's files say to sample and to stop."""
        return self._description.generation_config()

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """The tokens that end an answer."""
        return frozenset(self._description.end_tokens)

    @property
    def vocabulary(self) -> int:
        """How many logits a token has."""
        return self.architecture.vocabulary

    @property
    def nbytes(self) -> int:
        """The size of this rank's packed weights."""
        return self.weights.nbytes

    @property
    def page_bytes(self) -> int:
        """The size of a page on this rank."""
        return int(self._page().itemsize)

    # ---- Its cache ----

    def _page(self) -> Any:
        a, own = self.architecture, self.ranks.share(self.architecture.kv_heads)
        if isinstance(a, Gemma4):
            return a.page_dtype(self.cache)
        layers = sum(not layer.recurrent for layer in a.layers)
        return page_dtype(self.cache, max(1, layers), own.stop - own.start, a.channels)

    def new_pool(self, pages: int, memory: Any = None, *, slots: int = 0) -> Pool:
        """Make room for the keys and values of `pages` times `page_length` tokens.

        `memory` is a writable buffer of your own for it, of `page_bytes` for each page. A model
        with recurrent layers also needs `slots`, one for each sequence that it has at a time.
        """
        pool = Pool(self._identity, self._page(), pages, memory)
        if isinstance(self.architecture, Hybrid):
            pool.states = Pool(self._identity, self.architecture.state_dtype(), slots)
        return pool

    def owns(self, pool: object) -> bool:
        """Whether this is a pool from `new_pool`, or a copy of one."""
        return isinstance(pool, Pool) and pool.owner == self._identity

    # ---- Running it ----

    def embed(self, tokens: Array) -> Array:
        """Return the tokens' embeddings, which `step` takes in their place."""
        return tk.unpack_weights(self.weights.embedding, tokens, self.architecture.embedding_scale)

    def step(
        self,
        pool: Pool,
        tokens: Array,
        query_lengths: Array,
        lengths: Array,
        page_table: Array,
        *,
        rows: Array | Literal["all"] | None = None,
        hidden_states: bool = False,
        positions: Array | None = None,
        state_slots: Array | None = None,
    ) -> Array:
        """Add tokens to the cache, and return f32 [sequences, vocabulary] for each one's last.

        `tokens` has the new ids of one sequence after another, or their embeddings. The next three
        are as `attention` takes them, so `lengths` includes the new tokens. A sequence with none
        gets zeros. `rows` asks for the results of other tokens, by their indices in `tokens`; an
        index that is masked gets zeros. `hidden_states` asks for the last norm's output in place of
        logits. `positions` are for RoPE, and by default the tokens' places in their sequences.
        `state_slots` has each sequence's slot in the pool, for a model with recurrent layers.
        """
        with self.ranks.agreeing("; to sample, give them all one seed") as facts:
            if not self.owns(pool):
                raise ValueError("pool must come from this decoder's new_pool")
            arguments = tokens, query_lengths, lengths, page_table, positions, rows
            batch = checked_batch(self.architecture, len(pool.pages), *arguments)
            if pool.states is not None:
                batch = with_states(batch, pool.states.pages, state_slots, query_lengths)
            if self.ranks.count > 1:
                facts |= batch.facts() | {"hidden_states": bool(hidden_states)}
                facts["what their caches hold"] = pool.history
        if facts:
            pool.history = digest(batch.tokens, pool.history)

        x = self._hidden_states(pool, batch)
        count = len(x) if batch.wanted is None else len(batch.wanted)
        result = np.empty((count, x.shape[1] if hidden_states else self.vocabulary), np.float32)
        if hidden_states:
            result[: len(x)] = x
        else:
            self.logits(x, result[: len(x)])
        if batch.wanted is not None:
            _spread(result, batch.wanted)
        return result

    def logits(self, hidden_states: Array, out: Array = None) -> Array:
        """Return the logits for rows of the hidden states that `step` gives."""
        out = np.empty((len(hidden_states), self.vocabulary), np.float32) if out is None else out
        if len(out):
            shares = self.ranks.shares(self.vocabulary)
            multiply(Input(hidden_states), self.weights.head, out[:, shares[self.ranks.own]])
            self.ranks.gather(out, shares)
            if cap := np.float32(self.architecture.softcap):
                for row in out[:, None]:
                    tk.activate_quant(row / cap, activation="tanh", out=row)
                    row *= cap
        return out

    def _hidden_states(self, pool: Pool, b: Batch) -> Array:
        if 0 < len(b.tokens) <= MOST_TOKENS:
            return self._run(pool, b)
        states = np.empty((len(b.rows), self.architecture.width), np.float32)
        for piece, places in b.pieces(MOST_TOKENS):
            states[places] = self._run(pool, piece)
        return states

    def _run(self, pool: Pool, b: Batch) -> Array:
        """The result may be the step's own buffer, which its next run writes over."""
        tokens, (sequences, pages) = len(b.tokens), b.table.shape
        kept, embedded = min(len(b.rows), tokens), not isinstance(b.tokens, list)
        step = self._step_for(pool, Shape(tokens, kept, sequences, _table_width(pages), embedded))
        step.take(b)
        in_order = kept < tokens or b.rows == list(range(tokens))
        return step.run() if in_order else step.run()[b.rows]

    def _step_for(self, pool: Pool, shape: Shape) -> Step:
        key = shape, current_options()
        step: Step | None = pool.steps.pop(key, None)
        if step is None:
            model = Model(self.architecture, self.weights, self.cache, self.ranks)
            if pool.states is not None:
                step = HybridStep(model, pool.pages, pool.states.pages, shape)
            elif isinstance(self.architecture, Gemma4):
                step = Gemma4Step(model, pool.pages, shape)
            else:
                step = Step(model, pool.pages, shape)
        if shape.tokens <= MOST_KEPT_TOKENS:
            pool.steps[key] = step
            if len(pool.steps) > MOST_KEPT_STEPS:
                del pool.steps[next(iter(pool.steps))]
        return step
