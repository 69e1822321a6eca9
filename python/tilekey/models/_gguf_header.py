"""A GGUF file's header: its keys, and where its tensors lie. The work is linear in its size."""

from __future__ import annotations

import math
import mmap
import struct
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilekey._arrays import Array
from tilekey._weights import LAYOUTS
from tilekey.models._tensor import FLOATS, Tensor, float_dtype

MOST_HEADER_BYTES = 256 << 20
MOST_KEYS = MOST_TENSORS = 1 << 16
MOST_ELEMENTS = 1 << 22  # of all arrays together
MOST_DIMENSIONS = 4

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_LENGTH = struct.Struct("<Q")


class _Type(NamedTuple):
    name: str
    values: int = 0  # in a block, or 0 for a type that is only named
    size: int = 0  # of a block


# ggml's types by their numbers: some that we only name, and those that we pack.
_NAMED = {16: "iq2_xxs", 17: "iq2_xs", 18: "iq3_xxs", 19: "iq1_s", 21: "iq3_s", 22: "iq2_s"}
_NAMED |= {29: "iq1_m", 34: "tq1_0", 35: "tq2_0", 40: "nvfp4"}
_TYPES = {number: _Type(name) for number, name in _NAMED.items()} | {
    layout.ggml_type: _Type(layout.name, layout.block_length, layout.ggml_bytes)
    for layout in LAYOUTS.values()
    if layout.ggml_type >= 0
}


class Header(NamedTuple):
    keys: dict[str, Any]  # arrays are lists; bytes that are not UTF-8 become U+FFFD
    tensors: dict[str, Tensor]


class _Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type: _Type
    offset: int


class _Reader:
    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self.path, self.data = path, data
        self.at, self.end = 4, min(len(data), MOST_HEADER_BYTES)
        self.elements = 0

    def damaged(self, why: str) -> ValueError:
        return ValueError(
            f"{self.path} is truncated or damaged, at {len(self.data):,} bytes: {why}"
        )

    def need(self, end: int) -> None:
        if end > len(self.data):
            raise self.damaged("its header goes on past its end")
        if end > self.end:
            raise ValueError(f"{self.path} has a header of over {MOST_HEADER_BYTES >> 20} MiB")

    def limit(self, count: int, what: str, most: int) -> None:
        if count > most:
            raise ValueError(f"{self.path} has {count:,} {what}, but the limit is {most:,}")

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        start = self.at
        self.at += count * struct.calcsize(code)
        self.need(self.at)
        return struct.unpack_from(f"<{count}{code}", self.data, start)

    def strings(self, count: int = 1) -> list[str]:
        """A vocabulary has hundreds of thousands, so this loop makes no calls of our own."""
        data, at, end, length_at, strings = self.data, self.at, self.end, _LENGTH.unpack_from, []
        for _ in range(count):
            start = at + 8
            at = start + length_at(data, at)[0] if start <= end else start
            if at > end:
                self.need(at)
            strings.append(data[start:at].decode("utf-8", "replace"))
        self.at = at
        return strings

    def value(self, key: str) -> Any:
        (kind,), count = self.numbers("I"), None
        if kind == _ARRAY:
            (kind,), (count,) = self.numbers("I"), self.numbers("Q")
            self.need(self.at + count)
            self.elements += count
            self.limit(self.elements, "elements in its arrays", MOST_ELEMENTS)
        if kind != _STRING and kind not in _NUMBERS:
            raise self.damaged(f"{key[:100]} has the type {kind}")
        read = self.strings if kind == _STRING else partial(self.numbers, _NUMBERS[kind])
        return read(1)[0] if count is None else list(read(count))

    def entry(self) -> _Entry:
        (name,), (rank,) = self.strings(), self.numbers("I")
        if not 1 <= rank <= MOST_DIMENSIONS:
            raise self.damaged(f"{name[:100]} has {rank} dimensions")
        shape, (number,), (offset,) = self.numbers("Q", rank), self.numbers("I"), self.numbers("Q")
        return _Entry(name, shape[::-1], _TYPES.get(number, _Type(f"type {number}")), offset)


def _read(path: Path, entry: _Entry, offset: int, size: int) -> Array:
    data = np.fromfile(path, np.uint8, size, offset=offset)
    if len(data) < size:
        raise ValueError(f"{path} was truncated while it was being read")
    rows = data.reshape(*entry.shape[:-1], -1)
    return rows.view(float_dtype(entry.type.name)) if entry.type.name in FLOATS else rows


def _unreadable(path: Path, entry: _Entry) -> Array:
    raise ValueError(f"{path}: {entry.name} is {entry.type.name.upper()}, which cannot be read")


def _place(r: _Reader, entries: list[_Entry], alignment: int) -> dict[str, Tensor]:
    """As in ggml, each tensor must start where the last one's padding ends."""
    start, tensors = r.at + -r.at % alignment, {}
    expected: int | None = 0  # unknown after a type that is only named
    for entry in entries:
        name, shape, kind, offset = entry
        if name in tensors:
            raise r.damaged(f"it has two tensors {name}")
        if offset % alignment or expected not in (None, offset):
            raise r.damaged(f"{name} has the offset {offset}")
        if not kind.values:
            expected = None
            tensors[name] = Tensor(name, shape, kind.name, partial(_unreadable, r.path, entry))
            continue
        if 0 in shape or shape[-1] % kind.values:
            raise r.damaged(f"{name} is {kind.name.upper()} with the shape {list(shape)}")
        size = math.prod(shape) // kind.values * kind.size
        if start + offset + size > len(r.data):
            raise r.damaged(f"{name} goes on past its end")
        expected = offset + size + -size % alignment
        read = partial(_read, r.path, entry, start + offset, size)
        tensors[name] = Tensor(name, shape, kind.name, read)
    return tensors


def _parse(r: _Reader) -> Header:
    (version,) = r.numbers("I")
    if version in (2 << 24, 3 << 24):
        raise ValueError(f"{r.path} has the other byte order")
    if version not in (2, 3):
        raise ValueError(f"{r.path} is of GGUF version {version}, but it must be 2 or 3")
    tensor_count, key_count = r.numbers("Q", 2)
    r.need(r.at + tensor_count + key_count)
    r.limit(tensor_count, "tensors", MOST_TENSORS)
    r.limit(key_count, "keys", MOST_KEYS)
    keys: dict[str, Any] = {}
    for _ in range(key_count):
        (key,) = r.strings()
        if key in keys:
            raise r.damaged(f"it has two keys {key[:100]}")
        keys[key] = r.value(key)
    alignment = keys.get("general.alignment", 32)
    if type(alignment) is not int or alignment < 1 or alignment & (alignment - 1):
        raise r.damaged("general.alignment is not a power of two")
    return Header(keys, _place(r, [r.entry() for _ in range(tensor_count)], alignment))


def read_header(path: Path) -> Header:
    """Whatever the file holds, the only error about it is a ValueError that names it."""
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ValueError(
                f"{path} is not a GGUF file; a model in safetensors is named by its folder"
            )
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _parse(_Reader(path, data))
