"""Reading JSON of which nothing is taken on trust."""

from __future__ import annotations

import base64
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlogit.blocks.matrix import Array


class DamageError(Exception):
    """Some part of a file is not as the format says."""


def expect(condition: object, problem: str) -> None:
    """Refuse a file unless this holds."""
    if not condition:
        raise DamageError(problem)


@dataclass(frozen=True)
class Section:
    """A JSON object, and its name for messages."""

    entries: dict[str, Any]
    name: str

    def check(self, key: str, condition: object) -> None:
        """Refuse an entry unless this holds."""
        expect(condition, f"{key!r} in {self.name} is missing or invalid")

    def has(self, key: str) -> bool:
        """Whether an entry, which must be there, is other than null."""
        self.check(key, key in self.entries)
        return self.entries[key] is not None

    def get(self, key: str, *types: type) -> Any:
        """Return an entry of exactly one of these types."""
        self.check(key, key in self.entries and type(self.entries[key]) in types)
        return self.entries[key]

    def items(self, key: str, *types: type) -> list[Any]:
        """Return a list whose items have these types."""
        values: list[Any] = self.get(key, list)
        self.check(key, all(type(value) in types for value in values))
        return values

    def section(self, key: str) -> Section:
        """Return an object."""
        return Section(self.get(key, dict), repr(key))

    def sections(self, key: str) -> list[Section]:
        """Return a list of objects."""
        return [Section(entries, repr(key)) for entries in self.items(key, dict)]

    def whole(self, key: str, below: int) -> int:
        """Return a whole number from 0 up to, but not including, a bound."""
        value: int = self.get(key, int)
        self.check(key, 0 <= value < below)
        return value

    def labels(self, key: str) -> tuple[Hashable, ...]:
        """Return one or more distinct labels."""
        values = self.items(key, str, int, float, bool)
        self.check(key, 0 < len(values) == len(set(values)))
        return tuple(values)

    def array(self, key: str, *shape: int | None, gaps: bool = False) -> Array:
        """Return finite numbers of this shape, where None is any length; null is NaN in `gaps`."""
        try:
            entry = self.get(key, list, int, float, dict)
            values = _unpacked(self.section(key)) if type(entry) is dict else np.array(entry, float)
        except (ValueError, TypeError, OverflowError):
            raise DamageError(f"{key!r} in {self.name} is not an array of numbers") from None
        if values.shape == (0,) and len(shape) == 2:
            values = values.reshape(0, shape[1] or 0)
        fits = all(size in (None, found) for size, found in zip(shape, values.shape, strict=False))
        known = np.isfinite(values) | (gaps & np.isnan(values))
        self.check(key, values.ndim == len(shape) and fits and known.all())
        return values

    def number(self, key: str) -> float:
        """Return a finite number."""
        return float(self.array(key))

    def positions(self, key: str, low: int, below: int, count: int | None = None) -> Array:
        """Return whole numbers within a range, of which none but a negative one is repeated."""
        values = self.array(key, count)
        used = values[values >= 0]
        inside = ((values >= low) & (values < below) & (values % 1 == 0)).all()
        self.check(key, inside and len(np.unique(used)) == len(used))
        return values.astype(np.intp)


def packed(values: Array) -> dict[str, Any]:
    """Return an array's exact bytes as text, which takes under half the space of its digits."""
    text = base64.b64encode(values.astype("<f8").tobytes()).decode()
    return {"shape": list(values.shape), "base64": text}


def _unpacked(saved: Section) -> Array:
    content = base64.b64decode(saved.get("base64", str), validate=True)
    return np.frombuffer(content, "<f8").reshape(saved.items("shape", int)).astype(float)


def with_gaps(values: Array) -> Any:
    """Return nested lists in which NaN, which JSON lacks, is None."""
    return np.where(np.isnan(values), None, values.astype(object)).tolist()  # type: ignore[call-overload]
