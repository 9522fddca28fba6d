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
        For each of those variables, its model in words. Empty if another imputer was used.
    used, auxiliary
        The formula's columns with the auxiliary ones, and the auxiliary ones alone.
    design, groups
        The columns of the design that were predictors, and those whose groups had random effects.
    shared
        The variables that were imputed once for each group, with the name of those groups.
    compatible
        The variables whose draws allowed for the likelihood of the analysis model.
    added
        What earlier imputations lacked, for the sake of which these were made.
    lacking
        What the analysis has and these imputations lack, since they could not be made again.
    """

    m: int
    missing: Mapping[str, int]
    models: Mapping[str, str] = field(default_factory=dict)
    cycles: int = 0
    used: tuple[str, ...] = ()
    auxiliary: tuple[str, ...] = ()
    design: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    shared: Mapping[str, str] = field(default_factory=dict)
    compatible: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()
