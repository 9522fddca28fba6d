"""The caller's frame, whichever library made it, read into columns with no value changed."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd

from glmlogit.blocks.partitioned import is_dask
from glmlogit.blocks.threads import LONG_COLUMN
from glmlogit.data.columns import (
    EXACT_INTEGERS,
    Column,
    coded_labels,
    number_type,
    read_column,
    read_dictionary,
    read_labels,
)
from glmlogit.errors import DataError, NotDefinedError, no_column
from glmlogit.formula.decimals import typed_constant

# From this many columns, taking a short frame's floats as one array beats a Series for each.
WIDE = 32


class Frame:
    """Read access to columns by name. Spaces around a header are ignored."""

    def __init__(self, data: Any) -> None:
        self._data = data = _as_table(data)
        headers = (
            data.columns.tolist()
            if isinstance(data, pd.DataFrame)
            else data.collect_schema().names()
        )
        self._headers: dict[str, list[Any]] = {}
        exact = set(map(str, headers))
        for header in headers:
            name = str(header).strip()
            self._headers.setdefault(str(header) if name in exact else name, []).append(header)
        self.names = tuple(self._headers)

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
            narrow = {
                h for h, dtype in self._data.collect_schema().items() if dtype == narwhals.Float32
            }
        return frozenset(name for name, found in self._headers.items() if found[0] in narrow)

    def read(
        self, values: Sequence[str], labels: Sequence[str] = (), ids: Collection[str] = ()
    ) -> tuple[dict[str, Column], dict[str, Column], pd.Index]:
        """Return some columns as they are, others as labels, and the frame's row labels.

        Those of `values` that are in `ids` become labels if floats could not tell them apart.
        A column of numbers may share the caller's memory.
        """
        headers = {name: self.header(name) for name in (*values, *labels)}
        frame, found = self._data, {}
        if isinstance(frame, pd.DataFrame):
            found = _floats(frame, {name: headers[name] for name in values})
            wanted = [*(name for name in values if name not in found), *labels]
            series, index = {name: frame[headers[name]] for name in wanted}, frame.index
        else:
            frame = _collected(frame, list(dict.fromkeys(headers.values())))
            series = {name: _converted(frame, header) for name, header in headers.items()}
            index = pd.RangeIndex(len(frame))
        columns = {n: found[n] if n in found else _values(n, series[n], n in ids) for n in values}
        return columns, {name: _as_labels(name, series[name]) for name in labels}, index


def _values(name: str, series: pd.Series | Column, is_id: bool) -> Column:
    if isinstance(series, Column):
        return series
    column = read_column(name, series)
    whole = is_id and column.kind == "number" and series.dtype.kind != "f"
    if whole and (np.abs(column.values) >= EXACT_INTEGERS).any():
        return replace(read_labels(name, series), kind="category")
    return column


def _as_labels(name: str, series: pd.Series | Column) -> Column:
    return series if isinstance(series, Column) else read_labels(name, series)


def _as_table(data: Any) -> Any:
    """Return the data as a pandas or a narwhals frame."""
    if is_dask(data):
        raise NotDefinedError(
            "This would gather every row of the Dask frame in this process, so it does not "
            "run. Pass a sample that fits in memory: frame.sample(frac=...).compute()."
        )
    if isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects()
    elif isinstance(data, Mapping):
        try:
            scalars = all(map(pd.api.types.is_scalar, data.values()))
            data = pd.DataFrame([data] if scalars else {k: _exact(v) for k, v in data.items()})
        except ValueError as error:
            raise DataError(f"The columns of data= do not make a table: {error}") from None
    if isinstance(data, pd.DataFrame):
        return data
    if (arrow := sys.modules.get("pyarrow")) and isinstance(data, arrow.RecordBatch):
        data = arrow.Table.from_batches([data])
    try:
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
    """Return the float64 columns among these at once, if the frame is wide and short."""
    if len(headers) < WIDE or len(frame) >= LONG_COLUMN:
        return {}
    places = {header: place for place, header in enumerate(frame.columns.tolist())}
    plain = (frame.dtypes == np.dtype(float)).tolist()
    chosen = {name: places[header] for name, header in headers.items() if plain[places[header]]}
    values = np.ascontiguousarray(frame.iloc[:, list(chosen.values())].to_numpy().T)
    return {name: Column("number", row) for name, row in zip(chosen, values, strict=True)}


def _collected(frame: Any, headers: list[str]) -> Any:
    """Compute the needed columns of a lazy frame."""
    if not isinstance(frame, narwhals.LazyFrame):
        return frame
    # polars would take these names for patterns.
    patterns = any(header == "*" or header.startswith("^") for header in headers)
    return (frame if patterns or not headers else frame.select(headers)).collect()


def _converted(frame: Any, header: str) -> pd.Series | Column:
    """Return a column of a narwhals frame: labels coded already, anything else as a Series."""
    if frame.implementation.is_pyarrow():
        return _arrow_column(frame.to_native(), header)
    series = frame.get_column(header).alias("values")
    dtype, native = series.dtype, series.to_native()
    if dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum):
        text, ordered = series.cast(narwhals.String), dtype == narwhals.Enum
        values = (
            native.dtype.categories if ordered else text.drop_nulls().unique().sort()
        ).to_list()
        codes = np.full(len(text), -1)
        if values:
            coded = text.replace_strict(values, range(len(values)), return_dtype=narwhals.Int32)
            codes = coded.fill_null(-1).to_numpy()
        return coded_labels(
            "text" if dtype == narwhals.String else "category", codes, values, ordered
        )
    if dtype.is_float() or str(native.dtype) == "Float16":
        return pd.Series(series.to_numpy(), copy=False)
    if dtype == narwhals.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        if not series.null_count():
            return pd.Series(series.to_numpy(), copy=False)
        masked = pd.array(series.fill_null(False if dtype == narwhals.Boolean else 0).to_numpy())
        masked[series.is_null().to_numpy()] = pd.NA
        return pd.Series(masked)
    return pd.Series(series.to_list(), dtype=object)


def _arrow_column(table: Any, header: str) -> pd.Series | Column:
    """Wrap an Arrow column for pandas without converting it, or code a dictionary's labels."""
    column = table.column(header)
    series = pd.Series(pd.arrays.ArrowExtensionArray(column))
    if not hasattr(column.type, "ordered"):
        return series
    # Unless pandas declared it, an unordered dictionary is in order of first appearance.
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    declared = any((c["name"], c["pandas_type"]) == (header, "categorical") for c in described)
    return read_dictionary(column, declared)
