"""The figures of a result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from glmlogit.inference.fitted import Fit
from glmlogit.report.cells import Style
from glmlogit.report.lines import gather
from glmlogit.report.names import Labels, Levels, Names, as_dict
from glmlogit.report.plots import boundary, diagnostics, effects, evaluation, forest
from glmlogit.report.plots.canvas import finish
from glmlogit.results.estimates import Estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Plots:
    """Figures on matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

    _result: Estimates

    def __repr__(self) -> str:
        return f"<plots: {', '.join(name for name in vars(Plots) if name[0] != '_')}>"

    @property
    def _checked(self) -> Fit:
        return self._result._checked

    def _names(self, labels: Labels, levels: Levels) -> Names:
        return Names.checked([self._result._fit], labels, levels)

    def forest(
        self,
        *,
        ax: Axes | None = None,
        crude: bool = False,
        labels: Labels = None,
        levels: Levels = None,
        units: Mapping[str, float | str] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        method: str | None = None,
        digits: int = 2,
        interval: str = "to",
    ) -> Axes:
        """Draw the odds ratios of `table` on a log axis. An arrow is a limit beyond the axis.

        Parameters
        ----------
        crude, labels, levels, units, at, alpha, method, digits, interval
            As in `table`.
        """
        style, names = Style(digits, 3, interval, alpha), self._names(labels, levels)
        options: dict[str, Any] = {"units": units, "at": at, "alpha": alpha, "method": method}
        content = gather(self._result._fit, names, crude=crude, tests=False, **options)
        return forest.forest(content, style, ax)

    def effect(
        self,
        variable: str,
        *,
        ax: Axes | None = None,
        by: str | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        scale: str | None = None,
        alpha: float = 0.05,
        labels: Labels = None,
        levels: Levels = None,
    ) -> Axes:
        """Draw the probability against a variable, with its band.

        Parameters
        ----------
        variable : str
            A predictor, over its range or at each level.
        by : str or dict, optional
            Another, with a curve for each level or quartile, or for the values in a dict.
        at : dict, optional
            Where to hold the rest; by default, at their reference or median.
        scale : {"probability", "odds_ratio"}, optional
            Odds ratios are against the reference or median, and the default for matched sets.
        alpha, labels, levels
            As in `table`.
        """
        names, held = self._names(labels, levels), as_dict("at", at)
        return effects.effect(
            self._checked, variable, names, by=by, at=held, scale=scale, alpha=alpha, ax=ax
        )

    def boundary(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        ax: Axes | None = None,
        at: Mapping[str, Any] | None = None,
        labels: Labels = None,
        levels: Levels = None,
    ) -> Axes:
        """Draw the rows over two predictors, with the decision boundary and probability contours.

        Parameters
        ----------
        x, y : str, optional
            Continuous predictors; by default, the first two.
        at, labels, levels
            As in `effect`.
        """
        names = self._names(labels, levels)
        return boundary.boundary(self._checked, x, y, names, at=as_dict("at", at), ax=ax)

    def separation(
        self, *, ax: Axes | None = None, labels: Labels = None, levels: Levels = None
    ) -> Axes:
        """Draw each class along the separating direction or, without one, the fitted log-odds."""
        return diagnostics.separation(self._checked, self._names(labels, levels), ax)

    def profile(
        self,
        term: str | None = None,
        *,
        ax: Axes | None = None,
        alpha: float = 0.05,
        labels: Labels = None,
        levels: Levels = None,
    ) -> Axes:
        """Draw a coefficient's profile likelihood beside Wald's parabola.

        Parameters
        ----------
        term : str, optional
            A coefficient, as "outcome:name" in a multinomial model, or a variable that has only
            one. By default the first that is infinite, or else the first.
        alpha, labels, levels
            As in `table`.
        """
        return diagnostics.profile(self._result._fit, term, self._names(labels, levels), alpha, ax)

    def influence(self, *, ax: Axes | None = None) -> Axes:
        """Draw residual against leverage, sized by Cook's distance, with the largest named."""
        return diagnostics.influence(self._checked, ax)

    def convergence(self, *, ax: Axes | None = None) -> Axes:
        """Draw the size of each step of the fit."""
        return diagnostics.convergence(self._result._fit, ax)

    def calibration(
        self,
        data: Any = None,
        *,
        ax: Axes | None = None,
        bins: int = 10,
        alpha: float = 0.05,
        label: str | None = None,
    ) -> Axes:
        """Draw observed against predicted rates: in bins, and as a smooth curve.

        Parameters
        ----------
        data, bins, alpha
            As in `calibration_table`.
        label : str, optional
            The model's name in the legend, when several share the axes.
        """
        fit = self._checked
        return finish(evaluation.calibration(fit, data, ax=ax, bins=bins, alpha=alpha, label=label))

    def roc(
        self,
        data: Any = None,
        *,
        ax: Axes | None = None,
        alpha: float = 0.05,
        label: str | None = None,
    ) -> Axes:
        """Draw the ROC curve with its area. The arguments are as in `calibration`."""
        return finish(evaluation.roc(self._checked, data, ax=ax, alpha=alpha, label=label))

    def precision_recall(
        self,
        data: Any = None,
        *,
        ax: Axes | None = None,
        alpha: float = 0.05,
        label: str | None = None,
    ) -> Axes:
        """Draw precision against recall. The arguments are as in `calibration`."""
        fit = self._checked
        return finish(evaluation.precision_recall(fit, data, ax=ax, alpha=alpha, label=label))

    def decision_curve(
        self,
        data: Any = None,
        *,
        ax: Axes | None = None,
        limits: tuple[float, float] | None = None,
        label: str | None = None,
    ) -> Axes:
        """Draw net benefit against the threshold, beside treating everyone and no one.

        Parameters
        ----------
        data, label
            As in `calibration`.
        limits : tuple, optional
            The lowest and highest threshold to draw.
        """
        fit = self._checked
        return finish(evaluation.decision_curve(fit, data, ax=ax, limits=limits, label=label))
