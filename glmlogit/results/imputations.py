"""`impute()`, and the completed frames that it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from glmlogit.blocks.threads import in_order
from glmlogit.data.imputed import Imputed
from glmlogit.data.labels import Labels, Levels
from glmlogit.data.reading.frames import Frame, collected
from glmlogit.data.roles import DesignOptions, design_roles
from glmlogit.errors import OptionError, check_choice, listing
from glmlogit.estimands.values import as_list
from glmlogit.imputation.chain import imputed_values, run_chain
from glmlogit.imputation.plan import make_plan
from glmlogit.progress import progress
from glmlogit.records.figures import ImputedValues
from glmlogit.report.names import Names
from glmlogit.report.plots import imputation
from glmlogit.results.options import check_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_IMPUTATIONS = 1000


class ImputeOptions(DesignOptions, total=False):
    """What a model would be told, so that one dict of options serves both."""

    labels: Labels
    levels: Levels
    unit: str


@dataclass(frozen=True, repr=False, eq=False)
class ImputationPlots:
    """Figures with a panel for each imputed variable, or for those that are named.

    Examples
    --------
    >>> completed = impute(pd.read_csv("datasets/nhefs.csv"), "death ~ sbp + income", m=3)
    >>> completed.plot.chains().savefig("chains.pdf")
    """

    _values: Mapping[str, ImputedValues]
    _names: Names

    def _chosen(self, variables: str | Sequence[str] | None) -> list[ImputedValues]:
        names = list(self._values) if variables is None else as_list(variables)
        for name in names or [None]:
            check_choice("variables", name, self._values)
        return [self._values[name] for name in names]

    def chains(self, variables: str | Sequence[str] | None = None) -> Figure:
        """Draw each chain's mean imputed value by cycle. A trend calls for more `cycles`.

        Examples
        --------
        >>> completed = impute(pd.read_csv("datasets/nhefs.csv"), "death ~ sbp + income", m=3)
        >>> figure = completed.plot.chains("sbp")
        """
        return imputation.panels(self._chosen(variables), imputation.chains, self._names)

    def distributions(self, variables: str | Sequence[str] | None = None) -> Figure:
        """Draw imputed beside observed values. They may differ where the gaps are not by chance.

        Examples
        --------
        >>> completed = impute(pd.read_csv("datasets/nhefs.csv"), "death ~ sbp + income", m=3)
        >>> figure = completed.plot.distributions()
        """
        return imputation.panels(self._chosen(variables), imputation.distributions, self._names)


@dataclass(frozen=True, repr=False, eq=False)
class Imputations(Sequence[Any]):
    """The completed frames, as a sequence. Pass it to any model in place of the data.

    Examples
    --------
    >>> impute(pd.read_csv("datasets/nhefs.csv"), "death ~ sbp + income", m=3)
    <3 imputations of sbp (77 missing) and income (62 missing)>
    """

    _frames: tuple[Any, ...]
    _imputed: Imputed
    _plots: ImputationPlots
    _rows: int

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, position: Any) -> Any:
        return self._frames[position]

    def __repr__(self) -> str:
        gaps = [f"{name} ({count:,} missing)" for name, count in self._imputed.missing.items()]
        return f"<{len(self)} imputations of {listing(gaps, quote=False)}>"

    @property
    def plot(self) -> ImputationPlots:
        """The figures: `plot.chains()` and `plot.distributions()`."""
        return self._plots

    def missingness(self) -> pd.DataFrame:
        """Tabulate each variable's `missing` values, their `percent`, and its imputation `model`.

        Examples
        --------
        >>> completed = impute(pd.read_csv("datasets/nhefs.csv"), "death ~ sbp + income", m=3)
        >>> completed.missingness()["missing"].to_dict()
        {'death': 0, 'sbp': 77, 'income': 62}
        """
        imputed, index = self._imputed, pd.Index(self._imputed.used, name="variable")
        missing = pd.Series(imputed.missing).reindex(index, fill_value=0)
        models = pd.Series(imputed.models).reindex(index, fill_value="")
        return pd.DataFrame(
            {"missing": missing, "percent": 100 * missing / self._rows, "model": models}
        )


def impute(
    data: Any,
    formula: str,
    m: int = 20,
    seed: int | None = 0,
    *,
    auxiliary: str | Sequence[str] = (),
    cycles: int = 10,
    **options: Unpack[ImputeOptions],
) -> Imputations:
    """Impute the missing values of a formula's variables several times, by chained equations.

    Numbers get predictive mean matching. Categories get a binary, a multinomial or, if they are
    ordered, an ordinal model. Each model has the outcome and all the other variables, and respects
    the formula's interactions and curves.

    Parameters
    ----------
    data : DataFrame
        A pandas, polars or pyarrow table. It is never changed.
    formula : str
        That of the largest model to be fitted, with every interaction to be examined.
    m : int
        The number of imputations.
    seed : int or None
        The same seed gives the same frames; None gives fresh ones.
    auxiliary : list of str
        Further columns that predict the missing values, or their being missing. They are imputed
        too.
    cycles : int
        How often each chain goes through the variables.
    sampling_weights, strata, cluster, **options
        As in `logit`. The weights and the strata are predictors in every model. So are the other
        rows of a cluster, or of the group of a random term. With `subset`, only its rows are used
        and imputed.

    Returns
    -------
    Imputations
        Copies of the frame, with its dtypes and index, that differ only in the imputed values.

    Examples
    --------
    >>> from glmlogit import impute
    >>> cohort, formula = pd.read_csv("datasets/nhefs.csv"), "death ~ age + sbp"
    >>> logit(formula, impute(cohort, formula, m=5)).fit().nobs
    1629
    """
    check_options("impute()", options, ImputeOptions)
    for name, value, least in (("m", m, 2), ("cycles", cycles, 1)):
        if (
            isinstance(value, bool)
            or not isinstance(value, Integral)
            or not least <= value <= MOST_IMPUTATIONS
        ):
            raise OptionError(
                f"{name}= must be a whole number from {least} to {MOST_IMPUTATIONS:,}, not "
                f"{value!r}."
            )
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise OptionError(f"seed= must be a whole number of at least 0, or None, not {seed!r}.")
    if isinstance(data, str):
        raise OptionError("The data come first, and then the formula: impute(data, formula).")
    roles, frame = design_roles(options), Frame(collected(data))
    if roles.freq_weights:
        raise OptionError(
            "Each of the people in a row of freq_weights= needs an imputation of their own. Repeat "
            "the rows first, as with data.loc[data.index.repeat(weights)]."
        )
    plan = make_plan(frame, formula, as_list(auxiliary), roles, int(m), int(cycles))
    names, seeds = (
        Names.of_frame(data, options, plan.imputed.used, frame.names),
        np.random.SeedSequence(seed).spawn(m),
    )
    running = in_order(partial(run_chain, plan), seeds)
    chains = list(progress(running, "Imputing", len(seeds)))
    frames = tuple(
        frame.with_copies(
            {
                one.name: (plan.places[one.missing], plan.places[chain.donors[one.name]])
                for one in plan.targets
            }
        )
        for chain in chains
    )
    return Imputations(
        frames, plan.imputed, ImputationPlots(imputed_values(plan, chains), names), len(plan.places)
    )
