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
from tilekey.models._hybrid import Hybrid, HybridStep
from tilekey.models._layout import CACHES, PAGE, Layout, layout_of
from tilekey.models._packing import Packer
from tilekey.models._pool import Pool
from tilekey.models._ranks import Ranks, digest
from tilekey.models._step import Input, Model, Shape, Step, multiply

MOST_TOKENS = 512  # that go through the layers together
MOST_KEPT_TOKENS = 64  # in a step whose recording and buffers are kept for the next like it
MOST_KEPT_STEPS = 16

_STEPS: dict[type, type[Step]] = {Hybrid: HybridStep, Gemma4: Gemma4Step}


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
            if type(a) in _STEPS and ranks.count > 1:
                raise ValueError("Qwen3.5 and Gemma 4 run on one rank, with no process_group")
            facts |= {"their configurations": a, "weights": sorted(formats.items()), "cache": cache}
        with ranks.agreeing() as facts:
            packer = (Gemma4Packer if isinstance(a, Gemma4) else Packer)(checkpoint, formats, ranks)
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
        return self._layout.page_bytes

    # ---- Its cache ----

    def layout(self, page_length: int = PAGE, by_kind: bool = False) -> Layout:
        """Choose what a pool's pages hold: by default some tokens, for every layer.

        With `by_kind`, layers with a window have page tables of their own, whose pages can be used
        again once they leave the window. Recurrent states then lie in pages too, and `page_length`
        is multiplied until a page has room for one layer's.
        """
        arguments = self.architecture, self.cache, self.ranks, page_length, by_kind
        return layout_of(self._identity, *arguments)

    @cached_property
    def _layout(self) -> Layout:
        return self.layout()

    def new_pool(
        self, pages: int, memory: Any = None, *, slots: int = 0, layout: Layout | None = None
    ) -> Pool:
        """Make room for the keys and values of `pages` times `page_length` tokens.

        `memory` is a writable buffer of your own for it, of `page_bytes` for each page. A model
        with recurrent layers also needs `slots`, one for each sequence that it has at a time.
        """
        layout = self._layout if layout is None else layout
        if not isinstance(layout, Layout) or layout.owner != self._identity:
            raise ValueError("layout must come from this decoder's layout")
        if slots and layout.state_parts and not layout.slot_bytes:
            raise ValueError("this layout keeps recurrent states in pages, so it takes no slots")
        return Pool(layout, pages, memory, slots)

    def owns(self, pool: object) -> bool:
        """Whether this is a pool from `new_pool`, or a copy of one."""
        return isinstance(pool, Pool) and pool.layout.owner == self._identity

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
        `state_slots` has each sequence's slot in the pool, for a model with recurrent layers. If
        the pool's layout has several page tables, or states in several parts, `page_table` and
        `state_slots` have one more dimension in front.
        """
        with self.ranks.agreeing("; to sample, give them all one seed") as facts:
            if not self.owns(pool):
                raise ValueError("pool must come from this decoder's new_pool")
            arguments = tokens, query_lengths, lengths, page_table, positions, rows
            batch = checked_batch(self.architecture, pool, *arguments)
            if pool.layout.states:
                batch = with_states(batch, pool.views().state_lengths, state_slots, query_lengths)
            if self.ranks.count > 1:
                facts |= batch.facts(pool.layout) | {"hidden_states": bool(hidden_states)}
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
        for piece, places in b.pieces(MOST_TOKENS, pool.layout.page_length):
            states[places] = self._run(pool, piece)
        return states

    def _run(self, pool: Pool, b: Batch) -> Array:
        """The result may be the step's own buffer, which its next run writes over."""
        tokens, (tables, sequences, pages) = len(b.tokens), b.tables.shape
        kept, embedded = min(len(b.rows), tokens), not isinstance(b.tokens, list)
        runs = b.runs() if kept < tokens else []
        shape = Shape(tokens, kept, sequences, len(runs), tables, _table_width(pages), embedded)
        step = self._step_for(pool, shape)
        step.take(b, runs)
        in_order = kept < tokens or b.rows == list(range(tokens))
        return step.run() if in_order else step.run()[b.rows]

    def _step_for(self, pool: Pool, shape: Shape) -> Step:
        key = shape, current_options()
        step: Step | None = pool.steps.pop(key, None)
        if step is None:
            model = Model(self.architecture, self.weights, self.cache, self.ranks)
            step = _STEPS.get(type(self.architecture), Step)(model, pool.views(), shape)
        if shape.tokens <= MOST_KEPT_TOKENS:
            pool.steps[key] = step
            if len(pool.steps) > MOST_KEPT_STEPS:
                del pool.steps[next(iter(pool.steps))]
        return step
