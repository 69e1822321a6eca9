"""The JSON of `tilekey sweep` and `tilekey bench`, read into one form."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Candidate:
    split: str
    threads: int
    seconds: float
    low: float
    high: float
    default: bool
    tied: bool


@dataclass(frozen=True)
class Case:
    group: str  # the cases of one group differ only in shape
    name: str
    shape: tuple[int, ...]
    bytes_moved: int
    limit_seconds: float
    candidates: list[Candidate]  # the fastest first
    timeline: list[tuple[int, int, float, float]]  # thread, phase, start, end

    @property
    def label(self) -> str:
        return "x".join(map(str, self.shape)) + ("" if self.name == "yours" else f" ({self.name})")

    @property
    def default(self) -> Candidate:
        return next(c for c in self.candidates if c.default)


@dataclass(frozen=True)
class Results:
    machine: str
    caches: list[int]
    cases: list[Case]


def _time(value: Any) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{value} is not a time")
    return float(value)


def _candidates(case: Any) -> list[Candidate]:
    if "candidates" not in case:  # from bench, which gives quartiles
        seconds, spread = _time(case["seconds"]), float(case["spread"])
        bounds = seconds * (1 - spread), seconds * (1 + spread)
        return [Candidate(str(case["split"]), int(case["workers"]), seconds, *bounds, True, True)]
    found = [
        Candidate(
            str(c["split"]),
            int(c["threads"]),
            _time(c["seconds"]),
            _time(c["low"]),
            _time(c["high"]),
            default=bool(c["default"]),
            tied=bool(c["tied_with_best"]),
        )
        for c in case["candidates"]
    ]
    if not any(c.default for c in found):
        raise ValueError("a case has no default candidate")
    return sorted(found, key=lambda c: c.seconds)


def _case(case: Any) -> Case:
    dtypes = " ".join(dict.fromkeys(str(t["dtype"]) for t in case["tensors"].values()))
    fields = int(case["key"], 16) & ~(15 << 16) & (1 << 56) - 1
    settings = " ".join(word for word in str(case["settings"]).split() if word == "in-place")
    return Case(
        f"{case['operator']}, {dtypes}, key {fields:#x} {settings}".strip(),
        str(case["case"]) + (", cold" if case["cold"] else ""),
        tuple(map(int, case["shape"])),
        int(case["bytes_read"]) + int(case["bytes_written"]),
        _time(case["limit_seconds"]),
        _candidates(case),
        [
            (int(s["thread"]), int(s["phase"]), float(s["start"]), float(s["end"]))
            for s in case.get("timeline", [])
        ],
    )


def read(path: Path) -> Results:
    """Read a result file, or raise ValueError with the cause."""
    try:
        data = json.loads(path.read_bytes())
        if data["format"] not in ("tilekey sweep", "tilekey bench"):
            raise ValueError("it is not the JSON of tilekey sweep or bench")
        if data["format_version"] != FORMAT_VERSION:
            raise ValueError(f"it has format version {data['format_version']}; upgrade tilekey")
        machine = data["machine"]
        return Results(
            f"tilekey {data['tilekey']} on {machine['cpu']}",
            [int(machine[f"l{level}_bytes"]) for level in (1, 2, 3)],
            [_case(case) for case in data["results"]],
        )
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        advice = "give it what tilekey sweep --json or tilekey bench --json prints"
        raise ValueError(f"cannot read {path}: it is not JSON ({error}); {advice}") from error
    except KeyError as error:
        raise ValueError(f"cannot read {path}: it has no {error}") from error
    except (OSError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
