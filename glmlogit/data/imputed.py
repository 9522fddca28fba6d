"""What is known of how missing values were imputed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Imputed:
    """`m` imputations, and for each variable how many values were `missing`.

    Attributes
    ----------
    models
        For each of those variables, its method in words. Empty if another imputer was used.
    used
        Every column that the imputation models had.
    auxiliary, design
        Those among them that are in no formula, and those of the design.
    """

    m: int
    missing: Mapping[str, int]
    models: Mapping[str, str] = field(default_factory=dict)
    cycles: int = 0
    used: tuple[str, ...] = ()
    auxiliary: tuple[str, ...] = ()
    design: tuple[str, ...] = ()
    # Each product of columns that they allowed for.
    crossed: tuple[frozenset[str], ...] = ()
    # The column of clusters whose other rows were predictors.
    cluster: str | None = None
