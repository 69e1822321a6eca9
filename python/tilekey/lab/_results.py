"""A program's profiles over a range of cores, and what holds it back from one to the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

FORMAT, FORMAT_VERSION = "tilekey scaling", 1

MEMORY, SERIAL, WAITING, UNEVEN = "memory", "serial work", "waiting", "work that grows"


@dataclass(frozen=True)
class Profile:
    """A run on some number of cores. `steps` has a record for each line of the table."""

    cores: int
    seconds: float  # if measured, the median, with its 95% interval
    low: float
    high: float
    steps: list[dict[str, Any]]
    table: str

    def _share(self, seconds: Iterable[float]) -> float:
        return sum(seconds) / sum(s["seconds"] + s["wait_seconds"] for s in self.steps)

    @property
    def serial_share(self) -> float:
        """Of the time, in steps that every core repeats."""
        return self._share(s["seconds"] for s in self.steps if s["blocks"] == 0)

    @property
    def wait_share(self) -> float:
        """Of the time, at barriers or with no piece to take."""
        return self._share(s["wait_seconds"] for s in self.steps)


class Brake(NamedTuple):
    """Why more cores give less than their number would."""

    fewer: int
    more: int
    gain: float
    cause: str
    share: float  # of the time lost, that is lost to this cause
    step: str  # that loses most to it

    @property
    def stops(self) -> bool:
        """Whether the further cores give less than half of what they might."""
        return self.gain - 1 < (self.more / self.fewer - 1) / 2


def _parts(profile: Profile, scale: float) -> dict[str, list[float]]:
    """Each step's time, the memory's limit on that, and its waits, whatever its split."""
    parts: dict[str, list[float]] = defaultdict(lambda: [0.0] * 3)
    for s in profile.steps:
        own = parts[f"{s['step']} {s['shape']}"]
        for i, name in enumerate(("seconds", "memory_seconds", "wait_seconds")):
            own[i] += s[name] * scale
    return parts


def brake(fewer: Profile, more: Profile) -> Brake | None:
    """A step loses what it takes beyond perfect scaling. None if the whole comes within 10%."""
    ideal, real = _parts(fewer, fewer.cores / more.cores), _parts(more, 1)
    repeated = {f"{s['step']} {s['shape']}" for s in more.steps if s["blocks"] == 0}
    losses: dict[str, dict[str, float]] = defaultdict(dict)
    for step, parts in real.items():
        work, memory, waits = (max(0, a - b) for a, b in zip(parts, ideal[step], strict=True))
        memory = 0 if step in repeated else min(memory, work)
        losses[MEMORY][step], losses[WAITING][step] = memory, waits
        losses[SERIAL if step in repeated else UNEVEN][step] = work - memory
    totals = {cause: sum(steps.values()) for cause, steps in losses.items()}
    gain, cause = fewer.seconds / more.seconds, max(totals, key=totals.__getitem__)
    if gain >= 0.9 * more.cores / fewer.cores or not totals[cause]:
        return None
    step = max(losses[cause], key=losses[cause].__getitem__)
    return Brake(fewer.cores, more.cores, gain, cause, totals[cause] / sum(totals.values()), step)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """`sides` has < or > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = (zip(row, sides, widths, strict=True) for row in rows)
    return "\n".join("  ".join(f"{c:{s}{w}}" for c, s, w in row).rstrip() for row in cells)


@dataclass(frozen=True)
class Study:
    """What `explain` and `bench` return. It prints as one profile's table, or a line for each."""

    title: str
    tokens: int  # in a run, or 0
    socket_cores: int
    bandwidth: float  # of each socket, in GB/s
    modelled: list[Profile]
    measured: list[Profile]  # empty, from `explain`

    @property
    def profiles(self) -> list[Profile]:
        """The measured ones, if there are any."""
        return self.measured or self.modelled

    @property
    def unit(self) -> str:
        """Of `rate`."""
        return "tokens/s" if self.tokens else "runs/s"

    def rate(self, seconds: float) -> float:
        """For a run that takes so long."""
        return max(1, self.tokens) / seconds

    @property
    def machine(self) -> str:
        """That the model is of."""
        return f"sockets of {self.socket_cores} cores and {self.bandwidth:.5g} GB/s"

    def brakes(self) -> list[Brake | None]:
        """For each profile, what held it back from the one before."""
        return [None, *(brake(*pair) for pair in pairwise(self.profiles))]

    def stop(self) -> Brake | None:
        """The first place where scaling stops."""
        return next((b for b in self.brakes() if b and b.stops), None)

    def verdict(self) -> str:
        """The same as a sentence."""
        if not (b := self.stop()):
            return f"It scales up to {self.profiles[-1].cores} cores."
        return (
            f"Scaling stops: {b.more} cores are only {b.gain:.2f} times as fast as {b.fewer}.\n"
            f"{b.cause.capitalize()} is {b.share:.0%} of the loss, most of all in {b.step}."
        )

    def curve(self) -> list[list[str]]:
        """A heading, and a row for each number of cores."""
        rates = ["modelled", "measured"][: 1 + bool(self.measured)]
        rows = [["cores", *rates, "serial", "wait", "held back by"]]
        for model, p, b in zip(self.modelled, self.profiles, self.brakes(), strict=True):
            both = [f"{self.rate(q.seconds):.1f}" for q in (model, p)[: len(rates)]]
            shares = f"{p.serial_share:.1%}", f"{p.wait_share:.1%}"
            rows.append([str(p.cores), *both, *shares, f"{b.cause}: {b.step}" if b else ""])
        return rows

    def __str__(self) -> str:
        if len(self.profiles) > 1:
            rows = self.curve()
            table = aligned(rows, ">" * (len(rows[0]) - 1) + "<")
            about = f"In {self.unit}. The model has {self.machine}."
            return "\n".join([self.title, about, "", table, "", self.verdict()])
        (p,) = self.profiles
        about = f"{self.rate(p.seconds):.1f} {self.unit}"
        about += " in the median run." if self.measured else f", with {self.machine}."
        return f"{self.title}\n\n{p.table}That is {about}"
