"""Several completed copies of one frame, as multiple imputation gives them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column, Columns, role_values
from glmlogit.data.reading.frames import Frame
from glmlogit.data.roles import role_key
from glmlogit.errors import DataError, listing

Read = TypeVar("Read")


@dataclass(frozen=True, eq=False)
class Completions(Sequence[Any]):
    """Imputed frames, each of which is made only when it is asked for.

    In each, the `gaps` of a private `first` frame take the values of observed rows, their `donors`.
    Those that were `made` for the user are kept, since the user may change them.
    """

    first: Any
    gaps: Mapping[str, Array]
    donors: Sequence[Mapping[str, Array]]
    made: dict[int, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.donors)

    def __getitem__(self, position: Any) -> Any:
        return self.made[position] if position in self.made else self._as_imputed(position)

    def _as_imputed(self, position: int) -> Any:
        return Frame(self.first).with_copies(self.gaps, self.donors[position])

    def hand_out(self, position: int) -> Any:
        """Return a frame for the user, and keep it unless it is an Arrow table.

        Those cannot be changed, and one with NaN in it would not equal its own copy.
        """
        frame = self[position]
        is_arrow = hasattr(type(frame), "num_rows")
        return frame if is_arrow else self.made.setdefault(position, frame)

    def snapshot(self) -> Completions:
        """Return the frames as they are now. A change to either set will not reach the other."""
        return replace(self, made={k: Frame(data).snapshot() for k, data in self.made.items()})

    def is_intact(self) -> bool:
        """Whether the user has changed nothing in any frame."""
        return all(
            data.shape == self.first.shape and Frame(data).starts_with(self._as_imputed(k))
            for k, data in self.made.items()
        )

    def has_known_gaps(self) -> bool:
        """Whether `gaps` still says which values were imputed, in frames of the same shape.

        It does if the user changed only imputed values, or added the same columns to every frame.
        Any other change may have moved the rows, or copied imputed values to other places.
        """
        if not self.made:
            return True
        if len(self[0]) != len(self.first) or not self.gaps.keys() <= {*self.example.names}:
            return False
        alike = (Frame(data).with_copies(self.gaps, self.donors[0]) for data in self)
        example = next(alike)
        return Frame(example).starts_with(self.first) and all(
            Frame(data).starts_with(example) for data in alike
        )

    @property
    def example(self) -> Frame:
        """The first frame as it is now, with any changes by the user."""
        return Frame(self.made.get(0, self.first))

    def agree_in(self, names: Collection[str]) -> bool:
        """Whether every frame is sure to have these columns just as `first` has them."""
        return not self.made and {*map(str.strip, self.gaps)}.isdisjoint(map(str.strip, names))

    def columns(self, of_first: Columns, position: int) -> Columns:
        """Turn the columns that were read from `first` into those of another imputation."""
        whole = dict(of_first.whole)
        for name in self.gaps.keys() & whole:
            values = whole[name].values.copy()
            values[self.gaps[name]] = values[self.donors[position][name]]
            whole[name] = replace(whole[name], values=values)
        return replace(of_first, whole=whole)


def is_completed(data: Any) -> bool:
    """Whether the data are a list of frames, rather than one frame or a list of its rows."""
    listed = isinstance(data, Sequence) and not isinstance(data, str | bytes)
    return (
        listed
        and all(hasattr(frame, "columns") or isinstance(frame, Mapping) for frame in data)
        and not any(
            isinstance(frame, Mapping) and all(map(pd.api.types.is_scalar, frame.values()))
            for frame in data
        )
    )


@contextmanager
def naming_frame(position: int) -> Iterator[None]:
    """Say in any error about the data which frame it is in."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In imputation {position + 1}: {error}") from None


def each_frame(frames: Sequence[Any], read: Callable[[Frame], Read]) -> list[Read]:
    """Read every frame, once it is known that they have the same columns."""
    if len(frames) < 2:
        raise DataError(
            "A list of frames is read as multiple imputations, so it needs two or more frames, "
            f"not {len(frames)}. Pass a single frame without the list."
        )
    opened, found = list(map(Frame, frames)), []
    for k, frame in enumerate(opened):
        if other := sorted(set(frame.names) ^ set(opened[0].names)):
            raise DataError(
                f"Imputations 1 and {k + 1} differ in their columns: only one of them has "
                f"{listing(other)}."
            )
        with naming_frame(k):
            found.append(read(frame))
    return found


def refuse_other_rows(completions: Sequence[Columns]) -> None:
    """Refuse frames that are not completions of the same rows."""
    first = completions[0]
    for k, rows in enumerate(completions[1:], 2):
        if not rows.index.equals(first.index):
            sizes = (
                f"{first.n_rows:,} against {rows.n_rows:,}"
                if rows.n_rows != first.n_rows
                else "in their index or its order"
            )
            raise DataError(
                f"Imputations 1 and {k} differ in their rows, {sizes}. Each must have the same "
                "rows in the same order, with the same index, and subset= must not depend on an "
                "imputed value."
            )


def stacked(completions: Sequence[Columns]) -> Columns:
    """Put the frames' rows one above another."""
    columns = {}
    for name in completions[0]:
        parts = [rows[name] for rows in completions]
        if other := [
            k
            for k, part in enumerate(parts, 1)
            if (part.levels is None) != (parts[0].levels is None)
        ]:
            raise DataError(
                f"{name!r} is numeric in only one of imputations 1 and {other[0]}. Give it the "
                "same type in every imputation."
            )
        if parts[0].levels is not None:
            levels: list[Any] = list(
                dict.fromkeys(level for part in parts for level in part.levels or ())
            )
            parts = [
                part.recoded(tuple(sorted(levels, key=str) if parts[0].kind == "text" else levels))
                for part in parts
            ]
        columns[name] = replace(parts[0], values=np.concatenate([part.values for part in parts]))
    return Columns(columns, completions[0].index.append([rows.index for rows in completions[1:]]))


def count_imputed(column: Column, m: int) -> int:
    """Count the rows in which m stacked frames disagree. A few more may have been imputed alike."""
    values = column.values.reshape(m, -1)
    return int(np.count_nonzero((values != values[0]).any(axis=0)))


def counted_once(whole: Columns, m: int) -> Columns:
    """Let the m stacked versions of a row count as one, for learning knots, scales and norms."""
    repeats = role_values(whole, "freq_weights")
    counts = (np.ones(whole.n_rows) if repeats is None else repeats) / m
    return whole.assign({role_key("freq_weights"): Column("number", counts)})
