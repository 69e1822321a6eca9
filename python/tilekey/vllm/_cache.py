"""The pool as vLLM sees it: a layer for each page table, and for each part of a recurrent state.

All have pages of one size, so vLLM deals out the pool's pages among them, and takes back those that
have left a window. It also chooses the lengths at which states stay in its prefix cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from vllm.v1.core.single_type_kv_cache_manager import (
    FullAttentionManager,
    MambaManager,
    SlidingWindowManager,
)
from vllm.v1.kv_cache_interface import AttentionSpec, MambaSpec

from tilekey._arrays import Array
from tilekey.models import Layout, Pool
from tilekey.vllm._request import Request


def _name(number: int) -> str:
    return f"model.layers.{number}.attn"


def declared_layers(layout: Layout, page_bytes: int, config: Any) -> dict[str, Any]:
    length, caching = layout.page_length, config.cache_config.enable_prefix_caching
    page = AttentionSpec(
        block_size=length,
        num_kv_heads=1,
        head_size=1,
        dtype=torch.uint8,
        page_size_padded=page_bytes,
    )
    layers = [
        SlidingWindowManager.layer_config(page, sliding_window=window)
        if window
        else FullAttentionManager.layer_config(page)
        for window in layout.windows
    ]
    state = MambaSpec(
        block_size=length if caching else config.model_config.max_model_len,
        shapes=((page_bytes,),),
        dtypes=(torch.uint8,),
    )
    layers += [MambaManager.layer_config(state, enable_prefix_caching=caching)] * layout.state_parts
    return {_name(number): layer for number, layer in enumerate(layers)}


class Cache:
    """From the pages that vLLM gives a request for each of its groups, to `step`'s arguments."""

    def __init__(self, pool: Pool, groups: list[Any]) -> None:
        self.pool, tables = pool, len(pool.layout.windows)
        group_of = {group.layer_names[0]: place for place, group in enumerate(groups)}
        order = [group_of[_name(n)] for n in range(tables + pool.layout.state_parts)]
        self.tables = order[:tables]
        self.states = [(place, groups[place].block_size) for place in order[tables:]]

    def copy(self, source: int, target: int) -> None:
        self.pool.pages[target] = self.pool.pages[source]

    def page_tables(self, requests: list[Request]) -> Array:
        width = max(len(r.pages[group]) for r in requests for group in self.tables)
        tables = np.zeros((len(self.tables), len(requests), width), np.int32)
        for table, group in zip(tables, self.tables, strict=True):
            for row, r in zip(table, requests, strict=True):
                row[: len(r.pages[group])] = r.pages[group]
        return tables

    def advance_states(self, batch: list[tuple[Request, int]]) -> Array:
        """Return the pages in which the states are to take their new tokens.

        A state lies at its last token's place in the table. When it moves on it is copied, since
        the page that it leaves may be in the prefix cache.
        """
        slots = np.empty((len(self.states), len(batch)), np.int64)
        for part, (group, length) in zip(slots, self.states, strict=True):
            for place, (r, new) in enumerate(batch):
                before, after = (r.computed - 1) // length, (r.computed + new - 1) // length
                part[place] = r.pages[group][after]
                if 0 <= before < after:
                    self.copy(r.pages[group][before], r.pages[group][after])
        return slots
