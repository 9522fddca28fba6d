"""The caller's frame, whichever library made it, and the checked columns read from it."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.partitioned import is_dask
from glmlogit.blocks.threads import LONG_COLUMN
from glmlogit.data.columns import Column, Columns
from glmlogit.data.labels import in_code_order, value_labels
from glmlogit.data.reading import guards
from glmlogit.data.reading.dtypes import from_narwhals, number_type, read_column, read_labels
from glmlogit.data.roles import LABELS, Roles, role_key
from glmlogit.errors import DataError, NotDefinedError, no_column
from glmlogit.formula.decimals import EXACT_INTEGERS, typed_constant, unwidened
from glmlogit.formula.terms import Formula

# From this many columns, taking a short frame's floats as one array beats a Series for each.
WIDE = 4


class Frame:
    """Read access to columns by name. Spaces around a header are ignored."""

    def __init__(self, data: Any) -> None:
        self._data = data = _as_table(data)
        headers = (
            data.columns.tolist() if isinstance(data, pd.DataFrame) else list(data.collect_schema())
        )
        self._headers: dict[str, list[Any]] = {}
        exact = set(map(str, headers))
        for header in headers:
            name = str(header).strip()
            self._headers.setdefault(str(header) if name in exact else name, []).append(header)
        self.names, self.value_labels = tuple(self._headers), value_labels(data)

    def header(self, name: str) -> Any:
        """Return the frame's own label for a column, which must be there exactly once."""
        found = self._headers.get(name) or self._headers.get(name.strip())
        if not found:
            raise DataError(no_column(name, self.names))
        if len(found) > 1:
            raise DataError(f"The data have {len(found)} columns named {name!r}. Keep only one.")
        return found[0]

    def float32(self) -> frozenset[str]:
        """Return the names of the columns that are stored as float32."""
        if isinstance(self._data, pd.DataFrame):
            types = zip(self._data.columns.tolist(), self._data.dtypes.tolist(), strict=True)
            narrow = {header for header, dtype in types if number_type(dtype) == np.float32}
        else:
            types = self._data.collect_schema().items()
            narrow = {header for header, dtype in types if dtype == narwhals.Float32}
        return frozenset(name for name, found in self._headers.items() if found[0] in narrow)

    def read(self, names: Sequence[str], roles: Roles) -> tuple[dict[str, Any], pd.Index]:
        """Return these columns and the roles', each as a Series or a Column, and the row labels."""
        headers = {name: self.header(name) for name in (*names, *roles.named.values())}
        frame, taken = self._data, roles.named.values()
        if isinstance(frame, pd.DataFrame):
            floats = _floats(frame, {name: headers[name] for name in names if name not in taken})
            return floats | {
                n: frame[h] for n, h in headers.items() if n not in floats
            }, frame.index
        if isinstance(frame, narwhals.LazyFrame):
            # polars would take these names for patterns.
            plain = not any(header == "*" or header.startswith("^") for header in headers.values())
            frame = (frame.select([*{*headers.values()}]) if headers and plain else frame).collect()
        return {n: from_narwhals(frame, h) for n, h in headers.items()}, pd.RangeIndex(len(frame))

    def copy_of(self, names: Iterable[str]) -> Any:
        """Return a frame of those of these columns that are there, safe from later changes."""
        headers = [self.header(name) for name in dict.fromkeys(names) if name in self.names]
        if isinstance(self._data, pd.DataFrame):
            return self._data[headers].copy()
        return self._data.select(headers).lazy().collect().to_native()

    def with_zeros(self, name: str) -> Any:
        """Return the data with a further column, of zeros."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.assign(**{name: 0})
        return self._data.with_columns(narwhals.lit(0).alias(name)).to_native()

    def with_copies(self, donors: Mapping[str, tuple[Array, Array]]) -> Any:
        """Return a copy, in which some rows of each column have the values of other rows."""
        frame = self._data.collect() if isinstance(self._data, narwhals.LazyFrame) else self._data
        changed = {}
        for name, (rows, sources) in donors.items():
            order = np.arange(len(frame))
            order[rows] = sources
            changed[self.header(name)] = order
        if not isinstance(frame, pd.DataFrame):
            return frame.with_columns(
                frame.get_column(header)[order] for header, order in changed.items()
            ).to_native()
        frame = frame.copy()
        for header, order in changed.items():
            frame[header] = frame[header].take(order).set_axis(frame.index)
        return frame


def read_columns(frame: Frame, formula: Formula, roles: Roles, response: bool = True) -> Columns:
    """Read and check the formula's columns, perhaps without the response's, and the roles'."""
    names = formula.columns if response else formula.variables
    series, index = frame.read(names, roles)
    columns = {name: read_column(name, series[name], name in formula.identifiers) for name in names}
    for name, column in columns.items():
        guards.refuse_dates(name, column)
        if name in frame.value_labels:
            columns[name] = in_code_order(column, frame.value_labels[name])
    if formula.float32:
        # New rows of a float32 frame often come back widened, as from to_dict() or iloc[].
        for name in formula.float32.intersection(names) - frame.float32():
            if columns[name].values.dtype == float:
                columns[name] = replace(columns[name], values=unwidened(columns[name].values))
    return Columns(columns | read_roles(series, index, roles), index)


def read_roles(series: Mapping[str, Any], index: pd.Index, roles: Roles) -> dict[str, Column]:
    """Check the column of each role."""
    columns = {}
    for role, name in roles.named.items():
        if role in LABELS:
            columns[role_key(role)] = column = read_labels(name, series[name])
            guards.refuse_case_twins(name, column)
        else:
            column = read_column(name, series[name])
            columns[role_key(role)] = guards.checked_role(role, name, column, Columns({}, index))
    return columns


def _as_table(data: Any) -> Any:
    """Return the data as a pandas or a narwhals frame."""
    if is_dask(data):
        raise NotDefinedError(
            "This would gather every row of the Dask frame in this process, so it does not "
            "run. Pass a sample that fits in memory: frame.sample(frac=...).compute()."
        )
    try:
        if isinstance(data, pd.Series):
            return data.to_frame().T.infer_objects()
        if isinstance(data, Mapping):
            scalars = all(map(pd.api.types.is_scalar, data.values()))
            return pd.DataFrame([data] if scalars else {k: _exact(v) for k, v in data.items()})
        if isinstance(data, pd.DataFrame):
            return data
        if (arrow := sys.modules.get("pyarrow")) and isinstance(data, arrow.RecordBatch):
            data = arrow.Table.from_batches([data])
        table = narwhals.from_native(data, pass_through=True)
    except ValueError as error:
        raise DataError(f"The columns of data= do not make a table: {error}") from None
    if not isinstance(table, narwhals.DataFrame | narwhals.LazyFrame):
        raise DataError(
            "data= must be a pandas, polars or pyarrow table, or a dict of columns, "
            f"not {type(data).__name__}."
        )
    return table


def _exact(values: Any) -> Any:
    """Keep as objects a list that pandas would round to float64 because it has a gap."""
    if not isinstance(values, list | tuple) or len(types := set(map(type, values))) < 2:
        return values
    long = any(isinstance(v, int | np.integer) and abs(int(v)) >= EXACT_INTEGERS for v in values)
    if types & {np.float32, np.float16}:
        values = typed_constant(values)
    return np.array(values, object) if long else values


def _floats(frame: pd.DataFrame, headers: Mapping[str, Any]) -> dict[str, Column]:
    """Return the float64 columns among these at once, if they are several and short."""
    if len(headers) < WIDE or len(frame) >= LONG_COLUMN:
        return {}
    places = {header: place for place, header in enumerate(frame.columns.tolist())}
    plain = [isinstance(dtype, np.dtypes.Float64DType) for dtype in frame.dtypes.tolist()]
    chosen = {name: places[header] for name, header in headers.items() if plain[places[header]]}
    values = np.ascontiguousarray(frame.take(list(chosen.values()), axis=1).to_numpy().T)
    return {name: Column("number", row) for name, row in zip(chosen, values, strict=True)}
