"""From a result to the paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from glmlogit.diagnostics.checks import run_checks
from glmlogit.diagnostics.collinearity import variance_inflation
from glmlogit.diagnostics.influence import influence
from glmlogit.errors import OptionError
from glmlogit.files import PathLike
from glmlogit.report import document
from glmlogit.report.cells import Style
from glmlogit.report.findings import Checks
from glmlogit.report.lines import gather
from glmlogit.report.methods import methods_text
from glmlogit.report.names import Labels, Levels, Names
from glmlogit.report.odds_table import odds_table
from glmlogit.report.side_by_side import side_by_side
from glmlogit.report.table import Table, extension
from glmlogit.results.evaluation import Evaluation
from glmlogit.results.plots import Plots


class Result(Evaluation):
    """A fitted model: what all four models share."""

    def table(
        self,
        *,
        crude: bool = False,
        labels: Labels = None,
        levels: Levels = None,
        units: Mapping[str, float | str] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        method: str | None = None,
        digits: int = 2,
        p_digits: int = 3,
        interval: str = "to",
        title: str | None = None,
    ) -> Table:
        """Tabulate odds ratios as journals print them, with counts, references and footnotes.

        Parameters
        ----------
        crude : bool
            Also give each variable's odds ratios when it is fitted alone, on the same rows.
        labels : dict, optional
            What to call variables and the response: {"lwt": "Weight (lb)"}.
        levels : dict, optional
            What to call their levels: {"race": {1: "White", 2: "Black"}}.
        units : dict, optional
            For a linear predictor, the increase to report: a number, "sd" or "iqr".
        at : dict, optional
            The values at which to show a curve or a modifier, the reference first:
            {"lwt": [120, 100, 150]}. By default, round values near some percentiles.
        alpha, method
            As in `conf_int`.
        digits, p_digits : int
            Decimals of odds ratios and of p-values. More appear where rounding would mislead.
        interval : {"to", "dash", "comma", "brackets"}
            (1.2 to 3.4), (1.2–3.4), (1.2, 3.4) or [1.2, 3.4].
        title : str, optional
            A caption.

        Returns
        -------
        Table
            It prints, and has `to_frame`, `to_markdown`, `to_html`, `to_latex` and `save`.
        """
        fit, style = self._fit, Style(digits, p_digits, interval, alpha)
        names = Names.checked([fit], labels, levels)
        content = gather(fit, names, units=units, at=at, alpha=alpha, method=method, crude=crude)
        return odds_table(content, style, title)

    def check(self) -> Checks:
        """Look for what would embarrass a paper, and say what to do about it.

        The checks cover convergence, separation, near-separation, aliasing, sparse cells, events
        per parameter, collinearity, influential rows, non-linearity, Wald against profile
        intervals, proportional odds, few clusters and rows lost.

        Returns
        -------
        Checks
            It prints in words, and has `ok` and `to_frame`.
        """
        return Checks(tuple(run_checks(self._fit)))

    def influence(self) -> pd.DataFrame:
        """Tabulate how much each row bears on the fit; for a binary model, as R's glm does.

        Returns
        -------
        DataFrame
            Under the index of the data: `fitted`, `residual`, `pearson_residual`,
            `deviance_residual`, `leverage`, `cooks_distance`, and for each coefficient its change
            `dfbeta_<name>` and that in standard errors, `dfbetas_<name>`. A binary model also has
            `standardized_residual` and `studentized_residual`.
        """
        return influence(self._checked)

    def vif(self) -> pd.DataFrame:
        """Tabulate generalised variance-inflation factors; variables that interact share one.

        Returns
        -------
        DataFrame
            `gvif`, `df`, and `per_df`, the df-th root that reads like a plain VIF.
        """
        return variance_inflation(self._checked)

    @property
    def plot(self) -> Plots:
        """The figures: `plot.forest()`, `plot.effect("age")`, `plot.calibration()` and more."""
        return Plots(self)

    def methods_text(
        self,
        *,
        crude: bool = False,
        labels: Labels = None,
        levels: Levels = None,
        alpha: float = 0.05,
        method: str | None = None,
    ) -> str:
        """Write a paragraph on what this fit did and, after a blank line, its references.

        Parameters
        ----------
        crude, labels, levels, alpha, method
            As given to `table`.
        """
        names = Names.checked([self._fit], labels, levels)
        return methods_text(self._fit, names, alpha, method, crude)

    def report(
        self,
        path: PathLike,
        *,
        crude: bool = False,
        labels: Labels = None,
        levels: Levels = None,
        units: Mapping[str, float | str] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        method: str | None = None,
        digits: int = 2,
        p_digits: int = 3,
        interval: str = "to",
        title: str | None = None,
    ) -> None:
        """Write the methods, the table, the forest plot, calibration and the checks to one file.

        Parameters
        ----------
        path : str or path
            Ending in .docx, or in .html for a page that needs no other file.
        crude, labels, levels, units, at, alpha, method, digits, p_digits, interval, title
            As in `table`.
        """
        fit, suffix = self._fit, extension(path, document.FORMATS)
        style = Style(digits, p_digits, interval, alpha)
        names = Names.checked([fit], labels, levels)
        content = gather(fit, names, units=units, at=at, alpha=alpha, method=method, crude=crude)
        document.write_report(path, suffix, fit, content, style, method, title)


def compare(
    results: Mapping[str, Result] | Sequence[Result],
    *,
    labels: Labels = None,
    levels: Levels = None,
    units: Mapping[str, float | str] | None = None,
    at: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    method: str | None = None,
    digits: int = 2,
    p_digits: int = 3,
    interval: str = "to",
    title: str | None = None,
) -> Table:
    """Tabulate several models side by side, with N and fit statistics.

    A note above the table says so when their rows differ.

    Parameters
    ----------
    results : dict or list
        Fitted models by name, as in {"Base": a, "Full": b}. Those of a list are numbered.
    labels, levels, units, at, alpha, method, digits, p_digits, interval, title
        As in `Result.table`.
    """
    if isinstance(results, Sequence):
        results = {f"Model {k}": result for k, result in enumerate(results, 1)}
    listed = list(results.values()) if isinstance(results, Mapping) else []
    if not listed or not all(isinstance(result, Result) for result in listed):
        raise OptionError("compare() takes fitted models, as in compare({'Base': a, 'Full': b}).")
    fits = {name: result._fit for name, result in results.items()}
    names = Names.checked(fits.values(), labels, levels)
    style = Style(digits, p_digits, interval, alpha)
    return side_by_side(fits, names, style, units=units, at=at, method=method, title=title)
