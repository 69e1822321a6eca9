"""The processes that share a model. Each computes some columns, so no sum crosses between them."""

from __future__ import annotations

import zlib
from itertools import pairwise
from typing import Any

import torch
import torch.distributed as dist

from tilekey._arrays import Array


class Ranks:
    def __init__(self, group: Any) -> None:
        self.group = group
        self.count: int = 1 if group is None else dist.get_world_size(group)
        self.own: int = 0 if group is None else dist.get_rank(group)

    def shares(self, units: int, size: int = 1) -> list[slice]:
        """Return each rank's columns, when they come in units of `size` that stay whole."""
        bounds = [-(-units * rank // self.count) * size for rank in range(self.count + 1)]
        return [slice(first, end) for first, end in pairwise(bounds)]

    def _from_all(self, own: Array) -> list[Array]:
        parts = [torch.empty_like(own) for _ in range(self.count)]
        dist.all_gather(parts, own, group=self.group)
        return parts

    def gather(self, whole: Array, shares: list[slice]) -> None:
        """Fill in the other ranks' columns of a matrix."""
        if self.count == 1 or whole.size == 0:
            return
        padded = torch.zeros(len(whole), max(s.stop - s.start for s in shares), dtype=torch.float32)
        own = whole[:, shares[self.own]]
        padded.numpy()[:, : own.shape[1]] = own
        for part, share in zip(self._from_all(padded), shares, strict=True):
            whole[:, share] = part.numpy()[:, : share.stop - share.start]

    def check_alike(self, *arrays: Array) -> None:
        if self.count == 1:
            return
        digest = torch.tensor([zlib.crc32(array.tobytes()) for array in arrays])
        if any(not torch.equal(other, digest) for other in self._from_all(digest)):
            raise ValueError("the ranks have different inputs; to sample, give them all one seed")
