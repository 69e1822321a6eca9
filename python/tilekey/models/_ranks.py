"""The processes that share a model. Each computes some columns, so no sum crosses between them."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from tilekey._arrays import Array

_MOST_FACTS = 16  # every exchange has one size, so that ranks in different places still meet


class Ranks:
    """`group` is a process group of PyTorch's, or None for a process that works alone."""

    def __init__(self, group: Any = None) -> None:
        self.group = group
        self.count: int = 1 if group is None else group.size()
        self.own: int = 0 if group is None else group.rank()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.count > 1:
            raise TypeError("a model that several ranks share cannot be pickled or copied")
        return Ranks, ()

    def shares(self, units: int, size: int = 1) -> list[slice]:
        """Return each rank's columns, when they come in units of `size` that stay whole."""
        bounds = [-(-units * rank // self.count) * size for rank in range(self.count + 1)]
        return [slice(first, end) for first, end in pairwise(bounds)]

    def share(self, units: int, size: int = 1) -> slice:
        return self.shares(units, size)[self.own]

    def from_all(self, own: Array) -> list[Array]:
        if self.count == 1:
            return [own]
        import torch

        parts = [np.empty_like(own) for _ in range(self.count)]
        torch.distributed.all_gather(
            list(map(torch.from_numpy, parts)), torch.from_numpy(own), group=self.group
        )
        return parts

    def gather(self, whole: Array, shares: list[slice]) -> None:
        """Fill in the other ranks' columns of a matrix."""
        if self.count == 1 or whole.size == 0:
            return
        padded = np.zeros((len(whole), max(s.stop - s.start for s in shares)), np.float32)
        own = whole[:, shares[self.own]]
        padded[:, : own.shape[1]] = own
        for part, share in zip(self.from_all(padded), shares, strict=True):
            whole[:, share] = part[:, : share.stop - share.start]

    @contextmanager
    def agreeing(self, advice: str = "") -> Iterator[dict[str, Any]]:
        """Every rank leaves the block with an error if one does, or if their facts differ.

        The block puts its facts in the dict, by the names that the error is to use.
        """
        facts: dict[str, Any] = {}
        try:
            yield facts
        except Exception:
            self.from_all(_digests(None))
            raise
        if self.count == 1:
            return
        every = np.array(self.from_all(_digests(facts)))
        for failed in np.flatnonzero(every[:, 0] < 0):
            raise ValueError(f"rank {failed} has refused what it was given")
        differ = (every != every[0]).any(axis=0)
        if differ.any():
            names = [name for name, differs in zip(facts, differ, strict=False) if differs]
            raise ValueError(f"the ranks differ in {', '.join(names) or 'their calls'}{advice}")


def digest(fact: object, before: int = 0) -> int:
    if isinstance(fact, np.ndarray):
        return zlib.crc32(
            np.ascontiguousarray(fact).view(np.uint8).data, digest(fact.shape, before)
        )
    return zlib.crc32(repr(fact).encode(), before)


def _digests(facts: Mapping[str, Any] | None) -> Array:
    if facts is None:
        return np.full(_MOST_FACTS, -1, np.int64)
    return np.array([*map(digest, facts.values()), *[0] * (_MOST_FACTS - len(facts))], np.int64)
