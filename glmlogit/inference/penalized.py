"""What can be said of a penalised fit, and of a path of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from glmlogit.blocks.matrix import Array
from glmlogit.data.dataset import Dataset
from glmlogit.data.recipe import Recipe
from glmlogit.engine.estimate import Solution
from glmlogit.errors import NotDefinedError, OptionError, counted
from glmlogit.estimators.penalized.crossvalidation import CrossValidation
from glmlogit.estimators.penalized.fits import Path, tuned
from glmlogit.estimators.penalized.penalty import AppliedPenalty, Penalty, is_number
from glmlogit.inference.fitted import Fit, penalized_fitted
from glmlogit.inference.separation import Separation, describe_separation


def applied_penalty(fit: Fit) -> AppliedPenalty:
    """Return the penalty of a fit, or say why it has none."""
    if fit.applied is None:
        if fit.options.method == "penalized":
            raise NotDefinedError(f"A saved model has its penalty in words: {fit.penalty_note}")
        raise NotDefinedError("This fit has no penalty; fit_regularized() makes one that has.")
    return fit.applied


def separation_of(fit: Fit) -> Separation:
    """Return the verdict on separation; for a penalised fit, that on its unpenalised terms."""
    if fit.applied is None:
        return describe_separation(fit)
    supremum = fit.unpenalized
    if supremum is None or supremum.kind == "none":
        finding = "No separation along unpenalised terms: the penalised estimate exists."
        return Separation("none", finding, "For maximum likelihood, ask model.check_separation().")
    solution = Solution(fit.estimate, supremum.limit.likelihood, fit.estimate.working, supremum)
    found = fit.remember("exempt", lambda: describe_separation(replace(fit, solution=solution)))
    remedy = "penalise these terms too" if fit.applied.alpha else "use a penalty above zero"
    return replace(found, remedy=f"For finite estimates, {remedy}.")


def shortfall_message(applied: AppliedPenalty, steps: int, penalty: Penalty) -> str:
    """Say how far a penalised fit is from its optimum, and what may help."""
    advice = (
        "Raise max_iter=" if steps >= penalty.settings(applied.solver).max_iter else "Raise tol="
    )
    if penalty.solver != "auto":
        advice += ", or use solver='auto'"
    return (
        f"The {applied.solver} solver did not converge in {counted(steps, 'step')}: the optimality "
        f"conditions are off by {applied.violation:.1e}, above tol={applied.tol:g}. Do not report "
        f"this fit. {advice}."
    )


@dataclass(frozen=True)
class FittedPath:
    """A path with the rows and the request that it came from."""

    dataset: Dataset
    penalty: Penalty
    path: Path

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe of every fit on the path."""
        return self.at(0).recipe

    def at(self, position: int) -> Fit:
        """Return one of the fits."""
        penalty = replace(self.penalty, alpha=float(self.path.alphas[position]))
        return penalized_fitted(
            self.dataset.recipe, penalty, self.path.fits[position], self.dataset
        )

    def need_validation(self, purpose: str) -> CrossValidation:
        """Return the cross-validation, or say how to get one."""
        if self.path.validation is None:
            raise NotDefinedError(f"{purpose} needs regularization_path(folds=10) or the like.")
        return self.path.validation

    def chosen(self, alpha: float | str) -> Fit:
        """Return the fit that a rule chooses, or the one at a strength on the path."""
        if isinstance(alpha, str) and alpha in ("min", "1se"):
            validation = self.need_validation(f"alpha={alpha!r}")
            solved = tuned(self.path.fits[validation.best(alpha)], validation, alpha)
            penalty = replace(self.penalty, alpha="cv", rule=alpha)
            return penalized_fitted(self.dataset.recipe, penalty, solved, self.dataset)
        if (
            is_number(alpha, 0, np.inf)
            and (near := np.isclose(self.path.alphas, alpha, 1e-12, 0)).any()
        ):
            return self.at(int(near.argmax()))
        raise OptionError(
            f"alpha= must be 'min', '1se' or one of the path's alphas, not {alpha!r}. For any "
            "other strength, use model.fit_regularized()."
        )

    @property
    def estimates(self) -> Array:
        """The parameters, in a row for each strength."""
        return np.array([solved.estimate.values for solved in self.path.fits])

    @property
    def nonzero(self) -> Array:
        """The number of slopes that are not zero, at each strength."""
        fits, slopes = self.path.fits, self.recipe.layout.slopes
        return np.array([np.count_nonzero(solved.estimate.finite[slopes]) for solved in fits])

    def coefficient_frame(self) -> pd.DataFrame:
        """Tabulate the parameters by strength."""
        alphas = pd.Index(self.path.alphas, name="alpha", copy=True)
        return pd.DataFrame(self.estimates, alphas, self.recipe.layout.index, copy=False)

    def table(self) -> pd.DataFrame:
        """Tabulate the size and the loss of each fit."""
        fits, total = self.path.fits, self.dataset.census.totals.sum()
        columns = {
            "C": [solved.applied.C for solved in fits],
            "nonzero": self.nonzero,
            "log_loss": [-solved.estimate.loglik / total for solved in fits],
            "objective": [solved.applied.objective for solved in fits],
        }
        if (validation := self.path.validation) is not None:
            columns |= {"cv_log_loss": validation.loss, "std_error": validation.error}
        columns["converged"] = [solved.estimate.converged for solved in fits]
        return pd.DataFrame(columns, pd.Index(self.path.alphas, name="alpha", copy=True))
