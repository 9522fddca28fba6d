"""What a fit with random effects says of its groups."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
from scipy import sparse

from glmlogit.blocks.matrix import Array
from glmlogit.families.mixed import GroupEffects


class Components(NamedTuple):
    """The 95% `limits` of each SD and correlation, and the `tests` that an SD is zero.

    A test is a row with the likelihood ratio and its p-value, or NaN where none was made.
    """

    limits: Array
    tests: Array


class Groups(NamedTuple):
    """The `ids` and the estimated `effects` of the groups, by the number of their grouping.

    `shared` is the covariance of the errors that groups of different groupings have in common.
    """

    ids: Mapping[int, pd.Index]
    effects: Mapping[int, GroupEffects]
    shared: sparse.csr_array
