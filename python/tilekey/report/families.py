"""Which lengths vary among some cases, and the families of shapes that share the others."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from tilekey.report.results import Case

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def varying(cases: list[Case]) -> list[int]:
    """The dimensions, starting with the one that has the most different lengths."""
    return sorted(range(len(cases[0].shape)), key=lambda d: -len({c.shape[d] for c in cases}))


def families(cases: list[Case], free: Sequence[int]) -> dict[str, list[Case]]:
    """The cases that differ only in the `free` dimensions, under a name that says how they differ
    from the rest."""
    named = [d for d in varying(cases) if d not in free and len({c.shape[d] for c in cases}) > 1]
    in_order = sorted(cases, key=lambda case: [case.shape[d] for d in (*named, *free)])
    return grouped(in_order, lambda c: ", ".join(f"{c.axes[d]} {c.shape[d]}" for d in named))


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most so many, evenly from the first to the last."""
    count = min(len(items), most)
    return [items[i * (len(items) - 1) // max(1, count - 1)] for i in range(count)]
