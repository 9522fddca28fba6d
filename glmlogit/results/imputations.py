"""The completed frames that `impute()` returns, and their figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from glmlogit.errors import NotDefinedError, check_choice, listing
from glmlogit.estimands.values import as_list
from glmlogit.estimators.fit import Fit, need
from glmlogit.imputation.datasets import RunImputer
from glmlogit.imputation.run import Run
from glmlogit.records.figures import ImputedValues
from glmlogit.report.names import Names
from glmlogit.report.plots import imputation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class ImputationPlots:
    """Figures for checking imputations, with a panel for each imputed variable.

    Examples
    --------
    >>> completed = impute(example_data("nhefs"), "death ~ sbp + income", m=3)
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
        """Draw the mean imputed value at each cycle, with a line for each imputation.

        If the lines still trend up or down at the end, impute again with more `cycles`.

        Parameters
        ----------
        variables : str or list of str, optional
            The variables to draw. The default is all that were imputed.

        Examples
        --------
        >>> completed = impute(example_data("nhefs"), "death ~ sbp + income", m=3)
        >>> figure = completed.plot.chains("sbp")
        """
        return imputation.panels(self._chosen(variables), imputation.chains, self._names)

    def distributions(self, variables: str | Sequence[str] | None = None) -> Figure:
        """Draw the distributions of the imputed and the observed values.

        They can rightly differ if values are not missing completely at random.

        Parameters
        ----------
        variables : str or list of str, optional
            The variables to draw. The default is all that were imputed.

        Examples
        --------
        >>> completed = impute(example_data("nhefs"), "death ~ sbp + income", m=3)
        >>> figure = completed.plot.distributions()
        """
        return imputation.panels(self._chosen(variables), imputation.distributions, self._names)


@dataclass(frozen=True, repr=False, eq=False)
class Imputations(Sequence[Any]):
    """The imputed data sets, as a sequence of frames. Pass it to any model in place of the data.

    Examples
    --------
    >>> impute(example_data("nhefs"), "death ~ sbp + income", m=3)
    <3 imputations of sbp (77 missing) and income (62 missing)>
    """

    _run: Run
    _names: Names

    def __len__(self) -> int:
        return len(self._run.frames)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(k := range(len(self))[position], range):
            return tuple(map(self.__getitem__, k))
        return self._run.frames.hand_out(k)

    def __repr__(self) -> str:
        gaps = [f"{name} ({count:,} missing)" for name, count in self._run.imputed.missing.items()]
        return f"<{len(self)} imputations of {listing(gaps, quote=False)}>"

    @property
    def plot(self) -> ImputationPlots:
        """The figures: `plot.chains()` and `plot.distributions()`."""
        return ImputationPlots(self._run.values, self._names)

    def missingness(self) -> pd.DataFrame:
        """Tabulate each variable's `missing` values, their `percent`, and its imputation `model`.

        Examples
        --------
        >>> completed = impute(example_data("nhefs"), "death ~ sbp + income", m=3)
        >>> completed.missingness()["missing"].to_dict()
        {'death': 0, 'sbp': 77, 'income': 62}
        """
        imputed, index = self._run.imputed, pd.Index(self._run.imputed.used, name="variable")
        missing = pd.Series(imputed.missing).reindex(index, fill_value=0)
        models = pd.Series(imputed.models).reindex(index, fill_value="")
        return pd.DataFrame(
            {"missing": missing, "percent": 100 * missing / self._run.size, "model": models}
        )


def imputations_of(fit: Fit) -> Imputations:
    """Return copies of the frames that a fit was made from, with its labels."""
    imputer = need(fit.dataset, "imputations").imputer
    if not isinstance(imputer, RunImputer):
        raise NotDefinedError(
            "No values were imputed for this fit: nothing was missing, or it had neither "
            "missing='impute' nor the result of impute() as its data."
        )
    return Imputations(imputer.run.snapshot(), Names().over(fit.recipe.wording))
