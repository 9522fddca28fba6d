"""The design-based covariance of a survey, by Taylor linearisation (Binder, 1983)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.design.layout import Layout
from glmlogit.data.roles import Roles
from glmlogit.data.rows.survey import Sampling
from glmlogit.engine.estimate import Estimate
from glmlogit.errors import InferenceWarning, counted, listing
from glmlogit.records.description import Errors
from glmlogit.records.findings import Alert, TestResult
from glmlogit.records.steps import mention
from glmlogit.variance.model import FEW_DF, EstimatingEquations, Variance, hotelling_test
from glmlogit.variance.quasi import rows_to_spare
from glmlogit.variance.sandwich import Sandwich
from glmlogit.variance.totals import covariance_of_totals


@dataclass(frozen=True)
class DesignBased(Sandwich):
    """A sandwich of the sampling units' scores about their stratum's mean."""

    draws_covariates = True

    @classmethod
    def estimate(cls, equations: EstimatingEquations, kind: str) -> Variance:
        sampling, roles = equations.dataset.sampling, equations.dataset.recipe.roles
        assert sampling is not None
        if roles.trials and not roles.cluster:
            rows_to_spare(equations, "A design-based covariance")
        design = [f"{sampling.strata:,} strata"] if roles.strata else []
        design += [counted(sampling.units, "cluster")] if roles.cluster else []
        design += ["finite population"] if roles.fpc else []
        meat = covariance_of_totals(equations.scores, sampling)
        return cls.for_design(equations, meat, kind, design)

    @classmethod
    def for_design(
        cls, equations: EstimatingEquations, meat: Array, kind: str, design: list[str]
    ) -> Self:
        """Assemble the sandwich, on the degrees of freedom of the design that is described."""
        sampling = equations.dataset.sampling
        assert sampling is not None
        label = f"design-based ({', '.join([*design, f't on {sampling.df:,} df'])})"
        return cls.of(equations, meat, kind, label, sampling.df or np.nan, sampling.df)

    def joint_test(self, rows: Array, distances: Array) -> TestResult:
        # The adjusted Wald test (Korn and Graubard, 1990) needs all of the design's degrees of
        # freedom. A file of format 1 has fewer, which already allow for the parameters.
        if self.df < self.rank:
            return super().joint_test(rows, distances)
        return hotelling_test(self.wald_statistic(rows, distances), len(rows), self.df)

    def describe(self, roles: Roles, sampling: Sampling | None) -> Errors:
        design = [f"strata ({mention(roles.strata)})"] if roles.strata else []
        if roles.cluster:
            count = f"{sampling.units:,} " if sampling else ""
            design.append(f"{count}clusters ({mention(roles.cluster)})")
        design += ["the finite population"] if roles.fpc else []
        allowing = f", allowing for {listing(design, quote=False)}" if design else ""
        errors = self._words(f"Taylor linearisation (Binder, 1983){allowing}")
        if roles.centres_lonely and (sampling is None or sampling.lonely.any()):
            lonely = " Strata with one sampling unit were centred at the grand mean."
            return errors._replace(sentence=errors.sentence + lonely)
        return errors

    def _words(self, method: str) -> Errors:
        sentence = (
            f"Standard errors were design-based, by {method}, "
            f"with {np.nan_to_num(self.df):,.0f} degrees of freedom."
        )
        tests = "Wald" if self.df < self.rank else "adjusted Wald"
        return Errors(
            self.label, sentence, "t", tests, "" if tests == "Wald" else "Korn and Graubard, 1990"
        )

    def cautions(self, estimate: Estimate, layout: Layout) -> Iterator[Alert]:
        if np.isnan(self.df):
            yield Alert(
                InferenceWarning,
                "The design has no degrees of freedom left for intervals or p-values.",
                "Merge strata, or analyse a larger subset.",
            )
        elif self.df < FEW_DF:
            yield Alert(
                InferenceWarning,
                f"The design has only {counted(self.df, 'degree')} of freedom, so intervals are "
                "wide and p-values unreliable.",
                "Report that limit.",
            )
        yield from super().cautions(estimate, layout)
