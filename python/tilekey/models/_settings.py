"""The settings in a user's file, each checked as it is taken, and named as the file names it."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Collection, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

REQUIRED: Any = object()


class Settings:
    """`origin` is the file, and `prefix` what its keys start with. A null counts as absent."""

    def __init__(self, origin: object, values: Mapping[str, Any], prefix: str = "") -> None:
        self.origin, self.values, self.prefix = origin, values, prefix
        self.taken: set[str] = set()

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        self.taken.add(key)
        value = self.values.get(key)
        if value is None and default is REQUIRED:
            raise ValueError(f"{self.origin} has no {self.prefix}{key}")
        return default if value is None else value

    def wrong(self, key: str, rule: str) -> ValueError:
        value = reprlib.repr(self.values.get(key))
        return ValueError(f"{self.origin}: {self.prefix}{key} is {value}, but it must be {rule}")

    def unsupported(self, key: str) -> ValueError:
        return ValueError(f"{self.origin} sets {self.prefix}{key}, which is not supported")

    def count(
        self, key: str, default: Any = REQUIRED, least: int = 1, most: int = 2**31 - 1
    ) -> Any:
        """An integer. GGUF may repeat it for every layer."""
        value = self.get(key, default)
        if value is default:
            return value
        if isinstance(value, list) and value:
            if any(other != value[0] for other in value):
                raise self.wrong(key, "the same for every layer")
            value = value[0]
        if (
            isinstance(value, bool)
            or not isinstance(value, Integral)
            or not least <= int(value) <= most
        ):
            raise self.wrong(key, f"an integer from {least} to {most}")
        return int(value)

    def number(self, key: str, default: Any = REQUIRED, *, above: float | None = 0) -> Any:
        """A finite number, which is `above` a bound or, without one, not negative."""
        value = self.get(key, default)
        if value is default:
            return value
        valid = (
            isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 1e300
        )
        if not valid or (above is not None and value <= above):
            bound = "at least 0" if above is None else f"over {above}"
            raise self.wrong(key, f"a finite number, {bound}")
        return value

    def choice(self, key: str, choices: Collection[Any], default: Any = REQUIRED) -> Any:
        value = self.get(key, default)
        if value not in list(choices):
            raise self.wrong(key, f"one of: {', '.join(map(str, choices))}")
        return value

    def section(self, key: str) -> Settings:
        if not isinstance(self.get(key), Mapping):
            raise self.wrong(key, "an object")
        return Settings(self.origin, self.values[key], f"{self.prefix}{key}.")

    def left(self) -> list[str]:
        """The keys that nothing has asked for."""
        return [key for key in self.values if key not in self.taken]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (RecursionError, ValueError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def read_settings(path: Path) -> Settings:
    values = read_json(path)
    if not isinstance(values, dict):
        raise ValueError(f"{path} must hold a JSON object")
    return Settings(path, values)
