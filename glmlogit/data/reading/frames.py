"""The caller's frame, whichever library made it, and the checked columns read from it."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.partitioned import is_dask
from glmlogit.blocks.threads import LONG_COLUMN, by_column
from glmlogit.data.columns import Column, Columns
from glmlogit.data.labels import in_code_order, still_apply, value_labels
from glmlogit.data.reading import guards
from glmlogit.data.reading.dtypes import (
    from_narwhals,
    number_type,
    read_column,
    read_labels,
    without_sas_zeros,
)
from glmlogit.data.reading.times import read_times
from glmlogit.data.roles import LABELS, Roles, role_key
from glmlogit.errors import DataError, NotDefinedError, no_column
from glmlogit.formula.decimals import EXACT_INTEGERS, typed_constant, unwidened, were_float32
from glmlogit.formula.terms import Formula

# From this many columns, taking a short frame's floats as one array beats a Series for each.
WIDE = 8
# From pandas 3, a change to a frame never reaches its shallow copies.
COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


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
        self.names = tuple(self._headers)
        self._value_labels = value_labels(data)

    def value_labels(self, name: str) -> dict[Any, str]:
        """Return the labels that the frame carries for a column's values, unless it was recoded."""
        if name not in self._value_labels or len(self._headers.get(name, ())) != 1:
            return {}
        labels = self._value_labels[name]
        return labels if still_apply(labels, self._data[self.header(name)]) else {}

    @property
    def native(self) -> Any:
        """The data in the caller's own library."""
        return self._data if isinstance(self._data, pd.DataFrame) else self._data.to_native()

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

    def widened(self, names: Collection[str]) -> set[str]:
        """Return those of these columns that were float32 before they became float64."""
        found = set()
        for name, series in self.read(list(names), Roles())[0].items() if names else ():
            may_be = isinstance(series, Column) or series.dtype.kind == "f" or series.dtype == "O"
            if may_be and were_float32(read_column(name, series).values):
                found.add(name)
        return found

    def collect(self, names: Iterable[str]) -> None:
        """Compute these columns of a lazy frame, or all if none is named, and drop the others.

        That happens only once, since each collection may give the rows in another order.
        """
        if isinstance(self._data, narwhals.LazyFrame):
            headers = set(map(self.header, names))
            # polars would take these names for patterns.
            plain = headers and not any(one == "*" or one.startswith("^") for one in headers)
            self._data = (self._data.select([*headers]) if plain else self._data).collect()

    def read(self, names: Sequence[str], roles: Roles) -> tuple[dict[str, Any], pd.Index]:
        """Return these columns and the roles', each as a Series or a Column, and the row labels."""
        self.collect([*names, *roles.named.values()])
        headers = {name: self.header(name) for name in (*names, *roles.named.values())}
        frame, taken = self._data, roles.named.values()
        if isinstance(frame, pd.DataFrame):
            floats = _floats(frame, {name: headers[name] for name in names if name not in taken})
            return floats | {
                n: frame[h] for n, h in headers.items() if n not in floats
            }, frame.index
        return {n: from_narwhals(frame, h) for n, h in headers.items()}, pd.RangeIndex(len(frame))

    def copy_of(self, names: Iterable[str]) -> Any:
        """Return a frame of those of these columns that are there, safe from later changes."""
        headers = [self.header(name) for name in dict.fromkeys(names) if name in self.names]
        if isinstance(self._data, pd.DataFrame):
            return self._data[headers].copy()
        return self._data.select(headers).to_native()

    def snapshot(self) -> Any:
        """Return the data as they are now, safe from later changes, and if possible uncopied."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.copy(deep=not COPIES_ON_WRITE)
        return self._data.clone().to_native()

    def starts_with(self, other: Any) -> bool:
        """Whether this is another frame of the same library, but for any columns at its end."""
        if not isinstance(self._data, pd.DataFrame):
            # polars finds no column of Python objects equal to another, so those are left out.
            kept = ~narwhals.selectors.by_dtype(narwhals.Object)
            own = self._data[:, : other.shape[1]].select(kept).to_native()
            return bool(own.equals(Frame(other)._data.select(kept).to_native()))
        own = self._data.iloc[:, : other.shape[1]]
        # pandas ignores the order of categories, which chooses the reference level.
        return own.equals(other) and all(
            one.categories.equals(theirs.categories)
            for one, theirs in zip(own.dtypes, other.dtypes, strict=True)
            if isinstance(one, pd.CategoricalDtype)
        )

    def with_zeros(self, name: str) -> Any:
        """Return the data with a further column, of zeros."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.assign(**{name: 0})
        return self._data.with_columns(narwhals.lit(0).alias(name)).to_native()

    def with_rows(self, order: Array, changed: Mapping[str, Array]) -> Any:
        """Return a copy with the rows at these positions, and other numbers in some columns."""
        columns = {self.header(name): values for name, values in changed.items()}
        if isinstance(self._data, pd.DataFrame):
            frame = self._data.take(order).copy()
            for header, values in columns.items():
                frame[header] = values
            return frame
        backend = self._data.implementation
        series = (narwhals.new_series(h, values, backend=backend) for h, values in columns.items())
        return self._data[order].with_columns(*series).to_native()

    def with_copies(self, rows: Mapping[str, Array], donors: Mapping[str, Array]) -> Any:
        """Return a copy, in which some `rows` of each column have the values of its `donors`."""
        frame, changed = self._data, {}
        for name, sources in donors.items():
            order = np.arange(len(frame))
            order[rows[name]] = sources
            changed[self.header(name)] = order
        if not isinstance(frame, pd.DataFrame):
            return frame.with_columns(
                frame.get_column(header)[order] for header, order in changed.items()
            ).to_native()
        frame = frame.copy()
        for header, order in changed.items():
            frame[header] = frame[header].take(order).set_axis(frame.index)
        return frame


def is_lazy(data: Any) -> bool:
    """Whether data are a lazy frame, or a list with one. Dask has a path of its own."""
    if isinstance(data, list | tuple):
        return any(map(is_lazy, data))
    if isinstance(data, pd.DataFrame) or is_dask(data):
        return False
    return isinstance(narwhals.from_native(data, pass_through=True), narwhals.LazyFrame)


def collected(data: Any, names: Collection[str] = ()) -> Any:
    """Return a lazy frame's rows, in these columns if any are named, and other data as they are.

    A public call that reads its data more than once starts with this.
    """
    if isinstance(data, list | tuple) or not is_lazy(data):
        return data
    frame = Frame(data)
    frame.collect(name for name in names if name in frame.names)
    return frame.native


def read_columns(
    frame: Frame,
    formula: Formula,
    roles: Roles,
    response: bool = True,
    clean: Collection[str] = (),
) -> Columns:
    """Read and check the formula's columns, perhaps without the response's, and the roles'.

    The `clean` columns are floats that are known to need no cleaning, so they are not searched.
    """
    names = formula.columns if response else formula.variables
    series, index = frame.read(names, roles)

    def read(name: str) -> Column:
        if name in clean and isinstance(series[name], pd.Series) and series[name].dtype == float:
            return Column("number", series[name].to_numpy())
        return read_column(name, series[name], name in formula.identifiers)

    columns = dict(zip(names, by_column(read, names, len(index)), strict=True))
    for name, column in columns.items():
        guards.refuse_dates(name, column)
        columns[name] = in_code_order(column, frame.value_labels(name))
    if formula.float32:
        # A float32 column often arrives widened, as from pyreadstat, to_dict() or iloc[].
        for name in formula.float32.intersection(names) - frame.float32():
            if columns[name].values.dtype == float:
                columns[name] = replace(columns[name], values=unwidened(columns[name].values))
    return Columns(columns | read_roles(series, index, roles), index)


def read_roles(series: Mapping[str, Any], index: pd.Index, roles: Roles) -> dict[str, Column]:
    """Check the column of each role."""
    columns = {}
    for role, name in roles.named.items():
        if role.partition("[")[0] in LABELS:
            columns[role_key(role)] = column = read_labels(name, series[name])
            guards.refuse_case_twins(name, column)
        elif role == "time":
            columns[role_key(role)] = read_times(name, series[name])
        else:
            column = read_column(name, series[name])
            columns[role_key(role)] = guards.checked_role(role, name, column, Columns({}, index))
    return columns


def _as_table(data: Any) -> Any:
    """Return the data as a pandas or a narwhals frame."""
    if is_dask(data):
        raise NotDefinedError(
            "This would gather every row of the Dask frame into memory, so it is not available. "
            "Pass a sample that fits in memory: frame.sample(frac=...).compute()."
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
        advice = " Give a number with the name of its option, as in thresholds(at=0.5)."
        raise DataError(
            "data= must be a pandas, polars or pyarrow table, or a dict of columns, "
            f"not {type(data).__name__}.{advice if isinstance(data, int | float) else ''}"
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
    values = without_sas_zeros(values)
    return {name: Column("number", row) for name, row in zip(chosen, values, strict=True)}
