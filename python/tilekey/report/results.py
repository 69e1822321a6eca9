"""The JSON of `tilekey sweep` and `tilekey bench`, read into one form, and that of a study."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tilekey.lab._results import FORMAT, Profile, Study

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
    unsure: bool = False
    modelled_seconds: float | None = None
    least_ratio: float | None = None  # to the fastest, round by round: its interval's low end


@dataclass(frozen=True)
class Machine:
    name: str
    caches: tuple[int, ...]


@dataclass(frozen=True)
class Case:
    machine: Machine
    group: str  # the cases of one group differ only in shape
    name: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]  # what the operator calls each length
    bytes_moved: int
    memory_seconds: float
    multiply_adds: float
    arithmetic_seconds: float
    candidates: list[Candidate]  # the fastest first
    timeline: list[tuple[int, int, float, float]]  # thread, phase, start, end
    modelled_scaling: dict[int, float]  # seconds, by the number of cores
    warnings: list[str]

    @property
    def label(self) -> str:
        return "x".join(map(str, self.shape)) + ("" if self.name == "yours" else f" ({self.name})")

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    @property
    def default(self) -> Candidate:
        return next(c for c in self.candidates if c.default)

    def standing(self, c: Candidate) -> Literal["tie", "unsure", "behind"]:
        """Against the fastest. A gap within the noise is a tie, unless it is too wide for one."""
        ratio = c.seconds / self.best.seconds
        if c.tied or ratio <= 1.01:
            return "tie"
        if (c.least_ratio or c.low / self.best.high) > 1.01:
            return "behind"
        return "tie" if ratio <= 1.05 else "unsure"


@dataclass(frozen=True)
class Results:
    path: Path
    about: str
    interrupted: bool
    cases: list[Case]
    study: Study | None = None


def verdict(old: Case, new: Case) -> str:
    """Whether the default got "faster" or "slower", or the intervals overlap in a "tie"."""
    if new.default.high < old.default.low:
        return "faster"
    return "slower" if new.default.low > old.default.high else "tie"


def _time(value: Any) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{value} is not a time")
    return float(value)


def _modelled(record: Any) -> float | None:
    return _time(record["modelled_seconds"]) if "modelled_seconds" in record else None


def _candidates(case: Any) -> list[Candidate]:
    if "candidates" not in case:  # from bench, which gives quartiles
        seconds, spread = _time(case["seconds"]), abs(float(case["spread"]))
        times = seconds, seconds * (1 - spread), seconds * (1 + spread)
        split, threads = str(case["split"]), int(case["workers"])
        return [Candidate(split, threads, *times, True, True, False, _modelled(case))]
    found = [
        Candidate(
            str(c["split"]),
            int(c["threads"]),
            _time(c["seconds"]),
            _time(c["low"]),
            _time(c["high"]),
            default=bool(c["default"]),
            tied=bool(c["tied_with_best"]),
            unsure=bool(c.get("unsure")),
            modelled_seconds=_modelled(c),
            least_ratio=float(c["ratio_low"]) if c.get("ratio_low") else None,
        )
        for c in case["candidates"]
    ]
    if not any(c.default for c in found):
        raise ValueError("a case has no default candidate")
    return sorted(found, key=lambda c: c.seconds)


def _case(case: Any, machine: Machine) -> Case:
    """Members that version 1 has not always had are optional."""
    dtypes = " ".join(dict.fromkeys(str(t["dtype"]) for t in case["tensors"].values()))
    fields = int(case["key"], 16) & ~(15 << 16) & (1 << 56) - 1
    notes = [word for word in str(case["settings"]).split() if word == "in-place"]
    notes += ["cold"] if case["cold"] else []
    shape = tuple(map(int, case["shape"]))
    axes = tuple(map(str, case.get("axes", (f"length {d + 1}" for d in range(len(shape))))))
    if len(axes) != len(shape):
        raise ValueError("a case does not name each length of its shape")
    multiply_adds = float(case.get("multiply_adds", 0))
    return Case(
        machine,
        ", ".join([str(case["operator"]), dtypes, f"key {fields:#x}", *notes]),
        str(case["case"]),
        shape,
        axes,
        int(case["bytes_read"]) + int(case["bytes_written"]),
        _time(case.get("memory_seconds", case["limit_seconds"])),
        multiply_adds,
        _time(case["arithmetic_seconds"]) if multiply_adds else 0,
        _candidates(case),
        [
            (int(s["thread"]), int(s["phase"]), float(s["start"]), float(s["end"]))
            for s in case.get("timeline", [])
        ],
        {int(s["cores"]): _time(s["seconds"]) for s in case.get("modelled_scaling", [])},
        list(map(str, case.get("warnings", []))),
    )


def _profile(p: Any) -> Profile:
    steps: list[dict[str, Any]] = [
        {name: str(s[name]) for name in ("step", "shape")}
        | {name: float(s[name]) for name in ("blocks", "seconds", "wait_seconds", "memory_seconds")}
        for s in p["steps"]
    ]
    _time(sum(s["seconds"] + s["wait_seconds"] for s in steps))
    if int(p["cores"]) < 1:
        raise ValueError(f"{p['cores']} is not a number of cores")
    seconds, low, high = (_time(p[name]) for name in ("seconds", "low", "high"))
    return Profile(int(p["cores"]), seconds, low, high, steps, str(p["table"]))


def _study(data: Any) -> Study:
    modelled, measured = (list(map(_profile, data[name])) for name in ("modelled", "measured"))
    if not modelled or len(measured) not in (0, len(modelled)):
        raise ValueError("it must have a modelled profile for each number of cores")
    machine = int(data["socket_cores"]), float(data["bandwidth"])
    return Study(str(data["title"]), int(data["tokens"]), *machine, modelled, measured)


def read(path: Path) -> Results:
    """Read a result file, or raise ValueError with the cause."""
    try:
        data = json.loads(path.read_bytes())
        if data["format"] not in ("tilekey sweep", "tilekey bench", FORMAT):
            raise ValueError("it is not the JSON of tilekey sweep or bench, or of a step's explain")
        if data["format_version"] != FORMAT_VERSION:
            raise ValueError(f"it has format version {data['format_version']}; upgrade tilekey")
        about = (
            f"tilekey {data['tilekey']} on {data['machine']['cpu']}, {data.get('date', 'undated')}"
        )
        if data["format"] == FORMAT:
            return Results(path, about, False, [], _study(data))
        caches = tuple(int(data["machine"][f"l{level}_bytes"]) for level in (1, 2, 3))
        machine = Machine(str(data["machine"]["cpu"]), caches)
        return Results(
            path,
            about,
            bool(data.get("interrupted")),
            [_case(case, machine) for case in data["results"]],
        )
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        advice = "give it what tilekey sweep --json or tilekey bench --json prints"
        raise ValueError(f"cannot read {path}: it is not JSON ({error}); {advice}") from error
    except KeyError as error:
        raise ValueError(f"cannot read {path}: it has no {error}") from error
    except (OSError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
