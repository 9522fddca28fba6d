"""The methods of a result that write parts of a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from glmlogit.data.labels import Labels, Levels
from glmlogit.estimands.sections import By
from glmlogit.estimators.fit import Fit
from glmlogit.files import PathLike
from glmlogit.report.document import FORMATS, exhibits, write_report
from glmlogit.report.odds_table import effects_table
from glmlogit.report.subgroups import subgroup_table
from glmlogit.report.table import Table, extension
from glmlogit.results import outputs
from glmlogit.results.describe import DescribeOptions, describe_fit_rows
from glmlogit.results.options import (
    EffectOptions,
    TableOptions,
    check_options,
    names_for,
    style_of,
)


@dataclass(frozen=True, repr=False, eq=False)
class Writing:
    """Tables, the equation, the methods and the whole document of a fit."""

    _fit: Fit

    def table(
        self, *, crude: bool = False, title: str | None = None, **options: Unpack[TableOptions]
    ) -> Table:
        """Tabulate effects as journals print them, with counts, references and footnotes.

        Parameters
        ----------
        crude : bool
            Also give each variable's effects when it is fitted alone, on the same rows.
        keep : list of str, optional
            The variables to show. A footnote names the others.
        trend : list of str or dict, optional
            Ordered categories that get a p for trend. A dict gives the scores of their levels:
            {"dose": [0, 5, 20]} from lowest to highest, or {"dose": {"none": 0, ...}}.
        scale : {"odds_ratio", "risk_ratio", "risk_difference", "coefficient"}, optional
            Risks are adjusted by averaging over the rows. Coefficients have their errors beneath.
        stars : bool or list of float
            Mark p-values under 0.05, 0.01 and 0.001, or under these.
        counts : {"events", "case_control", "none"}, optional
            By default Events/N, or for matched sets the cases and controls with percentages.
        labels, levels : dict, optional
            As in `logit`, in addition to those given there.
        units : dict, optional
            For a linear predictor, the increase to report: a number, "sd" or "iqr".
        at : dict, optional
            The values at which to show a curve or a modifier, the reference first:
            {"lwt": [120, 100, 150]}. By default, round values near some percentiles.
        alpha, method
            As in `conf_int`.
        digits, p_digits : int
            Decimals of ratios, 2, and of p-values, 3. Differences have one fewer than ratios, and
            coefficients one more. All estimates get more if rounding would make one mislead.
        interval : {"to", "dash", "comma", "brackets"}
            (1.2 to 3.4), (1.2–3.4), (1.2, 3.4) or [1.2, 3.4]. Differences, which may be
            negative, keep "to" in place of a dash.
        title : str, optional
            A caption.

        Returns
        -------
        Table
            It prints, and has `to_frame`, `to_markdown`, `to_html`, `to_latex` and `save`.

        Examples
        --------
        >>> result.table(crude=True, units={"lwt": 10}).save("table.docx")
        """
        check_options("table()", options, TableOptions)
        style = style_of(options, self._fit)
        return effects_table(outputs.content(self._fit, options, crude=crude), style, title)

    def subgroups(
        self, variable: str, by: By, *, title: str | None = None, **options: Unpack[EffectOptions]
    ) -> Table:
        """Tabulate a variable's effect overall and in subgroups, with tests of interaction.

        Each modifier gets a model of its own: this one, with its interaction with the variable.

        Parameters
        ----------
        variable : str
            The exposure.
        by : str, list or dict
            Categorical predictors of the model, or a dict of the values to read each at.
        title, **options
            As in `table`, but without `keep` and `trend`.

        Examples
        --------
        >>> found = result.subgroups("smoke", by=["race"]).to_frame()
        >>> found["odds_ratio"].round(1).tolist(), found["p_interaction"].round(2).iloc[-1].item()
        ([2.9, 4.8, 3.5, 1.3], 0.32)
        """
        return subgroup_table(
            outputs.subgroups(self._fit, variable, by, options), style_of(options, self._fit), title
        )

    def interaction(
        self, first: str, second: str, *, title: str | None = None, **options: Unpack[EffectOptions]
    ) -> Table:
        """Tabulate two exposures together, and their interaction on both scales.

        The table has the effects against one joint reference, those of each exposure within the
        other, the ratio of ratios, and RERI and AP. If the model lacks their product, it is added.

        Parameters
        ----------
        first, second : str
            Categorical predictors of the model.
        title, **options
            As in `table`. With a common outcome, pass scale="risk_ratio".

        Returns
        -------
        Table
            Its `to_frame` has each row's `measure` and `estimate`.

        Examples
        --------
        >>> both = logit("low ~ smoke + ui + age", births).fit()
        >>> found = both.interaction("smoke", "ui", scale="risk_ratio").to_frame()
        >>> found.set_index("measure")["estimate"].tail(3).round(2).to_dict()
        {'ratio_of_risk_ratios': 0.62, 'RERI': -0.58, 'AP': -0.26}
        """
        return outputs.interaction(self._fit, [first, second], options, title)

    def describe(
        self,
        variables: str | Sequence[str] | None = None,
        by: str | None = None,
        **options: Unpack[DescribeOptions],
    ) -> Table:
        """Describe the response and the predictors in the rows of the fit, under its design.

        Parameters
        ----------
        variables, by, **options
            As in `glmlogit.describe`.

        Examples
        --------
        >>> result.describe(by="low").save("table1.docx")
        """
        return describe_fit_rows(self._fit, variables, by, options)

    def equation(self, format: str = "text", digits: int | None = None) -> str:
        """Write the model out, with splines as polynomials, so that it can be worked by hand.

        Parameters
        ----------
        format : {"text", "latex"}
            The LaTeX needs amsmath.
        digits : int, optional
            Significant digits, or decimals if that keeps more. By default 6, and more where
            large terms cancel.

        Examples
        --------
        >>> print(logit("low ~ smoke", births).fit().equation(digits=3))
        P(low = 1) = 1 / (1 + exp(-η))
        η = -1.087 + 0.704 × smoke
        """
        return outputs.written_equation(self._fit, format, digits)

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

        Examples
        --------
        >>> print(result.methods_text(labels={"low": "low birth weight"}))
        We modelled the odds of low birth weight by logistic regression, ...
        """
        names = names_for([self._fit], labels, levels)
        return outputs.methods_text(self._fit, names, alpha, method, crude)

    def report(
        self,
        path: PathLike,
        *,
        tables: Sequence[Table] | Mapping[str, Table] | None = None,
        figures: Sequence[Any] | Mapping[str, Any] | None = None,
        data: Any = None,
        bootstrap: int | None = None,
        diagnostics: bool = True,
        crude: bool = False,
        title: str | None = None,
        **options: Unpack[TableOptions],
    ) -> None:
        """Write the methods, the table and its forest plot, and any others, to one file.

        Tables and figures are numbered in order, with a description of the sample first. The
        methods say how each was made.

        Parameters
        ----------
        path : str or path
            Ending in .docx, or in .html for a page that needs no other file.
        tables, figures : list or dict, optional
            Further tables, and matplotlib axes or figures. The keys of a dict are their captions.
        data : DataFrame, optional
            Other rows with their response, for an external validation.
        bootstrap : int, optional
            The samples of an internal validation, as in `validate`. With either, the document also
            gives the equation.
        diagnostics : bool
            Whether to add the apparent performance and the findings of `check`.
        title : str, optional
            That of the document.
        crude, **options
            As in `table`.

        Examples
        --------
        >>> result.report("paper.html", tables=[result.describe(by="low")], crude=True)
        """
        extension(path, FORMATS)
        check_options("report()", options, TableOptions)
        further = exhibits("tables", tables) + exhibits("figures", figures)
        style, content = (
            style_of(options, self._fit),
            outputs.content(self._fit, options, crude=crude),
        )
        closing = outputs.closing(self._fit, data, bootstrap, diagnostics, style.alpha)
        write_report(path, content, further, closing, style, title)
