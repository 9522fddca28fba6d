"""One chain of chained equations: each variable is drawn in turn given the rest, several times."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.data.columns import Columns
from glmlogit.data.design.factors import response_column
from glmlogit.imputation.draws import drawn_classes, matched, predicted_means
from glmlogit.imputation.groups import neighbours
from glmlogit.imputation.plan import Plan, Target, filled
from glmlogit.records.figures import ImputedValues

# With fewer observed rows than this in a class of the outcome, donors come from all classes.
FEWEST_DONORS = 10


class Chain(NamedTuple):
    """For each target, the row that each gap is copied from, and the gaps' mean in each cycle."""

    donors: dict[str, Array]
    means: dict[str, list[float]]


class _State:
    """The completed columns, and their design and outcome, which follow every draw."""

    def __init__(self, plan: Plan, donors: Mapping[str, Array]) -> None:
        self.plan = plan
        self.rows = filled(
            plan.given, {one.name: (one.missing, donors[one.name]) for one in plan.targets}
        )
        self.design, self.outcome = self._design(self.rows), self._outcome()

    def _design(self, rows: Columns) -> Array:
        columns = self.plan.schema.matrix(rows).to_array().T
        return np.asarray((columns - self.plan.shift[:, None]) / self.plan.scale[:, None])

    def _outcome(self) -> tuple[Array, Array]:
        """Return the outcome as columns, and the code of each row's class."""
        schema, classes = self.plan.schema, self.plan.classes
        column = response_column(schema.formula.response, self.rows, schema.scope)
        if classes is None:
            values = column.values * 1.0
            return ((values - values.mean()) / values.std())[None], np.zeros(len(values), int)
        codes = column.recoded(classes).values
        return (codes == np.arange(1, len(classes))[:, None]) * 1.0, codes

    def predictors(self, target: Target) -> Array:
        """Return the design of a target's model.

        If the effect of x on the outcome depends on z, then that of the outcome on x does too
        (Tilling et al., 2016). So the outcome is crossed with whatever the formula crosses x with.
        """
        own, outcome = self.design[target.columns], self.outcome[0]
        if self.plan.clusters is not None:
            own = np.vstack([own, *self._of_clusters(target, self.plan.clusters)])
        if target.is_outcome:
            return own
        crossed = (outcome[:, None] * self.design[target.partners]).reshape(-1, own.shape[1])
        return np.vstack([own, outcome, crossed])

    def _of_clusters(self, target: Target, clusters: Array) -> Iterator[Array]:
        """Yield what the rest of each row's cluster has of the target, and of the outcome."""
        values, observed = np.zeros(len(clusters)), np.zeros(len(clusters), bool)
        values[target.observed], observed[target.observed] = target.values, True
        if target.family:
            columns = (values == np.arange(1, target.family.n_classes)[:, None]) * 1.0
        else:
            columns = values[None] / (values[observed].std() or 1)
        for column in columns:
            yield neighbours(column, observed, clusters)
        if not target.is_outcome:
            for column in self.outcome[0]:
                yield neighbours(column, np.ones(len(clusters), bool), clusters)

    def copy(self, target: Target, donors: Array) -> None:
        """Fill a target's gaps from these rows."""
        values = self.rows[target.name].values
        values[target.missing] = values[donors]
        self.design[:, target.missing] = self._design(self.rows.take(target.missing))
        if target.is_outcome:
            self.outcome = self._outcome()


@np.errstate(all="ignore")
def run_chain(plan: Plan, seed: np.random.SeedSequence) -> Chain:
    """Start from observed values at random, and go through the plan's cycles."""
    random, estimates = np.random.default_rng(seed), dict.fromkeys(one.name for one in plan.targets)
    donors = {one.name: random.choice(one.observed, len(one.missing)) for one in plan.targets}
    state, means = _State(plan, donors), {name: list[float]() for name in donors}
    for _ in range(plan.imputed.cycles):
        for target in plan.targets:
            design = state.predictors(target)
            known, unknown = (
                design.take(target.observed, axis=1),
                design.take(target.missing, axis=1),
            )
            if target.family is None:
                chosen = _matched(target, state.outcome[1], known, unknown, random)
            else:
                classes, estimates[target.name] = drawn_classes(
                    target.family, known, target.values, unknown, estimates[target.name], random
                )
                chosen = np.unique(target.values, return_index=True)[1][classes]
            donors[target.name] = target.observed[chosen]
            state.copy(target, donors[target.name])
            means[target.name].append(float(target.values[chosen].mean()))
    return Chain(donors, means)


def _matched(
    target: Target, classes: Array, known: Array, unknown: Array, random: np.random.Generator
) -> Array:
    """Match on predicted means; for a bent variable, within each class of the outcome.

    A curve gives the variable another spread or shape in each class, which only its donors carry.
    """
    fitted, wanted = predicted_means(known, target.values, unknown, random)
    chosen = matched(fitted, wanted, random)
    if target.is_bent and not target.is_outcome:
        for level in np.unique(classes[target.missing]):
            donors, gaps = (
                np.flatnonzero(classes[target.observed] == level),
                classes[target.missing] == level,
            )
            if len(donors) >= FEWEST_DONORS:
                chosen[gaps] = donors[matched(fitted[donors], wanted[gaps], random)]
    return chosen


def imputed_values(plan: Plan, chains: Sequence[Chain]) -> dict[str, ImputedValues]:
    """Gather what the chains drew for each target."""
    found = {}
    for name, observed, _, family, values, *_ in plan.targets:
        levels = plan.given[name].take(observed).labelled().levels if family else None
        imputed = values[np.searchsorted(observed, [chain.donors[name] for chain in chains])]
        found[name] = ImputedValues(
            name, levels, values, imputed, np.array([chain.means[name] for chain in chains])
        )
    return found
