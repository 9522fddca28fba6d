"""The caller's frame, whichever library made it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.partitioned import is_dask
from glmlogit.blocks.threads import LONG_COLUMN
from glmlogit.errors import DataError, NotDefinedError, no_column

WIDE = 32


class Frame:
    """Read access to columns by name. Spaces around a header are ignored."""

    def __init__(self, data: Any) -> None:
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
                data = pd.DataFrame([data] if scalars else data)
            except ValueError as error:
                raise DataError(f"The columns of data= do not make a table: {error}") from None
        if isinstance(data, pd.DataFrame):
            self._data, headers = data, data.columns.tolist()
        else:
            self._data = narwhals.from_native(data, pass_through=True)
            if not isinstance(self._data, narwhals.DataFrame | narwhals.LazyFrame):
                raise DataError(
                    "data= must be a pandas, polars or pyarrow table, or a dict of columns, "
                    f"not {type(data).__name__}."
                )
            headers = self._data.collect_schema().names()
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

    def floats(self, names: Sequence[str]) -> dict[str, Array]:
        """Return the float64 columns among these at once, if a Series for each would cost more."""
        frame = self._data
        if not isinstance(frame, pd.DataFrame) or len(names) < WIDE or len(frame) >= LONG_COLUMN:
            return {}
        headers = {name: self.header(name) for name in names}
        places = {header: place for place, header in enumerate(frame.columns.tolist())}
        plain = (frame.dtypes == np.dtype(float)).tolist()
        chosen = {name: places[header] for name, header in headers.items() if plain[places[header]]}
        values = np.ascontiguousarray(frame.iloc[:, list(chosen.values())].to_numpy().T)
        return dict(zip(chosen, values, strict=True))

    def read(self, names: Iterable[str]) -> tuple[dict[str, pd.Series], pd.Index]:
        """Return these columns, which may share the caller's memory, and the row labels."""
        headers = {name: self.header(name) for name in names}
        frame = self._data
        if not isinstance(frame, pd.DataFrame):
            frame = frame.select(list(headers.values())) if headers else frame
            frame = frame.lazy().collect().to_pandas()
            # Other libraries order unordered categories by first appearance, which means nothing.
            for header, dtype in frame.dtypes.items():
                if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                    frame[header] = frame[header].cat.reorder_categories(sorted(dtype.categories))
        return {name: frame[header] for name, header in headers.items()}, frame.index
