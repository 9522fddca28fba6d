"""The column of `time=`, which may hold numbers, dates or durations."""

import datetime

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Column
from glmlogit.data.reading.dtypes import read_column
from glmlogit.errors import DataError, listing

# Only with the year first is there no doubt which number is the day and which the month.
YEAR_FIRST = r"\d{4}-\d\d-\d\d(?:[T ].+)?"
DURATION = r"-?\d+ days?(?:,? \+?\d\d?:\d\d:\d\d.*)?|\d\d?:\d\d:\d\d(?:\.\d+)?"
SECOND = pd.Timedelta(seconds=1)


def read_times(name: str, series: pd.Series | Column) -> Column:
    """Return numbers as they are, and dates or durations as seconds in a column of kind "date".

    Periods, such as months, are counted, so that each is as long as the next.
    """
    if isinstance(series, pd.Series):
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = pd.Series(series.to_numpy())
        if isinstance(series.dtype, pd.PeriodDtype):
            return Column("number", np.where(series.isna(), np.nan, series.array.asi8))
        if series.dtype.kind in "mM" and not isinstance(series.dtype, pd.ArrowDtype):
            return Column("date", _seconds(series))
    column = read_column(name, series)
    if column.levels is None:
        return column if column.kind == "date" else Column("number", column.values * 1.0)
    seconds = _parsed(name, pd.Series(column.levels, dtype=object).astype(str))
    return Column("date", np.append(seconds, np.nan)[column.values])


def _parsed(name: str, labels: pd.Series) -> Array:
    """Return the seconds of dates or durations that are written out."""
    try:
        if labels.str.fullmatch(YEAR_FIRST).all():
            return _seconds(pd.Series(map(datetime.datetime.fromisoformat, labels), dtype=object))
        if labels.str.fullmatch(DURATION).all():
            return _seconds(pd.to_timedelta(labels))
    except (ValueError, TypeError):
        pass
    raise DataError(
        f"time= needs numbers, dates or durations, but {name!r} holds {listing(labels, 4)}. "
        "Number the visits, or convert dates with pd.to_datetime(..., format=)."
    )


def _seconds(times: pd.Series) -> Array:
    """Return the seconds since the earliest time, with NaN for a missing one."""
    if times.dtype == object:
        clock = pd.to_datetime(times.map(lambda time: time.replace(tzinfo=None)))
        times = pd.to_datetime(times, utc=True)
    else:
        clock = times.dt.tz_localize(None) if times.dtype.kind == "M" else times
    # Visits at one time of day are whole days apart, even when the clocks change between them.
    if clock.dtype.kind == "M" and (clock - clock.dt.normalize()).nunique() == 1:
        times = clock
    return np.asarray((times - times.min()) / SECOND, float)
