"""A decoder's step as one recording, from its tokens to its logits."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np

from tilekey._options import counted, record
from tilekey.lab._programs import Step

if TYPE_CHECKING:
    from tilekey.models import Decoder

_MOST_CONTEXT = 1 << 22
_ORDINARY = 0x38  # a byte that makes a finite, normal number in every format of a cache


def _check_memory(size: int) -> None:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if size > total:
        raise MemoryError(
            f"the step needs {size / 1e9:.1f} GB, but the machine has {total / 1e9:.1f};"
            " explain needs none"
        )


def record_step(
    model: Decoder | str | os.PathLike[str],
    weights: str | None = None,
    cache: str = "auto",
    *,
    context: int = 4096,
    sequences: int = 1,
    tokens: int = 1,
    runnable: bool = True,
) -> Step:
    """Record a step that adds `tokens` to each of some sequences, which then have `context`.

    `model` is a decoder, or what `load_decoder` takes. A config.json, or one of the shapes 135m,
    1b, 8b and 70b, gets made-up weights. If the step need not be `runnable`, no weights are read,
    downloaded or held.
    """
    from tilekey.models import Decoder, _made_up, load_decoder
    from tilekey.models._decoder import MOST_TOKENS

    counted("context", context, _MOST_CONTEXT)
    counted("tokens", tokens, min(context, MOST_TOKENS))
    counted("sequences", sequences, MOST_TOKENS // tokens)
    made_up = not isinstance(model, Decoder) and (not runnable or _made_up.is_only_a_shape(model))
    if isinstance(model, Decoder):
        if weights is not None or cache != "auto":
            raise TypeError("a decoder has its weights and its cache already")
        if model.ranks.count > 1:
            raise ValueError("a step over several ranks is not one program")
        decoder, name = model, "A decoder"
    else:
        load = _made_up.empty_decoder if made_up else load_decoder
        decoder, name = load(model, weights, cache), os.fspath(model)

    table = np.arange(sequences * -(-context // decoder.page_length)).reshape(sequences, -1)
    if runnable:
        _check_memory(decoder.nbytes + table.size * decoder.page_bytes)
    pool = decoder.new_pool(table.size if runnable else 1, slots=sequences)
    if runnable:
        pool.pages.view(np.uint8)[...] = _ORDINARY  # or all its pages would be the same one
        if made_up:
            _made_up.fill(decoder)
    for taken in pool.views().state_lengths:
        taken[...] = context - tokens

    ids = np.random.default_rng(0).integers(decoder.vocabulary, size=sequences * tokens)
    lengths = [tokens] * sequences, [context] * sequences
    slots = np.arange(sequences) if decoder.architecture.recurrent else None
    with record(run=False) as recording, np.errstate(all="ignore"):
        decoder.step(pool, ids, *lengths, table % len(pool), state_slots=slots)

    new = f"{tokens} new token{'s' * (tokens > 1)}"
    new += f" in each of {sequences} sequences" * (sequences > 1)
    title = f"{name}, {decoder.nbytes / 1e9:.3g} GB: {new} at a context of {context}"
    names = [(matrix.data, product) for matrix, product in decoder.weights.matrices().items()]
    return Step(recording, title, sequences * tokens, names, runnable)
